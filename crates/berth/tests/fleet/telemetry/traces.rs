use std::time::{Duration, Instant};

use berth_proto::v1;
use berth_sandbox::Options;
use k8s_openapi::api::core::v1::Secret;
use tokio::{net::TcpListener, sync::watch};

use super::{collector::Collector, metrics::value, placed, placement};
use crate::{
    rig::{Rig, object, options, until},
    secrets::{VALUE, spellings},
};

const PLANNED: &str = "berth-api: COMMIT intent > berth-scheduler: plan";
const RECEIVED: &str = "berth-binding-sync: receive bindings";
const FOLDED: &str = "berth-status-aggregator: COMMIT observations > berth-status-aggregator: fold status > \
                      berth-status-aggregator: COMMIT statuses";

/// Applies as part of a caller's trace, whose id is this byte repeated.
async fn apply_in(rig: &Rig, trace: u8, flags: &str, text: &str) {
    let file = v1::File::text("test.yaml", text);
    let mut request =
        tonic::Request::new(v1::ApplyRequest { files: vec![file], namespace: rig.namespace.clone(), ..<_>::default() });
    let header = format!("00-{}-{}-{flags}", format!("{trace:02x}").repeat(16), "01".repeat(8));
    request.metadata_mut().insert("traceparent", header.parse().unwrap());
    rig.client().apply(request).await.unwrap();
}

/// Waits for each of these lines of descent in the trace, and shows the trace while one is missing.
async fn until_traced(collector: &Collector, trace: u8, wanted: &[String]) {
    let incomplete = async || {
        let found = collector.lineages().into_iter().filter(|(id, _)| *id == [trace; 16]);
        let found: Vec<_> = found.map(|(_, lineage)| lineage).collect();
        (!wanted.iter().all(|lineage| found.contains(lineage))).then_some(found)
    };
    until(incomplete, None).await;
}

fn whole_way(request: &str) -> [String; 3] {
    let planned = format!("berth-api: Berth/Apply > {PLANNED}");
    [
        format!("{planned} > berth-scheduler: COMMIT workloads"),
        format!("{planned} > {RECEIVED} > berth-binding-sync: sync copy > berth-binding-sync: {request}"),
        format!("{planned} > {RECEIVED} > {FOLDED}"),
    ]
}

#[tokio::test]
async fn one_trace_follows_a_change_through_every_service_and_holds_no_secret() {
    let collector = Collector::start();
    let rig = Rig::start(Options { members: 1, bare: true, hub: true, env: collector.settings(), ..options() }).await;
    let secret = placed("Secret", "key", &format!("stringData: {{k: {VALUE}}}"), "member-1");
    apply_in(&rig, 1, "01", &secret).await;
    until_traced(&collector, 1, &whole_way("PATCH")).await;

    // Two changes that wait for the scheduler are one batch, and each still has a whole trace.
    rig.fleet.process("scheduler").freeze();
    apply_in(&rig, 2, "01", &placed("ConfigMap", "two", "", "member-1")).await;
    apply_in(&rig, 3, "01", &placed("ConfigMap", "three", "", "member-1")).await;
    rig.fleet.process("scheduler").thaw();
    for trace in [2, 3] {
        until_traced(&collector, trace, &whole_way("PATCH")).await;
    }
    apply_in(&rig, 4, "00", &object("v1", "ConfigMap", "unsampled", "")).await;

    rig.apply_on_hub(&object("v1", "Namespace", "shop", "")).await;
    let there_and_back = format!(
        "berth-bridge: submit > berth-api: Mirror/Submit > {PLANNED} > {RECEIVED} > {FOLDED} > berth-bridge: write status"
    );
    // Two statuses that reach the bridge together are one write, which only one of their spans leads to.
    let count = std::cell::Cell::new(0);
    let one_more_is_traced = async || {
        let name = format!("mirrored-{}", count.replace(count.get() + 1));
        rig.apply_on_hub(&object("v1", "ConfigMap", &name, "")).await;
        until(async || rig.try_get(&format!("ConfigMap/{name}")).await.is_ok(), true).await;
        rig.apply_on_hub(&placement("ConfigMap", &name, "member-1")).await;
        rig.ready(&format!("ConfigMap/{name}")).await;
        collector.lineages().iter().any(|(_, lineage)| *lineage == there_and_back)
    };
    until(one_more_is_traced, true).await;

    // The same intent in another trace is no change, and nor is a restart.
    let state = async || {
        rig.settle().await;
        let rows = "SELECT key, revision FROM intent UNION ALL SELECT key, revision FROM workloads ORDER BY 1, 2";
        let copy = rig.on::<Secret>("member-1").get("key").await.unwrap();
        (rig.fleet.postgres().sql(rows).await.unwrap(), copy.metadata.resource_version)
    };
    let before = state().await;
    apply_in(&rig, 5, "01", &secret).await;
    for service in ["scheduler", "binding-sync"] {
        rig.fleet.process(service).restart().await.unwrap();
    }
    rig.fleet.ready().await.unwrap();
    until(async || value(&rig, "binding-sync", "berth_leases_held").await, 1.0).await;
    assert_eq!(state().await, before);

    // The cluster's refusal of this quotes the value, and so could the API's of the next.
    let rejected = format!("type: kubernetes.io/dockerconfigjson\nstringData: {{.dockerconfigjson: {VALUE}}}");
    apply_in(&rig, 6, "01", &placed("Secret", "rejected", &rejected, "member-1")).await;
    rig.try_apply(&object("v1", "Secret", "s", &format!("stringData: {VALUE}"))).await.unwrap_err();
    let has_failed = |name: &str| {
        collector.spans().iter().any(|span| span.name == name && span.status.as_ref().is_some_and(|it| it.code == 2))
    };
    until(async || ["berth-binding-sync: PATCH", "berth-api: Berth/Apply"].map(has_failed), [true; 2]).await;
    let (everything, spans) = (collector.everything(), collector.spans());
    assert!(everything.contains("/namespaces/shop/secrets/key"));
    for hidden in [VALUE, &rig.fleet.admin_token().unwrap()].map(spellings).concat() {
        assert!(!everything.contains(&hidden));
    }
    let names_in = |trace| Vec::from_iter(spans.iter().filter(|it| it.trace_id == [trace; 16]).map(|it| &it.name));
    assert_eq!((names_in(4).len(), names_in(5)), (0, vec![&"berth-api: Berth/Apply".to_owned()]));
    let plan = spans.iter().find(|span| span.trace_id == [2; 16] && span.name == "berth-scheduler: plan").unwrap();
    assert!(plan.links.iter().any(|link| link.trace_id == [3; 16]), "{plan:?}");
}

#[tokio::test]
async fn a_collector_that_is_silent_or_hangs_up_holds_up_neither_work_nor_a_stop() {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let env = vec![
        ("OTEL_EXPORTER_OTLP_ENDPOINT".into(), format!("http://{}", listener.local_addr().unwrap())),
        ("OTEL_BSP_SCHEDULE_DELAY".into(), "50".into()),
        ("OTEL_BSP_MAX_QUEUE_SIZE".into(), "4".into()),
    ];
    let (hang_up, hangs_up) = watch::channel(false);
    tokio::spawn(async move {
        while let Ok((connection, _)) = listener.accept().await {
            let mut hangs_up = hangs_up.clone();
            tokio::spawn(async move { drop((hangs_up.wait_for(|now| *now).await.is_ok(), connection)) });
        }
    });
    let rig = Rig::start(Options { members: 0, env, ..options() }).await;
    let work_and_stop = async |round: &str| {
        let applies = async {
            for number in 0..20 {
                rig.apply(&placed("ConfigMap", &format!("{round}-{number}"), "", "nowhere")).await;
            }
        };
        // An export to a silent collector takes ten seconds to fail, so waiting for each would take longer than this.
        tokio::time::timeout(Duration::from_secs(90), applies).await.unwrap();
        rig.settle().await;
        let scheduler = rig.fleet.process("scheduler");
        let began = Instant::now();
        scheduler.stop().await;
        assert!(began.elapsed() < Duration::from_secs(7), "the stop waited for the collector");
        scheduler.start().unwrap();
        rig.fleet.ready().await.unwrap();
    };
    work_and_stop("silent").await;
    hang_up.send_replace(true);
    work_and_stop("rude").await;

    until(async || value(&rig, "api", "berth_spans_lost_total").await > 0.0, true).await;
    for service in ["api", "scheduler", "status-aggregator"].map(|name| rig.fleet.process(name)) {
        assert_eq!((service.crashes(), service.log().unwrap().contains("panic")), (0, false), "{}", service.name());
    }
}
