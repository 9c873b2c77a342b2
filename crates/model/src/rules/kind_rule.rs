//! `KindRule`: what Berth needs to know about a custom kind.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use smol_str::SmolStr;

use crate::is_default;

/// Paths are JSON pointers. Expressions are CEL, with the object as `self`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct KindRuleSpec {
    pub group: SmolStr,
    pub kind: SmolStr,
    /// The path of the replica count; that of the definition's scale subresource if absent.
    #[serde(default, skip_serializing_if = "is_default")]
    pub replicas_path: Option<SmolStr>,
    /// The path of the number of available replicas in a copy.
    #[serde(default, skip_serializing_if = "is_default")]
    pub available_path: Option<SmolStr>,
    /// The path of a pod template, which gives requests, node constraints and dependencies.
    #[serde(default, skip_serializing_if = "is_default")]
    pub pod_template_path: Option<SmolStr>,
    /// An expression for one replica's requests, such as `{"cpu": self.spec.cpu}`. It outranks the pod template's.
    #[serde(default, skip_serializing_if = "is_default")]
    pub requests: Option<String>,
    /// An expression for further dependencies: a list of maps with `apiVersion`, `kind` and `name`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub dependencies: Option<String>,
    /// An expression that is true of a healthy copy. If absent, a `Ready` condition must be true where there is one.
    #[serde(default, skip_serializing_if = "is_default")]
    pub healthy: Option<String>,
    /// How the copies' status becomes the object's.
    #[serde(default, skip_serializing_if = "is_default")]
    pub status: Vec<FoldRule>,
    /// Paths whose value on a cluster is kept.
    #[serde(default, skip_serializing_if = "is_default")]
    pub member_owned: Vec<String>,
}

/// Give `with` or `expression`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct FoldRule {
    /// A path that begins with `/status/`.
    pub path: String,
    #[serde(default, skip_serializing_if = "is_default")]
    pub with: Option<FoldWith>,
    /// An expression over `copies`, the list of the copies' statuses.
    #[serde(default, skip_serializing_if = "is_default")]
    pub expression: Option<String>,
}

/// `Worst` takes the value of the least healthy copy; `Union` joins lists.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum FoldWith {
    Sum,
    Min,
    Max,
    Union,
    Worst,
}
