//! How each cluster's copy is doing, and what is remembered of it.

use std::collections::{BTreeMap, HashSet};

use berth_model::{Binding, BindingHealth, ClusterName, ContentHash, GateMemory, Item, Leaving, Tenure, Workload};
use jiff::Timestamp;

use super::{Observed, target, targets};
use crate::clock::{Clock, after};

/// How long a copy may take to reach a new replica count before it counts as broken.
const SCALING_SECONDS: u32 = 600;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum State {
    Absent,
    /// Nothing has been heard of it.
    Unknown,
    /// It has not reported on the content that it was given.
    Starting,
    /// It reports that it is not healthy.
    Broken,
    /// It is healthy, but has objects whose health says little and that are still new.
    Settling,
    Serving,
}

/// The last known state of each copy, and whether its cluster is there to vouch for it.
pub(crate) struct Copies(BTreeMap<ClusterName, (State, bool)>);

impl Copies {
    pub fn survey(observed: Observed<'_>, workload: &Workload, clock: &mut Clock) -> Self {
        let settling = renderings_that_settle(observed, workload);
        let settle_seconds = workload.claim.spec.rollout.settle_seconds;
        let copies = workload.bindings.iter().filter_map(|(name, binding)| {
            let settles = settling.contains(&binding.rendering?);
            let tenure = workload.memory.gate.tenures.get(name).copied().unwrap_or_default();
            let state = match observed.health(name, binding) {
                None if !tenure.proven && observed.world.last_health(observed.id, name).is_none() => State::Unknown,
                None if !tenure.proven => State::Starting,
                Some(health) if !health.healthy && !is_scaling(binding, &tenure, health, clock) => State::Broken,
                _ if settles && !tenure.applied.is_some_and(|at| clock.reached(after(at, settle_seconds))) => {
                    State::Settling
                }
                _ => State::Serving,
            };
            Some((name.clone(), (state, observed.is_live(name))))
        });
        Self(copies.collect())
    }

    pub fn state(&self, cluster: &str) -> State {
        self.0.get(cluster).map_or(State::Absent, |(state, _)| *state)
    }

    pub fn is(&self, cluster: &str, state: State) -> bool {
        self.0.get(cluster) == Some(&(state, true))
    }

    pub fn is_available(&self, cluster: &str) -> bool {
        self.is(cluster, State::Serving) || self.is(cluster, State::Settling)
    }
}

/// A copy that still has what it had before it was scaled is not broken. Otherwise one edit of both count and image
/// would reach every cluster as a fix.
fn is_scaling(binding: &Binding, tenure: &Tenure, health: &BindingHealth, clock: &mut Clock) -> bool {
    tenure.scaled.is_some_and(|(at, before)| {
        let least = before.max(1).min(binding.replicas.unwrap_or(0));
        !health.failed
            && health.available.is_none_or(|available| available >= least)
            && !clock.reached(after(at, SCALING_SECONDS))
    })
}

fn renderings_that_settle(observed: Observed<'_>, workload: &Workload) -> HashSet<ContentHash> {
    let is_untracked =
        |item: &Item| item.policy.untracked || !observed.world.kinds.of(&item.key).is_ok_and(|kind| kind.is_tracked());
    let renderings = workload.renderings.iter().filter(|_| workload.claim.spec.rollout.settle_seconds > 0);
    renderings.filter(|(_, rendering)| rendering.items.iter().any(is_untracked)).map(|(hash, _)| *hash).collect()
}

/// Brings the tenures up to date with the bindings, their health and the decision.
pub(super) fn tend(observed: Observed<'_>, workload: &mut Workload, now: Timestamp) {
    let settling = renderings_that_settle(observed, workload);
    let mut tenures = BTreeMap::new();
    for (name, binding) in &workload.bindings {
        let Some(rendering) = binding.rendering else { continue };
        let mut tenure = workload.memory.gate.tenures.get(name).copied().unwrap_or(fresh(now));
        if settling.contains(&rendering) && observed.health(name, binding).is_some_and(|health| health.healthy) {
            tenure.applied.get_or_insert(now);
        }
        tenure.leaving = tenure.leaving.filter(|_| target(workload, name).is_none());
        tenures.insert(name.clone(), tenure);
    }
    match_replacements(workload, &mut tenures);
    let Workload { bindings, memory, .. } = workload;
    memory.gate.tenures = tenures;
    // A cluster that cannot be used cannot confirm a removal either.
    let lingers = |name: &str| bindings.get(name).is_some_and(|b| b.rendering.is_some() || observed.is_live(name));
    memory.gate.vacating.retain(|name| lingers(name));
}

/// Each cluster that joins during a move replaces one that leaves. Divided replicas go to whatever targets there are.
fn match_replacements(workload: &Workload, tenures: &mut BTreeMap<ClusterName, Tenure>) {
    let began = workload.memory.moves.departures.values().map(|departure| departure.since).min();
    let (mut coming, mut joined) = (0usize, 0usize);
    for (name, _) in targets(workload) {
        match tenures.get(name) {
            _ if workload.memory.divided => coming = tenures.len(),
            None => coming += 1,
            Some(tenure) => joined += usize::from(began.is_some_and(|began| tenure.since >= began)),
        }
    }
    let mut leaving: Vec<_> = tenures.iter_mut().filter(|(name, _)| target(workload, name).is_none()).collect();
    leaving.retain(|(_, tenure)| tenure.leaving != Some(Leaving::Cleared));
    leaving.sort_by_key(|(_, tenure)| (tenure.leaving != Some(Leaving::Replaced), tenure.leaving.is_some()));
    for (rank, (_, tenure)) in leaving.into_iter().enumerate() {
        // One that has joined may already have stood in for a copy that is gone.
        let places = if tenure.leaving == Some(Leaving::Unreplaced) { coming } else { coming + joined };
        tenure.leaving = Some(if rank < places { Leaving::Replaced } else { Leaving::Unreplaced });
    }
}

pub(super) fn fresh(now: Timestamp) -> Tenure {
    Tenure { since: now, ..Tenure::default() }
}

/// The tenures of the bindings that have changed.
pub(super) type Renewals = Vec<(ClusterName, Option<Tenure>)>;

pub(super) fn renew(memory: &mut GateMemory, changed: Renewals) {
    for (name, tenure) in changed {
        let leaving = memory.tenures.remove(&name).and_then(|tenure| tenure.leaving);
        memory.tenures.extend(tenure.map(|tenure| (name, Tenure { leaving, ..tenure })));
    }
}
