//! `Placement`.

use std::sync::Arc;

use berth_model::{
    LabelSelector,
    rules::{
        ClaimSpec, ClusterSelector, Dependencies, Existing, ObjectSelector, Pick, PlacementSpec, RankKey, Release,
        ReleaseMode, Rollout, RolloutMode, Rule, Unit,
    },
};
use schemars::JsonSchema;
use serde::Deserialize;

use super::{READY, location::InstanceResource, status::PlacementStatus};
use crate::{
    admit::names,
    checks,
    field::Field,
    registry::{Source, Spec},
};

/// Sends everything in some namespaces to one cluster of one Location.
#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Placement {
    /// Tests of a Location's labels: any of these. An empty list matches no Location.
    #[serde(default)]
    location_selectors: Vec<LabelSelector>,
    location_resource: InstanceResource,
    /// `{}` matches every namespace. If absent, it matches none.
    namespace_selector: Option<LabelSelector>,
    /// Shown in status. Locations are always those of this hub.
    #[serde(default)]
    location_workspace: String,
}

impl Spec for Placement {
    type Status = PlacementStatus;

    const COLUMNS: &[[&str; 3]] =
        &[["Phase", "string", ".status.phase"], ["Location", "string", ".status.selectedLocation.locationName"], READY];

    fn translate(self, at: &Field, _: &Source) -> Rule {
        self.location_resource.check(&at.at("locationResource"));
        workspace_path(&at.at("locationWorkspace"), &self.location_workspace);
        at.each("locationSelectors", &self.location_selectors).for_each(|(at, it)| checks::label_selector(&at, it));
        let namespaces = self.namespace_selector.map(|selector| {
            checks::label_selector(&at.at("namespaceSelector"), &selector);
            ObjectSelector {
                api_version: Some("v1".into()),
                kind: "Namespace".into(),
                labels: Some(selector.match_labels),
                label_expressions: selector.match_expressions,
                contents: true,
                ..ObjectSelector::default()
            }
        });
        Rule::Placement(Arc::new(PlacementSpec {
            select: namespaces.into_iter().collect(),
            unit: Unit::Set,
            claim: ClaimSpec { shared: true, ..ClaimSpec::default() },
            dependencies: Dependencies::None,
            release: Release { deleted: ReleaseMode::Remove, deselected: ReleaseMode::Remove },
            clusters: vec![ClusterSelector::default()],
            pools: Some(self.location_selectors),
            require_ready: true,
            pick: Pick { max: Some(1), rank: vec![RankKey::Held, RankKey::Hash], ..Pick::default() },
            rollout: Rollout { mode: RolloutMode::AtOnce, ..Rollout::default() },
            existing: Existing::Adopt,
            co_own: true,
            ..PlacementSpec::default()
        }))
    }
}

/// An empty path stands for the object's own workspace.
pub fn workspace_path(at: &Field, path: &str) {
    let valid = path.is_empty() || path.split(':').all(|name| names::dns_label(name).is_ok());
    at.require(valid, "must be a workspace's path, such as root:compute");
}
