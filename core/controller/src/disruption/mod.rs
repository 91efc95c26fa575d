//! Decides which nodes are to go, and replaces them.

use std::sync::Arc;

use joiner_crds::NodeClaim;
use joiner_state::{Change, NodeRecord};

use crate::queue::Step;
use crate::state::State;

#[derive(Default)]
pub(crate) struct Disruption {}

/// The jobs of this module that belong to no claim or node.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Key {}

/// Called once, when this replica leads and has synced. Every claim and node is reconciled afterwards.
pub(crate) fn take_over(_state: &mut State) {}

pub(crate) fn observe(_state: &mut State, _change: &Change) {}

pub(crate) fn reconcile(_state: &mut State, key: &Key) -> Step {
    match *key {}
}

/// For a claim that is not being deleted, when its lifecycle has nothing to write.
pub(crate) fn reconcile_claim(_state: &mut State, _claim: &Arc<NodeClaim>) -> Step {
    Step::Rest
}

/// For any node that is not being deleted, when steering has nothing to write.
pub(crate) fn reconcile_node(_state: &mut State, _node: &Arc<NodeRecord>) -> Step {
    Step::Rest
}

/// Adds the gauges that are derived from the current state.
pub(crate) fn scrape(_state: &mut State, _scrape: &mut crate::metrics::Scrape) {}
