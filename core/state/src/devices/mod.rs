//! Device inventories for dynamic resource allocation (DRA). The planner never sees CEL, only each selector's results.

mod annotation;
mod counters;
mod inventory;
mod rewrite;
mod slices;
mod taint_rules;

pub(crate) use annotation::AnnotatedDevices;
pub(crate) use inventory::{DeviceIndex, Sources};
