use serde_json::json;

use super::*;

const WEB: &str = "\
apiVersion: apps/v1
kind: Deployment
metadata:
  name: web
spec:
  replicas: 2
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}}
    spec:
      containers:
      - name: web
        image: web:1
        env: [{name: PORT, value: '80'}]
        resources: {requests: {cpu: 100m}}
";

fn admit_in(text: &str, namespace: Namespace<'_>) -> Vec<Result<Object, String>> {
    let manifests = Manifests::read(&[File { name: "f", bytes: text.as_bytes() }]).unwrap();
    let results = manifests.admit(namespace, &|_, kind| (kind == "Stored").then_some(true));
    results.into_iter().map(|result| result.map(|it| it.object).map_err(|faults| faults[0].to_string())).collect()
}

fn admit(text: &str) -> Result<Object, String> {
    admit_in(text, Namespace::Unspecified).pop().unwrap()
}

#[test]
fn a_slip_is_refused_with_its_line_object_field_and_cause() {
    assert!(admit(WEB).is_ok());
    let container = "spec.template.spec.containers[0]";
    for (right, wrong, line, cause) in [
        ("replicas", "replcias", 6, r#"spec.replcias: unknown field; did you mean "replicas"?"#.to_owned()),
        ("replicas: 2", "replicas: '2'", 6, "must be a whole number, not a string; remove the quotes".into()),
        ("replicas: 2", "replicas: -1", 6, "spec.replicas: must not be negative".into()),
        ("replicas: 2", "replicas: 3000000000", 6, "does not fit in 32 bits".into()),
        ("'80'", "80", 14, format!("{container}.env[0].value: must be a string, not a number; put it in quotes")),
        ("100m", "1GB", 15, format!(r#"{container}.resources.requests[cpu]: "1GB" is not a quantity"#)),
        ("- name: web", "- tty: true", 12, format!("{container}.name: is required")),
        ("{labels: {app: web}}", "{labels: {app: db}}", 7, "spec.selector: does not match".into()),
        ("apps/v1", "extensions/v1beta1", 1, "does not serve Deployment in extensions/v1beta1; use apps/v1".into()),
        ("apps/v1", "apps/v1beta2", 1, "use apps/v1".into()),
        ("Deployment", "Deploymnet", 2, r#"did you mean "Deployment"?"#.into()),
        ("  name: web\nspec", "  name: Web\nspec", 4, "metadata.name: must be lower-case".into()),
        ("\nspec:", "\n  lables: {}\nspec:", 5, r#"metadata.lables: unknown field; did you mean "labels"?"#.into()),
        ("\nspec:", "\n  labels:\n    a: yes\nspec:", 6, "metadata.labels[a]: must be a string".into()),
        ("\nspec:", "\n  labels:\n    a: b c\nspec:", 6, "metadata.labels[a]: must be letters".into()),
        ("\nspec:", "\n  annotations:\n    a/b/c: d\nspec:", 6, "the key must be".into()),
    ] {
        let message = admit(&WEB.replace(right, wrong)).unwrap_err();
        assert!(message.starts_with(&format!("f:{line}: Deploym")) && message.contains(&cause), "{wrong}: {message}");
    }
}

#[test]
fn an_object_needs_an_identity_that_can_be_stored() {
    for (text, expected) in [
        ("just text", "f:1: must be an object"),
        ("apiversion: v1\nkind: Pod", r#"f:1: apiversion: unknown field; did you mean "apiVersion"?"#),
        ("apiVersion: a/b/v1\nkind: Pod", "f:1: apiVersion: must be a version"),
        ("apiVersion: v1\nkind: Pod\nmetadata:\n  generateName: a-", "f:4: metadata.generateName: is not supported"),
        ("apiVersion: v1\nkind: Pod\nmetadata: {name: a/b}", "f:3: metadata.name: must not hold a slash"),
        ("apiVersion: v1\nkind: Pod\nmetadata: {name: a, namespace: \"\\0\"}", "f:3: metadata.namespace: must not"),
    ] {
        let message = admit(text).unwrap_err();
        assert!(message.starts_with(expected), "{message}");
    }
}

#[test]
fn an_exported_object_is_the_same_intent_as_its_source() {
    let metadata = "metadata:
  uid: abc
  resourceVersion: '7'
  generateName: web-
  finalizers: [a/b]
  labels: {berth.dev/managed: 'true'}
  annotations: {berth.dev/hash: h, berth.dev/revision: '1', kubectl.kubernetes.io/last-applied-configuration: '{}'}
";
    let exported = WEB.replacen("metadata:\n", metadata, 1).replace("{labels:", "{creationTimestamp: null, labels:");
    assert_eq!(
        admit(&(exported + "status: {replicas: 2, novel: 1}\n")).unwrap().manifest,
        admit(WEB).unwrap().manifest
    );
}

#[test]
fn a_repeated_object_must_be_identical() {
    assert_eq!(admit_in(&format!("{WEB}---\n{WEB}"), Namespace::Unspecified).len(), 1);
    let message = admit(&format!("{WEB}---\n{}", WEB.replace("web:1", "web:2"))).unwrap_err();
    assert_eq!(message, "f:17: Deployment default/web: is also given at f:1, with other content");
}

#[test]
fn the_namespace_follows_the_scope_of_the_kind() {
    let definition = "apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: defineds.x.io}
spec: {group: x.io, scope: Namespaced, names: {kind: Defined, plural: defineds}, versions: [{name: v1}]}
";
    for (api_version, kind, written, asked, expected) in [
        ("v1", "ConfigMap", "", None, Some("default")),
        ("v1", "ConfigMap", "", Some("a"), Some("a")),
        ("v1", "ConfigMap", "b", None, Some("b")),
        ("v1", "ConfigMap", "b", Some("a"), None),
        ("v1", "Namespace", "b", Some("a"), Some("")),
        ("berth.dev/v1alpha1", "Cluster", "", Some("a"), Some("")),
        ("x.io/v1", "Defined", "", None, Some("default")),
        ("x.io/v1", "Stored", "", None, Some("default")),
        ("x.io/v1", "Unknown", "", None, Some("")),
    ] {
        let object = format!("apiVersion: {api_version}\nkind: {kind}\nmetadata: {{name: x, namespace: '{written}'}}");
        let namespace = asked.map_or(Namespace::Unspecified, Namespace::Given);
        let object = admit_in(&format!("{object}\n---\n{definition}"), namespace).remove(0).ok();
        assert_eq!(object.as_ref().map(|it| it.key.namespace.as_str()), expected, "{kind} {written} {asked:?}");
        assert_eq!(object.as_ref().map(|it| it.manifest["metadata"]["namespace"].as_str().unwrap_or("")), expected);
    }
}

#[test]
fn a_secret_is_stored_as_a_cluster_holds_it_and_never_quoted() {
    let secret = "apiVersion: v1\nkind: Secret\nmetadata: {name: s}\n";
    let stored = admit(&format!("{secret}data: {{a: eA==, b: eA==}}\nstringData: {{b: hi}}")).unwrap().manifest;
    assert_eq!((&stored["data"], stored.get("stringData")), (&json!({"a": "eA==", "b": "aGk="}), None));
    for body in ["data: {a: hunter2!}", "stringData: {a: 4242}", "data: hunter2"] {
        let message = admit(&format!("{secret}{body}")).unwrap_err();
        assert!(!message.contains("hunter2") && !message.contains("4242"), "{message}");
    }
}

#[test]
fn nulls_stay_in_custom_kinds() {
    let custom = admit("apiVersion: x.io/v1\nkind: Thing\nmetadata: {name: t}\nspec: {a: null}").unwrap();
    assert_eq!(custom.manifest["spec"], json!({"a": null}));
}

#[test]
fn the_schema_of_every_built_in_kind_knows_an_unknown_field() {
    for kind in berth_kinds::builtin_kinds() {
        let api_version = format!("{}/{}", kind.group, kind.version);
        let head = format!("apiVersion: {}\nkind: {}", api_version.trim_start_matches('/'), kind.kind);
        let message = admit(&format!("{head}\nmetadata: {{name: a}}\nnonsense: 1")).unwrap_err();
        assert!(message.ends_with("nonsense: unknown field"), "{message}");
    }
}

#[test]
fn a_cluster_keeps_only_the_conditions_that_others_report() {
    let condition = |kind: &str| json!({"type": kind, "status": "True", "message": "changes often"});
    let cluster = |conditions: Value| {
        let metadata = json!({"name": "c", "uid": "u"});
        let status = json!({"version": "v1.34.0", "conditions": conditions});
        admit_from_hub(
            json!({"apiVersion": "berth.dev/v1alpha1", "kind": "Cluster", "metadata": metadata, "status": status}),
        )
    };
    assert_eq!(cluster(json!([condition("Ready")])).unwrap().manifest.get("status"), None);
    let admitted = cluster(json!([condition("Ready"), condition("DiskFull")])).unwrap();
    assert_eq!(admitted.manifest["status"], json!({"conditions": [{"type": "DiskFull", "status": "True"}]}));
    assert_eq!(admit_from_hub(admitted.manifest.clone()).unwrap(), admitted);
}

#[test]
fn an_address_that_the_hub_allocated_is_dropped_and_one_that_the_user_wrote_stays() {
    for (owned, expected) in [(json!({}), Value::Null), (json!({"f:clusterIP": {}}), json!("10.0.0.7"))] {
        let managed = json!([{"manager": "kubectl", "operation": "Update", "fieldsV1": {"f:spec": owned}}]);
        let metadata = json!({"name": "s", "namespace": "n", "managedFields": managed});
        let service =
            json!({"apiVersion": "v1", "kind": "Service", "metadata": metadata, "spec": {"clusterIP": "10.0.0.7"}});
        let admitted = admit_from_hub(service).unwrap();
        assert_eq!(admitted.manifest["spec"]["clusterIP"], expected);
        assert_eq!(admit_from_hub(admitted.manifest.clone()).unwrap(), admitted);
    }
}

#[test]
fn an_invalid_rule_from_the_hub_is_refused_with_its_identity() {
    let metadata = json!({"name": "p", "namespace": "n"});
    let rule = json!({"apiVersion": "berth.dev/v1alpha1", "kind": "Placement", "metadata": metadata, "spec": {"x": 1}});
    assert_eq!(admit_from_hub(rule).unwrap_err().object.unwrap().key.name, "p");
    assert!(admit_from_hub(json!([])).unwrap_err().object.is_none());
}

#[test]
fn every_example_is_admitted() {
    let paths = |folder: &std::path::Path| folder.read_dir().unwrap().map(|entry| entry.unwrap().path());
    let examples = std::path::Path::new(env!("CARGO_MANIFEST_DIR")).join("../../examples");
    let files = paths(&examples).filter(|path| path.is_dir()).flat_map(|folder| paths(&folder));
    let files: Vec<_> = files.filter(|path| path.extension().is_some_and(|it| it == "yaml")).collect();
    assert!(!files.is_empty());
    for path in files {
        for admitted in admit_in(&std::fs::read_to_string(&path).unwrap(), Namespace::Unspecified) {
            assert!(admitted.is_ok(), "{}: {admitted:?}", path.display());
        }
    }
}
