//! How far a placement has got on one cluster.

use std::{cell::LazyCell, collections::HashMap};

use berth_kinds::items;
use berth_model::{
    ClusterName, CopyObservation, CopyState, Hold, Item, SmolStr, Target, Truth, Workload,
    rules::{DriftMode, Existing, RolloutMode},
};
use schemars::JsonSchema;
use serde::Serialize;
use serde_json::Value;

use super::{
    conditions::{Condition, Conditions, Stamp},
    index,
    objects::{Allowance, Diffed, Drifted, Failed, Identifier},
};
use crate::SetCluster;

const MOST_OBJECTS: usize = 100;
pub const EXTERNAL: &str = "RolloutControlledByExternalController";
pub const NO_OVERRIDE: &str = "NoOverrideSpecified";
pub const OUTRANKED: &str = "ApplyConflictBetweenPlacements";

#[derive(Default, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct ClusterStatus {
    /// Absent in an entry that stands for a cluster that could not be found.
    #[serde(skip_serializing_if = "SmolStr::is_empty")]
    pub cluster_name: ClusterName,
    /// The revision that the cluster has been given, counted from 0.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub observed_resource_index: Option<String>,
    pub conditions: Conditions,
    /// The ResourceOverrides that apply on this cluster.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    applicable_resource_overrides: Vec<NamespacedName>,
    /// The ClusterResourceOverrides that apply on this cluster.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    applicable_cluster_resource_overrides: Vec<SmolStr>,
    /// The first of the objects that are not applied, or not available.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    failed_placements: Vec<Failed>,
    /// The first of the copies that were changed on the cluster.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    drifted_placements: Vec<Drifted>,
    /// The first of the objects that differ and are not Berth's to change.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    diffed_placements: Vec<Diffed>,
}

#[derive(Serialize, JsonSchema)]
struct NamespacedName {
    /// The override's name.
    name: SmolStr,
    /// The override's namespace.
    namespace: SmolStr,
}

/// An item of a binding, and what the cluster reports of that very version of it.
type Copy<'a> = (&'a Item, Option<&'a CopyObservation>);

pub struct Judge<'a> {
    pub workload: &'a Workload,
    pub stamp: Stamp,
    /// The bytes that each cluster's lists may take.
    pub allowance: usize,
    /// And those of one in trouble, besides.
    pub allowance_for_trouble: usize,
}

/// Whether it may have failures or differences to list.
pub fn is_in_trouble(cluster: &SetCluster) -> bool {
    let mut copies = cluster.observation.iter().flat_map(|observation| &observation.copies);
    copies.any(|copy| copy.state != CopyState::Applied || !copy.healthy || copy.differences.is_some())
}

impl Judge<'_> {
    pub fn picked(&self, cluster: &SetCluster, target: &Target, previous: &Value) -> ClusterStatus {
        let mut status = ClusterStatus { cluster_name: cluster.name.clone(), ..ClusterStatus::default() };
        let mut allowance =
            Allowance(self.allowance + usize::from(is_in_trouble(cluster)) * self.allowance_for_trouble);
        status.conditions.add("Scheduled", Truth::True, "Scheduled", "");
        if self.delivery(cluster.name, target, &mut status) {
            let copies = self.copies(cluster);
            if self.workload.claim.spec.drift == DriftMode::Observe {
                status.compared(&copies);
            } else {
                status.applied(&copies, cluster.silent);
            }
            status.list_differences(&copies, &mut allowance);
            status.list_failures(&copies, self.stamp, previous, &mut allowance);
        }
        for key in target.overrides.iter().take_while(|key| allowance.take(30 + key.name.len() + key.namespace.len())) {
            let (name, namespace) = (key.name.clone(), key.namespace.clone());
            match namespace.is_empty() {
                true => status.applicable_cluster_resource_overrides.push(name),
                false => status.applicable_resource_overrides.push(NamespacedName { name, namespace }),
            }
        }
        ClusterStatus { conditions: status.conditions.stamped(self.stamp, previous), ..status }
    }

    pub fn unmet(&self, why: &str, previous: &Value) -> ClusterStatus {
        let mut conditions = Conditions::default();
        conditions.add("Scheduled", Truth::False, "ScheduleFailed", why);
        ClusterStatus { conditions: conditions.stamped(self.stamp, previous), ..ClusterStatus::default() }
    }

    /// Adds the conditions up to `WorkSynchronized`, and says whether all are true.
    fn delivery(&self, name: &ClusterName, target: &Target, status: &mut ClusterStatus) -> bool {
        let Workload { bindings, holds, claim, history, .. } = self.workload;
        let given = bindings.get(name).filter(|binding| binding.rendering.is_some());
        let is_current = given.and_then(|binding| binding.rendering) == target.rendering && target.error.is_none();
        let revision = if is_current { Some(history.current) } else { given.map(|binding| binding.number) };
        status.observed_resource_index = revision.and_then(index);

        let conditions = &mut status.conditions;
        let external = claim.spec.rollout.mode == RolloutMode::External;
        // Under a run, a cluster is judged by whichever revision it was last given.
        if !is_current && target.error.is_none() && !(external && given.is_some()) {
            let why = holds.get(name).map(Hold::to_string).unwrap_or_default();
            match external {
                true => conditions.add("RolloutStarted", Truth::Unknown, EXTERNAL, &why),
                false => conditions.add("RolloutStarted", Truth::False, "RolloutNotStartedYet", &why),
            }
            return false;
        }
        conditions.add("RolloutStarted", Truth::True, "RolloutStarted", "");
        if let Some(error) = &target.error {
            conditions.add("Overridden", Truth::False, "OverriddenFailed", error);
            return false;
        }
        let reason = if target.overrides.is_empty() { NO_OVERRIDE } else { "OverriddenSucceeded" };
        conditions.add("Overridden", Truth::True, reason, "");
        conditions.add("WorkSynchronized", Truth::True, "AllWorkSynced", "");
        true
    }

    fn copies<'a>(&'a self, cluster: &SetCluster<'a>) -> Vec<Copy<'a>> {
        let items = self.workload.items(self.workload.bindings.get(cluster.name).and_then(|binding| binding.rendering));
        let copies = cluster.observation.map_or(&[][..], |observation| &observation.copies);
        // The two lists are in the same order, unless the binding has changed since the report.
        let by_key = LazyCell::new(|| copies.iter().map(|copy| (&copy.key, copy)).collect::<HashMap<_, _>>());
        let pair = |(at, item): (usize, &'a Item)| {
            let copy = copies.get(at).filter(|copy| copy.key == item.key).or_else(|| by_key.get(&item.key).copied());
            // Switching between observing and applying changes no stamp.
            let observes = item.policy.drift == DriftMode::Observe;
            let counts = |copy: &&CopyObservation| match copy.state {
                CopyState::Applied => !observes || item.role == berth_model::Role::Ensured,
                CopyState::Observed => observes,
                _ => true,
            };
            (item, copy.map(|copy| &**copy).filter(|copy| copy.stamp == item.stamp(None)).filter(counts))
        };
        items.iter().enumerate().map(pair).collect()
    }
}

/// KubeFleet's reason why a copy is not applied, if it has failed.
fn failure((item, copy): &Copy) -> Option<&'static str> {
    match copy.as_ref()?.state {
        CopyState::Failed => Some("ManifestApplyFailed"),
        CopyState::Conflict if item.existing == Existing::Refuse => Some("NotTakenOver"),
        CopyState::Conflict => Some("FailedToTakeOver"),
        CopyState::Drifted => Some("FoundDrifts"),
        CopyState::Outranked => Some(OUTRANKED),
        CopyState::Applied | CopyState::Observed | CopyState::Waiting | CopyState::Suspended => None,
    }
}

fn is_pending((_, copy): &Copy) -> bool {
    copy.is_none_or(|copy| matches!(copy.state, CopyState::Waiting | CopyState::Suspended))
}

fn is_unhealthy((_, copy): &Copy) -> bool {
    copy.is_some_and(|copy| copy.state == CopyState::Applied && !copy.healthy)
}

/// Names the first copy that `test` picks, with what its cluster says of it.
fn first(copies: &[Copy], test: impl Fn(&Copy) -> bool) -> Option<String> {
    let (item, copy) = copies.iter().find(|copy| test(copy))?;
    Some(match copy.map(|copy| &copy.message).filter(|message| !message.is_empty()) {
        Some(message) => format!("{}: {message}", item.key),
        None => format!("waiting for {}", item.key),
    })
}

impl ClusterStatus {
    fn compared(&mut self, copies: &[Copy]) {
        let (status, reason, why) = if let Some(why) = first(copies, |copy| failure(copy).is_some()) {
            (Truth::False, "NotAllWorkHaveDiffReported", why)
        } else if let Some(why) = first(copies, is_pending) {
            (Truth::Unknown, "DiffReportingPending", why)
        } else {
            (Truth::True, "AllWorkHaveDiffReported", String::new())
        };
        self.conditions.add("DiffReported", status, reason, &why);
    }

    fn applied(&mut self, copies: &[Copy], silent: bool) {
        let conditions = &mut self.conditions;
        if let Some(why) = first(copies, |copy| failure(copy) == Some(OUTRANKED)) {
            return conditions.add("Applied", Truth::False, OUTRANKED, &why);
        }
        if let Some(why) = first(copies, |copy| failure(copy).is_some()) {
            return conditions.add("Applied", Truth::False, "NotAllWorkHaveBeenApplied", &why);
        }
        if let Some(why) = first(copies, is_pending) {
            return conditions.add("Applied", Truth::Unknown, "ApplyPending", &why);
        }
        conditions.add("Applied", Truth::True, "AllWorkHaveBeenApplied", "");
        match first(copies, is_unhealthy) {
            _ if silent => conditions.add("Available", Truth::Unknown, "ResourceAvailableUnknown", "it is silent"),
            Some(why) => conditions.add("Available", Truth::False, "NotAllWorkAreAvailable", &why),
            None => conditions.add("Available", Truth::True, "AllWorkAreAvailable", ""),
        }
    }

    /// Objects that are not applied come before those that are not available, and hide them.
    fn list_failures(&mut self, copies: &[Copy], stamp: Stamp, previous: &Value, allowance: &mut Allowance) {
        let all_applied = !copies.iter().any(|copy| failure(copy).is_some());
        let failures = copies.iter().filter_map(|copy| {
            let unavailable = (all_applied && is_unhealthy(copy)).then_some(("Available", "ManifestNotAvailableYet"));
            let (kind, reason) = failure(copy).map(|reason| ("Applied", reason)).or(unavailable)?;
            Some((copy.0, Condition::new(kind, Truth::False, reason, &copy.1?.message)))
        });
        for (item, mut condition) in failures.take(MOST_OBJECTS) {
            let object = Identifier::new(&item.key, &item.api_version);
            if !allowance.take(object.bytes() + 190 + condition.message.len()) {
                break;
            }
            let before = items(&previous["failedPlacements"]).iter().find(|entry| object.is(entry));
            condition.stamp(stamp, before.map_or(&[], |entry| std::slice::from_ref(&entry["condition"])));
            self.failed_placements.push(Failed { object, condition });
        }
    }

    /// Leaves at least half of the allowance.
    fn list_differences(&mut self, copies: &[Copy], allowance: &mut Allowance) {
        let kept = allowance.0 / 2;
        allowance.0 -= kept;
        let differing =
            copies.iter().filter_map(|&(item, copy)| Some((item, copy?.state, copy?.differences.as_ref()?)));
        for (item, state, found) in differing.filter(|(.., found)| !found.fields.is_empty()).take(MOST_OBJECTS) {
            let Some(entry) = Diffed::new(Identifier::new(&item.key, &item.api_version), found, allowance) else {
                break;
            };
            match state {
                CopyState::Observed | CopyState::Conflict => self.diffed_placements.push(entry),
                _ => self.drifted_placements.push(entry.into()),
            }
        }
        allowance.0 += kept;
    }
}
