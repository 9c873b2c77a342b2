//! Creating what a dialect expects beside an object that came through this API. The bridge does so on the hub.

use std::{collections::HashSet, time::Duration};

use berth_dialects::admit::admit_from_hub;
use berth_model::{SmolStr, Source};
use berth_store::{
    Result,
    feeds::{Intents, Statuses},
};

use crate::{
    Api, kinds,
    record::{self, Draft, OWN_AUTHOR, Write},
};

/// Runs have companions too, but here `berth approve` takes the place of their approval requests.
const KIND: &str = "APIBinding";
/// Keeps a busy fleet from causing a read after every commit.
const PAUSE: Duration = Duration::from_millis(250);

impl Api {
    pub(crate) async fn create_companions(self) {
        let (mut statuses, mut served) = (self.store.follow::<Statuses>(None), HashSet::new());
        loop {
            statuses.changed().await;
            let pass = async {
                let head = self.store.head::<Statuses>().await?;
                self.serve_owners(&mut served).await.map(|()| head)
            };
            match pass.await {
                Ok(head) => statuses.advance(head),
                Err(error) => tracing::debug!(%error, "companions were not looked for"),
            }
            tokio::time::sleep(PAUSE).await;
        }
    }

    async fn serve_owners(&self, served: &mut HashSet<(SmolStr, i64)>) -> Result<()> {
        let mut present = HashSet::new();
        for kind in berth_dialects::rule_kinds().iter().filter(|kind| kind.kind == KIND) {
            for row in self.store.page::<Statuses>(&kinds::prefix(kind.group, kind.kind), "", usize::MAX).await? {
                let Some(status) = row.value.filter(|status| status.source == Source::Api) else { continue };
                let owner = (status.uid, status.generation);
                present.insert(owner.clone());
                if status.companions.is_empty() || served.contains(&owner) {
                    continue;
                }
                for manifest in status.companions {
                    match admit_from_hub(manifest) {
                        Ok(object) => self.create_once(&owner.0, object.into()).await?,
                        Err(refused) => {
                            tracing::error!(owner = %row.key, faults = ?refused.faults, "a companion is invalid")
                        }
                    }
                }
                served.insert(owner);
            }
        }
        served.retain(|owner| present.contains(owner));
        Ok(())
    }

    async fn create_once(&self, owner: &str, draft: Draft) -> Result<()> {
        let mut transaction = self.store.begin().await?;
        transaction.put_contents([draft.stored()]).await?;
        let mut writer = transaction.lock::<Intents>().await?;
        let first = writer.note_companion(owner, &draft.key).await?;
        let absent = writer.get(std::slice::from_ref(&draft.key)).await?.is_empty();
        let record = draft.record(None, Source::Api, None, OWN_AUTHOR);
        let write = (first && absent).then(|| Write::new(draft.key, None, Some(record)));
        record::commit(writer, OWN_AUTHOR, write.as_slice()).await
    }
}
