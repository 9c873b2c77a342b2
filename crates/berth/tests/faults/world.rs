//! The fleet under test, and the ways to write to it.

use std::{
    collections::HashMap,
    fmt::Display,
    sync::{Arc, Mutex, MutexGuard},
    time::{Duration, Instant},
};

use anyhow::Result;
use berth_model::split_api_version;
use berth_proto::{Connection, v1};
use berth_sandbox::{Fleet, Links, Options};
use futures::future::join_all;
use itertools::{Itertools, iproduct};
use kube::{
    Api,
    api::{ApiResource, DynamicObject, GroupVersionKind, Patch, PatchParams},
};
use serde_json::{Value, json};
use tokio::{
    sync::{OwnedMutexGuard, RwLock, RwLockWriteGuard},
    task::JoinSet,
    time::{sleep, timeout},
};

use crate::{
    app::{App, COPIED, NAMESPACES, Source, key_of},
    history::History,
    witness,
};

pub const MEMBERS: [&str; 3] = ["member-1", "member-2", "member-3"];
pub const SERVICES: [&str; 5] = ["api", "scheduler", "status-aggregator", "binding-sync", "bridge"];
/// For anything to happen that must. It only has to tell slow from never.
const PATIENCE: Duration = Duration::from_secs(240);
const NOTE_EVERY: Duration = Duration::from_secs(30);
const CALL_PATIENCE: Duration = Duration::from_secs(20);
/// Longer than Berth's periodic renewals, probes and reports are apart.
const QUIET: Duration = Duration::from_secs(5);

pub fn replicas_of(service: &str) -> [String; 2] {
    [service.into(), format!("{service}-2")]
}

pub fn resource(api_version: &str, kind: &str) -> ApiResource {
    let (group, version) = split_api_version(api_version);
    ApiResource::from_gvk(&GroupVersionKind::gvk(group, version, kind))
}

pub struct Acknowledged {
    /// How many earlier attempts may still be on their way.
    pub abandoned: u32,
}

pub struct World {
    _witnesses: JoinSet<()>,
    pub fleet: Fleet,
    pub links: Links,
    pub api: Connection,
    history: Arc<Mutex<History>>,
    turns: Mutex<HashMap<String, Arc<tokio::sync::Mutex<()>>>>,
    /// Taken for writing while the hub is replaced, so that no app's objects are split between two hubs.
    hub_open: RwLock<()>,
    began: Instant,
}

impl World {
    pub async fn start() -> Self {
        let (links, berth) = (Links::default(), env!("CARGO_BIN_EXE_berth"));
        let options = Options {
            members: MEMBERS.len(),
            bare: true,
            replicas: 2,
            detour: links.detour(|_, _| true),
            ..Options::new(berth)
        };
        let fleet = Fleet::start(options).await.unwrap();
        let api = fleet.admin();
        let history = Arc::<Mutex<History>>::default();
        let watch = |(member, kind)| witness::watch(fleet.member(member).client(), member, kind, history.clone());
        let _witnesses = iproduct!(MEMBERS, COPIED).map(watch).collect();
        let (turns, hub_open) = Default::default();
        let world =
            Self { _witnesses, fleet, links, api: api.unwrap(), history, turns, hub_open, began: Instant::now() };
        world.create_namespaces().await;
        world
    }

    pub fn history(&self) -> MutexGuard<'_, History> {
        self.history.lock().unwrap()
    }

    /// With the time of day, as the services' logs have it.
    pub fn note(&self, what: impl Display) {
        let now = jiff::Timestamp::now().strftime("%T%.3f");
        println!("{now} {:>6.1}s {what}", self.began.elapsed().as_secs_f32());
    }

    pub async fn turn(&self, target: String) -> OwnedMutexGuard<()> {
        let turn = self.turns.lock().unwrap().entry(target).or_default().clone();
        turn.lock_owned().await
    }

    pub async fn close_hub(&self) -> RwLockWriteGuard<'_, ()> {
        self.hub_open.write().await
    }

    /// Repeats `attempt` until it succeeds. Fails the test if it never does, or as soon as the checker objects.
    pub async fn insist<T>(&self, what: &str, mut attempt: impl AsyncFnMut() -> Result<T>) -> T {
        let (began, mut next_note) = (Instant::now(), NOTE_EVERY);
        loop {
            let outcome = attempt().await;
            self.assert_no_violation();
            match outcome {
                Ok(value) => return value,
                Err(error) if began.elapsed() > PATIENCE => panic!("gave up waiting to {what}: {error:#}"),
                Err(error) if began.elapsed() > next_note => {
                    self.note(format_args!("still waiting to {what}: {error:#}"));
                    next_note += NOTE_EVERY;
                }
                Err(_) => {}
            }
            sleep(Duration::from_millis(200)).await;
        }
    }

    fn assert_no_violation(&self) {
        let violations = self.history().violations.join("\n");
        if !violations.is_empty() {
            self.note("the checker objects");
            panic!("{violations}");
        }
    }

    /// Makes `app` the intent, and returns once that is acknowledged.
    pub async fn write(&self, app: &App) -> Acknowledged {
        let _open = if app.source == Source::Hub { Some(self.hub_open.read().await) } else { None };
        self.history().asked(app);
        let mut abandoned = 0;
        let attempt = async || {
            let sent = match app.source {
                Source::Api => call(self.write_to_api(app)).await,
                Source::Hub => call(self.write_to_hub(app)).await,
            };
            // A status that the API sent itself has no source, and means that the call has ended.
            let is_answer =
                |error: &anyhow::Error| error.downcast_ref::<tonic::Status>().is_some() && error.chain().count() == 1;
            abandoned += u32::from(sent.as_ref().is_err_and(|error| app.source == Source::Api && !is_answer(error)));
            sent
        };
        self.insist(&format!("write {app:?}"), attempt).await;
        self.history().totals.edits += 1;
        Acknowledged { abandoned }
    }

    async fn write_to_api(&self, app: &App) -> Result<(), tonic::Status> {
        if app.is_deleted() {
            let request = v1::DeleteRequest { keys: app.keys().into(), ignore_not_found: true };
            return self.api.berth().delete(request).await.map(drop);
        }
        let text = app.manifests().iter().join("\n---\n");
        let files = vec![v1::File::text("app.yaml", text)];
        self.api.berth().apply(v1::ApplyRequest { files, ..Default::default() }).await.map(drop)
    }

    async fn write_to_hub(&self, app: &App) -> kube::Result<()> {
        let manifests = app.manifests();
        if !app.is_deleted() {
            return self.apply_on_hub(&manifests).await;
        }
        for manifest in manifests.iter().rev() {
            match self.on_hub(manifest).delete(&app.name, &Default::default()).await {
                Err(kube::Error::Api(status)) if status.code == 404 => {}
                outcome => drop(outcome?),
            }
        }
        Ok(())
    }

    pub async fn apply_on_hub(&self, manifests: &[Value]) -> kube::Result<()> {
        for manifest in manifests {
            let (name, params) = (key_of(manifest).name, PatchParams::apply("test").force());
            self.on_hub(manifest).patch(&name, &params, &Patch::Apply(manifest)).await?;
        }
        Ok(())
    }

    fn on_hub(&self, manifest: &Value) -> Api<DynamicObject> {
        let (key, client) = (key_of(manifest), self.fleet.hub().client());
        let resource = resource(manifest["apiVersion"].as_str().unwrap(), &key.kind);
        match &*key.namespace {
            "" => Api::all_with(client, &resource),
            namespace => Api::namespaced_with(client, namespace, &resource),
        }
    }

    pub async fn create_namespaces(&self) {
        let namespaces =
            NAMESPACES.map(|name| json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}}));
        self.insist("create namespaces", async || call(self.apply_on_hub(&namespaces)).await).await;
    }

    pub async fn assert_that_writes_stop(&self) {
        let versions = async || {
            let list = async |(member, (api_version, kind))| {
                let copies =
                    Api::<DynamicObject>::all_with(self.fleet.member(member).client(), &resource(api_version, kind));
                let copies = copies.list(&Default::default()).await.unwrap().into_iter().map(|copy| copy.metadata);
                copies.map(|copy| (copy.name, copy.resource_version)).collect_vec()
            };
            join_all(iproduct!(MEMBERS, COPIED).map(list)).await
        };
        let before = versions().await;
        sleep(QUIET).await;
        assert_eq!(versions().await, before, "a member was written to with nothing to change");
        self.assert_no_violation();
    }
}

/// Gives a call a deadline.
pub async fn call<T, E: Into<anyhow::Error>>(call: impl Future<Output = Result<T, E>>) -> Result<T> {
    timeout(CALL_PATIENCE, call).await?.map_err(Into::into)
}
