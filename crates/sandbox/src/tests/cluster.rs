use k8s_openapi::api::apps::v1::{Deployment, ReplicaSet};
use k8s_openapi::api::batch::v1::Job;
use k8s_openapi::api::core::v1::Pod;
use kube::Api;
use kube::api::{ApiResource, DynamicObject, GroupVersionKind, Patch, PatchParams};
use serde_json::{Value, json};

use super::eventually;
use crate::{Cluster, Role};

async fn apply(cluster: &Cluster, object: Value) -> DynamicObject {
    let object: DynamicObject = serde_json::from_value(object).unwrap();
    let kind = ApiResource::from_gvk(&GroupVersionKind::try_from(object.types.as_ref().unwrap()).unwrap());
    let api = match &object.metadata.namespace {
        Some(namespace) => Api::namespaced_with(cluster.client(), namespace, &kind),
        None => Api::all_with(cluster.client(), &kind),
    };
    let name = object.metadata.name.as_ref().unwrap();
    api.patch(name, &PatchParams::apply("test").force(), &Patch::Apply(&object)).await.unwrap()
}

fn deployment(name: &str, replicas: u32, image: &str) -> Value {
    json!({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": name, "namespace": "default"}, "spec": {
        "replicas": replicas,
        "selector": {"matchLabels": {"app": name}},
        "template": {"metadata": {"labels": {"app": name}}, "spec": {"containers": [{"name": "main", "image": image}]}},
    }})
}

#[tokio::test]
async fn a_full_member_runs_workloads_and_can_lose_a_controller() {
    let member = Cluster::start(Role::Full).await.unwrap();
    let deployments = Api::<Deployment>::default_namespaced(member.client());
    let ready = async |name| deployments.get(name).await.unwrap().status.and_then(|status| status.ready_replicas);
    let pods = async |selector: &str| {
        let pods = Api::<Pod>::default_namespaced(member.client());
        pods.list(&kube::api::ListParams::default().labels(selector)).await.unwrap().items
    };

    apply(&member, deployment("stuck", 1, "web:never-ready")).await;
    apply(&member, deployment("web", 3, "web:1")).await;
    eventually("web is ready", async || ready("web").await == Some(3)).await;
    let running = |pod: &Pod| pod.status.as_ref().unwrap().phase.as_deref() == Some("Running");
    eventually("stuck runs", async || pods("app=stuck").await.iter().any(running)).await;

    apply(&member, deployment("web", 2, "web:2")).await;
    eventually("the old pods have gone", async || {
        let images = pods("app=web").await.into_iter().map(|pod| pod.spec.unwrap().containers.remove(0).image.unwrap());
        images.eq(["web:2", "web:2"]) && ready("web").await == Some(2)
    })
    .await;

    let pod = json!({"spec": {"restartPolicy": "Never", "containers": [{"name": "main", "image": "once"}]}});
    let metadata = json!({"name": "once", "namespace": "default"});
    apply(&member, json!({"apiVersion": "batch/v1", "kind": "Job", "metadata": metadata, "spec": {"template": pod}}))
        .await;
    let jobs = Api::<Job>::default_namespaced(member.client());
    eventually("the job ends", async || jobs.get("once").await.unwrap().status.unwrap().completion_time.is_some())
        .await;
    assert_eq!(ready("stuck").await, None);

    member.run_without(&["deployment"]).await.unwrap();
    let sets = Api::<ReplicaSet>::default_namespaced(member.client());
    let set = pods("app=web").await.remove(0).metadata.owner_references.unwrap().remove(0).name;
    sets.patch(&set, &PatchParams::default(), &Patch::Merge(json!({"spec": {"replicas": 3}}))).await.unwrap();
    eventually("the set grows", async || sets.get(&set).await.unwrap().status.unwrap().ready_replicas == Some(3)).await;
    assert_eq!(ready("web").await, Some(2));
}

#[tokio::test]
async fn the_hub_lets_no_cargo_act_on_other_cargo() {
    let hub = Cluster::start(Role::Hub).await.unwrap();
    let named = |name: &str| json!({"name": name, "namespace": "default"});
    let webhook = json!({
        "name": "all.example.com",
        "admissionReviewVersions": ["v1"],
        "sideEffects": "None",
        "clientConfig": {"service": named("absent")},
        "rules": [{"apiGroups": ["*"], "apiVersions": ["*"], "operations": ["*"], "resources": ["*"]}],
    });
    for kind in ["ValidatingWebhookConfiguration", "MutatingWebhookConfiguration"] {
        let api = "admissionregistration.k8s.io/v1";
        apply(&hub, json!({"apiVersion": api, "kind": kind, "metadata": {"name": "all"}, "webhooks": [webhook]})).await;
    }
    let limits = json!({"limits": [{"type": "Container", "default": {"cpu": "1"}}]});
    apply(&hub, json!({"apiVersion": "v1", "kind": "LimitRange", "metadata": named("limits"), "spec": limits})).await;

    // A server that has just started has certainly loaded all of the above.
    hub.api_server().restart().await.unwrap();
    hub.ready().await.unwrap();
    let spec = json!({"priorityClassName": "absent", "containers": [{"name": "main", "image": "web"}]});
    let pod = apply(&hub, json!({"apiVersion": "v1", "kind": "Pod", "metadata": named("web"), "spec": spec})).await;
    assert_eq!(pod.data["spec"]["containers"][0]["resources"], json!({}));
    for added_elsewhere in ["tolerations", "volumes", "serviceAccountName"] {
        assert_eq!(pod.data["spec"][added_elsewhere], Value::Null);
    }
}

#[tokio::test]
async fn an_etcd_that_was_killed_starts_again() {
    let dir = crate::run_dir::RunDir::open(None).await.unwrap();
    let etcd = crate::cluster::Etcd::start(&dir, "etcd").await.unwrap();
    let connect = || async { Ok(tokio::net::UnixStream::connect(etcd.home().join("client:0")).await?) };
    etcd.process.until("listen", connect).await.unwrap();
    etcd.process.kill().await;
    etcd.process.start().unwrap();
    etcd.process.until("listen again", connect).await.unwrap();
}
