//! How a program is launched: its command line, its user, and the tie that ends it when this process ends.

use std::ffi::OsString;
use std::fs::File;
use std::io;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use nix::sys::signal::Signal;
use nix::unistd::{Pid, fchdir};

#[derive(Clone)]
pub(crate) struct Launch {
    pub program: PathBuf,
    pub args: Vec<OsString>,
    /// `None` removes an inherited variable.
    pub env: Vec<(OsString, Option<OsString>)>,
    pub cwd: Option<PathBuf>,
    /// Files that a killed run leaves behind, and that would keep the next from starting.
    pub leftovers: Vec<PathBuf>,
    /// The user and group id to run as, if not ours.
    pub user: Option<u32>,
    /// Asks for a clean exit, which may take `grace` before the process is killed.
    pub stop_signal: Signal,
    pub grace: Duration,
    /// Sent by the kernel if this process dies first.
    pub orphan_signal: Signal,
}

impl Launch {
    /// A program with no state to save, which is stopped by killing it.
    pub fn new(program: impl Into<PathBuf>) -> Self {
        Self {
            program: program.into(),
            args: Vec::new(),
            env: Vec::new(),
            cwd: None,
            leftovers: Vec::new(),
            user: None,
            stop_signal: Signal::SIGKILL,
            grace: Duration::ZERO,
            orphan_signal: Signal::SIGKILL,
        }
    }

    pub fn args(mut self, args: impl IntoIterator<Item: Into<OsString>>) -> Self {
        self.args.extend(args.into_iter().map(Into::into));
        self
    }

    /// Adds `--name=value`.
    pub fn flag(mut self, name: &str, value: impl Into<OsString>) -> Self {
        let mut flag = OsString::from(format!("--{name}="));
        flag.push(value.into());
        self.args.push(flag);
        self
    }

    pub fn env(mut self, name: impl Into<OsString>, value: impl Into<OsString>) -> Self {
        self.env.push((name.into(), Some(value.into())));
        self
    }

    /// Hides the inherited variables with this prefix, which the user set for some other installation.
    pub fn without_env(mut self, prefix: &str) -> Self {
        let inherited = std::env::vars_os().filter(|(name, _)| name.as_encoded_bytes().starts_with(prefix.as_bytes()));
        self.env.extend(inherited.map(|(name, _)| (name, None)));
        self
    }

    pub fn cwd(self, dir: impl Into<PathBuf>) -> Self {
        Self { cwd: Some(dir.into()), ..self }
    }

    pub fn stops_on(self, stop_signal: Signal, grace: Duration) -> Self {
        Self { stop_signal, grace, ..self }
    }

    /// The kernel ties the child to the *thread* that spawns this command, so that thread must outlive it.
    pub fn command(&self) -> io::Result<Command> {
        let mut command = Command::new(&self.program);
        // A process group of its own keeps Ctrl-C away, so that we choose the order of shutdown.
        command.args(&self.args).stdin(Stdio::null()).process_group(0);
        for (name, value) in &self.env {
            match value {
                Some(value) => command.env(name, value),
                None => command.env_remove(name),
            };
        }
        if let Some(id) = self.user {
            command.uid(id).gid(id);
        }
        // Entered by descriptor, because the child's user may be unable to walk the path.
        let cwd = self.cwd.as_ref().map(File::open).transpose()?;
        let (parent, signal) = (Pid::this(), self.orphan_signal);
        let prepare = move || {
            if let Some(cwd) = &cwd {
                fchdir(cwd)?;
            }
            die_with(parent, signal)
        };
        // SAFETY: between fork and exec, `prepare` makes only system calls: it neither allocates nor takes a lock.
        #[allow(unsafe_code)]
        unsafe {
            command.pre_exec(prepare)
        };
        Ok(command)
    }

    /// The command for a short run, which is killed if its future is dropped.
    pub fn once(&self) -> io::Result<tokio::process::Command> {
        let mut command = tokio::process::Command::from(self.command()?);
        command.kill_on_drop(true);
        Ok(command)
    }
}

#[cfg(target_os = "linux")]
fn die_with(parent: Pid, signal: Signal) -> io::Result<()> {
    nix::sys::prctl::set_pdeathsig(signal)?;
    // The parent may have died before the tie was made.
    if Pid::parent() == parent { Ok(()) } else { Err(nix::errno::Errno::ESRCH.into()) }
}

#[cfg(not(target_os = "linux"))]
fn die_with(_: Pid, _: Signal) -> io::Result<()> {
    Ok(())
}

/// Runs a command to its end and returns what it printed, or an error with what it complained of.
pub(crate) async fn output(command: &mut tokio::process::Command) -> Result<String> {
    let program = command.as_std().get_program().display().to_string();
    let output = command.output().await.with_context(|| format!("cannot run {program}"))?;
    let (stdout, stderr) = (String::from_utf8_lossy(&output.stdout), String::from_utf8_lossy(&output.stderr));
    ensure!(output.status.success(), "{program} failed ({}):\n{stdout}{}", output.status, stderr.trim_end());
    Ok(stdout.into_owned())
}
