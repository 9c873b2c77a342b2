use berth_kinds::{Assessment, Kind};
use serde_json::{Value, json};

use crate::{holding, replicas};

fn assess(kind: &str, spec: Value, status: Value) -> Assessment {
    let (group, kind) = kind.split_once('/').unwrap();
    Kind::of(group, kind).assess(&json!({"metadata": {"generation": 9}, "spec": spec, "status": status}))
}

fn with(mut status: Value, field: &str, value: impl Into<Value>) -> Value {
    status[field] = value.into();
    status
}

#[test]
fn each_kind_is_healthy_by_its_own_test() {
    let done = || replicas(3, 3, 3);
    let daemons = json!({"observedGeneration": 9, "desiredNumberScheduled": 2, "updatedNumberScheduled": 2});
    let address = json!({"loadBalancer": {"ingress": [{"hostname": "lb.example.org"}]}});
    let ready = json!({"phase": "Running", "conditions": holding(&["Ready"])});
    for (kind, healthy, unhealthy) in [
        ("apps/Deployment", done(), replicas(3, 2, 3)),
        ("apps/Deployment", done(), with(done(), "unavailableReplicas", 1)),
        ("apps/Deployment", done(), with(done(), "observedGeneration", 8)),
        ("apps/StatefulSet", done(), with(done(), "updateRevision", "web-2")),
        ("apps/ReplicaSet", replicas(4, 0, 4), replicas(3, 0, 2)),
        ("apps/DaemonSet", with(daemons.clone(), "numberAvailable", 2), with(daemons, "numberAvailable", 1)),
        ("/Service", address.clone(), json!({"loadBalancer": {}})),
        ("networking.k8s.io/Ingress", address, json!({"loadBalancer": {"ingress": [{}]}})),
        ("/Pod", ready, json!({"phase": "Running"})),
        ("/Pod", json!({"phase": "Succeeded"}), json!({"phase": "Failed"})),
        ("/PersistentVolumeClaim", json!({"phase": "Bound"}), json!({"phase": "Pending"})),
        ("policy/PodDisruptionBudget", json!({"currentHealthy": 2, "desiredHealthy": 2}), json!({"desiredHealthy": 2})),
        (
            "apiextensions.k8s.io/CustomResourceDefinition",
            json!({"conditions": holding(&["Established", "NamesAccepted"])}),
            json!({"conditions": holding(&["NamesAccepted"])}),
        ),
        ("example.org/Cache", Value::Null, json!({"conditions": [{"type": "Ready", "status": "False"}]})),
        ("example.org/Cache", json!({"observedGeneration": "9"}), json!({"observedGeneration": "8"})),
    ] {
        let spec = json!({"replicas": 3, "type": "LoadBalancer"});
        assert_eq!(assess(kind, spec.clone(), healthy).message, "", "{kind}");
        let unwell = assess(kind, spec, unhealthy.clone());
        assert!(!unwell.healthy && !unwell.message.is_empty(), "{kind} {unhealthy}");
    }
}

#[test]
fn a_failed_job_has_finished_and_does_not_hold_up_a_rollout() {
    let job = assess("batch/Job", json!({}), json!({"conditions": holding(&["FailureTarget", "Failed"])}));
    assert!(job.finished && job.healthy && job.current);
}

#[test]
fn an_unhealthy_deployment_says_what_refuses_its_pods() {
    let refusal = json!([{"type": "ReplicaFailure", "status": "True", "message": "exceeded quota"}]);
    let web = assess("apps/Deployment", json!({"replicas": 3}), with(replicas(1, 1, 1), "conditions", refusal));
    assert_eq!((web.message.as_str(), web.available), ("1 of 3 replicas are updated: exceeded quota", Some(1)));
}

#[test]
fn a_heartbeat_is_not_a_change() {
    for kind in ["apps/Deployment", "example.org/Cache"] {
        let at = |time: &str| {
            let condition =
                json!({"type": "Ready", "lastTransitionTime": "2027-01-01T00:00:00Z", "lastUpdateTime": time});
            assess(kind, json!({}), json!({"conditions": [condition]}))
        };
        assert_eq!(at("2027-01-01T00:01:00Z"), at("2027-01-01T00:02:00Z"));
    }
}
