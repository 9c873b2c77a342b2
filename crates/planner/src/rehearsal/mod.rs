//! Playing an edit through on a clone of the world, to see what it would do.
//!
//! Workloads are planned as the scheduler plans them. Whenever none is left, the live clusters report that what they
//! were given is healthy, and planning goes on. No time passes and nobody acts, so what is left undone at the end is
//! what waits for either.

mod effects;
mod probes;
mod troubles;
mod waits;

use std::{
    collections::{BTreeMap, HashMap},
    sync::Arc,
};

use berth_kinds::Kind;
use berth_model::{
    Act, BindingHealth, ClusterName, ClusterState, Content, ContentHash, Drain, Revision, Scope, Share, Truth,
    Workload, WorkloadId, rules::Unit,
};
pub use effects::{Action, Effect, Rendered};
use jiff::Timestamp;
pub use troubles::Trouble;
pub use waits::Wait;

use crate::{Affected, Brake, Change, Contents, Missing, Queue, World, decide, gate::Observed, plan};

pub struct Rehearsal {
    before: World,
    /// The world with the edit in it and nothing planned, and what the edit affects.
    edited: (World, Affected),
    draws_left: u32,
    now: Timestamp,
    contents: HashMap<ContentHash, Content>,
    run: Run,
}

#[derive(Default)]
struct Run {
    world: World,
    /// The world before any cluster has reported.
    first: Option<World>,
    affected: Affected,
    queue: Queue,
    unreported: Affected,
    /// Every workload that has changed, as it last was, even if it has been forgotten since.
    touched: BTreeMap<WorkloadId, Arc<Workload>>,
    /// How often the clusters have reported.
    rounds: u32,
    /// The round, from one, in which a workload last let go of something on a cluster.
    let_go: HashMap<(WorkloadId, ClusterName), u32>,
    draws: u32,
    /// Counts down from zero, so that no real report speaks of a rehearsed binding.
    revision: Revision,
}

/// A workload whose clusters or replica counts change.
#[derive(Debug, PartialEq)]
pub struct Move<'a> {
    pub workload: &'a WorkloadId,
    /// Only the clusters that differ.
    pub from: Vec<Share>,
    pub to: Vec<Share>,
}

struct Overlay<'a>(&'a HashMap<ContentHash, Content>, &'a dyn Contents);

impl Contents for Overlay<'_> {
    fn get(&self, hash: ContentHash) -> Option<Content> {
        self.0.get(&hash).cloned().or_else(|| self.1.get(hash))
    }
}

impl World {
    /// Makes a clone fit to rehearse on. A script that keeps running out is given less time, so with shared scripts a
    /// rehearsal could make them fail in the real world.
    pub fn set_apart(&mut self) {
        self.kinds.compile_scripts_afresh();
    }

    /// Has a member fall silent, and a person drain it as unreachable.
    pub fn lose_cluster(&mut self, name: &ClusterName, now: Timestamp, affected: &mut Affected) {
        if let Some(state) = self.clusters.state(name).filter(|state| state.ready != Truth::Unknown) {
            let silent = ClusterState { ready: Truth::Unknown, since: now, ..state.clone() };
            self.set_cluster_state(name, Some(silent), affected);
        }
        let mut operations = self.steering.clusters.get(name).cloned().unwrap_or_default();
        let act = Act { at: now, ..Act::default() };
        (operations.cordoned, operations.drain) = (Some(act.clone()), Some(Drain { act, unreachable: true }));
        self.set_operations(&Scope::Cluster(name.clone()), Some(operations), affected);
    }
}

impl Rehearsal {
    /// `edited` is a clone of `before` with the edit in it, which brought `manifests` and marked `affected`.
    /// `draws_left` is what the brake still has to give.
    pub fn new(
        before: World,
        (edited, affected): (World, Affected),
        manifests: impl IntoIterator<Item = Content>,
        draws_left: u32,
        now: Timestamp,
    ) -> Self {
        let contents = manifests.into_iter().map(|content| (content.hash(), content)).collect();
        let mut rehearsal = Self { before, edited: (edited, affected), draws_left, now, contents, run: Run::default() };
        rehearsal.start(false);
        rehearsal
    }

    fn start(&mut self, engaged: bool) {
        let (mut world, mut affected) = self.edited.clone();
        world.set_brake(Brake { engaged, ..world.steering.brake }, &mut affected);
        self.run = Run { world, affected, ..Run::default() };
    }

    /// The workloads to [`plan`](Self::plan) next. Empty once the rehearsal is over.
    pub fn next_batch(&mut self) -> Vec<WorkloadId> {
        // A change that would overdraw is held whole.
        if self.run.draws > self.draws_left {
            self.start(true);
        }
        let run = &mut self.run;
        if run.affected.is_empty() && run.queue.is_empty() {
            run.first.get_or_insert_with(|| run.world.clone());
            run.rounds += 1;
            std::mem::take(&mut run.unreported).iter().for_each(|id| run.report(id));
        }
        for id in std::mem::take(&mut run.affected) {
            let priority = run.world.queue_priority(&id);
            run.queue.push(id, priority.into());
        }
        std::iter::from_fn(|| run.queue.pop()).take(Queue::BATCH).collect()
    }

    pub fn plan(&mut self, id: &WorkloadId, stored: &dyn Contents) -> Result<(), Missing> {
        let run = &mut self.run;
        let plan = plan(&run.world, id, &Overlay(&self.contents, stored), self.now)?;
        self.contents.extend(plan.contents.into_iter().map(|(content, _)| (content.hash(), content)));
        run.draws += u32::from(plan.draws);
        let workload = match plan.change {
            Change::None => return Ok(()),
            Change::Forget => None,
            Change::Store(mut workload) => {
                run.revision -= 1;
                workload.committed(run.revision);
                run.unreported.extend(awaits_reports(&workload).then(|| id.clone()));
                Some(Arc::from(workload))
            }
        };
        let replaced = run.world.set_workload(id, workload.clone(), &mut run.affected);
        for (name, old) in replaced.iter().flat_map(|old| &old.bindings).filter(|(_, old)| old.rendering.is_some()) {
            let new = workload.as_ref().and_then(|new| new.bindings.get(name));
            if new.is_none_or(|new| new.rendering != old.rendering && !new.removals.is_empty()) {
                run.let_go.insert((id.clone(), name.clone()), run.rounds + 1);
            }
        }
        run.touched.extend(workload.or(replaced).map(|workload| (id.clone(), workload)));
        Ok(())
    }

    /// A content that the edit brought or that planning made, and that may be stored nowhere.
    pub fn content(&self, hash: ContentHash) -> Option<&Content> {
        self.contents.get(&hash)
    }

    /// The rules of an object's kind, before the edit and after it.
    pub fn kinds_of(&self, key: &berth_model::ObjectKey) -> [Kind; 2] {
        let plain = |_| Kind::of(&key.group, &key.kind);
        [&self.before, &self.run.world].map(|world| world.kinds.of(key).unwrap_or_else(plain))
    }

    /// Of the workloads that have clusters both before and after, by name.
    pub fn moves(&self) -> impl Iterator<Item = Move<'_>> {
        self.run.touched.keys().filter_map(|id| {
            let [before, after] = [&self.before, &self.run.world].map(|world| world.workload(id));
            let [before, after] = [before?, after?].map(|workload| &workload.decision);
            let [from, to] = [(before, after), (after, before)].map(|(ours, theirs)| {
                let differs =
                    |it: &Share| theirs.targets.get(&it.cluster).is_none_or(|other| other.replicas != it.replicas);
                decide::shares(ours).into_iter().filter(differs).collect::<Vec<_>>()
            });
            let moves = !before.targets.is_empty() && !after.targets.is_empty() && from != to;
            moves.then_some(Move { workload: id, from, to })
        })
    }

    /// The placement that holds a workload afterwards, or last held it.
    pub fn placement_of(&self, id: &WorkloadId) -> Option<&berth_model::ObjectKey> {
        self.latest(id).map(|workload| &workload.claim.placement)
    }

    fn latest(&self, id: &WorkloadId) -> Option<&Workload> {
        self.run.touched.get(id).or_else(|| self.run.world.workload(id)).map(Arc::as_ref)
    }
}

/// Whether reports can do more than let a rolling update go on, which ends as its decision says. That is by far the
/// most common case, and would take a round for every few clusters.
fn awaits_reports(workload: &Workload) -> bool {
    let Workload { claim, decision, bindings, stagings, memory, .. } = workload;
    let bound = bindings.iter().map(|(name, binding)| (name, binding.rendering.is_some(), binding.replicas));
    claim.spec.unit == Unit::Set
        || !bound.eq(decision.targets.iter().map(|(name, target)| (name, true, target.replicas)))
        || stagings.iter().any(|staging| staging.finished.is_none())
        || !(memory.evictions.is_empty() && memory.caps.is_empty())
}

impl Run {
    /// Every live cluster says that it has done as its binding asks, unless it has reported on that binding already.
    fn report(&mut self, id: &WorkloadId) {
        let Some(workload) = self.world.workload(id).cloned() else { return };
        for (name, binding) in &workload.bindings {
            let observed = Observed { world: &self.world, id };
            if observed.is_live(name) && observed.health(name, binding).is_none() {
                let done = BindingHealth { healthy: true, available: binding.replicas, ..BindingHealth::default() };
                let last = self.world.last_health(id, name).filter(|_| binding.suspended).cloned();
                let removed = !binding.suspended || binding.removals.is_empty();
                let health = BindingHealth { revision: binding.revision, removed, ..last.unwrap_or(done) };
                self.world.set_health(id, name, Some(health), &mut self.affected);
            }
        }
    }
}
