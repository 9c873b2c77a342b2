//! The checker: what was asked for, what the members were seen to hold, and where the two cannot both be right.

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt,
};

use crate::{
    app::{App, COPIED, Content},
    world::MEMBERS,
};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Place {
    pub app: String,
    pub member: &'static str,
    pub kind: &'static str,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Copy {
    pub uid: String,
    pub content: Content,
}

struct Record {
    latest: App,
    /// The members on which some intent since the last convergence wants a copy, and those on which some wants none.
    wanted_on: BTreeSet<&'static str>,
    unwanted_on: BTreeSet<&'static str>,
    /// The lowest version that a copy may go back to, with the operator's leave.
    leave_for: Option<u64>,
    /// The version at the last convergence, which is when backups are taken.
    settled: u64,
}

impl Record {
    fn new(app: &App) -> Self {
        let (wanted_on, unwanted_on) = MEMBERS.into_iter().partition(|member| app.members.contains(member));
        Self { latest: app.clone(), wanted_on, unwanted_on, leave_for: None, settled: app.version }
    }
}

#[derive(Default)]
pub struct Totals {
    pub edits: u64,
    pub changes_seen: u64,
    pub deletions_seen: u64,
    pub confirmed: u64,
    pub strays: u64,
}

impl fmt::Display for Totals {
    fn fmt(&self, to: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { edits, changes_seen, deletions_seen, confirmed, strays } = self;
        write!(to, "{edits} edits; members showed {changes_seen} changes and {deletions_seen} deletions; ")?;
        write!(to, "the operator confirmed {confirmed} holds and deleted {strays} strays")
    }
}

#[derive(Default)]
pub struct History {
    records: BTreeMap<String, Record>,
    copies: BTreeMap<Place, Copy>,
    /// Outlasts a copy, so that one which comes back older is noticed.
    highest: BTreeMap<Place, u64>,
    pub violations: Vec<String>,
    pub totals: Totals,
}

impl History {
    /// Call it before the write is sent: a write may take effect without being acknowledged.
    pub fn asked(&mut self, app: &App) {
        let new = Record::new(app);
        let record = self.records.entry(app.name.clone()).or_insert_with(|| Record::new(app));
        record.wanted_on.extend(new.wanted_on);
        record.unwanted_on.extend(new.unwanted_on);
        record.latest = new.latest;
    }

    pub fn apps(&self) -> Vec<App> {
        self.records.values().map(|record| record.latest.clone()).collect()
    }

    /// Until the next convergence, copies of these apps may go back as far as the last backup.
    pub fn allow_setbacks(&mut self, of: impl Fn(&App) -> bool) {
        for record in self.records.values_mut().filter(|record| of(&record.latest)) {
            record.leave_for = Some(record.settled);
        }
    }

    /// The places of a member's copies of one kind.
    pub fn places(&self, member: &str, kind: &str) -> Vec<Place> {
        self.copies.keys().filter(|place| place.member == member && place.kind == kind).cloned().collect()
    }

    pub fn saw(&mut self, place: &Place, now: Option<Copy>) {
        let before = match &now {
            Some(copy) => self.copies.insert(place.clone(), copy.clone()),
            None => self.copies.remove(place),
        };
        if before == now {
            return;
        }
        let record = self.records.get(&place.app);
        let mut violation = |what: String| {
            self.violations.push(format!("{what}: {} {} on {}", place.kind, place.app, place.member));
        };
        if before.is_some_and(|before| now.as_ref().is_none_or(|now| now.uid != before.uid)) {
            self.totals.deletions_seen += 1;
            if record.is_some_and(|record| !record.unwanted_on.contains(place.member)) {
                violation("unwanted deletion".into());
            }
        }
        let Some(Copy { content: Content { version, .. }, .. }) = now else { return };
        self.totals.changes_seen += 1;
        let Some(record) = record.filter(|record| record.wanted_on.contains(place.member)) else {
            return violation(format!("unwanted copy, of version {version}"));
        };
        let highest = self.highest.entry(place.clone()).or_default();
        if version < record.leave_for.unwrap_or(record.settled.max(*highest)) {
            violation(format!("set back from version {} to {version}", record.settled.max(*highest)));
        }
        *highest = version.max(*highest);
    }

    /// How the members differ from the latest intent, all of which has been acknowledged.
    pub fn differences(&self) -> Vec<String> {
        let mut found = Vec::new();
        for Record { latest: app, .. } in self.records.values() {
            for (member, (_, kind)) in itertools::iproduct!(MEMBERS, COPIED) {
                let held = self.copies.get(&Place { app: app.name.clone(), member, kind }).map(|copy| copy.content);
                let wanted = app.wanted(member, kind);
                if held != wanted {
                    found.push(format!("{member} has {held:?} for {wanted:?} of the {kind} of {app:?}"));
                }
            }
        }
        found
    }

    /// From here on, earlier intent excuses nothing.
    pub fn converged(&mut self) {
        self.records.retain(|_, record| !record.latest.is_deleted());
        self.records.values_mut().for_each(|record| *record = Record::new(&record.latest));
    }
}

#[test]
fn the_checker_objects_to_all_that_no_recent_intent_explains() {
    let members = ["member-1"].into();
    let source = crate::app::Source::Api;
    let app = App { name: "web".into(), namespace: "shop", source, version: 1, members, divided: false };
    let on = |member| Place { app: "web".into(), member, kind: "ConfigMap" };
    let copy = |uid: &str, version| Some(Copy { uid: uid.into(), content: Content { version, replicas: None } });
    let mut history = History::default();
    history.asked(&app);
    history.saw(&on("member-1"), copy("a", 1));
    history.asked(&App { version: 2, ..app.clone() });
    assert_eq!(history.differences().len(), 2);
    history.saw(&on("member-1"), copy("a", 2));
    history.saw(&on("member-1"), copy("a", 1));
    history.saw(&on("member-1"), copy("b", 2));
    history.asked(&App { version: 2, members: ["member-2"].into(), ..app });
    history.saw(&on("member-1"), None);
    history.converged();
    history.saw(&on("member-1"), copy("c", 2));
    let found: Vec<_> = history.violations.iter().filter_map(|text| text.split(':').next()).collect();
    assert_eq!(found, ["set back from version 2 to 1", "unwanted deletion", "unwanted copy, of version 2"]);
}
