//! Rollouts and the operations that steer them.

mod brake;
mod drains;
mod pauses;
mod rolling;
mod runs;
mod simulation;
mod stages;

use berth_model::{Act, Approval, Drain, Hold, Rollback, Scope, Staging};
use serde_json::{Value, json};

use super::{manifests::*, sim::Sim};

const CLUSTERS: [&str; 4] = ["a", "b", "c", "d"];

/// Two replicas of `app:1` under the placement `p`.
fn running(clusters: &[&str], spec: Value) -> Sim {
    let mut sim = Sim::new(&CLUSTERS);
    sim.put(placement("p", clusters, spec)).apply(deployment("web", 2));
    sim
}

fn cluster(name: &str) -> Scope {
    Scope::Cluster(name.into())
}

fn workload() -> Scope {
    Scope::Workload(web())
}

/// It is closed when a simulation starts, and opens 800 s later.
fn with_window(name: &str) -> Value {
    rule("Cluster", name, json!({"windows": [{"start": "15:00", "end": "15:30", "timeZone": "Europe/Berlin"}]}))
}

impl Sim {
    fn release(&mut self, image: &str) -> &mut Self {
        self.apply(deployment("web", 2).with_image(image))
    }

    /// Each cluster's image in order, or `-` if it has no copy.
    fn images(&self) -> String {
        let image = |name: &str| self.image(name).as_str().unwrap_or("-").replace("app:", "");
        self.clusters.keys().map(|name| image(name)).collect::<Vec<_>>().join(" ")
    }

    fn hold(&self, cluster: &str) -> Option<Hold> {
        self.web().holds.get(cluster).cloned()
    }

    fn staging(&self) -> Staging {
        self.web().stagings.last().unwrap().clone()
    }

    fn act(&self) -> Act {
        Act { by: "ada".into(), at: self.now, note: String::new() }
    }

    fn set_paused(&mut self, scope: Scope, paused: bool) -> &mut Self {
        let act = paused.then(|| self.act());
        self.operate(scope, |operations| operations.paused = act)
    }

    /// `Some(true)` says that the cluster is lost.
    fn set_drain(&mut self, name: &str, unreachable: Option<bool>) -> &mut Self {
        let drain = unreachable.map(|unreachable| Drain { act: self.act(), unreachable });
        self.operate(cluster(name), |it| (it.cordoned, it.drain) = (drain.clone().map(|drain| drain.act), drain))
    }

    fn confirm(&mut self) -> &mut Self {
        let act = self.act();
        self.operate(workload(), |operations| operations.confirmed = Some(act))
    }

    fn roll_back(&mut self, to: u64) -> &mut Self {
        let rollback = Rollback { to, from: crate::history::latest(&self.web()), act: self.act() };
        self.operate(workload(), |operations| operations.rollback = Some(rollback))
    }

    fn awaited(&self) -> Option<Approval> {
        let staging = self.web().stagings.last()?.clone();
        let (stage, moment) = staging.stages.iter().find_map(|it| Some((it.stage.name.clone(), it.awaits?)))?;
        Some(Approval { staging: staging.id, stage, moment, act: self.act() })
    }

    fn approve(&mut self) -> &mut Self {
        let approval = self.awaited();
        self.operate(workload(), |operations| operations.approvals.extend(approval))
    }
}
