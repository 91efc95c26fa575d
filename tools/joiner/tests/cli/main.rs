//! The `joiner` binary, run as users run it.
#![allow(clippy::unwrap_used)]

mod class_edits;
mod classes;
mod cluster;
mod controls;
mod devices;
mod errors;
mod examples;
mod explain;
mod flags;
mod formats;
mod gangs;
mod habits;
mod html;
mod limits;
mod output;
mod peers;
mod prices;
mod requests;
mod savings;
mod simulate;
mod snapshot;
mod support;
mod timeline;
mod warnings;
mod what_if;
