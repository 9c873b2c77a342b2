//! What has become of one object on one cluster.

use berth_model::{ClusterName, CopyObservation, CopyState, CopyStatus, Item, ObjectKey, Truth, Workload, WorkloadId};
use itertools::Itertools;

use crate::view::View;

/// From best to worst.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Phase {
    Spared,
    Leaving,
    Ready,
    Silent,
    Progressing,
    Waiting,
    Suspended,
    Conflict,
    Failed,
}

impl Phase {
    pub fn name(self) -> &'static str {
        match self {
            Self::Spared => "Spared",
            Self::Leaving => "Leaving",
            Self::Ready => "Ready",
            Self::Silent => "Silent",
            Self::Progressing => "Progressing",
            Self::Waiting => "Waiting",
            Self::Suspended => "Suspended",
            Self::Conflict => "Conflict",
            Self::Failed => "Failed",
        }
    }
}

pub struct Copy<'a> {
    pub cluster: &'a ClusterName,
    pub key: &'a ObjectKey,
    pub phase: Phase,
    pub message: String,
    /// The decision's rendering was applied, as far as is known.
    pub applied: bool,
    /// And the cluster's controller has seen it.
    pub current: bool,
    pub silent: bool,
    pub replicas: Option<u32>,
    /// Absent once only its removal remains.
    pub observed: Option<&'a CopyObservation>,
}

impl Copy<'_> {
    pub fn is_target(&self) -> bool {
        self.phase > Phase::Leaving
    }

    pub fn status(&self) -> CopyStatus {
        let known = self.observed.filter(|_| !self.silent);
        CopyStatus {
            cluster: self.cluster.clone(),
            ready: if self.silent { Truth::Unknown } else { (self.phase == Phase::Ready).into() },
            state: self.phase.name().into(),
            message: self.message.clone(),
            replicas: self.replicas,
            available: known.and_then(|copy| copy.available),
            stale_status: known.is_some_and(|copy| copy.stale_status),
            ..CopyStatus::default()
        }
    }
}

/// The clusters that a workload is, or should be, on.
pub fn clusters(workload: &Workload) -> impl Iterator<Item = &ClusterName> {
    workload.decision.targets.keys().merge(workload.bindings.keys()).dedup()
}

/// `None` if the workload has nothing to do with that object on that cluster.
pub fn judge<'a>(view: &'a View, id: &WorkloadId, cluster: &'a ClusterName, key: &'a ObjectKey) -> Option<Copy<'a>> {
    let workload = view.workloads.get(id)?;
    let (target, binding) = (workload.decision.targets.get(cluster), workload.bindings.get(cluster));
    let find = |rendering| workload.items(rendering).iter().find(|item: &&Item| item.key == *key);
    let wanted = target.and_then(|target| Some(find(target.rendering)?.stamp(target.replicas)));
    let bound = binding.and_then(|binding| Some(find(binding.rendering)?.stamp(binding.replicas)));
    let error = target.and_then(|target| target.error.as_ref()).filter(|_| key == id || bound.is_some());
    let observation = view.observation(id, cluster);
    let observed = observation.and_then(|observation| observation.copy(key)).filter(|_| bound.is_some());
    let suspended = binding.is_some_and(|binding| binding.suspended)
        || (!workload.claim.released && workload.claim.spec.suspend.covers(cluster));
    let silent = view.is_silent(cluster);

    let latest = observed.filter(|copy| Some(copy.stamp) == bound);
    let applied = wanted.is_some() && wanted == bound && latest.is_some_and(|copy| copy.state == CopyState::Applied);
    let (phase, message) = if let Some(error) = error {
        (Phase::Failed, error.as_str())
    } else if wanted.is_none() {
        let about = |removal: &&berth_model::PendingRemoval| removal.key == *key;
        let removing = binding.is_some_and(|binding| binding.removals.iter().any(|removal| removal.key == *key));
        match observation.and_then(|observation| observation.spared.iter().find(about)) {
            Some(spared) if bound.is_none() => (Phase::Spared, spared.message.as_str()),
            _ if bound.is_none() && !removing => return None,
            _ if suspended => (Phase::Leaving, "it stays while delivery is suspended"),
            _ if bound.is_some() => (Phase::Leaving, "it stays until it may be removed"),
            _ if silent => (Phase::Leaving, "it will be removed when the cluster answers"),
            _ => (Phase::Leaving, observation.and_then(|o| o.removals.iter().find(about)).map_or("", |r| &r.message)),
        }
    } else if silent {
        (Phase::Silent, "the cluster is not answering")
    } else if suspended && !applied {
        (Phase::Suspended, "delivery is suspended")
    } else if bound.is_none() {
        (Phase::Waiting, "it waits for its turn in a move")
    } else {
        match latest {
            None => (Phase::Progressing, "it is being delivered"),
            Some(copy) => match copy.state {
                CopyState::Applied if !applied => {
                    (Phase::Progressing, "it keeps its replicas until others are available")
                }
                CopyState::Applied if copy.healthy && copy.current => (Phase::Ready, copy.message.as_str()),
                CopyState::Applied => (Phase::Progressing, copy.message.as_str()),
                CopyState::Waiting => (Phase::Waiting, copy.message.as_str()),
                CopyState::Failed => (Phase::Failed, copy.message.as_str()),
                CopyState::Conflict | CopyState::Drifted | CopyState::Observed | CopyState::Outranked => {
                    (Phase::Conflict, copy.message.as_str())
                }
                CopyState::Suspended => (Phase::Suspended, "delivery is suspended"),
            },
        }
    };
    let replicas =
        binding.filter(|_| bound.is_some()).map_or(target.and_then(|t| t.replicas), |binding| binding.replicas);
    Some(Copy {
        cluster,
        key,
        phase,
        message: message.to_owned(),
        applied,
        current: applied && !silent && latest.is_some_and(|copy| copy.current),
        silent,
        replicas: replicas.filter(|_| key == id),
        observed,
    })
}
