//! From the inputs of now to the targets' renderings, by way of the history.

use std::{borrow::Cow, collections::HashMap};

use berth_kinds::Summary;
use berth_model::{Content, ContentHash, Inputs, Load, Role};

use super::Planning;
use crate::{
    Contents, Missing, decide, failover, gate, history,
    inputs::Gathered,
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

        // Only a rollback brings back what the user has deleted.
        if let Some(inputs) = pinned.as_mut().filter(|_| workload.history.rolled_back.is_none()) {
            inputs.objects.retain(|input| input.item.role == Role::Ensured || world.exists(&input.item.key));
        }
        let source = match &pinned {
            Some(inputs) => Source { inputs, digest: history::digest(inputs), previous },
            None => Source { inputs: &gathered.inputs, digest: workload.history.digest, previous },
        };
        let derived = gathered.derived().map(|(content, _)| (content.hash(), content));
        render::render(world, source, workload, &Overlay(derived.collect(), self.contents), &mut self.made)?;
        Ok(pinned)
    }
}
