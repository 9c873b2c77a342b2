//! Rollback.

use berth_model::{Act, History, Rollback, Scope, Workload, rules::RolloutMode};
use berth_proto::{key_of, v1};
use itertools::Itertools;
use tonic::Status;

use super::amend::Order;
use crate::Api;

impl Api {
    pub(super) async fn roll_back(&self, order: &Order, request: v1::RollbackRequest) -> Result<v1::Outcomes, Status> {
        let (key, act) = (key_of(request.key.as_ref())?, &order.act);
        self.require_planned().await?;
        let mut wanted = std::collections::BTreeMap::new();
        for (id, workload) in self.placed(&order.view, &key).await? {
            let steps = match workload.claim.spec.rollout.mode {
                _ if workload.subject.deleted => Err("it has been deleted, so apply it again instead".into()),
                RolloutMode::External => Err("runs deliver its revisions, so make a run of the earlier one".into()),
                _ => {
                    let is_staged = !workload.claim.spec.rollout.stages.is_empty();
                    destination(&workload.history, is_staged.then_some(workload.memory.gate.stable), request.to)
                }
            };
            let steps = steps.map_err(|cause| Status::failed_precondition(format!("{id}: {cause}")))?;
            wanted.insert(Scope::Workload(id), (steps, workload));
        }
        self.amend(order, wanted.keys().cloned().collect_vec(), |scope, operations| {
            let ((from, to), Workload { history, .. }) = (wanted[scope].0, &*wanted[scope].1);
            if to != history.current {
                // One that is dated before the revision counts as an earlier workload's, and clocks differ.
                let at = history.revisions.last().map_or(act.at, |latest| latest.act.at.max(act.at));
                operations.rollback = Some(Rollback { to, from, act: Act { at, ..act.clone() } });
            }
            Ok(format!("to revision {to}"))
        })
        .await
    }
}

/// The latest revision, and the one to go to. Asking twice for the one before does not go back twice.
///
/// A rollback skips the stages, so where there are any it goes unasked only to `stable`, the last to have passed them.
fn destination(history: &History, stable: Option<u64>, asked: u64) -> Result<(u64, u64), String> {
    let kept = || history.revisions.iter().map(|revision| revision.number);
    let latest = kept().next_back().ok_or("it has no revision yet")?;
    let to = match asked {
        0 if history.current < latest => history.current,
        0 => match (kept().rfind(|&number| number < latest), stable) {
            (None, _) => return Err(format!("no revision before {latest} is kept")),
            (_, Some(0)) => {
                return Err(format!("no revision before {latest} passed the stages, so name one with --to"));
            }
            (Some(before), stable) => stable.filter(|&stable| stable < latest).unwrap_or(before),
        },
        asked => asked,
    };
    if !kept().contains(&to) {
        let cause = if to > latest { "does not exist" } else { "is no longer kept" };
        return Err(format!("revision {to} {cause}; those kept are {}", kept().join(", ")));
    }
    Ok((latest, to))
}

#[cfg(test)]
mod tests {
    use berth_model::WorkloadRevision;

    use super::*;

    fn history(kept: &[u64], current: u64) -> History {
        let revisions = kept.iter().map(|&number| WorkloadRevision { number, ..Default::default() }).collect();
        History { revisions, current, ..History::default() }
    }

    #[test]
    fn the_default_is_one_revision_back_however_often_it_is_asked_for() {
        assert_eq!(destination(&history(&[3, 4, 5], 5), None, 0), Ok((5, 4)));
        assert_eq!(destination(&history(&[3, 4, 5], 4), None, 0), Ok((5, 4)));
        assert_eq!(destination(&history(&[3, 4, 5], 4), None, 3), Ok((5, 3)));
    }

    #[test]
    fn under_stages_the_default_is_the_last_revision_that_passed_them() {
        let to = |stable, asked| destination(&history(&[3, 4, 5], 5), Some(stable), asked);
        assert_eq!((to(3, 0), to(3, 4), to(0, 4)), (Ok((5, 3)), Ok((5, 4)), Ok((5, 4))));
        assert_eq!(to(0, 0).unwrap_err(), "no revision before 5 passed the stages, so name one with --to");
    }

    #[test]
    fn a_revision_that_is_not_kept_is_refused_with_those_that_are() {
        let refused = |kept, asked| destination(&history(kept, 5), None, asked).unwrap_err();
        assert_eq!(refused(&[4, 5], 2), "revision 2 is no longer kept; those kept are 4, 5");
        assert_eq!(refused(&[4, 5], 6), "revision 6 does not exist; those kept are 4, 5");
        assert_eq!(refused(&[5], 0), "no revision before 5 is kept");
    }
}
