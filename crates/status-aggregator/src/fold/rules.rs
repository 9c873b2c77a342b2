//! The status of a rule object.

use berth_dialects::{Detail, RescheduleOutcome, RuleStatus};
use berth_model::{
    Condition, Quantity, Resources, Status, Truth,
    rules::{QuotaSpec, RescheduleSpec, Rule},
};
use itertools::Itertools;

use super::{
    Subject, cluster,
    verdict::{Verdict, Verdicts},
};
use crate::view::{Entry, View};

/// How many workloads a placement's status names, so that it stays small however many it holds.
const TROUBLES: usize = 20;

/// `None` while the scheduler has yet to act on this version.
pub fn status(view: &View, subject: Subject<'_>, entry: &Entry) -> Option<Status> {
    let rule = Ruling { view, subject, entry };
    match &entry.rule {
        Some(Rule::Cluster(_)) => Some(rule.cluster()),
        _ if entry.revision > view.planned => None,
        Some(Rule::Placement(_)) => Some(rule.placement()),
        Some(Rule::Quota(spec)) => Some(rule.quota(spec)),
        Some(Rule::Reschedule(spec)) => Some(rule.reschedule(spec)),
        _ => Some(rule.publish(vec![(Condition::READY, Verdict::yes("Stored", ""))], Detail::None)),
    }
}

struct Ruling<'a> {
    view: &'a View,
    subject: Subject<'a>,
    entry: &'a Entry,
}

impl Ruling<'_> {
    fn publish(&self, verdicts: Vec<(&str, Verdict)>, detail: Detail<'_>) -> Status {
        let intent = &self.entry.intent;
        let (generation, conditions) = (intent.generation, self.subject.conditions(Some(intent), verdicts));
        let folded = berth_dialects::project(
            self.subject.key,
            &RuleStatus {
                generation,
                conditions: &conditions,
                detail,
                manifest: &serde_json::Value::Null,
                previous: self.subject.previous.and_then(|old| old.folded.as_ref()),
                now: self.subject.now,
            },
        );
        Status {
            uid: intent.uid.clone(),
            source: intent.source,
            generation,
            conditions,
            folded: Some(folded),
            ..Status::default()
        }
    }

    fn cluster(&self) -> Status {
        let name = &self.subject.key.name;
        let (state, facts) = (self.view.cluster_state(name), self.view.facts.get(name));
        let detail = state.as_ref().zip(facts).map_or(Detail::None, |(state, facts)| Detail::Cluster {
            state,
            version: &facts.version,
            strays: &facts.strays,
            stray_count: facts.stray_count,
        });
        self.publish(vec![(Condition::READY, cluster::readiness(self.view, name))], detail)
    }

    fn placement(&self) -> Status {
        let ids = self.view.by_placement.get(self.subject.key).filter(|id| {
            let workload = &self.view.workloads[*id];
            !workload.claim.released && !workload.subject.deleted
        });
        let held = ids.map(|id| (id, &self.view.verdicts[id])).collect_vec();
        let worst = |of: fn(&Verdicts) -> &Verdict, well: &'static str| {
            let unmet = held.iter().map(|(id, verdicts)| (id, of(verdicts))).filter(|(_, verdict)| !verdict.holds());
            match unmet.rev().max_by_key(|(_, verdict)| verdict.severity()) {
                Some((id, verdict)) => Verdict { message: format!("{id}: {}", verdict.message), ..verdict.clone() },
                None if held.is_empty() => Verdict::yes(well, "it holds no object"),
                None => Verdict::yes(well, ""),
            }
        };
        let verdicts = Verdicts {
            scheduled: worst(|verdicts| &verdicts.scheduled, "Success"),
            applied: worst(|verdicts| &verdicts.applied, "Applied"),
            ready: worst(|verdicts| &verdicts.ready, "Ready"),
        };
        let troubled = held.iter().filter(|(_, verdicts)| verdicts.ready.is_trouble()).take(TROUBLES);
        let troubles = troubled.map(|(id, verdicts)| ((*id).clone(), verdicts.ready.message.clone())).collect_vec();
        let ready = held.iter().filter(|(_, verdicts)| verdicts.ready.holds()).count() as u32;
        self.publish(verdicts.listed(), Detail::Placement { workloads: held.len() as u32, ready, troubles: &troubles })
    }

    fn quota(&self, spec: &QuotaSpec) -> Status {
        let (view, key) = (self.view, self.subject.key);
        let mut used: Resources = spec.hard.keys().map(|name| (name.clone(), Quantity(0))).collect();
        for workload in view.by_namespace.get(&key.namespace).map(|id| &view.workloads[id]) {
            let Some(pod) = &workload.subject.pod else { continue };
            let replicas: i128 =
                workload.decision.targets.values().filter_map(|target| target.replicas).map(i128::from).sum();
            for (name, total) in &mut used {
                total.0 = total.0.saturating_add(QuotaSpec::usage(name, pod).0.saturating_mul(replicas));
            }
        }
        let clusters = spec.clusters.iter().filter(|part| !view.is_silent(&part.cluster)).filter_map(|part| {
            let copies = &view.observation(key, &part.cluster)?.copies;
            Some((part.cluster.clone(), copies.iter().find(|copy| copy.key.is("", "ResourceQuota"))?.status.as_ref()?))
        });
        let ready =
            view.verdicts.get(key).map_or_else(|| Verdict::yes("Stored", ""), |verdicts| verdicts.ready.clone());
        let detail = Detail::Quota { hard: &spec.hard, used: &used, clusters: &clusters.collect_vec() };
        self.publish(vec![(Condition::READY, ready)], detail)
    }

    /// A request is carried out once, so its outcome is final whatever becomes of the workloads.
    fn reschedule(&self, spec: &RescheduleSpec) -> Status {
        let intent = &self.entry.intent;
        let finished = |old: &&Status| old.generation == intent.generation && old.holds(Condition::READY);
        if let Some(previous) = self.subject.previous.filter(finished) {
            return previous.clone();
        }
        let outcomes = spec.workloads.iter().map(|reference| {
            let workload = self.view.workloads.get(&reference.key());
            let done = workload.is_some_and(|workload| workload.decision.rescheduled.contains(&intent.uid));
            (reference.clone(), if done { RescheduleOutcome::Done } else { RescheduleOutcome::NotPlaced })
        });
        let outcomes = outcomes.collect_vec();
        let missed = outcomes.iter().filter(|(_, outcome)| *outcome != RescheduleOutcome::Done).count();
        let message = if missed == 0 { String::new() } else { format!("no placement holds {missed} of its objects") };
        let finished = Some(self.subject.since(Condition::READY, Truth::True));
        self.publish(
            vec![(Condition::READY, Verdict::yes("Finished", message))],
            Detail::Reschedule { outcomes: &outcomes, finished, refusal: None },
        )
    }
}
