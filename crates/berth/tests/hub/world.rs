//! A hub, Berth and usually one bare member, and ways to look at each.

use std::{
    sync::atomic::{AtomicU32, Ordering},
    time::{Duration, Instant},
};

use anyhow::{Result, anyhow, ensure};
use berth_model::{ObjectKey, split_api_version};
use berth_proto::{Connection, v1};
use berth_sandbox::{Fleet, Options};
use kube::{
    api::{ApiResource, DeleteParams, DynamicObject, GetParams, GroupVersionKind, ListParams, Patch, PatchParams},
    core::{Request, Resource},
};
use serde_json::{Value, json};

use crate::manifests::{config_map, namespace, object, placement};

const PATIENCE: Duration = Duration::from_secs(90);

/// Repeats `check` until it passes, and panics with its last error if it never does.
pub async fn eventually<T>(what: &str, check: impl AsyncFn() -> Result<T>) -> T {
    let began = Instant::now();
    loop {
        match check().await {
            Ok(value) => return value,
            Err(error) => assert!(began.elapsed() < PATIENCE, "gave up waiting until {what}: {error:#}"),
        }
        tokio::time::sleep(Duration::from_millis(100)).await;
    }
}

/// A size that the environment may raise.
pub fn setting(name: &str, default: usize) -> usize {
    std::env::var(name).map_or(default, |text| text.parse().unwrap())
}

fn key_of(manifest: &Value) -> ObjectKey {
    let text = |pointer| manifest.pointer(pointer).and_then(Value::as_str).unwrap_or_default();
    let (group, _) = split_api_version(text("/apiVersion"));
    ObjectKey::new(group, text("/kind"), text("/metadata/namespace"), text("/metadata/name"))
}

/// An API server. Objects are named by any manifest of theirs.
pub struct Server(pub kube::Client);

impl Server {
    fn locate(manifest: &Value) -> (Request, ObjectKey) {
        let key = key_of(manifest);
        let (_, version) = split_api_version(manifest["apiVersion"].as_str().unwrap());
        let resource = ApiResource::from_gvk(&GroupVersionKind::gvk(&key.group, version, &key.kind));
        let namespace = Some(&*key.namespace).filter(|namespace| !namespace.is_empty());
        (Request::new(DynamicObject::url_path(&resource, namespace)), key)
    }

    /// Waits for the kind to be served, if need be.
    pub async fn apply(&self, manifest: &Value) -> Value {
        let (collection, key) = Self::locate(manifest);
        eventually(&format!("{key} can be applied"), async || {
            let request = collection.patch(&key.name, &PatchParams::apply("test").force(), &Patch::Apply(manifest))?;
            match self.0.request(request).await {
                Err(kube::Error::Api(status)) if matches!(status.code, 400 | 422) => {
                    panic!("{key}: {}", status.message)
                }
                answer => Ok(answer?),
            }
        })
        .await
    }

    pub async fn apply_all(&self, manifests: &[&Value]) {
        for manifest in manifests {
            self.apply(manifest).await;
        }
    }

    pub async fn merge_status(&self, manifest: &Value, status: Value) {
        let (collection, key) = Self::locate(manifest);
        let params = PatchParams { field_manager: Some("kube-controller-manager".into()), ..PatchParams::default() };
        let request =
            collection.patch_subresource("status", &key.name, &params, &Patch::Merge(json!({"status": status})));
        self.0.request_text(request.unwrap()).await.unwrap();
    }

    pub async fn delete(&self, manifest: &Value) {
        let (collection, key) = Self::locate(manifest);
        self.0.request_text(collection.delete(&key.name, &DeleteParams::default()).unwrap()).await.unwrap();
    }

    /// Null if there is no such object.
    pub async fn get(&self, manifest: &Value) -> Result<Value> {
        let (collection, key) = Self::locate(manifest);
        match self.0.request(collection.get(&key.name, &GetParams::default())?).await {
            Err(kube::Error::Api(status)) if status.code == 404 => Ok(Value::Null),
            answer => Ok(answer?),
        }
    }

    pub async fn until(&self, manifest: &Value, what: &str, holds: impl Fn(&Value) -> bool) -> Value {
        eventually(&format!("{} {what}", key_of(manifest)), async || {
            let live = self.get(manifest).await?;
            if holds(&live) { Ok(live) } else { Err(anyhow!("it is {live}")) }
        })
        .await
    }

    pub async fn until_present(&self, manifest: &Value) -> Value {
        self.until(manifest, "exists", |live| !live.is_null()).await
    }

    pub async fn until_gone(&self, manifest: &Value) {
        self.until(manifest, "is gone", Value::is_null).await;
    }

    /// Asserts that each of these, as they were once read, is still the same object and has not been written.
    pub async fn assert_untouched(&self, objects: &[&Value]) {
        for before in objects {
            assert_eq!(&self.get(before).await.unwrap(), *before);
        }
    }

    /// Waits for there to be Warning Events about the object, and gives them.
    pub async fn warnings_of(&self, manifest: &Value) -> Vec<Value> {
        let key = key_of(manifest);
        let (events, _) = Self::locate(&object("v1", "Event", &key.namespace, "", json!({})));
        let about = ListParams::default()
            .fields(&format!("type=Warning,involvedObject.kind={},involvedObject.name={}", key.kind, key.name));
        eventually(&format!("{key} has an event"), async || {
            let list: Value = self.0.request(events.list(&about)?).await?;
            list["items"].as_array().filter(|items| !items.is_empty()).cloned().ok_or_else(|| anyhow!("it has none"))
        })
        .await
    }
}

pub struct World {
    pub fleet: Fleet,
    pub hub: Server,
    pub member: Server,
    pub api: Connection,
    flushes: AtomicU32,
}

impl World {
    pub async fn start() -> Self {
        Self::start_with(1, true).await
    }

    pub async fn start_with(members: usize, bare: bool) -> Self {
        let options = Options { members, bare, ..Options::new(env!("CARGO_BIN_EXE_berth")) };
        let fleet = Fleet::start(options).await.unwrap();
        let api = fleet.admin();
        let (hub, member) = (Server(fleet.hub().client()), Server(fleet.member("member-1").client()));
        let world = Self { fleet, hub, member, api: api.unwrap(), flushes: AtomicU32::new(0) };
        world.prepare_flush().await;
        world
    }

    pub fn members(&self) -> Vec<Server> {
        self.fleet.members().iter().map(|member| Server(member.client())).collect()
    }

    pub async fn prepare_flush(&self) {
        self.hub.apply_all(&[&namespace("flush"), &placement("flush", "v1", "ConfigMap")]).await;
    }

    /// Sends a new object from the hub to the member, so that what was going to happen before it has happened.
    pub async fn flush(&self) {
        let probe = config_map("flush", &format!("flush-{}", self.flushes.fetch_add(1, Ordering::Relaxed)), "");
        self.hub.apply(&probe).await;
        self.member.until_present(&probe).await;
    }

    /// What Berth has stored of an object.
    pub async fn stored(&self, manifest: &Value) -> Result<Option<v1::Object>> {
        match self.api.berth().get(v1::GetRequest { key: Some((&key_of(manifest)).into()) }).await {
            Err(status) if status.code() == tonic::Code::NotFound => Ok(None),
            answer => Ok(answer?.into_inner().object),
        }
    }

    pub async fn until_stored(&self, manifest: &Value, what: &str, holds: impl Fn(Option<&v1::Object>) -> bool) {
        eventually(&format!("in Berth, {} {what}", key_of(manifest)), async || {
            let stored = self.stored(manifest).await?;
            ensure!(holds(stored.as_ref()), "it is {stored:?}");
            Ok(())
        })
        .await;
    }

    pub async fn until_forgotten(&self, manifest: &Value) {
        self.until_stored(manifest, "is deleted", |stored| stored.is_none()).await;
    }

    /// Plays the member's Deployment controller, and waits for the hub to show the result. Gives the copy.
    pub async fn make_ready(&self, deployment: &Value) -> Value {
        let replicas = &deployment["spec"]["replicas"];
        let copy = self.member.until(deployment, "is scaled", |copy| copy["spec"]["replicas"] == *replicas).await;
        let mut status = json!({"observedGeneration": copy["metadata"]["generation"]});
        for counter in ["replicas", "updatedReplicas", "readyReplicas", "availableReplicas"] {
            status[counter] = replicas.clone();
        }
        status["conditions"] = json!([{"type": "Available", "status": "True", "reason": "MinimumReplicasAvailable"}]);
        self.member.merge_status(deployment, status).await;
        let ready = |live: &Value| {
            live["status"]["readyReplicas"] == *replicas
                && live["status"]["observedGeneration"] == live["metadata"]["generation"]
        };
        self.hub.until(deployment, "is ready", ready).await;
        self.member.until_present(deployment).await
    }
}
