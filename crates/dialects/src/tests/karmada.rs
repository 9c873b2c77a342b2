use berth_model::rules::Rule;
use serde_json::{Value, json};

use super::{refused, rule, samples, yaml};
use crate::translate;

fn policy(fields: &str) -> String {
    format!("{{resourceSelectors: [{{apiVersion: apps/v1, kind: Deployment}}], {fields}}}")
}

/// As a native spec would be written.
fn native(rule: Rule) -> Value {
    match rule {
        Rule::Placement(spec) => json!(spec),
        Rule::Override(spec) => json!(spec),
        Rule::Taint(spec) => json!(spec),
        Rule::Quota(spec) => json!(spec),
        other => panic!("{other:?}"),
    }
}

fn placement(fields: &str) -> Value {
    native(rule("PropagationPolicy", &policy(fields)))
}

fn sample(kind: &str) -> Value {
    let (key, manifest) = samples().into_iter().find(|(key, _)| key.kind == kind).unwrap();
    native(translate(&key, &manifest).unwrap().unwrap())
}

#[test]
fn a_bare_policy_copies_to_every_cluster_with_karmadas_defaults() {
    let expected = "{select: [{apiVersion: apps/v1, kind: Deployment}], dependencies: None, clusters: [{}],
        coOwn: true, rollout: {mode: AtOnce}, status: Sum,
        omit: [{kind: Job, path: /spec/ttlSecondsAfterFinished}], pick: {rank: [Held, Room, Name]}}";
    assert_eq!(placement(""), yaml(expected));
}

#[test]
fn every_field_of_a_full_policy_reaches_the_native_one() {
    let expected = "{select: [{apiVersion: apps/v1, kind: Deployment, name: web}], dependencies: Referenced,
        omit: [{kind: Job, path: /spec/ttlSecondsAfterFinished}], claim: {priority: 3, preempt: true},
        waitForOverrides: [mirror], priorityClassName: urgent, prune: Orphan,
        clusters: [names: [a]], groupName: main, overflow: [clusters: [exclude: [a]]],
        fallback: [{name: backup, clusters: [labels: {env: prod}]}],
        tolerations: [{key: drain, effect: NoExecute, tolerationSeconds: 0}], separate: {label: app},
        eligibility: AtScheduling, replicas: {byCapacity: {}},
        pick: {min: 1, max: 3, spread: [{by: region, minGroups: 2, maxGroups: 2}], rank: [Held, Room, Name]},
        failover: {onTaint: true, unhealthySeconds: 300, clusterMove: {order: MakeFirst},
                   unhealthyMove: {order: BreakFirst}, carryState: [{path: /id, label: id}]},
        suspend: {clusters: [b]}, existing: Adopt,
        coOwn: true, rollout: {mode: AtOnce}, status: Sum}";
    assert_eq!(sample("PropagationPolicy"), yaml(expected));
}

#[test]
fn a_name_beats_labels_and_karmadas_own_namespaces_are_left_out() {
    let spec = "resourceSelectors: [{apiVersion: v1, kind: Secret, labelSelector: {}},
        {apiVersion: v1, kind: Secret, namespace: a, name: b, labelSelector: {matchLabels: {c: d}}}]";
    let expected = "[{apiVersion: v1, kind: Secret, labels: {}, exceptNamespaces: [karmada-system, karmada-cluster, karmada-es-*]},
        {apiVersion: v1, kind: Secret, namespace: a, name: b}]";
    assert_eq!(native(rule("ClusterPropagationPolicy", spec))["select"], yaml(expected));
}

#[test]
fn spread_counts_except_under_static_or_default_weights() {
    let weights = "staticWeightList: [{targetCluster: {}, weight: 2}]";
    for (scheduling, replicas, max) in [
        ("", "weighted: []", None),
        (&format!("weightPreference: {{{weights}}}"), "weighted: [weight: 2]", None),
        (&format!("weightPreference: {{{weights}, dynamicWeight: AvailableReplicas}}"), "byCapacity: {}", Some(2)),
        ("replicaDivisionPreference: Aggregated", "packed: {}", Some(2)),
        ("replicaSchedulingType: Duplicated, replicaDivisionPreference: Aggregated", "null", Some(2)),
    ] {
        let spec = placement(&format!(
            "placement: {{spreadConstraints: [maxGroups: 2], replicaScheduling: {{{scheduling}}}}}"
        ));
        assert_eq!((&spec["replicas"], spec["pick"]["max"].as_u64()), (&yaml(replicas), max), "{scheduling}");
    }
}

#[test]
fn tolerating_one_outage_for_a_while_fails_over_on_that_one_alone() {
    let tolerating = |key: &str, effect: &str| {
        let toleration =
            format!("{{key: cluster.karmada.io/{key}, operator: Exists, effect: {effect}, tolerationSeconds: 30}}");
        placement(&format!("placement: {{clusterTolerations: [{toleration}]}}"))
    };
    assert_eq!(tolerating("not-ready", "NoExecute")["failover"], json!({"onTaint": true, "notReadySeconds": 30}));
    assert_eq!(
        tolerating("unreachable", "NoExecute")["failover"],
        json!({"onTaint": true, "unreachableSeconds": 30, "notReadySeconds": u32::MAX})
    );
    let spec = tolerating("unreachable", "NoSchedule");
    assert_eq!(spec["failover"], Value::Null);
    let keys = [&spec["tolerations"][0]["key"], &spec["tolerations"][1]["key"]];
    assert_eq!(keys, ["cluster.karmada.io/unreachable", "berth.dev/unreachable"]);
}

#[test]
fn a_toleration_needs_no_key_whatever_its_operator() {
    let spec = placement("placement: {clusterTolerations: [effect: NoSchedule, effect: PreferNoSchedule]}");
    assert_eq!(spec["tolerations"], yaml("[effect: NoSchedule]"));
}

#[test]
fn only_application_failover_has_a_deadline() {
    let spec = placement(
        "propagateDeps: true, failover: {application: {decisionConditions: {tolerationSeconds: 9}}, cluster: {}}",
    );
    let expected = "{onTaint: true, unhealthySeconds: 9, unhealthyMove: {order: MakeFirst, deadlineSeconds: 600},
        clusterMove: {order: MakeFirst}}";
    assert_eq!(spec["failover"], yaml(expected));
}

#[test]
fn preserved_state_is_read_by_plain_paths_only() {
    let preserving = |path: &str| {
        let rules = format!("rules: [{{aliasLabelName: id, jsonPath: '{path}'}}]");
        format!("failover: {{cluster: {{purgeMode: Directly, statePreservation: {{{rules}}}}}}}")
    };
    for (path, pointer) in [("{ .job.id }", "/job/id"), ("{$.jobs[10].id}", "/jobs/10/id"), (r"{.a\.io/b}", "/a.io~1b")]
    {
        assert_eq!(placement(&preserving(path))["failover"]["carryState"][0]["path"], pointer);
    }
    for path in [".id", "{}", "{..id}", "{.a[*]}", "{.a[-1]}", "{.a[?(@.b==1)]}", "{.a}-{.b}"] {
        refused(
            "PropagationPolicy",
            &policy(&preserving(path)),
            &["failover.cluster.statePreservation.rules[0].jsonPath"],
        );
    }
}

#[test]
fn what_is_invalid_or_not_provided_is_refused_at_its_field() {
    for (fields, fault) in [
        ("schedulerName: mine", "schedulerName"),
        ("association: true", "association"),
        ("preemption: Always", "resourceSelectors[0].name"),
        ("suspension: {dispatching: true, dispatchingOnClusters: {clusterNames: [a]}}", "suspension"),
        (
            "schedulePriority: {priorityClassSource: PodPriorityClass, priorityClassName: a}",
            "schedulePriority.priorityClassSource",
        ),
        ("failover: {application: {decisionConditions: {}}}", "propagateDeps"),
    ] {
        refused("PropagationPolicy", &policy(fields), &[fault]);
    }
    for (fields, fault) in [
        ("clusterAffinity: {}, clusterAffinities: [affinityName: a]", "clusterAffinities"),
        ("clusterAffinities: [affinityName: a, affinityName: a]", "clusterAffinities[1].affinityName"),
        ("clusterAffinities: [{affinityName: a, clusterName: [a]}]", "clusterAffinities[0].clusterName"),
        (
            "clusterAffinities: [{affinityName: a, exclude: [a], overflowAffinities: [affinityName: b]}], replicaScheduling: {}",
            "clusterAffinities[0].overflowAffinities",
        ),
        ("spreadConstraints: [spreadByField: region]", "spreadConstraints"),
        ("spreadConstraints: [{minGroups: 2, maxGroups: 1}]", "spreadConstraints[0].maxGroups"),
        ("clusterTolerations: [{key: a, operator: Gt}]", "clusterTolerations[0].operator"),
        (
            "replicaScheduling: {weightPreference: {staticWeightList: [{targetCluster: {}, weight: 0}]}}",
            "replicaScheduling.weightPreference.staticWeightList[0].weight",
        ),
    ] {
        refused("PropagationPolicy", &policy(&format!("placement: {{{fields}}}")), &[&format!("placement.{fault}")]);
    }
    refused(
        "PropagationPolicy",
        "resourceSelectors: [{apiVersion: v1, kind: Pod, namespace: other}, {apiVersion: multicluster.x-k8s.io/v1alpha1, kind: ServiceImport}]",
        &["resourceSelectors[0].namespace", "resourceSelectors[1].kind"],
    );
}

#[test]
fn overriders_become_edits_in_karmadas_fixed_order() {
    let spec = sample("OverridePolicy");
    let edits = spec["rules"][0]["edits"].as_array().unwrap();
    let order: Vec<_> = edits.iter().flat_map(|edit| edit.as_object().unwrap().keys()).collect();
    assert_eq!(order, ["image", "command", "args", "labels", "annotations", "embedded", "patch"]);
    let older = "{rules: [{clusters: [names: [a]], edits: [patch: [{op: remove, path: /a}]]}],
        containerKinds: [Pod, Deployment, ReplicaSet, StatefulSet, DaemonSet, Job]}";
    assert_eq!(sample("ClusterOverridePolicy"), yaml(older));
    refused(
        "OverridePolicy",
        "{targetCluster: {}, overrideRules: [overriders: {fieldOverrider: [fieldPath: /a],
            plaintext: [{path: /metadata/namespace, operator: replace, value: b}]}]}",
        &[
            "targetCluster",
            "overrideRules[0].overriders.fieldOverrider[0]",
            "overrideRules[0].overriders.plaintext[0].path",
        ],
    );
}

#[test]
fn a_quotas_assignments_must_fit_inside_its_total() {
    let expected = "{hard: {cpu: '4', services: '2'}, clusters: [{cluster: a, hard: {cpu: 1500m, services: '2'}}]}";
    assert_eq!(sample("FederatedResourceQuota"), yaml(expected));
    refused(
        "FederatedResourceQuota",
        "{overall: {cpu: 1}, dynamicAssignments: [],
          staticAssignments: [{clusterName: a, hard: {cpu: 600m}}, {clusterName: b, hard: {cpu: 600m, pods: 1}}]}",
        &[r#"overall["cpu"]"#, "dynamicAssignments", r#"staticAssignments[1].hard["pods"]"#],
    );
}

#[test]
fn a_taint_policy_keeps_its_keys() {
    let expected = "{clusters: [names: [a]], addWhen: [{type: Ready, operator: In, values: ['False', Unknown]}],
        removeWhen: [], taints: [{key: cluster.karmada.io/not-ready, effect: NoExecute}]}";
    assert_eq!(sample("ClusterTaintPolicy"), yaml(expected));
}
