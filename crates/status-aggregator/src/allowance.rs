//! What a pull agent may have stored: an observation of each binding of its cluster, in proportion to that binding.

use std::{collections::HashMap, sync::Arc};

use berth_model::{Observation, Workload, WorkloadId};
use berth_proto::{key_of, parse_json, v1};
use berth_store::{Store, feeds::Workloads};
use tokio::sync::watch;
use tonic::Status;

use crate::health::json;

/// Room for the largest status that etcd takes.
const BYTES_A_BINDING: usize = 2 << 20;
const BYTES_AN_OBJECT: usize = 16 << 10;

/// The workloads as this replica last read them.
#[derive(Clone, Default)]
pub struct Allowances(watch::Sender<HashMap<WorkloadId, Arc<Workload>>>);

/// In bytes; zero if the workload is not bound to the cluster.
fn allowance(workload: Option<&Arc<Workload>>, cluster: &str) -> usize {
    let objects = |workload: &Arc<Workload>| {
        let binding = workload.bindings.get(cluster)?;
        Some(workload.items(binding.rendering).len() + binding.removals.len())
    };
    workload.and_then(objects).map_or(0, |objects| BYTES_A_BINDING + objects * BYTES_AN_OBJECT)
}

fn abridged(text: &[u8], bytes: usize) -> Result<Vec<u8>, Status> {
    let mut observation: Observation = parse_json("observation", text)?.unwrap_or_default();
    observation.abridge(bytes);
    Ok(json(&observation))
}

impl Allowances {
    pub fn set(&self, id: &WorkloadId, workload: Option<&Arc<Workload>>) {
        self.0.send_modify(|workloads| match workload {
            Some(workload) => drop(workloads.insert(id.clone(), workload.clone())),
            None => drop(workloads.remove(id)),
        });
    }

    /// Leaves out what is past each cluster's allowances. That is no error: a binding may have just gone.
    pub async fn confine(&self, store: &Store, reports: &mut [v1::ClusterReport]) -> Result<(), Status> {
        let mut doubted = HashMap::<_, Vec<_>>::new();
        for (at, report) in reports.iter_mut().enumerate() {
            for observed in std::mem::take(&mut report.observations) {
                let Ok(id) = key_of(observed.workload.as_ref()) else { continue };
                if observed.observation.len() <= allowance(self.0.borrow().get(&id), &report.cluster) {
                    report.observations.push(observed);
                } else if !id.encode().contains('\0') {
                    doubted.entry(id).or_default().push((at, observed));
                }
            }
        }
        // An agent may have heard of a binding before this replica has.
        for row in store.get::<Workloads>(&Vec::from_iter(doubted.keys().cloned())).await? {
            for (at, mut observed) in doubted.remove(&row.key).unwrap_or_default() {
                let (report, size) = (&mut reports[at], observed.observation.len());
                let allowed = allowance(row.value.as_ref(), &report.cluster);
                if (1..size).contains(&allowed) {
                    tracing::warn!(cluster = report.cluster, workload = %row.key, allowed, "an observation is too large");
                    observed.observation = abridged(&observed.observation, allowed).unwrap_or(observed.observation);
                }
                report.observations.extend((allowed > 0 && observed.observation.len() <= allowed).then_some(observed));
            }
        }
        Ok(())
    }
}
