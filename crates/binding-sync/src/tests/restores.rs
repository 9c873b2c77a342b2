//! A database that goes back in time. Each test has a member of its own, since a hold is about all that is on it.

use berth_model::{CopyState, Newer, rules::Prune};
use berth_sandbox::Role;
use serde_json::json;

use super::{member::*, rig::*};

fn newer(rig: &Rig) -> Vec<(String, Newer)> {
    let held = rig.facts().held.unwrap_or_default();
    held.newer.into_iter().map(|(key, newer)| (key.name.into(), newer)).collect()
}

#[tokio::test]
async fn a_new_agent_holds_what_was_created_changed_or_deleted_until_the_bindings_catch_up() {
    let member = Member::own(Role::Bare).await;
    let mut rig = Rig::start(Some(&member.credentials)).await;
    let version = |name, version| config("shop", name, json!({"version": version}));
    let (changed, created, deleted) = (version("changed", "2"), version("created", "1"), version("deleted", "1"));
    rig.deliver(&[&version("changed", "1")]).await;
    rig.deliver(&[&deleted]).await;
    let backup = rig.backup();
    rig.deliver(&[&changed]).await;
    rig.deliver(&[&created]).await;
    rig.remove(&[&deleted], Prune::Delete).await;
    let before = member.get(&changed).await;

    rig.stop();
    rig.restore(backup, true).await;
    rig.restart().await;
    let all = [("changed", Newer::Changed), ("created", Newer::Created), ("deleted", Newer::Deleted)];
    until!(newer(&rig) == all.map(|(name, newer)| (name.to_owned(), newer)));
    until!(rig.copy(&deleted).vanished);
    assert_eq!((rig.copy(&deleted).state, rig.copy(&deleted).unhealthy_since), (CopyState::Waiting, None));
    assert_eq!(rig.facts().trouble, None);

    rig.bind_all(vec![rig.bound(&[&changed]), rig.bound(&[&created])]).await;
    rig.restart().await;
    until!(newer(&rig) == [("deleted".to_owned(), Newer::Deleted)]);
    rig.remove(&[&deleted], Prune::Delete).await;
    until!(rig.facts().held.is_none());
    assert_eq!(member.get(&changed).await, before);
    assert!(member.get(&deleted).await.is_null());

    // The copy keeps its stamp from the lost time, which no longer counts.
    rig.stop();
    rig.bind_all(vec![rig.bound(&[&version("changed", "3")])]).await;
    rig.restart().await;
    until!(member.get(&changed).await["data"]["version"] == "3");
}

#[tokio::test]
async fn an_epoch_that_lost_nothing_holds_nothing_and_one_that_lost_a_pause_waits_for_a_person() {
    let member = Member::own(Role::Bare).await;
    let mut rig = Rig::start(Some(&member.credentials)).await;
    let settings = config("shop", "settings", json!({"a": "1"}));
    rig.deliver(&[&settings]).await;
    rig.stop();
    member.delete(&settings).await;
    rig.restore(rig.backup(), false).await;
    rig.restart().await;
    until!(!member.get(&settings).await.is_null());
    until!(rig.facts().cleared == rig.revision);
    assert!(rig.heard.lock().facts.iter().all(|facts| facts.held.is_none()));

    let backup = rig.backup();
    rig.bind(berth_proto::Bound { suspended: true, ..rig.bound(&[&settings]) }).await;
    member.patch(&settings, json!({"data": {"a": "by hand"}})).await;
    rig.restore(backup, false).await;
    until!(newer(&rig) == [("settings".to_owned(), Newer::Changed)]);
    until!(rig.copy(&settings).state == CopyState::Waiting);
    assert_eq!(member.get(&settings).await["data"]["a"], "by hand");
    rig.confirm().await;
    until!(member.get(&settings).await["data"]["a"] == "1");
}
