//! The requests that bring one object a step closer to its bindings. Every write is conditional.

mod apply;
mod refusal;
mod remove;

use std::{collections::HashMap, sync::Arc, time::Duration};

pub use apply::Desired;
use berth_model::{ContentHash, ObjectKey};
use http::Method;
pub use remove::Guard;
use serde_json::{Value, json};

use crate::{
    cluster::{Api, ApiError, Form, Resource},
    contents::Contents,
    copy::{Live, marks::MANAGER},
    permit::Permit,
};

pub enum Action {
    Read,
    Apply(Desired),
    Adopt(Desired),
    Delete(Arc<Live>, Option<Guard>),
    Release,
}

#[derive(Debug)]
pub enum Outcome {
    /// What the cluster holds now.
    Read(Option<Value>),
    /// The server's answer to an apply.
    Written(Value),
    /// A copy with this digest needs no write.
    Verified(ContentHash),
    /// A copy with this digest needs a write, which its suspension forbids.
    Differs(ContentHash),
    /// The write's precondition failed, and this is what the cluster holds instead.
    Outdated(Option<Value>),
    /// The copy was released instead of deleted, and why.
    Spared(Option<Value>, String),
}

#[derive(Debug)]
pub enum Failure {
    /// The same request would get the same answer.
    Refused(String),
    /// Says nothing about the object.
    Transient(String),
    Throttled(Duration),
    /// The permit ran out before the write was sent.
    Lapsed,
    Outdated,
}

/// For each copy that a binding names: whether it must outlast the namespace or definition that is being removed.
pub type Kept = HashMap<ObjectKey, bool>;

pub struct Writer {
    pub api: Api,
    pub permit: Permit,
    pub contents: Contents,
    pub resource: Arc<Resource>,
    pub key: ObjectKey,
}

impl Writer {
    pub async fn perform(&self, action: Action) -> Result<Outcome, Failure> {
        let outcome = match action {
            Action::Read => self.read().await.map(Outcome::Read),
            Action::Apply(desired) => self.apply(&desired).await,
            Action::Adopt(desired) => self.adopt(desired).await,
            Action::Delete(live, guard) => self.delete(&live, guard).await,
            Action::Release => self.release().await.map(Outcome::Read),
        };
        match outcome {
            Err(Failure::Outdated) => self.read().await.map(Outcome::Outdated),
            outcome => outcome,
        }
    }

    async fn read(&self) -> Result<Option<Value>, Failure> {
        match self.api.get(&self.resource.path(&self.key), Form::Whole).await {
            Ok(object) => Ok(Some(object)),
            Err(error) if error.code() == Some(404) => Ok(None),
            Err(error) => Err(self.failure(&error)),
        }
    }

    /// The one way to a write.
    async fn write(&self, method: Method, query: &str, media_type: &str, body: &Value) -> Result<Value, Failure> {
        if !self.permit.holds() {
            return Err(Failure::Lapsed);
        }
        // Only an apply can create, so for it a 404 is about its namespace or its kind.
        let creates = media_type == apply::MEDIA_TYPE;
        let path = format!("{}{query}", self.resource.path(&self.key));
        self.api.send(method, &path, media_type, body).await.map_err(|error| match error.code() {
            Some(409) => Failure::Outdated,
            Some(404) if !creates => Failure::Outdated,
            _ => self.failure(&error),
        })
    }

    /// Sends a merge patch that holds only for `live` as it was read.
    async fn patch(&self, live: &Value, mut patch: Value) -> Result<Value, Failure> {
        for field in ["uid", "resourceVersion"] {
            patch["metadata"][field] = json!(live["metadata"][field]);
        }
        self.write(Method::PATCH, &format!("?fieldManager={MANAGER}"), "application/merge-patch+json", &patch).await
    }

    fn failure(&self, error: &ApiError) -> Failure {
        let message = refusal::describe(&self.key, error);
        match (error.throttle(), error.code()) {
            (Some(pause), _) => Failure::Throttled(pause),
            (_, None | Some(401 | 502..=504)) => Failure::Transient(message),
            _ => Failure::Refused(message),
        }
    }
}
