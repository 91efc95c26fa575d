//! Which nodes are held, and the taint that holds them.

use std::sync::Arc;

use joiner_crds::condition::INITIALIZED;
use joiner_crds::{Conditioned, NodeClaim};
use joiner_model::{Node, Owner, Pod, Role, Shape, SignedDuration, Text, Timestamp, keys};
use joiner_state::{NodeRecord, PodRecord, Transition};
use k8s_openapi::api::core::v1::Taint;
use rustc_hash::{FxHashMap, FxHashSet};

use super::targets::{claim_at, is_open, node_at};
use super::{COALESCE, Steering};
use crate::fit::{as_started, could_run};
use crate::message::Job;
use crate::metrics::own::HOLDS_ENDED;
use crate::nominations::{Destination, Hold, Nomination, Status, Target};
use crate::objects::{has_taint, is_deleting, name_of};
use crate::outbox::Outbox;
use crate::view::View;

/// How long after a drained pod has stopped its owner may take to make the next.
const SUCCESSOR_WAIT: SignedDuration = SignedDuration::from_mins(1);

#[derive(Default)]
pub(super) struct Holds {
    evicted: FxHashMap<Arc<Owner>, Evicted>,
    /// The uids of the pods that were made in place of drained ones, until they are bound.
    successors: FxHashSet<Text>,
    /// The shapes of the pods that wait, each with whether one of them is a successor; and when they were gathered.
    waiting: (Vec<(Arc<Shape>, bool)>, Timestamp),
}

/// The pods of one owner that drains have stopped, and that have no successor yet.
struct Evicted {
    count: u32,
    shape: Arc<Shape>,
    /// When a new pod is no longer taken for a successor.
    until: Timestamp,
}

impl Steering {
    pub(super) fn hold_taint(&self, claim: &str) -> Option<Taint> {
        self.is_held(&Target::Claim(claim.into())).then(|| Taint {
            key: keys::HELD_TAINT.into(),
            value: Some(claim.into()),
            effect: "NoSchedule".into(),
            time_added: None,
        })
    }

    pub(super) fn is_held(&self, target: &Target) -> bool {
        self.nominations.destinations.get(target).is_some_and(|destination| destination.hold == Hold::Held)
    }

    /// Removes the taint of a hold that has ended, or that we know nothing of.
    pub(super) fn remove_ended_hold(&self, node: &mut NodeRecord) {
        let is_on = |taint: &Taint| self.is_held(&Target::Claim(taint.value.as_deref().unwrap_or_default().into()));
        node.taints.retain(|taint| taint.key != keys::HELD_TAINT || is_on(taint));
    }

    pub(super) fn end_hold(&mut self, view: &View, out: &mut Outbox, target: &Target, cause: &'static str) {
        let Some(destination) = self.nominations.held_mut(target) else { return };
        destination.hold = Hold::Ended;
        HOLDS_ENDED.inc(&[("cause", cause)]);
        tracing::debug!(?target, cause, waiting = destination.pods.len(), "ended a hold");
        if let Some(node) = node_at(view, target) {
            out.wake(Job::Node(node.name.clone()));
        }
    }

    /// Holds the nodes that no pod can have bound to yet, if pods could take each other's room.
    pub(super) fn hold_where_needed(&mut self, view: &View, out: &mut Outbox) {
        let nominations = &self.nominations;
        let awaited: Vec<_> = nominations
            .destinations
            .iter()
            .filter(|(target, it)| !it.pods.is_empty() && !is_open(view, target))
            .collect();
        let nominated = awaited.iter().flat_map(|(_, destination)| nominations.at(destination));
        if !view.options.planning.steers_pods() || awaited.len() < 2 || are_interchangeable(nominated) {
            return;
        }
        // A further pod of their priority could find the node closed, and preempt a running pod in its place.
        let lowest = lowest_running_priority(view);
        let outranks = |target| nominations.to(target).any(|nomination| nomination.pod.shape.priority > lowest);
        let holdable = awaited.into_iter().filter(|(target, it)| !outranks(target) && self.may_hold(view, target, it));
        for target in holdable.map(|(target, _)| target.clone()).collect::<Vec<_>>() {
            self.nominations.destination(&target).hold = Hold::Held;
            self.queue_tolerations(view, out, &target);
        }
    }

    fn may_hold(&self, view: &View, target: &Target, destination: &Destination) -> bool {
        let Some(claim) = claim_at(view, target) else { return false };
        destination.hold == Hold::None
        // The name is the taint's value.
        && name_of(&**claim).len() <= 63
        && node_at(view, target).is_none_or(|node| self.is_closed(node))
        && !self.is_counted_on_by_a_drain(target)
        && self.nominations.at(destination).all(|it| self.can_steer(view, it) && !honors_taints(&it.pod.shape))
    }

    /// A successor is scheduled before it can be given a toleration, and may preempt other pods if its node is held.
    pub(super) fn is_counted_on_by_a_drain(&self, target: &Target) -> bool {
        self.nominations
            .to(target)
            .any(|it| it.status != Status::Pending || self.holds.successors.contains(&it.pod.uid))
    }

    /// Ends the hold if a pod that it would keep off the node is a successor, has a spread that honours taints, or outranks
    /// the node's own pods. A pod of higher priority would preempt them as soon as the hold was removed.
    pub(super) fn end_hold_if_harmful(
        &mut self,
        view: &View,
        out: &mut Outbox,
        target: &Target,
        claim: &NodeClaim,
        node: &NodeRecord,
    ) {
        if !self.is_held(target) {
            return;
        }
        self.gather_waiting(view);
        let planned = self.nominations.to(target).map(|nomination| &nomination.pod);
        let bound = view.index.pods_on(&node.name).map(|record| &record.pod).filter(|pod| pod.role == Role::Workload);
        let lowest = planned.chain(bound).map(|pod| pod.shape.priority).min().unwrap_or(i32::MIN);
        let mut started: Option<Node> = None;
        let cause = self.holds.waiting.0.iter().find_map(|(shape, is_successor)| {
            let causes =
                [(*is_successor, "drain"), (honors_taints(shape), "spread"), (shape.priority > lowest, "priority")];
            let (_, cause) = causes.into_iter().find(|(applies, _)| *applies)?;
            could_run(shape, started.get_or_insert_with(|| as_started(view, claim, node))).then_some(cause)
        });
        if let Some(cause) = cause {
            self.end_hold(view, out, target, cause);
        }
    }

    /// At most once in a short while, since many nodes may be judged at once.
    fn gather_waiting(&mut self, view: &View) {
        if view.now < self.holds.waiting.1 + COALESCE {
            return;
        }
        let (holds, now) = (&self.holds, view.now);
        let pending = view.index.pending_pods().map(|record| (&record.pod.shape, false));
        let successors = holds.successors.iter().filter_map(|uid| Some(&view.index.pod(uid)?.pod.shape));
        let not_yet_created =
            holds.evicted.values().filter(|evicted| now < evicted.until).map(|evicted| &evicted.shape);
        let mut shapes = FxHashMap::default();
        for (shape, is_successor) in pending.chain(successors.chain(not_yet_created).map(|shape| (shape, true))) {
            shapes.insert(Arc::as_ptr(shape), (shape.clone(), is_successor));
        }
        self.holds.waiting = (shapes.into_values().collect(), now);
    }

    /// Ends the holds that would keep a pod's successor off a node. Returns whether any such node has its taint, or may
    /// be about to get it: a Ready node's cordon can give way to the taint at any moment.
    pub(super) fn end_holds_in_the_way(&mut self, view: &View, out: &mut Outbox, shape: &Shape) -> bool {
        let held = self.nominations.destinations.keys().filter(|target| self.is_held(target));
        let opening = held.filter_map(|target| node_at(view, target)).filter(|node| node.is_ready());
        // A taint outlasts its hold for as long as the write that removes it fails.
        let tainted = view.index.nodes().filter(|node| has_taint(node, keys::HELD_TAINT));
        let in_the_way = opening.chain(tainted).filter_map(|node| {
            let claim = view.index.claim_of(node)?;
            could_run(shape, &as_started(view, claim, node)).then(|| Target::Claim(name_of(&**claim).into()))
        });
        let in_the_way = Vec::from_iter(in_the_way);
        in_the_way.iter().for_each(|target| self.end_hold(view, out, target, "drain"));
        !in_the_way.is_empty()
    }

    /// A new leader has not seen the evictions. While a drain is under way, any unbound pod may be a successor.
    pub(super) fn assume_successors(&mut self, view: &View) {
        if view.index.claims().any(|claim| is_deleting(&**claim) && claim.is_true(INITIALIZED)) {
            let unbound = view.index.pods().filter(|it| it.node.is_none() && it.pod.role == Role::Workload);
            let unsteered = unbound.filter(|record| record.tolerated_holds.is_empty() && !record.is_finished());
            self.holds.successors.extend(unsteered.map(|record| record.pod.uid.clone()));
        }
    }

    /// For a workload's pod.
    pub(super) fn track_successors(&mut self, view: &View, out: &mut Outbox, change: &Transition<PodRecord>) {
        let Some(record) = change.latest() else { return };
        let is_running = |it: &Option<Arc<PodRecord>>| {
            it.as_ref().is_some_and(|it| it.deleted().is_none() && !it.is_finished() && !it.pod.detached)
        };
        let was_drained = is_running(&change.old)
            && !is_running(&change.new)
            && record.node.as_ref().is_some_and(|node| view.is_node_leaving(node) || view.index.node(node).is_none());
        let (holds, now) = (&mut self.holds, view.now);
        if change.new.is_none() || record.node.is_some() || record.is_finished() {
            holds.successors.remove(&record.pod.uid);
        }
        match &record.pod.owner {
            Some(owner) if was_drained => {
                if holds.evicted.len() == holds.evicted.capacity() {
                    holds.evicted.retain(|_, evicted| now < evicted.until);
                }
                let earlier = holds.evicted.get(owner).filter(|evicted| now < evicted.until).map_or(0, |it| it.count);
                let until = record.deleted().unwrap_or(now).clamp(now, now + SUCCESSOR_WAIT * 10) + SUCCESSOR_WAIT;
                holds
                    .evicted
                    .insert(owner.clone(), Evicted { count: earlier + 1, shape: record.pod.shape.clone(), until });
            }
            Some(owner) if change.old.is_none() => {
                if let Some(evicted) = holds.evicted.remove(owner).filter(|evicted| now < evicted.until) {
                    holds.successors.extend(record.node.is_none().then(|| record.pod.uid.clone()));
                    let count = evicted.count - 1;
                    holds.evicted.extend((count > 0).then(|| (owner.clone(), Evicted { count, ..evicted })));
                }
            }
            _ => {}
        }
        if change.became_pending() && !self.nominations.destinations.is_empty() {
            out.wake_at(Job::ReviewNominations, now + COALESCE);
        }
    }
}

/// Pods of negative priority are left out: they are there to be preempted.
fn lowest_running_priority(view: &View) -> i32 {
    let running =
        view.index.pods().filter(|it| it.node.is_some() && !it.is_finished() && it.pod.role == Role::Workload);
    running.map(|record| record.pod.shape.priority).filter(|priority| *priority >= 0).min().unwrap_or(i32::MAX)
}

/// Whether it makes no difference which of the pods goes to which node.
fn are_interchangeable<'a>(mut nominated: impl Iterator<Item = &'a Nomination>) -> bool {
    let Some(Nomination { pod: first, .. }) = nominated.next() else { return true };
    let shape = &first.shape;
    let has_zonal_rule = !shape.spreads.is_empty()
        || !shape.affinity.is_empty()
        || shape.anti_affinity.iter().any(|term| &*term.key != keys::HOSTNAME);
    // The first node to be Ready could otherwise take all the replicas of one workload.
    let workload = |pod: &Pod| pod.owner.clone().filter(|owner| &*owner.kind != "Job");
    let is_like_first =
        |pod: &Pod| pod.shape == *shape && pod.volumes.len() == first.volumes.len() && workload(pod) == workload(first);
    !has_zonal_rule && nominated.all(|nomination| is_like_first(&nomination.pod))
}

/// Such a spread does not count the pods on held nodes, and so is not met where the plan meets it.
fn honors_taints(shape: &Shape) -> bool {
    shape.spreads.iter().any(|spread| spread.hard && spread.honor_taints)
}
