//! A rehearsal says what then happens.

use std::collections::{BTreeMap, BTreeSet};

use berth_model::{Act, Approval, ClusterName, ObjectKey, Scope};
use fastrand::Rng;
use serde_json::{Value, json};

use super::{manifests::*, sim::Sim};
use crate::{
    Contents, Queue,
    rehearsal::{Action, Rehearsal, Rendered, Wait},
};

const CLUSTERS: [&str; 4] = ["a", "b", "c", "d"];
const HISTORIES: u64 = 240;
const EDITS: usize = 10;

/// What every cluster really holds, and whether Berth has let go of it.
type Copies = BTreeMap<(ObjectKey, ClusterName), (Value, bool)>;

#[derive(Debug)]
struct Foreseen {
    key: ObjectKey,
    cluster: ClusterName,
    action: Action,
    manifest: Option<Value>,
    wait: Option<Wait>,
}

impl Sim {
    /// Makes an edit without planning it, and rehearses it from the world as it was.
    fn rehearse(&mut self, draws_left: u32, edit: impl FnOnce(&mut Self)) -> Rehearsal {
        let before = self.world.clone();
        edit(self);
        let mut rehearsal =
            Rehearsal::new(before, (self.world.clone(), self.affected.clone()), [], draws_left, self.now);
        while let batch @ [_, ..] = &rehearsal.next_batch()[..] {
            batch.iter().for_each(|id| rehearsal.plan(id, &self.bodies).unwrap());
        }
        rehearsal
    }

    fn foreseen(&self, rehearsal: &Rehearsal) -> Vec<Foreseen> {
        let manifest = |Rendered { content, replicas }| {
            let content = rehearsal.content(content).cloned().or_else(|| self.bodies.get(content));
            let mut manifest: Value = content.unwrap().parse().unwrap();
            if let Some((path, count)) = replicas {
                berth_kinds::set_pointer(&mut manifest, path, count.into());
            }
            manifest
        };
        let all = rehearsal.effects().flat_map(|(key, effects)| effects.into_iter().map(move |effect| (key, effect)));
        all.map(|(key, it)| Foreseen {
            key: key.clone(),
            cluster: it.cluster.clone(),
            action: it.action,
            manifest: it.after.map(manifest),
            wait: it.wait,
        })
        .collect()
    }

    /// Each effect on `web` as `cluster:Action`, with what it waits for.
    fn summary(&self, rehearsal: &Rehearsal) -> String {
        let line = |it: Foreseen| {
            format!(
                "{}:{:?}{}",
                it.cluster,
                it.action,
                it.wait.map(|it| format!("({})", it.name())).unwrap_or_default()
            )
        };
        self.foreseen(rehearsal).into_iter().filter(|it| it.key == web()).map(line).collect::<Vec<_>>().join(" ")
    }

    fn copies(&self) -> Copies {
        let all = self.clusters.iter().flat_map(|(name, it)| it.copies.iter().map(move |(key, it)| (key, name, it)));
        let all = all.filter(|(key, ..)| key.kind != "Namespace");
        all.map(|(key, name, copy)| ((key.clone(), name.clone()), (copy.manifest.clone(), copy.orphaned))).collect()
    }

    /// Plans in the scheduler's order, which decides who gets the last room, and has the clusters follow.
    fn step(&mut self) -> &mut Self {
        let mut queue = Queue::default();
        while !self.affected.is_empty() {
            std::mem::take(&mut self.affected).into_iter().for_each(|id| queue.push(id, 0));
            std::iter::from_fn(|| queue.pop()).for_each(|id| self.commit(&id));
        }
        self.sync()
    }

    fn run_out(&mut self) -> &mut Self {
        while !self.step().affected.is_empty() {}
        self
    }

    /// Ends every pause, and confirms and approves until nothing waits.
    fn let_everything_go(&mut self) {
        let act = Act { at: self.now, ..Act::default() };
        for name in CLUSTERS {
            self.operate(Scope::Cluster(name.into()), |it| it.paused = None);
        }
        self.set_braking(false);
        for _ in 0..4 {
            for (id, workload) in self.run_out().workloads.clone() {
                let stages = workload.stagings.iter().flat_map(|it| it.stages.iter().map(move |stage| (it, stage)));
                let approvals = stages.filter_map(|(staging, it)| {
                    let (staging, stage) = (staging.id.clone(), it.stage.name.clone());
                    Some(Approval { staging, stage, moment: it.awaits?, act: act.clone() })
                });
                self.operate(Scope::Workload(id), |it| {
                    it.approvals.extend(approvals);
                    it.confirmed = workload.memory.gate.braked.map(|_| act.clone());
                });
            }
        }
        self.run_out();
        for scope in self.operations.keys().cloned().collect::<Vec<_>>() {
            self.operate(scope, |it| it.confirmed = None);
        }
        self.run_out();
    }
}

fn some_object(rng: &mut Rng) -> Value {
    let clusters = Vec::from_iter(CLUSTERS.into_iter().filter(|_| rng.u8(..3) > 0));
    let (one, value) = (CLUSTERS[rng.usize(..4)], rng.u8(..3).to_string());
    let canary = json!({"name": "canary", "clusters": [{"names": ["a"]}], "approveAfter": true});
    let divisions =
        [json!({}), weights(&[]), json!({"replicas": {"byCapacity": {}}}), json!({"replicas": {"packed": {}}})];
    let options = [
        json!({"pick": {"max": 2}}),
        json!({"claim": {"priority": 1, "preempt": true}}),
        json!({"release": {"deleted": "Remove"}}),
        json!({"prune": "Orphan"}),
        json!({"separate": {"label": "tier"}}),
        json!({"move": {"order": "BreakFirst"}}),
        json!({"failover": {"moveVolumes": true}}),
        json!({"rollout": {"stages": [canary, {"name": "rest"}]}}),
    ];
    match rng.u8(..16) {
        0..6 => {
            let name = ["web", "api", "db"][rng.usize(..3)];
            let volume = match name {
                "db" => json!({"persistentVolumeClaim": {"claimName": "disk"}}),
                _ => json!({"configMap": {"name": "config"}}),
            };
            let pods = deployment(name, rng.u32(1..9)).with_image(&format!("app:{value}"));
            pods.labelled("tier", "front").mounting(volume)
        }
        6..10 => {
            let division = divisions[rng.usize(..4)].clone();
            let spec = options.into_iter().filter(|_| rng.u8(..5) == 0).fold(division, Value::with);
            placement(["p", "q"][rng.usize(..2)], &clusters, spec)
        }
        10 => config_map("config", &value),
        11 => claim("disk"),
        12 => {
            let edits = json!([{"labels": {"op": "add", "values": {"edited": value}}}]);
            let rules = json!([{"clusters": [{"names": [one]}], "edits": edits}]);
            rule("Override", "o", json!({"select": [{"kind": "Deployment"}], "rules": rules}))
        }
        13 => set(&clusters, json!({"select": [{"kind": "ConfigMap"}]})),
        14 => rule("Quota", "q", json!({"hard": {"cpu": "30"}})),
        _ => {
            let taints = Vec::from_iter(rng.bool().then(|| json!({"key": "drain", "effect": "NoExecute"})));
            rule("Cluster", one, json!({"taints": taints}))
        }
    }
}

fn is_done(effect: &Foreseen, copies: &Copies) -> bool {
    let copy = copies.get(&(effect.key.clone(), effect.cluster.clone()));
    match effect.action {
        Action::Create | Action::Update => copy == effect.manifest.clone().map(|it| (it, false)).as_ref(),
        Action::Delete => copy.is_none(),
        Action::Release => copy.is_some_and(|(_, orphaned)| *orphaned),
        Action::Keep => copy.is_some_and(|(_, orphaned)| !*orphaned),
    }
}

/// Gives each action and wait that it came across.
fn play(seed: u64) -> BTreeSet<String> {
    let (mut rng, mut sim, mut seen) = (Rng::with_seed(seed), Sim::new(&CLUSTERS), BTreeSet::new());
    sim.hasty = true;
    for name in CLUSTERS {
        sim.set_cpus(name, rng.i64(4..20));
    }
    sim.put(placement("p", &[], json!({}))).put(config_map("config", "0")).put(claim("disk")).run_out();
    let mut log = Vec::new();
    for _ in 0..EDITS {
        sim.leap(700).run_out();
        if rng.u8(..5) == 0 {
            let act = Act { at: sim.now, ..Act::default() };
            sim.operate(Scope::Cluster(CLUSTERS[rng.usize(..4)].into()), |it| it.paused = Some(act)).run_out();
        }
        let edits = Vec::from_iter((0..rng.u8(1..4)).map(|_| (some_object(&mut rng), rng.u8(..5) == 0)));
        // A simulated cluster goes on following its bindings when it has left the fleet.
        let edits = Vec::from_iter(edits.into_iter().map(|(it, gone)| (gone && it["kind"] != "Cluster", it)));
        let (braking, before) = (rng.u8(..4) == 0, sim.copies());
        log.push(format!("braking {braking}, {}", json!(edits)));
        let rehearsal = sim.rehearse(if braking { 0 } else { 50 }, |sim| {
            for (gone, manifest) in edits {
                if gone {
                    sim.remove(&manifest)
                } else {
                    sim.put(manifest)
                };
            }
        });
        let foreseen = sim.foreseen(&rehearsal);
        let story = |what: &dyn std::fmt::Debug| format!("seed {seed}: {what:?}\n{}", log.join("\n"));
        seen.extend(foreseen.iter().map(|it| format!("{:?}", it.action)));
        seen.extend(foreseen.iter().filter_map(|it| Some(it.wait.as_ref()?.name().to_owned())));

        let at_once = sim.set_braking(braking).step().copies();
        let unattended = sim.run_out().copies();
        sim.let_everything_go();
        let end = sim.copies();
        for effect in &foreseen {
            assert!(is_done(effect, &end), "never done, {}", story(effect));
            assert!(effect.wait.is_some() || is_done(effect, &at_once), "not done at once, {}", story(effect));
            if effect.action != Action::Keep {
                let is_held = effect.wait.as_ref().is_some_and(Wait::needs_person);
                assert!(is_held != is_done(effect, &unattended), "held or not, {}", story(effect));
            }
        }
        for place in before.keys().chain(end.keys()).filter(|place| before.get(place) != end.get(place)) {
            let is_foreseen = foreseen.iter().any(|it| (&it.key, &it.cluster) == (&place.0, &place.1));
            assert!(is_foreseen, "not foreseen, {}", story(&(place, before.get(place), end.get(place))));
        }
        for effect in foreseen.iter().filter(|it| it.action != Action::Keep) {
            assert!(!is_done(effect, &before), "it was so before, {}", story(effect));
        }
    }
    seen
}

#[test]
fn an_edit_that_could_test_a_guess_at_an_overrides_values_is_known() {
    let labelling = |name, select: Value| {
        let edits = json!([{"labels": {"op": "add", "values": {"edited": "secret"}}}]);
        let rules = json!([{"clusters": [{"labels": {"open": "yes"}}], "edits": edits}]);
        rule("Override", name, json!({"select": select, "rules": rules}))
    };
    let probes = |select: &Value, edit: Value| {
        let mut sim = Sim::new(&["a"]);
        sim.put(rule("Cluster", "a", json!({})).labelled("open", "yes")).put(labelling("hidden", select.clone()));
        sim.put(deployment("web", 1)).apply(placement("p", &[], json!({})));
        let key = edit.key();
        sim.rehearse(50, |sim| _ = sim.put(edit)).probed_override(&[key]).is_some()
    };
    let (all, pods) = (json!([]), json!([{"kind": "Deployment"}]));
    for edit in [labelling("hidden", pods.clone()), labelling("other", pods.clone()), rule("Cluster", "a", json!({}))] {
        assert!(probes(&all, edit.clone()), "{edit}");
        assert!(!probes(&pods, edit.clone()) && !probes(&json!([{"kind": "Secret"}]), edit.clone()), "{edit}");
    }
    assert!(!probes(&all, deployment("web", 2).with_image("app:2")) && !probes(&all, deployment("new", 1)));
}

#[test]
fn for_random_edits_the_rehearsal_equals_what_then_happens() {
    let played = Vec::from_iter((0..HISTORIES).map(|seed| std::panic::catch_unwind(|| play(seed)).map_err(|_| seed)));
    assert_eq!(Vec::from_iter(played.iter().filter_map(|it| it.as_ref().err())), [&0; 0], "these seeds fail");
    let seen: BTreeSet<_> = played.into_iter().flatten().flatten().collect();
    let all =
        ["Create", "Update", "Delete", "Release", "Keep", "Rollout", "Approval", "Paused", "Brake", "Replacement"];
    assert_eq!(Vec::from_iter(all.into_iter().filter(|word| !seen.contains(*word))), [""; 0], "never came up");
}

#[test]
fn content_that_a_leaving_set_outranks_waits_as_long_as_the_set_does() {
    let maps = |clusters| set(clusters, json!({"select": [{"kind": "ConfigMap"}]}));
    let mut sim = Sim::new(&["a", "b"]);
    sim.put(placement("p", &["a"], json!({}))).put(maps(&["a", "b"])).put(config_map("config", "1"));
    sim.put(deployment("web", 1).mounting(json!({"configMap": {"name": "config"}}))).wait(700);
    let rehearsal = sim.rehearse(0, |sim| _ = sim.put(config_map("config", "2")).put(maps(&["b"])));
    let waits = sim.foreseen(&rehearsal).into_iter().map(|it| (it.cluster, it.action, it.wait));
    let wanted = [("a".into(), Action::Update, Some(Wait::Brake)), ("b".into(), Action::Update, None)];
    assert_eq!(Vec::from_iter(waits), wanted);
}

#[test]
fn a_rehearsal_leaves_the_world_that_it_was_cloned_from_alone() {
    let mut sim = Sim::new(&CLUSTERS);
    sim.put(placement("p", &["a"], json!({"replicas": {"packed": {}}}))).apply(deployment("web", 60));
    let (stored, pod) = (sim.web(), sim.web().subject.pod.clone().unwrap());
    let rehearsal = sim.rehearse(50, |sim| _ = sim.put(placement("p", &["b"], json!({"replicas": {"packed": {}}}))));
    assert_eq!(sim.summary(&rehearsal), "a:Delete(Rollout) b:Create");
    assert_eq!(sim.world.workload(&web()), Some(&stored));
    assert_eq!(["a", "b"].map(|name| sim.world.clusters.fleet.room(name, &pod)), [40, 100]);
}

#[test]
fn a_change_that_would_overdraw_is_held_whole() {
    for (draws_left, wanted) in [(2, "a:Delete"), (1, "a:Delete(Brake)")] {
        let mut sim = Sim::new(&CLUSTERS);
        sim.put(placement("p", &["a"], json!({}))).put(deployment("web", 1)).put(deployment("zoo", 1)).wait(700);
        let rehearsal =
            sim.rehearse(draws_left, |sim| _ = sim.remove(&deployment("web", 1)).remove(&deployment("zoo", 1)));
        assert_eq!(sim.summary(&rehearsal), wanted);
    }
}

#[test]
fn undoing_a_release_at_its_canary_changes_only_the_canary() {
    let canary = json!({"name": "canary", "clusters": [{"names": ["a"]}], "soakSeconds": 60});
    let mut sim = Sim::new(&CLUSTERS);
    sim.put(placement("p", &["a", "b"], json!({}))).apply(deployment("web", 1));
    let stages = json!([canary, {"name": "rest", "approveBefore": true}]);
    sim.apply(placement("p", &["a", "b"], json!({"rollout": {"stages": stages}})));
    let rehearsal = sim.rehearse(50, |sim| _ = sim.put(deployment("web", 1).with_image("app:2")));
    assert_eq!(sim.summary(&rehearsal), "a:Update b:Update(Approval)");
    let rehearsal = sim.settle().rehearse(50, |sim| _ = sim.put(deployment("web", 1)));
    assert_eq!(sim.summary(&rehearsal), "a:Update");
}

#[test]
fn a_cluster_that_leaves_the_fleet_keeps_its_copies() {
    let mut sim = Sim::new(&CLUSTERS);
    sim.put(placement("p", &["a", "b"], json!({}))).apply(deployment("web", 1));
    let rehearsal = sim.rehearse(50, |sim| _ = sim.remove(&rule("Cluster", "a", json!({}))));
    assert_eq!(sim.summary(&rehearsal), "a:Release");
}

#[test]
fn losing_a_cluster_names_what_would_not_fit() {
    let mut sim = Sim::new(&["a", "b"]);
    sim.put(placement("p", &[], json!({"replicas": {"byCapacity": {}}})));
    sim.apply(deployment("big", 120)).apply(deployment("web", 4));
    let rehearsal = sim.rehearse(50, |sim| sim.world.lose_cluster(&"a".into(), sim.now, &mut sim.affected));
    assert_eq!(sim.summary(&rehearsal), "a:Delete(Unreachable) b:Update");
    let troubles = Vec::from_iter(rehearsal.troubles().map(|it| (it.workload.name.as_str(), it.reason)));
    assert_eq!(troubles, [("big", "Unschedulable")]);
    assert_eq!(Vec::from_iter(rehearsal.moves().map(|it| it.workload.clone())), [web()]);
}

#[test]
fn each_placement_that_lost_is_told_why() {
    let by_name = json!({"select": [{"kind": "Deployment", "name": "web"}]});
    let mut sim = Sim::new(&CLUSTERS);
    sim.put(placement("typo", &[], json!({"select": [{"kind": "Deployment", "name": "wbe"}]})));
    let told = |sim: &mut Sim| {
        let all = sim.settle().world.contest(&web()).into_iter();
        Vec::from_iter(all.map(|it| format!("{} {}: {}", it.placement.name, it.verdict, it.message)))
    };
    assert_eq!(told(sim.put(deployment("web", 1))), [r#"typo NotSelected: it selects the name "wbe""#]);

    sim.put(placement("first", &[], by_name.clone())).put(placement("twin", &[], by_name));
    sim.put(placement("vague", &[], json!({}))).put(placement("meek", &[], json!({"claim": {"priority": -1}})));
    sim.apply(rule("ClusterPlacement", "wide", json!({"select": [{"kind": "Deployment"}], "clusters": [{}]})));
    let wanted = [
        "first Holds: it selects it by name",
        "late Lost: the holder had it first",
        "twin Lost: it ties with the holder",
        "vague Lost: it selects it by kind, which is less specific",
        "meek Lost: its priority, -1, is below the holder's, 0",
        "wide Lost: a placement in the object's namespace beats",
    ];
    let found = told(sim.put(placement("late", &[], json!({"claim": {"priority": 5}}))));
    assert!(
        found.len() == wanted.len() && found.iter().zip(wanted).all(|(it, start)| it.starts_with(start)),
        "{found:#?}"
    );
}

#[test]
fn scripts_that_run_out_in_a_rehearsal_lose_no_time_in_the_real_world() {
    let script = "function GetReplicas(it) for _ = 1, it.spec.turns do end return 1 end";
    let mut sim = Sim::new(&CLUSTERS);
    sim.put(rule("KindRule", "mill", json!({"group": "example.org", "kind": "Mill", "lua": [{"replicas": script}]})));
    let reads = |world: &crate::World, turns: u32| {
        let mill = object("example.org/v1", "Mill", "m", json!({"spec": {"turns": turns}}));
        world.kinds.summarize(&mill.key(), &mill).is_ok()
    };
    let mut rehearsed = sim.world.clone();
    rehearsed.set_apart();
    assert!((0..8).all(|_| !reads(&rehearsed, u32::MAX)));
    assert_eq!([&rehearsed, &sim.world].map(|world| reads(world, 200_000)), [false, true]);
}
