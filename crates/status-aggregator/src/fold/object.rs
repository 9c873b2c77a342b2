//! The status of an ordinary object.

use std::collections::BTreeMap;

use berth_kinds::{Fold, FoldedCopy, Kind};
use berth_model::{Condition, CopyStatus, ObjectKey, Status, Workload, rules::StatusMode};
use itertools::Itertools;

use super::{
    Subject,
    copies::{self, Copy, Phase},
    verdict::{Verdict, Verdicts},
};
use crate::view::{Entry, View};

/// `None` when there is nothing to say yet, or any more. An object that is deleted keeps a status while it has copies.
pub fn status(view: &View, subject: Subject<'_>, entry: Option<&Entry>) -> Option<Status> {
    let key = subject.key;
    let workload = view.workloads.get(key).map(AsRef::as_ref);
    let copies = copies(view, key);
    let Some(Entry { intent, revision, .. }) = entry else {
        let leaving = copies.iter().filter(|copy| copy.phase != Phase::Spared).map(Copy::status).collect_vec();
        return (!leaving.is_empty()).then(|| Status { copies: leaving, ..Status::default() });
    };
    let settled = *revision <= view.planned;
    let up_to_date = workload
        .is_some_and(|w| w.subject.manifest == intent.manifest && w.subject.uid == intent.uid && !w.subject.deleted);
    // Until the scheduler answers, what is known is about the version before.
    let generation = match workload {
        _ if settled || up_to_date => intent.generation,
        Some(workload) if workload.subject.uid == intent.uid => workload.subject.generation,
        _ => return None,
    };

    let wanted = copies.iter().any(Copy::is_target);
    let scheduled = workload.is_none_or(|workload| workload.decision.failure.is_none());
    let verdicts = match workload {
        Some(workload) if wanted || !workload.claim.released => {
            let mut verdicts = view.verdicts[key].clone();
            if settled && !up_to_date && verdicts.ready.holds() {
                verdicts.ready = Verdict::no("NotDelivered", "its copies run an earlier version");
            }
            verdicts.listed()
        }
        _ if wanted => {
            Verdicts::of_copies(Verdict::yes("Success", "it follows the workloads that need it"), key, &copies).listed()
        }
        _ if key.is("", "Namespace") => vec![(Condition::READY, Verdict::yes("Stored", ""))],
        _ => vec![(Condition::READY, Verdict::no("NotPlaced", "no placement selects it, and no workload needs it"))],
    };

    let previous = subject.previous.and_then(|previous| previous.folded.as_ref());
    let present = copies.iter().filter(|copy| copy.is_target() || (copy.observed.is_some() && !copy.silent));
    let fold = Fold {
        generation,
        caught_up: wanted
            && scheduled
            && (up_to_date || workload.is_none())
            && intent.refused.is_none()
            && copies.iter().all(|copy| copy.current || !copy.is_target()),
        mode: workload.map_or(StatusMode::PerCopy, |workload| workload.decision.fold),
        copies: &present.map(folded_copy).collect_vec(),
        previous,
        now: subject.now,
    };
    Some(Status {
        uid: intent.uid.clone(),
        source: intent.source,
        generation,
        conditions: subject.conditions(Some(intent), verdicts),
        placement: workload
            .filter(|workload| !workload.claim.released)
            .map(|workload| workload.claim.placement.clone()),
        folded: if copies.is_empty() && previous.is_none() { None } else { kind(view, key, workload).fold(&fold) },
        copies: listed(&copies, subject.previous),
        companions: Vec::new(),
    })
}

/// One for each cluster, by name. Where several workloads want the object, its own speaks, or else the worst off.
fn copies<'a>(view: &'a View, key: &'a ObjectKey) -> Vec<Copy<'a>> {
    let mut by_cluster = BTreeMap::new();
    for (id, workload) in view.by_dependency.get(key).chain([key]).filter_map(|id| view.workloads.get_key_value(id)) {
        for copy in copies::clusters(workload).filter_map(|cluster| copies::judge(view, id, cluster, key)) {
            let outranks = |other: &Copy<'_>| copy.phase > other.phase || (id == key && copy.is_target());
            if by_cluster.get(copy.cluster).is_none_or(outranks) {
                by_cluster.insert(copy.cluster, copy);
            }
        }
    }
    by_cluster.into_values().collect()
}

/// A copy that was spared stays listed after its binding has gone, since nothing else tells of it.
fn listed(copies: &[Copy<'_>], previous: Option<&Status>) -> Vec<CopyStatus> {
    let spared = previous.into_iter().flat_map(|previous| &previous.copies).filter(|old| {
        old.state == Phase::Spared.name() && copies.binary_search_by_key(&&old.cluster, |copy| copy.cluster).is_err()
    });
    copies.iter().map(Copy::status).merge_by(spared.cloned(), |a, b| a.cluster < b.cluster).collect()
}

fn folded_copy<'a>(copy: &Copy<'a>) -> FoldedCopy<'a> {
    let known = copy.observed.filter(|_| !copy.silent);
    FoldedCopy {
        cluster: copy.cluster,
        target: copy.is_target(),
        healthy: known.is_some_and(|observed| observed.healthy),
        status: known.and_then(|observed| observed.status.as_ref()),
        silent: copy.silent,
    }
}

fn kind(view: &View, key: &ObjectKey, own: Option<&Workload>) -> Kind {
    let workload = own.or_else(|| view.workloads.get(view.by_dependency.get(key).next()?).map(AsRef::as_ref));
    let mut items = workload.into_iter().flat_map(|workload| workload.renderings.values()).flat_map(|r| &r.items);
    let rule = items.find(|item| item.key == *key).and_then(|item| view.kinds.get(&item.rule?));
    rule.cloned().unwrap_or_else(|| Kind::of(&key.group, &key.kind))
}
