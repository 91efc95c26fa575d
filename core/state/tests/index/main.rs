//! Each test applies objects to an index, and looks at the snapshot.

// Helpers outside `#[test]` functions may panic too.
#![allow(clippy::unwrap_used)]

mod catalogs;
mod demand;
mod events;
mod files;
mod fixture;
mod gangs;
mod nodes;
mod pools;
mod requests;
mod server;
mod shapes;
mod volumes;
mod workloads;
