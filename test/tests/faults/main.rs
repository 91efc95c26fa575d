//! Two replicas of `joiner-kwok` on a real control plane, under faults.
//!
//! A `storm` deals each `fault` to the `replicas`, their `network` or the API server, while the `workload` changes.
//! The `journal` and the `witness` report what must never happen, and `rest` what must not last. `sabotage` shows that
//! each of those checks can fail, `staged` has the cases that need exact timing, and `handover` measures the standby.

// Shared with other tests, which use the rest of them.
#[allow(dead_code)]
#[path = "../generated/dice.rs"]
mod dice;
mod fault;
#[allow(dead_code)]
#[path = "../e2e/fixtures.rs"]
mod fixtures;
mod handover;
mod journal;
mod network;
mod replicas;
mod rest;
mod sabotage;
mod staged;
mod storm;
mod successors;
mod witness;
mod workload;

use std::sync::{Mutex, MutexGuard, PoisonError};

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
