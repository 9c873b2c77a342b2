//! What a namespace may request across the fleet.

use berth_model::{Failure, PodShape, Quantity, Resources, Share, Verdict, Workload, WorkloadId, rules::QuotaSpec};

use crate::World;

/// The requests and limits of some replicas, added up.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Use {
    pods: i128,
    total: PodShape,
}

impl Use {
    /// What a workload's decision uses. Finished runs use nothing.
    pub fn of(workload: &Workload) -> Self {
        let running = workload.decision.targets.iter().filter(|(name, _)| !workload.memory.finished.contains(*name));
        Self::of_replicas(workload.subject.pod.as_deref(), running.map(|(_, target)| target.replicas))
    }

    pub fn of_shares<'a>(pod: Option<&PodShape>, shares: impl Iterator<Item = &'a Share>) -> Self {
        Self::of_replicas(pod, shares.map(|share| share.replicas))
    }

    fn of_replicas(pod: Option<&PodShape>, counts: impl Iterator<Item = Option<u32>>) -> Self {
        let mut all = Self::default();
        if let Some(pod) = pod {
            all.pods = counts.flatten().map(i128::from).sum();
            add(&mut all.total.requests, &pod.requests, all.pods);
            add(&mut all.total.limits, &pod.limits, all.pods);
        }
        all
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

/// Fails if going from the stored decision to `wanted` raises the namespace's use of something above a quota.
pub(crate) fn check(world: &World, id: &WorkloadId, wanted: impl FnOnce() -> Use) -> Result<(), Failure> {
    let mut quotas = world.quotas(&id.namespace).peekable();
    if quotas.peek().is_none() {
        return Ok(());
    }
    let (wanted, current) = (wanted(), world.workload(id).map(|workload| Use::of(workload)).unwrap_or_default());
    for (key, quota) in quotas {
        for (entry, hard) in &quota.hard {
            let rise = wanted.amount(entry).saturating_sub(current.amount(entry));
            let used = world.used(&id.namespace).map_or(0, |used| used.amount(entry));
            if rise > 0 && used.saturating_add(rise) > hard.0 {
                let message = format!("the namespace's {entry} would rise above the {hard} that {key} allows");
                return Err(Failure { verdict: Verdict::QuotaExceeded, message });
            }
        }
    }
    Ok(())
}
