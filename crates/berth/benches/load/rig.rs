//! A fleet, and the ways into it.

use std::time::{Duration, Instant};

use anyhow::{Result, anyhow, ensure};
use berth_proto::{Connection, v1};
use berth_sandbox::{Cluster, Fleet, Options, Simulator};
use futures::{StreamExt, TryStreamExt, stream};
use kube::api::{Api, ApiResource, DynamicObject, GroupVersionKind, Patch, PatchParams};
use serde_json::Value;
use tower::ServiceExt;

use crate::manifests::{key, text};

/// How many requests an API server has in flight at a time.
const CLIENTS: usize = 16;
const PATIENCE: Duration = Duration::from_secs(900);
const KEYS_A_WAIT: usize = 1000;

pub struct Rig {
    pub admin: Connection,
    cookie: String,
    pub fleet: Fleet,
}

#[derive(Clone, Copy, Debug, PartialEq, clap::ValueEnum)]
pub enum Way {
    Grpc,
    Hub,
}

impl Rig {
    pub async fn start(members: usize, hub: bool, replicas: usize) -> Result<Self> {
        let options = Options { members, hub, replicas, bare: true, ..Options::new(env!("CARGO_BIN_EXE_berth")) };
        let fleet = Fleet::start(options).await?;
        let admin = fleet.admin()?;
        let session = admin.sessions().sign_in(v1::SignInRequest::default()).await?.into_inner();
        Ok(Self { admin, cookie: format!("__Host-berth={}", session.secret), fleet })
    }

    pub async fn apply(&self, way: Way, manifests: &[Value]) -> Result<()> {
        match way {
            Way::Grpc => Simulator::apply_all(&self.admin, manifests).await.map(drop),
            Way::Hub => write_all(manifests.iter().map(|manifest| (self.fleet.hub(), manifest))).await,
        }
    }

    /// Returns once Berth has all of these objects, and calls them ready.
    pub async fn ready(&self, manifests: &[Value]) -> Result<()> {
        for some in manifests.chunks(KEYS_A_WAIT) {
            let keys = some.iter().map(key).collect();
            let request = v1::WaitRequest { keys, until: None, timeout_millis: PATIENCE.as_millis() as u32 };
            until(Duration::from_millis(100), async || match self.admin.berth().wait(request.clone()).await {
                Err(status) if matches!(status.code(), tonic::Code::NotFound | tonic::Code::Unavailable) => Ok(false),
                answer => Ok(answer.map(|_| true)?),
            })
            .await?;
        }
        Ok(())
    }

    /// Reads a page of the dashboard to its last byte, and checks that it has some text.
    pub async fn page(&self, address: &str, wanted: &str) -> Result<()> {
        let request = http::Request::get(address).header("cookie", &self.cookie).body(tonic::body::Body::empty())?;
        let response = self.admin.transport().oneshot(request).await.map_err(|error| anyhow!(error))?;
        let page = axum::body::to_bytes(axum::body::Body::new(response.into_body()), usize::MAX).await?;
        ensure!(String::from_utf8_lossy(&page).contains(wanted), "{address} lacks {wanted:?}");
        Ok(())
    }
}

/// The collection that an object belongs in.
pub fn collection(cluster: &Cluster, manifest: &Value) -> Api<DynamicObject> {
    let (key, version) = (key(manifest), text(manifest, "/apiVersion").rsplit('/').next().unwrap_or_default());
    let resource = ApiResource::from_gvk(&GroupVersionKind::gvk(&key.group, version, &key.kind));
    match key.namespace.as_str() {
        "" => Api::all_with(cluster.client(), &resource),
        namespace => Api::namespaced_with(cluster.client(), namespace, &resource),
    }
}

/// Applies each object to its API server, waiting for a namespace or definition that is just ahead of it.
pub async fn write_all(writes: impl Iterator<Item = (&Cluster, &Value)>) -> Result<()> {
    let write = async |(cluster, manifest): (&Cluster, &Value)| {
        let (api, params) = (collection(cluster, manifest), PatchParams::apply("bench").force());
        until(Duration::from_millis(50), async || {
            match api.patch(text(manifest, "/metadata/name"), &params, &Patch::Apply(manifest)).await {
                Err(kube::Error::Api(status)) if status.code == 404 => Ok(false),
                answer => Ok(answer.map(|_| true)?),
            }
        })
        .await
    };
    stream::iter(writes).map(Ok).try_for_each_concurrent(CLIENTS, write).await
}

pub async fn until(pause: Duration, mut holds: impl AsyncFnMut() -> Result<bool>) -> Result<()> {
    let began = Instant::now();
    while !holds().await? {
        ensure!(began.elapsed() < PATIENCE, "the work was not done in {PATIENCE:?}");
        tokio::time::sleep(pause).await;
    }
    Ok(())
}

pub async fn timed(work: impl Future<Output = Result<()>>) -> Result<Duration> {
    let began = Instant::now();
    work.await.map(|()| began.elapsed())
}

/// Of at least one time.
pub fn percentile(times: &mut [Duration], percent: usize) -> Duration {
    times.sort();
    times[(times.len() * percent / 100).min(times.len() - 1)]
}
