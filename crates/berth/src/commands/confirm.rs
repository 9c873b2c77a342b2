//! `berth confirm`.

use anyhow::{Result, ensure};
use berth_proto::{key_of, v1::ConfirmRequest};

use crate::{
    selection::{Namespace, Selection},
    server::Server,
    terminal::{note, say},
    view::reference,
};

#[derive(clap::Args)]
#[command(after_help = "With no objects named, everything that is held is confirmed.")]
pub struct Args {
    #[command(flatten)]
    selection: Selection,
}

pub async fn run(args: Args, server: &Server, namespace: &Namespace) -> Result<()> {
    // To the server, no keys mean everything. Nothing that narrows the request may come to that.
    let mut keys = Vec::new();
    if args.selection.is_given() || namespace.given().is_some() {
        keys = args.selection.targets(server, namespace).await?.keys(server).await?;
        ensure!(!keys.is_empty(), "no matching resources found");
    }
    let request = ConfirmRequest { keys: keys.iter().map(Into::into).collect() };
    let confirmed = server.client().confirm(request).await?.into_inner().confirmed;
    if confirmed.is_empty() {
        note("Nothing is held.");
    }
    confirmed.iter().try_for_each(|key| say(format_args!("{} confirmed", reference(&key_of(Some(key))?))))
}
