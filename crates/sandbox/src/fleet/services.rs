//! Berth's own services: where they listen, and how they find one another.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use berth_service::credentials::POSTGRES_PASSWORD;
use nix::sys::signal::Signal;

use super::Options;
use crate::credentials::Credentials;
use crate::launch::Launch;
use crate::postgres::Postgres;
use crate::process::Process;
use crate::run_dir::RunDir;

/// Everything needed to start any service.
pub(super) struct Wiring {
    dir: Arc<RunDir>,
    serve: Launch,
    extra_env: Vec<(String, String)>,
    credentials: Credentials,
    api: u16,
    scheduler: u16,
    aggregator: u16,
}

pub(super) struct Service {
    pub process: Process,
    probe: String,
}

impl Wiring {
    pub fn new(dir: &Arc<RunDir>, credentials: &Credentials, options: &Options) -> Result<Self> {
        let serve = Launch::new(&options.berth)
            .args(["serve"])
            .env("BERTH_CREDENTIALS_DIR", credentials.dir())
            .stops_on(Signal::SIGTERM, Duration::from_secs(10));
        Ok(Self {
            dir: dir.clone(),
            serve,
            extra_env: options.env.clone(),
            credentials: credentials.clone(),
            api: dir.port("api")?,
            scheduler: dir.port("scheduler")?,
            aggregator: dir.port("status-aggregator")?,
        })
    }

    pub fn api_url(&self) -> String {
        url(self.api)
    }

    /// Starts every service but the bridge.
    pub fn start_engine(&self, postgres: &Postgres) -> Result<Vec<Service>> {
        let server = |port: u16| {
            (self.serve.clone())
                .env("BERTH_LISTEN", format!("127.0.0.1:{port}"))
                .env("BERTH_DATABASE_URL", postgres.url_without_password())
                .env("BERTH_DATABASE_PASSWORD_FILE", self.credentials.path(POSTGRES_PASSWORD))
        };
        let binding_sync = (self.serve.clone())
            .env("BERTH_API_URL", url(self.api))
            .env("BERTH_SCHEDULER_URL", url(self.scheduler))
            .env("BERTH_AGGREGATOR_URL", url(self.aggregator));
        Ok(vec![
            self.start("api", server(self.api))?,
            self.start("status-aggregator", server(self.aggregator))?,
            self.start("scheduler", server(self.scheduler).env("BERTH_AGGREGATOR_URL", url(self.aggregator)))?,
            self.start("binding-sync", binding_sync)?,
        ])
    }

    pub fn start_bridge(&self, hub_kubeconfig: &Path) -> Result<Service> {
        let bridge = self.serve.clone().env("BERTH_API_URL", url(self.api)).env("BERTH_HUB_KUBECONFIG", hub_kubeconfig);
        self.start("bridge", bridge)
    }

    fn start(&self, name: &str, launch: Launch) -> Result<Service> {
        let probe = format!("127.0.0.1:{}", self.dir.port(&format!("{name}-probe"))?);
        let launch = launch.args([name]).env("BERTH_PROBE_LISTEN", &probe);
        let launch = self.extra_env.iter().fold(launch, |launch, (name, value)| launch.env(name, value));
        Ok(Service { process: Process::spawn(&self.dir, name, launch)?, probe })
    }
}

impl Service {
    pub async fn ready(&self) -> Result<()> {
        // The probe is plain HTTP, so the system's certificates need not be loaded, or even exist.
        let client = reqwest::Client::builder().no_proxy().tls_certs_only([]).build()?;
        let check = || async {
            client.get(format!("http://{}/readyz", self.probe)).send().await?.error_for_status()?;
            Ok(())
        };
        self.process.until("become ready", check).await
    }
}

fn url(port: u16) -> String {
    format!("https://127.0.0.1:{port}")
}
