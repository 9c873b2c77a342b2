//! `berth rotate`.

use std::path::PathBuf;

use anyhow::{Context, Result};
use berth_service::{
    credentials::{ADMIN_TOKEN, SERVICE_TOKEN},
    rotation::{self, Step},
};
use berth_store::Database;

use crate::terminal::say;

#[derive(clap::Args)]
pub struct Folder {
    /// The credentials folder
    #[arg(long)]
    dir: PathBuf,
}

#[derive(clap::Args)]
#[command(after_help = "Take the steps in order, and let every service see the files before the next.")]
pub struct Stepwise {
    #[command(flatten)]
    folder: Folder,
    step: Step,
}

#[derive(clap::Subcommand)]
pub enum Command {
    /// Issue the serving certificate again, with a new key
    Certificate(Folder),
    /// Replace the certificate authority, and with it the serving certificate
    Authority(Stepwise),
    /// Replace the token that the services call one another with
    ServiceToken(Stepwise),
    /// Replace the first administrator's token
    AdminToken(Stepwise),
    /// Add an encryption key, which the services move every secret to
    EncryptionKey {
        #[command(flatten)]
        folder: Folder,
        /// Instead, take the older keys out, if the database no longer needs them
        #[arg(long)]
        retire: bool,
        /// For --retire: a postgres:// URL
        #[arg(long, env = "BERTH_DATABASE_URL", hide_env_values = true)]
        database_url: Option<String>,
        /// For --retire: a file that holds the password, if the URL does not
        #[arg(long, env = "BERTH_DATABASE_PASSWORD_FILE")]
        database_password_file: Option<PathBuf>,
    },
}

pub async fn run(command: Command) -> Result<()> {
    let done = match command {
        Command::Certificate(folder) => rotation::certificate(&folder.dir).map(|()| "issued a new certificate")?.into(),
        Command::Authority(args) => rotation::authority(&args.folder.dir, args.step).map(|()| after(args.step))?,
        Command::ServiceToken(args) => {
            rotation::token(&args.folder.dir, SERVICE_TOKEN, args.step).map(|()| after(args.step))?
        }
        Command::AdminToken(args) => {
            rotation::token(&args.folder.dir, ADMIN_TOKEN, args.step).map(|()| after(args.step))?
        }
        Command::EncryptionKey { folder, retire: false, .. } => {
            format!("added the key {}; back it up, and later run this with --retire", rotation::add_key(&folder.dir)?)
        }
        Command::EncryptionKey { folder, retire: true, database_url, database_password_file } => {
            let database_url = database_url.context("--retire needs --database-url, to see which keys are in use")?;
            let in_use = Database { database_url, database_password_file }.keys_in_use().await?;
            rotation::retire_keys(&folder.dir, &in_use)?;
            format!("only the newest key is in use; older backups need those in {}", rotation::RETIRED_KEYS)
        }
    };
    say(format_args!("{done}"))
}

fn after(step: Step) -> String {
    match step {
        Step::Add => "added; once every service and client has the files, take the step `switch`",
        Step::Switch => "switched; once every service and client has the files, take the step `retire`",
        Step::Retire => "retired",
    }
    .into()
}
