//! Which nodes are held, and the taint that holds them.

use std::collections::HashSet;
use std::sync::Arc;

use joiner_crds::NodeClaim;
use joiner_model::{Daemon, Effect, Labels, Node, Plan, Shape, Snapshot, Taint, Text, Unschedulable, keys};
use joiner_state::NodeRecord;
use k8s_openapi::api::core::v1 as api;
use kube::ResourceExt;

use super::ledger::{Hold, Place, Site, Target};
use super::{claim_at, is_open, node_at, tolerations};
use crate::metrics::own::HOLDS_ENDED;
use crate::objects::{has_taint, is_registered, name_of};
use crate::queue::{Key, Step};
use crate::state::State;

const NOT_READY: &str = "node.kubernetes.io/not-ready";

/// The taint that a claim's node should register with.
pub(crate) fn hold_for(state: &State, claim: &str) -> Option<api::Taint> {
    is_held(state, claim).then(|| api::Taint {
        key: keys::HELD_TAINT.into(),
        value: Some(claim.into()),
        effect: "NoSchedule".into(),
        time_added: None,
    })
}

fn is_held(state: &State, claim: &str) -> bool {
    state.steering.ledger.sites.get(&Target::Claim(claim.into())).is_some_and(|site| site.hold == Hold::Held)
}

/// Removes the taint of a hold that has ended, or that we know nothing of.
pub(crate) fn lift_hold(state: &State, node: &Arc<NodeRecord>) -> Step {
    let is_over = |taint: &api::Taint| {
        taint.key == keys::HELD_TAINT && !is_held(state, taint.value.as_deref().unwrap_or_default())
    };
    if !node.taints.iter().any(is_over) || !state.manages(node) {
        return Step::Rest;
    }
    let (link, old, mut new) = (state.link.clone(), node.clone(), (**node).clone());
    new.taints.retain(|taint| !is_over(taint));
    Step::run(async move { link.update_node(&old, &new).await })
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

/// Lets a claim that has not registered yet launch unheld.
pub(crate) fn forgo_hold(state: &mut State, claim: &Text) {
    state.steering.ledger.sites.entry(Target::Claim(claim.clone())).and_modify(|site| site.hold = Hold::Ended);
}

/// For a shutdown. Returns how many nodes still have the taint.
pub(crate) fn end_all_holds(state: &mut State) -> usize {
    state.steering.ledger.sites.values_mut().for_each(|site| site.hold = Hold::Ended);
    let is_tainted = |node: &&Arc<NodeRecord>| has_taint(node, keys::HELD_TAINT) && node.deleted.is_none();
    let held: Vec<_> = state.index.nodes().filter(is_tainted).filter(|node| state.manages(node)).cloned().collect();
    held.iter().for_each(|node| state.queue.wake(Key::Node(node.name.clone())));
    held.len()
}

/// Holds the nodes that have not registered yet, if pods could take each other's room.
pub(super) fn hold_where_needed(state: &mut State, snapshot: &Snapshot) {
    let ledger = &state.steering.ledger;
    let awaited: Vec<_> =
        ledger.sites.iter().filter(|(target, site)| !site.places.is_empty() && !is_open(state, target)).collect();
    let places = awaited.iter().flat_map(|(_, site)| ledger.places_at(site));
    if !state.options.planning.steers_pods() || awaited.len() < 2 || are_interchangeable(places) {
        return;
    }
    let holdable = awaited.into_iter().filter(|(target, site)| may_hold(state, snapshot, target, site));
    for target in holdable.map(|(target, _)| target.clone()).collect::<Vec<_>>() {
        state.steering.ledger.site(&target).hold = Hold::Held;
        tolerations::queue_site(state, &target);
    }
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

fn may_hold(state: &State, snapshot: &Snapshot, target: &Target, site: &Site) -> bool {
    let Some(claim) = claim_at(state, target) else { return false };
    site.hold == Hold::None
        // The name is the taint's value.
        && name_of(&**claim).len() <= 63
        && !node_at(state, target).is_some_and(|node| is_registered(node))
        && state.steering.ledger.places_at(site).all(|place| tolerations::can_steer(state, place))
        && !snapshot.daemons.iter().any(|daemon| is_needed_to_boot(state, daemon, claim))
}

/// Whether the hold would lock out a daemon that may have to run before the node can take any pod.
fn is_needed_to_boot(state: &State, daemon: &Daemon, claim: &NodeClaim) -> bool {
    let tolerates = |taint: &api::Taint| {
        let effect = match taint.effect.as_str() {
            "NoSchedule" => Effect::NoSchedule,
            "NoExecute" => Effect::NoExecute,
            _ => return true,
        };
        Taint::new(&taint.key, taint.value.as_deref().unwrap_or_default(), effect)
            .is_tolerated_by(&daemon.shape.tolerations)
    };
    let tolerates_key =
        |key, value| Taint::new(key, value, Effect::NoSchedule).is_tolerated_by(&daemon.shape.tolerations);
    let choice = state.context.claims.get(name_of(claim)).and_then(|extras| extras.choice.as_ref());
    let expected: Option<&Labels> = choice.map(|choice| &choice.labels);
    let label = |key: &str| claim.labels().get(key).map(String::as_str).or_else(|| Some(&**expected?.get(key)?));
    !tolerates_key(keys::HELD_TAINT, name_of(claim))
        && (tolerates_key(NOT_READY, "") || claim.spec.startup_taints.iter().flatten().any(tolerates))
        && claim.spec.taints.iter().flatten().all(tolerates)
        && daemon.shape.nodes.matches_with(label)
}

/// Ends the holds that keep a pod, for which this plan found no node, behind pods of lower priority.
pub(crate) fn yield_to_higher_priority(state: &mut State, snapshot: &Snapshot, plan: &Plan) {
    let unplaced =
        plan.unschedulable.iter().filter(|it| matches!(*it.reason, Unschedulable::Refused(_))).map(|it| &it.pod);
    let pods = plan.claims.iter().flat_map(|claim| &claim.pods).map(|assignment| &assignment.pod).chain(unplaced);
    let mut seen = HashSet::new();
    let is_pending = |uid: &str| state.index.pod(uid).is_some_and(|record| record.pending);
    let shapes: Vec<_> =
        pods.filter(|pod| is_pending(&pod.uid) && seen.insert(Arc::as_ptr(&pod.shape))).map(|pod| &pod.shape).collect();
    if shapes.is_empty() {
        return;
    }
    for (node, claim) in snapshot.nodes.iter().filter_map(|node| Some((node, node.claim.as_ref()?))) {
        if is_held(state, &claim.name) {
            let pods = node.expected.iter().chain(node.pods.iter()).filter(|pod| pod.is_reschedulable());
            let lowest = pods.map(|pod| pod.shape.priority).min().unwrap_or(i32::MIN);
            if shapes.iter().any(|shape| shape.priority > lowest && could_run(shape, node)) {
                end(state, &Target::Claim(claim.name.clone()), "priority");
            }
        }
    }
}

/// Whether it could, if the node's other pods gave way.
pub(crate) fn could_run(shape: &Shape, node: &Node) -> bool {
    shape.requests.fits_in(&node.allocatable)
        && [&shape.nodes, &shape.volume_nodes].iter().all(|selector| selector.matches_with(|key| node.label(key)))
        && node
            .taints
            .iter()
            .all(|taint| taint.effect == Effect::PreferNoSchedule || taint.is_tolerated_by(&shape.tolerations))
}
