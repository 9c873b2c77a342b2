//! Revisions, changes of decision, and going back.

use berth_model::{Act, Operations, Rollback, Scope, WorkloadId};
use serde_json::{Value, json};

use super::{manifests::*, sim::Sim};
use crate::needed_contents;

fn at_once(clusters: &[&str], spec: Value) -> Value {
    placement("p", clusters, json!({"rollout": {"mode": "AtOnce"}}).with(spec))
}

fn tagging(tag: &str) -> Value {
    let edit = json!({"image": {"component": "Tag", "op": "replace", "value": tag}});
    rule(
        "Override",
        "tag",
        json!({"select": [{"kind": "Deployment"}], "rules": [{"clusters": [{"names": ["b"]}], "edits": [edit]}]}),
    )
}

fn configured(replicas: u32) -> Value {
    deployment("web", replicas).mounting(json!({"configMap": {"name": "config"}}))
}

fn by<'a>(sim: &'a mut Sim, author: &'static str) -> &'a mut Sim {
    sim.author = author;
    sim
}

fn numbers(sim: &Sim) -> Vec<u64> {
    sim.web().history.revisions.iter().map(|revision| revision.number).collect()
}

fn operate(sim: &mut Sim, id: WorkloadId, operations: Operations) -> &mut Sim {
    sim.operate(Scope::Workload(id), |all| *all = operations).settle().restart(0)
}

fn rollback(from: u64, to: u64) -> Operations {
    let act = Act { by: "oncall".into(), at: Sim::new(&[]).now, ..Act::default() };
    Operations { rollback: Some(Rollback { from, to, act }), ..Operations::default() }
}

#[test]
fn a_revision_says_who_changed_what() {
    let mut sim = Sim::new(&["a", "b"]);
    by(&mut sim, "ada").put(at_once(&[], json!({}))).apply(configured(2));
    by(&mut sim, "bo").apply(config_map("config", "1"));
    by(&mut sim, "cy").apply(tagging("9"));
    by(&mut sim, "di").apply(configured(5)).apply(config_map("config", "2"));
    by(&mut sim, "ed").apply(at_once(&[], json!({"drift": "Report"}))).restart(0);
    let history = &sim.web().history;
    let lines = history.revisions.iter().map(|it| format!("{} {} {}", it.number, it.act.by, json!(it.changed)));
    let expected = [
        r#"1 ada ["apps/Deployment/shop/web"]"#,
        r#"2 bo ["/ConfigMap/shop/config"]"#,
        r#"3 cy ["berth.dev/Override/shop/tag"]"#,
        r#"4 di ["/ConfigMap/shop/config"]"#,
        r#"5 ed ["berth.dev/Placement/shop/p"]"#,
    ];
    assert_eq!((lines.collect::<Vec<_>>(), history.current), (expected.map(String::from).into(), 5));
}

#[test]
fn scaling_and_moving_are_shifts_and_no_revisions() {
    let mut sim = Sim::new(&["a", "b", "c"]);
    by(&mut sim, "ada").put(at_once(&["a"], json!({}))).apply(deployment("web", 2));
    by(&mut sim, "bo").apply(deployment("web", 5));
    by(&mut sim, "cy").apply(at_once(&["b", "c"], json!({"omit": [{"kind": "Job", "path": "/spec/x"}]})));
    sim.set_tainted("b", true).settle();
    let history = &sim.web().history;
    let lines =
        history.shifts.iter().map(|it| format!("{}: {} +{:?} -{:?}", it.act.by, it.act.note, it.gained, it.lost));
    let expected = [
        r#"ada: Placement shop/p placed it +{"a": Some(2)} -{}"#,
        r#"bo: its replica count changed +{"a": Some(3)} -{}"#,
        r#"cy: Placement shop/p was edited +{"b": Some(5), "c": Some(5)} -{"a": Some(5)}"#,
        r#": b was tainted or unusable +{} -{"b": Some(5)}"#,
    ];
    assert_eq!((lines.collect::<Vec<_>>(), numbers(&sim)), (expected.map(String::from).into(), vec![1]));
    for replicas in 6..30 {
        sim.apply(deployment("web", replicas));
    }
    assert_eq!(sim.web().history.shifts.len(), 10);
}

#[test]
fn the_limit_spares_a_revision_that_a_cluster_still_runs() {
    let limited =
        |suspended: &[&str]| at_once(&[], json!({"rollout": {"historyLimit": 2}, "suspend": {"clusters": suspended}}));
    let mut sim = Sim::new(&["a", "b"]);
    sim.put(limited(&[])).apply(deployment("web", 1)).apply(limited(&["b"]));
    for tag in 2..=5 {
        sim.apply(deployment("web", 1).with_image(&format!("app:{tag}")));
    }
    assert_eq!(numbers(&sim), [1, 4, 5]);
    assert_eq!(numbers(sim.apply(limited(&[]))), [4, 5]);
}

#[test]
fn a_rollback_renders_the_old_inputs_at_todays_count_from_the_needed_contents_alone() {
    let mut sim = Sim::new(&["a", "b"]);
    sim.put(at_once(&["a"], json!({}))).put(tagging("old")).put(config_map("config", "1")).apply(configured(2));
    sim.remove(&config_map("config", "")).put(tagging("new")).apply(deployment("web", 3).with_image("app:2"));
    let needed = needed_contents(&sim.web(), &sim.bodies).unwrap();
    sim.bodies.stored.retain(|hash, _| needed.contains(hash));

    operate(&mut sim, web(), rollback(2, 1))
        .apply(at_once(&[], json!({})))
        .apply(deployment("web", 4).with_image("app:2"));
    assert_eq!((sim.spread(), sim.image("a"), sim.image("b")), ("a:4 b:4".into(), json!("app:1"), json!("app:old")));
    assert_eq!(sim.spread_of(&config_map("config", "").key()), "a:1 b:1");
    assert_eq!((sim.web().history.current, sim.web().history.rolled_back.clone().unwrap().by), (1, "oncall".into()));

    sim.apply(deployment("web", 4).with_image("app:3"));
    assert_eq!((sim.image("a"), sim.spread_of(&config_map("config", "").key())), (json!("app:3"), "".into()));
    assert_eq!((sim.web().history.current, &sim.web().history.rolled_back), (3, &None));
}

#[test]
fn a_rollback_of_a_set_deletes_no_data() {
    let wrapped = |value| rule("Envelope", "wrapped", json!([config_map("inner", value)]));
    let mut sim = Sim::new(&["a"]);
    sim.put(wrapped("1")).put(deployment("web", 1)).apply(set(&[], json!({})));
    sim.put(wrapped("2")).put(claim("data")).put(config_map("new", "1")).apply(deployment("web", 2));
    let id = sim.set().claim.placement.clone();
    operate(&mut sim, id, rollback(2, 1));
    assert_eq!(
        (sim.spread(), sim.field("a", &config_map("inner", "").key(), "/data/value")),
        ("a:1".into(), json!("1"))
    );
    assert!(sim.copy("a", &config_map("new", "").key()).is_none() && sim.copy("a", &claim("data").key()).is_some());
    assert_eq!(sim.set().members[&web()].generation, 0);
}

#[test]
fn a_run_of_an_earlier_revision_does_not_bring_back_what_was_deleted() {
    let spec = json!({"select": [{"kind": "ConfigMap"}], "unit": "Set", "rollout": {"mode": "External"}});
    let mut sim = Sim::new(&["a"]);
    sim.put(config_map("stays", "1")).put(config_map("goes", "1")).apply(placement("p", &[], spec));
    sim.remove(&config_map("goes", "")).apply(config_map("stays", "2"));
    sim.apply(rule("Run", "first", json!({"state": "Run", "revision": 1, "stages": [{"name": "all"}]})));
    assert_eq!(sim.restart(0).field("a", &config_map("stays", "").key(), "/data/value"), "1");
    assert!(sim.copy("a", &config_map("goes", "").key()).is_none());
}

#[test]
fn a_released_workload_is_left_running_and_not_placed_until_it_is_adopted() {
    let mut sim = Sim::new(&["a"]);
    sim.put(placement("p", &[], json!({}))).apply(deployment("web", 2).labelled("berth.dev/protected", "true"));
    operate(&mut sim, web(), Operations { released: Some(Act::default()), ..Operations::default() });
    assert_eq!(sim.apply(deployment("web", 3)).spread(), "a:2");
    assert!(sim.workloads.is_empty() && sim.copy("a", &web()).unwrap().orphaned);
    assert_eq!(operate(&mut sim, web(), Operations::default()).spread(), "a:3");
}
