//! What clusters really hold and offer.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use smol_str::SmolStr;

use crate::{
    ContentHash, Labels, ObjectKey, Quantity, Resources, RestoreHold, Revision, Truth, is_default,
    rules::{CarriedState, Taint},
};

/// What one cluster holds of one workload.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Observation {
    /// The revision of the binding that this was judged against.
    pub revision: Revision,
    /// One for each item of the binding. Clusters that say the same of a copy can share it.
    pub copies: Vec<Arc<CopyObservation>>,
    /// The binding's removals that are not done yet.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub removals: Vec<PendingRemoval>,
    /// What was left on the cluster although its removal was asked for, and why. These removals count as done.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub spared: Vec<PendingRemoval>,
    /// The latest, if the binding has gauges.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reading: Option<Arc<crate::Reading>>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct CopyObservation {
    pub key: ObjectKey,
    /// [`Item::stamp`](crate::Item::stamp) of the item that this was judged against.
    pub stamp: ContentHash,
    pub state: CopyState,
    /// Why it is not applied, or not healthy.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub message: String,
    /// It is applied, and the cluster's controller has seen that version.
    #[serde(skip_serializing_if = "is_default")]
    pub current: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub healthy: bool,
    /// Since when it has been unhealthy without a break.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub unhealthy_since: Option<Timestamp>,
    /// Available replicas, for kinds that count them.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub available: Option<u32>,
    /// For each of its pods that fits no node, since when. Oldest first.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub unschedulable: Vec<Timestamp>,
    /// The [`Item::run`](crate::Item::run) that has finished here. The status then outlives the copy.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub finished: Option<SmolStr>,
    /// Its status, without timestamps that change while nothing else does. `None` when there is no copy, or no status.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub status: Option<Value>,
    /// The copy's own status disagrees with its Pods, so `status` was counted from them.
    #[serde(skip_serializing_if = "is_default")]
    pub stale_status: bool,
    /// A restored database knows it as delivered, yet it is gone.
    #[serde(skip_serializing_if = "is_default")]
    pub vanished: bool,
    /// How it differs from the binding, when that is being left as it is.
    #[serde(skip_serializing_if = "is_default")]
    pub differences: Option<Differences>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Differences {
    /// Since when it has differed without a break.
    pub since: Timestamp,
    /// When these fields were found, and the copy's generation then.
    pub observed: Timestamp,
    pub generation: i64,
    /// The first hundred.
    pub fields: Vec<Difference>,
}

/// Strings are unquoted, long values are cut short, and a Secret's are redacted. `None` is absent.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Difference {
    /// A JSON pointer.
    pub path: String,
    pub member: Option<String>,
    pub intent: Option<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum CopyState {
    Applied,
    /// Not written yet: it waits for an earlier item, or for a deletion to end.
    #[default]
    Waiting,
    /// The cluster refused it.
    Failed,
    /// The cluster has an object of that name that is not Berth's.
    Conflict,
    /// It differs from the binding, which is suspended.
    Suspended,
    /// It was changed on the cluster, and the placement only reports that.
    Drifted,
    /// The placement only observes. It has been compared, and counts as healthy.
    Observed,
    /// Another placement wants it rendered differently, and comes first.
    Outranked,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct PendingRemoval {
    pub key: ObjectKey,
    pub message: String,
}

/// As much of an [`Observation`] as the scheduler needs.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct BindingHealth {
    pub revision: Revision,
    /// Every copy is applied and healthy.
    pub healthy: bool,
    /// Some copy cannot be applied.
    pub failed: bool,
    pub unhealthy_since: Option<Timestamp>,
    /// The rest are of the main object.
    pub available: Option<u32>,
    pub unschedulable: Vec<Timestamp>,
    pub finished: bool,
    /// No removal is pending.
    pub removed: bool,
    /// The values that the placement's `carryState` names, by label.
    pub carried: Labels,
    pub reading: Option<Arc<crate::Reading>>,
}

impl Observation {
    pub fn copy(&self, key: &ObjectKey) -> Option<&CopyObservation> {
        self.copies.iter().find(|copy| copy.key == *key).map(Arc::as_ref)
    }

    /// Leaves out each status that is past an object's limits. One nested too deep could be stored and not read back.
    pub fn drop_unwieldy_statuses(&mut self) {
        for copy in self.copies.iter_mut().map(Arc::make_mut) {
            if copy.status.take_if(|status| crate::manifest::check_size(status).is_err()).is_some() {
                copy.message = "its status is too large or too deeply nested to be kept".into();
            }
        }
    }

    /// Leaves out what members write, the largest first, until its JSON fits. Nothing else makes an honest one large.
    pub fn abridge(&mut self, bytes: usize) {
        fn size(value: &impl Serialize) -> usize {
            serde_json::to_vec(value).expect("an observation has string keys").len()
        }
        let mut excess = size(self).saturating_sub(bytes);
        let mut copies = Vec::from_iter(self.copies.iter_mut().map(|copy| (size(copy), copy)));
        copies.sort_by_key(|(size, _)| std::cmp::Reverse(*size));
        for (before, copy) in copies {
            if excess == 0 {
                break;
            }
            let copy = Arc::make_mut(copy);
            (copy.status, copy.differences) = (None, None);
            excess = excess.saturating_sub(before - size(copy));
        }
    }

    pub fn health(&self, main: &ObjectKey, carry: &[CarriedState]) -> BindingHealth {
        use CopyState::{Applied, Conflict, Drifted, Failed, Observed, Outranked};
        let main = self.copy(main);
        let carried = |state: &CarriedState| {
            let value = main?.status.as_ref()?.pointer(&state.path)?;
            Some((state.label.clone(), value.as_str().map_or_else(|| value.to_string(), str::to_owned)))
        };
        BindingHealth {
            revision: self.revision,
            healthy: self.copies.iter().all(|copy| matches!(copy.state, Applied | Observed) && copy.healthy),
            failed: self.copies.iter().any(|copy| matches!(copy.state, Failed | Conflict | Drifted | Outranked)),
            unhealthy_since: self.copies.iter().filter_map(|copy| copy.unhealthy_since).min(),
            available: main.and_then(|copy| copy.available),
            unschedulable: main.map(|copy| copy.unschedulable.clone()).unwrap_or_default(),
            finished: main.is_some_and(|copy| copy.finished.is_some()),
            removed: self.removals.is_empty(),
            carried: carry.iter().filter_map(carried).collect(),
            reading: self.reading.clone(),
        }
    }
}

/// What binding-sync last learned of a cluster itself. While it is unreachable, the rest keeps its last value.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct ClusterFacts {
    /// Why it cannot be used, when it cannot.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub trouble: Option<String>,
    /// It answered, even if only to refuse.
    pub reachable: bool,
    pub version: String,
    /// Each is `apiVersion/Kind`.
    pub served: Arc<BTreeSet<SmolStr>>,
    /// The nodes that are ready and not cordoned, by name.
    pub nodes: Arc<Vec<Node>>,
    /// Managed objects that no binding explains: the first hundred, and how many there are.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub strays: Vec<ObjectKey>,
    #[serde(skip_serializing_if = "is_default")]
    pub stray_count: u32,
    /// The latest epoch in which nothing on the cluster was found to be ahead of the database.
    #[serde(skip_serializing_if = "is_default")]
    pub cleared: Revision,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub held: Option<RestoreHold>,
}

/// Each amount counts pod slots too, as `pods`. Finished pods are not counted.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Node {
    pub name: SmolStr,
    pub labels: Labels,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub taints: Vec<Taint>,
    pub allocatable: Resources,
    /// What it has in all, with the part that is kept for its system.
    #[serde(skip_serializing_if = "Resources::is_empty")]
    pub capacity: Resources,
    /// The requests of its pods that Berth has not reserved room for.
    #[serde(skip_serializing_if = "Resources::is_empty")]
    pub foreign: Resources,
    /// The requests of its pods that are replicas of Berth's workloads.
    #[serde(skip_serializing_if = "Resources::is_empty")]
    pub managed: Resources,
}

/// A cluster as the status-aggregator tells the scheduler of it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct ClusterState {
    /// False when it answers but cannot be used; unknown when it is silent.
    pub ready: Truth,
    /// When `ready` last changed.
    pub since: Timestamp,
    /// What taint rules have added. The taints that follow from `ready` are not listed.
    pub taints: Vec<Taint>,
    pub served: Arc<BTreeSet<SmolStr>>,
    pub nodes: Arc<Vec<Node>>,
    /// What was measured: `node-count`, and `total-`, `allocatable-` and `available-` `cpu`, `memory` and `pods`.
    pub properties: BTreeMap<SmolStr, Quantity>,
}
