//! Refusing a placement whose stages do not fit the clusters. Clusters change, so the gate checks again.

use std::{
    collections::{BTreeMap, HashMap},
    sync::Arc,
};

use berth_model::{
    ClusterName, Fault, ObjectKey,
    rules::{ClusterRule, ClusterSelector, PlacementSpec, Rule, assign_stages},
};
use itertools::Itertools;
use tonic::Status;

use crate::{
    Api,
    lookup::rule_in,
    record::{self, Draft},
};

impl Api {
    /// The fault of each such placement, given the fleet as these drafts would leave it.
    pub(crate) async fn misfit_stages(&self, drafts: Vec<&Draft>) -> Result<HashMap<ObjectKey, Fault>, Status> {
        let native = drafts.into_iter().filter(|draft| draft.key.group == berth_model::rules::GROUP);
        let native = native.map(|draft| (draft.key.clone(), draft.content.clone())).collect_vec();
        if native.is_empty() {
            return Ok(HashMap::new());
        }
        let (mut staged, mut joining) = (Vec::new(), Vec::new());
        let translate = move || native.into_iter().map(|(key, manifest)| (rule_in(&key, &manifest), key)).collect_vec();
        for (rule, key) in record::compute(translate).await? {
            match rule {
                // Which pool it will take is not known here.
                Some(Rule::Placement(spec)) if !spec.rollout.stages.is_empty() && spec.pools.is_none() => {
                    staged.push((key, spec))
                }
                Some(Rule::Cluster(cluster)) => joining.push((key.name, cluster)),
                _ => {}
            }
        }
        if staged.is_empty() {
            return Ok(HashMap::new());
        }
        let mut fleet = self.fleet().await?;
        fleet.extend(joining);
        let tenants = self.tenants().await?;
        let fault = move |(key, spec): (ObjectKey, Arc<PlacementSpec>)| {
            let mut open = fleet.clone();
            for tenant in tenants.values().filter(|tenant| tenant.has_namespace(&key.namespace)) {
                open.retain(|name, cluster| tenant.allows_cluster(name, cluster));
            }
            let fault = Fault::new("spec.rollout.stages", check(&spec, &open).err()?).of(&key);
            Some((key, fault))
        };
        record::compute(move || staged.into_iter().filter_map(fault).collect()).await
    }
}

fn check(spec: &PlacementSpec, fleet: &BTreeMap<ClusterName, Arc<ClusterRule>>) -> Result<(), String> {
    let fallback = spec
        .fallback
        .iter()
        .flat_map(|group| group.clusters.iter().chain(group.overflow.iter().flat_map(|tier| &tier.clusters)));
    let choices =
        spec.clusters.iter().chain(spec.overflow.iter().flat_map(|tier| &tier.clusters)).chain(fallback).collect_vec();
    let of_stages = spec.rollout.stages.iter().flat_map(|stage| stage.clusters.iter().flatten());
    let tested = of_stages.flat_map(|selector| &selector.properties).collect_vec();
    let matches = |name: &ClusterName, selector: &ClusterSelector| {
        selector.matches(name, &fleet[name].labels, &fleet[name].spec, |_| None)
    };
    // Measured properties are not known here, so a cluster whose stage hangs on one is left to the gate.
    let judged = fleet.iter().filter(|(name, cluster)| {
        choices.iter().any(|selector| matches(name, selector))
            && tested.iter().all(|test| cluster.spec.properties.contains_key(&test.name))
    });
    assign_stages(&spec.rollout.stages, judged.map(|(name, cluster)| (name, &cluster.labels)), matches).map(drop)
}
