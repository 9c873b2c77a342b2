//! Applying overrides to one object for one cluster.

use std::sync::Arc;

use berth_kinds::Kind;
use berth_model::{ObjectKey, rules::OverrideSpec};
use serde_json::Value;

use crate::place::Member;

/// An override with its name. A cluster-wide one has no namespace.
pub type Named = (ObjectKey, Arc<OverrideSpec>);

/// The object that is being rendered.
#[derive(Clone, Copy)]
pub struct Subject<'a> {
    pub key: &'a ObjectKey,
    pub kind: &'a Kind,
    /// The name of the placement that places it.
    pub placement: &'a str,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Overridden {
    /// No rule matched this object on this cluster.
    Untouched,
    Edited,
    Dropped,
}

/// Matches, orders and applies `candidates`, which may come in any order and may include overrides that do not select
/// the object. The error names the override, the edit and the cause, and never quotes the manifest.
pub fn apply(
    manifest: &mut Value,
    subject: Subject<'_>,
    candidates: &[&Named],
    cluster: &Member,
) -> Result<Overridden, String> {
    todo!()
}
