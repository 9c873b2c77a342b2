use serde_json::{Value, json};

use super::{manifests::*, sim::Sim};

fn batch(parallelism: u32) -> Value {
    job("batch", json!({"parallelism": parallelism, "completions": 12}))
}

fn dividing(shares: &[(&str, u32)]) -> Value {
    let clusters: Vec<_> = shares.iter().map(|(name, _)| *name).collect();
    placement("p", &clusters, weights(shares).with(json!({"select": [{"kind": "Job"}]})))
}

fn running(parallelism: u32) -> Sim {
    let mut sim = Sim::new(&["a", "b", "c"]);
    sim.put(dividing(&[("a", 2), ("b", 1)])).apply(batch(parallelism));
    sim
}

/// Each copy's parallelism and completions.
fn parts(sim: &Sim) -> String {
    let copies = sim.clusters.keys().filter_map(|name| Some((name, sim.copy(name, &batch(0).key())?)));
    let part =
        copies.map(|(name, copy)| format!("{name}:{}/{}", copy.replicas(), copy.manifest["spec"]["completions"]));
    part.collect::<Vec<_>>().join(" ")
}

#[test]
fn an_edit_of_parallelism_leaves_the_completions_where_they_are() {
    let mut sim = running(3);
    assert_eq!((parts(&sim), sim.workloads[&batch(0).key()].decision.notice.clone()), ("a:2/8 b:1/4".into(), None));
    assert_eq!(parts(sim.apply(batch(1)).restart(0)), "a:1/8 b:1/4");
    assert_eq!(parts(sim.apply(batch(0))), "a:0/8 b:0/4");
    assert_eq!(parts(sim.apply(batch(6))), "a:4/8 b:2/4");
    assert_eq!(parts(running(1).apply(batch(3))), "a:3/12");
}

#[test]
fn new_weights_apply_to_the_next_run() {
    let mut sim = running(3);
    assert_eq!(parts(sim.apply(dividing(&[("b", 1), ("c", 2)])).restart(0)), "a:2/8 b:1/4");
    assert!(sim.workloads[&batch(0).key()].decision.notice.as_ref().unwrap().contains("completions"));
    assert_eq!(parts(sim.remove(&batch(3)).apply(batch(3))), "b:1/4 c:2/8");
}

#[test]
fn an_evicted_part_moves_whole_or_not_at_all() {
    let mut sim = running(3);
    assert_eq!(parts(sim.set_tainted("a", true).settle().restart(0)), "a:2/8 b:1/4");
    assert_eq!(parts(sim.apply(dividing(&[("a", 2), ("b", 1), ("c", 1)])).restart(1)), "b:1/4 c:2/8");
}
