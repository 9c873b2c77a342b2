//! The gate: from a decision, the current bindings, their health and the time, to the next bindings.
//!
//! Each step judges the [`copies`], lets [`stages`] progress, and finds the [`barriers`] that keep single clusters as
//! they are. [`moves`] and [`rolling`] then say how far the others may go, the [`brake`] has the last word, and
//! [`bind`] writes the outcome down.

mod barriers;
mod bind;
mod brake;
pub(crate) mod budget;
mod changes;
pub(crate) mod copies;
mod moves;
mod parking;
mod pass;
mod rolling;
mod runs;
mod stages;

use std::collections::BTreeMap;

use berth_model::{
    Act, Binding, BindingHealth, ClusterName, ContentHash, Hold, Operations, Target, Workload, WorkloadId,
    rules::PlacementSpec,
};
pub(crate) use bind::is_spent;
use changes::{Change, Changes};
use copies::Copies;
pub(crate) use pass::stand_in_revision;

use crate::{World, clock::Clock};

/// A step can enable another, as when a cluster that needs no change ends its stage. Each stage and cluster allows
/// only a few, so this is a guard against a mistake and no limit.
const STEPS_PER_PART: usize = 4;

/// What the gate knows beyond the workload itself.
#[derive(Clone, Copy)]
pub(crate) struct Observed<'a> {
    pub world: &'a World,
    pub id: &'a WorkloadId,
}

impl<'a> Observed<'a> {
    /// What was observed at this binding's own revision.
    pub fn health(&self, cluster: &str, binding: &Binding) -> Option<&'a BindingHealth> {
        self.world.health(self.id, cluster, binding)
    }

    /// Whether the cluster is ready, and nobody has declared it lost.
    pub fn is_live(&self, cluster: &str) -> bool {
        let is_lost = self.world.steering.drain(cluster).is_some_and(|drain| drain.unreachable);
        self.world.clusters.is_ready(cluster) && !is_lost
    }

    pub fn is_paused(&self, spec: &PlacementSpec, cluster: &str) -> bool {
        let mut scopes = self.operations().chain(self.world.steering.clusters.get(cluster));
        spec.suspend.covers(cluster) || scopes.any(|operations| operations.paused.is_some())
    }

    /// Those of the workload and of the fleet.
    fn operations(&self) -> impl Iterator<Item = &'a Operations> + use<'a> {
        self.world.steering.workload(self.id).into_iter().chain([&self.world.steering.fleet])
    }
}

/// The revision that the targets are to be rendered from, in place of the latest.
pub(crate) struct Pin {
    pub number: u64,
    /// Set for a rollback; absent for a run.
    pub rollback: Option<Act>,
}

/// What the targets would hold of an earlier revision. A failover delivers it to a cluster whose stage has not come.
#[derive(Default)]
pub(crate) struct StandIns {
    pub number: u64,
    pub renderings: BTreeMap<ClusterName, ContentHash>,
}

/// Runs once the decision is made and the latest revision is in the history, and before the targets are rendered.
pub(crate) fn prepare(observed: Observed<'_>, workload: &mut Workload, clock: &mut Clock) -> Option<Pin> {
    let latest = workload.history.revisions.last()?.number;
    let run = runs::admit(observed, workload, latest, clock.now);
    run.map(|number| Pin { number, rollback: None }).or_else(|| pass::rollback(observed, workload, clock))
}

/// Moves the bindings toward the decision, and says whether that draws on the brake. With `interchangeable`, one
/// cluster's copy can stand in for another's, so that changes are made in turn.
pub(crate) fn advance(
    observed: Observed<'_>,
    stored: Option<&Workload>,
    workload: &mut Workload,
    interchangeable: bool,
    stand_ins: &StandIns,
    clock: &mut Clock,
) -> bool {
    // A workload that has ended has forgotten all else.
    if let Some(stored) = stored.filter(|_| !interchangeable) {
        workload.memory.gate.clone_from(&stored.memory.gate);
    }
    let stages = workload.stagings.iter().map(|staging| staging.stages.len()).sum::<usize>();
    let parts = 2 + workload.decision.targets.len() + workload.claim.spec.rollout.stages.len() + stages;
    let mut draws = false;
    for _ in 0..parts * STEPS_PER_PART {
        if !step(observed, workload, interchangeable, stand_ins, clock, &mut draws) {
            break;
        }
    }
    draws
}

/// Returns whether another step may do more.
fn step(
    observed: Observed<'_>,
    workload: &mut Workload,
    in_turn: bool,
    stand_ins: &StandIns,
    clock: &mut Clock,
    draws: &mut bool,
) -> bool {
    copies::tend(observed, workload, clock.now);
    let (copies, changes) = (Copies::survey(observed, workload, clock), Changes::of(observed, workload));
    let drawing = brake::review(observed, workload, &changes, clock);
    let mut view = View { observed, workload, copies: &copies, changes: &changes, stand_ins, in_turn };
    if in_turn {
        (workload.stagings, workload.memory.gate.stable) = stages::progress(&view, clock);
        view = View { observed, workload, copies: &copies, changes: &changes, stand_ins, in_turn };
    }
    let turns = stages::Turns::of(&view);
    let mut holds = barriers::find(&view, &turns, &drawing, clock);
    let (mut holdings, moves) = moves::step(&view, &mut holds, clock);
    rolling::limit_additions(&view, &moves, &mut holdings, &mut holds);
    rolling::limit_updates(&view, &turns, &mut holdings, &mut holds);

    let rendering = |holding: Option<Holding>| holding.map(|holding| holding.rendering);
    let acts = |name: &ClusterName| rendering(holdings.get(name).copied()) != rendering(view.held(name));
    let (bindings, tenures) = bind::all(&view, &holdings, clock.now);
    if drawing.clusters.iter().any(acts) {
        if !brake::draw(observed, workload, &drawing, clock.now) {
            return true;
        }
        *draws = true;
    }
    let moved = bindings != workload.bindings || moves != workload.memory.moves;
    workload.parked = parking::after(observed, workload, &bindings);
    (workload.bindings, workload.holds, workload.memory.moves) = (bindings, holds, moves);
    copies::renew(&mut workload.memory.gate, tenures);
    moved
}

/// What one step reads.
struct View<'a> {
    observed: Observed<'a>,
    workload: &'a Workload,
    copies: &'a Copies,
    changes: &'a Changes,
    stand_ins: &'a StandIns,
    in_turn: bool,
}

impl<'a> View<'a> {
    fn spec(&self) -> &'a PlacementSpec {
        &self.workload.claim.spec
    }

    fn targets(&self) -> impl Iterator<Item = (&'a ClusterName, &'a Target)> + use<'a> {
        targets(self.workload)
    }

    fn target(&self, cluster: &str) -> Option<&'a Target> {
        target(self.workload, cluster)
    }

    fn held(&self, cluster: &str) -> Option<Holding> {
        let binding = self.workload.bindings.get(cluster)?;
        Some(Holding { rendering: binding.rendering?, replicas: binding.replicas, number: binding.number })
    }

    fn is_paused(&self, cluster: &str) -> bool {
        self.observed.is_paused(self.spec(), cluster)
    }

    /// Whether a target holds the content that it should.
    fn is_current(&self, cluster: &str) -> bool {
        let is_rendered = self.target(cluster).is_some_and(|target| target.rendering.is_some());
        is_rendered && !matches!(self.changes.get(cluster), Some(Change::Add | Change::Update(_)))
    }
}

/// A cluster on which an override drops the main object is no target.
fn targets(workload: &Workload) -> impl Iterator<Item = (&ClusterName, &Target)> {
    workload.decision.targets.iter().filter(|(_, target)| !is_dropped(workload, target))
}

fn target<'a>(workload: &'a Workload, cluster: &str) -> Option<&'a Target> {
    workload.decision.targets.get(cluster).filter(|target| !is_dropped(workload, target))
}

fn is_dropped(workload: &Workload, target: &Target) -> bool {
    target.rendering.is_some() && workload.items(target.rendering).is_empty()
}

/// What a cluster is to hold.
#[derive(Clone, Copy, PartialEq)]
struct Holding {
    rendering: ContentHash,
    replicas: Option<u32>,
    /// The revision that the rendering is of.
    number: u64,
}

type Holdings<'a> = BTreeMap<&'a ClusterName, Holding>;
type Holds = BTreeMap<ClusterName, Hold>;
