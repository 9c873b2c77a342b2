use berth_model::{Truth, Verdict, rules::Taint};
use serde_json::{Value, json};

use super::{manifests::*, sim::Sim};
use crate::is_blackout;

/// `web` runs on `a`, with `b` to fall back on.
fn primary(spec: Value) -> Sim {
    let mut sim = Sim::new(&["a", "b", "c", "d", "e"]);
    sim.put(placement("p", &["a"], json!({"fallback": [{"clusters": [{"names": ["b"]}]}]}).with(spec)));
    assert_eq!(sim.apply(deployment("web", 2)).spread(), "a:2");
    sim
}

fn tolerating(seconds: Option<u32>) -> Value {
    json!({"tolerations": [{"key": "drain", "operator": "Exists", "tolerationSeconds": seconds}]})
}

#[test]
fn an_untolerated_taint_moves_a_workload_for_good() {
    let mut sim = primary(json!({}));
    assert_eq!(sim.set_tainted("a", true).settle().spread(), "b:2");
    assert_eq!(sim.set_tainted("a", false).wait(9999).spread(), "b:2");
}

#[test]
fn a_taint_can_be_borne_for_ever() {
    for spec in [tolerating(None), json!({"failover": {"onTaint": false}})] {
        assert_eq!(primary(spec).set_tainted("a", true).wait(9999).spread(), "a:2");
    }
}

#[test]
fn a_toleration_runs_from_first_sight_across_a_restart() {
    let mut sim = primary(tolerating(Some(60)));
    assert_eq!(sim.set_tainted("a", true).wait(30).restart(0).wait(29).spread(), "a:2");
    assert_eq!(sim.wait(1).spread(), "b:2");
    assert_eq!(sim.apply(reschedule("r", json!({}))).spread(), "b:2", "it went back to an expired toleration");
}

#[test]
fn a_toleration_runs_from_when_the_taint_was_added() {
    let mut sim = primary(tolerating(Some(60)));
    let added = sim.now;
    let taint: Taint =
        serde_json::from_value(json!({"key": "drain", "effect": "NoExecute", "timeAdded": added})).unwrap();
    assert_eq!(sim.wait(50).report("a", |state| state.taints = vec![taint]).wait(9).spread(), "a:2");
    assert_eq!(sim.wait(1).spread(), "b:2");
}

#[test]
fn without_failover_an_outage_moves_nothing_and_the_copy_catches_up() {
    let mut sim = primary(json!({}));
    let uid = sim.copy("a", &web()).unwrap().uid;
    assert_eq!(sim.set_ready("a", Truth::Unknown).wait(3600).apply(deployment("web", 4)).spread(), "a:2");
    assert_eq!(sim.set_ready("a", Truth::True).settle().spread(), "a:4");
    assert_eq!(sim.copy("a", &web()).unwrap().uid, uid);
}

#[test]
fn the_copy_on_a_cut_off_cluster_is_removed_when_it_returns() {
    for (ready, seconds) in [(Truth::Unknown, 60), (Truth::False, 20)] {
        let mut sim = primary(json!({"failover": {"unreachableSeconds": 60, "notReadySeconds": 20}}));
        assert_eq!(sim.set_ready("a", ready).wait(seconds - 1).spread(), "a:2");
        assert_eq!(sim.wait(1).restart(0).spread(), "a:2 b:2");
        assert_eq!(sim.set_ready("a", Truth::True).settle().spread(), "b:2");
    }
}

#[test]
fn failback_waits_for_an_unbroken_quiet_period() {
    let mut sim = primary(json!({"failover": {"failbackSeconds": 100}}));
    sim.set_tainted("a", true).wait(500).set_tainted("a", false).wait(90);
    assert_eq!(sim.set_tainted("a", true).wait(1).set_tainted("a", false).wait(99).restart(0).spread(), "b:2");
    assert_eq!(sim.wait(1).spread(), "a:2");
}

#[test]
fn a_recovered_cluster_serves_during_its_quiet_period_if_no_other_can() {
    let mut sim = primary(json!({"failover": {"failbackSeconds": 100}}));
    sim.set_tainted("a", true).wait(1).set_tainted("a", false).wait(1);
    assert_eq!(sim.set_tainted("b", true).settle().spread(), "a:2");
}

#[test]
fn with_nowhere_to_go_the_decision_stands() {
    let mut sim = primary(json!({}));
    sim.set_tainted("b", true).set_tainted("a", true).settle().restart(0);
    assert_eq!((sim.spread(), sim.verdict()), ("a:2".into(), Some(Verdict::NoClusterFit)));
    assert_eq!((sim.set_tainted("a", false).settle().spread(), sim.verdict()), ("a:2".into(), None));
}

#[test]
fn an_unhealthy_copy_is_left_and_not_returned_to_at_once() {
    let mut sim = Sim::new(&["a", "b"]);
    sim.set_stalled("a", true).put(placement(
        "p",
        &[],
        weights(&[]).with(json!({"failover": {"unhealthySeconds": 30}})),
    ));
    assert_eq!(sim.apply(deployment("web", 4)).wait(29).spread(), "a:2 b:2");
    assert_eq!(sim.wait(1).spread(), "b:4");
    assert_eq!(sim.set_stalled("a", false).restart(0).wait(599).spread(), "b:4");
    assert_eq!(sim.wait(1).spread(), "a:2 b:2");
}

#[test]
fn replicas_that_stay_unschedulable_move() {
    let mut sim = Sim::new(&["a", "b"]);
    sim.set_fits("a", Some(2));
    sim.put(placement("p", &[], weights(&[]).with(json!({"failover": {"unschedulableSeconds": 30}}))));
    assert_eq!(sim.apply(deployment("web", 10)).wait(29).spread(), "a:5 b:5");
    assert_eq!(sim.wait(1).restart(0).spread(), "a:2 b:8");
    sim.set_fits("a", None);
    assert_eq!(sim.wait(600).spread(), "a:5 b:5");
}

#[test]
fn state_is_carried_to_a_single_successor() {
    let carry = json!([{"path": "/job", "label": "example.org/job"}]);
    let mut sim = primary(json!({"failover": {"clusterMove": {"order": "BreakFirst"}, "carryState": carry}}));
    sim.cluster("a").carried = [("example.org/job".into(), "42".into())].into();
    sim.settle().set_tainted("a", true).settle().restart(0).apply(deployment("web", 3));
    assert_eq!(sim.spread(), "b:3");
    assert_eq!(sim.field("b", &web(), "/metadata/labels"), json!({"example.org/job": "42"}));
}

#[test]
fn a_silent_majority_moves_nothing_and_stragglers_get_time() {
    assert!(is_blackout(3, 5) && !is_blackout(2, 4) && !is_blackout(0, 0));
    let mut sim = primary(json!({"failover": {"unreachableSeconds": 60}}));
    for name in ["a", "c", "d"] {
        sim.set_ready(name, Truth::Unknown).wait(1);
    }
    assert_eq!(sim.wait(3600).restart(0).spread(), "a:2");
    assert!(sim.notice().contains("more than half of the fleet is silent"));
    assert_eq!(sim.set_ready("c", Truth::True).wait(30).restart(1).wait(29).spread(), "a:2");
    assert_eq!((sim.wait(1).spread(), sim.notice()), ("a:2 b:2".into(), String::new()));
}

#[test]
fn a_workload_with_volumes_moves_only_if_asked_and_leaves_its_data() {
    let mut sim = primary(json!({}));
    let data = claim("data");
    sim.put(data.clone()).apply(deployment("web", 2).mounting(json!({"persistentVolumeClaim": {"claimName": "data"}})));
    assert_eq!(sim.apply(reschedule("r", json!({"evictFrom": "a"}))).restart(0).spread(), "a:2");
    assert!(sim.notice().contains("Reschedule shop/r was declined"));
    assert_eq!(sim.set_tainted("a", true).settle().spread(), "a:2");
    assert!(sim.notice().contains("moveVolumes"));

    assert_eq!(sim.apply(placement("p", &["a", "b"], json!({"failover": {"moveVolumes": true}}))).spread(), "b:2");
    assert_eq!(sim.spread_of(&data.key()), "a:1 b:1");
    assert_eq!(sim.restart(1).delete(&data).spread_of(&data.key()), "");
}

fn failing_over(mode: &str) -> Sim {
    let mut sim = Sim::new(&["a", "b", "c"]);
    sim.put(placement("p", &[], json!({"failover": {"unhealthySeconds": 30}, "rollout": {"mode": mode}})));
    sim.apply(deployment("web", 2));
    sim
}

#[test]
fn a_bad_release_does_not_take_the_copies_away_one_by_one() {
    for mode in ["AtOnce", "Rolling"] {
        let mut sim = failing_over(mode);
        sim.set_stalled("a", true).apply(deployment("web", 2).with_image("bad")).wait(10);
        sim.set_stalled("b", true).wait(10).set_stalled("c", true);
        assert_eq!(sim.wait(9999).restart(0).spread(), "a:2 b:2 c:2");
        assert!(sim.notice().contains("not moved off a"));
    }
}

#[test]
fn a_copy_that_fails_alone_is_left_until_the_next_revision() {
    let mut sim = failing_over("AtOnce");
    assert_eq!(sim.set_stalled("a", true).apply(deployment("web", 3)).wait(30).spread(), "b:3 c:3");
    assert_eq!(sim.set_stalled("a", false).apply(deployment("web", 4)).spread(), "b:4 c:4");
    assert_eq!(sim.apply(deployment("web", 4).with_image("app:2")).restart(0).spread(), "a:4 b:4 c:4");
}

#[test]
fn a_workload_that_awaits_an_override_fails_over_with_the_content_it_has() {
    let edits = json!([{"labels": {"op": "add", "values": {"mirrored": "yes"}}}]);
    let mirror = rule("Override", "mirror", json!({"rules": [{"edits": edits}]}));
    let mut sim = primary(json!({}));
    sim.put(mirror.clone()).apply(placement(
        "p",
        &["a", "b"],
        json!({"pick": {"max": 1}, "waitForOverrides": ["mirror"]}),
    ));
    sim.delete(&mirror).apply(deployment("web", 5).with_image("app:2"));
    assert_eq!(sim.set_tainted("b", true).set_tainted("a", true).settle().restart(0).spread(), "a:2");
    assert_eq!(sim.set_tainted("b", false).settle().restart(1).spread(), "b:2");
    assert_eq!((sim.image("b"), sim.verdict()), (json!("app:1"), Some(Verdict::Blocked)));
    assert_eq!(sim.field("b", &web(), "/metadata/labels/mirrored"), "yes");
}

#[test]
fn a_workload_under_a_dormant_placement_fails_over_unless_it_has_volumes() {
    let mounting = deployment("web", 2).mounting(json!({"persistentVolumeClaim": {"claimName": "data"}}));
    for (object, expected) in [(deployment("web", 2), "b:2"), (mounting, "a:2")] {
        let lazy = placement("p", &["c"], json!({"activation": "OnObjectChange"}));
        let mut sim = primary(json!({}));
        assert_eq!(sim.apply(object).delete(&lazy).apply(lazy).spread(), "a:2");
        assert_eq!(sim.set_tainted("a", true).settle().restart(0).spread(), expected);
    }
}
