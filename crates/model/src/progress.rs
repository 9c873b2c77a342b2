//! A workload's revisions, and how far the latest has got.

use std::{collections::BTreeMap, sync::Arc};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use smol_str::SmolStr;

use crate::{
    Act, ClusterName, ContentHash, ObjectKey, is_default,
    rules::{Moment, Stage},
};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct History {
    /// Oldest first. Numbers start at 1.
    pub revisions: Vec<WorkloadRevision>,
    /// The revision that the targets are rendered from: the latest, unless a rollback or a run pins another.
    pub current: u64,
    /// The hash of the latest revision's inputs, less all that makes no new revision.
    pub digest: ContentHash,
    /// Who pinned `current` by a rollback.
    #[serde(skip_serializing_if = "is_default")]
    pub rolled_back: Option<Act>,
    /// The latest changes of decision, oldest first.
    #[serde(skip_serializing_if = "is_default")]
    pub shifts: Vec<Shift>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct WorkloadRevision {
    pub number: u64,
    pub act: Act,
    /// The content that lists what it is rendered from; zero if the list is short enough to be `inline`.
    #[serde(skip_serializing_if = "is_default")]
    pub inputs: ContentHash,
    #[serde(skip_serializing_if = "is_default")]
    pub inline: Option<Arc<crate::Inputs>>,
    /// The first few objects and overrides that differ from the revision before.
    #[serde(skip_serializing_if = "is_default")]
    pub changed: Vec<ObjectKey>,
}

/// A change of decision.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Shift {
    /// Its note gives the cause.
    pub act: Act,
    /// The first few clusters, each with the replicas gained or lost if the workload has any.
    #[serde(skip_serializing_if = "is_default")]
    pub gained: BTreeMap<ClusterName, Option<u32>>,
    #[serde(skip_serializing_if = "is_default")]
    pub lost: BTreeMap<ClusterName, Option<u32>>,
}

/// One revision's pass through stages.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Staging {
    /// Differs for every pass of a workload of this name, also after it was deleted and made again.
    pub id: SmolStr,
    pub revision: u64,
    /// The run that drives it, with its UID; absent for a placement's own stages.
    #[serde(skip_serializing_if = "is_default")]
    pub run: Option<(ObjectKey, SmolStr)>,
    pub started: Timestamp,
    /// Empty if the stages could not be matched with the clusters.
    pub stages: Vec<StageProgress>,
    /// When the last stage was passed and the unpicked clusters were cleared.
    #[serde(skip_serializing_if = "is_default")]
    pub finished: Option<Timestamp>,
    #[serde(skip_serializing_if = "is_default")]
    pub failure: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct StageProgress {
    pub stage: Stage,
    /// In the order in which they are updated.
    pub clusters: Vec<ClusterProgress>,
    /// The approval that it is waiting for now.
    #[serde(skip_serializing_if = "is_default")]
    pub awaits: Option<Moment>,
    /// The approvals that it has had, which open its gates for good.
    #[serde(skip_serializing_if = "is_default")]
    pub approved: BTreeMap<Moment, Act>,
    #[serde(skip_serializing_if = "is_default")]
    pub started: Option<Timestamp>,
    /// Since when all its clusters have been updated and healthy.
    #[serde(skip_serializing_if = "is_default")]
    pub healthy: Option<Timestamp>,
    #[serde(skip_serializing_if = "is_default")]
    pub finished: Option<Timestamp>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct ClusterProgress {
    pub cluster: ClusterName,
    #[serde(skip_serializing_if = "is_default")]
    pub started: Option<Timestamp>,
    #[serde(skip_serializing_if = "is_default")]
    pub finished: Option<Timestamp>,
}

/// Why the gate keeps a cluster's binding short of the decision.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Hold {
    /// Other clusters have spent `maxUnavailable` or `maxSurge`.
    Budget,
    /// Its stage, or its turn in that stage, has not come.
    Stage(SmolStr),
    /// The stages do not fit the clusters.
    Stages(String),
    /// No run is delivering this revision.
    External,
    Paused,
    /// Its next maintenance window opens then.
    Window(Timestamp),
    /// The brake has held its removal since then.
    Brake(Timestamp),
}

impl std::fmt::Display for Hold {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Budget => f.write_str("it waits for other clusters to become available"),
            Self::Stage(name) => write!(f, "it waits for its turn in the stage {name}"),
            Self::Stages(cause) => f.write_str(cause),
            Self::External => f.write_str("it waits for a run"),
            Self::Paused => f.write_str("it is paused"),
            Self::Window(opens) => write!(f, "it waits for the maintenance window at {opens:.0}"),
            Self::Brake(_) => f.write_str("its removal is held until `berth confirm`"),
        }
    }
}
