//! Creating and updating copies.

use berth_model::{CopyState, Role};
use berth_proto::Bound;
use serde_json::json;

use super::{member::*, rig::*};

#[tokio::test]
async fn an_apply_at_version_one_creates_and_never_updates() {
    let member = Member::shared().await;
    member.apply(&namespace("pin")).await;
    member.apply(&definition("pin.test")).await;
    until!(member.try_apply(&widget("pin.test", "pin", "first")).await.is_ok());
    // The last three may also be created by a plain update.
    for mut manifest in [
        config("pin", "a", json!({})),
        deployment("pin", "a", "app:1"),
        widget("pin.test", "pin", "a"),
        namespace("pin-2"),
        object("v1", "Service", "pin", "a", json!({"spec": {"ports": [{"port": 80}]}})),
        object("rbac.authorization.k8s.io/v1", "Role", "pin", "a", json!({})),
        object("v1", "LimitRange", "pin", "a", json!({})),
    ] {
        manifest["metadata"]["resourceVersion"] = "1".into();
        member.apply(&manifest).await;
        manifest["metadata"]["labels"] = json!({"second": "yes"});
        assert_eq!(member.try_apply(&manifest).await.unwrap_err().code(), Some(409), "{manifest}");
    }
}

#[tokio::test]
async fn items_arrive_in_order_and_an_edit_waits_for_a_refused_dependency() {
    let member = Member::shared().await;
    let mut rig = Rig::start(Some(&member.credentials)).await;
    let (mut settings, web) = (config("order", "settings", json!({"a": "1"})), deployment("order", "web", "app:1"));
    settings["immutable"] = true.into();
    rig.deliver(&[&settings, &web]).await;
    let mut versions = Vec::new();
    for manifest in [&namespace("order"), &settings, &web] {
        versions.push(crate::copy::version(&member.get(manifest).await).unwrap());
    }
    assert!(versions.is_sorted(), "{versions:?}");

    let (mut edited, web) = (settings.clone(), deployment("order", "web", "app:2"));
    edited["data"]["a"] = "2".into();
    let copies = rig.bind(rig.bound(&[&edited, &web])).await.copies;
    assert_eq!([copies[1].state, copies[2].state], [CopyState::Failed, CopyState::Waiting]);
    assert!(copies[1].message.contains("immutable"), "{copies:?}");
    assert_eq!(copies[2].message, "it waits for ConfigMap order/settings");
    rig.settle("order").await;
    assert_eq!(image(&member.get(&web).await), "app:1");

    rig.deliver(&[&settings, &web]).await;
    assert_eq!(image(&member.get(&web).await), "app:2");
}

#[tokio::test]
async fn an_instance_follows_its_definition_with_no_passing_failure() {
    let member = Member::shared().await;
    let mut rig = Rig::start(Some(&member.credentials)).await;
    let instance = widget("follow.test", "follow", "a");
    rig.deliver(&[&definition("follow.test"), &instance]).await;
    until!(rig.facts().served.contains("follow.test/v1/Widget"));

    member.patch(&instance, json!({"spec": {"size": 9}})).await;
    until!(member.get(&instance).await["spec"]["size"] == 1);
}

#[tokio::test]
async fn an_unserved_version_or_a_wrong_scope_is_named_and_delivery_follows_once_it_is_served() {
    let member = Member::shared().await;
    let mut rig = Rig::start(Some(&member.credentials)).await;
    let (instance, unscoped) = (widget("skew.test", "skew", "a"), config("", "nowhere", json!({})));
    for (manifest, why) in [(&instance, "does not serve skew.test/v1 Widget"), (&unscoped, "needs a namespace")] {
        rig.bind(rig.bound(&[manifest])).await;
        let copy = rig.copy(manifest);
        assert!(copy.state == CopyState::Failed && copy.message.contains(why), "{copy:?}");
    }
    member.apply(&definition("skew.test")).await;
    until!(rig.copy(&instance).state == CopyState::Applied);
}

#[tokio::test]
async fn an_edit_of_an_immutable_field_is_refused_and_the_job_stays() {
    let member = Member::shared().await;
    let mut rig = Rig::start(Some(&member.credentials)).await;
    let edited = job("immutable", "app:2");
    rig.deliver(&[&job("immutable", "app:1")]).await;
    let uid = member.uid(&edited).await;

    rig.bind(rig.bound(&[&edited])).await;
    let copy = rig.copy(&edited);
    assert_eq!(copy.state, CopyState::Failed);
    assert!(copy.message.contains("spec.template") && copy.message.contains("immutable"), "{copy:?}");
    rig.settle("immutable").await;
    assert_eq!(member.uid(&edited).await, uid);

    assert!(copy.message.ends_with("delete it on the cluster"), "{copy:?}");
    member.delete(&edited).await;
    until!(image(&member.get(&edited).await) == "app:2");
}

#[tokio::test]
async fn a_suspended_binding_is_observed_but_neither_updated_nor_repaired() {
    let member = Member::shared().await;
    let mut rig = Rig::start(Some(&member.credentials)).await;
    let [first, second] = ["1", "2"].map(|value| config("pause", "a", json!({"a": value})));
    rig.deliver(&[&first]).await;
    rig.bind(Bound { suspended: true, ..rig.bound(&[&first]) }).await;
    assert_eq!(rig.copy(&first).state, CopyState::Applied);

    member.patch(&first, json!({"data": {"a": "local"}})).await;
    until!(rig.copy(&first).state == CopyState::Suspended);
    rig.bind(Bound { suspended: true, ..rig.bound(&[&second]) }).await;
    rig.settle("pause").await;
    assert_eq!(member.get(&first).await["data"]["a"], "local");

    rig.deliver(&[&second]).await;
    assert_eq!(member.get(&first).await["data"]["a"], "2");
}

#[tokio::test]
async fn the_greatest_role_gives_a_shared_objects_content() {
    let member = Member::shared().await;
    let mut rig = Rig::start(Some(&member.credentials)).await;
    let [own, borrowed] = ["own", "borrowed"].map(|value| config("share", "settings", json!({"a": value})));
    rig.deliver(&[&own]).await;
    let observation = rig.deliver(&[&borrowed, &deployment("share", "web", "app:1")]).await;
    assert_eq!(observation.copies[1].stamp, rig.item(&borrowed, Role::Main).stamp(None));
    assert_eq!(member.get(&own).await["data"]["a"], "own");

    rig.forget(&key(&own)).await;
    until!(member.get(&own).await["data"]["a"] == "borrowed");
}

#[tokio::test]
async fn a_copy_stamped_beyond_the_cursor_is_not_rolled_back() {
    let member = Member::shared().await;
    let [old, new] = ["old", "new"].map(|value| config("yield", "a", json!({"a": value})));
    let mut ahead = Rig::start(Some(&member.credentials)).await;
    ahead.revision = 1000;
    ahead.deliver(&[&new]).await;
    ahead.stop();

    let mut behind = Rig::start(Some(&member.credentials)).await;
    behind.bind(behind.bound(&[&old])).await;
    assert!(behind.copy(&old).message.contains("later revision"));
    assert_eq!(member.get(&old).await["data"]["a"], "new");

    behind.revision = 2000;
    behind.settle("yield").await;
    until!(member.get(&old).await["data"]["a"] == "old");
}

#[tokio::test]
async fn each_create_and_update_is_one_request_and_a_restart_makes_and_reports_none() {
    const COUNT: u64 = 600;
    let member = Member::shared().await;
    let mut rig = Rig::start(Some(&member.credentials)).await;
    let template =
        json!({"spec": {"containers": [{"name": "app", "image": "app:1", "ports": [{"containerPort": 80}]}]}});
    let manifests = |round: u64| {
        let rest = json!({"metadata": {"labels": {"round": round.to_string()}}, "template": template});
        (0..COUNT).map(move |index| object("v1", "PodTemplate", "bulk", &format!("t-{index}"), rest.clone()))
    };
    for round in 1..=2 {
        rig.bind_all(manifests(round).map(|manifest| rig.bound(&[&manifest])).collect()).await;
        until!(rig.heard.lock().observations.values().filter(|it| it.revision == rig.revision).count() as u64 == COUNT);
        assert_eq!(member.applies("podtemplates").await, round * COUNT);
    }
    let web = deployment("bulk", "web", "app:1");
    rig.deliver(&[&web]).await;
    let (version, last) = (member.version(&web).await, manifests(2).next_back().unwrap());

    rig.restart().await;
    // Only a copy that has been checked is repaired.
    member.patch(&last, json!({"metadata": {"labels": {"round": "0"}}})).await;
    until!(member.get(&last).await["metadata"]["labels"]["round"] == "2");
    rig.settle("bulk").await;
    assert!(member.applies("podtemplates").await <= 2 * COUNT + 3, "only the edited copy may be tried and written");
    assert_eq!((member.version(&web).await, rig.reports(&web)), (version, 1));
    assert!(manifests(2).all(|manifest| rig.reports(&manifest) == 2));
}

#[tokio::test]
async fn a_copy_that_refuses_an_edit_is_made_anew_only_for_a_new_object_or_on_request() {
    let member = Member::shared().await;
    let mut rig = Rig::start(Some(&member.credentials)).await;
    let metadata = json!({"name": "fixed", "namespace": "anew"});
    let fixed = |value: &str| json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "immutable": true, "data": {"a": value}});
    let claim = |mode: &str| {
        let spec = json!({"accessModes": [mode], "resources": {"requests": {"storage": "1Gi"}}});
        json!({"apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": metadata, "spec": spec})
    };
    let steps = [
        (fixed("1"), "first", false, CopyState::Applied, true),
        (fixed("2"), "first", false, CopyState::Failed, false),
        (fixed("3"), "second", false, CopyState::Applied, true),
        (fixed("3"), "restored", false, CopyState::Applied, false),
        (fixed("4"), "second", true, CopyState::Applied, true),
        (claim("ReadWriteOnce"), "first", false, CopyState::Applied, true),
        (claim("ReadWriteMany"), "second", true, CopyState::Failed, false),
    ];
    for (manifest, uid, recreate, state, is_new) in steps {
        let (before, mut bound) = (member.uid(&manifest).await, rig.bound(&[&manifest]));
        let item = bound.items.last_mut().unwrap();
        (item.uid, item.policy.recreate) = (uid.into(), recreate);
        let stamp = item.stamp(None);
        rig.bind(bound).await;
        until!((rig.copy(&manifest).stamp, rig.copy(&manifest).state) == (stamp, state));
        assert_eq!(member.uid(&manifest).await != before, is_new, "{manifest}");
    }
}
