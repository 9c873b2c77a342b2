//! How a new revision reaches the clusters, and the kinds that steer it.

use std::borrow::Cow;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::Value;
use smol_str::SmolStr;

use super::ClusterSelector;
use crate::{ObjectKey, is_default};

/// A revision covers content, dependencies and overrides. A change of replica counts alone is not one.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
pub struct Rollout {
    #[serde(skip_serializing_if = "is_default")]
    pub mode: RolloutMode,
    /// How many clusters may be unavailable during a rolling update; 25% if absent, rounded up.
    #[serde(skip_serializing_if = "is_default")]
    pub max_unavailable: Option<Amount>,
    /// How many clusters above the decision's may hold a copy during a move; 25% if absent, rounded up.
    #[serde(skip_serializing_if = "is_default")]
    pub max_surge: Option<Amount>,
    /// Each new revision goes through these in order. Every picked cluster must be in exactly one.
    #[serde(skip_serializing_if = "is_default")]
    pub stages: Vec<Stage>,
    /// Go back to the last revision that passed the stages when one of them has been unhealthy for this long.
    #[serde(skip_serializing_if = "is_default")]
    pub rollback_after_seconds: Option<u32>,
    /// How long a copy whose health cannot be judged must have been applied before the rollout goes on.
    #[serde(skip_serializing_if = "is_default")]
    pub settle_seconds: u32,
    /// Further kinds whose health is not judged.
    #[serde(skip_serializing_if = "is_default")]
    pub untracked: Vec<SmolStr>,
    /// How many revisions are kept; 10 if absent.
    #[serde(skip_serializing_if = "is_default")]
    pub history_limit: Option<u32>,
    /// Limits evictions and drains.
    #[serde(skip_serializing_if = "is_default")]
    pub budget: Option<Budget>,
}

/// Under `External`, clusters are picked but nothing is delivered without a `RolloutRun`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum RolloutMode {
    #[default]
    Rolling,
    AtOnce,
    External,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Stage {
    /// Unique among the stages.
    pub name: SmolStr,
    /// Any of these. If absent, the clusters that no other stage has.
    #[serde(default, skip_serializing_if = "is_default")]
    pub clusters: Option<Vec<ClusterSelector>>,
    /// Clusters go in the order of this label's integer value, then by name.
    #[serde(default, skip_serializing_if = "is_default")]
    pub sort_by_label: Option<String>,
    /// How many of its clusters are updated at a time; 1 if absent. A percentage rounds down, to at least 1.
    #[serde(default, skip_serializing_if = "is_default")]
    pub max_concurrency: Option<Amount>,
    /// A person must approve before the stage starts.
    #[serde(default, skip_serializing_if = "is_default")]
    pub approve_before: bool,
    /// How long its clusters must stay healthy before the next stage.
    #[serde(default, skip_serializing_if = "is_default")]
    pub soak_seconds: u32,
    /// A person must approve before the next stage.
    #[serde(default, skip_serializing_if = "is_default")]
    pub approve_after: bool,
}

/// Counts clusters. Give one of the two.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
pub struct Budget {
    /// At least this count or percentage of clusters must stay available.
    #[serde(skip_serializing_if = "is_default")]
    pub min_available: Option<Amount>,
    /// At most this count or percentage of clusters may be unavailable.
    #[serde(skip_serializing_if = "is_default")]
    pub max_unavailable: Option<Amount>,
}

/// A count, or a percentage such as `25%`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Amount {
    Count(u32),
    Percent(u32),
}

impl Amount {
    pub fn is_zero(self) -> bool {
        matches!(self, Self::Count(0) | Self::Percent(0))
    }

    pub fn rounded_up(self, of: usize) -> usize {
        match self {
            Self::Count(count) => count as usize,
            Self::Percent(percent) => (of * percent as usize).div_ceil(100),
        }
    }

    pub fn rounded_down(self, of: usize) -> usize {
        match self {
            Self::Count(count) => count as usize,
            Self::Percent(percent) => of * percent as usize / 100,
        }
    }
}

impl Serialize for Amount {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self {
            Self::Count(count) => serializer.serialize_u32(*count),
            Self::Percent(percent) => serializer.collect_str(&format_args!("{percent}%")),
        }
    }
}

impl<'de> Deserialize<'de> for Amount {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let amount = match Value::deserialize(deserializer)? {
            Value::String(text) => match text.strip_suffix('%') {
                Some(percent) => percent.parse().ok().filter(|&percent| percent <= 100).map(Self::Percent),
                None => text.parse().ok().map(Self::Count),
            },
            other => other.as_u64().and_then(|count| count.try_into().ok()).map(Self::Count),
        };
        amount.ok_or_else(|| serde::de::Error::custom("must be a count, or a percentage from 0% to 100%"))
    }
}

impl JsonSchema for Amount {
    fn schema_name() -> Cow<'static, str> {
        "Amount".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({"x-kubernetes-int-or-string": true})
    }
}

/// Takes one revision of an `External` placement's set through stages. It is in the placement's namespace, if that has one.
#[derive(Clone, Debug, PartialEq)]
pub struct RunSpec {
    pub placement: ObjectKey,
    /// The latest when the run is first seen, if absent.
    pub revision: Option<u64>,
    pub stages: RunStages,
    pub state: RunState,
}

#[derive(Clone, Debug, PartialEq)]
pub enum RunStages {
    Inline(Vec<Stage>),
    /// Those of a strategy, as they are when the run is first seen.
    Of(ObjectKey),
}

/// `Initialize` freezes stages, revision and clusters, and delivers nothing.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum RunState {
    Initialize,
    #[default]
    Run,
    Stop,
}

/// Which of a stage's two approvals.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Moment {
    Before,
    After,
}

/// An approval that is an object, not an operation.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ApprovalSpec {
    pub run: ObjectKey,
    pub stage: SmolStr,
    pub moment: Moment,
    pub approved: bool,
}

/// A budget that is an object of its own. It outranks its placement's.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct BudgetSpec {
    pub placement: ObjectKey,
    pub budget: Budget,
}
