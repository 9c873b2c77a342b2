use berth_model::rules::{DriftMode, Moment};

use super::*;

fn external() -> Value {
    json!({"rollout": {"mode": "External"}})
}

fn run(name: &str, state: &str, spec: Value) -> Value {
    rule("Run", name, json!({"state": state, "stages": [{"name": "all"}]}).with(spec))
}

fn delivered() -> Sim {
    let mut sim = running(&["a", "b"], external());
    assert_eq!((&*sim.images(), sim.hold("a")), ("- - - -", Some(Hold::External)));
    sim.apply(run("first", "Run", json!({}))).wait(1);
    sim
}

#[test]
fn a_revision_stays_after_its_run_and_the_next_needs_another() {
    let mut sim = delivered();
    assert!(sim.staging().finished.is_some());
    assert_eq!(sim.release("app:2").delete(&run("first", "Run", json!({}))).restart(0).images(), "1 1 - -");
    assert_eq!(sim.apply(run("second", "Run", json!({}))).images(), "2 2 - -");
    assert_eq!(sim.wait(1).apply(run("back", "Run", json!({"revision": 1}))).images(), "1 1 - -");
    assert_eq!(sim.delete(&deployment("web", 2)).images(), "- - - -");
}

#[test]
fn initializing_freezes_strategy_revision_and_clusters() {
    let strategy = |stage: Value| rule("Strategy", "s", json!({"stages": [stage]}));
    let mut sim = running(&["a", "b"], external());
    sim.apply(run("r", "Initialize", json!({"strategy": "s"})));
    assert_eq!(sim.staging().failure.unwrap(), "Strategy shop/s does not exist");
    sim.apply(strategy(json!({"name": "all"}))).apply(strategy(json!({"name": "all", "approveBefore": true})));
    assert_eq!(sim.release("app:2").apply(placement("p", &["a", "b", "c"], external())).images(), "- - - -");
    assert_eq!(sim.apply(run("r", "Run", json!({"strategy": "s"}))).images(), "1 1 - -");
    assert!(sim.staging().finished.is_some());
}

#[test]
fn a_run_waits_for_the_first_decision() {
    let mut sim = running(&["e"], external());
    assert!(sim.apply(run("r", "Run", json!({}))).web().stagings.is_empty());
    assert_eq!(sim.join("e").settle().images(), "- - - - 1");
}

#[test]
fn a_stopped_run_starts_no_cluster_and_resumes_where_it_was() {
    let mut sim = running(&["a", "b"], external());
    sim.put(run("r", "Run", json!({}))).schedule();
    assert_eq!(sim.apply(run("r", "Stop", json!({}))).restart(0).images(), "1 - - -");
    assert_eq!(sim.apply(run("r", "Run", json!({}))).images(), "1 1 - -");
}

#[test]
fn a_second_run_fails_unless_the_first_is_stopped() {
    let mut sim = delivered();
    sim.release("bad").apply(run("stuck", "Run", json!({}))).wait(1).release("app:2");
    assert_eq!(sim.apply(run("rival", "Run", json!({}))).staging().failure.unwrap(), "Run shop/stuck is still running");
    assert_eq!(sim.wait(1).apply(run("stuck", "Stop", json!({}))).images(), "bad 1 - -");
    assert_eq!(sim.apply(run("fix", "Run", json!({}))).images(), "2 2 - -");
    assert_eq!(sim.apply(run("stuck", "Run", json!({}))).images(), "2 2 - -");
}

#[test]
fn a_run_that_cannot_work_fails_with_the_cause() {
    let failure = |spec, run| running(&["a", "b"], spec).apply(run).staging().failure.unwrap();
    let partial = json!({"stages": [{"name": "one", "clusters": [{"names": ["a"]}]}]});
    assert_eq!(failure(external(), run("r", "Run", partial)), "the cluster b is in no stage");
    assert_eq!(
        failure(external(), run("r", "Run", json!({"revision": 7}))),
        "revision 7 is not kept; those kept are 1"
    );
    assert_eq!(failure(json!({}), run("r", "Run", json!({}))), "the rollout of Placement shop/p is not External");
}

#[test]
fn unpicked_clusters_are_cleared_last() {
    let mut sim = delivered();
    assert_eq!(sim.apply(placement("p", &["b", "c"], external())).images(), "1 1 - -");
    sim.apply(run("move", "Run", json!({"stages": [{"name": "all", "soakSeconds": 10}]})));
    assert_eq!(sim.wait(9).images(), "1 1 1 -");
    assert_eq!(sim.wait(1).images(), "- 1 1 -");
    assert!(sim.staging().finished.is_some());
}

#[test]
fn an_approval_object_opens_its_gate_for_good_but_not_for_a_later_run_of_that_name() {
    let gated = run("r", "Run", json!({"stages": [{"name": "all", "approveBefore": true, "approveAfter": true}]}));
    let approval = |moment| rule("Approval", "x", json!({"run": "r", "stage": "all", "moment": moment}));
    let mut sim = running(&["a", "b"], external());
    assert_eq!(sim.apply(gated.clone()).apply(approval("After")).images(), "- - - -");
    sim.delete(&approval("After")).put(approval("Before")).schedule().delete(&approval("Before"));
    assert_eq!((&*sim.images(), sim.awaited().unwrap().moment), ("1 1 - -", Moment::After));
    sim.apply(approval("Before")).delete(&gated).wait(1).release("app:2").apply(gated);
    assert_eq!((&*sim.images(), sim.awaited().unwrap().moment), ("1 1 - -", Moment::Before));
}

#[test]
fn a_placement_that_is_made_again_gets_nothing_from_the_runs_and_approvals_of_the_last() {
    let set = placement("p", &["a", "b"], external().with(json!({"unit": "Set", "release": {"deleted": "Remove"}})));
    let approval = rule("Approval", "x", json!({"run": "r", "stage": "all", "moment": "Before"}));
    for (seconds, failure) in [(1, None), (61, Some("it is older than Placement shop/p, so make a new run"))] {
        let mut sim = Sim::new(&["a", "b"]);
        sim.put(run("r", "Run", json!({"stages": [{"name": "all", "approveBefore": true}]}))).wait(1);
        assert_eq!(sim.put(set.clone()).release("app:1").apply(approval.clone()).images(), "1 1");
        assert_eq!(sim.delete(&set).wait(seconds).release("app:2").apply(set.clone()).images(), "- -");
        assert_eq!(sim.world.workload(&set.key()).unwrap().stagings[0].failure.as_deref(), failure);
    }
}

#[test]
fn how_copies_are_kept_changes_without_a_run() {
    let mut sim = delivered();
    sim.release("app:2");
    for (given, drift) in [("Report", DriftMode::Report), ("Repair", DriftMode::Repair)] {
        let web = sim.apply(placement("p", &["a", "b"], external().with(json!({"drift": given})))).web();
        assert_eq!(web.items(web.bindings["a"].rendering).last().unwrap().policy.drift, drift);
        assert_eq!(sim.images(), "1 1 - -");
    }
}
