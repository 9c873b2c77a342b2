//! The gate: from a decision, the current bindings, their health and the time, to the next bindings.
//!
//! [`moves`] says how far each cluster may go toward its target now. This module turns that into bindings, with a
//! removal for everything that leaves.

mod moves;

use std::collections::{BTreeMap, BTreeSet, HashSet};

use berth_kinds::Kind;
use berth_model::{
    Binding, BindingHealth, ClusterName, ContentHash, Item, Moves, ObjectKey, Removal, Role, Workload, WorkloadId,
    rules::{PlacementSpec, Prune},
};

use crate::{World, clock::Clock};

/// What the gate knows beyond the workload itself.
pub(crate) trait Facts {
    /// What was observed at this binding's own revision.
    fn health(&self, cluster: &str, binding: &Binding) -> Option<&BindingHealth>;
    fn is_ready(&self, cluster: &str) -> bool;
    /// Whether the user has deleted this object from the intent.
    fn is_deleted(&self, key: &ObjectKey) -> bool;
}

#[derive(Clone, Copy)]
pub(crate) struct Observed<'a> {
    pub world: &'a World,
    pub id: &'a WorkloadId,
}

impl Facts for Observed<'_> {
    fn health(&self, cluster: &str, binding: &Binding) -> Option<&BindingHealth> {
        self.world.health(self.id, cluster, binding)
    }

    fn is_ready(&self, cluster: &str) -> bool {
        self.world.clusters.is_ready(cluster)
    }

    fn is_deleted(&self, key: &ObjectKey) -> bool {
        self.world.entry(key).is_none()
    }
}

/// A revision other than the latest that the targets are to be rendered from.
pub(crate) struct Pin {
    pub number: u64,
    /// Set for a rollback; absent for a run.
    pub rollback: Option<berth_model::Act>,
}

/// Runs once the decision is made and the latest revision is in the history, and before the targets are rendered.
pub(crate) fn prepare(_observed: Observed<'_>, _workload: &mut Workload, _clock: &mut Clock) -> Option<Pin> {
    None
}

/// Moves the bindings toward the decision, and says whether that draws on the brake.
pub(crate) fn advance(
    observed: Observed<'_>,
    _stored: Option<&Workload>,
    workload: &mut Workload,
    interchangeable: bool,
    clock: &mut Clock,
) -> bool {
    (workload.bindings, workload.memory.moves) = gate(workload, interchangeable, &observed, clock);
    false
}

/// What a cluster is to hold.
#[derive(Clone, Copy, PartialEq)]
struct Holding {
    rendering: ContentHash,
    replicas: Option<u32>,
}

impl Holding {
    fn of(binding: &Binding) -> Option<Self> {
        Some(Self { rendering: binding.rendering?, replicas: binding.replicas })
    }
}

pub(crate) fn is_suspended(spec: &PlacementSpec, cluster: &ClusterName) -> bool {
    spec.suspend.all || spec.suspend.clusters.contains(cluster)
}

/// Whether a binding has nothing left to hold or to remove.
pub(crate) fn is_spent(cluster: &str, binding: &Binding, facts: &impl Facts) -> bool {
    binding.rendering.is_none() && (binding.removals.is_empty() || removals_are_done(cluster, binding, facts))
}

fn removals_are_done(cluster: &str, binding: &Binding, facts: &impl Facts) -> bool {
    facts.health(cluster, binding).is_some_and(|health| health.removed)
}

/// The next bindings, and the state of the move. With `interchangeable`, one cluster's copy can stand in for
/// another's, so that an old copy waits for a new one.
pub(crate) fn gate(
    workload: &Workload,
    interchangeable: bool,
    facts: &impl Facts,
    clock: &mut Clock,
) -> (BTreeMap<ClusterName, Binding>, Moves) {
    let (holdings, moves) = moves::step(workload, interchangeable, facts, clock);
    let clusters: BTreeSet<_> = workload.bindings.keys().chain(holdings.keys().copied()).collect();
    let bindings = clusters.into_iter().filter_map(|name| {
        let old = workload.bindings.get(name);
        let mut next = if is_suspended(&workload.claim.spec, name) {
            Binding { suspended: true, ..old?.clone() }
        } else {
            bind(workload, name, holdings.get(name).copied(), facts)?
        };
        if old != Some(&next) {
            next.revision = 0;
        }
        Some((name.clone(), next))
    });
    (bindings.collect(), moves)
}

fn bind(workload: &Workload, cluster: &str, holding: Option<Holding>, facts: &impl Facts) -> Option<Binding> {
    let none = Binding::default();
    let old = workload.bindings.get(cluster).unwrap_or(&none);
    let rendering = holding.map(|holding| holding.rendering);
    let mut removals = if removals_are_done(cluster, old, facts) { Vec::new() } else { old.removals.clone() };
    if rendering != old.rendering {
        let leaving = workload.items(old.rendering).iter().rev().filter(|item| item.role != Role::Ensured);
        removals.extend(leaving.map(|item| removal(item, workload.claim.spec.prune, facts)));
        let wanted: HashSet<_> = workload.items(rendering).iter().map(|item| &item.key).collect();
        removals.retain(|removal| !wanted.contains(&removal.key));
    }
    // A copy that is on its way out keeps its count, and so its room, until it is gone.
    let replicas = holding.map_or(old.replicas, |holding| holding.replicas);
    let needed = rendering.is_some() || !removals.is_empty();
    needed.then_some(Binding {
        revision: old.revision,
        number: old.number,
        rendering,
        replicas,
        removals,
        suspended: false,
    })
}

fn removal(item: &Item, prune: Prune, facts: &impl Facts) -> Removal {
    let spared = Kind::of(&item.key.group, &item.key.kind).holds_data() && !facts.is_deleted(&item.key);
    let prune = if spared { Prune::Orphan } else { prune };
    Removal { key: item.key.clone(), api_version: item.api_version.clone(), prune }
}
