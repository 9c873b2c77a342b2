//! `berth cluster`: joining and leaving the fleet.

mod join;
mod leave;
mod member;

use anyhow::Result;

use crate::server::Server;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Give Berth an account on a cluster of your kubeconfig, and register the cluster
    Join(join::Args),
    /// Make Berth forget a cluster; what runs there keeps running
    Leave(leave::Args),
}

pub async fn run(command: Command, server: &Server) -> Result<()> {
    match command {
        Command::Join(args) => join::run(args, server).await,
        Command::Leave(args) => leave::run(args, server).await,
    }
}
