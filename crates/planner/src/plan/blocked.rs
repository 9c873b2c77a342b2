//! A workload that can get no new content. It still leaves the clusters that it must, with the content that it has.

use std::borrow::Cow;

use berth_kinds::Summary;
use berth_model::{ContentHash, Failure, Inputs, Verdict};

use super::{Planning, earlier};
use crate::{
    Missing, decide, failover, history,
    render::{self, Source},
    world::Entry,
};

impl Planning<'_> {
    pub(super) fn block(&mut self, object: &Entry, message: String) -> Result<(), Missing> {
        self.stand_by(object, Failure { verdict: Verdict::Blocked, message })
    }

    pub(super) fn stand_by(&mut self, object: &Entry, failure: Failure) -> Result<(), Missing> {
        self.freeze(object);
        if !self.workload.decision.targets.is_empty() {
            self.note_finished();
            self.fail_over(object)?;
        }
        self.workload.decision.failure = Some(failure);
        Ok(())
    }

    fn fail_over(&mut self, object: &Entry) -> Result<(), Missing> {
        let (world, workload) = (self.observed.world, &mut self.workload);
        if !workload.memory.finished.is_empty() {
            return Ok(());
        }
        let has_volumes = workload.subject.has_volumes;
        let constraints = failover::assess(world, &object.key, workload, has_volumes, &mut self.clock);
        let lost_a_cluster = workload.memory.placed == ContentHash::default();
        if !lost_a_cluster && constraints.requests.is_empty() && !workload.must_yield() {
            return Ok(());
        }
        let current = workload.history.current;
        let Some(mut inputs) = history::inputs_of(workload, current, self.contents)?.map(Cow::into_owned) else {
            return Ok(());
        };
        earlier::drop_deleted(world, &mut inputs);
        self.within_quota(|this| this.place_again(object, &inputs)).map(drop)
    }

    fn place_again(&mut self, object: &Entry, inputs: &Inputs) -> Result<(), Missing> {
        let (world, workload) = (self.observed.world, &mut self.workload);
        let subject = workload.subject.clone();
        let summary = Summary {
            replicas: subject.replicas,
            splits_once: workload.memory.split.is_some(),
            pod: subject.pod.as_deref().cloned(),
            has_volumes: subject.has_volumes,
            ..Summary::default()
        };
        let decided = decide::decide(world, object, (&summary, &subject.loads), workload, &mut self.clock);
        self.took_room = decided.took_room;
        let source = Source { inputs, digest: history::digest(inputs), previous: workload.history.current };
        render::render(world, source, workload, self.contents, &mut self.made)
    }
}
