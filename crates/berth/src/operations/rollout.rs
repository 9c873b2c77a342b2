//! `berth approve`, `berth history` and `berth rollback`.

use anyhow::Result;
use berth_proto::{key_of, v1};

use super::{Note, named, report};
use crate::{
    selection::{Namespace, Selection},
    server::Server,
    terminal::{print, say},
    view::rollout,
};

#[derive(clap::Args)]
#[command(after_help = "Name a workload, its placement, or a run. `berth held` lists what awaits approval.")]
pub struct Approve {
    #[command(flatten)]
    selection: Selection,
    /// Approve only if this is the stage that waits
    #[arg(long, value_name = "NAME")]
    stage: Option<String>,
    /// Approve only if this is the revision that waits, as `berth history` numbers it
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u64).range(1..))]
    revision: Option<u64>,
    #[command(flatten)]
    note: Note,
}

#[derive(clap::Args)]
pub struct History {
    #[command(flatten)]
    selection: Selection,
}

#[derive(clap::Args)]
#[command(after_help = "It holds until an edit makes a new revision. Applying the same files again is no edit.")]
pub struct Rollback {
    #[command(flatten)]
    selection: Selection,
    /// The revision, as `berth history` numbers it [default: the one before, or the last that passed the stages]
    #[arg(long, visible_alias = "to-revision", value_name = "N", value_parser = clap::value_parser!(u64).range(1..))]
    to: Option<u64>,
    #[command(flatten)]
    note: Note,
}

pub async fn approve(args: Approve, server: &Server, namespace: &Namespace) -> Result<()> {
    for key in named(&args.selection, server, namespace).await? {
        let (stage, note) = (args.stage.clone().unwrap_or_default(), args.note.note.clone());
        let revision = args.revision.unwrap_or(0);
        let request = v1::ApproveRequest { key: Some((&key).into()), stage, revision, note, ..Default::default() };
        report(&server.operator().approve(request).await?.into_inner().outcomes, "approved for")?;
    }
    Ok(())
}

pub async fn history(args: History, server: &Server, namespace: &Namespace) -> Result<()> {
    let mut gap = "";
    for key in named(&args.selection, server, namespace).await? {
        let request = v1::HistoryRequest { key: Some((&key).into()) };
        for history in server.operator().history(request).await?.into_inner().workloads {
            print(std::mem::replace(&mut gap, "\n"))?;
            say(key_of(history.workload.as_ref())?)?;
            rollout::revisions(&history)?;
            rollout::shifts(&history)?;
            rollout::progress(&history)?;
        }
    }
    Ok(())
}

pub async fn rollback(args: Rollback, server: &Server, namespace: &Namespace) -> Result<()> {
    for key in named(&args.selection, server, namespace).await? {
        let request =
            v1::RollbackRequest { key: Some((&key).into()), to: args.to.unwrap_or(0), note: args.note.note.clone() };
        report(&server.operator().rollback(request).await?.into_inner().outcomes, "rolled back")?;
    }
    Ok(())
}
