//! Keeping the view, and the scheduler's news, in step with Postgres.

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
    time::Duration,
};

use berth_kinds::Kind;
use berth_model::{
    ClusterState, Content, ContentHash, ObjectKey, Revision, SmolStr, Status, Workload, rules::KindRuleSpec,
};
use berth_service::trace::{Cause, Causes};
use berth_store::{
    Error, Follower, Result, Row, Store,
    feeds::{Clusters, Intents, Observations, Operated, Seen, Sighting, Statuses, Tokens, Workloads},
};
use itertools::Itertools;

use crate::{
    allowance::Allowances,
    health::{Health, News},
    metrics::Metrics,
    view::{Entry, View},
};

const CHUNK: usize = 500;
const DELIVERY: Duration = Duration::from_millis(30);

pub struct Inputs {
    pub view: View,
    /// The traced changes that have made statuses stale.
    pub causes: Causes<ObjectKey>,
    pub metrics: Metrics,
    pub allowances: Allowances,
    /// As stored, by whichever replica.
    pub statuses: HashMap<ObjectKey, Status>,
    pub status_feed: Follower<Statuses>,
    pub cluster_feed: Follower<Clusters>,
    intents: Follower<Intents>,
    pub workloads: Follower<Workloads>,
    observations: Follower<Observations>,
    pub operations: Follower<Operated>,
    tokens: Follower<Tokens>,
    store: Store,
    health: Arc<Health>,
    untold: HashSet<Seen>,
    /// The group and kind of the objects that a script has been seen to fold, which it does from their manifests.
    scripted: HashSet<(SmolStr, SmolStr)>,
}

impl Inputs {
    pub fn new(store: &Store, health: Arc<Health>) -> Self {
        Self {
            view: View::default(),
            causes: Causes::default(),
            metrics: Metrics::register(),
            allowances: Allowances::default(),
            statuses: HashMap::new(),
            status_feed: store.follow(None),
            cluster_feed: store.follow(None),
            intents: store.follow(None),
            workloads: store.follow(None),
            observations: store.follow(None),
            operations: store.follow(None),
            tokens: store.follow(None),
            store: store.clone(),
            health,
            untold: HashSet::new(),
            scripted: HashSet::new(),
        }
    }

    /// The cursors of the intent and of the workloads.
    pub fn cursors(&self) -> (Revision, Revision) {
        (self.intents.cursor(), self.workloads.cursor())
    }

    /// Makes the next [`Self::catch_up`] see all that has been committed, notified or not.
    pub fn doubt(&mut self) {
        self.status_feed.doubt();
        self.cluster_feed.doubt();
        self.intents.doubt();
        self.workloads.doubt();
        self.observations.doubt();
        self.operations.doubt();
    }

    /// An edit is given a moment to reach the members. A status of it alone would be out of date at once, and would
    /// take the database and the hub from the delivery.
    pub async fn changed(&mut self) {
        let edited = async {
            tokio::select! {
                () = self.intents.changed() => {}
                () = self.workloads.changed() => {}
            }
            tokio::time::sleep(DELIVERY).await;
        };
        tokio::select! {
            () = edited => {}
            () = self.observations.changed() => {}
            () = self.operations.changed() => {}
            () = self.tokens.changed() => {}
            () = self.cluster_feed.changed() => {}
            () = self.status_feed.changed() => {}
        }
    }

    /// Each feed is read before the one that it follows from, so no effect is seen without its cause.
    pub async fn catch_up(&mut self) -> Result<()> {
        if let Some(changes) = self.status_feed.read().await? {
            for row in changes.against(|| self.statuses.keys().cloned()) {
                self.set_status(row.key, row.value);
            }
        }
        if let Some(changes) = self.cluster_feed.read().await? {
            for row in changes.against(|| self.view.clusters.keys().cloned()) {
                self.view.set_cluster(&row.key, row.value);
                self.untold.insert(Seen { cluster: row.key, workload: None });
            }
        }
        let mut reported = Vec::new();
        if let Some(changes) = self.observations.read().await? {
            let is_news = !changes.snapshot;
            for row in changes.against(|| self.seen().collect_vec()) {
                reported.extend(row.cause.and_then(|cause| Some((row.key.workload.clone()?, cause))));
                self.take_sighting(row, is_news);
            }
        }
        if let Some(changes) = self.workloads.peek().await? {
            let head = changes.head;
            self.take_workloads(changes.against(|| self.view.workloads.keys().cloned())).await?;
            self.workloads.advance(head);
        }
        if let Some(changes) = self.intents.peek().await? {
            let head = changes.head;
            let mut rows = changes.against(|| self.view.objects.keys().cloned()).into_iter().peekable();
            while rows.peek().is_some() {
                self.take_objects(rows.by_ref().take(CHUNK).collect()).await?;
            }
            self.intents.advance(head);
        }
        if let Some(changes) = self.operations.read().await? {
            for row in changes.against(|| self.view.operations.keys().cloned()) {
                self.change(row.cause, |view| view.set_operations(row.key, row.value));
            }
        }
        if let Some(changes) = self.tokens.read().await? {
            for row in changes.against(|| self.view.agent_tokens.keys().cloned()) {
                self.view.set_agent_token(row.key, row.value.and_then(|token| token.cluster().map(Into::into)));
            }
        }
        // A report is read before the edit that led to it, but is the later step of their trace.
        reported.into_iter().for_each(|(id, cause)| self.causes.note(id, cause));
        self.tell_scheduler();
        Ok(())
    }

    pub fn set_status(&mut self, key: ObjectKey, status: Option<Status>) {
        match status {
            Some(status) => self.statuses.insert(key, status),
            None => self.statuses.remove(&key),
        };
    }

    /// The key of every stored observation.
    pub fn seen(&self) -> impl Iterator<Item = Seen> {
        let clusters = self.view.facts.keys().map(|cluster| Seen { cluster: cluster.clone(), workload: None });
        clusters.chain(self.view.observations.iter().flat_map(|(id, by_cluster)| {
            by_cluster.keys().map(|cluster| Seen { cluster: cluster.clone(), workload: Some(id.clone()) })
        }))
    }

    /// Changes the view, and notes the cause for each status that this makes stale.
    fn change(&mut self, cause: Option<Cause>, change: impl FnOnce(&mut View)) {
        self.causes.attribute(cause, &mut self.view, |view| &mut view.stale, change);
    }

    fn take_sighting(&mut self, row: Row<Observations>, is_news: bool) {
        let cluster = &row.key.cluster;
        match (&row.key.workload, row.value) {
            (Some(id), sighting) => {
                let new = if let Some(Sighting::Workload(observation)) = sighting { Some(observation) } else { None };
                let (old, news) = (self.view.observation(id, cluster), new.as_ref().filter(|_| is_news));
                self.metrics.replace_observation(&row.key, old, news, row.revision);
                self.change(row.cause, |view| view.set_observation(id, cluster, new));
            }
            (None, Some(Sighting::Cluster(facts))) => self.view.set_facts(cluster, Some(facts)),
            (None, _) => self.view.set_facts(cluster, None),
        }
        self.untold.insert(row.key);
    }

    async fn take_workloads(&mut self, rows: Vec<Row<Workloads>>) -> Result<()> {
        let rules = rows.iter().flat_map(|row| &row.value).flat_map(|workload| rules_of(workload));
        let unknown = rules.filter(|rule| !self.view.kinds.has(rule)).unique().collect_vec();
        let mut compiled = HashMap::new();
        for content in self.store.contents(&unknown).await? {
            let rule = content.parse::<KindRuleSpec>().ok();
            let read = rule.and_then(|rule| Some((Kind::from_rule(&rule).ok()?, rule)));
            let (kind, rule) = read.ok_or_else(|| Error::Unreadable(format!("the kind rule {}", content.hash())))?;
            if kind.folds_by_script() {
                self.keep_manifests((rule.group, rule.kind)).await?;
            }
            compiled.insert(content.hash(), kind);
        }
        for row in rows {
            if let Some(workload) = row.value.as_ref().filter(|w| !w.claim.spec.failover.carry_state.is_empty()) {
                let seen = |cluster: &berth_model::ClusterName| Seen {
                    cluster: cluster.clone(),
                    workload: Some(row.key.clone()),
                };
                self.untold.extend(workload.bindings.keys().map(seen));
            }
            self.metrics.replace_workload(self.view.workloads.get(&row.key).map(Arc::as_ref), row.value.as_deref());
            self.change(row.cause, |view| view.set_workload(&row.key, row.value));
            self.allowances.set(&row.key, self.view.workloads.get(&row.key));
        }
        self.view.kinds.learn(compiled, self.view.workloads.values().flat_map(|workload| rules_of(workload)));
        Ok(())
    }

    async fn keep_manifests(&mut self, kind: (SmolStr, SmolStr)) -> Result<()> {
        if !self.scripted.contains(&kind) {
            let mut entries = self.view.objects.iter_mut().filter(|(key, _)| key.is(&kind.0, &kind.1)).collect_vec();
            for chunk in entries.chunks_mut(CHUNK) {
                let manifests =
                    load(&self.store, chunk.iter().map(|(_, entry)| entry.intent.manifest).collect()).await?;
                chunk.iter_mut().for_each(|(_, entry)| entry.manifest = manifests.get(&entry.intent.manifest).cloned());
            }
            self.scripted.insert(kind);
        }
        Ok(())
    }

    async fn take_objects(&mut self, rows: Vec<Row<Intents>>) -> Result<()> {
        let is_scripted = |key: &ObjectKey| self.scripted.contains(&(key.group.clone(), key.kind.clone()));
        let kept = rows.iter().filter(|row| berth_dialects::is_rule(&row.key) || is_scripted(&row.key));
        let manifests = load(&self.store, kept.filter_map(|row| Some(row.value.as_ref()?.manifest)).collect()).await?;
        for Row { key, revision, value, cause } in rows {
            let entry = value.map(|intent| {
                let manifest = manifests.get(&intent.manifest).cloned();
                let rule = manifest
                    .as_ref()
                    .and_then(|content| berth_dialects::translate(&key, &content.parse().ok()?).ok()?);
                Entry { intent, revision, rule, manifest }
            });
            self.change(cause, |view| view.set_object(key, revision, entry));
        }
        Ok(())
    }

    fn tell_scheduler(&mut self) {
        let view = &self.view;
        self.health.board.post(std::mem::take(&mut self.untold).into_iter().map(|seen| {
            let news = match &seen.workload {
                Some(id) => view.observation(id, &seen.cluster).map(|observation| {
                    let carry = view.workloads.get(id).map(|workload| &workload.claim.spec.failover.carry_state[..]);
                    News::Binding(observation.health(id, carry.unwrap_or_default()))
                }),
                None => view.cluster_state(&seen.cluster).map(|state: ClusterState| News::Cluster(Box::new(state))),
            };
            (seen, news)
        }));
        self.health.loaded.send_if_modified(|loaded| !std::mem::replace(loaded, true));
    }
}

async fn load(store: &Store, hashes: Vec<ContentHash>) -> Result<HashMap<ContentHash, Content>> {
    Ok(store.contents(&hashes).await?.into_iter().map(|content| (content.hash(), content)).collect())
}

fn rules_of(workload: &Workload) -> impl Iterator<Item = ContentHash> {
    workload.renderings.values().flat_map(|rendering| &rendering.items).filter_map(|item| item.rule)
}
