//! Leading the connections between a fleet's processes through proxies.

use std::fmt;
use std::sync::Arc;

use crate::cluster::Cluster;

type Choice = dyn Fn(&str, &str, u16) -> u16 + Send + Sync;

/// Chooses the loopback port that one process dials to reach another. By default, the one on which that listens.
#[derive(Clone, Default)]
pub struct Detour(Option<Arc<Choice>>);

impl Detour {
    /// `choose` is given the caller's name, the listener's name and its port, once for each pair. All replicas of
    /// binding-sync share one way to a member, which is asked for under the name `binding-sync`.
    pub fn new(choose: impl Fn(&str, &str, u16) -> u16 + Send + Sync + 'static) -> Self {
        Self(Some(Arc::new(choose)))
    }

    pub(super) fn port(&self, from: &str, to: &str, port: u16) -> u16 {
        self.0.as_ref().map_or(port, |choose| choose(from, to, port))
    }

    pub(super) fn url(&self, from: &str, to: &Cluster) -> String {
        format!("https://127.0.0.1:{}", self.port(from, to.name(), to.port()))
    }
}

impl fmt::Debug for Detour {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(if self.0.is_some() { "Detour" } else { "Direct" })
    }
}
