//! The service `Foresight`, which the API calls. It works on snapshots, so the engine is held up only to take one.

mod answer;
mod diff;

use std::{sync::Arc, time::Duration};

use berth_model::{Content, Intent, ObjectKey, Revision};
use berth_planner::{Affected, Contender, World, rehearsal::Rehearsal};
use berth_proto::{key_of, parse_json, v1};
use berth_store::{ContentCache, Store};
use jiff::Timestamp;
use tokio::{
    runtime::Handle,
    sync::{Semaphore, mpsc, oneshot},
};
use tonic::{Request, Response, Status};

use crate::{brake::Budget, inputs, loaded::plan_each};

/// Each takes a core, and the memory for all that it changes.
const REHEARSALS_AT_ONCE: usize = 2;
const SNAPSHOT_PATIENCE: Duration = Duration::from_secs(20);
const DEPENDENTS_NAMED: usize = 100;

/// All that the engine knows at one moment.
pub struct Snapshot {
    pub world: World,
    pub intent: Revision,
    pub budget: Budget,
    pub brake_reset: Option<Timestamp>,
}

/// The engine answers once it has read all that was committed before it was asked.
pub type Ask = oneshot::Sender<Snapshot>;

#[derive(Clone)]
pub struct Foresight {
    store: Store,
    contents: Arc<ContentCache>,
    engine: mpsc::Sender<Ask>,
    turns: Arc<Semaphore>,
}

fn stopping<E>(_: E) -> Status {
    Status::unavailable("the scheduler is stopping")
}

impl Foresight {
    pub fn new(store: Store, contents: Arc<ContentCache>, engine: mpsc::Sender<Ask>) -> Self {
        Self { store, contents, engine, turns: Arc::new(Semaphore::new(REHEARSALS_AT_ONCE)) }
    }

    async fn snapshot(&self) -> Result<Snapshot, Status> {
        let (ask, answer) = oneshot::channel();
        let asked = async {
            self.engine.send(ask).await.map_err(stopping)?;
            answer.await.map_err(stopping)
        };
        let late = |_| Status::unavailable("the scheduler has not taken in the latest changes");
        tokio::time::timeout(SNAPSHOT_PATIENCE, asked).await.map_err(late)?
    }

    /// Gives up between batches once `is_wanted` no longer holds.
    async fn play(
        &self,
        request: v1::RehearseRequest,
        is_wanted: impl Fn() -> bool,
    ) -> Result<v1::RehearseResponse, Status> {
        let (mut snapshot, drawn) = tokio::try_join!(self.snapshot(), async { Ok(self.store.drawn().await?) })?;
        snapshot.world.set_apart();
        let now = Timestamp::now();
        let draws_left = snapshot.budget.left(&drawn.after(snapshot.brake_reset), now);
        let (mut edited, mut affected, mut manifests) = (snapshot.world.clone(), Affected::new(), Vec::new());
        let mut keys = Vec::new();
        for write in request.writes {
            let (key, manifest) = (key_of(write.key.as_ref())?, Content::from_json(write.manifest));
            match parse_json::<Intent>("intent", &write.intent)? {
                Some(intent) => {
                    inputs::accept(&key, &intent, snapshot.intent + 1, &manifest, |accepted| {
                        edited.set_object(&key, Some(accepted), &mut affected);
                    })?;
                    manifests.push(manifest);
                }
                None => edited.set_object(&key, None, &mut affected),
            }
            keys.push(key);
        }
        for name in &request.lost_clusters {
            edited.lose_cluster(&name.into(), now, &mut affected);
        }

        let mut rehearsal = Rehearsal::new(snapshot.world, (edited, affected), manifests, draws_left, now);
        while let batch @ [_, ..] = &rehearsal.next_batch()[..] {
            if !is_wanted() {
                return Err(Status::cancelled("the caller has gone"));
            }
            plan_each(&self.contents, batch.iter().collect(), |id, contents| rehearsal.plan(id, contents)).await?;
        }
        if request.hide_secret_overrides
            && let Some(probed) = rehearsal.probed_override(&keys)
        {
            return Err(Status::failed_precondition(format!(
                "{probed} can hold a Secret's value, and this plan could tell it, so a viewer may not ask for it; \
                 give that override a `select` that names its kinds"
            )));
        }
        let sight = answer::Sight::new(request.sight, request.hide_secret_overrides);
        answer::of(&rehearsal, &sight, request.limit as usize, &self.contents).await
    }
}

#[tonic::async_trait]
impl v1::foresight_server::Foresight for Foresight {
    async fn rehearse(&self, request: Request<v1::RehearseRequest>) -> Result<Response<v1::RehearseResponse>, Status> {
        let turn = self.turns.clone().acquire_owned().await.map_err(stopping)?;
        let (this, runtime, (done, answer)) = (self.clone(), Handle::current(), oneshot::channel());
        // On a thread of its own, so that seconds of planning starve neither the engine nor a stream.
        tokio::task::spawn_blocking(move || {
            let played = runtime.block_on(this.play(request.into_inner(), || !done.is_closed()));
            drop((done.send(played), turn));
        });
        answer.await.map_err(stopping)?.map(Response::new)
    }

    async fn claims(&self, request: Request<v1::ClaimsRequest>) -> Result<Response<v1::ClaimsResponse>, Status> {
        let key: ObjectKey = key_of(request.get_ref().key.as_ref())?;
        let world = self.snapshot().await?.world;
        let claim = |Contender { placement, verdict, message }| v1::PlacementClaim {
            placement: Some((&placement).into()),
            verdict: verdict.into(),
            message,
        };
        let claims = world.contest(&key).into_iter().map(claim).collect();
        let needed_by = world.dependents(&key).take(DEPENDENTS_NAMED).map(Into::into).collect();
        Ok(Response::new(v1::ClaimsResponse { claims, needed_by }))
    }
}
