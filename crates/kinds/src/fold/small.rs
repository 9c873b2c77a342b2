//! Kinds whose status is a phase, some addresses or a few counters.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::{Fields, Fold, LIST_LIMIT, put, put_always};
use crate::{health::addresses, pointer::Read};

/// The first phase of `order` that any copy is in. A target that reports none of them is pending.
pub(super) fn phase(fold: &Fold<'_>, order: &[&str]) -> Fields {
    let rank = |phase: &str| order.iter().position(|&known| known == phase);
    let copies = fold.copies.iter().filter(|copy| copy.target || copy.seen().is_object());
    let first = copies.filter_map(|copy| rank(copy.seen()["phase"].text()).or(rank("Pending"))).min();
    Fields::from_iter([("phase".to_owned(), first.map_or("Pending", |index| order[index]).into())])
}

pub(super) fn load_balancer(fold: &Fold<'_>) -> Fields {
    let mut sorted = BTreeMap::new();
    for address in fold.statuses().flat_map(addresses) {
        sorted.entry((address["hostname"].text(), address["ip"].text())).or_insert(address);
    }
    let ingress: Vec<_> = sorted.into_values().take(LIST_LIMIT).collect();
    let balancer = if ingress.is_empty() { json!({}) } else { json!({"ingress": ingress}) };
    Fields::from_iter([("loadBalancer".to_owned(), balancer)])
}

pub(super) fn budget(fold: &Fold<'_>) -> Fields {
    let counted = fold.counted(|status| (status["disruptionsAllowed"].count(), status["currentHealthy"].count()));
    let mut fields = fold.observed();
    for field in ["disruptionsAllowed", "currentHealthy", "desiredHealthy", "expectedPods"] {
        put_always(&mut fields, field, counted.sum(field));
    }
    let disrupted = fold.reporting().flat_map(|copy| {
        copy.seen()["disruptedPods"].entries().map(|(pod, time)| (format!("{}/{pod}", copy.cluster), time.clone()))
    });
    put(&mut fields, "disruptedPods", Value::Object(disrupted.take(LIST_LIMIT).collect()));
    fields
}

pub(super) fn autoscaler(fold: &Fold<'_>) -> Fields {
    let counted = fold.counted(|status| status["currentReplicas"].count());
    let mut fields = if fold.has_news() { fold.observed() } else { Fields::new() };
    put(&mut fields, "currentReplicas", counted.sum("currentReplicas"));
    put_always(&mut fields, "desiredReplicas", counted.sum("desiredReplicas"));
    fields
}
