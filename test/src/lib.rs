//! A real Kubernetes control plane on loopback, for tests, benchmarks and trying Joiner out.
//!
//! A [`Cluster`] is etcd, kube-apiserver, kube-scheduler and kube-controller-manager, with a stand-in [`kubelet`].
//! A [`Controller`] is a binary running against it, with the environment and permissions that the chart gives it.
//! No process outlives the one that started it.
//!
//! [`fixtures`], [`cases`], [`scenario`], [`random`] and [`describe`] hold what several test programs share.
//!
//! ```no_run
//! use joiner_test::{Cluster, is_running};
//!
//! # async fn example(manifests: &str) -> anyhow::Result<()> {
//! let cluster = Cluster::start().await?;
//! let _controller = cluster.controller().env("LOG_LEVEL", "debug").start().await?;
//! cluster.apply(manifests).await?;
//! cluster.wait_for("a pod to run", async || Ok(cluster.pods().iter().any(|pod| is_running(pod)))).await?;
//! assert_eq!(cluster.list("NodeClaim").await?.len(), 1);
//! # Ok(())
//! # }
//! ```

pub mod cases;
mod chart;
mod cluster;
mod control_plane;
mod controller;
pub mod describe;
pub mod fixtures;
pub mod kubelet;
mod metrics;
mod mirror;
mod moto;
mod objects;
mod process;
mod prometheus;
pub mod random;
pub mod scenario;
mod tools;
mod wait;

use std::sync::{Mutex, MutexGuard, PoisonError};

pub use chart::{CHART, IMAGE, render_chart, render_chart_in};
pub use cluster::{Cluster, ClusterBuilder};
pub use control_plane::User;
pub use controller::{Controller, ControllerBuilder, Usage, workspace_binary};
use kubelet::Kubelet;
pub use metrics::Metrics;
pub use moto::Moto;
pub use objects::{is_daemon, is_ready, is_running, node_of, taints};
pub use prometheus::{Prometheus, Sample};
pub use tools::Tool;
pub use wait::Outcome;

/// Ignores poisoning: clean-up must still work after a test has panicked.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
