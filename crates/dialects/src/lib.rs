//! The rule kinds of Berth and of the systems it replaces: admitting them, translating them to native rules, and giving
//! status back in their own shapes. Nothing here does I/O.
#![allow(unused_variables, clippy::todo, dead_code)]

pub mod admit;

use berth_model::{
    ClusterName, ClusterState, Condition, Fault, ObjectKey, Resources,
    rules::{Existing, Rule, WorkloadReference},
};
use jiff::Timestamp;
use serde_json::Value;

/// A rule kind.
#[derive(Clone, Copy, Debug)]
pub struct RuleKind {
    pub group: &'static str,
    pub version: &'static str,
    pub kind: &'static str,
    pub plural: &'static str,
    pub short_names: &'static [&'static str],
    pub namespaced: bool,
}

/// Every kind that [`translate`] reads.
pub fn rule_kinds() -> &'static [RuleKind] {
    todo!()
}

/// Whether a key is in the API group of Berth or of a dialect. Such objects are never placed.
pub fn is_rule(key: &ObjectKey) -> bool {
    todo!()
}

/// Checks a rule object and says what it means. `None` for an object that is not a rule. Faults have field and cause.
pub fn translate(key: &ObjectKey, manifest: &Value) -> Result<Option<Rule>, Vec<Fault>> {
    todo!()
}

/// What an ordinary object's labels and annotations say, in any dialect, about how it is placed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Hints {
    /// Outranks the placement's `existing`.
    pub existing: Option<Existing>,
    /// On a Namespace: never create it on a cluster.
    pub require_namespace: bool,
}

pub fn hints(manifest: &Value) -> Result<Hints, Fault> {
    todo!()
}

/// The CustomResourceDefinitions that a hub needs.
pub fn definitions() -> Vec<Value> {
    todo!()
}

/// What is known of a rule object, for [`project`].
#[derive(Clone, Debug)]
pub struct RuleStatus<'a> {
    pub generation: i64,
    pub conditions: &'a [Condition],
    pub detail: Detail<'a>,
}

#[derive(Clone, Debug)]
pub enum Detail<'a> {
    None,
    Cluster {
        state: &'a ClusterState,
        version: &'a str,
        strays: &'a [ObjectKey],
        stray_count: u32,
    },
    /// `troubles` is capped.
    Placement {
        workloads: u32,
        ready: u32,
        troubles: &'a [(ObjectKey, String)],
    },
    /// `clusters` has the status of each cluster's ResourceQuota.
    Quota {
        hard: &'a Resources,
        used: &'a Resources,
        clusters: &'a [(ClusterName, &'a Value)],
    },
    Reschedule {
        outcomes: &'a [(WorkloadReference, RescheduleOutcome)],
        finished: Option<Timestamp>,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RescheduleOutcome {
    Pending,
    Done,
    /// No placement holds the object.
    NotPlaced,
}

/// A rule object's `status` in its own dialect's shape.
pub fn project(key: &ObjectKey, status: &RuleStatus<'_>) -> Value {
    todo!()
}
