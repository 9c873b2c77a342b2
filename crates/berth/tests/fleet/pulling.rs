//! Pull mode, with the agent as a process that can reach the API only through a proxy.

use std::{process::Stdio, time::Duration};

use berth_proto::{Connection, v1};
use berth_sandbox::{Break, Links, Options};
use k8s_openapi::api::core::v1::ConfigMap;
use kube::{
    Api,
    api::{ApiResource, DynamicObject, GroupVersionKind, Patch, PatchParams},
};
use serde_json::Value;
use tokio::{
    io::{AsyncBufReadExt, AsyncWriteExt, BufReader, copy_bidirectional},
    net::{TcpListener, TcpStream},
    process::{Child, Command},
    sync::watch,
};
use tonic::{Code, Status};

use crate::rig::{Rig, object, options, until};

/// A user with the password `p@ss`, as in a URL and as in a header.
const LOGIN: [&str; 2] = ["ada:p%40ss", "Basic YWRhOnBAc3M="];

/// A CONNECT proxy to the API alone, which asks for [`LOGIN`]. Setting `open` to false ends its tunnels, and refuses new ones.
pub struct Proxy {
    url: String,
    open: watch::Sender<bool>,
}

impl Proxy {
    pub async fn start(api: &str) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let (url, api) =
            (format!("http://{}@{}", LOGIN[0], listener.local_addr().unwrap()), api.replace("https://", ""));
        let (open, state) = watch::channel(true);
        tokio::spawn(async move {
            while let Ok((client, _)) = listener.accept().await {
                let (api, mut state) = (api.clone(), state.clone());
                tokio::spawn(async move {
                    tokio::select! {
                        biased;
                        _ = state.wait_for(|open| !open) => {}
                        _ = tunnel(client, &api) => {}
                    }
                });
            }
        });
        Self { url, open }
    }
}

async fn tunnel(client: TcpStream, api: &str) -> std::io::Result<()> {
    let (mut client, mut head) = (BufReader::new(client), String::new());
    while client.read_line(&mut head).await? > "\r\n".len() {}
    if head.starts_with(&format!("CONNECT {api} ")) && head.contains(LOGIN[1]) {
        let mut server = TcpStream::connect(api).await?;
        client.write_all(b"HTTP/1.1 200 OK\r\n\r\n").await?;
        copy_bidirectional(&mut client, &mut server).await?;
    }
    Ok(())
}

/// Applies the manifest to the member, and returns the files of its Secret.
pub async fn install(rig: &Rig, manifest: &str) -> Value {
    let mut files = Value::Null;
    for document in manifest.split("\n---\n") {
        let object: DynamicObject = serde_json::from_value(serde_saphyr::from_str(document).unwrap()).unwrap();
        let kind = ApiResource::from_gvk(&GroupVersionKind::try_from(object.types.as_ref().unwrap()).unwrap());
        let client = rig.fleet.member("member-1").client();
        let api: Api<DynamicObject> = match &object.metadata.namespace {
            Some(namespace) => Api::namespaced_with(client, namespace, &kind),
            None => Api::all_with(client, &kind),
        };
        let name = object.metadata.name.as_deref().unwrap();
        api.patch(name, &PatchParams::apply("test").validation_strict(), &Patch::Apply(&object)).await.unwrap();
        files = object.data.get("stringData").cloned().unwrap_or(files);
    }
    files
}

pub fn start_agent(rig: &Rig, files: &Value, proxy: &Proxy, name: &str) -> Child {
    let dir = rig.fleet.dir().join(name);
    std::fs::create_dir(&dir).unwrap();
    for (file, text) in files.as_object().unwrap() {
        std::fs::write(dir.join(file), text.as_str().unwrap()).unwrap();
    }
    let log = std::fs::File::create(dir.join("log")).unwrap();
    Command::new(env!("CARGO_BIN_EXE_berth"))
        .args(["serve", "agent", "--api-url", rig.fleet.api_url()])
        .env_clear()
        .env("BERTH_CREDENTIALS_DIR", &dir)
        .env("KUBECONFIG", rig.fleet.member("member-1").kubeconfig())
        .env("HTTPS_PROXY", &proxy.url)
        .stdin(Stdio::null())
        .stdout(log.try_clone().unwrap())
        .stderr(log)
        .kill_on_drop(true)
        .spawn()
        .unwrap()
}

fn log_of(rig: &Rig, agent: &str) -> String {
    std::fs::read_to_string(rig.fleet.dir().join(agent).join("log")).unwrap()
}

pub fn has_logged(rig: &Rig, agent: &str, words: &str) -> bool {
    log_of(rig, agent).contains(words)
}

pub fn placed(name: &str, value: &str, cluster: &str) -> String {
    let spec = format!("spec: {{select: [{{kind: ConfigMap, name: {name}}}], clusters: [{{names: [{cluster}]}}]}}");
    object("v1", "ConfigMap", name, &format!("data: {{value: {value}}}"))
        + &object("berth.dev/v1alpha1", "Placement", name, &spec)
}

async fn until_value(rig: &Rig, wanted: &str) {
    let value = async || {
        let copy = rig.on::<ConfigMap>("member-1").get_opt("near").await.unwrap();
        copy.and_then(|copy| copy.data?.remove("value")).unwrap_or_default()
    };
    until(value, wanted).await;
}

pub async fn until_cluster_says(rig: &Rig, cluster: &str, words: &str) {
    until(async || rig.verdict(&format!("Cluster/{cluster}"), "Ready").await.1, words).await;
}

pub fn connect(rig: &Rig, token: &str) -> Connection {
    rig.fleet.connect(token).unwrap()
}

async fn snapshot(agent: &Connection, cluster: &str) -> Result<v1::BindingsResponse, Status> {
    let stream = agent.scheduler().bindings(v1::BindingsRequest { cluster: cluster.into(), ..<_>::default() }).await?;
    Ok(stream.into_inner().message().await?.unwrap())
}

pub async fn agent_of(rig: &Rig, cluster: &str) -> Connection {
    let admin = connect(rig, &rig.fleet.admin_token().unwrap());
    let (name, role) = (format!("{cluster}-agent"), v1::TokenRole::Agent.into());
    let request = v1::CreateTokenRequest { name, role, subject: cluster.into(), lifetime_seconds: None };
    connect(rig, &admin.access().create_token(request).await.unwrap().into_inner().secret)
}

/// member-2 is pushed to, so it has credentials that an agent could be after.
async fn an_agent_is_confined_to_its_cluster(rig: &Rig) {
    let (own, other) = (agent_of(rig, "member-1").await, agent_of(rig, "member-2").await);
    let others = snapshot(&other, "member-2").await.unwrap();
    assert_eq!(others.credentials.unwrap().credentials, None);
    let mut items = others.bindings.iter().flat_map(|binding| &binding.items);
    let far = items.find(|item| item.key.as_ref().unwrap().name == "far").unwrap();
    let read = v1::ContentsRequest { hashes: vec![far.content.clone()], ..<_>::default() };
    assert_eq!(other.scheduler().contents(read.clone()).await.unwrap().get_ref().contents.len(), 1);
    assert_eq!(own.scheduler().contents(read.clone()).await.unwrap_err().code(), Code::NotFound);

    let cluster = String::from("member-2");
    let holder = Some(v1::Holder { name: "test".into(), instance: "1".into() });
    let lease = v1::LeaseClustersRequest { await_departure: false, holder, cluster: cluster.clone(), leave: false };
    let report = v1::ClusterReport { cluster: cluster.clone(), ..<_>::default() };
    let refusals = [
        snapshot(&own, &cluster).await.err(),
        own.scheduler().contents(v1::ContentsRequest { cluster: cluster.clone(), ..read }).await.err(),
        own.scheduler().lease_clusters(lease.clone()).await.err(),
        own.aggregator().report(v1::ReportRequest { clusters: vec![report], relayed: false }).await.err(),
        own.aggregator().recall(v1::RecallRequest { cluster }).await.err(),
        own.aggregator().health(v1::HealthRequest {}).await.err(),
    ];
    assert_eq!(refusals.map(|refusal| refusal.map(|it| it.code())), [Some(Code::PermissionDenied); 6]);
    assert!(other.scheduler().lease_clusters(lease).await.unwrap().get_ref().fences.is_empty());
}

/// Has the API serve under a new authority, which these agents are given while they run. Gives the new `ca.crt`.
async fn rotate_authority(rig: &Rig, agents: &[&str]) -> String {
    let (dir, old) = (rig.fleet.credentials_dir(), rig.fleet.ca().unwrap());
    let rotate = async |step| rig.fleet.berth(&["rotate", "authority", step, "--dir", dir.to_str().unwrap()]).await;
    rotate("add").await.unwrap();
    let both = rig.fleet.ca().unwrap();
    for agent in agents {
        std::fs::write(rig.fleet.dir().join(agent).join("ca.crt"), &both).unwrap();
    }
    rotate("switch").await.unwrap();
    let is_trusted = async || {
        let connection = Connection::new(rig.fleet.api_url(), old.as_bytes(), &rig.fleet.admin_token().unwrap());
        connection.unwrap().berth().list_kinds(v1::ListKindsRequest::default()).await.is_ok()
    };
    until(is_trusted, false).await;
    both
}

#[tokio::test(flavor = "multi_thread")]
async fn a_pulled_cluster_is_served_by_one_agent_that_repairs_while_cut_off() {
    let relay = Links::default();
    let detour = relay.detour(|from, to| from == "api" && to != "postgres");
    let env = vec![("BERTH_SILENCE_SECONDS".into(), "10".into())];
    let rig = Rig::start(Options { members: 2, bare: true, detour, env, ..options() }).await;
    let manifest = rig.fleet.berth(&["cluster", "join", "member-1", "--pull", "--image", "example.org/berth:1"]).await;
    let mut files = install(&rig, &manifest.unwrap()).await;
    let joining = connect(&rig, files["join.token"].as_str().unwrap());
    assert_eq!(snapshot(&joining, "member-1").await.unwrap_err().code(), Code::PermissionDenied);
    let pushed =
        async || rig.fleet.postgres().sql("SELECT key FROM credentials WHERE value IS NOT NULL").await.unwrap();
    assert!(pushed().await.contains("member-1"));

    let (proxy, second_proxy) = (Proxy::start(rig.fleet.api_url()).await, Proxy::start(rig.fleet.api_url()).await);
    let mut first = start_agent(&rig, &files, &proxy, "first");
    until(&pushed, "member-2").await;
    until(async || has_logged(&rig, "first", "leased"), true).await;
    rig.apply(&(placed("near", "one", "member-1") + &placed("far", "other", "member-2"))).await;
    until_value(&rig, "one").await;
    rig.wait(["ConfigMap/near", "ConfigMap/far", "Cluster/member-1"].map(|it| rig.key(it)).into(), None).await;
    let again = joining.agents().enroll(v1::EnrollRequest { token_hash: vec![7; 20], ..<_>::default() }).await;
    assert_eq!(again.unwrap_err().code(), Code::Unauthenticated);
    an_agent_is_confined_to_its_cluster(&rig).await;

    // It finds the saved token. Though it alone can reach Berth, it leaves the cluster to the first.
    let mut second = start_agent(&rig, &files, &second_proxy, "second");
    until(async || has_logged(&rig, "second", "standing by"), true).await;
    files["ca.crt"] = rotate_authority(&rig, &["first", "second"]).await.into();
    proxy.open.send_replace(false);
    rig.apply(&placed("near", "two", "member-1")).await;
    until_cluster_says(&rig, "member-1", "its agent has stopped calling").await;
    rig.on::<ConfigMap>("member-1").delete("near", &<_>::default()).await.unwrap();
    until_value(&rig, "one").await;
    proxy.open.send_replace(true);
    until_value(&rig, "two").await;
    assert!(!has_logged(&rig, "second", "leased"));

    let pid = nix::unistd::Pid::from_raw(first.id().unwrap().cast_signed());
    nix::sys::signal::kill(pid, nix::sys::signal::SIGTERM).unwrap();
    assert!(tokio::time::timeout(Duration::from_secs(60), first.wait()).await.unwrap().unwrap().success());
    rig.apply(&placed("near", "three", "member-1")).await;
    until_value(&rig, "three").await;

    // The API answers, but reaches neither the scheduler nor the status-aggregator.
    let complaints = || log_of(&rig, "second").matches("cannot reach Berth").count();
    let so_far = complaints();
    relay.set_all(Some(Break::Cut));
    until(async || complaints() > so_far + 1, true).await;
    rig.apply(&placed("near", "relayed", "member-1")).await;
    rig.on::<ConfigMap>("member-1").delete("near", &<_>::default()).await.unwrap();
    until_value(&rig, "three").await;
    relay.set_all(None);
    until_value(&rig, "relayed").await;

    let _third = start_agent(&rig, &files, &proxy, "third");
    until(async || has_logged(&rig, "third", "standing by"), true).await;
    second.kill().await.unwrap();
    rig.apply(&placed("near", "inherited", "member-1")).await;
    until_value(&rig, "inherited").await;
    assert!(["first", "second", "third"].iter().all(|agent| !has_logged(&rig, agent, "ada:")));

    let kubeconfig = rig.fleet.member("member-1").kubeconfig().to_str().unwrap();
    rig.fleet.berth(&["cluster", "join", "member-1", "--kubeconfig", kubeconfig]).await.unwrap();
    until(async || has_logged(&rig, "third", "refuses the agent's token"), true).await;
    rig.apply(&placed("near", "four", "member-1")).await;
    until_value(&rig, "four").await;

    let other = agent_of(&rig, "member-1").await;
    rig.fleet.berth(&["cluster", "leave", "member-1"]).await.unwrap();
    assert_eq!(snapshot(&other, "member-1").await.unwrap_err().code(), Code::Unauthenticated);
}
