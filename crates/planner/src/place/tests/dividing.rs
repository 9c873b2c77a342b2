use berth_model::Reason;

use super::*;

fn weighted(weights: &[(&str, u64)]) -> Value {
    let entries: Vec<_> = weights.iter().map(|(name, weight)| json!({"names": [name], "weight": weight})).collect();
    json!({"replicas": {"weighted": entries}})
}

#[test]
fn weights_divide_by_websters_method() {
    let mut fleet = four();
    let mut app = App::new(weighted(&[("a", 1), ("b", 3)]), 2);
    let outcome = app.place(&mut fleet);
    assert_eq!((shown(&outcome).as_str(), outcome.reasons.of("c")), ("a:1 b:1", Some(&Reason::NoShare)));
    assert_eq!(app.scale(&mut fleet, 9), "a:2 b:7");
    assert_eq!(app.scale(&mut fleet, 1), "b:1");
    assert_eq!(app.scale(&mut fleet, 4_000_000_000), "a:1000000000 b:3000000000");
    assert_eq!(first(&fleet, weighted(&[("a", u64::MAX), ("b", u64::MAX)]), u32::MAX), "a:2147483648 b:2147483647");
}

#[test]
fn a_cluster_weighs_the_most_that_it_is_given_and_all_weigh_the_same_if_none_is_matched() {
    assert_eq!(first(&four(), weighted(&[("a", 3), ("a", 2), ("b", 1)]), 8), "a:6 b:2");
    assert_eq!(first(&four(), weighted(&[("z", 3)]), 8), "a:2 b:2 c:2 d:2");
}

#[test]
fn shares_of_17_11_and_6_never_fall_while_scaling_up() {
    let mut fleet = four();
    let mut app = App::new(weighted(&[("a", 17), ("b", 11), ("c", 6)]), 0);
    for total in 1..=40 {
        let before = app.held.clone();
        app.scale(&mut fleet, total);
        assert!(
            before
                .iter()
                .all(|old| app.held.iter().any(|new| new.cluster == old.cluster && new.replicas >= old.replicas))
        );
    }
}

#[test]
fn a_hundred_single_replicas_split_about_evenly_over_two_equal_clusters() {
    let (mut fleet, mut rng) = (four(), fastrand::Rng::with_seed(1));
    let app = App::new(weighted(&[("a", 1), ("b", 1)]), 1);
    let apps = (0..100).map(|_| App { uid: format!("{:032x}", rng.u128(..)), ..app.clone() });
    let on_first = apps.map(|mut app| shown(&app.place(&mut fleet))).filter(|shares| shares == "a:1").count();
    assert!((35..=65).contains(&on_first), "{on_first}");
    assert_eq!(shown(&place(&fleet, &app.request())), "a:1");
    assert_eq!(shown(&place(&fleet, &Request { uid: "b", ..app.request() })), "b:1");
}

#[test]
fn scaling_by_capacity_adds_by_room_and_takes_by_share() {
    let mut fleet = four();
    let mut app = App::new(json!({"clusters": [{"region": ["us"]}], "replicas": {"byCapacity": {}}}), 9);
    assert_eq!(shown(&app.place(&mut fleet)), "a:3 b:6");
    fleet.assign(&"b".into(), &pod(1000), 10);
    assert_eq!(shown(&app.place(&mut fleet)), "a:3 b:6");
    assert_eq!(shown(&place(&fleet, &Request { rebalance: true, ..app.request() })), "a:5 b:4");
    assert_eq!(app.scale(&mut fleet, 12), "a:6 b:6");
    assert!(app.scale(&mut fleet, 15).starts_with("there is room for 14 of 15 replicas"));
    assert_eq!(app.scale(&mut fleet, 4), "a:2 b:2");
}

#[test]
fn packing_fills_the_clusters_in_use_before_another() {
    let mut fleet = four();
    let mut app = App::new(json!({"replicas": {"packed": {}}}), 10);
    assert_eq!(shown(&app.place(&mut fleet)), "d:10");
    assert_eq!(app.scale(&mut fleet, 30), "d:30");
    assert_eq!(app.scale(&mut fleet, 43), "c:12 d:31");
    assert_eq!(app.scale(&mut fleet, 20), "d:20");
}

#[test]
fn overflow_fills_tiers_in_order_and_drains_the_last_first() {
    let mut fleet = four();
    let overflow = json!([{"clusters": [{"region": ["us"]}]}, {"clusters": [{"names": ["d"]}]}]);
    let mut app =
        App::new(json!({"clusters": [{"names": ["a"]}], "overflow": overflow, "replicas": {"packed": {}}}), 5);
    assert_eq!(shown(&place(&fleet, &Request { replicas: None, ..app.request() })), "a");
    assert_eq!(shown(&app.place(&mut fleet)), "a:5");
    assert_eq!(app.scale(&mut fleet, 30), "a:8 b:16 d:6");
    assert_eq!(app.scale(&mut fleet, 10), "a:8 b:2");
}

#[test]
fn a_total_of_zero_keeps_the_clusters_in_use() {
    let mut fleet = four();
    let mut app = App::new(json!({"replicas": {"packed": {}}}), 3);
    app.place(&mut fleet);
    assert_eq!([0, 0, 2].map(|total| app.scale(&mut fleet, total)), ["d:0", "d:0", "d:2"]);
    assert_eq!(first(&fleet, weighted(&[]), 0), "a:0 b:0 c:0 d:0");
}

#[test]
fn an_object_without_replicas_goes_to_every_pick() {
    let app = App { replicas: None, ..App::new(weighted(&[("a", 1)]), 0) };
    assert_eq!(shown(&place(&four(), &app.request())), "a b c d");
}

#[test]
fn replicas_over_a_cap_go_to_the_other_clusters() {
    for mode in [json!({"weighted": []}), json!({"byCapacity": {}})] {
        let mut fleet = four();
        let mut app = App::new(json!({"clusters": [{"region": ["us"]}], "replicas": mode}), 9);
        app.place(&mut fleet);
        let caps = ["a", "b"].map(|name| Share { cluster: name.into(), replicas: Some(1) });
        assert_eq!(shown(&place(&fleet, &Request { caps: &caps[..1], ..app.request() })), "a:1 b:8");
        assert_eq!(place(&fleet, &Request { caps: &caps, ..app.request() }).shares, None);
    }
}

#[test]
fn a_cluster_without_nodes_takes_copied_and_weighted_replicas_only() {
    let mut fleet = fleet([("a", 1, json!({}))]);
    fleet.set_state(&"a".into(), Some(ready(vec![])));
    assert_eq!([first(&fleet, json!({}), 3), first(&fleet, weighted(&[]), 3)], ["a:3", "a:3"]);
    assert!(first(&fleet, json!({"replicas": {"packed": {}}}), 3).starts_with("there is room for 0 of 3 replicas"));
}
