use berth_model::{Reason, Verdict};

use super::*;

fn taint(fleet: &mut Fleet, name: &str) {
    fleet.set_rule(&name.into(), rule(json!({}), json!({"taints": [{"key": "x", "effect": "NoSchedule"}]})));
}

#[test]
fn a_failure_counts_each_rule_and_names_what_is_no_cluster() {
    let mut fleet = four();
    taint(&mut fleet, "a");
    let outcome = App::new(json!({"clusters": [{"names": ["a", "z"]}]}), 1).place(&mut fleet);
    assert_eq!(
        shown(&outcome),
        "0 of 4 clusters fit: 3 not matched by the cluster selector, 1 has the untolerated taint x; \
         no cluster is named \"z\""
    );
    assert_eq!(outcome.failure.unwrap().verdict, Verdict::NoClusterFit);
    assert_eq!(outcome.reasons.otherwise, Some(Reason::NotSelected));
    assert_eq!(outcome.reasons.of("a"), Some(&Reason::Tainted("x".into())));
    assert_eq!(first(&Fleet::default(), json!({}), 1), "no cluster has joined the fleet");
}

#[test]
fn a_taint_keeps_new_work_out_and_old_work_in() {
    let mut fleet = four();
    let mut old = App::new(json!({"clusters": [{"names": ["a", "b"]}]}), 1);
    old.place(&mut fleet);
    taint(&mut fleet, "a");
    let outcome = old.place(&mut fleet);
    assert_eq!((shown(&outcome).as_str(), outcome.reasons.of("a")), ("a:1 b:1", Some(&Reason::Kept)));
    assert_eq!(first(&fleet, json!({}), 1), "b:1 c:1 d:1");
    assert_eq!(first(&fleet, json!({"tolerations": [{"key": "x", "operator": "Exists"}]}), 1), "a:1 b:1 c:1 d:1");
    old.evicted.insert("a".into());
    assert_eq!(shown(&old.place(&mut fleet)), "b:1");
}

#[test]
fn a_cluster_takes_new_work_only_while_it_is_ready_and_serves_the_kind() {
    let mut fleet = four();
    assert_eq!(first(&fleet, json!({}), 1), "a:1 b:1 c:1 d:1");
    fleet.set_state(&"a".into(), None);
    fleet.set_state(&"b".into(), Some(ClusterState { ready: Truth::False, ..ready(vec![]) }));
    for name in ["c", "d"] {
        fleet.set_state(&name.into(), Some(ClusterState { served: Arc::default(), ..ready(vec![]) }));
    }
    assert_eq!(
        first(&fleet, json!({}), 1),
        "0 of 4 clusters fit: 2 do not serve apps/v1/Deployment, 1 has the untolerated taint berth.dev/not-ready, \
         1 has the untolerated taint berth.dev/unreachable"
    );
}

#[test]
fn peers_and_selectors_spare_a_held_cluster_only_when_it_is_trusted() {
    let mut fleet = four();
    let mut app = App::new(json!({"clusters": [{"names": ["a"]}]}), 1);
    app.place(&mut fleet);
    app.spec.clusters = parse(json!([{"exclude": ["a"]}]));
    let (with, apart) = (["b".into(), "c".into()].into(), ["c".into()].into());
    let request = Request { with: Some(&with), apart: Some(&apart), ..app.request() };
    let outcome = place(&fleet, &request);
    assert_eq!(shown(&outcome), "b:1");
    assert_eq!(["c", "d"].map(|name| outcome.reasons.of(name)), [Some(&Reason::HoldsPeer), Some(&Reason::NoPeer)]);
    assert_eq!(shown(&place(&fleet, &Request { trust_held: true, ..request })), "a:1 b:1");
}

#[test]
fn groups_are_tried_from_the_one_in_use_and_from_the_top_on_a_rebalance() {
    let mut fleet = four();
    let fallback = json!([{"clusters": [{"names": ["b"]}]}, {"name": "last", "clusters": [{"names": ["c"]}]}]);
    let mut app = App::new(json!({"clusters": [{"names": ["a"]}], "fallback": fallback}), 1);
    let mut evict = |names: &[&str]| {
        app.evicted = names.iter().map(|&name| name.into()).collect();
        let outcome = app.place(&mut fleet);
        format!("{} {}", outcome.group, shown(&outcome))
    };
    assert_eq!(evict(&["a"]), "fallback-1 b:1");
    assert_eq!(evict(&[]), "fallback-1 b:1");
    assert_eq!(evict(&["b"]), "last c:1");
    assert!(evict(&["a", "b", "c"]).starts_with("last no group of clusters can take it: in group \"last\", 0 of 4"));
    assert_eq!(evict(&["c"]), " a:1");
    assert_eq!(evict(&["a"]), "fallback-1 b:1");
    app.evicted.clear();
    assert_eq!(shown(&place(&fleet, &Request { rebalance: true, ..app.request() })), "a:1");
}

#[test]
fn picks_follow_the_rank_keys() {
    let mut fleet = four();
    assert_eq!(first(&fleet, json!({"pick": {"max": 1, "rank": ["Name"]}}), 1), "a:1");
    assert_eq!(first(&fleet, json!({"pick": {"max": 2, "rank": ["NameDesc"]}}), 1), "c:1 d:1");
    let prefer = json!([{"weight": 10, "clusters": [{"provider": ["aws"]}]}]);
    let mut app = App::new(json!({"pick": {"max": 1, "prefer": prefer}}), 1);
    assert_eq!(shown(&app.place(&mut fleet)), "c:1");
    app.spec.pick.prefer[0].weight = -10;
    assert_eq!(shown(&app.place(&mut fleet)), "c:1");
    app.spec.pick.rank = parse(json!(["Score", "Held", "Room"]));
    let outcome = app.place(&mut fleet);
    assert_eq!((shown(&outcome).as_str(), outcome.reasons.of("c")), ("d:1", Some(&Reason::Outranked)));
}

#[test]
fn a_property_scales_a_preference_between_its_least_and_greatest_value() {
    let cost = |cost: u32| json!({"properties": {"cost": cost}});
    let fleet = fleet([("a", 1, cost(10)), ("b", 1, cost(20)), ("c", 1, cost(50)), ("d", 1, json!({}))]);
    let with_bonus = |bonus: i32| {
        let cheap = json!({"weight": 100, "property": "cost", "order": "Ascending"});
        first(
            &fleet,
            json!({"pick": {"max": 1, "prefer": [cheap, {"weight": bonus, "clusters": [{"names": ["b"]}]}]}}),
            1,
        )
    };
    assert_eq!([with_bonus(25), with_bonus(26)], ["a:1", "b:1"]);
}

#[test]
fn a_shortfall_holds_or_is_placed_in_part() {
    let mut fleet = four();
    assert_eq!(
        first(&fleet, json!({"pick": {"min": 5}}), 1),
        "the placement needs at least 5 clusters; 4 of 4 clusters fit"
    );
    let outcome = App::new(json!({"pick": {"min": 5}, "shortfall": "Partial"}), 1).place(&mut fleet);
    assert_eq!(shown(&outcome), "a:1 b:1 c:1 d:1");
    assert_eq!(outcome.failure.unwrap().verdict, Verdict::Unschedulable);
}

#[test]
fn a_pick_without_enough_room_is_traded_for_a_roomier_cluster() {
    let mut fleet = four();
    let mut app = App::new(json!({"pick": {"max": 2, "rank": ["Held", "Name"]}, "replicas": {"byCapacity": {}}}), 24);
    assert_eq!(shown(&app.place(&mut fleet)), "a:8 b:16");
    assert_eq!(app.scale(&mut fleet, 40), "a:8 d:32");
    assert_eq!(
        app.scale(&mut fleet, 57),
        "there is room for 56 of 57 replicas on 2 picked clusters; 4 of 4 clusters fit"
    );
}

#[test]
fn a_group_spread_takes_the_best_values_and_then_fills_by_rank() {
    let fleet = four();
    let spread = |min: u32, max: u32, groups: u32| {
        let spread = json!([{"by": "region", "minGroups": groups, "maxGroups": groups}]);
        first(&fleet, json!({"pick": {"min": min, "max": max, "spread": spread}}), 1)
    };
    assert_eq!(spread(1, 4, 1), "a:1 b:1");
    assert_eq!(spread(2, 2, 2), "b:1 d:1");
    assert_eq!(spread(2, 4, 2), "a:1 b:1 d:1");
    assert_eq!(spread(1, 1, 2), "b:1 d:1", "each value gets its top cluster before the limit counts");
    assert!(spread(4, 4, 4).starts_with("the spread by region needs 4 values, but only 3 could be covered;"));
    assert!(
        spread(4, 4, 2).starts_with("the placement needs at least 4 clusters, but the spread by region allows only 3")
    );
    assert_eq!(
        first(&fleet, json!({"pick": {"spread": [{"byLabel": "rack", "minGroups": 1}]}}), 1),
        "0 of 4 clusters fit: 4 have no rack to spread by"
    );
}

#[test]
fn several_spreads_are_all_honoured_or_fail_together() {
    let fleet = four();
    let spread = |regions: u32, providers: u32| {
        let spread = json!([{"by": "region", "maxGroups": regions}, {"by": "provider", "minGroups": providers}]);
        first(&fleet, json!({"pick": {"spread": spread}}), 1)
    };
    assert_eq!(spread(1, 2), "a:1 b:1");
    assert_eq!(spread(2, 3), "a:1 b:1 d:1");
    assert!(spread(1, 3).starts_with("the spread by provider needs 3 values, but only 2 could be covered together"));
}

#[test]
fn a_spread_over_hundreds_of_values_is_met() {
    let mut fleet = Fleet::default();
    for number in 0..900 {
        let name = format!("c{number}").into();
        fleet.set_rule(&name, rule(json!({"rack": (number % 400).to_string()}), json!({})));
        fleet.set_state(&name, Some(ready(vec![])));
    }
    for (clusters, racks) in [(50, 20), (450, 180)] {
        let pick = json!({"min": clusters, "max": clusters, "spread": [{"byLabel": "rack", "maxGroups": racks}]});
        let shares = App::new(json!({"pick": pick}), 1).place(&mut fleet).shares.unwrap();
        let used: BTreeSet<_> = shares.iter().map(|share| &fleet.member(&share.cluster).unwrap().rule.labels).collect();
        assert!(shares.len() == clusters && used.len() <= racks);
    }
}

#[test]
fn picks_are_evened_out_and_a_skew_bars_the_rest() {
    let region = |region: &str| json!({"region": region});
    let fleet = fleet([("a", 9, region("x")), ("b", 8, region("x")), ("c", 7, region("x")), ("d", 1, region("y"))]);
    assert_eq!(first(&fleet, json!({"pick": {"max": 2, "spread": [{"by": "region"}]}}), 1), "a:1 d:1");
    assert_eq!(first(&fleet, json!({"pick": {"spread": [{"by": "region"}]}}), 1), "a:1 b:1 c:1 d:1");
    assert_eq!(first(&fleet, json!({"pick": {"spread": [{"by": "region", "maxSkew": 1}]}}), 1), "a:1 b:1 d:1");
}
