//! Manifests and renderings, stored once under their hash.

use std::collections::BTreeMap;

use berth_model::{Content, ContentHash};
use futures::TryStreamExt;
use sqlx::Row;

use crate::{Error, Result, Store, Transaction, link::Link};

/// Bounds the copies that one statement makes of its bodies.
const STATEMENT_BYTES: usize = 16 << 20;

impl Transaction {
    /// Stores each content that is new. One that is marked secret is encrypted. All of them stay locked against
    /// the collector until the transaction ends.
    pub async fn put_contents<'a>(&mut self, contents: impl IntoIterator<Item = (&'a Content, bool)>) -> Result<()> {
        // In the order of their hashes, so that two transactions cannot each wait for the other's row.
        let contents: BTreeMap<_, _> = contents.into_iter().map(|entry| (entry.0.hash(), entry)).collect();
        let mut contents = contents.into_iter().peekable();
        while contents.peek().is_some() {
            let (mut hashes, mut sealed, mut bodies, mut bytes) = (Vec::new(), Vec::new(), Vec::new(), 0);
            while let Some((hash, (content, secret))) = contents.next_if(|_| bytes < STATEMENT_BYTES) {
                bytes += content.json().len();
                hashes.push(hash.0);
                sealed.push(secret);
                bodies.push(if secret { self.sealer.0.close(&hash.0, content.json()) } else { content.json().into() });
            }
            sqlx::query(
                "INSERT INTO contents (hash, sealed, body) \
                 SELECT * FROM unnest($1::bytea[], $2::boolean[], $3::bytea[]) \
                 ON CONFLICT (hash) DO UPDATE SET unused_since = NULL WHERE contents.unused_since IS NOT NULL",
            )
            .bind(hashes)
            .bind(sealed)
            .bind(bodies)
            .execute(&mut *self.inner)
            .await?;
        }
        Ok(())
    }
}

impl Store {
    /// Those of the contents that exist, in any order.
    pub async fn contents(&self, hashes: &[ContentHash]) -> Result<Vec<Content>> {
        if hashes.is_empty() {
            return Ok(Vec::new());
        }
        self.read_contents(&mut *self.connection().await?, hashes).await
    }

    pub(crate) async fn read_contents(&self, connection: &mut Link, hashes: &[ContentHash]) -> Result<Vec<Content>> {
        let mut contents = Vec::with_capacity(hashes.len());
        let mut found = sqlx::query("SELECT hash, sealed, body FROM contents WHERE hash = ANY($1)")
            .bind(hashes.iter().map(|hash| hash.0).collect::<Vec<_>>())
            .fetch(connection);
        while let Some(row) = found.try_next().await? {
            let (hash, body): (&[u8], &[u8]) = (row.try_get(0)?, row.try_get(2)?);
            let content = match row.try_get(1)? {
                true => self.keyring.open(hash, body).map(Content::from_json),
                false => Some(Content::from_json(body)),
            };
            let whole = content.filter(|content| content.hash().0 == hash);
            contents.push(whole.ok_or_else(|| Error::Unreadable(format!("the content {}", hex::encode(hash))))?);
        }
        Ok(contents)
    }
}
