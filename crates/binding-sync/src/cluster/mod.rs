//! Talking to one Kubernetes API server.

mod api;
mod discovery;
mod probe;
mod watch;

use std::time::Duration;

pub use api::{Api, ApiError, Form, escape};
pub use discovery::{Discovery, Resource, discover};
pub use probe::{Reach, probe};
pub use watch::{Event, Listing, follow};

/// Doubles from a quarter of a second with each attempt, up to `most`.
pub fn backoff(attempts: u32, most: Duration) -> Duration {
    Duration::from_millis(250 << attempts.min(16)).min(most)
}
