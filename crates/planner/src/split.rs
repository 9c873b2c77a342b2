//! A divided Job's completions cannot be edited on a cluster, so once it is bound its parts stay as they were made.

use std::collections::BTreeSet;

use berth_model::{ClusterName, ContentHash, Share, Split, Workload};

use crate::place::apportion;

/// Whether a cluster has been given a part of this run.
fn has_begun(workload: &Workload) -> bool {
    let mut parts = workload.memory.split.iter().flat_map(|split| &split.parts);
    parts.any(|(name, _)| {
        let items = workload.items(workload.bindings.get(name).and_then(|binding| binding.rendering));
        items.iter().any(|item| item.run == workload.subject.uid)
    })
}

/// The shares that keep the parts whole. A part whose cluster is `barred` or gone passes to a chosen cluster that has
/// none. A choice that has no cluster in common with the parts starts the run again.
pub(crate) fn settle(
    workload: &mut Workload,
    chosen: Vec<Share>,
    barred: &BTreeSet<ClusterName>,
    rules: ContentHash,
) -> Vec<Share> {
    let has_begun = has_begun(workload);
    let Workload { memory, decision, subject, .. } = workload;
    let taken: BTreeSet<_> = memory.split.iter().flat_map(|split| &split.parts).map(|(name, _)| name.clone()).collect();
    let overlaps = chosen.iter().any(|share| taken.contains(&share.cluster));
    let Some(Split { parts, .. }) = memory.split.as_mut().filter(|_| has_begun && overlaps) else {
        let parts = chosen.iter().map(|share| (share.cluster.clone(), share.replicas.unwrap_or(0))).collect();
        memory.split = memory.divided.then_some(Split { rules, parts });
        return chosen;
    };
    memory.divided = true;
    let mut heirs = chosen.into_iter().map(|share| share.cluster).filter(|name| !taken.contains(name));
    let mut running: BTreeSet<_> = decision.targets.keys().cloned().collect();
    for (name, _) in parts.iter_mut() {
        if (barred.contains(name) || !running.contains(name))
            && let Some(heir) = heirs.next()
        {
            running.insert(heir.clone());
            *name = heir;
        }
    }
    // A part with no pod would never finish.
    let total = subject.replicas.unwrap_or(0);
    let counts = apportion(total, &Vec::from_iter(parts.iter().map(|(_, weight)| *weight)), &subject.uid);
    let placed = parts.iter().zip(counts).filter(|((name, _), _)| running.contains(name));
    let mut shares: Vec<_> = placed
        .map(|((name, _), count)| Share { cluster: name.clone(), replicas: Some(count.max(total.min(1))) })
        .collect();
    shares.sort_by(|a, b| a.cluster.cmp(&b.cluster));
    shares
}

/// Says so if the parts are not what the rules would make them now.
pub(crate) fn notice(workload: &Workload, rules: ContentHash) -> Option<String> {
    let split = workload.memory.split.as_ref()?;
    match split.parts.iter().find(|(name, _)| !workload.decision.targets.contains_key(name)) {
        Some((name, _)) => Some(format!("its completions on {name} are lost until a cluster without a part fits")),
        None => (split.rules != rules || workload.must_yield())
            .then(|| "it keeps its clusters and their completions, which cannot be divided again".into()),
    }
}
