//! One item of one binding, and which of several comes first.

use std::{
    cmp::{Ordering, Reverse},
    sync::Arc,
};

use berth_model::{ContentHash, Item, Role, rules::DriftMode};
use berth_proto::Bound;

/// Of those that name the same object, the greatest gives its content and says how it is kept.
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

    pub fn observes(&self) -> bool {
        self.item().policy.drift == DriftMode::Observe
    }

    /// A placement selects the object itself.
    pub fn is_selected(&self) -> bool {
        matches!(self.item().role, Role::Shared(_) | Role::Main)
    }

    pub fn precedence(&self) -> impl Ord {
        (self.item().role, Reverse((&self.bound.workload.name, &self.bound.workload)), self.index)
    }
}

impl Ord for Want {
    fn cmp(&self, other: &Self) -> Ordering {
        other.bound.suspended.cmp(&self.bound.suspended).then_with(|| self.precedence().cmp(&other.precedence()))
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
