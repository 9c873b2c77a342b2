//! Which clusters a workload may use at all.

use std::collections::BTreeMap;

use berth_model::{
    Reason, SmolStr, Truth,
    rules::{ClusterSelector, PlacementSpec, Spread, Taint, Tier},
};

use super::{Request, fleet::View, index::Set, rank::draw};

/// The placement's own clusters, one of its fallbacks, or a pool.
pub(super) struct Group<'a> {
    pub name: SmolStr,
    pub selectors: &'a [ClusterSelector],
    pub overflow: &'a [Tier],
    /// The members that the group or its overflow matches.
    pub selected: Set,
    /// The members whose first match is each overflow tier.
    pub tiers: Vec<Set>,
}

impl<'a> Group<'a> {
    /// In the order in which they are tried: from the one in use, and the earlier ones last.
    pub fn all(view: View<'_>, request: &Request<'a>) -> Vec<Self> {
        let spec = request.spec;
        let everyone = view.all();
        let overflows = spec.replicas.needs_room() && request.replicas.is_some();
        let group = |name, selectors, overflow: &'a [Tier]| {
            let overflow = if overflows { overflow } else { &[] };
            let mut selected = view.select_any(selectors, &everyone);
            let tier = |tier: &Tier| {
                let mut added = view.select_any(&tier.clusters, &everyone);
                added.difference_with(&selected);
                selected.union_with(&added);
                added
            };
            let tiers = overflow.iter().map(tier).collect();
            Self { name, selectors, overflow, selected, tiers }
        };
        let mut groups = vec![group(spec.group_name.clone(), &spec.clusters, &spec.overflow)];
        for (fallback, number) in spec.fallback.iter().zip(1..) {
            let name =
                if fallback.name.is_empty() { format!("fallback-{number}").into() } else { fallback.name.clone() };
            groups.push(group(name, &fallback.clusters, &fallback.overflow));
        }
        if let Some(pools) = request.pools {
            let mut pools: Vec<_> = pools.iter().collect();
            pools.sort_by_cached_key(|pool| {
                (pool.clusters.is_disjoint(request.lingering), draw(request.placement, &pool.name))
            });
            let pooled = pools.into_iter().map(|pool| {
                let mut group = group(pool.name.clone(), &spec.clusters, &spec.overflow);
                group.selected.intersect_with(&view.named(&pool.clusters));
                group
            });
            groups = pooled.collect();
        }
        let in_use = groups.iter().position(|group| Some(group.name.as_str()) == request.group);
        groups.rotate_left(in_use.filter(|_| !request.rebalance).unwrap_or(0));
        groups
    }
}

/// Whom an objection does not apply to.
#[derive(Clone, Copy, PartialEq)]
enum Spares {
    Nobody,
    Trusted,
    Held,
}

/// What rules clusters out besides the selectors, most telling first.
pub(super) struct Screen {
    objections: Vec<(Reason, Spares, Set)>,
}

impl Screen {
    pub fn new(view: View<'_>, request: &Request<'_>) -> Self {
        let all_but = |set: &Set| {
            let mut rest = view.all();
            rest.difference_with(set);
            rest
        };
        let mut objections = Vec::new();
        if !request.evicted.is_empty() {
            objections.push((Reason::Evicted, Spares::Nobody, view.named(request.evicted)));
        }
        if !request.cordoned.is_empty() {
            objections.push((Reason::Cordoned, Spares::Held, view.named(request.cordoned)));
        }
        let tainted = untolerated(view, request.spec);
        objections.extend(tainted.into_iter().map(|(key, set)| (Reason::Tainted(key.clone()), Spares::Held, set)));
        if let Some(kind) = request.needs {
            objections.push((Reason::NotServed(kind.into()), Spares::Held, all_but(&view.serving(kind))));
        }
        if let Some(with) = request.with {
            objections.push((Reason::NoPeer, Spares::Trusted, all_but(&view.named(with))));
        }
        if let Some(apart) = request.apart {
            objections.push((Reason::HoldsPeer, Spares::Trusted, view.named(apart)));
        }
        for spread in request.spec.pick.spread.iter().filter(|spread| is_grouped(spread)) {
            let valueless = all_but(&view.index.column(spread).present);
            objections.push((Reason::NoSpreadValue(spread_name(spread).into()), Spares::Nobody, valueless));
        }
        Self { objections }
    }

    /// Each objection with the clusters that it applies to.
    pub fn objections(&self, held: &Set, trusted: bool) -> impl Iterator<Item = (&Reason, Set)> {
        self.objections.iter().map(move |(reason, spares, set)| {
            let mut set = set.clone();
            if *spares == Spares::Held || (*spares == Spares::Trusted && trusted) {
                set.difference_with(held);
            }
            (reason, set)
        })
    }

    pub fn eligible(&self, group: &Group<'_>, held: &Set, trusted: bool) -> Set {
        let mut eligible = group.selected.clone();
        if trusted {
            eligible.union_with(held);
        }
        self.objections(held, trusted).for_each(|(_, set)| eligible.difference_with(&set));
        eligible
    }
}

/// The members that have a taint that is not tolerated, by the key of the first such taint.
fn untolerated<'a>(view: View<'a>, spec: &PlacementSpec) -> BTreeMap<&'a SmolStr, Set> {
    let mut by_key = BTreeMap::<_, Set>::new();
    for at in view.index.tainted.ones() {
        let mut taints = view.members[at].taints().iter();
        let is_ready = view.members[at].state.as_ref().is_some_and(|state| state.ready == Truth::True);
        let bars = |taint: &&Taint| {
            let is_implied = !is_ready && [Taint::NOT_READY, Taint::UNREACHABLE].contains(&taint.key.as_str());
            (spec.require_ready && is_implied) || !spec.tolerations.iter().any(|it| it.tolerates(taint))
        };
        if let Some(taint) = taints.find(bars) {
            by_key.entry(&taint.key).or_insert_with(|| view.none()).insert(at);
        }
    }
    by_key
}

/// Whether the spread chooses among values first, rather than evening picks out over all of them.
pub(super) fn is_grouped(spread: &Spread) -> bool {
    spread.min_groups.is_some() || spread.max_groups.is_some()
}

pub(super) fn spread_name(spread: &Spread) -> &str {
    spread.by_label.as_deref().or(spread.by.as_deref()).unwrap_or_default()
}
