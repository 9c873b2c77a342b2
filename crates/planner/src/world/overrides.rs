//! Which overrides bear on an object.

use std::{collections::BTreeSet, sync::Arc};

use berth_model::{
    Labels, ObjectKey,
    rules::{OverrideSpec, Rule},
};

use super::{
    Entry, World,
    index::{Tag, Topic},
};
use crate::Affected;

impl World {
    /// Overrides are filed without regard to labels, because one override can add the label that another selects.
    pub(super) fn file_override(
        &mut self,
        key: &Arc<ObjectKey>,
        spec: &OverrideSpec,
        present: bool,
        out: &mut Affected,
    ) {
        let everything = Topic::Select { namespace: &key.namespace, kind: "", tag: Tag::Any };
        let topics = spec.select.iter().map(|selector| Topic::of_selector(key, selector, false));
        for topic in topics.chain(spec.select.is_empty().then_some(everything)) {
            self.overrides.set(topic.slot(), key, present);
            self.placeable.get(topic).for_each(|object| self.touch(object, out));
        }
        for selector in spec.select.iter().filter(|selector| selector.contents) {
            let namespace = selector.name.as_ref().unwrap_or(&key.namespace);
            self.overrides.set(Topic::Select { namespace, kind: "", tag: Tag::Any }.slot(), key, present);
            self.enclosed(key, selector).for_each(|object| self.touch(&object.key, out));
        }
        let name = Topic::Override { namespace: &key.namespace, name: &key.name };
        self.overrides.set(name.slot(), key, present);
        self.notify(name, out);
        if spec.rules.iter().flat_map(|rule| &rule.clusters).any(|selector| !selector.properties.is_empty()) {
            self.overrides.set(Topic::AnyCluster.slot(), key, present);
        }
    }

    /// The overrides that may apply to an object under this placement, by key.
    pub(crate) fn overrides_of(&self, object: &Entry, placement: &ObjectKey) -> Vec<(&Entry, &OverrideSpec)> {
        let no_labels = Labels::new();
        let keys: BTreeSet<_> = Topic::of_object(&object.key, &no_labels).flat_map(|t| self.overrides.get(t)).collect();
        let selects = |owner: &ObjectKey, spec: &OverrideSpec| {
            spec.select.is_empty()
                || object.selected_by(owner, &spec.select).is_some()
                || spec.select.iter().any(|selector| self.encloses(owner, selector, &object.key.namespace))
        };
        let near = self.entries(keys.into_iter()).filter_map(|entry| match &entry.rule {
            Some(Rule::Override(spec)) if spec.serves(placement) => Some((entry, &**spec, selects(&entry.key, spec))),
            _ => None,
        });
        let near: Vec<_> = near.collect();
        let may_be_relabelled = near.iter().any(|(entry, _, selects)| *selects && entry.key.namespace.is_empty());
        near.into_iter()
            .filter(|(entry, _, selects)| *selects || (may_be_relabelled && !entry.key.namespace.is_empty()))
            .map(|(entry, spec, _)| (entry, spec))
            .collect()
    }

    /// Every override, in any order. It goes through all objects.
    pub(crate) fn all_overrides(&self) -> impl Iterator<Item = (&ObjectKey, &OverrideSpec)> {
        self.objects.values().filter_map(|entry| match &entry.rule {
            Some(Rule::Override(spec)) => Some((&*entry.key, &**spec)),
            _ => None,
        })
    }

    /// Whether the namespace or the fleet has an override of this name.
    pub(crate) fn has_override(&self, namespace: &str, name: &str) -> bool {
        let mut named = [namespace, ""].into_iter().flat_map(|namespace| {
            self.overrides.get(Topic::Override { namespace, name }).filter(move |key| key.namespace == namespace)
        });
        named.any(|key| key.name == name)
    }
}
