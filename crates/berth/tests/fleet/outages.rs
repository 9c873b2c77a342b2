//! Parts that stop: members, Postgres and Berth itself.

use berth_sandbox::Options;
use k8s_openapi::api::apps::v1::Deployment;
use kube::ResourceExt;
use tonic::Code;

use crate::rig::{Rig, deployment, object, options, placement, until};

const SERVICES: [&str; 4] = ["api", "scheduler", "binding-sync", "status-aggregator"];

async fn restart_berth(rig: &Rig) {
    for service in SERVICES {
        rig.fleet.process(service).kill().await;
    }
    for service in SERVICES {
        rig.fleet.process(service).start().unwrap();
    }
    rig.fleet.ready().await.unwrap();
}

async fn cluster_reason(rig: &Rig, member: &str) -> String {
    rig.verdict(&format!("Cluster/{member}"), "Ready").await.0
}

#[tokio::test(flavor = "multi_thread")]
async fn without_postgres_calls_are_unavailable_and_no_copy_changes() {
    let rig = Rig::start(Options { members: 1, ..options() }).await;
    rig.apply(&(deployment("web", 1) + &placement("web", "web", "clusters: [{}]"))).await;
    rig.ready("Deployment/web").await;
    let (before, status) = (rig.copy("member-1", "web").await, rig.get("Deployment/web").await.status);

    rig.fleet.postgres().stop().await;
    until(async || rig.try_get("Deployment/web").await.unwrap_err().message().to_owned(), "Postgres cannot be reached")
        .await;
    assert_eq!(rig.try_apply(&deployment("web", 2)).await.unwrap_err().code(), Code::Unavailable);
    rig.fleet.postgres().start_again().await.unwrap();
    until(async || rig.try_get("Deployment/web").await.is_ok(), true).await;
    restart_berth(&rig).await;

    rig.apply(&(deployment("later", 1) + &placement("later", "later", "clusters: [{}]"))).await;
    rig.ready("Deployment/later").await;
    assert_eq!(rig.copy("member-1", "web").await.resource_version(), before.resource_version());
    assert_eq!(rig.get("Deployment/web").await.status, status);
}

#[tokio::test(flavor = "multi_thread")]
async fn an_outage_moves_only_what_asks_for_it_and_leaves_nothing_over() {
    let rig = Rig::start(options()).await;
    let first = "clusters: [{names: [member-1]}], fallback: [{clusters: [{names: [member-2]}]}]";
    let mobile = placement("mobile", "mobile", &format!("{first}, failover: {{unreachableSeconds: 1}}"));
    rig.apply(&(deployment("mobile", 1) + &mobile + &deployment("fixed", 2) + &placement("fixed", "fixed", first)))
        .await;
    rig.wait(vec![rig.key("Deployment/mobile"), rig.key("Deployment/fixed")], None).await;
    let uid = rig.copy("member-1", "fixed").await.uid();

    // It goes on accepting connections, and never answers.
    rig.fleet.member("member-1").api_server().freeze();
    until(async || cluster_reason(&rig, "member-1").await, "Silent").await;
    until(async || rig.counter("Deployment/fixed", "readyReplicas").await, 0).await;
    let (reason, message) = rig.verdict("Deployment/fixed", "Ready").await;
    assert!(reason == "ClusterSilent" && message.starts_with("member-1"), "{reason}: {message}");
    rig.ready("Deployment/mobile").await;
    let replacement = rig.copy("member-2", "mobile").await.uid();
    rig.apply(&deployment("fixed", 3)).await;

    restart_berth(&rig).await;
    rig.fleet.member("member-1").api_server().thaw();
    rig.until_spread("fixed", "member-1:3/3").await;
    rig.until_spread("mobile", "member-2:1/1").await;
    assert_eq!(rig.copy("member-1", "fixed").await.uid(), uid);
    assert_eq!(rig.copy("member-2", "mobile").await.uid(), replacement);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_cluster_that_leaves_keeps_what_it_runs_even_if_it_is_gone_for_good() {
    let rig = Rig::start(Options { members: 2, ..options() }).await;
    rig.apply(&(deployment("web", 1) + &placement("web", "web", "clusters: [{}]"))).await;
    rig.ready("Deployment/web").await;
    let copy: Deployment = rig.copy("member-2", "web").await;

    rig.fleet.member("member-2").api_server().stop().await;
    let left = rig.fleet.berth(&["cluster", "leave", "member-2"]).await.unwrap();
    assert!(left.contains("web"), "{left}");
    rig.ready("Deployment/web").await;
    assert_eq!(rig.get("Deployment/web").await.status.unwrap().copies.len(), 1);

    rig.fleet.member("member-2").api_server().start().unwrap();
    rig.fleet.member("member-2").ready().await.unwrap();
    let kubeconfig = rig.fleet.member("member-2").kubeconfig().to_str().unwrap();
    rig.fleet.berth(&["cluster", "join", "member-2", "--kubeconfig", kubeconfig]).await.unwrap();
    until(async || rig.get("Deployment/web").await.status.unwrap().copies.len(), 2).await;
    rig.ready("Deployment/web").await;
    assert_eq!(rig.copy("member-2", "web").await.uid(), copy.uid());

    let taint = "spec: {taints: [{key: maintenance, effect: NoExecute}]}";
    rig.apply(&object("berth.dev/v1alpha1", "Cluster", "member-2", taint)).await;
    rig.until_spread("web", "member-1:1/1").await;
}
