//! When a drain may evict a pod. In a voluntary drain, the pod must be nominated to a node that is ready for it, and its
//! group must have been released. Any other drain waits only a moment, for holds to be removed.

use joiner_crds::NodeClaim;
use joiner_model::{Plan, SignedDuration, Text, Timestamp};
use joiner_state::PodRecord;
use rustc_hash::{FxHashMap, FxHashSet};

use super::targets::{is_open, node_at};
use super::{COALESCE, Steering};
use crate::daemons::awaited_daemon;
use crate::events::reasons;
use crate::objects::{half_of_drain, voluntary_since};
use crate::outbox::Outbox;
use crate::view::View;

/// From the claim's deletion. After this its pods are evicted as in any other drain.
const LONGEST_WAIT: SignedDuration = SignedDuration::from_mins(10);
/// A pod that has had no nomination for this long is named in an event.
const NOTEWORTHY: SignedDuration = SignedDuration::from_secs(30);
/// A taint that cannot be removed must not use up a spot instance's two minutes.
const LONGEST_HOLD_REMOVAL: SignedDuration = SignedDuration::from_secs(10);
const POLL: SignedDuration = SignedDuration::from_secs(1);

#[derive(Default)]
pub(super) struct Drains {
    /// By pod uid: since when it has been waiting to be planned.
    unnominated: FxHashMap<Text, Timestamp>,
    /// The uids of the pods that the planner leaves out, such as those that cannot be evicted.
    unplanned: FxHashSet<Text>,
    /// By pod uid: since when it has been waiting for holds to be removed.
    awaiting_holds: FxHashMap<Text, Timestamp>,
}

impl Drains {
    pub(super) fn forget(&mut self, uid: &str) {
        self.unnominated.remove(uid);
        self.unplanned.remove(uid);
        self.awaiting_holds.remove(uid);
    }
}

impl Steering {
    /// When to ask again, if the pod is not to be evicted now.
    pub(crate) fn delay_eviction(&mut self, view: &View, out: &mut Outbox, record: &PodRecord) -> Option<Timestamp> {
        let (pod, source, now) = (&record.pod, record.node.as_ref()?, view.now);
        let claim = view.index.claim_of(view.index.node(source)?)?;
        let Some(end) = end_of_waiting(claim).filter(|end| now < *end) else {
            return self.await_holds(view, out, record);
        };
        let later = Some(now + POLL);
        if !view.may_act() {
            return later;
        }
        // A pod that gets no successor needs no destination.
        if !pod.is_reschedulable() || pod.owner.is_none() || self.is_released(&pod.uid) {
            return None;
        }
        if self.is_queued(&pod.uid) {
            return later;
        }
        let Some(target) = self.nominations.get(&pod.uid).map(|nomination| nomination.target.clone()) else {
            return self.awaits_plan(view, out, record, end).then_some(now + POLL);
        };
        let Some(node) = node_at(view, &target).filter(|_| is_open(view, &target)).map(|node| node.name.clone()) else {
            return later;
        };
        if awaited_daemon(view, out, &node, std::slice::from_ref(source)).is_none() {
            self.enqueue(view, out, &pod.uid);
        }
        later
    }

    fn await_holds(&mut self, view: &View, out: &mut Outbox, record: &PodRecord) -> Option<Timestamp> {
        let (pod, now) = (&record.pod, view.now);
        if !pod.is_reschedulable() || !self.end_holds_in_the_way(view, out, &pod.shape) {
            return None;
        }
        let since = *self.drains.awaiting_holds.entry(pod.uid.clone()).or_insert(now);
        (now < since + LONGEST_HOLD_REMOVAL).then_some(now + COALESCE)
    }

    fn awaits_plan(&mut self, view: &View, out: &mut Outbox, record: &PodRecord, end: Timestamp) -> bool {
        let (pod, drains) = (&record.pod, &mut self.drains);
        if drains.unplanned.contains(&pod.uid) {
            return false;
        }
        match drains.unnominated.get(&pod.uid) {
            None => {
                drains.unnominated.insert(pod.uid.clone(), view.now);
                out.provision();
            }
            Some(since) if *since + NOTEWORTHY <= view.now => {
                if let Some(node) = record.node.as_ref().and_then(|node| view.index.node(node)) {
                    let message =
                        format_args!("Failed to drain node: pod {pod} has no other place; it stays until {end:.0}");
                    out.publish(&**node, reasons::FAILED_DRAINING, message);
                }
            }
            Some(_) => {}
        }
        true
    }

    /// If a pod was already waiting when a plan was made, and the plan does not mention it, no plan will.
    /// Its drain then stops waiting for one.
    pub(super) fn note_left_out(&mut self, plan: &Plan, planned_at: Timestamp) {
        let Drains { unnominated, unplanned, .. } = &mut self.drains;
        if unnominated.is_empty() {
            return;
        }
        let placed = plan.claims.iter().flat_map(|it| &it.pods).chain(plan.placements.iter().flat_map(|it| &it.pods));
        let named: FxHashSet<_> =
            placed.map(|it| &it.pod.uid).chain(plan.unschedulable.iter().map(|it| &it.pod.uid)).collect();
        let left_out = unnominated.extract_if(|uid, since| *since < planned_at && !named.contains(uid));
        unplanned.extend(left_out.map(|(uid, _)| uid));
    }
}

/// `None` unless a move is removing the claim, and the instance can wait.
fn end_of_waiting(claim: &NodeClaim) -> Option<Timestamp> {
    let deleted = claim.metadata.deletion_timestamp.as_ref().map(|at| at.0);
    let end = voluntary_since(claim).and_then(|since| deleted.unwrap_or(since).checked_add(LONGEST_WAIT).ok())?;
    Some(half_of_drain(claim).map_or(end, |half| half.min(end)))
}
