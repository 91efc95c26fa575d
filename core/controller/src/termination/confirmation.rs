//! Reads a draining node's pods from the API server, since the watch may have missed one.

use joiner_model::Text;
use joiner_state::NodeRecord;
use rustc_hash::{FxHashMap, FxHashSet};

use crate::message::{Command, Job, Signal, Step};
use crate::outbox::Outbox;
use crate::view::View;

/// The nodes whose pods are to be read, with their names, and those whose pods have been read. Both are by uid.
#[derive(Default)]
pub(crate) struct Confirmations {
    wanted: FxHashMap<Text, Text>,
    done: FxHashSet<Text>,
}

impl Confirmations {
    /// The node is woken afterwards.
    pub(super) fn request(&mut self, out: &mut Outbox, node: &NodeRecord) {
        self.wanted.insert(node.uid.clone(), node.name.clone());
        out.wake(Job::ConfirmDrains);
    }

    pub(super) fn is_done(&self, node: &NodeRecord) -> bool {
        self.done.contains(&node.uid)
    }

    pub(super) fn forget(&mut self, node: &NodeRecord) {
        self.wanted.remove(&node.uid);
        self.done.remove(&node.uid);
    }

    /// One job for all nodes, so that deleting a pool does not flood the server.
    pub(crate) fn reconcile(&self, view: &View) -> Step {
        if self.wanted.is_empty() {
            return Step::Idle;
        }
        let read = view.pod_read_command(&Vec::from_iter(self.wanted.values().cloned()));
        Command::InOrder(vec![
            read,
            Command::Signal(Signal::DrainsConfirmed(self.wanted.clone().into_iter().collect())),
        ])
        .into()
    }

    pub(crate) fn note(&mut self, view: &View, out: &mut Outbox, nodes: Vec<(Text, Text)>) {
        for (uid, name) in nodes {
            self.done.extend(self.wanted.remove(&uid).map(|_| uid));
            super::wake_if_deleted(view, out, &name);
        }
    }
}
