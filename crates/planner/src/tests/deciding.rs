use berth_model::{ObjectKey, Truth, Verdict};
use serde_json::json;

use super::{manifests::*, sim::Sim};

#[test]
fn a_selector_that_matches_nothing_keeps_the_decision_and_lets_edits_through() {
    let mut sim = Sim::new(&["a", "b"]);
    sim.put(placement("p", &["a"], json!({}))).apply(deployment("web", 2));
    sim.apply(placement("p", &["typo"], json!({}))).apply(deployment("web", 3).with_image("app:2")).restart(0);
    assert_eq!((sim.spread(), sim.image("a")), ("a:3".into(), json!("app:2")));
    assert_eq!(sim.verdict(), Some(Verdict::NoClusterFit));
    assert_eq!(sim.join("typo").settle().spread(), "typo:3");
}

#[test]
fn held_clusters_are_rechecked_only_when_eligibility_says_so() {
    let prod = |name| rule("Cluster", name, json!({})).labelled("env", "prod");
    for (eligibility, relabelled) in [("Enforced", "b:1 c:1"), ("AtScheduling", "a:1 b:1 c:1")] {
        let spec = json!({"clusters": [{"labels": {"env": "prod"}}], "eligibility": eligibility});
        let mut sim = Sim::new(&["a", "b", "c"]);
        sim.put(prod("a")).put(prod("b")).put(placement("p", &[], spec.clone())).apply(deployment("web", 1));
        assert_eq!(sim.put(prod("c")).apply(rule("Cluster", "a", json!({}))).restart(0).spread(), relabelled);
        assert_eq!(sim.apply(placement("p", &[], spec.with(json!({"pick": {"min": 2}})))).spread(), "b:1 c:1");
    }
}

#[test]
fn a_division_made_at_scheduling_ignores_newcomers_until_it_is_scaled_or_rebalanced() {
    let spec = json!({"eligibility": "AtScheduling", "replicas": {"weighted": []}});
    let mut sim = Sim::new(&["a"]);
    sim.put(placement("p", &[], spec)).apply(deployment("web", 6));
    assert_eq!(sim.join("b").settle().restart(0).spread(), "a:6");
    assert_eq!(sim.apply(reschedule("r", json!({}))).spread(), "a:3 b:3");
    assert_eq!(sim.web().decision.rescheduled.len(), 1);
    assert_eq!(sim.join("c").settle().restart(1).spread(), "a:3 b:3");
    assert_eq!(sim.apply(deployment("web", 9)).spread(), "a:3 b:3 c:3");
    assert!(sim.delete(&reschedule("r", json!({}))).web().decision.rescheduled.is_empty());
}

#[test]
fn a_requested_eviction_bars_the_cluster_while_the_request_exists() {
    let (mut sim, request) = (Sim::new(&["a", "b"]), reschedule("r", json!({"evictFrom": "a"})));
    sim.put(placement("p", &[], json!({}))).apply(deployment("web", 1));
    assert_eq!(sim.apply(request.clone()).restart(0).spread(), "b:1");
    assert_eq!(sim.delete(&request).spread(), "a:1 b:1");
}

#[test]
fn peers_stay_together_or_apart() {
    let member = |name| deployment(name, 1).labelled("tier", "front");
    let one = |peers: &str| json!({"pick": {"max": 1}, peers: {"label": "tier"}});
    let mut sim = Sim::new(&["a", "b", "c"]);
    sim.put(placement("p", &["a", "b"], one("separate"))).put(member("api")).apply(member("web"));
    assert_eq!((sim.spread_of(&member("api").key()), sim.spread()), ("a:1".into(), "b:1".into()));
    assert_eq!(sim.apply(member("zed")).spread_of(&member("zed").key()), "");
    assert_eq!(sim.delete(&member("api")).spread_of(&member("zed").key()), "a:1");

    sim.apply(placement("p", &["a", "b"], one("colocate")));
    assert_eq!(sim.spread_of(&member("zed").key()), sim.spread());
    sim.apply(placement("p", &["c"], one("colocate")));
    assert_eq!((sim.spread_of(&member("zed").key()), sim.spread()), ("c:1".into(), "c:1".into()));
}

#[test]
fn a_cluster_that_leaves_the_fleet_keeps_its_copies_and_is_replaced() {
    let mut sim = Sim::new(&["a", "b"]);
    sim.put(placement("p", &[], json!({"pick": {"max": 1}}))).apply(deployment("web", 2));
    assert_eq!(sim.delete(&rule("Cluster", "a", json!({}))).spread(), "a:2 b:2");
    assert_eq!(Vec::from_iter(sim.web().bindings.keys()), ["b"]);
    sim.set_ready("b", Truth::Unknown).delete(&deployment("web", 2));
    assert!(sim.web().subject.deleted);
    assert!(sim.delete(&rule("Cluster", "b", json!({}))).workloads.is_empty());
}

#[test]
fn a_burst_cannot_overfill_a_cluster_and_room_is_freed_with_the_copy() {
    let mut sim = Sim::new(&["a"]);
    sim.put(placement("p", &[], json!({"replicas": {"packed": {}}}))).put(deployment("api", 70));
    assert!(sim.plan(&deployment("api", 0).key()).took_room);
    assert_eq!(sim.apply(deployment("web", 70)).verdict(), Some(Verdict::Unschedulable));
    assert_eq!(sim.remove(&deployment("api", 0)).schedule().verdict(), Some(Verdict::Unschedulable));
    assert_eq!(sim.settle().spread(), "a:70");
    assert_eq!(sim.apply(deployment("web", 120)).spread(), "a:70");
    assert_eq!(sim.set_cpus("a", 120).settle().spread(), "a:120");
}

#[test]
fn a_quota_stops_only_what_raises_use_above_it() {
    let quota = |cpu| rule("Quota", "q", json!({"hard": {"cpu": cpu}}));
    let mut sim = Sim::new(&["a", "b"]);
    sim.put(quota("10")).put(placement("p", &[], json!({}))).put(deployment("api", 2)).apply(deployment("web", 3));
    sim.apply(deployment("web", 4).with_image("app:2")).restart(0);
    assert_eq!((sim.spread(), sim.image("a")), ("a:3 b:3".into(), json!("app:2")));
    assert_eq!(sim.verdict(), Some(Verdict::QuotaExceeded));
    assert_eq!(sim.apply(deployment("api", 1)).spread(), "a:4 b:4");
    assert_eq!(sim.put(quota("1")).apply(deployment("web", 2)).spread(), "a:2 b:2");
    assert_eq!(sim.apply(deployment("web", 9)).spread(), "a:2 b:2");
    assert_eq!(sim.apply(quota("20")).spread(), "a:9 b:9");
}

#[test]
fn larger_requests_do_not_slip_past_a_quota() {
    let mut sim = Sim::new(&["a"]);
    sim.put(rule("Quota", "q", json!({"hard": {"requests.cpu": "4"}}))).put(placement("p", &[], json!({})));
    let cpu = "/spec/template/spec/containers/0/resources/requests/cpu";
    let mut greedy = deployment("web", 2);
    berth_kinds::set_pointer(&mut greedy, cpu, json!("3"));
    sim.apply(deployment("web", 2)).apply(greedy).restart(0);
    assert_eq!((sim.field("a", &web(), cpu), sim.verdict()), (json!("1"), Some(Verdict::QuotaExceeded)));
}

#[test]
fn a_quota_delivers_a_resource_quota_to_each_cluster_it_names() {
    let entry = |cluster, cpu| json!({"cluster": cluster, "hard": {"cpu": cpu}});
    let quota = rule("Quota", "q", json!({"clusters": [entry("a", "1"), entry("late", "2")]}));
    let copy = ObjectKey::new("", "ResourceQuota", "shop", "q");
    let mut sim = Sim::new(&["a", "b"]);
    assert_eq!(sim.apply(quota.clone()).restart(0).spread_of(&copy), "a:1");
    assert_eq!(sim.join("late").settle().field("late", &copy, "/spec/hard/cpu"), "2");
    assert_eq!(sim.apply(rule("Quota", "q", json!({"clusters": [entry("b", "1")]}))).spread_of(&copy), "b:1");
    assert_eq!(sim.delete(&quota).spread_of(&copy), "");
    assert!(sim.workloads.is_empty());
}

#[test]
fn a_finished_job_is_not_moved_until_it_is_made_anew() {
    let (mut sim, once) = (Sim::new(&["a", "b"]), job("once", json!({})));
    let jobs = |cluster| placement("p", &[cluster], json!({"select": [{"kind": "Job"}]}));
    sim.cluster("a").finishes_runs = true;
    sim.put(jobs("a")).apply(once.clone()).set_tainted("a", true).apply(jobs("b")).restart(0);
    assert_eq!(sim.spread_of(&once.key()), "a:1");
    assert_eq!(sim.remove(&once).apply(once.clone()).spread_of(&once.key()), "b:1");
}

#[test]
fn no_share_falls_while_a_weighted_workload_grows() {
    let mut sim = Sim::new(&["a", "b", "c"]);
    sim.put(placement("p", &[], weights(&[("a", 17), ("b", 11), ("c", 6)])));
    let mut last = [0; 3];
    for total in 1..=20 {
        sim.apply(deployment("web", total));
        let shares = ["a", "b", "c"].map(|name| sim.copy(name, &web()).map_or(0, |copy| copy.replicas()));
        assert_eq!(shares.iter().sum::<u32>(), total);
        assert!(shares.iter().zip(last).all(|(now, before)| *now >= before), "{last:?} became {shares:?}");
        last = shares;
    }
}

#[test]
fn single_replicas_are_shared_out_evenly_and_stay_put() {
    let mut sim = Sim::new(&["a", "b"]);
    for index in 0..100 {
        sim.put(deployment(&format!("app-{index}"), 1));
    }
    sim.apply(placement("p", &[], weights(&[]))).restart(0);
    let on_a = sim.workloads.values().filter(|workload| workload.bindings.contains_key("a")).count();
    assert!((35..=65).contains(&on_a), "{on_a}");
}

#[test]
fn a_workload_that_seeks_a_peer_does_not_chase_one_that_avoids_it() {
    let own = |name, peers: &str| {
        let spec =
            json!({"select": [{"kind": "Deployment", "name": name}], "pick": {"max": 1}, peers: {"label": "tier"}});
        placement(name, &[], spec)
    };
    let mut sim = Sim::new(&["a", "b"]);
    sim.put(own("web", "separate")).apply(deployment("web", 1).labelled("tier", "front"));
    sim.put(own("api", "colocate")).apply(deployment("api", 1).labelled("tier", "front"));
    assert_eq!((sim.spread(), sim.spread_of(&deployment("api", 1).key())), ("a:1".into(), "a:1".into()));
}

#[test]
fn a_quota_counts_what_overrides_make_of_the_pods() {
    let cpu = "/spec/template/spec/containers/0/resources/requests/cpu";
    let quota = |cpu| rule("Quota", "q", json!({"hard": {"cpu": cpu}}));
    for holder in [placement("p", &[], json!({})), set(&[], json!({}))] {
        for (path, plain, raised) in [("/spec/replicas", json!(2), json!(8)), (cpu, json!("1"), json!("4"))] {
            let edits = json!([{"patch": [{"op": "replace", "path": path, "value": raised}]}]);
            let rules = json!([{"clusters": [{"names": ["a"]}], "edits": edits}]);
            let raise =
                rule("Override", "o", json!({"select": [{"kind": "Deployment", "name": "web"}], "rules": rules}));
            let mut sim = Sim::new(&["a", "b"]);
            sim.put(quota("9")).put(holder.clone()).apply(deployment("web", 2));
            assert_eq!(sim.apply(raise.clone()).restart(0).field("a", &web(), path), plain);
            let failures = sim.workloads.values().filter_map(|workload| workload.decision.failure.as_ref());
            assert_eq!(Vec::from_iter(failures.map(|failure| failure.verdict)), [Verdict::QuotaExceeded]);
            assert_eq!(sim.apply(quota("11")).field("a", &web(), path), raised);
            assert_eq!(sim.apply(deployment("api", 1)).spread_of(&deployment("api", 1).key()), "");
            assert_eq!(sim.delete(&raise).spread_of(&deployment("api", 1).key()), "a:1 b:1");
        }
    }
}

#[test]
fn a_finished_job_uses_no_quota() {
    let (mut sim, once) = (Sim::new(&["a"]), job("once", json!({})));
    let pods = |sim: &Sim| sim.workloads[&once.key()].pods(&once.key()).map(|(.., count)| count).sum::<i128>();
    assert_eq!(pods(sim.put(placement("p", &[], json!({"select": [{"kind": "Job"}]}))).apply(once.clone())), 1);
    sim.cluster("a").finishes_runs = true;
    assert_eq!(pods(sim.settle()), 0);
}
