//! Checking built-in kinds as an API server would, for objects that have not been through one.

mod shape;
mod table;

use base64::{Engine, prelude::BASE64_STANDARD};
use berth_model::{
    Fault, LabelSelector, Labels, ObjectKey,
    manifest::{did_you_mean, suggest},
};
use serde_json::{Map, Value};

pub use shape::wrong_type;
pub use table::{BuiltinKind, builtin_kind, builtin_kinds};

/// Checks a manifest whose nulls are dropped, and moves a Secret's `stringData` into its `data`. A custom kind passes,
/// unless its name shows that a built-in one was meant.
pub fn check_builtin(key: &ObjectKey, api_version: &str, manifest: &mut Value) -> Vec<Fault> {
    let Some(kind) = builtin_kind(&key.group, &key.kind) else {
        return misnamed(key, api_version).into_iter().collect();
    };
    let Some(version) = kind.versions.iter().find(|version| version.api_version == api_version) else {
        return vec![not_served(api_version, kind)];
    };
    let mut faults = Vec::new();
    version.shape().check(manifest, &mut String::new(), &mut faults);
    if faults.is_empty() {
        faults.extend(check_workload(key, manifest));
        if key.is("", "Secret") {
            encode_string_data(manifest);
        }
    }
    faults
}

/// To an API server, a null field of a built-in kind is an absent one.
pub fn drop_nulls(value: &mut Value) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(drop_nulls),
        Value::Object(fields) => fields.retain(|name, field| {
            // A definition's schema holds other people's values, in which null may mean something.
            if name != "openAPIV3Schema" {
                drop_nulls(field);
            }
            !field.is_null()
        }),
        _ => {}
    }
}

fn not_served(api_version: &str, kind: &BuiltinKind) -> Fault {
    let served = kind.versions[0].api_version;
    Fault::new("apiVersion", format!("Kubernetes does not serve {} in {api_version}; use {served}", kind.kind))
}

fn misnamed(key: &ObjectKey, api_version: &str) -> Option<Fault> {
    let namesake = builtin_kinds().iter().find(|kind| kind.kind == key.kind);
    // The group of a custom kind always has a dot.
    if key.group.contains('.') && builtin_kinds().iter().all(|kind| kind.group != key.group) {
        let slip = |kind: &&BuiltinKind| kind.group.contains('.') && suggest(&key.group, [kind.group]).is_some();
        return namesake.filter(slip).map(|kind| not_served(api_version, kind));
    }
    Some(match namesake {
        Some(kind) => not_served(api_version, kind),
        None if key.kind == "PodSecurityPolicy" => Fault::new("kind", "Kubernetes no longer serves PodSecurityPolicy"),
        None => {
            let hint = did_you_mean(&key.kind, builtin_kinds().iter().map(|kind| kind.kind));
            Fault::new("kind", format!("{api_version} has no kind {}{hint}", key.kind))
        }
    })
}

/// What the schema cannot say of the kinds that run pods.
fn check_workload(key: &ObjectKey, manifest: &Value) -> Option<Fault> {
    let selects = match (key.group.as_str(), key.kind.as_str()) {
        ("apps", "Deployment" | "StatefulSet" | "DaemonSet" | "ReplicaSet") => true,
        ("batch", "Job" | "CronJob") | ("", "Pod" | "ReplicationController") => false,
        _ => return None,
    };
    let Some(spec) = manifest.get("spec") else { return Some(Fault::new("spec", "is required")) };
    let is_negative = |count: &&str| spec[count].as_i64().is_some_and(|count| count < 0);
    if let Some(count) = ["replicas", "parallelism", "completions"].into_iter().find(is_negative) {
        return Some(Fault::new(format!("spec.{count}"), "must not be negative"));
    }
    if spec.get("template").is_some_and(|template| template["spec"]["containers"].get(0).is_none()) {
        return Some(Fault::new("spec.template.spec.containers", "needs at least one container"));
    }
    if !selects {
        return None;
    }
    let selector: LabelSelector = match serde_json::from_value(spec["selector"].clone()) {
        Ok(selector) => selector,
        Err(error) => return Some(Fault::new("spec.selector", error.to_string())),
    };
    let labels: Labels = serde_json::from_value(spec["template"]["metadata"]["labels"].clone()).unwrap_or_default();
    if selector == LabelSelector::default() {
        return Some(Fault::new("spec.selector", "must not be empty"));
    }
    (!selector.matches(&labels)).then(|| Fault::new("spec.selector", "does not match spec.template.metadata.labels"))
}

/// A cluster never returns `stringData`, so a key that was delivered in it could be neither compared nor removed.
fn encode_string_data(secret: &mut Value) {
    let Some(fields) = secret.as_object_mut() else { return };
    let Some(Value::Object(plain)) = fields.shift_remove("stringData") else { return };
    if let Value::Object(data) = fields.entry("data").or_insert_with(|| Map::new().into()) {
        let encoded = |text: &Value| Value::from(BASE64_STANDARD.encode(text.as_str().unwrap_or_default()));
        data.extend(plain.into_iter().map(|(key, text)| (key, encoded(&text))));
    }
}
