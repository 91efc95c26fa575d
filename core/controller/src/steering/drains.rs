//! When a drain may evict a pod. A voluntary one waits until the pod has a place on a node that is ready for it, and its
//! group is let go. Any other waits only a moment, for holds to be lifted.

use std::collections::{HashMap, HashSet};

use joiner_crds::condition::DISRUPTION_REASON;
use joiner_crds::{Conditioned, NodeClaim};
use joiner_model::{Plan, SignedDuration, Text, Timestamp, keys};
use joiner_state::PodRecord;

use super::{COALESCE, awaited_daemon, groups, holds, is_open, node_at};
use crate::events::reasons;
use crate::objects::annotation;
use crate::state::State;
use crate::{provisioning, termination};

/// From the claim's deletion. After this its pods are evicted as in any other drain.
const LONGEST_WAIT: SignedDuration = SignedDuration::from_mins(10);
/// A pod that has had no place for this long is named in an event.
const NOTEWORTHY: SignedDuration = SignedDuration::from_secs(30);
/// A taint that cannot be lifted must not use up a spot instance's two minutes.
const LONGEST_LIFTING: SignedDuration = SignedDuration::from_secs(10);
const POLL: SignedDuration = SignedDuration::from_secs(1);

#[derive(Default)]
pub(super) struct Drains {
    /// By pod uid: since when it has been waiting for a plan to place it.
    placeless: HashMap<Text, Timestamp>,
    /// Those that a later plan left out, as it does a pod that cannot be evicted.
    unplanned: HashSet<Text>,
    /// By pod uid: since when it has been waiting for holds to be lifted.
    lifting: HashMap<Text, Timestamp>,
}

impl Drains {
    pub(super) fn forget(&mut self, uid: &str) {
        self.placeless.remove(uid);
        self.unplanned.remove(uid);
        self.lifting.remove(uid);
    }
}

/// When to ask again, if the pod is not to be evicted now.
pub(crate) fn delay_eviction(state: &mut State, record: &PodRecord) -> Option<Timestamp> {
    let (pod, source, now) = (&record.pod, record.node.as_ref()?, state.now);
    let claim = state.index.claim_of(state.index.node(source)?)?;
    let Some(end) = end_of_waiting(claim).filter(|end| now < *end) else { return await_lifting(state, record) };
    let later = Some(now + POLL);
    if !state.may_act() {
        return later;
    }
    // A pod that gets no successor needs no place.
    if !pod.is_reschedulable() || pod.owner.is_none() || groups::is_let_go(state, &pod.uid) {
        return None;
    }
    if groups::is_queued(state, &pod.uid) {
        return later;
    }
    let Some(target) = state.steering.ledger.place(&pod.uid).map(|place| place.target.clone()) else {
        return awaits_plan(state, record, end).then_some(now + POLL);
    };
    let Some(node) = node_at(state, &target).filter(|_| is_open(state, &target)).map(|node| node.name.clone()) else {
        return later;
    };
    if awaited_daemon(state, &node, std::slice::from_ref(source)).is_none() {
        groups::enqueue(state, &pod.uid);
    }
    later
}

fn await_lifting(state: &mut State, record: &PodRecord) -> Option<Timestamp> {
    let (pod, now) = (&record.pod, state.now);
    if !pod.is_reschedulable() || !holds::make_way(state, &pod.shape) {
        return None;
    }
    let since = *state.steering.drains.lifting.entry(pod.uid.clone()).or_insert(now);
    (now < since + LONGEST_LIFTING).then_some(now + COALESCE)
}

/// `None` unless a move has deleted the claim, and the machine can wait.
fn end_of_waiting(claim: &NodeClaim) -> Option<Timestamp> {
    let is_voluntary = claim.is_true(DISRUPTION_REASON) && annotation(claim, keys::INTERRUPTED).is_none();
    let began = claim.metadata.deletion_timestamp.as_ref().filter(|_| is_voluntary)?.0;
    // Past the deadline pods are deleted with no regard for their budgets, so evictions keep half of the time.
    let half = termination::deadline(claim).map_or(LONGEST_WAIT, |deadline| began.duration_until(deadline) / 2);
    began.checked_add(half.min(LONGEST_WAIT)).ok()
}

fn awaits_plan(state: &mut State, record: &PodRecord, end: Timestamp) -> bool {
    let (pod, drains) = (&record.pod, &mut state.steering.drains);
    if drains.unplanned.contains(&pod.uid) {
        return false;
    }
    match drains.placeless.get(&pod.uid) {
        None => {
            drains.placeless.insert(pod.uid.clone(), state.now);
            provisioning::trigger(state);
        }
        Some(since) if *since + NOTEWORTHY <= state.now => {
            if let Some(node) = record.node.as_ref().and_then(|node| state.index.node(node)) {
                let message =
                    format_args!("Failed to drain node: pod {pod} has no other place; it stays until {end:.0}");
                state.events.publish(&**node, reasons::FAILED_DRAINING, message);
            }
        }
        Some(_) => {}
    }
    true
}

/// Takes a plan of provisioning's, and the time of its snapshot.
pub(crate) fn note_plan(state: &mut State, plan: &Plan, planned_at: Timestamp) {
    let Drains { placeless, unplanned, .. } = &mut state.steering.drains;
    if placeless.is_empty() {
        return;
    }
    let placed = plan.claims.iter().flat_map(|it| &it.pods).chain(plan.placements.iter().flat_map(|it| &it.pods));
    let named: HashSet<_> =
        placed.map(|it| &it.pod.uid).chain(plan.unschedulable.iter().map(|it| &it.pod.uid)).collect();
    let left_out = placeless.extract_if(|uid, since| *since < planned_at && !named.contains(uid));
    unplanned.extend(left_out.map(|(uid, _)| uid));
}
