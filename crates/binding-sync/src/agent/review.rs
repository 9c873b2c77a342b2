//! Keeping a restored database from setting a cluster back.
//!
//! Each epoch of the database may have lost revisions. Until the agent knows that nothing on the cluster comes from
//! them, it writes nothing. Once it does know, it says so in the facts and never asks again: copies keep their stamps,
//! and an ordinary edit would make one look newer than its binding.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap, HashSet},
    mem,
};

use berth_model::{ContentHash, CopyState, LostSpan, Newer, ObjectKey, Past, RestoreHold, Revision, WorkloadId};
use berth_proto::Bound;

use super::{
    Agent, Batch, Recalled,
    object::{Goal, Object, Step, Verdict},
};

const LISTED: usize = 100;

#[derive(Clone, Copy, Default, PartialEq)]
pub enum Standing {
    #[default]
    Clear,
    Looking,
    Held,
}

/// What a binding asks of a cluster, whatever its revision.
#[derive(Default, PartialEq)]
struct Outline {
    stamps: BTreeSet<(ObjectKey, ContentHash)>,
    suspended: bool,
}

impl Outline {
    fn of(bound: Option<&Bound>) -> Self {
        let Some(bound) = bound.filter(|bound| !bound.items.is_empty()) else { return Self::default() };
        let stamps = bound.items.iter().map(|item| (item.key.clone(), item.stamp(bound.replicas)));
        Self { stamps: stamps.collect(), suspended: bound.suspended }
    }
}

#[derive(Default)]
pub struct Review {
    pub standing: Standing,
    past: Past,
    /// Spans up to this epoch have been dealt with.
    pub cleared: Revision,
    /// The permit has held since the cluster was last clear, so nobody else has written to it.
    pub unbroken: bool,
    /// Something shows that revisions really were lost. Otherwise a missing copy is only drift.
    evident: bool,
    /// The copies that the database knows as delivered.
    delivered: HashSet<ObjectKey>,
    newer: BTreeMap<ObjectKey, Newer>,
    /// Of `delivered`, those that are wanted and not there.
    vanished: BTreeSet<ObjectKey>,
    /// The bindings that have gone back and not caught up, as they were before.
    behind: HashMap<WorkloadId, Outline>,
    /// The hold that is to be reported.
    pub hold: Option<RestoreHold>,
}

impl Review {
    pub fn epoch(&self) -> Revision {
        self.past.epoch
    }

    fn open_spans(&self) -> impl Iterator<Item = &LostSpan> {
        self.past.lost.iter().filter(|span| span.epoch > self.cleared)
    }

    fn is_lost(&self, revision: Revision) -> bool {
        self.open_spans().any(|span| span.contains(&revision))
    }

    pub fn has_vanished(&self, key: &ObjectKey) -> bool {
        self.evident && self.vanished.contains(key)
    }

    pub fn recall(&mut self, recalled: &Recalled) {
        if let Some(facts) = &recalled.facts {
            self.cleared = self.cleared.max(facts.cleared);
            if self.standing == Standing::Looking && facts.held.is_some() {
                self.evident = true;
                self.hold = self.hold.take().or_else(|| facts.held.clone());
            }
        }
        if self.standing != Standing::Clear {
            let copies = recalled.observations.iter().flat_map(|(_, observation)| &observation.copies);
            let delivered =
                copies.filter(|copy| copy.vanished || matches!(copy.state, CopyState::Applied | CopyState::Drifted));
            self.delivered.extend(delivered.map(|copy| copy.key.clone()));
        }
    }

    /// Notes how an object stands to the lost time, and takes any write out of its verdict.
    pub fn restrain(&mut self, key: &ObjectKey, object: &Object, verdict: Verdict) -> Verdict {
        if self.standing == Standing::Clear {
            return verdict;
        }
        self.note(key, object);
        let writes = match verdict {
            Verdict::Due(Step::Read | Step::Compare) => false,
            // Under a hold it only compares.
            Verdict::Due(Step::Verify) => {
                self.standing == Standing::Looking || object.differs == object.live().map(|live| live.digest)
            }
            Verdict::Due(_) => true,
            _ => false,
        };
        match self.standing {
            Standing::Looking if writes => Verdict::Pending,
            Standing::Held if writes => {
                Verdict::Stuck(CopyState::Waiting, "the cluster is held, being ahead of a restored database".into())
            }
            _ => verdict,
        }
    }

    fn note(&mut self, key: &ObjectKey, object: &Object) {
        let stamp = object.live().and_then(|live| live.marks.stamp).filter(|stamp| self.is_lost(stamp.revision));
        self.evident |= stamp.is_some();
        match (stamp.filter(|_| object.exists()), &object.goal) {
            (None, _) => self.newer.remove(key),
            (Some(own), Goal::Hold { stamp, .. }) if own.hash == *stamp => self.newer.remove(key),
            (Some(_), Goal::Hold { .. }) => self.newer.insert(key.clone(), Newer::Changed),
            (Some(_), _) => self.newer.insert(key.clone(), Newer::Created),
        };
        let wanted = matches!(object.goal, Goal::Hold { .. })
            && object.winner().is_some_and(|want| !want.observes() && !object.has_finished(want.item()));
        if wanted && !object.exists() && self.delivered.contains(key) {
            self.vanished.insert(key.clone());
        } else {
            self.vanished.remove(key);
        }
    }

    fn findings(&self) -> Option<RestoreHold> {
        let vanished = self.vanished.iter().filter(|_| self.evident).map(|key| (key, Newer::Deleted));
        let what = |before: &Outline| if before.stamps.is_empty() { Newer::Deleted } else { Newer::Changed };
        let mut ahead: BTreeMap<_, _> = self.behind.iter().map(|(workload, before)| (workload, what(before))).collect();
        ahead.extend(vanished.chain(self.newer.iter().map(|(key, newer)| (key, *newer))));
        (!ahead.is_empty()).then(|| RestoreHold {
            epoch: self.past.epoch,
            count: ahead.len().try_into().unwrap_or(u32::MAX),
            newer: ahead.into_iter().take(LISTED).map(|(key, newer)| (key.clone(), newer)).collect(),
        })
    }
}

impl Agent {
    /// Takes in what a batch says of the database's past, before its bindings replace those that are known.
    pub(super) fn review_batch(&mut self, batch: &Batch) {
        if let Some(past) = batch.past.clone() {
            let is_new = mem::replace(&mut self.review.past, past.clone()).epoch != past.epoch;
            if is_new {
                self.begin_epoch(batch);
            }
        }
        let behind = &mut self.review.behind;
        if behind.is_empty() {
            return;
        }
        let named: HashSet<_> = batch.bindings.iter().map(|bound| &bound.workload).collect();
        let forgotten: HashSet<_> = batch.forgotten.iter().collect();
        let goes =
            |workload: &WorkloadId| !named.contains(workload) && (batch.snapshot || forgotten.contains(workload));
        behind.retain(|workload, before| !(before.stamps.is_empty() && goes(workload)));
        for bound in &batch.bindings {
            if behind.get(&bound.workload).is_some_and(|before| *before == Outline::of(Some(bound))) {
                behind.remove(&bound.workload);
            }
        }
    }

    fn begin_epoch(&mut self, batch: &Batch) {
        self.forget_stored();
        let review = &mut self.review;
        let saw_lost = self.cursor.is_some_and(|cursor| review.is_lost(cursor));
        self.facts.changed = true;
        if review.standing == Standing::Clear && review.unbroken && self.permit.holds() && !saw_lost {
            // Only this agent has written, and only from bindings that still exist.
            return review.cleared = review.past.epoch;
        }
        review.standing = Standing::Looking;
        review.evident |= saw_lost;
        // A scheduler that saw something lost has stopped, so these bindings are a snapshot from another.
        if saw_lost && batch.snapshot {
            let restored: HashMap<_, _> = batch.bindings.iter().map(|bound| (&bound.workload, bound)).collect();
            for workload in self.bindings.keys().chain(restored.keys().copied()) {
                let known = self.bindings.get(workload).map(|binding| &*binding.bound);
                let went_back = match known {
                    Some(known) => review.is_lost(known.revision),
                    None => restored[workload].revision < review.past.epoch,
                };
                if went_back {
                    review.behind.entry(workload.clone()).or_insert_with(|| Outline::of(known));
                }
            }
        }
        for (_, abandoned) in self.objects.values().filter_map(|object| object.attempt.as_ref()) {
            abandoned.cancel();
        }
        if self.cursor.is_some() {
            self.reconnect();
        }
    }

    /// Call it when every object has been judged. True if they must all be judged again.
    pub(super) fn conclude_review(&mut self) -> bool {
        let review = &mut self.review;
        if review.standing == Standing::Clear {
            return false;
        }
        let hold = if review.open_spans().next().is_none() {
            None
        } else {
            let reloaded = review.open_spans().any(|span| span.reloaded);
            review.evident |= reloaded;
            // The stored facts may say that all this has been dealt with.
            if !self.survey.has_listed_all() || (review.evident && self.stored.is_none()) {
                return false;
            }
            review.findings()
        };
        self.facts.changed |= review.hold != hold;
        if hold.is_some() {
            review.hold = hold;
            if mem::replace(&mut review.standing, Standing::Held) == Standing::Held {
                return false;
            }
            tracing::warn!("the cluster is ahead of a restored database, and is held: see `berth held`");
        } else {
            let past = mem::take(&mut review.past);
            *review = Review { cleared: past.epoch, past, unbroken: true, ..Review::default() };
            self.facts.changed = true;
        }
        self.to_observe.extend(self.bindings.keys().cloned());
        self.judge_all();
        true
    }
}
