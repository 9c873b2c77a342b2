//! Who a call is from.

use std::collections::HashMap;

use berth_model::{ContentHash, SmolStr};
use serde::{Deserialize, Serialize};
use tokio::sync::watch;
use tonic::{Request, Status, service::Interceptor};

/// A token's role.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Access {
    Admin,
    Service,
}

/// A token as it is stored. Tokens are long and random, so a fast hash is enough.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Token {
    pub hash: ContentHash,
    pub role: Access,
}

impl Token {
    pub fn new(secret: &str, role: Access) -> Self {
        Self { hash: ContentHash::of_bytes(secret.as_bytes()), role }
    }
}

#[derive(Clone, Debug)]
pub struct Caller {
    /// The name of its token.
    pub name: SmolStr,
    pub role: Access,
}

impl Caller {
    /// The caller of a request that has passed a [`Gate`], if it has one of `roles`.
    pub fn of<T>(request: &Request<T>, roles: &[Access]) -> Result<Self, Status> {
        request.extensions().get::<Self>().cloned().ok_or_else(no_token)?.among(roles)
    }

    fn among(self, roles: &[Access]) -> Result<Self, Status> {
        if !roles.contains(&self.role) {
            return Err(Status::permission_denied(format!("the token {:?} may not make this call", self.name)));
        }
        Ok(self)
    }
}

fn no_token() -> Status {
    Status::unauthenticated("the call needs the metadata `authorization: Bearer TOKEN`, with a valid token")
}

/// The valid tokens, held in memory so that a call is refused before its body is read.
#[derive(Clone, Default)]
pub struct Tokens(watch::Sender<HashMap<ContentHash, Caller>>);

impl Tokens {
    pub fn replace<'a>(&self, tokens: impl IntoIterator<Item = (&'a SmolStr, &'a Token)>) {
        let caller = |(name, token): (&SmolStr, &Token)| (token.hash, Caller { name: name.clone(), role: token.role });
        self.0.send_replace(tokens.into_iter().map(caller).collect());
    }

    pub async fn loaded(&self) {
        let _ = self.0.subscribe().wait_for(|tokens| !tokens.is_empty()).await;
    }

    pub fn gate(&self, roles: &'static [Access]) -> Gate {
        Gate { tokens: self.clone(), roles }
    }
}

/// Lets through calls whose token has one of some roles.
#[derive(Clone)]
pub struct Gate {
    tokens: Tokens,
    roles: &'static [Access],
}

impl Interceptor for Gate {
    fn call(&mut self, mut request: Request<()>) -> Result<Request<()>, Status> {
        let header = request.metadata().get("authorization").and_then(|value| value.to_str().ok());
        let (_, secret) = header
            .and_then(|header| header.split_once(' '))
            .filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer"))
            .ok_or_else(no_token)?;
        let tokens = self.tokens.0.borrow();
        if tokens.is_empty() {
            return Err(Status::unavailable("tokens have not been read from Postgres yet"));
        }
        let caller = tokens.get(&ContentHash::of_bytes(secret.trim().as_bytes())).ok_or_else(no_token)?;
        request.extensions_mut().insert(caller.clone().among(self.roles)?);
        Ok(request)
    }
}
