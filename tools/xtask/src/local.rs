//! A throw-away cluster with Joiner running in it.

use std::{env, path::PathBuf, time::Duration};

use anyhow::{Context, Result, ensure};
use joiner_test::{Cluster, workspace_binary};
use tokio::process::Command;

use crate::instance_types;
use crate::pools::{self, Pool};
use crate::workspace_root;

const DEMO: &str = "
apiVersion: apps/v1
kind: Deployment
metadata: {name: demo}
spec:
  replicas: 0
  selector: {matchLabels: {app: demo}}
  template:
    metadata: {labels: {app: demo}}
    spec:
      containers:
        - {name: demo, image: pause, resources: {requests: {cpu: 700m, memory: 1Gi}}}
";

pub(crate) async fn run(controller: Option<PathBuf>, has_shell: bool) -> Result<()> {
    let binary = match controller {
        Some(path) => std::path::absolute(path)?,
        None => build_controller().await?,
    };
    eprintln!("Starting a control plane");
    let extra = ["namespace", "job", "statefulset"];
    let cluster = extra.iter().fold(Cluster::builder(), |builder, name| builder.extra_controller(name)).start().await?;
    cluster.kubelet().set_boot_time(Duration::from_secs(2));
    cluster.apply_object(&pools::node_class()).await?;
    cluster.apply_object(&Pool::default().manifest("10s", "100%")).await?;
    cluster.apply(DEMO).await?;
    let types = instance_types::write_kwok_file(&instance_types::on_offer(), cluster.folder())?;
    let controller = cluster.controller().binary(binary).env("INSTANCE_TYPES_FILE_PATH", types).start().await?;

    if has_shell {
        return shell(&cluster).await;
    }
    let quoted = |path: PathBuf| format!("'{}'", path.to_string_lossy().replace('\'', r"'\''"));
    println!(
        "
Joiner is running. Its nodes are simulated, and no container really runs. In another terminal:

  export KUBECONFIG={kubeconfig}
  kubectl() {{ {kubectl} \"$@\"; }}

  kubectl scale deployment demo --replicas 40
  kubectl get nodeclaims --watch
  kubectl scale deployment demo --replicas 3

Log:     {log}
Metrics: {metrics}

Ctrl-C removes the cluster.",
        kubeconfig = quoted(cluster.kubeconfig()),
        kubectl = quoted(cluster.kubectl_path()),
        log = cluster.folder().join("controller-1.log").display(),
        metrics = controller.metrics_url(),
    );
    // Ends only if a process dies.
    const YEAR: Duration = Duration::from_secs(365 * 24 * 3600);
    cluster.wait_up_to(YEAR, "Ctrl-C", async || Ok(false)).await
}

async fn shell(cluster: &Cluster) -> Result<()> {
    eprintln!(
        "Joiner is running, on simulated nodes. This shell's kubectl talks to it, and `exit` removes the cluster."
    );
    let (kubectl, path) = (cluster.kubectl_path(), env::var_os("PATH").unwrap_or_default());
    let path = env::join_paths(kubectl.parent().map(PathBuf::from).into_iter().chain(env::split_paths(&path)))?;
    // A start-up file could point kubectl at a real cluster.
    let mut bash = Command::new("bash");
    bash.arg("--norc").env("KUBECONFIG", cluster.kubeconfig()).env("PATH", path).env("PS1", "joiner-local$ ");
    let status = bash.env("KUBECACHEDIR", cluster.folder().join("cache")).kill_on_drop(true).status().await;
    ensure!(status.context("cannot run bash")?.success(), "the shell's last command failed");
    Ok(())
}

/// Selects the default members, as the `xtask` alias does, so that no dependency is compiled with other features.
async fn build_controller() -> Result<PathBuf> {
    let mut cargo = Command::new(env::var_os("CARGO").unwrap_or_else(|| "cargo".into()));
    cargo.args(["build", "--bin", "joiner-kwok"]).current_dir(workspace_root()).kill_on_drop(true);
    if !cfg!(debug_assertions) {
        cargo.arg("--release");
    }
    // Some build scripts run again when they see what `cargo run` set for us.
    for (name, _) in env::vars_os() {
        if ["CARGO_PKG_", "CARGO_MANIFEST_"].iter().any(|prefix| name.to_string_lossy().starts_with(prefix)) {
            cargo.env_remove(name);
        }
    }
    ensure!(cargo.status().await.context("cannot run cargo")?.success(), "joiner-kwok did not build");
    workspace_binary("joiner-kwok")
}
