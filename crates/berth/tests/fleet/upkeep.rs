//! What keeps an installation going for years: collection and rotation.

use std::{
    fs,
    sync::atomic::{AtomicBool, AtomicU32, Ordering::Relaxed},
};

use berth_proto::{Connection, v1};
use berth_sandbox::Options;
use k8s_openapi::api::core::v1::Secret;

use crate::{
    backups::{everywhere, settings, version},
    rig::{Rig, object, options, until},
};

const SERVICES: [&str; 4] = ["api", "scheduler", "binding-sync", "status-aggregator"];

async fn sql(rig: &Rig, query: &str) -> String {
    rig.fleet.postgres().sql(query).await.unwrap()
}

#[tokio::test(flavor = "multi_thread")]
async fn after_churn_the_tables_are_as_large_as_before_and_an_absent_reader_gets_a_snapshot() {
    let env = vec![("BERTH_RETENTION_SECONDS".into(), "1".into())];
    let rig = Rig::start(Options { members: 1, bare: true, env, ..options() }).await;
    rig.apply(&(everywhere() + &settings("kept", 1))).await;
    rig.ready("ConfigMap/kept").await;
    rig.apply(&settings("kept", 2)).await;
    rig.ready("ConfigMap/kept").await;
    let tables = ["contents", "intent", "workloads", "observations", "statuses", "clusters", "credentials", "reports"];
    let count = tables.map(|table| format!("SELECT '{table}', count(*) FROM {table}")).join(" UNION ALL ");
    let rows = async || sql(&rig, &format!("{count} ORDER BY 1")).await;
    let watch = async |resume_token| {
        let request = v1::WatchRequest { resume_token, ..Default::default() };
        rig.client().watch(request).await.unwrap().into_inner().message().await.unwrap().unwrap()
    };
    let (before, token) = (rows().await, watch(String::new()).await.resume_token);

    sql(&rig, "INSERT INTO reports VALUES ('departed', 1, 1, now())").await;
    for round in 0..3 {
        let names: Vec<_> = (0..10).map(|index| format!("passing-{round}-{index}")).collect();
        let keys: Vec<_> = names.iter().map(|name| rig.key(&format!("ConfigMap/{name}"))).collect();
        for edit in 1..=2 {
            rig.apply(&names.iter().map(|name| settings(name, edit)).collect::<String>()).await;
            rig.wait(keys.clone(), None).await;
        }
        rig.client().delete(v1::DeleteRequest { keys, ignore_not_found: false }).await.unwrap();
    }
    until(&rows, before).await;
    assert!(watch(token).await.reset);

    // With nothing in memory, the earlier revision can only come from what the collector has left.
    rig.fleet.process("scheduler").restart().await.unwrap();
    rig.fleet.ready().await.unwrap();
    rig.fleet.berth(&["rollback", "configmap/kept", "-n", "shop"]).await.unwrap();
    until(async || version(&rig, "kept").await, "1").await;
}

fn secret(number: u32) -> String {
    object("v1", "Secret", &format!("s{}", number % 20), &format!("stringData: {{number: '{number}'}}"))
}

async fn delivered(rig: &Rig, number: u32) -> bool {
    let copy = rig.on::<Secret>("member-1").get_opt(&format!("s{}", number % 20)).await.unwrap();
    copy.and_then(|copy| copy.data?.remove("number")).is_some_and(|value| value.0 == number.to_string().as_bytes())
}

#[tokio::test(flavor = "multi_thread")]
async fn every_credential_is_replaced_under_a_stream_of_writes_with_no_restart() {
    let rig = Rig::start(Options { members: 1, bare: true, ..options() }).await;
    let (fleet, dir) = (&rig.fleet, rig.fleet.credentials_dir());
    rig.apply(&object("berth.dev/v1alpha1", "Placement", "all", "spec: {select: [{kind: Secret}], clusters: [{}]}"))
        .await;
    let read = |file: &str| fs::read_to_string(dir.join(file)).unwrap();
    let accepted = async |ca: &str, token: &str| {
        let connection = Connection::new(fleet.api_url(), ca.as_bytes(), token).unwrap();
        let refusal = connection.berth().list_kinds(v1::ListKindsRequest::default()).await.err();
        refusal.is_none_or(|status| status.code() == tonic::Code::PermissionDenied)
    };
    let rotate =
        async |args: &[&str]| fleet.berth(&[&["rotate"], args, &["--dir", dir.to_str().unwrap()]].concat()).await;
    let (old_ca, old_service, old_admin) = (read("ca.crt"), read("service.token"), read("admin.token"));
    let pids = SERVICES.map(|service| fleet.process(service).pid());

    let (done, written) = (AtomicBool::new(false), AtomicU32::new(0));
    let writes = async {
        while !done.load(Relaxed) {
            let number = written.load(Relaxed) + 1;
            let file = v1::File::text("s.yaml", secret(number));
            let connection = Connection::new(fleet.api_url(), read("ca.crt").as_bytes(), &read("admin.token")).unwrap();
            connection
                .berth()
                .apply(v1::ApplyRequest { files: vec![file], namespace: "shop".into(), ..Default::default() })
                .await
                .unwrap();
            until(async || delivered(&rig, number).await, true).await;
            written.store(number, Relaxed);
        }
    };
    let rotations = async {
        until(async || written.load(Relaxed) > 2, true).await;
        rotate(&["encryption-key"]).await.unwrap();
        rotate(&["certificate"]).await.unwrap();
        let take = async |step| {
            for what in ["authority", "service-token", "admin-token"] {
                rotate(&[what, step]).await.unwrap();
            }
        };
        take("add").await;
        for file in ["service.token", "admin.token"] {
            until(async || accepted(&old_ca, read(file).lines().last().unwrap()).await, true).await;
        }
        take("switch").await;
        until(async || accepted(&old_ca, &old_admin).await, false).await;
        let url = fleet.postgres().url();
        until(async || rotate(&["encryption-key", "--retire", "--database-url", &url]).await.is_ok(), true).await;
        fleet.postgres().reload_certificate().await.unwrap();
        take("retire").await;
        for token in [&old_service, &old_admin] {
            until(async || accepted(&read("ca.crt"), token).await, false).await;
        }
        let so_far = written.load(Relaxed);
        until(async || written.load(Relaxed) > so_far + 2, true).await;
        done.store(true, Relaxed);
    };
    tokio::join!(writes, rotations);
    let recorded = "SELECT string_agg(action, ' ' ORDER BY id) FROM audit WHERE subject LIKE '%/Token//admin%'";
    assert_eq!(sql(&rig, recorded).await, "Created Created Configured Configured Revoked");

    let rig = Rig::new(fleet.clone(), "shop");
    let disconnect = "SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE application_name = 'berth'";
    fs::write(dir.join("postgres.password"), "another").unwrap();
    let change = format!("BEGIN; ALTER ROLE berth PASSWORD 'another'; COMMIT; {disconnect}");
    sql(&rig, &change).await;
    let next = written.fetch_add(1, Relaxed) + 1;
    until(async || rig.try_apply(&secret(next)).await.is_ok(), true).await;
    until(async || delivered(&rig, next).await, true).await;
    assert_eq!(SERVICES.map(|service| fleet.process(service).pid()), pids);

    // A new scheduler has only the new key, and binding-sync must reach it under the new authority and token.
    fleet.process("scheduler").restart().await.unwrap();
    let last = written.load(Relaxed) + 1;
    rig.apply(&secret(last)).await;
    until(async || delivered(&rig, last).await, true).await;
}
