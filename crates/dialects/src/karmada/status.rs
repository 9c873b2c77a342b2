//! Status for the policies that have none in Karmada.

use berth_model::{Condition, Truth};
use schemars::JsonSchema;
use serde::Serialize;

use crate::{
    RuleStatus,
    registry::Projection,
    status::{Conditions, Trouble},
};

/// Empty unless something is wrong, so that a sound policy costs the hub no write.
#[derive(Serialize, JsonSchema)]
pub struct PolicyStatus {
    #[serde(default, skip_serializing_if = "Conditions::is_empty")]
    conditions: Conditions,
    /// The first of the workloads that are in trouble.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    troubles: Vec<Trouble>,
}

impl PolicyStatus {
    pub const COLUMN: [&str; 3] = ["Trouble", "string", r#".status.conditions[?(@.status=="False")].reason"#];
}

impl Projection for PolicyStatus {
    fn project(status: &RuleStatus) -> Self {
        let conditions = failures(status);
        Self { troubles: if conditions.is_empty() { Vec::new() } else { status.troubles() }, conditions }
    }
}

/// The conditions that call for a person, as against those that pass by themselves.
pub fn failures(status: &RuleStatus) -> Conditions {
    status.conditions(|condition| {
        condition.status == Truth::False
            && match condition.kind.as_str() {
                Condition::ACCEPTED | Condition::SCHEDULED => true,
                Condition::APPLIED => condition.reason != "Progressing",
                _ => false,
            }
    })
}
