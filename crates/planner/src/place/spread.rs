//! Picking clusters one at a time, so that every spread is honoured.

use std::cmp::Reverse;

use berth_model::rules::Spread;

use super::{
    index::Column,
    rank::{Candidate, Ranking},
    screen::is_grouped,
};

/// One spread, and how the picks so far lie over its values.
pub(super) struct Axis<'a> {
    pub spread: &'a Spread,
    pub column: &'a Column,
    /// How many values the picks must cover.
    pub wanted: usize,
    /// The picks of each value.
    counts: Vec<u32>,
    /// The values that some candidate has.
    values: Vec<u32>,
    used: usize,
    least: u32,
    at_least: usize,
    most: u32,
}

impl<'a> Axis<'a> {
    pub fn new(spread: &'a Spread, column: &'a Column, wanted: usize) -> Self {
        Self { spread, column, wanted, counts: Vec::new(), values: Vec::new(), used: 0, least: 0, at_least: 0, most: 0 }
    }

    pub fn used(&self) -> usize {
        self.used
    }

    fn value(&self, candidate: &Candidate) -> Option<u32> {
        self.column.first.get(candidate.at).copied().flatten()
    }

    fn reset(&mut self, cells: &[&[Candidate]]) {
        self.values = cells.iter().filter_map(|cell| self.value(&cell[0])).collect();
        self.values.sort_unstable();
        self.values.dedup();
        self.counts = vec![0; self.column.value_count()];
        (self.used, self.least, self.at_least, self.most) = (0, 0, self.values.len(), 0);
    }

    fn add(&mut self, value: u32) {
        let count = self.counts[value as usize];
        self.counts[value as usize] += 1;
        self.used += usize::from(count == 0);
        self.most = self.most.max(count + 1);
        self.at_least -= usize::from(count == self.least);
        if self.at_least == 0 {
            self.least += 1;
            self.at_least = self.values.iter().filter(|&&value| self.counts[value as usize] == self.least).count();
        }
    }

    /// The largest count less the smallest, after one more pick of a value that has `count`.
    fn skew_after(&self, count: u32) -> u32 {
        self.most.max(count + 1) - self.least - u32::from(count == self.least && self.at_least == 1)
    }
}

/// The penalty for exceeding a skew that does not bar the pick.
const SKEWED: u32 = 1000;

/// What picking a candidate would do. The least is best.
#[derive(Default, PartialEq, Eq, PartialOrd, Ord)]
struct Merit {
    /// The spreads that it brings closer to the values they want.
    covers: Reverse<usize>,
    /// It adds a value to a spread that has all that it wants, and to none that needs one.
    strays: bool,
    key: u128,
}

fn merit(axes: &[Axis<'_>], ranking: &Ranking, candidate: &Candidate) -> Option<Merit> {
    let mut merit = Merit::default();
    // One more than the change in skew, for each spread.
    let mut penalty = 0;
    for axis in axes {
        let Some(value) = axis.value(candidate) else {
            penalty += 1;
            continue;
        };
        let (count, grouped) = (axis.counts[value as usize], is_grouped(axis.spread));
        if grouped && count == 0 {
            if axis.spread.max_groups.is_some_and(|max| axis.used >= max as usize) {
                return None;
            }
            merit.covers.0 += usize::from(axis.used < axis.wanted);
            merit.strays = true;
        }
        let skew = axis.skew_after(count);
        if axis.spread.max_skew.is_some_and(|max| skew > max) {
            if !(axis.spread.soft || (ranking.sticky && candidate.held)) {
                return None;
            }
            penalty += SKEWED;
        }
        if !grouped || axis.spread.max_skew.is_some() {
            penalty += skew + 1 - (axis.most - axis.least);
        }
    }
    merit.strays &= merit.covers.0 == 0;
    merit.key = candidate.key + ranking.penalty(penalty);
    Some(merit)
}

/// Candidates that have the same value on every axis differ only in rank, so each pick compares one of each such cell.
pub(super) fn cells<'c>(ranked: &'c mut [Candidate], axes: &[Axis<'_>]) -> Vec<&'c [Candidate]> {
    for axis in axes {
        ranked.sort_by_key(|candidate| axis.value(candidate));
    }
    ranked.chunk_by(|a, b| axes.iter().all(|axis| axis.value(a) == axis.value(b))).collect()
}

/// Takes up to `max` candidates, beginning in the cell `start` if one is given. Values beyond those wanted are used
/// only to reach `min`.
pub(super) fn take(
    cells: &[&[Candidate]],
    axes: &mut [Axis<'_>],
    ranking: &Ranking,
    (min, max): (usize, usize),
    mut start: Option<usize>,
) -> Vec<Candidate> {
    axes.iter_mut().for_each(|axis| axis.reset(cells));
    let mut cells = cells.to_vec();
    let mut picks = Vec::new();
    while picks.len() < max {
        let open = cells.iter().enumerate().filter(|(at, _)| start.is_none_or(|start| start == *at));
        let best = open.filter_map(|(at, cell)| Some((merit(axes, ranking, cell.first()?)?, at))).min();
        let Some((_, at)) = best.filter(|(merit, _)| !merit.strays || picks.len() < min) else { break };
        let pick = cells[at][0];
        cells[at] = &cells[at][1..];
        for axis in axes.iter_mut() {
            if let Some(value) = axis.value(&pick) {
                axis.add(value);
            }
        }
        picks.push(pick);
        start = None;
    }
    picks
}
