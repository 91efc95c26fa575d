//! Disruption and termination by `joiner-kwok`, on a real control plane.

mod consolidation;
mod drains;
mod drift;
mod expiry;
mod forced;
mod rollback;
mod termination;
