use std::sync::Arc;

use berth_model::{Condition, Failure, ObjectKey, Target, Truth, Verdict, Version, Workload, rules::Rule};
use jiff::Timestamp;
use serde_json::{Value, json};

use super::{object, refused, rule, yaml};
use crate::{Detail, RuleStatus, companions, project, project_namespace, records_companions, translate};

const PLACEMENT: &str = "Placement.scheduling.kcp.io";
const TARGETS: &str = "{group: workload.kcp.io, version: v1alpha1, resource: synctargets}";

fn at(second: i64) -> Timestamp {
    Timestamp::from_second(second).unwrap()
}

fn known<'a>(manifest: &'a Value, detail: Detail<'a>) -> RuleStatus<'a> {
    RuleStatus { generation: 1, conditions: &[], detail, manifest, previous: None, now: at(0) }
}

/// A set of one namespace. Its decision has failed unless it has a cluster.
fn set(location: &str, cluster: Option<&str>) -> Workload {
    let mut workload = Workload::default();
    workload.decision.group = location.into();
    workload.decision.targets.extend(cluster.map(|name| (name.into(), Target::default())));
    workload.decision.failure =
        cluster.is_none().then(|| Failure { verdict: Verdict::NoClusterFit, message: "why".into() });
    workload.members = Arc::new([(ObjectKey::of_namespace("shop"), Version::default())].into());
    workload
}

#[test]
fn a_placement_is_a_shared_set_on_one_cluster_of_one_pool_in_either_spelling() {
    let spec =
        format!("{{locationResource: {TARGETS}, locationSelectors: [matchLabels: {{a: b}}], namespaceSelector: {{}}}}");
    let expected = "{select: [{apiVersion: v1, kind: Namespace, labels: {}, contents: true}], unit: Set, claim: Shared,
        dependencies: None, release: {deleted: Remove, deselected: Remove}, clusters: [{}], pools: [matchLabels: {a: b}],
        requireReady: true, pick: {max: 1, rank: [Held, Hash]}, rollout: {mode: AtOnce}, existing: Adopt, coOwn: true}";
    for kind in [PLACEMENT, "Placement.scheduling.kcp.dev"] {
        let Rule::Placement(placement) = rule(kind, &spec) else { panic!() };
        assert_eq!(json!(placement), yaml(expected));
    }
}

#[test]
fn absent_selectors_match_nothing() {
    let Rule::Placement(placement) = rule(PLACEMENT, &format!("locationResource: {TARGETS}")) else { panic!() };
    assert!(placement.select.is_empty() && placement.pools == Some(Vec::new()));
    let Rule::Pool(pool) = rule("Location", &format!("resource: {TARGETS}")) else { panic!() };
    assert_eq!(pool.clusters, None);
}

#[test]
fn a_sync_target_decorates_the_cluster_of_its_name() {
    let (key, mut manifest) = object("SyncTarget", yaml("{unschedulable: true, evictAfter: '1970-01-01T00:00:09Z'}"));
    manifest["metadata"]["labels"] = json!({"tier": "gold"});
    let Ok(Some(Rule::Membership(it))) = translate(&key, &manifest) else { panic!() };
    assert_eq!(
        (&*it.cluster, &*it.labels["tier"], it.unschedulable, it.evict_after),
        ("it", "gold", true, Some(at(9)))
    );
}

#[test]
fn what_is_invalid_or_not_provided_is_refused_at_its_field() {
    refused(
        PLACEMENT,
        "{locationResource: {group: apps, version: v1, resource: pods}, locationWorkspace: 'root:',
          namespaceSelector: {matchExpressions: [{key: a, operator: Gt, values: ['1']}]}}",
        &[
            "locationResource.group",
            "locationResource.version",
            "locationResource.resource",
            "locationWorkspace",
            "namespaceSelector.matchExpressions[0].operator",
        ],
    );
    refused("Location", "resource: {version: v1alpha1, resource: nodes}", &["resource.resource"]);
    refused("SyncTarget", "evictAfter: soon", &["evictAfter"]);
    refused("APIBinding", "reference: {}", &["reference"]);
}

#[test]
fn a_placements_phase_follows_its_location_and_its_namespaces() {
    let (key, manifest) = object(PLACEMENT, json!({"locationWorkspace": "root:compute"}));
    let status = |workload| project(&key, &known(&manifest, Detail::Set { workload: Some(workload), clusters: &[] }));
    let words = |it: Value| json!([it["phase"], it["conditions"][0]["reason"], it["conditions"][1]["reason"]]);
    let (lost, empty, placed) = (set("", None), set("eu", None), set("eu", Some("a")));
    let idle = Workload { members: Arc::default(), ..placed.clone() };
    assert_eq!(words(status(&lost)), json!(["Pending", "LocationNoMatch", "ScheduleLocationNotFound"]));
    assert_eq!(words(status(&empty)), json!(["Bound", "", "NoValidTarget"]));
    assert_eq!(words(status(&idle)), json!(["Unbound", "", ""]));
    assert_eq!(status(&placed)["selectedLocation"], json!({"path": "root:compute", "locationName": "eu"}));
}

#[test]
fn a_namespace_has_its_condition_from_the_first_placement_on() {
    let (kcp, native) = (object(PLACEMENT, json!({})).0, object("ClusterPlacement", json!({})).0);
    let (placed, empty) = (set("eu", Some("a")), set("eu", None));
    assert_eq!(project_namespace(&[(&native, Some(&placed))], None, at(0)), None);

    let first = project_namespace(&[(&kcp, Some(&empty)), (&kcp, Some(&placed))], None, at(1)).unwrap();
    assert_eq!(first["conditions"][0]["status"], "True");
    let second = project_namespace(&[(&kcp, Some(&empty))], Some(&first), at(2)).unwrap();
    assert_eq!(second["conditions"][0]["message"], "No available sync targets");
    let expected = "conditions: [{type: NamespaceScheduled, status: 'False', reason: Unschedulable,
        message: No available placements, lastTransitionTime: '1970-01-01T00:00:02Z'}]";
    assert_eq!(project_namespace(&[], Some(&second), at(3)), Some(yaml(expected)));
}

#[test]
fn only_an_accepted_binding_of_kubernetes_brings_the_default_placement() {
    for (kind, reference, group) in [
        ("APIBinding.apis.kcp.dev", "workspace: {path: 'root:compute', exportName: kubernetes}", "scheduling.kcp.dev"),
        ("APIBinding.apis.kcp.io", "export: {name: kubernetes}", "scheduling.kcp.io"),
    ] {
        let (key, mut manifest) = object(kind, json!({"reference": yaml(reference)}));
        let status = known(&manifest, Detail::None);
        let [placement] = &companions(&key, &status)[..] else { panic!() };
        assert!(translate(&ObjectKey::new(group, "Placement", "", "default"), placement).is_ok());
        assert!(records_companions(&key, &project(&key, &status)));

        let conditions = &[Condition { kind: "Accepted".into(), status: Truth::False, ..Condition::default() }];
        let invalid = RuleStatus { conditions, ..status };
        assert!(companions(&key, &invalid).is_empty() && !records_companions(&key, &project(&key, &invalid)));

        manifest["metadata"]["annotations"] = json!({"workload.kcp.io/skip-default-object-creation": "true"});
        assert!(companions(&key, &known(&manifest, Detail::None)).is_empty());
    }
    let (key, manifest) = object("APIBinding", yaml("reference: {export: {name: widgets}}"));
    assert!(companions(&key, &known(&manifest, Detail::None)).is_empty());
}
