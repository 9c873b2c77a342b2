//! Pause and Resume.

use berth_model::{Fault, Scope};
use berth_proto::{
    refusal,
    v1::{self, pause_request::Scope as Given},
};
use tonic::Status;

use super::amend::{Order, switch};
use crate::{Api, read};

impl Api {
    pub(super) async fn set_paused(
        &self,
        order: &Order,
        request: v1::PauseRequest,
        paused: bool,
    ) -> Result<v1::Outcomes, Status> {
        let scopes = match request.scope {
            Some(Given::Fleet(_) | Given::Clusters(_)) if order.view.territory().is_some() => {
                return Err(Status::permission_denied("a tenant may pause and resume only its own workloads"));
            }
            Some(Given::Fleet(true)) => vec![Scope::Fleet],
            Some(Given::Clusters(given)) => {
                self.clusters_of(Some(given)).await?.into_iter().map(Scope::Cluster).collect()
            }
            Some(Given::Workloads(given)) => {
                let keys = read::keys_of(&given.keys)?;
                if keys.iter().any(berth_dialects::is_rule) {
                    self.prefer_planned().await?;
                }
                self.workloads_of(&order.view, &keys).await?.into_keys().map(Scope::Workload).collect()
            }
            _ => return Err(refusal(&[Fault::new("scope", "give workloads, clusters or the fleet")])),
        };
        self.amend_all(order, scopes, |operations| switch(&mut operations.paused, paused.then_some(&order.act))).await
    }
}
