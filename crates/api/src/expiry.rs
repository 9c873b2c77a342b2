//! Deleting finished `Reschedule` requests that came through this API. The bridge does so on the hub.

use std::time::Duration;

use berth_model::{Condition, Intent, ObjectKey, Source, Truth, rules::Rule};
use berth_store::{
    Result,
    feeds::{Intents, Statuses},
};
use jiff::{SignedDuration, Timestamp};

use crate::{
    Api, kinds,
    record::{self, OWN_AUTHOR, Write},
};

const KINDS: [(&str, &str); 2] = [(berth_model::rules::GROUP, "Reschedule"), ("apps.karmada.io", "WorkloadRebalancer")];

impl Api {
    pub(crate) async fn expire(self) {
        loop {
            tokio::time::sleep(Duration::from_secs(5)).await;
            for (group, kind) in KINDS {
                if let Err(error) = self.expire_kind(&kinds::prefix(group, kind)).await {
                    tracing::debug!(%error, "finished requests were not looked for");
                }
            }
        }
    }

    async fn expire_kind(&self, prefix: &str) -> Result<()> {
        for row in self.store.page::<Intents>(prefix, "", usize::MAX).await? {
            let Some(intent) = row.value.filter(|intent| intent.source == Source::Api) else { continue };
            if self.expires(&row.key, &intent).await?.is_some_and(|at| at <= Timestamp::now()) {
                let mut writer = self.store.begin().await?.lock::<Intents>().await?;
                let unedited =
                    writer.get(std::slice::from_ref(&row.key)).await?.iter().any(|now| now.revision == row.revision);
                record::commit(writer, OWN_AUTHOR, unedited.then(|| Write::deletion(row.key)).as_slice()).await?;
            }
        }
        Ok(())
    }

    async fn expires(&self, key: &ObjectKey, intent: &Intent) -> Result<Option<Timestamp>> {
        let Some(Rule::Reschedule(spec)) = self.rule(key, intent).await? else { return Ok(None) };
        let Some(seconds) = spec.ttl_seconds_after_finished else { return Ok(None) };
        let status = self.one::<Statuses>(key).await?;
        let status = status.filter(|status| status.uid == intent.uid && status.generation == intent.generation);
        let finished = status.as_ref().and_then(|status| status.condition(Condition::READY));
        let finished = finished.filter(|ready| ready.status == Truth::True).map(|ready| ready.last_transition_time);
        Ok(finished.and_then(|finished| finished.checked_add(SignedDuration::from_secs(seconds.into())).ok()))
    }
}
