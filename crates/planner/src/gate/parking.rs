//! Data that a workload leaves behind. It keeps Berth's marks, so that any workload can take it up again, and is
//! remembered, so that it still goes when the user deletes it.

use std::collections::BTreeMap;

use berth_model::{
    Binding, ClusterName, ContentHash, Item, Removal, Workload,
    rules::{DriftMode, Prune},
};

use super::{Observed, View, bind::removal};
use crate::claim::prune_of;

/// The removals of what is parked on a cluster that is to hold `rendering`. They wait while the brake holds others.
pub(super) fn due(view: &View<'_>, cluster: &str, rendering: Option<ContentHash>) -> Vec<Removal> {
    let workload = view.workload;
    let parked = workload.parked.get(cluster).filter(|_| workload.memory.gate.braked.is_none()).into_iter().flatten();
    let unwanted = parked.filter(|item| !workload.items(rendering).iter().any(|wanted| wanted.key == item.key));
    let remove = |item: &Item| {
        let prune = prune_of(view.observed.world, workload, item)?;
        // Nobody would be asked to confirm this one.
        Some(removal(item, if item.protected { Prune::Orphan } else { prune }))
    };
    unwanted.filter_map(remove).collect()
}

/// What is parked once the bindings have become `next`.
pub(super) fn after(
    observed: Observed<'_>,
    workload: &Workload,
    next: &BTreeMap<ClusterName, Binding>,
) -> BTreeMap<ClusterName, Vec<Item>> {
    let (world, mut parked) = (observed.world, workload.parked.clone());
    let rendering = |name: &ClusterName| next.get(name).and_then(|binding| binding.rendering);
    for (name, old) in workload.bindings.iter().filter(|(name, old)| old.rendering != rendering(name)) {
        let written = workload.items(old.rendering).iter().filter(|item| item.policy.drift != DriftMode::Observe);
        let staying = written.filter(|item| prune_of(world, workload, item).is_none());
        parked.entry(name.clone()).or_default().extend(staying.cloned());
    }
    parked.retain(|name, items| {
        let removals = next.get(name).into_iter().flat_map(|binding| &binding.removals).map(|removal| &removal.key);
        let named = workload.items(rendering(name)).iter().map(|item| &item.key).chain(removals);
        items.retain(|item| !named.clone().any(|key| *key == item.key));
        for item in items.iter_mut() {
            item.protected = world.entry(&item.key).map_or(item.protected, |entry| entry.is_protected());
        }
        !items.is_empty()
    });
    parked
}
