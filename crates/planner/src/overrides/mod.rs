//! Applying overrides to one object for one cluster.

mod edit;
mod embedded;
mod image;
mod patch;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use berth_kinds::Kind;
use berth_model::{
    Labels, ObjectKey,
    rules::{Edit, ObjectSelector, OverrideSpec},
};
use serde_json::Value;

use crate::place::Member;

const IDENTITY: [&str; 4] = ["/apiVersion", "/kind", "/metadata/name", "/metadata/namespace"];

/// An override with its name. A cluster-wide one has no namespace.
pub type Named = (ObjectKey, Arc<OverrideSpec>);

/// The object that is being rendered.
#[derive(Clone, Copy)]
pub struct Subject<'a> {
    pub key: &'a ObjectKey,
    pub kind: &'a Kind,
    pub namespace_labels: &'a Labels,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Overridden {
    /// No rule matched this object on this cluster.
    Untouched,
    Edited,
    Dropped,
}

/// Matches, orders and applies the overrides that serve the object's placement. They may come in any order, and need
/// not select the object. The error names the override, the edit and the cause, and never quotes the manifest, which is then
/// left half edited.
pub fn apply(
    manifest: &mut Value,
    subject: Subject<'_>,
    candidates: &[&Named],
    cluster: &Member,
) -> Result<Overridden, String> {
    let mut outcome = Overridden::Untouched;
    // The namespace's overrides are matched against what the cluster-wide ones made of the object.
    let own = Some(subject.key.namespace.as_str()).filter(|namespace| !namespace.is_empty());
    for namespace in std::iter::once("").chain(own) {
        for (key, spec) in matching(manifest, subject, candidates, namespace) {
            let reached = spec.container_kinds.is_empty() || spec.container_kinds.contains(&subject.key.kind);
            let containers = subject.kind.containers_path().filter(|_| reached);
            for (number, rule) in spec.rules.iter().enumerate() {
                if !rule.clusters.is_empty() && !rule.clusters.iter().any(|selector| cluster.matches(selector)) {
                    continue;
                }
                outcome = Overridden::Edited;
                for edit in &rule.edits {
                    if matches!(edit, Edit::Drop(_)) {
                        return Ok(Overridden::Dropped);
                    }
                    make(manifest, containers.as_deref(), edit, spec.variables.then_some(cluster))
                        .map_err(|cause| format!("{key}, rule {}, {} edit: {cause}", number + 1, edit::name(edit)))?;
                }
            }
        }
    }
    Ok(outcome)
}

/// The overrides of one namespace, or of none, that select the object as it now is. The last is the most specific.
fn matching<'a>(manifest: &Value, subject: Subject<'_>, candidates: &[&'a Named], namespace: &str) -> Vec<&'a Named> {
    let mut in_scope = (candidates.iter()).filter(|(key, _)| key.namespace == namespace).peekable();
    if in_scope.peek().is_none() {
        return Vec::new();
    }
    let api_version = manifest["apiVersion"].as_str().unwrap_or_default();
    let labels: Labels = (manifest["metadata"]["labels"].as_object().into_iter().flatten())
        .filter_map(|(key, value)| Some((key.clone(), value.as_str()?.to_owned())))
        .collect();
    let selects = |selector: &&ObjectSelector| {
        selector.matches(subject.key, api_version, &labels)
            || selector.encloses(&subject.key.namespace, subject.namespace_labels)
    };
    let specificity = |select: &[ObjectSelector]| match select {
        [] => Some(1),
        _ => select.iter().filter(selects).map(ObjectSelector::specificity).max(),
    };
    let mut matched: Vec<_> = in_scope.filter_map(|&named| Some((specificity(&named.1.select)?, named))).collect();
    matched.sort_by_key(|&(specificity, (key, _))| (specificity, &key.name, key));
    matched.into_iter().map(|(_, named)| named).collect()
}

/// `variables` is the cluster to take them from, if the override uses any.
fn make(manifest: &mut Value, containers: Option<&str>, edit: &Edit, variables: Option<&Member>) -> Result<(), String> {
    let expanded = variables.map(|cluster| edit.expanded(|variable| variable.value(&cluster.name, &cluster.rule)));
    let expanded = expanded.transpose().map_err(|error| error.to_string())?;
    let identity = IDENTITY.map(|path| manifest.pointer(path).cloned());
    edit::apply(manifest, containers, expanded.as_ref().unwrap_or(edit))?;
    match IDENTITY.iter().zip(&identity).find(|(path, before)| manifest.pointer(path) != before.as_ref()) {
        Some((path, _)) => Err(format!("{path:?} identifies the object and cannot be changed")),
        None => Ok(()),
    }
}

fn string_at<'a>(manifest: &'a mut Value, path: &str) -> Result<&'a mut String, String> {
    match manifest.pointer_mut(path) {
        Some(Value::String(text)) => Ok(text),
        Some(_) => Err(format!("{path:?} is not a string")),
        None => Err(format!("{path:?} does not exist")),
    }
}

/// Whether an override can put what may be a Secret's values into an object that is no Secret.
pub(crate) fn may_spill_secrets(spec: &OverrideSpec) -> bool {
    let only_secrets = !spec.select.is_empty() && spec.select.iter().all(|it| it.kind == "Secret" && !it.contents);
    may_edit_secrets(spec) && !only_secrets
}

/// Whether an override can apply to a Secret, and so may hold a Secret's values.
pub fn may_edit_secrets(spec: &OverrideSpec) -> bool {
    spec.select.is_empty() || spec.select.iter().any(|selector| selector.contents || selector.kind == "Secret")
}
