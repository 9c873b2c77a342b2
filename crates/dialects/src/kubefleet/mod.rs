//! KubeFleet's placements and what goes with them. Every field is typed, and is either mapped or refused.

mod approval;
mod envelope;
mod eviction;
mod overrides;
mod placement;
mod policy;
mod select;
mod stages;
mod status;
mod strategy;
mod variables;

use berth_model::ObjectKey;

use crate::{
    RuleKind,
    registry::{Dialect, Entry, Spec},
};

pub(crate) const DIALECT: Dialect =
    Dialect { owns_group: |group| [GROUP, "cluster.kubernetes-fleet.io"].contains(&group), entries, refusal };

const GROUP: &str = "placement.kubernetes-fleet.io";
/// Objects are stored in this version, whichever one they were written in.
const VERSION: &str = "v1beta1";
const API_VERSION: &str = "placement.kubernetes-fleet.io/v1beta1";

/// A kind and its namespaced twin.
#[derive(Clone, Copy)]
struct Twins(&'static str, &'static str);

const PLACEMENT: Twins = Twins("ClusterResourcePlacement", "ResourcePlacement");
const OVERRIDE: Twins = Twins("ClusterResourceOverride", "ResourceOverride");
const ENVELOPE: Twins = Twins("ClusterResourceEnvelope", "ResourceEnvelope");
const RUN: Twins = Twins("ClusterStagedUpdateRun", "StagedUpdateRun");
const STRATEGY: Twins = Twins("ClusterStagedUpdateStrategy", "StagedUpdateStrategy");
const APPROVAL: Twins = Twins("ClusterApprovalRequest", "ApprovalRequest");

impl Twins {
    /// The object of this name that shares the scope of `other`.
    fn beside(self, other: &ObjectKey, name: &str) -> ObjectKey {
        ObjectKey::new(GROUP, if other.namespace.is_empty() { self.0 } else { self.1 }, &other.namespace, name)
    }

    fn is(self, group: &str, kind: &str) -> bool {
        group == GROUP && [self.0, self.1].contains(&kind)
    }
}

fn entries() -> Vec<Entry> {
    type Words = &'static [&'static str];
    fn entry<S: Spec>(kind: &'static str, plural: &'static str, short_names: Words, others: Words) -> Entry {
        let namespaced = !kind.starts_with("Cluster");
        let kind = RuleKind { group: GROUP, version: VERSION, kind, plural, short_names, namespaced };
        Entry::new::<S>("fleet", kind).also_served(others)
    }
    const V1: Words = &["v1"];
    // For the kinds that KubeFleet still serves in their first version.
    const ALPHA: Words = &["v1", "v1alpha1"];
    use {approval::Request, envelope::Envelope, placement::Placement, stages::Run, stages::Stages};
    vec![
        entry::<Placement>(PLACEMENT.0, "clusterresourceplacements", &["crp"], V1),
        entry::<Placement>(PLACEMENT.1, "resourceplacements", &["rp"], V1),
        entry::<overrides::ClusterOverride>(OVERRIDE.0, "clusterresourceoverrides", &[], ALPHA),
        entry::<overrides::Override>(OVERRIDE.1, "resourceoverrides", &[], ALPHA),
        entry::<Envelope>(ENVELOPE.0, "clusterresourceenvelopes", &[], V1),
        entry::<Envelope>(ENVELOPE.1, "resourceenvelopes", &[], V1),
        entry::<Run>(RUN.0, "clusterstagedupdateruns", &["csur"], ALPHA),
        entry::<Run>(RUN.1, "stagedupdateruns", &["sur"], V1),
        entry::<Stages>(STRATEGY.0, "clusterstagedupdatestrategies", &["csus"], ALPHA),
        entry::<Stages>(STRATEGY.1, "stagedupdatestrategies", &["sus"], V1),
        entry::<Request>(APPROVAL.0, "clusterapprovalrequests", &["careq"], ALPHA),
        entry::<Request>(APPROVAL.1, "approvalrequests", &["areq"], V1),
        entry::<eviction::Eviction>(
            "ClusterResourcePlacementEviction",
            "clusterresourceplacementevictions",
            &["crpe"],
            ALPHA,
        ),
        entry::<eviction::DisruptionBudget>(
            "ClusterResourcePlacementDisruptionBudget",
            "clusterresourceplacementdisruptionbudgets",
            &["crpdb"],
            ALPHA,
        ),
    ]
}

fn refusal(key: &ObjectKey) -> String {
    let reason = match key.kind.as_str() {
        "MemberCluster" | "InternalMemberCluster" => "use the Cluster of berth.dev, which `berth cluster join` makes",
        "Work" | "AppliedWork" | "ClusterResourceBinding" | "ResourceBinding" => {
            "Berth keeps its decisions and bindings off the hub; see them with `berth explain`"
        }
        "ClusterResourcePlacementStatus" => "read the status of the placement itself",
        kind if kind.ends_with("Snapshot") => "Berth keeps revisions off the hub; list them with `berth history`",
        _ => "Berth has nothing like it",
    };
    format!("{:?} of {:?} is not provided: {reason}", key.kind, key.group)
}
