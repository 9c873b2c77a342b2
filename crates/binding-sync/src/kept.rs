//! The contents that a pull agent's bindings name. They are never evicted, so that it can repair while cut off.

use std::collections::HashMap;

use berth_model::{Content, ContentHash, WorkloadId};
use berth_proto::Bound;

use crate::agent::Batch;

#[derive(Default)]
pub struct Kept {
    named: HashMap<WorkloadId, Vec<ContentHash>>,
    /// How many items name each, and the content once it has been fetched.
    contents: HashMap<ContentHash, (usize, Option<Content>)>,
}

pub fn named_by(bound: &Bound) -> impl Iterator<Item = ContentHash> {
    bound.items.iter().map(|item| item.content)
}

impl Kept {
    pub fn get(&self, hash: ContentHash) -> Option<Content> {
        self.contents.get(&hash)?.1.clone()
    }

    /// Keeps the content if a binding names it.
    pub fn offer(&mut self, content: &Content) {
        if let Some((_, place)) = self.contents.get_mut(&content.hash()) {
            *place = Some(content.clone());
        }
    }

    /// Goes by the bindings as they are after `batch`.
    pub fn follow(&mut self, batch: &Batch) {
        let mut released = Vec::new();
        if batch.snapshot {
            released.extend(std::mem::take(&mut self.named).into_values());
        }
        released.extend(batch.forgotten.iter().filter_map(|workload| self.named.remove(workload)));
        for bound in &batch.bindings {
            named_by(bound).for_each(|hash| self.contents.entry(hash).or_default().0 += 1);
            released.extend(self.named.insert(bound.workload.clone(), named_by(bound).collect()));
        }
        for hash in released.into_iter().flatten() {
            let Some((uses, _)) = self.contents.get_mut(&hash) else { continue };
            *uses -= 1;
            if *uses == 0 {
                self.contents.remove(&hash);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use berth_model::Item;
    use serde_json::json;

    use super::*;

    #[test]
    fn a_content_is_kept_for_as_long_as_any_binding_names_it() {
        let [shared, newer] = [1, 2].map(|number| Content::new(json!(number)));
        let bound = |name: &str, content: &Content| Bound {
            workload: WorkloadId::of_namespace(name),
            items: vec![Item { content: content.hash(), ..Item::default() }],
            ..Bound::default()
        };
        let mut kept = Kept::default();
        kept.follow(&Batch { bindings: vec![bound("a", &shared), bound("b", &shared)], ..Batch::default() });
        kept.offer(&shared);
        kept.follow(&Batch { bindings: vec![bound("a", &newer)], ..Batch::default() });
        kept.offer(&newer);
        let held = |kept: &Kept| [&shared, &newer].map(|content| kept.get(content.hash()).is_some());
        assert_eq!(held(&kept), [true, true]);
        kept.follow(&Batch { snapshot: true, bindings: vec![bound("a", &newer)], ..Batch::default() });
        assert_eq!(held(&kept), [false, true]);
        kept.follow(&Batch { forgotten: vec![WorkloadId::of_namespace("a")], ..Batch::default() });
        assert_eq!(held(&kept), [false, false]);
    }
}
