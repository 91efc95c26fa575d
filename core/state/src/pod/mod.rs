//! The table of pods, and what other objects add to a pod's shape.
//!
//! `pod_spec` parses what a pod says by itself, once for each event. A [`Resolver`] then adds its volumes, devices,
//! selected namespaces and default spread constraints. Only this second step is repeated when those objects change.

mod admission;
mod binding;
mod contention;
mod entry;
mod gang_ref;
mod members;
mod record;
mod resolve;
mod resource_claims;
mod storage_check;
mod table;
mod volumes;

pub(crate) use admission::{admit, apply_priority_class, tolerate};
pub(crate) use contention::assign_volumes;
pub(crate) use gang_ref::{GangRef, MemberState, Target};
pub(crate) use record::{consumed_by, exemption, protection};
pub(crate) use resolve::{ContestedVolumes, Resolver, Subject, selects_on_topology};
pub(crate) use storage_check::short_of_storage;
pub(crate) use table::{Pods, invalid_protection};
