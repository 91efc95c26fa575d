//! Folds Kubernetes objects into a [`joiner_model::Snapshot`], for the controller and the command line alike.
//!
//! An [`Object`] is decoded to the few fields that decisions need, and applied to an [`Index`], which reports each
//! [`Change`]. The index links pods to nodes by name, nodes to claims by provider ID, and pods to the volumes,
//! namespaces and Services that shape them. [`Index::snapshot`] adds what only the caller knows, a [`Context`].
//!
//! ```
//! use joiner_state::{Context, Index, Object, Settings, Source};
//!
//! let deployment = serde_json::json!({
//!     "apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": "web"},
//!     "spec": {"replicas": 2, "template": {"spec": {"containers": [{"resources": {"limits": {"cpu": 1}}}]}}},
//! });
//! let mut index = Index::new(Settings { source: Source::Files, ..Settings::default() });
//! if let Some(object) = Object::from_json(deployment)? {
//!     index.apply(object);
//! }
//! index.finish_input()?;
//! let snapshot = index.snapshot("2026-01-01T00:00:00Z".parse()?, &Context::default());
//! assert_eq!(snapshot.pending[1].to_string(), "default/web-1");
//! assert_eq!(snapshot.pending[1].shape.requests.get("cpu"), 1000);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod catalog;
mod context;
mod convert;
mod devices;
mod drift;
mod export;
mod gang;
mod index;
mod intern;
mod kind;
mod machine;
mod object;
mod pod;
mod pool;
mod record;
mod report;
mod request;
mod scheduler_config;
mod selectors;
mod settings;
mod store;
mod wire;
mod workload;

use joiner_model::keys::DO_NOT_DISRUPT;

pub use context::{BackOff, ClaimExtras, Class, Context};
pub use drift::{drift, is_own_drift};
pub use index::Index;
pub use kind::{Key, Kind};
pub use object::{BuiltIn, DecodeError, Object, RawObject};
pub use pool::parse_margin;
pub use record::{Change, NodeCondition, NodeRecord, Phase, PodRecord, Transition};
pub use report::{BufferSize, Note, Rejection, Remark, TooManyPods, Usage};
pub use request::{ProvisioningRequest, RequestStage, RequestStatus};
pub use scheduler_config::{SchedulerConfig, SchedulerConfigError};
pub use settings::{Gates, Settings, Source};

/// The most pods that the workloads of an input, or the buffers of a cluster, may stand for.
pub const MAX_PODS: u64 = 1_000_000;
