//! Planning one workload, stage by stage.

mod blocked;
mod earlier;
mod revise;
mod scaled;
mod sets;

use std::{
    collections::{BTreeSet, HashSet},
    sync::Arc,
};

use berth_model::{
    Binding, Decision, Item, Memory, Target, Workload, WorkloadId,
    rules::{Prune, Rule, Unit},
};
use jiff::Timestamp;

use crate::{
    Change, Contents, Missing, Plan, World,
    claim::{self, Standing},
    clock::Clock,
    decide,
    gate::{self, Observed},
    history, inputs,
    render::{self, Made},
    world::Entry,
};

/// Plans one workload. Planning it again at the same time, once the change is stored, changes nothing.
pub fn plan(world: &World, id: &WorkloadId, contents: &dyn Contents, now: Timestamp) -> Result<Plan, Missing> {
    let stored = world.workload(id).map(AsRef::as_ref);
    let object = world.entry(id);
    let is_let_go = world.steering.workload(id).is_some_and(|operations| operations.released.is_some())
        || crate::takeover::phase(world, id) == Some(berth_model::TakeoverPhase::Returning);
    if stored.is_none() && (is_let_go || !object.is_some_and(|object| world.is_wanted(object))) {
        return Ok(Plan::default());
    }
    let mut planning = Planning {
        observed: Observed { world, id },
        contents,
        workload: stored.cloned().unwrap_or_default(),
        clock: Clock::at(now),
        made: Made::new(),
        recorded: Made::new(),
        took_room: false,
        is_scaled: false,
    };
    planning.sweep();
    let mut interchangeable = true;
    match object {
        _ if is_let_go => planning.let_go(),
        Some(object) if object.inert => planning.freeze(object),
        Some(object) if let Some(spec) = object.as_set() => planning.follow_set(object, spec)?,
        _ if planning.workload.claim.spec.unit == Unit::Set => planning.release_set(),
        None => planning.delete(),
        Some(object @ Entry { rule: Some(Rule::Quota(quota)), .. }) => {
            interchangeable = false;
            planning.observe(object);
            render::render_quota(world, object, quota, &mut planning.workload, contents, &mut planning.made)?;
            planning.workload.claim.released = quota.clusters.is_empty();
        }
        Some(object) => {
            planning.follow(object, stored.is_none_or(|it| it.subject.deleted && it.bindings.is_empty()))?
        }
    }
    planning.rest_scaling();
    let stand_ins = planning.stand_ins()?;
    Ok(planning.finish(stored, interchangeable, &stand_ins))
}

struct Planning<'a> {
    observed: Observed<'a>,
    contents: &'a dyn Contents,
    workload: Workload,
    clock: Clock,
    made: Made,
    /// The contents that a new revision needs.
    recorded: Made,
    took_room: bool,
    /// The plan has got as far as the replica count.
    is_scaled: bool,
}

impl Planning<'_> {
    /// Drops the bindings that are spent, and forgets the clusters that have left the fleet, removing nothing from
    /// them.
    fn sweep(&mut self) {
        let is_member = |name: &str| self.observed.world.clusters.fleet.member(name).is_some();
        let Workload { bindings, decision, memory, parked, .. } = &mut self.workload;
        parked.retain(|name, _| is_member(name));
        bindings.retain(|name, binding| is_member(name) && !gate::is_spent(name, binding, &self.observed));
        let lost: Vec<_> = decision.targets.extract_if(.., |name, _| !is_member(name)).map(|(name, _)| name).collect();
        if lost.is_empty() {
            return;
        }
        // Whatever stage runs next must not take the remaining targets for a whole decision.
        (memory.rules, memory.placed, memory.rendered) = Default::default();
        // A move that has lost its destination is called off, or the old copies would go with nothing in their place.
        if decision.targets.is_empty() || lost.iter().any(|name| memory.moves.arrivals.contains_key(name)) {
            for (name, Binding { replicas, rendering, .. }) in bindings {
                if rendering.is_some() && memory.moves.departures.remove(name).is_some() {
                    decision.targets.insert(
                        name.clone(),
                        Target { replicas: *replicas, rendering: *rendering, ..Target::default() },
                    );
                }
            }
        }
    }

    /// Takes in the object's current version.
    fn observe(&mut self, object: &Entry) {
        let Workload { subject, memory, .. } = &mut self.workload;
        if subject.uid != object.uid {
            memory.finished.clear();
            if memory.split.take().is_some() {
                (memory.rules, memory.placed) = Default::default();
            }
        }
        subject.uid = object.uid.clone();
        (subject.generation, subject.manifest, subject.deleted) = (object.generation, object.manifest, false);
    }

    fn delete(&mut self) {
        self.workload.subject.deleted = true;
        self.end();
    }

    /// Leaves every copy running, and forgets it.
    fn let_go(&mut self) {
        let claim = &mut self.workload.claim;
        (claim.released, claim.dormant) = (true, false);
        if claim.spec.prune != Prune::Orphan {
            Arc::make_mut(&mut claim.spec).prune = Prune::Orphan;
        }
        self.end();
    }

    /// Leaves the workload with no target, so that every copy goes.
    fn end(&mut self) {
        self.workload.history.rolled_back = None;
        let Workload { decision, memory, .. } = &mut self.workload;
        *decision =
            Decision { number: decision.number, decided: decision.decided, fold: decision.fold, ..Decision::default() };
        *memory = Memory { finished: std::mem::take(&mut memory.finished), ..Memory::default() };
    }

    /// Keeps decision and content. The subject stays the version that the copies were made from.
    fn freeze(&mut self, object: &Entry) {
        let subject = &mut self.workload.subject;
        if subject.uid != object.uid {
            subject.uid = object.uid.clone();
            subject.generation = if subject.manifest == object.manifest { object.generation } else { 0 };
        }
        subject.deleted = false;
        subject.protected |= object.is_protected();
        self.workload.decision.notice = None;
        render::forget_deleted(self.observed.world, &mut self.workload);
    }

    fn follow(&mut self, object: &Entry, is_new: bool) -> Result<(), Missing> {
        let world = self.observed.world;
        match claim::settle(world, object, &mut self.workload, is_new) {
            Standing::Active => self.observe(object),
            Standing::Frozen if self.workload.claim.dormant => {
                if self.workload.decision.targets.is_empty() {
                    self.observe(object);
                }
                let placement = &self.workload.claim.placement;
                return self.block(object, format!("{placement} takes effect when {} is next edited", object.key));
            }
            standing => {
                self.freeze(object);
                if standing == Standing::Ending || self.is_inherited(object) {
                    self.end();
                }
                return Ok(());
            }
        }
        if let Some(cause) = self.awaited_override(object) {
            return self.block(object, cause);
        }
        let summary = match world.summary(object, self.contents)? {
            Ok(summary) => summary,
            Err(cause) => return self.block(object, format!("{} cannot be read: {cause}", object.key)),
        };
        self.note_finished();
        let mut gathered = inputs::of_object(world, object, summary, &mut self.workload);
        if let Err(cause) = crate::confine::objects(world, &mut self.workload, &mut gathered) {
            return self.block(object, cause);
        }
        self.workload.subject.protected = gathered.is_protected();
        let scaled = self.scale(object, summary, &gathered)?;
        self.deliver(object, (scaled.as_ref().unwrap_or(summary), &[]), &gathered).map(drop)
    }

    /// Says which override its placement waits for.
    fn awaited_override(&self, object: &Entry) -> Option<String> {
        let mut names = self.workload.claim.spec.wait_for_overrides.iter();
        let awaited = names.find(|name| !self.observed.world.has_override(&object.key.namespace, name));
        awaited.map(|name| format!("waiting for the override {name}"))
    }

    fn note_finished(&mut self) {
        let workload = &self.workload;
        let is_this_run = |item: &Item| item.key == *self.observed.id && item.run == workload.subject.uid;
        let finished = workload.bindings.iter().filter(|(name, binding)| {
            self.observed.health(name, binding).is_some_and(|health| health.finished)
                && workload.decision.targets.contains_key(*name)
                && workload.items(binding.rendering).iter().any(is_this_run)
        });
        let finished: Vec<_> = finished.map(|(name, _)| name.clone()).collect();
        self.workload.memory.finished.extend(finished);
    }

    fn finish(mut self, stored: Option<&Workload>, interchangeable: bool, stand_ins: &gate::StandIns) -> Plan {
        let workload = &mut self.workload;
        decide::number(&mut workload.decision, stored.map(|stored| &stored.decision), self.clock.now);
        history::note_shift(self.observed.world, self.observed.id, stored, workload, self.clock.now);
        let abandoned = workload.subject.deleted || workload.claim.released;
        if abandoned {
            claim::follow_safeguards(self.observed.world, &mut workload.claim);
        }
        let over = abandoned && workload.decision.targets.is_empty();
        let draws =
            gate::advance(self.observed, stored, workload, interchangeable && !over, stand_ins, &mut self.clock);
        if over && workload.bindings.is_empty() && workload.parked.is_empty() {
            return Plan { change: Change::Forget, ..Plan::default() };
        }

        history::trim(self.observed.world, self.observed.id, workload);
        let targets = workload.decision.targets.values().map(|target| target.rendering);
        let named: BTreeSet<_> = targets.chain(workload.bindings.values().map(|b| b.rendering)).flatten().collect();
        workload.renderings.retain(|hash, _| named.contains(hash));
        let wake = self.clock.wake;
        if stored == Some(workload) {
            return Plan { wake, ..Plan::default() };
        }
        if !self.made.is_empty() {
            let before: HashSet<_> = stored.into_iter().flat_map(history::delivered).collect();
            let after: HashSet<_> = history::delivered(workload).collect();
            self.made.retain(|hash, _| after.contains(hash) && !before.contains(hash));
        }
        self.made.append(&mut self.recorded);
        let (contents, took_room) = (self.made.into_values().collect(), self.took_room);
        Plan { change: Change::Store(Box::new(self.workload)), contents, took_room, draws, wake }
    }
}
