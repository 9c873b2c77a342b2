//! What the scheduler is told: each cluster's state and each binding's health.

use std::sync::Arc;

use berth_model::{BindingHealth, ClusterState};
use berth_proto::v1;
use berth_service::{Board, Outlet};
use berth_store::feeds::Seen;
use tokio::sync::watch;
use tonic::Status;

const ENTRIES_A_MESSAGE: usize = 1000;

#[derive(Clone, PartialEq)]
pub enum News {
    Cluster(Box<ClusterState>),
    Binding(BindingHealth),
}

#[derive(Default)]
pub struct Health {
    pub board: Arc<Board<Seen, News>>,
    /// Everything has been read from Postgres once, so a snapshot is whole.
    pub loaded: watch::Sender<bool>,
}

pub fn json(value: &impl serde::Serialize) -> Vec<u8> {
    serde_json::to_vec(value).expect("the model's types have string keys")
}

impl Health {
    pub async fn send(self: Arc<Self>, outlet: Outlet<v1::HealthResponse>) -> Result<(), Status> {
        let _ = self.loaded.subscribe().wait_for(|&loaded| loaded).await;
        let (mut subscription, mut synced) = (self.board.subscribe(), false);
        loop {
            let mut message = v1::HealthResponse::default();
            let mut changes = subscription.next().await?;
            // Clusters go together and first, so that a fleet that falls silent at once is seen to.
            changes.sort_by_key(|(seen, _)| seen.workload.is_some());
            for (Seen { cluster, workload }, news) in changes {
                let (state, health) = match news {
                    Some(News::Cluster(state)) => (json(&state), None),
                    Some(News::Binding(health)) => (Vec::new(), Some(health)),
                    None => (Vec::new(), None),
                };
                match workload {
                    Some(workload) => message.bindings.push(v1::BindingHealth::new(&workload, &cluster, health)),
                    None => message.clusters.push(v1::ClusterHealth { cluster: cluster.into(), state }),
                }
                if message.bindings.len() == ENTRIES_A_MESSAGE {
                    outlet.send(std::mem::take(&mut message)).await?;
                }
            }
            outlet.send(v1::HealthResponse { synced: !std::mem::replace(&mut synced, true), ..message }).await?;
        }
    }
}
