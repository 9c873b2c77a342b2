//! Changing the encryption key while services run.
//!
//! Each process declares the keys that it has, and seals under the first that every live process has. A process that
//! has not declared them lately begins no transaction until it has, so none can seal under a key that was retired.

use std::{sync::Arc, time::Duration};

use berth_service::{Backoff, Context, credentials};
use itertools::Itertools;
use parking_lot::{Mutex, RwLock};
use tokio::time::Instant;

use crate::{Error, Result, Store, link::Link, seal::Key};

const DECLARED_FOR: Duration = Duration::from_secs(30);
/// Leaves a transaction the rest of that time.
const TRUSTED_FOR: Duration = Duration::from_secs(15);
const RENEW: Duration = Duration::from_secs(5);
/// Any number, as long as every process takes the same.
const LOCK: i64 = 0x6265_7274_686b_6579;

pub(crate) struct Keyring {
    holder: String,
    /// Those of the file in its order, then those that it has lost while they were in use.
    keys: RwLock<Vec<Arc<Key>>>,
    /// The file's, as last read. Its lock keeps declarations in order.
    listed: tokio::sync::Mutex<Vec<Arc<Key>>>,
    sealer: Mutex<Option<(Arc<Sealer>, Instant)>>,
    /// The earlier sealers that open transactions may still have.
    former: Mutex<Vec<Arc<Sealer>>>,
}

/// The right to seal under a key. The key counts as in use for as long as a transaction has this.
pub(crate) struct Sealer(pub Arc<Key>);

/// How a declaration found the other processes.
#[derive(Default)]
pub(crate) struct Declared {
    /// One key is in use, and it is this process's first.
    settled: bool,
    /// Every process has left the older keys, and it falls to this one to move the rows.
    reseals: bool,
}

impl Keyring {
    pub fn new(context: &Context) -> anyhow::Result<Self> {
        let listed = Key::all_in(&context.credential(credentials::ENCRYPTION_KEY)?)?;
        let (holder, sealer, former) = (context.holder.name.clone(), Mutex::default(), Mutex::default());
        Ok(Self { holder, keys: RwLock::new(listed.clone()), listed: listed.into(), sealer, former })
    }

    pub fn open(&self, row: &[u8], sealed: &[u8]) -> Option<Vec<u8>> {
        self.keys.read().iter().find_map(|key| key.open(row, sealed))
    }

    fn trusted_sealer(&self) -> Option<Arc<Sealer>> {
        let sealer = self.sealer.lock().clone();
        sealer.filter(|(_, declared)| declared.elapsed() < TRUSTED_FOR).map(|(sealer, _)| sealer)
    }

    async fn declare(&self, mut tx: Box<Link>) -> Result<Declared> {
        let (listed, began) = (self.listed.lock().await, Instant::now());
        tx.begin().await?;
        sqlx::query("SELECT pg_advisory_xact_lock($1)").bind(LOCK).execute(&mut *tx).await?;
        let used: Vec<String> = sqlx::query_scalar("SELECT id FROM encryption_keys").fetch_all(&mut *tx).await?;
        let others: Vec<(String, Vec<String>, Vec<String>)> = sqlx::query_as(
            "WITH lapsed AS (DELETE FROM key_holders WHERE expires <= now()) \
             SELECT name, keys, sealing FROM key_holders WHERE name <> $1 AND expires > now()",
        )
        .bind(&self.holder)
        .fetch_all(&mut *tx)
        .await?;

        let needed = self.keys.read().iter().filter(|key| used.contains(&key.id)).cloned().collect_vec();
        let keys = listed.iter().cloned().chain(needed).unique_by(|key| key.id.clone()).collect_vec();
        if let Some(id) = used.iter().find(|id| !keys.iter().any(|key| key.id == **id)) {
            return Err(Error::KeyLacking(id.clone()));
        }
        let shared = keys.iter().find(|key| others.iter().all(|(_, theirs, _)| theirs.contains(&key.id)));
        let chosen = shared.or_else(|| keys.iter().find(|key| used.contains(&key.id))).unwrap_or(&keys[0]).clone();
        self.former.lock().retain(|sealer| Arc::strong_count(sealer) > 1);
        let current = self.sealer.lock().clone().map(|(sealer, _)| sealer);
        let sealing = self.former.lock().iter().chain(&current).map(|sealer| sealer.0.id.clone()).collect_vec();
        let sealing = sealing.into_iter().chain([chosen.id.clone()]).unique().collect_vec();
        sqlx::query(
            "WITH used AS (INSERT INTO encryption_keys SELECT unnest($3::text[]) ON CONFLICT DO NOTHING) \
             INSERT INTO key_holders VALUES ($1, $2, $3, clock_timestamp() + make_interval(secs => $4)) \
             ON CONFLICT (name) DO UPDATE SET keys = $2, sealing = $3, expires = excluded.expires",
        )
        .bind(&self.holder)
        .bind(keys.iter().map(|key| key.id.clone()).collect_vec())
        .bind(&sealing)
        .bind(DECLARED_FOR.as_secs_f64())
        .execute(&mut *tx)
        .await?;
        let has_older = used.iter().any(|id| *id != chosen.id);
        let agreed = others.iter().all(|(name, _, theirs)| *theirs == sealing && *name > self.holder);
        let found = Declared {
            settled: !has_older && chosen.id == keys[0].id,
            reseals: has_older && sealing.len() == 1 && agreed,
        };
        // Others may seal under a key as soon as it is declared, so it must open values before that.
        *self.keys.write() = keys;
        tx.commit().await?;

        let sealer = match current {
            Some(current) if current.0.id == chosen.id => current,
            former => {
                tracing::info!(key = chosen.id, "sealing under this encryption key");
                self.former.lock().extend(former);
                Arc::new(Sealer(chosen))
            }
        };
        *self.sealer.lock() = Some((sealer, began));
        Ok(found)
    }
}

impl Store {
    pub(crate) async fn sealer(&self) -> Result<Arc<Sealer>> {
        loop {
            if let Some(sealer) = self.keyring.trusted_sealer() {
                return Ok(sealer);
            }
            self.keyring.declare(self.connection().await?).await?;
        }
    }

    /// Fails if the database needs a key that this process lacks.
    pub(crate) async fn check_keys(&self) -> Result<()> {
        let mut backoff = Backoff::new();
        loop {
            match self.sealer().await {
                Err(error) if error.is_transient() => tracing::warn!(%error, "waiting for Postgres"),
                outcome => return outcome.map(drop),
            }
            backoff.wait().await;
        }
    }

    /// Follows the key file, and takes part in moving to a new key, for ever.
    pub(crate) async fn keep_keys(self, context: Context) {
        let mut file = context.follow_credentials([credentials::ENCRYPTION_KEY]);
        let mut resealing = tokio::task::JoinSet::new();
        loop {
            let declared = async { self.keyring.declare(self.connection().await?).await }.await;
            let declared = declared.unwrap_or_else(|error| {
                if !error.is_transient() {
                    tracing::error!(%error, "the encryption keys cannot be used");
                }
                Declared::default()
            });
            while let Some(outcome) = resealing.try_join_next() {
                if let Ok(Err(error)) = outcome {
                    tracing::warn!(%error, "not every row was sealed under the new key");
                }
            }
            if declared.reseals && resealing.is_empty() {
                resealing.spawn(self.clone().reseal());
            }
            let pause = if declared.settled { RENEW } else { Duration::from_secs(1) };
            if let Ok([text]) = tokio::time::timeout(pause, file.changed()).await {
                match Key::all_in(&text) {
                    Ok(keys) => *self.keyring.listed.lock().await = keys,
                    Err(error) => tracing::error!(%error, "the earlier encryption keys stay in use"),
                }
            }
        }
    }
}
