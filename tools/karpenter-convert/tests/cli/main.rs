//! `karpenter-convert` as a user runs it. `test/tests/cluster/crds/converted.rs` puts its output to a real API server.
#![allow(clippy::unwrap_used)]

mod alpha;
mod beta;
mod command;
mod settings;
mod support;
mod text;
