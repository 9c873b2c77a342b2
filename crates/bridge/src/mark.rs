//! The counter on the hub by which a restored hub is told from the one that was mirrored.
//!
//! A change is stamped with a value that the hub has not yet held, and the mark is raised to it afterwards. So a hub
//! whose mark has reached a stamp has also seen that change, and a backup from before the change has a lower mark.

use std::time::Duration;

use anyhow::{Context as _, Result, bail};
use berth_dialects::HUB_MARK;
use berth_model::{SmolStr, rules};
use berth_service::Backoff;
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::sync::Notify;
use tokio_util::sync::CancellationToken;

use crate::{
    hub::{EventType, Hub, parse},
    resource::Resource,
};

const NAME: &str = "hub";
const RAISE_EVERY: Duration = Duration::from_secs(1);
/// Short, because this watch is how a dead connection to the hub is noticed.
const WATCH_SECONDS: u32 = 30;

pub fn resource() -> Resource {
    Resource::new(HUB_MARK.group, HUB_MARK.version, HUB_MARK.kind, HUB_MARK.plural)
}

fn counter_of(mark: &Value) -> i64 {
    mark["spec"]["counter"].as_i64().unwrap_or(0)
}

pub struct Mark {
    hub: Hub,
    uid: SmolStr,
    counters: Mutex<Counters>,
    owing: Notify,
    /// Cancelled once the hub is known not to be the one that was attached.
    doubted: CancellationToken,
}

struct Counters {
    /// The hub has held this.
    held: i64,
    /// The hub has never been asked to hold this, or anything higher.
    next: i64,
    /// The highest stamp that was stored.
    owed: i64,
    /// The stamp of a submission whose outcome is not known.
    in_doubt: i64,
}

impl Mark {
    /// Reads the mark. One that is gone is made anew at zero, which says the same.
    pub async fn open(hub: &Hub) -> Result<Self> {
        let mark = match hub.get(&resource(), "", NAME).await? {
            Some(mark) => mark,
            None => {
                let (metadata, spec) = (json!({"name": NAME}), json!({"counter": 0}));
                let mark = json!({"apiVersion": rules::API_VERSION, "kind": HUB_MARK.kind, "metadata": metadata, "spec": spec});
                hub.create(&resource(), "", &mark).await?
            }
        };
        let held = counter_of(&mark);
        Ok(Self {
            hub: hub.clone(),
            uid: mark["metadata"]["uid"].as_str().unwrap_or_default().into(),
            counters: Mutex::new(Counters { held, next: held.saturating_add(1), owed: 0, in_doubt: 0 }),
            owing: Notify::new(),
            doubted: CancellationToken::new(),
        })
    }

    pub fn counter(&self) -> i64 {
        self.counters.lock().held
    }

    pub fn continue_above(&self, highest: i64) {
        let mut counters = self.counters.lock();
        counters.next = counters.next.max(highest.saturating_add(1));
    }

    /// The stamp for changes that have already been seen on the hub.
    pub fn stamp(&self) -> i64 {
        let mut counters = self.counters.lock();
        counters.in_doubt = counters.next;
        counters.next
    }

    /// Notes whether anything was stored under the last stamp.
    pub fn settle(&self, stored: bool) {
        let mut counters = self.counters.lock();
        let stamp = std::mem::take(&mut counters.in_doubt);
        if stored {
            counters.owed = stamp;
            self.owing.notify_one();
        }
    }

    /// Ends the session, so that the hub is listed and attached afresh.
    pub fn doubt(&self) {
        self.doubted.cancel();
    }

    pub async fn doubted(&self) {
        self.doubted.cancelled().await;
    }

    /// Succeeds only if the hub can be read, and is still the one that was attached.
    pub async fn verify(&self) -> Result<Value> {
        let floor = self.counter();
        let mark: Option<Value> = self.hub.get(&resource(), "", NAME).await.context("cannot read the hub's mark")?;
        let expected = floor..self.counters.lock().next;
        match mark {
            Some(mark) if mark["metadata"]["uid"] == *self.uid && expected.contains(&counter_of(&mark)) => Ok(mark),
            _ => {
                self.doubt();
                bail!("the hub's mark is not as the bridge left it")
            }
        }
    }

    /// Raises the mark to every stamp that may have been stored.
    pub async fn raise(&self) -> Result<()> {
        let target = {
            let mut counters = self.counters.lock();
            let target = counters.owed.max(counters.in_doubt);
            if target <= counters.held {
                return Ok(());
            }
            counters.next = counters.next.max(target.saturating_add(1));
            target
        };
        let mut mark = self.verify().await?;
        berth_kinds::set_pointer(&mut mark, "/spec/counter", target.into());
        self.hub.replace(&resource(), NAME, &mark).await.context("cannot raise the hub's mark")?;
        self.counters.lock().held = target;
        Ok(())
    }

    pub async fn keep_raised(&self) -> Result<()> {
        loop {
            self.owing.notified().await;
            let mut backoff = Backoff::new();
            while let Err(error) = self.raise().await {
                tracing::warn!("{error:#}");
                backoff.wait().await;
            }
            tokio::time::sleep(RAISE_EVERY).await;
        }
    }

    /// Fails when the mark changes behind the bridge's back, or the watch on it breaks: no hub is restored or replaced
    /// without one or the other.
    pub async fn guard(&self) -> Result<()> {
        loop {
            // A watch without a position becomes a streaming list, which not every etcd can back.
            let position = self.hub.page(&resource(), 1, "").await?.metadata.resource_version;
            self.verify().await?;
            let mut watch = self.hub.watch(&resource(), &position, WATCH_SECONDS).await?;
            while let Some(event) = watch.next().await.context("lost touch with the hub")? {
                let mark: Value = parse(event.object.get().as_bytes())?;
                let expected = event.kind != EventType::Deleted && counter_of(&mark) == self.counters.lock().next - 1;
                if event.kind != EventType::Bookmark && !expected {
                    self.verify().await?;
                }
            }
        }
    }
}
