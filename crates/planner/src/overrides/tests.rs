use berth_model::rules::{ClusterRule, ClusterSpec};
use proptest::{prelude::*, test_runner::RngSeed};
use serde_json::json;

use super::*;
use crate::place::Fleet;

const CONTAINER: &str = "/spec/template/spec/containers/0";

fn yaml(text: &str) -> Value {
    serde_saphyr::from_str(text).unwrap()
}

fn web() -> Value {
    yaml(
        "{apiVersion: apps/v1, kind: Deployment, metadata: {name: web, namespace: shop, labels: {team: blue}},
          spec: {template: {spec: {containers: [{name: app, image: nginx, args: [-v, x, -v]}, {name: side, image: envoy}],
                                   initContainers: [{name: init, image: busybox}]}}}}",
    )
}

fn named(namespace: &str, name: &str, spec: &str) -> Named {
    let kind = if namespace.is_empty() { "ClusterOverride" } else { "Override" };
    (ObjectKey::new("berth.dev", kind, namespace, name), Arc::new(serde_saphyr::from_str(spec).unwrap()))
}

/// On the cluster `paris`.
fn render(manifest: &mut Value, overrides: &[Named]) -> Result<Overridden, String> {
    let mut fleet = Fleet::default();
    let spec = ClusterSpec { region: Some("eu".into()), ..ClusterSpec::default() };
    let labels = [("example.com/env".into(), "${cluster.name}".into())].into();
    fleet.set_rule(&"paris".into(), Some(Arc::new(ClusterRule { labels, spec, ..ClusterRule::default() })));
    let group = berth_model::split_api_version(manifest["apiVersion"].as_str().unwrap()).0;
    let key = ObjectKey::new(group, manifest["kind"].as_str().unwrap(), "shop", "web");
    let subject = Subject { key: &key, kind: &Kind::of(&key.group, &key.kind), namespace_labels: &Default::default() };
    apply(manifest, subject, &overrides.iter().collect::<Vec<_>>(), fleet.member("paris").unwrap())
}

fn edited(mut manifest: Value, edits: &str) -> Result<Value, String> {
    render(&mut manifest, &[named("shop", "o", &format!("{{rules: [{{edits: [{edits}]}}]}}"))]).map(|_| manifest)
}

fn args(manifest: &Value) -> &Value {
    &manifest.pointer(CONTAINER).unwrap()["args"]
}

/// An override that leaves its name in the arguments.
fn signing(namespace: &str, name: &str, fields: &str) -> Named {
    let edit = format!("{{args: {{container: app, op: add, values: [{name}]}}}}");
    named(namespace, name, &format!("{{rules: [{{edits: [{edit}]}}], {fields}}}"))
}

fn config(text: &str) -> Value {
    json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "web"}, "data": {"file": text}})
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 64, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn scope_then_specificity_then_name_decide_the_order_however_overrides_arrive(overrides in Just(vec![
        signing("shop", "a-name", "select: [{kind: Deployment}, {kind: Deployment, name: web}]"),
        signing("shop", "b-label", "select: [{kind: Deployment, labels: {}}]"),
        signing("shop", "c-all", ""),
        signing("shop", "d-kind", "select: [{kind: Deployment}]"),
        signing("", "e-wide", "select: [{kind: Deployment, name: web}]"),
        signing("other", "elsewhere", ""),
        signing("shop", "unselected", "select: [{kind: Job}]"),
    ]).prop_shuffle()) {
        let mut manifest = web();
        prop_assert_eq!(render(&mut manifest, &overrides), Ok(Overridden::Edited));
        prop_assert_eq!(args(&manifest), &yaml("[-v, x, -v, e-wide, c-all, d-kind, b-label, a-name]"));
    }
}

#[test]
fn a_label_edit_counts_for_the_next_scope_but_not_for_its_own() {
    let relabel = named("", "a", "{rules: [{edits: [{labels: {op: replace, values: {team: red}}}]}]}");
    let selecting = |namespace, team| {
        signing(namespace, team, &format!("select: [{{kind: Deployment, labels: {{team: {team}}}}}]"))
    };
    let mut manifest = web();
    let overrides =
        [relabel, selecting("", "blue"), selecting("", "red"), selecting("shop", "blue"), selecting("shop", "red")];
    render(&mut manifest, &overrides).unwrap();
    assert_eq!(args(&manifest), &yaml("[-v, x, -v, blue, red]"));
}

#[test]
fn a_drop_holds_only_on_its_clusters() {
    let dropping =
        |region| [named("", "o", &format!("rules: [{{clusters: [{{region: [{region}]}}], edits: [drop: {{}}]}}]"))];
    assert_eq!(render(&mut web(), &dropping("eu")), Ok(Overridden::Dropped));
    assert_eq!(render(&mut web(), &dropping("us")), Ok(Overridden::Untouched));
}

#[test]
fn image_components_are_edited_without_defaults() {
    let digest = format!("sha256:{}", "ab".repeat(32));
    for case in [
        "nginx | Registry replace m.io | m.io/nginx",
        "library/nginx:1 | Registry replace m.io | m.io/library/nginx:1",
        "localhost/a | Registry remove - | a",
        "r.io:5000/a/b:1 | Registry add /cache | r.io:5000/cache/a/b:1",
        "[::1]:5000/a | Repository replace b | [::1]:5000/b",
        "host:5000/a | Tag add 1 | host:5000/a:1",
        "a:1 | Tag add -rc | a:1-rc",
        "a:1 | Tag replace not/valid | a:1",
        "a:1 | Tag replace DIGEST | a@DIGEST",
        "a@DIGEST | Tag replace 2 | a:2",
        "a@DIGEST | Tag add -rc | a@DIGEST",
        "a:1@DIGEST | Tag remove - | a",
        "a:1@DIGEST | Repository add -b | a-b:1@DIGEST",
    ] {
        let case = case.replace("DIGEST", &digest);
        let [before, _, component, op, value, _, after] = case.split(' ').collect::<Vec<_>>()[..] else { panic!() };
        let edit = serde_json::from_value(json!({"component": component, "op": op, "value": value})).unwrap();
        assert_eq!(image::edited(before, &edit).as_deref(), Some(after), "{case}");
    }
    let edit = serde_json::from_value(json!({"component": "Tag", "op": "remove"})).unwrap();
    for invalid in ["", "Nginx", "a:", "a@b", "/a", "a//b", "a b", "a._b", "é/é:é"] {
        assert_eq!(image::edited(invalid, &edit), None, "{invalid}");
    }
}

#[test]
fn an_image_edit_reaches_every_container_or_just_its_path() {
    let images = |edit: &str| {
        let pod = edited(web(), edit).unwrap()["spec"]["template"]["spec"].take();
        json!([pod["containers"][0]["image"], pod["containers"][1]["image"], pod["initContainers"][0]["image"]])
    };
    assert_eq!(images("image: {component: Tag, op: add, value: v2}"), json!(["nginx:v2", "envoy:v2", "busybox"]));
    assert_eq!(
        images("image: {path: /spec/template/spec/initContainers/0/image, component: Tag, op: add, value: v2}"),
        json!(["nginx", "envoy", "busybox:v2"])
    );
}

#[test]
fn edits_with_nothing_to_act_on_change_nothing() {
    let edits = "image: {component: Tag, op: remove}, args: {container: app, op: add, values: [a]}";
    assert_eq!(edited(config("x"), edits), Ok(config("x")));
    let edits = "args: {container: none, op: add, values: [a]}, labels: {op: replace, values: {new: a}}, \
        annotations: {op: remove, values: {a: ''}}, annotations: {op: add, values: {}}";
    assert_eq!(edited(web(), edits), Ok(web()));
}

#[test]
fn removing_takes_every_occurrence_and_ignores_a_labels_value() {
    let edits = "args: {container: app, op: remove, values: [-v]}, command: {container: app, op: remove, values: [a]}, \
        labels: {op: remove, values: {team: other}}, annotations: {op: add, values: {a/b: c}}";
    let manifest = edited(web(), edits).unwrap();
    assert_eq!(manifest.pointer(CONTAINER), Some(&yaml("{name: app, image: nginx, args: [x], command: []}")));
    assert_eq!(manifest["metadata"], yaml("{name: web, namespace: shop, labels: {}, annotations: {a/b: c}}"));
}

#[test]
fn a_patch_counts_negative_indices_from_the_end() {
    let patch = format!(
        "patch: [{{op: remove, path: {CONTAINER}/args/-1}}, {{op: add, path: {CONTAINER}/args/-1, value: b}}, \
         {{op: add, path: {CONTAINER}/args/-, value: c}}, {{op: replace, path: {CONTAINER}/args/-4, value: a}}]"
    );
    assert_eq!(args(&edited(web(), &patch).unwrap()), &yaml("[a, x, b, c]"));
}

#[test]
fn embedded_json_keeps_its_order_and_embedded_yaml_is_sorted() {
    let patched = |format: &str, text: &str| {
        let patch = "[{op: remove, path: /gone}, {op: add, path: /b/-, value: 'true'}]";
        let edit = format!("embedded: {{path: /data/file, format: {format}, patch: {patch}}}");
        edited(config(text), &edit).unwrap()["data"]["file"].take()
    };
    assert_eq!(patched("json", r#"{"gone": 1, "z": "a&b", "b": [1]}"#), r#"{"z":"a\u0026b","b":[1,"true"]}"#);
    assert_eq!(
        patched("yaml", "gone: 1 # comment\nz: {mode: 0644, lit: yes, text: 'no'}\nb: [1]\n"),
        "b:\n- 1\n- \"true\"\nz:\n  lit: true\n  mode: 420\n  text: \"no\"\n"
    );
}

#[test]
fn a_failure_names_the_override_the_edit_and_the_path_but_no_value() {
    let embedded =
        |format| format!("embedded: {{path: /data/file, format: {format}, patch: [{{op: remove, path: /a}}]}}");
    for (edit, cause) in [
        (
            "patch: [{op: replace, path: /data/x, value: 1}]",
            r#"patch edit: cannot replace "/data/x": it does not exist"#,
        ),
        ("patch: [{op: remove, path: /data/file/0}]", r#"patch edit: cannot remove "/data/file/0": it does not exist"#),
        ("patch: [{op: add, path: /a/b, value: 1}]", r#"patch edit: cannot add "/a/b": its parent does not exist"#),
        ("patch: [{op: replace, path: /metadata, value: 1}]", r#"patch edit: "/metadata/name" identifies the object"#),
        ("image: {path: /data/file, component: Tag, op: remove}", r#"image edit: "/data/file" is not an image"#),
        ("image: {path: /data, component: Tag, op: remove}", r#"image edit: "/data" is not a string"#),
        (&embedded("json"), r#"embedded edit: in "/data/file": not valid JSON at line 1"#),
        (&embedded("yaml"), r#"embedded edit: in "/data/file": not one valid YAML document"#),
    ] {
        let error = edited(config("a: hunter2\n---\nb: hunter2"), edit).unwrap_err();
        assert!(error.starts_with(&format!("Override shop/o, rule 1, {cause}")), "{error}");
        assert!(!error.contains("hunter2"), "{error}");
    }
}

#[test]
fn variables_are_expanded_once_and_only_when_asked_for() {
    let added = |variables: bool, text: &str| {
        let edit = format!("patch: [{{op: add, path: /data, value: {{list: ['{text}']}}}}]");
        let mut manifest = config("");
        render(&mut manifest, &[named("", "o", &format!("{{variables: {variables}, rules: [edits: [{edit}]]}}"))])
            .map(|_| manifest["data"]["list"][0].take())
    };
    let text = "${cluster.name}.${cluster.region} $${HOME} ${cluster.labels.example.com/env}";
    assert_eq!(added(true, text).unwrap(), "paris.eu ${HOME} ${cluster.name}");
    assert_eq!(added(false, text).unwrap(), text);
    assert_eq!(
        added(true, "${cluster.zone}").unwrap_err(),
        r#"ClusterOverride o, rule 1, patch edit: the cluster has no value for "cluster.zone""#
    );
}

#[test]
fn container_edits_can_be_confined_to_some_kinds() {
    let image = |kinds: &str| {
        let mut manifest = yaml(
            "{apiVersion: batch/v1, kind: CronJob, metadata: {name: web},
              spec: {jobTemplate: {spec: {template: {spec: {containers: [image: 'a:1']}}}}}}",
        );
        let spec = format!("{{containerKinds: [{kinds}], rules: [edits: [image: {{component: Tag, op: remove}}]]}}");
        render(&mut manifest, &[named("", "o", &spec)]).unwrap();
        manifest["spec"]["jobTemplate"]["spec"]["template"]["spec"]["containers"][0]["image"].take()
    };
    assert_eq!([image(""), image("Job")], ["a", "a:1"]);
}
