//! Gathers the pods that an eviction would harm, where that costs nothing, so that they keep few nodes from being moved.

use std::cmp::Reverse;

use super::apart::replicated_owner;
use super::state::{PodPlacement, SearchState};

/// How many nodes a pod is offered to, which keeps the search linear.
const MAX_TARGETS: usize = 16;

impl SearchState<'_, '_> {
    pub(crate) fn gather_harmed_pods(&mut self, first_planned: usize) {
        let problem = self.problem;
        let is_harmed = |placed: &PodPlacement| problem.snapshot.is_harmed_by_eviction(problem.pods[placed.pod]);
        let harmed_on =
            |state: &Self, at: usize| Vec::from_iter(state.planned[at].placements.iter().copied().filter(is_harmed));
        let counts = (first_planned..self.planned.len()).map(|at| (Reverse(harmed_on(self, at).len()), at));
        let mut order = Vec::from_iter(counts.filter(|(Reverse(count), _)| *count > 0));
        order.sort();
        for rank in (1..order.len()).rev() {
            let source = order[rank].1;
            // A node that has nothing else is no better off with other pods.
            let harmed = Some(harmed_on(self, source)).filter(|it| it.len() < self.planned[source].placements.len());
            for placed in harmed.into_iter().flatten() {
                let joins_sibling = |other: &PodPlacement| {
                    let owner = replicated_owner(problem.pods[other.pod]);
                    owner.is_some() && self.planned[source].placements.iter().any(|it| self.owner_of(it) == owner)
                };
                let may_return = |other: &PodPlacement| !is_harmed(other) && !joins_sibling(other);
                let mut targets = order[..rank.min(MAX_TARGETS)].iter();
                let Some(nodes) = targets.find_map(|&(_, target)| self.exchange(placed, source, target, &may_return))
                else {
                    break;
                };
                self.replace_planned(nodes);
            }
        }
    }
}
