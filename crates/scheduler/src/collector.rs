//! Keeping the database, and this process, from growing while the fleet does not.

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
    time::Duration,
};

use berth_model::{Content, ContentHash, ObjectKey, Revision, Workload};
use berth_planner::{Contents, Missing};
use berth_store::{
    Error, Feed, FeedKey, LeaseKind, Result, Row, Shards, Store,
    feeds::{Intents, Workloads},
};
use tokio::{sync::watch, time::sleep};

use crate::dispatch::Dispatch;

const ROUNDS_A_RETENTION: u32 = 6;
const PAGE: usize = 200;
const ASK_PROGRESS: Duration = Duration::from_millis(200);

pub struct Collector {
    pub store: Store,
    pub dispatch: Arc<Dispatch>,
    pub retention: Duration,
}

#[derive(Default)]
struct Loaded(HashMap<ContentHash, Content>);

impl Contents for Loaded {
    fn get(&self, hash: ContentHash) -> Option<Content> {
        self.0.get(&hash).cloned()
    }
}

impl Collector {
    /// The database is left to the replica that holds one fixed shard. Two at once would only do the work twice.
    pub async fn run(self, shards: watch::Receiver<Shards>) {
        let mut clean_at = None;
        loop {
            sleep(self.retention / ROUNDS_A_RETENTION).await;
            self.dispatch.drop_idle_boards();
            let is_ours = shards.borrow().holds(&ObjectKey::default());
            if is_ours && let Err(error) = self.round(&mut clean_at).await {
                tracing::warn!(%error, "unused rows were not collected");
            }
        }
    }

    /// `clean_at` has the heads of the feeds at which no content was unused.
    async fn round(&self, clean_at: &mut Option<(Revision, Revision)>) -> Result<()> {
        let store = &self.store;
        store.compact(self.retention).await?;
        store.collect_reports(self.retention).await?;
        let heads = (store.head::<Intents>().await?, store.head::<Workloads>().await?);
        if *clean_at == Some(heads) {
            return Ok(());
        }
        // A plan names manifests without storing them, so every plan from older intent must have been committed.
        while store.reached(LeaseKind::Scheduler).await?.intent < heads.0 {
            sleep(ASK_PROGRESS).await;
        }

        let (mut needed, mut ownerless) = (HashSet::new(), store.companion_owners().await?);
        let mut after = String::new();
        while let Some(rows) = self.page::<Intents>(&mut after).await? {
            for intent in rows.into_iter().filter_map(|row| row.value) {
                needed.insert(intent.manifest);
                ownerless.remove(intent.uid.as_str());
            }
        }
        after.clear();
        while let Some(rows) = self.page::<Workloads>(&mut after).await? {
            self.add_needed(&rows.into_iter().filter_map(|row| row.value).collect::<Vec<_>>(), &mut needed).await?;
        }
        store.forget_companions(ownerless).await?;
        *clean_at = (!store.collect_contents(&needed, self.retention).await?).then_some(heads);
        Ok(())
    }

    async fn page<F: Feed>(&self, after: &mut String) -> Result<Option<Vec<Row<F>>>> {
        let rows = self.store.page::<F>("", after, PAGE).await?;
        let Some(last) = rows.last() else { return Ok(None) };
        *after = last.key.encode();
        Ok(Some(rows))
    }

    /// Reads past the cache, which holds what delivery is about to ask for.
    async fn add_needed(&self, workloads: &[Arc<Workload>], needed: &mut HashSet<ContentHash>) -> Result<()> {
        let lacks = |workload: &Arc<Workload>| berth_planner::needed_contents(workload, &Loaded::default()).err();
        let missing: Vec<_> = workloads.iter().filter_map(lacks).flat_map(|Missing(hashes)| hashes).collect();
        let found = self.store.contents(&missing).await?;
        let loaded = Loaded(found.into_iter().map(|content| (content.hash(), content)).collect());
        for workload in workloads {
            let unreadable = |Missing(hashes)| Error::Unreadable(format!("the content {}", hashes[0]));
            needed.extend(berth_planner::needed_contents(workload, &loaded).map_err(unreadable)?);
        }
        Ok(())
    }
}
