//! A workload's revisions, and how far its rollout has got.

use anyhow::Result;
use berth_proto::{key_of, v1};
use itertools::Itertools;

use super::{age_of, or_none, reference, section, some_of};
use crate::terminal::say;

pub fn shares(shares: &[v1::Share]) -> String {
    some_of(shares.iter().map(|share| match share.replicas {
        Some(replicas) => format!("{}={replicas}", share.cluster),
        None => share.cluster.clone(),
    }))
}

pub fn revisions(history: &v1::WorkloadHistory) -> Result<()> {
    let row = |revision: &v1::WorkloadRevision| {
        let act = revision.act.clone().unwrap_or_default();
        let current = if revision.number == history.current { " (current)" } else { "" };
        let changed = revision.changed.iter().filter_map(|key| key_of(Some(key)).ok()).map(|key| reference(&key));
        let number = format!("{}{current}", revision.number);
        [number, or_none(Some(act.at)), or_none(Some(act.by)), some_of(&revision.clusters), some_of(changed)]
    };
    section("Revisions:", ["REVISION", "TIME", "BY", "CLUSTERS", "CHANGED"], history.revisions.iter().map(row))
}

pub fn shifts(history: &v1::WorkloadHistory) -> Result<()> {
    let row = |shift: &v1::Shift| {
        let act = shift.act.clone().unwrap_or_default();
        [act.at, or_none(Some(act.by)), shares(&shift.gained), shares(&shift.lost), act.note]
    };
    section("Shifts:", ["TIME", "BY", "GAINED", "LOST", "CAUSE"], history.shifts.iter().map(row))
}

pub fn progress(history: &v1::WorkloadHistory) -> Result<()> {
    if let Some(act) = &history.rolled_back {
        let by = if act.by.is_empty() { String::new() } else { format!(" by {}", act.by) };
        let note = if act.note.is_empty() { String::new() } else { format!(": {}", act.note) };
        say(format_args!("Rolled back to revision {}{by}, {} ago{note}", history.current, age_of(&act.at)))?;
    }
    for staging in &history.stagings {
        let run = key_of(staging.run.as_ref()).map(|run| format!(", by {run}")).unwrap_or_default();
        let row = |stage: &v1::StageProgress| {
            let updated = format!("{}/{}", stage.updated, stage.clusters.len());
            let approvers = some_of(stage.approvals.iter().map(|act| &act.by).unique());
            [stage.name.clone(), stage.state.clone(), updated, some_of(&stage.clusters), approvers]
        };
        let title = format!("Stages of revision {}{run}:", staging.revision);
        section(&title, ["STAGE", "STATE", "UPDATED", "CLUSTERS", "APPROVED-BY"], staging.stages.iter().map(row))?;
        if !staging.failure.is_empty() {
            say(format_args!("The rollout of revision {}{run} has stopped: {}", staging.revision, staging.failure))?;
        }
    }
    section("Holds:", ["CLUSTER", "WHY"], history.holds.iter().sorted().map(|(name, why)| [name.clone(), why.clone()]))
}
