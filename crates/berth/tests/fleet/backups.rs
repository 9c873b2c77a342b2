//! Backing the database up, and restoring it.

use berth_sandbox::Options;
use k8s_openapi::api::core::v1::ConfigMap;

use crate::rig::{Rig, object, options, until};

pub fn settings(name: &str, version: u32) -> String {
    object("v1", "ConfigMap", name, &format!("data: {{version: '{version}'}}"))
}

pub fn everywhere() -> String {
    object("berth.dev/v1alpha1", "Placement", "all", "spec: {select: [{kind: ConfigMap}], clusters: [{}]}")
}

pub async fn version(rig: &Rig, name: &str) -> String {
    let copy = rig.on::<ConfigMap>("member-1").get_opt(name).await.unwrap();
    copy.and_then(|copy| copy.data?.remove("version")).unwrap_or("absent".into())
}

async fn held(rig: &Rig) -> String {
    rig.fleet.berth(&["held"]).await.unwrap_or_else(|error| error.to_string())
}

#[tokio::test(flavor = "multi_thread")]
async fn a_restored_dump_holds_a_cluster_that_is_ahead_until_a_person_confirms() {
    let rig = Rig::start(Options { members: 1, bare: true, ..options() }).await;
    rig.apply(&(everywhere() + &settings("changed", 1) + &settings("deleted", 1))).await;
    rig.wait(vec![rig.key("ConfigMap/changed"), rig.key("ConfigMap/deleted")], None).await;
    let dump = rig.fleet.postgres().dump().await.unwrap();
    rig.apply(&(settings("changed", 2) + &settings("created", 1))).await;
    rig.delete("ConfigMap/deleted").await;
    let versions =
        async || [version(&rig, "changed").await, version(&rig, "created").await, version(&rig, "deleted").await];
    until(&versions, ["2", "1", "absent"]).await;

    rig.fleet.postgres().restore(&dump).await.unwrap();
    until(async || held(&rig).await.contains("NewerThanDatabase"), true).await;
    let listed = held(&rig).await;
    for part in ["member-1", "changed was changed", "created was created", "deleted was deleted"] {
        assert!(listed.contains(part), "{listed}");
    }
    until(async || rig.verdict("Cluster/member-1", "Held").await.0, "NewerThanDatabase").await;
    assert_eq!(rig.verdict("Cluster/member-1", "Ready").await.0, "Ready");
    rig.apply(&settings("later", 1)).await;
    until(async || rig.verdict("ConfigMap/later", "Applied").await.1.contains("the cluster is held"), true).await;
    assert_eq!(versions().await, ["2", "1", "absent"]);
    assert_eq!(version(&rig, "later").await, "absent");

    rig.fleet.berth(&["confirm", "--cluster", "member-1"]).await.unwrap();
    until(&versions, ["1", "1", "1"]).await;
    rig.ready("ConfigMap/later").await;
    until(async || held(&rig).await, "").await;
}
