//! Folds Kubernetes objects into a [`joiner_model::Snapshot`], for the controller and the command line alike.
//!
//! An [`Object`] is decoded to the few fields that decisions need, and applied to an [`Index`], which reports each
//! [`Change`]. [`Index::snapshot`] adds what only the caller knows, a [`Context`]. Nothing here does I/O, or reads a
//! clock or a random source, so the same events always give the same snapshot.
//!
//! The modules form layers, each of which uses only those before it:
//!
//! 1. `kind`, `annotations` and `wire` declare what is read. `selectors` and `convert` turn it into the model's types.
//! 2. `store` keeps the objects that pods refer to. `pod_spec` parses a pod, and `intern` shares equal results.
//! 3. `pod` keeps the pods, and resolves each against the store.
//! 4. `workload`, `gang`, `request` and `devices` derive daemons, PDBs, future pods, gangs and device inventories.
//! 5. `node_pair` matches Nodes to NodeClaims, `pool` reads NodePools, and `catalog` corrects their instance types.
//! 6. `node` builds the planner's nodes from all of those, and `index` ties everything together.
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

mod annotations;
mod catalog;
mod cel;
mod changed;
mod commitment;
mod context;
mod controls;
mod convert;
mod devices;
mod drift;
mod export;
mod fit_bounds;
mod free_volumes;
mod gang;
mod gpu_share;
mod index;
mod intern;
mod kind;
mod node;
mod node_pair;
mod object;
mod pod;
mod pod_spec;
mod pool;
mod quota;
mod record;
mod report;
mod request;
mod scheduler_config;
mod selectors;
mod settings;
mod spot;
mod store;
mod wire;
mod workload;

pub use commitment::CommitmentRecord;
pub use context::{BackOff, ClaimExtras, Class, Context, GangExtras};
pub use controls::parse_share;
pub use drift::{drift, is_own_drift, provider_id};
pub use index::Index;
pub use kind::{Kind, ObjectKey};
pub use object::{BuiltIn, DecodeError, Object, RawObject};
pub use quota::QuotaRecord;
pub use record::{Change, Detached, NodeCondition, NodeRecord, Phase, PodRecord, Transition};
pub use report::{BufferSize, Note, Rejection, Remark, TooManyPods, Usage};
pub use request::{ProvisioningRequest, RequestStage, RequestStatus};
pub use scheduler_config::{SchedulerConfig, SchedulerConfigError};
pub use settings::{Gates, Settings, Source};

/// The most pods that the workloads of an input, or the buffers of a cluster, may stand for.
pub const MAX_PODS: u64 = 1_000_000;
