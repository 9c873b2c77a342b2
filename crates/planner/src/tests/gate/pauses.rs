use berth_model::Truth;

use super::*;

#[test]
fn a_pause_of_any_scope_stops_creates_updates_and_deletions() {
    for scope in [Scope::Fleet, workload()] {
        let mut sim = running(&["a", "b"], json!({}));
        let writes = sim.set_paused(scope.clone(), true).writes();
        sim.apply(placement("p", &["b", "c"], json!({}))).release("app:2");
        assert_eq!(sim.hold("c"), Some(Hold::Paused));
        assert_eq!(sim.delete(&deployment("web", 2)).restart(0).writes(), writes);
        assert_eq!(sim.set_paused(scope, false).settle().images(), "- - - -");
    }
}

#[test]
fn resuming_hands_out_no_free_updates() {
    let mut sim = running(&[], json!({}));
    sim.set_paused(Scope::Fleet, true).release("bad").set_paused(Scope::Fleet, false);
    assert_eq!(sim.schedule().restart(0).settle().images(), "bad 1 1 1");
}

#[test]
fn a_paused_cluster_holds_up_the_rest_only_if_the_release_broke_it() {
    let mut sim = running(&[], json!({}));
    assert_eq!(sim.release("bad").set_paused(cluster("a"), true).settle().images(), "bad 1 1 1");
    assert_eq!(sim.release("app:2").images(), "bad 2 2 2");
    assert_eq!(sim.set_paused(cluster("a"), false).settle().images(), "2 2 2 2");
}

#[test]
fn content_waits_for_the_window_while_counts_and_other_clusters_do_not() {
    let mut sim = running(&[], json!({}));
    sim.put(with_window("a")).apply(deployment("web", 3).with_image("app:2"));
    assert_eq!((&*sim.images(), &*sim.spread()), ("1 2 2 2", "a:3 b:3 c:3 d:3"));
    assert_eq!(sim.hold("a"), Some(Hold::Window(crate::clock::after(sim.now, 800))));
    assert_eq!(sim.wait(799).restart(0).images(), "1 2 2 2");
    assert_eq!(sim.wait(1).images(), "2 2 2 2");
    assert_eq!(sim.wait(1800).delete(&deployment("web", 3)).images(), "2 - - -");
}

#[test]
fn fixes_rollbacks_and_failover_do_not_wait_for_windows() {
    let mut sim = running(&["a"], json!({}));
    assert_eq!(sim.release("bad").put(with_window("a")).release("app:2").images(), "2 - - -");
    assert_eq!(sim.roll_back(1).settle().images(), "1 - - -");

    let spec = json!({"pick": {"max": 1}, "failover": {"unreachableSeconds": 10}});
    let mut sim = running(&["a", "b"], spec);
    assert_eq!(sim.put(with_window("b")).set_ready("a", Truth::Unknown).wait(10).images(), "1 1 - -");
}

#[test]
fn a_workload_whose_release_ends_takes_its_copies_back() {
    let reclaims = |web: &berth_model::Workload| web.items(web.bindings["a"].rendering).last().unwrap().policy.reclaim;
    let mut sim = running(&["a"], json!({}));
    assert!(!reclaims(&sim.web()));
    let act = sim.act();
    sim.operate(workload(), |operations| operations.released = Some(act)).settle();
    sim.operate(workload(), |operations| (operations.released, operations.reclaimed) = (None, true)).settle();
    assert!(reclaims(&sim.web()));
}
