//! Named pools of clusters, which a placement can choose among.

use std::collections::BTreeMap;

use jiff::Timestamp;
use smol_str::SmolStr;

use crate::{ClusterName, LabelSelector, Labels};

/// A pool named `default`, with no labels and every cluster, exists unless a rule of that name does.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct PoolSpec {
    pub labels: Labels,
    /// Tests the clusters' labels together with those of their memberships. `None` matches no cluster.
    pub clusters: Option<LabelSelector>,
}

/// How a cluster appears to pools. It has no effect on other placements.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct MembershipSpec {
    pub cluster: ClusterName,
    pub labels: Labels,
    /// It is in no pool.
    pub unschedulable: bool,
    /// It is in no pool from then on.
    pub evict_after: Option<Timestamp>,
}

pub const DEFAULT_POOL: &str = "default";

/// The pools that rules define, and the default one, by name. Of two with one name, the first counts.
pub fn all_pools<'a>(defined: impl IntoIterator<Item = (&'a SmolStr, &'a PoolSpec)>) -> BTreeMap<SmolStr, PoolSpec> {
    let mut pools = BTreeMap::new();
    for (name, pool) in defined {
        pools.entry(name.clone()).or_insert_with(|| pool.clone());
    }
    let everything = PoolSpec { labels: Labels::new(), clusters: Some(LabelSelector::default()) };
    pools.entry(DEFAULT_POOL.into()).or_insert(everything);
    pools
}

/// A cluster as pools see it at one moment.
#[derive(Clone, Debug, PartialEq)]
pub struct Pooled {
    labels: Labels,
    /// No membership keeps placements off it. Whether it is ready is another matter.
    pub schedulable: bool,
    /// When it will stop being schedulable.
    pub until: Option<Timestamp>,
}

impl Pooled {
    /// From the cluster's own labels and the memberships that name it, whose labels outrank its own.
    pub fn new<'a>(labels: &Labels, memberships: impl IntoIterator<Item = &'a MembershipSpec>, now: Timestamp) -> Self {
        let mut cluster = Self { labels: labels.clone(), schedulable: true, until: None };
        for membership in memberships {
            cluster.labels.extend(membership.labels.clone());
            cluster.schedulable &= !membership.unschedulable && membership.evict_after.is_none_or(|at| at > now);
            cluster.until = cluster.until.into_iter().chain(membership.evict_after).min();
        }
        cluster.until = cluster.until.filter(|_| cluster.schedulable);
        cluster
    }
}

impl PoolSpec {
    /// Whether its selector matches the cluster, schedulable or not.
    pub fn has(&self, cluster: &Pooled) -> bool {
        self.clusters.as_ref().is_some_and(|selector| selector.matches(&cluster.labels))
    }

    /// Whether a placement with these `pools` may use it.
    pub fn is_selected_by(&self, selectors: &[LabelSelector]) -> bool {
        selectors.iter().any(|selector| selector.matches(&self.labels))
    }
}
