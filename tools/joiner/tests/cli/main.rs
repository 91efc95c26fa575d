//! The `joiner` binary, run as users run it.
#![allow(clippy::unwrap_used)]

mod classes;
mod cluster;
mod errors;
mod examples;
mod flags;
mod formats;
mod limits;
mod output;
mod peers;
mod support;
mod warnings;
