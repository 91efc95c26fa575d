//! Getting each planned pod to its planned node, though kube-scheduler does the binding.
//!
//! The `ledger` gives each planned pod a *place*. Snapshots show it as expected on its node, so it is not planned again.
//! Where pods could go astray, a new node is *held*: it registers with a taint that only its own pods are made to
//! tolerate (`holds`, `tolerations`). A `review` ends holds and frees the places of pods that do not come, and a pod
//! that shuns the node bought for it gets a `back_off`.
//!
//! All of it is a hint, and lives in memory. A new leader rebuilds it from taints and tolerations.

mod back_off;
mod holds;
mod ledger;
mod queue_order;
mod review;
#[cfg(test)]
mod tests;
mod tolerations;

use std::collections::HashMap;
use std::sync::Arc;

pub(crate) use holds::{could_run, end_all_holds, forgo_hold, hold_for, lift_hold, yield_to_higher_priority};
use joiner_crds::condition::{INITIALIZED, LAUNCHED};
use joiner_crds::{Conditioned, NodeClaim};
use joiner_model::{
    Assignment, NewClaim, Placement, Pod, Role, SignedDuration, Snapshot, Stage, Text, Timestamp, keys,
};
use joiner_state::{Change, NodeRecord, PodRecord, Transition};
use ledger::{Hold, Ledger, Place, Status, Target, Workload};
pub(crate) use queue_order::follow_scheduler_queue;
pub(crate) use review::review;
pub(crate) use tolerations::send_tolerations;

use crate::objects::{has_taint, is_deleting, is_registered, name_of};
use crate::provisioning;
use crate::queue::Key;
use crate::state::State;

const FIRST_PLAN_WAIT: SignedDuration = SignedDuration::from_secs(15);

#[derive(Default)]
pub(crate) struct Steering {
    ledger: Ledger,
    tolerations: tolerations::Outbox,
    back_offs: back_off::BackOffs,
    /// The claims whose extras we last filled in.
    in_context: Vec<Text>,
    /// When registration stops waiting for a new leader's first plan.
    first_plan_deadline: Timestamp,
}

impl Steering {
    pub(crate) fn has_place(&self, uid: &str) -> bool {
        self.ledger.place(uid).is_some()
    }
}

/// Whether the node is being deleted, or a move has committed to deleting it.
pub(crate) fn is_leaving(state: &State, node: &str) -> bool {
    state.index.node(node).is_some_and(|node| {
        node.deleted.is_some() || state.index.claim_of(node).is_some_and(|claim| is_claim_leaving(state, claim))
    })
}

fn is_claim_leaving(state: &State, claim: &NodeClaim) -> bool {
    is_deleting(claim) || state.context.claims.get(name_of(claim)).is_some_and(|extras| extras.leaving)
}

/// Whether a planned pod is still unbound, or on a leaving node.
pub(crate) fn needs_place(state: &State, pod: &Pod) -> bool {
    pod.role == Role::Placeholder || status_of(state, pod).is_some()
}

fn status_of(state: &State, pod: &Pod) -> Option<Status> {
    let record = state.index.pod(&pod.uid).filter(|record| !is_done(record))?;
    match &record.node {
        None => Some(Status::Waiting),
        Some(node) => is_leaving(state, node).then(|| Status::Moving(node.clone())),
    }
}

fn is_done(record: &PodRecord) -> bool {
    record.is_finished() || !record.pod.is_reschedulable()
}

/// Gives the pods of one plan their places, and holds its new nodes where that is needed. `claims` are those just
/// requested, with their real names.
///
/// A pod that is bound gets a place only if its node is leaving, so mark a move's nodes first. The place passes to the
/// pod's successor, and is freed if the node stops leaving.
pub(crate) fn assign<'a>(
    state: &mut State,
    snapshot: &Snapshot,
    claims: impl IntoIterator<Item = (&'a Text, &'a NewClaim)>,
    placements: &[Placement],
) {
    state.steering.ledger.round += 1;
    for (name, claim) in claims {
        add_places(state, &Target::Claim(name.clone()), &claim.pods, true);
    }
    if !placements.is_empty() {
        let nodes: HashMap<_, _> = snapshot.nodes.iter().map(|node| (&node.name, node)).collect();
        for (node, pods) in placements.iter().filter_map(|it| Some((nodes.get(&it.node)?, &it.pods))) {
            let target =
                node.claim.as_ref().map_or(Target::Node(node.name.clone()), |it| Target::Claim(it.name.clone()));
            add_places(state, &target, pods, node.stage < Stage::Initialized);
        }
    }
    holds::hold_where_needed(state, snapshot);
    state.queue.wake(Key::Review);
}

fn add_places(state: &mut State, target: &Target, pods: &[Assignment], is_on_new_node: bool) {
    if !is_available(state, target) {
        return provisioning::trigger(state);
    }
    for Assignment { pod, turn } in pods {
        // A pod that was evicted while we planned needs no place; its successor asks for one.
        let Some(status) = status_of(state, pod) else { continue };
        let (target, since) = (target.clone(), state.now);
        state.steering.ledger.add(Place { target, pod: pod.clone(), status, since, turn: *turn, is_on_new_node });
        state.revision += 1;
    }
    tolerations::queue_site(state, target);
}

fn claim_at<'a>(state: &'a State, target: &Target) -> Option<&'a Arc<NodeClaim>> {
    let Target::Claim(name) = target else { return None };
    state.index.claim(name).or_else(|| state.provisioning.creating(name))
}

fn node_at<'a>(state: &'a State, target: &Target) -> Option<&'a Arc<NodeRecord>> {
    match target {
        Target::Claim(name) => state.index.node_of(state.index.claim(name)?),
        Target::Node(name) => state.index.node(name),
    }
}

fn is_available(state: &State, target: &Target) -> bool {
    let node = node_at(state, target);
    let exists = match target {
        Target::Claim(_) => claim_at(state, target).is_some_and(|claim| !is_claim_leaving(state, claim)),
        Target::Node(_) => node.is_some(),
    };
    exists && node.is_none_or(|node| node.deleted.is_none())
}

/// Whether kube-scheduler could bind any pod there now.
fn is_open(state: &State, target: &Target) -> bool {
    claim_at(state, target).is_none_or(|claim| claim.is_true(INITIALIZED))
        && node_at(state, target).is_none_or(|node| !has_taint(node, keys::HELD_TAINT))
}

/// Whether any pod has a place on the claim that it has not taken yet.
pub(crate) fn expects_pods(state: &State, claim: &Text) -> bool {
    state.steering.ledger.sites.get(&Target::Claim(claim.clone())).is_some_and(|site| !site.places.is_empty())
}

/// Frees the places on a claim that will not take them, so that their pods are planned again.
pub(crate) fn abandon(state: &mut State, claim: &str) {
    if state.steering.ledger.remove_site(&Target::Claim(claim.into())) {
        provisioning::trigger(state);
    }
}

/// Whether it is known which nodes to hold. A node can be held only as it registers, and a new leader must plan first.
pub(crate) fn knows_holds(state: &State) -> bool {
    state.provisioning.has_planned() || state.steering.first_plan_deadline <= state.now
}

/// Resumes the holds and places of the last leader.
pub(crate) fn take_over(state: &mut State) {
    if !state.options.planning.steers_pods() {
        return;
    }
    state.steering.first_plan_deadline = state.now + FIRST_PLAN_WAIT;
    let held = state.index.nodes().filter(|node| has_taint(node, keys::HELD_TAINT));
    let held: Vec<_> = held.filter_map(|node| state.index.claim_of(node)).map(|it| name_of(&**it).into()).collect();
    for claim in held {
        state.steering.ledger.site(&Target::Claim(claim)).hold = Hold::Held;
    }
    let unbound = state.index.pods().filter(|record| record.node.is_none() && !is_done(record));
    let steered: Vec<_> = unbound.filter_map(|it| Some((it.pod.clone(), it.steered_to.last()?.clone()))).collect();
    for (pod, claim) in steered {
        let target = Target::Claim(claim);
        if !is_available(state, &target) || is_open(state, &target) {
            continue;
        }
        if !node_at(state, &target).is_some_and(|node| is_registered(node)) {
            state.steering.ledger.site(&target).hold = Hold::Held;
        }
        let (status, since) = (Status::Waiting, state.now);
        state.steering.ledger.add(Place { target, pod, status, since, turn: 0, is_on_new_node: true });
    }
    state.queue.wake(Key::Review);
}

pub(crate) fn observe(state: &mut State, change: &Change) {
    match change {
        Change::Pod(change) => observe_pod(state, change),
        Change::Claim(change) => {
            let Some(name) = change.latest().map(|claim| name_of(&**claim)) else { return };
            if change.new.as_deref().is_none_or(is_deleting) {
                abandon(state, name);
            } else if change.became(|claim| claim.is_true(LAUNCHED)) {
                tolerations::queue_site(state, &Target::Claim(name.into()));
            }
        }
        _ => {}
    }
}

fn observe_pod(state: &mut State, change: &Transition<PodRecord>) {
    let Some(record) = change.latest().filter(|record| record.pod.role == Role::Workload) else { return };
    let (pod, now, ledger) = (&record.pod, state.now, &mut state.steering.ledger);
    if change.new.is_none() || is_done(record) {
        return ledger.vacate(&pod.uid, now);
    }
    let mut to_steer = (change.old.is_none() && ledger.inherit(pod, now)).then(|| pod.uid.clone());
    if let Some(node) = record.node.as_ref().filter(|_| change.became_bound()) {
        let claim = state.index.node(node).and_then(|node| state.index.claim_of(node));
        let landed = claim.map_or(Target::Node(node.clone()), |claim| Target::Claim(name_of(&**claim).into()));
        if ledger.place(&pod.uid).is_some_and(|place| place.target == landed && place.is_on_new_node) {
            state.steering.back_offs.forgive(pod);
        }
        to_steer = ledger.settle(pod, &landed, now);
        if ledger.sites.get(&landed).is_some_and(|site| site.places.is_empty()) {
            state.queue.wake_at(Key::Review, now + SignedDuration::from_millis(200));
        }
    }
    if let Some(uid) = to_steer {
        tolerations::queue_first(state, uid);
    }
}

/// An evicted pod is in no snapshot, and its successor may not exist yet; but the room that awaits it is not free.
pub(crate) fn keep_vacant_places(state: &State, snapshot: &mut Snapshot) {
    let ledger = &state.steering.ledger;
    if !ledger.places().any(|place| place.status == Status::Vacant) {
        return;
    }
    for node in snapshot.nodes.iter_mut().filter(|node| !node.leaving) {
        let target = node.claim.as_ref().map_or(Target::Node(node.name.clone()), |it| Target::Claim(it.name.clone()));
        let places = ledger.sites.get(&target).into_iter().flat_map(|site| ledger.places_at(site));
        for Place { pod, .. } in places.filter(|place| place.status == Status::Vacant) {
            let expected = &mut Arc::make_mut(node).expected;
            // While it terminates it may be listed, but in a state that spreads do not count.
            expected.retain(|listed| listed.uid != pod.uid);
            expected.push(pod.clone());
        }
    }
}

/// Shows the places and back-offs to the next snapshot.
pub(crate) fn fill_context(state: &mut State) {
    let (context, steering) = (&mut state.context, &mut state.steering);
    for name in steering.in_context.drain(..) {
        if let Some(extras) = context.claims.get_mut(&name) {
            (extras.expected, extras.nominated_until) = Default::default();
        }
    }
    context.expected_on_nodes.clear();
    // It lasts as long as the site does. Rounding keeps the node's entry the same from one snapshot to the next.
    let nominated_until = Timestamp::from_second((state.now.as_second() / 10 + 2) * 10).ok();
    for (target, site) in &steering.ledger.sites {
        let expected = site.places.iter().cloned().collect();
        match target {
            Target::Node(name) => drop(context.expected_on_nodes.insert(name.clone(), expected)),
            Target::Claim(name) => {
                let extras = context.claims.entry(name.clone()).or_default();
                (extras.expected, extras.nominated_until) = (expected, nominated_until);
                steering.in_context.push(name.clone());
            }
        }
    }
    context.back_offs.clear();
    if steering.back_offs.any_active(state.now) {
        for pod in state.index.pending_pods().map(|record| &record.pod).filter(|pod| !steering.has_place(&pod.uid)) {
            let back_off = steering.back_offs.active(&Workload::of(pod), state.now);
            context.back_offs.extend(back_off.map(|back_off| (pod.uid.clone(), back_off.clone())));
        }
    }
}
