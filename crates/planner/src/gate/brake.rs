//! The deletion brake: which removals draw on it, and whether they may.

use std::collections::BTreeSet;

use berth_model::{ClusterName, Leaving, Workload};
use jiff::Timestamp;

use super::{
    Observed,
    changes::{Change, Changes, Loss},
};
use crate::clock::Clock;

/// The changes that draw on the brake when their time comes.
#[derive(Default)]
pub(super) struct Drawing {
    pub clusters: BTreeSet<ClusterName>,
    protected: bool,
    /// Some of them take members out of a set.
    members: bool,
}

/// Finds what would draw. A hold ends when a person confirms it, or when nothing is left to hold.
pub(super) fn review(observed: Observed<'_>, workload: &mut Workload, changes: &Changes, clock: &mut Clock) -> Drawing {
    let (memory, mut drawing) = (&workload.memory.gate, Drawing::default());
    for (name, change) in changes.iter() {
        let Some(tenure) = memory.tenures.get(name) else { continue };
        let loss = match change {
            Change::Remove(loss) if tenure.leaving == Some(Leaving::Unreplaced) => loss,
            Change::Update(loss) if memory.cleared != Some(workload.history.current) => loss,
            _ => Loss::None,
        };
        let established = tenure.since.checked_add(observed.world.steering.brake.established).unwrap_or(Timestamp::MAX);
        if loss == Loss::Protected || (loss == Loss::Objects && clock.reached(established)) {
            drawing.clusters.insert(name.clone());
            drawing.protected |= loss == Loss::Protected;
            drawing.members |= matches!(change, Change::Update(_));
        }
    }
    let mut confirmations = observed.operations().filter_map(|operations| operations.confirmed.as_ref());
    if drawing.clusters.is_empty() {
        workload.memory.gate.braked = None;
    } else if memory.braked.is_some_and(|since| confirmations.any(|act| act.at >= since)) {
        clear(workload, &std::mem::take(&mut drawing));
    }
    drawing
}

/// Takes the one draw that covers all of them, or else holds them all.
pub(super) fn draw(observed: Observed<'_>, workload: &mut Workload, drawing: &Drawing, now: Timestamp) -> bool {
    let allowed = !drawing.protected && !observed.world.steering.brake.engaged;
    if allowed {
        clear(workload, drawing);
    } else {
        workload.memory.gate.braked = Some(now);
    }
    allowed
}

fn clear(workload: &mut Workload, drawing: &Drawing) {
    let memory = &mut workload.memory.gate;
    memory.braked = None;
    if drawing.members {
        memory.cleared = Some(workload.history.current);
    }
    for tenure in memory.tenures.values_mut().filter(|tenure| tenure.leaving == Some(Leaving::Unreplaced)) {
        tenure.leaving = Some(Leaving::Cleared);
    }
}
