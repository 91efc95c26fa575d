//! Getting each planned pod to its planned node, though kube-scheduler does the binding.
//!
//! The `ledger` gives each planned pod a *place*. Snapshots show it as expected on its node, so it is not planned again.
//!
//! A new node registers with a `cordon`, until its `daemons` are bound. Where pods could then go astray it is *held*: it
//! gets a taint that only its own pods tolerate (`holds`, `tolerations`). A `review` ends holds and frees the places of
//! pods that do not come, and a pod that the scheduler keeps off the node bought for it gets a `back_off`.
//!
//! No node that a drain counts on is held. In voluntary `drains` a pod is evicted once its place is ready, in `groups` by
//! destination, while `hints` make the other nodes less attractive.
//!
//! All of it lives in memory. A new leader rebuilds what it needs from cordons, taints and tolerations.

mod back_off;
mod cordon;
mod daemons;
mod drains;
mod groups;
mod hints;
mod holds;
mod ledger;
mod queue_order;
mod review;
mod room;
mod spreads;
#[cfg(test)]
mod tests;
mod tolerations;

use std::collections::HashMap;
use std::sync::Arc;

pub(crate) use cordon::register;
pub(crate) use daemons::awaited_daemon;
pub(crate) use drains::{delay_eviction, note_plan};
pub(crate) use groups::{advance_groups, eviction_failed};
use joiner_crds::condition::{INITIALIZED, LAUNCHED};
use joiner_crds::{Conditioned, NodeClaim};
use joiner_model::{
    Assignment, NewClaim, Placement, Pod, Role, SignedDuration, Snapshot, Stage, Text, Timestamp, keys,
};
use joiner_state::{Change, NodeRecord, PodRecord, Transition};
use k8s_openapi::api::core::v1::Taint;
use ledger::{Hold, Ledger, Place, Status, Target, Workload};
pub(crate) use queue_order::follow_scheduler_queue;
pub(crate) use review::review;
pub(crate) use room::could_run;
pub(crate) use tolerations::send_tolerations;

use crate::objects::{has_taint, is_deleting, name_of};
use crate::provisioning;
use crate::queue::{Key, Step};
use crate::state::State;

const FIRST_PLAN_WAIT: SignedDuration = SignedDuration::from_secs(15);
/// Pods come in bursts, and a review passes over all places.
const COALESCE: SignedDuration = SignedDuration::from_millis(100);

#[derive(Default)]
pub(crate) struct Steering {
    ledger: Ledger,
    tolerations: tolerations::Outbox,
    back_offs: back_off::BackOffs,
    not_bound: back_off::NotBound,
    cordons: cordon::Cordons,
    holds: holds::Holds,
    drains: drains::Drains,
    groups: groups::Groups,
    hints: hints::Hints,
    /// When a pod was last bound or found unschedulable, which shows that kube-scheduler runs.
    last_scheduled: Timestamp,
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
    holds::hold_where_needed(state);
    state.queue.wake(Key::Review);
}

fn add_places(state: &mut State, target: &Target, pods: &[Assignment], is_on_new_node: bool) {
    if !is_available(state, target) {
        return provisioning::trigger(state);
    }
    for Assignment { pod, turn } in pods {
        // A pod that was evicted while we planned needs no place; its successor asks for one.
        let Some(status) = status_of(state, pod) else { continue };
        // A snapshot may have narrowed this pod's volumes or devices. The index's copy still equals the other replicas.
        let own = state.index.pod(&pod.uid).map(|it| &it.pod).filter(|it| it.shape.requests == pod.shape.requests);
        let place = Place::new(target.clone(), own.unwrap_or(pod).clone(), status, state.now);
        state.steering.ledger.add(Place { turn: *turn, is_on_new_node, ..place });
        state.steering.drains.forget(&pod.uid);
        state.revision += 1;
    }
    if holds::is_counted_on_by_a_drain(state, target) {
        holds::end(state, target, "drain");
    }
    tolerations::queue_site(state, target);
}

/// For any node that is not being deleted: gives it the cordon, hold and hint that it should have, and no other.
pub(crate) fn reconcile_node(state: &mut State, old: &Arc<NodeRecord>) -> Step {
    if !state.manages(old) {
        return Step::Rest;
    }
    let (new, next_look) = corrected(state, old);
    if new == **old {
        return next_look.map_or(Step::Rest, Step::At);
    }
    let (link, old) = (state.link.clone(), old.clone());
    Step::run(async move { link.update_node(&old, &new).await })
}

/// The node as it should be, and when to look again.
fn corrected(state: &mut State, node: &NodeRecord) -> (NodeRecord, Option<Timestamp>) {
    let mut new = node.clone();
    let next_look = cordon::update(state, &mut new);
    holds::lift_if_over(state, &mut new);
    hints::update(state, &mut new);
    (new, next_look)
}

fn target_of(state: &State, node: &Text) -> Target {
    let claim = state.index.node(node).and_then(|node| state.index.claim_of(node));
    claim.map_or_else(|| Target::Node(node.clone()), |claim| Target::Claim(name_of(&**claim).into()))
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
        && node_at(state, target).is_none_or(|node| !has_taint(node, keys::HELD_TAINT) && !node.has_own_cordon())
}

/// Frees the places on a claim that will not take them, so that their pods are planned again.
pub(crate) fn abandon(state: &mut State, claim: &str) {
    if state.steering.ledger.remove_site(&Target::Claim(claim.into())) {
        provisioning::trigger(state);
    }
}

/// Whether it is known which nodes to hold. A hold must begin before any pod can bind, so a new leader plans first.
pub(crate) fn knows_holds(state: &State) -> bool {
    state.provisioning.has_planned() || state.steering.first_plan_deadline <= state.now
}

/// Resumes the holds and places of the last leader.
pub(crate) fn take_over(state: &mut State) {
    state.steering.first_plan_deadline = state.now + FIRST_PLAN_WAIT;
    cordon::take_over(state);
    if !state.options.planning.steers_pods() {
        return;
    }
    holds::take_over(state);
    // Any other hold is for no pod that could use it, and is lifted.
    let unbound = state.index.pods().filter(|record| record.node.is_none() && !is_done(record));
    let steered: Vec<_> = unbound.filter_map(|it| Some((it.pod.clone(), it.steered_to.last()?.clone()))).collect();
    for (pod, claim) in steered {
        let target = Target::Claim(claim);
        if !is_available(state, &target) || is_open(state, &target) {
            continue;
        }
        if node_at(state, &target)
            .is_none_or(|node| has_taint(node, keys::HELD_TAINT) || cordon::is_closed(state, node))
        {
            state.steering.ledger.site(&target).hold = Hold::Held;
        }
        state
            .steering
            .ledger
            .add(Place { is_on_new_node: true, ..Place::new(target, pod, Status::Waiting, state.now) });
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
        Change::Node(change) => observe_node(state, change),
        _ => {}
    }
}

fn observe_node(state: &mut State, change: &Transition<NodeRecord>) {
    groups::nudge(state);
    let Some(node) = &change.new else {
        return change.old.iter().for_each(|node| state.steering.cordons.forget(&node.name));
    };
    let blockers = |node: &NodeRecord| {
        let is_hard = |taint: &&Taint| taint.effect != "PreferNoSchedule" && taint.key != keys::HELD_TAINT;
        node.taints.iter().filter(is_hard).count() + usize::from(node.cordoned)
    };
    if change.old.as_deref().is_none_or(|old| blockers(node) < blockers(old)) {
        let target = target_of(state, &node.name);
        state.steering.ledger.sites.entry(target).and_modify(|site| site.unblocked = state.now);
    }
}

fn observe_pod(state: &mut State, change: &Transition<PodRecord>) {
    let Some(record) = change.latest() else { return };
    let (pod, now) = (&record.pod, state.now);
    if change.became_bound() || change.became(|record| record.is_unschedulable) {
        state.steering.last_scheduled = now;
    }
    match pod.role {
        Role::Workload => {}
        Role::Daemon => return cordon::observe_daemon(state, change),
        Role::Mirror | Role::Placeholder => return,
    }
    groups::nudge(state);
    holds::observe_pod(state, change);
    if change.new.is_none() || is_done(record) {
        state.steering.drains.forget(&pod.uid);
        return state.steering.ledger.vacate(&pod.uid, now);
    }
    let ledger = &mut state.steering.ledger;
    if change.old.is_none() {
        ledger.inherit(pod, now);
    }
    if let Some(node) = record.node.as_ref().filter(|_| change.became_bound()) {
        return settle(state, pod, node);
    }
    let Some(old) = change.old.as_ref().filter(|old| record.pending && old.resource_version != record.resource_version)
    else {
        return;
    };
    if old.steered_to == record.steered_to {
        // Little else writes to a pending pod than its scheduler, each time that its reason changes.
        ledger.note_refusal(&pod.uid, now);
    } else if let Some(place) = state.steering.ledger.place(&pod.uid)
        && let Some(node) = node_at(state, &place.target)
    {
        state.queue.wake(Key::Node(node.name.clone()));
    }
}

fn settle(state: &mut State, pod: &Pod, node: &Text) {
    let (landed, ledger) = (target_of(state, node), &mut state.steering.ledger);
    if ledger.place(&pod.uid).is_some_and(|place| place.target == landed && place.is_on_new_node) {
        state.steering.back_offs.forgive(pod);
    }
    let own = ledger.place(&pod.uid).map(|place| place.target.clone());
    if let Some(twin) = ledger.settle(pod, &landed, state.now) {
        tolerations::queue_first(state, twin);
    }
    // Spare room on a held node is of no use to anyone, so the hold ends without waiting for a review.
    for target in own.into_iter().chain([landed]) {
        if state.steering.ledger.sites.get(&target).is_some_and(|site| site.places.is_empty()) {
            holds::end(state, &target, "bound");
        }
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
    context.not_bound = steering.not_bound.believed(|uid| state.index.pod(uid).is_some_and(|it| it.pending), state.now);
    context.back_offs.clear();
    if steering.back_offs.any_active(state.now) {
        for pod in state.index.pending_pods().map(|record| &record.pod).filter(|pod| !steering.has_place(&pod.uid)) {
            let back_off = steering.back_offs.active(&Workload::of(pod), state.now);
            context.back_offs.extend(back_off.map(|back_off| (pod.uid.clone(), back_off.clone())));
        }
    }
}
