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
mod kustomize;
mod limits;
mod node_groups;
mod output;
mod peers;
mod prices;
mod repository;
mod requests;
mod savings;
mod simulate;
mod snapshot;
mod support;
mod timeline;
mod warnings;
mod what_if;
