//! Why each cluster was picked or not, as data and in words.

use std::{cmp::Reverse, collections::BTreeSet, fmt::Write};

use berth_model::{Failure, Reason, ReasonGroup, Reasons, SmolStr, Verdict, rules::Pick};

use super::{
    fleet::View,
    index::Set,
    screen::{Group, spread_name},
};

/// What kept a group of clusters from meeting the placement.
#[derive(Clone)]
pub(super) enum Lack {
    Clusters { wanted: usize, found: usize },
    Values { by: SmolStr, wanted: usize, found: usize, picked: usize },
    Room { wanted: u32, found: u64, picked: usize },
}

/// Sorts the members by reason. The first reason given for a member stands.
pub(super) struct Sorter<'a> {
    view: View<'a>,
    unsorted: Set,
    sorted: Vec<(Reason, Set)>,
}

impl<'a> Sorter<'a> {
    pub fn new(view: View<'a>) -> Self {
        Self { view, unsorted: view.all(), sorted: Vec::new() }
    }

    pub fn add(&mut self, reason: &Reason, members: &Set) {
        if members.is_disjoint(&self.unsorted) {
            return;
        }
        let mut members = members.clone();
        members.intersect_with(&self.unsorted);
        self.unsorted.difference_with(&members);
        match self.sorted.iter_mut().find(|(known, _)| known == reason) {
            Some((_, known)) => known.union_with(&members),
            None => self.sorted.push((reason.clone(), members)),
        }
    }

    /// Gives the reason to all that have none yet, except `spared`.
    pub fn add_all_but(&mut self, reason: &Reason, spared: &Set) {
        let mut members = self.unsorted.clone();
        members.difference_with(spared);
        self.add(reason, &members);
    }

    /// Most common first.
    fn ordered(mut self) -> Vec<(Reason, Set)> {
        self.sorted.sort_by_cached_key(|(reason, members)| (Reverse(members.count_ones(..)), reason.clone()));
        self.sorted
    }

    pub fn into_reasons(mut self) -> Reasons {
        let members = self.view.members;
        let outside = self.view.allowed.map(|allowed| self.view.set_of(allowed.zeroes()));
        self.sorted.extend(outside.filter(|set| !set.is_clear()).map(|set| (Reason::OutsideTenant, set)));
        let mut sorted = self.ordered().into_iter();
        let otherwise = sorted.next().map(|(reason, _)| reason);
        let named = |(reason, set): (Reason, Set)| {
            let mut clusters = Vec::with_capacity(set.count_ones(..));
            clusters.extend(set.ones().map(|at| members[at].name.clone()));
            ReasonGroup { reason, clusters }
        };
        let mut groups: Vec<_> = sorted.map(named).collect();
        groups.sort_unstable_by(|a, b| a.reason.cmp(&b.reason));
        Reasons { groups, otherwise }
    }

    /// Says what one group lacked. The members that are still unsorted are the eligible ones.
    pub fn into_failure(self, group: &Group<'_>, pick: &Pick, lack: &Lack) -> Failure {
        let (view, eligible) = (self.view, self.unsorted.count_ones(..));
        let mut message = match view.all().count_ones(..) {
            0 if view.allowed.is_some() => "its Tenant allows no cluster".to_owned(),
            0 => "no cluster has joined the fleet".to_owned(),
            all => format!("{eligible} of {} {}", count(all, "cluster"), if eligible == 1 { "fits" } else { "fit" }),
        };
        for (place, (reason, members)) in self.ordered().iter().enumerate() {
            let _ = write!(message, "{} {}", if place == 0 { ":" } else { "," }, tally(reason, members.count_ones(..)));
        }
        if let Some(unknown) = unknown_names(view, group) {
            let _ = write!(message, "; no cluster is named {unknown}");
        }
        if eligible == 0 {
            return Failure { verdict: Verdict::NoClusterFit, message };
        }
        Failure { verdict: Verdict::Unschedulable, message: format!("{}; {message}", describe(lack, pick, eligible)) }
    }
}

fn describe(lack: &Lack, pick: &Pick, eligible: usize) -> String {
    match *lack {
        Lack::Clusters { wanted, found } => {
            let limit = if found == eligible {
                String::new()
            } else if pick.max.is_some_and(|max| found >= max as usize) {
                format!(", but at most {found} may be picked")
            } else if pick.spread.is_empty() {
                format!(", but only {found} can be given replicas by the weights")
            } else {
                let spreads: Vec<_> = pick.spread.iter().map(spread_name).collect();
                format!(", but the spread by {} allows only {found}", spreads.join(" and "))
            };
            format!("the placement needs at least {}{limit}", count(wanted, "cluster"))
        }
        Lack::Values { ref by, wanted, found, picked } => {
            let limit = match pick.max {
                _ if pick.spread.len() == 1 => String::new(),
                Some(max) if picked >= max as usize => {
                    format!(" together with the other spreads on at most {}", count(picked, "cluster"))
                }
                _ => " together with the other spreads".to_owned(),
            };
            format!("the spread by {by} needs {}, but only {found} could be covered{limit}", count(wanted, "value"))
        }
        Lack::Room { wanted, found, picked } => {
            format!(
                "there is room for {found} of {} on {}",
                count(wanted as usize, "replica"),
                count(picked, "picked cluster")
            )
        }
    }
}

/// Such as "1 has the untolerated taint x", or "2 have" it.
fn tally(reason: &Reason, members: usize) -> String {
    let text = reason.to_string();
    let (verb, rest) = text.split_once(' ').unwrap_or((&text, ""));
    let verb = match verb {
        _ if members == 1 => verb,
        "has" => "have",
        "does" => "do",
        "is" => "are",
        "holds" => "hold",
        _ => verb,
    };
    format!("{members} {verb} {rest}")
}

fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

/// The names in the group's selectors that are no cluster, which are most likely misspelt.
fn unknown_names(view: View<'_>, group: &Group<'_>) -> Option<String> {
    const SHOWN: usize = 5;
    let selectors = group.selectors.iter().chain(group.overflow.iter().flat_map(|tier| &tier.clusters));
    let unknown: BTreeSet<_> =
        selectors.flat_map(|selector| &selector.names).filter(|name| view.find(name).is_none()).collect();
    let mut shown: Vec<_> = unknown.iter().take(SHOWN).map(|name| format!("{name:?}")).collect();
    shown.extend((unknown.len() > SHOWN).then(|| format!("{} more", unknown.len() - SHOWN)));
    (!shown.is_empty()).then(|| shown.join(" or "))
}

/// One failure for all the groups that were tried.
pub(super) fn combine(mut failures: Vec<(&SmolStr, Failure)>) -> Failure {
    if failures.len() == 1 {
        return failures.remove(0).1;
    }
    let none_fit = failures.iter().all(|(_, failure)| failure.verdict == Verdict::NoClusterFit);
    let part = |(name, failure): &(&SmolStr, Failure)| match name.as_str() {
        "" => format!("in the first group, {}", failure.message),
        name => format!("in group {name:?}, {}", failure.message),
    };
    let parts: Vec<_> = failures.iter().map(part).collect();
    Failure {
        verdict: if none_fit { Verdict::NoClusterFit } else { Verdict::Unschedulable },
        message: format!("no group of clusters can take it: {}", parts.join("; ")),
    }
}
