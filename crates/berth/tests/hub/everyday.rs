//! A healthy hub, and what people and their tools do to it.

use berth_proto::v1;
use serde_json::{Value, json};

use crate::{argo, kubectl, manifests::*, world::World};

#[tokio::test]
async fn a_healthy_hub_is_mirrored() {
    let world = World::start().await;
    tokio::join!(
        a_gitops_tool_finds_no_diff_and_nothing_to_prune(&world),
        an_invalid_edit_leaves_the_last_valid_version_in_force(&world),
        an_invalid_edit_of_a_rule_leaves_the_last_valid_version_in_force(&world),
        an_object_from_the_api_stays_the_apis_until_it_is_deleted_there(&world),
        a_custom_kind_is_followed_from_its_definition_to_its_deletion(&world),
        a_terminating_object_counts_as_deleted(&world),
        a_finished_request_expires(&world),
        a_finished_job_expires_with_its_copies(&world),
        a_hook_that_nothing_places_says_so(&world),
        kubectl::gets_explains_and_describes(&world),
        argo::health_follows_the_status(&world),
    );
    what_the_hub_makes_for_itself_is_not_intent(&world).await;
}

async fn a_gitops_tool_finds_no_diff_and_nothing_to_prune(world: &World) {
    let tracked = |mut manifest: Value| {
        manifest["metadata"]["labels"] = json!({"app.kubernetes.io/instance": "shop"});
        manifest["metadata"]["annotations"] = json!({"argocd.argoproj.io/tracking-id": "shop"});
        manifest
    };
    let (web, mut troubled) = (deployment("gitops", "web", 2), tracked(config_map("gitops", "troubled", "")));
    troubled["metadata"]["annotations"]["berth.dev/existing"] = "Nonsense".into();
    let mut applied = Vec::new();
    for manifest in [tracked(namespace("gitops")), tracked(deployments_placed("gitops")), tracked(web.clone())] {
        applied.push(world.hub.apply(&manifest).await);
    }
    applied.push(world.hub.apply(&troubled).await);
    world.hub.merge_status(&web, json!({"conditions": [{"type": "Audited", "status": "True"}]})).await;
    world.make_ready(&web).await;
    world.hub.until(&applied[1], "is ready", |live| condition(live, "Ready")["status"] == "True").await;

    let as_written = |mut object: Value| {
        object["status"].take();
        object["metadata"]["managedFields"].take();
        object["metadata"]["resourceVersion"].take();
        object
    };
    for before in applied {
        assert_eq!(as_written(world.hub.get(&before).await.unwrap()), as_written(before));
    }
    assert_eq!(condition(&world.hub.get(&web).await.unwrap(), "Audited")["status"], "True");
    let events = world.hub.warnings_of(&troubled).await;
    assert_eq!(events.len(), 1);
    assert_eq!((&events[0]["metadata"]["labels"], &events[0]["metadata"]["annotations"]), (&Value::Null, &Value::Null));
}

async fn an_invalid_edit_leaves_the_last_valid_version_in_force(world: &World) {
    let web = deployment("invalid", "web", 2);
    world.hub.apply_all(&[&namespace("invalid"), &deployments_placed("invalid"), &web]).await;
    let copy = world.make_ready(&web).await;

    let mut invalid = deployment("invalid", "web", 5);
    invalid["metadata"]["annotations"] = json!({"berth.dev/existing": "Nonsense"});
    world.hub.apply(&invalid).await;
    let live =
        world.hub.until(&web, "is refused", |live| condition(live, "berth.dev/Accepted")["status"] == "False").await;
    assert!(condition(&live, "berth.dev/Accepted")["message"].as_str().unwrap().contains("berth.dev/existing"));
    world.flush().await;
    world.member.assert_untouched(&[&copy]).await;
    let live = world.hub.get(&web).await.unwrap();
    assert_ne!(live["status"]["observedGeneration"], live["metadata"]["generation"]);

    let valid = deployment("invalid", "web", 3);
    world.hub.apply(&valid).await;
    world.make_ready(&valid).await;
    world.hub.until(&web, "is accepted", |live| condition(live, "berth.dev/Accepted").is_null()).await;
}

async fn an_invalid_edit_of_a_rule_leaves_the_last_valid_version_in_force(world: &World) {
    let valid = deployments_placed("invalid-rule");
    world.hub.apply_all(&[&namespace("invalid-rule"), &valid]).await;
    world.until_stored(&valid, "is stored", |stored| stored.is_some()).await;

    let mut invalid = valid.clone();
    invalid["spec"]["clusters"] = json!([{"labels": {"not a key": "prod"}}]);
    world.hub.apply(&invalid).await;
    world.hub.until(&valid, "is refused", |live| condition(live, "Accepted")["status"] == "False").await;
    let web = deployment("invalid-rule", "web", 1);
    world.hub.apply(&web).await;
    world.member.until_present(&web).await;

    world.hub.apply(&valid).await;
    world.hub.until(&valid, "is accepted", |live| condition(live, "Accepted").is_null()).await;
}

async fn an_object_from_the_api_stays_the_apis_until_it_is_deleted_there(world: &World) {
    let through_api = async |manifest: &Value| {
        let file = v1::File::text("file", manifest.to_string());
        world.api.berth().apply(v1::ApplyRequest { files: vec![file], ..Default::default() }).await
    };
    let (theirs, ours) = (config_map("owners", "settings", "api"), config_map("owners", "settings", "hub"));
    world.hub.apply_all(&[&namespace("owners"), &placement("owners", "v1", "ConfigMap")]).await;
    world.until_stored(&namespace("owners"), "is stored", |stored| stored.is_some()).await;
    through_api(&theirs).await.unwrap();
    let copy = world.member.until_present(&theirs).await;

    world.hub.apply(&ours).await;
    let event = world.hub.warnings_of(&ours).await.remove(0);
    assert_eq!((&event["type"], &event["reason"]), (&json!("Warning"), &json!("OwnedByAPI")));
    world.flush().await;
    world.member.assert_untouched(&[&copy]).await;

    world.fleet.berth(&["delete", "configmap/settings", "-n", "owners"]).await.unwrap();
    world.member.until(&ours, "is the hub's", |copy| copy["data"] == ours["data"]).await;
    assert_eq!(world.hub.warnings_of(&ours).await.len(), 1);
    assert!(through_api(&theirs).await.unwrap_err().message().contains("hub"));
}

async fn a_custom_kind_is_followed_from_its_definition_to_its_deletion(world: &World) {
    let widgets = definition("Widget");
    let widget = object("example.org/v1", "Widget", "custom", "one", json!({"spec": {"size": 1}}));
    world.member.apply(&widgets).await;
    world.hub.apply_all(&[&namespace("custom"), &placement("custom", "example.org/v1", "Widget")]).await;
    world.hub.apply_all(&[&widgets, &widget]).await;
    world.member.until_present(&widget).await;

    let mut both = widgets.clone();
    let mut next = both["spec"]["versions"][0].clone();
    (next["name"], next["storage"]) = ("v2".into(), false.into());
    both["spec"]["versions"].as_array_mut().unwrap().push(next);
    world.hub.apply(&both).await;
    world.until_stored(&widget, "is read as v2", |stored| stored.unwrap().api_version == "example.org/v2").await;

    world.hub.delete(&widgets).await;
    world.until_forgotten(&widgets).await;
    assert_eq!(world.stored(&widget).await.unwrap(), None);
}

async fn a_terminating_object_counts_as_deleted(world: &World) {
    let mut stuck = config_map("finalizers", "stuck", "");
    stuck["metadata"]["finalizers"] = json!(["example.org/never"]);
    world.hub.apply_all(&[&namespace("finalizers"), &placement("finalizers", "v1", "ConfigMap"), &stuck]).await;
    world.member.until_present(&stuck).await;
    world.hub.delete(&stuck).await;
    world.member.until_gone(&stuck).await;
}

async fn a_finished_request_expires(world: &World) {
    let web = deployment("requests", "web", 1);
    world.hub.apply_all(&[&namespace("requests"), &deployments_placed("requests"), &web]).await;
    world.make_ready(&web).await;
    let workload = json!({"apiVersion": "apps/v1", "kind": "Deployment", "namespace": "requests", "name": "web"});
    let spec = json!({"spec": {"workloads": [workload], "ttlSecondsAfterFinished": 1}});
    let request = object("apps.karmada.io/v1alpha1", "WorkloadRebalancer", "", "again", spec);
    world.hub.apply(&request).await;
    world.hub.until_gone(&request).await;
}

async fn a_finished_job_expires_with_its_copies(world: &World) {
    let mut job = job("expiry", "once");
    job["spec"]["ttlSecondsAfterFinished"] = 0.into();
    world.hub.apply_all(&[&namespace("expiry"), &placement("expiry", "batch/v1", "Job"), &job]).await;
    world.member.until_present(&job).await;
    let time = "2026-01-01T00:00:00Z";
    let conditions = ["SuccessCriteriaMet", "Complete"].map(|kind| json!({"type": kind, "status": "True"}));
    let done = json!({"succeeded": 1, "startTime": time, "completionTime": time, "conditions": conditions});
    world.member.merge_status(&job, done).await;
    world.hub.until_gone(&job).await;
    world.member.until_gone(&job).await;
}

async fn a_hook_that_nothing_places_says_so(world: &World) {
    let mut hook = job("hooks", "migrate");
    hook["metadata"]["annotations"] = json!({"helm.sh/hook": "pre-install"});
    world.hub.apply_all(&[&namespace("hooks"), &hook]).await;
    world.hub.until(&hook, "is stuck", |live| condition(live, "berth.dev/Ready")["reason"] == "HookNotPlaced").await;
    world.hub.delete(&hook).await;
    world.until_forgotten(&hook).await;
}

async fn what_the_hub_makes_for_itself_is_not_intent(world: &World) {
    let listed = world.api.berth().list(v1::ListRequest::default()).await.unwrap().into_inner().objects;
    let mut kinds: Vec<_> = listed.into_iter().map(|object| object.key.unwrap().kind).collect();
    kinds.retain(|kind| kind != "WorkloadRebalancer");
    kinds.sort();
    kinds.dedup();
    assert_eq!(kinds, ["Cluster", "ConfigMap", "Deployment", "Namespace", "Placement"]);
}
