//! Properties of random histories. The simulation itself checks, at every step, that planning again changes nothing.

use berth_model::Truth;
use proptest::{prelude::*, sample::select, test_runner::RngSeed};
use serde_json::{Value, json};

use super::{manifests::*, sim::Sim};

const CLUSTERS: [&str; 4] = ["a", "b", "c", "d"];

#[derive(Clone, Debug)]
enum Event {
    Put(Value),
    Remove(Value),
    Taint(&'static str, bool),
    Stall(&'static str, bool),
    Ready(&'static str, Truth),
    Fit(&'static str, u32),
    Wait(u32),
    Sync,
    Restart(u32),
}

fn happen(sim: &mut Sim, event: &Event) {
    match event {
        Event::Put(manifest) => sim.put(manifest.clone()),
        Event::Remove(manifest) => sim.remove(manifest),
        Event::Taint(name, tainted) => sim.set_tainted(name, *tainted),
        Event::Stall(name, stalled) => sim.set_stalled(name, *stalled),
        Event::Ready(name, ready) => sim.set_ready(name, *ready),
        Event::Fit(name, replicas) => sim.set_fits(name, Some(*replicas)),
        Event::Wait(seconds) => sim.wait(*seconds),
        Event::Sync => sim.sync(),
        Event::Restart(seed) => sim.restart(*seed),
    }
    .schedule();
}

fn some_clusters() -> impl Strategy<Value = Vec<&'static str>> {
    proptest::sample::subsequence(&CLUSTERS, 1..=4)
}

fn divisions() -> impl Strategy<Value = Value> {
    select(vec![
        weights(&[]),
        weights(&[("a", 1), ("b", 2), ("c", 3), ("d", 4)]),
        json!({"replicas": {"byCapacity": {}}}),
        json!({"replicas": {"packed": {}}}),
    ])
}

fn placements() -> impl Strategy<Value = Value> {
    let options = vec![
        json!({"pick": {"max": 1}}),
        json!({"colocate": {"label": "tier"}}),
        json!({"separate": {"label": "tier"}}),
        json!({"failover": {"unschedulableSeconds": 10}}),
        json!({"eligibility": "AtScheduling"}),
        json!({"activation": "OnObjectChange"}),
        json!({"fallback": [{"clusters": [{}]}]}),
        json!({"claim": {"priority": 1, "preempt": true}}),
        json!({"release": {"deleted": "Remove"}}),
        json!({"suspend": {"clusters": ["a"]}}),
        json!({"move": {"order": "BreakFirst"}}),
        json!({"move": {"deadlineSeconds": 40}}),
        json!({"failover": {"clusterMove": {"order": "Manual"}}}),
        json!({"failover": {"unreachableSeconds": 20}}),
        json!({"failover": {"unhealthySeconds": 20}}),
        json!({"failover": {"failbackSeconds": 50}}),
        json!({"tolerations": [{"operator": "Exists", "tolerationSeconds": 30}]}),
    ];
    let division = prop_oneof![Just(json!({})), divisions()];
    (select(&["p", "q"]), some_clusters(), division, proptest::sample::subsequence(options, 0..7)).prop_map(
        |(name, clusters, division, options)| {
            placement(name, &clusters, options.into_iter().fold(division, Value::with))
        },
    )
}

fn objects() -> impl Strategy<Value = Value> {
    let volume = json!({"configMap": {"name": "config"}});
    let pods = (select(&["web", "api"]), 0..8u32)
        .prop_map(move |(name, n)| deployment(name, n).labelled("tier", "front").mounting(volume.clone()));
    let edits = json!([{"labels": {"op": "add", "values": {"edited": "yes"}}}]);
    let others = select(vec![
        config_map("config", "1"),
        config_map("config", "2"),
        reschedule("rebalance", json!({})),
        reschedule("evict", json!({"evictFrom": "b"})),
        rule("Quota", "q", json!({"hard": {"cpu": "12"}})),
        rule("Override", "o", json!({"rules": [{"clusters": [{"names": ["c"]}], "edits": edits}]})),
    ]);
    prop_oneof![pods, placements(), others]
}

fn events() -> impl Strategy<Value = Event> {
    let cluster = || select(&CLUSTERS);
    prop_oneof![
        5 => objects().prop_map(Event::Put),
        1 => objects().prop_map(Event::Remove),
        1 => cluster().prop_map(|name| Event::Remove(rule("Cluster", name, json!({})))),
        2 => (cluster(), any::<bool>()).prop_map(|(name, on)| Event::Taint(name, on)),
        2 => (cluster(), any::<bool>()).prop_map(|(name, on)| Event::Stall(name, on)),
        2 => (cluster(), select(&[Truth::True, Truth::False, Truth::Unknown])).prop_map(|(n, r)| Event::Ready(n, r)),
        2 => (1..60u32).prop_map(Event::Wait),
        1 => (cluster(), 0..4u32).prop_map(|(name, replicas)| Event::Fit(name, replicas)),
        3 => Just(Event::Sync),
        1 => any::<u32>().prop_map(Event::Restart),
    ]
}

/// Moves alone: the placement names other clusters, while some are slow to start pods.
fn moves(spec: impl Strategy<Value = Value> + 'static) -> impl Strategy<Value = Vec<Event>> {
    let event = prop_oneof![
        (some_clusters(), spec).prop_map(|(clusters, spec)| Event::Put(placement("p", &clusters, spec))),
        (select(&CLUSTERS), any::<bool>()).prop_map(|(name, on)| Event::Stall(name, on)),
        Just(Event::Sync),
    ];
    proptest::collection::vec(event, 1..30)
}

fn never_falls_below(replicas: u32, spec: Value, history: &[Event]) {
    let mut sim = Sim::new(&CLUSTERS);
    sim.put(placement("p", &["a"], spec)).apply(deployment("web", replicas));
    for event in history {
        happen(&mut sim, event);
        assert!(sim.available() >= replicas, "only {} of {} after {event:?}", sim.available(), sim.spread());
    }
}

fn config() -> ProptestConfig {
    ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() }
}

proptest! {
    #![proptest_config(config())]

    #[test]
    fn every_history_converges(first in placements(), history in proptest::collection::vec(events(), 1..40)) {
        let mut sim = Sim::new(&CLUSTERS);
        sim.put(first).apply(deployment("web", 3));
        history.iter().for_each(|event| happen(&mut sim, event));

        for name in CLUSTERS {
            sim.set_tainted(name, false).set_stalled(name, false).set_fits(name, None).set_ready(name, Truth::True);
        }
        let last = json!({"claim": {"priority": 9, "preempt": true}}).with(weights(&[]));
        sim.remove(&rule("Quota", "q", json!({}))).remove(&reschedule("evict", json!({})));
        sim.remove(&placement("p", &[], json!({}))).remove(&placement("q", &[], json!({})));
        sim.put(placement("last", &[], last)).put(deployment("web", 8)).wait(700);
        sim.apply(reschedule("last", json!({}))).restart(0);
        prop_assert_eq!(sim.spread(), "a:2 b:2 c:2 d:2");
        for workload in sim.workloads.values() {
            let bound = workload.bindings.iter().map(|(name, b)| (name, b.rendering, b.replicas, b.removals.len()));
            prop_assert!(bound.eq(workload.decision.targets.iter().map(|(name, t)| (name, t.rendering, t.replicas, 0))));
        }
        sim.remove(&deployment("api", 0)).delete(&deployment("web", 0));
        prop_assert!(sim.workloads.is_empty() && sim.spread().is_empty());
    }

    #[test]
    fn no_move_of_divided_replicas_drops_availability(replicas in 1..12u32, history in moves(divisions())) {
        never_falls_below(replicas, weights(&[]), &history);
    }

    #[test]
    fn no_move_of_a_copy_drops_availability(history in moves(Just(json!({"pick": {"max": 1}})))) {
        never_falls_below(2, json!({}), &history);
    }

    #[test]
    fn the_order_of_inputs_does_not_matter(
        inputs in proptest::collection::vec(objects(), 1..10),
        seeds in any::<[u32; 2]>(),
    ) {
        let [one, other] = seeds.map(|seed| {
            let mut sim = Sim::new(&CLUSTERS);
            for manifest in &inputs {
                sim.put(manifest.clone());
            }
            sim.reload(seed).settle();
            sim.workloads
        });
        prop_assert_eq!(one, other);
    }
}
