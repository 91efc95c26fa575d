//! Dynamic resource allocation and KAI's shared GPUs. CEL ends here: the planner gets each selector's verdicts.

mod annotation;
mod counters;
mod inventory;
mod rewrite;
mod slices;
mod taint_rules;

pub(crate) use annotation::AnnotatedDevices;
pub(crate) use inventory::{DeviceIndex, Sources};
