//! How objects and clusters are named.

use std::{fmt, str::FromStr};

use serde::{Deserialize, Deserializer, Serialize, Serializer};
use smol_str::SmolStr;

pub type ClusterName = SmolStr;

/// The group and kind of a CustomResourceDefinition.
pub const DEFINITION: (&str, &str) = ("apiextensions.k8s.io", "CustomResourceDefinition");

/// An object's identity. The version is not part of it: `apps/v1` and `apps/v2` name the same object.
#[derive(Clone, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ObjectKey {
    /// Empty for the core group.
    pub group: SmolStr,
    pub kind: SmolStr,
    /// Empty for a cluster-scoped object.
    pub namespace: SmolStr,
    pub name: SmolStr,
}

#[derive(Debug, thiserror::Error)]
#[error("{0:?} is not a key of the form group/Kind/namespace/name")]
pub struct KeyError(String);

/// Splits an `apiVersion` into its group and version.
pub fn split_api_version(api_version: &str) -> (&str, &str) {
    api_version.split_once('/').unwrap_or(("", api_version))
}

impl ObjectKey {
    pub fn new(group: &str, kind: &str, namespace: &str, name: &str) -> Self {
        Self { group: group.into(), kind: kind.into(), namespace: namespace.into(), name: name.into() }
    }

    pub fn of_namespace(name: &str) -> Self {
        Self::new("", "Namespace", "", name)
    }

    pub fn of_cluster(name: &str) -> Self {
        Self::new(crate::rules::GROUP, "Cluster", "", name)
    }

    pub fn is(&self, group: &str, kind: &str) -> bool {
        self.kind == kind && self.group == group
    }

    pub fn is_namespace(&self) -> bool {
        self.is("", "Namespace")
    }

    /// Whether it is a CustomResourceDefinition.
    pub fn is_definition(&self) -> bool {
        self.is(DEFINITION.0, DEFINITION.1)
    }

    /// The stored form, `group/Kind/namespace/name`. No part of a valid key holds a slash.
    pub fn encode(&self) -> String {
        [&*self.group, &self.kind, &self.namespace, &self.name].join("/")
    }
}

impl FromStr for ObjectKey {
    type Err = KeyError;

    fn from_str(text: &str) -> Result<Self, KeyError> {
        let mut parts = text.split('/');
        match std::array::from_fn(|_| parts.next()) {
            [Some(group), Some(kind), Some(namespace), Some(name), None] => Ok(Self::new(group, kind, namespace, name)),
            _ => Err(KeyError(text.to_owned())),
        }
    }
}

/// The form for people: `Deployment shop/web`.
impl fmt::Display for ObjectKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let slash = if self.namespace.is_empty() { "" } else { "/" };
        write!(f, "{} {}{slash}{}", self.kind, self.namespace, self.name)
    }
}

impl fmt::Debug for ObjectKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.encode())
    }
}

impl Serialize for ObjectKey {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(&self.encode())
    }
}

impl<'de> Deserialize<'de> for ObjectKey {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        crate::parsed::from_text(deserializer)
    }
}
