//! The definitions, on a real API server.

use std::time::Duration;

use berth_model::ObjectKey;
use berth_sandbox::{Cluster, Role};
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::{
    Api, Client,
    api::{ApiResource, DynamicObject, GroupVersionKind, Patch, PatchParams, PostParams},
    runtime::{conditions::is_crd_established, wait::await_condition},
};
use serde_json::{Value, json};

use super::{body, kubefleet, object, samples, status::projected, yaml};
use crate::{HUB_MARK, definitions, rule_kinds, translate};

fn strict() -> PatchParams {
    PatchParams::apply("test").force().validation_strict()
}

fn api(client: &Client, key: &ObjectKey) -> Api<DynamicObject> {
    let kind = rule_kinds().iter().chain([&HUB_MARK]).find(|kind| key.is(kind.group, kind.kind)).unwrap();
    let name = GroupVersionKind::gvk(kind.group, kind.version, kind.kind);
    let resource = ApiResource::from_gvk_with_plural(&name, kind.plural);
    match kind.namespaced {
        true => Api::namespaced_with(client.clone(), &key.namespace, &resource),
        false => Api::all_with(client.clone(), &resource),
    }
}

async fn apply(client: &Client, name: &str, (key, mut manifest): (ObjectKey, Value)) -> kube::Result<Value> {
    manifest["metadata"]["name"] = name.into();
    Ok(json!(api(client, &key).patch(name, &strict(), &Patch::Apply(manifest)).await?))
}

async fn install(client: &Client) {
    let api = Api::<CustomResourceDefinition>::all(client.clone());
    for definition in definitions() {
        let name = definition["metadata"]["name"].as_str().unwrap();
        api.patch(name, &strict(), &Patch::Apply(&definition)).await.unwrap();
        let established = await_condition(api.clone(), name, is_crd_established());
        tokio::time::timeout(Duration::from_secs(120), established).await.unwrap().unwrap();
    }
}

#[tokio::test]
async fn a_hub_keeps_valid_rules_and_their_status_whole_and_refuses_invalid_ones() {
    let hub = Cluster::start(Role::Bare).await.unwrap();
    let client = hub.client();
    install(&client).await;

    for (number, (key, manifest)) in samples().into_iter().enumerate() {
        let name = format!("sample-{number}");
        let stored = apply(&client, &name, (key.clone(), manifest.clone())).await.unwrap();
        assert_eq!(stored[body(&key)], manifest[body(&key)], "{key} was pruned or defaulted");

        let status = projected(&format!("{}.{}", key.kind, key.group), &[("Accepted", "Invalid")]);
        let patch = Patch::Apply(json!({"apiVersion": manifest["apiVersion"], "kind": key.kind, "status": status}));
        let stored = api(&client, &key).patch_status(&name, &strict(), &patch).await.unwrap();
        assert_eq!(stored.data["status"], status, "{key}");
    }

    let (key, manifest) = object("Placement", yaml("{select: [kind: Job], clusters: [{}], existing: null}"));
    assert!(translate(&key, &manifest).is_ok());
    api(&client, &key).create(&PostParams::default(), &serde_json::from_value(manifest).unwrap()).await.unwrap();

    let mark = yaml("{apiVersion: berth.dev/v1alpha1, kind: HubMark, metadata: {}, spec: {counter: 9007199254740993}}");
    let stored = apply(&client, "mark", (ObjectKey::new("berth.dev", "HubMark", "", "mark"), mark.clone())).await;
    assert_eq!(stored.unwrap()["spec"], mark["spec"]);

    let placement = |fields| ("Placement", format!("{{select: [kind: Job], clusters: [{{}}], {fields}}}"));
    let policy =
        |fields| ("PropagationPolicy", format!("{{resourceSelectors: [{{apiVersion: v1, kind: Pod}}], {fields}}}"));
    for ((kind, spec), cause) in [
        (placement("fallbak: []"), "fallbak"),
        (placement("replicas: {copy: {}, packed: {}}"), "spec.replicas"),
        (placement("replicas: {weighted: [weight: 0]}"), "weight"),
        (placement("pick: {min: 2, max: 1}"), "less than min"),
        (placement("pick: {spread: [{}]}"), "exactly one"),
        (policy("preemption: Always"), "needs a name"),
        (policy("association: true"), "propagateDeps"),
        (policy("schedulerName: mine"), "default-scheduler"),
        (policy("conflictResolution: Merge"), "conflictResolution"),
        (policy("suspension: {dispatching: true, dispatchingOnClusters: {clusterNames: [a]}}"), "not both"),
        (policy("placement: {clusterAffinity: {}, clusterAffinities: [affinityName: a]}"), "not both"),
    ] {
        let (key, manifest) = object(kind, yaml(&spec));
        assert!(translate(&key, &manifest).is_err(), "{spec}");
        let error = apply(&client, "invalid", (key, manifest)).await.unwrap_err().to_string();
        assert!(error.contains(cause), "{spec}: {error}");
    }

    for (fields, field) in kubefleet::INVALID {
        let error = apply(&client, "invalid", kubefleet::of_shop(fields)).await.unwrap_err().to_string();
        assert!(error.contains(field.rsplit('.').next().unwrap()), "{fields}: {error}");
    }
    for (number, (old, new, field)) in kubefleet::EDITS.into_iter().enumerate() {
        let name = format!("edited-{number}");
        apply(&client, &name, kubefleet::of_shop(old)).await.unwrap();
        match (apply(&client, &name, kubefleet::of_shop(new)).await, field) {
            (Err(error), Some(field)) => assert!(error.to_string().contains(field), "{new}: {error}"),
            (result, _) => assert!(result.is_ok() && field.is_none(), "{new}: {result:?}"),
        }
    }
}
