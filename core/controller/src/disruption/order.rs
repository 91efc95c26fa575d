//! The order of a move's evictions.
//!
//! A successor binds at once wherever there is room that is not held, also room that is meant for another pod. So the
//! pods that are planned for the room that kube-scheduler would pick go first, and the rest wait until they have bound.

use std::collections::HashSet;

use joiner_model::{SignedDuration, Text, Timestamp};
use joiner_state::PodRecord;

use super::moves::Move;
use crate::objects::name_of;
use crate::state::State;
use crate::steering;

/// The order is a hint, and a pod that cannot be evicted must not hold up the others.
const LONGEST_WAIT: SignedDuration = SignedDuration::from_secs(10);

#[derive(Default)]
pub(super) struct Order {
    /// The claims that are to be filled first.
    first: Vec<Text>,
    /// The uids of the pods that wait for that.
    waiting: HashSet<Text>,
    until: Timestamp,
}

impl Order {
    pub(super) fn of(state: &State, it: &Move) -> Self {
        let is_held = it.new.iter().any(|claim| steering::hold_for(state, claim).is_some());
        let (first, waiting): (_, Vec<_>) = if is_held {
            (&it.receivers, it.plan.replacements.iter().flat_map(|claim| &claim.pods).collect())
        } else {
            // kube-scheduler prefers the emptiest node.
            (&it.new, it.plan.placements.iter().flat_map(|placement| &placement.pods).collect())
        };
        let waiting = waiting.into_iter().map(|assignment| assignment.pod.uid.clone()).collect();
        let mut order = Self { first: first.clone(), waiting, until: state.now + LONGEST_WAIT };
        order.review(state);
        order
    }

    pub(super) fn review(&mut self, state: &State) {
        if self.until <= state.now || !self.first.iter().any(|claim| steering::expects_pods(state, claim)) {
            *self = Self::default();
        }
    }
}

/// Whether the pod's move wants others evicted before it.
pub(crate) fn must_wait(state: &State, record: &PodRecord) -> bool {
    let claim = record.node.as_ref().and_then(|node| state.index.claim_of(state.index.node(node)?));
    let of_move = claim.and_then(|claim| state.disruption.moves.of_claim(name_of(&**claim)));
    of_move.is_some_and(|it| it.order.waiting.contains(&record.pod.uid))
}
