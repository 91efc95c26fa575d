//! Disruption by `joiner-kwok`, on a real control plane. What needs no real server is in `tests/simulated`.

mod consolidation;
mod controls;
mod drains;
mod drift;
mod rollback;
mod rolling;
