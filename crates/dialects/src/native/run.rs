//! `RolloutRun` and `ClusterRolloutRun`.

use std::sync::Arc;

use berth_model::{
    ObjectKey, SmolStr,
    rules::{GROUP, Rule, RunSpec, RunStages, RunState, Stage},
};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{READY, REASON, progress::RunStatus, rollout};
use crate::{
    checks,
    field::Field,
    registry::{Source, Spec},
    schema::constrain,
};

/// Takes one revision of a set through stages. Stages, revision and clusters are frozen when the run is first seen.
#[derive(Deserialize, JsonSchema)]
pub struct RolloutRun {
    /// A placement whose `rollout.mode` is `External`: a Placement in this namespace for a RolloutRun, and a
    /// ClusterPlacement for a ClusterRolloutRun.
    placement: SmolStr,
    /// As `berth history` numbers it; the latest if absent.
    #[schemars(range(min = 1))]
    revision: Option<u64>,
    /// Every picked cluster must be in exactly one.
    #[schemars(length(min = 1))]
    stages: Vec<Stage>,
    /// `Run` if absent. `Initialize` delivers nothing yet, and `Stop` starts no further cluster.
    #[serde(default)]
    state: RunState,
}

impl Spec for RolloutRun {
    type Status = RunStatus;

    const COLUMNS: &[[&str; 3]] = &[
        ["Placement", "string", ".spec.placement"],
        ["Revision", "integer", ".status.revision"],
        ["Stage", "string", ".status.stage"],
        ["Awaits", "string", ".status.awaits"],
        READY,
        REASON,
    ];

    fn constrain(schema: &mut Value) {
        constrain(schema, "stages.[].clusters", json!({"minItems": 1}));
    }

    fn translate(self, at: &Field, source: &Source) -> Rule {
        checks::subdomain(&at.at("placement"), &self.placement);
        rollout::stages(at, &self.stages);
        let namespace = &source.key.namespace;
        let kind = if namespace.is_empty() { "ClusterPlacement" } else { "Placement" };
        Rule::Run(Arc::new(RunSpec {
            placement: ObjectKey::new(GROUP, kind, namespace, &self.placement),
            revision: self.revision,
            stages: RunStages::Inline(self.stages),
            state: self.state,
        }))
    }
}
