//! Answers selectors with set operations, so that a decision does not read every cluster's labels.

use std::{
    collections::{BTreeMap, HashMap},
    sync::{Mutex, PoisonError},
};

use berth_model::{
    ClusterName, Operator, Requirement, SmolStr,
    rules::{ClusterRule, ClusterSelector, ClusterSpec, Spread},
};
use fixedbitset::FixedBitSet;

use super::{
    capacity::{Capacity, SiteId},
    fleet::{Member, View},
};

/// Members, by position.
pub(super) type Set = FixedBitSet;

pub(super) struct Index {
    positions: HashMap<ClusterName, usize>,
    labels: HashMap<String, Column>,
    fields: [Column; 3],
    pub tainted: Set,
    /// Where each member's room is kept, if it has any.
    pub sites: Vec<Option<SiteId>>,
    /// Who serves each kind that has been asked about.
    served: Mutex<HashMap<SmolStr, Set>>,
}

/// One label or field, across the fleet.
#[derive(Default)]
pub(super) struct Column {
    holders: BTreeMap<String, Set>,
    /// The members that have any value.
    pub present: Set,
    /// Each member's first value, as its place in the order of all values.
    pub first: Vec<Option<u32>>,
}

impl Column {
    /// `values` are in the order of the members, of which there are `size`.
    fn new(size: usize, values: &[(usize, &str)]) -> Self {
        let mut holders = BTreeMap::<&str, Set>::new();
        for &(at, value) in values {
            holders.entry(value).or_insert_with(|| Set::with_capacity(size)).insert(at);
        }
        let places: HashMap<&str, u32> = holders.keys().copied().zip(0..).collect();
        let mut present = Set::with_capacity(size);
        let mut first = vec![None; size];
        for &(at, value) in values {
            present.insert(at);
            first[at].get_or_insert(places[value]);
        }
        Self { holders: holders.into_iter().map(|(value, set)| (value.to_owned(), set)).collect(), present, first }
    }

    pub fn value_count(&self) -> usize {
        self.holders.len()
    }

    fn keep_any_of(&self, values: &[String], set: &mut Set) {
        keep_union(values.iter().filter_map(|value| self.holders.get(value)), set);
    }

    fn keep_admitted(&self, test: &Requirement, set: &mut Set) {
        match test.operator {
            Operator::In => self.keep_any_of(&test.values, set),
            Operator::NotIn => {
                test.values.iter().filter_map(|value| self.holders.get(value)).for_each(|out| set.difference_with(out));
            }
            Operator::Exists => set.intersect_with(&self.present),
            Operator::DoesNotExist => set.difference_with(&self.present),
            Operator::Gt | Operator::Lt => {
                keep_union(self.holders.iter().filter(|(value, _)| test.admits(Some(value))).map(|(_, set)| set), set);
            }
        }
    }
}

fn keep_union<'a>(parts: impl Iterator<Item = &'a Set>, set: &mut Set) {
    let mut union = Set::with_capacity(set.len());
    parts.for_each(|part| union.union_with(part));
    set.intersect_with(&union);
}

/// The column of a label that no member has.
static ABSENT: Column = Column { holders: BTreeMap::new(), present: Set::new(), first: Vec::new() };

impl Index {
    pub fn new(members: &[Member], capacity: &Capacity) -> Self {
        let size = members.len();
        let mut labels = HashMap::<&str, Vec<_>>::new();
        for (at, member) in members.iter().enumerate() {
            for (key, value) in &member.rule.labels {
                labels.entry(key).or_default().push((at, value.as_str()));
            }
        }
        let field = |name| {
            let values = members
                .iter()
                .enumerate()
                .flat_map(|(at, member)| member.rule.spec.field(name).iter().map(move |value| (at, value.as_str())));
            Column::new(size, &values.collect::<Vec<_>>())
        };
        let mut index = Self {
            positions: members.iter().map(|member| member.name.clone()).zip(0..).collect(),
            labels: labels.into_iter().map(|(key, values)| (key.to_owned(), Column::new(size, &values))).collect(),
            fields: ClusterSpec::FIELDS.map(field),
            tainted: Set::with_capacity(size),
            sites: vec![None; size],
            served: Mutex::default(),
        };
        for (at, member) in members.iter().enumerate() {
            index.refresh(at, member, capacity.site(&member.name));
        }
        index
    }

    /// Whether one rule can replace the other with no more than a [`Self::refresh`].
    pub fn reads_alike(old: &ClusterRule, new: &ClusterRule) -> bool {
        old.labels == new.labels && ClusterSpec::FIELDS.iter().all(|name| old.spec.field(name) == new.spec.field(name))
    }

    /// Takes in a change to a member's taints or state.
    pub fn refresh(&mut self, at: usize, member: &Member, site: Option<SiteId>) {
        self.tainted.set(at, !member.taints().is_empty());
        // Without a state, a site lasts only as long as its assignments, and its number may then go to another.
        self.sites[at] = site.filter(|_| member.state.is_some());
        for (kind, servers) in self.served.get_mut().unwrap_or_else(PoisonError::into_inner) {
            servers.set(at, member.serves(kind));
        }
    }

    pub fn position(&self, name: &str) -> Option<usize> {
        self.positions.get(name).copied()
    }

    fn label(&self, key: &str) -> &Column {
        self.labels.get(key).unwrap_or(&ABSENT)
    }

    fn field(&self, name: &str) -> &Column {
        ClusterSpec::FIELDS.iter().position(|field| *field == name).map_or(&ABSENT, |at| &self.fields[at])
    }

    /// What a spread goes by.
    pub fn column(&self, spread: &Spread) -> &Column {
        match &spread.by_label {
            Some(key) => self.label(key),
            None => self.field(spread.by.as_deref().unwrap_or_default()),
        }
    }
}

impl View<'_> {
    pub fn none(&self) -> Set {
        Set::with_capacity(self.members.len())
    }

    /// The position of a member that is allowed.
    pub fn find(&self, name: &str) -> Option<usize> {
        self.index.position(name).filter(|&at| self.allowed.is_none_or(|allowed| allowed.contains(at)))
    }

    pub fn all(&self) -> Set {
        if let Some(allowed) = self.allowed {
            return allowed.clone();
        }
        let mut all = self.none();
        all.insert_range(..);
        all
    }

    pub fn set_of(&self, positions: impl IntoIterator<Item = usize>) -> Set {
        let mut set = self.none();
        set.extend(positions);
        set
    }

    pub fn named<'n>(&self, names: impl IntoIterator<Item = &'n ClusterName>) -> Set {
        self.set_of(names.into_iter().filter_map(|name| self.index.position(name)))
    }

    pub fn serving(&self, kind: &str) -> Set {
        let mut served = self.index.served.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(servers) = served.get(kind) {
            return servers.clone();
        }
        let servers = self.set_of((0..self.members.len()).filter(|&at| self.members[at].serves(kind)));
        served.insert(kind.into(), servers.clone());
        servers
    }

    /// The members of `within` for which [`Member::matches`] holds.
    pub fn select(&self, selector: &ClusterSelector, within: &Set) -> Set {
        let index = self.index;
        let mut set = within.clone();
        if !selector.names.is_empty() {
            set.intersect_with(&self.named(&selector.names));
        }
        selector.exclude.iter().filter_map(|name| index.position(name)).for_each(|at| set.remove(at));
        for (key, value) in &selector.labels {
            set.intersect_with(index.label(key).holders.get(value).unwrap_or(&ABSENT.present));
        }
        for test in &selector.label_expressions {
            index.label(&test.key).keep_admitted(test, &mut set);
        }
        for (field, values) in
            [("provider", &selector.provider), ("region", &selector.region), ("zone", &selector.zone)]
        {
            if !values.is_empty() {
                index.field(field).keep_any_of(values, &mut set);
            }
        }
        for test in &selector.field_expressions {
            index.field(&test.key).keep_admitted(test, &mut set);
        }
        for test in &selector.properties {
            set = self.set_of(set.ones().filter(|&at| test.admits(self.members[at].property(&test.name))));
        }
        set
    }

    pub fn select_any(&self, selectors: &[ClusterSelector], within: &Set) -> Set {
        let mut set = self.none();
        selectors.iter().for_each(|selector| set.union_with(&self.select(selector, within)));
        set
    }
}
