//! kcp's kinds, in both spellings of their groups.

use crate::rig::{deployment, object, on_shared_fleet, until};

fn target(name: &str, spec: &str) -> String {
    let labelled = format!("{name}, labels: {{pool: from-kcp}}");
    object("workload.kcp.io/v1alpha1", "SyncTarget", &labelled, &format!("spec: {{{spec}}}"))
}

#[test]
fn a_namespace_follows_the_sync_targets_of_its_location_and_leaves_with_its_placement() {
    on_shared_fleet("from-kcp", async |rig| {
        let (name, selector) = ("from-kcp, labels: {pool: from-kcp}", "{matchLabels: {pool: from-kcp}}");
        let resource = "{version: v1alpha1, resource: synctargets}";
        let location = format!("spec: {{resource: {resource}, instanceSelector: {selector}}}");
        let placement = format!(
            "spec: {{locationResource: {resource}, locationSelectors: [{selector}], namespaceSelector: {selector}}}"
        );
        let manifests = [
            object("v1", "Namespace", name, ""),
            deployment("web", 1),
            target("member-2", ""),
            target("absent", ""),
            object("scheduling.kcp.io/v1alpha1", "Location", name, &location),
            object("scheduling.kcp.dev/v1alpha1", "Placement", name, &placement),
        ];
        rig.apply(&manifests.concat()).await;
        rig.until_spread("web", "member-2:1/1").await;
        until(async || rig.verdict("SyncTarget/member-2", "Ready").await.0, "Ready").await;
        until(async || rig.verdict("SyncTarget/absent", "Ready").await.0, "NoCluster").await;

        rig.apply(&(target("member-2", "unschedulable: true") + &target("member-3", ""))).await;
        rig.until_spread("web", "member-3:1/1").await;
        rig.berth("delete placements.scheduling.kcp.dev/from-kcp").await;
        rig.until_spread("web", "").await;
    });
}
