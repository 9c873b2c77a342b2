//! The contents that one cluster's bindings name, which are all that its agent may read.

use std::collections::{HashMap, hash_map::Entry};

use berth_model::{ContentHash, Workload};

/// How many items name each.
#[derive(Default)]
pub struct Named(HashMap<ContentHash, usize>);

impl Named {
    pub fn contains(&self, hash: &ContentHash) -> bool {
        self.0.contains_key(hash)
    }

    pub fn add(&mut self, workload: &Workload, cluster: &str) {
        hashes(workload, cluster).for_each(|hash| *self.0.entry(hash).or_default() += 1);
    }

    pub fn remove(&mut self, workload: &Workload, cluster: &str) {
        for hash in hashes(workload, cluster) {
            match self.0.entry(hash) {
                Entry::Occupied(mut uses) if *uses.get() > 1 => *uses.get_mut() -= 1,
                Entry::Occupied(last) => drop(last.remove()),
                Entry::Vacant(_) => {}
            }
        }
    }
}

fn hashes(workload: &Workload, cluster: &str) -> impl Iterator<Item = ContentHash> {
    let rendering = workload.bindings.get(cluster).and_then(|binding| workload.renderings.get(&binding.rendering?));
    let items = rendering.into_iter().flat_map(|rendering| &rendering.items);
    items.flat_map(|item| item.rule.into_iter().chain([item.content]))
}
