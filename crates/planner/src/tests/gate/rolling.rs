use berth_model::Truth;

use super::*;

#[test]
fn a_bad_release_stops_at_the_limit_and_a_fix_reaches_what_it_broke() {
    let mut sim = running(&[], json!({"rollout": {"maxUnavailable": "26%"}}));
    assert_eq!(sim.release("bad").restart(0).wait(9999).images(), "bad bad 1 1");
    assert_eq!(sim.hold("c"), Some(Hold::Budget));
    assert_eq!(sim.release("bad2").images(), "bad2 bad2 1 1");
    assert_eq!(sim.release("app:2").images(), "2 2 2 2");
    assert!(sim.web().holds.is_empty() && sim.web().bindings.values().all(|binding| binding.number == 4));
}

#[test]
fn a_first_delivery_goes_everywhere_and_an_update_one_cluster_at_a_time() {
    let mut sim = Sim::new(&CLUSTERS);
    sim.put(placement("p", &[], json!({}))).put(deployment("web", 2)).schedule().sync();
    assert_eq!(sim.images(), "1 1 1 1");
    sim.put(deployment("web", 2).with_image("app:2"));
    for expected in ["2 1 1 1", "2 2 1 1", "2 2 2 1", "2 2 2 2"] {
        assert_eq!(sim.schedule().restart(0).sync().images(), expected);
    }
}

#[test]
fn at_once_waits_for_nothing() {
    assert_eq!(running(&[], json!({"rollout": {"mode": "AtOnce"}})).release("bad").images(), "bad bad bad bad");
}

#[test]
fn an_override_rolls_out_like_any_edit() {
    let edits =
        json!([{"patch": [{"op": "replace", "path": "/spec/template/spec/containers/0/image", "value": "bad"}]}]);
    let rules =
        json!({"select": [{"kind": "Deployment"}], "rules": [{"clusters": [{"exclude": ["a"]}], "edits": edits}]});
    assert_eq!(running(&[], json!({})).apply(rule("Override", "o", rules)).images(), "1 bad 1 1");
}

#[test]
fn counts_flow_at_once_and_a_copy_that_is_scaling_is_not_broken() {
    let mut sim = running(&[], json!({}));
    for name in CLUSTERS {
        sim.set_stalled(name, true);
    }
    assert_eq!(sim.apply(deployment("web", 5).with_image("bad")).spread(), "a:5 b:5 c:5 d:5");
    assert_eq!(sim.wait(599).images(), "bad 1 1 1");
}

#[test]
fn divided_replicas_roll_too() {
    let mut sim = running(&[], weights(&[]));
    sim.apply(deployment("web", 4)).apply(deployment("web", 8).with_image("bad"));
    assert_eq!((&*sim.spread(), &*sim.images()), ("a:2 b:2 c:2 d:2", "bad 1 1 1"));
}

#[test]
fn a_dead_cluster_blocks_nothing_and_gets_only_a_proven_release() {
    let mut sim = running(&[], json!({}));
    sim.set_ready("a", Truth::Unknown).release("bad");
    assert_eq!(sim.set_ready("a", Truth::True).sync().settle().images(), "1 bad 1 1");
    assert_eq!(sim.set_ready("a", Truth::Unknown).release("app:2").images(), "1 2 2 2");
    assert_eq!(sim.set_ready("a", Truth::True).sync().images(), "2 2 2 2");
}

#[test]
fn lost_health_reports_free_nothing() {
    let mut sim = running(&[], json!({}));
    sim.release("bad").health.clear();
    assert_eq!(sim.restart(0).settle().images(), "bad 1 1 1");
}

#[test]
fn an_untracked_kind_settles_before_the_next_cluster() {
    let mut sim = running(&[], json!({"rollout": {"settleSeconds": 60, "untracked": ["Deployment"]}}));
    assert_eq!(sim.wait(60).release("app:2").wait(59).restart(0).images(), "2 1 1 1");
    assert_eq!(sim.wait(1).images(), "2 2 1 1");
    assert_eq!(running(&[], json!({"rollout": {"settleSeconds": 60}})).release("app:2").images(), "2 2 2 2");
}

#[test]
fn a_move_adds_no_more_than_the_surge() {
    let mut sim = running(&["a", "b"], json!({}));
    sim.set_stalled("c", true).apply(placement("p", &["c", "d"], json!({})));
    assert_eq!((&*sim.images(), sim.hold("d")), ("1 1 1 -", Some(Hold::Budget)));
    assert_eq!(sim.set_stalled("c", false).settle().images(), "- - 1 1");
}

#[test]
fn with_no_surge_an_old_copy_makes_room() {
    let mut sim = running(&["a", "b"], json!({}));
    sim.set_stalled("c", true).apply(placement("p", &["c", "d"], json!({"rollout": {"maxSurge": 0}})));
    assert_eq!(sim.images(), "- 1 1 -");
    assert_eq!(sim.set_stalled("c", false).settle().images(), "- - 1 1");
}

#[test]
fn limits_of_zero_still_make_progress() {
    let spec = json!({"rollout": {"maxUnavailable": 0, "maxSurge": 0}});
    let mut sim = running(&["a", "b"], spec.clone());
    assert_eq!(sim.release("bad").images(), "bad 1 - -");
    assert_eq!(sim.release("app:2").apply(placement("p", &["c", "d"], spec)).images(), "- - 2 2");
}

#[test]
fn the_last_available_copy_stays_although_nothing_replaces_it() {
    let mut sim = running(&["a", "b"], json!({}));
    assert_eq!(sim.set_fits("b", Some(0)).settle().apply(placement("p", &["b"], json!({}))).images(), "1 1 - -");
    assert_eq!(sim.set_fits("b", None).settle().images(), "- 1 - -");
}

#[test]
fn a_rollback_rolls_and_holds_until_the_next_revision() {
    let mut sim = running(&[], json!({}));
    assert_eq!(sim.release("app:2").roll_back(1).schedule().sync().images(), "1 2 2 2");
    assert_eq!(sim.settle().restart(0).apply(deployment("web", 3).with_image("app:2")).images(), "1 1 1 1");
    assert_eq!(sim.release("app:3").images(), "3 3 3 3");
}
