use super::*;

fn with_nodes(nodes: Vec<Node>) -> Fleet {
    let mut fleet = fleet([("a", 0, json!({}))]);
    fleet.set_state(&"a".into(), Some(ready(nodes)));
    fleet
}

fn cpus(count: u32) -> berth_model::Resources {
    parse(json!({"cpu": count, "pods": count}))
}

fn fast(node: Node) -> Node {
    Node { labels: parse(json!({"pool": "fast"})), ..node }
}

fn wants_fast() -> Arc<PodShape> {
    Arc::new(PodShape { node_terms: parse(json!([[{"key": "pool", "operator": "Exists"}]])), ..(*pod(1000)).clone() })
}

#[test]
fn ten_nodes_with_half_a_cpu_free_do_not_fit_a_pod_that_wants_one() {
    let fleet = with_nodes((0..10).map(|at| Node { foreign: cpus(1), ..node(&at.to_string(), 1500) }).collect());
    assert_eq!([1000, 500, 0].map(|size| fleet.room("a", &pod(size))), [0, 10, 9990]);
    assert_eq!(fleet.room("a", &parse(json!({"requests": {"example.org/gpu": 1}}))), 0);
}

#[test]
fn only_nodes_that_admit_the_pod_count() {
    let tainted = Node { taints: parse(json!([{"key": "gpu", "effect": "NoSchedule"}])), ..node("three", 4000) };
    let fleet = with_nodes(vec![node("one", 1000), fast(node("two", 2000)), tainted]);
    let tolerant = PodShape { tolerations: parse(json!([{"operator": "Exists"}])), ..(*pod(1000)).clone() };
    let by_name = parse(json!([[{"key": "metadata.name", "operator": "In", "values": ["three"]}]]));
    let pinned = PodShape { node_terms: by_name, ..tolerant.clone() };
    assert_eq!([&pod(1000), &wants_fast(), &tolerant, &pinned].map(|pod| fleet.room("a", pod)), [3, 2, 7, 4]);
}

#[test]
fn a_replica_takes_its_room_once_whether_or_not_it_is_bound() {
    let mut fleet = with_nodes(vec![node("one", 8000)]);
    fleet.assign(&"a".into(), &pod(1000), 3);
    assert_eq!(fleet.room("a", &pod(1000)), 5);
    fleet.set_state(&"a".into(), Some(ready(vec![Node { managed: cpus(2), ..node("one", 8000) }])));
    assert_eq!(fleet.room("a", &pod(1000)), 5);
    fleet.assign(&"a".into(), &pod(1000), -3);
    assert_eq!(fleet.room("a", &pod(1000)), 6, "pods that are still there keep their room");
}

#[test]
fn unbound_replicas_take_whole_slots() {
    let mut fleet = with_nodes(vec![node("one", 1500), node("two", 1500)]);
    fleet.assign(&"a".into(), &pod(1000), 2);
    assert_eq!([1000, 500].map(|size| fleet.room("a", &pod(size))), [0, 2]);
}

#[test]
fn two_workloads_do_not_both_take_the_last_room_of_a_pool() {
    // A workload that may run anywhere has six replicas bound in the pool.
    let mut fleet = with_nodes(vec![Node { managed: cpus(6), ..fast(node("one", 8000)) }, node("two", 64_000)]);
    fleet.assign(&"a".into(), &pod(1000), 6);
    let app = App { pod: wants_fast(), ..App::new(json!({"replicas": {"packed": {}}}), 2) };
    assert_eq!(shown(&app.clone().place(&mut fleet)), "a:2");
    assert_eq!(app.clone().place(&mut fleet).shares, None);
    assert_eq!(fleet.room("a", &pod(1000)), 64);
}

#[test]
fn a_pool_has_no_room_when_the_nodes_around_it_are_promised_in_full() {
    let tainted = Node { taints: parse(json!([{"key": "x", "effect": "NoSchedule"}])), ..node("three", 64_000) };
    let mut fleet = with_nodes(vec![fast(node("one", 4000)), node("two", 4000), tainted]);
    fleet.assign(&"a".into(), &pod(1000), 7);
    assert_eq!(fleet.room("a", &wants_fast()), 1);
}

#[test]
fn a_silent_cluster_never_shows_the_room_of_another() {
    let mut fleet = fleet([("a", 8, json!({}))]);
    let mut app = App::new(json!({"replicas": {"packed": {}}}), 1);
    app.place(&mut fleet);
    fleet.set_state(&"a".into(), None);
    fleet.assign(&"a".into(), &app.pod, -1);
    fleet.set_state(&"b".into(), Some(ready(vec![node("one", 8000)])));
    app.replicas = Some(2);
    assert_eq!(place(&fleet, &app.request()).shares, None);
}
