use std::fs;
use std::path::Path;
use std::time::Duration;

use nix::sys::signal::Signal;

use super::{eventually, state_of};
use crate::Process;
use crate::launch::Launch;
use crate::run_dir::RunDir;

fn sleeper() -> Launch {
    Launch::new("sleep").args(["600"]).stops_on(Signal::SIGTERM, Duration::from_secs(600))
}

fn recorded(pid_file: &Path) -> Option<u32> {
    fs::read_to_string(pid_file).ok()?.parse().ok()
}

#[tokio::test]
async fn a_process_that_dies_is_started_again_and_its_file_rewritten() {
    let dir = RunDir::open(None).await.unwrap();
    let process = Process::spawn(&dir, "sleeper", sleeper()).unwrap();
    let first = process.pid().unwrap();
    assert_eq!(recorded(&dir.pid_file("sleeper")), Some(first));

    process.crash();
    eventually("it has a new id", async || process.pid().is_some_and(|pid| pid != first)).await;
    assert_eq!(recorded(&dir.pid_file("sleeper")), process.pid());
    assert_eq!(process.crashes(), 1);
}

#[tokio::test]
async fn a_frozen_process_can_be_stopped_and_stays_down_until_started() {
    let dir = RunDir::open(None).await.unwrap();
    let process = Process::spawn(&dir, "sleeper", sleeper()).unwrap();
    let first = process.pid().unwrap();
    process.freeze();
    eventually("it is frozen", async || state_of(first) == Some('T')).await;

    process.stop().await;
    assert_eq!((state_of(first), process.pid(), recorded(&dir.pid_file("sleeper"))), (None, None, None));

    process.start().unwrap();
    assert!(state_of(process.pid().unwrap()).is_some());
    assert_eq!(process.crashes(), 0);
}

#[tokio::test]
async fn dropping_kills_a_process_that_ignores_the_request_and_removes_its_folder() {
    let dir = RunDir::open(None).await.unwrap();
    let root = dir.root().to_owned();
    let deaf = Launch::new("sh").args(["-c", "trap '' TERM; echo deaf; exec sleep 600"]);
    let process = Process::spawn(&dir, "deaf", deaf.stops_on(Signal::SIGTERM, Duration::from_millis(50))).unwrap();
    eventually("it ignores SIGTERM", async || process.log().unwrap().contains("deaf")).await;
    let pid = process.pid().unwrap();

    drop((dir, process));
    assert_eq!(state_of(pid), None);
    assert!(!root.exists());
}

#[tokio::test]
async fn a_crash_loop_is_reported_with_the_end_of_the_log() {
    let dir = RunDir::open(None).await.unwrap();
    let process = Process::spawn(&dir, "broken", Launch::new("sh").args(["-c", "echo bad flag; exit 3"])).unwrap();
    let error = process.until::<(), _>("serve", || async { anyhow::bail!("refused") }).await.unwrap_err().to_string();
    for part in ["broken did not serve", "exit status: 3", "bad flag"] {
        assert!(error.contains(part), "{error}");
    }
}

#[tokio::test]
async fn a_process_outlives_the_thread_that_started_it() {
    let dir = RunDir::open(None).await.unwrap();
    let waiter = Launch::new("sh").args(["-c", "until [ -e go ]; do sleep 0.05; done; echo alive; exec sleep 600"]);
    let start = || Process::spawn(&dir, "waiter", waiter.cwd(dir.root())).unwrap();
    let process = std::thread::scope(|scope| scope.spawn(start).join().unwrap());

    fs::write(dir.root().join("go"), "").unwrap();
    eventually("it answers", async || process.log().unwrap().contains("alive")).await;
    assert_eq!(process.crashes(), 0);
}

/// Runs a second copy of this test as the owner, and kills that.
#[tokio::test]
async fn nothing_outlives_an_owner_that_is_killed() {
    const OWN: &str = "SANDBOX_TEST_OWNS";
    if let Some(root) = std::env::var_os(OWN) {
        let dir = RunDir::open(Some(root.as_ref())).await.unwrap();
        let _process = Process::spawn(&dir, "sleeper", sleeper()).unwrap();
        return std::future::pending().await;
    }
    let root = tempfile::tempdir().unwrap();
    let owner = Launch::new(std::env::current_exe().unwrap()).args(["nothing_outlives_an_owner_that_is_killed"]);
    let mut owner = owner.env(OWN, root.path()).once().unwrap().stdout(std::process::Stdio::null()).spawn().unwrap();
    let pid_file = root.path().join("pids/sleeper");
    eventually("the owner has started its process", async || pid_file.exists()).await;
    let pid = recorded(&pid_file).unwrap();

    owner.kill().await.unwrap();
    eventually("the process has gone", async || state_of(pid).is_none()).await;
    let _next_run = RunDir::open(Some(root.path())).await.unwrap();
    assert!(!pid_file.exists(), "the next run clears the stale id");
}
