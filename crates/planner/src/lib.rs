//! Berth's planner: claim, place, divide, render, gate. It takes the time and all state as arguments, and does no I/O.
#![allow(unused_variables, clippy::todo, dead_code)]

pub mod overrides;
pub mod place;

use std::{collections::BTreeSet, sync::Arc};

use berth_model::{
    BindingHealth, ClusterName, ClusterState, Content, ContentHash, Intent, ObjectKey, Revision, Workload, WorkloadId,
    rules::Rule,
};
use jiff::Timestamp;
use serde_json::Value;

/// All that planning reads, in summary, indexed so that a change names the workloads that it can affect.
#[derive(Default)]
pub struct World {}

/// The workloads to plan again. Every `World::set_…` adds to it.
pub type Affected = BTreeSet<WorkloadId>;

/// An object of the intent, as the scheduler read it.
pub struct Accepted<'a> {
    pub intent: &'a Intent,
    pub revision: Revision,
    pub manifest: &'a Value,
    /// What it says, if it is a rule.
    pub rule: Option<Rule>,
    /// Its own `existing`, which outranks its placement's.
    pub existing: Option<berth_model::rules::Existing>,
    /// It is a Namespace that is never to be created on a cluster.
    pub require_namespace: bool,
}

/// The manifests that planning may read.
pub trait Contents {
    fn get(&self, hash: ContentHash) -> Option<Content>;
}

/// Planning needs these contents, and can be tried again once they are loaded.
#[derive(Debug)]
pub struct Missing(pub Vec<ContentHash>);

/// The outcome of planning one workload.
#[derive(Debug, Default)]
pub struct Plan {
    pub change: Change,
    /// Contents that the changed workload names and that may not be stored yet, each with whether it is a secret.
    pub contents: Vec<(Content, bool)>,
    /// The decision took room that it had checked was free, so it holds only if no other took that room meanwhile.
    pub took_room: bool,
    /// When to plan it again if nothing changes before.
    pub wake: Option<Timestamp>,
}

#[derive(Debug, Default)]
pub enum Change {
    #[default]
    None,
    /// Bindings that changed have revision zero.
    Store(Box<Workload>),
    /// Nothing is left of it.
    Forget,
}

impl World {
    /// `None` is a deletion.
    pub fn set_object(&mut self, key: &ObjectKey, object: Option<Accepted<'_>>, affected: &mut Affected) {
        todo!()
    }

    pub fn set_cluster_state(&mut self, name: &ClusterName, state: Option<ClusterState>, affected: &mut Affected) {
        todo!()
    }

    pub fn set_health(
        &mut self,
        id: &WorkloadId,
        cluster: &ClusterName,
        health: Option<BindingHealth>,
        affected: &mut Affected,
    ) {
        todo!()
    }

    /// Takes in a stored or just planned workload, and returns the one it replaces. `id` itself is not marked affected.
    pub fn set_workload(
        &mut self,
        id: &WorkloadId,
        workload: Option<Arc<Workload>>,
        affected: &mut Affected,
    ) -> Option<Arc<Workload>> {
        todo!()
    }

    pub fn workload(&self, id: &WorkloadId) -> Option<&Arc<Workload>> {
        todo!()
    }

    /// Every stored workload, and every object that a placement selects.
    pub fn workload_ids(&self) -> Affected {
        todo!()
    }

    /// Higher is planned first.
    pub fn queue_priority(&self, id: &WorkloadId) -> i32 {
        todo!()
    }
}

/// Plans one workload. Planning it again at the same time, once the change is stored, changes nothing.
pub fn plan(world: &World, id: &WorkloadId, contents: &dyn Contents, now: Timestamp) -> Result<Plan, Missing> {
    todo!()
}
