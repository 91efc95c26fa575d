//! From a pod's spec to its shape, in two steps: a [`Draft`] holds what the pod says itself, and a [`Resolver`] adds
//! what other objects say. Only the second step is repeated when those change.

mod admission;
mod binding;
mod contention;
mod draft;
mod free_volumes;
mod record;
mod requests;
mod resolve;
mod scarce;
mod table;
mod volumes;

pub(crate) use admission::{admit, apply_priority_class, tolerate};
pub(crate) use contention::{Contested, share_volumes};
pub(crate) use draft::{Draft, spread, toleration};
pub(crate) use free_volumes::FreeVolumes;
pub(crate) use record::{DAEMON_POD, DELETION_COST, MIRROR, exemption, protection};
pub(crate) use requests::{container_requests, requests};
pub(crate) use resolve::{Resolver, Subject, selects_on_topology};
pub(crate) use scarce::short_of_storage;
pub(crate) use table::Pods;
pub(crate) use table::{invalid_protection, withdraw};
