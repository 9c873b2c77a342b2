//! Watching for what a harmless edit must not cause.

use anyhow::{Context, Result, bail, ensure};
use berth_model::{Condition, ObjectKey};
use berth_proto::{Client, v1};
use berth_sandbox::Fleet;
use futures::{StreamExt, TryStreamExt, stream};
use tokio_util::task::AbortOnDropHandle;

use crate::{CLIENTS, GROUP, KIND, TARGET};

const PATIENCE_MILLIS: u32 = 30 * 60 * 1000;

pub fn connect(fleet: &Fleet) -> Result<Client> {
    Ok(fleet.admin()?.berth())
}

fn key(name: &str) -> v1::Key {
    (&ObjectKey::new(GROUP, KIND, "", name)).into()
}

/// Returns once every placement is ready at its latest generation.
pub async fn until_ready(client: &Client, names: &[String]) -> Result<()> {
    let keys = names.iter().map(|name| key(name)).collect();
    client.clone().wait(v1::WaitRequest { keys, until: None, timeout_millis: PATIENCE_MILLIS }).await?;
    Ok(())
}

pub struct Witness<'a> {
    fleet: &'a Fleet,
    names: &'a [String],
    before: Vec<Standing>,
    writes: u64,
    watching: AbortOnDropHandle<Result<()>>,
}

/// What must stay the same for one placement.
#[derive(Debug, PartialEq)]
struct Standing {
    decision: u64,
    scheduled: v1::Condition,
}

impl<'a> Witness<'a> {
    pub async fn start(fleet: &'a Fleet, names: &'a [String]) -> Result<Self> {
        let mut client = connect(fleet)?;
        let before = standings(&client, names).await?;
        let writes = member_writes(fleet).await?;
        ensure!(writes >= names.len() as u64, "{TARGET} counts only {writes} writes, fewer than it has namespaces");

        let filter = Some(v1::Filter { group: Some(GROUP.into()), kind: KIND.into(), ..v1::Filter::default() });
        let request = v1::WatchRequest { filter, resume_token: String::new(), omit_manifests: true };
        let mut changes = client.watch(request).await?.into_inner();
        while changes.message().await?.context("the watch ended")?.resume_token.is_empty() {}
        let watching = AbortOnDropHandle::new(tokio::spawn(async move {
            while let Some(change) = changes.message().await? {
                change.objects.iter().try_for_each(|object| scheduled(object).map(drop))?;
            }
            bail!("the watch ended")
        }));
        Ok(Self { fleet, names, before, writes, watching })
    }

    pub async fn finish(self) -> Result<()> {
        let after = standings(&connect(self.fleet)?, self.names).await?;
        for (name, (before, after)) in self.names.iter().zip(self.before.iter().zip(&after)) {
            ensure!(before == after, "{name} went from {before:?} to {after:?}");
        }
        let writes = member_writes(self.fleet).await? - self.writes;
        ensure!(writes == 0, "{TARGET} was written {writes} times");
        if self.watching.is_finished() { self.watching.await? } else { Ok(()) }
    }
}

fn scheduled(object: &v1::Object) -> Result<&v1::Condition> {
    let found = object.status.iter().flat_map(|status| &status.conditions).find(|it| it.r#type == Condition::SCHEDULED);
    found
        .filter(|it| it.status() == v1::Truth::True)
        .with_context(|| format!("Scheduled is {found:?} on {:?}", object.key))
}

async fn standings(client: &Client, names: &[String]) -> Result<Vec<Standing>> {
    let read = async |name: &String| {
        let found = client.clone().get(v1::GetRequest { key: Some(key(name)) }).await?.into_inner();
        let (object, decision) = found.object.zip(found.decision).with_context(|| format!("{name} has no decision"))?;
        Ok(Standing { decision: decision.number, scheduled: scheduled(&object)?.clone() })
    };
    stream::iter(names).map(read).buffered(CLIENTS).try_collect().await
}

/// The member's own count of requests to write a namespace, which includes those that changed nothing.
async fn member_writes(fleet: &Fleet) -> Result<u64> {
    Ok(fleet.member(TARGET).writes().await?.remove("namespaces").unwrap_or_default())
}
