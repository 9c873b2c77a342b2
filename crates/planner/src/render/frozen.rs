//! The few changes that are made to renderings which no placement is updating.

use std::collections::BTreeMap;

use berth_model::{ContentHash, Item, Rendering, Role, Workload};

use super::assign;
use crate::{World, set::KEPT};

/// Takes out the dependencies and members that have since been deleted.
pub(crate) fn forget_deleted(world: &World, workload: &mut Workload) {
    let goes = |item: &Item| matches!(item.role, Role::Dependency(_) | Role::Shared(_)) && !world.exists(&item.key);
    revise(workload, goes, |_| None);
}

/// Lets the content of a set whose placement is gone give way to that of any other.
pub(crate) fn demote(workload: &mut Workload) {
    let ranks = |item: &Item| matches!(item.role, Role::Shared(_)) && item.role != KEPT;
    revise(workload, ranks, |item| Some(Item { role: KEPT, ..item.clone() }));
}

fn revise(workload: &mut Workload, is_stale: impl Fn(&Item) -> bool, replacement: impl Fn(&Item) -> Option<Item>) {
    let mut groups = BTreeMap::<_, Vec<_>>::new();
    for (name, target) in &workload.decision.targets {
        groups.entry(target.rendering).or_default().push(name.clone());
    }
    for (rendering, clusters) in groups {
        let items = workload.items(rendering);
        if items.iter().any(&is_stale) {
            let items = items.iter().filter_map(|it| if is_stale(it) { replacement(it) } else { Some(it.clone()) });
            let rendering = Rendering { items: items.collect() };
            assign(workload, &clusters, Ok(rendering));
            workload.memory.rendered = ContentHash::default();
        }
    }
}
