//! Random histories of rollouts. The rules are checked against what the simulated clusters run, not against what the
//! gate believes.

use std::collections::BTreeSet;

use berth_model::{ClusterName, ContentHash, Truth, Workload};
use fastrand::Rng;

use super::*;

const HISTORIES: u64 = 2000;
const EVENTS: usize = 24;
const CANARIES: [&str; 2] = ["a", "b"];

struct History {
    rng: Rng,
    sim: Sim,
    log: Vec<String>,
    /// The clusters that have not yet applied their latest content.
    behind: BTreeSet<ClusterName>,
    /// Those that were given a copy in the move that is under way, and have not been up since.
    arriving: BTreeSet<&'static str>,
    windowed: BTreeSet<&'static str>,
    /// The revisions that may go beyond the canaries: they were approved, or there was no canary.
    passed: BTreeSet<u64>,
}

impl Drop for History {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("{}", self.log.join("\n"));
        }
    }
}

fn content(workload: &Workload, name: &str) -> Option<ContentHash> {
    workload.items(workload.bindings.get(name)?.rendering).last().map(|main| main.content)
}

impl History {
    fn placement(&mut self) -> Value {
        let rng = &mut self.rng;
        let mut rollout = json!({"maxUnavailable": rng.u32(1..3), "maxSurge": rng.u32(1..3)});
        if rng.u8(..3) == 0 {
            let canary = json!({"name": "canary", "clusters": [{"names": CANARIES}], "approveAfter": true});
            let rest = json!({"name": "rest", "maxConcurrency": rng.u32(1..3), "soakSeconds": rng.u32(..30)});
            rollout["stages"] = json!([canary, rest]);
            rollout["rollbackAfterSeconds"] = json!(rng.bool().then_some(40));
        }
        let options = [
            weights(&[]),
            json!({"pick": {"max": 2}}),
            json!({"failover": {"unreachableSeconds": 30}}),
            json!({"rollout": {"budget": {"minAvailable": 2}}}),
            json!({"rollout": {"settleSeconds": 10, "untracked": ["Deployment"]}}),
        ];
        let spec = options.into_iter().filter(|_| rng.u8(..4) == 0).fold(json!({"rollout": rollout}), Value::with);
        placement("p", &Vec::from_iter(CLUSTERS.into_iter().filter(|_| rng.u8(..4) > 0)), spec)
    }

    fn happen(&mut self) {
        let (name, on, kind) = (CLUSTERS[self.rng.usize(..4)], self.rng.bool(), self.rng.u8(..32));
        let (number, placement) = (self.rng.u32(1..7), (kind < 3).then(|| self.placement()));
        self.log.push(format!("event {kind} {name} {on} {number} {}", json!(placement)));
        let (sim, image) = (&mut self.sim, format!("{}:{}", if on { "app" } else { "bad" }, self.log.len()));
        match kind {
            0..3 => sim.put(placement.unwrap()),
            3..8 => sim.put(deployment("web", number.max(4)).with_image(&image)),
            8..10 => sim.set_fits(name, on.then_some(0)),
            10..12 => sim.set_ready(name, if on { Truth::True } else { Truth::Unknown }),
            12 => sim.set_paused(cluster(name), on),
            13 => sim.set_paused(if on { Scope::Fleet } else { workload() }, number < 3),
            14 => {
                self.windowed.insert(name);
                sim.put(with_window(name))
            }
            15 if on => sim.remove(&with_window(name)),
            15 => {
                self.windowed.remove(name);
                sim.join(name)
            }
            16 => sim.set_drain(name, on.then_some(false)),
            17 => sim.set_braking(on).confirm(),
            18 => sim.roll_back(number.into()),
            19 => sim.reload(number),
            20..23 => sim.leap(if on { 15 } else { 150 * number }),
            23..25 => self.approve(),
            _ => self.sync(),
        };
    }

    fn approve(&mut self) -> &mut Sim {
        self.passed.extend(self.sim.awaited().map(|_| self.sim.staging().revision));
        self.sim.approve()
    }

    fn is_ready(&self, name: &str) -> bool {
        self.sim.clusters[name].state.ready == Truth::True
    }

    fn is_paused(&self, name: &str) -> bool {
        let mut scopes = [Scope::Fleet, workload(), cluster(name)].into_iter();
        scopes.any(|scope| self.sim.operations.get(&scope).is_some_and(|operations| operations.paused.is_some()))
    }

    fn is_closed(&self, name: &str) -> bool {
        self.windowed.contains(name) && !(14 * 3600..14 * 3600 + 1800).contains(&(self.sim.now.as_second() % 86400))
    }

    /// It runs its binding's content, with pods that are available.
    fn runs(&self, name: &str) -> bool {
        let has_pods = self.sim.copy(name, &web()).is_some_and(|copy| copy.available > 0);
        self.is_ready(name) && !self.behind.contains(name) && has_pods
    }

    /// It has also said so.
    fn is_up(&self, name: &str) -> bool {
        self.runs(name) && self.reports_health(name)
    }

    fn reports_health(&self, name: &str) -> bool {
        self.sim.health.get(&(web(), name.into())).is_some_and(|health| health.healthy)
    }

    fn sync(&mut self) -> &mut Sim {
        let paused =
            |history: &Self| CLUSTERS.map(|name| history.is_paused(name).then(|| history.sim.clusters[name].writes));
        let before = paused(self);
        self.sim.sync();
        assert_eq!(paused(self), before, "a paused cluster was written to");
        let behind = std::mem::take(&mut self.behind);
        let has_it = |name: &str| !self.is_paused(name) || self.reports_health(name);
        self.behind = behind.into_iter().filter(|name| !(self.is_ready(name) && has_it(name))).collect();
        &mut self.sim
    }

    fn plan(&mut self) {
        let old = self.sim.web();
        let new = self.sim.schedule().web();
        let bindings = new.bindings.iter().map(|(name, it)| (name, it.rendering.map(|_| it.number), it.replicas));
        let targets = new.decision.targets.keys();
        self.log.push(format!("  {:?} to {targets:?} {:?}", Vec::from_iter(bindings), new.holds));
        if !CANARIES.iter().any(|name| new.decision.targets.contains_key(*name)) {
            self.passed.insert(new.history.current);
        }
        let members = CLUSTERS.into_iter().filter(|name| self.sim.world.clusters.fleet.member(name).is_some());
        let members: Vec<_> = members.collect();
        for name in members.iter().filter(|name| self.is_paused(name)) {
            let [old, new] =
                [&old, &new].map(|it| it.bindings.get(*name).and_then(|b| Some((b.rendering?, b.replicas))));
            assert_eq!(old, new, "{name} changed while it was paused");
        }
        let changed: Vec<_> = members.into_iter().filter(|name| content(&old, name) != content(&new, name)).collect();
        self.arriving = self.arriving.iter().copied().filter(|name| !self.runs(name)).collect();
        self.arriving.extend(changed.iter().filter(|name| content(&old, name).is_none()));
        if new.bindings.iter().all(|(name, it)| it.rendering.is_none() || new.decision.targets.contains_key(name)) {
            self.arriving.clear();
        }
        for name in &changed {
            self.check(name, &changed, &old, &new);
        }
        self.behind.extend(changed.into_iter().map(Into::into));
    }

    fn check(&self, name: &str, changed: &[&str], old: &Workload, new: &Workload) {
        let (rollout, targets) = (&new.claim.spec.rollout, &new.decision.targets);
        let limit = |amount: Option<berth_model::rules::Amount>| amount.unwrap().rounded_up(targets.len());
        let holders = || CLUSTERS.into_iter().filter(|name| content(new, name).is_some() && self.is_ready(name));
        let is_down = |name: &&str| changed.contains(name) || !self.runs(name);
        let is_urgent = new.history.rolled_back.is_some();
        let (had, has) = (content(old, name).is_some(), content(new, name).is_some());
        if had && has && self.is_up(name) {
            let reached = holders()
                .filter(|name| targets.contains_key(*name) && new.bindings[*name].number == new.history.current);
            assert!(
                reached.filter(is_down).count() <= limit(rollout.max_unavailable),
                "{name} overspends maxUnavailable"
            );
            assert!(is_urgent || !self.is_closed(name), "{name} was updated outside its window");
        }
        if has && (!had || self.is_up(name)) && !is_urgent && !CANARIES.contains(&name) {
            let is_staged = new.stagings.iter().any(|staging| !staging.stages.is_empty() && staging.finished.is_none());
            // A failover brings the content that last passed, which a later revision may have too.
            let stable = new.memory.gate.stable;
            let mut proven = old.bindings.iter().filter(|(_, binding)| binding.number == stable);
            let is_proven = new.bindings[name].number == stable
                || proven.any(|(other, _)| content(old, other) == content(new, name));
            let stands_in = !had && !new.memory.evictions.is_empty() && is_proven;
            assert!(
                !is_staged || stands_in || self.passed.contains(&new.history.current),
                "{name} went ahead of the canaries"
            );
        }
        if !had && self.is_ready(name) {
            let is_free = |name: &&str| self.is_up(name) && !new.holds.contains_key(*name);
            let counted = holders().filter(|name| targets.contains_key(*name) || is_free(name));
            // One copy at a time may always be on its way, or nothing would make room.
            let arriving = holders()
                .filter(|name| self.arriving.contains(name) && targets.contains_key(*name) && !self.is_paused(name));
            let is_within = counted.count() <= targets.len() + limit(rollout.max_surge);
            assert!(is_within || arriving.count() <= 1, "{name} overspends maxSurge");
        }
        if !has && self.is_up(name) {
            let stays = |other: &str| content(old, other).is_some() && self.runs(other);
            assert!(holders().any(stays), "{name} had the last available copy");
        }
    }

    /// Ends every fault and pause, makes a good release, and gives what approvals and confirmations it asks for.
    fn converge(&mut self) {
        for name in CLUSTERS {
            let sim = self.sim.join(name).set_fits(name, None);
            sim.set_drain(name, None).set_paused(cluster(name), false);
        }
        self.windowed.clear();
        self.sim.set_paused(Scope::Fleet, false).set_paused(workload(), false);
        self.sim.put(deployment("web", 4).with_image("app:last"));
        self.log.push("converging".into());
        for _ in 0..40 {
            self.plan();
            self.sync();
            let web = self.sim.web();
            let bound = web.bindings.iter().map(|(name, it)| (name, it.rendering, it.replicas));
            if bound.eq(web.decision.targets.iter().map(|(name, it)| (name, it.rendering, it.replicas))) {
                assert!(web.holds.is_empty() && web.decision.failure.is_none());
                assert!(web.bindings.keys().all(|name| self.is_up(name) && self.sim.image(name) == "app:last"));
                return;
            }
            self.approve();
            self.sim.confirm().leap(15);
        }
        panic!("it does not converge");
    }
}

fn play(seeds: impl Iterator<Item = u64>) {
    for seed in seeds {
        let mut sim = Sim::new(&CLUSTERS);
        sim.hasty = seed % 16 != 0;
        sim.put(placement("p", &[], json!({}))).apply(deployment("web", 4));
        let (rng, log) = (Rng::with_seed(seed), vec![format!("seed {seed}")]);
        let (behind, arriving, windowed, passed) = Default::default();
        let mut history = History { rng, sim, log, behind, arriving, windowed, passed };
        let placement = history.placement();
        history.log.push(placement.to_string());
        history.sim.put(placement);
        history.plan();
        for _ in 0..EVENTS {
            history.happen();
            history.plan();
        }
        history.converge();
    }
}

#[test]
fn every_history_keeps_the_rules_and_converges() {
    const THREADS: usize = 4;
    std::thread::scope(|scope| {
        for first in 0..THREADS as u64 {
            scope.spawn(move || play((first..HISTORIES).step_by(THREADS)));
        }
    });
}
