//! The API types, and the CRDs generated from them.
//!
//! The types keep what the user wrote: durations and quantities stay text, and an empty list is not an absent one,
//! because the drift hash tells them apart. Methods give the parsed value, or the CRD's default for an absent field.
//!
//! Each kind has a module. `definition` makes the CRDs from them, `admission` applies a CRD without an API server, and
//! `validation` checks what a CRD cannot.

mod admission;
mod capacity_buffer;
mod capacity_quota;
mod commitment;
pub mod condition;
mod definition;
pub mod duration;
pub mod ec2;
mod hash;
mod kwok_node_class;
mod names;
mod node_claim;
mod node_overlay;
mod node_pool;
mod node_removal;
mod quantity;
mod requirement;
mod schema;
mod validation;
mod violation;

pub use admission::{InstalledKind, admit, admits};
pub use capacity_buffer::{CapacityBuffer, CapacityBufferSpec, CapacityBufferStatus, PodTemplateRef, ScalableRef};
pub use capacity_quota::{CapacityQuota, CapacityQuotaSpec, CapacityQuotaStatus, QuotaResources, QuotaSelector};
pub use commitment::{Commitment, CommitmentSpec, CommitmentStatus};
pub use condition::{Condition, ConditionStatus, Conditioned};
pub use definition::{all, yaml_files};
pub use ec2::{EC2NodeClass, EC2NodeClassSpec, EC2NodeClassStatus};
pub use hash::HASH_VERSION;
pub use kwok_node_class::{KWOKNodeClass, KWOKNodeClassSpec, KWOKNodeClassStatus};
pub use names::label_value_fault;
pub use node_claim::{NodeClaim, NodeClaimSpec, NodeClaimStatus, NodeClassRef, ResourceRequests};
pub use node_overlay::{NodeOverlay, NodeOverlaySpec, NodeOverlayStatus};
pub use node_pool::{
    Budget, ConsolidationPolicy, Disruption, DisruptionReason, NodePool, NodePoolSpec, NodePoolStatus, Template,
    TemplateMetadata, TemplateSpec,
};
pub use node_removal::{NodeRemoval, NodeRemovalSpec, RemovedPod};
pub use quantity::{Quantity, ResourceList};
pub use requirement::{Operator, Requirement};
pub use violation::Violation;
