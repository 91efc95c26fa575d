//! The controller. It carries out the planner's plans, for any [`joiner_cloud::Provider`].
//!
//! # Flow
//!
//! ```text
//! watch -> index -> driver -> module -> Command -> executor -> API server, cloud, planner
//!                     ^          |                     |
//!                     +-- Signal +---------------------+
//! ```
//!
//! One task runs the `driver`. It owns the modules, and is the only code that knows them all. A module owns its state,
//! reads the `View`, and never waits or calls a server. It may log, and count in metrics. It has three kinds of input:
//!
//! - A **change** to the index. It mostly answers by waking a `Job` in the `queue`.
//! - A **job** that is due. It answers with a `Step`: stay idle, come back at some time, or run a `Command`. A job runs
//!   one command at a time and is due again afterwards, so it only has to do the first thing that is still undone.
//! - A **`Signal`**, from another module or from the `executor`, which runs the commands.
//!
//! Planning is a command too, on an immutable snapshot. What the modules remember enters a snapshot through their
//! `fill` methods, as a [`joiner_state::Context`]. Time, randomness and threads come from [`joiner_cloud::Runtime`].
//! Every replica watches and indexes. Only the lease holder runs jobs, and while a watch is behind, only those of drains.
//!
//! # Modules
//!
//! | Module | Job |
//! |---|---|
//! | `classes` | Node classes, their catalogues, and shortages |
//! | `pools` | The status and hash of pools; the status of overlays and buffers |
//! | `provisioning` | Batches of pending pods, and their plans |
//! | `claims` | Creating the NodeClaims that plans ask for |
//! | `lifecycle` | A claim from launch to initialisation; garbage collection |
//! | `steering` | Nominations, and the cordons, holds and hints that get pods to their nodes |
//! | `gangs` | A gang's launch, until it binds or is rolled back; ProvisioningRequests |
//! | `disruption`, `interruption` | Which nodes go, and their replacement |
//! | `rolling` | The pace of a move's evictions, and replacing a last Ready pod first |
//! | `scale_downs` | The deletion costs of pods |
//! | `trend` | How fast the load is changing |
//! | `termination` | A deleted claim or node, from its drain to its finalizer |
//! | `shadow` | In a dry run, in place of all but `classes`: what would be done |

mod back_off;
mod claims;
mod classes;
mod clean_up;
mod client;
mod cluster_metrics;
mod daemons;
mod deletions;
mod detach;
mod disruption;
mod driver;
mod error;
mod events;
mod executor;
mod fit;
mod gangs;
mod history;
mod interruption;
mod lease;
mod lifecycle;
mod logging;
mod message;
pub mod metrics;
mod nominations;
mod objects;
mod options;
mod outbox;
mod pool_hash;
mod pools;
mod provider_info;
mod provisioning;
mod queue;
mod replica;
mod rolling;
mod scale_downs;
mod server;
mod shadow;
mod start;
mod steering;
mod termination;
mod trend;
mod view;
mod watch;
mod write_permit;

use std::sync::{Mutex, MutexGuard, PoisonError};

pub use error::Error;
pub use joiner_flags::boolean;
pub use options::{Options, parse_flags};
pub use replica::run_embedded;
pub use start::{run, run_clean_up};

/// Ignores poisoning: each of our locks guards a value that is whole after every statement.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
