//! Pull mode: the service `Agents`, which gives a cluster's agent its token, and the relay of that agent's calls.

mod answers;
mod relay;
mod reports;

pub use answers::Answers;
use berth_model::{Act, ContentHash, Fault, ObjectKey, SmolStr};
use berth_proto::{
    refusal,
    v1::{self, agents_server::Agents},
};
use berth_service::{Access, Caller, Token, agent_token_name, join_token_name};
use berth_store::{
    Deed,
    feeds::{Credentials, Tokens},
};
use jiff::{SignedDuration, Timestamp};
pub use relay::{Relay, Upstreams, relayed};
use tonic::{Request, Response, Status};

use crate::{
    Api,
    access::tokens::{key_of_token, new_secret},
    credentials::require_same_member,
    public::{ADMIN, Answer},
};

pub const AGENT: &[Access] = &[Access::Agent];
const JOIN_WITHIN_SECONDS: u32 = 3600;
const LONGEST_UID: usize = 128;

#[tonic::async_trait]
impl Agents for Api {
    async fn invite(&self, request: Request<v1::InviteRequest>) -> Answer<v1::InviteResponse> {
        let caller = Caller::of(&request, ADMIN)?;
        let v1::InviteRequest { cluster, replace, lifetime_seconds } = request.into_inner();
        if berth_dialects::admit::check_name(&ObjectKey::of_cluster(&cluster)).is_err() {
            return Err(refusal(&[Fault::new("cluster", "must be a Cluster's name")]));
        }
        let lifetime = match lifetime_seconds {
            0 => JOIN_WITHIN_SECONDS,
            1..=JOIN_WITHIN_SECONDS => lifetime_seconds,
            _ => return Err(refusal(&[Fault::new("lifetime_seconds", "must be at most an hour")])),
        };
        let member = if replace { SmolStr::default() } else { self.member_named(&cluster.as_str().into()).await? };
        let join_token = new_secret()?;
        let (name, expires) =
            (join_token_name(&cluster), Timestamp::now() + SignedDuration::from_secs(lifetime.into()));
        let token = Token {
            expires: Some(expires),
            member,
            ..agent_token(&cluster, &caller, ContentHash::of_bytes(join_token.as_bytes()))
        };

        let mut writer = self.store.begin().await?.lock::<Tokens>().await?;
        let detail = if replace { "for any member" } else { "" };
        writer.audit(&caller.name, &[Deed { action: "Created", subject: Some(&key_of_token(&name)), detail }]).await?;
        writer.commit([(&name, Some(&token))]).await?;
        self.await_uptake(token.hash, true).await;
        Ok(Response::new(v1::InviteResponse { join_token, expires: format!("{expires:.0}") }))
    }

    async fn enroll(&self, request: Request<v1::EnrollRequest>) -> Answer<v1::EnrollResponse> {
        let caller = Caller::of(&request, AGENT)?;
        if !caller.is_joining() {
            return Err(Status::permission_denied(format!("the token {:?} is not a join token", caller.name)));
        }
        let hash = ContentHash::try_from(request.get_ref().token_hash.as_slice());
        let hash = hash.map_err(|_| refusal(&[Fault::new("token_hash", "must be 20 bytes")]))?;
        let member = SmolStr::from(&request.get_ref().member_uid);
        if member.len() > LONGEST_UID {
            return Err(refusal(&[Fault::new("member_uid", "is too long to be a UID")]));
        }
        let spent = || Status::unauthenticated("the join token has been used or replaced");
        let pushed = self.one::<Credentials>(&caller.subject).await?;
        let invitation = self.one::<Tokens>(&caller.name).await?.filter(|it| it.hash == caller.hash);
        require_same_member(&caller.subject, &invitation.ok_or_else(spent)?.member, &member)?;
        // Credentials outrank tokens, so this ends pushing. It comes first, since only an unspent token is tried again.
        if let Some(v1::Credentials { token: replaces_token, .. }) = pushed {
            let cluster = caller.subject.to_string();
            let removal = v1::SetCredentialsRequest { cluster, replaces_token, ..<_>::default() };
            self.store_credentials(&caller, removal).await?;
        }

        let mut writer = self.store.begin().await?.lock::<Tokens>().await?;
        let mut stored = writer.get(std::slice::from_ref(&caller.name)).await?;
        stored.extend(writer.holding(&hash.to_string()).await?);
        let is_stored = |hash| stored.iter().flat_map(|row| &row.value).any(|token| token.hash == hash);
        // The gate went by this replica's memory. Only the lock decides between two uses at once.
        if !is_stored(caller.hash) {
            return Err(spent());
        }
        if is_stored(hash) {
            return Err(refusal(&[Fault::new("token_hash", "must be that of a new token")]));
        }
        let name = agent_token_name(&caller.subject);
        let token = Token { member, ..agent_token(&caller.subject, &caller, hash) };
        writer
            .audit(&caller.name, &[Deed { action: "Created", subject: Some(&key_of_token(&name)), detail: "" }])
            .await?;
        writer.commit([(&caller.name, None), (&name, Some(&token))]).await?;
        self.await_uptake(hash, true).await;
        Ok(Response::new(v1::EnrollResponse {}))
    }
}

fn agent_token(cluster: &str, maker: &Caller, hash: ContentHash) -> Token {
    let created = Act { by: maker.name.clone(), at: Timestamp::now(), note: String::new() };
    Token { hash, subject: cluster.into(), created: Some(created), ..Token::new("", Access::Agent) }
}

impl Api {
    /// Revokes every token that names the cluster.
    pub(crate) async fn dismiss_agents(&self, caller: &Caller, cluster: &str) -> Result<(), Status> {
        let mut writer = self.store.begin().await?.lock::<Tokens>().await?;
        let stored = writer.all("").await?.into_iter().filter_map(|row| Some((row.key, row.value?)));
        let revoked: Vec<(SmolStr, Token)> = stored.filter(|(_, token)| token.cluster() == Some(cluster)).collect();
        for (name, _) in &revoked {
            let deed = Deed { action: "Revoked", subject: Some(&key_of_token(name)), detail: "" };
            writer.audit(&caller.name, &[deed]).await?;
        }
        writer.commit(revoked.iter().map(|(name, _)| (name, None)).collect::<Vec<_>>()).await?;
        for (_, token) in &revoked {
            self.await_uptake(token.hash, false).await;
        }
        Ok(())
    }
}
