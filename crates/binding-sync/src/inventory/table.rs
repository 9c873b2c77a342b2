//! The summaries of one kind, kept level with a watch.

use std::{
    collections::{HashMap, HashSet},
    hash::Hash,
};

use super::slim::Slim;
use crate::{cluster::Event, copy::Uid};

pub struct Table<T> {
    /// Each with the number of the list that last held it.
    rows: HashMap<Uid, (T, u32)>,
    list: u32,
    /// A list has been whole at least once.
    pub listed: bool,
}

pub struct Change<T> {
    pub uid: Uid,
    pub old: Option<T>,
    pub new: Option<T>,
}

impl<T> Default for Table<T> {
    fn default() -> Self {
        Self { rows: HashMap::new(), list: 0, listed: false }
    }
}

impl<T: Clone + PartialEq> Table<T> {
    pub fn get(&self, uid: &Uid) -> Option<&T> {
        self.rows.get(uid).map(|(row, _)| row)
    }

    pub fn rows(&self) -> impl Iterator<Item = &T> {
        self.rows.values().map(|(row, _)| row)
    }

    pub fn take(&mut self, event: Event<Slim<T>>) -> Vec<Change<T>> {
        let updates = match event {
            Event::Page(page) => page,
            Event::Changed(slim) => vec![slim],
            Event::Deleted(Slim(uid, _)) => vec![Slim(uid, None)],
            Event::Listed => {
                self.listed = true;
                self.rows.iter().filter(|(_, (_, list))| *list != self.list).map(|(uid, _)| Slim(*uid, None)).collect()
            }
            Event::Listing(_) => {
                self.list = self.list.wrapping_add(1);
                Vec::new()
            }
            Event::Failed(_) | Event::Watching => Vec::new(),
        };
        let update = |Slim(uid, new): Slim<T>| {
            let old = match &new {
                Some(row) => self.rows.insert(uid, (row.clone(), self.list)),
                None => self.rows.remove(&uid),
            };
            Some(Change { uid, old: old.map(|(row, _)| row), new }).filter(|change| change.old != change.new)
        };
        updates.into_iter().filter_map(update).collect()
    }
}

/// Which rows have a given value.
pub struct Index<K>(HashMap<K, HashSet<Uid>>);

impl<K> Default for Index<K> {
    fn default() -> Self {
        Self(HashMap::new())
    }
}

impl<K: Eq + Hash> Index<K> {
    pub fn get(&self, key: &K) -> impl Iterator<Item = &Uid> + use<'_, K> {
        self.0.get(key).into_iter().flatten()
    }

    pub fn update<T>(&mut self, change: &Change<T>, key_of: impl Fn(&T) -> Option<K>) {
        if let Some(key) = change.old.as_ref().and_then(&key_of)
            && let Some(rows) = self.0.get_mut(&key)
            && rows.remove(&change.uid)
            && rows.is_empty()
        {
            self.0.remove(&key);
        }
        if let Some(key) = change.new.as_ref().and_then(&key_of) {
            self.0.entry(key).or_default().insert(change.uid);
        }
    }
}
