//! What each fuzz target does with its input. It panics on a fault, and returns whether the input was accepted.

mod aws;
mod files;
mod objects;
mod scalars;

pub use aws::aws;
pub use files::{manifests, plan, timeline};
pub use objects::objects;
pub use scalars::scalars;
