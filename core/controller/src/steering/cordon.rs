//! The cordon that keeps workloads off a new node until its DaemonSet pods are bound, which all tolerate a cordon.
//!
//! It also stands in for a hold until the node's pods have their tolerations, and then becomes that hold in one patch.

use std::collections::{HashMap, HashSet};

use joiner_crds::condition::INITIALIZED;
use joiner_crds::{Conditioned, NodeClaim};
use joiner_model::{Effect, Owner, SignedDuration, Taint, Text, Timestamp, keys};
use joiner_state::{NodeRecord, PodRecord, Transition};

use super::ledger::Target;
use super::room::{could_run, outline};
use super::{daemons, holds, knows_holds, tolerations};
use crate::events::{on_node_and_claim, reasons};
use crate::objects::{has_taint, is_registered, name_of, startup_taint, uncordon};
use crate::queue::Key;
use crate::state::State;

/// How long a node that has started waits, with no DaemonSet pod bound or no toleration added anywhere.
const PATIENCE: SignedDuration = SignedDuration::from_secs(10);
/// In a large scale-up DaemonSet pods are made slowly. Other nodes' pods extend the wait to this much.
const LONGEST_QUEUE: SignedDuration = SignedDuration::from_mins(2);
/// From when the node is Ready, whatever happens.
const LONGEST_CORDON: SignedDuration = SignedDuration::from_mins(5);
const POLL: SignedDuration = SignedDuration::from_secs(1);

#[derive(Default)]
pub(super) struct Cordons {
    /// By node.
    waits: HashMap<Text, Wait>,
    /// Booting nodes that the last leader left with no cordon.
    to_restore: HashSet<Text>,
    last_daemon_bound: Timestamp,
}

#[derive(Clone, Copy)]
struct Wait {
    ready: Timestamp,
    /// When it was first seen with no taint that will lift.
    started: Option<Timestamp>,
}

impl Cordons {
    pub(super) fn forget(&mut self, node: &str) {
        self.waits.remove(node);
        self.to_restore.remove(node);
    }
}

/// Marks the booting nodes to be cordoned again: a leader that shuts down lifts every cordon, and Karpenter sets none.
pub(super) fn take_over(state: &mut State) {
    let booting = state.index.nodes().filter(|node| is_registered(node) && is_booting(state, node) && !node.cordoned);
    state.steering.cordons.to_restore = booting.map(|node| node.name.clone()).collect();
}

fn is_booting(state: &State, node: &NodeRecord) -> bool {
    let claim = state.index.claim_of(node).filter(|claim| !claim.is_true(INITIALIZED));
    claim.is_some_and(|claim| !has_started(claim, node))
}

fn has_started(claim: &NodeClaim, node: &NodeRecord) -> bool {
    node.is_ready() && node.ephemeral_taint().is_none() && startup_taint(claim, node).is_none()
}

/// Whether no workload can have bound to the node yet, nor will before we say so.
pub(super) fn is_closed(state: &State, node: &NodeRecord) -> bool {
    !is_registered(node) || node.has_own_cordon() || state.steering.cordons.to_restore.contains(&node.name)
}

/// Gives a node that is registering its cordon, or at once what would follow that.
pub(crate) fn register(state: &mut State, claim: &NodeClaim, node: &mut NodeRecord) {
    // Somebody else's cordon is theirs to lift.
    if !node.cordoned {
        cordon(node);
        lift_if_due(state, claim, node);
    }
}

/// Returns when to look again.
pub(super) fn update(state: &mut State, node: &mut NodeRecord) -> Option<Timestamp> {
    let is_wanted = state.steering.cordons.to_restore.contains(&node.name) && !node.cordoned && is_booting(state, node);
    if is_wanted {
        cordon(node);
    } else {
        state.steering.cordons.to_restore.remove(&node.name);
    }
    let Some(claim) = state.index.claim_of(node).filter(|_| node.has_own_cordon()).cloned() else {
        // A person has uncordoned it. With the mark left on, their next cordon would pass for ours.
        uncordon(node);
        state.steering.cordons.forget(&node.name);
        return None;
    };
    let next_look = lift_if_due(state, &claim, node);
    if next_look.is_none() {
        state.steering.cordons.to_restore.remove(&node.name);
    }
    next_look
}

fn cordon(node: &mut NodeRecord) {
    node.cordoned = true;
    node.annotations.insert(keys::CORDON.into(), "true".into());
}

/// Returns when to look again, if the cordon stays.
fn lift_if_due(state: &mut State, claim: &NodeClaim, node: &mut NodeRecord) -> Option<Timestamp> {
    if !knows_holds(state) {
        return Some(state.now + POLL);
    }
    let target = Target::Claim(name_of(claim).into());
    let missing = daemons::lacking(state, claim, node, |_| true);
    let lacks_tolerations =
        holds::is_held(state, &target) && tolerations::admissions(state, &target).any(|is_in| !is_in);
    if !missing.is_empty() || lacks_tolerations {
        if let Some(at) = next_look(state, claim, node, &missing, lacks_tolerations.then_some(&target)) {
            return Some(at);
        }
        if lacks_tolerations {
            holds::end(state, &target, "stalled");
        }
        if !missing.is_empty() {
            let names = Vec::from_iter(missing.iter().map(ToString::to_string)).join(", ");
            let message = format_args!("No pod of {names} has been bound to the node, which now takes workloads");
            on_node_and_claim(state, name_of(claim), reasons::DAEMON_NOT_READY, message);
        }
    }
    uncordon(node);
    holds::end_if_harmful(state, &target, claim, node);
    if !has_taint(node, keys::HELD_TAINT) {
        node.taints.extend(holds::taint_for(state, name_of(claim)));
    }
    None
}

/// `None` once the wait for these DaemonSets, and for the tolerations of the site's pods, is over.
fn next_look(
    state: &mut State,
    claim: &NodeClaim,
    node: &NodeRecord,
    missing: &[Owner],
    unsteered: Option<&Target>,
) -> Option<Timestamp> {
    let now = state.now;
    if !node.is_ready() {
        let has_waited = node.created.is_some_and(|created| created + LONGEST_QUEUE <= now);
        return (!has_waited || !keeps_out_a_network_pod(state, claim, node)).then_some(now + PATIENCE);
    }
    let wait = state.steering.cordons.waits.entry(node.name.clone()).or_insert(Wait { ready: now, started: None });
    wait.started = wait.started.or(has_started(claim, node).then_some(now));
    let (latest, started) = (wait.ready + LONGEST_CORDON, wait.started);
    let Some(started) = started else { return (now < latest).then_some(latest) };

    let is_untried =
        |set: &Owner| state.index.newest_pod_of(set).is_some_and(|it| it.node.is_none() && !it.is_unschedulable);
    let for_daemons = (!missing.is_empty()).then(|| match missing.iter().any(is_untried) {
        // kube-scheduler is behind or down. On its return it could bind a workload first.
        true => latest,
        false => state.steering.cordons.last_daemon_bound.clamp(started, started + LONGEST_QUEUE) + PATIENCE,
    });
    let for_tolerations = unsteered.map(|target| started.max(state.steering.ledger.last_progress(target)) + PATIENCE);
    for_daemons.max(for_tolerations).filter(|end| now < *end && now < latest).map(|_| now + POLL)
}

/// Whether only the cordon keeps a waiting pod off a node that is not Ready. It may be the pod that the node waits for,
/// such as a network plugin's operator.
fn keeps_out_a_network_pod(state: &State, claim: &NodeClaim, node: &NodeRecord) -> bool {
    let mut unready = outline(state, claim, node);
    unready.taints.push(Taint::new("node.kubernetes.io/not-ready", "", Effect::NoSchedule));
    state.index.pending_pods().any(|record| could_run(&record.pod.shape, &unready))
}

pub(super) fn observe_daemon(state: &mut State, change: &Transition<PodRecord>) {
    let node = change.new.as_ref().filter(|_| change.became_bound()).and_then(|record| record.node.as_ref());
    if let Some(node) = node.filter(|node| state.index.node(node).is_some_and(|node| node.has_own_cordon())) {
        state.steering.cordons.last_daemon_bound = state.now;
        state.queue.wake(Key::Node(node.clone()));
    }
}
