use berth_kinds::{Follows, Kind, Summary, is_placeable, pod_shape};
use berth_model::{Labels, ObjectKey, Resources};
use serde_json::{Value, json};

use crate::{key_of, kind_of, object};

fn summary(api_version: &str, kind: &str, spec: Value) -> Summary {
    let object = object(api_version, kind, json!({"spec": spec}));
    kind_of(&object).summarize(&key_of(&object), &object).unwrap()
}

fn names(summary: &Summary, kind: &str) -> String {
    summary.references.iter().filter(|key| key.kind == kind).map(|key| &*key.name).collect::<Vec<_>>().join(" ")
}

fn amounts(map: Value) -> Resources {
    serde_json::from_value(map).unwrap()
}

fn cpu(amount: &str) -> Value {
    json!({"resources": {"requests": {"cpu": amount}}})
}

#[test]
fn each_kind_has_its_own_replica_count_or_none() {
    assert_eq!(summary("apps/v1", "Deployment", json!({})).replicas, Some(1));
    assert_eq!(summary("batch/v1", "Job", json!({"parallelism": 4, "completions": 9})).replicas, Some(4));
    for daemon in [summary("apps/v1", "DaemonSet", json!({"template": {}})), summary("v1", "Pod", json!({}))] {
        assert_eq!((daemon.replicas, daemon.pod.is_some()), (None, true));
    }
}

#[test]
fn faults_name_the_object_and_the_field() {
    for (spec, field) in [
        (json!({"replicas": -1}), "spec.replicas"),
        (
            json!({"template": {"spec": {"containers": [cpu("lots")]}}}),
            "spec.template.spec.containers[0].resources.requests.cpu",
        ),
    ] {
        let web = object("apps/v1", "Deployment", json!({"spec": spec}));
        let fault = kind_of(&web).summarize(&key_of(&web), &web).unwrap_err();
        assert_eq!((fault.field.as_str(), fault.object.as_deref()), (field, Some(&key_of(&web))));
    }
}

#[test]
fn a_pod_brings_everything_it_names() {
    let pod = json!({
        "serviceAccountName": "runner",
        "imagePullSecrets": [{"name": "pull"}],
        "initContainers": [{"envFrom": [{"configMapRef": {"name": "init"}}, {"secretRef": {"name": "init"}}]}],
        "containers": [{"env": [{"valueFrom": {"configMapKeyRef": {"name": "env"}}}, {"value": "x"}]}],
        "ephemeralContainers": [{"env": [{"valueFrom": {"secretKeyRef": {"name": "debug"}}}]}],
        "volumes": [
            {"configMap": {"name": "env"}},
            {"secret": {"secretName": "tls"}},
            {"csi": {"nodePublishSecretRef": {"name": "csi"}}},
            {"rbd": {"secretRef": {"name": "rbd"}}},
            {"azureFile": {"secretName": "azure"}},
            {"projected": {"sources": [{"configMap": {"name": "kube-root-ca.crt"}}, {"secret": {"name": "projected"}}]}},
            {"persistentVolumeClaim": {"claimName": "shared"}},
            {"persistentVolumeClaim": {"claimName": "data"}},
        ],
    });
    let claims = json!([{"metadata": {"name": "data"}}]);
    let set = summary("apps/v1", "StatefulSet", json!({"template": {"spec": pod}, "volumeClaimTemplates": claims}));
    assert_eq!(names(&set, "ConfigMap"), "env init");
    assert_eq!(names(&set, "Secret"), "azure csi debug init projected pull rbd tls");
    assert_eq!(names(&set, "PersistentVolumeClaim"), "shared");
    assert_eq!(names(&set, "ServiceAccount"), "runner");
    assert!(set.has_volumes);

    let pod = json!({"serviceAccountName": "default", "volumes": [{"configMap": {"name": "script"}}]});
    let cron = summary("batch/v1", "CronJob", json!({"jobTemplate": {"spec": {"template": {"spec": pod}}}}));
    assert_eq!((cron.references, cron.has_volumes), (vec![ObjectKey::new("", "ConfigMap", "shop", "script")], false));
    let ingress = summary("networking.k8s.io/v1", "Ingress", json!({"tls": [{"secretName": "site"}, {}]}));
    assert_eq!(names(&ingress, "Secret"), "site");
}

#[test]
fn services_budgets_and_autoscalers_follow_what_they_point_at() {
    let web = Labels::from([("app".into(), "web".into())]);
    let selects = |summary: Summary| matches!(summary.follows, Some(Follows::Pods(pods)) if pods.matches(&web));
    assert!(selects(summary("v1", "Service", json!({"selector": {"app": "web"}}))));
    assert!(!selects(summary("v1", "Service", json!({"selector": {}}))));
    assert!(selects(summary("policy/v1", "PodDisruptionBudget", json!({"selector": {}}))));
    assert!(!selects(summary("policy/v1", "PodDisruptionBudget", json!({}))));
    let target = json!({"scaleTargetRef": {"apiVersion": "apps/v1", "kind": "Deployment", "name": "web"}});
    assert_eq!(
        summary("autoscaling/v2", "HorizontalPodAutoscaler", target).follows,
        Some(Follows::Object(ObjectKey::new("apps", "Deployment", "shop", "web")))
    );
}

#[test]
fn an_init_container_runs_beside_the_sidecars_before_it() {
    let mut sidecar = cpu("1");
    sidecar["restartPolicy"] = "Always".into();
    let requested =
        |init: Value| pod_shape(&json!({"initContainers": init, "containers": [cpu("500m")]})).unwrap().requests;
    assert_eq!(requested(json!([sidecar, cpu("2")])), amounts(json!({"cpu": 3})));
    assert_eq!(requested(json!([cpu("2"), sidecar])), amounts(json!({"cpu": 2})));
    assert_eq!(requested(json!([cpu("1"), sidecar])), amounts(json!({"cpu": "1500m"})));
}

#[test]
fn requests_come_from_limits_pod_level_resources_and_overhead() {
    let shape = pod_shape(&json!({
        "containers": [{"resources": {"requests": {"cpu": 1}, "limits": {"cpu": 2, "example.org/gpu": 1}}}],
        "resources": {"requests": {"cpu": 4}, "limits": {"memory": "1Gi"}},
        "overhead": {"cpu": "250m", "ephemeral-storage": "1Mi"},
    }))
    .unwrap();
    let requests = json!({"cpu": "4250m", "memory": "1Gi", "example.org/gpu": 1, "ephemeral-storage": "1Mi"});
    assert_eq!(shape.requests, amounts(requests));
    assert_eq!(shape.limits, amounts(json!({"cpu": "2250m", "memory": "1Gi", "example.org/gpu": 1})));
}

#[test]
fn a_node_must_meet_the_selector_and_one_affinity_term() {
    let fits = |terms: Value, node: Value| {
        let affinity = json!({"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": terms}});
        let shape =
            pod_shape(&json!({"nodeSelector": {"disk": "ssd"}, "affinity": {"nodeAffinity": affinity}})).unwrap();
        let node: Labels = serde_json::from_value(node).unwrap();
        shape.node_terms.is_empty() || shape.node_terms.iter().any(|term| term.iter().all(|test| test.matches(&node)))
    };
    let zone = |zone| json!({"matchExpressions": [{"key": "zone", "operator": "In", "values": [zone]}]});
    assert!(fits(json!([zone("a"), zone("b")]), json!({"disk": "ssd", "zone": "b"})));
    assert!(!fits(json!([zone("a"), zone("b")]), json!({"zone": "b"})));
    assert!(!fits(json!([{}]), json!({"disk": "ssd"})));
}

#[test]
fn a_toleration_of_a_mere_preference_tolerates_nothing() {
    let tolerations = json!([{"operator": "Exists", "effect": "PreferNoSchedule"}, {"key": "gpu", "effect": ""}]);
    let shape = pod_shape(&json!({"tolerations": tolerations})).unwrap();
    assert_eq!(shape.tolerations.iter().map(|it| (&*it.key, it.effect)).collect::<Vec<_>>(), [("gpu", None)]);
}

#[test]
fn a_scale_subresource_gives_a_custom_kind_its_replicas_and_health() {
    let scale = json!({"specReplicasPath": ".spec.size", "statusReplicasPath": ".status.members"});
    let versions = json!([{"name": "v1", "storage": true, "subresources": {"scale": scale}}]);
    let spec = json!({"group": "example.org", "names": {"kind": "Cache"}, "scope": "Namespaced", "versions": versions});
    let defined = summary("apiextensions.k8s.io/v1", "CustomResourceDefinition", spec).defines.unwrap();
    let kind = Kind::from_rule(&defined.rule).unwrap();
    let cache = object("example.org/v1", "Cache", json!({"spec": {"size": 3}, "status": {"members": 2}}));
    assert_eq!(kind.summarize(&key_of(&cache), &cache).unwrap().replicas, Some(3));
    assert_eq!(kind.assess(&cache).message, "2 of 3 replicas are available");
}

#[test]
fn what_belongs_to_a_cluster_or_to_berth_is_not_placed() {
    for (key, placeable) in [
        ("apps/Deployment/shop/web", true),
        ("/Namespace//default", true),
        ("rbac.authorization.k8s.io/ClusterRole//system:metrics-server", true),
        ("apiregistration.k8s.io/APIService//v1beta1.metrics.k8s.io", true),
        ("/Service/shop/kubernetes", true),
        ("/Service/default/kubernetes", false),
        ("/ConfigMap/shop/kube-root-ca.crt", false),
        ("/Secret/berth-system/keys", false),
        ("/Namespace//kube-public", false),
        ("coordination.k8s.io/Lease/shop/web", false),
        ("rbac.authorization.k8s.io/ClusterRole//system:controller:job-controller", false),
        ("apiregistration.k8s.io/APIService//v1.apps", false),
        ("apiextensions.k8s.io/CustomResourceDefinition//placements.berth.dev", false),
        ("policy.karmada.io/PropagationPolicy/shop/web", false),
    ] {
        assert_eq!(is_placeable(&key.parse().unwrap()), placeable, "{key}");
    }
}
