//! Takes a deleted claim or node from its drain to the removal of its finalizer.
//!
//! Deleting either deletes the other. The `node` goes first: `drain` says which pods are to go, each `eviction` is a job
//! of its own, and a `confirmation` from the API server shows that none is left. Then its `volumes` detach, and its
//! `instance` is terminated. The `claim` goes last.

mod claim;
mod confirmation;
mod drain;
mod eviction;
mod instance;
mod node;
mod volumes;

use joiner_model::Text;
use joiner_state::{Change, RawObject};
use kube::runtime::watcher::Event;
use rustc_hash::{FxHashMap, FxHashSet};

use crate::message::Job;
use crate::objects::provider_id;
use crate::outbox::Outbox;
use crate::view::View;

#[derive(Default)]
pub(crate) struct Termination {
    /// By the deleted node's uid.
    drains: FxHashMap<Text, node::Times>,
    /// The uids of the nodes that a pod has bound to in spite of their taint.
    bound_despite_taint: FxHashSet<Text>,
    pub(crate) evictions: eviction::Evictions,
    pub(crate) confirmations: confirmation::Confirmations,
    attachments: volumes::Attachments,
    pub(crate) instances: instance::Instances,
}

impl Termination {
    pub(crate) fn observe_attachment(&mut self, view: &View, out: &mut Outbox, event: Event<RawObject>) {
        self.attachments.observe(event).iter().for_each(|node| wake_if_deleted(view, out, node));
    }

    pub(crate) fn observe(&mut self, view: &View, out: &mut Outbox, change: &Change) {
        match change {
            Change::Pod(change) => {
                self.evictions.observe(view, out, change);
                self.note_late_binding(view, change);
                if let Some(node) = change.latest().and_then(|record| record.node.as_ref()) {
                    wake_if_deleted(view, out, node);
                }
            }
            Change::Node(change) => {
                let Some(node) = change.latest() else { return };
                if change.new.is_none() {
                    self.drains.remove(&node.uid);
                    self.bound_despite_taint.remove(&node.uid);
                    self.confirmations.forget(node);
                    if let Some(id) = node.provider_id.as_ref().filter(|_| view.owner_of(node).is_none()) {
                        self.instances.forget(id);
                    }
                } else if change.became(|node| node.deleted.is_some()) {
                    out.restart(Job::Node(node.name.clone()));
                }
            }
            Change::Claim(change) if change.new.is_none() => {
                if let Some(id) = change.old.as_deref().and_then(provider_id) {
                    self.instances.forget(id);
                }
            }
            _ => {}
        }
    }
}

fn wake_if_deleted(view: &View, out: &mut Outbox, node: &Text) {
    if view.index.node(node).is_some_and(|node| node.deleted.is_some()) {
        out.wake(Job::Node(node.clone()));
    }
}
