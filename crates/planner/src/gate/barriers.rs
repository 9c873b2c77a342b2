//! What keeps one cluster as it is, however the others are doing.

use berth_model::{ClusterName, EvictionCause, Hold, Workload, rules::Prune};
use jiff::Timestamp;

use super::{Holds, Observed, View, brake::Drawing, changes::Change, copies::State, stages::Turns};
use crate::clock::Clock;

pub(super) fn find(view: &View<'_>, turns: &Turns<'_>, drawing: &Drawing, clock: &mut Clock) -> Holds {
    let holds = view.changes.iter().filter_map(|(name, change)| {
        let braked = view.workload.memory.gate.braked.filter(|_| drawing.clusters.contains(name));
        let hold = (braked.map(Hold::Brake))
            .or_else(|| view.is_paused(name).then_some(Hold::Paused))
            .or_else(|| turns.hold(view, name, change))
            .or_else(|| closed_until(view, name, clock).map(Hold::Window));
        Some((name.clone(), hold?))
    });
    holds.collect()
}

/// When the window opens that the cluster's pending change has to wait for.
pub(super) fn closed_until(view: &View<'_>, cluster: &ClusterName, clock: &mut Clock) -> Option<Timestamp> {
    let windows = &view.observed.world.clusters.fleet.member(cluster)?.rule.spec.windows;
    if windows.is_empty() || is_urgent(view, cluster, view.changes.get(cluster)?) {
        return None;
    }
    let next = windows.iter().filter_map(|window| window.next(clock.now)).min_by_key(|open| open.start);
    let Some(open) = next else { return Some(Timestamp::MAX) };
    if !clock.reached(open.start) {
        return Some(open.start);
    }
    clock.reached(open.end);
    None
}

/// Failover, fixes, rollbacks and what touches no content do not wait for windows.
fn is_urgent(view: &View<'_>, cluster: &str, change: Change) -> bool {
    let evictions = &view.workload.memory.evictions;
    match change {
        Change::Adjust => true,
        Change::Update(_) => view.workload.history.rolled_back.is_some() || view.copies.is(cluster, State::Broken),
        Change::Remove(_) => view.spec().prune == Prune::Orphan || evictions.contains_key(cluster),
        Change::Add => is_failing_over(view.observed, view.workload),
    }
}

pub(super) fn is_failing_over(observed: Observed<'_>, workload: &Workload) -> bool {
    workload.memory.evictions.iter().any(|(left, eviction)| match eviction.cause {
        EvictionCause::Cluster | EvictionCause::Unhealthy => true,
        EvictionCause::Requested | EvictionCause::Drained => !observed.is_live(left),
    })
}
