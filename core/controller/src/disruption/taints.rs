//! The taints that moves put on nodes: `karpenter.sh/disrupted` on their own, and `PreferNoSchedule` on the nodes that
//! are *next to go*, so that evicted pods avoid the nodes that a later move will remove.

use std::sync::Arc;

use joiner_model::{SignedDuration, Text, keys};
use joiner_state::NodeRecord;
use rustc_hash::FxHashSet;

use super::Disruption;
use super::moves::{self, Move, Phase};
use crate::message::{Command, Edit, Job, Step};
use crate::objects::{has_taint, is_deleting, name_of, set_taint};
use crate::outbox::Outbox;
use crate::view::View;

/// How long a drain waits for the taints of the nodes that are next to go. They only state a preference.
const LONGEST_WAIT: SignedDuration = SignedDuration::from_secs(10);
/// How long they outlast their move, for the next one to be proposed.
const LINGER: SignedDuration = SignedDuration::from_secs(20);

impl Disruption {
    /// For any node that is not being deleted: gives it the taints that it should have, and removes the others.
    pub(crate) fn reconcile_node(&self, view: &View, node: &Arc<NodeRecord>) -> Step {
        let Some(claim) = view.index.claim_of(node).filter(|claim| !is_deleting(&***claim)) else { return Step::Idle };
        let (mut new, is_moving) = ((**node).clone(), self.moves.of_claim(name_of(&**claim)).is_some());
        let is_changed = set_taint(&mut new, keys::DISRUPTED_TAINT, "NoSchedule", is_moving)
            | set_taint(&mut new, keys::NEXT_TO_GO_TAINT, "PreferNoSchedule", self.next_to_go.contains(&node.name));
        if is_changed { Command::UpdateNode(Edit::new(node, new)).into() } else { Step::Idle }
    }

    /// Whether the move's next-to-go nodes have their taints, or have been waited for long enough.
    pub(super) fn are_next_to_go_tainted(&self, view: &View, it: &Move) -> bool {
        let is_pending = |name: &Text| {
            self.next_to_go.contains(name)
                && view
                    .index
                    .node(name)
                    .is_some_and(|it| it.deleted.is_none() && !has_taint(it, keys::NEXT_TO_GO_TAINT))
        };
        it.started + LONGEST_WAIT <= view.now || !it.plan.next_to_go.iter().any(is_pending)
    }

    /// A committed move taints its next-to-go nodes. The taints stay while another move is proposed, to save writes.
    pub(crate) fn choose_next_to_go(&mut self, view: &View, out: &mut Outbox) -> Step {
        let (ours, now) = (&*self, view.now);
        let relevant = ours.moves.all.values().filter(|it| steers_by_preference(it));
        let relevant = relevant.filter(|_| view.options.planning.steers_pods());
        let is_under_way = |it: &&Move| (Phase::Launching..Phase::Done).contains(&it.phase);
        let (under_way, others): (Vec<_>, Vec<_>) = relevant.partition(is_under_way);
        let ends = others.iter().filter(|it| it.phase == Phase::Done).map(|it| it.since + LINGER);
        let review_at = ends.filter(|end| now < *end).min();

        let others = others.iter().filter(|it| it.phase != Phase::Done || now < it.since + LINGER).map(|it| &it.plan);
        let kept = others.chain(ours.search.proposals()).flat_map(|plan| &plan.next_to_go);
        let kept = kept.filter(|name| ours.next_to_go.contains(*name));
        let mut wanted: FxHashSet<_> = under_way.iter().flat_map(|it| &it.plan.next_to_go).chain(kept).collect();
        for placement in ours.moves.all.values().filter(is_under_way).flat_map(|it| &it.plan.placements) {
            wanted.remove(&placement.node);
        }
        let wanted: FxHashSet<_> = wanted.into_iter().cloned().collect();
        self.next_to_go.symmetric_difference(&wanted).for_each(|name| out.wake(Job::Node(name.clone())));
        self.next_to_go = wanted;
        review_at.map_or(Step::Idle, Step::At)
    }
}

/// Whether the move's pods are to be kept off the nodes that are next to go.
fn steers_by_preference(it: &Move) -> bool {
    !it.plan.next_to_go.is_empty() && moves::assignments(&it.plan).next().is_some()
}
