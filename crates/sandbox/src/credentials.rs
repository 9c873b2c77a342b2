//! The generated certificates, tokens and passwords of one server or one fleet.

use std::path::{Path, PathBuf};

use anyhow::Result;

#[derive(Clone)]
pub(crate) struct Credentials {
    dir: PathBuf,
}

impl Credentials {
    /// Generates whatever `dir` lacks. The certificate covers `localhost` and `127.0.0.1`.
    pub fn ensure(dir: PathBuf) -> Result<Self> {
        Self::ensure_for(dir, &[])
    }

    /// The same, with a certificate that covers `hosts` too.
    pub fn ensure_for(dir: PathBuf, hosts: &[String]) -> Result<Self> {
        berth_service::credentials::generate(&dir, hosts)?;
        Ok(Self { dir })
    }

    pub fn dir(&self) -> &Path {
        &self.dir
    }

    pub fn path(&self, file: &str) -> PathBuf {
        self.dir.join(file)
    }

    pub fn read(&self, file: &str) -> Result<String> {
        berth_service::credentials::read(&self.dir, file)
    }
}
