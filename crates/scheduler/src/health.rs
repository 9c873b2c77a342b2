//! Following the status-aggregator's news of clusters and bindings.

use berth_model::{BindingHealth, ClusterName, ClusterState, WorkloadId};
use berth_proto::{Connection, key_of, parse_json, v1};
use berth_service::Backoff;
use tokio::sync::mpsc;
use tonic::Status;

pub enum Health {
    /// The first after a `Lost` is a whole snapshot.
    News(News),
    Lost,
}

#[derive(Default)]
pub struct News {
    pub clusters: Vec<(ClusterName, Option<ClusterState>)>,
    pub bindings: Vec<(WorkloadId, ClusterName, Option<BindingHealth>)>,
}

pub async fn follow(aggregator: Connection, engine: mpsc::Sender<Health>) {
    let mut backoff = Backoff::new();
    while !engine.is_closed() {
        if let Err(status) = relay(&aggregator, &engine, &mut backoff).await {
            tracing::warn!(cause = status.message(), "no news from the status-aggregator");
        }
        let _ = engine.send(Health::Lost).await;
        backoff.wait().await;
    }
}

async fn relay(aggregator: &Connection, engine: &mpsc::Sender<Health>, backoff: &mut Backoff) -> Result<(), Status> {
    let mut stream = aggregator.aggregator().health(v1::HealthRequest {}).await?.into_inner();
    let (mut news, mut synced) = (News::default(), false);
    while let Some(message) = stream.message().await? {
        for cluster in message.clusters {
            news.clusters.push((cluster.cluster.into(), parse_json("state", &cluster.state)?));
        }
        for binding in message.bindings {
            news.bindings.push((
                key_of(binding.workload.as_ref())?,
                binding.cluster.as_str().into(),
                binding.into_health(),
            ));
        }
        synced |= message.synced;
        if synced {
            backoff.reset();
            let _ = engine.send(Health::News(std::mem::take(&mut news))).await;
        }
    }
    Ok(())
}
