//! Berth's own services: where they listen, and how they find one another.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use berth_service::credentials::POSTGRES_PASSWORD;
use nix::sys::signal::Signal;

use super::{Detour, Options};
use crate::cluster::Cluster;
use crate::credentials::Credentials;
use crate::launch::Launch;
use crate::postgres::Postgres;
use crate::process::Process;
use crate::run_dir::{RunDir, write_private};

/// Everything needed to start any service.
pub(super) struct Wiring {
    dir: Arc<RunDir>,
    serve: Launch,
    extra_env: Vec<(String, String)>,
    credentials: Credentials,
    detour: Detour,
    replicas: usize,
    api: Listeners,
    scheduler: Listeners,
    aggregator: Listeners,
}

/// The name and port of each replica of a service.
type Listeners = Vec<(String, u16)>;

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
        let listeners = |service| -> Result<Listeners> {
            names(service, options.replicas).map(|name| dir.port(&name).map(|port| (name, port))).collect()
        };
        Ok(Self {
            dir: dir.clone(),
            serve,
            extra_env: options.env.clone(),
            credentials: credentials.clone(),
            detour: options.detour.clone(),
            replicas: options.replicas,
            api: listeners("api")?,
            scheduler: listeners("scheduler")?,
            aggregator: listeners("status-aggregator")?,
        })
    }

    pub fn api_url(&self) -> String {
        urls(self.api.iter().map(|(_, port)| *port))
    }

    /// Starts every service but the bridge.
    pub fn start_engine(&self, postgres: &Postgres) -> Result<Vec<Service>> {
        let server = |name: &str, port: &u16| {
            let database = postgres.url_at(self.detour.port(name, "postgres", postgres.port()));
            (self.serve.clone())
                .env("BERTH_LISTEN", format!("127.0.0.1:{port}"))
                .env("BERTH_DATABASE_URL", database)
                .env("BERTH_DATABASE_PASSWORD_FILE", self.credentials.path(POSTGRES_PASSWORD))
        };
        let mut services = Vec::new();
        for (name, port) in &self.api {
            let launch = server(name, port)
                .env("BERTH_SCHEDULER_URL", self.way(name, &self.scheduler))
                .env("BERTH_AGGREGATOR_URL", self.way(name, &self.aggregator));
            services.push(self.start("api", name, launch)?);
        }
        for (name, port) in &self.aggregator {
            services.push(self.start("status-aggregator", name, server(name, port))?);
        }
        for (name, port) in &self.scheduler {
            let launch = server(name, port).env("BERTH_AGGREGATOR_URL", self.way(name, &self.aggregator));
            services.push(self.start("scheduler", name, launch)?);
        }
        for name in names("binding-sync", self.replicas) {
            let launch = (self.serve.clone())
                .env("BERTH_API_URL", self.way(&name, &self.api))
                .env("BERTH_SCHEDULER_URL", self.way(&name, &self.scheduler))
                .env("BERTH_AGGREGATOR_URL", self.way(&name, &self.aggregator));
            services.push(self.start("binding-sync", &name, launch)?);
        }
        Ok(services)
    }

    pub fn start_bridges(&self, hub: &Cluster) -> Result<Vec<Service>> {
        let start = |name: String| {
            let kubeconfig = self.dir.data(&name)?.join("hub.kubeconfig");
            write_private(&kubeconfig, hub.kubeconfig_at(&self.detour.url(&name, hub))?)?;
            let launch = self.serve.clone().env("BERTH_API_URL", self.way(&name, &self.api));
            self.start("bridge", &name, launch.env("BERTH_HUB_KUBECONFIG", kubeconfig))
        };
        names("bridge", self.replicas).map(start).collect()
    }

    /// The URLs by which the process `from` reaches a service.
    fn way(&self, from: &str, to: &Listeners) -> String {
        urls(to.iter().map(|(name, port)| self.detour.port(from, name, *port)))
    }

    fn start(&self, service: &str, name: &str, launch: Launch) -> Result<Service> {
        let probe = format!("127.0.0.1:{}", self.dir.port(&format!("{name}-probe"))?);
        let launch = launch.args([service]).env("BERTH_PROBE_LISTEN", &probe);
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

/// `api`, `api-2`, `api-3` and so on.
fn names(service: &str, replicas: usize) -> impl Iterator<Item = String> {
    (1..=replicas).map(move |number| if number == 1 { service.to_owned() } else { format!("{service}-{number}") })
}

fn urls(ports: impl Iterator<Item = u16>) -> String {
    ports.map(|port| format!("https://127.0.0.1:{port}")).collect::<Vec<_>>().join(",")
}
