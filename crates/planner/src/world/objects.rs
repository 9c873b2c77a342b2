//! The intent in summary, and which workloads each object concerns.

use std::{
    collections::BTreeSet,
    sync::{Arc, OnceLock},
};

use berth_kinds::{Follows, Summary};
use berth_model::{
    ContentHash, LabelSelector, Labels, ObjectKey, Revision, SmolStr,
    rules::{Existing, KindRuleSpec, ObjectSelector, OverrideSpec, PlacementSpec, Rule},
};
use jiff::Timestamp;
use serde_json::Value;

use super::{
    World,
    index::{Tag, Topic},
    kinds::Origin,
};
use crate::{Accepted, Affected, Contents, Missing, overrides::Named};

/// A rule or a placeable object.
pub(crate) struct Entry {
    pub key: Arc<ObjectKey>,
    pub api_version: SmolStr,
    pub uid: SmolStr,
    pub generation: i64,
    pub labels: Labels,
    pub manifest: ContentHash,
    pub created: Timestamp,
    pub revision: Revision,
    pub rule: Option<Rule>,
    pub existing: Option<Existing>,
    pub require_namespace: bool,
    /// It exists, so it has not been deleted, but nothing acts on it.
    pub inert: bool,
    /// Emptied when the rule of its kind changes, and filled again from the manifest when next planned.
    summary: OnceLock<Result<Summary, String>>,
}

/// A placement that selects an object.
#[derive(Clone, Copy)]
pub(crate) struct Candidate<'a> {
    pub entry: &'a Entry,
    pub spec: &'a Arc<PlacementSpec>,
    pub specificity: u8,
}

impl Entry {
    pub fn is_placeable(&self) -> bool {
        self.rule.is_none() && !self.inert
    }

    /// Always there for a readable object of a built-in kind.
    pub fn known_summary(&self) -> Option<&Summary> {
        self.summary.get()?.as_ref().ok()
    }

    /// The specificity of the best of the `selectors` of the rule `owner` that matches.
    fn selected_by(&self, owner: &ObjectKey, selectors: &[ObjectSelector]) -> Option<u8> {
        let in_scope = owner.namespace.is_empty() || owner.namespace == self.key.namespace;
        let matching = selectors.iter().filter(|s| in_scope && s.matches(&self.key, &self.api_version, &self.labels));
        matching.map(ObjectSelector::specificity).max()
    }

    fn says_the_same(&self, object: &Accepted<'_>) -> bool {
        let intent = object.intent;
        (&self.uid, self.generation, self.manifest) == (&intent.uid, intent.generation, intent.manifest)
            && (self.inert, self.existing) == (intent.inert, object.existing)
            && (&self.rule, self.require_namespace) == (&object.rule, object.require_namespace)
    }
}

impl World {
    /// `None` is a deletion.
    pub fn set_object(&mut self, key: &ObjectKey, object: Option<Accepted<'_>>, affected: &mut Affected) {
        if self.entry(key).zip(object.as_ref()).is_some_and(|(old, new)| old.says_the_same(new)) {
            return;
        }
        let new = object.and_then(|object| self.summarize(key, object));
        let cluster = |entry: Option<&Entry>| match &entry?.rule {
            Some(Rule::Cluster(rule)) => Some(rule.clone()),
            _ => None,
        };
        let old = self.objects.remove(key);
        if cluster(old.as_ref()) != cluster(new.as_ref()) {
            self.set_cluster_rule(&key.name, cluster(new.as_ref()), affected);
        }
        if let Some(old) = old {
            self.file(&old, false, affected);
        }
        if let Some(new) = new {
            self.file(&new, true, affected);
            self.objects.insert(key.clone(), new);
        }
        self.touch(key, affected);
    }

    fn summarize(&self, key: &ObjectKey, object: Accepted<'_>) -> Option<Entry> {
        let intent = object.intent;
        let entry = Entry {
            key: Arc::new(key.clone()),
            api_version: intent.api_version.clone(),
            uid: intent.uid.clone(),
            generation: intent.generation,
            labels: intent.labels.clone(),
            manifest: intent.manifest,
            created: intent.created,
            revision: object.revision,
            rule: object.rule.filter(|_| !intent.inert),
            existing: object.existing,
            require_namespace: object.require_namespace,
            inert: intent.inert,
            summary: OnceLock::new(),
        };
        if entry.is_placeable() {
            if !berth_kinds::is_placeable(key) {
                return None;
            }
            entry.summary.get_or_init(|| self.read(key, object.manifest));
        }
        Some(entry)
    }

    fn read(&self, key: &ObjectKey, manifest: &Value) -> Result<Summary, String> {
        self.kinds.of(key)?.summarize(key, manifest).map_err(|fault| fault.to_string())
    }

    /// Adds an entry to the indexes or takes it out, and marks what it bears on either way.
    fn file(&mut self, entry: &Entry, present: bool, affected: &mut Affected) {
        let key = &entry.key;
        match &entry.rule {
            None if entry.inert => {}
            None => self.file_object(entry, present, affected),
            Some(Rule::Placement(spec)) => {
                for selector in &spec.select {
                    let topic = Topic::of_selector(key, selector, true);
                    self.placements.set(topic.slot(), key, present);
                    let selects = |object: &&Entry| selector.matches(&object.key, &object.api_version, &object.labels);
                    affected.extend(self.entries(self.placeable.get(topic)).filter(selects).map(|o| (*o.key).clone()));
                }
            }
            Some(Rule::Override(spec)) => self.file_override(key, spec, present, affected),
            Some(Rule::Kind(spec)) => self.file_kind(key, Origin::Rule, spec, present, affected),
            Some(Rule::Quota(_)) => {
                self.quotas.set(Topic::Quota(&key.namespace).slot(), key, present);
                self.notify(Topic::Quota(&key.namespace), affected);
            }
            Some(Rule::Reschedule(spec)) => {
                for workload in spec.workloads.iter().map(|reference| reference.key()) {
                    self.requests.set(Topic::Object(&workload).slot(), key, present);
                    affected.extend(self.workloads.contains_key(&workload).then_some(workload));
                }
            }
            // Taint rules reach the planner as the taints in a cluster's state.
            Some(Rule::Cluster(_) | Rule::Taint(_) | Rule::Idle) => {}
            Some(Rule::Run(_) | Rule::Strategy(_) | Rule::Approval(_) | Rule::Budget(_)) => {
                self.file_steering(entry, present, affected);
            }
            Some(Rule::Envelope(_) | Rule::Pool(_) | Rule::Membership(_)) => {}
        }
    }

    fn file_object(&mut self, entry: &Entry, present: bool, affected: &mut Affected) {
        let key = &entry.key;
        for topic in Topic::of_object(key, &entry.labels).chain(Topic::of_peers(key, &entry.labels)) {
            self.placeable.set(topic.slot(), key, present);
        }
        if self.workloads.contains_key(key) {
            Topic::of_peers(key, &entry.labels).for_each(|topic| self.notify(topic, affected));
        }
        let Some(summary) = entry.known_summary() else { return };
        match &summary.follows {
            Some(Follows::Pods(LabelSelector { match_labels, .. })) => {
                let topic = Topic::Pods { namespace: &key.namespace, tag: Tag::requiring(match_labels) };
                self.followers.set(topic.slot(), key, present);
                self.notify(topic, affected);
            }
            Some(Follows::Object(target)) => {
                self.followers.set(Topic::Object(target).slot(), key, present);
                affected.extend(self.workloads.contains_key(target).then(|| target.clone()));
            }
            None => {}
        }
        if let Some(definition) = &summary.defines {
            self.file_kind(key, Origin::Definition, &definition.rule, present, affected);
        }
    }

    /// Overrides are filed without regard to labels, because one override can add the label that another selects.
    fn file_override(&mut self, key: &Arc<ObjectKey>, spec: &OverrideSpec, present: bool, affected: &mut Affected) {
        let everything = Topic::Select { namespace: &key.namespace, kind: "", tag: Tag::Any };
        let topics = spec.select.iter().map(|selector| Topic::of_selector(key, selector, false));
        for topic in topics.chain(spec.select.is_empty().then_some(everything)) {
            self.overrides.set(topic.slot(), key, present);
            self.placeable.get(topic).for_each(|object| self.touch(object, affected));
        }
        let name = Topic::Override { namespace: &key.namespace, name: &key.name };
        self.overrides.set(name.slot(), key, present);
        self.notify(name, affected);
        if spec.rules.iter().flat_map(|rule| &rule.clusters).any(|selector| !selector.properties.is_empty()) {
            self.overrides.set(Topic::AnyCluster.slot(), key, present);
        }
    }

    fn file_kind(&mut self, key: &ObjectKey, origin: Origin, spec: &KindRuleSpec, present: bool, out: &mut Affected) {
        let sample = ObjectKey::new(&spec.group, &spec.kind, "", "");
        let before = self.kinds.rule(&sample).cloned();
        self.kinds.set(key, origin, spec, present);
        let changed = before.as_ref() != self.kinds.rule(&sample);
        let instances = self.placeable.get(Topic::Select { namespace: "", kind: &spec.kind, tag: Tag::Any });
        for instance in instances.filter(|instance| instance.is(&spec.group, &spec.kind)) {
            if changed && let Some(entry) = self.objects.get_mut(instance) {
                entry.summary.take();
            }
            self.touch(instance, out);
        }
    }

    /// Marks the object's own workload, and those that depend on it.
    fn touch(&self, key: &ObjectKey, affected: &mut Affected) {
        if self.workloads.contains_key(key) || self.entry(key).is_some_and(|entry| self.is_wanted(entry)) {
            affected.insert(key.clone());
        }
        self.notify(Topic::Object(key), affected);
    }

    pub(crate) fn is_wanted(&self, entry: &Entry) -> bool {
        match &entry.rule {
            Some(Rule::Quota(quota)) => !quota.clusters.is_empty(),
            _ => self.candidates(entry).next().is_some(),
        }
    }

    pub(crate) fn entry(&self, key: &ObjectKey) -> Option<&Entry> {
        self.objects.get(key)
    }

    pub(super) fn entries<'a>(&'a self, keys: impl Iterator<Item = &'a ObjectKey>) -> impl Iterator<Item = &'a Entry> {
        keys.filter_map(|key| self.entry(key))
    }

    /// The inner error says why the object cannot be read by its kind's rule.
    pub(crate) fn summary<'a>(
        &self,
        entry: &'a Entry,
        contents: &dyn Contents,
    ) -> Result<&'a Result<Summary, String>, Missing> {
        if let Some(summary) = entry.summary.get() {
            return Ok(summary);
        }
        let content = contents.get(entry.manifest).ok_or_else(|| Missing(vec![entry.manifest]))?;
        Ok(entry.summary.get_or_init(|| self.read(&entry.key, &crate::render::parse(&entry.key, &content)?)))
    }

    /// The placements that select an object. One may come more than once.
    pub(crate) fn candidates<'a>(&'a self, object: &'a Entry) -> impl Iterator<Item = Candidate<'a>> {
        let topics = Topic::of_object(&object.key, &object.labels).filter(|_| object.is_placeable());
        self.entries(topics.flat_map(|topic| self.placements.get(topic))).filter_map(|entry| {
            let Some(Rule::Placement(spec)) = &entry.rule else { return None };
            Some(Candidate { entry, spec, specificity: object.selected_by(&entry.key, &spec.select)? })
        })
    }

    pub(crate) fn placement(&self, key: &ObjectKey) -> Option<&Arc<PlacementSpec>> {
        match &self.entry(key)?.rule {
            Some(Rule::Placement(spec)) => Some(spec),
            _ => None,
        }
    }

    /// The overrides that may apply to an object under this placement, by key, each with the hash of its manifest.
    pub(crate) fn overrides_of(&self, object: &Entry, placement: &str) -> Vec<(Named, ContentHash)> {
        let no_labels = Labels::new();
        let keys: BTreeSet<_> = Topic::of_object(&object.key, &no_labels).flat_map(|t| self.overrides.get(t)).collect();
        let near = self.entries(keys.into_iter()).filter_map(|entry| match &entry.rule {
            Some(Rule::Override(spec)) if spec.placement.as_ref().is_none_or(|name| name == placement) => {
                Some((entry, spec, spec.select.is_empty() || object.selected_by(&entry.key, &spec.select).is_some()))
            }
            _ => None,
        });
        let near: Vec<_> = near.collect();
        let may_be_relabelled = near.iter().any(|(entry, _, selects)| *selects && entry.key.namespace.is_empty());
        near.into_iter()
            .filter(|(entry, _, selects)| *selects || (may_be_relabelled && !entry.key.namespace.is_empty()))
            .map(|(entry, spec, _)| (((*entry.key).clone(), spec.clone()), entry.manifest))
            .collect()
    }

    /// Whether the namespace or the fleet has an override of this name.
    pub(crate) fn has_override(&self, namespace: &str, name: &str) -> bool {
        let mut named = [namespace, ""].into_iter().flat_map(|namespace| {
            self.overrides.get(Topic::Override { namespace, name }).filter(move |key| key.namespace == namespace)
        });
        named.any(|key| key.name == name)
    }

    /// The Services, autoscalers and budgets that point at an object.
    pub(crate) fn followers_of(&self, key: &ObjectKey, pod_labels: Option<&Labels>) -> Vec<ObjectKey> {
        let tags = pod_labels.into_iter().flat_map(Tag::all_of);
        let topics = tags.map(|tag| Topic::Pods { namespace: &key.namespace, tag }).chain([Topic::Object(key)]);
        let near: Vec<_> = topics.flat_map(|topic| self.followers.get(topic)).collect();
        let follows = |entry: &&Entry| match entry.known_summary().and_then(|summary| summary.follows.as_ref()) {
            Some(Follows::Object(target)) => target == key,
            Some(Follows::Pods(selector)) => {
                entry.key.namespace == key.namespace && pod_labels.is_some_and(|labels| selector.matches(labels))
            }
            None => false,
        };
        self.entries(near.into_iter()).filter(follows).map(|entry| (*entry.key).clone()).collect()
    }
}
