//! The order of a move: which clusters may gain now, and which may lose.

use std::collections::BTreeSet;

use berth_kinds::Kind;
use berth_model::{
    BindingHealth, ClusterName, ContentHash, Departure, EvictionCause, Hold, Moves, Target, Workload,
    rules::{Move, MoveOrder},
};

use super::{Holding, Holdings, Holds, View, rolling::Floor};
use crate::{
    clock::{Clock, after},
    failover::move_for,
};

/// What each cluster is to hold now, and the state of the move after that.
pub(super) fn step<'a>(view: &View<'a>, holds: &mut Holds, clock: &mut Clock) -> (Holdings<'a>, Moves) {
    let workload = view.workload;
    let mut step = Step { view, workload, holds, holdings: Holdings::new(), moves: Moves::default() };
    for (name, target) in view.targets() {
        let number = workload.history.current;
        let wanted = target.rendering.map(|rendering| Holding { rendering, replicas: target.replicas, number });
        // A cluster whose rendering failed keeps its last good copy.
        let holding = step.stand_in(name).or(wanted).filter(|_| !step.is_stuck(name)).or_else(|| view.held(name));
        step.holdings.extend(holding.map(|holding| (name, holding)));
    }
    if view.in_turn && workload.bindings.keys().any(|name| step.is_losing(name)) {
        step.order(clock);
    }
    for name in workload.bindings.keys() {
        let is_firm = |hold: &Hold| matches!(hold, Hold::Paused | Hold::Brake(_));
        if workload.memory.gate.vacating.contains(name) && !step.holds.get(name).is_some_and(is_firm) {
            step.holdings.remove(name);
        } else if step.is_stuck(name) {
            step.holdings.extend(view.held(name).map(|held| (name, held)));
        }
    }
    (step.holdings, step.moves)
}

struct Step<'a, 's> {
    view: &'s View<'a>,
    workload: &'a Workload,
    holds: &'s mut Holds,
    /// Starts as the decision, and is held back from there.
    holdings: Holdings<'a>,
    moves: Moves,
}

impl<'a> Step<'a, '_> {
    fn health(&self, cluster: &str) -> Option<&BindingHealth> {
        let binding = self.workload.bindings.get(cluster).filter(|_| self.view.observed.is_live(cluster))?;
        self.view.observed.health(cluster, binding)
    }

    /// Whether it can neither gain nor lose. A copy that only waits for new content can still be scaled.
    fn is_stuck(&self, cluster: &ClusterName) -> bool {
        let target = self.view.target(cluster);
        self.view.is_paused(cluster)
            || target.is_some_and(|target| target.rendering.is_none())
            || (self.holds.contains_key(cluster)
                && target.and(self.view.held(cluster)).is_none()
                && self.stand_in(cluster).is_none())
    }

    fn stand_in(&self, cluster: &str) -> Option<Holding> {
        let stand_ins = self.view.stand_ins;
        let rendering = *stand_ins.renderings.get(cluster)?;
        let waits = matches!(self.holds.get(cluster)?, Hold::Stage(_) | Hold::Stages(_));
        let replicas = self.view.target(cluster)?.replicas;
        (waits && self.view.held(cluster).is_none()).then_some(Holding {
            rendering,
            replicas,
            number: stand_ins.number,
        })
    }

    /// How much a cluster holds beyond its target: replicas if they are divided, else copies.
    fn surplus(&self, cluster: &str) -> u32 {
        let Some(held) = self.view.held(cluster) else { return 0 };
        match (self.workload.memory.divided, self.view.target(cluster)) {
            (true, Some(target)) => held.replicas.unwrap_or(0).saturating_sub(target.replicas.unwrap_or(0)),
            (true, None) => held.replicas.unwrap_or(0).max(1),
            (false, target) => target.is_none().into(),
        }
    }

    fn is_losing(&self, cluster: &ClusterName) -> bool {
        let breaking = |departure: &Departure| self.how(departure).order == MoveOrder::BreakFirst;
        let is_being_removed = self.view.target(cluster).is_none() && self.view.held(cluster).is_none();
        self.surplus(cluster) > 0
            || (is_being_removed && self.workload.memory.moves.departures.get(cluster).is_some_and(breaking))
    }

    fn how(&self, departure: &Departure) -> Move {
        move_for(&self.workload.claim.spec, departure.cause)
    }

    fn order(&mut self, clock: &mut Clock) {
        let workload = self.workload;
        let mut credit = self.arrivals();
        let awaited = self.view.targets().filter(|(name, target)| self.is_awaited(name, target));
        let gainers: BTreeSet<_> = awaited.map(|(name, _)| name).collect();
        let can_gain = !gainers.iter().any(|name| self.is_stuck(name));

        // What is not serving goes first, so that the credit does not take away what is.
        let mut losers: Vec<_> = workload.bindings.keys().filter(|name| self.is_losing(name)).collect();
        losers.sort_by_key(|name| self.health(name).is_some_and(|health| health.healthy));
        losers.sort_by_key(|name| self.view.observed.is_live(name) && !self.moves.arrivals.contains_key(*name));
        let (mut floor, mut must_break) = (Floor::of(self.view, self.holds), false);
        for name in losers {
            let departure = self.departure(name, clock);
            let (how, leaves) = (self.how(&departure), self.view.target(name).is_none());
            let surplus = self.surplus(name);
            let breaks = how.order == MoveOrder::BreakFirst && (can_gain || surplus == 0);
            let stays = self.is_stuck(name) || (how.order == MoveOrder::Manual && leaves);
            let is_late = can_gain && how.deadline_seconds.is_some_and(|s| clock.reached(after(departure.since, s)));
            let makes_room = floor.makes_room && can_gain && departure.cause != Some(EvictionCause::Drained);
            let mut kept = if stays {
                surplus
            } else if breaks || is_late || makes_room || gainers.is_empty() || gainers.contains(name) {
                0
            } else {
                let spent = credit.min(surplus);
                credit -= spent;
                surplus - spent
            };
            if leaves && kept == 0 && surplus > 0 {
                let regardless = breaks || is_late;
                if !floor.release(self.view, name, departure.cause, regardless) {
                    self.holds.insert(name.clone(), Hold::Budget);
                    kept = surplus;
                }
            }
            let breaks = breaks && kept == 0;
            // A cluster that cannot be used cannot confirm a removal either, so nothing waits for it.
            must_break |= breaks && leaves && self.view.observed.is_live(name);
            if kept > 0 {
                self.hold(name, kept);
            }
            if kept > 0 || (breaks && leaves) {
                self.moves.departures.insert(name.clone(), departure);
            }
        }
        if must_break {
            gainers.into_iter().for_each(|name| self.delay(name));
        }
        if self.moves.departures.is_empty() {
            self.moves.arrivals.clear();
        }
        self.moves
            .arrivals
            .retain(|name, _| self.holdings.contains_key(name) || workload.decision.targets.contains_key(name));
    }

    /// Notes the clusters that gain, and returns how much they have made available since the last step.
    fn arrivals(&mut self) -> u32 {
        let divided = self.workload.memory.divided;
        self.moves.arrivals.clone_from(&self.workload.memory.moves.arrivals);
        let mut credit = 0u32;
        for (name, target) in self.view.targets() {
            let (held, wanted) = (self.view.held(name), target.replicas.unwrap_or(0));
            let has = held.and_then(|held| held.replicas).unwrap_or(0);
            let gains = held.is_none() || wanted > has;
            let Some(counted) = self.moves.arrivals.get(name).copied().or(gains.then_some(has)) else { continue };
            let health = self.health(name).filter(|_| !gains);
            let is_healthy = health.is_some_and(|health| health.healthy);
            let available = if is_healthy { wanted } else { health.and_then(|h| h.available).unwrap_or(0).min(wanted) };
            let earned = if divided { available.saturating_sub(counted) } else { (is_healthy && counted == 0).into() };
            credit = credit.saturating_add(earned);
            if is_healthy {
                self.moves.arrivals.remove(name);
            } else {
                self.moves.arrivals.insert(name.clone(), if divided { counted.max(available) } else { counted });
            }
        }
        credit
    }

    fn is_awaited(&self, cluster: &str, target: &Target) -> bool {
        self.moves
            .arrivals
            .get(cluster)
            .is_some_and(|&counted| !self.workload.memory.divided || counted == 0 || Some(counted) < target.replicas)
    }

    fn departure(&self, cluster: &str, clock: &Clock) -> Departure {
        let memory = &self.workload.memory;
        let cause = memory.evictions.get(cluster).map(|eviction| eviction.cause);
        match memory.moves.departures.get(cluster) {
            // A drain's rules end with the drain.
            Some(known) if cause == Some(EvictionCause::Requested) || known.cause == Some(EvictionCause::Drained) => {
                Departure { cause, ..*known }
            }
            Some(known) => Departure { cause: known.cause.or(cause), ..*known },
            None => Departure { since: clock.now, cause },
        }
    }

    /// Lets a loser keep `kept` of its surplus.
    fn hold(&mut self, cluster: &'a ClusterName, kept: u32) {
        let Some(mut holding) = self.view.held(cluster) else { return };
        let target = self.view.target(cluster);
        if self.workload.memory.divided {
            let floor = target.and_then(|target| target.replicas).unwrap_or(0);
            holding.replicas = holding.replicas.map(|replicas| replicas.min(floor.saturating_add(kept)));
        }
        // Scaling down is how a workload is stopped, so it does not wait for the move.
        if let Some(total) = self.workload.subject.replicas {
            holding.replicas = holding.replicas.map(|replicas| replicas.min(total));
        }
        if let Some(rendering) = target.and_then(|target| target.rendering).filter(|new| self.fits_any_count(*new)) {
            (holding.rendering, holding.number) = (rendering, self.workload.history.current);
        }
        self.holdings.insert(cluster, holding);
    }

    /// Keeps a gainer at what it has.
    fn delay(&mut self, cluster: &'a ClusterName) {
        match self.view.held(cluster) {
            None => drop(self.holdings.remove(cluster)),
            Some(held) if self.holdings.get(cluster).is_some_and(|next| next.replicas > held.replicas) => {
                self.holdings.insert(cluster, held);
            }
            Some(_) => {}
        }
    }

    /// Edits can reach a cluster that keeps more than its share, unless they carry bounds made for that share.
    fn fits_any_count(&self, rendering: ContentHash) -> bool {
        !self.workload.items(Some(rendering)).iter().any(|item| Kind::of(&item.key.group, &item.key.kind).divides())
    }
}
