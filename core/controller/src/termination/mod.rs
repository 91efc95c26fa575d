//! Takes a deleted claim or node from its drain to its finalizer.
//!
//! Deleting either deletes the other. While the `node` has our finalizer it leads: the `drain` says which pods are to
//! go, each `eviction` is a job of its own, and a `census` confirms that none is left. Then come the `volumes` and the
//! `machine`. The `claim` goes last.

mod census;
mod claim;
mod drain;
mod eviction;
mod machine;
mod node;
mod volumes;

use std::collections::{HashMap, HashSet};

pub(crate) use claim::{deadline, end_grace, reconcile_claim};
use joiner_model::{Text, Timestamp};
use joiner_state::Change;
pub(crate) use node::reconcile_node;
pub(crate) use volumes::watch;

use crate::objects::provider_id;
use crate::queue::{self, Step};
use crate::state::State;

#[derive(Default)]
pub(crate) struct Termination {
    /// By the deleted node's uid.
    drains: HashMap<Text, node::Times>,
    /// The uids of the nodes that a pod has bound to in spite of their taint.
    unheeded: HashSet<Text>,
    evictions: eviction::Evictions,
    census: census::Census,
    attachments: volumes::Attachments,
    /// By provider ID.
    machines: HashMap<Text, machine::Teardown>,
}

impl Termination {
    pub(crate) fn last_eviction(&self) -> Timestamp {
        self.evictions.last_accepted
    }

    pub(crate) fn note_eviction(&mut self, now: Timestamp) {
        self.evictions.last_accepted = now;
    }
}

/// The jobs of this module that belong to no claim or node.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Key {
    /// Removes the pod with this uid.
    Pod(Text),
    /// Reads the pods of the nodes that seem to be drained.
    Census,
    /// Asks whether a node that is not Ready still has a machine.
    Probe(Text),
}

impl From<Key> for queue::Key {
    fn from(key: Key) -> Self {
        Self::Termination(key)
    }
}

/// Has a pod that waits to be evicted looked at again.
pub(crate) fn wake_eviction(state: &mut State, uid: Text) {
    state.queue.wake(Key::Pod(uid).into());
}

pub(crate) fn reconcile(state: &mut State, key: &Key) -> Step {
    match key {
        Key::Pod(uid) => eviction::reconcile(state, uid),
        Key::Census => census::take(state),
        Key::Probe(node) => machine::probe(state, node),
    }
}

pub(crate) fn observe(state: &mut State, change: &Change) {
    match change {
        Change::Pod(change) => {
            eviction::observe(state, change);
            node::notice_latecomer(state, change);
            if let Some(node) = change.latest().and_then(|record| record.node.as_ref()) {
                wake_if_deleted(state, node);
            }
        }
        Change::Node(change) => {
            let Some(node) = change.latest() else { return };
            if change.new.is_none() {
                state.termination.drains.remove(&node.uid);
                state.termination.unheeded.remove(&node.uid);
                state.termination.census.forget(node);
                if let Some(id) = node.provider_id.as_ref().filter(|_| state.owner_of(node).is_none()) {
                    state.termination.machines.remove(id);
                }
            } else if change.became(|node| node.deleted.is_some()) {
                state.queue.wake_afresh(queue::Key::Node(node.name.clone()));
            }
        }
        Change::Claim(change) if change.new.is_none() => {
            if let Some(id) = change.old.as_deref().and_then(provider_id) {
                state.termination.machines.remove(id);
            }
        }
        _ => {}
    }
}

fn wake_if_deleted(state: &mut State, node: &Text) {
    if state.index.node(node).is_some_and(|node| node.deleted.is_some()) {
        state.queue.wake(queue::Key::Node(node.clone()));
    }
}
