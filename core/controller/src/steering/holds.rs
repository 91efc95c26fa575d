//! Which nodes are held, and the taint that holds them.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use joiner_crds::condition::INITIALIZED;
use joiner_crds::{Conditioned, NodeClaim};
use joiner_model::{Node, Owner, Role, Shape, SignedDuration, Text, Timestamp, keys};
use joiner_state::{NodeRecord, PodRecord, Transition};
use k8s_openapi::api::core::v1::Taint;

use super::ledger::{Hold, Place, Site, Status, Target};
use super::room::{could_run, outline};
use super::{COALESCE, claim_at, cordon, is_leaving, is_open, node_at, tolerations};
use crate::metrics::own::HOLDS_ENDED;
use crate::objects::{has_taint, is_deleting, name_of};
use crate::queue::Key;
use crate::state::State;

/// How long after a drained pod has stopped its owner may take to make the next.
const SUCCESSION: SignedDuration = SignedDuration::from_mins(1);

#[derive(Default)]
pub(super) struct Holds {
    evicted: HashMap<Arc<Owner>, Evicted>,
    /// The uids of the pods that were made in place of drained ones, until they are bound.
    successors: HashSet<Text>,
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

pub(super) fn taint_for(state: &State, claim: &str) -> Option<Taint> {
    is_held(state, &Target::Claim(claim.into())).then(|| Taint {
        key: keys::HELD_TAINT.into(),
        value: Some(claim.into()),
        effect: "NoSchedule".into(),
        time_added: None,
    })
}

pub(super) fn is_held(state: &State, target: &Target) -> bool {
    state.steering.ledger.sites.get(target).is_some_and(|site| site.hold == Hold::Held)
}

/// Removes the taint of a hold that has ended, or that we know nothing of.
pub(super) fn lift_if_over(state: &State, node: &mut NodeRecord) {
    let is_on = |taint: &Taint| is_held(state, &Target::Claim(taint.value.as_deref().unwrap_or_default().into()));
    node.taints.retain(|taint| taint.key != keys::HELD_TAINT || is_on(taint));
}

pub(super) fn end(state: &mut State, target: &Target, cause: &'static str) {
    let Some(site) = state.steering.ledger.sites.get_mut(target).filter(|site| site.hold == Hold::Held) else { return };
    site.hold = Hold::Ended;
    HOLDS_ENDED.inc(&[("cause", cause)]);
    tracing::debug!(?target, cause, waiting = site.places.len(), "ended a hold");
    if let Some(node) = node_at(state, target) {
        state.queue.wake(Key::Node(node.name.clone()));
    }
}

/// Holds the nodes that no pod can have bound to yet, if pods could take each other's room.
pub(super) fn hold_where_needed(state: &mut State) {
    let ledger = &state.steering.ledger;
    let awaited: Vec<_> =
        ledger.sites.iter().filter(|(target, site)| !site.places.is_empty() && !is_open(state, target)).collect();
    let places = awaited.iter().flat_map(|(_, site)| ledger.places_at(site));
    if !state.options.planning.steers_pods() || awaited.len() < 2 || are_interchangeable(places) {
        return;
    }
    // A further pod of their priority could find the node closed, and preempt a running pod in its place.
    let lowest = lowest_running_priority(state);
    let outranks = |site: &Site| ledger.places_at(site).any(|place| place.pod.shape.priority > lowest);
    let holdable = awaited.into_iter().filter(|(target, site)| !outranks(site) && may_hold(state, target, site));
    for target in holdable.map(|(target, _)| target.clone()).collect::<Vec<_>>() {
        state.steering.ledger.site(&target).hold = Hold::Held;
        tolerations::queue_site(state, &target);
    }
}

/// Pods of negative priority are left out: they are there to be preempted.
fn lowest_running_priority(state: &State) -> i32 {
    let running =
        state.index.pods().filter(|it| it.node.is_some() && !it.is_finished() && it.pod.role == Role::Workload);
    running.map(|record| record.pod.shape.priority).filter(|priority| *priority >= 0).min().unwrap_or(i32::MAX)
}

/// Whether any of the pods would do as well in any of the places.
fn are_interchangeable<'a>(mut places: impl Iterator<Item = &'a Place>) -> bool {
    let Some(Place { pod: first, .. }) = places.next() else { return true };
    let shape = &first.shape;
    let minds_zones = !shape.spreads.is_empty()
        || !shape.affinity.is_empty()
        || shape.anti_affinity.iter().any(|term| &*term.key != keys::HOSTNAME);
    !minds_zones && places.all(|Place { pod, .. }| pod.shape == *shape && pod.volumes.len() == first.volumes.len())
}

fn may_hold(state: &State, target: &Target, site: &Site) -> bool {
    let Some(claim) = claim_at(state, target) else { return false };
    site.hold == Hold::None
        // The name is the taint's value.
        && name_of(&**claim).len() <= 63
        && node_at(state, target).is_none_or(|node| cordon::is_closed(state, node))
        && !is_counted_on_by_a_drain(state, target)
        && state.steering.ledger.places_at(site).all(|it| tolerations::can_steer(state, it) && !honors_taints(&it.pod.shape))
}

/// A successor is scheduled before it can be given a toleration, and may preempt other pods if its node is held.
pub(super) fn is_counted_on_by_a_drain(state: &State, target: &Target) -> bool {
    let (ledger, successors) = (&state.steering.ledger, &state.steering.holds.successors);
    let mut places = ledger.sites.get(target).into_iter().flat_map(|site| ledger.places_at(site));
    places.any(|place| place.status != Status::Waiting || successors.contains(&place.pod.uid))
}

/// Such a spread does not count the pods on held nodes, and so is not met where the plan meets it.
fn honors_taints(shape: &Shape) -> bool {
    shape.spreads.iter().any(|spread| spread.hard && spread.honor_taints)
}

/// Ends the hold if a pod that it would keep off the node is a successor, has a spread that honours taints, or outranks
/// the node's own pods. A pod of higher priority would preempt them as soon as the hold was lifted.
pub(super) fn end_if_harmful(state: &mut State, target: &Target, claim: &NodeClaim, node: &NodeRecord) {
    if !is_held(state, target) {
        return;
    }
    gather_waiting(state);
    let ledger = &state.steering.ledger;
    let planned = ledger.sites.get(target).into_iter().flat_map(|site| ledger.places_at(site)).map(|place| &place.pod);
    let bound = state.index.pods_on(&node.name).map(|record| &record.pod).filter(|pod| pod.role == Role::Workload);
    let lowest = planned.chain(bound).map(|pod| pod.shape.priority).min().unwrap_or(i32::MIN);
    let mut outlined: Option<Node> = None;
    let cause = state.steering.holds.waiting.0.iter().find_map(|(shape, is_successor)| {
        let causes =
            [(*is_successor, "drain"), (honors_taints(shape), "spread"), (shape.priority > lowest, "priority")];
        let (_, cause) = causes.into_iter().find(|(applies, _)| *applies)?;
        could_run(shape, outlined.get_or_insert_with(|| outline(state, claim, node))).then_some(cause)
    });
    if let Some(cause) = cause {
        end(state, target, cause);
    }
}

/// At most once in a short while, since many nodes may be judged at once.
fn gather_waiting(state: &mut State) {
    if state.now < state.steering.holds.waiting.1 + COALESCE {
        return;
    }
    let (holds, now) = (&state.steering.holds, state.now);
    let pending = state.index.pending_pods().map(|record| (&record.pod.shape, false));
    let successors = holds.successors.iter().filter_map(|uid| Some(&state.index.pod(uid)?.pod.shape));
    let unborn = holds.evicted.values().filter(|evicted| now < evicted.until).map(|evicted| &evicted.shape);
    let mut shapes = HashMap::new();
    for (shape, is_successor) in pending.chain(successors.chain(unborn).map(|shape| (shape, true))) {
        shapes.insert(Arc::as_ptr(shape), (shape.clone(), is_successor));
    }
    state.steering.holds.waiting = (shapes.into_values().collect(), now);
}

/// Ends the holds that would keep a pod's successor off a node. Returns whether any such node still has its taint.
pub(super) fn make_way(state: &mut State, shape: &Shape) -> bool {
    let sites = state.steering.ledger.sites.iter().filter(|(_, site)| site.hold != Hold::None);
    let is_in_the_way = |target: &&Target| {
        let node = node_at(state, target).filter(|node| has_taint(node, keys::HELD_TAINT));
        claim_at(state, target).zip(node).is_some_and(|(claim, node)| could_run(shape, &outline(state, claim, node)))
    };
    let in_the_way: Vec<_> = sites.map(|(target, _)| target).filter(is_in_the_way).cloned().collect();
    in_the_way.iter().for_each(|target| end(state, target, "drain"));
    !in_the_way.is_empty()
}

/// A new leader has not seen the evictions. While a drain is under way, any unbound pod may be a successor.
pub(super) fn take_over(state: &mut State) {
    if state.index.claims().any(|claim| is_deleting(&**claim) && claim.is_true(INITIALIZED)) {
        let unbound = state.index.pods().filter(|it| it.node.is_none() && it.pod.role == Role::Workload);
        let unsteered = unbound.filter(|record| record.steered_to.is_empty() && !record.is_finished());
        state.steering.holds.successors.extend(unsteered.map(|record| record.pod.uid.clone()));
    }
}

/// For a workload's pod.
pub(super) fn observe_pod(state: &mut State, change: &Transition<PodRecord>) {
    let Some(record) = change.latest() else { return };
    let is_running =
        |it: &Option<Arc<PodRecord>>| it.as_ref().is_some_and(|it| it.deleted.is_none() && !it.is_finished());
    let was_drained = is_running(&change.old)
        && !is_running(&change.new)
        && record.node.as_ref().is_some_and(|node| is_leaving(state, node) || state.index.node(node).is_none());
    let (holds, now) = (&mut state.steering.holds, state.now);
    if change.new.is_none() || record.node.is_some() || record.is_finished() {
        holds.successors.remove(&record.pod.uid);
    }
    match &record.pod.owner {
        Some(owner) if was_drained => {
            if holds.evicted.len() == holds.evicted.capacity() {
                holds.evicted.retain(|_, evicted| now < evicted.until);
            }
            let earlier = holds.evicted.get(owner).filter(|evicted| now < evicted.until).map_or(0, |it| it.count);
            let until = record.deleted.unwrap_or(now).clamp(now, now + SUCCESSION * 10) + SUCCESSION;
            holds.evicted.insert(owner.clone(), Evicted { count: earlier + 1, shape: record.pod.shape.clone(), until });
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
    if change.became_pending() && !state.steering.ledger.sites.is_empty() {
        state.queue.wake_at(Key::Review, now + COALESCE);
    }
}
