//! The last check of a drain: the API server's own word on which pods the node has.

use std::collections::{HashMap, HashSet};

use joiner_model::Text;
use joiner_state::NodeRecord;

use super::Key;
use crate::fresh;
use crate::queue::{Queue, Step};
use crate::state::State;

/// Both by the node's uid.
#[derive(Default)]
pub(super) struct Census {
    wanted: HashMap<Text, Text>,
    taken: HashSet<Text>,
}

impl Census {
    pub(super) fn ask_for(&mut self, node: &NodeRecord, queue: &mut Queue) {
        self.wanted.insert(node.uid.clone(), node.name.clone());
        queue.wake(Key::Census.into());
    }

    pub(super) fn forget(&mut self, node: &NodeRecord) {
        self.wanted.remove(&node.uid);
        self.taken.remove(&node.uid);
    }
}

/// If it is not, it is asked for, and the node is woken afterwards.
pub(super) fn is_taken(state: &mut State, node: &NodeRecord) -> bool {
    let census = &mut state.termination.census;
    let is_taken = census.taken.contains(&node.uid);
    if !is_taken {
        census.ask_for(node, &mut state.queue);
    }
    is_taken
}

/// One job for all nodes, so that deleting a pool does not flood the server.
pub(super) fn take(state: &mut State) -> Step {
    let (uids, names): (Vec<_>, Vec<_>) = state.termination.census.wanted.clone().into_iter().unzip();
    if uids.is_empty() {
        return Step::Rest;
    }
    let (link, read) = (state.link.clone(), fresh::pods_on(state, &names));
    Step::run(async move {
        read.await?;
        link.tell(move |state| {
            let Census { wanted, taken } = &mut state.termination.census;
            taken.extend(uids.into_iter().filter(|uid| wanted.remove(uid).is_some()));
            names.iter().for_each(|name| super::wake_if_deleted(state, name));
        })
        .await;
        Ok(())
    })
}
