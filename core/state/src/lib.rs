//! Folds Kubernetes objects into a [`joiner_model::Snapshot`].

mod api;
mod context;
mod kind;
mod object;
mod record;
mod report;
mod settings;

pub use api::{Index, SchedulerConfig, SchedulerConfigError, drift};
pub use context::{BackOff, ClaimExtras, Class, Context};
pub use kind::{Key, Kind};
pub use object::{BuiltIn, DecodeError, Object, RawObject};
pub use record::{Change, NodeCondition, NodeRecord, Phase, PodRecord, Transition};
pub use report::{BufferSize, Note, Rejection, Remark, TooManyPods, Usage};
pub use settings::{Gates, RepairPolicy, Settings, Source};

/// The most pods that the workloads of an input, or the buffers of a cluster, may stand for.
pub const MAX_PODS: u64 = 1_000_000;
