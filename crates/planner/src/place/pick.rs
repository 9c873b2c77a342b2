//! Which of the eligible clusters to use.

use std::{cmp::Reverse, collections::BinaryHeap};

use berth_model::rules::{Pick, Spread};

use super::{
    Request,
    domains::{self, Bounds, Load},
    explain::Lack,
    fleet::View,
    rank::{Candidate, Ranking},
    screen::{is_grouped, spread_name},
    spread::{self, Axis},
};

/// The best that could be picked, and what it lacks of the placement's demands.
pub(super) struct Picks {
    pub picked: Vec<Candidate>,
    pub lack: Option<Lack>,
}

/// How many different first picks are tried when several spreads get in each other's way.
const STARTS: usize = 32;

/// Whether some of this many eligible clusters may be left out.
pub(super) fn is_selective(pick: &Pick, eligible: usize) -> bool {
    pick.max.is_some_and(|max| eligible > max as usize) || pick.spread.iter().any(is_binding)
}

fn is_binding(spread: &Spread) -> bool {
    is_grouped(spread) || (spread.max_skew.is_some() && !spread.soft)
}

pub(super) struct Picker<'a> {
    pub view: View<'a>,
    pub request: &'a Request<'a>,
    pub ranking: &'a Ranking,
}

impl<'a> Picker<'a> {
    pub fn pick(&self, mut candidates: Vec<Candidate>) -> Picks {
        let rule = &self.request.spec.pick;
        if !is_selective(rule, candidates.len()) {
            return self.judge(candidates, &[]);
        }
        self.ranking.shuffle(&mut candidates, self.view, self.request);
        candidates.iter_mut().for_each(|candidate| candidate.key = self.ranking.key(candidate));
        let mut picks = if rule.spread.is_empty() {
            let (top, _, _) = candidates.select_nth_unstable_by_key(self.max(), |candidate| candidate.key);
            self.judge(top.to_vec(), &[])
        } else {
            candidates.sort_unstable_by_key(|candidate| candidate.key);
            self.spread(&candidates)
        };
        if self.request.spec.replicas.needs_room() && !rule.spread.iter().any(is_binding) {
            trade_for_room(&mut picks.picked, candidates, self.request.replicas.unwrap_or(0).into());
        }
        picks
    }

    fn min(&self) -> usize {
        self.request.spec.pick.min.unwrap_or(1).max(1) as usize
    }

    /// Each value that a spread needs gets its top cluster before the limit counts.
    fn max(&self) -> usize {
        let rule = &self.request.spec.pick;
        rule.spread.iter().map(min_groups).fold(rule.max.map_or(usize::MAX, |max| max as usize), usize::max)
    }

    fn axes(&self) -> Vec<Axis<'a>> {
        let axis = |spread| Axis::new(spread, self.view.index.column(spread), min_groups(spread));
        self.request.spec.pick.spread.iter().map(axis).collect()
    }

    fn spread(&self, ranked: &[Candidate]) -> Picks {
        let mut axes = self.axes();
        let mut pool = ranked.to_vec();
        for axis in axes.iter_mut().filter(|axis| is_grouped(axis.spread)) {
            self.narrow(&mut pool, axis);
        }
        let picks = self.take(&spread::cells(&mut pool, &axes), &mut axes, None);
        if picks.lack.is_none() || axes.len() == 1 {
            return picks;
        }
        // Each spread chose its values without regard to the later ones. Let them all choose together.
        let (mut pool, mut axes) = (ranked.to_vec(), self.axes());
        let cells = spread::cells(&mut pool, &axes);
        let mut starts: Vec<_> = (0..cells.len()).collect();
        starts.sort_unstable_by_key(|&cell| cells[cell][0].key);
        let mut retries = starts.into_iter().take(STARTS).map(|start| self.take(&cells, &mut axes, Some(start)));
        retries.find(|picks| picks.lack.is_none()).unwrap_or(picks)
    }

    /// Keeps the candidates of the best values. If no set of values qualifies, those that come closest.
    fn narrow(&self, ranked: &mut Vec<Candidate>, axis: &mut Axis<'_>) {
        let total = self.request.replicas.unwrap_or(0);
        let load = if self.request.spec.replicas.is_divided() { Load::Divided(total) } else { Load::Copied(total) };
        let max = axis.spread.max_groups.map_or(usize::MAX, |max| max as usize);
        let bounds = Bounds { min: axis.wanted, max, clusters: self.min() };
        let mut scored = domains::score(ranked, axis.column, bounds, load);
        let chosen = domains::choose(scored.clone(), bounds).unwrap_or_else(|| {
            scored.sort_unstable_by_key(|domain| (Reverse(domain.size), Reverse(domain.score), domain.value));
            scored.truncate(max);
            scored
        });
        let mut kept = vec![false; axis.column.value_count()];
        chosen.iter().for_each(|domain| kept[domain.value as usize] = true);
        ranked.retain(|candidate| axis.column.first[candidate.at].is_some_and(|value| kept[value as usize]));
        axis.wanted = chosen.len();
    }

    fn take(&self, cells: &[&[Candidate]], axes: &mut [Axis<'_>], start: Option<usize>) -> Picks {
        let picked = spread::take(cells, axes, self.ranking, (self.min(), self.max()), start);
        self.judge(picked, axes)
    }

    fn judge(&self, picked: Vec<Candidate>, axes: &[Axis<'_>]) -> Picks {
        let lack = if let Some(axis) = axes.iter().find(|axis| axis.used() < min_groups(axis.spread)) {
            let by = spread_name(axis.spread).into();
            Some(Lack::Values { by, wanted: min_groups(axis.spread), found: axis.used(), picked: picked.len() })
        } else {
            (picked.len() < self.min()).then(|| Lack::Clusters { wanted: self.min(), found: picked.len() })
        };
        Picks { picked, lack }
    }
}

fn min_groups(spread: &Spread) -> usize {
    if is_grouped(spread) { spread.min_groups.unwrap_or(1).max(1) as usize } else { 0 }
}

/// While the picks cannot take the total, swaps them, last first, for the roomiest other cluster that has more room.
fn trade_for_room(picked: &mut [Candidate], mut others: Vec<Candidate>, total: u64) {
    let mut capacity: u64 = picked.iter().map(Candidate::capacity).sum();
    if capacity >= total {
        return;
    }
    picked.sort_unstable_by_key(|pick| pick.key);
    others.retain(|other| picked.binary_search_by_key(&other.key, |pick| pick.key).is_err());
    others.sort_unstable_by_key(|other| other.key);
    // Of equals, the earliest place wins, and a pick that is swapped out takes the place of its replacement.
    let mut roomiest: BinaryHeap<_> =
        others.iter().enumerate().map(|(place, other)| (other.capacity(), Reverse(place))).collect();
    for pick in picked.iter_mut().rev() {
        let Some(mut best) = roomiest.peek_mut().filter(|_| capacity < total) else { break };
        if best.0 > pick.capacity() {
            capacity += best.0 - pick.capacity();
            best.0 = pick.capacity();
            std::mem::swap(pick, &mut others[best.1.0]);
        }
    }
}
