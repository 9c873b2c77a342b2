//! What can go wrong, and what a caller is told.

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("Postgres cannot be reached")]
    Down,
    #[error("Postgres: {0}")]
    Postgres(#[from] sqlx::Error),
    #[error("Postgres has just been restarted or restored")]
    NewEpoch,
    #[error("the lease has passed to another process")]
    Fenced,
    #[error("{0} in Postgres cannot be read")]
    Unreadable(String),
    #[error("the database was encrypted under another key than BERTH_CREDENTIALS_DIR holds: {0}")]
    KeyLacking(String),
}

impl Error {
    /// Whether the same call may succeed later.
    pub fn is_transient(&self) -> bool {
        // The SQLSTATE classes of bad data, broken constraints and bad statements.
        let permanent = |code: &str| ["22", "23", "42", "54"].iter().any(|class| code.starts_with(class));
        match self {
            Self::Postgres(sqlx::Error::Database(error)) => !error.code().is_some_and(|code| permanent(&code)),
            Self::Down | Self::NewEpoch | Self::Postgres(_) => true,
            Self::Fenced | Self::Unreadable(_) | Self::KeyLacking(_) => false,
        }
    }
}

impl From<Error> for tonic::Status {
    fn from(error: Error) -> Self {
        match error {
            Error::Fenced => Self::aborted(error.to_string()),
            _ if error.is_transient() => Self::unavailable(error.to_string()),
            _ => {
                tracing::error!(%error, "a call failed");
                Self::internal(error.to_string())
            }
        }
    }
}
