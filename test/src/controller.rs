//! A controller binary running against a cluster.

use std::{
    env,
    ffi::{OsStr, OsString},
    fs,
    path::PathBuf,
    process::{Command, ExitStatus},
    sync::Arc,
    time::Duration,
};

use anyhow::{Context, Result, ensure};
use k8s_openapi::api::coordination::v1::Lease;
use kube::{Api, Client, api::PostParams};
use rustix::process::Signal;
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::TcpStream,
    time::timeout,
};

use crate::{
    Metrics, User,
    chart::{NAMESPACE, Release, Values},
    control_plane::write_account_kubeconfig,
    process::{Process, Sandbox, free_port, retry_port_races},
    tools::path_variable,
    wait::{DEADLINE, poll},
};

const SIMULATED: &str = "joiner-kwok";
const LEASE: &str = "karpenter-leader-election";

/// One of this workspace's binaries, from the same build as the running test.
///
/// Cargo builds a package's binaries before any test runs, provided that the package has an integration test and is
/// selected, as it is by a plain `cargo test`. Building from here would compile the dependencies again whenever the
/// selection, and so their features, differed.
pub fn workspace_binary(name: &str) -> Result<PathBuf> {
    let mut path = env::current_exe()?;
    path.pop();
    if path.ends_with("deps") {
        path.pop();
    }
    path.push(name);
    ensure!(path.is_file(), "{} is not built; run `cargo test` with no -p or --test option", path.display());
    Ok(path)
}

/// Options for a [`Controller`]. By default it runs as the chart would run it for the simulated cloud, with no leader
/// election, and a request that RBAC refuses fails the cluster's waits.
#[derive(Clone)]
#[must_use]
pub struct ControllerBuilder {
    sandbox: Arc<Sandbox>,
    client: Client,
    values: Values,
    user: Option<User>,
    server: Option<String>,
    binary: Option<PathBuf>,
    args: Vec<OsString>,
    env: Vec<(OsString, OsString)>,
    may_exit: bool,
    is_elected: bool,
}

impl ControllerBuilder {
    pub(crate) fn new(sandbox: Arc<Sandbox>, client: Client) -> Self {
        let (values, args, env) = Default::default();
        Self {
            sandbox,
            client,
            values,
            user: None,
            server: None,
            binary: None,
            args,
            env,
            may_exit: false,
            is_elected: false,
        }
        .value("provider", "kwok")
        .env("DISABLE_LEADER_ELECTION", "true")
    }

    /// Sets a chart value, as `--set` does. The release is `karpenter`, or with `dryRun`, `joiner-shadow`.
    pub fn value(mut self, key: &str, value: &str) -> Self {
        self.values.insert(key.into(), value.into());
        self
    }

    pub fn binary(mut self, path: impl Into<PathBuf>) -> Self {
        self.binary = Some(path.into());
        self
    }

    pub fn arg(mut self, arg: impl AsRef<OsStr>) -> Self {
        self.args.push(arg.as_ref().into());
        self
    }

    pub fn env(mut self, name: &str, value: impl AsRef<OsStr>) -> Self {
        self.env.push((name.into(), value.as_ref().into()));
        self
    }

    /// Runs as this user, with nothing from the chart.
    pub fn user(mut self, user: User) -> Self {
        self.user = Some(user);
        self
    }

    /// Has the chart's ServiceAccount reach the API server at this URL, such as a proxy's.
    pub fn server(mut self, url: impl Into<String>) -> Self {
        self.server = Some(url.into());
        self
    }

    /// Turns leader election on, with the lease in `kube-system`. If there is none, an empty one is created first.
    pub fn leader_election(mut self) -> Self {
        self.is_elected = true;
        self.env("DISABLE_LEADER_ELECTION", "false").env("LEADER_ELECTION_NAMESPACE", NAMESPACE)
    }

    /// Lets the controller end by itself. Otherwise that fails the cluster's waits.
    pub fn may_exit(mut self) -> Self {
        self.may_exit = true;
        self
    }

    /// Starts the controller and waits until its health and metrics ports answer.
    pub async fn start(self) -> Result<Controller> {
        retry_port_races(async || {
            let controller = self.clone().spawn().await?;
            let up = async || {
                let ended = controller.exit_status().is_some();
                Ok(ended || (controller.probe("/healthz").await? == 200 && controller.metrics().await.is_ok()))
            };
            let waited = poll(&self.sandbox, "the controller's /healthz and /metrics", DEADLINE, up).await;
            controller.process.check_alive()?;
            waited.with_context(|| self.sandbox.log_tails())?;
            Ok(controller)
        })
        .await
    }

    /// Starts the controller without waiting for it.
    pub async fn spawn(self) -> Result<Controller> {
        if self.is_elected {
            self.create_empty_lease().await?;
        }
        let mut command = self.command().await?;
        let (metrics_port, health_port) = (free_port()?, free_port()?);
        command
            .args(&self.args)
            // Tests that run inside a pod must not reach the cluster around it.
            .env_remove("KUBERNETES_SERVICE_HOST")
            .env("METRICS_PORT", metrics_port.to_string())
            .env("HEALTH_PROBE_PORT", health_port.to_string())
            .envs(self.env.iter().cloned());
        let is_new = |name: &String| !self.sandbox.folder().join(format!("{name}.log")).exists();
        let name = (1..u32::MAX).map(|run| format!("controller-{run}")).find(is_new).unwrap_or_default();
        let process = self.sandbox.spawn(&name, &mut command)?;
        if self.may_exit {
            process.allow_exit();
        }
        if self.user.is_none() {
            // The controller carries on without some permissions, so a test might not notice otherwise.
            process.fail_on("is forbidden: User");
        }
        Ok(Controller { process, metrics_port, health_port, options: self })
    }

    /// A replica takes an empty lease at once, but waits 15 s before it creates a missing one.
    async fn create_empty_lease(&self) -> Result<()> {
        let mut lease = Lease::default();
        lease.metadata.name = Some(LEASE.into());
        match Api::namespaced(self.client.clone(), NAMESPACE).create(&PostParams::default(), &lease).await {
            Err(kube::Error::Api(status)) if status.is_already_exists() => Ok(()),
            outcome => outcome.map(drop).context("creating an empty lease"),
        }
    }

    async fn command(&self) -> Result<Command> {
        if let Some(user) = self.user {
            let mut command = Command::new(self.program(SIMULATED)?);
            command.env("KUBECONFIG", user.kubeconfig(self.sandbox.folder()));
            return Ok(command);
        }
        let release = Release::render(&self.values).await?;
        let token = release.sign_in(&self.client, &self.sandbox).await?;
        let container = &release.container;
        let program = container.command.iter().flatten().next().context("the chart names no command")?;
        let mut command = Command::new(self.program(program.trim_start_matches('/'))?);
        command
            .args(container.args.iter().flatten())
            .envs(container.env.iter().flatten().filter_map(|it| Some((&it.name, it.value.as_ref()?))))
            .env(
                "KUBECONFIG",
                write_account_kubeconfig(self.sandbox.folder(), NAMESPACE, &token, self.server.as_deref())?,
            );
        Ok(command)
    }

    fn program(&self, name: &str) -> Result<PathBuf> {
        let stand_in = path_variable("JOINER_TEST_CONTROLLER").filter(|_| name == SIMULATED);
        self.binary.clone().or(stand_in).map_or_else(|| workspace_binary(name), Ok)
    }
}

/// A running controller. Dropping it kills it, so bind it to a name: `let _controller = ...`.
#[must_use]
pub struct Controller {
    process: Arc<Process>,
    metrics_port: u16,
    health_port: u16,
    options: ControllerBuilder,
}

/// What a process has used so far.
#[derive(Clone, Copy, Debug)]
pub struct Usage {
    /// User and system time.
    pub cpu: Duration,
    /// The most resident memory.
    pub peak_bytes: u64,
    /// Resident memory now, without the program's own pages.
    pub anonymous_bytes: u64,
}

impl Controller {
    /// Sends SIGKILL, and returns once the process is gone.
    pub fn kill(&self) {
        self.process.kill();
    }

    /// Sends SIGTERM, and waits for the exit.
    pub async fn terminate(&self) -> Result<ExitStatus> {
        self.process.allow_exit();
        self.process.signal(Signal::TERM)?;
        self.wait_for_exit().await
    }

    /// Sends SIGSTOP.
    pub fn pause(&self) -> Result<()> {
        self.process.signal(Signal::STOP)
    }

    pub fn resume(&self) -> Result<()> {
        self.process.signal(Signal::CONT)
    }

    /// Kills the controller if it still runs, and starts it with the same options, new ports and a new log.
    pub async fn restart(&mut self) -> Result<()> {
        self.kill();
        *self = self.options.clone().start().await?;
        Ok(())
    }

    pub fn exit_status(&self) -> Option<ExitStatus> {
        self.process.exit_status()
    }

    pub async fn wait_for_exit(&self) -> Result<ExitStatus> {
        self.process.allow_exit();
        let sandbox = &self.options.sandbox;
        let ended = poll(sandbox, "the controller to exit", DEADLINE, async || Ok(self.exit_status())).await;
        ended.with_context(|| sandbox.log_tails())
    }

    /// All that this run has written to its standard output and error.
    pub fn log(&self) -> String {
        self.process.log()
    }

    pub fn metrics_url(&self) -> String {
        format!("http://127.0.0.1:{}/metrics", self.metrics_port)
    }

    pub async fn metrics(&self) -> Result<Metrics> {
        let (status, body) = http_get(self.metrics_port, "/metrics").await?;
        ensure!(status == 200, "/metrics answered {status}");
        Ok(Metrics(body))
    }

    /// The HTTP status of `/healthz` or `/readyz`.
    pub async fn probe(&self, path: &str) -> Result<u16> {
        Ok(http_get(self.health_port, path).await?.0)
    }

    /// Read from `/proc`, so only on Linux and while the controller runs.
    pub fn usage(&self) -> Result<Usage> {
        self.process.check_alive()?;
        let read = |file| fs::read_to_string(format!("/proc/{}/{file}", self.process.id())).context("reading /proc");
        let (stat, status) = (read("stat")?, read("status")?);
        // utime and stime are the 12th and 13th fields after the command, which may hold spaces.
        let fields = stat.rsplit_once(')').context("no command in /proc's stat")?.1.split_whitespace();
        let ticks = fields.skip(11).take(2).map(str::parse::<f64>).sum::<Result<f64, _>>()?;
        let bytes = |field: &str| {
            let kib = status.lines().find_map(|line| line.strip_prefix(field)?.split_whitespace().next());
            anyhow::Ok(kib.with_context(|| format!("no {field} in /proc's status"))?.parse::<u64>()? * 1024)
        };
        Ok(Usage {
            cpu: Duration::from_secs_f64(ticks / rustix::param::clock_ticks_per_second() as f64),
            peak_bytes: bytes("VmHWM:")?,
            anonymous_bytes: bytes("RssAnon:")?,
        })
    }
}

/// HTTP/1.0, so that the reply is not chunked and ends with the connection.
async fn http_get(port: u16, path: &str) -> Result<(u16, String)> {
    let mut reply = String::new();
    let exchange = async {
        let mut stream = TcpStream::connect(("127.0.0.1", port)).await?;
        stream.write_all(format!("GET {path} HTTP/1.0\r\nHost: 127.0.0.1\r\n\r\n").as_bytes()).await?;
        stream.read_to_string(&mut reply).await
    };
    timeout(DEADLINE, exchange).await?.with_context(|| format!("GET {path}"))?;
    let (head, body) = reply.split_once("\r\n\r\n").context("the reply is not HTTP")?;
    Ok((head.split(' ').nth(1).context("the reply has no status")?.parse()?, body.into()))
}
