//! `berth pause` and `berth resume`.

use anyhow::{Result, ensure};
use berth_model::rules::GROUP;
use berth_proto::v1::{self, pause_request::Scope};

use super::{Note, named, report};
use crate::{
    selection::{Namespace, Selection},
    server::Server,
};

#[derive(clap::Args)]
#[command(after_help = "With no TYPE, -l selects clusters. A placement stands for the workloads that it holds now.")]
pub struct Target {
    #[command(flatten)]
    selection: Selection,
    /// Everything on this cluster
    #[arg(long = "cluster", value_name = "NAME", value_delimiter = ',')]
    clusters: Vec<String>,
    /// Everything on every cluster
    #[arg(long, conflicts_with = "clusters")]
    fleet: bool,
}

#[derive(clap::Args)]
pub struct Pause {
    #[command(flatten)]
    target: Target,
    #[command(flatten)]
    note: Note,
}

impl Target {
    async fn scope(self, server: &Server, namespace: &Namespace) -> Result<Scope> {
        let Self { selection, clusters, fleet } = self;
        let clusters_by = |names, label_selector| Scope::Clusters(v1::Clusters { names, label_selector });
        let wide = fleet || !clusters.is_empty();
        ensure!(wide != selection.is_given(), "give exactly one of TYPE/NAME, --cluster, -l and --fleet");
        if wide || selection.bare_selector().is_some() {
            ensure!(namespace.given().is_none(), "-n does not narrow a pause of clusters or of the fleet");
            let selector = selection.bare_selector().unwrap_or_default();
            return Ok(if fleet { Scope::Fleet(true) } else { clusters_by(clusters, selector.to_owned()) });
        }
        let keys = named(&selection, server, namespace).await?;
        Ok(match keys.iter().all(|key| key.is(GROUP, "Cluster")) {
            true => clusters_by(keys.iter().map(|key| key.name.to_string()).collect(), String::new()),
            false => Scope::Workloads(v1::Workloads { keys: keys.iter().map(Into::into).collect() }),
        })
    }
}

pub async fn pause(args: Pause, server: &Server, namespace: &Namespace) -> Result<()> {
    let request = v1::PauseRequest { scope: Some(args.target.scope(server, namespace).await?), note: args.note.note };
    report(&server.operator().pause(request).await?.into_inner().outcomes, "paused")
}

pub async fn resume(target: Target, server: &Server, namespace: &Namespace) -> Result<()> {
    let request = v1::PauseRequest { scope: Some(target.scope(server, namespace).await?), note: String::new() };
    report(&server.operator().resume(request).await?.into_inner().outcomes, "resumed")
}
