//! What a person does after a round of faults: applies again what a restore lost, confirms what is held, and
//! deletes strays.

use std::sync::atomic::{AtomicU32, Ordering};

use anyhow::{Result, bail, ensure};
use berth_proto::v1::{self, wait_request::Until};
use futures::future::{join_all, try_join_all};
use itertools::{Itertools, iproduct};
use kube::{Api, api::DynamicObject};
use serde_json::json;

use crate::{
    app::{App, COPIED, NAMESPACES, Source},
    fault::Backups,
    world::{MEMBERS, SERVICES, World, call, replicas_of, resource},
};

const WAIT_MILLIS: u32 = 2000;

/// Returns once every member holds just what was last acknowledged, and Berth says so too.
pub async fn converge(world: &World, restored: &Backups) {
    world.fleet.ready().await.unwrap();
    if restored.database.is_some() || restored.hub.is_some() {
        // Old data gets its chance to win.
        world.insist("settle on what was restored", async || wait(world, Vec::new(), None).await).await;
    }
    if restored.hub.is_some() {
        let cluster = |name| json!({"apiVersion": "berth.dev/v1alpha1", "kind": "Cluster", "metadata": {"name": name}, "spec": {}});
        world.insist("register the members", async || call(world.apply_on_hub(&MEMBERS.map(cluster))).await).await;
    }
    let was_restored = |app: &&App| match app.source {
        Source::Api => restored.database.is_some(),
        Source::Hub => restored.hub.is_some(),
    };
    let apps = world.history().apps();
    join_all(apps.iter().filter(was_restored).map(|app| world.write(app))).await;

    let attempt = async || {
        let held = call(world.api.operator().list_held(v1::ListHeldRequest {})).await?.into_inner().held;
        if !held.is_empty() {
            release(world, &held, restored).await?;
            bail!("Berth holds {held:?}");
        }
        if restored.database.is_some() {
            remove_strays(world).await?;
        }
        let verdict = is_done(world).await;
        let differences = world.history().differences();
        ensure!(differences.is_empty(), "{}\nBerth says {verdict:?}", differences.join("\n"));
        verdict
    };
    world.insist("converge", attempt).await;
    world.history().converged();
    for name in SERVICES.into_iter().flat_map(replicas_of) {
        assert!(!world.fleet.process(&name).log().unwrap().contains("after a panic"), "{name} has panicked");
    }
}

async fn is_done(world: &World) -> Result<()> {
    let apps = world.history().apps();
    try_join_all(apps.iter().filter(|app| app.source == Source::Hub).map(|app| is_mirrored(world, app))).await?;
    let (deleted, live): (Vec<_>, Vec<_>) = apps.iter().partition(|app| app.is_deleted());
    wait(world, deleted.into_iter().map(App::workload).collect(), Some(Until::Deleted(true))).await?;
    wait(world, live.into_iter().map(App::workload).collect(), None).await
}

async fn wait(world: &World, keys: Vec<v1::Key>, until: Option<Until>) -> Result<()> {
    call(world.api.berth().wait(v1::WaitRequest { keys, until, timeout_millis: WAIT_MILLIS })).await.map(drop)
}

/// Whether Berth has the app as the hub has it.
async fn is_mirrored(world: &World, app: &App) -> Result<()> {
    for (key, manifest) in app.keys().into_iter().zip(app.manifests()) {
        let stored = async {
            match world.api.berth().get(v1::GetRequest { key: Some(key.clone()) }).await {
                Err(status) if status.code() == tonic::Code::NotFound => Ok(None),
                answer => answer.map(|answer| answer.into_inner().object),
            }
        };
        let stored = call(stored).await?.map(|object| serde_json::from_str(&object.manifest)).transpose()?;
        let gist = |manifest: &serde_json::Value| {
            let parts = ["/data", "/spec/template/metadata/annotations", "/spec/clusters", "/spec/replicas"];
            parts.map(|part| manifest.pointer(part).cloned())
        };
        let (stored, wanted) = (stored.as_ref().map(gist), (!app.is_deleted()).then(|| gist(&manifest)));
        ensure!(stored == wanted, "Berth has {stored:?} for {wanted:?} of {key:?}");
    }
    Ok(())
}

/// The hub's objects go first, so that no cluster is released to intent that is still behind.
async fn release(world: &World, held: &[v1::Held], restored: &Backups) -> Result<()> {
    let (objects, clusters): (Vec<_>, Vec<_>) = held.iter().partition(|held| held.reason == "NewerThanHub");
    for held in &clusters {
        assert!(held.reason == "NewerThanDatabase" && restored.database.is_some(), "held without cause: {held:?}");
    }
    let chosen = if objects.is_empty() {
        let apps = world.history().apps();
        try_join_all(apps.iter().filter(|app| app.source == Source::Hub).map(|app| is_mirrored(world, app))).await?;
        wait(world, Vec::new(), None).await?;
        // A held cluster stalls a rolling update, so the next in line may be released to the backup's content.
        world.history().allow_setbacks(|_| true);
        clusters
    } else {
        flush_hub(world).await;
        objects
    };
    let keys = chosen.iter().filter_map(|held| held.subject.clone()).collect_vec();
    world.note(format_args!("confirming {} held as {}", keys.len(), chosen[0].reason));
    world.history().totals.confirmed += keys.len() as u64;
    call(world.api.berth().confirm(v1::ConfirmRequest { keys })).await.map(drop)
}

/// Berth deletes no copy that a restored database never knew. It must report each, and then a person does.
async fn remove_strays(world: &World) -> Result<()> {
    let apps = world.history().apps();
    for member in MEMBERS {
        let cluster = call(world.fleet.berth(&["get", "cluster", member, "-o", "json"])).await?;
        let cluster: serde_json::Value = serde_json::from_str(&cluster)?;
        let strays = cluster["status"]["strays"].as_array().cloned().unwrap_or_default();
        for (app, (api_version, kind)) in iproduct!(&apps, COPIED) {
            if !app.members.contains(member)
                && strays.contains(&json!(format!("{kind} {}/{}", app.namespace, app.name)))
            {
                let (client, resource) = (world.fleet.member(member).client(), resource(api_version, kind));
                let copies = Api::<DynamicObject>::namespaced_with(client, app.namespace, &resource);
                call(copies.delete(&app.name, &Default::default())).await?;
                world.history().totals.strays += 1;
            }
        }
    }
    Ok(())
}

/// Sends a new app through the hub, so that the bridge has seen all that was written there before.
async fn flush_hub(world: &World) {
    static SENT: AtomicU32 = AtomicU32::new(0);
    let (name, members) = (format!("flush-{}", SENT.fetch_add(1, Ordering::Relaxed)), [MEMBERS[0]].into());
    let mut app = App { name, namespace: NAMESPACES[0], source: Source::Hub, version: 1, members, divided: false };
    for _ in ["create", "delete"] {
        world.write(&app).await;
        world.insist("hear from the hub", async || is_mirrored(world, &app).await).await;
        app.members.clear();
    }
}
