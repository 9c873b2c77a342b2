//! Which clusters each stage has.

use super::{ClusterSelector, Stage};
use crate::{ClusterName, Labels};

/// The clusters of each stage, in the order in which they are updated. `matches` tests the cluster of that name.
///
/// The error names the first cluster that the stages miss, repeat or cannot sort.
pub fn assign_stages<'a>(
    stages: &[Stage],
    clusters: impl IntoIterator<Item = (&'a ClusterName, &'a Labels)>,
    matches: impl Fn(&ClusterName, &ClusterSelector) -> bool,
) -> Result<Vec<Vec<ClusterName>>, String> {
    let mut assigned = vec![Vec::new(); stages.len()];
    for (name, labels) in clusters {
        let selects = |stage: &Stage| stage.clusters.iter().flatten().any(|selector| matches(name, selector));
        let mut having: Vec<_> = stages.iter().enumerate().filter(|(_, stage)| selects(stage)).collect();
        if having.is_empty() {
            having.extend(stages.iter().enumerate().filter(|(_, stage)| stage.clusters.is_none()));
        }
        let (index, stage) = match having[..] {
            [only] => only,
            [] => return Err(format!("the cluster {name} is in no stage")),
            [(_, one), (_, other), ..] => {
                return Err(format!("the cluster {name} is in both of the stages {} and {}", one.name, other.name));
            }
        };
        let rank = stage.sort_by_label.as_ref().map(|label| {
            let rank = labels.get(label).and_then(|value| value.parse::<i64>().ok());
            rank.ok_or_else(|| {
                format!("the stage {} sorts by {label}, which is no integer on the cluster {name}", stage.name)
            })
        });
        assigned[index].push((rank.transpose()?, name));
    }
    let in_order = |mut ranked: Vec<(Option<i64>, &ClusterName)>| {
        ranked.sort();
        ranked.into_iter().map(|(_, name)| name.clone()).collect()
    };
    Ok(assigned.into_iter().map(in_order).collect())
}
