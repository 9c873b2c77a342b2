//! Work follows change.

use berth_model::{Claim, Truth, Workload};
use serde_json::json;

use super::{manifests::*, sim::Sim};
use crate::{Change, plan};

fn marked(sim: &mut Sim) -> Vec<String> {
    let names = sim.affected.iter().map(|id| id.name.to_string()).collect();
    sim.settle();
    names
}

#[test]
fn an_edit_that_changes_no_decision_changes_only_the_claim() {
    let mut sim = Sim::new(&["a", "b"]);
    let before = sim.put(placement("p", &[], json!({}))).apply(deployment("web", 2)).web();
    sim.apply(placement("p", &[], json!({"claim": {"priority": 3}, "move": {"deadlineSeconds": 5}})));
    assert_eq!(sim.web().claim.generation, 2);
    let unclaimed = |workload: &Workload| Workload { claim: Claim::default(), ..workload.clone() };
    assert_eq!(unclaimed(&sim.web()), unclaimed(&before));
    let after = sim.apply(placement("p", &["a", "b"], json!({}))).web();
    assert_eq!((after.decision.number, &after.bindings), (1, &before.bindings));
}

#[test]
fn manifests_are_read_only_when_content_can_change() {
    let mut sim = Sim::new(&["a"]);
    sim.set_stalled("a", true).put(placement("p", &[], json!({}))).apply(deployment("web", 2));
    let reads = sim.bodies.reads.get();
    assert_eq!(sim.set_stalled("a", false).join("b").settle().restart(0).spread(), "a:2 b:2");
    assert_eq!(sim.bodies.reads.get(), reads);
}

#[test]
fn planning_names_all_the_manifests_it_lacks() {
    let mut sim = Sim::new(&["a"]);
    sim.put(placement("p", &[], json!({}))).put(config_map("config", "1"));
    sim.put(deployment("web", 2).mounting(json!({"configMap": {"name": "config"}})));
    let stored = std::mem::take(&mut sim.bodies.stored);
    let missing = plan(&sim.world, &web(), &sim.bodies, sim.now).unwrap_err().0;
    assert_eq!(missing.len(), 2);
    sim.bodies.stored.extend(missing.iter().map(|hash| (*hash, stored[hash].clone())));
    assert!(matches!(sim.plan(&web()).change, Change::Store(_)));
}

#[test]
fn a_change_of_a_cluster_marks_only_what_it_can_affect() {
    let only = |name| json!({"select": [{"kind": "Deployment", "name": name}]});
    let roomy = json!({"clusters": [{"properties": [{"name": "allocatable-cpu", "operator": "Gt", "value": "100"}]}]});
    let mut sim = Sim::new(&["a", "b", "c"]);
    sim.put(placement("on-a", &["a"], only("api"))).put(placement("on-b", &["b"], only("db")));
    sim.put(placement("roomy", &[], only("web").with(roomy))).set_cpus("c", 200);
    sim.put(deployment("api", 1)).put(deployment("db", 1)).apply(deployment("web", 1));
    assert_eq!(marked(sim.set_cpus("a", 200)), ["web"]);
    assert_eq!(sim.spread(), "a:1 c:1");
    assert_eq!(marked(sim.set_ready("b", Truth::False)), ["db", "web"]);
    assert_eq!(marked(sim.join("d")), ["web"]);
}

#[test]
fn among_many_placements_each_meets_only_its_own_object() {
    let own = |index: usize| {
        let name = format!("app-{index}");
        let selector = if index.is_multiple_of(2) { json!({"name": name}) } else { json!({"labels": {"app": name}}) };
        let select = json!({"select": [selector.with(json!({"kind": "Deployment"}))]});
        (placement(&name, &["a"], select), deployment(&name, 1).labelled("app", &name))
    };
    let mut sim = Sim::new(&["a"]);
    for (placement, object) in (0..1000).map(own) {
        sim.put(placement).put(object);
    }
    assert_eq!(sim.schedule().workloads.len(), 1000);
    sim.put(own(6).0).put(own(7).0).put(config_map("unused", "1"));
    assert_eq!(Vec::from_iter(sim.affected.iter().map(|id| &id.name)), ["app-6", "app-7"]);
}
