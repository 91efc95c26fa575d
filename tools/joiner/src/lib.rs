//! The `joiner` command: manifests or a cluster -> [`Loaded`] -> planner -> table or JSON.
//!
//! What is public here serves the binary and Joiner's own tests, and may change in any release.
#![doc(hidden)]

mod command;
pub mod kind;
mod load;
mod options;
mod output;

pub use command::run;
pub use load::{Failure, Loaded, load, load_text};
pub use options::Options;
