//! `berth serve`: one executable holds every service.

use anyhow::Result;
use berth_service::Common;

#[derive(clap::Subcommand)]
pub enum Service {
    /// The public gRPC API
    Api(With<berth_api::Settings>),
    /// Decides where workloads go
    Scheduler(With<berth_scheduler::Settings>),
    /// Makes each cluster match its bindings
    BindingSync(With<berth_binding_sync::Settings>),
    /// Runs binding-sync inside one member, dialling out to the API
    Agent(With<berth_binding_sync::pull::Settings>),
    /// Folds what the clusters report into status
    StatusAggregator(With<berth_status_aggregator::Settings>),
    /// Mirrors a hub into the API, and status back
    Bridge(With<berth_bridge::Settings>),
}

#[derive(clap::Args)]
pub struct With<Settings: clap::Args> {
    #[command(flatten)]
    settings: Settings,
    #[command(flatten)]
    common: Common,
}

impl<Settings: clap::Args> With<Settings> {
    async fn serve<F>(self, name: &'static str, run: fn(Settings, berth_service::Context) -> F) -> Result<()>
    where
        F: Future<Output = Result<()>>,
    {
        berth_service::run(name, self.common, |context| run(self.settings, context)).await
    }
}

pub async fn run(service: Service) -> Result<()> {
    match service {
        Service::Api(with) => with.serve("api", berth_api::run).await,
        Service::Scheduler(with) => with.serve("scheduler", berth_scheduler::run).await,
        Service::BindingSync(with) => with.serve("binding-sync", berth_binding_sync::run).await,
        Service::Agent(with) => with.serve("agent", berth_binding_sync::pull::run).await,
        Service::StatusAggregator(with) => with.serve("status-aggregator", berth_status_aggregator::run).await,
        Service::Bridge(with) => with.serve("bridge", berth_bridge::run).await,
    }
}
