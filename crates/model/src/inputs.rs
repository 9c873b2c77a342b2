//! What one revision of a workload is rendered from. It holds hashes and no manifest, so it is never a secret.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use smol_str::SmolStr;

use crate::{ContentHash, Item, Labels, ObjectKey, is_default, rules::Omit};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Inputs {
    /// In the order in which they are applied.
    pub objects: Vec<Input>,
    /// The content that holds each override's `OverrideSpec`.
    #[serde(skip_serializing_if = "is_default")]
    pub overrides: BTreeMap<ObjectKey, ContentHash>,
    /// The labels of the namespaces whose contents an override selects.
    #[serde(skip_serializing_if = "is_default")]
    pub namespace_labels: BTreeMap<SmolStr, Labels>,
    #[serde(skip_serializing_if = "is_default")]
    pub omit: Vec<Omit>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Input {
    /// Its `content` is the manifest as it was accepted; zero for a namespace that the intent lacks.
    pub item: Item,
    /// Of a main object with replicas: the hash of its manifest without their count.
    #[serde(skip_serializing_if = "is_default")]
    pub uncounted: Option<ContentHash>,
    /// It points at the main object, so its own counts are divided along with the replicas.
    #[serde(skip_serializing_if = "is_default")]
    pub follows: bool,
    /// The overrides that may apply to it.
    #[serde(skip_serializing_if = "is_default")]
    pub overrides: Vec<ObjectKey>,
}

impl Input {
    pub fn manifest(&self) -> Option<ContentHash> {
        Some(self.item.content).filter(|hash| !is_default(hash))
    }

    /// Differs between two versions of the object, unless only the replica count does.
    pub fn version(&self) -> ContentHash {
        self.uncounted.unwrap_or(self.item.content)
    }
}

impl Inputs {
    /// The contents that it takes to render these again.
    pub fn contents(&self) -> impl Iterator<Item = ContentHash> {
        self.objects.iter().filter_map(Input::manifest).chain(self.overrides.values().copied())
    }
}
