//! Disruption budgets, which limit evictions and drains.

use berth_model::{EvictionCause, Workload};

use super::Observed;

/// How many copies must stay available.
pub(crate) fn least_available(observed: Observed<'_>, workload: &Workload) -> usize {
    let (spec, targets) = (&workload.claim.spec, &workload.decision.targets);
    let Some(budget) = observed.world.budget(&workload.claim.placement).or(spec.rollout.budget) else { return 0 };
    let total = match spec.pick.max {
        _ if workload.memory.divided => targets.len(),
        Some(max) => max as usize,
        // Those that were drained still count, or each drain would make room for the next.
        None => {
            let left = workload.memory.evictions.iter().filter(|(name, _)| !targets.contains_key(*name));
            targets.len() + left.filter(|(_, eviction)| eviction.cause == EvictionCause::Drained).count()
        }
    };
    let by_unavailable = budget.max_unavailable.map(|amount| total.saturating_sub(amount.rounded_up(total)));
    budget.min_available.map(|amount| amount.rounded_up(total)).max(by_unavailable).unwrap_or(0)
}
