//! The edits as patches on the hub, timed until every placement's status there speaks of its new generation.
//!
//! Berth slows the edits that it competes with, so their own time is taken on a second API server, which has the same
//! definition and the same objects and which Berth does not use.

use std::{
    collections::HashSet,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, bail, ensure};
use berth_sandbox::{Fleet, Options};
use futures::{Stream, StreamExt, TryStreamExt, stream};
use k8s_openapi::{
    api::core::v1::Namespace, apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition,
};
use kube::{
    Api, Client, ResourceExt,
    api::{ApiResource, DynamicObject, GroupVersionKind, Patch, PatchParams},
    runtime::{conditions::is_crd_established, wait::await_condition, watcher},
};
use serde::{Serialize, de::DeserializeOwned};
use serde_json::{Value, json};
use tokio::time::timeout;

use crate::{AFTER, BEFORE, CLIENTS, GROUP, KIND, VERSION, namespace, placement, witness::Witness};

/// How long the hub may go without any placement changing.
const PATIENCE: Duration = Duration::from_secs(300);

pub async fn run(options: Options, names: &[String]) -> Result<()> {
    let fleet = Fleet::start(options).await?;
    let hub = placements(fleet.hub().client());
    let began = Instant::now();
    apply_each(&Api::<Namespace>::all(fleet.hub().client()), names, namespace).await?;
    apply_each(&hub, names, |name| placement(name, BEFORE)).await?;
    let mut changes = Box::pin(watcher(hub.clone(), watcher::Config::default()).map_err(anyhow::Error::from));
    until_available(&mut changes, names, 1, |_| Ok(())).await?;
    println!("hub:  first delivery {:.2?}", began.elapsed());

    let status = hub.get(&names[0]).await?.data["status"].take();
    let floor = edit(&stand_in(fleet.members()[1].client(), names, &status).await?, names).await?;

    let witness = Witness::start(&fleet, names).await?;
    let began = Instant::now();
    let (written, ()) = tokio::try_join!(edit(&hub, names), until_available(&mut changes, names, 2, is_scheduled))?;
    let absorbed = began.elapsed();
    println!(
        "hub:  edits written in {written:.2?}, absorbed in {absorbed:.2?}: {:.2} times the {floor:.2?} that they take alone",
        absorbed.div_duration_f64(floor)
    );
    witness.finish().await
}

fn placements(client: Client) -> Api<DynamicObject> {
    Api::all_with(client, &ApiResource::from_gvk(&GroupVersionKind::gvk(GROUP, VERSION, KIND)))
}

fn params() -> PatchParams {
    PatchParams::apply("incident")
}

async fn each(names: &[String], request: impl AsyncFn(&str) -> Result<()>) -> Result<()> {
    stream::iter(names).map(Ok).try_for_each_concurrent(CLIENTS, |name| request(name)).await
}

async fn apply_each<K>(api: &Api<K>, names: &[String], object: impl Fn(&str) -> Value) -> Result<()>
where
    K: Clone + DeserializeOwned + Serialize + std::fmt::Debug,
{
    each(names, async |name| Ok(api.patch(name, &params(), &Patch::Apply(object(name))).await.map(drop)?)).await
}

async fn edit(api: &Api<DynamicObject>, names: &[String]) -> Result<Duration> {
    let began = Instant::now();
    apply_each(api, names, |name| placement(name, AFTER)).await?;
    Ok(began.elapsed())
}

/// Gives another API server the placements, each with a status, so that an edit costs there what it costs on the hub.
async fn stand_in(client: Client, names: &[String], status: &Value) -> Result<Api<DynamicObject>> {
    let definition = berth_dialects::definitions().into_iter().find(|it| it["spec"]["names"]["kind"] == KIND);
    let definition = definition.context("the kind has no definition")?;
    let name = definition["metadata"]["name"].as_str().unwrap_or_default();
    let definitions = Api::<CustomResourceDefinition>::all(client.clone());
    definitions.patch(name, &params(), &Patch::Apply(&definition)).await?;
    timeout(PATIENCE, await_condition(definitions, name, is_crd_established())).await??;

    let api = placements(client);
    apply_each(&api, names, |name| placement(name, BEFORE)).await?;
    let patch = Patch::Merge(json!({"status": status}));
    each(names, async |name| Ok(api.patch_status(name, &PatchParams::default(), &patch).await.map(drop)?)).await?;
    Ok(api)
}

fn condition<'a>(object: &'a DynamicObject, suffix: &str) -> &'a Value {
    let mut conditions = object.data["status"]["conditions"].as_array().into_iter().flatten();
    conditions.find(|it| it["type"] == format!("{KIND}{suffix}")).unwrap_or_default()
}

fn is_scheduled(object: &DynamicObject) -> Result<()> {
    let scheduled = condition(object, "Scheduled");
    ensure!(scheduled["status"] == "True", "Scheduled is {scheduled} on the hub's {}", object.name_any());
    Ok(())
}

async fn until_available(
    changes: &mut (impl Stream<Item = Result<watcher::Event<DynamicObject>>> + Unpin),
    names: &[String],
    generation: i64,
    check: impl Fn(&DynamicObject) -> Result<()>,
) -> Result<()> {
    let mut pending: HashSet<_> = names.iter().collect();
    while !pending.is_empty() {
        let Ok(Some(change)) = timeout(PATIENCE, changes.next()).await else {
            bail!("{} placements did not become available at generation {generation}", pending.len());
        };
        if let watcher::Event::Apply(object) | watcher::Event::InitApply(object) = change? {
            check(&object)?;
            let available = condition(&object, "Available");
            if available["status"] == "True" && available["observedGeneration"] == generation {
                pending.remove(&object.name_any());
            }
        }
    }
    Ok(())
}
