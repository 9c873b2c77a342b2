//! Watch: the intent and status feeds as one stream.

use std::{
    collections::{BTreeSet, HashSet},
    fmt,
};

use berth_model::{Fault, ObjectKey, Revision, rules::TenantSpec};
use berth_proto::{refusal, v1};
use berth_service::{Caller, Outlet, Streamed};
use berth_store::{
    Store,
    feeds::{Intents, Statuses},
};
use itertools::Itertools;
use tonic::{Response, Status};

use crate::{
    Api,
    access::shapes_views,
    filter::Filter,
    read::{CHUNK, MESSAGE_BYTES, weight},
};

/// A place in both feeds. Its text is the resume token.
#[derive(Clone, Copy)]
pub struct Cursor {
    intent: Revision,
    status: Revision,
}

impl Cursor {
    pub async fn head(store: &Store) -> Result<Self, Status> {
        Ok(Self { intent: store.head::<Intents>().await?, status: store.head::<Statuses>().await? })
    }

    pub fn parse(token: &str) -> Option<Self> {
        let (intent, status) = token.split_once('.')?;
        Some(Self { intent: intent.parse().ok()?, status: status.parse().ok()? })
    }
}

impl fmt::Display for Cursor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}", self.intent, self.status)
    }
}

struct Watch {
    api: Api,
    caller: Caller,
    filter: Filter,
    omit_manifests: bool,
    outlet: Outlet<v1::WatchResponse>,
}

impl Api {
    pub(crate) async fn watch_objects(
        &self,
        caller: Caller,
        request: v1::WatchRequest,
    ) -> Result<Response<Streamed<v1::WatchResponse>>, Status> {
        let filter = Filter::new(self.view(&caller).await?, request.filter)?;
        let bad_token = || refusal(&[Fault::new("resume_token", "it is not one that List or Watch gave")]);
        let token = Some(request.resume_token).filter(|token| !token.is_empty());
        let cursor = token.map(|token| Cursor::parse(&token).ok_or_else(bad_token)).transpose()?;
        let (api, omit_manifests) = (self.clone(), request.omit_manifests);
        Ok(berth_service::stream(&self.context, caller.clone(), |outlet| {
            Watch { api, caller, filter, omit_manifests, outlet }.run(cursor)
        }))
    }
}

impl Watch {
    async fn run(mut self, mut cursor: Option<Cursor>) -> Result<(), Status> {
        loop {
            let start = match cursor.take() {
                Some(cursor) => cursor,
                None => self.snapshot().await?,
            };
            self.follow(start).await?;
        }
    }

    /// The pages are read after the cursor is taken, so whatever changes meanwhile is sent again, never missed.
    async fn snapshot(&mut self) -> Result<Cursor, Status> {
        let cursor = Cursor::head(&self.api.store).await?;
        self.filter.view = self.api.view(&self.caller).await?;
        let mut after = String::new();
        loop {
            let (objects, next) = self.api.page(&self.filter, &after, 500, self.omit_manifests).await?;
            let resume_token = if next.is_none() { cursor.to_string() } else { String::new() };
            self.outlet
                .send(v1::WatchResponse { reset: after.is_empty(), objects, removed: Vec::new(), resume_token })
                .await?;
            let Some(next) = next else { return Ok(cursor) };
            after = next;
        }
    }

    /// Returns when the feeds no longer reach back to the cursor, or the caller's view has changed.
    async fn follow(&mut self, start: Cursor) -> Result<(), Status> {
        let store = self.api.store.clone();
        let (mut intents, mut statuses) =
            (store.follow::<Intents>(Some(start.intent)), store.follow::<Statuses>(Some(start.status)));
        loop {
            tokio::select! {
                () = intents.changed() => {}
                () = statuses.changed() => {}
                () = store.until_up(false) => return Err(berth_store::Error::Down.into()),
            }
            let (edited, folded) = (intents.read().await?, statuses.read().await?);
            if edited.as_ref().is_some_and(|changes| changes.snapshot)
                || folded.as_ref().is_some_and(|changes| changes.snapshot)
            {
                return Ok(());
            }
            let rows = edited.as_ref().map_or(&[][..], |changes| &changes.rows);
            if self.filter.view.territory().is_some() && rows.iter().any(|row| shapes_views(&row.key)) {
                let view = self.api.view(&self.caller).await?;
                // A resumed watch has no earlier view to compare with.
                let own = rows.iter().any(|row| row.key.kind == TenantSpec::KIND && view.sees(&row.key));
                if own || !view.sees_the_same(&self.filter.view) {
                    return Ok(());
                }
                self.filter.view = view;
            }
            let edited = edited.into_iter().flat_map(|changes| changes.rows).map(|row| row.key);
            let folded = folded.into_iter().flat_map(|changes| changes.rows).map(|row| row.key);
            let keys: BTreeSet<_> = edited.chain(folded).filter(|key| self.filter.admits_key(key)).collect();
            if !keys.is_empty() {
                self.send(
                    &keys.into_iter().collect_vec(),
                    Cursor { intent: intents.cursor(), status: statuses.cursor() },
                )
                .await?;
            }
        }
    }

    async fn send(&self, keys: &[ObjectKey], cursor: Cursor) -> Result<(), Status> {
        let (mut message, mut bytes) = (v1::WatchResponse::default(), 0);
        for keys in keys.chunks(CHUNK) {
            let rows = self.api.store.get(keys).await?;
            let mut present = HashSet::new();
            for (key, object) in self.api.objects(&rows, &self.filter, self.omit_manifests).await? {
                if bytes > MESSAGE_BYTES {
                    self.outlet.send(std::mem::take(&mut message)).await?;
                    bytes = 0;
                }
                bytes += weight(&object);
                message.objects.push(object);
                present.insert(key);
            }
            message.removed.extend(keys.iter().filter(|key| !present.contains(*key)).map(Into::into));
            if message.removed.len() >= 10 * CHUNK {
                self.outlet.send(std::mem::take(&mut message)).await?;
            }
        }
        self.outlet.send(v1::WatchResponse { resume_token: cursor.to_string(), ..message }).await
    }
}
