//! Moving sealed rows to the current key.

use sqlx::Row;

use crate::{Error, Result, Store};

/// Where sealed values are. A row's name is what its value is bound to.
struct Sealed {
    /// Given a key's id and a row's name: the names and values of the next few rows under other keys.
    next: &'static str,
    /// Given a row's name, its value and a new one. What a writer has put there meanwhile stays.
    swap: &'static str,
}

const SEALED: [Sealed; 2] = [
    Sealed {
        next: "SELECT hash, body FROM contents WHERE sealed AND hash > $2 \
               AND substr(body, 1, length($1::bytea)) <> $1 ORDER BY hash LIMIT 16",
        swap: "UPDATE contents SET body = $3 WHERE hash = $1 AND body = $2",
    },
    Sealed {
        next: "SELECT convert_to(key, 'UTF8'), value FROM credentials WHERE key > convert_from($2, 'UTF8') \
               AND substr(value, 1, length($1::bytea)) <> $1 ORDER BY key LIMIT 16",
        swap: "UPDATE credentials SET value = $3 WHERE key = convert_from($1, 'UTF8') AND value = $2",
    },
];

impl Store {
    /// To be called once no process seals under another key. Ends by striking the other keys off.
    pub(crate) async fn reseal(self) -> Result<()> {
        let sealer = self.sealer().await?;
        let key = &sealer.0;
        for table in SEALED {
            let mut after = Vec::new();
            loop {
                let mut connection = self.connection().await?;
                let rows = sqlx::query(table.next).bind(key.id.as_bytes()).bind(&after);
                let rows = rows.fetch_all(&mut *connection).await?;
                for row in &rows {
                    let (name, old): (&[u8], &[u8]) = (row.try_get(0)?, row.try_get(1)?);
                    let unreadable = || Error::Unreadable(format!("the sealed row {}", hex::encode(name)));
                    let new = key.close(name, &self.keyring.open(name, old).ok_or_else(unreadable)?);
                    sqlx::query(table.swap).bind(name).bind(old).bind(new).execute(&mut *connection).await?;
                    after = name.to_vec();
                }
                if rows.is_empty() {
                    break;
                }
            }
        }
        // One statement sees one moment, so this holds even if a restore or another rotation came in between.
        let unused = sqlx::query_scalar::<_, String>(
            "DELETE FROM encryption_keys k WHERE id <> $1 \
             AND NOT EXISTS (SELECT FROM key_holders WHERE id = ANY(sealing) AND expires > now()) \
             AND NOT EXISTS (SELECT FROM contents WHERE sealed AND substr(body, 1, length(id)) = convert_to(id, 'UTF8')) \
             AND NOT EXISTS (SELECT FROM credentials WHERE substr(value, 1, length(id)) = convert_to(id, 'UTF8')) \
             RETURNING id",
        );
        for id in unused.bind(&key.id).fetch_all(&mut *self.connection().await?).await? {
            tracing::info!(key = id, "the database no longer needs this encryption key");
        }
        Ok(())
    }
}
