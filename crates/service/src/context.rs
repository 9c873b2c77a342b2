//! Starting and stopping a service.

use std::{
    net::SocketAddr,
    path::PathBuf,
    sync::{Arc, OnceLock},
    time::Duration,
};

use anyhow::{Context as _, Result, bail};
use berth_proto::{Connection, v1};
use tokio::{
    net::TcpListener,
    signal::unix::{SignalKind, signal},
    sync::watch,
};
use tokio_util::sync::CancellationToken;

use crate::{credentials, expiry, logs, metrics, probes, trace::export::Export};

/// Below the ten seconds after which Docker kills a container.
const STOP_WITHIN: Duration = Duration::from_secs(8);

/// The settings of every service.
#[derive(Clone, Debug, clap::Args)]
pub struct Common {
    /// The folder that `berth init` wrote
    #[arg(long, env = "BERTH_CREDENTIALS_DIR")]
    pub credentials_dir: PathBuf,
    /// The address and port, such as 0.0.0.0:8080, at which to answer /healthz, /readyz and /metrics in plain HTTP
    #[arg(long, env = "BERTH_PROBE_LISTEN", default_value = "127.0.0.1:0")]
    pub probe_listen: SocketAddr,
}

/// What a running service knows of its process.
#[derive(Clone)]
pub struct Context {
    pub shutdown: CancellationToken,
    /// Who this process is when it takes leases.
    pub holder: v1::Holder,
    credentials_dir: Arc<PathBuf>,
    ready: watch::Sender<bool>,
    failure: Arc<OnceLock<&'static str>>,
}

impl Context {
    pub fn new(credentials_dir: PathBuf, name: String) -> Result<Self> {
        Ok(Self {
            shutdown: CancellationToken::new(),
            holder: v1::Holder { name, instance: credentials::random_hex::<8>()? },
            credentials_dir: Arc::new(credentials_dir),
            ready: watch::Sender::new(false),
            failure: Arc::default(),
        })
    }

    pub fn set_ready(&self, ready: bool) {
        self.ready.send_if_modified(|old| std::mem::replace(old, ready) != ready);
    }

    /// Stops the service with an error, for its supervisor to start it again.
    pub fn fail(&self, cause: &'static str) {
        self.failure.get_or_init(|| cause);
        self.shutdown.cancel();
    }

    pub(crate) fn readiness(&self) -> watch::Receiver<bool> {
        self.ready.subscribe()
    }

    /// Reads one file of the credentials folder.
    pub fn credential(&self, file: &str) -> Result<String> {
        credentials::read(&self.credentials_dir, file).context("BERTH_CREDENTIALS_DIR is not what `berth init` writes")
    }

    /// The certificates that other services must be signed by.
    pub fn authority(&self) -> Result<String> {
        let ca = self.credential(credentials::CA)?;
        expiry::of_certificates(&ca).context("ca.crt in BERTH_CREDENTIALS_DIR does not hold PEM certificates")?;
        Ok(ca)
    }

    /// Connects to another service, with the service token. It follows changes to that and to the CA.
    pub fn connect(&self, url: &str) -> Result<Connection> {
        let (ca, token) = (self.authority()?, self.credential(credentials::SERVICE_TOKEN)?);
        let connection = Connection::new(url, ca.as_bytes(), &token);
        let connection = connection.context("cannot connect with ca.crt and service.token in BERTH_CREDENTIALS_DIR")?;
        let renewed = connection.clone();
        self.on_credentials([credentials::CA, credentials::SERVICE_TOKEN], move |[ca, token]| {
            Ok(renewed.renew(ca.as_bytes(), &token)?)
        });
        Ok(connection)
    }

    /// Runs `task` in the background until it ends or the service stops.
    pub fn spawn(&self, task: impl Future<Output = ()> + Send + 'static) {
        tokio::spawn(self.shutdown.clone().run_until_cancelled_owned(task));
    }
}

/// Runs a service with logs and probes, until it fails or a signal stops it.
pub async fn run<F>(name: &'static str, common: Common, service: impl FnOnce(Context) -> F) -> Result<()>
where
    F: Future<Output = Result<()>>,
{
    logs::start()?;
    metrics::start(name);
    let _export = Export::start(name)?;
    // Tokio would carry on without a task that panicked, leaving a service that looks well and does half its job. Once
    // the service has ended that is no matter, and sqlx does panic if the runtime stops while it connects.
    let ended = CancellationToken::new();
    let _running = ended.clone().drop_guard();
    std::panic::set_hook(Box::new(move |panic| {
        if berth_model::is_contained() || ended.is_cancelled() {
            return;
        }
        tracing::error!(%panic, backtrace = %std::backtrace::Backtrace::capture(), "stopping after a panic");
        std::process::exit(101);
    }));
    let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    let listener = TcpListener::bind(common.probe_listen)
        .await
        .with_context(|| format!("cannot listen on BERTH_PROBE_LISTEN {}", common.probe_listen))?;
    // No two live processes share this name, and a restarted one has the same.
    let holder = format!("{}:{}", nix::unistd::gethostname()?.to_string_lossy(), listener.local_addr()?.port());
    let context = Context::new(common.credentials_dir, holder)?;
    context.spawn(probes::serve(listener, context.readiness()));
    tracing::info!(service = name, version = env!("CARGO_PKG_VERSION"), "starting");

    let stop = async {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
            () = context.shutdown.cancelled() => {}
        }
        context.set_ready(false);
        context.shutdown.cancel();
        tokio::time::sleep(STOP_WITHIN).await;
    };
    tokio::select! {
        outcome = service(context.clone()) => outcome?,
        () = stop => bail!("{name} did not stop within {STOP_WITHIN:?}"),
    }
    if let Some(cause) = context.failure.get() {
        bail!(*cause);
    }
    tracing::info!(service = name, "stopped");
    Ok(())
}
