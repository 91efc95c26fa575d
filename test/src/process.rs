//! Child processes that cannot outlive this one.
//!
//! A destructor does not run on SIGKILL, so the clean-up is left to shells that wait for a pipe from us to close.

use std::{
    fs::{self, File},
    io::{BufRead, BufReader, Seek, SeekFrom},
    net::TcpListener,
    os::unix::process::CommandExt,
    path::{Path, PathBuf},
    process::{Child, Command, ExitStatus, Stdio},
    sync::{
        Arc, LazyLock, Mutex, Weak,
        atomic::{AtomicBool, AtomicU32, Ordering},
    },
};

use anyhow::{Context, Result, bail, ensure};
use rustix::process::{Pid, Signal, kill_process};

use crate::{lock, tools::path_variable};

/// One cluster's folder and process group.
pub(crate) struct Sandbox {
    folder: PathBuf,
    keep_logs: bool,
    killer: Child,
    sweeper: Child,
    processes: Mutex<Vec<Weak<Process>>>,
}

impl Sandbox {
    /// The folder is made in `keep_under` or `JOINER_TEST_LOGS` and kept, if either is set.
    pub(crate) fn new(keep_under: Option<&Path>) -> Result<Self> {
        let keep_under = keep_under.map(std::path::absolute).transpose()?.or_else(|| path_variable("JOINER_TEST_LOGS"));
        let parent = keep_under.clone().unwrap_or_else(std::env::temp_dir);
        let test = std::thread::current().name().unwrap_or_default().replace("::", "-");
        let folder = fs::create_dir_all(&parent)
            .and_then(|()| tempfile::Builder::new().prefix(&format!("joiner-{test}-")).tempdir_in(&parent))
            .with_context(|| format!("cannot make a folder in {}", parent.display()))?
            .keep();
        let mut sandbox = Self {
            killer: on_our_exit("kill -s KILL 0", &folder)?,
            // The pause lets the killer go first.
            sweeper: on_our_exit(r#"sleep 1; rm -rf "$1""#, &scrap(&folder, keep_under.is_some()))?,
            keep_logs: keep_under.is_some(),
            processes: Mutex::default(),
            folder,
        };
        sandbox.folder = sandbox.folder.canonicalize()?;
        Ok(sandbox)
    }

    pub(crate) fn folder(&self) -> &Path {
        &self.folder
    }

    /// Starts `command`, with its output appended to `<name>.log`. It is killed when the result is dropped.
    pub(crate) fn spawn(&self, name: &str, command: &mut Command) -> Result<Arc<Process>> {
        let log_path = self.folder.join(format!("{name}.log"));
        let log = File::options().create(true).append(true).open(&log_path)?;
        for proxy in ["HTTP_PROXY", "HTTPS_PROXY", "http_proxy", "https_proxy"] {
            command.env_remove(proxy);
        }
        let child = command
            .stdin(Stdio::null())
            .stdout(log.try_clone()?)
            .stderr(log)
            .process_group(self.killer.id().try_into()?)
            .spawn()
            .with_context(|| format!("cannot run {}", command.get_program().display()))?;
        let process = Arc::new(Process {
            name: name.into(),
            log: log_path,
            child: Mutex::new(child),
            may_exit: AtomicBool::new(false),
            alarm: Mutex::default(),
        });
        lock(&self.processes).push(Arc::downgrade(&process));
        Ok(process)
    }

    /// Fails if a process has ended that nobody asked to, or has logged what it must not.
    pub(crate) fn check_alive(&self) -> Result<()> {
        for process in lock(&self.processes).iter().filter_map(Weak::upgrade) {
            process.check_log()?;
            if !process.may_exit.load(Ordering::Relaxed) {
                process.check_alive()?;
            }
        }
        Ok(())
    }

    /// The end of every log. That of a controller gets more room than the control plane's.
    pub(crate) fn log_tails(&self) -> String {
        let mut logs: Vec<_> = fs::read_dir(&self.folder).into_iter().flatten().flatten().map(|e| e.path()).collect();
        logs.retain(|path| path.extension().is_some_and(|extension| extension == "log"));
        logs.sort();
        let section = |path: &PathBuf| {
            let name = path.file_name().unwrap_or_default().to_string_lossy();
            format!("--- {name}\n{}", tail(path, if name.starts_with("controller") { 40 } else { 4 }))
        };
        logs.iter().map(section).collect()
    }
}

impl Drop for Sandbox {
    fn drop(&mut self) {
        for process in lock(&self.processes).iter().rev().filter_map(Weak::upgrade) {
            process.kill();
        }
        // Waiting closes the pipe, so the killer also gets any grandchildren.
        let _ = self.killer.wait();
        let _ = self.sweeper.kill();
        let _ = self.sweeper.wait();
        let _ = fs::remove_dir_all(scrap(&self.folder, self.keep_logs));
    }
}

fn scrap(folder: &Path, keep_logs: bool) -> PathBuf {
    if keep_logs { folder.join("etcd") } else { folder.into() }
}

/// Starts a shell, in a new process group, that runs `script` once its standard input closes.
fn on_our_exit(script: &str, argument: &Path) -> Result<Child> {
    Command::new("sh")
        .args(["-c", &format!("read -r line; {script}"), "sh"])
        .arg(argument)
        .stdin(Stdio::piped())
        .stdout(Stdio::null())
        .stderr(Stdio::null())
        .process_group(0)
        .spawn()
        .context("cannot run sh")
}

pub(crate) struct Process {
    name: String,
    log: PathBuf,
    child: Mutex<Child>,
    may_exit: AtomicBool,
    /// Text that must not appear in the log, and how many bytes are known to be without it.
    alarm: Mutex<Option<(&'static str, u64)>>,
}

impl Process {
    pub(crate) fn id(&self) -> u32 {
        lock(&self.child).id()
    }

    pub(crate) fn log(&self) -> String {
        read_lossy(&self.log)
    }

    pub(crate) fn exit_status(&self) -> Option<ExitStatus> {
        lock(&self.child).try_wait().ok().flatten()
    }

    pub(crate) fn allow_exit(&self) {
        self.may_exit.store(true, Ordering::Relaxed);
    }

    pub(crate) fn fail_on(&self, text: &'static str) {
        *lock(&self.alarm) = Some((text, 0));
    }

    fn check_log(&self) -> Result<()> {
        let Some((text, checked)) = &mut *lock(&self.alarm) else { return Ok(()) };
        let (mut log, mut line) = (BufReader::new(File::open(&self.log)?), Vec::new());
        log.seek(SeekFrom::Start(*checked))?;
        while log.read_until(b'\n', &mut line)? > 0 && line.ends_with(b"\n") {
            let message = String::from_utf8_lossy(&line);
            ensure!(!message.contains(*text), "{} logged: {message}", self.name);
            *checked += line.len() as u64;
            line.clear();
        }
        Ok(())
    }

    pub(crate) fn check_alive(&self) -> Result<()> {
        match self.exit_status() {
            Some(status) => bail!("{} ended ({status}):\n{}", self.name, tail(&self.log, 15)),
            None => Ok(()),
        }
    }

    pub(crate) fn signal(&self, signal: Signal) -> Result<()> {
        let mut child = lock(&self.child);
        // Once reaped, its id may be another process's.
        if child.try_wait()?.is_none() {
            kill_process(Pid::from_child(&child), signal)?;
        }
        Ok(())
    }

    pub(crate) fn kill(&self) {
        self.allow_exit();
        let mut child = lock(&self.child);
        let _ = child.kill();
        let _ = child.wait();
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.kill();
    }
}

fn read_lossy(path: &Path) -> String {
    String::from_utf8_lossy(&fs::read(path).unwrap_or_default()).into_owned()
}

fn tail(path: &Path, count: usize) -> String {
    let text = read_lossy(path);
    let lines: Vec<_> = text.lines().rev().take(count).collect();
    lines.iter().rev().map(|line| format!("{line:.600}\n")).collect()
}

/// A port that is free now and that this process has not handed out lately.
///
/// It lies below the range for outgoing connections, so only another server can take it first.
pub(crate) fn free_port() -> Result<u16> {
    const FIRST: u32 = 20_000;
    const COUNT: u32 = 12_000;
    static NEXT: LazyLock<AtomicU32> = LazyLock::new(|| AtomicU32::new(fastrand::u32(..COUNT)));
    (0..COUNT)
        .map(|_| (FIRST + NEXT.fetch_add(1, Ordering::Relaxed) % COUNT) as u16)
        .find(|&port| TcpListener::bind(("127.0.0.1", port)).is_ok())
        .context("no port is free")
}

/// Runs `start` again when it fails because another server took its port.
pub(crate) async fn retry_port_races<T>(mut start: impl AsyncFnMut() -> Result<T>) -> Result<T> {
    for _ in 0..4 {
        match start().await {
            Err(error) if format!("{error:#}").to_lowercase().contains("address already in use") => {}
            result => return result,
        }
    }
    start().await
}
