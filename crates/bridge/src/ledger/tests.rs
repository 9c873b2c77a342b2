use serde_json::json;

use super::*;

const WEB: &str = "apps/Deployment/shop/web";
const CONFIG: &str = "/ConfigMap/shop/config";
const PLACEMENT: &str = "berth.dev/Placement/shop/web";
const OVERRIDE: &str = "berth.dev/Override/shop/web";
const SHOP: &str = "/Namespace//shop";
const WIDGETS: &str = "apiextensions.k8s.io/CustomResourceDefinition//widgets.example.org";
const WIDGET: &str = "example.org/Widget/shop/one";

fn key(text: &str) -> ObjectKey {
    text.parse().unwrap()
}

fn manifest(version: i64) -> Manifest {
    let content = Content::new(json!({"version": version}));
    Manifest {
        resource: Arc::default(),
        uid: "u".into(),
        generation: version,
        content,
        refused: false,
        editor: "".into(),
        active_at: 1,
    }
}

/// A ledger whose objects are all stored at version 1.
fn settled(keys: &[&str]) -> Ledger {
    let mut ledger = Ledger::default();
    for text in keys {
        ledger.stored(key(text), "u".into(), 1, Known::Hash(manifest(1).content.hash()));
    }
    ledger
}

/// Takes one batch, and names its changes with a minus for a deletion.
fn submit(ledger: &mut Ledger, outcome: Outcome) -> Vec<String> {
    let batch = ledger.take();
    batch.iter().for_each(|change| ledger.settle(change, outcome));
    let sign = |change: &Change| if matches!(change.edit, Edit::Delete) { "-" } else { "" };
    let mut names: Vec<_> = batch.iter().map(|change| format!("{}{}", sign(change), change.key.kind)).collect();
    names.sort();
    names
}

/// Submits until nothing is left, and joins the batches with ` | `.
fn drain(ledger: &mut Ledger) -> String {
    let batches = std::iter::repeat_with(|| submit(ledger, Outcome::Stored).join(" "));
    batches.take_while(|batch| !batch.is_empty()).collect::<Vec<_>>().join(" | ")
}

fn definition(kind: &str, terminating: bool) -> Definition {
    Definition { kind: ("example.org".into(), kind.into()), served: None, terminating }
}

#[test]
fn only_a_new_manifest_uid_or_generation_is_submitted() {
    let changes = [
        (manifest(1), false),
        (Manifest { generation: 0, ..manifest(1) }, false),
        (Manifest { generation: 2, ..manifest(1) }, true),
        (Manifest { generation: 1, ..manifest(2) }, true),
        (Manifest { uid: "other".into(), ..manifest(1) }, true),
    ];
    for (seen, submitted) in changes {
        let mut ledger = settled(&[WEB]);
        ledger.seen(&key(WEB), seen);
        assert_eq!(drain(&mut ledger), if submitted { "Deployment" } else { "" });
    }
}

#[test]
fn a_refused_version_is_not_submitted_again_but_a_held_one_is() {
    let mut ledger = Ledger::default();
    ledger.stored(key(PLACEMENT), "u".into(), 1, Known::Refused);
    ledger.stored(key(WEB), "u".into(), 1, Known::Nothing);
    ledger.seen(&key(PLACEMENT), Manifest { refused: true, ..manifest(1) });
    ledger.seen(&key(WEB), manifest(1));
    assert_eq!(drain(&mut ledger), "Deployment");
}

#[test]
fn an_edit_made_while_its_predecessor_is_in_flight_is_not_lost() {
    let mut ledger = settled(&[WEB]);
    ledger.gone(&key(WEB), None);
    let in_flight = ledger.take();
    ledger.seen(&key(WEB), manifest(1));
    ledger.settle(&in_flight[0], Outcome::Stored);
    assert_eq!(drain(&mut ledger), "Deployment");
    assert!(ledger.has(&key(WEB)));
}

#[test]
fn a_list_misses_only_objects_of_its_own_kind() {
    let ledger = settled(&[WEB, CONFIG, "/ConfigMap/shop/kept"]);
    let listed = HashSet::from([key("/ConfigMap/shop/kept")]);
    assert_eq!(ledger.missing(&kind_of(&key(CONFIG)), &listed), [key(CONFIG)]);
}

#[test]
fn a_difference_that_fits_goes_at_once_and_one_that_does_not_goes_in_a_safe_order() {
    let changed = |batch_changes| {
        let mut ledger = settled(&["/Secret/shop/old"]);
        ledger.limits.batch_changes = batch_changes;
        ledger.gone(&key("/Secret/shop/old"), None);
        for text in [WEB, PLACEMENT, CONFIG, OVERRIDE] {
            ledger.seen(&key(text), manifest(1));
        }
        drain(&mut ledger)
    };
    assert_eq!(changed(5), "-Secret ConfigMap Deployment Override Placement");
    assert_eq!(changed(1), "Override | ConfigMap | Placement | Deployment | -Secret");
}

#[test]
fn manifests_past_the_memory_budget_are_dropped_and_the_budget_comes_back() {
    let mut ledger = Ledger::default();
    ledger.limits.queued_bytes = manifest(1).content.json().len();
    ledger.seen(&key(WEB), manifest(1));
    ledger.seen(&key(CONFIG), manifest(1));
    let batch = ledger.take();
    let dropped = batch.iter().filter(|change| matches!(change.edit, Edit::Store { content: None, .. }));
    assert_eq!(dropped.map(|change| change.key.clone()).collect::<Vec<_>>(), [key(CONFIG)]);

    batch.iter().for_each(|change| ledger.settle(change, Outcome::Outdated));
    assert_eq!(ledger.queued_bytes, 0);
    assert!(ledger.seen(&key(CONFIG), manifest(1)), "it was never stored");
}

#[test]
fn a_declined_change_waits_until_it_is_offered_again() {
    let mut ledger = settled(&[WEB]);
    ledger.gone(&key(WEB), None);
    assert_eq!(submit(&mut ledger, Outcome::Declined), ["-Deployment"]);
    assert_eq!(drain(&mut ledger), "");
    ledger.offer_declined_again();
    assert_eq!(drain(&mut ledger), "-Deployment");
    assert!(!ledger.has_declined());
}

#[test]
fn in_a_terminating_namespace_rules_outlast_objects_and_the_namespace_goes_last() {
    let mut ledger = settled(&[SHOP, PLACEMENT, WEB, CONFIG, "/ConfigMap/other/config"]);
    ledger.gone(&key(SHOP), None);
    ledger.gone(&key(PLACEMENT), Some(5));
    ledger.gone(&key(WEB), Some(5));
    assert_eq!(drain(&mut ledger), "-Deployment");
    ledger.gone(&key(CONFIG), None);
    assert_eq!(drain(&mut ledger), "-ConfigMap | -Placement | -Namespace");
}

#[test]
fn in_a_living_namespace_a_rule_is_deleted_at_once() {
    let mut ledger = settled(&[SHOP, PLACEMENT, WEB]);
    ledger.gone(&key(PLACEMENT), None);
    assert_eq!(drain(&mut ledger), "-Placement");
}

#[test]
fn a_rule_does_not_outlast_its_namespace_into_a_new_one_of_the_same_name() {
    let mut ledger = settled(&[SHOP, PLACEMENT, WEB]);
    ledger.gone(&key(PLACEMENT), Some(5));
    ledger.seen(&key(SHOP), Manifest { active_at: 4, ..manifest(1) });
    assert_eq!(drain(&mut ledger), "");
    ledger.seen(&key(SHOP), Manifest { uid: "new".into(), active_at: 9, ..manifest(1) });
    assert_eq!(drain(&mut ledger), "-Placement Namespace");
}

#[test]
fn a_definition_is_deleted_after_its_instances() {
    let mut ledger = settled(&[WIDGETS, WIDGET, "example.org/Gadget/shop/one"]);
    ledger.define("gadgets.example.org".into(), definition("Gadget", false));
    ledger.define("widgets.example.org".into(), definition("Widget", true));
    ledger.gone(&key(WIDGETS), None);
    assert_eq!(drain(&mut ledger), "");

    ledger.undefine("widgets.example.org");
    assert_eq!(ledger.instances_of_deleted("widgets.example.org"), [key(WIDGET)]);
    ledger.gone(&key(WIDGET), None);
    assert_eq!(drain(&mut ledger), "-Widget | -CustomResourceDefinition");
}

#[test]
fn a_deleted_definition_takes_no_built_in_kind_of_its_group_with_it() {
    let ledger = settled(&["networking.k8s.io/Ingress/shop/web"]);
    assert_eq!(ledger.instances_of_deleted("routes.networking.k8s.io"), []);
}
