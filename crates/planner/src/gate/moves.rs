//! The order of a move: which clusters may gain now, and which may lose.

use std::collections::{BTreeMap, BTreeSet};

use berth_kinds::Kind;
use berth_model::{
    BindingHealth, ClusterName, ContentHash, Departure, EvictionCause, Moves, Target, Workload,
    rules::{Move, MoveOrder},
};

use super::{Facts, Holding, is_suspended};
use crate::{
    clock::{Clock, after},
    failover::move_for,
};

/// What each cluster is to hold now, and the state of the move after that.
pub(super) fn step<'a>(
    workload: &'a Workload,
    interchangeable: bool,
    facts: &impl Facts,
    clock: &mut Clock,
) -> (BTreeMap<&'a ClusterName, Holding>, Moves) {
    let mut step = Step { workload, facts, holdings: BTreeMap::new(), moves: Moves::default() };
    for (name, target) in step.targets() {
        // A cluster whose rendering failed keeps its last good copy.
        let wanted = target.rendering.map(|rendering| Holding { rendering, replicas: target.replicas });
        step.holdings.extend(wanted.or_else(|| step.held(name)).map(|holding| (name, holding)));
    }
    if interchangeable && workload.bindings.keys().any(|name| step.is_losing(name)) {
        step.order(clock);
    }
    (step.holdings, step.moves)
}

struct Step<'a, 'f, F> {
    workload: &'a Workload,
    facts: &'f F,
    /// Starts as the decision, and is held back from there.
    holdings: BTreeMap<&'a ClusterName, Holding>,
    moves: Moves,
}

impl<'a, F: Facts> Step<'a, '_, F> {
    /// A cluster on which an override drops the main object is no target.
    fn targets(&self) -> impl Iterator<Item = (&'a ClusterName, &'a Target)> + use<'a, F> {
        let workload = self.workload;
        workload.decision.targets.iter().filter(move |(_, target)| !is_dropped(workload, target))
    }

    fn target(&self, cluster: &str) -> Option<&'a Target> {
        self.workload.decision.targets.get(cluster).filter(|target| !is_dropped(self.workload, target))
    }

    fn held(&self, cluster: &str) -> Option<Holding> {
        Holding::of(self.workload.bindings.get(cluster)?)
    }

    fn health(&self, cluster: &str) -> Option<&BindingHealth> {
        let binding = self.workload.bindings.get(cluster).filter(|_| self.facts.is_ready(cluster))?;
        self.facts.health(cluster, binding)
    }

    fn is_stuck(&self, cluster: &ClusterName) -> bool {
        is_suspended(&self.workload.claim.spec, cluster) || self.target(cluster).is_some_and(|t| t.rendering.is_none())
    }

    /// How much a cluster holds beyond its target: replicas if they are divided, else copies.
    fn surplus(&self, cluster: &str) -> u32 {
        let Some(held) = self.held(cluster) else { return 0 };
        match (self.workload.memory.divided, self.target(cluster)) {
            (true, Some(target)) => held.replicas.unwrap_or(0).saturating_sub(target.replicas.unwrap_or(0)),
            (true, None) => held.replicas.unwrap_or(0).max(1),
            (false, target) => target.is_none().into(),
        }
    }

    fn is_losing(&self, cluster: &ClusterName) -> bool {
        let breaking = |departure: &Departure| self.how(departure).order == MoveOrder::BreakFirst;
        let is_being_removed = self.target(cluster).is_none() && self.held(cluster).is_none();
        self.surplus(cluster) > 0
            || (is_being_removed && self.workload.memory.moves.departures.get(cluster).is_some_and(breaking))
    }

    fn how(&self, departure: &Departure) -> Move {
        move_for(&self.workload.claim.spec, departure.cause)
    }

    fn order(&mut self, clock: &mut Clock) {
        let workload = self.workload;
        let mut credit = self.arrivals();
        let awaited = self.targets().filter(|(name, target)| self.is_awaited(name, target));
        let gainers: BTreeSet<_> = awaited.map(|(name, _)| name).collect();
        let can_gain = !gainers.iter().any(|name| self.is_stuck(name));

        // What is not serving goes first, so that the credit does not take away what is.
        let mut losers: Vec<_> = workload.bindings.keys().filter(|name| self.is_losing(name)).collect();
        losers.sort_by_key(|name| self.health(name).is_some_and(|health| health.healthy));
        losers.sort_by_key(|name| self.facts.is_ready(name) && !self.moves.arrivals.contains_key(*name));
        let mut must_break = false;
        for name in losers {
            let departure = self.departure(name, clock);
            let (how, leaves) = (self.how(&departure), self.target(name).is_none());
            let surplus = self.surplus(name);
            let breaks = how.order == MoveOrder::BreakFirst && (can_gain || surplus == 0);
            let kept = if self.is_stuck(name) || (how.order == MoveOrder::Manual && leaves) {
                surplus
            } else if breaks
                || gainers.is_empty()
                || gainers.contains(name)
                || how.deadline_seconds.is_some_and(|seconds| clock.reached(after(departure.since, seconds)))
            {
                0
            } else {
                let spent = credit.min(surplus);
                credit -= spent;
                surplus - spent
            };
            // A cluster that cannot be used cannot confirm a removal either, so nothing waits for it.
            must_break |= breaks && leaves && self.facts.is_ready(name);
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
        for (name, target) in self.targets() {
            let (held, wanted) = (self.held(name), target.replicas.unwrap_or(0));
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
            Some(known) if cause == Some(EvictionCause::Requested) => Departure { cause, ..*known },
            Some(known) => Departure { cause: known.cause.or(cause), ..*known },
            None => Departure { since: clock.now, cause },
        }
    }

    /// Lets a loser keep `kept` of its surplus.
    fn hold(&mut self, cluster: &'a ClusterName, kept: u32) {
        let Some(mut holding) = self.held(cluster) else { return };
        let target = self.target(cluster);
        if self.workload.memory.divided {
            let floor = target.and_then(|target| target.replicas).unwrap_or(0);
            holding.replicas = holding.replicas.map(|replicas| replicas.min(floor.saturating_add(kept)));
        }
        if let Some(rendering) = target.and_then(|target| target.rendering).filter(|new| self.fits_any_count(*new)) {
            holding.rendering = rendering;
        }
        self.holdings.insert(cluster, holding);
    }

    /// Keeps a gainer at what it has.
    fn delay(&mut self, cluster: &'a ClusterName) {
        match self.held(cluster) {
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

fn is_dropped(workload: &Workload, target: &Target) -> bool {
    target.rendering.is_some() && workload.items(target.rendering).is_empty()
}
