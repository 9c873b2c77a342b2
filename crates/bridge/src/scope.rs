//! What on a hub is the user's intent, and what is the hub's own furniture.

use berth_dialects::{is_rule, rule_kinds};
use berth_model::{ObjectKey, rules::GROUP};
use serde_json::Value;

use crate::{
    mark,
    resource::{KindId, Resource, is_definition, is_namespace},
};

pub fn is_rule_kind((group, kind): &KindId) -> bool {
    rule_kinds().iter().any(|rule| rule.group == group && rule.kind == kind)
}

/// A rule that is carried out once, and may then expire.
pub fn is_request(key: &ObjectKey) -> bool {
    is_rule(key) && matches!(&*key.kind, "Reschedule" | "WorkloadRebalancer")
}

/// Nothing is submitted until these kinds are listed, and no CustomResourceDefinition of a user's defines them.
pub fn is_essential(id: &KindId) -> bool {
    berth_kinds::is_namespaced(&id.0, &id.1).is_some() || is_rule_kind(id)
}

pub fn is_watched(resource: &Resource) -> bool {
    let any = resource.key("", "any");
    !any.is(GROUP, mark::KIND) && (is_rule(&any) || is_namespace(&any) || berth_kinds::is_placeable(&any))
}

/// Whether a CustomResourceDefinition of this name is one that the bridge installs.
pub fn is_own_definition(name: &str) -> bool {
    name.split_once('.').is_some_and(|named| {
        named == (mark::PLURAL, GROUP) || rule_kinds().iter().any(|rule| (rule.plural, rule.group) == named)
    })
}

pub fn is_mirrored(key: &ObjectKey, object: &Value) -> bool {
    if is_namespace(key) {
        return !key.name.starts_with("kube-") && key.name != "berth-system";
    }
    if is_definition(key) && is_own_definition(&key.name) {
        return false;
    }
    is_rule(key) || (berth_kinds::is_placeable(key) && !is_bootstrapped(key, &object["metadata"]))
}

/// Every API server makes these for itself.
fn is_bootstrapped(key: &ObjectKey, metadata: &Value) -> bool {
    let labels = &metadata["labels"];
    match (&*key.group, &*key.kind) {
        ("rbac.authorization.k8s.io", _) => labels["kubernetes.io/bootstrapping"] == "rbac-defaults",
        ("flowcontrol.apiserver.k8s.io", _) => metadata["annotations"]["apf.kubernetes.io/autoupdate-spec"] == "true",
        ("apiregistration.k8s.io", _) => labels["kube-aggregator.kubernetes.io/automanaged"].is_string(),
        ("scheduling.k8s.io", "PriorityClass") => key.name.starts_with("system-"),
        ("networking.k8s.io", "IPAddress") => labels["ipaddress.kubernetes.io/managed-by"].is_string(),
        ("networking.k8s.io", "ServiceCIDR") => key.name == "kubernetes",
        ("", "Service" | "Endpoints") | ("discovery.k8s.io", "EndpointSlice") => {
            key.namespace == "default" && key.name == "kubernetes"
        }
        _ => false,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn mirrored(key: &str, labels: Value) -> bool {
        is_mirrored(&key.parse().unwrap(), &json!({"metadata": {"labels": labels}}))
    }

    #[test]
    fn what_an_api_server_makes_for_itself_stays_on_the_hub() {
        let role = "rbac.authorization.k8s.io/ClusterRole//view";
        assert!(!mirrored(role, json!({"kubernetes.io/bootstrapping": "rbac-defaults"})));
        assert!(mirrored(role, json!({})));
        assert!(!mirrored("/Service/default/kubernetes", json!({})));
        assert!(mirrored("/Service/shop/kubernetes", json!({})));
        assert!(!mirrored("/Namespace//kube-public", json!({})));
        assert!(mirrored("/Namespace//default", json!({})));
    }

    #[test]
    fn rules_are_mirrored_but_not_their_definitions_or_the_mark() {
        assert!(is_watched(&Resource::new(GROUP, "v1alpha1", "Placement", "placements")));
        assert!(!is_watched(&mark::resource()));
        assert!(!is_watched(&Resource::new("events.k8s.io", "v1", "Event", "events")));
        for definition in berth_dialects::definitions() {
            assert!(is_own_definition(definition["metadata"]["name"].as_str().unwrap()));
        }
        assert!(mirrored("apiextensions.k8s.io/CustomResourceDefinition//widgets.example.org", json!({})));
    }
}
