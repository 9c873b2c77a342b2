//! The service `Operator`: who may make each call, and where it is answered.

mod amend;
mod approve;
mod clusters;
mod drain;
mod held;
mod history;
mod pause;
mod release;
mod restore;
mod rollback;
mod sweep;
mod workloads;

use berth_proto::v1::{self, operator_server::Operator};
use berth_service::Caller;
use tonic::{Request, Response};

use self::amend::act;
pub use self::amend::act_message;
use crate::{
    Api,
    public::{ADMIN, Answer},
};

#[tonic::async_trait]
impl Operator for Api {
    async fn pause(&self, request: Request<v1::PauseRequest>) -> Answer<v1::Outcomes> {
        let act = act(&Caller::of(&request, ADMIN)?, &request.get_ref().note)?;
        self.set_paused(request.into_inner(), Some(act)).await.map(Response::new)
    }

    async fn resume(&self, request: Request<v1::PauseRequest>) -> Answer<v1::Outcomes> {
        let caller = Caller::of(&request, ADMIN)?;
        ended("resumed", &caller, self.set_paused(request.into_inner(), None).await?)
    }

    async fn approve(&self, request: Request<v1::ApproveRequest>) -> Answer<v1::Outcomes> {
        let act = act(&Caller::of(&request, ADMIN)?, &request.get_ref().note)?;
        self.approve_stage(request.into_inner(), act).await.map(Response::new)
    }

    async fn history(&self, request: Request<v1::HistoryRequest>) -> Answer<v1::HistoryResponse> {
        Caller::of(&request, ADMIN)?;
        self.history_of(request.into_inner()).await.map(Response::new)
    }

    async fn rollback(&self, request: Request<v1::RollbackRequest>) -> Answer<v1::Outcomes> {
        let act = act(&Caller::of(&request, ADMIN)?, &request.get_ref().note)?;
        self.roll_back(request.into_inner(), act).await.map(Response::new)
    }

    async fn cordon(&self, request: Request<v1::CordonRequest>) -> Answer<v1::Outcomes> {
        let act = act(&Caller::of(&request, ADMIN)?, &request.get_ref().note)?;
        self.set_cordoned(request.into_inner(), Some(act)).await.map(Response::new)
    }

    async fn uncordon(&self, request: Request<v1::CordonRequest>) -> Answer<v1::Outcomes> {
        let caller = Caller::of(&request, ADMIN)?;
        ended("uncordoned", &caller, self.set_cordoned(request.into_inner(), None).await?)
    }

    async fn drain(&self, request: Request<v1::DrainRequest>) -> Answer<v1::DrainResponse> {
        let act = act(&Caller::of(&request, ADMIN)?, &request.get_ref().note)?;
        self.start_drain(request.into_inner(), act).await.map(Response::new)
    }

    async fn drain_progress(&self, request: Request<v1::DrainProgressRequest>) -> Answer<v1::DrainProgressResponse> {
        Caller::of(&request, ADMIN)?;
        self.departures(request.into_inner()).await.map(Response::new)
    }

    async fn release(&self, request: Request<v1::ReleaseRequest>) -> Answer<v1::Outcomes> {
        let caller = Caller::of(&request, ADMIN)?;
        self.release_workloads(&caller, request.into_inner()).await.map(Response::new)
    }

    async fn reclaim(&self, request: Request<v1::ReleaseRequest>) -> Answer<v1::Outcomes> {
        let caller = Caller::of(&request, ADMIN)?;
        ended("reclaimed", &caller, self.reclaim_workloads(request.into_inner()).await?)
    }

    async fn list_held(&self, request: Request<v1::ListHeldRequest>) -> Answer<v1::ListHeldResponse> {
        Caller::of(&request, ADMIN)?;
        Ok(Response::new(v1::ListHeldResponse { held: self.all_held().await? }))
    }
}

/// An operation that has ended leaves no row, so the log is where its end is recorded.
fn ended(what: &str, caller: &Caller, answer: v1::Outcomes) -> Answer<v1::Outcomes> {
    for outcome in answer.outcomes.iter().filter(|outcome| outcome.changed) {
        let subject = berth_proto::key_of(outcome.subject.as_ref()).map_or("the fleet".into(), |key| key.to_string());
        tracing::info!(subject, by = %caller.name, "{what}");
    }
    Ok(Response::new(answer))
}
