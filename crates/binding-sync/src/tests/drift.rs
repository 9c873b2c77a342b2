//! What is repaired, and what is left to the cluster.

use berth_model::CopyState;
use serde_json::json;

use super::{member::*, rig::*};

#[tokio::test]
async fn edits_scaling_lost_marks_and_deletions_are_repaired_without_a_report() {
    let member = Member::shared().await;
    let mut rig = Rig::start(Some(&member.credentials)).await;
    let (settings, web) =
        (config("drift", "settings", json!({"a": "1", "b": "2"})), deployment("drift", "web", "app:1"));
    rig.deliver(&[&web]).await;
    rig.deliver(&[&settings]).await;
    let original = member.get(&settings).await;

    member.patch_part(&web, "/scale", json!({"spec": {"replicas": 7}})).await;
    until!(member.get(&web).await["spec"]["replicas"] == 2);
    for damage in [
        json!({"data": {"a": "9"}}),
        json!({"data": {"b": null}}),
        json!({"metadata": {"labels": null}}),
        json!({"metadata": {"labels": null, "annotations": null}}),
        json!({"metadata": {"annotations": {"berth.dev/revision": "999999"}}}),
        json!({"metadata": {"labels": null, "annotations": null}, "data": {"a": "8", "b": "9"}}),
        json!({"metadata": {"managedFields": [{}]}, "data": {"a": "9"}}),
    ] {
        member.patch(&settings, damage).await;
        let parts = ["/data", "/metadata/labels", "/metadata/annotations", "/metadata/uid"];
        until!({
            let live = member.get(&settings).await;
            parts.iter().all(|part| live.pointer(part) == original.pointer(part))
        });
    }
    member.delete(&settings).await;
    until!(member.get(&settings).await["data"] == settings["data"]);
    rig.settle("drift").await;
    assert_eq!(rig.reports(&settings), 1);
}

#[tokio::test]
async fn drift_from_while_the_agent_was_down_is_repaired() {
    let member = Member::shared().await;
    let mut rig = Rig::start(Some(&member.credentials)).await;
    let secret = object("v1", "Secret", "down", "a", json!({"stringData": {"key": "x"}}));
    let web = deployment("down", "web", "app:1");
    rig.deliver(&[&secret, &web]).await;
    rig.stop();
    member.patch(&secret, json!({"data": {"key": "eQ=="}})).await;
    member.patch(&web, json!({"spec": {"replicas": 5}})).await;

    rig.restart().await;
    until!(member.get(&secret).await["data"]["key"] == "eA==" && member.get(&web).await["spec"]["replicas"] == 2);
}

#[tokio::test]
async fn a_members_own_fields_and_status_cause_no_write_and_survive_an_edit() {
    let member = Member::shared().await;
    let mut rig = Rig::start(Some(&member.credentials)).await;
    let web = deployment("theirs", "web", "app:1");
    let account = object("v1", "ServiceAccount", "theirs", "a", json!({"imagePullSecrets": [{"name": "ours"}]}));
    let token = json!({
        "type": "kubernetes.io/service-account-token",
        "metadata": {"annotations": {"kubernetes.io/service-account.name": "a"}},
    });
    let token = object("v1", "Secret", "theirs", "token", token);
    let service = object("v1", "Service", "theirs", "web", json!({"spec": {"ports": [{"port": 80}]}}));
    rig.deliver(&[&account, &token, &service, &web]).await;

    let pull = json!([{"name": "ours"}, {"name": "local"}]);
    let revision = json!({"metadata": {"annotations": {"deployment.kubernetes.io/revision": "1"}}});
    let edits = [
        (&account, json!({"secrets": [{"name": "a-token"}], "imagePullSecrets": pull})),
        (&token, json!({"data": {"local": "eA=="}})),
        (&service, json!({"spec": {"sessionAffinity": "ClientIP"}})),
        (&web, revision),
    ];
    let mut versions = Vec::new();
    for (manifest, edit) in &edits {
        versions.push(member.patch(manifest, edit.clone()).await["metadata"]["resourceVersion"].clone());
    }
    let status = json!({"status": {"replicas": 1}});
    versions[3] = member.patch_part(&web, "/status", status).await["metadata"]["resourceVersion"].clone();
    until!(rig.copy(&web).status.is_some_and(|status| status["replicas"] == 1));
    rig.settle("theirs").await;
    for ((manifest, _), version) in edits.iter().zip(versions) {
        assert_eq!(member.version(manifest).await, version, "{manifest}");
    }

    rig.deliver(&[&account, &token, &service, &deployment("theirs", "web", "app:2")]).await;
    assert_eq!(member.get(&web).await["metadata"]["annotations"]["deployment.kubernetes.io/revision"], "1");
    assert_eq!(member.get(&account).await["imagePullSecrets"], pull);
}

#[tokio::test]
async fn a_copy_that_the_server_rewrites_settles_after_one_write() {
    let member = Member::shared().await;
    let mut rig = Rig::start(Some(&member.credentials)).await;
    for (round, cpu, stored) in [(1, "1000m", "1"), (2, "2000m", "2")] {
        let quota = object("v1", "ResourceQuota", "rewrite", "a", json!({"spec": {"hard": {"cpu": cpu}}}));
        rig.deliver(&[&quota]).await;
        rig.settle("rewrite").await;
        assert_eq!(member.get(&quota).await["spec"]["hard"]["cpu"], stored);
        assert_eq!(member.applies("resourcequotas").await, round);
    }
}

#[tokio::test]
async fn an_autoscaler_owns_the_replicas_for_as_long_as_it_exists() {
    let member = Member::shared().await;
    let mut rig = Rig::start(Some(&member.credentials)).await;
    let web = deployment("scaled", "web", "app:1");
    rig.deliver(&[&web]).await;
    let target = json!({"apiVersion": "apps/v1", "kind": "Deployment", "name": "web"});
    let spec = json!({"spec": {"maxReplicas": 9, "scaleTargetRef": target}});
    let autoscaler = object("autoscaling/v2", "HorizontalPodAutoscaler", "scaled", "web", spec);
    member.apply(&autoscaler).await;
    rig.settle("scaled").await;

    member.patch_part(&web, "/scale", json!({"spec": {"replicas": 6}})).await;
    let version = member.version(&web).await;
    rig.settle("scaled").await;
    rig.restart().await;
    rig.deliver(&[&web]).await;
    assert_eq!(member.version(&web).await, version);

    rig.deliver(&[&deployment("scaled", "web", "app:2")]).await;
    let live = member.get(&web).await;
    assert_eq!((image(&live), &live["spec"]["replicas"]), ("app:2", &json!(6)));

    member.delete(&autoscaler).await;
    until!(member.get(&web).await["spec"]["replicas"] == 2);
}

#[tokio::test]
async fn a_fight_slows_down_and_is_reported_and_berth_has_the_last_word() {
    let member = Member::shared().await;
    let mut rig = Rig::start(Some(&member.credentials)).await;
    let settings = config("fight", "a", json!({"a": "1"}));
    rig.deliver(&[&settings]).await;
    until!({
        member.patch(&settings, json!({"data": {"a": "9"}})).await;
        rig.copy(&settings).message.contains("keeps undoing")
    });
    until!(member.get(&settings).await["data"]["a"] == "1" && rig.copy(&settings).state == CopyState::Applied);
}

#[tokio::test]
async fn a_terminating_copy_is_waited_for_and_a_deleted_namespace_is_made_again() {
    let member = Member::shared().await;
    let mut rig = Rig::start(Some(&member.credentials)).await;
    let settings = config("ending", "a", json!({"a": "1"}));
    rig.deliver(&[&settings]).await;
    let uid = member.uid(&settings).await;
    member.patch(&settings, json!({"metadata": {"finalizers": ["example.org/hold"]}})).await;
    member.delete(&settings).await;
    until!(rig.copy(&settings).message.contains("being deleted"));

    member.delete(&namespace("ending")).await;
    member.patch(&settings, json!({"metadata": {"finalizers": null}})).await;
    until!(![uid.clone(), json!(null)].contains(&member.uid(&settings).await));
    until!(rig.observation(&settings).copies.iter().all(|copy| copy.state == CopyState::Applied));
}

#[tokio::test]
async fn aggregated_rules_and_an_injected_bundle_stand() {
    let member = Member::shared().await;
    let mut rig = Rig::start(Some(&member.credentials)).await;
    let aggregation =
        json!({"aggregationRule": {"clusterRoleSelectors": [{"matchLabels": {"joins": "yes"}}]}, "rules": []});
    let mut role = object("rbac.authorization.k8s.io/v1", "ClusterRole", "", "aggregated", aggregation);
    berth_kinds::Kind::of("rbac.authorization.k8s.io", "ClusterRole").prune(&mut role);
    let hook = json!({
        "name": "a.example.org", "sideEffects": "None", "admissionReviewVersions": ["v1"],
        "clientConfig": {"service": {"namespace": "injected", "name": "none"}},
    });
    let (group, kind) = ("admissionregistration.k8s.io/v1", "ValidatingWebhookConfiguration");
    let hooks = object(group, kind, "", "injected", json!({"webhooks": [hook]}));
    rig.deliver(&[&role, &hooks]).await;

    let rules = json!({"rules": [{"apiGroups": [""], "resources": ["pods"], "verbs": ["get"]}]});
    let mut injected = member.get(&hooks).await["webhooks"].take();
    injected[0]["clientConfig"]["caBundle"] = "eA==".into();
    let theirs = [member.patch(&role, rules).await, member.patch(&hooks, json!({"webhooks": injected})).await];
    rig.settle("injected").await;
    rig.restart().await;
    rig.deliver(&[&role, &hooks]).await;
    assert_eq!([member.get(&role).await, member.get(&hooks).await], theirs);
}
