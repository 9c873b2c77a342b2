//! What is known of each eligible cluster, and the order that this puts them in.

use berth_model::{
    ContentHash,
    rules::{Preference, RankKey, SortOrder},
};

use super::{Request, fleet::View, index::Set};

/// An eligible cluster.
#[derive(Clone, Copy)]
pub(super) struct Candidate {
    /// Its rank, lowest first. No two are equal.
    pub key: u128,
    /// Its static weight.
    pub weight: u64,
    /// Its position in the fleet.
    pub at: usize,
    /// Its place among the candidates when nothing else tells them apart.
    pub order: u32,
    /// Zero for the group's own clusters, then each overflow tier.
    pub tier: u16,
    pub held: bool,
    /// The replicas that it has and may keep.
    pub share: u32,
    /// How many more it can take; the most there can be when room plays no part.
    pub room: u32,
    /// The most that it may have.
    pub cap: u32,
    pub score: i32,
}

impl Candidate {
    pub fn new(at: usize) -> Self {
        Self {
            key: 0,
            weight: 1,
            at,
            order: at as u32,
            tier: 0,
            held: false,
            share: 0,
            room: u32::MAX,
            cap: u32::MAX,
            score: 0,
        }
    }

    /// How many replicas it can have in all.
    pub fn capacity(&self) -> u64 {
        self.room.saturating_add(self.share).into()
    }
}

const DEFAULT: [RankKey; 5] = [RankKey::Held, RankKey::Spread, RankKey::Score, RankKey::Room, RankKey::Name];

/// Packs the rank keys into one integer, so that comparing two clusters is one comparison. The tier comes first, and
/// the name last if nothing else is said.
#[derive(Default)]
pub(super) struct Ranking {
    /// For each key, what one step of it is worth; zero for a key that is not used.
    held: u128,
    spread: u128,
    score: u128,
    room: u128,
    name: u128,
    descending: bool,
    drawn: bool,
    /// A held cluster gives way to no other.
    pub sticky: bool,
}

const TIER_SHIFT: u32 = 112;
/// The width of a spread penalty, a score or a position.
const BITS: u32 = 24;
const LARGEST: u32 = (1 << BITS) - 1;

impl Ranking {
    pub fn new(keys: &[RankKey], sticky: bool) -> Self {
        let mut ranking = Self { sticky, ..Self::default() };
        let keys = if keys.is_empty() { &DEFAULT } else { keys };
        let mut shift = TIER_SHIFT;
        for key in sticky.then_some(&RankKey::Held).into_iter().chain(keys).chain([&RankKey::Name]) {
            let (step, bits) = match key {
                RankKey::Held => (&mut ranking.held, 1),
                RankKey::Spread => (&mut ranking.spread, BITS),
                RankKey::Score => (&mut ranking.score, BITS),
                RankKey::Room => (&mut ranking.room, u32::BITS),
                RankKey::Name | RankKey::NameDesc | RankKey::Hash => (&mut ranking.name, BITS),
            };
            if *step == 0 {
                shift -= bits;
                *step = 1 << shift;
                ranking.descending |= *key == RankKey::NameDesc;
                ranking.drawn |= *key == RankKey::Hash;
            }
        }
        ranking
    }

    /// Orders the candidates by lot, if the rank asks for that.
    pub fn shuffle(&self, candidates: &mut [Candidate], view: View<'_>, request: &Request<'_>) {
        let mut drawn: Vec<_> = candidates.iter_mut().filter(|_| self.drawn).collect();
        drawn.sort_by_cached_key(|candidate| {
            let name = &view.members[candidate.at].name;
            (!request.lingering.contains(name), draw(request.placement, name))
        });
        drawn.into_iter().zip(0..).for_each(|(candidate, order)| candidate.order = order);
    }

    pub fn uses_room(&self) -> bool {
        self.room != 0
    }

    pub fn key(&self, candidate: &Candidate) -> u128 {
        let half = (LARGEST / 2) as i32;
        let score = (half - candidate.score.clamp(-half, half)).unsigned_abs();
        let name = if self.descending { LARGEST - candidate.order } else { candidate.order };
        (u128::from(candidate.tier) << TIER_SHIFT)
            + self.held * u128::from(!candidate.held)
            + self.score * u128::from(score)
            + self.room * u128::from(u64::from(u32::MAX) - candidate.capacity())
            + self.name * u128::from(name)
    }

    /// What to add to a key for a pick that would spread badly.
    pub fn penalty(&self, penalty: u32) -> u128 {
        self.spread * u128::from(penalty.min(LARGEST))
    }
}

/// The same for the same names, wherever and whenever it is drawn. The least wins.
pub(super) fn draw(placement: &str, candidate: &str) -> ContentHash {
    ContentHash::of(&(placement, candidate))
}

/// Each member's score, by position. A property is scaled over the eligible clusters that its preference matches.
pub(super) fn scores(view: View<'_>, preferences: &[Preference], eligible: &Set) -> Vec<i32> {
    let mut scores = vec![0_i32; view.members.len()];
    let mut add = |at: usize, points: i32| scores[at] = scores[at].saturating_add(points);
    for preference in preferences {
        let matched = if preference.clusters.is_empty() {
            eligible.clone()
        } else {
            view.select_any(&preference.clusters, eligible)
        };
        let Some(property) = &preference.property else {
            matched.ones().for_each(|at| add(at, preference.weight));
            continue;
        };
        let values: Vec<_> =
            matched.ones().filter_map(|at| Some((at, view.members[at].property(property)?.0))).collect();
        let least = values.iter().map(|(_, value)| *value).min().unwrap_or(0);
        let greatest = values.iter().map(|(_, value)| *value).max().unwrap_or(0);
        let range = greatest.abs_diff(least);
        let worst = if preference.order == SortOrder::Descending { least } else { greatest };
        for (at, value) in values.into_iter().filter(|_| range > 0) {
            // Halves round away from zero.
            let points =
                (2 * u128::from(preference.weight.unsigned_abs()) * value.abs_diff(worst) + range) / (2 * range);
            add(at, i32::try_from(points).unwrap_or(i32::MAX) * preference.weight.signum());
        }
    }
    scores
}
