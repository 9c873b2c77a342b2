//! What the editors edit: a Deployment, its ConfigMap and its placement.

use std::collections::BTreeSet;

use berth_model::{ObjectKey, split_api_version};
use berth_proto::v1;
use serde_json::{Value, json};

/// Divides evenly among any number of the members, so that each share is known.
const REPLICAS: usize = 6;
/// The kinds of which members get copies.
pub const COPIED: [(&str, &str); 2] = [("apps/v1", "Deployment"), ("v1", "ConfigMap")];
/// Several, so that the apps fall into the shards of both replicas.
pub const NAMESPACES: [&str; 6] = ["shop", "mail", "maps", "news", "bank", "chat"];

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Source {
    Api,
    Hub,
}

#[derive(Clone, Debug, PartialEq)]
pub struct App {
    /// Never used again once the app is deleted.
    pub name: String,
    pub namespace: &'static str,
    pub source: Source,
    /// Only ever rises.
    pub version: u64,
    /// None, once it is deleted.
    pub members: BTreeSet<&'static str>,
    pub divided: bool,
}

/// What matters of an object on a member.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Content {
    pub version: u64,
    pub replicas: Option<u64>,
}

impl Content {
    pub fn of(copy: &Value) -> Self {
        let version =
            copy.pointer("/spec/template/metadata/annotations/version").unwrap_or_else(|| &copy["data"]["version"]);
        let version = version.as_str().and_then(|text| text.parse().ok()).unwrap_or(0);
        Self { version, replicas: copy["spec"]["replicas"].as_u64() }
    }
}

impl App {
    pub fn is_deleted(&self) -> bool {
        self.members.is_empty()
    }

    /// What a member should hold of this kind in the end.
    pub fn wanted(&self, member: &str, kind: &str) -> Option<Content> {
        self.members.contains(member).then(|| {
            let share = REPLICAS / if self.divided { self.members.len() } else { 1 };
            Content { version: self.version, replicas: (kind == "Deployment").then_some(share as u64) }
        })
    }

    /// In the order in which they are applied. They are deleted in the reverse.
    pub fn manifests(&self) -> [Value; 3] {
        let (name, version) = (&self.name, self.version.to_string());
        let metadata = json!({"name": name, "namespace": self.namespace});
        let container =
            json!({"name": "app", "image": "example.org/app:1", "envFrom": [{"configMapRef": {"name": name}}]});
        let template = json!({
            "metadata": {"labels": {"app": name}, "annotations": {"version": version}},
            "spec": {"containers": [container]},
        });
        let replicas = if self.divided { json!({"weighted": [{"weight": 1}]}) } else { json!({"copy": {}}) };
        [
            json!({"apiVersion": "berth.dev/v1alpha1", "kind": "Placement", "metadata": metadata, "spec": {
                "select": [{"kind": "Deployment", "name": name}],
                "clusters": [{"names": self.members}],
                "replicas": replicas,
            }}),
            json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": {"version": version}}),
            json!({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": metadata, "spec": {
                "replicas": REPLICAS, "selector": {"matchLabels": {"app": name}}, "template": template,
            }}),
        ]
    }

    pub fn keys(&self) -> [v1::Key; 3] {
        self.manifests().map(|manifest| (&key_of(&manifest)).into())
    }

    pub fn workload(&self) -> v1::Key {
        let [.., deployment] = self.keys();
        deployment
    }
}

pub fn key_of(manifest: &Value) -> ObjectKey {
    let text = |pointer| manifest.pointer(pointer).and_then(Value::as_str).unwrap_or_default();
    let (group, _) = split_api_version(text("/apiVersion"));
    ObjectKey::new(group, text("/kind"), text("/metadata/namespace"), text("/metadata/name"))
}
