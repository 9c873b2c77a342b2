//! Objects that a cluster already had.

use berth_model::{
    CopyState,
    rules::{Existing, Prune},
};
use http::Method;
use serde_json::json;

use super::{member::*, rig::*};

#[tokio::test]
async fn a_foreign_object_conflicts_until_adopted_and_then_loses_dropped_fields() {
    let member = Member::shared().await;
    let mut rig = Rig::start(Some(&member.credentials)).await;
    let space = member.apply(&namespace("adopt")).await;
    let theirs = config("adopt", "a", json!({"kept": "1", "dropped-now": "1", "dropped-later": "1"}));
    let path = "/api/v1/namespaces/adopt/configmaps?fieldManager=installer";
    member.api.send(Method::POST, path, "application/json", &theirs).await.unwrap();
    let before = member.patch(&theirs, json!({"metadata": {"annotations": {"controller": "own"}}})).await;

    let ours = config("adopt", "a", json!({"kept": "2", "dropped-later": "1"}));
    let mut bound = rig.bound(&[&ours]);
    assert_eq!(rig.bind(bound.clone()).await.copies[1].state, CopyState::Conflict);
    assert_eq!(member.get(&ours).await, before);
    assert_eq!(member.get(&space).await, space, "an ensured namespace is left untouched");

    bound.items[1].existing = Existing::Adopt;
    assert_eq!(rig.bind(bound).await.copies[1].state, CopyState::Applied);
    assert_eq!(member.get(&ours).await["data"], ours["data"]);

    rig.deliver(&[&config("adopt", "a", json!({"kept": "2"}))]).await;
    let after = member.get(&ours).await;
    assert_eq!(after["data"], json!({"kept": "2"}));
    assert_eq!(after["metadata"]["uid"], before["metadata"]["uid"]);
    assert_eq!(after["metadata"]["annotations"]["controller"], "own");
}

#[tokio::test]
async fn a_conflict_ends_when_the_foreign_object_goes_and_a_removal_never_deletes_one() {
    let member = Member::shared().await;
    let mut rig = Rig::start(Some(&member.credentials)).await;
    member.apply(&namespace("clash")).await;
    let [leaves, stays] = ["leaves", "stays"].map(|name| config("clash", name, json!({})));
    for manifest in [&leaves, &stays] {
        member.apply(manifest).await;
        assert_eq!(rig.bind(rig.bound(&[manifest])).await.copies[1].state, CopyState::Conflict);
    }
    member.delete(&leaves).await;
    until!(rig.copy(&leaves).state == CopyState::Applied);

    assert_eq!(rig.remove(&[&stays], Prune::Delete).await.removals, []);
    assert!(!member.get(&stays).await.is_null());
}

#[tokio::test]
async fn an_adoption_that_the_object_would_refuse_changes_nothing() {
    let member = Member::shared().await;
    let mut rig = Rig::start(Some(&member.credentials)).await;
    member.apply(&namespace("refuse")).await;
    let before = member.apply(&job("refuse", "app:1")).await;
    let mut bound = rig.bound(&[&job("refuse", "app:2")]);
    bound.items[1].existing = Existing::Adopt;
    assert_eq!(rig.bind(bound).await.copies[1].state, CopyState::Failed);
    assert_eq!(member.get(&before).await, before);
}

#[tokio::test]
async fn an_equal_object_is_adopted_and_orphaned_with_its_template_as_it_was() {
    let member = Member::shared().await;
    let mut rig = Rig::start(Some(&member.credentials)).await;
    member.apply(&namespace("equal")).await;
    let (mut ours, mut theirs) = (deployment("equal", "web", "app:1"), deployment("equal", "web", "app:1"));
    ours["metadata"]["labels"] = json!({"dropped": "later"});
    theirs["metadata"] = ours["metadata"].clone();
    theirs["spec"]["template"]["metadata"]["annotations"] = json!({"checksum": "1"});
    let path = "/apis/apps/v1/namespaces/equal/deployments?fieldManager=helm";
    let before = member.api.send(Method::POST, path, "application/json", &theirs).await.unwrap();
    let is_untouched = async || member.get(&ours).await["spec"]["template"] == before["spec"]["template"];

    let mut bound = rig.bound(&[&ours]);
    bound.items[1].existing = Existing::AdoptIfEqual;
    assert_eq!(rig.bind(bound).await.copies[1].state, CopyState::Conflict);
    assert_eq!(rig.differences(&ours), ["/spec/replicas: 1, not 2"]);
    assert_eq!(member.get(&ours).await, before);
    member.patch(&ours, json!({"spec": {"replicas": 2}})).await;
    until!(rig.copy(&ours).state == CopyState::Applied && rig.differences(&ours).is_empty());
    assert!(is_untouched().await);

    rig.deliver(&[&deployment("equal", "web", "app:1")]).await;
    assert!(member.get(&ours).await["metadata"]["labels"]["dropped"].is_null() && is_untouched().await);
    rig.remove(&[&ours], Prune::Orphan).await;
    assert!(is_untouched().await && member.uid(&ours).await == before["metadata"]["uid"]);
}

#[tokio::test]
async fn an_object_with_an_owner_is_adopted_only_as_co_owned_and_outlasts_its_removal() {
    let member = Member::shared().await;
    let mut rig = Rig::start(Some(&member.credentials)).await;
    member.apply(&namespace("owned")).await;
    let owner = member.apply(&config("owned", "owner", json!({}))).await;
    let owners = json!([{"apiVersion": "v1", "kind": "ConfigMap", "name": "owner", "uid": owner["metadata"]["uid"]}]);
    let ours = config("owned", "a", json!({"a": "1"}));
    member.apply(&object("v1", "ConfigMap", "owned", "a", json!({"metadata": {"ownerReferences": owners}}))).await;

    let mut bound = rig.bound(&[&ours]);
    bound.items[1].existing = Existing::Adopt;
    assert!(rig.bind(bound.clone()).await.copies[1].message.contains("has another owner"));
    bound.items[1].policy.co_own = true;
    assert_eq!(rig.bind(bound).await.copies[1].state, CopyState::Applied);
    assert_eq!(rig.remove(&[&ours], Prune::Delete).await.spared[0].message, "it has another owner");
    assert_eq!(member.get(&ours).await["metadata"]["ownerReferences"], owners);
}

#[tokio::test]
async fn reclaiming_takes_back_a_released_copy_and_no_stranger() {
    let member = Member::shared().await;
    let mut rig = Rig::start(Some(&member.credentials)).await;
    let [ours, theirs] = ["ours", "theirs"].map(|name| deployment("reclaimed", name, "app:1"));
    rig.deliver(&[&ours]).await;
    rig.remove(&[&ours], Prune::Orphan).await;
    member.apply(&theirs).await;
    let bound = rig.bound(&[&ours]);
    assert_eq!(rig.bind(bound).await.copies[1].state, CopyState::Conflict);

    for (manifest, state) in [(&ours, CopyState::Applied), (&theirs, CopyState::Conflict)] {
        let mut bound = rig.bound(&[manifest]);
        bound.items[1].policy.reclaim = true;
        rig.bind(bound).await;
        until!(rig.copy(manifest).state == state);
    }
}
