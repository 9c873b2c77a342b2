//! Pause and Resume.

use berth_model::{Fault, Scope};
use berth_proto::{
    refusal,
    v1::{self, pause_request::Scope as Given},
};
use berth_store::feeds::Statuses;
use itertools::Itertools;
use tonic::Status;

use super::{
    amend::{Order, switch},
    workloads::Named,
};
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
                let named = self.workloads_of(&order.view, &keys).await?;
                if paused {
                    self.refuse_dependencies(&named).await?;
                }
                named.into_keys().map(Scope::Workload).collect()
            }
            _ => return Err(refusal(&[Fault::new("scope", "give workloads, clusters or the fleet")])),
        };
        self.amend_all(order, scopes, |operations| switch(&mut operations.paused, paused.then_some(&order.act))).await
    }

    /// Copies that other workloads deliver would go on changing.
    async fn refuse_dependencies(&self, named: &Named) -> Result<(), Status> {
        let unplaced = named.iter().filter(|(_, workload)| workload.is_none()).map(|(id, _)| id.clone()).collect_vec();
        let statuses = self.store.get::<Statuses>(&unplaced).await?;
        let delivered = statuses.iter().filter(|row| row.value.as_ref().is_some_and(|it| !it.copies.is_empty()));
        let cause = "it travels with the workloads that need it, so pause those instead";
        let faults = delivered.map(|row| Fault::new("", cause).of(&row.key)).collect_vec();
        if faults.is_empty() { Ok(()) } else { Err(refusal(&faults)) }
    }
}
