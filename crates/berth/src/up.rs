//! `berth up`: the whole system on this machine, until it is interrupted.

use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::process::Stdio;

use anyhow::{Context, Result, ensure};
use berth_sandbox::{Fleet, Options, container};
use tokio::process::Command;
use tokio::signal::unix::{SignalKind, signal};

#[derive(Debug, clap::Args)]
#[command(args_conflicts_with_subcommands = true, disable_help_subcommand = true)]
pub struct Args {
    #[command(subcommand)]
    part: Option<Part>,
    /// How many member clusters to start; with 0, join your own
    #[arg(long, default_value_t = 3, value_name = "N")]
    members: usize,
    /// How many processes of each service to run
    #[arg(long, default_value = "1", value_name = "N")]
    replicas: NonZeroUsize,
    /// Start members without workload controllers or nodes
    #[arg(long)]
    bare: bool,
    /// Leave it to you to join the members
    #[arg(long, conflicts_with = "files")]
    no_join: bool,
    /// Where to keep data, logs and kubeconfigs [default: berth/fleet in your data folder]
    #[arg(long)]
    dir: Option<PathBuf>,
    /// Manifests (a file or a folder) to apply and wait for once the fleet is ready
    #[arg(short = 'f', long = "filename", value_name = "PATH")]
    files: Vec<PathBuf>,
    #[command(flatten)]
    sign_in: berth_oidc::Settings,
}

/// The parts that docker-compose.yml runs in containers of their own.
#[derive(Debug, clap::Subcommand)]
enum Part {
    /// Run a hub, and write the kubeconfig by which other containers reach it
    #[command(hide = true)]
    Hub(Container),
    /// Run members, and join them to the fleet
    #[command(hide = true)]
    Members {
        #[arg(long)]
        count: u8,
        #[command(flatten)]
        container: Container,
    },
}

#[derive(Debug, clap::Args)]
struct Container {
    /// Where to keep data, logs and kubeconfigs
    #[arg(long)]
    dir: PathBuf,
    /// The name by which other containers reach this one
    #[arg(long)]
    host: String,
    #[arg(long, env = "BERTH_HUB_KUBECONFIG")]
    hub_kubeconfig: PathBuf,
    #[command(flatten)]
    common: berth_service::Common,
}

async fn run_part(part: Part, sign_in: &berth_oidc::Settings) -> Result<()> {
    let (name, count, Container { dir, host, hub_kubeconfig, common }) = match part {
        Part::Hub(container) => ("hub", None, container),
        Part::Members { count, container } => ("members", Some(count), container),
    };
    let start = async {
        match count {
            None => Ok(vec![container::hub(&dir, &host, &hub_kubeconfig, &sign_in.hub_flags()?).await?]),
            Some(count) => container::members(&dir, &host, count, &std::env::current_exe()?, &hub_kubeconfig).await,
        }
    };
    berth_service::run(name, common, |context| async move {
        let _clusters = context.shutdown.run_until_cancelled(start).await.transpose()?;
        context.set_ready(!context.shutdown.is_cancelled());
        context.shutdown.cancelled().await;
        Ok(())
    })
    .await
}

pub async fn run(mut args: Args) -> Result<()> {
    if let Some(part) = args.part.take() {
        return run_part(part, &args.sign_in).await;
    }
    // Only the supervisor's warnings: the Kubernetes client logs an error for each poll of a server that is starting.
    let log = tracing_subscriber::fmt().with_env_filter("berth_sandbox=warn").with_target(false).with_ansi(false);
    log.with_writer(std::io::stderr).init();
    let mut interrupt = signal(SignalKind::interrupt())?;
    let mut terminate = signal(SignalKind::terminate())?;
    // Dropping the fleet stops it in order, however far it had started.
    tokio::select! {
        failure = serve(args) => failure.map(|never| match never {}),
        _ = interrupt.recv() => Ok(()),
        _ = terminate.recv() => Ok(()),
    }
}

async fn serve(args: Args) -> Result<!> {
    let berth = std::env::current_exe().context("cannot find this executable")?;
    let dir = args.dir.or_else(|| Some(dirs::data_local_dir()?.join("berth/fleet")));
    let dir = dir.context("this user has no data folder; pass --dir")?;
    if !args.files.is_empty() {
        validate(&berth, &args.files).await?;
    }

    let (env, hub_flags) = (args.sign_in.variables()?, args.sign_in.hub_flags()?);

    eprintln!("starting a fleet in {}", dir.display());
    let options = Options {
        dir: Some(dir),
        members: args.members,
        bare: args.bare,
        join: !args.no_join,
        replicas: args.replicas.get(),
        env,
        hub_flags,
        ..Options::new(berth)
    };
    let fleet = Fleet::start(options).await?;
    let is_default = offer_config(&fleet);
    let connection = fleet.admin()?;
    let (relay, link, terms) = crate::dashboard::local(&connection).await?;
    tokio::spawn(relay.serve());
    let plural = if args.members == 1 { "" } else { "s" };
    println!("ready: {} member{plural}, API at {}", args.members, fleet.api_url());
    println!("  open:  {link}");
    println!("         ({terms}; `berth dashboard --local` makes another)");
    println!("  hub:   export KUBECONFIG={}", quoted(fleet.hub().kubeconfig()));
    if is_default {
        println!("  berth: works as it is in other terminals; try `berth get clusters`");
    } else {
        println!("  berth: export BERTH_CONFIG={}", quoted(&fleet.config_path()));
    }
    if args.no_join {
        println!("  join:  the members' kubeconfigs are in {}", fleet.dir().join("members").display());
    }
    println!("  logs:  {}", fleet.dir().join("logs").display());
    println!("  stop:  Ctrl-C; the data is kept");

    if !args.files.is_empty()
        && let Err(error) = deploy(&fleet, &args.files).await
    {
        eprintln!("error: {error:#}; the fleet keeps running");
    }
    std::future::pending().await
}

/// Finds a typo before the fleet is started rather than after.
async fn validate(berth: &Path, files: &[PathBuf]) -> Result<()> {
    ensure!(files.iter().all(|file| file != "-"), "`berth up -f` takes files and folders, not standard input");
    let mut validate = Command::new(berth);
    let output = with_files(validate.arg("validate"), files).stdin(Stdio::null()).kill_on_drop(true).output().await?;
    let faults = [output.stdout, output.stderr].concat();
    ensure!(output.status.success(), "nothing was started:\n{}", String::from_utf8_lossy(&faults).trim_end());
    Ok(())
}

/// Whether `berth` in another terminal now finds this fleet without being told.
fn offer_config(fleet: &Fleet) -> bool {
    if let Some(chosen) = std::env::var_os("BERTH_CONFIG") {
        return chosen == fleet.config_path();
    }
    let Some(path) = crate::server::default_config() else { return false };
    fleet.offer_config(&path).unwrap_or_else(|error| {
        eprintln!("warning: {error:#}");
        false
    })
}

async fn deploy(fleet: &Fleet, files: &[PathBuf]) -> Result<()> {
    let step = async |args: &[&str]| {
        println!();
        let mut command = fleet.command()?;
        // The command is not in the terminal's foreground group, where writing can suspend it; so we write for it.
        let output = with_files(command.args(args), files).output().await?;
        print!("{}", String::from_utf8_lossy(&output.stdout));
        eprint!("{}", String::from_utf8_lossy(&output.stderr));
        ensure!(output.status.success(), "`berth {}` failed", args[0]);
        Ok(())
    };
    step(&["apply"]).await?;
    // The table is most useful when the wait fails.
    let waited = step(&["wait", "--for", "ready", "--timeout", "120s"]).await;
    step(&["get", "-o", "wide"]).await?;
    waited
}

fn with_files<'a>(command: &'a mut Command, files: &[PathBuf]) -> &'a mut Command {
    files.iter().fold(command, |command, file| command.arg("-f").arg(file))
}

/// A path as one word of a shell command.
fn quoted(path: &Path) -> String {
    let text = path.to_string_lossy();
    if text.chars().all(|letter| letter.is_ascii_alphanumeric() || "/._-".contains(letter)) {
        text.into_owned()
    } else {
        format!("'{}'", text.replace('\'', r"'\''"))
    }
}
