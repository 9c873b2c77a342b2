//! KubeFleet's kinds, applied with no hub to check their edits.

use crate::rig::{deployment, object, on_shared_fleet};

fn placement(version: &str, policy: &str) -> String {
    let selectors = "[{group: '', version: v1, kind: Namespace, name: from-kubefleet}]";
    let spec = format!("spec: {{resourceSelectors: {selectors}, policy: {policy}}}");
    object(&format!("placement.kubernetes-fleet.io/{version}"), "ClusterResourcePlacement", "from-kubefleet", &spec)
}

#[test]
fn a_placement_is_one_object_in_both_versions_and_keeps_its_type() {
    on_shared_fleet("from-kubefleet", async |rig| {
        let fixed = "{placementType: PickFixed, clusterNames: [member-2]}";
        let namespace = object("v1", "Namespace", "from-kubefleet", "");
        rig.apply(&(namespace + &deployment("web", 1) + &placement("v1", fixed))).await;
        rig.until_spread("web", "member-2:1/1").await;

        let applied = rig.try_apply(&placement("v1beta1", fixed)).await.unwrap();
        assert_eq!(applied.objects[0].generation, 1);
        let refusal = rig.try_apply(&placement("v1", "{}")).await.unwrap_err();
        assert!(refusal.message().contains("spec.policy.placementType: cannot be changed"), "{refusal}");
    });
}
