//! Leases, credentials and outages.

use berth_proto::v1::Credentials;
use berth_sandbox::{Break, Proxy, Role};
use serde_json::json;

use super::{member::*, rig::*};

#[tokio::test]
async fn a_lapsed_lease_writes_nothing_until_it_is_renewed() {
    let member = Member::shared().await;
    let (mut rig, mut other) =
        (Rig::start(Some(&member.credentials)).await, Rig::start(Some(&member.credentials)).await);
    let [old, new] = ["old", "new"].map(|name| config("lapse", name, json!({})));
    rig.deliver(&[&old]).await;

    rig.set_leased(false);
    member.delete(&old).await;
    rig.bind_all(vec![rig.bound(&[&new])]).await;
    other.settle("lapse").await;
    assert!(member.get(&old).await.is_null() && member.get(&new).await.is_null());

    rig.set_leased(true);
    until!(!member.get(&old).await.is_null() && !member.get(&new).await.is_null());
}

#[tokio::test]
async fn missing_and_revoked_credentials_are_named_and_new_ones_take_effect_at_once() {
    let member = Member::shared().await;
    let mut rig = Rig::start(None).await;
    until!(rig.facts().trouble.is_some_and(|trouble| trouble.contains("berth cluster join")));

    member.apply(&namespace("tokens")).await;
    let account = member.apply(&object("v1", "ServiceAccount", "tokens", "berth", json!({}))).await;
    let grant = json!({
        "roleRef": {"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": "cluster-admin"},
        "subjects": [{"kind": "ServiceAccount", "namespace": "tokens", "name": "berth"}],
    });
    member.apply(&object("rbac.authorization.k8s.io/v1", "ClusterRoleBinding", "", "tokens", grant)).await;
    let mut credentials = Credentials { service_account: "tokens/berth".into(), ..member.credentials.clone() };
    // The second token is asked for with the first, as in a renewal.
    for _ in 0..2 {
        let token = async || crate::renewal::request_token(&credentials, 3600).await;
        until!(token().await.is_ok());
        credentials.token = token().await.unwrap();
    }
    rig.set_credentials(&credentials).await;
    let web = deployment("tokens", "web", "app:1");
    rig.deliver(&[&web]).await;
    until!(rig.facts().trouble.is_none() && rig.facts().version.starts_with("v1."));

    member.delete(&account).await;
    until!(rig.facts().trouble.is_some_and(|trouble| trouble.contains("credentials")));
    assert!(rig.facts().reachable);
    member.patch(&web, json!({"spec": {"replicas": 5}})).await;
    rig.set_credentials(&member.credentials).await;
    until!(member.get(&web).await["spec"]["replicas"] == 2 && rig.facts().trouble.is_none());
}

#[tokio::test]
async fn a_cluster_that_stops_answering_keeps_its_observations_and_catches_up() {
    let member = Member::own(Role::Bare).await;
    let mut rig = Rig::start(Some(&member.credentials)).await;
    let [first, second] = ["app:1", "app:2"].map(|image| deployment("silent", "web", image));
    rig.deliver(&[&first]).await;
    until!(rig.facts().reachable);
    let (uid, before) = (member.uid(&first).await, rig.facts());

    member.cluster.api_server().freeze();
    rig.bind_all(vec![rig.bound(&[&second])]).await;
    until!(!rig.facts().reachable);
    assert!(rig.facts().trouble.is_some() && rig.facts().served == before.served);
    assert_eq!(rig.reports(&first), 1);

    member.cluster.api_server().thaw();
    until!(image(&member.get(&first).await) == "app:2" && rig.facts().reachable && rig.reports(&first) == 2);
    assert_eq!(member.uid(&first).await, uid);
}

#[tokio::test]
async fn watches_that_a_black_hole_swallowed_are_opened_again() {
    let member = Member::shared().await;
    let proxy = Proxy::start(member.cluster.port()).unwrap();
    let server = format!("https://127.0.0.1:{}", proxy.port());
    let mut rig = Rig::start(Some(&Credentials { server, ..member.credentials.clone() })).await;
    let web = deployment("swallowed", "web", "app:1");
    rig.deliver(&[&web]).await;
    until!(rig.facts().reachable);

    proxy.set(Some(Break::Swallow));
    member.patch(&web, json!({"spec": {"replicas": 5}})).await;
    until!(!rig.facts().reachable);
    proxy.set(None);
    until!(member.get(&web).await["spec"]["replicas"] == 2);
}
