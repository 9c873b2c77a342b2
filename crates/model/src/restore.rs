//! What a restore of the database may have lost, and what is held because of it.

use serde::{Deserialize, Serialize};

use crate::{Act, ObjectKey, Revision};

/// The revisions between a feed's head and the start of an epoch. If any was ever used, it has been lost.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct LostSpan {
    pub head: Revision,
    pub epoch: Revision,
    /// The epoch began with loading a dump, and not with a mere start of Postgres.
    pub reloaded: bool,
}

impl LostSpan {
    pub fn contains(&self, revision: &Revision) -> bool {
        self.head < *revision && *revision < self.epoch
    }
}

/// The database's past, as far as it bears on one cluster.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Past {
    /// The revision at which the present epoch began.
    pub epoch: Revision,
    /// Without those that a person has released the cluster from.
    pub lost: Vec<LostSpan>,
}

/// Nothing is written to a cluster, because it is ahead of a restored database.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct RestoreHold {
    pub epoch: Revision,
    /// The first hundred objects that are ahead, and how many there are.
    pub newer: Vec<(ObjectKey, Newer)>,
    pub count: u32,
}

/// What happened to an object in the time that was lost.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Newer {
    Created,
    Changed,
    Deleted,
}

impl RestoreHold {
    /// Names at most `most` objects.
    pub fn describe(&self, most: usize) -> String {
        let describe = |(key, newer): &(ObjectKey, Newer)| match newer {
            Newer::Created => format!("{key} was created"),
            Newer::Changed => format!("{key} was changed"),
            Newer::Deleted => format!("{key} was deleted"),
        };
        let mut named: Vec<_> = self.newer.iter().take(most).map(describe).collect();
        if let more @ 1.. = (self.count as usize).saturating_sub(named.len()) {
            named.push(format!("and {more} more"));
        }
        format!("since the database's backup, {}", named.join(", "))
    }
}

/// A person's word that a cluster may be set back to what the database held when this epoch began.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct RestoreConfirmed {
    pub epoch: Revision,
    pub act: Act,
}
