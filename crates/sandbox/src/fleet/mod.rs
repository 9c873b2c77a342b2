//! The whole system on one machine: Postgres, the services, a hub and members.

mod cli_config;
mod detour;
mod links;
pub(crate) mod membership;
mod services;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Result, ensure};
use berth_proto::Connection;
use berth_service::credentials::{ADMIN_TOKEN, CA};
use futures::future::try_join_all;

pub use self::detour::Detour;
pub use self::links::{Ends, Links};
use self::services::{Service, Wiring};
use crate::cluster::{Cluster, Etcd, Role};
use crate::credentials::Credentials;
use crate::launch::{Launch, output};
use crate::postgres::Postgres;
use crate::process::Process;
use crate::run_dir::RunDir;

/// What to start.
#[derive(Clone, Debug)]
pub struct Options {
    /// The `berth` executable.
    pub berth: PathBuf,
    /// Where data is kept between runs. Without it, a temporary folder that is removed on drop.
    pub dir: Option<PathBuf>,
    pub members: usize,
    /// Members without workload controllers, nodes or labels.
    pub bare: bool,
    /// Whether the members are made part of the fleet, or only started.
    pub join: bool,
    /// Whether to run a hub and the bridge. Without them, members are registered through the API.
    pub hub: bool,
    /// How many processes of each service to run.
    pub replicas: usize,
    pub detour: Detour,
    /// Further environment for the services.
    pub env: Vec<(String, String)>,
    /// Further flags for the hub's API server.
    pub hub_flags: Vec<String>,
}

impl Options {
    /// A hub and three full members, in a temporary folder.
    pub fn new(berth: impl Into<PathBuf>) -> Self {
        Self {
            berth: berth.into(),
            dir: None,
            members: 3,
            bare: false,
            join: true,
            hub: true,
            replicas: 1,
            detour: Detour::default(),
            env: Vec::new(),
            hub_flags: Vec::new(),
        }
    }
}

/// A running fleet, stopped on drop.
pub struct Fleet {
    services: Vec<Service>,
    postgres: Postgres,
    hub: Option<Cluster>,
    members: Vec<Cluster>,
    cli: Launch,
    api_url: String,
    credentials: Credentials,
    dir: Arc<RunDir>,
}

impl Fleet {
    /// Starts everything, and returns once Berth calls every member ready.
    pub async fn start(options: Options) -> Result<Self> {
        ensure!(options.replicas > 0, "each service needs at least one replica");
        crate::tools::check_this_platform()?;
        crate::install_crypto();
        let dir = RunDir::open(options.dir.as_deref()).await?;
        let credentials = Credentials::ensure(dir.root().join("credentials"))?;
        let wiring = Wiring::new(&dir, &credentials, &options)?;
        cli_config::write(&config_path(&dir), &wiring.api_url(), &credentials)?;

        let engine = async {
            let postgres = Postgres::start_in(&dir, &credentials).await?;
            anyhow::Ok((wiring.start_engine(&postgres)?, postgres))
        };
        let hub = async {
            if !options.hub {
                return Ok(None);
            }
            let etcd = Etcd::start(&dir, "hub-etcd").await?;
            let hub = Cluster::start_at(&dir, "hub", Role::Hub, etcd, None, &options.hub_flags).await?;
            Ok(Some((wiring.start_bridges(&hub)?, hub)))
        };
        let ((mut services, postgres), hub, members) = tokio::try_join!(engine, hub, start_members(&dir, &options))?;
        let (bridges, hub) = hub.unzip();
        services.extend(bridges.into_iter().flatten());

        let cli = Launch::new(&options.berth).without_env("BERTH_").env("BERTH_CONFIG", config_path(&dir));
        // A sign-in that the user has kept would go before the admin's token.
        let cli = cli.env("XDG_CONFIG_HOME", dir.root());
        let fleet = Self { services, postgres, hub, members, cli, api_url: wiring.api_url(), credentials, dir };
        fleet.ready().await?;
        if !options.join {
            return Ok(fleet);
        }
        let profiles = membership::PROFILES.into_iter().cycle().map(|profile| (!options.bare).then_some(profile));
        let hub = fleet.hub.as_ref().map(|hub| (hub.client(), fleet.process("bridge")));
        let registrar = membership::Registrar { cli: &fleet.cli, hub };
        let addresses: Vec<_> = fleet.members.iter().map(|member| options.detour.url("binding-sync", member)).collect();
        let joins = (fleet.members.iter().zip(profiles).zip(&addresses))
            .map(|((member, profile), address)| registrar.join(member, profile, Some(address)));
        try_join_all(joins.collect::<Vec<_>>()).await?;
        Ok(fleet)
    }

    /// Waits until every service says that it is ready, as after one has been stopped and started.
    pub async fn ready(&self) -> Result<()> {
        try_join_all(self.services.iter().map(Service::ready)).await.map(drop)
    }

    pub fn dir(&self) -> &Path {
        self.dir.root()
    }

    /// The URL of each replica, with commas between.
    pub fn api_url(&self) -> &str {
        &self.api_url
    }

    /// The file with the certificate that signs the API's.
    pub fn ca_path(&self) -> PathBuf {
        self.credentials.path(CA)
    }

    /// The certificate, in PEM, that signs the API's.
    pub fn ca(&self) -> Result<String> {
        self.credentials.read(CA)
    }

    pub fn admin_token(&self) -> Result<String> {
        self.credentials.read(ADMIN_TOKEN)
    }

    /// A connection to the API with this token.
    pub fn connect(&self, token: &str) -> Result<Connection> {
        Ok(Connection::new(self.api_url(), self.ca()?.as_bytes(), token)?)
    }

    pub fn admin(&self) -> Result<Connection> {
        self.connect(&self.admin_token()?)
    }

    pub fn credentials_dir(&self) -> &Path {
        self.credentials.dir()
    }

    /// The value of `BERTH_CONFIG` that aims the command line at this fleet.
    pub fn config_path(&self) -> PathBuf {
        config_path(&self.dir)
    }

    /// Makes the file at `default` lead to this fleet, unless the user wrote it or it leads to another running fleet.
    /// Says whether it now does.
    pub fn offer_config(&self, default: &Path) -> Result<bool> {
        cli_config::offer(&self.config_path(), self.dir(), default)
    }

    pub fn postgres(&self) -> &Postgres {
        &self.postgres
    }

    /// # Panics
    /// If the fleet was started without a hub.
    pub fn hub(&self) -> &Cluster {
        self.hub.as_ref().expect("this fleet has no hub")
    }

    pub fn members(&self) -> &[Cluster] {
        &self.members
    }

    /// The member named `member-N`, counting from 1.
    ///
    /// # Panics
    /// If there is no such member.
    pub fn member(&self, name: &str) -> &Cluster {
        self.members.iter().find(|member| member.name() == name).unwrap_or_else(|| panic!("no member is named {name}"))
    }

    /// The services and Postgres.
    pub fn engine(&self) -> impl Iterator<Item = &Process> {
        self.services.iter().map(|service| &service.process).chain([self.postgres.process()])
    }

    /// A process by its name in `pids/`, such as `scheduler`, `postgres` or `member-1-apiserver`.
    ///
    /// # Panics
    /// If there is no such process.
    pub fn process(&self, name: &str) -> &Process {
        let clusters = self.hub.iter().chain(&self.members).flat_map(Cluster::processes);
        let mut all = self.engine().chain(clusters);
        all.find(|process| process.name() == name).unwrap_or_else(|| panic!("no process is named {name}"))
    }

    /// The `berth` command aimed at this fleet, with no arguments yet.
    pub fn command(&self) -> Result<tokio::process::Command> {
        Ok(self.cli.once()?)
    }

    /// Runs `berth` against this fleet and returns what it printed, or an error if it failed.
    pub async fn berth(&self, args: &[&str]) -> Result<String> {
        output(self.command()?.args(args)).await
    }
}

impl Drop for Fleet {
    fn drop(&mut self) {
        // Each gives up its leases while whatever grants them still answers; Postgres and the clusters go last.
        let processes = self.services.iter().map(|service| &service.process);
        let is_client = |process: &&Process| ["binding-sync", "bridge"].iter().any(|it| process.name().starts_with(it));
        let (clients, servers): (Vec<_>, _) = processes.partition(is_client);
        Process::stop_all(clients);
        Process::stop_all(servers);
    }
}

fn config_path(dir: &RunDir) -> PathBuf {
    dir.root().join("berth.yaml")
}

async fn start_members(dir: &Arc<RunDir>, options: &Options) -> Result<Vec<Cluster>> {
    let name = |number: usize| format!("member-{number}");
    // An earlier run may have had more members, and `members/` lists those that are running.
    let stale = (options.members + 1..).map(|number| dir.root().join(format!("members/{}.kubeconfig", name(number))));
    stale.take_while(|path| path.exists()).try_for_each(std::fs::remove_file)?;
    if options.members == 0 {
        return Ok(Vec::new());
    }

    let etcd = &Etcd::start(dir, "member-etcd").await?;
    let role = if options.bare { Role::Bare } else { Role::Full };
    let start = |number| async move { Cluster::start_in(dir, &name(number), role, etcd.clone()).await };
    try_join_all((1..=options.members).map(start)).await
}
