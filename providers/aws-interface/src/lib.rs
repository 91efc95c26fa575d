//! The flags and metrics of `joiner-aws`. They have a crate of their own so that `cargo xtask manual` can list them
//! without building the EC2 SDK.

mod flags;
pub mod metrics;

pub use flags::{Flags, Settings};
