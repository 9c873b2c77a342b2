//! What is said of copies that differ, and of names that are misspelt.

use berth_proto::v1;
use itertools::Itertools;
use k8s_openapi::api::core::v1::ConfigMap;
use kube::api::{Patch, PatchParams};
use serde_json::json;

use crate::rig::{Rig, object, on_shared_fleet, until};

fn placed(name: &str, spec: &str) -> String {
    let spec = format!("spec: {{select: [{{kind: ConfigMap, name: {name}}}], clusters: [{{}}], {spec}}}");
    object("v1", "ConfigMap", name, "data: {k: mine}") + &object("berth.dev/v1alpha1", "Placement", name, &spec)
}

async fn drift(rig: &Rig, named: &[&str], cluster: &str) -> Vec<String> {
    let filter = v1::Filter { namespace: Some(rig.namespace.clone()), cluster: cluster.into(), ..Default::default() };
    let keys = named.iter().map(|object| rig.key(object)).collect();
    let request = v1::ListDriftRequest { filter: Some(filter), keys, page_token: String::new() };
    let line = |copy: v1::Drift| {
        let fields = copy.differences.iter().map(|it| format!("{} {}>{}", it.path, it.intent(), it.member())).join(",");
        format!("{} {} {} {fields}", copy.key.unwrap().name, copy.cluster, copy.state)
    };
    rig.client().list_drift(request).await.unwrap().into_inner().copies.into_iter().map(line).collect()
}

#[test]
fn drift_is_listed_for_as_long_as_it_is_left_and_a_tenant_sees_only_its_own() {
    on_shared_fleet("drift", async |rig| {
        rig.apply(&[placed("paused", ""), placed("repaired", ""), placed("reported", "drift: Report")].concat()).await;
        for name in ["paused", "repaired", "reported"] {
            rig.ready(&format!("ConfigMap/{name}")).await;
        }
        assert_eq!(drift(&rig, &[], "").await, [""; 0]);
        rig.fleet.berth(&["pause", "-n", "drift", "cm/paused"]).await.unwrap();
        rig.settle().await;
        let edit = async |member, name| {
            let patch = Patch::Merge(json!({"data": {"k": "theirs"}}));
            rig.on::<ConfigMap>(member).patch(name, &PatchParams::default(), &patch).await.unwrap();
        };
        edit("member-1", "repaired").await;
        edit("member-2", "reported").await;
        let wanted = [
            "paused member-1 Suspended /data/k mine>theirs",
            "paused member-3 Suspended / (the whole object)>",
            "reported member-2 Drifted /data/k mine>theirs",
        ];
        // A cluster may hear of the pause a moment after it is stored, and repair the first edit.
        let meddle = async || {
            edit("member-1", "paused").await;
            let _ = rig.on::<ConfigMap>("member-3").delete("paused", &Default::default()).await;
            drift(&rig, &[], "").await
        };
        until(meddle, wanted).await;
        assert_eq!(drift(&rig, &[], "member-1").await, wanted[..1]);
        assert_eq!(drift(&rig, &["Placement/reported", "ConfigMap/repaired"], "").await, wanted[2..]);

        rig.fleet.berth(&["resume", "-n", "drift", "cm/paused"]).await.unwrap();
        until(async || drift(&rig, &[], "").await, &wanted[2..]).await;
        for (kinds, seen) in [("[{kind: ConfigMap}]", 1), ("[]", 0)] {
            let spec = format!("spec: {{namespaces: [drift], clusters: [{{}}], kinds: {kinds}}}");
            rig.apply(&object("berth.dev/v1alpha1", "Tenant", "drifter", &spec)).await;
            let tenant = rig.holding(&rig.token(&format!("drifter-{seen} --role tenant --tenant drifter")).await);
            assert_eq!(drift(&tenant, &[], "").await.len(), seen);
            let hint = tenant.client().suggest(v1::SuggestRequest { key: Some(rig.key("ConfigMap/pasued")) }).await;
            assert_eq!(hint.unwrap().into_inner().hint.matches("paused").count(), seen);
        }
    });
}

#[test]
fn a_misspelt_name_gets_a_suggestion_in_a_rule_and_in_every_call() {
    on_shared_fleet("slips", async |rig| {
        rig.apply(&object("v1", "ConfigMap", "settings", "")).await;
        let select = "[{kind: ConfigMap, name: setings}, {kind: Deploymnet}, {kind: Secret, name: later}]";
        let spec = format!("spec: {{select: {select}, clusters: [{{names: [membr-1, member-2, future]}}]}}");
        let answer = rig.try_apply(&object("berth.dev/v1alpha1", "Placement", "p", &spec)).await.unwrap();
        let causes = [
            r#""Deploymnet" is not a built-in kind; did you mean "Deployment"?"#,
            r#"there is no Cluster membr-1; did you mean "member-1"?"#,
            r#"there is no ConfigMap slips/setings; did you mean "settings"?"#,
        ];
        assert_eq!(answer.warnings, causes.map(|cause| format!("test.yaml:2: Placement slips/p: {cause}")));

        for (line, meant) in [
            ("delete -n slips cm/setings", r#""settings""#),
            ("history -n slips cm/setings", r#""settings""#),
            ("diff -n slips cm/setings", r#""settings""#),
            ("wait -n slips cm/setings --timeout 100ms", r#""settings""#),
            ("describe -n slisp cm/settings", r#"the namespace "slips""#),
            ("get cm --cluster membr-1", r#""member-1""#),
            ("diff --cluster membr-1", r#""member-1""#),
            ("strays --cluster membr-1", r#""member-1""#),
        ] {
            let error = format!("{:#}", rig.fleet.berth(&line.split(' ').collect_vec()).await.unwrap_err());
            assert!(error.contains(&format!("; did you mean {meant}?")), "{line}: {error}");
        }
    });
}

#[test]
fn convert_answers_with_native_rules_and_stores_nothing() {
    on_shared_fleet("convert", async |rig| {
        let text = crate::rig::policy("p", "web", "placement: {clusterAffinity: {clusterNames: [member-1]}}");
        let files = vec![v1::File::text("", text)];
        let answer = rig.client().convert(v1::ConvertRequest { files, namespace: "convert".into() }).await.unwrap();
        let native = answer.into_inner().manifests.concat();
        assert!(rig.try_get("PropagationPolicy/p").await.is_err() && rig.try_get("Placement/p").await.is_err());
        rig.apply(&format!("{native}\n{}", crate::rig::deployment("web", 1))).await;
        rig.ready("Deployment/web").await;
        assert_eq!(rig.spread("web").await, "member-1:1/1");
    });
}
