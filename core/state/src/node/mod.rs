//! Nodes as the planner sees them.

mod cache;
mod local_volumes;
mod record;
mod running_price;
mod view;

pub(crate) use cache::{Changes, NodeCache};
pub(crate) use local_volumes::local_volumes;
pub(crate) use view::ViewInputs;
