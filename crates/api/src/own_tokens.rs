//! Storing the hashes of the installation's own tokens, which is how the other services learn them.

use std::collections::BTreeMap;

use berth_model::SmolStr;
use berth_service::{
    Access, Backoff, Token,
    credentials::{ADMIN_TOKEN, SERVICE_TOKEN, lines},
};
use berth_store::{Result, feeds::Tokens};
use itertools::Itertools;

use crate::Api;

pub const FILES: [&str; 2] = [ADMIN_TOKEN, SERVICE_TOKEN];

/// A file has a second line while its token is being rotated. No other token's name can have a dot.
fn named([admin, service]: &[String; 2]) -> BTreeMap<SmolStr, Token> {
    let mut tokens = BTreeMap::new();
    for (name, role, file) in [("admin", Access::Admin, admin), ("service", Access::Service, service)] {
        for (index, secret) in lines(file).enumerate() {
            let name = if index == 0 { name.into() } else { format!("{name}.{}", index + 1).into() };
            tokens.insert(name, Token::new(secret, role));
        }
    }
    tokens
}

impl Api {
    /// Stores them at once, when the files change, and when a restore may have brought older ones back.
    pub(crate) async fn keep_own_tokens(self, stored: tokio::sync::oneshot::Sender<()>) {
        let (mut files, mut stored) = (self.context.follow_credentials(FILES), Some(stored));
        let mut texts = files.changed().await;
        loop {
            let (new_epoch, mut backoff) = (self.store.next_epoch(), Backoff::new());
            while let Err(error) = self.store_own_tokens(&named(&texts)).await {
                tracing::warn!(%error, "tokens were not stored");
                backoff.wait().await;
            }
            if let Some(stored) = stored.take() {
                let _ = stored.send(());
            }
            tokio::select! {
                changed = files.changed() => texts = changed,
                () = new_epoch => {}
            }
        }
    }

    async fn store_own_tokens(&self, own: &BTreeMap<SmolStr, Token>) -> Result<()> {
        let mut writer = self.store.begin().await?.lock::<Tokens>().await?;
        let mut spare = writer.all("admin.").await?;
        spare.extend(writer.all("service.").await?);
        let retired = spare.iter().filter(|row| !own.contains_key(&row.key)).map(|row| (&row.key, None));
        let rows = own.iter().map(|(name, token)| (name, Some(token))).chain(retired).collect_vec();
        writer.commit(rows).await.map(drop)
    }
}
