use berth_model::{Refusal, Truth};

use super::*;

fn picking(count: u32, spec: Value) -> Value {
    json!({"pick": {"max": count}}).with(spec)
}

fn evict(sim: &mut Sim, name: &str) -> Option<Refusal> {
    let request = reschedule("r", json!({"evictFrom": name, "mayReturn": true}));
    let refusal = sim.apply(request.clone()).restart(0).web().decision.refusals.values().next().cloned();
    sim.delete(&request);
    refusal
}

#[test]
fn a_drain_makes_before_it_breaks_whatever_the_deadline() {
    let mut sim = running(&[], picking(1, json!({"move": {"deadlineSeconds": 5}})));
    assert_eq!(sim.set_stalled("b", true).set_drain("a", Some(false)).wait(99).restart(0).images(), "1 1 - -");
    assert_eq!((&*sim.set_stalled("b", false).settle().images(), &*sim.notice()), ("- 1 - -", ""));
}

#[test]
fn what_does_not_fit_stays_and_says_so() {
    for (clusters, spec, images) in
        [(&["a"][..], json!({}), "1 - - -"), (&["a", "b"], picking(2, json!({})), "1 1 - -")]
    {
        let mut sim = running(clusters, spec);
        assert_eq!(sim.set_drain("a", Some(false)).settle().restart(0).images(), images);
        assert_eq!(sim.notice(), "not moved off a: no other cluster fits");
        assert_eq!(sim.release("app:2").images(), images.replace('1', "2"));
        assert_eq!(sim.set_drain("a", None).settle().notice(), "");
    }
}

#[test]
fn as_much_moves_as_fits_and_the_rest_once_it_does() {
    let mut sim = running(&["a", "b", "c", "e"], json!({"pick": {"min": 2, "max": 2}}));
    assert_eq!(sim.set_drain("a", Some(false)).set_drain("b", Some(false)).settle().restart(0).images(), "1 - 1 -");
    assert_eq!(sim.join("e").settle().images(), "- - 1 - 1");
}

#[test]
fn divided_replicas_keep_their_total() {
    let mut sim = running(&["a", "b"], weights(&[]));
    assert_eq!(sim.set_stalled("b", true).set_drain("a", Some(false)).settle().spread(), "a:1 b:2");
    assert_eq!(sim.set_stalled("b", false).settle().spread(), "b:2");
}

#[test]
fn a_workload_on_every_cluster_loses_as_many_as_its_budget_allows_until_uncordoned() {
    for budget in [json!({"minAvailable": 3}), json!({"maxUnavailable": 1})] {
        let mut sim = running(&[], json!({"rollout": {"budget": budget}}));
        assert_eq!(sim.set_drain("a", Some(false)).settle().set_drain("b", Some(false)).settle().images(), "- 1 1 1");
        assert_eq!(sim.notice(), "not moved off b: its disruption budget needs 3 available, and only 2 would be");
        assert_eq!(sim.set_drain("a", None).settle().images(), "1 - 1 1");
    }
}

#[test]
fn a_budget_keeps_no_copy_once_the_drain_is_over() {
    let spec = picking(1, json!({"rollout": {"budget": {"minAvailable": 2}}}));
    let mut sim = running(&["a", "b"], spec.clone());
    assert_eq!((&*sim.set_drain("a", Some(false)).settle().images(), sim.hold("a")), ("1 1 - -", Some(Hold::Budget)));
    assert_eq!(sim.put(placement("p", &["b"], spec)).set_drain("a", None).settle().images(), "- 1 - -");
}

#[test]
fn volumes_stay_unless_the_placement_moves_them() {
    for (moves, images) in [(false, "1 - - -"), (true, "- 1 - -")] {
        let mut sim = running(&[], picking(1, json!({"failover": {"moveVolumes": moves}})));
        sim.put(claim("data"))
            .apply(deployment("web", 2).mounting(json!({"persistentVolumeClaim": {"claimName": "data"}})));
        assert_eq!(sim.set_drain("a", Some(false)).settle().images(), images);
        assert_eq!(sim.notice().contains("it has volumes"), !moves);
    }
}

#[test]
fn a_lost_region_is_left_even_in_a_blackout_and_outside_windows() {
    let mut sim = running(&[], picking(1, json!({"rollout": {"budget": {"minAvailable": 1}}})));
    for name in ["a", "b", "c"] {
        sim.set_ready(name, Truth::Unknown).set_drain(name, Some(true));
    }
    assert_eq!(sim.put(with_window("d")).settle().images(), "1 - - 1");
    assert_eq!(sim.web().bindings["a"].rendering, None);
}

#[test]
fn an_evicted_copy_that_may_return_is_really_removed_first() {
    let mut sim = running(&[], json!({}));
    sim.put(reschedule("r", json!({"evictFrom": "b", "mayReturn": true}))).schedule().restart(0);
    assert_eq!(sim.sync().images(), "1 - 1 1");
    assert_eq!((&*sim.settle().images(), sim.web().decision.rescheduled.len()), ("1 1 1 1", 1));
}

#[test]
fn an_evicted_copy_does_not_return_to_a_tainted_cluster() {
    let mut sim = running(&[], picking(1, json!({"eligibility": "AtScheduling"})));
    sim.apply(rule("Cluster", "a", json!({"taints": [{"key": "k", "effect": "NoSchedule"}]})));
    assert_eq!((evict(&mut sim, "a"), &*sim.images()), (None, "- 1 - -"));
}

#[test]
fn an_eviction_is_invalid_for_fixed_names_or_an_unpicked_cluster() {
    assert!(!evict(&mut running(&["a", "b"], json!({})), "a").unwrap().valid);
    assert!(!evict(&mut running(&[], picking(1, json!({}))), "d").unwrap().valid);
}

#[test]
fn a_budget_object_outranks_the_placement_and_never_keeps_a_failed_copy() {
    let mut sim = running(&[], picking(2, json!({"rollout": {"budget": {"minAvailable": 1}}})));
    let writes = sim.apply(rule("Budget", "p", json!({"minAvailable": "51%"}))).writes();
    assert!(evict(&mut sim, "a").unwrap().valid && sim.writes() == writes);
    assert!(evict(sim.set_fits("a", Some(0)).settle(), "a").is_none() && sim.writes() > writes);
}

#[test]
fn two_evictions_at_once_share_one_budget() {
    let mut sim = running(&[], json!({"rollout": {"budget": {"minAvailable": 3}}}));
    sim.put(reschedule("one", json!({"evictFrom": "a"}))).apply(reschedule("two", json!({"evictFrom": "b"})));
    assert_eq!((&*sim.images(), sim.web().decision.refusals.len()), ("- 1 1 1", 1));
}
