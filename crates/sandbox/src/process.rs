//! A supervised process: started again when it dies, and ended when its last handle is dropped.

use std::fs::{self, File};
use std::io::{Read, Seek, SeekFrom};
use std::path::PathBuf;
use std::process::Child;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use parking_lot::{Condvar, Mutex, MutexGuard};

use crate::launch::Launch;
use crate::run_dir::RunDir;

const FIRST_RETRY: Duration = Duration::from_millis(100);
const LAST_RETRY: Duration = Duration::from_secs(5);
/// A process that lived this long was not in a crash loop.
const STABLE_AFTER: Duration = Duration::from_secs(10);
/// Generous, because a busy machine starts many API servers at once; a crash loop is reported much sooner.
const START_TIMEOUT: Duration = Duration::from_secs(300);
const CRASH_LOOP: u32 = 5;
const LOG_LIMIT: u64 = 32 << 20;

/// A handle on a supervised process.
#[derive(Clone)]
pub struct Process(Arc<Owner>);

/// Separate from `Shared` so that the supervising thread does not keep the process alive.
struct Owner {
    shared: Arc<Shared>,
    dir: Arc<RunDir>,
}

struct Shared {
    name: String,
    log: PathBuf,
    state: Mutex<State>,
    changed: Condvar,
}

struct State {
    launch: Launch,
    wanted: bool,
    supervised: bool,
    pid: Option<Pid>,
    crashes: u32,
    last_crash: String,
}

impl Process {
    pub(crate) fn spawn(dir: &Arc<RunDir>, name: &str, launch: Launch) -> Result<Self> {
        let state =
            State { launch, wanted: false, supervised: false, pid: None, crashes: 0, last_crash: String::new() };
        let shared = Shared { name: name.into(), log: dir.log(name), state: state.into(), changed: Condvar::new() };
        let process = Self(Arc::new(Owner { shared: Arc::new(shared), dir: dir.clone() }));
        process.start()?;
        Ok(process)
    }

    pub fn name(&self) -> &str {
        &self.0.shared.name
    }

    /// The current id, unless the process is stopped or about to be started again.
    pub fn pid(&self) -> Option<u32> {
        self.0.shared.state.lock().pid.map(|pid| pid.as_raw().unsigned_abs())
    }

    /// How often the process has ended without being asked to.
    pub fn crashes(&self) -> u32 {
        self.0.shared.state.lock().crashes
    }

    /// All that the process has printed, over all its lives.
    pub fn log(&self) -> Result<String> {
        let path = &self.0.shared.log;
        let bytes = fs::read(path).with_context(|| format!("cannot read {}", path.display()))?;
        Ok(String::from_utf8_lossy(&bytes).into_owned())
    }

    /// Starts the process if it is stopped, without waiting until it serves.
    pub fn start(&self) -> Result<()> {
        let shared = &self.0.shared;
        let mut state = shared.state.lock();
        state.wanted = true;
        if !state.supervised {
            let (supervisor, dir) = (shared.clone(), self.0.dir.clone());
            // A thread of its own, because the kernel ends the child when the thread that spawned it ends.
            std::thread::Builder::new().name(shared.name.clone()).spawn(move || supervisor.supervise(dir))?;
            state.supervised = true;
            shared.changed.wait(&mut state);
        }
        Ok(())
    }

    /// Ends the process cleanly. It stays down until `start`.
    pub async fn stop(&self) {
        self.0.shared.ask_to_stop();
        self.stopped().await;
    }

    /// Ends the process with SIGKILL. It stays down until `start`.
    pub async fn kill(&self) {
        {
            let mut state = self.0.shared.state.lock();
            state.wanted = false;
            state.signal_family(Signal::SIGKILL);
            self.0.shared.changed.notify_all();
        }
        self.stopped().await;
    }

    pub async fn restart(&self) -> Result<()> {
        self.stop().await;
        self.start()
    }

    /// Sends SIGKILL and leaves it to the supervisor to start the process again.
    pub fn crash(&self) {
        self.0.shared.state.lock().signal_family(Signal::SIGKILL);
    }

    /// Sends SIGSTOP: the process keeps its connections and answers nothing.
    pub fn freeze(&self) {
        self.0.shared.state.lock().signal_family(Signal::SIGSTOP);
    }

    /// Sends SIGCONT.
    pub fn thaw(&self) {
        self.0.shared.state.lock().signal_family(Signal::SIGCONT);
    }

    /// Changes what the next start runs.
    pub(crate) fn set_launch(&self, launch: Launch) {
        self.0.shared.state.lock().launch = launch;
    }

    /// Stops several processes side by side, blocking until all have gone.
    pub(crate) fn stop_all<'a>(processes: impl IntoIterator<Item = &'a Self>) {
        let asked: Vec<_> = processes.into_iter().inspect(|process| process.0.shared.ask_to_stop()).collect();
        asked.iter().for_each(|process| process.0.shared.await_exit());
    }

    /// Repeats `check` until it passes. Fails with the end of the log if the process keeps dying or time runs out.
    pub(crate) async fn until<T, F>(&self, what: &str, mut check: impl FnMut() -> F) -> Result<T>
    where
        F: Future<Output = Result<T>>,
    {
        let (began, crashes) = (Instant::now(), self.crashes());
        loop {
            let error = match tokio::time::timeout(Duration::from_secs(30), check()).await {
                Ok(Ok(value)) => return Ok(value),
                Ok(Err(error)) => error,
                Err(elapsed) => elapsed.into(),
            };
            let cause = if self.crashes() >= crashes + CRASH_LOOP {
                format!("it keeps dying ({})", self.0.shared.state.lock().last_crash)
            } else if began.elapsed() > START_TIMEOUT {
                format!("{error:#}")
            } else {
                tokio::time::sleep((began.elapsed() / 20).clamp(FIRST_RETRY / 4, FIRST_RETRY * 5)).await;
                continue;
            };
            let tail = self.log_tail().unwrap_or_default();
            bail!("{} did not {what}: {cause}\n{} ends with:\n{tail}", self.name(), self.0.shared.log.display());
        }
    }

    fn log_tail(&self) -> std::io::Result<String> {
        let mut file = File::open(&self.0.shared.log)?;
        file.seek(SeekFrom::Start(file.metadata()?.len().saturating_sub(2000)))?;
        let mut tail = Vec::new();
        file.read_to_end(&mut tail)?;
        Ok(String::from_utf8_lossy(&tail).into_owned())
    }

    async fn stopped(&self) {
        let shared = self.0.shared.clone();
        // Fails only when the runtime is shutting down, and then the drop of the handle waits instead.
        let _ = tokio::task::spawn_blocking(move || shared.await_exit()).await;
    }
}

impl Drop for Owner {
    fn drop(&mut self) {
        self.shared.ask_to_stop();
        self.shared.await_exit();
    }
}

impl Shared {
    fn supervise(&self, dir: Arc<RunDir>) {
        let mut state = self.state.lock();
        let mut delay = FIRST_RETRY;
        while state.wanted {
            let began = Instant::now();
            let outcome = self.run_once(&dir, &mut state);
            if !state.wanted {
                break;
            }
            state.crashes += 1;
            state.last_crash = outcome.unwrap_or_else(|error| format!("{error:#}"));
            tracing::warn!(
                "{} ended ({}) and will be started again; see {}",
                self.name,
                state.last_crash,
                self.log.display()
            );
            self.changed.notify_all();
            if began.elapsed() > STABLE_AFTER {
                delay = FIRST_RETRY;
            }
            self.changed.wait_while_for(&mut state, |state| state.wanted, delay);
            delay = (delay * 2).min(LAST_RETRY);
        }
        let _ = fs::remove_file(dir.pid_file(&self.name));
        // Released before the owner is woken, so that the owner's drop is what unlocks and removes the folder.
        drop(dir);
        state.supervised = false;
        self.changed.notify_all();
    }

    /// Runs the process to its end, and says how it ended.
    fn run_once(&self, dir: &RunDir, state: &mut MutexGuard<State>) -> Result<String> {
        let mut child = self.spawn(&state.launch)?;
        state.pid = Some(Pid::from_raw(child.id().cast_signed()));
        if let Err(error) = dir.publish(&dir.pid_file(&self.name), child.id().to_string()) {
            tracing::warn!("{error:#}");
        }
        self.changed.notify_all();
        let status = MutexGuard::unlocked(state, || child.wait());
        state.pid = None;
        Ok(status?.to_string())
    }

    fn spawn(&self, launch: &Launch) -> Result<Child> {
        if self.log.metadata().is_ok_and(|log| log.len() > LOG_LIMIT) {
            fs::rename(&self.log, self.log.with_extension("log.old"))?;
        }
        launch.leftovers.iter().for_each(|file| drop(fs::remove_file(file)));
        let log = File::options().create(true).append(true).open(&self.log)?;
        let child = launch.command()?.stdout(log.try_clone()?).stderr(log).spawn();
        child.with_context(|| format!("cannot run {}", launch.program.display()))
    }

    fn ask_to_stop(&self) {
        let mut state = self.state.lock();
        if std::mem::take(&mut state.wanted)
            && let Some(pid) = state.pid
        {
            state.signal_family(Signal::SIGCONT);
            let _ = kill(pid, state.launch.stop_signal);
        }
        self.changed.notify_all();
    }

    fn await_exit(&self) {
        let mut state = self.state.lock();
        let stopping = |state: &mut State| state.supervised && !state.wanted;
        let grace = state.launch.grace;
        if self.changed.wait_while_for(&mut state, stopping, grace).timed_out() {
            state.signal_family(Signal::SIGKILL);
            self.changed.wait_while(&mut state, stopping);
        }
    }
}

impl State {
    /// Signals the process and its children. A process group would miss Postgres's, which each start a session.
    fn signal_family(&self, signal: Signal) {
        let Some(pid) = self.pid else { return };
        let children = fs::read_to_string(format!("/proc/{pid}/task/{pid}/children")).unwrap_or_default();
        let children = children.split_whitespace().filter_map(|child| child.parse().ok()).map(Pid::from_raw);
        for pid in std::iter::once(pid).chain(children) {
            let _ = kill(pid, signal);
        }
    }
}
