//! Whose word counts for a dependency: that of its own placement, or else of any workload that uses it.

use std::collections::BTreeSet;

use berth_model::{
    ObjectKey, Workload, WorkloadId,
    rules::{Dependencies, Existing, PlacementSpec, Prune},
};

use super::{Entry, World, index::Topic};
use crate::{Affected, claim};

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) enum Ask {
    Adopt,
    Orphan,
}

/// What a workload asks for each of its dependencies.
fn asks(workload: &Workload) -> impl Iterator<Item = Ask> {
    let spec = &workload.claim.spec;
    let is_user = !workload.subject.deleted && !workload.claim.released && spec.dependencies != Dependencies::None;
    let asked = [(Ask::Adopt, spec.existing == Existing::Adopt), (Ask::Orphan, spec.prune == Prune::Orphan)];
    asked.into_iter().filter(move |(_, asked)| is_user && *asked).map(|(ask, _)| ask)
}

fn requests(workload: Option<&Workload>) -> BTreeSet<(&ObjectKey, Ask)> {
    let all = workload.into_iter().flat_map(|workload| asks(workload).map(move |ask| (workload, ask)));
    all.flat_map(|(workload, ask)| workload.memory.dependencies.iter().map(move |key| (key, ask))).collect()
}

impl World {
    /// How `user`, whose placement has `spec`, takes a dependency over, and what else than `spec` says of its removal.
    pub(crate) fn terms_of(
        &self,
        needed: &Entry,
        user: &WorkloadId,
        spec: &PlacementSpec,
    ) -> (Existing, Option<Prune>) {
        let key = &*needed.key;
        if let Some(own) = claim::elect(self, needed, self.workload(key).map(|workload| &workload.claim)) {
            return (own.spec.existing, Some(own.spec.prune));
        }
        let stored = self.workload(user).filter(|stored| stored.memory.dependencies.binary_search(key).is_ok());
        let another_asks = |ask| {
            let own = usize::from(stored.is_some_and(|stored| asks(stored).any(|asked| asked == ask)));
            self.askers.get(&(key.clone(), ask)).is_some_and(|count| *count > own)
        };
        let existing = if another_asks(Ask::Adopt) { Existing::Adopt } else { spec.existing };
        (existing, (spec.prune != Prune::Orphan && another_asks(Ask::Orphan)).then_some(Prune::Orphan))
    }

    /// Only the first user to ask, and the last to stop, change anything for the others.
    pub(super) fn count_askers(&mut self, before: Option<&Workload>, after: Option<&Workload>, out: &mut Affected) {
        let (before, after) = (requests(before), requests(after));
        for request @ &(key, ask) in before.symmetric_difference(&after) {
            let slot = (key.clone(), ask);
            let was = self.askers.remove(&slot).unwrap_or(0);
            let is = if after.contains(request) { was + 1 } else { was.saturating_sub(1) };
            self.askers.extend((is > 0).then_some((slot, is)));
            if was == 0 || is == 0 {
                self.notify(Topic::Object(key), out);
            }
        }
    }
}
