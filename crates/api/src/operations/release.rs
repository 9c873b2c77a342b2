//! Release and Reclaim.

use berth_model::{Scope, Source};
use berth_proto::v1;
use berth_store::feeds::Intents;
use itertools::Itertools;
use tonic::Status;

use super::amend::{Order, switch};
use crate::{Api, read, record};

impl Api {
    pub(super) async fn release_workloads(
        &self,
        order: &Order,
        request: v1::ReleaseRequest,
    ) -> Result<v1::Outcomes, Status> {
        let keys = read::keys_of(&request.keys)?;
        self.require_planned().await?;
        let named = self.workloads_of(&order.view, &keys).await?;
        let scopes = named.keys().cloned().map(Scope::Workload).collect_vec();
        let releasing = self.amend(order, scopes, |scope, operations| match scope {
            // A dependency is such an object, and deleting it would remove its copies.
            Scope::Workload(id) if named[id].is_none() && operations.released.is_none() => {
                Err(Status::failed_precondition(format!("{id} is not placed as a workload")))
            }
            _ => {
                switch(&mut operations.released, Some(&order.act));
                Ok(String::new())
            }
        });
        let mut answer = releasing.await?;
        // The deletion must find the copies already let go.
        self.require_planned().await?;

        let ids = named.into_keys().collect_vec();
        let mut writer = self.store.begin().await?.lock::<Intents>().await?;
        let current = record::current(&mut writer, &ids).await?;
        let mut gone = Vec::new();
        for (id, outcome) in ids.into_iter().zip(&mut answer.outcomes) {
            if current.get(&id).is_some_and(|intent| intent.source == Source::Api) {
                (outcome.changed, outcome.detail) = (true, "and deleted from the intent".into());
                gone.push(record::Write::deletion(id));
            }
        }
        record::commit(writer, &order.act.by, &gone).await?;
        Ok(answer)
    }

    pub(super) async fn reclaim_workloads(
        &self,
        order: &Order,
        request: v1::ReleaseRequest,
    ) -> Result<v1::Outcomes, Status> {
        let named = self.workloads_of(&order.view, &read::keys_of(&request.keys)?).await?;
        // Without its release, a workload that is deleted would take its copies with it.
        for id in named.keys() {
            self.one::<Intents>(id).await?.ok_or_else(|| read::not_found(id))?;
        }
        self.amend_all(order, named.into_keys().map(Scope::Workload), |operations| {
            operations.reclaimed |= operations.released.take().is_some();
        })
        .await
    }
}
