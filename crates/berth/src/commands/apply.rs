//! `berth apply`. The server reads the files, so every client gets the same answers.

use anyhow::{Result, ensure};
use berth_proto::{
    key_of,
    v1::{self, applied::Outcome, file::Content},
};

use crate::{
    input::{File, Input},
    selection::Namespace,
    server::Server,
    terminal::say,
    view::reference,
};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    input: Input,
}

pub async fn run(args: Args, server: &Server, namespace: &Namespace) -> Result<()> {
    apply(server, args.input.files()?, namespace.given().unwrap_or_default()).await
}

pub async fn apply(server: &Server, files: Vec<File>, namespace: &str) -> Result<()> {
    let message = |file: File| v1::File { name: file.name, content: Some(Content::Data(file.bytes)) };
    let request = v1::ApplyRequest { files: files.into_iter().map(message).collect(), namespace: namespace.into() };
    let objects = server.client().apply(request).await?.into_inner().objects;
    ensure!(!objects.is_empty(), "the files hold no objects");
    for object in objects {
        let outcome = match object.outcome() {
            Outcome::Created => "created",
            Outcome::Configured => "configured",
            Outcome::Unchanged => "unchanged",
            Outcome::Unspecified => "applied",
        };
        say(format_args!("{} {outcome}", reference(&key_of(object.key.as_ref())?)))?;
    }
    Ok(())
}
