//! Choosing which values of a field or label to use, for a spread with `minGroups` or `maxGroups`.

use std::cmp::Reverse;

use fixedbitset::FixedBitSet;

use super::{index::Column, rank::Candidate};

/// The eligible clusters that share one value.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Domain {
    /// Ordered as the values themselves are.
    pub value: u32,
    pub size: usize,
    pub score: i64,
}

/// What a set of domains must offer.
#[derive(Clone, Copy, Debug)]
pub(super) struct Bounds {
    pub min: usize,
    pub max: usize,
    pub clusters: usize,
}

impl Bounds {
    fn met_by(&self, domains: usize, clusters: usize) -> bool {
        domains >= self.min && clusters >= self.clusters
    }

    /// How many of these, from the first, it takes to qualify.
    fn prefix(&self, domains: &[Domain]) -> Option<usize> {
        let mut clusters = 0;
        (1..=domains.len().min(self.max)).find(|&count| {
            clusters += domains[count - 1].size;
            self.met_by(count, clusters)
        })
    }
}

/// The replicas that a domain is judged by.
#[derive(Clone, Copy)]
pub(super) enum Load {
    Copied(u32),
    Divided(u32),
}

#[derive(Clone, Copy, Default)]
struct Tally {
    size: usize,
    counted: usize,
    capacity: u64,
    points: i64,
}

/// A thousand for each cluster that fits a whole copy, or for each replica of the domain's part that it has room for,
/// plus the mean over the clusters counted of their own score and 100 if held. `ranked` is in rank order.
pub(super) fn score(ranked: &[Candidate], column: &Column, bounds: Bounds, load: Load) -> Vec<Domain> {
    let part = |total: u32| u64::from(total).div_ceil(bounds.min as u64);
    let mut tallies = vec![Tally::default(); column.value_count()];
    for candidate in ranked {
        let Some(value) = column.first[candidate.at] else { continue };
        let tally = &mut tallies[value as usize];
        tally.size += 1;
        let counts = match load {
            Load::Copied(total) => candidate.capacity() >= total.into(),
            Load::Divided(total) => tally.counted < bounds.clusters.max(bounds.min) || tally.capacity < part(total),
        };
        if counts {
            tally.counted += 1;
            tally.capacity += candidate.capacity();
            tally.points += i64::from(candidate.score) + if candidate.held { 100 } else { 0 };
        }
    }
    let domain = |(tally, value): (Tally, u32)| {
        let units = match load {
            Load::Copied(_) => tally.counted as i64,
            Load::Divided(total) => tally.capacity.min(part(total)) as i64,
        };
        Domain { value, size: tally.size, score: 1000 * units + tally.points / tally.counted.max(1) as i64 }
    };
    tallies.into_iter().zip(0..).filter(|(tally, _)| tally.size > 0).map(domain).collect()
}

/// The most steps that the exact search may take.
const SEARCH_BUDGET: usize = 1 << 22;

/// The set with the highest total score, then the most clusters, cut to its best-scored part that still qualifies.
/// `None` only if no set qualifies.
pub(super) fn choose(mut domains: Vec<Domain>, bounds: Bounds) -> Option<Vec<Domain>> {
    domains.sort_unstable_by_key(|domain| (domain.size, Reverse(domain.score), domain.value));
    let most = bounds.max.min(bounds.min.max(bounds.clusters)).min(domains.len());
    let any_will_do = bounds.prefix(&domains) == Some(bounds.min);
    let steps = domains.len().saturating_mul(most + 1).saturating_mul(bounds.clusters.saturating_add(1));
    let mut chosen =
        if any_will_do || steps > SEARCH_BUDGET { greedy(domains, bounds)? } else { search(&domains, bounds, most)? };
    chosen.sort_unstable_by_key(|domain| (Reverse(domain.score), domain.value));
    chosen.truncate(bounds.prefix(&chosen)?);
    Some(chosen)
}

/// The best-scored domains, or if those hold too few clusters, the largest. Exact when any `min` domains qualify.
fn greedy(mut domains: Vec<Domain>, bounds: Bounds) -> Option<Vec<Domain>> {
    domains.sort_unstable_by_key(|domain| (Reverse(domain.score), Reverse(domain.size), domain.value));
    if bounds.prefix(&domains).is_none() {
        domains.sort_by_key(|domain| Reverse(domain.size));
    }
    domains.truncate(bounds.prefix(&domains)?);
    Some(domains)
}

/// Considers the sets that are built from the smallest domain up and end as soon as they qualify; of equals, the one
/// that takes earlier domains wins. This is a knapsack over the number of domains and of clusters taken so far.
fn search(domains: &[Domain], bounds: Bounds, most: usize) -> Option<Vec<Domain>> {
    let width = bounds.clusters + 1;
    let states = (most + 1) * width;
    let state = |count: usize, clusters: usize| count * width + clusters.min(bounds.clusters);
    // The best score and size that the domains from the current one on can add to each state.
    let mut best: Vec<Option<(i64, usize)>> =
        (0..states).map(|at| bounds.met_by(at / width, at % width).then_some((0, 0))).collect();
    let mut taken = FixedBitSet::with_capacity(domains.len() * states);
    for (number, domain) in domains.iter().enumerate().rev() {
        for (count, clusters) in (0..most).flat_map(|count| (0..width).map(move |clusters| (count, clusters))) {
            let rest = best[state(count + 1, clusters + domain.size)];
            let with = rest.map(|(score, size)| (score + domain.score, size + domain.size));
            if !bounds.met_by(count, clusters) && with.is_some() && with >= best[state(count, clusters)] {
                best[state(count, clusters)] = with;
                taken.insert(number * states + state(count, clusters));
            }
        }
    }
    best[0]?;
    let (mut chosen, mut clusters) = (Vec::new(), 0);
    for (number, domain) in domains.iter().enumerate() {
        if taken[number * states + state(chosen.len(), clusters)] {
            chosen.push(*domain);
            clusters += domain.size;
        }
    }
    Some(chosen)
}
