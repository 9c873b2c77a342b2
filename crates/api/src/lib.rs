//! Berth's public gRPC API, and the bridge's. It writes the intent and the operations, and keeps no state of its own.

mod access;
mod agents;
mod apply;
mod census;
mod companions;
mod convert;
mod credentials;
mod delete;
mod doctor;
mod drift;
mod expiry;
mod filter;
mod hub;
mod kinds;
mod lookup;
mod mirror;
mod operations;
mod own_tokens;
mod plan;
mod pods;
mod progress;
mod prune;
mod public;
mod read;
mod record;
mod settle;
mod slips;
mod stages;
mod survey;
mod turnstile;
mod wait;
mod watch;

use std::sync::Arc;

use berth_proto::{
    DESCRIPTORS, MESSAGE_LIMIT,
    v1::{
        access_control_server::AccessControlServer, agents_server::AgentsServer, berth_server::BerthServer,
        mirror_server::MirrorServer, operator_server::OperatorServer, planner_server::PlannerServer,
        pods_server::PodsServer, scheduler_server::SchedulerServer, sessions_server::SessionsServer,
        sign_on_server::SignOnServer, status_aggregator_server::StatusAggregatorServer, survey_server::SurveyServer,
        switchboard_server::SwitchboardServer,
    },
};
use berth_service::{Access, Context, Listener, Tokens, switchboard::REPLY_LIMIT};
use berth_store::{Database, Store};
use tonic::service::{Routes, interceptor::InterceptedService};

#[derive(Clone, clap::Args)]
pub struct Settings {
    #[command(flatten)]
    pub listener: Listener,
    #[command(flatten)]
    pub database: Database,
    #[command(flatten)]
    pub upstreams: agents::Upstreams,
    #[command(flatten)]
    pub sign_in: berth_oidc::Settings,
    /// For how many days the audit record keeps an entry
    #[arg(long, env = "BERTH_AUDIT_DAYS", default_value_t = 90, value_parser = clap::value_parser!(u16).range(1..))]
    pub audit_days: u16,
}

#[derive(Clone)]
struct Api {
    store: Store,
    context: Context,
    tokens: Tokens,
    people: Option<Arc<berth_oidc::People>>,
    territories: Arc<access::Territories>,
    scheduler: Option<berth_proto::Connection>,
    census: census::SharedCensus,
}

pub async fn run(settings: Settings, context: Context) -> anyhow::Result<()> {
    for file in own_tokens::FILES {
        context.credential(file)?;
    }
    let relay = agents::Relay::new(&settings.upstreams, &context)?;
    let people = settings.sign_in.people()?.map(Arc::new);
    settings.listener.check(&context)?;
    let Some(store) = settings.database.open(&context).await? else { return Ok(()) };
    let tokens = store.tokens(&context);
    let api = Api {
        store: store.clone(),
        context: context.clone(),
        tokens: tokens.clone(),
        people: people.clone(),
        territories: Arc::default(),
        scheduler: relay.scheduler.clone(),
        census: <_>::default(),
    };
    context.spawn(api.clone().keep_audit_for(settings.audit_days));
    context.spawn(api.clone().expire());
    context.spawn(api.clone().keep_swept());
    context.spawn(api.clone().keep_census());
    context.spawn(api.clone().create_companions());
    let (stored, own_tokens_stored) = tokio::sync::oneshot::channel();
    context.spawn(api.clone().keep_own_tokens(stored));
    context.spawn({
        let (context, tokens) = (context.clone(), tokens.clone());
        async move {
            let _ = own_tokens_stored.await;
            tokens.loaded().await;
            for up in [true, false].into_iter().cycle() {
                store.until_up(up).await;
                context.set_ready(up);
            }
        }
    });

    let anyone = tokens.gate(&[Access::Admin, Access::Viewer, Access::Tenant, Access::Service]);
    let reflection = || {
        tonic_reflection::server::Builder::configure()
            .register_encoded_file_descriptor_set(DESCRIPTORS)
            .register_encoded_file_descriptor_set(tonic_types::pb::FILE_DESCRIPTOR_SET)
    };
    let public = BerthServer::new(api.clone()).max_decoding_message_size(MESSAGE_LIMIT);
    let operator = OperatorServer::new(api.clone()).max_decoding_message_size(MESSAGE_LIMIT);
    let planner = PlannerServer::new(api.clone()).max_decoding_message_size(MESSAGE_LIMIT);
    let access = AccessControlServer::new(api.clone());
    let (survey, sessions) = (SurveyServer::new(api.clone()), SessionsServer::new(api.clone()));
    // Anybody may call it, and its request is empty.
    let sign_on = SignOnServer::new(api.clone()).max_decoding_message_size(1024);
    let pods = PodsServer::new(pods::Pods::new(api.clone()));
    let answers = SwitchboardServer::new(agents::Answers::new(relay.clone())).max_decoding_message_size(REPLY_LIMIT);
    let enrolment = AgentsServer::new(api.clone());
    let reports = StatusAggregatorServer::new(relay.clone()).max_decoding_message_size(berth_proto::REPORT_LIMIT);
    let mirror = MirrorServer::new(api).max_decoding_message_size(MESSAGE_LIMIT);
    let routes = Routes::new(InterceptedService::new(public, anyone.clone()))
        .add_service(InterceptedService::new(operator, tokens.gate(access::READERS)))
        .add_service(InterceptedService::new(planner, tokens.gate(access::READERS)))
        .add_service(InterceptedService::new(access, tokens.gate(access::OVERSEERS)))
        .add_service(InterceptedService::new(survey, tokens.gate(access::READERS)))
        .add_service(InterceptedService::new(sessions, tokens.gate(access::READERS).with_links()))
        .add_service(sign_on)
        .add_service(InterceptedService::new(enrolment, tokens.gate(&[Access::Admin, Access::Agent])))
        .add_service(SchedulerServer::with_interceptor(relay, tokens.gate(agents::AGENT)))
        .add_service(InterceptedService::new(reports, tokens.gate(agents::AGENT)))
        .add_service(InterceptedService::new(answers, tokens.gate(agents::AGENT)))
        .add_service(InterceptedService::new(pods, tokens.gate(access::READERS)))
        .add_service(InterceptedService::new(mirror, tokens.gate(&[Access::Service])))
        .add_service(InterceptedService::new(reflection().build_v1()?, anyone.clone()))
        .add_service(InterceptedService::new(reflection().build_v1alpha()?, anyone));
    settings.listener.serve(&context, berth_dashboard::beside(access::vouching(routes, people.clone()), people)).await
}
