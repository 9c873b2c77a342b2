//! `berth apply`. The server reads the files, so every client gets the same answers.

use anyhow::Result;
use berth_proto::{
    key_of,
    v1::{self, applied::Outcome, file::Content},
};
use clap::builder::NonEmptyStringValueParser;

use super::progress;
use crate::{
    input::{File, Input},
    selection::Namespace,
    server::Server,
    terminal::{note, say},
    view::reference,
};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    edit: Edit,
    /// Only show what would happen on which cluster
    #[arg(long, conflicts_with = "wait")]
    dry_run: bool,
    /// Refuse unless the outcome is still that of this plan
    #[arg(long, value_name = "ID", conflicts_with = "dry_run", value_parser = NonEmptyStringValueParser::new())]
    plan: Option<String>,
    #[command(flatten)]
    wait: progress::Flags,
}

/// What `apply` and `plan` both take.
#[derive(clap::Args)]
pub struct Edit {
    #[command(flatten)]
    input: Input,
    #[command(flatten)]
    prune: Prune,
}

#[derive(clap::Args)]
pub struct Prune {
    /// Also delete the objects that match -l and are no longer in the files
    #[arg(long, requires = "selector")]
    prune: bool,
    /// With --prune: the labels of the set, which every object in the files must have
    #[arg(short = 'l', long, value_name = "SELECTOR", requires = "prune")]
    selector: Option<String>,
    /// With --prune: look everywhere, not only in the namespaces of the files' objects
    #[arg(short = 'A', long, requires = "prune")]
    all_namespaces: bool,
}

impl Prune {
    pub fn message(&self) -> Option<v1::Prune> {
        Some(v1::Prune { label_selector: self.selector.clone()?, all_namespaces: self.all_namespaces })
    }
}

impl Edit {
    pub fn is_given(&self) -> bool {
        self.input.is_given() || self.prune.prune
    }

    pub fn request(&self, namespace: &Namespace) -> Result<v1::ApplyRequest> {
        let request = request(self.input.files()?, namespace.given().unwrap_or_default());
        Ok(v1::ApplyRequest { prune: self.prune.message(), ..request })
    }
}

pub async fn run(args: Args, server: &Server, namespace: &Namespace) -> Result<()> {
    let request = v1::ApplyRequest { plan: args.plan.unwrap_or_default(), ..args.edit.request(namespace)? };
    if args.dry_run {
        return super::plan::dry_run(server, v1::PlanRequest { apply: Some(request), ..Default::default() }).await;
    }
    let keys = send(server, request).await?;
    args.wait.follow(server, keys).await
}

pub async fn apply(server: &Server, files: Vec<File>, namespace: &str) -> Result<()> {
    send(server, request(files, namespace)).await.map(drop)
}

pub fn request(files: Vec<File>, namespace: &str) -> v1::ApplyRequest {
    let message = |file: File| v1::File { name: file.name, content: Some(Content::Data(file.bytes.into())) };
    v1::ApplyRequest { files: files.into_iter().map(message).collect(), namespace: namespace.into(), ..<_>::default() }
}

/// Prints what became of each object, and gives their keys.
async fn send(server: &Server, request: v1::ApplyRequest) -> Result<Vec<v1::Key>> {
    let v1::ApplyResponse { objects, warnings } = server.client().apply(request).await?.into_inner();
    for object in &objects {
        let outcome = match object.outcome() {
            Outcome::Created => "created",
            Outcome::Configured => "configured",
            Outcome::Unchanged => "unchanged",
            Outcome::Pruned => "pruned",
            Outcome::Unspecified => "applied",
        };
        say(format_args!("{} {outcome}", reference(&key_of(object.key.as_ref())?)))?;
    }
    warnings.iter().for_each(|warning| note(format_args!("warning: {warning}")));
    Ok(objects.into_iter().filter_map(|object| object.key).collect())
}
