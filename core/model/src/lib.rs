//! What the planner reads and writes: a [`Snapshot`] and [`Inputs`] go in, a [`Plan`] comes out.
//!
//! Nothing here knows Kubernetes' wire format, does I/O or reads a clock. Quantities are integers, selectors are in one
//! canonical form, and large values sit behind `Arc` so that a snapshot is cheap to take.
//!
//! A snapshot holds each [`Pool`] with its [`Catalog`], each [`Node`], and each [`Pod`] with its [`Shape`]. A plan
//! holds each [`NewClaim`] and [`Disruption`], and says why a pod is [`Unschedulable`] or a node is [`Kept`].

mod allocator;
mod bound_pods;
mod catalog;
mod commitment;
mod device_need;
mod devices;
mod discounts;
mod drift;
mod gang;
mod gang_outcome;
mod inputs;
mod keep_reason;
pub mod keys;
mod node;
mod plan;
mod planner_cache;
mod pod;
mod pool;
mod price;
mod quantity;
mod quota;
mod requirement;
mod resources;
mod selector;
mod shape;
mod snapshot;
mod sorted;
mod strategy;
mod taint;
mod time;
mod unschedulable;
mod window;

pub use allocator::{Allocator, Alternative, DeviceOption, FreeDevices};
pub use bound_pods::{BoundPods, NodesByFact, PodFact, PodLookup};
pub use catalog::{Catalog, CpuCredits, Estimate, InstanceType, Offering, Reservation};
pub use commitment::{Commitment, Commitments, Coverage, OnDemandUse, Rates};
pub use device_need::{
    DeviceAsks, DeviceClaim, DeviceConstraint, DeviceNeed, DeviceRefusal, DeviceRequest, GpuShare, MAX_CLAIM_DEVICES,
    ShareSize, WHOLE_GPU,
};
pub use devices::{Attribute, Device, DeviceCapacity, DeviceTemplate, Devices, Inventory};
pub use discounts::Discounts;
pub use drift::{DriftHold, DriftProgress};
pub use gang::{Gang, GangObstacle, Group, MAX_GANG, PodSet, Supply};
pub use gang_outcome::{GangOutcome, GangPlacement, GangRefusal};
pub use inputs::{Effort, Inputs, MinValuesPolicy, PreferencePolicy};
pub use jiff::{SignedDuration, Timestamp};
pub use keep_reason::KeepReason;
pub use node::{
    Claim, Cooldown, CooldownCause, Drift, Node, RepairPolicy, STALLED_DRAIN, Stage, Unhealthy, stops_repair,
};
pub use plan::{
    Assignment, Choice, Disruption, DisruptionReason, HourlyCost, Kept, MoveStage, NewClaim, Placement, Plan,
    Preconditions, Unplaced, Violation,
};
pub use planner_cache::PlannerCache;
pub use pod::{Attachment, Owner, Pod, Protection, Role};
pub use pool::{Allowance, Budget, Canary, ConsolidationPolicy, DisruptionPolicy, Pool};
pub use price::Price;
pub use quantity::{Quantity, QuantityError};
pub use quota::{Quota, amount_of_node};
pub use requirement::{Operator, Requirement, RequirementError, Requirements};
pub use resources::{Amount, Resources};
pub use selector::{PodSelector, Selector};
pub use shape::{AffinityTerm, HostPort, Preferred, Shape, Spread};
pub use snapshot::{Daemon, Pdb, Snapshot};
pub use sorted::{SortedMap, SortedSet};
pub use strategy::{MoveHistory, Strategy, StrategyMap};
pub use taint::{Effect, Taint, Toleration, TolerationMatch};
pub use time::{after, before};
pub use unschedulable::{Obstacle, Refusal, Unschedulable};
pub use window::{Opening, Schedule, Window, time_zone};

/// A shared, immutable string, in half the size of an `Arc<str>`.
pub type Text = arcstr::ArcStr;

/// Labels or annotations.
pub type Labels = SortedMap<Text, Text>;

/// Builds [`Labels`] from pairs.
pub fn labels<'a>(pairs: impl IntoIterator<Item = (&'a str, &'a str)>) -> Labels {
    pairs.into_iter().map(|(key, value)| (key.into(), value.into())).collect()
}
