//! What a namespace may request across the fleet.

use std::collections::BTreeMap;

use berth_model::{
    Failure, Load, PodShape, Quantity, Resources, SmolStr, Verdict, Workload, WorkloadId, rules::QuotaSpec,
};

use crate::World;

/// The requests and limits of some replicas, added up.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Use {
    pods: i128,
    total: PodShape,
}

/// By namespace.
pub(crate) type Uses = BTreeMap<SmolStr, Use>;

impl Use {
    /// What a workload's decision uses. Finished runs use nothing.
    pub fn of(id: &WorkloadId, workload: &Workload) -> Uses {
        let Workload { subject, decision, memory, .. } = workload;
        let running = decision.targets.iter().filter(|(name, _)| !memory.finished.contains(*name));
        Self::of_copies(id, subject.pod.as_deref(), &subject.loads, running.map(|(_, target)| target.replicas))
    }

    /// Of copies with these counts of the main object's `pod`, or with the `loads` of a set.
    pub fn of_copies(
        id: &WorkloadId,
        pod: Option<&PodShape>,
        loads: &[Load],
        counts: impl Iterator<Item = Option<u32>>,
    ) -> Uses {
        let (copies, replicas) =
            counts.fold((0, 0), |(copies, sum), count| (copies + 1, sum + i128::from(count.unwrap_or(0))));
        let members = loads.iter().map(|load| (&load.namespace, &*load.pod, copies * i128::from(load.replicas)));
        let mut uses = Uses::new();
        for (namespace, pod, times) in pod.map(|pod| (&id.namespace, pod, replicas)).into_iter().chain(members) {
            let all = uses.entry(namespace.clone()).or_default();
            all.pods += times;
            add(&mut all.total.requests, &pod.requests, times);
            add(&mut all.total.limits, &pod.limits, times);
        }
        uses
    }

    pub fn add(&mut self, other: &Self, times: i128) {
        self.pods += other.pods * times;
        add(&mut self.total.requests, &other.total.requests, times);
        add(&mut self.total.limits, &other.total.limits, times);
    }

    /// Whether it has at least as much of everything.
    pub fn covers(&self, other: &Self) -> bool {
        let covers = |ours: &Resources, theirs: &Resources| theirs.iter().all(|(name, x)| ours.get(name) >= Some(x));
        self.pods >= other.pods
            && covers(&self.total.requests, &other.total.requests)
            && covers(&self.total.limits, &other.total.limits)
    }

    fn amount(&self, entry: &str) -> i128 {
        QuotaSpec::usage(entry, &self.total).0.saturating_mul(if entry == "pods" { self.pods } else { 1 })
    }
}

fn add(sum: &mut Resources, amounts: &Resources, times: i128) {
    for (name, amount) in amounts {
        let total = sum.entry(name.clone()).or_default();
        *total = Quantity(total.0.saturating_add(amount.0.saturating_mul(times)));
    }
    sum.retain(|_, total| total.0 != 0);
}

/// Fails if going from the stored decision to `wanted` raises a namespace's use of something above a quota.
pub(crate) fn check(world: &World, id: &WorkloadId, wanted: &Uses) -> Result<(), Failure> {
    let mut stored = None;
    for (namespace, wanted) in wanted {
        for (key, quota) in world.quotas(namespace) {
            let stored = stored.get_or_insert_with(|| world.workload(id).map(|it| Use::of(id, it)).unwrap_or_default());
            for (entry, hard) in &quota.hard {
                let rise = wanted.amount(entry).saturating_sub(stored.get(namespace).map_or(0, |it| it.amount(entry)));
                let used = world.used(namespace).map_or(0, |used| used.amount(entry));
                if rise > 0 && used.saturating_add(rise) > hard.0 {
                    let message = format!("the namespace's {entry} would rise above the {hard} that {key} allows");
                    return Err(Failure { verdict: Verdict::QuotaExceeded, message });
                }
            }
        }
    }
    Ok(())
}
