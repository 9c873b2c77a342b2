//! Placement decisions a second, on one core. Each item is one `place` and the `assign` calls that store it.
//!
//! The fleet is seeded: three providers, twelve regions of three zones, three environments, 5 to 30 nodes a cluster
//! of which one is a tainted control plane and a fifth are a labelled pool, all partly used. One cluster in twenty is
//! tainted, and one in fifty is unreachable.
//!
//! There are 2,000 workloads in 48 pod shapes, a quarter of which ask for the pool. Their placements are:
//!
//! | share | clusters | replicas |
//! | --- | --- | --- |
//! | 10% | three by name, then a region as fallback | copied |
//! | 10% | all of an environment in a region | copied |
//! | 25% | an environment | weighted by provider and tier |
//! | 10% | an environment | by capacity |
//! | 10% | a region, overflowing to a provider | packed |
//! | 10% | the best 3 of the fleet by a label and by cost | by capacity |
//! | 15% | 3 to 5 of the fleet in 2 or 3 regions | half copied, half by capacity |
//! | 10% | 6 of the fleet over providers with a skew of 1 | copied |
//!
//! No decision is a repeat: each one changes the total, and one in four starts with nothing held. Before every
//! hundredth, a cluster reports different nodes.

use std::{collections::BTreeSet, sync::Arc};

use berth_model::{ClusterName, ClusterState, Node, PodShape, Share, SmolStr, Truth, rules::*};
use berth_planner::place::{Fleet, Request, place};
use divan::{Bencher, counter::ItemsCount};
use fastrand::Rng;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

const WORKLOADS: usize = 2000;
const KIND: &str = "apps/v1/Deployment";
const PROVIDERS: [&str; 3] = ["aws", "gcp", "metal"];
const ENVIRONMENTS: [&str; 3] = ["prod", "staging", "dev"];

fn main() {
    divan::main();
}

#[divan::bench(args = [100, 1000, 5000], sample_count = 10, sample_size = 1)]
fn decisions(bencher: Bencher, clusters: usize) {
    let mut run = Run::new(clusters);
    let placed = run.decide_all();
    assert!(placed > WORKLOADS * 9 / 10, "only {placed} workloads fit, so this would measure failures");
    bencher.counter(ItemsCount::new(WORKLOADS)).bench_local(|| run.decide_all());
}

struct Workload {
    uid: String,
    spec: PlacementSpec,
    pod: Arc<PodShape>,
    held: Vec<Share>,
    group: SmolStr,
}

struct Run {
    rng: Rng,
    fleet: Fleet,
    /// For each cluster, the state that it will report next.
    reports: Vec<(ClusterName, ClusterState)>,
    workloads: Vec<Workload>,
}

impl Run {
    fn new(clusters: usize) -> Self {
        let mut rng = Rng::with_seed(1);
        let mut fleet = Fleet::default();
        let mut reports = Vec::new();
        for number in 0..clusters {
            let name = name(number);
            let (nodes, ready) = (rng.usize(5..=30), if number % 50 == 49 { Truth::Unknown } else { Truth::True });
            fleet.set_rule(&name, Some(Arc::new(rule(number, &mut rng))));
            fleet.set_state(&name, Some(state(nodes, ready, &mut rng)));
            reports.push((name, state(nodes, ready, &mut rng)));
        }
        let workload = |number| Workload {
            uid: format!("{:032x}", rng.u128(..)),
            spec: spec(number, clusters, &mut rng),
            pod: Arc::new(pod(&mut rng)),
            held: Vec::new(),
            group: SmolStr::default(),
        };
        let workloads = (0..WORKLOADS).map(workload).collect();
        Self { rng, fleet, reports, workloads }
    }

    fn decide_all(&mut self) -> usize {
        let Self { rng, fleet, reports, workloads } = self;
        let evicted = BTreeSet::new();
        let mut placed = 0;
        for (number, workload) in workloads.iter_mut().enumerate() {
            if number % 100 == 0 {
                let at = rng.usize(..reports.len());
                let (name, next) = &mut reports[at];
                let last = fleet.member(name).and_then(|member| member.state.clone()).expect("it has reported");
                fleet.set_state(name, Some(std::mem::replace(next, last)));
            }
            if rng.u8(..4) == 0 {
                workload.hold(fleet, Vec::new());
            }
            let request = Request {
                spec: &workload.spec,
                uid: &workload.uid,
                needs: Some(KIND),
                replicas: Some(if workload.spec.replicas.is_divided() { rng.u32(1..=40) } else { rng.u32(1..=5) }),
                pod: Some(&workload.pod),
                held: &workload.held,
                group: (!workload.held.is_empty()).then_some(&workload.group),
                trust_held: false,
                rebalance: false,
                evicted: &evicted,
                caps: &[],
                cordoned: &Default::default(),
                allowed: None,
                pools: None,
                placement: "main",
                lingering: &Default::default(),
                with: None,
                apart: None,
            };
            let outcome = divan::black_box(place(fleet, &request));
            if let Some(shares) = outcome.shares {
                workload.hold(fleet, shares);
                workload.group = outcome.group;
                placed += 1;
            }
        }
        placed
    }
}

impl Workload {
    fn hold(&mut self, fleet: &mut Fleet, shares: Vec<Share>) {
        for (shares, sign) in [(&self.held, -1), (&shares, 1)] {
            for share in shares {
                fleet.assign(&share.cluster, &self.pod, sign * i64::from(share.replicas.unwrap_or(0)));
            }
        }
        self.held = shares;
    }
}

fn parse<T: DeserializeOwned>(value: Value) -> T {
    serde_json::from_value(value).expect("the benchmark's input is valid")
}

fn name(number: usize) -> ClusterName {
    format!("cluster-{number:04}").into()
}

fn rule(number: usize, rng: &mut Rng) -> ClusterRule {
    let region = format!("region-{}", number / 3 % 12);
    let tier = if rng.u8(..4) == 0 { "gold" } else { "silver" };
    let taints = if number % 20 == 7 { json!([{"key": "maintenance", "effect": "NoSchedule"}]) } else { json!([]) };
    ClusterRule {
        labels: parse(json!({"env": ENVIRONMENTS[number % 3], "tier": tier, "id": name(number)})),
        spec: parse(json!({
            "provider": PROVIDERS[rng.usize(..3)], "region": region, "zones": [format!("{region}-{}", rng.u8(..3))],
            "taints": taints, "properties": {"cost": rng.u32(10..100)},
        })),
        ..ClusterRule::default()
    }
}

fn state(nodes: usize, ready: Truth, rng: &mut Rng) -> ClusterState {
    let node = |number: usize| -> Node {
        let taints = if number == 0 { json!([{"key": "control-plane", "effect": "NoSchedule"}]) } else { json!([]) };
        parse(json!({
            "name": format!("node-{number}"),
            "labels": {"pool": if number % 5 == 1 { "fast" } else { "general" }},
            "taints": taints,
            "allocatable": {"cpu": 32, "memory": "128Gi", "pods": 110},
            "foreign": {"cpu": format!("{}m", rng.u32(..12_000)), "memory": format!("{}Gi", rng.u32(..48)), "pods": rng.u32(..30)},
        }))
    };
    let nodes = Arc::new((0..nodes).map(node).collect());
    ClusterState { ready, served: Arc::new([KIND.into()].into()), nodes, ..ClusterState::default() }
}

fn pod(rng: &mut Rng) -> PodShape {
    let cpu = ["50m", "100m", "200m", "250m", "500m", "1"][rng.usize(..6)];
    let memory = ["128Mi", "256Mi", "512Mi", "2Gi"][rng.usize(..4)];
    let terms =
        if rng.u8(..4) == 0 { json!([[{"key": "pool", "operator": "In", "values": ["fast"]}]]) } else { json!([]) };
    parse(json!({"requests": {"cpu": cpu, "memory": memory}, "nodeTerms": terms}))
}

fn spec(number: usize, clusters: usize, rng: &mut Rng) -> PlacementSpec {
    let environment = json!({"env": ENVIRONMENTS[rng.usize(..3)]});
    let region = json!([format!("region-{}", rng.u8(..12))]);
    let provider = json!([PROVIDERS[rng.usize(..3)]]);
    let regions = json!({"min": 3, "max": 5, "spread": [{"by": "region", "minGroups": 2, "maxGroups": 3}]});
    let mut spec = match number % 20 {
        0..2 => {
            let names = [(); 3].map(|()| name(rng.usize(..clusters)));
            json!({"clusters": [{"names": names}], "fallback": [{"clusters": [{"region": region}]}]})
        }
        2..4 => json!({"clusters": [{"labels": environment, "region": region}]}),
        4..9 => json!({"clusters": [{"labels": environment}], "replicas": {"weighted": [
            {"provider": provider, "weight": rng.u8(2..6)}, {"labels": {"tier": "gold"}, "weight": 7}, {"weight": 1},
        ]}}),
        9..11 => json!({"clusters": [{"labels": environment}], "replicas": {"byCapacity": {}}}),
        11..13 => json!({
            "clusters": [{"region": region}], "overflow": [{"clusters": [{"provider": provider}]}], "replicas": {"packed": {}},
        }),
        13..15 => json!({"clusters": [{}], "replicas": {"byCapacity": {}}, "pick": {"max": 3, "prefer": [
            {"weight": 20, "clusters": [{"labels": {"tier": "gold"}}]}, {"weight": 50, "property": "cost", "order": "Ascending"},
        ]}}),
        15..18 if rng.bool() => json!({"clusters": [{}], "pick": regions}),
        15..18 => json!({"clusters": [{}], "pick": regions, "replicas": {"byCapacity": {}}}),
        _ => json!({"clusters": [{}], "pick": {"min": 6, "max": 6, "spread": [{"by": "provider", "maxSkew": 1}]}}),
    };
    spec["select"] = json!([]);
    parse(spec)
}
