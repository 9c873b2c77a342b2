//! Pauses between attempts.

use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBackoff, ExponentialBuilder};

/// Short enough that a service finds a peer soon after it returns.
const LONGEST: Duration = Duration::from_secs(1);

/// Growing, jittered pauses between attempts to reach another part of Berth. It never gives up.
pub struct Backoff(ExponentialBackoff);

impl Backoff {
    pub fn new() -> Self {
        let builder = ExponentialBuilder::new().with_min_delay(Duration::from_millis(25)).with_max_delay(LONGEST);
        Self(builder.with_jitter().without_max_times().build())
    }

    pub async fn wait(&mut self) {
        tokio::time::sleep(self.0.next().unwrap_or(LONGEST)).await;
    }

    pub fn reset(&mut self) {
        *self = Self::new();
    }
}

impl Default for Backoff {
    fn default() -> Self {
        Self::new()
    }
}
