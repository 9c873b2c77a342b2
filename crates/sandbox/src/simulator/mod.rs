//! Simulated clusters, for loading the real services with a fleet that one machine could not run.
//!
//! Each is a pull agent with a token and a connection of its own, so they can stand beside real members.

mod agent;
mod member;

use std::collections::BTreeMap;

use anyhow::Result;
use backon::{ExponentialBuilder, Retryable};
use berth_proto::{Connection, v1};
use futures::{StreamExt, TryStreamExt, stream};
use serde_json::{Value, json};
use tokio_util::task::AbortOnDropHandle;

use self::member::{Member, Writes};
use crate::{Fleet, fleet::membership::PROFILES};

const WORKLOADS_A_NAMESPACE: usize = 100;
const OBJECTS_AN_APPLY: usize = 10_000;
const JOINS_AT_ONCE: usize = 32;
const PATIENCE_MILLIS: u32 = 600_000;

/// Clusters named `sim-0001` and up, which stop on drop. Each takes its bindings and reports every copy ready, unless
/// its image has the tag `never-ready`.
///
/// They have the labels and regions of the real members in turn, and are numbered into cells by the label `cell`.
pub struct Simulator {
    admin: Connection,
    cells: usize,
    writes: Writes,
    agents: BTreeMap<String, AbortOnDropHandle<()>>,
}

impl Simulator {
    /// Joins the clusters, and returns once Berth calls each ready.
    pub async fn start(fleet: &Fleet, clusters: usize, clusters_a_cell: usize) -> Result<Self> {
        let ca = fleet.ca()?;
        let connect = |token: &str| Connection::of_agent(fleet.api_url(), ca.as_bytes(), token);
        let admin = connect(&fleet.admin_token()?)?;
        // The token comes first, or binding-sync would take the cluster for one of its own.
        let enrol = async |name: String| {
            let role = v1::TokenRole::Agent.into();
            let request = v1::CreateTokenRequest { name: name.clone(), role, subject: name.clone(), ..<_>::default() };
            let token = admin.access().create_token(request).await?.into_inner().secret;
            anyhow::Ok((name, connect(&token)?))
        };
        let enrolled = stream::iter((0..clusters).map(name)).map(|name| enrol(name)).buffered(JOINS_AT_ONCE);
        let enrolled: Vec<_> = enrolled.try_collect().await?;

        let cells = clusters.div_ceil(clusters_a_cell).max(1);
        let mut simulator = Self { admin: admin.clone(), cells, writes: Writes::default(), agents: BTreeMap::new() };
        let keys = simulator.apply(&Vec::from_iter((0..clusters).map(|it| cluster(it, it / clusters_a_cell)))).await?;
        for (name, connection) in enrolled {
            let agent = agent::run(name.clone(), connection, Member::new(simulator.writes.clone()));
            simulator.agents.insert(name, AbortOnDropHandle::new(tokio::spawn(agent)));
        }
        simulator.until_ready(keys).await?;
        Ok(simulator)
    }

    /// How many copies have been created or changed, in namespaces of this name or of this name, a dash and more.
    pub fn writes(&self, family: &str) -> usize {
        self.writes.lock().get(family).copied().unwrap_or(0)
    }

    /// The cluster stops answering, for good.
    pub fn silence(&mut self, name: &str) {
        self.agents.remove(name);
    }

    /// Deployments `app-0` and up, a hundred to each of the namespaces `team-0` and up. Each namespace has a placement,
    /// which divides eight replicas among the clusters of one cell.
    pub fn workloads(&self, count: usize, image: &str) -> Vec<Value> {
        let namespace = |number: usize| format!("team-{}", number / WORKLOADS_A_NAMESPACE);
        let placements = (0..count).step_by(WORKLOADS_A_NAMESPACE).map(|first| {
            let cell = (first / WORKLOADS_A_NAMESPACE % self.cells).to_string();
            json!({
                "apiVersion": "berth.dev/v1alpha1",
                "kind": "Placement",
                "metadata": {"name": "apps", "namespace": namespace(first)},
                "spec": {
                    "select": [{"kind": "Deployment"}],
                    "clusters": [{"labels": {"cell": cell}}],
                    "replicas": {"weighted": []},
                },
            })
        });
        let deployments = (0..count).map(|number| {
            let name = format!("app-{number}");
            let container = json!({"name": "app", "image": image, "resources": {"requests": {"cpu": "100m"}}});
            json!({
                "apiVersion": "apps/v1",
                "kind": "Deployment",
                "metadata": {"name": name, "namespace": namespace(number)},
                "spec": {
                    "replicas": 8,
                    "selector": {"matchLabels": {"app": name}},
                    "template": {"metadata": {"labels": {"app": name}}, "spec": {"containers": [container]}},
                },
            })
        });
        placements.chain(deployments).collect()
    }

    /// The request that applies these manifests.
    pub fn applying(manifests: &[Value]) -> v1::ApplyRequest {
        let text = Vec::from_iter(manifests.iter().map(Value::to_string)).join("\n---\n");
        let file = v1::File::text("simulated.yaml", text);
        v1::ApplyRequest { files: vec![file], ..Default::default() }
    }

    /// Applies any number of manifests, and gives their keys.
    pub async fn apply(&self, manifests: &[Value]) -> Result<Vec<v1::Key>> {
        Self::apply_all(&self.admin, manifests).await
    }

    pub async fn apply_all(admin: &Connection, manifests: &[Value]) -> Result<Vec<v1::Key>> {
        let mut keys = Vec::new();
        for some in manifests.chunks(OBJECTS_AN_APPLY) {
            let applied = admin.berth().apply(Self::applying(some)).await?.into_inner().objects;
            keys.extend(applied.into_iter().filter_map(|object| object.key));
        }
        Ok(keys)
    }

    pub async fn until_ready(&self, keys: Vec<v1::Key>) -> Result<()> {
        let request = v1::WaitRequest { keys, until: None, timeout_millis: PATIENCE_MILLIS };
        let wait = || async { self.admin.berth().wait(request.clone()).await };
        // Under the very load that this is for, the API may briefly lose Postgres.
        wait.retry(ExponentialBuilder::new()).when(|status| status.code() == tonic::Code::Unavailable).await?;
        Ok(())
    }
}

fn name(index: usize) -> String {
    format!("sim-{:04}", index + 1)
}

fn cluster(index: usize, cell: usize) -> Value {
    let profile = PROFILES[index % PROFILES.len()];
    let labels = json!({"env": profile.env, "cell": cell.to_string()});
    json!({
        "apiVersion": "berth.dev/v1alpha1",
        "kind": "Cluster",
        "metadata": {"name": name(index), "labels": labels},
        "spec": {"provider": profile.provider, "region": profile.region},
    })
}
