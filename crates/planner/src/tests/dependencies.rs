use berth_model::rules::Existing;
use serde_json::{Value, json};

use super::{manifests::*, sim::Sim};

fn config() -> Value {
    config_map("config", "1")
}

fn holder(kind: &str, name: &str, cluster: &str, spec: Value) -> Value {
    placement(name, &[cluster], json!({"select": [{"kind": kind, "name": name}]}).with(spec))
}

/// `web` on `a` and `api` on `b` both mount the ConfigMap.
fn sharing(web: Value, api: Value) -> Sim {
    let mut sim = Sim::new(&["a", "b", "c"]);
    sim.put(config()).put(holder("Deployment", "web", "a", web)).put(holder("Deployment", "api", "b", api));
    for name in ["web", "api"] {
        sim.apply(deployment(name, 1).mounting(json!({"configMap": {"name": "config"}})));
    }
    sim
}

fn existing(sim: &Sim) -> Existing {
    let web = sim.web();
    web.items(web.bindings["a"].rendering).iter().find(|item| item.key == config().key()).unwrap().existing
}

#[test]
fn any_user_may_ask_for_adoption_unless_the_dependency_has_its_own_placement() {
    let mut sim = sharing(json!({}), json!({"existing": "Adopt"}));
    assert_eq!(existing(sim.restart(0)), Existing::Adopt);
    assert_eq!(existing(sim.apply(holder("ConfigMap", "config", "c", json!({})))), Existing::Refuse);
    assert_eq!(existing(sim.delete(&holder("ConfigMap", "config", "c", json!({})))), Existing::Adopt);
    assert_eq!(existing(sim.apply(holder("Deployment", "api", "b", json!({})))), Existing::Refuse);
    assert_eq!(existing(sim.apply(holder("ConfigMap", "config", "c", json!({"existing": "Adopt"})))), Existing::Adopt);
}

#[test]
fn any_user_may_preserve_a_dependency_unless_it_has_its_own_placement() {
    let (plain, orphan) = (json!({}), json!({"prune": "Orphan"}));
    let left = |api: &Value, own: Option<&Value>| {
        let mut sim = sharing(json!({}), api.clone());
        if let Some(own) = own {
            sim.apply(holder("ConfigMap", "config", "c", own.clone()));
        }
        sim.restart(0).delete(&config()).spread_of(&config().key())
    };
    assert_eq!(left(&plain, None), "");
    assert_eq!(left(&orphan, None), "a:1 b:1");
    assert_eq!(left(&plain, Some(&orphan)), "a:1 b:1 c:1");
    assert_eq!(left(&orphan, Some(&plain)), "");
}
