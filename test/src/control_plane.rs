//! Credentials and command lines for etcd and the Kubernetes servers.

use std::{
    fs,
    path::{Path, PathBuf},
    process::Command,
    sync::Arc,
};

use anyhow::{Context, Result};
use kube::{
    Client, Config,
    config::{KubeConfigOptions, Kubeconfig},
};
use rustix::process::Signal;
use serde_json::{Value, json};
use uuid::Uuid;

use crate::{
    ClusterBuilder,
    process::{Process, Sandbox, free_port},
    wait::{DEADLINE, poll},
};

/// Who a kubeconfig signs in as.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum User {
    /// The test, the kubelet and the control plane. May do anything.
    Admin,
    /// A controller that is not installed by the chart. May do anything.
    Controller,
    /// May do only what the test grants to the user `restricted` through RBAC.
    Restricted,
}

impl User {
    /// The name in the audit log and in RBAC bindings.
    pub fn name(self) -> &'static str {
        match self {
            Self::Admin => "admin",
            Self::Controller => "controller",
            Self::Restricted => "restricted",
        }
    }

    pub(crate) fn kubeconfig(self, folder: &Path) -> PathBuf {
        folder.join(format!("{}.kubeconfig", self.name()))
    }
}

pub(crate) const AUDIT_LOG: &str = "audit.jsonl";

pub(crate) struct ControlPlane {
    pub(crate) sandbox: Arc<Sandbox>,
    pub(crate) client: Client,
    pub(crate) bin: PathBuf,
    etcd: Option<Arc<Process>>,
    api_server: Option<Arc<Process>>,
    scheduler: Option<Arc<Process>>,
    controller_manager: Option<Arc<Process>>,
}

impl ControlPlane {
    /// Starts etcd and kube-apiserver, and waits until they serve.
    pub(crate) async fn start(bin: &Path, options: &ClusterBuilder) -> Result<Self> {
        let sandbox = Arc::new(Sandbox::new(options.logs.as_deref())?);
        let (etcd_port, api_port) = (free_port()?, free_port()?);
        write_credentials(sandbox.folder(), api_port)?;
        let client = connect(&User::Admin.kubeconfig(sandbox.folder())).await?;
        let mut plane = Self {
            sandbox,
            client,
            bin: bin.into(),
            etcd: None,
            api_server: None,
            scheduler: None,
            controller_manager: None,
        };

        plane.start_etcd(etcd_port)?;
        // The API server backs off for a second if its first connection fails.
        let listens = async || Ok(tokio::net::TcpStream::connect(("127.0.0.1", etcd_port)).await.is_ok());
        poll(&plane.sandbox, "etcd", DEADLINE, listens).await?;
        let flags = plane.api_server_flags(etcd_port, api_port, options)?;
        plane.start_api_server(&flags).await?;
        Ok(plane)
    }

    async fn start_api_server(&mut self, flags: &[String]) -> Result<()> {
        self.api_server = Some(self.run("kube-apiserver", flags)?);
        let ready = async || {
            let request = kube::core::Request::new("").get("readyz", &Default::default())?;
            Ok(self.client.request_text(request).await? == "ok")
        };
        if let Err(error) = poll(&self.sandbox, "the API server", DEADLINE, ready).await {
            anyhow::bail!("{error:#}\n{}", self.sandbox.log_tails());
        }
        Ok(())
    }

    pub(crate) fn signal_scheduler(&self, signal: Signal) -> Result<()> {
        self.scheduler.as_ref().context("there is no scheduler")?.signal(signal)
    }

    fn start_etcd(&mut self, port: u16) -> Result<()> {
        let (clients, peers) = (format!("http://127.0.0.1:{port}"), format!("http://127.0.0.1:{}", free_port()?));
        let flags = [
            "--data-dir=etcd",
            "--unsafe-no-fsync",
            // A lone member still waits out one election.
            "--heartbeat-interval=40",
            "--election-timeout=200",
            &format!("--listen-client-urls={clients}"),
            &format!("--advertise-client-urls={clients}"),
            &format!("--listen-peer-urls={peers}"),
            &format!("--initial-advertise-peer-urls={peers}"),
            &format!("--initial-cluster=default={peers}"),
        ];
        self.etcd = Some(self.run("etcd", &flags.map(String::from))?);
        Ok(())
    }

    fn api_server_flags(&self, etcd_port: u16, port: u16, options: &ClusterBuilder) -> Result<Vec<String>> {
        let mut flags: Vec<String> = [
            &format!("--etcd-servers=http://127.0.0.1:{etcd_port}"),
            // If another cluster's etcd won the port, we must not touch its objects before we notice.
            &format!("--etcd-prefix=/{}", Uuid::new_v4()),
            &format!("--secure-port={port}"),
            "--bind-address=127.0.0.1",
            "--advertise-address=127.0.0.1",
            "--endpoint-reconciler-type=none",
            "--service-cluster-ip-range=10.96.0.0/16",
            "--tls-cert-file=server.crt",
            "--tls-private-key-file=server.key",
            "--token-auth-file=tokens.csv",
            "--authorization-mode=RBAC",
            "--service-account-issuer=https://127.0.0.1",
            "--service-account-key-file=server.crt",
            "--service-account-signing-key-file=server.key",
            // No container runs, so none needs a token, and a new namespace takes pods at once.
            "--disable-admission-plugins=ServiceAccount",
            "--enable-priority-and-fairness=false",
            "--allow-privileged",
        ]
        .map(String::from)
        .into();
        flags.extend(list_flag("feature-gates", &options.feature_gates));
        flags.extend(list_flag("runtime-config", &options.runtime_config));
        if options.audit {
            let users = [User::Controller.name(), User::Restricted.name()];
            let policy = json!({
                "apiVersion": "audit.k8s.io/v1", "kind": "Policy", "omitStages": ["RequestReceived"],
                "rules": [
                    {"level": "Request", "users": users},
                    {"level": "Request", "userGroups": ["system:serviceaccounts"]},
                ],
            });
            fs::write(self.sandbox.folder().join("audit-policy.json"), policy.to_string())?;
            flags.extend(["--audit-policy-file=audit-policy.json".into(), format!("--audit-log-path={AUDIT_LOG}")]);
        }
        flags.extend(options.api_server_flags.iter().cloned());
        Ok(flags)
    }

    pub(crate) fn start_scheduler(&mut self, options: &ClusterBuilder) -> Result<()> {
        let folder = self.sandbox.folder();
        let mut config = options.scheduler_config.clone().unwrap_or_else(|| json!({}));
        anyhow::ensure!(config.is_object(), "the scheduler's configuration must be an object");
        config["apiVersion"] = json!("kubescheduler.config.k8s.io/v1");
        config["kind"] = json!("KubeSchedulerConfiguration");
        config["leaderElection"] = json!({"leaderElect": false});
        config["clientConnection"] = json!({"kubeconfig": User::Admin.kubeconfig(folder), "qps": 500, "burst": 1000});
        fs::write(folder.join("scheduler.json"), config.to_string())?;
        let mut flags = vec!["--config=scheduler.json".into(), "--secure-port=0".into()];
        flags.extend(list_flag("feature-gates", &options.feature_gates));
        self.scheduler = Some(self.run("kube-scheduler", &flags)?);
        Ok(())
    }

    pub(crate) fn start_controller_manager(&mut self, options: &ClusterBuilder) -> Result<()> {
        let mut flags: Vec<String> = [
            &format!("--kubeconfig={}", User::Admin.kubeconfig(self.sandbox.folder()).display()),
            "--leader-elect=false",
            "--secure-port=0",
            "--kube-api-qps=500",
            "--kube-api-burst=1000",
            // The default is a folder under /usr, which it would try to create.
            "--flex-volume-plugin-dir=volume-plugins",
        ]
        .map(String::from)
        .into();
        flags.extend(list_flag("controllers", &options.controllers));
        flags.extend(list_flag("feature-gates", &options.feature_gates));
        self.controller_manager = Some(self.run("kube-controller-manager", &flags)?);
        Ok(())
    }

    fn run(&self, program: &str, flags: &[String]) -> Result<Arc<Process>> {
        let mut command = Command::new(self.bin.join(program));
        // Fewer collections trade memory for CPU, which is what tests run short of.
        command.args(flags).current_dir(self.sandbox.folder()).env("GOGC", "300");
        if program == "etcd" {
            // etcd 3.4 refuses to start on Arm without this.
            command.env("ETCD_UNSUPPORTED_ARCH", "arm64");
        }
        self.sandbox.spawn(program, &mut command)
    }
}

fn list_flag(name: &str, values: &[String]) -> Option<String> {
    (!values.is_empty()).then(|| format!("--{name}={}", values.join(",")))
}

fn write_credentials(folder: &Path, port: u16) -> Result<()> {
    let server = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()])?;
    fs::write(folder.join("server.crt"), server.cert.pem())?;
    fs::write(folder.join("server.key"), server.signing_key.serialize_pem())?;
    let mut tokens = String::new();
    for user in [User::Admin, User::Controller, User::Restricted] {
        let (name, token) = (user.name(), Uuid::new_v4().to_string());
        let group = if user == User::Restricted { name } else { "system:masters" };
        tokens += &format!("{token},{name},{name},{group}\n");
        fs::write(user.kubeconfig(folder), kubeconfig(folder, port, name, &token).to_string())?;
    }
    Ok(fs::write(folder.join("tokens.csv"), tokens)?)
}

fn kubeconfig(folder: &Path, port: u16, user: &str, token: &str) -> Value {
    let (server, authority) = (format!("https://127.0.0.1:{port}"), folder.join("server.crt"));
    json!({
        "apiVersion": "v1", "kind": "Config", "current-context": "joiner-local",
        "clusters": [{"name": "joiner-local", "cluster": {"server": server, "certificate-authority": authority}}],
        "users": [{"name": user, "user": {"token": token}}],
        "contexts": [{"name": "joiner-local", "context": {"cluster": "joiner-local", "user": user}}],
    })
}

/// Writes a kubeconfig like a pod's own configuration, and returns its path.
pub(crate) fn write_account_kubeconfig(
    folder: &Path,
    namespace: &str,
    token: &str,
    server: Option<&str>,
) -> Result<PathBuf> {
    let mut config: Value = serde_json::from_slice(&fs::read(User::Admin.kubeconfig(folder))?)?;
    if let Some(server) = server {
        config["clusters"][0]["cluster"]["server"] = json!(server);
    }
    config["users"] = json!([{"name": "account", "user": {"token": token}}]);
    config["contexts"][0]["context"]["user"] = json!("account");
    config["contexts"][0]["context"]["namespace"] = json!(namespace);
    let path = folder.join(format!("account-{}.kubeconfig", Uuid::new_v4()));
    fs::write(&path, config.to_string())?;
    Ok(path)
}

async fn connect(kubeconfig: &Path) -> Result<Client> {
    let kubeconfig = Kubeconfig::read_from(kubeconfig)?;
    let mut config = Config::from_custom_kubeconfig(kubeconfig, &KubeConfigOptions::default()).await?;
    config.proxy_url = None;
    // A test that evicts wants to see a disruption budget's 429.
    config.default_retry = false;
    Ok(config.try_into()?)
}
