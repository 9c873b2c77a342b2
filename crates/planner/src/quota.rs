//! What a namespace may request across the fleet.

use std::collections::BTreeMap;

use berth_model::{Failure, PodShape, Quantity, Resources, SmolStr, Verdict, WorkloadId, rules::QuotaSpec};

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
    pub fn of<'a>(pods: impl Iterator<Item = (&'a SmolStr, &'a PodShape, i128)>) -> Uses {
        let mut uses = Uses::new();
        for (namespace, pod, times) in pods {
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
            let stored =
                stored.get_or_insert_with(|| world.workload(id).map(|it| Use::of(it.pods(id))).unwrap_or_default());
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
