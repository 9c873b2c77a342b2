//! What is reported of each binding.

use std::{sync::Arc, time::Duration};

use berth_kinds::Assessment;
use berth_model::{
    ContentHash, CopyObservation, CopyState, ObjectKey, Observation, PendingRemoval, Removal, Revision, Role,
    WorkloadId,
};
use jiff::Timestamp;
use tokio::time::Instant;

use super::{
    Agent, Recalled,
    bindings::Binding,
    judge,
    object::{Goal, Memory, Object, Verdict},
    review::Standing,
    want::Want,
};
use crate::inventory::{stale, trouble};

/// An observation holds every item, so a binding with more than this many is not observed at each change of one.
const LARGE: usize = 100;
const QUIET_PER_ITEM: Duration = Duration::from_micros(200);
/// Leaves room for the rest of its report. One that is refused is sent again for ever, and takes the heartbeat along.
const OBSERVATION_BYTES: usize = berth_proto::REPORT_LIMIT / 2;

enum Progress {
    Done,
    Spared(String),
    Pending(String),
}

/// Enough of a stored observation to know whether another differs.
pub struct Stored {
    pub revision: Revision,
    digest: ContentHash,
}

/// The same observation gives the same bytes, whatever order its statuses' keys came in.
fn encode(mut observation: Observation) -> (Stored, Vec<u8>) {
    observation.drop_unwieldy_statuses();
    let statuses = observation.copies.iter_mut().flat_map(|copy| &mut Arc::make_mut(copy).status);
    statuses.for_each(|status| status.sort_all_objects());
    let write = |observation: &Observation| serde_json::to_vec(observation).expect("an observation has string keys");
    let mut json = write(&observation);
    if json.len() > OBSERVATION_BYTES {
        observation.abridge(OBSERVATION_BYTES);
        json = write(&observation);
    }
    (Stored { revision: observation.revision, digest: ContentHash::of_bytes(&json) }, json)
}

impl Memory {
    fn recall(&mut self, copy: &CopyObservation) {
        self.unhealthy_since = self.unhealthy_since.or(copy.unhealthy_since);
        if matches!(copy.state, CopyState::Applied | CopyState::Drifted) {
            self.delivered = self.delivered.or(Some(copy.stamp));
        }
        self.from_pods |= copy.stale_status || !copy.unschedulable.is_empty() || trouble::is_in(&copy.message);
        self.stale_at = self.stale_at.or(copy.stale_status.then(Instant::now));
        if let Some(run) = copy.finished.clone().filter(|_| self.finished.is_none()) {
            let CopyObservation { current, healthy, message, available, status, .. } = copy.clone();
            let assessment =
                Assessment { current, healthy, message, available, finished: true, status, unknown: false };
            self.finished = Some(Box::new((run, assessment)));
        }
    }
}

impl Object {
    fn recall(&mut self, copy: &CopyObservation) {
        self.memory.recall(copy);
        let Some(recalled) = copy.differences.clone() else { return };
        match self.memory.differences.replace(Box::new(recalled)) {
            Some(found) => self.memory.note_differences(found.fields, found.generation),
            None if self.compared.is_some() => self.memory.differences = None,
            None => {}
        }
    }

    /// How one wanter sees the object.
    fn verdict_for(&self, want: &Want) -> Verdict {
        let first = self.winner().filter(|winner| winner.precedence() > want.precedence());
        let behind = |state, winner: &Want, why| {
            Verdict::Stuck(state, format!("{} comes first, and {why}", winner.bound.workload))
        };
        match (&self.verdict, first) {
            _ if want.item().role == Role::Ensured && self.satisfies(want) => Verdict::Met,
            (unsettled @ (Verdict::Pending | Verdict::Due(_)), _) => unsettled.clone(),
            (_, Some(winner)) if want.is_selected() && !self.agrees_with(want) => {
                behind(CopyState::Outranked, winner, "renders it differently")
            }
            (stuck @ Verdict::Stuck(..), _) => stuck.clone(),
            _ if want.observes() => Verdict::Stuck(CopyState::Observed, String::new()),
            _ if self.satisfies(want) => Verdict::Met,
            (_, Some(winner)) if winner.observes() => {
                let state = if want.is_selected() { CopyState::Outranked } else { CopyState::Waiting };
                behind(state, winner, "only observes it")
            }
            _ => judge::suspended(),
        }
    }
}

impl Agent {
    /// A new epoch may have lost what was reported.
    pub(super) fn forget_stored(&mut self) {
        self.believed = self.stored.take().or(self.believed.take());
    }

    pub(super) fn recall(&mut self, recalled: Recalled) {
        self.review.recall(&recalled);
        let Recalled { observations, facts, .. } = recalled;
        let stored = self.stored.insert(Default::default());
        for (workload, observation) in observations {
            for copy in &observation.copies {
                self.objects.entry(copy.key.clone()).or_default().recall(copy);
            }
            for spared in &observation.spared {
                self.objects.entry(spared.key.clone()).or_default().memory.spared = Some(spared.message.clone());
            }
            self.to_observe.insert(workload.clone());
            if let Some(reading) = &observation.reading {
                self.meters.readings.entry(workload.clone()).or_insert_with(|| reading.clone());
            }
            stored.insert(workload, encode(observation).0);
        }
        // An earlier report may still be on its way, so whatever differs from the last one is reported afresh.
        if let Some(mut believed) = self.believed.take() {
            for (workload, recalled) in stored.iter_mut() {
                if believed.remove(workload).is_none_or(|believed| believed.digest != recalled.digest) {
                    recalled.digest = ContentHash::default();
                }
            }
            for (workload, believed) in believed {
                self.to_observe.insert(workload.clone());
                stored.insert(workload, Stored { digest: ContentHash::default(), ..believed });
            }
        }
        self.facts.recall(facts);
        self.judge_all();
    }

    pub(super) fn observe(&mut self, now: Instant) {
        if self.stored.is_none() {
            return;
        }
        for workload in std::mem::take(&mut self.to_observe) {
            if let Some(until) = self.bindings.get(&workload).and_then(|it| it.quiet_until).filter(|until| now < *until)
            {
                self.deferred.insert((until, workload));
                continue;
            }
            if self.gauges(&workload).is_none() {
                self.meters.readings.remove(&workload);
            }
            let latest = match self.observation(&workload, now) {
                Some(observation) => Some((self.cause_of_report(&workload, &observation), encode(observation))),
                None if self.bindings.contains_key(&workload) => continue,
                None => None,
            };
            let Some(stored) = &mut self.stored else { return };
            match latest {
                Some((cause, (latest, json)))
                    if stored.get(&workload).is_none_or(|last| last.digest != latest.digest) =>
                {
                    self.report.observation(&workload, json, cause);
                    stored.insert(workload, latest);
                }
                None if stored.remove(&workload).is_some() => self.report.observation(&workload, Vec::new(), None),
                _ => {}
            }
        }
    }

    /// `None` while it is about to change.
    fn state(&self, binding: &Binding, index: usize) -> Option<(CopyState, String)> {
        let (want, bound) = (binding.want(index), &binding.bound);
        if binding.ignores(want.item()) {
            return Some((CopyState::Observed, String::new()));
        }
        let object = self.objects.get(&want.item().key)?;
        let blocker = binding.blocker().filter(|_| index >= binding.frontier && !bound.suspended);
        let is_idle = !object.is_busy() && object.queued.is_none();
        Some(match (object.verdict_for(&want), blocker) {
            (Verdict::Met, _) => (CopyState::Applied, String::new()),
            (Verdict::Due(_) | Verdict::Stuck(CopyState::Failed | CopyState::Waiting, _), Some(blocker)) if is_idle => {
                (CopyState::Waiting, format!("it waits for {}", bound.items[blocker].key))
            }
            (Verdict::Stuck(state, message), _) => (state, message),
            (Verdict::Due(_), _) if bound.suspended && is_idle => {
                (CopyState::Waiting, "it waits for another workload that shares it".into())
            }
            _ => return None,
        })
    }

    /// `None` while it is about to change.
    fn progress(&self, binding: &Binding, removal: &Removal) -> Option<Progress> {
        if binding.observes {
            return Some(Progress::Spared("its placement only observes".into()));
        }
        let object = self.objects.get(&removal.key)?;
        Some(match (&object.goal, &object.verdict) {
            (Goal::Hold { .. }, _) => Progress::Done,
            // The suspended binding that holds it back will remove it.
            (Goal::Remove { suspended: true, .. }, _) if !binding.bound.suspended => Progress::Done,
            (Goal::Ensure { .. }, _) if object.live().is_some() => {
                Progress::Spared("other workloads are still placed in it".into())
            }
            (_, Verdict::Pending | Verdict::Due(_)) => return None,
            (Goal::Remove { .. }, Verdict::Stuck(_, message)) => Progress::Pending(message.clone()),
            _ => object.memory.spared.clone().map_or(Progress::Done, Progress::Spared),
        })
    }

    /// The search goes on from where it last stopped, so that a whole delivery costs one pass.
    fn first_unsettled(&self, binding: &Binding) -> Option<usize> {
        let (items, removals) = (binding.bound.items.len(), &binding.bound.removals);
        (binding.awaited..items + removals.len()).chain(0..binding.awaited).find(|&at| match at.checked_sub(items) {
            None => self.state(binding, at).is_none(),
            Some(at) => self.progress(binding, &removals[at]).is_none(),
        })
    }

    /// `None` while any part of it is about to change.
    fn observation(&mut self, workload: &WorkloadId, now: Instant) -> Option<Observation> {
        let binding = self.bindings.get(workload)?;
        if let Some(awaited) = self.first_unsettled(binding) {
            self.bindings.get_mut(workload)?.awaited = awaited;
            return None;
        }
        let bound = binding.bound.clone();
        let states = (0..bound.items.len()).map(|index| Some((binding.want(index), self.state(binding, index)?)));
        let states: Vec<_> = states.collect::<Option<_>>()?;
        let reading = self.meters.readings.get(workload).cloned();
        let mut observation = Observation { revision: bound.revision, reading, ..Observation::default() };
        for removal in &bound.removals {
            let note = |message| PendingRemoval { key: removal.key.clone(), message };
            match self.progress(binding, removal)? {
                Progress::Done => {}
                Progress::Spared(why) => observation.spared.push(note(why)),
                Progress::Pending(why) => observation.removals.push(note(why)),
            }
        }
        let size = bound.items.len() + bound.removals.len();
        self.bindings.get_mut(workload)?.quiet_until =
            (size > LARGE).then(|| now + QUIET_PER_ITEM.mul_f64(size as f64));
        for (want, (state, message)) in states {
            observation.copies.push(self.copy(&want, state, message, now)?.into());
        }
        Some(observation)
    }

    fn copy(&mut self, want: &Want, state: CopyState, message: String, now: Instant) -> Option<CopyObservation> {
        let (item, applied, observed) = (want.item(), state == CopyState::Applied, state == CopyState::Observed);
        let mut copy = CopyObservation { key: item.key.clone(), stamp: want.stamp(), state, ..Default::default() };
        if item.role == Role::Ensured {
            return Some(CopyObservation {
                current: applied || observed,
                healthy: applied || observed,
                message,
                ..copy
            });
        }
        let object = self.objects.get_mut(&item.key)?;
        copy.differences = object.memory.differences.as_deref().filter(|_| object.agrees_with(want)).cloned();
        if observed {
            let Assessment { available, status, .. } = object.live().map(|live| live.assessed()).unwrap_or_default();
            return Some(CopyObservation { current: true, healthy: true, available, status, ..copy });
        }
        let live = object.live().filter(|live| live.marks.ours() && !live.marks.is_of_another(&item.run)).cloned();
        // A copy can be seen before the binding that says which run it is.
        if let Some(live) = &live {
            object.note_finished(&item.run, live);
        }
        let finished = object.memory.finished.as_deref().filter(|_| object.has_finished(item));
        copy.finished = finished.map(|(run, _)| run.clone());
        let mut assessment = match finished {
            Some((_, assessment)) => assessment.clone(),
            None => live.as_ref().map(|live| live.assessed()).unwrap_or_default(),
        };

        let (counted, memory) = (object.counted.zip(live), &mut object.memory);
        match counted.as_ref().map(|(uid, live)| (self.inventory.census(*uid), live)) {
            Some((None, _)) if memory.from_pods => return None,
            Some((Some(census), live)) => {
                if is_deployment(&item.key) && stale::disagrees(assessment.status.as_ref(), &census) {
                    let stale_at = *memory.stale_at.get_or_insert(now + self.stale_status);
                    copy.stale_status = now >= stale_at;
                } else if let Some(stale_at) = memory.stale_at.take() {
                    self.alarms.remove(&(stale_at, item.key.clone()));
                }
                if copy.stale_status {
                    assessment = stale::by_pods(live, &census);
                } else {
                    self.alarms.extend(memory.stale_at.map(|stale_at| (stale_at, item.key.clone())));
                }
                copy.unschedulable = census.unschedulable;
            }
            _ => memory.stale_at = None,
        }
        if let Some(owner) = object.pod_owner.filter(|_| !assessment.healthy) {
            if memory.from_pods && !self.inventory.has_pods() {
                return None;
            }
            self.inventory.trouble(owner).inspect(|cause| trouble::add(&mut assessment.message, cause));
        }
        if applied && item.policy.untracked {
            assessment = Assessment { healthy: true, message: String::new(), ..assessment };
        }
        // A copy that a hold keeps from being written must not count towards a failover.
        let held_back = !applied && self.review.standing != Standing::Clear;
        copy.vanished = self.review.has_vanished(&item.key);
        memory.unhealthy_since = (!assessment.healthy && !assessment.unknown && !held_back)
            .then(|| memory.unhealthy_since.unwrap_or_else(Timestamp::now));
        Some(CopyObservation {
            message: if applied { assessment.message } else { message },
            current: applied && assessment.current,
            healthy: applied && assessment.healthy,
            unhealthy_since: memory.unhealthy_since,
            available: assessment.available,
            status: assessment.status,
            ..copy
        })
    }
}

fn is_deployment(key: &ObjectKey) -> bool {
    key.is("apps", "Deployment")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_observation_too_large_for_a_report_loses_only_its_largest_statuses() {
        let copy = |bytes| Arc::new(CopyObservation { status: Some("x".repeat(bytes).into()), ..<_>::default() });
        let copies = [10].into_iter().chain([2 << 20; 9]).map(copy).collect();
        let (_, json) = encode(Observation { copies, ..Observation::default() });
        assert!(json.len() <= OBSERVATION_BYTES);
        let kept = serde_json::from_slice::<Observation>(&json).unwrap().copies;
        assert_eq!((kept.len(), kept.iter().filter(|copy| copy.status.is_none()).count()), (10, 2));
        assert!(kept[0].status.is_some());
    }
}
