//! Namespaces and other sets, placed as one.

use std::collections::BTreeMap;

use berth_model::{ObjectKey, Role, Verdict, rules::DriftMode};
use proptest::{prelude::*, sample::select, test_runner::RngSeed};
use serde_json::{Value, json};

use super::{manifests::*, sim::Sim};

fn namespace(name: &str) -> Value {
    object("v1", "Namespace", name, json!({}))
}

fn envelope(objects: &[Value]) -> Value {
    rule("Envelope", "wrapped", json!(objects))
}

fn shop(clusters: &[&str]) -> Sim {
    let mut sim = Sim::new(clusters);
    sim.put(namespace("shop")).put(deployment("web", 2)).put(config_map("config", "1"));
    sim
}

fn held(sim: &Sim, cluster: &str) -> String {
    let copies = sim.clusters[cluster].copies.iter();
    let mut names: Vec<_> =
        copies.map(|(key, it)| format!("{}{}", key.name, if it.orphaned { "?" } else { "" })).collect();
    names.sort();
    names.join(" ")
}

fn value(sim: &Sim, cluster: &str, name: &str) -> Value {
    sim.field(cluster, &config_map(name, "").key(), "/data/value")
}

fn labelled_maps(release: &str) -> Value {
    let select = json!([{"kind": "ConfigMap", "labels": {"in": "yes"}}]);
    set(&["a"], json!({"select": select, "release": {"deselected": release}}))
}

fn signing(select: Value, more: Value) -> Value {
    let edit = json!({"patch": [{"op": "add", "path": "/metadata/annotations", "value": {"on": "${cluster.name}"}}]});
    rule(
        "ClusterOverride",
        "sign",
        json!({"select": [select], "variables": true, "rules": [{"edits": [edit]}]}).with(more),
    )
}

#[test]
fn a_namespace_brings_its_contents_later_ones_too_and_takes_them_away() {
    let mut sim = shop(&["a", "b"]);
    sim.apply(set(&["a"], json!({}))).apply(config_map("late", "1")).restart(0);
    assert_eq!(
        (held(&sim, "a"), held(&sim, "b"), sim.spread()),
        ("config late shop web".into(), "".into(), "a:2".into())
    );
    assert_eq!((sim.workloads.len(), sim.set().members.len(), sim.set().bindings["a"].replicas), (1, 4, None));
    assert_eq!(held(sim.delete(&config_map("late", "1")), "a"), "config shop web");

    sim.remove(&set(&[], json!({}))).schedule();
    let removals = sim.set().bindings["a"].removals.clone();
    assert_eq!(removals.last().unwrap().key, ObjectKey::of_namespace("shop"));
    assert_eq!((held(sim.settle(), "a"), sim.workloads.len()), ("".into(), 0));
}

#[test]
fn a_namespace_is_selected_by_its_labels_as_they_change() {
    let mut sim = shop(&["a"]);
    sim.apply(set(&["a"], json!({"select": [{"kind": "Namespace", "labels": {"team": "x"}, "contents": true}]})));
    assert_eq!((held(&sim, "a"), sim.set().decision.targets.len(), sim.set().bindings.len()), ("".into(), 1, 0));
    assert_eq!(held(sim.apply(namespace("shop").labelled("team", "x")), "a"), "config shop web");
    assert_eq!(held(sim.apply(config_map("late", "1")), "a"), "config late shop web");
    assert_eq!(held(sim.apply(namespace("shop")), "a"), "");
}

#[test]
fn contents_skip_what_each_cluster_makes_for_itself() {
    let core = |kind, name, fields| object("v1", kind, name, fields);
    let slice = object("discovery.k8s.io/v1", "EndpointSlice", "slice", json!({}));
    let mut sim = shop(&["a"]);
    sim.put(core("Pod", "pod", json!({}))).put(core("ServiceAccount", "default", json!({})));
    sim.put(core("Secret", "token", json!({"type": "kubernetes.io/service-account-token"})));
    sim.put(object("apps/v1", "ReplicaSet", "web-1", json!({})).labelled("pod-template-hash", "1"));
    sim.put(slice.labelled("endpointslice.kubernetes.io/managed-by", "controller"));
    sim.put(config_map("kube-root-ca.crt", "1")).put(core("Endpoints", "db", json!({}))).apply(set(&["a"], json!({})));
    assert_eq!(held(&sim, "a"), "config db shop web");
    sim.apply(core("Service", "db", json!({})));
    assert_eq!(held(&sim, "a"), "config db shop web");
    assert!(sim.copy("a", &core("Endpoints", "db", json!({})).key()).is_none());
}

#[test]
fn selected_objects_bring_dependencies_and_a_namespace_that_is_only_ensured() {
    let service = object("v1", "Service", "front", json!({"spec": {"selector": {"app": "web"}}}));
    let chosen = |more| set(&["a"], json!({"select": [{"kind": "Deployment"}], "dependencies": "All"}).with(more));
    let mut sim = shop(&["a"]);
    sim.put(deployment("web", 2).mounting(json!({"configMap": {"name": "later"}}))).apply(chosen(json!({})));
    assert_eq!(held(sim.apply(config_map("later", "1")).apply(service), "a"), "front later shop web");
    assert_eq!(sim.set().members.keys().collect::<Vec<_>>(), [&web()]);
    assert_eq!(held(sim.delete(&chosen(json!({}))), "a"), "shop");

    sim.cluster("a").copies.clear();
    assert_eq!(held(sim.apply(chosen(json!({"namespace": "Require", "dependencies": "None"}))), "a"), "web");
}

#[test]
fn items_carry_the_placements_policy_and_omit_reaches_every_element() {
    let ports = json!([{"port": 80, "nodePort": 30080}, {"port": 443, "nodePort": 30443}]);
    let service = object("v1", "Service", "front", json!({"spec": {"ports": ports}}));
    let omit = json!([{"kind": "Service", "path": "/spec/ports/*/nodePort"}]);
    let mut sim = shop(&["a"]);
    sim.put(service.clone());
    sim.apply(set(
        &["a"],
        json!({"omit": omit, "drift": "Report", "coOwn": true, "rollout": {"untracked": ["Service"]}}),
    ));
    assert_eq!(sim.field("a", &service.key(), "/spec/ports"), json!([{"port": 80}, {"port": 443}]));
    let workload = sim.set();
    for item in workload.items(workload.bindings["a"].rendering) {
        assert_eq!(item.role, Role::Shared(-sim.now.as_microsecond()));
        assert_eq!((item.policy.drift, item.policy.co_own), (DriftMode::Report, true));
        assert_eq!(item.policy.untracked, item.key == service.key());
    }
}

#[test]
fn an_envelope_is_unwrapped_and_overrides_see_inside() {
    let secret = object("v1", "Secret", "key", json!({"data": {"key": "czNjcjN0"}}));
    let mut sim = shop(&["a"]);
    sim.put(envelope(&[config_map("inner", "1"), secret])).apply(set(&["a"], json!({})));
    assert_eq!(held(&sim, "a"), "config inner key shop web");
    assert!(sim.set().members.contains_key(&envelope(&[]).key()));
    let leaks = |(hash, body): (_, &berth_model::Content)| {
        body.parse::<Value>().unwrap()["kind"] == "Secret" && !sim.bodies.secret.contains(hash)
    };
    assert!(!sim.bodies.stored.iter().any(leaks));

    sim.apply(signing(json!({"kind": "ConfigMap", "name": "inner"}), json!({}))).restart(1);
    assert_eq!(sim.field("a", &config_map("inner", "").key(), "/metadata/annotations/on"), "a");
    sim.apply(envelope(&[config_map("inner", "2")]));
    assert_eq!((held(&sim, "a"), value(&sim, "a", "inner")), ("config inner shop web".into(), json!("2")));
}

#[test]
fn an_object_given_twice_blocks_the_set_and_both_are_named() {
    let mut sim = shop(&["a"]);
    sim.apply(set(&["a"], json!({}))).apply(envelope(&[config_map("config", "2")]));
    let failure = sim.set().decision.failure.clone().unwrap();
    assert_eq!(failure.message, "ConfigMap shop/config is given twice: by itself and in Envelope shop/wrapped");
    assert_eq!((failure.verdict, value(&sim, "a", "config")), (Verdict::Blocked, json!("1")));
    sim.delete(&config_map("config", "1"));
    assert_eq!((&sim.set().decision.failure, value(&sim, "a", "config")), (&None, json!("2")));
}

#[test]
fn an_override_covers_a_namespaces_contents_for_one_placement() {
    let contents = json!({"kind": "Namespace", "labels": {"signed": "yes"}, "contents": true});
    let signature = |sim: &Sim, cluster| sim.field(cluster, &web(), "/metadata/annotations/on");
    let mut sim = shop(&["a", "b"]);
    sim.put(signing(contents.clone(), json!({"placement": "all"}))).apply(set(&[], json!({})));
    assert_eq!(signature(&sim, "a"), Value::Null);
    sim.apply(namespace("shop").labelled("signed", "yes"));
    assert_eq!((signature(&sim, "a"), signature(&sim, "b")), (json!("a"), json!("b")));
    assert_eq!(sim.set().decision.targets["b"].overrides[0].name, "sign");
    for other in [json!({"placement": "another"}), json!({"placement": "all", "placementScope": "Namespaced"})] {
        assert_eq!(signature(sim.apply(signing(contents.clone(), other)), "a"), Value::Null);
        assert_eq!(sim.set().decision.targets["a"].overrides, []);
    }
}

#[test]
fn an_override_drops_one_member_on_one_cluster() {
    let rules = json!([{"clusters": [{"names": ["b"]}], "edits": [{"drop": {}}]}]);
    let dropping = rule("Override", "less", json!({"select": [{"kind": "Deployment"}], "rules": rules}));
    let mut sim = shop(&["a", "b"]);
    sim.apply(set(&[], json!({}))).apply(dropping.clone()).apply(config_map("config", "2"));
    assert_eq!((held(&sim, "a"), held(&sim, "b")), ("config shop web".into(), "config shop".into()));
    assert_eq!(sim.delete(&dropping).spread(), "a:2 b:2");
}

#[test]
fn a_deselected_member_is_released_as_the_placement_says() {
    for (release, left, deleted) in
        [("Keep", "config shop", "shop"), ("Remove", "shop", "shop"), ("Orphan", "config? shop", "config? shop")]
    {
        let mut sim = shop(&["a"]);
        sim.put(config_map("config", "1").labelled("in", "yes")).apply(labelled_maps(release));
        sim.apply(config_map("config", "2")).apply(config_map("config", "3")).restart(0);
        assert_eq!((held(&sim, "a").as_str(), sim.set().members.len()), (left, 0), "{release}");
        assert_eq!(value(&sim, "a", "config"), if release == "Remove" { Value::Null } else { json!("1") });
        assert_eq!(held(sim.delete(&config_map("config", "")), "a"), deleted, "{release}");
    }
}

#[test]
fn a_set_whose_placement_is_deleted_is_orphaned_or_kept_until_its_objects_go() {
    let releasing = |mode| set(&["a"], json!({"release": {"deleted": mode}}));
    let mut sim = shop(&["a"]);
    sim.apply(releasing("Orphan")).delete(&releasing("Orphan"));
    assert_eq!((held(&sim, "a"), sim.workloads.len()), ("config? shop? web?".into(), 0));

    sim.apply(releasing("Keep")).delete(&releasing("Keep")).apply(config_map("config", "2")).restart(0);
    assert_eq!((held(&sim, "a"), value(&sim, "a", "config")), ("config shop web".into(), json!("1")));
    assert_eq!(value(sim.apply(releasing("Keep")), "a", "config"), "2");
    assert_eq!(held(sim.delete(&releasing("Keep")).delete(&deployment("web", 2)), "a"), "config shop");
    sim.delete(&config_map("config", "")).delete(&namespace("shop"));
    assert_eq!((held(&sim, "a"), sim.workloads.len()), ("".into(), 0));
}

#[test]
fn an_object_goes_to_the_union_of_its_placements_and_a_set_inherits_what_was_kept() {
    let mut sim = shop(&["a", "b"]);
    sim.put(placement("p", &["a"], json!({}))).apply(set(&["b"], json!({})));
    assert_eq!(sim.spread(), "a:2 b:2");
    sim.delete(&set(&[], json!({}))).delete(&placement("p", &[], json!({}))).set_stalled("b", true);
    assert_eq!(sim.spread(), "a:2");
    sim.apply(set(&["b"], json!({}))).restart(0);
    assert_eq!(sim.set_stalled("b", false).settle().spread(), "b:2");
    assert!(!sim.workloads.contains_key(&web()));
}

#[test]
fn a_claim_in_a_set_pins_it_and_is_deleted_only_by_itself() {
    for data in [claim("data"), envelope(&[claim("data")])] {
        let one = |clusters| set(clusters, json!({"pick": {"max": 1}}));
        let mut sim = shop(&["a", "b"]);
        sim.put(data.clone()).apply(one(&["a", "b"]));
        assert_eq!(sim.set_tainted("a", true).settle().spread(), "a:2");
        sim.set_tainted("a", false).apply(one(&["b"]));
        assert_eq!((held(&sim, "a"), held(&sim, "b")), ("data".into(), "config data shop web".into()));
        assert_eq!(held(sim.delete(&data), "b"), "config shop web");
        assert_eq!(held(&sim, "a"), "");
    }
}

#[test]
fn a_set_counts_toward_its_namespaces_quota() {
    let quota = |cpus: u32| rule("Quota", "cap", json!({"hard": {"cpu": cpus}}));
    let verdict = |sim: &Sim| sim.set().decision.failure.as_ref().map(|failure| failure.verdict);
    let mut sim = shop(&["a", "b"]);
    sim.put(quota(5)).apply(set(&[], json!({}))).apply(deployment("web", 3));
    assert_eq!((sim.spread(), verdict(&sim)), ("a:2 b:2".into(), Some(Verdict::QuotaExceeded)));
    assert_eq!((sim.apply(quota(6)).spread(), verdict(&sim)), ("a:3 b:3".into(), None));
    sim.put(placement("p", &["a"], json!({})));
    assert_eq!(sim.settle().verdict(), Some(Verdict::QuotaExceeded));
}

#[test]
fn protection_outlasts_the_deletion_of_its_object() {
    for (label, value) in
        [("berth.dev/protected", "true"), ("resourcetemplate.karmada.io/deletion-protected", "Always")]
    {
        let mut sim = shop(&["a"]);
        sim.put(placement("p", &[], json!({}))).apply(set(&[], json!({})));
        assert!(!sim.set().subject.protected);
        let workload = sim.apply(deployment("web", 2).labelled(label, value)).set();
        let items = workload.items(workload.bindings["a"].rendering).iter();
        assert_eq!(items.filter(|item| item.protected).map(|item| &item.key).collect::<Vec<_>>(), [&web()]);
        assert!(workload.subject.protected && sim.remove(&deployment("web", 2)).schedule().web().subject.protected);
    }
}

#[test]
fn an_edit_in_a_large_namespace_renders_one_object_and_an_edit_of_the_rollout_none() {
    let mut sim = shop(&["a", "b"]);
    sim.put(signing(json!({"kind": "Namespace", "name": "shop", "contents": true}), json!({})));
    for index in 0..200 {
        sim.put(config_map(&format!("map-{index}"), "1"));
    }
    sim.apply(set(&[], json!({}))).restart(0).bodies.reads.take();
    // The list of the revision before is read for the history and for rendering.
    assert_eq!(sim.apply(config_map("map-7", "2")).bodies.reads.take(), 3);
    assert_eq!((value(&sim, "a", "map-7"), value(&sim, "b", "map-7")), (json!("2"), json!("2")));
    assert_eq!(sim.field("b", &web(), "/metadata/annotations/on"), "b");

    let before = sim.set();
    let after = sim.apply(set(&[], json!({"rollout": {"mode": "Rolling", "maxUnavailable": 2}}))).set();
    assert_eq!((sim.bodies.reads.get(), after.claim.generation), (0, 2));
    assert_eq!(
        (&after.decision, &after.bindings, &after.history),
        (&before.decision, &before.bindings, &before.history)
    );
    assert_eq!((after.memory.placed, after.memory.rendered), (before.memory.placed, before.memory.rendered));
}

#[test]
fn among_many_sets_an_edit_marks_only_its_own() {
    let name = |index: usize| format!("team-{index}");
    let own = |index| {
        let select = json!({"select": [{"kind": "Namespace", "name": name(index), "contents": true}]});
        set(&["a"], select).with(json!({"metadata": {"name": name(index)}}))
    };
    let inside = |index| config_map("config", "1").with(json!({"metadata": {"namespace": name(index)}}));
    let mut sim = Sim::new(&["a"]);
    for index in 0..300 {
        sim.put(own(index)).put(namespace(&name(index))).put(inside(index));
    }
    assert_eq!(sim.schedule().workloads.len(), 300);
    sim.put(own(5)).put(namespace(&name(6))).put(inside(7));
    assert_eq!(Vec::from_iter(sim.affected.iter().map(|id| &id.name)), ["team-5", "team-6", "team-7"]);
}

/// Versions of the objects and rules that bear on the set of `shop`.
fn versions() -> Vec<Value> {
    let contents = json!({"kind": "Namespace", "labels": {"signed": "yes"}, "contents": true});
    let on_gold = |edit| json!({"select": [{"kind": "ConfigMap"}], "rules": [{"clusters": [{"labels": {"tier": "gold"}}], "edits": [edit]}]});
    let mut all = vec![
        namespace("shop"),
        namespace("shop").labelled("signed", "yes"),
        signing(contents, json!({})),
        signing(json!({"kind": "ConfigMap", "labels": {"in": "yes"}}), json!({})),
        rule("Override", "gold", on_gold(json!({"drop": {}}))),
        rule("Override", "gold", on_gold(json!({"labels": {"op": "add", "values": {"gold": "yes"}}}))),
        set(&[], json!({})),
        set(&["a", "b"], json!({"omit": [{"kind": "ConfigMap", "path": "/data/value"}]})),
        set(
            &["b", "c"],
            json!({"select": [{"kind": "Deployment"}, {"kind": "ConfigMap", "labels": {"in": "yes"}}], "dependencies": "All"}),
        ),
    ];
    for (cluster, value) in [("a", "1"), ("b", "2")] {
        all.extend([
            config_map("one", value),
            config_map("two", value).labelled("in", "yes"),
            config_map("two", value),
        ]);
        all.push(envelope(&[config_map("inner", value), config_map(&format!("only-{value}"), "1")]));
        all.push(deployment("web", value.parse().unwrap()).mounting(json!({"configMap": {"name": "one"}})));
        all.extend(["gold", "tin"].map(|tier| rule("Cluster", cluster, json!({})).labelled("tier", tier)));
    }
    all
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 64, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn a_set_edited_bit_by_bit_ends_as_one_made_at_once(edits in prop::collection::vec((select(versions()), 0..8u32), 1..40)) {
        let (mut sim, mut fresh) = (Sim::new(&["a", "b", "c"]), Sim::new(&["a", "b", "c"]));
        for (manifest, die) in [(set(&[], json!({})), 7)].into_iter().chain(edits) {
            for sim in [&mut sim, &mut fresh] {
                if die == 0 && manifest["kind"] != "Cluster" { sim.remove(&manifest) } else { sim.put(manifest.clone()) };
            }
            match die {
                1 => sim.restart(die),
                2 => &mut sim,
                _ => sim.settle(),
            };
        }
        let copies = |sim: &mut Sim| {
            let all = sim.settle().clusters.iter().flat_map(|(name, it)| it.copies.iter().map(move |copy| (name, copy)));
            let placed = all.filter(|(_, (key, _))| key.kind != "Namespace");
            placed.map(|(name, (key, copy))| ((name.clone(), key.clone()), copy.manifest.clone())).collect::<BTreeMap<_, _>>()
        };
        prop_assert_eq!(copies(&mut sim), copies(&mut fresh));
    }
}
