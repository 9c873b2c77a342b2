//! When each cluster was last reported on, and in what order.

use std::{
    collections::{BTreeMap, HashSet},
    time::Duration,
};

use crate::{Fences, LeaseKind, Result, Store, Transaction};

/// The place of a report among those of its cluster.
#[derive(Clone, Copy, Debug)]
pub struct Receipt {
    pub fence: i64,
    pub sequence: i64,
}

impl Transaction {
    /// The clusters whose report is under the current lease and newer than the last. The others must be dropped.
    pub async fn receive(&mut self, reports: &BTreeMap<String, Receipt>) -> Result<HashSet<String>> {
        let fences: Fences = reports.iter().map(|(cluster, receipt)| (cluster.clone(), receipt.fence)).collect();
        let held = self.still_held(LeaseKind::Cluster, &fences).await?;
        let current = reports.iter().filter(|(cluster, _)| held.contains(*cluster));
        let (clusters, fences, sequences): (Vec<_>, Vec<_>, Vec<_>) =
            current.map(|(cluster, receipt)| (cluster.as_str(), receipt.fence, receipt.sequence)).collect();
        let newer = sqlx::query_scalar(
            "INSERT INTO reports SELECT *, clock_timestamp() FROM unnest($1::text[], $2::bigint[], $3::bigint[]) \
             ON CONFLICT (cluster) DO UPDATE SET fence = excluded.fence, sequence = excluded.sequence, heard = excluded.heard \
             WHERE (excluded.fence, excluded.sequence) > (reports.fence, reports.sequence) RETURNING cluster",
        );
        Ok(newer.bind(clusters).bind(fences).bind(sequences).fetch_all(&mut *self.inner).await?.into_iter().collect())
    }
}

impl Store {
    /// The clusters that were last reported on at least `age` ago, by the database's clock.
    pub async fn unheard(&self, age: Duration) -> Result<Vec<String>> {
        let unheard = sqlx::query_scalar(
            "SELECT cluster FROM reports WHERE heard <= clock_timestamp() - make_interval(secs => $1)",
        );
        Ok(unheard.bind(age.as_secs_f64()).fetch_all(&mut *self.connection().await?).await?)
    }
}
