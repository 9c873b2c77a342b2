//! The commands that steer what Berth does without editing the intent.

pub mod adopt;
pub mod held;
pub mod pause;
pub mod rollout;

use anyhow::Result;
use berth_model::ObjectKey;
use berth_proto::{key_of, v1};

use crate::{
    selection::{Namespace, Selection},
    server::Server,
    terminal::say,
    view::reference,
};

#[derive(clap::Args)]
pub struct Note {
    /// Why, for whoever looks later
    #[arg(long, value_name = "TEXT", default_value = "", hide_default_value = true)]
    pub note: String,
}

/// An operation never takes a whole type, and never nothing.
async fn named(selection: &Selection, server: &Server, namespace: &Namespace) -> Result<Vec<ObjectKey>> {
    anyhow::ensure!(selection.is_narrow(), "name the workloads as TYPE/NAME, or select them with TYPE -l SELECTOR");
    let keys = selection.keys(server, namespace, false).await?;
    anyhow::ensure!(!keys.is_empty(), "no matching resources found");
    Ok(keys)
}

pub fn subject(key: Option<&v1::Key>) -> Result<String> {
    Ok(key.map(|key| key_of(Some(key))).transpose()?.map_or("fleet".into(), |key| reference(&key)))
}

/// Prints lines such as `deployment.apps/web paused`.
pub fn report(outcomes: &[v1::Outcome], done: &str) -> Result<()> {
    outcomes.iter().try_for_each(|outcome| {
        let already = if outcome.changed { "" } else { "already " };
        say(format!("{} {already}{done} {}", subject(outcome.subject.as_ref())?, outcome.detail).trim_end())
    })
}
