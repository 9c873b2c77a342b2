//! What an Apply prunes of a labelled set, and what it never does.

use berth_proto::v1::{self, applied::Outcome};
use berth_sandbox::Options;
use itertools::Itertools;
use k8s_openapi::api::core::v1::ConfigMap;
use tonic::Status;

use crate::rig::{Rig, object, options, until};

fn of_set(manifest: &str) -> String {
    manifest.replacen("metadata: {", "metadata: {labels: {set: shop}, ", 1)
}

fn map(name: &str) -> String {
    of_set(&object("v1", "ConfigMap", name, ""))
}

/// The names of what was pruned, and the warnings.
async fn prune(rig: &Rig, text: &str, selector: &str, everywhere: bool) -> Result<(String, Vec<String>), Status> {
    let files = vec![v1::File::text("set.yaml", text)];
    let prune = Some(v1::Prune { label_selector: selector.into(), all_namespaces: everywhere });
    let request = v1::ApplyRequest { files, namespace: rig.namespace.clone(), prune, ..Default::default() };
    let answer = rig.client().apply(request).await?.into_inner();
    let pruned = answer.objects.iter().filter(|object| object.outcome() == Outcome::Pruned);
    Ok((pruned.map(|object| &object.key.as_ref().unwrap().name).join(" "), answer.warnings))
}

#[tokio::test]
async fn pruning_deletes_only_what_the_set_has_lost_and_answers_to_the_brake() {
    let brake = [("BERTH_BRAKE_DRAWS", "1"), ("BERTH_BRAKE_ESTABLISHED_SECONDS", "0")];
    let env = brake.map(|(name, value)| (name.into(), value.into())).into();
    let rig = Rig::start(Options { members: 1, bare: true, hub: true, env, ..options() }).await;
    let bank = Rig::new(rig.fleet.clone(), "bank");
    let native = |kind, name, spec| object("berth.dev/v1alpha1", kind, name, spec);
    let claim = "spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}";
    let tenant = "spec: {namespaces: [shop], clusters: [{}], kinds: [{kind: Secret}]}";
    let manifests = [
        ["stays", "one", "two"].map(map).concat(),
        object("v1", "ConfigMap", "unlabelled", ""),
        of_set(&object("v1", "PersistentVolumeClaim", "data", claim)),
        ["shop", "bank"].map(|name| of_set(&object("v1", "Namespace", name, ""))).concat(),
        of_set(&native("Cluster", "spare", "")),
        native("Placement", "maps", "spec: {select: [{kind: ConfigMap}], clusters: [{names: [member-1]}]}"),
    ];
    rig.apply(&manifests.concat()).await;
    bank.apply(&map("elsewhere")).await;
    rig.apply_on_hub(&object("v1", "Namespace", "shop", "")).await;
    rig.apply_on_hub(&map("from-hub")).await;
    until(async || rig.try_get("ConfigMap/from-hub").await.is_ok(), true).await;
    rig.ready("Placement/maps").await;

    for (text, selector, cause) in [
        (map("stays"), "", "it must require a label"),
        (map("stays"), "set!=bank,!keep", "it must require a label"),
        ("# nothing\n".into(), "set=shop", "they hold no object"),
        (
            map("new") + &object("v1", "Secret", "s", ""),
            "set=shop",
            "Secret shop/s: metadata.labels: they do not match",
        ),
        (map("new") + &map("from-hub"), "set=shop", "it is owned by the hub"),
    ] {
        let refusal = prune(&rig, &text, selector, true).await.unwrap_err();
        assert!(refusal.message().contains(cause), "{refusal}");
    }
    assert!(rig.try_get("ConfigMap/new").await.is_err() && rig.try_get("ConfigMap/one").await.is_ok());
    rig.apply(&native("Tenant", "team", tenant)).await;
    let team = rig.holding(&rig.token("team --role tenant --tenant team").await);
    let secret = of_set(&object("v1", "Secret", "key", ""));
    assert_eq!(prune(&team, &secret, "set=shop", true).await.unwrap(), (String::new(), Vec::new()));
    rig.delete("Tenant/team").await;
    rig.ready("Placement/maps").await;

    let (pruned, warnings) = prune(&rig, &map("stays"), "set=shop", false).await.unwrap();
    assert_eq!(pruned, "one two key");
    assert_eq!(warnings, ["PersistentVolumeClaim shop/data is not pruned, since it holds data; delete it by name"]);
    rig.settle().await;
    let held = rig.connection.operator().list_held(v1::ListHeldRequest {}).await.unwrap().into_inner().held;
    assert_eq!(held.iter().filter(|held| held.reason == "RemovalHeld").count(), 2, "{held:?}");
    let copies = rig.on::<ConfigMap>("member-1");
    copies.get("one").await.unwrap();
    rig.client().confirm(v1::ConfirmRequest::default()).await.unwrap();
    until(async || copies.get_opt("one").await.unwrap().is_some(), false).await;
    assert!(
        rig.fleet.berth(&["audit", "-n", "shop", "cm/one"]).await.unwrap().contains("pruned from the set set=shop")
    );

    let (pruned, warnings) = prune(&rig, &map("stays"), "set=shop", true).await.unwrap();
    assert_eq!(pruned, "elsewhere bank");
    assert_eq!(warnings[1], "Namespace shop is not pruned, since ConfigMap shop/from-hub stays");
    for object in ["ConfigMap/unlabelled", "ConfigMap/from-hub", "PersistentVolumeClaim/data", "Cluster/spare"] {
        rig.get(object).await;
    }
}
