use std::{collections::BTreeMap, sync::Arc};

use berth_model::{
    Binding, ClusterName, ClusterProgress, Condition, ContentHash, CopyObservation, CopyState, Difference, Differences,
    Hold, Item, ObjectKey, Observation, Refusal, Rendering, StageProgress, Staging, Target, Truth, Version, Workload,
    rules::{DriftMode, Moment, Stage},
};
use jiff::Timestamp;
use serde_json::{Value, json};

use super::{CRP, SHOP, object, placement, yaml};
use crate::{Detail, RuleStatus, SetCluster, admit::admit_from_hub, companions, project};

fn at(second: i64) -> Timestamp {
    Timestamp::from_second(second).unwrap()
}

fn known<'a>(manifest: &'a Value, detail: Detail<'a>, second: i64) -> RuleStatus<'a> {
    RuleStatus { generation: 2, conditions: &[], detail, manifest, previous: None, now: at(second) }
}

/// Each condition as `type status reason`.
fn said(holder: &Value) -> Vec<String> {
    let words = |it: &Value| ["type", "status", "reason"].map(|field| it[field].as_str().unwrap()).join(" ");
    holder["conditions"].as_array().into_iter().flatten().map(|it| words(it).replacen(CRP, "", 1)).collect()
}

/// A set of ConfigMaps that is applied and healthy on the clusters `c0`, `c1` and so on.
struct Fleet {
    workload: Workload,
    observations: BTreeMap<ClusterName, Observation>,
}

impl Fleet {
    fn new(fields: &str, objects: usize, clusters: usize) -> Self {
        let mut workload = Workload::default();
        workload.claim.spec = Arc::new(placement(CRP, &format!("{SHOP}, {fields}")));
        (workload.claim.generation, workload.history.current) = (2, 1);
        let drift = workload.claim.spec.drift;
        let item = |number| {
            let key = ObjectKey::new("", "ConfigMap", "shop", &format!("conf-{number}"));
            let mut item = Item { key, api_version: "v1".into(), ..Item::default() };
            item.policy.drift = drift;
            item
        };
        let items: Vec<_> = (0..objects).map(item).collect();
        let state = if drift == DriftMode::Observe { CopyState::Observed } else { CopyState::Applied };
        let copy = |item: &Item| CopyObservation { key: item.key.clone(), state, healthy: true, ..Default::default() };
        let observation =
            Observation { copies: items.iter().map(copy).map(Arc::new).collect(), ..Observation::default() };
        workload.members = Arc::new(items.iter().map(|item| (item.key.clone(), Version::default())).collect());
        workload.renderings.insert(ContentHash::default(), Arc::new(Rendering { items }));
        let (rendering, mut observations) = (Some(ContentHash::default()), BTreeMap::new());
        for name in (0..clusters).map(|number| ClusterName::from(format!("c{number}"))) {
            workload.decision.targets.insert(name.clone(), Target { rendering, ..Target::default() });
            workload.bindings.insert(name.clone(), Binding { rendering, number: 1, ..Binding::default() });
            observations.insert(name, observation.clone());
        }
        Self { workload, observations }
    }

    fn copy(&mut self, cluster: &str) -> &mut CopyObservation {
        Arc::make_mut(&mut self.observations.get_mut(cluster).unwrap().copies[0])
    }

    fn after(&self, previous: Option<&Value>, second: i64) -> Value {
        let cluster = |(name, observation)| SetCluster { name, silent: false, observation: Some(observation) };
        let clusters: Vec<_> = self.observations.iter().map(cluster).collect();
        let (key, manifest) = object(CRP, json!({}));
        let detail = Detail::Set { workload: Some(&self.workload), clusters: &clusters };
        project(&key, &RuleStatus { previous, ..known(&manifest, detail, second) })
    }

    fn status(&self) -> Value {
        self.after(None, 0)
    }
}

fn differences(fields: usize) -> Option<Differences> {
    let field = Difference { path: "/data/level".into(), member: Some("debug".into()), intent: None };
    Some(Differences { fields: vec![field; fields], generation: 3, ..Differences::default() })
}

#[test]
fn a_delivered_placement_has_kubefleets_conditions_in_order() {
    let status = Fleet::new("", 1, 2).status();
    let top = [
        "Scheduled True SchedulingPolicyFulfilled",
        "RolloutStarted True RolloutStarted",
        "Overridden True NoOverrideSpecified",
        "WorkSynchronized True WorkSynchronized",
        "Applied True ApplySucceeded",
        "Available True ResourceAvailable",
    ];
    assert_eq!(said(&status), top);
    assert_eq!(status["conditions"][0]["type"], "ClusterResourcePlacementScheduled");
    assert_eq!(said(&status["placementStatuses"][1])[5], "Available True AllWorkAreAvailable");
    assert_eq!(status["selectedResources"], yaml("[{version: v1, kind: ConfigMap, name: conf-0, namespace: shop}]"));
    assert_eq!(status["observedResourceIndex"], "0");
}

#[test]
fn the_conditions_end_at_the_worst_clusters_first_trouble() {
    let last = |fleet: &Fleet| said(&fleet.status()).pop().unwrap();
    let mut fleet = Fleet::new("", 1, 2);
    fleet.copy("c0").healthy = false;
    assert_eq!(last(&fleet), "Available False ResourceNotAvailableYet");
    fleet.copy("c0").state = CopyState::Conflict;
    assert_eq!(last(&fleet), "Applied False ApplyFailed");
    assert_eq!(fleet.status()["placementStatuses"][0]["failedPlacements"][0]["condition"]["reason"], "NotTakenOver");
    fleet.copy("c1").stamp = ContentHash::of("older");
    assert_eq!(last(&fleet), "Applied Unknown ApplyPending");
    fleet.workload.decision.targets.insert("c1".into(), Target { error: Some("why".into()), ..Target::default() });
    assert_eq!(last(&fleet), "Overridden False OverriddenFailed");
    fleet.workload.bindings.remove("c0");
    fleet.workload.holds.insert("c0".into(), Hold::Budget);
    assert_eq!(last(&fleet), "RolloutStarted False RolloutNotStartedYet");

    let mut fleet = Fleet::new("strategy: {type: External}", 1, 2);
    fleet.workload.bindings.remove("c1");
    assert_eq!(last(&fleet), "RolloutStarted Unknown RolloutControlledByExternalController");
}

#[test]
fn a_shortfall_and_invalid_selectors_are_not_scheduled() {
    let status = Fleet::new("policy: {placementType: PickN, numberOfClusters: 2}", 1, 1).status();
    assert_eq!((&*said(&status)[0], said(&status).len()), ("Scheduled False SchedulingPolicyUnfulfilled", 6));
    assert_eq!(said(&status["placementStatuses"][1]), ["Scheduled False ScheduleFailed"]);

    let (key, manifest) = object(CRP, yaml("resourceSelectors: [{group: '', version: v1, kind: Secret}]"));
    let message = admit_from_hub(manifest.clone()).unwrap_err().faults[0].to_string();
    let (kind, status, reason) = (Condition::ACCEPTED.into(), Truth::False, "Invalid".into());
    let conditions = &[Condition { kind, status, reason, message, ..Condition::default() }];
    let status = project(&key, &RuleStatus { conditions, ..known(&manifest, Detail::None, 0) });
    assert_eq!(said(&status), ["Scheduled False InvalidResourceSelectors"]);
}

#[test]
fn differences_are_drifts_or_diffs() {
    let mut fleet = Fleet::new("strategy: {applyStrategy: {type: ReportDiff}}", 1, 1);
    fleet.copy("c0").differences = differences(1);
    let status = fleet.status();
    assert_eq!(said(&status)[4..], ["DiffReported True DiffReportingCompleted"]);
    let fields = yaml("[{path: /data/level, valueInMember: debug}]");
    assert_eq!(status["placementStatuses"][0]["diffedPlacements"][0]["observedDiffs"], fields);

    let mut fleet = Fleet::new("strategy: {applyStrategy: {whenToApply: IfNotDrifted}}", 1, 1);
    (fleet.copy("c0").state, fleet.copy("c0").differences) = (CopyState::Drifted, differences(1));
    let cluster = &fleet.status()["placementStatuses"][0];
    assert_eq!(cluster["driftedPlacements"][0]["observedDrifts"], fields);
    assert_eq!(cluster["failedPlacements"][0]["condition"]["reason"], "FoundDrifts");
}

#[test]
fn conditions_keep_their_times_and_the_generation_that_they_judged() {
    let mut fleet = Fleet::new("", 1, 1);
    fleet.copy("c0").healthy = false;
    let first = fleet.status();
    assert_eq!(fleet.after(Some(&first), 60), first);

    (fleet.copy("c0").healthy, fleet.workload.claim.generation) = (true, 1);
    let conditions = fleet.after(Some(&first), 60)["conditions"].take();
    assert_eq!(
        [&conditions[0]["lastTransitionTime"], &conditions[5]["lastTransitionTime"]],
        [&json!(at(0)), &json!(at(60))]
    );
    assert_eq!(conditions[0]["observedGeneration"], 1);
}

#[test]
fn a_large_set_in_trouble_on_a_large_fleet_fits_the_hub() {
    let mut fleet = Fleet::new("", 2000, 100);
    for observation in fleet.observations.values_mut() {
        for copy in observation.copies[..110].iter_mut().map(Arc::make_mut) {
            (copy.state, copy.message, copy.differences) = (CopyState::Drifted, "é".repeat(300), differences(20));
        }
    }
    let status = fleet.status();
    assert!(status.to_string().len() < 800 << 10);
    let last = &status["placementStatuses"][99];
    assert!(last["failedPlacements"][0].is_object() && last["driftedPlacements"][0].is_object());
}

#[test]
fn one_cluster_in_trouble_on_a_large_fleet_has_room_for_its_whole_list() {
    let mut fleet = Fleet::new("", 200, 100);
    for copy in fleet.observations.get_mut("c0").unwrap().copies.iter_mut().map(Arc::make_mut) {
        (copy.state, copy.message) = (CopyState::Failed, "forbidden".into());
    }
    assert_eq!(fleet.status()["placementStatuses"][0]["failedPlacements"].as_array().unwrap().len(), 100);
}

#[test]
fn a_run_says_what_it_waits_for_and_asks_for_its_approval() {
    let stage = Stage { name: "canary".into(), approve_after: true, ..Stage::default() };
    let clusters = vec![ClusterProgress { cluster: "c0".into(), started: Some(at(0)), finished: None }];
    let stages = vec![StageProgress { stage, clusters, started: Some(at(0)), ..StageProgress::default() }];
    let mut staging = Staging { revision: 1, stages, ..Staging::default() };
    let run = |staging: &Staging, state: &str, second| {
        let (key, manifest) = object("StagedUpdateRun", json!({"state": state}));
        let status = known(&manifest, Detail::Run { staging: Some(staging), workload: None }, second);
        (said(&project(&key, &status)).pop().unwrap(), companions(&key, &status))
    };
    assert_eq!(run(&staging, "Initialize", 0).0, "Initialized True UpdateRunInitializedSuccessfully");
    assert_eq!(run(&staging, "Run", 299), ("Progressing True UpdateRunProgressing".into(), vec![]));
    assert_eq!(run(&staging, "Run", 300).0, "Progressing False UpdateRunStuck");
    assert_eq!(run(&staging, "Stop", 0).0, "Progressing Unknown UpdateRunStopping");

    (staging.stages[0].clusters[0].finished, staging.stages[0].awaits) = (Some(at(1)), Some(Moment::After));
    assert_eq!(run(&staging, "Stop", 2).0, "Progressing False UpdateRunStopped");
    let (condition, mut requests) = run(&staging, "Run", 2);
    assert_eq!(condition, "Progressing False UpdateRunWaiting");
    assert_eq!(requests[0]["metadata"]["ownerReferences"][0]["kind"], "StagedUpdateRun");
    assert_eq!(admit_from_hub(requests.remove(0)).unwrap().key.to_string(), "ApprovalRequest default/it-after-canary");

    staging.finished = Some(at(3));
    assert_eq!(run(&staging, "Run", 3).0, "Succeeded True UpdateRunSucceeded");
    let failed = Staging { failure: Some("c0 is in no stage".into()), ..Staging::default() };
    assert_eq!(run(&failed, "Run", 0).0, "Initialized False UpdateRunInitializedFailed");
}

#[test]
fn an_eviction_that_a_budget_forbids_is_valid_but_not_executed() {
    let (key, manifest) = object("ClusterResourcePlacementEviction", json!({}));
    let refused = |valid| {
        let refusal = Refusal { valid, message: "why".into() };
        said(&project(
            &key,
            &known(&manifest, Detail::Reschedule { outcomes: &[], finished: None, refusal: Some(&refusal) }, 0),
        ))
    };
    assert_eq!(refused(true), ["Valid True EvictionValid", "Executed False EvictionNotExecuted"]);
    assert_eq!(refused(false), ["Valid False EvictionInvalid"]);
}
