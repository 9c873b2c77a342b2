//! Connecting to a Berth service over TLS, with a token.

use tokio::sync::watch;
use tonic::{
    Request, Status,
    metadata::AsciiMetadataValue,
    service::{Interceptor, interceptor::InterceptedService},
    transport::Uri,
};

use crate::replicas::{self, Habit, Replicas};
use crate::v1::{
    access_control_client::AccessControlClient, agents_client::AgentsClient, berth_client::BerthClient,
    foresight_client::ForesightClient, mirror_client::MirrorClient, operator_client::OperatorClient,
    planner_client::PlannerClient, pods_client::PodsClient, scheduler_client::SchedulerClient,
    sessions_client::SessionsClient, sign_on_client::SignOnClient, status_aggregator_client::StatusAggregatorClient,
    survey_client::SurveyClient, switchboard_client::SwitchboardClient,
};

/// The largest message: a full Apply, with room for its framing.
pub const MESSAGE_LIMIT: usize = 260 << 20;

/// The largest report that the API takes from a pull agent.
pub const REPORT_LIMIT: usize = 32 << 20;

/// HTTP/2 windows. They are fixed, since a connection is closed as abusive when it has more small messages unread than
/// a 512th of its window. An adaptive one starts with room for 128, and one connection carries thousands of streams.
pub const CONNECTION_WINDOW: u32 = 32 << 20;
pub const STREAM_WINDOW: u32 = 2 << 20;

pub type Channel = InterceptedService<Replicas, Bearer>;

/// A client of the public API.
pub type Client = BerthClient<Channel>;

/// A client of one replica.
pub type Switchboard = SwitchboardClient<InterceptedService<tonic::transport::Channel, Bearer>>;

#[derive(Debug, thiserror::Error)]
pub enum ConnectError {
    #[error("{0:?} is not an https:// URL")]
    Url(String),
    #[error("the token has characters that a token cannot have")]
    Token,
    #[error("HTTPS_PROXY is not an http:// URL")]
    Proxy,
    #[error("the CA certificate cannot be used")]
    Tls(#[source] tonic::transport::Error),
}

#[derive(Clone)]
pub struct Bearer(watch::Receiver<AsciiMetadataValue>);

impl Bearer {
    pub fn new(token: &str) -> Result<Self, ConnectError> {
        Ok(Self(watch::channel(header(token)?).1))
    }
}

impl Interceptor for Bearer {
    fn call(&mut self, mut request: Request<()>) -> Result<Request<()>, Status> {
        request.metadata_mut().insert("authorization", self.0.borrow().clone());
        Ok(request)
    }
}

/// A connection that is made on first use, and made again when it breaks. Clones share it.
#[derive(Clone)]
pub struct Connection(Channel, Renewable, Replicas);

#[derive(Clone)]
struct Renewable {
    ca: watch::Sender<Vec<u8>>,
    header: watch::Sender<AsciiMetadataValue>,
}

/// Of several lines, as in a file whose token is being rotated, the first counts.
fn header(token: &str) -> Result<AsciiMetadataValue, ConnectError> {
    let token = token.trim().lines().next().unwrap_or_default().trim();
    let mut header: AsciiMetadataValue = format!("Bearer {token}").parse().map_err(|_| ConnectError::Token)?;
    header.set_sensitive(true);
    Ok(header)
}

impl Connection {
    /// Calls are spread over every address of `urls`, which is one URL or several with commas between. `ca` is PEM.
    /// Must be called inside a Tokio runtime.
    pub fn new(urls: &str, ca: &[u8], token: &str) -> Result<Self, ConnectError> {
        Self::over(urls, ca, token, |urls, ca| Ok(Replicas::find(urls, ca, Habit::Spreading)))
    }

    /// As [`Self::new`], for a pull agent, which is one of thousands. It stays with one address while that answers.
    pub fn of_agent(urls: &str, ca: &[u8], token: &str) -> Result<Self, ConnectError> {
        Self::over(urls, ca, token, |urls, ca| Ok(Replicas::find(urls, ca, Habit::Staying)))
    }

    /// As [`Self::of_agent`], but if `HTTPS_PROXY` and `NO_PROXY` give the first URL a proxy, to that URL through it.
    pub fn outward(urls: &str, ca: &[u8], token: &str) -> Result<Self, ConnectError> {
        Self::over(urls, ca, token, |urls, ca| {
            let Some(tunnel) = crate::proxy::tunnel_to(&urls[0])? else {
                return Ok(Replicas::find(urls, ca, Habit::Staying));
            };
            let dial = move |ca: &[u8]| {
                let endpoint = replicas::endpoint(urls[0].clone(), &urls[0], &replicas::trusting(ca), Habit::Staying)?;
                Ok(endpoint.connect_with_connector_lazy(tunnel.clone()))
            };
            Replicas::through(ca, dial).map_err(ConnectError::Tls)
        })
    }

    /// `way` gets at least one URL.
    fn over(
        urls: &str,
        ca: &[u8],
        token: &str,
        way: impl FnOnce(Vec<Uri>, watch::Receiver<Vec<u8>>) -> Result<Replicas, ConnectError>,
    ) -> Result<Self, ConnectError> {
        let tls = replicas::trusting(ca);
        let checked = |text: &str| {
            let url = text.trim().parse::<Uri>().ok().filter(|url| url.scheme_str() == Some("https"));
            let url = url.ok_or_else(|| ConnectError::Url(text.to_owned()))?;
            replicas::endpoint(url.clone(), &url, &tls, Habit::Spreading).map(|_| url).map_err(ConnectError::Tls)
        };
        let urls = urls.split(',').map(checked).collect::<Result<_, _>>()?;
        let renewable = Renewable { ca: watch::Sender::new(ca.to_vec()), header: watch::Sender::new(header(token)?) };
        let replicas = way(urls, renewable.ca.subscribe())?;
        Ok(Self(InterceptedService::new(replicas.clone(), Bearer(renewable.header.subscribe())), renewable, replicas))
    }

    /// Later calls, by any clone, use this CA and token. Those under way go on.
    pub fn renew(&self, ca: &[u8], token: &str) -> Result<(), ConnectError> {
        let header = header(token)?;
        self.trust(ca)?;
        self.1.header.send_replace(header);
        Ok(())
    }

    /// As [`Self::renew`], for the CA alone.
    pub fn trust(&self, ca: &[u8]) -> Result<(), ConnectError> {
        let any = Uri::from_static("https://localhost");
        replicas::endpoint(any.clone(), &any, &replicas::trusting(ca), Habit::Spreading).map_err(ConnectError::Tls)?;
        self.1.ca.send_if_modified(|old| std::mem::replace(old, ca.to_vec()) != ca);
        Ok(())
    }

    pub fn berth(&self) -> Client {
        BerthClient::new(self.0.clone()).max_decoding_message_size(MESSAGE_LIMIT)
    }

    pub fn operator(&self) -> OperatorClient<Channel> {
        OperatorClient::new(self.0.clone()).max_decoding_message_size(MESSAGE_LIMIT)
    }

    pub fn planner(&self) -> PlannerClient<Channel> {
        PlannerClient::new(self.0.clone()).max_decoding_message_size(MESSAGE_LIMIT)
    }

    pub fn foresight(&self) -> ForesightClient<Channel> {
        ForesightClient::new(self.0.clone()).max_decoding_message_size(MESSAGE_LIMIT)
    }

    pub fn access(&self) -> AccessControlClient<Channel> {
        AccessControlClient::new(self.0.clone())
    }

    pub fn sessions(&self) -> SessionsClient<Channel> {
        SessionsClient::new(self.0.clone())
    }

    pub fn sign_on(&self) -> SignOnClient<Channel> {
        SignOnClient::new(self.0.clone())
    }

    pub fn survey(&self) -> SurveyClient<Channel> {
        SurveyClient::new(self.0.clone()).max_decoding_message_size(MESSAGE_LIMIT)
    }

    /// The connection itself, for requests that are not calls. It adds no token.
    pub fn transport(&self) -> Replicas {
        self.2.clone()
    }

    pub fn pods(&self) -> PodsClient<Channel> {
        PodsClient::new(self.0.clone())
    }

    /// One for each replica.
    pub async fn switchboards(&self) -> Vec<Switchboard> {
        let client = |replica| SwitchboardClient::with_interceptor(replica, Bearer(self.1.header.subscribe()));
        self.2.clone().each().await.into_iter().map(client).collect()
    }

    pub fn agents(&self) -> AgentsClient<Channel> {
        AgentsClient::new(self.0.clone())
    }

    pub fn mirror(&self) -> MirrorClient<Channel> {
        MirrorClient::new(self.0.clone()).max_decoding_message_size(MESSAGE_LIMIT)
    }

    pub fn scheduler(&self) -> SchedulerClient<Channel> {
        SchedulerClient::new(self.0.clone()).max_decoding_message_size(MESSAGE_LIMIT)
    }

    pub fn aggregator(&self) -> StatusAggregatorClient<Channel> {
        StatusAggregatorClient::new(self.0.clone()).max_decoding_message_size(MESSAGE_LIMIT)
    }
}
