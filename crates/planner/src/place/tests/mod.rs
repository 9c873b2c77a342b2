mod choosing;
mod dividing;
mod properties;
mod room;

use std::{collections::BTreeSet, sync::Arc};

use berth_model::{
    ClusterName, ClusterState, Node, PodShape, Share, Truth,
    rules::{ClusterRule, PlacementSpec},
};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::{Fleet, Outcome, Request, place};

const KIND: &str = "apps/v1/Deployment";
static NOBODY: BTreeSet<ClusterName> = BTreeSet::new();

fn parse<T: DeserializeOwned>(value: Value) -> T {
    serde_json::from_value(value).unwrap()
}

fn node(name: &str, millicpus: u32) -> Node {
    parse(json!({"name": name, "allocatable": {"cpu": format!("{millicpus}m"), "pods": 1000}}))
}

fn ready(nodes: Vec<Node>) -> ClusterState {
    let served = Arc::new([KIND.into()].into());
    ClusterState { ready: Truth::True, served, nodes: Arc::new(nodes), ..ClusterState::default() }
}

fn pod(millicpus: u32) -> Arc<PodShape> {
    Arc::new(parse(json!({"requests": {"cpu": format!("{millicpus}m")}})))
}

fn rule(labels: Value, spec: Value) -> Option<Arc<ClusterRule>> {
    Some(Arc::new(ClusterRule { labels: parse(labels), spec: parse(spec), ..ClusterRule::default() }))
}

/// Ready clusters of one node each: a name, its CPUs and its spec.
fn fleet<const N: usize>(clusters: [(&str, u32, Value); N]) -> Fleet {
    let mut fleet = Fleet::default();
    for (name, cpus, spec) in clusters {
        fleet.set_rule(&name.into(), rule(json!({}), spec));
        fleet.set_state(&name.into(), Some(ready(vec![node("node", cpus * 1000)])));
    }
    fleet
}

fn four() -> Fleet {
    fleet([
        ("a", 8, json!({"provider": "aws", "region": "us"})),
        ("b", 16, json!({"provider": "gcp", "region": "us"})),
        ("c", 24, json!({"provider": "aws", "region": "eu"})),
        ("d", 32, json!({"provider": "metal", "region": "ap"})),
    ])
}

/// A workload, by default of 1-CPU pods that may go to any cluster.
#[derive(Clone, Debug)]
struct App {
    spec: PlacementSpec,
    uid: String,
    replicas: Option<u32>,
    pod: Arc<PodShape>,
    held: Vec<Share>,
    group: Option<String>,
    evicted: BTreeSet<ClusterName>,
}

impl App {
    fn new(mut spec: Value, replicas: u32) -> Self {
        spec["select"] = json!([]);
        spec.as_object_mut().unwrap().entry("clusters").or_insert(json!([{}]));
        let (held, group, evicted) = Default::default();
        // The hash of this UID is even.
        Self { spec: parse(spec), uid: "a".into(), replicas: Some(replicas), pod: pod(1000), held, group, evicted }
    }

    fn request(&self) -> Request<'_> {
        Request {
            spec: &self.spec,
            uid: &self.uid,
            needs: Some(KIND),
            replicas: self.replicas,
            pod: Some(&self.pod),
            held: &self.held,
            group: self.group.as_deref(),
            trust_held: false,
            rebalance: false,
            evicted: &self.evicted,
            caps: &[],
            cordoned: &NOBODY,
            allowed: None,
            pools: None,
            placement: "main",
            lingering: &NOBODY,
            with: None,
            apart: None,
        }
    }

    /// Places it and stores the decision.
    fn place(&mut self, fleet: &mut Fleet) -> Outcome {
        let outcome = place(fleet, &self.request());
        if let Some(shares) = &outcome.shares {
            for (shares, sign) in [(&self.held, -1), (shares, 1)] {
                for share in shares {
                    fleet.assign(&share.cluster, &self.pod, sign * i64::from(share.replicas.unwrap_or(0)));
                }
            }
            (self.held, self.group) = (shares.clone(), Some(outcome.group.to_string()));
        }
        outcome
    }

    fn scale(&mut self, fleet: &mut Fleet, replicas: u32) -> String {
        self.replicas = Some(replicas);
        shown(&self.place(fleet))
    }
}

/// The shares, such as `a:1 b:2`, or else the failure's message.
fn shown(outcome: &Outcome) -> String {
    let Some(shares) = &outcome.shares else { return outcome.failure.clone().unwrap().message };
    let show = |share: &Share| share.replicas.map_or(share.cluster.to_string(), |n| format!("{}:{n}", share.cluster));
    shares.iter().map(show).collect::<Vec<_>>().join(" ")
}

fn first(fleet: &Fleet, spec: Value, replicas: u32) -> String {
    shown(&place(fleet, &App::new(spec, replicas).request()))
}
