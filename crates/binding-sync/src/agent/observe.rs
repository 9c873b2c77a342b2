//! What is reported of each binding.

use berth_kinds::Assessment;
use berth_model::{
    ContentHash, CopyObservation, CopyState, ObjectKey, Observation, PendingRemoval, Revision, Role, WorkloadId,
};
use jiff::Timestamp;
use tokio::time::Instant;

use super::{
    Agent, Recalled, judge,
    object::{Goal, Memory, Object, Verdict, Want},
};
use crate::inventory::stale;

/// Enough of a stored observation to know whether another differs.
pub struct Stored {
    pub revision: Revision,
    digest: ContentHash,
}

/// The same observation gives the same bytes, whatever order its statuses' keys came in.
fn encode(mut observation: Observation) -> (Stored, Vec<u8>) {
    observation.copies.iter_mut().flat_map(|copy| &mut copy.status).for_each(|status| status.sort_all_objects());
    let json = serde_json::to_vec(&observation).expect("an observation has string keys");
    (Stored { revision: observation.revision, digest: ContentHash::of_bytes(&json) }, json)
}

impl Memory {
    fn recall(&mut self, copy: &CopyObservation) {
        self.unhealthy_since = self.unhealthy_since.or(copy.unhealthy_since);
        self.from_pods |= copy.stale_status || !copy.unschedulable.is_empty();
        self.stale_at = self.stale_at.or(copy.stale_status.then(Instant::now));
        if let Some(run) = copy.finished.clone().filter(|_| self.finished.is_none()) {
            let CopyObservation { current, healthy, message, available, status, .. } = copy.clone();
            let assessment = Assessment { current, healthy, message, available, finished: true, status };
            self.finished = Some(Box::new((run, assessment)));
        }
    }
}

impl Object {
    /// How one wanter sees the object.
    fn verdict_for(&self, want: &Want) -> Verdict {
        match &self.verdict {
            _ if self.satisfies(want) => Verdict::Met,
            Verdict::Met => judge::suspended(),
            other => other.clone(),
        }
    }
}

impl Agent {
    pub(super) fn recall(&mut self, Recalled { observations, facts }: Recalled) {
        let stored = self.stored.insert(Default::default());
        for (workload, observation) in observations {
            for copy in &observation.copies {
                self.objects.entry(copy.key.clone()).or_default().memory.recall(copy);
            }
            for spared in &observation.spared {
                self.objects.entry(spared.key.clone()).or_default().memory.spared = Some(spared.message.clone());
            }
            self.to_observe.insert(workload.clone());
            stored.insert(workload, encode(observation).0);
        }
        (self.facts.stored, self.facts.changed) = (facts, true);
        self.judge_all();
    }

    pub(super) fn observe(&mut self, now: Instant) {
        if self.stored.is_none() {
            return;
        }
        for workload in std::mem::take(&mut self.to_observe) {
            let latest = match self.observation(&workload, now) {
                Some(observation) => Some(encode(observation)),
                None if self.bindings.contains_key(&workload) => continue,
                None => None,
            };
            let Some(stored) = &mut self.stored else { return };
            match latest {
                Some((latest, json)) if stored.get(&workload).is_none_or(|last| last.digest != latest.digest) => {
                    self.report.observation(&workload, json);
                    stored.insert(workload, latest);
                }
                None if stored.remove(&workload).is_some() => self.report.observation(&workload, Vec::new()),
                _ => {}
            }
        }
    }

    /// `None` while any part of it is about to change.
    fn observation(&mut self, workload: &WorkloadId, now: Instant) -> Option<Observation> {
        let binding = self.bindings.get(workload)?;
        let (bound, frontier) = (binding.bound.clone(), binding.frontier);
        let blocker = bound.items.get(frontier).map(|item| &item.key);
        if let Some(blocker) = blocker
            && matches!(self.objects.get(blocker)?.verdict, Verdict::Pending | Verdict::Due(_))
            && !bound.suspended
        {
            return None;
        }
        let mut states = Vec::with_capacity(bound.items.len());
        for want in binding.wants() {
            let object = self.objects.get(&want.item().key)?;
            let blocker = blocker.filter(|_| want.index > frontier && !bound.suspended);
            let state = match (object.verdict_for(&want), blocker) {
                (Verdict::Met, _) => (CopyState::Applied, String::new()),
                (Verdict::Stuck(state, message), None) | (Verdict::Stuck(state @ CopyState::Conflict, message), _) => {
                    (state, message)
                }
                (Verdict::Due(_) | Verdict::Stuck(..), Some(blocker)) if !object.busy && object.queued.is_none() => {
                    (CopyState::Waiting, format!("it waits for {blocker}"))
                }
                (Verdict::Due(_), _) if bound.suspended && !object.busy && object.queued.is_none() => {
                    (CopyState::Waiting, "it waits for another workload that shares it".into())
                }
                _ => return None,
            };
            states.push((want, state));
        }

        let mut observation = Observation { revision: bound.revision, ..Observation::default() };
        for removal in &bound.removals {
            let object = self.objects.get(&removal.key)?;
            let note = |message: &str| PendingRemoval { key: removal.key.clone(), message: message.into() };
            match (&object.goal, &object.verdict) {
                (Goal::Hold { .. }, _) => {}
                (Goal::Ensure { .. }, _) if object.live().is_some() => {
                    observation.spared.push(note("other workloads are still placed in it"));
                }
                (_, Verdict::Pending | Verdict::Due(_)) => return None,
                (Goal::Remove { .. }, Verdict::Stuck(_, message)) => observation.removals.push(note(message)),
                _ => observation.spared.extend(object.memory.spared.as_deref().map(note)),
            }
        }
        for (want, (state, message)) in states {
            observation.copies.push(self.copy(&want, state, message, now)?);
        }
        Some(observation)
    }

    fn copy(&mut self, want: &Want, state: CopyState, message: String, now: Instant) -> Option<CopyObservation> {
        let (item, applied) = (want.item(), state == CopyState::Applied);
        let mut copy = CopyObservation { key: item.key.clone(), stamp: want.stamp(), state, ..Default::default() };
        if item.role == Role::Ensured {
            return Some(CopyObservation { current: applied, healthy: applied, message, ..copy });
        }
        let object = self.objects.get_mut(&item.key)?;
        let live = object.live().filter(|live| live.marks.ours()).cloned();
        // A copy can be seen before the binding that says which run it is.
        if let Some(live) = live.as_ref().filter(|live| live.assessment.finished && !item.run.is_empty()) {
            object.memory.finished = Some(Box::new((item.run.clone(), live.assessed())));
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
        memory.unhealthy_since = (!assessment.healthy).then(|| memory.unhealthy_since.unwrap_or_else(Timestamp::now));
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
