//! The `karpenter-convert` command: v1alpha5 -> v1beta1 -> v1, and the old settings -> Helm values.
//!
//! What is public here serves the binary and the `joiner` command.
#![doc(hidden)]

mod admission;
mod alpha;
mod beta;
mod command;
mod conversion;
mod document;
mod doubts;
mod fields;
mod kubelet;
mod metadata;
mod names;
mod notes;
mod output;
mod settings;

pub use command::run;
pub use conversion::{Conversion, Options, convert};
pub use document::{bears_on_pools, is_older};
