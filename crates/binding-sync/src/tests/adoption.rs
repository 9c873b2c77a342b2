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
