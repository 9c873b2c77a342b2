mod status;

use berth_model::{
    ObjectKey,
    rules::{Edit, Moment, PlacementSpec, Rule, RunStages, RunState, Variable},
};
use proptest::{prelude::*, test_runner::RngSeed};
use serde_json::{Value, json};

use super::{object, refused, rule, yaml};
use crate::{admit::admit_from_hub, check_edit, is_secret, translate};

const CRP: &str = "ClusterResourcePlacement";
const SHOP: &str = "resourceSelectors: [{group: '', version: v1, kind: Namespace, name: shop}]";

fn placement(kind: &str, fields: &str) -> PlacementSpec {
    let Rule::Placement(spec) = rule(kind, &format!("{{{fields}}}")) else { panic!("it is a placement") };
    (*spec).clone()
}

/// The native spelling of one field of a placement of the namespace `shop`.
fn native(fields: &str, field: &str) -> Value {
    json!(placement(CRP, &format!("{SHOP}, {fields}")))[field].take()
}

#[test]
fn a_bare_placement_copies_a_namespace_everywhere_as_kubefleet_does() {
    let expected = "{select: [{apiVersion: v1, kind: Namespace, name: shop, contents: true}], unit: Set, claim: Shared,
        dependencies: None, omit: [{kind: Service, path: /spec/ports/*/nodePort}],
        release: {deleted: Remove, deselected: Remove}, clusters: [{}], requireReady: true, eligibility: AtScheduling,
        pick: {rank: [Spread, Score, Held, NameDesc]}, shortfall: Partial, failover: {onTaint: false}, existing: Adopt,
        rollout: {settleSeconds: 60, untracked: [Ingress, PersistentVolumeClaim, Pod, ReplicaSet]}}";
    assert_eq!(placement(CRP, SHOP), serde_json::from_value(yaml(expected)).unwrap());
}

#[test]
fn a_selector_reaches_only_the_scope_that_kubefleet_gives_it() {
    let selects = |kind, selectors: &str, key: &str, api_version| {
        let spec = placement(kind, &format!("resourceSelectors: [{selectors}]"));
        spec.select.iter().any(|it| it.matches(&key.parse().unwrap(), api_version, &Default::default()))
    };
    let widgets = "{group: x.org, version: v1, kind: Widget}";
    assert!(selects(CRP, widgets, "x.org/Widget//a", "x.org/v1"));
    assert!(!selects(CRP, widgets, "x.org/Widget/shop/a", "x.org/v1"));
    let opened = format!(
        "{{group: '', version: v1, kind: Namespace, name: shop, selectionScope: NamespaceWithResourceSelectors}}, {widgets}"
    );
    assert!(selects(CRP, &opened, "x.org/Widget/shop/a", "x.org/v1"));
    assert!(!selects(CRP, &opened, "x.org/Widget/bank/a", "x.org/v1"));
    let namespaces = "{group: '', version: v1, kind: Namespace}";
    assert!(selects(CRP, namespaces, "/Namespace//shop", "v1"));
    assert!(
        !selects(CRP, namespaces, "/Namespace//default", "v1")
            && !selects(CRP, namespaces, "/Namespace//fleet-a", "v1")
    );
    let scalers = "{group: autoscaling, version: v1, kind: HorizontalPodAutoscaler}";
    assert!(selects("ResourcePlacement", scalers, "autoscaling/HorizontalPodAutoscaler/default/a", "autoscaling/v2"));

    for (kind, selector, field) in [
        (CRP, "group: '', kind: Namespace, name: default", "[0].name"),
        (CRP, "group: '', kind: Namespace, name: fleet-system", "[0].name"),
        (CRP, "group: '', kind: Namespace, name: kube-system", "[0]"),
        (CRP, "group: '', kind: Namespace, name: a, labelSelector: {}", "[0]"),
        (CRP, "group: '', kind: Namespace, selectionScope: NamespaceWithResourceSelectors", "[0].name"),
        (CRP, "group: apps, kind: Deployment", "[0].kind"),
        ("ResourcePlacement", "group: '', kind: Namespace, name: a", "[0].kind"),
    ] {
        let spec = format!("resourceSelectors: [{{version: v1, {selector}}}]");
        refused(kind, &spec, &[&format!("resourceSelectors{field}")]);
    }
}

#[test]
fn policies_become_picks() {
    let fixed = "policy: {placementType: PickFixed, clusterNames: [a, b]}";
    assert_eq!(native(fixed, "clusters"), yaml("[names: [a, b]]"));
    assert_eq!(native(fixed, "tolerations"), yaml("[operator: Exists]"));
    assert_eq!(native(fixed, "pick")["min"], 2);
    assert_eq!(native("policy: {placementType: PickFixed}", "pick")["max"], 0);

    let pick = "policy: {placementType: PickN, numberOfClusters: 2,
        topologySpreadConstraints: [topologyKey: a, {topologyKey: b, maxSkew: 3, whenUnsatisfiable: ScheduleAnyway}],
        affinity: {clusterAffinity: {preferredDuringSchedulingIgnoredDuringExecution: [{weight: 7, preference:
            {propertySorter: {name: resources.kubernetes-fleet.io/total-cpu, sortOrder: Ascending}}}]}}}";
    let expected = "{min: 2, max: 2, spread: [{byLabel: a, maxSkew: 1}, {byLabel: b, maxSkew: 3, soft: true}],
        prefer: [{weight: 7, property: total-cpu, order: Ascending}], rank: [Spread, Score, Held, NameDesc]}";
    assert_eq!(native(pick, "pick"), yaml(expected));
}

#[test]
fn apply_strategies_become_drift_modes() {
    for (strategy, drift) in [
        ("type: ClientSideApply", Value::Null),
        ("type: ServerSideApply", "RepairUnforced".into()),
        ("type: ServerSideApply, serverSideApplyConfig: {force: true}", Value::Null),
        ("whenToApply: IfNotDrifted", "Report".into()),
        ("type: ReportDiff, whenToApply: IfNotDrifted", "Observe".into()),
    ] {
        assert_eq!(native(&format!("strategy: {{applyStrategy: {{{strategy}}}}}"), "drift"), drift, "{strategy}");
    }
    assert_eq!(native("strategy: {rollingUpdate: {maxSurge: 0%}}", "move")["order"], "BreakFirst");
    assert_eq!(native("strategy: {deleteStrategy: {propagationPolicy: Abandon}}", "release")["deleted"], "Orphan");
}

/// Each is refused at this field, by a hub too.
pub const INVALID: [(&str, &str); 7] = [
    ("policy: {clusterNames: [a]}", "policy.clusterNames"),
    ("policy: {placementType: PickN}", "policy.numberOfClusters"),
    ("policy: {topologySpreadConstraints: [topologyKey: a]}", "policy.topologySpreadConstraints"),
    ("policy: {placementType: PickFixed, affinity: {}}", "policy.affinity"),
    ("policy: {placementType: PickFixed, tolerations: [key: a]}", "policy.tolerations"),
    ("statusReportingScope: NamespaceAccessible", "statusReportingScope"),
    ("strategy: {reportBackStrategy: {type: Mirror, destination: WorkAPI}}", "strategy.reportBackStrategy.destination"),
];

/// The fields before and after an edit of a placement, and the field that forbids it, if any does.
pub const EDITS: [(&str, &str, Option<&str>); 6] = [
    ("policy: {}", "policy: {placementType: PickAll, tolerations: [key: a]}", None),
    ("policy: {tolerations: [key: a]}", "policy: {tolerations: [key: b, {key: a, operator: Equal}]}", None),
    ("policy: {tolerations: [key: a]}", "policy: {tolerations: [{key: a, value: b}]}", Some("policy.tolerations")),
    ("policy: {placementType: PickFixed}", "strategy: {}", Some("policy.placementType")),
    ("strategy: {}", "strategy: {type: External}", None),
    ("strategy: {type: External}", "policy: {}", Some("strategy.type")),
];

pub fn of_shop(fields: &str) -> (ObjectKey, Value) {
    object(CRP, yaml(&format!("{{{SHOP}, {fields}}}")))
}

#[test]
fn what_kubefleet_refuses_and_what_berth_lacks_is_refused_by_name() {
    for (fields, field) in INVALID {
        refused(CRP, &format!("{{{SHOP}, {fields}}}"), &[field]);
    }
    refused("ClusterResourcePlacementDisruptionBudget", "{minAvailable: 1, maxUnavailable: 1}", &["minAvailable"]);
    let member = ObjectKey::new("cluster.kubernetes-fleet.io", "MemberCluster", "", "a");
    assert!(translate(&member, &json!({})).unwrap_err()[0].cause.contains("berth cluster join"));
}

#[test]
fn some_edits_are_refused() {
    for (old, new, field) in EDITS {
        let ((key, old), (_, new)) = (of_shop(old), of_shop(new));
        let found = check_edit(&key, &old, &new).err().map(|faults| faults[0].field.clone());
        assert_eq!(found, field.map(|field| format!("spec.{field}")), "{new}");
    }
    let run = |state| object("StagedUpdateRun", json!({"state": state}));
    let allowed = |old, new| check_edit(&run(old).0, &run(old).1, &run(new).1).is_ok();
    assert!(allowed(None, Some("Run")) && allowed(Some("Stop"), Some("Run")));
    assert!(!allowed(None, Some("Stop")) && !allowed(Some("Run"), None));
}

#[test]
fn changing_the_version_alone_is_no_edit() {
    let (_, beta) = of_shop("policy: {}");
    let mut stable = beta.clone();
    stable["apiVersion"] = "placement.kubernetes-fleet.io/v1".into();
    assert_eq!(admit_from_hub(stable.clone()).unwrap(), admit_from_hub(beta).unwrap());
    stable["apiVersion"] = "placement.kubernetes-fleet.io/v2".into();
    assert_eq!(admit_from_hub(stable).unwrap_err().faults[0].field, "apiVersion");
}

fn override_of(rules: Value) -> Result<Option<Rule>, Vec<berth_model::Fault>> {
    let selector = yaml("{group: '', version: v1, kind: ConfigMap, name: conf}");
    let (key, manifest) =
        object("ResourceOverride", json!({"resourceSelectors": [selector], "policy": {"overrideRules": rules}}));
    translate(&key, &manifest)
}

#[test]
fn an_override_rule_without_a_cluster_selector_matches_no_cluster() {
    let rules = "[overrideType: Delete, {overrideType: Delete, clusterSelector: {clusterSelectorTerms: []}}]";
    let Ok(Some(Rule::Override(spec))) = override_of(yaml(rules)) else { panic!("it is valid") };
    assert_eq!(json!(spec.rules), yaml("[edits: [drop: {}]]"));
    for path in ["/status/a", "/metadata/name", "/metadata/finalizers", "/kind", "data"] {
        let faults = override_of(json!([{"jsonPatchOverrides": [{"op": "remove", "path": path}]}])).unwrap_err();
        assert_eq!(faults.len(), 1, "{path}: {faults:?}");
    }
}

#[test]
fn an_overrides_selector_of_the_other_scope_matches_nothing() {
    let spec = |selectors| {
        let namespace = "{group: '', version: v1, kind: Namespace, name: default}";
        format!("{{resourceSelectors: [{namespace}, {selectors}], policy: {{overrideRules: [overrideType: Delete]}}}}")
    };
    let Rule::Override(both) = rule("ResourceOverride", &spec("{group: '', version: v1, kind: Secret, name: a}"))
    else {
        panic!("it is an override")
    };
    assert_eq!(json!(both.select), yaml("[{apiVersion: v1, kind: Secret, name: a}]"));
    refused("ResourceOverride", &spec(""), &["spec"]);
}

#[test]
fn kubefleets_variables_are_expanded_and_all_other_text_stays() {
    const NAME: &str = "${MEMBER-CLUSTER-NAME}";
    const LABEL: &str = "${MEMBER-CLUSTER-LABEL-KEY-x.org/tier}";
    let pieces = prop::sample::select(vec![NAME, LABEL, "${cluster.name}", "${", "$", "{", "}", "é"]);
    let config = ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() };
    proptest!(config, |(pieces in prop::collection::vec(pieces, 0..6))| {
        let text = pieces.concat();
        let patch = json!([{"op": "add", "path": "/data", "value": {"a": text}}]);
        match override_of(json!([{"clusterSelector": {"clusterSelectorTerms": []}, "jsonPatchOverrides": patch}])) {
            Ok(Some(Rule::Override(spec))) => {
                let value = |it: Variable| (it == Variable::Name).then_some("a").or((it == Variable::Label("x.org/tier")).then_some("b"));
                let edit = &spec.rules[0].edits[0];
                let Edit::Patch(patch) = (if spec.variables { edit.expanded(value).unwrap() } else { edit.clone() }) else {
                    panic!("it is a patch")
                };
                prop_assert_eq!(&patch[0].value["a"], &text.replace(NAME, "a").replace(LABEL, "b"));
            }
            _ => prop_assert!(text.contains("$${MEMBER"), "it was refused"),
        }
    });
}

#[test]
fn an_envelopes_contents_are_admitted_and_kept_secret() {
    let secret = "{apiVersion: v1, kind: Secret, metadata: {name: a}, stringData: {key: hush}}";
    let Rule::Envelope(objects) = rule("ResourceEnvelope", &format!("a: {secret}")) else {
        panic!("it is an envelope")
    };
    assert_eq!(objects[0].key, ObjectKey::new("", "Secret", "default", "a"));
    assert_eq!(objects[0].manifest["data"]["key"], "aHVzaA==");
    assert!(is_secret(&object("ResourceEnvelope", json!({})).0));

    refused("ResourceEnvelope", &format!("{{a: {secret}, b: {secret}}}"), &[r#"data["b"]"#]);
    refused("ClusterResourceEnvelope", &format!("a: {secret}"), &[r#"data["a"].kind"#]);
    for (inner, field) in [
        ("apiVersion: v1, kind: ConfigMap, metadata: {name: a, namespace: bank}", ".metadata.namespace"),
        ("apiVersion: v1, kind: ConfigMap, metadata: {name: a}, dta: {}", ".dta"),
        ("apiVersion: v1, kind: Namespace, metadata: {name: a}", ".kind"),
        ("apiVersion: berth.dev/v1alpha1, kind: Placement, metadata: {name: a}", ""),
    ] {
        refused("ResourceEnvelope", &format!("a: {{{inner}}}"), &[&format!(r#"data["a"]{field}"#)]);
    }
}

#[test]
fn a_run_names_its_placement_strategy_and_revision() {
    let spec = "{placementName: web, stagedRolloutStrategyName: slow, resourceSnapshotIndex: '0'}";
    let Rule::Run(run) = rule("StagedUpdateRun", spec) else { panic!("it is a run") };
    let key = |kind, name| ObjectKey::new("placement.kubernetes-fleet.io", kind, "default", name);
    assert_eq!(
        (&run.placement, run.revision, run.state),
        (&key("ResourcePlacement", "web"), Some(1), RunState::Initialize)
    );
    assert_eq!(run.stages, RunStages::Of(key("StagedUpdateStrategy", "slow")));

    let stages = "stages: [{name: a, labelSelector: {}, beforeStageTasks: [type: Approval]},
        {name: b, afterStageTasks: [{type: TimedWait, waitTime: 1m0.5s}, type: Approval]}]";
    let Rule::Strategy(stages) = rule("StagedUpdateStrategy", &format!("{{{stages}}}")) else {
        panic!("it has stages")
    };
    let expected = "[{name: a, clusters: [{}], approveBefore: true}, {name: b, clusters: [], soakSeconds: 61, approveAfter: true}]";
    assert_eq!(json!(*stages), yaml(expected));
    refused(
        "StagedUpdateStrategy",
        "stages: [{name: a, maxConcurrency: 0}, {name: a, afterStageTasks: [type: TimedWait]}]",
        &["stages[0].maxConcurrency", "stages[1].name", "stages[1].afterStageTasks[0].waitTime"],
    );
}

#[test]
fn an_approval_counts_only_at_its_requests_generation() {
    let approves = |condition: &str| {
        let (_, mut request) = object("ClusterApprovalRequest", yaml("{parentStageRollout: run, targetStage: a}"));
        request["metadata"] = json!({"name": "run-before-a", "generation": 1});
        request["status"] = json!({"conditions": [yaml(condition), {"type": "ApprovalAccepted", "status": "True"}]});
        let admitted = admit_from_hub(request).unwrap();
        assert_eq!(admit_from_hub(admitted.manifest.clone()).unwrap(), admitted);
        let Ok(Some(Rule::Approval(approval))) = translate(&admitted.key, &admitted.manifest) else {
            panic!("it is valid")
        };
        assert_eq!((approval.moment, &*approval.run.kind), (Moment::Before, "ClusterStagedUpdateRun"));
        approval.approved
    };
    assert!(approves("{type: Approved, status: 'True', observedGeneration: 1}"));
    assert!(!approves("{type: Approved, status: 'True'}"));
    assert!(!approves("{type: Approved, status: 'False', observedGeneration: 1}"));
}
