//! The `PreferNoSchedule` taint on the nodes that a group of evicted pods is not meant for. It can keep no pod from running.

use std::collections::{BTreeSet, HashSet};
use std::sync::Arc;

use joiner_model::{Text, keys};
use joiner_state::NodeRecord;

use super::ledger::{Status, Target};
use super::room::{could_run, outline, room};
use super::{is_leaving, node_at, target_of};
use crate::objects::{has_taint, set_taint};
use crate::queue::Key;
use crate::state::State;

/// Of the nodes that await no pod, only the emptiest this many get it. kube-scheduler prefers those.
const MOST_BYSTANDERS: usize = 100;

#[derive(Default)]
pub(super) struct Hints {
    /// The nodes that should have it.
    avoided: HashSet<Text>,
    /// Those whose taint may not be as it should be yet.
    unwritten: HashSet<Text>,
}

pub(super) fn update(state: &State, node: &mut NodeRecord) {
    // kube-scheduler scales its score to the node with the most such taints, so a second would weaken all the others.
    let is_wanted = state.steering.hints.avoided.contains(&node.name) && !has_taint(node, keys::NEXT_TO_GO_TAINT);
    set_taint(node, keys::AVOID_TAINT, "PreferNoSchedule", is_wanted);
}

fn set(state: &mut State, node: Text, is_avoided: bool) {
    let hints = &mut state.steering.hints;
    if if is_avoided { hints.avoided.insert(node.clone()) } else { hints.avoided.remove(&node) } {
        hints.unwritten.insert(node.clone());
        state.queue.wake(Key::Node(node));
    }
}

/// Makes `targets` the only nodes with room for these pods that have no hint.
pub(super) fn point_to(state: &mut State, targets: &BTreeSet<Target>, pods: &HashSet<Text>) {
    let (ledger, avoided) = (&state.steering.ledger, &state.steering.hints.avoided);
    let is_elsewhere = ledger.places().any(|it| it.status != Status::Waiting && !targets.contains(&it.target));
    // With one destination in all, a stray takes no room that is needed.
    if !state.options.planning.steers_pods() || (avoided.is_empty() && !is_elsewhere) {
        return;
    }
    let mut shapes: Vec<_> = pods.iter().filter_map(|uid| Some(&ledger.place(uid)?.pod.shape)).collect();
    shapes.sort_by_key(|shape| Arc::as_ptr(shape));
    shapes.dedup();
    let open: Vec<_> = targets.iter().filter_map(|target| Some(node_at(state, target)?.name.clone())).collect();
    let (mut awaiting, mut bystanders) = (Vec::new(), Vec::new());
    for node in state.index.nodes().filter(|node| !avoided.contains(&node.name) && !open.contains(&node.name)) {
        let Some(claim) = state.index.claim_of(node).filter(|_| !is_leaving(state, &node.name)) else { continue };
        let room = room(state, node);
        let mut fitting = shapes.iter().filter(|shape| shape.requests.fits_in(&room)).peekable();
        if fitting.peek().is_none() || {
            let outline = outline(state, claim, node);
            !fitting.any(|shape| could_run(shape, &outline))
        } {
            continue;
        }
        if ledger.sites.contains_key(&target_of(state, &node.name)) {
            awaiting.push(node.name.clone());
        } else {
            let free = |name| room.get(name) as f64 / node.allocatable.get(name).max(1) as f64;
            bystanders.push((free(keys::CPU) + free(keys::MEMORY), node.name.clone()));
        }
    }
    bystanders.sort_by(|a, b| b.0.total_cmp(&a.0));
    let hinted = avoided.iter().filter(|node| !ledger.sites.contains_key(&target_of(state, node))).count();
    bystanders.truncate(MOST_BYSTANDERS.saturating_sub(hinted));
    awaiting.into_iter().chain(bystanders.into_iter().map(|(_, node)| node)).for_each(|node| set(state, node, true));
    open.into_iter().for_each(|node| set(state, node, false));
}

/// Between groups the last destinations get it too, or they would draw every new pod.
pub(super) fn level(state: &mut State, targets: &BTreeSet<Target>) {
    let has_more = state.steering.ledger.places().any(|place| matches!(place.status, Status::Moving(_)));
    if has_more && !state.steering.hints.avoided.is_empty() {
        let nodes: Vec<_> = targets.iter().filter_map(|target| Some(node_at(state, target)?.name.clone())).collect();
        nodes.into_iter().for_each(|node| set(state, node, true));
    }
}

pub(super) fn clear(state: &mut State) {
    std::mem::take(&mut state.steering.hints).avoided.into_iter().for_each(|node| state.queue.wake(Key::Node(node)));
}

pub(super) fn are_written(state: &mut State) -> bool {
    let Hints { avoided, unwritten } = &mut state.steering.hints;
    unwritten.retain(|name| {
        let node = state.index.node(name).filter(|node| node.deleted.is_none() && state.index.claim_of(node).is_some());
        node.is_some_and(|node| {
            has_taint(node, keys::AVOID_TAINT) != (avoided.contains(name) && !has_taint(node, keys::NEXT_TO_GO_TAINT))
        })
    });
    unwritten.is_empty()
}
