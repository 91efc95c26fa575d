//! The controller: it makes the planner's plans come true, for any [`joiner_cloud::Provider`].
//!
//! # How it runs
//!
//! One task, the `driver`, owns the `State` and never waits for anything but its inbox. Watches, finished writes and
//! scrapes all reach it as closures, through a `Link`. Every replica indexes; only the lease holder goes further.
//!
//! A change to the index is shown to each module's `observe`, which does little more than wake a `Key` in the
//! `queue`. For each woken key the driver calls a *reconciler*: a plain function that reads the state and returns a
//! `Step`. That is to rest, to look again at some time, or to run an *operation*: a future that makes the writes. A key
//! has one operation at a time. When it succeeds the key is reconciled again, and when it fails, after a back-off. So a
//! reconciler needs no memory: it does the first thing that is still to do.
//!
//! The server's answer to a write is put in the index before the operation ends, so a reconciler never sees an object
//! as it was before its own last write. Writes are patches, with the resource version where a change would matter.
//!
//! Planning is an operation too. It runs on a blocking thread, on an immutable snapshot. Provisioning and disruption
//! have a key each, so neither waits for the other. While any watch is behind, only drains go on.
//!
//! # Who does what
//!
//! | Module | Job |
//! |---|---|
//! | `classes` | Node classes, their catalogues, and offerings that have run out |
//! | `pools` | The status and hash of pools; the status of overlays and buffers |
//! | `provisioning` | Batches of pending pods, rounds of planning, new NodeClaims |
//! | `lifecycle` | A claim from launch to initialisation; garbage collection |
//! | `steering` | Where each planned pod is to go, and the cordons, holds and hints that get it there |
//! | `gangs` | A gang's launch, until it binds or is rolled back; the status of ProvisioningRequests |
//! | `disruption` | Which nodes are to go, and their replacement |
//! | `termination` | A deleted claim or node, from its drain to its finalizer |
//! | `clean_up` | Removing our taints and cordons, on a shutdown and after an uninstall |
//! | `shadow` | In a dry run, in place of all but `classes`: what would be done |

mod classes;
mod clean_up;
mod client;
mod cloud;
mod disruption;
mod driver;
mod events;
mod fresh;
mod gangs;
mod host;
mod interruption;
mod lease;
mod lifecycle;
mod link;
mod logging;
pub mod metrics;
mod objects;
mod options;
mod pools;
mod provisioning;
mod queue;
#[cfg(test)]
mod rig;
mod server;
mod shadow;
mod start;
mod state;
mod steering;
mod termination;

use std::sync::{Mutex, MutexGuard, PoisonError};

pub use events::Reason as EventReason;
pub use host::Host;
pub use interruption::Interruption;
pub use joiner_flags::boolean;
pub use options::{Options, parse_flags};
pub use start::{Error, run, run_clean_up, run_hosted};

/// Ignores poisoning: each of our locks guards a value that is whole after every statement.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
