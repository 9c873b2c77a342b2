//! The folder that holds a sandbox's data, logs, process ids and port numbers.

use std::collections::BTreeMap;
use std::fs::{self, DirBuilder, File, TryLockError};
use std::io::Write;
use std::net::{Ipv4Addr, TcpListener, UdpSocket};
use std::ops::Range;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use parking_lot::Mutex;
use tempfile::{NamedTempFile, TempDir};

/// Below the kernel's range for outgoing connections, so that none takes the port of a server that is restarting.
const PORTS: Range<u16> = 20_000..32_000;

/// A run directory, held exclusively until every process started in it has gone.
pub(crate) struct RunDir {
    root: PathBuf,
    ports: Mutex<Ports>,
    temporary: Option<TempDir>,
    _lock: File,
}

struct Ports {
    assigned: BTreeMap<String, u16>,
    /// A UDP socket of the same number keeps other sandboxes off a TCP port while its server is down.
    claims: Vec<UdpSocket>,
}

impl RunDir {
    /// Opens `dir`, or a temporary folder that is removed on drop.
    pub async fn open(dir: Option<&Path>) -> Result<Arc<Self>> {
        let (root, temporary) = match dir {
            Some(dir) => (dir.to_owned(), None),
            None => {
                let temporary = TempDir::with_prefix("berth-")?;
                (temporary.path().to_owned(), Some(temporary))
            }
        };
        for folder in ["data", "logs", "pids"] {
            create_private_dir(&root.join(folder))?;
        }
        let root = root.canonicalize()?;
        let lock = lock(&root).await?;

        // Left by a run that was killed; the ids may be somebody else's by now.
        for entry in fs::read_dir(root.join("pids"))? {
            let path = entry?.path();
            if fs::read_to_string(&path).is_ok_and(|text| text.trim().parse::<u32>().is_ok()) {
                fs::remove_file(path)?;
            }
        }
        // The numbers are only a preference, so a damaged file costs nothing but new ones.
        let assigned = fs::read(root.join("data/ports.json")).ok().and_then(|json| serde_json::from_slice(&json).ok());
        let ports = Mutex::new(Ports { assigned: assigned.unwrap_or_default(), claims: Vec::new() });
        Ok(Arc::new(Self { root, ports, temporary, _lock: lock }))
    }

    /// Whether some sandbox is running in `dir`.
    pub fn in_use(dir: &Path) -> bool {
        File::open(lock_path(dir)).is_ok_and(|file| matches!(file.try_lock_shared(), Err(TryLockError::WouldBlock)))
    }

    pub fn root(&self) -> &Path {
        &self.root
    }

    /// A private folder for the state of `name`.
    pub fn data(&self, name: &str) -> Result<PathBuf> {
        let dir = self.root.join("data").join(name);
        create_private_dir(&dir)?;
        Ok(dir)
    }

    pub fn log(&self, name: &str) -> PathBuf {
        self.root.join("logs").join(format!("{name}.log"))
    }

    pub fn pid_file(&self, name: &str) -> PathBuf {
        self.root.join("pids").join(name)
    }

    /// Claims a loopback port: the one that `name` had last time, unless that is taken.
    pub fn port(&self, name: &str) -> Result<u16> {
        let mut ports = self.ports.lock();
        let first = PORTS.start + (getrandom::u32()? % PORTS.len() as u32) as u16;
        let unassigned = (first..PORTS.end)
            .chain(PORTS.start..first)
            .filter(|port| !ports.assigned.values().any(|assigned| assigned == port));
        let (port, claim) = (ports.assigned.get(name).copied().into_iter())
            .chain(unassigned)
            .find_map(|port| {
                let claim = UdpSocket::bind((Ipv4Addr::LOCALHOST, port)).ok()?;
                TcpListener::bind((Ipv4Addr::LOCALHOST, port)).ok()?;
                Some((port, claim))
            })
            .with_context(|| format!("no loopback port in {PORTS:?} is free for {name}"))?;
        ports.claims.push(claim);
        ports.assigned.insert(name.to_owned(), port);
        write_private(&self.root.join("data/ports.json"), serde_json::to_vec_pretty(&ports.assigned)?)?;
        Ok(port)
    }

    /// Replaces a file in one step. The draft is made elsewhere, because readers list `pids/` and trust every entry.
    pub fn publish(&self, path: &Path, content: impl AsRef<[u8]>) -> Result<()> {
        replace(&self.root.join("data"), path, content.as_ref())
    }
}

impl Drop for RunDir {
    fn drop(&mut self) {
        if std::thread::panicking()
            && let Some(temporary) = self.temporary.take()
        {
            let root = temporary.keep();
            let _ = fs::remove_dir_all(root.join("data"));
            eprintln!("the sandbox's logs are kept in {}", root.join("logs").display());
        }
    }
}

fn lock_path(root: &Path) -> PathBuf {
    root.join("data/lock")
}

async fn lock(root: &Path) -> Result<File> {
    let path = lock_path(root);
    let file = File::create(&path).with_context(|| format!("cannot create {}", path.display()))?;
    // A child that is between fork and exec holds on to a lock for a moment after its owner has let go.
    for _ in 0..20 {
        match file.try_lock() {
            Ok(()) => return Ok(file),
            Err(TryLockError::WouldBlock) => tokio::time::sleep(Duration::from_millis(50)).await,
            Err(TryLockError::Error(error)) => return Err(error).context(format!("cannot lock {}", path.display())),
        }
    }
    bail!("a fleet is already running in {}; stop it, or choose another folder with --dir", root.display())
}

pub(crate) fn create_private_dir(dir: &Path) -> Result<()> {
    DirBuilder::new()
        .recursive(true)
        .mode(0o700)
        .create(dir)
        .with_context(|| format!("cannot create {}", dir.display()))
}

/// Replaces a file in one step with one that only its owner can read.
pub(crate) fn write_private(path: &Path, content: impl AsRef<[u8]>) -> Result<()> {
    replace(path.parent().unwrap_or(Path::new(".")), path, content.as_ref())
}

fn replace(drafts: &Path, path: &Path, content: &[u8]) -> Result<()> {
    let write = || {
        let mut draft = NamedTempFile::new_in(drafts)?;
        draft.write_all(content)?;
        draft.persist(path)?;
        std::io::Result::Ok(())
    };
    write().with_context(|| format!("cannot write {}", path.display()))
}
