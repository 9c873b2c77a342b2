//! Rule objects that a dialect expects a controller to create, and their removal: a hub may run no garbage collector.

use std::sync::Arc;

use anyhow::{Context as _, Result, ensure};
use berth_dialects::{RuleKind, is_rule, rule_kinds};
use berth_model::{ObjectKey, SmolStr, split_api_version};
use serde_json::Value;

use crate::{
    hub::{Hub, Target, code_of},
    resource::Resource,
    sighting::Head,
};

/// The key and kind of the rule that a manifest or an owner reference names, seen from `namespace`.
fn named_rule(typed: &Value, name: &Value, namespace: &str) -> Option<(ObjectKey, Arc<Resource>)> {
    let group = split_api_version(typed["apiVersion"].as_str()?).0;
    let rule = rule_kinds().iter().find(|rule| rule.group == group && typed["kind"] == rule.kind)?;
    let RuleKind { group, version, kind, plural, namespaced, .. } = *rule;
    let resource = Resource::new(group, version, kind, plural);
    let namespace = if namespaced { Some(namespace).filter(|name| !name.is_empty())? } else { "" };
    Some((resource.key(namespace, name.as_str()?), Arc::new(resource)))
}

#[derive(Clone, Debug, PartialEq)]
pub struct Companion {
    pub key: ObjectKey,
    resource: Arc<Resource>,
    manifest: Value,
}

impl Companion {
    pub fn new(beside: &ObjectKey, manifest: Value) -> Option<Self> {
        let (key, resource) = named_rule(&manifest, &manifest["metadata"]["name"], &beside.namespace)?;
        Some(Self { key, resource, manifest })
    }

    /// Whether it goes with its rule.
    pub fn is_owned(&self) -> bool {
        self.manifest["metadata"]["ownerReferences"][0].is_object()
    }

    /// An object of its name will do, unless that belongs to an earlier rule of the same name and is about to be collected.
    pub async fn create(&self, hub: &Hub, rule: &Target) -> Result<()> {
        let mut manifest = self.manifest.clone();
        if self.is_owned() {
            manifest["metadata"]["ownerReferences"][0]["uid"] = rule.uid.as_str().into();
        }
        match hub.create(&self.resource, &self.key.namespace, &manifest).await {
            Err(error) if code_of(&error) == Some(409) => {
                let found: Option<Value> = hub.get(&self.resource, &self.key.namespace, &self.key.name).await?;
                let owner = Owner::of(&self.key, &found.context("it was being deleted")?);
                let stale = owner.is_some_and(|owner| owner.key == rule.key && owner.uid != rule.uid);
                ensure!(!stale, "{} still belongs to an earlier {}", self.key, rule.key);
                Ok(())
            }
            made => made.map(drop),
        }
    }
}

/// The rule that is another rule's only owner.
#[derive(Clone, Debug, PartialEq)]
pub struct Owner {
    pub key: ObjectKey,
    pub uid: SmolStr,
    resource: Arc<Resource>,
}

impl Owner {
    pub fn of(key: &ObjectKey, object: &Value) -> Option<Self> {
        let references = object["metadata"]["ownerReferences"].as_array().filter(|_| is_rule(key))?;
        let [reference] = &references[..] else { return None };
        let (key, resource) = named_rule(reference, &reference["name"], &key.namespace)?;
        Some(Self { key, uid: reference["uid"].as_str()?.into(), resource })
    }

    /// Deletes what it owned. The owner's watch may only be behind, so a read has the last word.
    pub async fn collect(&self, hub: &Hub, owned: &Target) -> Result<()> {
        let found: Option<Head> = hub.get(&self.resource, &self.key.namespace, &self.key.name).await?;
        ensure!(found.is_none_or(|found| found.metadata.uid != self.uid), "its owner {} is still there", self.key);
        hub.delete(owned).await.map(drop)
    }
}
