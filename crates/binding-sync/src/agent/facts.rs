//! What is reported of the cluster itself.

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use berth_model::{ClusterFacts, ObjectKey, SmolStr};
use tokio::time::Instant;

use super::Agent;
use crate::cluster::{Discovery, Reach};

const INTERVAL: Duration = Duration::from_secs(1);
/// A watch that works again sooner is not reported.
const GRACE: Duration = Duration::from_secs(15);
/// How long the first facts wait for nodes, without which the cluster would seem to have no room.
const NODE_PATIENCE: Duration = Duration::from_secs(3);
const LISTED_STRAYS: usize = 100;

#[derive(Default)]
pub struct Facts {
    /// What is not known yet keeps its value from here.
    pub stored: Option<ClusterFacts>,
    served: Option<Arc<BTreeSet<SmolStr>>>,
    strays: BTreeSet<ObjectKey>,
    pub changed: bool,
    /// The database does not have `stored` after all.
    lost: bool,
    /// When they must be looked at again.
    pub due: Option<Instant>,
    quiet_until: Option<Instant>,
}

impl Facts {
    pub fn recall(&mut self, recalled: Option<ClusterFacts>) {
        self.lost |= self.stored.is_some() && self.stored != recalled;
        (self.stored, self.changed) = (self.stored.take().or(recalled), true);
    }

    pub fn note_served(&mut self, discovery: &Discovery) {
        (self.served, self.changed) = (Some(Arc::new(discovery.served())), true);
    }

    pub fn note_stray(&mut self, key: &ObjectKey, stray: bool) {
        self.changed |= if stray { self.strays.insert(key.clone()) } else { self.strays.remove(key) };
    }
}

impl Agent {
    pub(super) fn report_facts(&mut self, now: Instant) {
        let (facts, survey) = (&mut self.facts, &self.survey);
        facts.changed |= facts.due.take_if(|due| *due <= now).is_some() || self.inventory.nodes_changed();
        if !facts.changed || self.stored.is_none() {
            return;
        }
        let longest_failing = survey.failing.iter().min_by_key(|(_, (since, _))| *since);
        let failing = longest_failing.filter(|(_, (since, _))| now >= *since + GRACE);
        let failing = failing.map(|(name, (_, why))| format!("{name} fails: {why}"));
        let trouble = survey.reach.trouble().map(str::to_owned).or(failing);

        let first = facts.stored.as_ref().is_none_or(|stored| stored.nodes.is_empty())
            && trouble.is_none()
            && !self.inventory.has_nodes();
        let nodes_awaited = survey.discovered.filter(|_| first).map(|discovered| discovered + NODE_PATIENCE);
        facts.due = facts.quiet_until.max(nodes_awaited).filter(|until| now < *until);
        if facts.due.is_some() {
            return;
        }
        facts.due = longest_failing.map(|(_, (since, _))| *since + GRACE).filter(|due| now < *due);
        let in_doubt = survey.discovered.is_none() || survey.reach == Reach::Unknown;
        let had_trouble = facts.stored.as_ref().is_some_and(|stored| stored.trouble.is_some());
        // A cluster in trouble is not cleared while something still fails.
        if trouble.is_none() && (in_doubt || had_trouble && longest_failing.is_some()) {
            return;
        }

        let mut latest = facts.stored.clone().unwrap_or_default();
        (latest.trouble, latest.reachable) = (trouble, !matches!(survey.reach, Reach::Unreachable(_)));
        if let Reach::Usable(version) = &survey.reach {
            latest.version.clone_from(version);
        }
        latest.served = facts.served.clone().unwrap_or(latest.served);
        if self.inventory.nodes_changed() {
            // Pods change all the time, so the nodes are added up no more often than they could be sent.
            (latest.nodes, facts.quiet_until) = (Arc::new(self.inventory.nodes()), Some(now + INTERVAL));
        }
        if survey.is_complete() {
            latest.strays = facts.strays.iter().take(LISTED_STRAYS).cloned().collect();
            latest.stray_count = facts.strays.len().try_into().unwrap_or(u32::MAX);
        }
        (latest.cleared, latest.held) = (self.review.cleared, self.review.hold.clone());
        facts.changed = false;
        if std::mem::take(&mut facts.lost) || facts.stored.as_ref() != Some(&latest) {
            self.report.facts(serde_json::to_vec(&latest).expect("facts have string keys"));
            (facts.stored, facts.quiet_until) = (Some(latest), Some(now + INTERVAL));
        }
    }
}
