use berth_model::{
    ClusterState, Condition, ObjectKey, Quantity, Resources, StageProgress, Staging, Target, Truth, Workload,
    rules::WorkloadReference,
};
use jiff::Timestamp;
use serde_json::{Value, json};

use super::{object, yaml};
use crate::{Detail, RescheduleOutcome, RuleStatus, project};

/// The status of a kind whose given conditions are false, with every detail filled in.
pub fn projected(kind: &str, failing: &[(&str, &str)]) -> Value {
    let conditions: Vec<_> = (failing.iter())
        .map(|&(kind, reason)| Condition {
            kind: kind.into(),
            status: Truth::False,
            reason: reason.into(),
            ..Condition::default()
        })
        .collect();
    let workload = |name: &str| WorkloadReference {
        api_version: "v1".into(),
        kind: "Pod".into(),
        namespace: "shop".into(),
        name: name.into(),
    };
    let web = workload("web").key();
    let cpu = |milli| Resources::from([("cpu".into(), Quantity(milli))]);
    let key = object(kind, json!({})).0;
    let mut set = Workload { stagings: vec![Staging::default()], ..Workload::default() };
    set.decision.group = "eu".into();
    set.decision.targets.insert("a".into(), Target::default());
    set.stagings[0].stages.push(StageProgress::default());
    let detail = match &*key.kind {
        "Placement" if key.namespace.is_empty() => Detail::Set { workload: Some(&set), clusters: &[] },
        "ClusterPlacement" | "ClusterResourcePlacement" => Detail::Set { workload: Some(&set), clusters: &[] },
        "RolloutRun" | "StagedUpdateRun" => Detail::Run { staging: set.stagings.first(), workload: Some(&set) },
        "Location" => Detail::Pool { clusters: 2, ready: 1 },
        "Cluster" => Detail::Cluster {
            state: &ClusterState { properties: cpu(500), ..ClusterState::default() },
            version: "v1.34.0",
            strays: &[ObjectKey::of_namespace("old")],
            stray_count: 1,
        },
        "Quota" | "FederatedResourceQuota" => Detail::Quota {
            hard: &cpu(4000),
            used: &cpu(500),
            clusters: &[("a".into(), &yaml("{hard: {cpu: '2'}, used: {cpu: 500m}}"))],
        },
        "Reschedule" | "WorkloadRebalancer" => Detail::Reschedule {
            outcomes: &[(workload("web"), RescheduleOutcome::Done), (workload("gone"), RescheduleOutcome::NotPlaced)],
            refusal: None,
            finished: Some(Timestamp::UNIX_EPOCH),
        },
        "Placement" | "PropagationPolicy" => {
            Detail::Placement { workloads: 2, ready: 1, troubles: &[(web, "why".into())] }
        }
        _ => Detail::None,
    };
    project(
        &key,
        &RuleStatus {
            generation: 7,
            conditions: &conditions,
            detail,
            manifest: &json!({}),
            previous: None,
            now: Timestamp::UNIX_EPOCH,
        },
    )
}

#[test]
fn a_native_status_dates_each_condition() {
    let expected =
        "{observedGeneration: 7, workloads: 2, readyWorkloads: 1, troubles: [{object: Pod shop/web, message: why}],
        conditions: [{type: Ready, status: 'False', reason: Progressing, message: '', observedGeneration: 7,
                      lastTransitionTime: '1970-01-01T00:00:00Z'}]}";
    assert_eq!(projected("Placement", &[("Ready", "Progressing")]), yaml(expected));
}

#[test]
fn a_karmada_policy_has_no_status_until_something_is_wrong() {
    let progressing = [("Ready", "Progressing"), ("Applied", "Progressing")];
    assert_eq!(projected("PropagationPolicy", &progressing), json!({}));
    for wrong in [("Accepted", "Invalid"), ("Scheduled", "NoClusterFit"), ("Applied", "Conflict")] {
        let status = projected("PropagationPolicy", &[progressing[0], wrong]);
        assert_eq!(status["conditions"].as_array().unwrap().len(), 1);
        assert_eq!([&status["conditions"][0]["reason"], &status["troubles"][0]["message"]], [wrong.1, "why"]);
    }
}

#[test]
fn quotas_and_rebalancers_answer_in_karmadas_shapes() {
    let quota = "{overall: {cpu: '4'}, overallUsed: {cpu: 500m},
        aggregatedStatus: [{clusterName: a, hard: {cpu: '2'}, used: {cpu: 500m}}]}";
    assert_eq!(projected("FederatedResourceQuota", &[]), yaml(quota));
    let rebalancer = "{observedGeneration: 7, finishTime: '1970-01-01T00:00:00Z', observedWorkloads: [
        {workload: {apiVersion: v1, kind: Pod, namespace: shop, name: gone}, result: Failed, reason: ReferencedBindingNotFound},
        {workload: {apiVersion: v1, kind: Pod, namespace: shop, name: web}, result: Successful}]}";
    assert_eq!(projected("WorkloadRebalancer", &[]), yaml(rebalancer));
}
