//! Choosing clusters and dividing replicas among them.

use std::{collections::BTreeSet, sync::Arc};

use berth_model::{
    ClusterName, ClusterState, Failure, PodShape, Reasons, Share, SmolStr,
    rules::{ClusterRule, ClusterSelector, PlacementSpec, Taint},
};

/// The clusters, with the room that Berth has assigned on each.
#[derive(Default)]
pub struct Fleet {}

/// A cluster of the intent.
pub struct Member {
    pub name: ClusterName,
    pub rule: Arc<ClusterRule>,
    /// `None` until the cluster has been heard of.
    pub state: Option<ClusterState>,
}

impl Member {
    pub fn matches(&self, selector: &ClusterSelector) -> bool {
        todo!()
    }

    /// Those of its spec, those that taint rules added, and the one that follows from not being ready.
    pub fn taints(&self) -> &[Taint] {
        todo!()
    }
}

impl Fleet {
    /// The rule, the state and assignments may arrive in any order. Only a cluster with a rule is a member.
    pub fn set_rule(&mut self, name: &ClusterName, rule: Option<Arc<ClusterRule>>) {
        todo!()
    }

    pub fn set_state(&mut self, name: &ClusterName, state: Option<ClusterState>) {
        todo!()
    }

    /// Reserves room for replicas, or with a negative count frees it.
    pub fn assign(&mut self, name: &ClusterName, pod: &Arc<PodShape>, replicas: i64) {
        todo!()
    }

    pub fn member(&self, name: &str) -> Option<&Member> {
        todo!()
    }

    /// By name.
    pub fn members(&self) -> impl Iterator<Item = &Member> {
        std::iter::empty()
    }
}

/// One workload to place.
#[derive(Clone)]
pub struct Request<'a> {
    pub spec: &'a PlacementSpec,
    /// The main object's UID, which breaks ties.
    pub uid: &'a str,
    /// The `apiVersion/Kind` that a new cluster must serve; `None` when its definition travels with it.
    pub needs: Option<&'a str>,
    pub replicas: Option<u32>,
    pub pod: Option<&'a PodShape>,
    /// The last decision, by name. The fleet's room already has these replicas taken out.
    pub held: &'a [Share],
    /// The group in use by the last decision.
    pub group: Option<&'a str>,
    /// Held clusters stay without being checked against selectors or peers.
    pub trust_held: bool,
    /// Start from the first group, and divide as if nothing were held.
    pub rebalance: bool,
    /// Clusters that may be neither kept nor picked. Taints alone never rule out a held cluster: the caller decides
    /// when one evicts.
    pub evicted: &'a BTreeSet<ClusterName>,
    /// The most replicas that each of these clusters may have, because more stayed unschedulable there.
    pub caps: &'a [Share],
    /// The clusters that hold a workload to colocate with, if any does.
    pub with: Option<&'a BTreeSet<ClusterName>>,
    /// The clusters that hold a workload to keep apart from.
    pub apart: Option<&'a BTreeSet<ClusterName>>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Outcome {
    /// By name. `None` when nothing fits, so that the last decision stands.
    pub shares: Option<Vec<Share>>,
    /// Set when `shares` is `None`, and on a partial pick.
    pub failure: Option<Failure>,
    pub group: SmolStr,
    pub reasons: Reasons,
}

/// Placing again with `held` set to the shares, and those assigned in the fleet, gives the same shares.
pub fn place(fleet: &Fleet, request: &Request<'_>) -> Outcome {
    todo!()
}
