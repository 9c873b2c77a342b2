//! All that an agent knows of one object: who wants it, what the cluster holds, and how the last attempts went.

use std::{
    cmp::Ordering,
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use berth_kinds::Assessment;
use berth_model::{ContentHash, CopyState, Item, Removal, Role, SmolStr, WorkloadId, rules::Prune};
use berth_proto::Bound;
use jiff::Timestamp;
use tokio::time::Instant;

use crate::copy::{Basis, Live, Uid};

/// One item of one binding. Of those that name the same object, the greatest gives its content.
#[derive(Clone)]
pub struct Want {
    pub bound: Arc<Bound>,
    pub index: usize,
}

impl Want {
    pub fn item(&self) -> &Item {
        &self.bound.items[self.index]
    }

    pub fn stamp(&self) -> ContentHash {
        self.item().stamp(self.bound.replicas)
    }

    fn rank(&self) -> impl Ord {
        (!self.bound.suspended, self.item().role, &self.bound.workload, self.index)
    }
}

impl Ord for Want {
    fn cmp(&self, other: &Self) -> Ordering {
        self.rank().cmp(&other.rank())
    }
}

impl PartialOrd for Want {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Want {
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl Eq for Want {}

pub struct Leaving {
    pub removal: Removal,
    pub suspended: bool,
}

/// What the bindings, taken together, ask for.
#[derive(Clone, Debug, Default, PartialEq)]
pub enum Goal {
    #[default]
    None,
    Hold {
        stamp: ContentHash,
        basis: Basis,
        suspended: bool,
    },
    Ensure {
        suspended: bool,
    },
    Remove {
        api_version: SmolStr,
        prune: Prune,
        suspended: bool,
    },
}

#[derive(Clone, Debug, Default)]
pub enum Presence {
    /// No watch shows it. It is absent, or lacks the label, or its kind is not listed yet.
    #[default]
    Unseen,
    /// A read found nothing.
    Absent,
    Present(Arc<Live>),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Step {
    Read,
    /// Create it, or bring it to a new rendering.
    Deliver,
    /// Decide whether a copy with the right stamp needs a write.
    Verify,
    Repair,
    Adopt,
    Delete,
    Release,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub enum Verdict {
    /// The goal is met.
    Met,
    /// An answer is on its way, so there is nothing to report yet.
    #[default]
    Pending,
    Due(Step),
    Stuck(CopyState, String),
}

/// A copy that needed no more writes.
#[derive(Clone, Debug)]
pub struct Accepted {
    pub stamp: ContentHash,
    pub digest: ContentHash,
    pub autoscaled: bool,
    pub at: Instant,
}

/// No attempt is made before `until`.
pub struct Setback {
    pub until: Instant,
    /// `None` while it may be a passing fault.
    pub message: Option<String>,
}

/// What cannot be read back from the cluster, and so is recalled from stored observations.
#[derive(Default)]
pub struct Memory {
    pub unhealthy_since: Option<Timestamp>,
    /// The run that finished, and how.
    pub finished: Option<Box<(SmolStr, Assessment)>>,
    /// When its own status stops being believed, if it still disagrees with its pods.
    pub stale_at: Option<Instant>,
    /// What was last reported came from its pods, so no report can replace it before they are listed.
    pub from_pods: bool,
    pub spared: Option<String>,
}

#[derive(Default)]
pub struct Object {
    pub wants: BTreeSet<Want>,
    pub removals: BTreeMap<WorkloadId, Leaving>,
    pub goal: Goal,

    pub presence: Presence,
    /// The highest resource version seen. A watch and the answers to writes overtake each other.
    pub version: u64,
    /// When `presence` was last confirmed.
    pub learned: Option<Instant>,
    /// The UID under which the inventory counts its pods.
    pub counted: Option<Uid>,

    pub verdict: Verdict,
    /// Something changed that its bindings' observations may show.
    pub changed: bool,
    pub queued: Option<Step>,
    pub busy: bool,
    pub accepted: Option<Accepted>,
    /// The digest of a suspended copy that was found to differ from its binding.
    pub differs: Option<ContentHash>,
    pub setback: Option<Setback>,
    pub failures: u32,
    /// Attempts in a row that met a newer version.
    pub conflicts: u32,
    /// Reads in a row that were made to see whether anything has changed.
    pub rechecks: u32,
    /// Repairs in a row that were undone at once.
    pub fights: u32,
    pub memory: Memory,
}

impl Object {
    pub fn winner(&self) -> Option<&Want> {
        self.wants.last()
    }

    pub fn live(&self) -> Option<&Arc<Live>> {
        match &self.presence {
            Presence::Present(live) => Some(live),
            Presence::Unseen | Presence::Absent => None,
        }
    }

    /// It is there and is staying, which is all that is asked of an ensured namespace.
    pub fn exists(&self) -> bool {
        self.live().is_some_and(|live| !live.terminating)
    }

    pub fn has_finished(&self, item: &Item) -> bool {
        self.memory.finished.as_ref().is_some_and(|finished| finished.0 == item.run)
    }

    /// Whether the cluster has this item, so that the next one of its binding may go.
    pub fn satisfies(&self, want: &Want) -> bool {
        let met = self.verdict == Verdict::Met;
        match &self.goal {
            _ if want.item().role == Role::Ensured => self.exists(),
            Goal::Hold { stamp, .. } => met && (!want.bound.suspended || *stamp == want.stamp()),
            _ => false,
        }
    }

    /// Works out the goal again. A new one starts with a clean record.
    pub fn aim(&mut self) {
        let goal = self.asked();
        if goal == self.goal {
            return;
        }
        if !matches!(goal, Goal::Remove { .. } | Goal::Ensure { .. }) {
            self.memory.spared = None;
        }
        (self.goal, self.changed, self.differs) = (goal, true, None);
        (self.setback, self.failures, self.conflicts, self.rechecks, self.fights) = (None, 0, 0, 0, 0);
    }

    fn asked(&self) -> Goal {
        let acting = || self.removals.values().filter(|leaving| !leaving.suspended);
        let orphaned = self.removals.values().any(|leaving| leaving.removal.prune == Prune::Orphan);
        let remove = |leaving: &Leaving, prune| Goal::Remove {
            api_version: leaving.removal.api_version.clone(),
            prune,
            suspended: acting().next().is_none(),
        };
        match (self.winner(), self.removals.values().next()) {
            (Some(want), _) if want.item().role != Role::Ensured => {
                Goal::Hold { stamp: want.stamp(), basis: Basis::of(want.item()), suspended: want.bound.suspended }
            }
            // A namespace that others only need stays, but is no longer a copy.
            (Some(_), Some(leaving))
                if self.is_only_ensured() && self.live().is_some_and(|live| live.marks.marked()) =>
            {
                remove(leaving, Prune::Orphan)
            }
            (Some(want), _) => Goal::Ensure { suspended: want.bound.suspended },
            (None, Some(leaving)) => remove(leaving, if orphaned { Prune::Orphan } else { Prune::Delete }),
            (None, None) => Goal::None,
        }
    }

    fn is_only_ensured(&self) -> bool {
        self.wants.iter().all(|want| want.item().role == Role::Ensured)
    }
}
