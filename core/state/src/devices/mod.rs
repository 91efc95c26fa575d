//! Dynamic resource allocation and KAI's shared GPUs. CEL ends here: the planner gets each selector's verdicts.

mod annotation;
mod cel;
mod claims;
mod counters;
mod kai;
mod settle;
mod slices;
mod survey;
mod taint_rules;

pub(crate) use annotation::Listed;
pub(crate) use cel::Programs;
pub(crate) use claims::Wanted;
pub(crate) use kai::{SHARE_ANNOTATIONS, is_reservation, stands_in_for};
pub(crate) use survey::{Sources, Survey};
