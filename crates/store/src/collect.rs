//! Dropping what nothing needs any more.

use std::{collections::HashSet, time::Duration};

use berth_model::{ContentHash, ObjectKey};
use sqlx::AssertSqlSafe;

use crate::{Result, Store};

const PAGE: i64 = 2000;

impl Store {
    /// Drops the tombstones of every feed that are older than `age`. A reader from before them gets a snapshot.
    pub async fn compact(&self, age: Duration) -> Result<()> {
        let feeds = sqlx::query_scalar::<_, String>("SELECT quote_ident(name) FROM feeds");
        let feeds = feeds.fetch_all(&mut *self.connection().await?).await?;
        for table in feeds {
            let sql = format!(
                "WITH gone AS (DELETE FROM {table} WHERE value IS NULL AND revision > $2 \
                     AND revision <= (extract(epoch FROM now()) * 1e6)::bigint - $3 RETURNING revision) \
                 UPDATE feeds SET horizon = greatest(horizon, (SELECT max(revision) FROM gone)) \
                 WHERE quote_ident(name) = $1"
            );
            let mut tx = self.transaction().await?;
            let lock = sqlx::query_scalar("SELECT horizon FROM feeds WHERE quote_ident(name) = $1 FOR UPDATE");
            let horizon: i64 = lock.bind(&table).fetch_one(&mut *tx).await?;
            let micros = i64::try_from(age.as_micros()).unwrap_or(i64::MAX);
            sqlx::query(AssertSqlSafe(sql)).bind(&table).bind(horizon).bind(micros).execute(&mut *tx).await?;
            tx.commit().await?;
        }
        Ok(())
    }

    /// Marks the contents that are not `needed`, and drops those of them that have been marked for `age`. Storing a
    /// content clears its mark, so a writer that `needed` came too early to see loses nothing. Says whether any is marked.
    pub async fn collect_contents(&self, needed: &HashSet<ContentHash>, age: Duration) -> Result<bool> {
        let (mut after, mut any_marked) = (Vec::new(), false);
        loop {
            let mut connection = self.connection().await?;
            let page = sqlx::query_as::<_, (Vec<u8>, bool)>(
                "SELECT hash, unused_since IS NOT NULL FROM contents WHERE hash > $1 ORDER BY hash LIMIT $2",
            );
            let page = page.bind(&after).bind(PAGE).fetch_all(&mut *connection).await?;
            let Some((last, _)) = page.last() else { return Ok(any_marked) };
            after = last.clone();
            let (mut unmark, mut mark, mut sweep) = (Vec::new(), Vec::new(), Vec::new());
            for (hash, marked) in page {
                let is_needed = ContentHash::try_from(hash.as_slice()).is_ok_and(|hash| needed.contains(&hash));
                match (is_needed, marked) {
                    (true, false) => continue,
                    (true, true) => unmark.push(hash),
                    (false, false) => mark.push(hash),
                    (false, true) => sweep.push(hash),
                }
                any_marked |= !is_needed;
            }
            // A locked row is one that a writer is storing.
            sqlx::query(
                "WITH unmarked AS (UPDATE contents SET unused_since = NULL WHERE hash IN \
                     (SELECT hash FROM contents WHERE hash = ANY($1) FOR UPDATE SKIP LOCKED)), \
                 marked AS (UPDATE contents SET unused_since = now() WHERE hash IN \
                     (SELECT hash FROM contents WHERE hash = ANY($2) FOR UPDATE SKIP LOCKED)) \
                 DELETE FROM contents WHERE hash IN (SELECT hash FROM contents WHERE hash = ANY($3) \
                     AND unused_since <= now() - make_interval(secs => $4) FOR UPDATE SKIP LOCKED)",
            )
            .bind(unmark)
            .bind(mark)
            .bind(sweep)
            .bind(age.as_secs_f64())
            .execute(&mut *connection)
            .await?;
        }
    }

    /// Drops the receipts of clusters that are not in the fleet and have not been reported on for `age`.
    pub async fn collect_reports(&self, age: Duration) -> Result<()> {
        let collect = sqlx::query(
            "DELETE FROM reports WHERE heard <= now() - make_interval(secs => $2) \
             AND NOT EXISTS (SELECT FROM intent WHERE key = ($1 || cluster) COLLATE \"C\" AND value IS NOT NULL)",
        );
        let collect = collect.bind(ObjectKey::of_cluster("").encode()).bind(age.as_secs_f64());
        Ok(collect.execute(&mut *self.connection().await?).await.map(drop)?)
    }

    /// The UIDs of the objects for which companions have been created.
    pub async fn companion_owners(&self) -> Result<HashSet<String>> {
        let owners = sqlx::query_scalar("SELECT DISTINCT owner FROM companions");
        Ok(owners.fetch_all(&mut *self.connection().await?).await?.into_iter().collect())
    }

    pub async fn forget_companions(&self, owners: HashSet<String>) -> Result<()> {
        let forget = sqlx::query("DELETE FROM companions WHERE owner = ANY($1)").bind(Vec::from_iter(owners));
        Ok(forget.execute(&mut *self.connection().await?).await.map(drop)?)
    }
}
