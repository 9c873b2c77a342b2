//! The status of rule objects that ask for something to be done once: reschedules, runs and approvals.

use berth_dialects::{Detail, RescheduleOutcome};
use berth_model::{
    Condition, ObjectKey, Staging, Status, Truth, Workload,
    rules::{ApprovalSpec, RescheduleSpec, Rule, RunSpec},
};
use itertools::Itertools;

use super::{rules::Ruling, verdict::Verdict};

impl Ruling<'_> {
    /// An outcome is final, whatever then becomes of the workloads.
    fn finished_before(&self) -> Option<Status> {
        let finished = |old: &&Status| old.generation == self.entry.intent.generation && old.holds(Condition::READY);
        self.subject.previous.filter(finished).cloned()
    }

    pub fn reschedule(&self, spec: &RescheduleSpec) -> Status {
        if let Some(finished) = self.finished_before() {
            return finished;
        }
        let uid = &self.entry.intent.uid;
        let workloads = spec.workloads.iter().map(|named| self.view.workloads.get(&named.key())).collect_vec();
        let refusal = workloads.iter().flatten().find_map(|workload| workload.decision.refusals.get(uid));
        let outcomes = spec.workloads.iter().cloned().zip(workloads.iter().map(|workload| match workload {
            Some(workload) if workload.decision.refusals.contains_key(uid) => RescheduleOutcome::Declined,
            Some(workload) if workload.decision.rescheduled.contains(uid) => RescheduleOutcome::Done,
            Some(workload) if !workload.claim.released && !workload.subject.deleted => RescheduleOutcome::Pending,
            _ => RescheduleOutcome::NotPlaced,
        }));
        let outcomes = outcomes.collect_vec();
        let count = |wanted| outcomes.iter().filter(|(_, outcome)| *outcome == wanted).count();
        let ready = match (count(RescheduleOutcome::Pending), count(RescheduleOutcome::NotPlaced), refusal) {
            (0, _, Some(refusal)) => Verdict::yes("Refused", &refusal.message),
            (0, 0, None) => Verdict::yes("Finished", ""),
            (0, missed, None) => Verdict::yes("Finished", format!("no placement holds {missed} of its objects")),
            (pending, ..) => {
                let open = workloads.iter().flatten().filter(|workload| !workload.decision.rescheduled.contains(uid));
                let failure = open.filter_map(|workload| workload.decision.failure.as_ref()).next();
                let cause = failure.map(|failure| format!(": {}", failure.message)).unwrap_or_default();
                Verdict::no("Progressing", format!("{pending} of its workloads cannot be placed yet{cause}"))
            }
        };
        let finished = ready.holds().then(|| self.subject.since(Condition::READY, Truth::True));
        self.publish(vec![(Condition::READY, ready)], Detail::Reschedule { outcomes: &outcomes, finished, refusal })
    }

    /// A run's workload, and its pass through the stages.
    fn staging(&self, run: &ObjectKey) -> Option<(&Workload, Option<&Staging>)> {
        let entry = self.view.objects.get(run)?;
        let Some(Rule::Run(spec)) = &entry.rule else { return None };
        let workload = self.view.workloads.get(&spec.placement)?;
        let is_of_run =
            |staging: &&Staging| staging.run.as_ref().is_some_and(|(key, uid)| key == run && *uid == entry.intent.uid);
        Some((workload, workload.stagings.iter().find(is_of_run)))
    }

    pub fn run(&self, spec: &RunSpec) -> Status {
        let (workload, staging) = self.staging(self.subject.key).unzip();
        let is_forgotten = staging.flatten().is_none_or(|staging| staging.failure.is_some());
        if let Some(finished) = self.finished_before().filter(|_| is_forgotten) {
            return finished;
        }
        let ready = match staging.flatten() {
            None => Verdict::no("NotStarted", format!("{} has no decision to roll out", spec.placement)),
            Some(Staging { failure: Some(cause), .. }) => Verdict::no("Failed", cause),
            Some(Staging { finished: Some(_), .. }) => Verdict::yes("Finished", ""),
            Some(staging) => {
                let message = staging.stages.iter().find(|stage| stage.finished.is_none()).map(|stage| {
                    let awaits = if stage.awaits.is_some() { ", which awaits approval" } else { "" };
                    format!("it is at the stage {}{awaits}", stage.stage.name)
                });
                Verdict::no("Progressing", message.unwrap_or_default())
            }
        };
        self.publish(vec![(Condition::READY, ready)], Detail::Run { staging: staging.flatten(), workload })
    }

    pub fn approval(&self, spec: &ApprovalSpec) -> Status {
        let stages =
            self.staging(&spec.run).and_then(|(_, staging)| staging).into_iter().flat_map(|staging| &staging.stages);
        let accepted = self.finished_before().is_some()
            || stages
                .filter(|stage| stage.stage.name == spec.stage)
                .any(|stage| stage.approved.contains_key(&spec.moment));
        let ready = if accepted { Verdict::yes("Approved", "") } else { Verdict::no("NotApproved", "") };
        self.publish(vec![(Condition::READY, ready)], Detail::Approval { accepted })
    }
}
