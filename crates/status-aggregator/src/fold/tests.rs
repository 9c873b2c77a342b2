use std::sync::Arc;

use berth_model::{
    Binding, Claim, ClusterFacts, ClusterState, Condition, ContentHash, CopyObservation, CopyState, Decision, Intent,
    Item, ObjectKey, Observation, Reason, ReasonGroup, Rendering, Status, Subject, Target, Truth, Workload,
    rules::{ConditionOperator, ConditionTest, Rule, StatusMode, Taint, TaintEffect, TaintRuleSpec},
};
use jiff::Timestamp;
use serde_json::json;

use crate::view::{Entry, View};

/// The Deployment `web`, two replicas on each of the clusters `a` and `b`.
struct Web {
    view: View,
    status: Option<Status>,
    seconds: i64,
}

fn key() -> ObjectKey {
    ObjectKey::new("apps", "Deployment", "shop", "web")
}

fn version(generation: i64) -> ContentHash {
    ContentHash::of(&generation)
}

fn entry(generation: i64, rule: Option<Rule>) -> Option<Entry> {
    let intent = Intent { uid: "uid".into(), generation, manifest: version(generation), ..Intent::default() };
    Some(Entry { intent, revision: generation, rule, manifest: None })
}

impl Web {
    fn ready() -> Self {
        let mut web = Self { view: View::default(), status: None, seconds: 0 };
        web.edit(1);
        web.plan(1);
        for cluster in ["a", "b"] {
            web.answer(cluster, Truth::True);
            web.observe(cluster, 1);
        }
        assert_eq!(web.fold().0, Truth::True);
        web
    }

    fn edit(&mut self, generation: i64) {
        self.view.set_object(key(), generation, entry(generation, None));
    }

    fn plan(&mut self, generation: i64) {
        let (hash, replicas) = (version(generation), Some(2));
        let rendering = Rendering { items: vec![Item { key: key(), content: hash, ..Item::default() }] };
        let targets =
            ["a", "b"].map(|name| (name.into(), Target { replicas, rendering: Some(hash), ..Target::default() }));
        let bindings =
            ["a", "b"].map(|name| (name.into(), Binding { replicas, rendering: Some(hash), ..Binding::default() }));
        let workload = Workload {
            subject: Subject { uid: "uid".into(), generation, manifest: hash, ..Subject::default() },
            claim: Claim::default(),
            decision: Decision { targets: targets.into(), fold: StatusMode::Sum, ..Decision::default() },
            bindings: bindings.into(),
            renderings: [(hash, Arc::new(rendering))].into(),
            ..Workload::default()
        };
        self.view.set_workload(&key(), Some(Arc::new(workload)));
    }

    fn observe(&mut self, cluster: &str, generation: i64) {
        let copy = CopyObservation {
            key: key(),
            stamp: version(generation),
            state: CopyState::Applied,
            current: true,
            healthy: true,
            status: Some(json!({"replicas": 2, "readyReplicas": 2})),
            ..CopyObservation::default()
        };
        self.view.set_observation(
            &key(),
            &cluster.into(),
            Some(Observation { copies: vec![copy.into()], ..Observation::default() }),
        );
    }

    fn answer(&mut self, cluster: &str, ready: Truth) {
        self.view.set_cluster(&cluster.into(), Some(ClusterState { ready, ..ClusterState::default() }));
    }

    /// Ready, the generation that it speaks of, `observedGeneration` and `readyReplicas`.
    fn fold(&mut self) -> (Truth, i64, i64, i64) {
        self.seconds += 10;
        let now = Timestamp::from_second(self.seconds).unwrap();
        self.status = super::status(&mut self.view, &key(), self.status.as_ref(), now);
        let status = self.status.as_ref().unwrap();
        let counter = |name: &str| status.folded.as_ref().unwrap()[name].as_i64().unwrap_or(0);
        (
            status.condition(Condition::READY).unwrap().status,
            status.generation,
            counter("observedGeneration"),
            counter("readyReplicas"),
        )
    }
}

#[test]
fn folding_again_later_changes_nothing() {
    let mut web = Web::ready();
    let before = web.status.clone();
    web.fold();
    assert_eq!(web.status, before);
}

#[test]
fn an_edit_is_observed_only_when_every_cluster_runs_it() {
    let mut web = Web::ready();
    web.edit(2);
    assert_eq!(web.fold(), (Truth::True, 1, 1, 4));
    web.plan(2);
    web.observe("a", 2);
    assert_eq!(web.fold(), (Truth::False, 2, 1, 4));
    web.observe("b", 2);
    assert_eq!(web.fold(), (Truth::True, 2, 2, 4));
}

#[test]
fn a_silent_cluster_stops_counting_and_is_named() {
    let mut web = Web::ready();
    web.answer("b", Truth::Unknown);
    assert_eq!(web.fold(), (Truth::Unknown, 1, 1, 2));
    assert!(web.status.as_ref().unwrap().condition(Condition::READY).unwrap().message.starts_with("b: "));
    web.answer("b", Truth::True);
    assert_eq!(web.fold(), (Truth::True, 1, 1, 4));
}

#[test]
fn a_cluster_that_does_not_serve_the_kind_is_named_with_the_version() {
    let mut web = Web::ready();
    let mut workload = Workload::clone(&web.view.workloads[&key()]);
    let skewed = ReasonGroup { reason: Reason::NotServed("apps/v1/Deployment".into()), clusters: vec!["old".into()] };
    workload.decision.reasons.groups.push(skewed);
    web.view.set_workload(&key(), Some(Arc::new(workload)));
    assert_eq!(web.fold().0, Truth::True);
    let scheduled = web.status.as_ref().unwrap().condition(Condition::SCHEDULED).unwrap();
    assert_eq!(scheduled.message, "old does not serve apps/v1/Deployment");
}

#[test]
fn a_new_object_is_not_called_unplaced_before_the_scheduler_has_seen_it() {
    let mut view = View::default();
    view.set_object(key(), 1, entry(1, None));
    assert_eq!(super::status(&mut view, &key(), None, Timestamp::UNIX_EPOCH), None);
    view.set_planned(1);
    let status = super::status(&mut view, &key(), None, Timestamp::UNIX_EPOCH).unwrap();
    assert_eq!(status.condition(Condition::READY).unwrap().reason, "NotPlaced");
}

#[test]
fn a_rules_taint_stays_between_its_two_tests() {
    let test =
        |value| vec![ConditionTest { kind: "Ready".into(), operator: ConditionOperator::In, values: vec![value] }];
    let taint = Taint { key: "down".into(), value: "".into(), effect: TaintEffect::NoExecute, time_added: None };
    let rule = TaintRuleSpec {
        clusters: vec![],
        add_when: test(Truth::Unknown),
        remove_when: test(Truth::True),
        taints: vec![taint],
    };
    let mut view = View::default();
    view.set_object(ObjectKey::of_cluster("a"), 1, entry(1, Some(Rule::Cluster(Arc::default()))));
    view.set_object(
        ObjectKey::new("berth.dev", "ClusterTaintRule", "", "down"),
        1,
        entry(1, Some(Rule::Taint(rule.into()))),
    );

    let history = [
        (true, false, None),
        (false, true, Some(1)),
        (false, true, Some(1)),
        (true, true, Some(1)),
        (true, false, None),
    ];
    for (second, (reachable, troubled, added)) in (0..).zip(history) {
        view.set_facts(
            &"a".into(),
            Some(ClusterFacts { reachable, trouble: troubled.then(String::new), ..ClusterFacts::default() }),
        );
        let state = super::cluster_state(&view, "a", false, Timestamp::from_second(second).unwrap());
        let taint = state.as_ref().unwrap().taints.first();
        assert_eq!(taint.map(|taint| taint.time_added.unwrap().as_second()), added, "at {second}");
        view.set_cluster(&"a".into(), state);
    }
}

/// The status of a rule, once `web` has been changed.
fn status_of_rule(key_of_rule: ObjectKey, rule: Rule, change: impl FnOnce(&mut Workload)) -> Status {
    let mut view = Web::ready().view;
    let mut workload = (*view.workloads[&key()]).clone();
    change(&mut workload);
    view.set_workload(&key(), Some(Arc::new(workload)));
    view.set_object(key_of_rule.clone(), 2, entry(2, Some(rule)));
    view.set_planned(2);
    super::status(&mut view, &key_of_rule, None, Timestamp::UNIX_EPOCH).unwrap()
}

#[test]
fn a_rebalance_is_successful_only_once_it_is_carried_out() {
    let result = |change: fn(&mut Decision)| {
        let web = json!({"apiVersion": "apps/v1", "kind": "Deployment", "namespace": "shop", "name": "web"});
        let rule = Rule::Reschedule(serde_json::from_value(json!({"workloads": [web]})).unwrap());
        let request = ObjectKey::new("apps.karmada.io", "WorkloadRebalancer", "", "r");
        let status = status_of_rule(request, rule, |workload| change(&mut workload.decision));
        let message = status.condition(Condition::READY).unwrap().message.clone();
        (status.folded.unwrap()["observedWorkloads"][0]["result"].clone(), message)
    };
    assert_eq!(result(|decision| decision.rescheduled.push("uid".into())).0, "Successful");
    let declined = result(|decision| {
        decision.rescheduled.push("uid".into());
        decision.refusals.insert("uid".into(), berth_model::Refusal { valid: true, message: "it has volumes".into() });
    });
    assert_eq!(declined, (json!("Failed"), "it has volumes".into()));
    let (pending, message) = result(|decision| {
        let verdict = berth_model::Verdict::NoClusterFit;
        decision.failure = Some(berth_model::Failure { verdict, message: "all are tainted".into() });
    });
    assert!(pending.is_null() && message.ends_with("all are tainted"), "{pending}: {message}");
}

#[test]
fn a_quota_shows_no_use_by_finished_copies() {
    let rule = Rule::Quota(serde_json::from_value(json!({"hard": {"pods": "9"}})).unwrap());
    let quota = ObjectKey::new("policy.karmada.io", "FederatedResourceQuota", "shop", "q");
    let status = status_of_rule(quota, rule, |workload| {
        workload.subject.pod = Some(Arc::default());
        workload.memory.finished.insert("a".into());
    });
    assert_eq!(status.folded.unwrap()["overallUsed"]["pods"], "2");
}

/// The status of an object that was given to `a` and `b`, of which only `a` remains and reports this.
fn status_on_one(
    key: &ObjectKey,
    rule: Option<berth_kinds::Kind>,
    reported: serde_json::Value,
    change: impl FnOnce(&mut Workload),
) -> Status {
    let mut view = Web::ready().view;
    let mut workload = (*view.workloads[&self::key()]).clone();
    let mut observation = view.observation(&self::key(), "a").unwrap().clone();
    let copy = Arc::make_mut(&mut observation.copies[0]);
    (copy.key, copy.status) = (key.clone(), Some(reported));
    let item = Item { key: key.clone(), content: version(1), rule: Some(version(0)), ..Item::default() };
    copy.stamp = item.stamp(Some(2));
    workload.renderings = [(version(1), Arc::new(Rendering { items: vec![item] }))].into();
    workload.decision.targets.remove("b");
    workload.bindings.remove("b");
    change(&mut workload);
    view.kinds.learn(rule.map(|rule| (version(0), rule)).into_iter().collect(), [version(0)].into_iter());
    view.set_object(key.clone(), 1, entry(1, None));
    view.set_workload(key, Some(Arc::new(workload)));
    view.set_observation(key, &"a".into(), Some(observation));
    super::status(&mut view, key, None, Timestamp::UNIX_EPOCH).unwrap()
}

#[test]
fn a_divided_job_is_not_complete_without_the_part_of_a_cluster_that_left() {
    let outcome = |finished: &[&str]| {
        let done = json!({"succeeded": 8, "conditions": [{"type": "Complete", "status": "True"}]});
        let status = status_on_one(&ObjectKey::new("batch", "Job", "shop", "batch"), None, done, |workload| {
            let parts = vec![("a".into(), 2), ("b".into(), 1)];
            workload.memory.split = Some(berth_model::Split { rules: version(0), parts });
            workload.memory.finished.extend(finished.iter().map(|&name| name.into()));
        });
        let reason = status.condition(Condition::READY).unwrap().reason.to_string();
        (reason, status.folded.unwrap()["conditions"].to_string().contains("\"Complete\""))
    };
    assert_eq!(outcome(&["a"]), ("CompletionsLost".into(), false));
    assert_eq!(outcome(&["a", "b"]), ("Ready".into(), true));
}

#[test]
fn a_status_expression_that_fails_is_named() {
    let ready = |reported| {
        let fields = json!([{"path": "/status/first", "expression": "copies[0].shards"}]);
        let spec = serde_json::from_value(json!({"group": "example.org", "kind": "Cache", "status": fields})).unwrap();
        let (key, rule) = (ObjectKey::new("example.org", "Cache", "shop", "c"), berth_kinds::Kind::from_rule(&spec));
        status_on_one(&key, Some(rule.unwrap()), reported, |_| {}).condition(Condition::READY).unwrap().clone()
    };
    assert_eq!(ready(json!({"shards": 2})).reason, "Ready");
    let failed = ready(json!({"phase": "Up"}));
    assert_eq!((failed.status, failed.reason.as_str()), (Truth::True, "StatusIncomplete"));
    assert!(failed.message.contains("/first") && failed.message.contains("shards"), "{}", failed.message);
}

#[test]
fn a_job_that_is_made_anew_does_not_end_as_the_last_one_did() {
    let (job, hash) = (ObjectKey::new("batch", "Job", "shop", "migrate"), version(1));
    let rendering = Rendering { items: vec![Item { key: job.clone(), content: hash, ..Item::default() }] };
    let workload = Workload {
        subject: Subject { uid: "uid".into(), generation: 1, manifest: hash, ..Subject::default() },
        decision: Decision {
            targets: [("a".into(), Target { rendering: Some(hash), ..Target::default() })].into(),
            ..Decision::default()
        },
        bindings: [("a".into(), Binding { rendering: Some(hash), ..Binding::default() })].into(),
        renderings: [(hash, Arc::new(rendering))].into(),
        ..Workload::default()
    };
    let mut view = Web::ready().view;
    view.set_object(job.clone(), 1, entry(1, None));
    view.set_workload(&job, Some(Arc::new(workload)));
    for (run, succeeded) in [("earlier", None), ("uid", Some(1))] {
        let status = Some(json!({"succeeded": 1, "conditions": [{"type": "Complete", "status": "True"}]}));
        let (state, finished) = (CopyState::Applied, Some(run.into()));
        let copy = CopyObservation { key: job.clone(), stamp: hash, state, finished, status, ..Default::default() };
        view.set_observation(
            &job,
            &"a".into(),
            Some(Observation { copies: vec![copy.into()], ..Observation::default() }),
        );
        let folded = super::status(&mut view, &job, None, Timestamp::UNIX_EPOCH).unwrap().folded.unwrap();
        assert_eq!(folded["succeeded"].as_i64(), succeeded, "{folded}");
    }
}
