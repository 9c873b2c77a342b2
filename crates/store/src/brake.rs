//! What has been drawn on the deletion brake's fleet-wide budget.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::{Error, Result, Store, Transaction};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Drawn {
    /// The fleet's `brake_reset` that this counts from.
    pub reset: Option<Timestamp>,
    /// When each batch drew, and how much.
    pub draws: Vec<(Timestamp, u32)>,
    /// When a batch would have overdrawn.
    pub engaged: Option<Timestamp>,
}

impl Drawn {
    /// What is left of it after the fleet's latest reset.
    pub fn after(self, reset: Option<Timestamp>) -> Self {
        if self.reset < reset { Self { reset, ..Self::default() } } else { self }
    }

    fn decode(stored: &[u8]) -> Result<Self> {
        serde_json::from_slice(stored).map_err(|_| Error::Unreadable("the brake".into()))
    }
}

impl Store {
    pub async fn drawn(&self) -> Result<Drawn> {
        let stored = sqlx::query_scalar::<_, Vec<u8>>("SELECT drawn FROM brake WHERE one");
        Drawn::decode(&stored.fetch_one(&mut *self.connection().await?).await?)
    }
}

impl Transaction {
    /// As [`Store::drawn`], but nobody else can draw before this transaction ends.
    pub async fn lock_brake(&mut self) -> Result<Drawn> {
        let stored = sqlx::query_scalar::<_, Vec<u8>>("SELECT drawn FROM brake WHERE one FOR UPDATE");
        Drawn::decode(&stored.fetch_one(&mut *self.inner).await?)
    }

    pub async fn set_drawn(&mut self, drawn: &Drawn) -> Result<()> {
        let json = serde_json::to_vec(drawn).expect("stored types have string keys");
        Ok(sqlx::query("UPDATE brake SET drawn = $1 WHERE one").bind(json).execute(&mut *self.inner).await.map(drop)?)
    }
}
