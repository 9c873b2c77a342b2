//! Runs, which deliver the revisions of an `External` placement.

use berth_model::{
    Act, ObjectKey, Staging, Workload,
    rules::{Moment, RolloutMode, RunSpec, RunStages, RunState},
};
use jiff::Timestamp;

use super::{Observed, View, stages};
use crate::{
    clock::{Clock, after},
    world::Entry,
};

/// How much earlier than its placement a run may arrive, since objects that are applied together come in no fixed order.
const EARLY_SECONDS: u32 = 60;

fn is_open(staging: &Staging) -> bool {
    staging.finished.is_none() && staging.failure.is_none()
}

fn is_of(staging: &Staging, uid: &str) -> bool {
    staging.run.as_ref().is_some_and(|(_, own)| own == uid)
}

/// `None` once the run is deleted.
fn state(observed: Observed<'_>, workload: &Workload, staging: &Staging) -> Option<RunState> {
    let mut runs = observed.world.runs(&workload.claim.placement);
    runs.find(|(entry, _)| is_of(staging, &entry.uid)).map(|(_, run)| run.state)
}

/// The run that began last, unless it has failed or is gone. It stays in charge once it has finished.
pub(super) fn in_charge(workload: &Workload) -> Option<&Staging> {
    workload.stagings.iter().find(|staging| is_of(staging, &workload.memory.gate.run) && staging.failure.is_none())
}

/// Gives each run its staging and lets one begin. Returns the revision of the run in charge.
pub(super) fn admit(observed: Observed<'_>, workload: &mut Workload, latest: u64, now: Timestamp) -> Option<u64> {
    let placement = workload.claim.placement.clone();
    let mut runs: Vec<_> = observed.world.runs(&placement).collect();
    runs.sort_by_key(|(entry, _)| entry.created);
    let (mut known, own) =
        std::mem::take(&mut workload.stagings).into_iter().partition::<Vec<_>, _>(|s| s.run.is_some());
    workload.stagings = own;
    let undecided = workload.decision.targets.is_empty() && workload.decision.failure.is_some();
    for (entry, run) in &runs {
        let old = known.iter().position(|staging| is_of(staging, &entry.uid)).map(|at| known.swap_remove(at));
        let mut staging = match old {
            Some(old) if old.revision != 0 || undecided => old,
            None if undecided => continue,
            old => initialize(observed, workload, entry, run, latest, old.map_or(now, |old| old.started)),
        };
        if is_open(&staging) {
            staging.failure = obstacle(workload, staging.revision);
        }
        workload.stagings.push(staging);
    }
    for (entry, _) in runs.iter().filter(|(_, run)| run.state == RunState::Run) {
        take_charge(observed, workload, entry, now);
    }
    let revision = in_charge(workload).map(|staging| staging.revision);
    revision.filter(|revision| obstacle(workload, *revision).is_none())
}

fn obstacle(workload: &Workload, revision: u64) -> Option<String> {
    let kept = &workload.history.revisions;
    if workload.claim.spec.rollout.mode != RolloutMode::External {
        Some(format!("the rollout of {} is not External", workload.claim.placement))
    } else if kept.iter().all(|kept| kept.number != revision) {
        let numbers: Vec<_> = kept.iter().map(|kept| kept.number.to_string()).collect();
        Some(format!("revision {revision} is not kept; those kept are {}", numbers.join(", ")))
    } else {
        None
    }
}

/// Freezes stages, revision and clusters. Objects arrive in no fixed order, so a run that lacks its strategy gets no
/// revision, and is tried again.
fn initialize(
    observed: Observed<'_>,
    workload: &Workload,
    entry: &Entry,
    run: &RunSpec,
    latest: u64,
    now: Timestamp,
) -> Staging {
    let mut staging =
        Staging { run: Some(((*entry.key).clone(), entry.uid.clone())), ..stages::begin(&entry.uid, 0, now) };
    let is_stale =
        observed.world.entry(&run.placement).is_some_and(|it| it.created > after(entry.created, EARLY_SECONDS));
    let stages = match &run.stages {
        // It was for an earlier placement of that name, and would deliver whatever is latest now.
        _ if is_stale => Err(format!("it is older than {}, so make a new run", run.placement)),
        RunStages::Inline(stages) => Ok(stages.as_slice()),
        RunStages::Of(key) => observed.world.strategy(key).ok_or_else(|| format!("{key} does not exist")),
    };
    let layout = stages.and_then(|stages| {
        staging.revision = run.revision.unwrap_or(latest);
        obstacle(workload, staging.revision).map_or_else(|| stages::lay_out(observed, workload, stages), Err)
    });
    match layout {
        Ok(layout) => staging.stages = layout,
        Err(cause) => staging.failure = Some(cause),
    }
    staging
}

/// A run may not begin while another is running, but it may take over from one that is stopped.
fn take_charge(observed: Observed<'_>, workload: &mut Workload, entry: &Entry, now: Timestamp) {
    let find = |uid: &str| workload.stagings.iter().position(|staging| is_of(staging, uid) && is_open(staging));
    let Some(new) = find(&entry.uid).filter(|_| workload.memory.gate.run != entry.uid) else { return };
    if let Some(old) = find(&workload.memory.gate.run) {
        let other = &workload.stagings[old];
        if let (Some(RunState::Run), Some((key, _))) = (state(observed, workload, other), &other.run) {
            let failure = Some(format!("{key} is still running"));
            let staging = &mut workload.stagings[new];
            staging.failure = failure;
            if staging.started == now {
                staging.stages.clear();
            }
            return;
        }
        workload.stagings[old].failure = Some(format!("{} has taken over", entry.key));
        workload.stagings[old].stages.iter_mut().for_each(|stage| stage.awaits = None);
    }
    workload.memory.gate.run = entry.uid.clone();
}

pub(super) fn progress(view: &View<'_>, mut staging: Staging, clock: &mut Clock) -> Staging {
    let workload = view.workload;
    if is_open(&staging) && is_of(&staging, &workload.memory.gate.run) && staging.revision == workload.history.current {
        let running = state(view.observed, workload, &staging) == Some(RunState::Run);
        if stages::walk(view, &mut staging, running, clock) && running && is_cleared(view, &staging) {
            staging.finished = Some(clock.now);
        }
    }
    staging
}

/// Whether no unpicked cluster is left to wait for. One whose replacement was picked after the run was frozen stays
/// for the next run.
fn is_cleared(view: &View<'_>, staging: &Staging) -> bool {
    let frozen = || staging.stages.iter().flat_map(|stage| &stage.clusters);
    let delivered = frozen().filter(|turn| view.target(&turn.cluster).is_some()).count();
    let mut unpicked = view.workload.bindings.keys().filter(|name| view.target(name).is_none());
    delivered < view.targets().count() || unpicked.all(|name| !view.observed.is_live(name) || view.is_paused(name))
}

/// Whether the run in charge has come to its last step, which clears the unpicked clusters.
pub(super) fn is_clearing(view: &View<'_>) -> bool {
    in_charge(view.workload).is_some_and(|staging| {
        let running = state(view.observed, view.workload, staging) == Some(RunState::Run);
        running && is_open(staging) && staging.stages.iter().all(|stage| stage.finished.is_some())
    })
}

/// An approval object that is older than its run or its placement was made for an earlier one of that name.
pub(super) fn approval(
    observed: Observed<'_>,
    run: &ObjectKey,
    stage: &str,
    moment: Moment,
    now: Timestamp,
) -> Option<Act> {
    let placement = observed.world.entry(observed.id).filter(|entry| entry.as_set().is_some());
    let created = placement.into_iter().chain([observed.world.entry(run)?]).map(|entry| entry.created).max()?;
    let (entry, _) = observed.world.approvals(run).find(|(entry, approval)| {
        approval.approved && approval.stage == stage && approval.moment == moment && entry.created >= created
    })?;
    Some(Act { by: entry.key.to_string().into(), at: now, note: String::new() })
}
