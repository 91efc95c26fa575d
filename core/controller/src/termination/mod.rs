//! Takes a deleted claim or node from its drain to its finalizer.

use std::sync::Arc;

use joiner_crds::NodeClaim;
use joiner_state::{Change, NodeRecord};

use crate::queue::Step;
use crate::state::State;

#[derive(Default)]
pub(crate) struct Termination {}

/// The jobs of this module that belong to no claim or node.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Key {}

/// Starts the watches of kinds that the index does not read.
pub(crate) fn watch(_state: &mut State) {}

pub(crate) fn observe(_state: &mut State, _change: &Change) {}

pub(crate) fn reconcile(_state: &mut State, key: &Key) -> Step {
    match *key {}
}

/// For a claim that is being deleted.
pub(crate) fn reconcile_claim(_state: &mut State, _claim: &Arc<NodeClaim>) -> Step {
    Step::Rest
}

/// For any node that is being deleted, ours or not.
pub(crate) fn reconcile_node(_state: &mut State, _node: &Arc<NodeRecord>) -> Step {
    Step::Rest
}
