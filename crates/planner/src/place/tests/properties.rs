use std::cmp::Reverse;

use berth_model::{Reason, rules::ClusterSelector};
use fastrand::Rng;

use super::*;
use crate::place::{
    domains::{Bounds, Domain, choose},
    webster::{Ties, apportion_within},
};

fn seeds(count: u64) -> impl Iterator<Item = (u64, Rng)> {
    (0..count).map(|seed| (seed, Rng::with_seed(seed)))
}

fn digits(rng: &mut Rng, most: usize) -> Vec<String> {
    (0..rng.usize(..=most)).map(|_| rng.u8(..4).to_string()).collect()
}

type Cluster = (ClusterName, Option<Arc<ClusterRule>>, ClusterState);

fn any_clusters(rng: &mut Rng) -> Vec<Cluster> {
    let count = rng.u8(1..10);
    let cluster = |number: u8| {
        let labels = digits(rng, 1).pop().map_or(json!({}), |rack| json!({"rack": rack}));
        let taints = if rng.u8(..8) == 0 { json!([{"key": "x", "effect": "NoSchedule"}]) } else { json!([]) };
        let spec = json!({
            "provider": digits(rng, 3).pop(), "region": rng.u8(..4).to_string(), "zones": digits(rng, 2),
            "taints": taints, "properties": {"cost": rng.u8(..5)},
        });
        let nodes = (0..rng.u8(..4)).map(|at| Node {
            labels: parse(json!({"pool": rng.u8(..2).to_string()})),
            foreign: parse(json!({"cpu": rng.u8(..3)})),
            ..node(&at.to_string(), rng.u32(1..16) * 700)
        });
        (number.to_string().into(), rule(labels, spec), ready(nodes.collect()))
    };
    (0..count).map(cluster).collect()
}

fn fleet_of(clusters: &[Cluster]) -> Fleet {
    let mut fleet = Fleet::default();
    for (name, rule, state) in clusters {
        fleet.set_rule(name, rule.clone());
        fleet.set_state(name, Some(state.clone()));
    }
    fleet
}

fn any_selector(rng: &mut Rng) -> Value {
    let mut selector = json!({});
    for _ in 0..rng.u8(..3) {
        let values = digits(rng, 3);
        let operator = ["In", "NotIn", "Exists", "DoesNotExist", "Gt", "Lt"][rng.usize(..6)];
        let test = |key| json!([{"key": key, "operator": operator, "values": values}]);
        let (field, value) = match rng.u8(..6) {
            0 => ("labels", json!({["rack", "other"][rng.usize(..2)]: rng.u8(..4).to_string()})),
            1 => ("labelExpressions", test(["rack", "other"][rng.usize(..2)])),
            2 => ("fieldExpressions", test(["provider", "zone"][rng.usize(..2)])),
            3 => ("properties", json!([{"name": "cost", "operator": "Le", "value": rng.u8(..5)}])),
            _ => (["names", "exclude", "provider", "region", "zone"][rng.usize(..5)], json!(values)),
        };
        selector[field] = value;
    }
    selector
}

fn any_app(rng: &mut Rng, modes: std::ops::Range<u8>) -> App {
    let weight = |rng: &mut Rng| json!({"region": digits(rng, 2), "weight": rng.u8(1..9)});
    let replicas = match rng.u8(modes) {
        0 => json!({"copy": {}}),
        1 => json!({"weighted": [weight(rng), weight(rng)]}),
        2 => json!({"byCapacity": {}}),
        _ => json!({"packed": {}}),
    };
    let spread = |by: &str, rng: &mut Rng| match rng.u8(..7) {
        0 => Some(json!({"by": by})),
        1 => Some(json!({"by": by, "maxSkew": 1})),
        2 => Some(json!({"by": by, "minGroups": rng.u8(1..3), "maxGroups": rng.u8(2..4)})),
        _ => None,
    };
    let spreads: Vec<_> = ["region", "provider"].into_iter().filter_map(|by| spread(by, rng)).collect();
    let rank = match rng.u8(..3) {
        0 => json!(["Held", "Room", "Name"]),
        1 => json!(["Spread", "Score", "Held", "NameDesc"]),
        _ => json!([]),
    };
    let spec = json!({
        "clusters": [any_selector(rng), any_selector(rng)],
        "overflow": (0..rng.u8(..2)).map(|_| json!({"clusters": [any_selector(rng)]})).collect::<Vec<_>>(),
        "fallback": [{"clusters": [any_selector(rng)]}],
        "pick": {
            "min": rng.u8(1..3), "max": rng.bool().then(|| rng.u8(2..5)), "spread": spreads, "rank": rank,
            "prefer": [{"weight": rng.i8(-9..9), "property": "cost"}],
        },
        "replicas": replicas,
    });
    let terms =
        if rng.u8(..3) == 0 { json!([[{"key": "pool", "operator": "In", "values": ["0"]}]]) } else { json!([]) };
    let pod = Arc::new(PodShape { node_terms: parse(terms), ..(*pod(rng.u32(1..4) * 500)).clone() });
    App { uid: rng.u32(..).to_string(), pod, ..App::new(spec, 1) }
}

/// Scales a few workloads up and down on a random fleet, and checks each decision that is not a failure.
fn each_decision(modes: std::ops::Range<u8>, check: impl Fn(u64, &Fleet, &[App], &App, &Outcome)) {
    let mut checked = 0;
    for (seed, mut rng) in seeds(400) {
        let mut fleet = fleet_of(&any_clusters(&mut rng));
        let mut apps: Vec<_> = (0..4).map(|_| any_app(&mut rng, modes.clone())).collect();
        for _ in 0..12 {
            let at = rng.usize(..apps.len());
            apps[at].replicas = Some(rng.u32(..16));
            let outcome = apps[at].place(&mut fleet);
            if outcome.shares.is_some() {
                check(seed, &fleet, &apps, &apps[at], &outcome);
                checked += 1;
            }
        }
    }
    assert!(checked > 1500, "only {checked} decisions were checked");
}

#[test]
fn shares_add_up_within_the_bounds_and_every_cluster_has_its_reason() {
    each_decision(0..4, |seed, fleet, _, app, outcome| {
        let counts = app.held.iter().map(|share| share.replicas.unwrap());
        if app.spec.replicas.is_divided() {
            assert_eq!(Some(counts.sum()), app.replicas, "seed {seed}");
        } else {
            assert!(counts.clone().all(|count| Some(count) == app.replicas), "seed {seed}");
            assert!(Some(counts.len() as u32) >= app.spec.pick.min, "seed {seed}");
        }
        assert!(app.spec.pick.max.is_none_or(|max| app.held.len() <= max as usize), "seed {seed}");
        for spread in app.spec.pick.spread.iter().filter(|spread| spread.min_groups.is_some()) {
            let value =
                |share: &Share| fleet.member(&share.cluster).unwrap().rule.spec.field(spread.by.as_ref().unwrap());
            let used = Some(app.held.iter().map(value).collect::<BTreeSet<_>>().len() as u32);
            assert!(
                used <= spread.max_groups && (app.spec.replicas.is_divided() || used >= spread.min_groups),
                "seed {seed}"
            );
        }
        for member in fleet.members() {
            let holds = app.held.iter().any(|share| share.cluster == member.name);
            assert_eq!(
                matches!(outcome.reasons.of(&member.name).unwrap(), Reason::Picked | Reason::Kept),
                holds,
                "seed {seed}"
            );
        }
    });
}

#[test]
fn capacity_is_never_exceeded() {
    each_decision(2..4, |seed, fleet, apps, _, _| {
        for (member, pooled) in fleet.members().flat_map(|member| [(member, false), (member, true)]) {
            let nodes =
                member.state.as_ref().unwrap().nodes.iter().filter(|node| !pooled || node.labels["pool"] == "0");
            let free: Vec<_> = nodes.map(|node| (node.allocatable["cpu"].0 - node.foreign["cpu"].0).max(0)).collect();
            let mut taken = 0;
            for app in apps.iter().filter(|app| !pooled || !app.pod.node_terms.is_empty()) {
                let share = app.held.iter().find(|share| share.cluster == member.name).and_then(|share| share.replicas);
                let (count, size) = (i128::from(share.unwrap_or(0)), app.pod.requests["cpu"].0);
                assert!(count <= free.iter().map(|free| free / size).sum(), "seed {seed}");
                taken += count * size;
            }
            assert!(taken <= free.iter().sum(), "seed {seed}");
        }
    });
}

#[test]
fn placing_again_changes_nothing() {
    each_decision(0..4, |seed, fleet, _, app, outcome| {
        for trust_held in [false, true] {
            let again = place(fleet, &Request { trust_held, ..app.request() });
            assert_eq!(
                (shown(&again), &again.group),
                (shown(outcome), &outcome.group),
                "seed {seed}, {trust_held}: {app:?}"
            );
        }
    });
}

#[test]
fn the_order_of_inputs_does_not_matter() {
    for (seed, mut rng) in seeds(200) {
        let clusters = any_clusters(&mut rng);
        let apps: Vec<_> = (0..4).map(|_| App { replicas: Some(rng.u32(..9)), ..any_app(&mut rng, 0..4) }).collect();
        let mut steps: Vec<_> = (0..clusters.len()).flat_map(|at| (0..4).map(move |step| (at, step))).collect();
        let play = |mut fleet: Fleet, steps: &[(usize, usize)], asks: bool| {
            for &(at, step) in steps {
                let (name, rule, state) = &clusters[at];
                match step {
                    0 => fleet.set_rule(name, rule.clone()),
                    1 => fleet.set_state(name, Some(state.clone())),
                    _ => fleet.assign(name, &apps[(at + step) % 4].pod, 2),
                }
                if asks {
                    place(&fleet, &apps[at % 4].request());
                }
            }
            apps.iter().map(|app| place(&fleet, &app.request())).collect::<Vec<_>>()
        };
        let expected = play(Fleet::default(), &steps, false);
        rng.shuffle(&mut steps);
        // This fleet has other clusters of the same names at first, and fills its caches on the way.
        let former: Vec<_> = any_clusters(&mut rng).into_iter().take(clusters.len()).collect();
        assert_eq!(play(fleet_of(&former), &steps, true), expected, "seed {seed}");
    }
}

#[test]
fn the_index_agrees_with_reading_each_cluster() {
    for (seed, mut rng) in seeds(100) {
        let fleet = fleet_of(&any_clusters(&mut rng));
        let view = fleet.view();
        for selector in (0..30).map(|_| parse::<ClusterSelector>(any_selector(&mut rng))) {
            let matched = view.set_of((0..view.members.len()).filter(|&at| view.members[at].matches(&selector)));
            assert_eq!(view.select(&selector, &view.all()), matched, "seed {seed}: {selector:?}");
        }
    }
}

#[test]
fn apportioning_equals_handing_out_seats_one_at_a_time_so_no_share_ever_falls() {
    for (seed, mut rng) in seeds(200) {
        let weights: Vec<u64> = (0..rng.u8(1..9)).map(|_| rng.u64(1..12)).collect();
        let limits: Vec<u32> = weights.iter().map(|_| if rng.u8(..4) == 0 { rng.u32(..9) } else { u32::MAX }).collect();
        let (ties, direction) = if rng.bool() { (Ties::First, 1) } else { (Ties::Last, -1) };
        let mut seats = vec![0; weights.len()];
        for total in 0..60 {
            assert_eq!(apportion_within(total, weights.clone(), &limits, ties), seats, "seed {seed}");
            let quotient = |party: usize| (weights[party] << 32) / u64::from(2 * seats[party] + 1);
            let open = (0..seats.len()).filter(|&party| seats[party] < limits[party]);
            let next = open.min_by_key(|&party| (Reverse(quotient(party)), seats[party], direction * party as i32));
            let Some(next) = next else { break };
            seats[next] += 1;
        }
    }
}

#[test]
fn choosing_domains_equals_trying_every_set() {
    for (seed, mut rng) in seeds(1500) {
        let mut domains: Vec<_> = (0..rng.u32(1..8))
            .map(|value| Domain { value, size: rng.usize(1..5), score: rng.i64(0..4) * 1000 })
            .collect();
        let min = rng.usize(1..4);
        let bounds = Bounds { min, max: min + rng.usize(..3), clusters: rng.usize(1..10) };
        let chosen = choose(domains.clone(), bounds);

        domains.sort_by_key(|domain| (domain.size, Reverse(domain.score), domain.value));
        let size = |set: &[Domain]| set.iter().map(|domain| domain.size).sum::<usize>();
        let qualifies = |set: &[Domain]| (min..=bounds.max).contains(&set.len()) && size(set) >= bounds.clusters;
        let set_of = |mask: u32| -> Vec<_> {
            domains
                .iter()
                .enumerate()
                .filter(|(at, _)| mask.reverse_bits() >> (32 - domains.len() + at) & 1 == 1)
                .map(|(_, domain)| *domain)
                .collect()
        };
        let sets =
            (1..1 << domains.len()).map(set_of).filter(|set| qualifies(set) && !qualifies(&set[..set.len() - 1]));
        let best =
            sets.max_by_key(|set| (set.iter().map(|domain| domain.score).sum::<i64>(), size(set))).map(|mut set| {
                set.sort_by_key(|domain| (Reverse(domain.score), domain.value));
                set[..(1..).find(|&count| qualifies(&set[..count])).unwrap()].to_vec()
            });
        assert_eq!(chosen, best, "seed {seed}");
    }
}
