//! Replicas of `joiner-kwok` on a real control plane, behind a `network` that can fail.
//!
//! `races` has the faults that need exact timing, and `handover` measures the standby. The seeded fault runs are in
//! `tests/simulated/faults`.

mod handover;
mod journal;
mod network;
mod races;
mod replicas;
mod tickets;

use std::sync::{Mutex, MutexGuard, PoisonError};

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
