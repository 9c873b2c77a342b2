//! Planning a set, while its placement lasts and after.

use std::sync::Arc;

use berth_kinds::Summary;
use berth_model::{Claim, ObjectKey, Role, Workload, rules::PlacementSpec};

use super::{Planning, revise::Delivery};
use crate::{
    Missing,
    claim::{self, Standing},
    render, set,
    world::Entry,
};

impl Planning<'_> {
    pub(super) fn follow_set(&mut self, placement: &Entry, spec: &Arc<PlacementSpec>) -> Result<(), Missing> {
        let (world, workload) = (self.observed.world, &mut self.workload);
        if workload.subject.deleted {
            (workload.members, workload.kept) = Default::default();
        }
        let (key, generation) = ((*placement.key).clone(), placement.generation);
        workload.claim = Claim { placement: key, generation, spec: spec.clone(), ..Claim::default() };
        self.observe(placement);
        let set = match set::gather(world, placement, &mut self.workload, self.contents)? {
            Ok(set) => set,
            Err(cause) => return self.block(placement, cause),
        };
        if let Some(cause) = self.awaited_override(placement) {
            return self.block(placement, cause);
        }
        self.workload.subject.protected = set.gathered.is_protected() || placement.is_protected();
        let summary = Summary { has_volumes: set.has_volumes, ..Summary::default() };
        match self.deliver(placement, (&summary, &set.loads), &set.gathered)? {
            Delivery::Rendered(pinned) => set.enrol(&mut self.workload, pinned.as_ref()),
            Delivery::OverQuota => render::forget_deleted(world, &mut self.workload),
        }
        Ok(())
    }

    /// Its placement is deleted, or is no longer a set's. What is kept lasts as long as any of its objects does.
    pub(super) fn release_set(&mut self) {
        let (world, workload) = (self.observed.world, &mut self.workload);
        let mut remaining: Vec<ObjectKey> = Vec::new();
        if claim::release(world, workload) == Standing::Frozen {
            render::forget_deleted(world, workload);
            render::demote(workload);
            let mut renderings: Vec<_> = workload.decision.targets.values().map(|target| target.rendering).collect();
            renderings.sort();
            renderings.dedup();
            let items = renderings.into_iter().flat_map(|rendering| workload.items(rendering));
            remaining.extend(items.filter(|item| item.role != Role::Ensured).map(|item| item.key.clone()));
        }
        if remaining.is_empty() {
            return self.delete();
        }
        workload.decision.notice = None;
        workload.memory.dependencies.clear();
        set::watch(workload, remaining);
    }

    /// Whether a set now runs this object, which no placement holds by itself any more. The frozen copies then go, or
    /// they would outrank the set's for ever.
    pub(super) fn is_inherited(&mut self, object: &Entry) -> bool {
        let world = self.observed.world;
        if self.workload.decision.targets.is_empty() {
            return false;
        }
        let sets = world.sets_of(object);
        let runs_it = |id: &ObjectKey, set: &Workload| {
            let mut copies = set.decision.targets.iter().map(|(name, target)| {
                let binding = set.bindings.get(name).filter(|binding| binding.rendering == target.rendering)?;
                let has_it = set.items(binding.rendering).iter().any(|item| item.key == *object.key);
                Some(has_it && world.health(id, name, binding)?.healthy)
            });
            !set.decision.targets.is_empty() && copies.all(|healthy| healthy == Some(true))
        };
        let inherited = sets.iter().any(|id| world.workload(id).is_some_and(|set| runs_it(id, set)));
        set::watch(&mut self.workload, sets.into_iter().cloned());
        inherited
    }
}
