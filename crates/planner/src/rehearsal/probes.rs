//! The edits whose outcome can tell what an override holds, even with every difference hidden.

use std::collections::BTreeSet;

use berth_model::{ObjectKey, rules::Rule};

use super::Rehearsal;
use crate::{World, overrides::may_spill_secrets};

impl Rehearsal {
    /// An override that may hold a Secret's values, and that the edit of these objects could test a guess against.
    /// The answer never depends on those values, or it would be the test.
    pub fn probed_override(&self, edited: &[ObjectKey]) -> Option<&ObjectKey> {
        let spilling = self.before.all_overrides().filter(|(_, spec)| may_spill_secrets(spec));
        let spilling: BTreeSet<_> = spilling.map(|(key, _)| key).collect();

        // These rules see, or take the place of, what the override has written.
        let reads_renderings = |key: &&ObjectKey| {
            let mut rules = [&self.before, &self.edited.0].into_iter().flat_map(|it| it.entry(key)?.rule.as_ref());
            rules.any(|rule| matches!(rule, Rule::Override(_) | Rule::Kind(_)))
        };
        let readers: BTreeSet<_> = edited.iter().filter(reads_renderings).map(|key| key.namespace.as_str()).collect();
        let is_read = |key: &ObjectKey| match key.namespace.as_str() {
            "" => !readers.is_empty(),
            namespace => readers.contains(namespace) || readers.contains(""),
        };

        // A copy that gains or loses the override, and stays as it is, has the same values of its own.
        let mut changed = BTreeSet::new();
        for id in self.run.touched.keys().filter(|_| !spilling.is_empty()) {
            let targets = |world| World::workload(world, id).map(|workload| &workload.decision.targets);
            let Some((before, after)) = targets(&self.before).zip(targets(&self.run.world)) else { continue };
            for (old, new) in before.iter().filter_map(|(name, old)| Some((old, after.get(name)?))) {
                let [old, new] = [old, new].map(|target| BTreeSet::from_iter(&target.overrides));
                changed.extend(old.symmetric_difference(&new).copied());
            }
        }
        spilling.into_iter().find(|key| is_read(key) || changed.contains(key))
    }
}
