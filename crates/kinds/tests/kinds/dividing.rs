use berth_kinds::{Kind, Portion};
use proptest::{collection::vec, prelude::*};
use serde_json::{Value, json};

fn divided(group: &str, kind: &str, spec: &Value, shares: &[u32], field: &str) -> Vec<u64> {
    let part = |index| {
        let mut manifest = json!({"spec": spec});
        assert!(Kind::of(group, kind).divide(&mut manifest, Portion { shares, index }));
        manifest["spec"][field].as_u64().unwrap()
    };
    (0..shares.len()).map(part).collect()
}

#[test]
fn a_percentage_stays_as_written() {
    let mut budget = json!({"spec": {"minAvailable": "50%"}});
    Kind::of("policy", "PodDisruptionBudget").divide(&mut budget, Portion { shares: &[1, 2], index: 0 });
    assert_eq!(budget["spec"]["minAvailable"], "50%");
}

#[test]
fn a_workload_scaled_to_zero_splits_its_counts_equally() {
    assert_eq!(divided("batch", "Job", &json!({"completions": 5}), &[0, 0], "completions"), [3, 2]);
}

#[test]
fn the_largest_count_is_divided_without_counting_up_to_it() {
    let parts = divided("batch", "Job", &json!({"completions": i32::MAX}), &[u32::MAX, u32::MAX], "completions");
    assert_eq!(parts, [1 << 30, (1 << 30) - 1]);
}

proptest! {
    #![proptest_config(crate::seeded())]

    #[test]
    fn completions_go_where_handing_them_out_one_by_one_puts_them(total in 0u64..200, shares in vec(1u32..20, 1..8)) {
        let mut expected = vec![0u64; shares.len()];
        for _ in 0..total {
            let claim = |i: usize, j: usize| u64::from(shares[i]) * (2 * expected[j] + 1);
            let next = (0..shares.len()).min_by(|&i, &j| claim(j, i).cmp(&claim(i, j)).then(expected[i].cmp(&expected[j])));
            expected[next.unwrap()] += 1;
        }
        prop_assert_eq!(divided("batch", "Job", &json!({"completions": total}), &shares, "completions"), expected);
    }

    #[test]
    fn autoscalers_stay_valid_and_keep_their_totals_where_they_can(
        min in 1u64..30, extra in 0u64..30, shares in vec(1u32..20, 1..8),
    ) {
        let spec = json!({"minReplicas": min, "maxReplicas": min + extra});
        let [mins, maxes] =
            ["minReplicas", "maxReplicas"].map(|field| divided("autoscaling", "HorizontalPodAutoscaler", &spec, &shares, field));
        prop_assert!(mins.iter().zip(&maxes).all(|(min, max)| 1 <= *min && min <= max));
        prop_assert_eq!(mins.iter().sum::<u64>(), min.max(shares.len() as u64));
        prop_assert_eq!(maxes.iter().sum::<u64>(), (min + extra).max(shares.len() as u64));
    }

    #[test]
    fn budgets_add_up_and_ask_no_cluster_for_more_than_it_runs(total in 0u64..60, shares in vec(0u32..20, 1..8)) {
        for field in ["minAvailable", "maxUnavailable"] {
            let parts = divided("policy", "PodDisruptionBudget", &json!({field: total}), &shares, field);
            prop_assert_eq!(parts.iter().sum::<u64>(), total);
            if total <= shares.iter().sum::<u32>().into() {
                prop_assert!(parts.iter().zip(&shares).all(|(&part, &share)| part <= share.into()));
            }
        }
    }
}
