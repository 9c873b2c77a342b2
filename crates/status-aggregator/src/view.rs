//! Everything that status is computed from, indexed so that a change names the statuses that it can affect.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap, HashSet},
    hash::Hash,
    sync::Arc,
};

use berth_kinds::Kind;
use berth_model::{
    ClusterFacts, ClusterName, ClusterState, ContentHash, Intent, ObjectKey, Observation, Revision, Role, SmolStr,
    Truth, Workload, WorkloadId, rules::Rule,
};

use crate::fold::Verdicts;

pub struct Entry {
    pub intent: Intent,
    pub revision: Revision,
    pub rule: Option<Rule>,
}

/// Sets of workloads by some key.
pub struct Index<K>(HashMap<K, BTreeSet<WorkloadId>>);

impl<K> Default for Index<K> {
    fn default() -> Self {
        Self(HashMap::new())
    }
}

impl<K: Clone + Eq + Hash> Index<K> {
    pub fn get(&self, key: &K) -> impl Iterator<Item = &WorkloadId> + use<'_, K> {
        self.0.get(key).into_iter().flatten()
    }

    fn set(&mut self, key: &K, id: &WorkloadId, present: bool) {
        let ids = self.0.entry(key.clone()).or_default();
        let _ = if present { ids.insert(id.clone()) } else { ids.remove(id) };
        if ids.is_empty() {
            self.0.remove(key);
        }
    }
}

#[derive(Default)]
pub struct View {
    pub objects: HashMap<ObjectKey, Entry>,
    pub workloads: HashMap<WorkloadId, Arc<Workload>>,
    pub observations: HashMap<WorkloadId, HashMap<ClusterName, Observation>>,
    pub facts: HashMap<ClusterName, ClusterFacts>,
    /// As stored by whichever replica holds each cluster's shard.
    pub clusters: HashMap<ClusterName, ClusterState>,
    /// The compiled rules of custom kinds.
    pub kinds: HashMap<ContentHash, Kind>,
    /// The scheduler has dealt with all intent up to here, so an older object without a workload is not about to get one.
    pub planned: Revision,

    /// By each object, other than its main one, that a workload delivers or removes.
    pub by_dependency: Index<ObjectKey>,
    pub by_placement: Index<ObjectKey>,
    pub by_namespace: Index<SmolStr>,
    by_cluster: Index<ClusterName>,
    pub taint_rules: BTreeSet<ObjectKey>,
    quotas: Index<SmolStr>,
    /// Each workload's verdicts, kept so that a placement of many workloads does not judge them all for each change.
    pub verdicts: HashMap<WorkloadId, Verdicts>,

    /// The objects whose status may have changed.
    pub stale: HashSet<ObjectKey>,
    /// The clusters whose state may have changed.
    pub stale_clusters: BTreeSet<ClusterName>,
    /// The objects that are newer than `planned`.
    unplanned: BTreeMap<Revision, Vec<ObjectKey>>,
}

/// The objects besides its main one whose copies a workload has a say in.
fn dependencies<'a>(id: &WorkloadId, workload: &'a Workload) -> HashSet<&'a ObjectKey> {
    let items = workload.renderings.values().flat_map(|rendering| &rendering.items);
    let delivered = items.filter(|item| item.role != Role::Ensured).map(|item| &item.key);
    let removed = workload.bindings.values().flat_map(|binding| &binding.removals).map(|removal| &removal.key);
    delivered.chain(removed).filter(|key| *key != id).collect()
}

impl View {
    pub fn is_silent(&self, cluster: &str) -> bool {
        self.clusters.get(cluster).is_none_or(|state| state.ready != Truth::True)
    }

    /// A cluster's stored state, with the served kinds and the nodes of its facts.
    pub fn cluster_state(&self, cluster: &str) -> Option<ClusterState> {
        let (state, facts) = (self.clusters.get(cluster)?.clone(), self.facts.get(cluster));
        let (served, nodes) = facts.map(|facts| (facts.served.clone(), facts.nodes.clone())).unwrap_or_default();
        Some(ClusterState { served, nodes, ..state })
    }

    pub fn observation(&self, id: &WorkloadId, cluster: &str) -> Option<&Observation> {
        self.observations.get(id)?.get(cluster)
    }

    pub fn awaits_scheduler(&self) -> bool {
        !self.unplanned.is_empty()
    }

    pub fn set_planned(&mut self, revision: Revision) {
        self.planned = self.planned.max(revision);
        let later = self.unplanned.split_off(&(self.planned + 1));
        self.stale.extend(std::mem::replace(&mut self.unplanned, later).into_values().flatten());
    }

    pub fn set_object(&mut self, key: ObjectKey, revision: Revision, entry: Option<Entry>) {
        if revision > self.planned {
            self.unplanned.entry(revision).or_default().push(key.clone());
        }
        let old = self.objects.remove(&key);
        let rule = entry.as_ref().and_then(|entry| entry.rule.as_ref());
        match rule.or(old.as_ref().and_then(|old| old.rule.as_ref())) {
            Some(Rule::Cluster(_)) => drop(self.stale_clusters.insert(key.name.clone())),
            Some(Rule::Quota(_)) => self.quotas.set(&key.namespace, &key, rule.is_some()),
            Some(Rule::Taint(_)) => {
                let _ =
                    if rule.is_some() { self.taint_rules.insert(key.clone()) } else { self.taint_rules.remove(&key) };
                self.stale_clusters.extend(self.clusters.keys().cloned());
            }
            _ => {}
        }
        self.objects.extend(entry.map(|entry| (key.clone(), entry)));
        self.touch(&key);
    }

    pub fn set_workload(&mut self, id: &WorkloadId, workload: Option<Arc<Workload>>) {
        if let Some(old) = self.workloads.remove(id) {
            self.index(id, &old, false);
        }
        if let Some(new) = workload {
            self.index(id, &new, true);
            self.workloads.insert(id.clone(), new);
        }
        self.stale.extend(self.quotas.get(&id.namespace).cloned());
        self.touch(id);
    }

    fn index(&mut self, id: &WorkloadId, workload: &Workload, present: bool) {
        for key in dependencies(id, workload) {
            self.by_dependency.set(key, id, present);
            self.stale.insert(key.clone());
        }
        for cluster in workload.bindings.keys().chain(workload.decision.targets.keys()) {
            self.by_cluster.set(cluster, id, present);
        }
        self.by_namespace.set(&id.namespace, id, present);
        self.by_placement.set(&workload.claim.placement, id, present);
        self.stale.insert(workload.claim.placement.clone());
    }

    pub fn set_observation(&mut self, id: &WorkloadId, cluster: &ClusterName, observation: Option<Observation>) {
        let by_cluster = self.observations.entry(id.clone()).or_default();
        let old = by_cluster.remove(cluster).unwrap_or_default();
        if let Some(new) = &observation {
            // A dependency that many workloads share is folded again only if its own copy changed.
            let changed = new.copies.iter().filter(|copy| old.copy(&copy.key) != Some(copy)).map(|copy| &copy.key);
            let removals = old.removals.iter().chain(&new.removals).chain(&new.spared).map(|removal| &removal.key);
            self.stale.extend(changed.chain(removals).cloned());
        }
        by_cluster.extend(observation.map(|observation| (cluster.clone(), observation)));
        if by_cluster.is_empty() {
            self.observations.remove(id);
        }
        self.touch(id);
    }

    pub fn set_facts(&mut self, cluster: &ClusterName, facts: Option<ClusterFacts>) {
        self.facts.remove(cluster);
        self.facts.extend(facts.map(|facts| (cluster.clone(), facts)));
        self.stale_clusters.insert(cluster.clone());
        self.stale.insert(ObjectKey::of_cluster(cluster));
    }

    pub fn set_cluster(&mut self, cluster: &ClusterName, state: Option<ClusterState>) {
        let was_silent = self.is_silent(cluster);
        self.clusters.remove(cluster);
        self.clusters.extend(state.map(|state| (cluster.clone(), state)));
        self.stale.insert(ObjectKey::of_cluster(cluster));
        if was_silent != self.is_silent(cluster) {
            for id in self.by_cluster.get(cluster).cloned().collect::<Vec<_>>() {
                self.stale.extend(self.workloads.get(&id).into_iter().flat_map(|w| dependencies(&id, w)).cloned());
                self.touch(&id);
            }
        }
    }

    fn touch(&mut self, key: &ObjectKey) {
        self.verdicts.remove(key);
        self.stale.insert(key.clone());
        self.stale.extend(self.workloads.get(key).map(|workload| workload.claim.placement.clone()));
    }
}
