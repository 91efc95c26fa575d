//! A throw-away cluster and its options.

use std::{
    fs,
    path::{Path, PathBuf},
    sync::{Arc, LazyLock, Mutex},
};

use anyhow::{Context, Result, ensure};
use k8s_openapi::api::core::v1::{Node, Pod};
use kube::Client;
use rustix::process::Signal;
use serde_json::Value;
use tokio::sync::{Semaphore, SemaphorePermit};

use crate::{
    ControllerBuilder, Kubelet, Tool, User,
    control_plane::{AUDIT_LOG, ControlPlane},
    mirror::Mirror,
    objects::{Served, documents},
    process::{Sandbox, retry_port_races},
};

const CONTROLLERS: [&str; 6] = ["deployment", "replicaset", "daemonset", "garbagecollector", "podgc", "disruption"];

/// A cluster takes 3 s of CPU to start, and then about half a GiB and a fifth of a core.
static SLOTS: LazyLock<Semaphore> = LazyLock::new(|| {
    let chosen = std::env::var("JOINER_TEST_CLUSTERS").ok().and_then(|count| count.parse().ok());
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    Semaphore::new(chosen.unwrap_or((4 * cores).min(8)).clamp(1, 1024))
});

enum Crds {
    Ours,
    Folder(PathBuf),
    None,
}

/// Options for a [`Cluster`]. By default it has every part, and Joiner's CRDs.
#[must_use]
pub struct ClusterBuilder {
    crds: Crds,
    kubelet: bool,
    scheduler: bool,
    pub(crate) scheduler_config: Option<Value>,
    pub(crate) controllers: Vec<String>,
    pub(crate) feature_gates: Vec<String>,
    pub(crate) runtime_config: Vec<String>,
    pub(crate) api_server_flags: Vec<String>,
    pub(crate) audit: bool,
    pub(crate) logs: Option<PathBuf>,
}

impl ClusterBuilder {
    /// Installs the CRDs in a folder's YAML and JSON files, in place of Joiner's.
    pub fn crds_from(mut self, folder: impl Into<PathBuf>) -> Self {
        self.crds = Crds::Folder(folder.into());
        self
    }

    pub fn without_crds(mut self) -> Self {
        self.crds = Crds::None;
        self
    }

    pub fn without_scheduler(mut self) -> Self {
        self.scheduler = false;
        self
    }

    pub fn without_controller_manager(mut self) -> Self {
        self.controllers.clear();
        self
    }

    /// Leaves nodes and pods as they are written. New nodes then keep the API server's not-ready taint.
    pub fn without_kubelet(mut self) -> Self {
        self.kubelet = false;
        self
    }

    /// Only etcd and kube-apiserver.
    pub fn api_server_only(self) -> Self {
        self.without_scheduler().without_controller_manager().without_kubelet()
    }

    /// Fields of a `KubeSchedulerConfiguration`, such as `{"profiles": [...]}`.
    pub fn scheduler_config(mut self, config: Value) -> Self {
        self.scheduler_config = Some(config);
        self
    }

    /// Adds one of kube-controller-manager's controllers, such as `statefulset`, `job` or `persistentvolume-binder`.
    pub fn extra_controller(mut self, name: &str) -> Self {
        self.controllers.push(name.into());
        self
    }

    /// Sets a Kubernetes feature gate on every server.
    pub fn feature_gate(mut self, name: &str, enabled: bool) -> Self {
        self.feature_gates.push(format!("{name}={enabled}"));
        self
    }

    /// Adds an entry to `--runtime-config`, such as `resource.k8s.io/v1beta2=true`.
    pub fn runtime_config(mut self, entry: &str) -> Self {
        self.runtime_config.push(entry.into());
        self
    }

    pub fn api_server_flag(mut self, flag: &str) -> Self {
        self.api_server_flags.push(flag.into());
        self
    }

    /// Records requests for [`Cluster::audit_events`].
    pub fn audit_log(mut self) -> Self {
        self.audit = true;
        self
    }

    /// Keeps the cluster's logs, in a new folder inside this one.
    pub fn keep_logs_in(mut self, folder: impl Into<PathBuf>) -> Self {
        self.logs = Some(folder.into());
        self
    }

    /// Starts the cluster, once this process runs few enough. A test should hold one at a time.
    pub async fn start(self) -> Result<Cluster> {
        let crds = match &self.crds {
            Crds::Ours => joiner_crds::all().iter().map(serde_json::to_value).collect::<Result<_, _>>()?,
            Crds::Folder(folder) => read_crds(folder).with_context(|| format!("reading {}", folder.display()))?,
            Crds::None => Vec::new(),
        };
        let bin = Tool::CONTROL_PLANE.folder().await?;
        let slot = SLOTS.acquire().await?;
        let plane = retry_port_races(async || ControlPlane::start(&bin, &self).await).await?;
        let mirror = Arc::new(Mirror::default());
        let kubelet = Kubelet::start(plane.client.clone(), mirror.clone(), self.kubelet);
        let mut cluster = Cluster { kubelet, mirror, served: Mutex::default(), plane, _slot: slot };
        if self.scheduler {
            cluster.plane.start_scheduler(&self)?;
        }
        cluster.install_crds(&crds).await?;
        // After the CRDs, or the garbage collector would take 30 s to notice them.
        if !self.controllers.is_empty() {
            cluster.plane.start_controller_manager(&self)?;
        }
        cluster.wait_for("the default namespace", async || cluster.get("Namespace", "default").await).await?;
        Ok(cluster)
    }
}

fn read_crds(folder: &Path) -> Result<Vec<Value>> {
    let mut crds = Vec::new();
    for entry in fs::read_dir(folder)? {
        let path = entry?.path();
        if path.extension().is_some_and(|extension| ["yaml", "yml", "json"].iter().any(|known| extension == *known)) {
            crds.extend(documents(&fs::read_to_string(&path)?).with_context(|| path.display().to_string())?);
        }
    }
    crds.retain(|object| object["kind"] == "CustomResourceDefinition");
    ensure!(!crds.is_empty(), "it holds no CustomResourceDefinition");
    Ok(crds)
}

/// A real control plane on loopback. Dropping it kills its processes and removes its files.
pub struct Cluster {
    kubelet: Kubelet,
    mirror: Arc<Mirror>,
    pub(crate) served: Mutex<Vec<Served>>,
    plane: ControlPlane,
    _slot: SemaphorePermit<'static>,
}

impl Cluster {
    /// Starts a cluster with every part, and Joiner's CRDs.
    pub async fn start() -> Result<Self> {
        Self::builder().start().await
    }

    pub fn builder() -> ClusterBuilder {
        ClusterBuilder {
            crds: Crds::Ours,
            kubelet: true,
            scheduler: true,
            scheduler_config: None,
            controllers: CONTROLLERS.map(String::from).into(),
            feature_gates: Vec::new(),
            runtime_config: Vec::new(),
            api_server_flags: Vec::new(),
            audit: false,
            logs: None,
        }
    }

    /// A client for [`User::Admin`]. It does not retry.
    pub fn client(&self) -> Client {
        self.plane.client.clone()
    }

    pub fn kubeconfig(&self) -> PathBuf {
        self.kubeconfig_for(User::Admin)
    }

    pub fn kubeconfig_for(&self, user: User) -> PathBuf {
        user.kubeconfig(self.folder())
    }

    pub fn kubectl_path(&self) -> PathBuf {
        self.plane.bin.join("kubectl")
    }

    /// Holds the logs. A test may put its own files here.
    pub fn folder(&self) -> &Path {
        self.sandbox().folder()
    }

    pub fn kubelet(&self) -> &Kubelet {
        &self.kubelet
    }

    /// Prepares a controller to run against this cluster.
    pub fn controller(&self) -> ControllerBuilder {
        ControllerBuilder::new(self.sandbox().clone(), self.client())
    }

    /// Every node, by name. It comes from a watch, so it is cheap but may lag a write: use it in a wait.
    pub fn nodes(&self) -> Vec<Arc<Node>> {
        self.mirror.nodes.all()
    }

    /// Every pod, by namespace and name, from a watch like [`Cluster::nodes`].
    pub fn pods(&self) -> Vec<Arc<Pod>> {
        self.mirror.pods.all()
    }

    /// The requests so far of all but [`User::Admin`] and the servers, as `audit.k8s.io/v1` events with bodies.
    pub fn audit_events(&self) -> Result<Vec<Value>> {
        let log = fs::read_to_string(self.folder().join(AUDIT_LOG)).context("start the cluster with audit_log()")?;
        let whole_lines = log.split_inclusive('\n').filter(|line| line.ends_with('\n'));
        Ok(whole_lines.map(serde_json::from_str).collect::<Result<_, _>>()?)
    }

    /// Suspends kube-scheduler, or lets it go on.
    pub fn set_scheduler_paused(&self, is_paused: bool) -> Result<()> {
        self.plane.signal_scheduler(if is_paused { Signal::STOP } else { Signal::CONT })
    }

    /// Creates CRDs and waits until they are served.
    pub async fn install_crds(&self, crds: &[Value]) -> Result<()> {
        futures::future::try_join_all(crds.iter().map(|crd| self.create(crd))).await?;
        for crd in crds {
            let kind = crd["spec"]["names"]["kind"].as_str().unwrap_or_default();
            self.wait_for(&format!("{kind} to be served"), async || self.list(kind).await.map(Some)).await?;
        }
        Ok(())
    }

    pub(crate) fn sandbox(&self) -> &Arc<Sandbox> {
        &self.plane.sandbox
    }
}
