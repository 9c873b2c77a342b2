//! The time of a plan, and the next moment at which its outcome could differ.

use jiff::{SignedDuration, Timestamp};

pub(crate) struct Clock {
    pub now: Timestamp,
    pub wake: Option<Timestamp>,
}

impl Clock {
    pub fn at(now: Timestamp) -> Self {
        Self { now, wake: None }
    }

    /// Whether `moment` has come. If not, the workload is planned again when it does.
    pub fn reached(&mut self, moment: Timestamp) -> bool {
        if moment > self.now {
            self.wake = Some(self.wake.map_or(moment, |wake| wake.min(moment)));
        }
        moment <= self.now
    }
}

pub(crate) fn after(start: Timestamp, seconds: u32) -> Timestamp {
    start.checked_add(SignedDuration::from_secs(seconds.into())).unwrap_or(Timestamp::MAX)
}
