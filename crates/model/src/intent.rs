//! Objects as they were accepted.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use smol_str::SmolStr;

use crate::{ContentHash, Labels, ObjectKey, is_default};

/// A position in a feed. Revisions rise, and commit in order; zero is before the first.
pub type Revision = i64;

/// A manifest that has been admitted: it has its namespace, and no status or metadata of a server's making.
#[derive(Clone, PartialEq)]
pub struct Object {
    pub key: ObjectKey,
    pub api_version: SmolStr,
    pub labels: Labels,
    pub manifest: Value,
}

/// The manifest may be a Secret, so it is never printed.
impl std::fmt::Debug for Object {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "Object({:?})", self.key)
    }
}

/// Where an object is edited. Writes from the other side are refused.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Source {
    #[default]
    Api,
    Hub,
}

/// What is stored for each object, beside its manifest.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Intent {
    pub api_version: SmolStr,
    /// The hub's, for an object from the hub.
    pub uid: SmolStr,
    /// The hub's where the hub counts one. Otherwise it rises with each change of the manifest.
    pub generation: i64,
    #[serde(skip_serializing_if = "Labels::is_empty")]
    pub labels: Labels,
    pub manifest: ContentHash,
    pub source: Source,
    pub created: Timestamp,
    /// The name of the token that made the last change.
    pub author: SmolStr,
    /// A hub whose counter is below this has not seen this version.
    #[serde(skip_serializing_if = "is_default")]
    pub hub_counter: i64,
    /// The hub's resource version when the manifest last changed, which orders edits across kinds. Zero if unknown.
    #[serde(skip_serializing_if = "is_default")]
    pub hub_version: u64,
    /// The hub seems older than this version, and may not replace or delete it until a person confirms.
    #[serde(skip_serializing_if = "is_default")]
    pub held: bool,
    /// The hub has a newer version that is invalid for this cause. `generation` is then that version's, and `manifest`
    /// is the last valid one, which stays in force.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub refused: Option<String>,
    /// No version was ever valid: `manifest` is the refused one, and nothing acts on it.
    #[serde(skip_serializing_if = "is_default")]
    pub inert: bool,
}
