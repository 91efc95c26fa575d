//! The `karpenter-convert` command: v1alpha5 -> v1beta1 -> v1, and the old settings -> Helm values.
//!
//! `command` reads the input into `document`s, and `conversion` runs the steps in order: `settings`, `alpha`, `beta`,
//! `kubelet` and `admission`. Each step takes a spec apart with `fields`, and records warnings and errors in `notes`.
#![doc(hidden)]

mod admission;
mod alpha;
mod beta;
mod command;
mod conversion;
mod document;
mod fields;
mod kubelet;
mod metadata;
mod names;
mod notes;
mod output;
mod settings;
mod unconverted;

pub use command::run;
