//! Named pools of clusters, which a placement can choose among.

use jiff::Timestamp;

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
