//! Many objects in one binding, and one object in several.

use berth_model::{CopyState, Observation, rules::Prune};
use berth_proto::Bound;
use serde_json::{Value, json};

use super::{member::*, rig::*};

fn states(observation: &Observation) -> Vec<CopyState> {
    observation.copies.iter().map(|copy| copy.state).collect()
}

#[tokio::test]
async fn the_oldest_set_gives_the_content_and_only_one_that_differs_is_outranked() {
    let member = Member::shared().await;
    let mut rig = Rig::start(Some(&member.credentials)).await;
    member.apply(&namespace("rank")).await;
    let [old, new] = ["old", "new"].map(|value| config("rank", "a", json!({"a": value})));
    rig.bind(rig.set("young", 9, &[&new])).await;
    rig.bind(rig.set("b", 1, &[&new])).await;
    rig.bind(rig.set("a", 1, &[&old])).await;
    assert_eq!(states(&rig.bind(rig.set("equal", 5, &[&old])).await), [CopyState::Applied]);
    until!(["young", "b"].iter().all(|name| states(&rig.of_set(name)) == [CopyState::Outranked]));

    rig.bind(Bound { suspended: true, ..rig.set("a", 1, &[&old]) }).await;
    rig.settle("rank").await;
    assert_eq!(member.get(&old).await["data"]["a"], "old", "a pause hands the copy to nobody");

    rig.bind(Bound { workload: set_key("a"), ..leaving(&[&old], Prune::Delete) }).await;
    until!(states(&rig.of_set("young")) == [CopyState::Applied] && member.get(&old).await["data"]["a"] == "new");
    until!(states(&rig.of_set("equal")) == [CopyState::Outranked]);
}

#[tokio::test]
async fn a_set_agrees_with_a_main_object_of_the_same_replica_count() {
    let member = Member::shared().await;
    let mut rig = Rig::start(Some(&member.credentials)).await;
    let mut web = deployment("counted", "web", "app:1");
    rig.deliver(&[&web]).await;
    for (replicas, state) in [(2, CopyState::Applied), (3, CopyState::Outranked)] {
        web["spec"]["replicas"] = replicas.into();
        assert_eq!(states(&rig.bind(rig.set("counted", 1, &[&web])).await), [state]);
    }
}

#[tokio::test]
async fn a_refused_item_holds_back_later_classes_but_not_its_peers() {
    let member = Member::shared().await;
    let mut rig = Rig::start(Some(&member.credentials)).await;
    let (bad, good) = (config("peers", "a", json!({"not a key": ""})), config("peers", "b", json!({})));
    let all = [&namespace("peers"), &bad, &good, &deployment("peers", "web", "app:1")];
    let observation = rig.bind(rig.set("peers", 1, &all)).await;
    assert_eq!(states(&observation), [CopyState::Applied, CopyState::Failed, CopyState::Applied, CopyState::Waiting]);
}

#[tokio::test]
async fn a_large_set_is_reported_once_and_an_edit_of_one_item_is_one_request() {
    let member = Member::shared().await;
    let mut rig = Rig::start(Some(&member.credentials)).await;
    let controller = |index| {
        object(
            "v1",
            "ReplicationController",
            "large",
            &format!("r-{index}"),
            json!({"spec": {
                "replicas": 0,
                "template": {"metadata": {"labels": {"a": "b"}}, "spec": {"containers": [{"name": "app", "image": "app:1"}]}},
            }}),
        )
    };
    let mut all: Vec<Value> = [namespace("large")].into_iter().chain((0..500).map(controller)).collect();
    for applies in [500, 501] {
        let observation = rig.bind(rig.set("large", 1, &all.iter().collect::<Vec<_>>())).await;
        assert_eq!(states(&observation), [CopyState::Applied; 501]);
        assert_eq!(member.applies("replicationcontrollers").await, applies);
        all[250]["metadata"]["labels"] = json!({"edited": "yes"});
    }
    assert_eq!(rig.heard.lock().history[&set_key("large")].len(), 2);
}

#[tokio::test]
async fn a_namespace_goes_after_its_contents_and_a_set_that_returns_meanwhile_ends_whole() {
    let member = Member::shared().await;
    let mut rig = Rig::start(Some(&member.credentials)).await;
    let (space, settings) = (namespace("return"), config("return", "a", json!({"a": "1"})));
    let (all, hold) = ([&space, &settings], |names: Value| json!({"metadata": {"finalizers": names}}));
    let gone = Bound { workload: set_key("return"), ..leaving(&all, Prune::Delete) };
    rig.bind(rig.set("return", 1, &all)).await;
    let uid = member.uid(&space).await;
    for manifest in all {
        member.patch(manifest, hold(json!(["example.org/hold"]))).await;
    }

    assert_eq!(rig.bind(gone).await.removals.len(), 2);
    assert!(member.get(&space).await["metadata"]["deletionTimestamp"].is_null());
    member.patch(&settings, hold(Value::Null)).await;
    until!(!member.get(&space).await["metadata"]["deletionTimestamp"].is_null());

    assert_eq!(states(&rig.bind(rig.set("return", 1, &all)).await), [CopyState::Waiting; 2]);
    member.patch(&space, hold(Value::Null)).await;
    until!(states(&rig.of_set("return")) == [CopyState::Applied; 2]);
    assert!(member.uid(&space).await != uid && member.get(&settings).await["data"] == settings["data"]);
}

#[tokio::test]
async fn a_stray_keeps_its_namespace() {
    let member = Member::shared().await;
    let mut rig = Rig::start(Some(&member.credentials)).await;
    let (space, stray) = (namespace("strayed"), config("strayed", "a", json!({})));
    rig.bind(rig.set("strayed", 1, &[&space, &stray])).await;
    let observation = rig.bind(Bound { workload: set_key("strayed"), ..leaving(&[&space], Prune::Delete) }).await;
    assert_eq!(observation.spared[0].message, "it still holds ConfigMap strayed/a");
}
