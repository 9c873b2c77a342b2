//! Editing ConfigMaps, and watching the members for them.

use std::collections::HashSet;

use anyhow::{Context, Result};
use berth_model::ObjectKey;
use berth_proto::{Client, v1};
use berth_sandbox::Fleet;
use futures::{StreamExt, TryStreamExt, stream::BoxStream};
use itertools::Itertools;
use k8s_openapi::api::core::v1::ConfigMap;
use kube::{
    Api,
    runtime::{WatchStreamExt, watcher},
};
use serde_json::{Value, json};

use crate::MEMBERS;

/// Enough that each of two replicas all but surely has the shard of one.
pub const NAMESPACES: usize = 16;
const NAME: &str = "edited";
const PATIENCE_MILLIS: u32 = 120_000;

pub struct Editor {
    client: Client,
    version: u64,
    watches: Vec<BoxStream<'static, watcher::Result<ConfigMap>>>,
}

fn namespace(number: usize) -> String {
    format!("team-{number}")
}

impl Editor {
    pub async fn start(fleet: &Fleet) -> Result<Self> {
        let watch = |member: &str| {
            let config = watcher::Config::default().fields(&format!("metadata.name={NAME}"));
            watcher(Api::all(fleet.member(member).client()), config).applied_objects().boxed()
        };
        let client = fleet.admin()?.berth();
        let mut editor = Self { client, version: 0, watches: MEMBERS.map(watch).into() };
        let spec = json!({"select": [{"apiVersion": "v1", "kind": "ConfigMap"}], "clusters": [{}]});
        let placement = json!({"apiVersion": "berth.dev/v1alpha1", "kind": "ClusterPlacement", "metadata": {"name": NAME}, "spec": spec});
        editor.apply(vec![placement]).await?;
        editor.edit(NAMESPACES, MEMBERS.len()).await?;
        Ok(editor)
    }

    async fn apply(&mut self, objects: Vec<Value>) -> Result<()> {
        let files = vec![v1::File::text("outage.json", objects.iter().join("\n"))];
        Ok(self.client.apply(v1::ApplyRequest { files, ..Default::default() }).await.map(drop)?)
    }

    /// Edits in the first `namespaces`, and returns once the first `members` have it all.
    pub async fn edit(&mut self, namespaces: usize, members: usize) -> Result<()> {
        self.version += 1;
        let version = self.version.to_string();
        let config = |number| {
            let metadata = json!({"name": NAME, "namespace": namespace(number)});
            json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": {"version": version}})
        };
        self.apply((0..namespaces).map(config).collect()).await?;
        for watch in &mut self.watches[..members] {
            let mut arrived = HashSet::new();
            while arrived.len() < namespaces {
                let next =
                    tokio::time::timeout(std::time::Duration::from_millis(PATIENCE_MILLIS.into()), watch.try_next());
                let copy = next.await.context("an edit did not arrive")??.context("a watch ended")?;
                if copy.data.is_some_and(|data| data["version"] == version) {
                    arrived.insert(copy.metadata.namespace);
                }
            }
        }
        Ok(())
    }

    /// Returns once Berth calls every ConfigMap ready, as last edited.
    pub async fn ready(&mut self) -> Result<()> {
        let keys = (0..NAMESPACES).map(|number| (&ObjectKey::new("", "ConfigMap", &namespace(number), NAME)).into());
        let request = v1::WaitRequest { keys: keys.collect(), until: None, timeout_millis: PATIENCE_MILLIS };
        Ok(self.client.wait(request).await.map(drop)?)
    }
}
