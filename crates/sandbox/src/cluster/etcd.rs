//! An etcd that listens only on Unix sockets in its private folder, so that other users cannot reach it.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use nix::sys::signal::Signal;

use crate::launch::Launch;
use crate::process::Process;
use crate::run_dir::RunDir;
use crate::tools::Tool;

/// etcd wants the form `host:port`, and takes the whole as a file name in its working directory.
pub(crate) const CLIENT_URL: &str = "unix://client:0";
const PEER_URL: &str = "unix://peer:0";

#[derive(Clone)]
pub(crate) struct Etcd {
    pub process: Process,
    home: PathBuf,
}

impl Etcd {
    /// Returns at once: an API server waits for its etcd by itself.
    pub async fn start(dir: &Arc<RunDir>, name: &str) -> Result<Self> {
        let home = dir.data(name)?;
        let mut launch = Launch::new(Tool::Kubernetes.program("etcd").await?)
            .without_env("ETCD_")
            .cwd(&home)
            .flag("data-dir", "db")
            .flag("listen-client-urls", CLIENT_URL)
            .flag("advertise-client-urls", CLIENT_URL)
            .flag("listen-peer-urls", PEER_URL)
            .flag("initial-advertise-peer-urls", PEER_URL)
            .flag("initial-cluster", format!("default={PEER_URL}"))
            .flag("quota-backend-bytes", "8000000000")
            .flag("enable-grpc-gateway", "false")
            .flag("logger", "zap")
            .flag("log-level", "error")
            .stops_on(Signal::SIGTERM, Duration::from_secs(5));
        launch.leftovers = [CLIENT_URL, PEER_URL].map(|url| home.join(url.trim_start_matches("unix://"))).into();
        Ok(Self { process: Process::spawn(dir, name, launch)?, home })
    }

    /// The working directory from which `CLIENT_URL` leads here.
    pub fn home(&self) -> &Path {
        &self.home
    }
}
