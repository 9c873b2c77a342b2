//! Placements that report drift, only observe, or do not force.

use berth_model::{
    ApplyPolicy, CopyState,
    rules::{Compare, DriftMode, Prune},
};
use berth_proto::Bound;
use serde_json::json;

use super::{member::*, rig::*};

fn policy(drift: DriftMode, compare: Compare) -> ApplyPolicy {
    ApplyPolicy { drift, compare, ..ApplyPolicy::default() }
}

#[tokio::test]
async fn reported_drift_stays_through_a_restart_until_it_is_undone_overwritten_or_deleted() {
    let member = Member::shared().await;
    let mut rig = Rig::start(Some(&member.credentials)).await;
    let [first, second] = ["info", "warn"].map(|level| config("report", "a", json!({"level": level})));
    let report = policy(DriftMode::Report, Compare::Managed);
    rig.bind(kept(report, rig.bound(&[&first]))).await;
    let set = async |level: &str| member.patch(&first, json!({"data": {"level": level, "extra": "1"}})).await;

    set("debug").await;
    until!(rig.differences(&first) == ["/data/level: debug, not info"]);
    let (drifted, reports) = (rig.copy(&first), rig.reports(&first));
    assert_eq!(drifted.state, CopyState::Drifted);
    rig.restart().await;
    rig.settle("report").await;
    assert_eq!((rig.copy(&first), rig.reports(&first)), (drifted, reports));

    // By now the field is no longer Berth's.
    set("info").await;
    until!(rig.copy(&first).state == CopyState::Applied && rig.copy(&first).differences.is_none());
    set("trace").await;
    until!(rig.differences(&first) == ["/data/level: trace, not info"]);

    member.patch(&first, json!({"metadata": {"labels": null, "annotations": null}, "data": {"level": "off"}})).await;
    until!(rig.differences(&first) == ["/data/level: off, not info"]);
    set("fatal").await;
    until!(rig.differences(&first) == ["/data/level: fatal, not info"]);

    assert_eq!(rig.bind(kept(report, rig.bound(&[&second]))).await.copies[1].state, CopyState::Applied);
    assert_eq!(member.get(&first).await["data"]["level"], "warn");
    member.delete(&first).await;
    until!(member.get(&first).await["data"] == second["data"]);
}

#[tokio::test]
async fn comparing_all_fields_finds_additions_but_not_defaults_or_spelling() {
    let member = Member::shared().await;
    let mut rig = Rig::start(Some(&member.credentials)).await;
    let (web, space, once) = (deployment("whole", "web", "app:1"), namespace("whole"), job("whole", "app:1"));
    let service =
        object("v1", "Service", "whole", "web", json!({"spec": {"type": "NodePort", "ports": [{"port": 80}]}}));
    let all = [&space, &service, &once, &web];
    rig.bind(kept(policy(DriftMode::Report, Compare::All), rig.set("whole", 1, &all))).await;
    rig.restart().await;
    let observation = rig.bind(kept(policy(DriftMode::Report, Compare::All), rig.set("whole", 1, &all))).await;
    assert!(observation.copies.iter().all(|copy| copy.state == CopyState::Applied), "{observation:#?}");

    member.patch(&web, json!({"spec": {"minReadySeconds": 5}})).await;
    until!(rig.of_set("whole").copies[3].state == CopyState::Drifted);
    let observation = rig.bind(kept(policy(DriftMode::Repair, Compare::All), rig.set("whole", 1, &all))).await;
    assert_eq!(observation.copies[3].state, CopyState::Applied);
    assert_eq!(described(&observation.copies[3]), ["/spec/minReadySeconds: 5, not absent"]);
}

#[tokio::test]
async fn an_observer_follows_objects_that_are_not_berths_and_writes_nothing() {
    let member = Member::shared().await;
    let mut rig = Rig::start(Some(&member.credentials)).await;
    let observe = policy(DriftMode::Observe, Compare::Managed);
    let (web, once) = (deployment("observe", "web", "app:1"), job("observe", "app:1"));
    let secret = object("v1", "Secret", "observe", "a", json!({"stringData": {"key": "x"}}));
    let unserved = widget("unserved.test", "observe", "a");
    for manifest in [&web, &once, &secret, &unserved] {
        let observation = rig.bind(kept(observe, rig.bound(&[manifest]))).await;
        assert!(observation.health(&key(manifest), &[]).healthy, "{observation:?}");
        assert_eq!(rig.differences(manifest), ["/: absent, not (the whole object)"]);
    }
    assert!(member.get(&namespace("observe")).await.is_null());

    member.apply(&namespace("observe")).await;
    member.apply(&job("observe", "app:2")).await;
    member.apply(&object("v1", "Secret", "observe", "a", json!({"stringData": {"key": "y"}}))).await;
    member.apply(&web).await;
    until!(rig.differences(&once) == ["/spec/template/spec/containers/0/image: app:2, not app:1"]);
    until!(rig.differences(&secret) == ["/data/key: (redacted), not (redacted)"]);
    until!(rig.differences(&web) == ["/spec/replicas: 1, not 2"]);
    let scaled = member.patch(&web, json!({"spec": {"replicas": 2}})).await;
    until!(rig.differences(&web).is_empty());
    assert_eq!((rig.copy(&web).state, member.get(&web).await), (CopyState::Observed, scaled));
    member.delete(&web).await;
    until!(rig.differences(&web).len() == 1);

    let former = config("observe", "former", json!({}));
    rig.deliver(&[&former]).await;
    let removals = leaving(&[&former], Prune::Delete).removals;
    rig.forget(&key(&former)).await;
    assert_eq!(rig.bind(Bound { removals, ..kept(observe, rig.bound(&[&web])) }).await.spared.len(), 1);
    assert!(!member.get(&former).await.is_null());
}

#[tokio::test]
async fn an_unforced_apply_fails_on_anothers_field_until_that_is_put_back() {
    let member = Member::shared().await;
    let mut rig = Rig::start(Some(&member.credentials)).await;
    let settings = config("unforced", "a", json!({"a": "1"}));
    rig.bind(kept(policy(DriftMode::RepairUnforced, Compare::Managed), rig.bound(&[&settings]))).await;
    member.patch(&settings, json!({"data": {"a": "9"}})).await;
    until!(rig.copy(&settings).state == CopyState::Failed);
    let message = rig.copy(&settings).message;
    assert!(message.contains("meddler") && message.contains(".data.a"), "{message}");
    assert_eq!(member.get(&settings).await["data"]["a"], "9");

    member.patch(&settings, json!({"data": {"a": null}})).await;
    until!(member.get(&settings).await["data"]["a"] == "1" && rig.copy(&settings).state == CopyState::Applied);
}

#[tokio::test]
async fn an_untracked_copy_is_healthy_once_applied() {
    let member = Member::shared().await;
    let mut rig = Rig::start(Some(&member.credentials)).await;
    let web = deployment("untracked", "web", "app:1");
    assert!(!rig.deliver(&[&web]).await.copies[1].healthy);
    let untracked = ApplyPolicy { untracked: true, ..ApplyPolicy::default() };
    let copy = &rig.bind(kept(untracked, rig.bound(&[&web]))).await.copies[1];
    assert!(copy.healthy && copy.unhealthy_since.is_none(), "{copy:?}");
}
