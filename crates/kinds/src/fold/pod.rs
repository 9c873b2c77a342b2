//! Bare Pods.

use serde_json::Value;

use super::{Fields, Fold, LIST_LIMIT, put, small};
use crate::pointer::Read;

/// The rest of a container's status is checked against the Pod's own spec, or means nothing off its node.
const CONTAINER_FIELDS: [&str; 7] = ["state", "lastState", "ready", "restartCount", "image", "imageID", "started"];

pub(super) fn pod(fold: &Fold<'_>) -> Fields {
    let mut fields = small::phase(fold, &["Failed", "Pending", "Running", "Succeeded"]);
    if fold.knows("Ready") {
        let completed = fields.get("phase").is_some_and(|phase| phase == "Succeeded");
        let reason = if completed { "PodCompleted" } else { "ContainersNotReady" };
        put(&mut fields, "conditions", vec![fold.unanimous("Ready", ["", reason])]);
    }
    let containers = fold.reporting().flat_map(|copy| {
        copy.seen()["containerStatuses"].items().iter().map(|container| {
            let kept = container.entries().filter(|(field, _)| CONTAINER_FIELDS.contains(&field.as_str()));
            let mut entry: Fields = kept.map(|(field, value)| (field.clone(), value.clone())).collect();
            // Names must differ: an API server refuses a running container named like one that has ended.
            put(&mut entry, "name", format!("{}/{}", copy.cluster, container["name"].text()));
            Value::Object(entry)
        })
    });
    put(&mut fields, "containerStatuses", containers.take(LIST_LIMIT).collect::<Value>());
    fields
}
