//! Plan: that it says what then happens, stores nothing, and tells each caller only what they may know.

use std::collections::{BTreeMap, BTreeSet};

use berth_proto::v1::{self, planned_change::Action};
use berth_sandbox::{Options, Simulator};
use fastrand::Rng;
use itertools::Itertools;
use k8s_openapi::api::{apps::v1::Deployment, core::v1::ConfigMap};
use kube::{ResourceExt, api::ListParams};
use tonic::Code;

use crate::rig::{Rig, deployment, deployment_with, native, object, on_shared_fleet, options, placement, until};

const MEMBERS: [&str; 3] = ["member-1", "member-2", "member-3"];
const EDITS: usize = 14;

/// For each object and member, the lines of its YAML that the random edits can change.
type Copies = BTreeMap<(String, String), BTreeSet<String>>;

fn labelling(name: &str, select: &str, clusters: &str, value: &str) -> String {
    let edits = format!("[{{labels: {{op: add, values: {{edited: {value}}}}}}}]");
    native("Override", name, &format!("{{select: {select}, rules: [{{clusters: {clusters}, edits: {edits}}}]}}"))
}

async fn copies(rig: &Rig) -> Copies {
    let (mut all, any) = (Copies::new(), ListParams::default());
    for member in MEMBERS {
        for copy in rig.on::<Deployment>(member).list(&any).await.unwrap() {
            let spec = copy.spec.clone().unwrap();
            let image = spec.template.spec.unwrap().containers.remove(0).image.unwrap();
            let mut lines =
                BTreeSet::from([format!("replicas: {}", spec.replicas.unwrap()), format!("image: {image}")]);
            lines.extend(copy.labels().get("edited").map(|value| format!("edited: {value}")));
            all.insert((copy.name_any(), member.into()), lines);
        }
        if let Some(map) = rig.on::<ConfigMap>(member).get_opt("settings").await.unwrap() {
            all.insert((map.name_any(), member.into()), [format!("value: {}", map.data.unwrap()["value"])].into());
        }
    }
    all
}

/// The copies as the plan's actions and diffs would leave them.
fn predicted(mut copies: Copies, plan: &v1::PlanResponse) -> Copies {
    for object in &plan.objects {
        for change in &object.changes {
            for member in change.turns.iter().flat_map(|turn| &turn.clusters) {
                let place = (object.key.clone().unwrap().name, member.clone());
                let old = copies.remove(&place);
                assert_eq!(old.is_none(), change.action() == Action::Create, "{place:?}: {change:?}");
                let mut lines = old.clone().unwrap_or_default();
                for line in change.diff.lines() {
                    let text = line[1..].trim_start_matches([' ', '-']).replace(['"', '\''], "");
                    if ["replicas: ", "image: ", "edited: ", "value: "].iter().any(|field| text.starts_with(field)) {
                        match &line[..1] {
                            "+" => assert!(lines.insert(text), "{change:?}"),
                            "-" => assert!(lines.remove(&text), "{change:?}"),
                            _ => assert!(lines.contains(&text), "{change:?}"),
                        }
                    }
                }
                if change.action() != Action::Delete {
                    assert_ne!(Some(&lines), old.as_ref(), "{change:?}");
                    copies.insert(place, lines);
                }
            }
        }
    }
    copies
}

fn some_manifest(rng: &mut Rng, kind: u8) -> String {
    let (value, first) = (rng.u8(..4), rng.usize(..3));
    let members = MEMBERS.iter().cycle().skip(first).take(rng.usize(1..=3)).join(", ");
    match kind {
        0 | 1 => {
            let container =
                format!("image: 'example.org/app:{value}', envFrom: [{{configMapRef: {{name: settings}}}}]");
            deployment_with(["web", "api"][usize::from(kind)], rng.u32(1..4), &container)
        }
        2 => {
            let division = if rng.bool() { ", replicas: {weighted: []}" } else { "" };
            native(
                "Placement",
                "p",
                &format!("{{select: [{{kind: Deployment}}], clusters: [{{names: [{members}]}}]{division}}}"),
            )
        }
        3 => object("v1", "ConfigMap", "settings", &format!("data: {{value: v{value}}}")),
        _ => labelling("o", "[{kind: Deployment}]", &format!("[{{names: [{members}]}}]"), &format!("v{value}")),
    }
}

#[test]
fn for_random_edits_the_plan_equals_what_the_members_then_hold() {
    on_shared_fleet("planned", async |rig| {
        let (mut rng, mut seen) = (Rng::with_seed(7), BTreeSet::new());
        for round in 0..EDITS {
            let kinds = (0..5).filter(|kind| if round == 0 { *kind < 4 } else { rng.u8(..5) < 2 }).collect_vec();
            let text = kinds.iter().map(|kind| some_manifest(&mut rng, *kind)).join("");
            let doomed = rig.key(["Deployment/web", "Deployment/api", "Override/o"][rng.usize(..3)]);
            let delete = text.is_empty().then(|| v1::DeleteRequest { keys: vec![doomed], ignore_not_found: true });
            let apply = delete.is_none().then(|| rig.applying(&text));

            let request = v1::PlanRequest { apply: apply.clone(), delete: delete.clone(), ..Default::default() };
            let plan = rig.connection.planner().plan(request).await.unwrap().into_inner();
            let wanted = predicted(copies(&rig).await, &plan);
            seen.extend(plan.objects.iter().flat_map(|it| &it.changes).map(|change| change.action()));
            match (apply, delete) {
                (Some(apply), _) => _ = rig.client().apply(v1::ApplyRequest { plan: plan.id, ..apply }).await.unwrap(),
                (_, delete) => _ = rig.client().delete(delete.unwrap()).await.unwrap(),
            }
            rig.ready("Placement/p").await;
            until(async || copies(&rig).await, wanted).await;
        }
        assert_eq!(seen, [Action::Create, Action::Update, Action::Delete].into());
    });
}

#[test]
fn the_command_stores_nothing_exits_by_the_outcome_and_an_outdated_plan_is_refused() {
    on_shared_fleet("previewed", async |rig| {
        let file = tempfile::NamedTempFile::new().unwrap();
        let path = file.path().display();
        let run = async |line: String| {
            let output = rig.fleet.command().unwrap().args(line.split(' ')).args(["-n", "previewed"]).output().await;
            let output = output.unwrap();
            (output.status.code().unwrap(), String::from_utf8([output.stdout, output.stderr].concat()).unwrap())
        };
        let id = |shown: &str| shown.trim().rsplit(' ').next().unwrap().to_owned();
        let on = |members| placement("web", "web", &format!("clusters: [{{names: [{members}]}}]"));
        rig.apply(&on("member-1")).await;
        std::fs::write(&file, deployment("web", 1)).unwrap();

        let (code, first) = run(format!("plan -f {path}")).await;
        assert!(code == 2 && first.contains("create on member-1\n") && first.contains("+kind: Deployment"), "{first}");
        assert_eq!(run(format!("apply --dry-run -f {path}")).await, (0, first.clone()));
        assert_eq!(rig.try_get("Deployment/web").await.unwrap_err().code(), Code::NotFound);

        rig.apply(&on("member-1, member-2")).await;
        let (code, refusal) = run(format!("apply -f {path} --plan {}", id(&first))).await;
        assert!(code == 1 && refusal.contains("no longer that of the plan"), "{refusal}");
        assert_eq!(rig.try_get("Deployment/web").await.unwrap_err().code(), Code::NotFound);

        let second = run(format!("plan -f {path}")).await.1;
        assert!(second.contains("create on member-1, member-2\n"), "{second}");
        assert_eq!(run(format!("apply -f {path} --plan {}", id(&second))).await.0, 0);
        assert_eq!(run(format!("plan -f {path}")).await, (0, "Nothing would change.\n".into()));

        let labelled = |name| object("v1", "ConfigMap", &format!("{name}, labels: {{set: a}}"), "");
        rig.apply(&labelled("old")).await;
        std::fs::write(&file, labelled("new")).unwrap();
        let pruning = run(format!("plan -f {path} --prune -l set=a")).await.1;
        assert!(pruning.contains("create ConfigMap previewed/new\n  delete ConfigMap previewed/old"), "{pruning}");
        assert_eq!(run(format!("apply -f {path} --plan {}", id(&pruning))).await.0, 1);
        std::fs::write(&file, deployment("web", 1)).unwrap();

        rig.berth("pause -n previewed deployment/web").await;
        let (code, held) = run("delete deployment/web --dry-run".into()).await;
        assert!(code == 0 && held.contains("delete on member-1, member-2: it is paused"), "{held}");
        rig.get("Deployment/web").await;
        for (line, cause) in [
            (format!("plan -f {path} --delete deployment/web"), "both applied and deleted"),
            ("plan --without-cluster nowhere".into(), "not found"),
            (format!("apply -f {path} --plan nonsense"), "not an ID"),
        ] {
            let (code, said) = run(line).await;
            assert!(code == 1 && said.contains(cause), "{said}");
        }
    });
}

#[tokio::test]
async fn on_a_larger_fleet_answers_are_bounded_and_keep_to_the_callers_view() {
    let env = [("BERTH_BRAKE_DRAWS", "5"), ("BERTH_BRAKE_ESTABLISHED_SECONDS", "0")];
    let env = env.map(|(name, value)| (name.into(), value.into())).into();
    let admin = Rig::start(Options { members: 0, hub: true, env, ..options() }).await;
    let simulator = Simulator::start(&admin.fleet, 4, 4).await.unwrap();
    let keys = simulator.apply(&simulator.workloads(12, "example.org/app:1")).await.unwrap();
    simulator.until_ready(keys.clone()).await.unwrap();
    let ask = async |rig: &Rig, request| rig.connection.planner().plan(request).await.unwrap().into_inner();

    let deleting = |count: usize| v1::PlanRequest {
        delete: Some(v1::DeleteRequest { keys: keys[1..=count].into(), ..Default::default() }),
        limit: 3,
        ..Default::default()
    };
    for (count, held) in [(5, 0), (6, 24)] {
        let plan = ask(&admin, deleting(count)).await;
        let totals = plan.totals.unwrap();
        assert_eq!(
            (plan.objects.len(), totals.objects, totals.deleted, totals.held),
            (3, count as u32, count as u32 * 4, held)
        );
    }

    // Of the simulated clusters, each has 1,280 cores.
    let huge = deployment_with("huge", 40, "image: app, resources: {requests: {cpu: 120}}");
    admin.apply(&(huge + &placement("huge", "huge", "clusters: [{}], replicas: {byCapacity: {}}"))).await;
    admin.ready("Deployment/huge").await;
    let losing = v1::PlanRequest { without_clusters: vec!["sim-0001".into()], ..Default::default() };
    let plan = ask(&admin, losing.clone()).await;
    let troubles = plan.troubles.iter().map(|it| (it.workload.clone().unwrap().name, &*it.reason)).collect_vec();
    assert_eq!((plan.moves.len(), troubles), (12, vec![("huge".into(), "Unschedulable")]));

    admin.apply_on_hub(&object("v1", "Namespace", "shop", "")).await;
    admin.apply_on_hub(&object("v1", "ConfigMap", "common", "data: {k: old}")).await;
    until(async || admin.try_get("ConfigMap/common").await.is_ok(), true).await;
    let secret = |value| object("v1", "Secret", "key", &format!("stringData: {{k: {value}}}"));
    let tenant = "{namespaces: [shop], clusters: [{names: [sim-0001]}], kinds: [{kind: ConfigMap}]}";
    let everywhere = "{select: [{kind: ConfigMap}, {kind: Secret}], clusters: [{}]}";
    admin
        .apply(
            &(secret("hunter1") + &native("Tenant", "team", tenant) + &native("ClusterPlacement", "wide", everywhere)),
        )
        .await;
    let edit = object("v1", "ConfigMap", "common", "data: {k: new}");
    let plan = admin.plan(&edit).await.unwrap();
    assert!(plan.edits[0].owned_by_hub && plan.totals.unwrap().updated == 4, "{plan:?}");
    assert_eq!(admin.try_apply(&edit).await.unwrap_err().code(), Code::InvalidArgument);
    let told = format!("{:?}", admin.plan(&secret("hunter2")).await.unwrap());
    assert!(told.contains("(hidden, after)") && !told.contains("hunter") && !told.contains("aHVudGVy"), "{told}");

    let viewer = admin.holding(&admin.token("viewer --role viewer").await);
    let team = admin.holding(&admin.token("team --role tenant --tenant team").await);
    assert_eq!(viewer.plan(&edit).await.unwrap().id, plan.id);
    let own = team.plan(&edit).await.unwrap();
    let told = format!("{own:?} {:?}", ask(&team, losing).await);
    assert_eq!(own.totals.unwrap().updated, 1);
    assert!(["sim-0002", "app-", "huge", "wide", "Secret"].iter().all(|word| !told.contains(word)), "{told}");

    // An override for everything may be meant for Secrets, and would put its values into any object that it is shown.
    admin.apply(&labelling("all", "[]", "[{}]", "hunter3").replace("kind: Override", "kind: ClusterOverride")).await;
    let bait = object("v1", "ConfigMap", "bait", "");
    assert!(format!("{:?}", admin.plan(&bait).await.unwrap()).contains("hunter3"));
    for holder in [&viewer, &team] {
        let plan = holder.plan(&bait).await.unwrap();
        assert!(plan.objects[0].changes[0].diff_cut && !format!("{plan:?}").contains("hunter3"), "{plan:?}");
        assert_eq!(holder.plan(&secret("hunter1")).await.unwrap_err().code(), Code::PermissionDenied);
    }
}

#[test]
fn a_viewer_draws_no_value_out_of_an_override_by_removing_it_or_by_a_script() {
    on_shared_fleet("discreet", async |admin| {
        let viewer = admin.holding(&admin.token("discreet --role viewer").await);
        let placed = deployment("web", 1) + &placement("web", "web", "clusters: [{names: [member-1]}]");
        admin.apply(&(placed + &labelling("all", "[]", "[{}]", "hunter4"))).await;
        admin.ready("Deployment/web").await;

        let script = "function GetReplicas(it) local said = (it.metadata.labels or {}).edited \
                      if said then error(said) end return 1, {resourceRequest = {cpu = '1m'}} end";
        let telling = format!("{{group: apps, kind: Deployment, lua: [{{replicas: {script:?}}}]}}");
        let delete = v1::DeleteRequest { keys: vec![admin.key("Override/all")], ..Default::default() };
        let applying = |text: String| v1::PlanRequest { apply: Some(admin.applying(&text)), ..Default::default() };
        for request in [
            v1::PlanRequest { delete: Some(delete), ..Default::default() },
            applying(labelling("all", "[{kind: Deployment}]", "[{}]", "harmless")),
            applying(native("KindRule", "telling", &telling) + &deployment("web", 2)),
        ] {
            let plan = format!("{:?}", admin.connection.planner().plan(request.clone()).await.unwrap().into_inner());
            assert!(plan.contains("hunter4"), "{plan}");
            let refusal = viewer.connection.planner().plan(request).await.unwrap_err();
            assert!(refusal.message().contains("this plan could tell it"), "{refusal}");
        }
        let guess = viewer.plan(&labelling("all", "[{kind: Deployment}]", "[{}]", "hunter4")).await.unwrap_err();
        assert!(guess.message().contains("this plan could tell it"), "{guess}");
        let plain = viewer.plan(&deployment("web", 2)).await.unwrap();
        assert!(plain.changes && !format!("{plain:?}").contains("hunter4"), "{plain:?}");
    });
}

#[test]
fn waiting_ends_at_once_for_a_hook_that_nothing_places() {
    on_shared_fleet("unhooked", async |rig| {
        let spec = "spec: {template: {spec: {restartPolicy: Never, containers: [{name: app, image: app}]}}}";
        rig.apply(&object("batch/v1", "Job", "hook, annotations: {helm.sh/hook: pre-install}", spec)).await;
        let key = (&berth_model::ObjectKey::new("batch", "Job", "unhooked", "hook")).into();
        let mut news = rig.client().progress(v1::ProgressRequest { keys: vec![key] }).await.unwrap().into_inner();
        let mut told = Vec::<v1::ObjectProgress>::new();
        while told.last().is_none_or(|it| it.reason == "Pending") {
            told.extend(news.message().await.unwrap().unwrap().objects);
        }
        let last = told.pop().unwrap();
        assert_eq!((&*last.reason, last.state()), ("HookNotPlaced", v1::object_progress::State::Failed));
    });
}
