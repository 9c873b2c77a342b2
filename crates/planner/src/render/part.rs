//! Rendering one object for one cluster.

use berth_kinds::{Kind, Portion, Summary, remove_pointer, set_pointer};
use berth_model::{
    Claim, Content, ContentHash, Item, Labels, Role, SmolStr, Workload,
    rules::{Existing, OverrideRule},
};
use serde::Serialize;
use serde_json::Value;

use super::{Made, keep, parse};
use crate::{
    World,
    overrides::{self, Named, Overridden, Subject},
    place::Member,
    world::Entry,
};

/// One object of a workload, with all that its rendering depends on but the cluster.
pub(super) struct Part<'a> {
    pub entry: &'a Entry,
    /// It has counts that are divided along with the replicas.
    pub is_divided: bool,
    /// Only the main object has one.
    summary: Option<&'a Summary>,
    kind: Result<Kind, String>,
    rule: Option<&'a Content>,
    overrides: Vec<(Named, ContentHash)>,
    claim: &'a Claim,
}

#[derive(Clone, Copy)]
pub(super) struct Destination<'a> {
    pub member: &'a Member,
    pub replicas: Option<u32>,
    pub portion: Option<Portion<'a>>,
    pub carried: Option<&'a Labels>,
}

/// All that a part's rendering takes from a destination. Equal variants render equally.
#[derive(PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
pub(super) struct Variant {
    /// For each rule of each override, whether it matches the cluster.
    rules: Vec<bool>,
    /// The hash of the cluster's values, if a matching override expands variables.
    variables: Option<ContentHash>,
    counted: bool,
    /// The count, if an override can see it.
    replicas: Option<u32>,
    portion: Option<usize>,
    carried: Option<Labels>,
}

impl<'a> Part<'a> {
    pub fn new(world: &'a World, entry: &'a Entry, summary: Option<&'a Summary>, workload: &'a Workload) -> Self {
        let kind = world.kinds.of(&entry.key);
        let follows = entry.known_summary().is_some_and(|summary| summary.follows.is_some());
        let divides = (summary.is_some() || follows) && kind.as_ref().is_ok_and(Kind::divides);
        Self {
            entry,
            is_divided: workload.memory.divided && divides,
            summary,
            kind,
            rule: world.kinds.rule(&entry.key),
            overrides: world.overrides_of(entry, &workload.claim.placement.name),
            claim: &workload.claim,
        }
    }

    pub fn is_main(&self) -> bool {
        self.summary.is_some()
    }

    /// Among kinds of the same order, what the main object needs goes before it.
    pub fn order(&self) -> (u8, bool) {
        (self.kind.as_ref().map_or(u8::MAX, Kind::apply_order), self.is_main())
    }

    pub fn inputs(&self) -> impl Serialize {
        let overrides: Vec<_> = self.overrides.iter().map(|(_, manifest)| manifest).collect();
        (self.entry.manifest, self.rule.map(Content::hash), overrides, self.existing(), self.run())
    }

    fn existing(&self) -> Existing {
        self.entry.existing.unwrap_or(self.claim.spec.existing)
    }

    fn run(&self) -> SmolStr {
        if self.kind.as_ref().is_ok_and(Kind::runs_once) { self.entry.uid.clone() } else { SmolStr::default() }
    }

    /// Where the destination's count goes, and the count.
    fn count(&self, destination: &Destination<'_>) -> Option<(&'a SmolStr, u32)> {
        self.summary?.replicas_path.as_ref().zip(destination.replicas)
    }

    pub fn variant(&self, destination: &Destination<'_>) -> Variant {
        let member = destination.member;
        let matches = |rule: &OverrideRule| rule.clusters.is_empty() || rule.clusters.iter().any(|s| member.matches(s));
        let specs = || self.overrides.iter().map(|((_, spec), _)| spec);
        let rules: Vec<_> = specs().flat_map(|spec| &spec.rules).map(matches).collect();
        let expands = specs().any(|spec| spec.variables && spec.rules.iter().any(matches));
        let values = || {
            let spec = &member.rule.spec;
            ContentHash::of(&(&member.name, &member.rule.labels, &spec.provider, &spec.region, &spec.zones))
        };
        let count = self.count(destination).map(|(_, count)| count);
        Variant {
            variables: expands.then(values),
            counted: count.is_some(),
            replicas: count.filter(|_| rules.contains(&true)),
            portion: destination.portion.filter(|_| self.is_divided).map(|portion| portion.index),
            carried: destination.carried.filter(|_| self.is_main()).cloned(),
            rules,
        }
    }

    /// `None` if an override drops the object.
    pub fn render(
        &self,
        body: &Content,
        destination: &Destination<'_>,
        made: &mut Made,
    ) -> Result<Option<Item>, String> {
        let (key, kind) = (&*self.entry.key, self.kind.as_ref().map_err(String::clone)?);
        let mut manifest = parse(key, body)?;
        kind.prune(&mut manifest);
        for omit in self.claim.spec.omit.iter().filter(|omit| omit.kind == key.kind) {
            remove_pointer(&mut manifest, &omit.path);
        }
        if let Some(portion) = destination.portion.filter(|_| self.is_divided) {
            kind.divide(&mut manifest, portion);
        }
        let omitted = |path: &str| self.claim.spec.omit.iter().any(|omit| omit.kind == key.kind && omit.path == path);
        let count = self.count(destination).filter(|(path, _)| !omitted(path));
        if let Some((path, count)) = count {
            set_pointer(&mut manifest, path, count.into());
        }
        for (label, value) in destination.carried.filter(|_| self.is_main()).into_iter().flatten() {
            let path = format!("/metadata/labels/{}", label.replace('~', "~0").replace('/', "~1"));
            set_pointer(&mut manifest, &path, value.as_str().into());
        }

        let subject = Subject { key, kind, placement: &self.claim.placement.name };
        let candidates: Vec<_> = self.overrides.iter().map(|(named, _)| named).collect();
        if overrides::apply(&mut manifest, subject, &candidates, destination.member)? == Overridden::Dropped {
            return Ok(None);
        }

        // The binding carries a count that no override changed, so that unequal shares have equal content.
        let count = count.filter(|(path, count)| manifest.pointer(path) == Some(&Value::from(*count)));
        if let Some((path, _)) = count {
            remove_pointer(&mut manifest, path);
        }
        made.extend(self.rule.map(|rule| (rule.hash(), (rule.clone(), false))));
        Ok(Some(Item {
            key: key.clone(),
            api_version: self.entry.api_version.clone(),
            content: keep(made, key, manifest),
            replicas_path: count.map(|(path, _)| path.clone()),
            rule: self.rule.map(Content::hash),
            role: if self.is_main() { Role::Main } else { Role::Dependency(self.entry.revision) },
            existing: self.existing(),
            policy: Default::default(),
            run: self.run(),
            protected: false,
        }))
    }
}
