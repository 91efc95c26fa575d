//! Disruption and termination by `joiner-kwok`, on a real control plane.

mod consolidation;
mod drains;
mod drift;
mod expiry;
// Shared with the other end-to-end tests, which use the rest of it.
#[allow(dead_code)]
#[path = "../e2e/fixtures.rs"]
mod fixtures;
mod forced;
mod rollback;
mod stage;
mod termination;
