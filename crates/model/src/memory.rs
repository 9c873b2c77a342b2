//! What the planner remembers of a workload between plans. Nothing else should act on it.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use smol_str::SmolStr;

use crate::{ClusterName, ContentHash, Labels, ObjectKey, is_default};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Memory {
    /// The hash of what clusters were last chosen from.
    pub placed: ContentHash,
    /// The hash of the cluster rules and divided total that the targets satisfy.
    pub rules: ContentHash,
    /// The hash of what the targets were rendered from.
    pub rendered: ContentHash,
    /// The targets' counts are shares of one total.
    #[serde(skip_serializing_if = "is_default")]
    pub divided: bool,
    /// The `apiVersion/Kind` that a new cluster must serve.
    #[serde(skip_serializing_if = "is_default")]
    pub needs: Option<SmolStr>,
    /// The objects that travel with it, or would if they existed.
    #[serde(skip_serializing_if = "is_default")]
    pub dependencies: Vec<ObjectKey>,
    /// The labels by which Services and budgets may come to point at it.
    #[serde(skip_serializing_if = "is_default")]
    pub pod_labels: Option<Labels>,
    /// Its labels that name the groups it is kept with or apart from.
    #[serde(skip_serializing_if = "is_default")]
    pub peer_labels: Labels,
    /// The clusters on which this run has finished.
    #[serde(skip_serializing_if = "is_default")]
    pub finished: BTreeSet<ClusterName>,
    /// The UIDs of the `Reschedule` requests that were declined and still exist.
    #[serde(skip_serializing_if = "is_default")]
    pub declined: Vec<SmolStr>,
    #[serde(skip_serializing_if = "is_default")]
    pub evictions: BTreeMap<ClusterName, Eviction>,
    /// When each `NoExecute` taint without a `timeAdded` was first seen, by cluster and key.
    #[serde(skip_serializing_if = "is_default")]
    pub taints_seen: BTreeMap<ClusterName, BTreeMap<SmolStr, Timestamp>>,
    #[serde(skip_serializing_if = "is_default")]
    pub blackout: Option<Blackout>,
    #[serde(skip_serializing_if = "is_default")]
    pub caps: BTreeMap<ClusterName, Cap>,
    /// Labels that a cluster's copy has inherited from the status of the copy that it replaced.
    #[serde(skip_serializing_if = "is_default")]
    pub carried: BTreeMap<ClusterName, Labels>,
    #[serde(skip_serializing_if = "is_default")]
    pub moves: Moves,
}

/// A cluster that the workload must leave, or has left and may not return to yet.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Eviction {
    pub cause: EvictionCause,
    /// Since when the cause has been gone.
    #[serde(default, skip_serializing_if = "is_default")]
    pub quiet_since: Option<Timestamp>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum EvictionCause {
    /// The cluster is tainted, silent or unusable.
    Cluster,
    Unhealthy,
    Requested,
}

/// Most of the fleet fell silent, and a cluster that matters to the workload still is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Blackout {
    Ongoing,
    Ended(Timestamp),
}

/// The most replicas that a cluster may have, because more stayed unschedulable there.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Cap {
    pub replicas: u32,
    pub since: Timestamp,
}

/// The move that is under way. Empty once no cluster has more than its target.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Moves {
    /// The clusters that gain, each with how many of its replicas are already counted on.
    pub arrivals: BTreeMap<ClusterName, u32>,
    /// The clusters that lose.
    pub departures: BTreeMap<ClusterName, Departure>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Departure {
    pub since: Timestamp,
    #[serde(default, skip_serializing_if = "is_default")]
    pub cause: Option<EvictionCause>,
}
