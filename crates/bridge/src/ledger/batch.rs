//! Taking queued changes out of the ledger, in an order that is safe, and noting what became of them.

use std::{mem, sync::Arc};

use berth_dialects::is_rule;
use berth_kinds::Kind;
use berth_model::{Content, ContentHash, ObjectKey, SmolStr};

use super::{Known, Ledger};
use crate::resource::Resource;

pub struct Limits {
    pub batch_changes: usize,
    pub batch_bytes: usize,
    /// Past this, a queued manifest is dropped, and read from the hub again when its turn comes.
    pub queued_bytes: usize,
}

impl Default for Limits {
    fn default() -> Self {
        Self { batch_changes: 20_000, batch_bytes: 32 << 20, queued_bytes: 64 << 20 }
    }
}

#[derive(Clone, Debug)]
pub enum Edit {
    Store {
        resource: Arc<Resource>,
        hash: ContentHash,
        size: usize,
        content: Option<Content>,
        version: u64,
        editor: SmolStr,
    },
    Delete,
}

#[derive(Clone, Debug)]
pub struct Change {
    pub key: ObjectKey,
    pub uid: SmolStr,
    pub generation: i64,
    pub edit: Edit,
    serial: u64,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Outcome {
    Stored,
    /// To be offered again.
    Declined,
    /// The hub no longer has that manifest. Its watch will bring the next.
    Outdated,
}

impl Edit {
    pub(super) fn bytes_kept(&self) -> usize {
        match self {
            Self::Store { size, content: Some(_), .. } => *size,
            _ => 0,
        }
    }

    fn size(&self) -> usize {
        match self {
            Self::Store { size, .. } => *size,
            Self::Delete => 0,
        }
    }
}

impl Ledger {
    /// Everything that may be submitted now, or if that is too much, the part that must go first.
    pub fn take(&mut self) -> Vec<Change> {
        let cleared: Vec<_> = self.waiting.keys().filter(|barrier| self.is_clear(barrier)).cloned().collect();
        self.ready.extend(cleared.iter().filter_map(|barrier| self.waiting.remove(barrier)).flatten());

        let mut batch = Vec::new();
        for key in mem::take(&mut self.ready) {
            let Some((entry, queued)) = self.entry(&key).and_then(|it| Some((it, it.queued.as_ref()?))) else {
                continue;
            };
            if let Some(barrier) = queued.after.clone().filter(|barrier| !self.is_clear(barrier)) {
                self.waiting.entry(barrier).or_default().insert(key);
            } else {
                let (uid, edit) = (entry.uid.clone(), queued.edit.clone());
                batch.push(Change { key, uid, generation: entry.generation, edit, serial: queued.serial });
            }
        }
        if self.fitting(&batch) < batch.len() {
            batch.sort_by_cached_key(|change| (stage(change), change.serial));
            let fitting = self.fitting(&batch);
            self.ready.extend(batch.drain(fitting..).map(|change| change.key));
        }
        batch
    }

    /// How many of the first changes make one message: at least one.
    fn fitting(&self, changes: &[Change]) -> usize {
        let mut bytes = 0;
        let fitting = changes.iter().take(self.limits.batch_changes).take_while(|change| {
            bytes += change.edit.size();
            bytes <= self.limits.batch_bytes
        });
        fitting.count().max(1)
    }

    pub fn settle(&mut self, change: &Change, outcome: Outcome) {
        let latest = |entry: &&mut super::Entry| entry.queued.as_ref().is_some_and(|it| it.serial == change.serial);
        let Some(entry) = self.entry_mut(&change.key).filter(latest) else { return };
        match (outcome, &change.edit) {
            (Outcome::Declined, _) => drop(self.declined.insert(change.key.clone())),
            (Outcome::Stored, Edit::Delete) => {
                self.unqueue(&change.key);
                self.forget(&change.key);
            }
            (Outcome::Stored, Edit::Store { .. }) => self.unqueue(&change.key),
            (Outcome::Outdated, _) => {
                entry.known = Known::Nothing;
                self.unqueue(&change.key);
            }
        }
    }

    pub fn has_declined(&self) -> bool {
        !self.declined.is_empty()
    }

    pub fn offer_declined_again(&mut self) {
        self.ready.extend(self.declined.drain());
    }
}

/// The order in which changes that need several messages go, so that nothing is delivered without its overrides or
/// its configuration, and nothing is deleted before its replacement has come.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Stage {
    Settings,
    Configuration(u8),
    Placements,
    Workloads(u8),
    Requests,
    DeletedObjects,
    DeletedPlacements,
    DeletedSettings,
}

fn stage(change: &Change) -> Stage {
    let key = &change.key;
    let deleted = matches!(change.edit, Edit::Delete);
    if !is_rule(key) {
        let order = Kind::of(&key.group, &key.kind).apply_order();
        return match (deleted, order < Kind::of("apps", "Deployment").apply_order()) {
            (true, _) => Stage::DeletedObjects,
            (false, true) => Stage::Configuration(order),
            (false, false) => Stage::Workloads(order),
        };
    }
    match (deleted, key.kind.ends_with("Placement") || key.kind.ends_with("PropagationPolicy")) {
        (true, true) => Stage::DeletedPlacements,
        (true, false) => Stage::DeletedSettings,
        (false, true) => Stage::Placements,
        (false, false) if crate::scope::is_request(key) => Stage::Requests,
        (false, false) => Stage::Settings,
    }
}
