//! Conditions whose times move only when their facts do.

use serde_json::{Value, json};

use super::{Fold, FoldedCopy};
use crate::{health::brief, pointer::Read};

/// How many clusters a message names.
const NAMED: usize = 3;

impl Fold<'_> {
    pub(super) fn condition(&self, kind: &str, status: &str, reason: &str, message: &str) -> Value {
        let mut condition = json!({"type": kind, "status": status, "lastTransitionTime": self.since(kind, status)});
        for (field, text) in [("reason", reason), ("message", message)] {
            if !text.is_empty() {
                condition[field] = text.into();
            }
        }
        condition
    }

    /// Since when a condition has had this status.
    pub(super) fn since(&self, kind: &str, status: &str) -> Value {
        let unchanged = self.last().condition(kind).filter(|last| last["status"] == status);
        unchanged.and_then(|last| last.get("lastTransitionTime")).cloned().unwrap_or_else(|| self.stamp())
    }

    /// One copy's condition as the object's, naming the cluster.
    pub(super) fn relay(&self, kind: &str, copy: &FoldedCopy<'_>, said: &Value) -> Value {
        let message = match said["message"].text() {
            "" => format!("on {}", copy.cluster),
            message => format!("{}: {}", copy.cluster, brief(message)),
        };
        self.condition(kind, said["status"].as_str().unwrap_or("Unknown"), said["reason"].text(), &message)
    }

    /// True when there are targets and all say so. Otherwise false, naming those that do not.
    pub(super) fn unanimous(&self, kind: &str, [reason_true, reason_false]: [&str; 2]) -> Value {
        if self.all_hold(kind) {
            return self.condition(kind, "True", reason_true, &format!("{kind} on every cluster"));
        }
        let mut lacking = self.targets().filter(|copy| !copy.seen().holds(kind));
        let name = |copy: &FoldedCopy<'_>| format!("{}{}", copy.cluster, if copy.silent { " (silent)" } else { "" });
        let named = lacking.by_ref().take(NAMED).map(name).collect::<Vec<_>>().join(", ");
        let message = match lacking.count() {
            _ if named.is_empty() => "No cluster is to hold a copy".to_owned(),
            0 => format!("Not {kind} on {named}"),
            more => format!("Not {kind} on {named} and {more} more"),
        };
        self.condition(kind, "False", reason_false, &message)
    }

    /// A copy has this condition, or the object has had it.
    pub(super) fn knows(&self, kind: &str) -> bool {
        self.statuses().chain([self.last()]).any(|status| status.condition(kind).is_some())
    }
}
