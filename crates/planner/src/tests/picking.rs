//! Picks that stay, pools and cordons.

use berth_model::{Act, Reason, Scope, Truth, Verdict};
use serde_json::{Value, json};

use super::{manifests::*, sim::Sim};
use crate::clock::after;

fn fleet(clusters: &[(&str, &str, &str)]) -> Sim {
    let mut sim = Sim::new(&[]);
    for (name, label, value) in clusters {
        label_cluster(sim.join(name), name, label, value);
    }
    sim.put(deployment("web", 1));
    sim
}

fn label_cluster<'a>(sim: &'a mut Sim, name: &str, label: &str, value: &str) -> &'a mut Sim {
    sim.put(rule("Cluster", name, json!({})).labelled(label, value))
}

fn picks(sim: &mut Sim) -> String {
    Vec::from_iter(sim.settle().set().decision.targets.keys().cloned()).join(" ")
}

fn exactly(count: u32, more: Value) -> Value {
    let pick = json!({"min": count, "max": count, "rank": ["Spread", "Score", "Held", "NameDesc"]});
    set(&[], json!({"eligibility": "AtScheduling", "shortfall": "Partial", "pick": pick}).with(more))
}

fn preferring(weight: i32) -> Value {
    json!({"pick": {"prefer": [{"weight": weight, "clusters": [{"labels": {"tier": "gold"}}]}]}})
}

fn pool(name: &str, tier: &str) -> Value {
    rule("ClusterPool", name, json!({"matchLabels": {"tier": tier}})).labelled("offered", "yes")
}

fn pooled(labels: Value) -> Value {
    set(&[], json!({"pools": [{"matchLabels": labels}], "pick": {"max": 1, "rank": ["Held", "Hash"]}}))
}

#[test]
fn a_better_cluster_displaces_no_pick_until_the_policy_is_edited() {
    let mut sim = fleet(&[("a", "tier", "gold"), ("b", "tier", "tin"), ("c", "tier", "tin")]);
    assert_eq!(picks(sim.put(exactly(2, preferring(10)))), "a c");
    label_cluster(sim.join("d").join("e"), "d", "tier", "gold");
    assert_eq!(picks(label_cluster(&mut sim, "e", "tier", "gold").restart(0)), "a c");
    assert_eq!(picks(sim.put(exactly(3, preferring(10)))), "a c e");
    assert_eq!(picks(sim.put(exactly(3, preferring(20)))), "a d e");
    assert_eq!(picks(label_cluster(&mut sim, "e", "tier", "tin").put(exactly(1, preferring(20)))), "d");
    assert_eq!((picks(sim.put(exactly(0, preferring(20)))), sim.spread()), ("".into(), "".into()));
}

#[test]
fn a_newcomer_fills_a_shortfall() {
    let mut sim = fleet(&[("a", "tier", "tin")]);
    assert_eq!(picks(sim.put(exactly(2, json!({})))), "a");
    assert_eq!(sim.set().decision.failure.as_ref().unwrap().verdict, Verdict::Unschedulable);
    assert_eq!((picks(sim.join("b").join("c")), &sim.set().decision.failure), ("a c".into(), &None));
}

#[test]
fn a_fixed_pick_ignores_taints_but_waits_for_a_ready_cluster() {
    let fixed = json!({"tolerations": [{"operator": "Exists"}], "requireReady": true, "shortfall": "Partial", "pick": {"min": 2}});
    let mut sim = Sim::new(&["a", "b", "c"]);
    sim.set_tainted("a", true).set_ready("b", Truth::False);
    assert_eq!(picks(sim.put(set(&["a", "b"], fixed))), "a");
    assert_eq!(picks(sim.set_ready("b", Truth::True)), "a b");
    assert_eq!(picks(sim.set_ready("b", Truth::False)), "a b");
}

#[test]
fn a_soft_skew_is_exceeded_only_when_nothing_else_is_left() {
    let zones = [("a", "zone", "x"), ("b", "zone", "y"), ("c", "zone", "y"), ("d", "zone", "y"), ("e", "zone", "y")];
    for (count, soft, picked) in [(2, true, "a e"), (4, false, "a d e"), (4, true, "a c d e")] {
        let spread = json!({"pick": {"spread": [{"byLabel": "zone", "maxSkew": 1, "soft": soft}]}});
        assert_eq!(picks(fleet(&zones).put(exactly(count, spread))), picked);
    }
}

#[test]
fn a_hash_scatters_placements_over_the_default_pool() {
    let mut sim = Sim::new(&["a", "b", "c", "d"]);
    for index in 0..40 {
        sim.put(pooled(json!({})).with(json!({"metadata": {"name": format!("p-{index}")}})));
    }
    sim.settle();
    let decisions = || sim.workloads.values().map(|workload| &workload.decision);
    for cluster in ["a", "b", "c", "d"] {
        assert!(decisions().filter(|decision| decision.targets.contains_key(cluster)).count() >= 4, "{cluster}");
    }
    assert!(decisions().all(|decision| decision.group == "default" && decision.targets.len() == 1));
}

#[test]
fn a_pick_stays_while_its_pool_is_valid() {
    let offered = pooled(json!({"offered": "yes"}));
    let mut sim = fleet(&[("a", "tier", "gold"), ("b", "tier", "tin"), ("c", "tier", "tin")]);
    assert_eq!(picks(sim.put(offered)), "");
    assert_eq!(sim.set().decision.failure.as_ref().unwrap().message, "no pool matches the placement");
    assert_eq!((picks(sim.put(pool("gold", "gold"))), sim.set().decision.group.as_str()), ("a".into(), "gold"));
    assert_eq!(picks(sim.put(pool("tin", "tin")).restart(0)), "a");

    let membership = |name, spec| rule("ClusterMembership", name, spec);
    sim.put(membership("b", json!({"unschedulable": true})));
    sim.put(membership("a", json!({"evictAfter": after(sim.now, 60)})));
    assert_eq!(picks(sim.wait(59)), "a");
    assert_eq!((picks(sim.wait(1)), sim.set().decision.group.as_str()), ("c".into(), "tin"));
    assert_eq!(
        (picks(sim.remove(&pool("tin", "")).remove(&pool("gold", ""))), sim.spread()),
        ("c".into(), "c:1".into())
    );
    assert_eq!(sim.set().decision.group, "");
    sim.put(pool("new", "new")).put(membership("b", json!({})).labelled("tier", "new"));
    assert_eq!(picks(&mut sim), "b");
}

#[test]
fn a_placement_that_is_added_back_prefers_the_cluster_that_still_has_its_copies() {
    let mut sim = fleet(&[("a", "tier", "tin")]);
    sim.apply(pooled(json!({})));
    for index in 0..20 {
        sim.join(&format!("new-{index}"));
    }
    sim.settle().remove(&pooled(json!({}))).schedule();
    let writes = sim.writes();
    assert_eq!((picks(sim.put(pooled(json!({})))), sim.writes()), ("a".into(), writes));
    assert_ne!(picks(sim.delete(&pooled(json!({}))).put(pooled(json!({})))), "a");
}

#[test]
fn a_cordoned_cluster_keeps_what_it_has_and_takes_no_more() {
    let cordon = |sim: &mut Sim, name: &str, cordoned: bool| {
        sim.operate(Scope::Cluster(name.into()), |operations| operations.cordoned = cordoned.then(Act::default));
    };
    for mode in [json!({"weighted": []}), json!({"byCapacity": {}})] {
        let mut sim = Sim::new(&["a", "b", "c"]);
        cordon(&mut sim, "c", true);
        sim.put(placement("p", &[], json!({"replicas": mode}))).apply(deployment("web", 4));
        assert_eq!((sim.spread(), sim.web().decision.reasons.of("c")), ("a:2 b:2".into(), Some(&Reason::Cordoned)));
        cordon(&mut sim, "a", true);
        assert_eq!(sim.apply(deployment("web", 8)).spread(), "a:2 b:6");
        cordon(&mut sim, "c", false);
        assert!(sim.apply(deployment("web", 12)).spread().starts_with("a:2 b:") && sim.copy("c", &web()).is_some());
    }
}
