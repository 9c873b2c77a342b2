//! The status of a placement.

use std::collections::HashMap;

use berth_kinds::{builtin_kind, items};
use berth_model::{ObjectKey, SmolStr, Truth, Workload, rules::RolloutMode};
use schemars::JsonSchema;
use serde::Serialize;
use serde_json::Value;

use super::{
    cluster::{ClusterStatus, EXTERNAL, Judge, NO_OVERRIDE, OUTRANKED, is_in_trouble},
    conditions::{Condition, Conditions, Stamp, previous, refusal},
    index,
    objects::{Allowance, Identifier},
};
use crate::{
    Detail, RuleStatus, SetCluster,
    kubefleet::{API_VERSION, GROUP},
    registry::Projection,
};

// Together these keep a status well below the 1.5 MiB that etcd takes.
const MOST_CLUSTERS: usize = 300;
const SELECTED_BYTES: usize = 128 << 10;
const DETAIL_BYTES: usize = 384 << 10;

/// Each condition that follows `Scheduled`, with the placement's reasons for true, false and unknown.
const DELIVERY: [[&str; 4]; 3] = [
    ["RolloutStarted", "RolloutStarted", "RolloutNotStartedYet", EXTERNAL],
    ["Overridden", "OverriddenSucceeded", "OverriddenFailed", "OverriddenPending"],
    ["WorkSynchronized", "WorkSynchronized", "WorkNotSynchronizedYet", "WorkSynchronizedUnknown"],
];
const OUTCOMES: [[&str; 4]; 3] = [
    ["DiffReported", "DiffReportingCompleted", "DiffReportingIncompleteOrFailed", "DiffReportingPending"],
    ["Applied", "ApplySucceeded", "ApplyFailed", "ApplyPending"],
    ["Available", "ResourceAvailable", "ResourceNotAvailableYet", "ResourceAvailableUnknown"],
];

#[derive(Default, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct PlacementStatus {
    /// The first of the objects that it selects.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    selected_resources: Vec<Identifier>,
    /// The revision that is being delivered, counted from 0.
    #[serde(skip_serializing_if = "Option::is_none")]
    observed_resource_index: Option<String>,
    /// How the placement fares on each cluster.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    placement_statuses: Vec<ClusterStatus>,
    /// After the first, each is the worst over the picked clusters, and the list ends at one that is not true.
    conditions: Conditions,
}

impl Projection for PlacementStatus {
    fn project(status: &RuleStatus) -> Self {
        let mut stamp = Stamp { generation: status.generation, now: status.now };
        let mut projected = Self::default();
        let refused = refusal(status).filter(|refusal| refusal.reason == "Invalid");
        match (refused, &status.detail) {
            (Some(refusal), _) => {
                let selectors = refusal.message.contains("spec.resourceSelectors");
                let reason = if selectors { "InvalidResourceSelectors" } else { "InvalidSpec" };
                projected.conditions.add("Scheduled", Truth::False, reason, &refusal.message);
            }
            (None, Detail::Set { workload: Some(workload), clusters }) if !workload.subject.deleted => {
                // A verdict is never passed off as that of an edit that has not been planned yet.
                stamp.generation = stamp.generation.min(workload.claim.generation);
                projected = Self::of(workload, clusters, stamp, previous(status));
            }
            _ => projected.conditions.add("Scheduled", Truth::Unknown, "SchedulePending", ""),
        }
        let kind = status.manifest["kind"].as_str().unwrap_or_default();
        for condition in &mut projected.conditions.0 {
            condition.kind = [kind, &condition.kind].concat().into();
        }
        Self { conditions: projected.conditions.stamped(stamp, previous(status)), ..projected }
    }
}

impl PlacementStatus {
    fn of(workload: &Workload, clusters: &[SetCluster], stamp: Stamp, previous: &Value) -> Self {
        let targets = &workload.decision.targets;
        let before: HashMap<_, _> = (items(&previous["placementStatuses"]).iter())
            .map(|entry| (entry["clusterName"].as_str().unwrap_or_default(), entry))
            .collect();
        let before = |name: &str| before.get(name).copied().unwrap_or(&Value::Null);
        let troubled = clusters.iter().filter(|it| targets.contains_key(it.name) && is_in_trouble(it)).count();
        let [allowance, allowance_for_trouble] =
            [targets.len(), troubled].map(|sharers| DETAIL_BYTES / 2 / sharers.clamp(1, MOST_CLUSTERS));
        let judge = Judge { workload, stamp, allowance, allowance_for_trouble };
        let mut picked: Vec<_> = (clusters.iter())
            .filter_map(|cluster| Some(judge.picked(cluster, targets.get(cluster.name)?, before(cluster.name))))
            .collect();

        let mut conditions = Conditions::default();
        let missing = (workload.claim.spec.pick.min.unwrap_or(0) as usize).saturating_sub(targets.len());
        let unmet = (workload.decision.failure.as_ref().map(|failure| failure.message.clone()))
            .or_else(|| (missing > 0).then(|| format!("{} clusters fit, which is {missing} too few", targets.len())));
        match &unmet {
            Some(why) => conditions.add("Scheduled", Truth::False, "SchedulingPolicyUnfulfilled", why),
            None => conditions.add("Scheduled", Truth::True, "SchedulingPolicyFulfilled", ""),
        }
        let revision = revision(workload, &picked);
        if revision.is_none() && !picked.is_empty() && workload.claim.spec.rollout.mode == RolloutMode::External {
            conditions.add("RolloutStarted", Truth::Unknown, EXTERNAL, "no run has given every cluster one revision");
        } else {
            summarize(&picked, &mut conditions);
        }

        if picked.len() > MOST_CLUSTERS {
            picked.sort_by_key(|cluster| cluster.conditions.0.iter().all(|it| it.status == Truth::True));
            picked.truncate(MOST_CLUSTERS);
            picked.sort_by(|a, b| a.cluster_name.cmp(&b.cluster_name));
        }
        if let Some(why) = &unmet {
            picked.extend((0..missing.min(MOST_CLUSTERS - picked.len())).map(|_| judge.unmet(why, before(""))));
        }
        Self {
            selected_resources: selected(workload),
            observed_resource_index: revision,
            placement_statuses: picked,
            conditions,
        }
    }
}

/// Under runs there is one only while the clusters agree on it.
fn revision(workload: &Workload, picked: &[ClusterStatus]) -> Option<String> {
    if workload.claim.spec.rollout.mode != RolloutMode::External {
        return index(workload.history.current);
    }
    let first = &picked.first()?.observed_resource_index;
    first.clone().filter(|_| picked.iter().all(|cluster| cluster.observed_resource_index == *first))
}

fn summarize(picked: &[ClusterStatus], conditions: &mut Conditions) {
    for [kind, if_true, if_false, if_unknown] in DELIVERY.into_iter().chain(OUTCOMES) {
        let all: Vec<(&SmolStr, &Condition)> = (picked.iter())
            .filter_map(|it| Some((&it.cluster_name, it.conditions.0.iter().find(|it| it.kind == kind)?)))
            .collect();
        let with = |status| all.iter().filter(move |(_, condition)| condition.status == status);
        let Some((cluster, worst)) = with(Truth::Unknown).chain(with(Truth::False)).next() else {
            if !all.is_empty() {
                let plain = all.iter().all(|(_, condition)| condition.reason == NO_OVERRIDE);
                conditions.add(kind, Truth::True, if plain { NO_OVERRIDE } else { if_true }, "");
            }
            continue;
        };
        let reason = match worst.status {
            Truth::Unknown => if_unknown,
            _ if worst.reason == OUTRANKED => OUTRANKED,
            _ => if_false,
        };
        let (count, total) = (with(worst.status).count(), all.len());
        let message = format!("on {count} of {total} clusters, such as {cluster}: {}", worst.message);
        return conditions.add(kind, worst.status, reason, message.trim_end_matches([':', ' ']));
    }
}

fn selected(workload: &Workload) -> Vec<Identifier> {
    let items = workload.renderings.values().take(1).flat_map(|rendering| &rendering.items);
    let mut versions = HashMap::new();
    for item in items {
        versions.insert((&item.key.group, &item.key.kind), item.api_version.as_str());
    }
    // An object that is not delivered is in no rendering.
    let guessed = |key: &ObjectKey| match builtin_kind(&key.group, &key.kind) {
        _ if key.group == GROUP => Some(API_VERSION),
        Some(kind) => Some(kind.version),
        None => workload.claim.spec.select.iter().find(|it| it.kind == key.kind)?.api_version.as_deref(),
    };
    let identify = |key: &ObjectKey| {
        let version = versions.get(&(&key.group, &key.kind)).copied().or_else(|| guessed(key));
        Identifier::new(key, version.unwrap_or_default())
    };
    let mut allowance = Allowance(SELECTED_BYTES);
    workload.members.keys().map(identify).take_while(|object| allowance.take(object.bytes())).collect()
}
