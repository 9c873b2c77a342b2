//! A team's rules, trying every way out of its Tenant.

use berth_model::{Act, Reason, Rollback, Scope, Verdict};
use serde_json::{Value, json};

use super::{manifests::*, sim::Sim};

fn tenant(name: &str, clusters: &[&str], kinds: &[&str]) -> Value {
    let group = |kind: &str| match kind {
        "Deployment" => "apps",
        "Widget" => "example.org",
        _ => "",
    };
    let kinds: Vec<_> = kinds.iter().map(|kind| json!({"group": group(kind), "kind": kind})).collect();
    let spec = json!({"namespaces": ["shop"], "clusters": [{"names": clusters}], "kinds": kinds});
    json!({"apiVersion": "berth.dev/v1alpha1", "kind": "Tenant", "metadata": {"name": name}, "spec": spec})
}

/// The team may place Deployments on `a` and `b`, and `vault` is not its own.
fn shop() -> Sim {
    let mut sim = Sim::new(&["a", "b", "vault"]);
    sim.put(tenant("team", &["a", "b"], &["Deployment"])).put(deployment("web", 2));
    sim
}

fn everywhere(spec: Value) -> Value {
    placement("p", &[], spec)
}

fn by_admin(kind: &str) -> Value {
    rule("ClusterPlacement", "admin", json!({"select": [{"kind": kind}], "clusters": [{}]}))
}

fn failure(sim: &Sim) -> String {
    sim.web().decision.failure.clone().unwrap().message
}

fn using_config() -> Value {
    deployment("web", 2).mounting(json!({"configMap": {"name": "config"}}))
}

fn config_copies(sim: &Sim) -> usize {
    sim.clusters.keys().filter(|name| sim.copy(name, &config_map("config", "").key()).is_some()).count()
}

#[test]
fn no_selector_weight_fallback_or_overflow_reaches_another_cluster() {
    let vault = json!([{"clusters": [{"names": ["vault"]}]}]);
    for (clusters, spec, spread) in [
        (&[][..], json!({}), "a:2 b:2"),
        (&["vault"], json!({}), ""),
        (&[], weights(&[("a", 1), ("vault", 9)]), "a:2"),
        (&["none"], json!({"fallback": vault}), ""),
        (&["none"], json!({"overflow": vault, "replicas": {"packed": {}}}), ""),
    ] {
        assert_eq!(shop().apply(placement("p", clusters, spec.clone())).restart(1).spread(), spread, "{spec}");
    }
}

#[test]
fn a_failure_reads_the_same_whether_or_not_another_cluster_exists() {
    let mut sim = shop();
    sim.set_tainted("vault", true).apply(placement("p", &["vault"], json!({})));
    let with = failure(&sim);
    assert_eq!(sim.web().decision.reasons.of("vault"), Some(&Reason::OutsideTenant));
    sim.delete(&rule("Cluster", "vault", json!({})));
    assert_eq!(failure(&sim), with);
}

#[test]
fn two_tenants_give_what_both_allow_and_an_admins_placement_is_not_confined() {
    let mut sim = shop();
    sim.put(tenant("other", &["b", "vault"], &["Deployment", "ConfigMap"])).put(config_map("config", "1"));
    sim.put(using_config()).apply(everywhere(json!({})));
    assert_eq!((sim.spread().as_str(), config_copies(&sim)), ("b:2", 0));
    assert!(sim.notice().contains("ConfigMap is left out"), "{}", sim.notice());

    sim.put(by_admin("Deployment")).delete(&everywhere(json!({})));
    assert_eq!((sim.spread().as_str(), config_copies(&sim)), ("a:2 b:2 vault:2", 3));
}

#[test]
fn a_kind_outside_the_list_is_not_placed_and_not_taken_from_an_admin() {
    let (mut sim, config) = (shop(), config_map("config", "1"));
    let grab = everywhere(json!({"select": [{"kind": "ConfigMap"}], "claim": {"priority": 9, "preempt": true}}));
    sim.put(config.clone()).apply(grab);
    let refusal = sim.workloads[&config.key()].decision.failure.clone().unwrap();
    assert_eq!((refusal.message.as_str(), config_copies(&sim)), ("its Tenant does not allow the kind ConfigMap", 0));
    assert_eq!(config_copies(sim.apply(by_admin("ConfigMap"))), 3);
}

#[test]
fn a_definition_never_travels_with_a_tenants_object() {
    let names = json!({"kind": "Widget", "plural": "widgets"});
    let spec =
        json!({"spec": {"group": "example.org", "scope": "Namespaced", "names": names, "versions": [{"name": "v1"}]}});
    let definition = object("apiextensions.k8s.io/v1", "CustomResourceDefinition", "widgets.example.org", spec);
    let (mut sim, widget) = (shop(), object("example.org/v1", "Widget", "w", json!({})));
    sim.put(tenant("team", &["a", "b"], &["Widget"])).put(definition.clone()).put(widget.clone());
    sim.report("b", |state| state.served = std::sync::Arc::new(["example.org/v1/Widget".into()].into()));
    sim.apply(everywhere(json!({"select": [{"kind": "Widget"}], "dependencies": "All"})));
    assert!(sim.copy("a", &widget.key()).is_none() && sim.copy("b", &widget.key()).is_some());
    assert!(sim.copy("b", &definition.key()).is_none());
}

#[test]
fn an_envelope_carries_no_kind_outside_the_list_whoever_places_it() {
    let envelope = rule("Envelope", "wrapped", json!([deployment("inner", 1), config_map("config", "1")]));
    let own = everywhere(json!({"select": [{"kind": "Envelope"}], "unit": "Set"}));
    let mut sim = shop();
    sim.put(envelope).apply(own.clone());
    assert_eq!(sim.workloads[&own.key()].decision.failure.as_ref().unwrap().verdict, Verdict::Blocked);
    assert_eq!(sim.writes(), 0);

    sim.apply(set(&["vault"], json!({})));
    assert_eq!((sim.spread_of(&deployment("inner", 1).key()).as_str(), config_copies(&sim)), ("vault:1", 0));
    assert!(sim.set().decision.notice.as_ref().unwrap().contains("ConfigMap is left out"));
}

#[test]
fn an_override_edits_an_admins_copies_only_within_the_tenant() {
    let edit = json!({"patch": [{"op": "add", "path": "/metadata/annotations", "value": {"by": "team"}}]});
    let mut sim = shop();
    sim.put(config_map("config", "1")).put(using_config()).put(by_admin("Deployment"));
    sim.apply(rule("Override", "o", json!({"rules": [{"edits": [edit]}]})));
    let edited =
        |sim: &Sim, key| ["a", "b", "vault"].map(|on| !sim.field(on, key, "/metadata/annotations/by").is_null());
    let (web, config) = (web(), config_map("config", "").key());
    assert_eq!((edited(&sim, &web), edited(&sim, &config)), ([true, true, false], [false; 3]));
    sim.apply(tenant("team", &["b"], &["Deployment", "ConfigMap"]));
    assert_eq!((edited(&sim, &web), edited(&sim, &config)), ([false, true, false], [false, true, false]));
}

#[test]
fn a_quota_gets_no_part_outside_and_loses_none_by_narrowing() {
    let parts = ["a", "b", "vault"].map(|name| json!({"cluster": name, "hard": {"services": "2"}}));
    let (mut sim, quota) = (shop(), rule("Quota", "q", json!({"clusters": parts})));
    let holders = |sim: &Sim| Vec::from_iter(sim.workloads[&quota.key()].bindings.keys().cloned());
    assert_eq!(holders(sim.apply(quota.clone())), ["a", "b"]);
    let writes = sim.writes();
    assert_eq!(holders(sim.apply(tenant("team", &["a"], &[]))), ["a", "b"]);
    assert_eq!(sim.writes(), writes);
}

#[test]
fn narrowing_moves_a_workload_that_fits_elsewhere() {
    let mut sim = shop();
    let sticky = json!({"replicas": {"weighted": []}, "eligibility": "AtScheduling"});
    assert_eq!(sim.apply(everywhere(sticky)).spread(), "a:1 b:1");
    assert_eq!(sim.apply(tenant("team", &["b"], &["Deployment"])).spread(), "b:2");
}

#[test]
fn a_cluster_joins_and_leaves_a_tenant_by_its_labels() {
    let mut sim = shop();
    let by_label = json!({"spec": {"clusters": [{"names": ["a"]}, {"labels": {"open": "yes"}}]}});
    sim.put(tenant("team", &[], &["Deployment"]).with(by_label)).apply(everywhere(json!({})));
    assert_eq!(sim.apply(rule("Cluster", "b", json!({})).labelled("open", "yes")).spread(), "a:2 b:2");
    assert_eq!(sim.apply(rule("Cluster", "b", json!({}))).spread(), "a:2");
}

#[test]
fn narrowing_with_no_fit_deletes_nothing_and_delivers_no_edit() {
    for (clusters, spec) in [(&["b"][..], json!({})), (&[], json!({"pick": {"min": 2}, "shortfall": "Partial"}))] {
        let mut sim = shop();
        let before = sim.apply(placement("p", clusters, spec)).spread();
        sim.apply(tenant("team", &["a"], &["Deployment"])).apply(deployment("web", 9).with_image("app:2")).restart(2);
        assert_eq!((sim.spread(), sim.image("b")), (before, json!("app:1")));
        assert!(failure(&sim).starts_with("it is on a cluster outside its Tenant"), "{}", failure(&sim));
        assert_eq!(sim.apply(tenant("team", &["a", "b"], &["Deployment"])).image("b"), "app:2");
    }
}

#[test]
fn narrowing_the_kinds_deletes_nothing_and_a_rollback_brings_none_back() {
    let mut sim = shop();
    sim.put(tenant("team", &["a"], &["Deployment", "ConfigMap"])).put(config_map("config", "1"));
    sim.put(using_config()).apply(everywhere(json!({})));
    for kinds in [&[][..], &["Deployment"]] {
        sim.apply(tenant("team", &["a"], kinds));
        assert_eq!((sim.spread().as_str(), config_copies(&sim), sim.verdict()), ("a:2", 1, Some(Verdict::Blocked)));
    }
    sim.apply(deployment("web", 2).with_image("app:2"));
    assert_eq!((config_copies(&sim), sim.verdict()), (0, None));

    let rollback = Rollback { to: 1, from: 2, act: Act { at: sim.now, ..Act::default() } };
    sim.operate(Scope::Workload(web()), |operations| operations.rollback = Some(rollback)).settle();
    assert_eq!((sim.image("a"), config_copies(&sim)), (json!("app:1"), 0));
}

#[test]
fn a_failover_ahead_of_the_stages_brings_no_kind_that_has_been_taken_away() {
    let stages = json!([{"name": "canary", "clusters": [{"names": ["a"]}], "soakSeconds": 3600}, {"name": "rest"}]);
    let spec = json!({"fallback": [{"clusters": [{"names": ["b"]}]}], "rollout": {"stages": stages}});
    let mut sim = shop();
    sim.put(tenant("team", &["a", "b"], &["Deployment", "ConfigMap"])).put(config_map("config", "1"));
    sim.put(using_config()).apply(placement("p", &["a"], spec)).wait(3600);
    sim.put(tenant("team", &["a", "b"], &["Deployment"])).apply(deployment("web", 2).with_image("app:2"));
    sim.set_tainted("a", true).settle();
    assert!(sim.web().decision.targets.contains_key("b"));
    assert!(sim.copy("b", &config_map("config", "").key()).is_none());
    assert_eq!(sim.wait(3600).image("b"), json!("app:2"));
}

#[test]
fn a_workload_whose_kind_has_been_taken_away_still_fails_over_with_what_it_runs() {
    let mut sim = shop();
    sim.put(tenant("team", &["a", "b"], &["Deployment", "ConfigMap"])).put(config_map("config", "1"));
    sim.put(using_config()).apply(placement("p", &["a"], json!({"fallback": [{"clusters": [{"names": ["b"]}]}]})));
    sim.apply(tenant("team", &["a", "b"], &["Deployment"])).set_tainted("a", true).settle();
    assert_eq!((sim.spread().as_str(), config_copies(&sim), sim.verdict()), ("b:2", 1, Some(Verdict::Blocked)));
}

#[test]
fn a_placement_cannot_omit_the_labels_of_its_namespace() {
    let labels = json!({"pod-security.kubernetes.io/enforce": "restricted"});
    let namespace = json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "shop", "labels": labels}});
    let mut sim = shop();
    sim.put(namespace.clone()).apply(everywhere(json!({"omit": [{"kind": "Namespace", "path": "/metadata/labels"}]})));
    assert_eq!(sim.copy("a", &namespace.key()).unwrap().manifest["metadata"]["labels"], labels);
}
