//! What is held, and Confirm.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use berth_model::{Act, ClusterName, Hold, ObjectKey, Operations, Scope, Workload};
use berth_proto::v1;
use berth_service::Caller;
use berth_store::feeds::{Intents, Operated};
use itertools::Itertools;
use jiff::{SignedDuration, Timestamp};
use tonic::Status;

use super::{
    amend::{act_message, subject},
    approve::awaited,
};
use crate::{Api, read};

const PAGE: usize = 2000;
const CLUSTERS_NAMED: usize = 5;

/// The clusters on which the brake holds a removal, each with since when.
fn braked(workload: &Workload) -> impl Iterator<Item = (&ClusterName, Timestamp)> {
    workload.holds.iter().filter_map(|(cluster, hold)| match hold {
        Hold::Brake(since) => Some((cluster, *since)),
        _ => None,
    })
}

/// A protected object that a held removal would delete.
fn protected<'a>(id: &'a ObjectKey, workload: &'a Workload) -> Option<&'a ObjectKey> {
    let changes = braked(workload).filter_map(|(cluster, _)| {
        let wanted = workload.decision.targets.get(cluster).and_then(|target| target.rendering);
        Some((workload.bindings.get(cluster)?.rendering, wanted))
    });
    changes.unique().find_map(|(held, wanted)| {
        let wanted: HashSet<_> = workload.items(wanted).iter().map(|item| &item.key).collect();
        let lost = workload.items(held).iter().find(|item| item.protected && !wanted.contains(&item.key));
        lost.map(|item| &item.key).or((wanted.is_empty() && workload.subject.protected).then_some(id))
    })
}

fn entry(scope: &Scope, reason: &str, since: Option<&Act>, message: impl ToString) -> v1::Held {
    let (subject, since) = (subject(scope), since.map(act_message));
    v1::Held { subject, reason: reason.into(), since, message: message.to_string(), ..Default::default() }
}

fn confirmable(scope: &Scope, reason: &str, since: Option<Timestamp>, message: impl ToString) -> v1::Held {
    let since = since.map(|at| Act { at, ..Act::default() });
    v1::Held { confirmable: true, ..entry(scope, reason, since.as_ref(), message) }
}

fn asked_for(scope: &Scope, operations: &Operations) -> impl Iterator<Item = v1::Held> {
    let cordon = match &operations.drain {
        Some(drain) => Some(("Draining", &drain.act, if drain.unreachable { "as unreachable" } else { "" })),
        None => operations.cordoned.as_ref().map(|act| ("Cordoned", act, "")),
    };
    let others = [("Paused", &operations.paused), ("Released", &operations.released)];
    let others = others.into_iter().filter_map(|(reason, act)| Some((reason, act.as_ref()?, "")));
    others.chain(cordon).map(|(reason, act, message)| entry(scope, reason, Some(act), message))
}

fn kept_back(id: &ObjectKey, workload: &Workload) -> Vec<v1::Held> {
    let (scope, history) = (&Scope::Workload(id.clone()), &workload.history);
    let mut held = awaited(workload).map(|point| entry(scope, "AwaitingApproval", None, point)).collect_vec();
    let latest = history.revisions.last().map_or(0, |revision| revision.number);
    if let Some(act) = history.rolled_back.as_ref().filter(|_| history.current < latest) {
        held.push(entry(scope, "RolledBack", Some(act), format!("from revision {latest} to {}", history.current)));
    }
    if let Some(since) = braked(workload).map(|(_, since)| since).min() {
        let mut clusters = braked(workload).take(CLUSTERS_NAMED).map(|(cluster, _)| cluster).join(", ");
        if let more @ 1.. = braked(workload).skip(CLUSTERS_NAMED).count() {
            clusters += &format!(" and {more} more");
        }
        let what = if workload.subject.deleted { "it is deleted, and would leave" } else { "copies would leave" };
        let (reason, why) = match protected(id, workload) {
            Some(key) => ("Protected", format!("; {key} is protected")),
            None => ("RemovalHeld", String::new()),
        };
        held.push(confirmable(scope, reason, Some(since), format!("{what} {clusters}{why}")));
    }
    held
}

impl Api {
    pub(super) async fn all_held(&self) -> Result<Vec<v1::Held>, Status> {
        self.prefer_planned().await?;
        let rows = self.store.page::<Operated>("", "", usize::MAX).await?;
        let mut operations: BTreeMap<_, _> = rows.into_iter().filter_map(|row| Some((row.key, row.value?))).collect();
        let reset = operations.get(&Scope::Fleet).and_then(|fleet| fleet.brake_reset.as_ref()).map(|act| act.at);
        let engaged = self.store.drawn().await?.after(reset).engaged;
        let message = "too many copies were to be removed, so every further removal is held too";
        let mut held = Vec::from_iter(engaged.map(|_| confirmable(&Scope::Fleet, "BrakeEngaged", engaged, message)));
        for (cluster, hold) in self.held_clusters().await? {
            held.push(confirmable(&Scope::Cluster(cluster), "NewerThanDatabase", None, hold.describe(usize::MAX)));
        }
        let mut of_workloads = Vec::new();
        self.each_workload(|id, workload| {
            let scope = Scope::Workload(id.clone());
            let asked = operations.remove(&scope).unwrap_or_default();
            let entries = asked_for(&scope, &asked).chain(kept_back(&id, &workload));
            of_workloads
                .extend(entries.map(|held| v1::Held { placement: Some((&workload.claim.placement).into()), ..held }));
        })
        .await?;
        held.extend(operations.iter().flat_map(|(scope, operations)| asked_for(scope, operations)).chain(of_workloads));

        let mut after = String::new();
        loop {
            let rows = self.store.page::<Intents>("", &after, PAGE).await?;
            let newer = rows.iter().filter(|row| row.value.as_ref().is_some_and(|intent| intent.held));
            let message = "a restored hub would replace or delete it";
            held.extend(newer.map(|row| confirmable(&Scope::Workload(row.key.clone()), "NewerThanHub", None, message)));
            let Some(last) = rows.get(PAGE - 1) else { return Ok(held) };
            after = last.key.encode();
        }
    }

    pub(crate) async fn confirm_held(
        &self,
        caller: &Caller,
        request: v1::ConfirmRequest,
    ) -> Result<v1::ConfirmResponse, Status> {
        let (keys, order) = (read::keys_of(&request.keys)?, self.order(caller, "Confirmed", "").await?);
        let act = &order.act;
        let named: HashSet<&ObjectKey> = keys.iter().collect();
        let mut latest = BTreeMap::new();
        self.each_workload(|id, workload| {
            if named.is_empty() || named.contains(&id) || named.contains(&workload.claim.placement) {
                // A scan takes time, and what is held meanwhile was not asked about.
                let held = braked(&workload).map(|(_, since)| since).filter(|&since| since <= act.at);
                latest.extend(held.max().map(|since| (Scope::Workload(id), since)));
            }
        })
        .await?;

        let scopes = latest.keys().cloned().chain(named.is_empty().then_some(Scope::Fleet)).collect_vec();
        self.amend(&order, scopes, |scope, operations| {
            // Dating a confirmation as the hold that it answers keeps it from covering a later one.
            let (slot, at) = match latest.get(scope) {
                Some(&since) => (&mut operations.confirmed, since),
                None => {
                    let last = operations.brake_reset.as_ref().map(|last| last.at + SignedDuration::from_micros(1));
                    (&mut operations.brake_reset, last.map_or(act.at, |last| last.max(act.at)))
                }
            };
            if slot.as_ref().is_none_or(|old| old.at < at) {
                *slot = Some(Act { at, ..act.clone() });
            }
            Ok(String::new())
        })
        .await?;

        let mut confirmed = BTreeSet::from_iter(self.release_newer(caller, &keys).await?);
        confirmed.extend(self.release_clusters(&keys, &order).await?);
        confirmed.extend(latest.into_keys().filter_map(|scope| match scope {
            Scope::Workload(id) => Some(id),
            _ => None,
        }));
        tracing::info!(objects = confirmed.len(), by = %caller.name, "confirmed");
        Ok(v1::ConfirmResponse { confirmed: confirmed.iter().map(Into::into).collect() })
    }
}
