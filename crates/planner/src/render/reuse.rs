//! Taking a set's unchanged objects from its last renderings, so that an edit costs one rendering.

use std::collections::{HashMap, HashSet};

use berth_model::{ContentHash, Input, Inputs, Item, ObjectKey, Workload};

/// What a set's targets hold before they are rendered again.
pub(super) struct Earlier<'a> {
    workload: &'a Workload,
    /// The objects that are the same, with the same overrides, as when the targets were rendered.
    unchanged: HashSet<&'a ObjectKey>,
}

/// What is known for the clusters of one group.
pub(super) struct Known<'a> {
    unchanged: &'a HashSet<&'a ObjectKey>,
    items: Option<HashMap<&'a ObjectKey, &'a Item>>,
    /// The items were rendered for a cluster that every override treats as it does these.
    alike: bool,
}

impl<'a> Earlier<'a> {
    pub fn new(workload: &'a Workload, before: Option<&Inputs>, after: &'a Inputs) -> Self {
        let mut unchanged = HashSet::new();
        if let Some(before) = before {
            let earlier: HashMap<_, _> = before.objects.iter().map(|input| (&input.item.key, input)).collect();
            let is_same = |input: &&Input| {
                let key = &input.item.key;
                let omits =
                    |inputs: &Inputs| Vec::from_iter(inputs.omit.iter().filter(|it| it.kind == key.kind).cloned());
                earlier.get(key) == Some(input)
                    && omits(before) == omits(after)
                    && before.namespace_labels.get(&key.namespace) == after.namespace_labels.get(&key.namespace)
                    && input.overrides.iter().all(|key| before.overrides.get(key) == after.overrides.get(key))
            };
            unchanged.extend(after.objects.iter().filter(is_same).map(|input| &input.item.key));
        }
        Self { workload, unchanged }
    }

    pub fn items(&self, traits: ContentHash) -> Known<'_> {
        let targets = self.workload.decision.targets.values().filter(|_| !self.unchanged.is_empty());
        let model = targets.filter(|target| target.rendering.is_some()).max_by_key(|target| target.traits == traits);
        let items = model.map(|model| self.workload.items(model.rendering).iter().map(|it| (&it.key, it)).collect());
        Known { unchanged: &self.unchanged, items, alike: model.is_some_and(|model| model.traits == traits) }
    }
}

impl Known<'_> {
    pub fn get(&self, input: &Input) -> Option<&Item> {
        let holds = self.unchanged.contains(&input.item.key) && (self.alike || input.overrides.is_empty());
        self.items.as_ref().filter(|_| holds)?.get(&input.item.key).copied()
    }
}
