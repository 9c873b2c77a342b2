//! Brings an agent what Berth's other services hold for its cluster: bindings, credentials and stored observations.

use std::{collections::HashSet, sync::LazyLock, time::Instant};

use berth_kinds::Kind;
use berth_model::{Content, ContentHash, Revision, rules::KindRuleSpec};
use berth_proto::{Bound, Connection, key_of, parse_json, v1};
use berth_service::{
    Backoff,
    trace::{Cause, Spans},
};
use futures::{Stream, TryStreamExt};
use quick_cache::sync::Cache;
use tokio::sync::{mpsc, watch};
use tonic::Status;

use crate::{
    agent::{Batch, Input, Recalled},
    contents::Contents,
};

pub async fn fetch_contents(scheduler: Connection, hashes: Vec<ContentHash>) -> Result<Vec<Content>, Status> {
    let hashes = hashes.iter().map(|hash| hash.0.into()).collect();
    let answer = scheduler.scheduler().contents(v1::ContentsRequest { hashes, ..<_>::default() }).await?;
    Ok(answer.into_inner().contents.into_iter().map(Content::from_json).collect())
}

pub struct Feed<'a> {
    pub cluster: &'a str,
    pub contents: &'a Contents,
    pub agent: &'a mpsc::Sender<Input>,
    /// Takes the ids of the API's questions.
    pub questions: mpsc::Sender<String>,
    /// The database's latest epoch that the agent has been told of.
    pub epoch: watch::Sender<Revision>,
}

impl Feed<'_> {
    /// Runs for ever. Each connection starts with a snapshot.
    pub async fn bindings(&self, scheduler: &Connection, credentials: &watch::Sender<Option<v1::Credentials>>) {
        let mut backoff = Backoff::new();
        loop {
            if let Err(error) = self.stream(scheduler, credentials, &mut backoff).await {
                tracing::warn!(cause = error.message(), "the stream of bindings broke");
            }
            backoff.wait().await;
        }
    }

    async fn stream(
        &self,
        scheduler: &Connection,
        credentials: &watch::Sender<Option<v1::Credentials>>,
        backoff: &mut Backoff,
    ) -> Result<(), Status> {
        let request = v1::BindingsRequest { cluster: self.cluster.to_owned(), with_contents: false };
        self.gather(scheduler.scheduler().bindings(request).await?.into_inner(), credentials, backoff).await
    }

    /// Only a message with a cursor completes a batch. A part of a snapshot would have the agent forget the rest.
    async fn gather(
        &self,
        mut messages: impl Stream<Item = Result<v1::BindingsResponse, Status>> + Unpin,
        credentials: &watch::Sender<Option<v1::Credentials>>,
        backoff: &mut Backoff,
    ) -> Result<(), Status> {
        let mut batch = Batch { snapshot: true, ..Batch::default() };
        while let Some(message) = messages.try_next().await? {
            // One that finds no room goes unanswered, which its asker is told.
            message.questions.iter().for_each(|id| drop(self.questions.try_send(id.clone())));
            if !batch.snapshot && !message.forgotten.is_empty() {
                // The agent forgets before it binds, so a binding from an earlier message must not outlive this.
                let forgotten: HashSet<_> = message.forgotten.iter().filter_map(|key| key_of(Some(key)).ok()).collect();
                batch.bindings.retain(|bound| !forgotten.contains(&bound.workload));
                batch.forgotten.extend(forgotten);
            }
            let causes = message.bindings.iter().filter_map(|binding| Cause::parse(&binding.traceparent));
            let mut spans = Spans::after("receive bindings", Instant::now(), causes);
            spans.each().for_each(|span| span.note("berth.cluster", || self.cluster.to_owned()));
            message.contents.into_iter().for_each(|json| self.contents.offer(Content::from_json(json)));
            for binding in message.bindings {
                let cause = spans.onward(Cause::parse(&binding.traceparent));
                let bound = Bound::try_from(binding)?;
                for rule in bound.items.iter().filter_map(|item| item.rule) {
                    batch.rules.extend(self.compiled(rule).await?.map(|kind| (rule, kind)));
                }
                batch.causes.extend(cause.map(|cause| (bound.workload.clone(), cause)));
                batch.bindings.push(bound);
            }
            batch.credentials = message.credentials.map(|change| change.credentials).or(batch.credentials);
            batch.past = message.past.map(Into::into).or(batch.past);
            let Some(cursor) = message.cursor else { continue };
            let epoch = batch.past.as_ref().map_or(*self.epoch.borrow(), |past| past.epoch);
            if epoch < *self.epoch.borrow() {
                return Err(Status::unavailable("this scheduler has not heard of the database's latest epoch"));
            }
            if let Some(latest) = &batch.credentials {
                credentials.send_replace(latest.clone());
            }
            let whole = Batch { cursor, ..std::mem::take(&mut batch) };
            self.contents.keep(&whole).await?;
            let _ = self.agent.send(Input::Batch(Box::new(whole))).await;
            self.epoch.send_if_modified(|known| std::mem::replace(known, epoch) != epoch);
            backoff.reset();
        }
        Ok(())
    }

    /// Clusters mostly name the same few rules, so they share them.
    async fn compiled(&self, rule: ContentHash) -> Result<Option<Kind>, Status> {
        static COMPILED: LazyLock<Cache<ContentHash, Option<Kind>>> = LazyLock::new(|| Cache::new(1024));
        if let Some(kind) = COMPILED.get(&rule) {
            return Ok(kind);
        }
        let kind = compile(&self.contents.get(rule).await?);
        COMPILED.insert(rule, kind.clone());
        Ok(kind)
    }

    /// Runs for ever, giving the agent all that is stored once in each epoch.
    pub async fn recall(&self, aggregator: &Connection) {
        let mut epochs = self.epoch.subscribe();
        let mut recalled = 0;
        while let Ok(epoch) = epochs.wait_for(|epoch| *epoch > recalled).await.map(|epoch| *epoch) {
            self.recall_in(epoch, aggregator).await;
            recalled = epoch;
        }
    }

    async fn recall_in(&self, epoch: Revision, aggregator: &Connection) {
        let mut backoff = Backoff::new();
        loop {
            match self.try_recall(aggregator).await {
                Ok(recalled) => {
                    return drop(self.agent.send(Input::Recalled(Box::new(Recalled { epoch, ..recalled }))).await);
                }
                Err(error) => tracing::warn!(cause = error.message(), "cannot recall observations"),
            }
            backoff.wait().await;
        }
    }

    async fn try_recall(&self, aggregator: &Connection) -> Result<Recalled, Status> {
        let request = v1::RecallRequest { cluster: self.cluster.to_owned() };
        let mut stream = aggregator.aggregator().recall(request).await?.into_inner();
        let mut recalled = Recalled::default();
        while let Some(message) = stream.message().await? {
            for observed in message.observations {
                let observation = parse_json("observation", &observed.observation)?.unwrap_or_default();
                recalled.observations.push((key_of(observed.workload.as_ref())?, observation));
            }
            recalled.facts = parse_json("facts", &message.facts)?.or(recalled.facts);
            if message.complete {
                return Ok(recalled);
            }
        }
        Err(Status::unavailable("the stream ended early"))
    }
}

fn compile(content: &Content) -> Option<Kind> {
    let kind = content.parse::<KindRuleSpec>().ok().and_then(|rule| Kind::from_rule(&rule).ok());
    if kind.is_none() {
        tracing::warn!(rule = %content.hash(), "a kind's rule cannot be compiled, so the usual conventions apply");
    }
    kind
}

#[cfg(test)]
mod tests {
    use berth_model::{Binding, ObjectKey};

    use super::*;

    /// How many bindings each snapshot has that reaches the agent, of a stream that breaks after these messages.
    async fn snapshots(cursors: &[Option<Revision>]) -> Vec<usize> {
        let message = |(number, cursor): (usize, &Option<Revision>)| {
            let id = ObjectKey::new("apps", "Deployment", "shop", &format!("web-{number}"));
            let bindings = vec![Bound::new(id, Binding::default(), None).into()];
            Ok(v1::BindingsResponse { bindings, cursor: *cursor, ..Default::default() })
        };
        let messages = cursors.iter().enumerate().map(message).chain([Err(Status::unavailable("cut"))]);
        let (agent, mut inputs) = mpsc::channel(8);
        let contents = Contents::new(|_| std::future::ready(Ok(Vec::new())));
        let (questions, epoch) = (mpsc::channel(1).0, watch::Sender::new(0));
        let feed = Feed { cluster: "a", contents: &contents, agent: &agent, questions, epoch };
        feed.gather(futures::stream::iter(messages), &watch::Sender::new(None), &mut Backoff::new()).await.unwrap_err();
        let size = |input| match input {
            Input::Batch(batch) if batch.snapshot => Some(batch.bindings.len()),
            _ => None,
        };
        std::iter::from_fn(|| inputs.try_recv().ok()).filter_map(size).collect()
    }

    #[tokio::test]
    async fn a_snapshot_reaches_the_agent_whole_or_not_at_all() {
        assert_eq!(snapshots(&[None, None]).await, [0; 0]);
        assert_eq!(snapshots(&[None, None, Some(7), Some(8)]).await, [3]);
    }
}
