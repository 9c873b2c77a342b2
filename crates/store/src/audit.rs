//! The record of who did what.

use std::time::Duration;

use berth_model::ObjectKey;
use jiff::Timestamp;

use crate::{Feed, Result, Store, Writer};

/// How many entries one read looks at, and one deletion drops.
const SPAN: i64 = 20_000;

/// One thing that is done to an object, or with no subject to the fleet.
pub struct Deed<'a> {
    pub action: &'static str,
    pub subject: Option<&'a ObjectKey>,
    pub detail: &'a str,
}

pub struct AuditEntry {
    pub at: Timestamp,
    pub by: String,
    pub action: String,
    pub subject: Option<ObjectKey>,
    pub detail: String,
}

/// Every part that is set must hold.
pub struct AuditFilter<'a> {
    pub by: Option<&'a str>,
    pub subject: Option<ObjectKey>,
    pub namespace: Option<&'a str>,
    pub since: Option<Timestamp>,
}

impl<F: Feed> Writer<F> {
    /// Records deeds, which commit with this transaction or not at all.
    pub async fn audit(&mut self, by: &str, deeds: &[Deed<'_>]) -> Result<()> {
        if deeds.is_empty() {
            return Ok(());
        }
        let sql = "INSERT INTO audit (at, actor, action, subject, detail) \
                   SELECT $1, $2, * FROM unnest($3::text[], $4::text[], $5::text[])";
        let query = sqlx::query(sql)
            .bind(self.revision)
            .bind(by)
            .bind(Vec::from_iter(deeds.iter().map(|deed| deed.action)))
            .bind(Vec::from_iter(deeds.iter().map(|deed| deed.subject.map(ObjectKey::encode).unwrap_or_default())))
            // Postgres takes no NUL in text.
            .bind(Vec::from_iter(deeds.iter().map(|deed| deed.detail.replace('\0', "\u{fffd}"))));
        query.execute(self.connection()).await?;
        Ok(())
    }
}

impl Store {
    /// Up to `limit` entries older than the place `before`, newest first, and the place to go on from.
    pub async fn audit(
        &self,
        filter: &AuditFilter<'_>,
        before: i64,
        limit: usize,
    ) -> Result<(Vec<AuditEntry>, Option<i64>)> {
        let (mut connection, since) = (self.connection().await?, filter.since.map_or(0, Timestamp::as_microsecond));
        let span =
            "SELECT min(id), count(*), max(at) FROM (SELECT * FROM audit WHERE id < $1 ORDER BY id DESC LIMIT $2) s";
        let (oldest, count, latest): (Option<i64>, i64, Option<i64>) =
            sqlx::query_as(span).bind(before).bind(SPAN).fetch_one(&mut *connection).await?;
        let sql = "SELECT id, at, actor, action, subject, detail FROM audit WHERE id < $1 AND id >= $2 AND at >= $3 \
                   AND coalesce(actor = $4, true) AND coalesce(subject = $5, true) \
                   AND coalesce(split_part(subject, '/', 3) = $6, true) ORDER BY id DESC LIMIT $7";
        let rows: Vec<(i64, i64, String, String, String, String)> = sqlx::query_as(sql)
            .bind(before)
            .bind(oldest)
            .bind(since)
            .bind(filter.by)
            .bind(filter.subject.as_ref().map(ObjectKey::encode))
            .bind(filter.namespace)
            .bind(i64::try_from(limit).unwrap_or(SPAN))
            .fetch_all(&mut *connection)
            .await?;
        let next = match rows.last() {
            Some((id, ..)) if rows.len() == limit => Some(*id),
            _ => oldest.filter(|_| count == SPAN && latest >= Some(since)),
        };
        let entries = rows.into_iter().map(|(_, at, by, action, subject, detail)| {
            let at = Timestamp::from_microsecond(at).unwrap_or_default();
            AuditEntry { at, by, action, subject: subject.parse().ok(), detail }
        });
        Ok((entries.collect(), next))
    }

    /// Drops the entries that are older than `age`.
    pub async fn trim_audit(&self, age: Duration) -> Result<()> {
        let sql = "DELETE FROM audit WHERE id IN (SELECT id FROM audit ORDER BY id LIMIT $1) \
                   AND at < (extract(epoch FROM clock_timestamp()) * 1e6)::bigint - $2";
        let micros = i64::try_from(age.as_micros()).unwrap_or(i64::MAX);
        loop {
            let dropped = sqlx::query(sql).bind(SPAN).bind(micros).execute(&mut *self.connection().await?).await?;
            if dropped.rows_affected() == 0 {
                return Ok(());
            }
        }
    }
}
