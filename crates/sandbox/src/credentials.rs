//! The generated certificates, tokens and passwords of one server or one fleet.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

#[derive(Clone)]
pub(crate) struct Credentials {
    dir: PathBuf,
}

impl Credentials {
    /// Generates whatever `dir` lacks. The certificate covers `localhost` and `127.0.0.1`.
    pub fn ensure(dir: PathBuf) -> Result<Self> {
        generate(&dir)?;
        Ok(Self { dir })
    }

    pub fn dir(&self) -> &Path {
        &self.dir
    }

    pub fn path(&self, file: &str) -> PathBuf {
        self.dir.join(file)
    }

    pub fn read(&self, file: &str) -> Result<String> {
        let path = self.path(file);
        let text = std::fs::read_to_string(&path).with_context(|| format!("cannot read {}", path.display()))?;
        Ok(text.trim().to_owned())
    }
}

fn generate(dir: &Path) -> Result<()> {
    use crate::run_dir::{create_private_dir, write_private};
    if dir.join("ca.crt").exists() {
        return Ok(());
    }
    create_private_dir(dir)?;
    let mut ca = rcgen::CertificateParams::new([])?;
    ca.is_ca = rcgen::IsCa::Ca(rcgen::BasicConstraints::Unconstrained);
    ca.distinguished_name.push(rcgen::DnType::CommonName, "Berth CA");
    let ca = rcgen::CertifiedIssuer::self_signed(ca, rcgen::KeyPair::generate()?)?;
    let key = rcgen::KeyPair::generate()?;
    let leaf = rcgen::CertificateParams::new(["localhost".into(), "127.0.0.1".into()])?.signed_by(&key, &ca)?;
    write_private(&dir.join("tls.crt"), leaf.pem())?;
    write_private(&dir.join("tls.key"), key.serialize_pem())?;
    for file in ["admin.token", "postgres.password"] {
        write_private(&dir.join(file), format!("{:016x}{:016x}", getrandom::u64()?, getrandom::u64()?))?;
    }
    write_private(&dir.join("ca.crt"), ca.pem())
}
