//! What a rendering can take from the cluster that it is for.

use std::{collections::BTreeMap, sync::Arc};

use berth_kinds::Portion;
use berth_model::{
    ContentHash, Input, Inputs, Labels, ObjectKey,
    rules::{OverrideRule, Rule},
};
use serde::Serialize;

use super::{load, part::Part};
use crate::{Contents, Missing, World, overrides::Named, place::Member};

#[derive(Clone, Copy)]
pub(super) struct Destination<'a> {
    pub member: &'a Member,
    pub replicas: Option<u32>,
    pub portion: Option<Portion<'a>>,
    pub carried: Option<&'a Labels>,
}

/// A revision's overrides. One that is absent could not be read.
pub(super) struct Specs(pub BTreeMap<ObjectKey, Named>);

impl Specs {
    /// Reads only those that have since been edited or deleted.
    pub fn load(world: &World, inputs: &Inputs, contents: &dyn Contents) -> Result<Self, Missing> {
        let current = |key: &ObjectKey, hash: &ContentHash| {
            let entry = world.entry(key).filter(|entry| entry.body.as_ref().is_some_and(|it| it.hash() == *hash))?;
            if let Some(Rule::Override(spec)) = &entry.rule { Some(spec.clone()) } else { None }
        };
        let past = inputs.overrides.iter().filter(|(key, hash)| current(key, hash).is_none());
        let bodies = load(contents, past.map(|(_, hash)| *hash))?;
        let specs = inputs.overrides.iter().filter_map(|(key, hash)| {
            let spec = current(key, hash).or_else(|| bodies.get(hash)?.parse().ok().map(Arc::new))?;
            Some((key.clone(), (key.clone(), spec)))
        });
        Ok(Self(specs.collect()))
    }
}

/// Destinations with equal traits get equal renderings.
#[derive(Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
pub(super) struct Traits {
    /// The overrides that reach the cluster, each with which of its rules do.
    rules: BTreeMap<ObjectKey, Vec<bool>>,
    /// The hash of the cluster's values, if one of them expands variables.
    variables: Option<ContentHash>,
    counted: bool,
    /// The count, if an override can see it.
    replicas: Option<u32>,
    portion: Option<usize>,
    carried: Option<Labels>,
}

impl Traits {
    /// `counted` is the object that takes the destination's replica count.
    pub fn of(destination: &Destination<'_>, specs: &Specs, counted: Option<&Input>) -> Self {
        let member = destination.member;
        let matches = |rule: &OverrideRule| rule.clusters.is_empty() || rule.clusters.iter().any(|s| member.matches(s));
        let reaching = || specs.0.values().filter(|(_, spec)| spec.rules.iter().any(matches));
        let rules: BTreeMap<_, _> =
            reaching().map(|(key, spec)| (key.clone(), spec.rules.iter().map(matches).collect())).collect();
        let values = || {
            let spec = &member.rule.spec;
            ContentHash::of(&(&member.name, &member.rule.labels, &spec.provider, &spec.region, &spec.zones))
        };
        let is_seen = counted.is_some_and(|input| input.overrides.iter().any(|key| rules.contains_key(key)));
        Self {
            variables: reaching().any(|(_, spec)| spec.variables).then(values),
            counted: counted.is_some() && destination.replicas.is_some(),
            replicas: destination.replicas.filter(|_| is_seen),
            portion: destination.portion.map(|portion| portion.index),
            carried: destination.carried.cloned(),
            rules,
        }
    }

    /// Those of them that can change one part.
    pub fn seen_by(&self, part: &Part<'_>) -> Self {
        let rules = part.input.overrides.iter().filter_map(|key| Some((key.clone(), self.rules.get(key)?.clone())));
        let rules: BTreeMap<_, _> = rules.collect();
        Self {
            variables: self.variables.filter(|_| !rules.is_empty()),
            counted: self.counted && part.is_main(),
            replicas: self.replicas.filter(|_| part.is_main()),
            portion: self.portion.filter(|_| part.is_divided),
            carried: self.carried.clone().filter(|_| part.is_main()),
            rules,
        }
    }

    pub fn overrides(&self) -> Vec<ObjectKey> {
        self.rules.keys().cloned().collect()
    }

    /// Zero where nothing sets the cluster apart.
    pub fn hash(&self) -> ContentHash {
        if *self == Self::default() { ContentHash::default() } else { ContentHash::of(self) }
    }
}
