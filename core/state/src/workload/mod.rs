//! What workloads, PodDisruptionBudgets and CapacityBuffers add to a snapshot.

mod buffers;
mod daemons;
pub(crate) mod defaults;
pub(crate) mod edits;
mod expand;
mod pdbs;
mod rollouts;
mod strategies;

pub(crate) use buffers::BufferEntry;
pub(crate) use daemons::daemons;
pub(crate) use expand::{Expansion, add_namespaces, provide_claims};
pub(crate) use pdbs::Pdbs;
pub(crate) use rollouts::{Rollouts, deployment_is_rolling};
pub(crate) use strategies::Strategies;
