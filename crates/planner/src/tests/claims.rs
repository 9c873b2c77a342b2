use berth_model::Verdict;
use serde_json::{Value, json};

use super::{manifests::*, sim::Sim};

fn running(spec: Value) -> (Sim, Value) {
    let (mut sim, holder) = (Sim::new(&["a", "b", "c"]), placement("p", &["a"], spec));
    sim.put(holder.clone()).apply(deployment("web", 2));
    assert_eq!(sim.spread(), "a:2");
    (sim, holder)
}

#[test]
fn election_goes_by_scope_then_priority_then_specificity_then_name() {
    let named = json!({"select": [{"kind": "Deployment", "name": "web"}]});
    let fleet_wide = json!({"select": [{"kind": "Deployment"}], "clusters": [{}], "claim": {"priority": 9}});
    let best_first = [
        placement("z", &["a"], json!({"claim": {"priority": 1}})),
        placement("y", &["b"], named),
        placement("m", &["c"], json!({})),
        placement("n", &["a"], json!({})),
        rule("ClusterPlacement", "all", fleet_wide),
    ];
    let mut sim = Sim::new(&["a", "b", "c"]);
    sim.put(deployment("web", 1));
    for placement in best_first.iter().rev() {
        sim.put(placement.clone());
    }
    assert_eq!(sim.settle().spread(), "a:1");
    assert_eq!(sim.cluster("b").writes + sim.cluster("c").writes, 0, "a loser delivered something");
    for placement in &best_first {
        assert_eq!(sim.web().claim.placement, placement.key());
        sim.delete(placement);
    }
}

#[test]
fn a_claim_sticks_until_a_stronger_placement_may_preempt() {
    let (mut sim, _) = running(json!({}));
    assert_eq!(sim.apply(placement("higher", &["b"], json!({"claim": {"priority": 9}}))).spread(), "a:2");
    assert_eq!(sim.apply(placement("equal", &["b"], json!({"claim": {"preempt": true}}))).spread(), "a:2");
    let taker = placement("taker", &["c"], json!({"claim": {"priority": 1, "preempt": true}}));
    assert_eq!(sim.apply(taker).restart(0).spread(), "c:2");
}

#[test]
fn a_relabelled_object_follows_its_new_placement() {
    let team = |team| json!({"select": [{"kind": "Deployment", "labels": {"team": team}}]});
    let mut sim = Sim::new(&["a", "b"]);
    sim.put(placement("blue", &["a"], team("blue"))).put(placement("red", &["b"], team("red")));
    assert_eq!(sim.apply(deployment("web", 1).labelled("team", "blue")).spread(), "a:1");
    assert_eq!(sim.apply(deployment("web", 1).labelled("team", "red")).spread(), "b:1");
}

#[test]
fn kept_copies_are_frozen_repaired_and_inherited_in_place() {
    let (mut sim, holder) = running(json!({}));
    sim.delete(&holder).apply(deployment("web", 5)).restart(0);
    assert!(sim.web().claim.released);
    assert_eq!((sim.spread(), sim.web().subject.generation), ("a:2".into(), 1));
    sim.cluster("a").copies.remove(&web());
    assert_eq!(sim.settle().spread(), "a:2");
    let uid = sim.copy("a", &web()).unwrap().uid;
    assert_eq!(sim.apply(placement("heir", &["a"], json!({}))).spread(), "a:5");
    assert_eq!(sim.copy("a", &web()).unwrap().uid, uid);
}

#[test]
fn kept_copies_go_with_their_objects() {
    let (mut sim, holder) = running(json!({}));
    let config = config_map("config", "1");
    sim.put(config.clone()).apply(deployment("web", 2).mounting(json!({"configMap": {"name": "config"}})));
    assert_eq!(sim.delete(&holder).spread_of(&config.key()), "a:1");
    assert_eq!(sim.delete(&config).spread_of(&config.key()), "");
    assert_eq!(sim.delete(&deployment("web", 2)).spread(), "");
    assert!(sim.workloads.is_empty());
}

#[test]
fn a_release_can_remove_or_orphan() {
    let release = json!({"release": {"deleted": "Remove", "deselected": "Orphan"}});
    let (mut sim, holder) = running(release.clone());
    assert_eq!(sim.delete(&holder).spread(), "");
    assert!(sim.workloads.is_empty());
    assert_eq!(sim.apply(holder).spread(), "a:2");
    sim.apply(placement("p", &["a"], release.with(json!({"select": [{"kind": "Job"}]}))));
    assert!(sim.copy("a", &web()).unwrap().orphaned && sim.workloads.is_empty());
}

#[test]
fn a_placement_that_returns_before_its_removal_is_done_cancels_it() {
    let (mut sim, holder) = running(json!({"release": {"deleted": "Remove"}}));
    let writes = sim.writes();
    assert_eq!(sim.remove(&holder).schedule().web().bindings["a"].removals.len(), 1);
    assert_eq!(sim.apply(holder).spread(), "a:2");
    assert_eq!(sim.writes(), writes);
}

#[test]
fn an_object_made_anew_keeps_its_copies_and_its_holder() {
    let (mut sim, _) = running(json!({}));
    sim.apply(placement("higher", &["b"], json!({"claim": {"priority": 9}})));
    let (before, writes) = (sim.web(), sim.writes());
    sim.remove(&deployment("web", 2)).apply(deployment("web", 2));
    assert_ne!(sim.web().subject.uid, before.subject.uid);
    assert_eq!((sim.spread(), sim.writes(), &sim.web().history), ("a:2".into(), writes, &before.history));
    let web = sim.web();
    assert_eq!(web.items(web.bindings["a"].rendering).last().unwrap().uid, web.subject.uid);
}

#[test]
fn a_lazy_placement_waits_for_the_next_edit_of_the_object() {
    let lazy = |cluster| placement("p", &[cluster], json!({"activation": "OnObjectChange"}));
    let mut sim = Sim::new(&["a", "b"]);
    assert_eq!(sim.apply(deployment("web", 1)).apply(lazy("a")).restart(0).spread(), "");
    assert!(sim.web().claim.dormant);
    assert_eq!(sim.apply(deployment("web", 2)).spread(), "a:2");
    assert_eq!(sim.apply(lazy("b")).restart(1).spread(), "a:2");
    assert_eq!(sim.apply(deployment("web", 3)).spread(), "b:3");
    assert_eq!(sim.apply(deployment("api", 1)).spread_of(&deployment("api", 1).key()), "b:1");
}

#[test]
fn nothing_is_delivered_before_an_awaited_override_exists() {
    let mut sim = Sim::new(&["a"]);
    sim.put(placement("p", &["a"], json!({"waitForOverrides": ["mirror"]}))).apply(deployment("web", 1));
    assert_eq!((sim.writes(), sim.verdict()), (0, Some(Verdict::Blocked)));
    sim.apply(rule("ClusterOverride", "mirror", json!({"rules": []})));
    assert_eq!((sim.spread(), sim.verdict()), ("a:1".into(), None));
}

#[test]
fn a_priority_class_orders_the_queue() {
    let (mut sim, _) = running(json!({"priorityClassName": "urgent"}));
    assert_eq!(sim.world.queue_priority(&web()), 0);
    sim.put(object("scheduling.k8s.io/v1", "PriorityClass", "urgent", json!({"value": 7})));
    assert_eq!(sim.world.queue_priority(&web()), 7);
}

#[test]
fn rules_and_system_objects_are_never_placed() {
    let select = json!([{"kind": "Deployment"}, {"kind": "Cluster"}, {"kind": "ClusterPlacement"}]);
    let mut sim = Sim::new(&["a"]);
    sim.put(deployment("dns", 1).with(json!({"metadata": {"namespace": "kube-system"}})));
    sim.apply(rule("ClusterPlacement", "all", json!({"select": select, "clusters": [{}]})));
    assert!(sim.world.workload_ids().is_empty());
}

#[test]
fn laziness_follows_the_hubs_order_whichever_watch_is_first() {
    let lazy = |cluster| placement("p", &[cluster], json!({"activation": "OnObjectChange"}));
    for reversed in [false, true] {
        let mut sim = Sim::new(&["a", "b"]);
        let mut edit = |mut edits: [(u64, Value); 2]| {
            edits.rotate_left(reversed.into());
            for (version, manifest) in edits {
                sim.hub_version = version;
                sim.apply(manifest);
            }
            sim.restart(0).spread()
        };
        assert_eq!(edit([(1, deployment("web", 1)), (2, lazy("a"))]), "");
        assert_eq!(edit([(3, lazy("a")), (4, deployment("web", 2))]), "a:2");
        assert_eq!(edit([(5, lazy("b")), (6, deployment("web", 3))]), "b:3");
        assert_eq!(edit([(7, deployment("web", 4)), (8, lazy("a"))]), "b:4");
    }
}
