//! The taints that moves put on nodes.

use std::collections::HashSet;
use std::sync::Arc;

use joiner_model::{SignedDuration, Text, keys};
use joiner_state::NodeRecord;

use super::moves::{self, Move, Phase};
use crate::objects::{has_taint, is_deleting, name_of, set_taint};
use crate::queue::{Key, Step};
use crate::state::State;

/// Left by a move of Karpenter before 1.0. From 1.1 on nothing lifts it, and the node takes no pod again.
const V1BETA1_TAINT: &str = "karpenter.sh/disruption";
/// How long a drain waits for the taints of the nodes that are next to go. They are only a hint.
const LONGEST_WAIT: SignedDuration = SignedDuration::from_secs(10);
/// How long they outlast their move, for the next one to be proposed.
const LINGER: SignedDuration = SignedDuration::from_secs(20);

#[derive(Default)]
pub(super) struct Marks {
    next_to_go: HashSet<Text>,
}

/// For any node that is not being deleted, when steering has nothing to write.
pub(crate) fn reconcile_node(state: &mut State, node: &Arc<NodeRecord>) -> Step {
    let Some(new) = corrected(state, node) else { return Step::Rest };
    let (link, old) = (state.link.clone(), node.clone());
    Step::run(async move { link.update_node(&old, &new).await })
}

/// The node with the taints that it should have, if it has others.
fn corrected(state: &State, node: &NodeRecord) -> Option<NodeRecord> {
    let claim = state.index.claim_of(node).filter(|claim| !is_deleting(&***claim) && node.deleted.is_none())?;
    let is_moving = state.disruption.moves.of_claim(name_of(&**claim)).is_some();
    let is_next = state.disruption.marks.next_to_go.contains(&node.name);
    let mut new = node.clone();
    let changed = set_taint(&mut new, keys::DISRUPTED_TAINT, "NoSchedule", is_moving)
        | set_taint(&mut new, keys::NEXT_TO_GO_TAINT, "PreferNoSchedule", is_next)
        | set_taint(&mut new, V1BETA1_TAINT, "NoSchedule", false);
    changed.then_some(new)
}

/// Whether the move's pods are to be kept off the nodes that are next to go.
fn steers_by_preference(it: &Move) -> bool {
    !it.plan.next_to_go.is_empty() && moves::assignments(&it.plan).next().is_some()
}

/// Whether the move's drain need not wait for those taints.
pub(super) fn are_in_place(state: &State, it: &Move) -> bool {
    let is_pending = |name: &Text| {
        state.disruption.marks.next_to_go.contains(name)
            && state.index.node(name).is_some_and(|it| it.deleted.is_none() && !has_taint(it, keys::NEXT_TO_GO_TAINT))
    };
    it.started + LONGEST_WAIT <= state.now || !it.plan.next_to_go.iter().any(is_pending)
}

/// A committed move adds its nodes. They stay while another is on its way, so back-to-back moves write nothing.
pub(super) fn choose_next_to_go(state: &mut State) -> Step {
    let (ours, now) = (&state.disruption, state.now);
    let steering = ours.moves.all.values().filter(|it| steers_by_preference(it));
    let steering = steering.filter(|_| state.options.planning.steers_pods());
    let is_under_way = |it: &&Move| (Phase::Launching..Phase::Done).contains(&it.phase);
    let (under_way, others): (Vec<_>, Vec<_>) = steering.partition(is_under_way);
    let ends = others.iter().filter(|it| it.phase == Phase::Done).map(|it| it.since + LINGER);
    let review_at = ends.filter(|end| now < *end).min();

    let others = others.iter().filter(|it| it.phase != Phase::Done || now < it.since + LINGER).map(|it| &it.plan);
    let kept = others.chain(ours.search.proposals()).flat_map(|plan| &plan.next_to_go);
    let kept = kept.filter(|name| ours.marks.next_to_go.contains(*name));
    let mut wanted: HashSet<_> = under_way.iter().flat_map(|it| &it.plan.next_to_go).chain(kept).collect();
    for placement in ours.moves.all.values().filter(is_under_way).flat_map(|it| &it.plan.placements) {
        wanted.remove(&placement.node);
    }
    let wanted = wanted.into_iter().cloned().collect();
    set_next_to_go(state, wanted);
    review_at.map_or(Step::Rest, Step::At)
}

fn set_next_to_go(state: &mut State, wanted: HashSet<Text>) {
    let marks = &mut state.disruption.marks;
    marks.next_to_go.symmetric_difference(&wanted).for_each(|name| state.queue.wake(Key::Node(name.clone())));
    marks.next_to_go = wanted;
}
