//! The two looks that a move takes at its nodes: before it commits, and before it deletes them.
//!
//! Each first reads the nodes' pods from the API server into the index, since a watch may lag without saying so.

use joiner_model::{Inputs, NewClaim, Node, Owner, SignedDuration, Snapshot, Stay, Text, Timestamp, keys};

use super::moves::{self, Id, Move, Phase};
use super::{Nodes, marks};
use crate::queue::Step;
use crate::state::State;
use crate::{fresh, steering};

/// For the bindings that kube-scheduler had chosen before it saw the taint.
const SCHEDULER_LAG: SignedDuration = SignedDuration::from_millis(500);
/// An older reading is repeated.
const SHELF_LIFE: SignedDuration = SignedDuration::from_secs(2);
/// How long an eviction of ours may be why a PodDisruptionBudget allows none.
const RECOVERY: SignedDuration = SignedDuration::from_mins(2);

/// Why a move is rolled back.
#[derive(Debug, thiserror::Error)]
pub(super) enum Trouble {
    #[error("node {0} {1}")]
    Blocked(Text, Stay),
    #[error("pod {pod} has just bound to node {node}")]
    NewPod { node: Text, pod: String },
    #[error("node {0} does not have the devices for the pods that it was to take")]
    ShortOfDevices(Text),
    #[error("{0}")]
    Outdated(&'static str),
    #[error("its nodes could not be tainted and read in time")]
    Unwritable,
    #[error("its replacement {claim} {}", if *.launched { "was deleted" } else { "could not be launched" })]
    LostReplacement { claim: Text, launched: bool },
    #[error("its replacements, or the PodDisruptionBudgets of its pods, were not ready in time")]
    TimedOut,
    #[error("{daemon_set} has no Ready pod on node {node}, which was to take its pods")]
    DaemonSet { daemon_set: Owner, node: Text },
    #[error("node {0} does not have the storage for the pods that it was to take")]
    ShortOfStorage(Text),
    #[error("of an internal error")]
    Panicked,
}

/// What a move waits for before it deletes its nodes.
pub(super) enum Wait {
    /// A PodDisruptionBudget that our own evictions may have used up.
    Pdb(Text, Stay),
    DaemonSet {
        daemon_set: Owner,
        node: Text,
    },
    /// A node has yet to show the local storage that it was expected to have.
    Storage(Text),
}

pub(super) struct View<'s> {
    pub(super) snapshot: &'s Snapshot,
    pub(super) inputs: &'s Inputs,
    pub(super) nodes: Nodes<'s>,
}

fn is_looking(it: &Move) -> bool {
    matches!(it.phase, Phase::FirstLook | Phase::LastLook)
}

/// Whether the move's pods have been read for the look that it is taking.
pub(super) fn is_fresh(it: &Move, now: Timestamp) -> bool {
    now < it.read_at + SHELF_LIFE
}

/// Whether the move has something to judge on a snapshot.
pub(super) fn is_due(state: &State, it: &Move) -> bool {
    let may_drain = || it.new.iter().all(|claim| moves::is_up(state, claim)) && marks::are_in_place(state, it);
    match it.phase {
        Phase::FirstLook => is_fresh(it, state.now),
        Phase::Launching => may_drain(),
        Phase::LastLook => is_fresh(it, state.now) && may_drain(),
        _ => false,
    }
}

pub(super) fn read_pods(state: &mut State, id: Id) -> Step {
    let Some(it) = state.disruption.moves.all.get(&id).filter(|it| is_looking(it)) else { return Step::Rest };
    if is_fresh(it, state.now) {
        return Step::At(it.read_at + SHELF_LIFE);
    }
    if it.phase == Phase::FirstLook && state.now < it.since + SCHEDULER_LAG {
        return Step::At(it.since + SCHEDULER_LAG);
    }
    let (link, since) = (state.link.clone(), it.since);
    let read = fresh::pods_on(state, &it.plan.nodes);
    Step::run(async move {
        read.await?;
        link.tell(move |state| {
            if let Some(it) = state.disruption.moves.all.get_mut(&id).filter(|it| it.since == since) {
                it.read_at = state.now;
            }
            moves::nudge(state);
        })
        .await;
        Ok(())
    })
}

/// Whether the move may commit.
pub(super) fn first(state: &State, it: &Move, view: &View) -> Result<(), Trouble> {
    // Nothing has been launched yet, so nothing is wasted by giving up. A later search finds the move again.
    if let Some(Wait::Pdb(node, stay)) = recheck(state, it, view)? {
        return Err(Trouble::Blocked(node, stay));
    }
    for node in it.plan.nodes.iter().filter_map(|name| view.nodes.get(name)) {
        if let Some(pod) = node.pods.iter().find(|pod| pod.is_reschedulable() && !it.known.contains(&pod.uid)) {
            return Err(Trouble::NewPod { node: node.name.clone(), pod: pod.to_string() });
        }
    }
    for pool in it.plan.replacements.iter().map(|claim| &claim.pool) {
        let (then, now) = (it.basis.pools.get(&**pool), state.index.pool(pool));
        if then.zip(now).is_none_or(|(then, now)| then.spec.template != now.spec.template) {
            return Err(Trouble::Outdated("the pool of a replacement was edited"));
        }
        if it.basis.epoch != state.provisioning.epoch() && exceeds_limits(it, view, pool) {
            return Err(Trouble::Outdated("the pool of a replacement has reached its limits"));
        }
    }
    Ok(())
}

fn exceeds_limits(it: &Move, view: &View, name: &Text) -> bool {
    let Some(pool) = view.snapshot.pools.iter().find(|pool| pool.name == *name) else { return false };
    // A static pool's limit also counts the nodes on their way out.
    let counts = |node: &&Node| {
        node.pool() == Some(name) && (pool.replicas.is_some() || !(node.leaving || it.plan.nodes.contains(&node.name)))
    };
    let old = view.snapshot.nodes.iter().map(|node| &**node).filter(counts).map(|node| &node.capacity);
    let new = it.plan.replacements.iter().filter(|claim| claim.pool == *name);
    let capacities: Vec<_> = old.chain(new.map(|claim: &NewClaim| &claim.largest_capacity)).collect();
    pool.limits.iter().any(|(resource, limit)| {
        let amounts = capacities.iter().map(|it| if &**resource == keys::NODES { 1 } else { it.get(resource) });
        amounts.fold(0, i64::saturating_add) > *limit
    })
}

/// What the move has to wait for, if it may not delete its nodes now.
pub(super) fn last(state: &mut State, it: &Move, view: &View) -> Result<Option<Wait>, Trouble> {
    let wait = recheck(state, it, view)?;
    let replacements = it.new.iter().filter_map(|claim| Some(&state.index.node_of(state.index.claim(claim)?)?.name));
    let nodes: Vec<_> = replacements.chain(it.plan.placements.iter().map(|it| &it.node)).cloned().collect();
    Ok(wait.or_else(|| {
        nodes.into_iter().find_map(|node| {
            Some(Wait::DaemonSet { daemon_set: steering::awaited_daemon(state, &node, &it.plan.nodes)?, node })
        })
    }))
}

/// Whether the nodes may still go, and their pods still have their places.
fn recheck(state: &State, it: &Move, view: &View) -> Result<Option<Wait>, Trouble> {
    let is_leaving =
        |claim: &Text| moves::is_lost(state, claim) || state.context.claims.get(claim).is_some_and(|it| it.leaving);
    if it.receivers.iter().any(is_leaving) {
        return Err(Trouble::Outdated("a node that was to take its pods is leaving"));
    }
    let can_receive = |name: &Text| {
        state.index.node(name).is_some_and(|node| node.is_ready() && !node.cordoned && node.deleted.is_none())
    };
    if !it.plan.placements.iter().all(|placement| can_receive(&placement.node)) {
        return Err(Trouble::Outdated("a node that was to take its pods can no longer do so"));
    }
    // A replacement was chosen for the devices that its type was said to have.
    let replacements = it.new.iter().filter_map(|claim| Some(&state.index.node_of(state.index.claim(claim)?)?.name));
    let receivers = replacements.chain(it.plan.placements.iter().map(|placement| &placement.node));
    let receivers: Vec<_> = receivers.filter_map(|name| Some(&***view.nodes.get(name)?)).collect();
    if let Some(node) = joiner_planner::short_of_devices(view.snapshot, &receivers) {
        return Err(Trouble::ShortOfDevices(node.name.clone()));
    }
    let mut wait = state.index.short_of_storage(&receivers).map(|node| Wait::Storage(node.name.clone()));
    for claim in moves::remaining(state, it) {
        let Some(node) = state.index.node_of(claim).and_then(|node| view.nodes.get(&node.name)) else { continue };
        match joiner_planner::blocker(view.snapshot, view.inputs, node, it.plan.reason) {
            None => {}
            // Moves run side by side, and one's drain must not waste another's replacements.
            Some(stay @ Stay::Pdb { .. }) if state.now < state.termination.last_eviction() + RECOVERY => {
                wait = Some(Wait::Pdb(node.name.clone(), stay));
            }
            Some(stay) => return Err(Trouble::Blocked(node.name.clone(), stay)),
        }
    }
    Ok(wait)
}
