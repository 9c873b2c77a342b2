use berth_model::{ObjectKey, Truth};
use serde_json::{Value, json};

use super::{manifests::*, sim::Sim};

fn on(clusters: &[&str], replicas: u32, spec: Value) -> Sim {
    let mut sim = Sim::new(&["a", "b", "c", "d"]);
    sim.put(placement("p", clusters, spec)).apply(deployment("web", replicas));
    sim
}

fn at_once() -> Value {
    json!({"rollout": {"mode": "AtOnce"}})
}

#[test]
fn each_healthy_gainer_frees_one_loser_and_the_last_frees_the_rest() {
    let mut sim = on(&["a", "b"], 1, json!({}));
    sim.set_stalled("c", true).set_stalled("d", true).apply(placement(
        "p",
        &["c", "d"],
        json!({"rollout": {"maxSurge": 2}}),
    ));
    assert_eq!(sim.wait(9999).restart(0).spread(), "a:1 b:1 c:1 d:1");
    assert_eq!(sim.set_stalled("c", false).settle().restart(1).spread(), "b:1 c:1 d:1");
    assert_eq!(sim.set_stalled("d", false).settle().spread(), "c:1 d:1");
    assert_eq!(sim.apply(placement("p", &["a"], json!({}))).spread(), "a:1");
}

#[test]
fn with_no_gainer_and_no_rolling_limit_a_loser_goes_at_once() {
    let mut sim = Sim::new(&["a", "b"]);
    sim.set_stalled("b", true).put(placement("p", &[], json!({}))).apply(deployment("web", 1));
    assert_eq!(sim.apply(placement("p", &["b"], at_once())).spread(), "b:1");
}

#[test]
fn changing_course_does_not_let_go_of_the_only_healthy_copy() {
    let mut sim = on(&["a"], 1, json!({}));
    sim.set_stalled("b", true).set_stalled("c", true);
    for cluster in ["b", "c", "b"] {
        assert_eq!(sim.apply(placement("p", &[cluster], json!({}))).available(), 1);
    }
    assert_eq!(sim.apply(placement("p", &["a"], json!({}))).spread(), "a:1");
}

#[test]
fn divided_replicas_shrink_only_as_the_gainer_becomes_available() {
    let mut sim = on(&["a"], 10, weights(&[]));
    sim.set_fits("b", Some(0));
    assert_eq!(sim.apply(placement("p", &["a", "b"], weights(&[]).with(at_once()))).spread(), "a:10 b:5");
    assert_eq!(sim.apply(deployment("web", 10).with_image("app:2")).image("a"), "app:2");
    for ready in 1..=5 {
        sim.set_fits("b", Some(ready));
        assert_eq!(sim.settle().restart(ready).spread(), format!("a:{} b:5", 10 - ready));
    }
}

#[test]
fn health_at_an_older_revision_frees_nothing() {
    let mut sim = on(&["a", "b"], 4, weights(&[]));
    sim.put(placement("p", &["b"], weights(&[]))).schedule();
    assert_eq!(sim.web().bindings.values().map(|binding| binding.replicas).collect::<Vec<_>>(), [Some(2), Some(4)]);
    assert!(sim.web().bindings["a"].rendering.is_some());
}

#[test]
fn a_deadline_ends_the_wait() {
    let mut sim = on(&["a"], 1, json!({}));
    sim.set_stalled("b", true).apply(placement("p", &["b"], json!({"move": {"deadlineSeconds": 60}})));
    assert_eq!(sim.wait(30).restart(0).wait(29).spread(), "a:1 b:1");
    assert_eq!(sim.wait(1).spread(), "b:1");
}

#[test]
fn break_first_never_runs_two_copies_unless_the_old_cluster_is_silent() {
    let to = |cluster| placement("p", &[cluster], json!({"move": {"order": "BreakFirst"}}));
    let mut sim = on(&["a"], 1, json!({}));
    assert!(!sim.put(to("b")).schedule().restart(0).web().bindings.contains_key("b"));
    assert_eq!(sim.sync().spread(), "");
    assert_eq!(sim.settle().spread(), "b:1");
    assert_eq!(sim.set_ready("b", Truth::Unknown).apply(to("c")).restart(1).spread(), "b:1 c:1");
    assert_eq!(sim.set_ready("b", Truth::True).settle().spread(), "c:1");
}

#[test]
fn a_manual_move_leaves_the_old_copy_until_it_is_evicted() {
    let mut sim = on(&["a"], 1, json!({}));
    assert_eq!(sim.apply(placement("p", &["b"], json!({"move": {"order": "Manual"}}))).wait(9999).spread(), "a:1 b:1");
    assert_eq!(sim.apply(reschedule("r", json!({"evictFrom": "a"}))).spread(), "b:1");
}

#[test]
fn suspension_stops_creates_updates_and_deletes_until_its_placement_goes() {
    let suspended = placement("p", &["a", "b", "c"], json!({"suspend": {"clusters": ["a", "c"]}}));
    let mut sim = on(&["a", "b"], 1, json!({}));
    assert_eq!(sim.put(suspended.clone()).apply(deployment("web", 2)).spread(), "a:1 b:2");
    assert!(sim.web().bindings["a"].suspended && !sim.web().bindings.contains_key("c"));
    assert_eq!(sim.delete(&deployment("web", 2)).restart(0).spread(), "a:1");
    assert_eq!(sim.delete(&suspended).spread(), "");
    assert!(sim.workloads.is_empty());
}

#[test]
fn a_suspended_cluster_keeps_its_copy_when_its_share_falls_to_zero() {
    let spec = weights(&[("a", 1), ("b", 4)]);
    let mut sim = on(&[], 5, spec.clone());
    sim.apply(placement("p", &[], spec.clone().with(json!({"suspend": {"clusters": ["a"]}}))));
    assert_eq!(sim.apply(deployment("web", 1)).spread(), "a:1 b:1");
    assert_eq!(sim.apply(placement("p", &[], spec)).spread(), "b:1");
}

#[test]
fn a_deletion_removes_every_copy_but_not_the_namespace() {
    let mut sim = on(&["a", "b"], 1, json!({}));
    assert_eq!(sim.set_ready("b", Truth::Unknown).delete(&deployment("web", 1)).restart(0).spread(), "b:1");
    assert_eq!(sim.set_ready("b", Truth::True).settle().spread(), "");
    assert_eq!(sim.spread_of(&ObjectKey::of_namespace("shop")), "a:1 b:1");
    assert!(sim.workloads.is_empty());
}

#[test]
fn orphaning_spares_the_copies_of_a_move_and_of_a_deletion() {
    let to = |cluster| placement("p", &[cluster], json!({"prune": "Orphan"}));
    let mut sim = on(&["a"], 1, json!({}));
    assert_eq!(sim.apply(to("b")).delete(&deployment("web", 1)).spread(), "a:1 b:1");
    assert!(["a", "b"].iter().all(|name| sim.copy(name, &web()).unwrap().orphaned) && sim.workloads.is_empty());
}

#[test]
fn a_claim_outlives_the_workload_that_mounted_it() {
    let mut sim = on(&["a"], 1, json!({}));
    sim.put(claim("data"))
        .apply(deployment("web", 1).mounting(json!({"persistentVolumeClaim": {"claimName": "data"}})));
    assert!(!sim.delete(&deployment("web", 1)).restart(0).copy("a", &claim("data").key()).unwrap().orphaned);
    assert_eq!(sim.delete(&claim("data")).spread_of(&claim("data").key()), "");
    assert!(sim.workloads.is_empty());
}

fn with_data(data: Value) -> (Sim, Value) {
    let user = deployment("web", 1).mounting(json!({"persistentVolumeClaim": {"claimName": "data"}}));
    let mut sim = on(&["a"], 1, json!({}));
    sim.put(data).apply(user.clone());
    (sim, user)
}

#[test]
fn a_workload_returns_to_the_data_that_it_left() {
    let ((mut sim, user), data) = (with_data(claim("data")), claim("data").key());
    let uid = sim.copy("a", &data).unwrap().uid;
    sim.apply(placement("p", &["b"], json!({}))).delete(&user).restart(0).apply(user);
    assert!(sim.copy("a", &data).is_some_and(|copy| !copy.orphaned));
    assert_eq!(sim.apply(placement("p", &["a"], json!({}))).spread(), "a:1");
    assert_eq!(sim.copy("a", &data).unwrap().uid, uid);
    assert_eq!(Vec::from_iter(sim.web().parked.keys()), ["b"]);
}

#[test]
fn protected_data_that_was_left_behind_is_never_deleted() {
    let data = claim("data").labelled("resourcetemplate.karmada.io/deletion-protected", "Always");
    let (mut sim, user) = with_data(claim("data"));
    assert!(sim.delete(&user).apply(data.clone()).delete(&data).copy("a", &data.key()).unwrap().orphaned);
}

#[test]
fn a_move_whose_destination_leaves_the_fleet_is_called_off() {
    let mut sim = on(&["a"], 2, json!({}));
    sim.set_stalled("b", true).apply(placement("p", &["b"], json!({}))).delete(&rule("Cluster", "b", json!({})));
    assert_eq!(sim.restart(0).available(), 2);
    assert_eq!(Vec::from_iter(sim.web().decision.targets.keys()), ["a"]);
}

#[test]
fn scaling_down_does_not_wait_for_a_fit() {
    let mut sim = on(&["a", "b"], 6, weights(&[]));
    sim.apply(placement("p", &["mistyped"], weights(&[])));
    assert_eq!(sim.apply(deployment("web", 9)).spread(), "a:3 b:3");
    assert_eq!(sim.apply(deployment("web", 4)).restart(0).spread(), "a:2 b:2");
    assert_eq!(sim.apply(deployment("web", 0)).spread(), "a:0 b:0");

    let mut sim = on(&["a", "b"], 6, json!({}));
    assert_eq!(sim.put(placement("p", &["mistyped"], weights(&[]))).apply(deployment("web", 2)).spread(), "a:2 b:2");
}

#[test]
fn scaling_down_does_not_wait_for_a_stalled_move() {
    for spec in [weights(&[]), json!({})] {
        let mut sim = on(&["a"], 10, spec.clone());
        assert_eq!(sim.set_stalled("b", true).apply(placement("p", &["b"], spec)).spread(), "a:10 b:10");
        assert_eq!(sim.apply(deployment("web", 2)).restart(0).spread(), "a:2 b:2");
        assert_eq!(sim.available(), 2);
    }
}
