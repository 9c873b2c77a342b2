//! The rolling limits: how many clusters may be without a serving copy, and how many extra may hold one.

use berth_model::{
    ClusterName, EvictionCause, Hold, Moves,
    rules::{Amount, RolloutMode},
};

use super::{Holding, Holdings, Holds, View, budget, changes::Change, copies::State, stages::Turns};

const DEFAULT_LIMIT: Amount = Amount::Percent(25);

fn limit(view: &View<'_>, amount: Option<Amount>) -> usize {
    amount.unwrap_or(DEFAULT_LIMIT).rounded_up(view.targets().count())
}

fn is_rolling(view: &View<'_>) -> bool {
    view.in_turn && view.spec().rollout.mode == RolloutMode::Rolling
}

/// The targets that ought to be serving. A dead cluster is not among them, nor one that is down and cannot be given
/// the current content. One that is down with that content is, even if paused: it is what stops a bad release.
fn counted<'a>(view: &View<'a>, holds: &Holds) -> Vec<&'a ClusterName> {
    let counted = view.targets().filter(|(name, target)| {
        let is_stuck = (holds.contains_key(*name) || target.rendering.is_none()) && !view.is_current(name);
        view.observed.is_live(name) && (!is_stuck || view.copies.is(name, State::Serving))
    });
    counted.map(|(name, _)| name).collect()
}

/// How many copies must stay while others leave.
pub(super) struct Floor {
    serving: usize,
    available: usize,
    least_serving: usize,
    /// For a drain, which also spares the last copy of a workload that has nowhere else to go.
    least_available: usize,
    /// No extra copy is allowed, so old ones go first.
    pub makes_room: bool,
}

impl Floor {
    pub fn of(view: &View<'_>, holds: &Holds) -> Self {
        let (rollout, clusters) = (&view.spec().rollout, || view.workload.bindings.keys());
        let unavailable = limit(view, rollout.max_unavailable);
        let rolls = is_rolling(view) && view.targets().next().is_some();
        let makes_room =
            rolls && !view.workload.memory.divided && unavailable > 0 && limit(view, rollout.max_surge) == 0;
        let least = counted(view, holds).len().saturating_sub(unavailable).max((!makes_room).into());
        Self {
            serving: clusters().filter(|name| view.copies.is(name, State::Serving)).count(),
            available: clusters().filter(|name| view.copies.is_available(name)).count(),
            least_serving: if rolls { least } else { 0 },
            least_available: budget::least_available(view.observed, view.workload)
                .max(view.targets().next().is_none().into()),
            makes_room,
        }
    }

    /// Lets a copy leave if enough stay. With `regardless`, the placement itself has asked not to wait.
    pub fn release(&mut self, view: &View<'_>, cluster: &str, cause: Option<EvictionCause>, regardless: bool) -> bool {
        if !view.copies.is_available(cluster) {
            return true;
        }
        let serving = self.serving - usize::from(view.copies.is(cluster, State::Serving));
        let within_budget = cause != Some(EvictionCause::Drained) || self.available > self.least_available;
        let allowed = within_budget && (regardless || serving >= self.least_serving);
        if allowed {
            (self.serving, self.available) = (serving, self.available - 1);
        }
        allowed
    }
}

/// Takes back the new copies for which `maxSurge` has no room.
pub(super) fn limit_additions(view: &View<'_>, moves: &Moves, holdings: &mut Holdings<'_>, holds: &mut Holds) {
    if !is_rolling(view) || moves.departures.is_empty() {
        return;
    }
    let live = holdings.keys().copied().filter(|name| view.observed.is_live(name));
    let (held, new): (Vec<_>, Vec<_>) = live.partition(|name| view.held(name).is_some());
    let takes_room = |name: &&&ClusterName| match view.target(name) {
        Some(_) => !view.observed.health(name, &view.workload.bindings[**name]).is_some_and(|health| health.failed),
        None => !view.copies.is(name, State::Broken) && holds.get(**name).is_none_or(|hold| *hold == Hold::Budget),
    };
    let most = view.targets().count() + limit(view, view.spec().rollout.max_surge);
    let room = most.saturating_sub(held.iter().filter(takes_room).count());
    // With no copy on its way, nothing would ever make room.
    let is_arriving = |name: &&ClusterName| {
        view.target(name).is_some() && moves.arrivals.contains_key(*name) && !view.is_paused(name)
    };
    for name in new.into_iter().skip(room.max((!held.iter().any(is_arriving)).into())) {
        holdings.remove(name);
        holds.insert(name.clone(), Hold::Budget);
    }
}

/// Takes back the new content that a barrier or `maxUnavailable` forbids. Replica counts still change.
pub(super) fn limit_updates(view: &View<'_>, turns: &Turns<'_>, holdings: &mut Holdings<'_>, holds: &mut Holds) {
    let rollout = &view.spec().rollout;
    let counted = counted(view, holds);
    let serves = |name: &str| view.copies.is(name, State::Serving);
    let is_proven = !counted.is_empty() && counted.iter().all(|name| serves(name) && view.is_current(name));
    let mut unavailable = counted.iter().filter(|name| !serves(name) || !holdings.contains_key(**name)).count();
    // A copy is updated in place, so a limit of zero would allow no update at all.
    let most = limit(view, rollout.max_unavailable).max(1);
    let is_unlimited = !view.in_turn || rollout.mode == RolloutMode::AtOnce || most >= view.targets().count();
    for (name, holding) in holdings.iter_mut() {
        let Some(held) =
            view.held(name).filter(|held| (held.rendering, held.number) != (holding.rendering, holding.number))
        else {
            continue;
        };
        if !holds.contains_key(*name) && matches!(view.changes.get(name), Some(Change::Update(_))) {
            let cost = usize::from(serves(name));
            let allowed = match view.copies.state(name) {
                _ if is_unlimited || (turns.is_up(name) && rollout.max_unavailable.is_none()) => true,
                // Whatever a dead cluster is given, it applies unwatched when it returns.
                _ if !view.observed.is_live(name) => is_proven,
                State::Broken | State::Starting => true,
                _ => unavailable + cost <= most,
            };
            if allowed {
                unavailable += cost;
            } else {
                holds.insert((*name).clone(), Hold::Budget);
            }
        }
        if holds.contains_key(*name) {
            *holding = Holding { replicas: holding.replicas, ..held };
        }
    }
}
