//! Decisions, as they reach real members.

use k8s_openapi::api::{
    autoscaling::v2::HorizontalPodAutoscaler,
    core::v1::{ConfigMap, PersistentVolumeClaim, ResourceQuota, Service},
};
use kube::ResourceExt;

use crate::rig::{deployment, deployment_with, object, on_shared_fleet, placement, until};

fn on(members: &str) -> String {
    placement("web", "web", &format!("clusters: [{{names: [{members}]}}]"))
}

#[test]
fn a_selector_that_matches_nothing_keeps_the_copies_and_says_why() {
    on_shared_fleet("typo", async |rig| {
        rig.apply(&(deployment("web", 1) + &on("member-1"))).await;
        rig.ready("Deployment/web").await;
        rig.apply(&(deployment("web", 2) + &placement("web", "web", "clusters: [{labels: {evn: prod}}]"))).await;
        rig.until_spread("web", "member-1:2/2").await;
        rig.settle().await;
        for object in ["Deployment/web", "Placement/web"] {
            let (reason, message) = rig.verdict(object, "Scheduled").await;
            assert!(reason == "NoClusterFit" && message.contains("3 not matched"), "{reason}: {message}");
        }
    });
}

#[test]
fn a_move_keeps_the_old_copy_until_the_new_one_is_available() {
    on_shared_fleet("moving", async |rig| {
        let rule =
            "{clusters: [{names: [member-2]}], edits: [{image: {component: Tag, op: replace, value: never-ready}}]}";
        let broken = object("berth.dev/v1alpha1", "Override", "broken", &format!("spec: {{rules: [{rule}]}}"));
        rig.apply(&(deployment("web", 2) + &on("member-1") + &broken)).await;
        rig.ready("Deployment/web").await;
        rig.apply(&on("member-2")).await;
        rig.until_spread("web", "member-1:2/2 member-2:0/2").await;
        rig.settle().await;
        let copies = rig.get("Deployment/web").await.status.unwrap().copies;
        assert_eq!(copies.iter().map(|copy| copy.state.as_str()).collect::<Vec<_>>(), ["Leaving", "Progressing"]);
        rig.delete("Override/broken").await;
        rig.until_spread("web", "member-2:2/2").await;
    });
}

#[test]
fn an_application_moves_as_one_and_its_volume_claim_stays_behind() {
    on_shared_fleet("application", async |rig| {
        let web = deployment_with("web", 1, "image: example.org/app:1, envFrom: [{configMapRef: {name: conf}}]");
        let service = object("v1", "Service", "web", "spec: {selector: {app: web}, ports: [{port: 80}]}");
        rig.apply(&(web + &service + &object("v1", "ConfigMap", "conf", "") + &on("member-1"))).await;
        rig.ready("Deployment/web").await;
        let claim = "spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}";
        let claims = |member| {
            let spec = format!(
                "spec: {{select: [{{kind: PersistentVolumeClaim}}], clusters: [{{names: [{member}]}}], move: {{order: BreakFirst}}}}"
            );
            object("berth.dev/v1alpha1", "Placement", "data", &spec)
        };
        rig.apply(&(object("v1", "PersistentVolumeClaim", "data", claim) + &claims("member-1"))).await;
        let holds = async |member| {
            let conf = rig.on::<ConfigMap>(member).get_opt("conf").await.unwrap().is_some();
            let service = rig.on::<Service>(member).get_opt("web").await.unwrap().is_some();
            let claim = rig.on::<PersistentVolumeClaim>(member).get_opt("data").await.unwrap();
            (conf, service, claim.is_some_and(|claim| claim.metadata.deletion_timestamp.is_none()))
        };
        until(async || holds("member-1").await, (true, true, true)).await;

        rig.apply(&(on("member-3") + &claims("member-3"))).await;
        rig.until_spread("web", "member-3:1/1").await;
        until(async || holds("member-3").await, (true, true, true)).await;
        until(async || holds("member-1").await, (false, false, true)).await;
    });
}

#[test]
fn an_autoscalers_bounds_are_divided_with_the_replicas() {
    on_shared_fleet("divided", async |rig| {
        let target = "scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: web}";
        let scaler = object(
            "autoscaling/v2",
            "HorizontalPodAutoscaler",
            "web",
            &format!("spec: {{minReplicas: 6, maxReplicas: 12, {target}}}"),
        );
        let weights =
            "clusters: [{}], replicas: {weighted: [{names: [member-1], weight: 1}, {names: [member-2], weight: 2}]}";
        rig.apply(&(deployment("web", 6) + &scaler + &placement("web", "web", weights))).await;
        rig.ready("Deployment/web").await;
        assert_eq!(rig.spread("web").await, "member-1:2/2 member-2:4/4");
        assert_eq!(rig.counter("Deployment/web", "readyReplicas").await, 6);
        for (member, bounds) in [("member-1", (2, 4)), ("member-2", (4, 8))] {
            let spec =
                serde_json::to_value(rig.on::<HorizontalPodAutoscaler>(member).get("web").await.unwrap().spec).unwrap();
            assert_eq!((spec["minReplicas"].as_i64().unwrap(), spec["maxReplicas"].as_i64().unwrap()), bounds);
        }
        let reasons = rig.decision("Deployment/web").await.clusters.into_iter().map(|cluster| cluster.reason);
        assert_eq!(reasons.collect::<Vec<_>>(), ["Picked", "Picked", "NoShare"]);
    });
}

#[test]
fn a_failed_override_holds_that_clusters_last_good_copy_and_names_the_patch() {
    on_shared_fleet("overridden", async |rig| {
        rig.apply(&(deployment("web", 1) + &on("member-1, member-2"))).await;
        rig.ready("Deployment/web").await;
        let rule = "{clusters: [{names: [member-2]}], edits: [{patch: [{op: remove, path: /spec/nothing}]}]}";
        let select = "select: [{kind: Deployment}]";
        rig.apply(
            &(deployment("web", 2)
                + &object("berth.dev/v1alpha1", "Override", "bad", &format!("spec: {{{select}, rules: [{rule}]}}"))),
        )
        .await;
        rig.until_spread("web", "member-1:2/2 member-2:1/1").await;
        rig.settle().await;
        let (reason, message) = rig.verdict("Deployment/web", "Applied").await;
        assert!(
            reason == "Failed" && ["member-2", "bad", "/spec/nothing"].iter().all(|part| message.contains(part)),
            "{message}"
        );
    });
}

#[test]
fn a_quota_holds_the_whole_fleet_and_reaches_its_clusters() {
    on_shared_fleet("quota", async |rig| {
        let quota = |cpu| {
            let spec = format!("spec: {{hard: {{cpu: {cpu}}}, clusters: [{{cluster: member-3, hard: {{pods: 7}}}}]}}");
            object("berth.dev/v1alpha1", "Quota", "team", &spec)
        };
        let web =
            |replicas| deployment_with("web", replicas, "image: example.org/app:1, resources: {requests: {cpu: 100m}}");
        rig.apply(&(quota("500m") + &web(2) + &on("member-1, member-2"))).await;
        rig.wait(vec![rig.key("Deployment/web"), rig.key("Quota/team")], None).await;
        assert_eq!(rig.on::<ResourceQuota>("member-3").get("team").await.unwrap().name_any(), "team");

        rig.apply(&web(3)).await;
        until(async || rig.verdict("Deployment/web", "Scheduled").await.0, "QuotaExceeded").await;
        assert_eq!(rig.spread("web").await, "member-1:2/2 member-2:2/2");
        rig.apply(&quota("600m")).await;
        rig.until_spread("web", "member-1:3/3 member-2:3/3").await;
    });
}

#[test]
fn a_reschedule_evicts_once_and_then_expires() {
    on_shared_fleet("evicted", async |rig| {
        rig.apply(
            &(deployment("web", 1)
                + &placement(
                    "web",
                    "web",
                    "clusters: [{names: [member-1]}], fallback: [{clusters: [{names: [member-2]}]}]",
                )),
        )
        .await;
        rig.until_spread("web", "member-1:1/1").await;
        let workloads = "[{apiVersion: apps/v1, kind: Deployment, namespace: evicted, name: web}]";
        let spec = format!("spec: {{workloads: {workloads}, evictFrom: member-1, ttlSecondsAfterFinished: 0}}");
        rig.apply(&object("berth.dev/v1alpha1", "Reschedule", "evicted", &spec)).await;
        rig.until_spread("web", "member-2:1/1").await;
        until(async || rig.try_get("Reschedule/evicted").await.is_err(), true).await;
    });
}

#[test]
fn a_job_runs_to_completion_on_every_member() {
    on_shared_fleet("job", async |rig| {
        let job =
            "spec: {template: {spec: {restartPolicy: Never, containers: [{name: app, image: example.org/app:1}]}}}";
        let everywhere = object(
            "berth.dev/v1alpha1",
            "Placement",
            "once",
            "spec: {select: [{kind: Job}], clusters: [{}], status: Sum}",
        );
        rig.apply(&(object("batch/v1", "Job", "once", job) + &everywhere)).await;
        rig.wait(vec![rig.key("Job/once")], Some(berth_proto::v1::wait_request::Until::Condition("Complete".into())))
            .await;
        assert_eq!(rig.counter("Job/once", "succeeded").await, 3);
    });
}
