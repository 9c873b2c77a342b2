//! From the inputs of now to the targets' renderings, by way of the history.

use std::{borrow::Cow, collections::HashMap};

use berth_kinds::Summary;
use berth_model::{Content, ContentHash, Failure, Inputs, Load};

use super::{Planning, earlier};
use crate::{
    Contents, Missing, decide, failover, gate, history,
    inputs::Gathered,
    quota::{self, Use},
    render::{self, Source},
    world::Entry,
};

pub(super) enum Delivery {
    /// With the inputs of the pinned revision, if one is pinned.
    Rendered(Option<Inputs>),
    /// The old content stays.
    OverQuota,
}

/// The stored contents, and those that may not be stored yet.
struct Overlay<'a>(HashMap<ContentHash, &'a Content>, &'a dyn Contents);

impl Contents for Overlay<'_> {
    fn get(&self, hash: ContentHash) -> Option<Content> {
        self.0.get(&hash).copied().cloned().or_else(|| self.1.get(hash))
    }
}

impl Planning<'_> {
    /// Decides where the inputs of now go, and renders them.
    pub(super) fn deliver(
        &mut self,
        subject: &Entry,
        pods: (&Summary, &[Load]),
        gathered: &Gathered<'_>,
    ) -> Result<Delivery, Missing> {
        match self.within_quota(|this| this.decide_and_revise(subject, pods, gathered))? {
            Ok(delivery) => Ok(delivery),
            Err(failure) => self.stand_by(subject, failure).map(|()| Delivery::OverQuota),
        }
    }

    /// Undoes the step if the pods that it renders, overrides included, exceed a quota.
    pub(super) fn within_quota<T>(
        &mut self,
        step: impl FnOnce(&mut Self) -> Result<T, Missing>,
    ) -> Result<Result<T, Failure>, Missing> {
        let (world, id) = (self.observed.world, self.observed.id);
        let before = world.has_quotas().then(|| self.workload.clone());
        let done = step(self)?;
        if let Some(before) = before
            && let Err(failure) = quota::check(world, id, &Use::of(self.workload.pods(id)))
        {
            (self.workload, self.took_room) = (before, false);
            self.recorded.clear();
            return Ok(Err(failure));
        }
        Ok(Ok(done))
    }

    fn decide_and_revise(
        &mut self,
        subject: &Entry,
        pods: (&Summary, &[Load]),
        gathered: &Gathered<'_>,
    ) -> Result<Delivery, Missing> {
        let (world, workload) = (self.observed.world, &mut self.workload);
        if !workload.memory.evictions.is_empty() && history::digest(&gathered.inputs) != workload.history.digest {
            failover::forgive(workload);
        }
        let decided = decide::decide(world, subject, pods, workload, &mut self.clock);
        self.took_room = decided.took_room;
        if decided.over_quota {
            return Ok(Delivery::OverQuota);
        }
        self.revise(subject, gathered).map(Delivery::Rendered)
    }

    /// Renders the targets from the latest revision, unless the gate pins another, whose inputs are then returned.
    fn revise(&mut self, subject: &Entry, gathered: &Gathered<'_>) -> Result<Option<Inputs>, Missing> {
        let (world, workload) = (self.observed.world, &mut self.workload);
        history::record(world, subject, gathered, workload, (self.contents, &mut self.recorded), self.clock.now)?;
        let (previous, latest) = (workload.history.current, history::latest(workload));
        let pin = gate::prepare(self.observed, workload, &mut self.clock).filter(|pin| pin.number != latest);
        let pinned = pin.as_ref().map(|pin| history::inputs_of(workload, pin.number, self.contents)).transpose()?;
        let mut pinned = pinned.flatten().map(Cow::into_owned);
        let pin = pin.filter(|_| pinned.is_some());
        (workload.history.current, workload.history.rolled_back) =
            pin.map_or((latest, None), |pin| (pin.number, pin.rollback));

        if let Some(inputs) = &mut pinned {
            // Only a rollback brings back what the user has deleted.
            if workload.history.rolled_back.is_none() {
                earlier::drop_deleted(world, inputs);
            }
            earlier::adapt(world, workload, inputs, Some(&gathered.inputs));
        }
        workload.decision.notice = workload.decision.notice.take().or_else(|| gathered.withheld.clone());
        let source = match &pinned {
            Some(inputs) => Source { inputs, digest: history::digest(inputs), previous },
            None => Source { inputs: &gathered.inputs, digest: workload.history.digest, previous },
        };
        let derived = gathered.derived().map(|(content, _)| (content.hash(), content));
        render::render(world, source, workload, &Overlay(derived.collect(), self.contents), &mut self.made)?;
        Ok(pinned)
    }

    /// Renders what a failover may deliver ahead of the stages. The renderings that no binding takes are dropped later.
    pub(super) fn stand_ins(&mut self) -> Result<gate::StandIns, Missing> {
        let number = gate::stand_in_revision(self.observed, &self.workload).unwrap_or(0);
        let Some(mut inputs) = history::inputs_of(&self.workload, number, self.contents)?.map(Cow::into_owned) else {
            return Ok(gate::StandIns::default());
        };
        let recorded = self.recorded.iter().map(|(hash, (content, _))| (*hash, content));
        let contents = Overlay(recorded.collect(), self.contents);
        let today = history::inputs_of(&self.workload, history::latest(&self.workload), &contents)?;
        // A part of a revision could pass for healthy, and so free the copy that works.
        if !earlier::adapt(self.observed.world, &self.workload, &mut inputs, today.as_deref()) {
            return Ok(gate::StandIns::default());
        }
        let mut earlier = self.workload.clone();
        earlier.memory.rendered = ContentHash::default();
        let source = Source { inputs: &inputs, digest: history::digest(&inputs), previous: number };
        render::render(self.observed.world, source, &mut earlier, self.contents, &mut self.made)?;
        let targets = earlier.decision.targets.iter().filter(|(_, it)| !earlier.items(it.rendering).is_empty());
        let renderings = targets.filter_map(|(name, target)| Some((name.clone(), target.rendering?))).collect();
        self.workload.renderings = earlier.renderings;
        Ok(gate::StandIns { number, renderings })
    }
}
