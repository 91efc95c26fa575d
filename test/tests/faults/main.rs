//! Two replicas of `joiner-kwok` on a real control plane, under faults.
//!
//! A `storm` deals each `fault` to the `replicas`, their `network` or the API server, while the `workload` changes. The
//! `journal` and the `monitor` report what must never happen, and `recovery` what must not last. `sabotage` shows that
//! each of those checks can fail, `races` has the cases that need exact timing, and `handover` measures the standby.

mod fault;
mod handover;
mod journal;
mod monitor;
mod network;
mod races;
mod recovery;
mod replicas;
mod sabotage;
mod storm;
mod successors;
mod workload;

use std::sync::{Mutex, MutexGuard, PoisonError};

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
