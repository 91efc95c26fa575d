//! Removing one pod. Each has a back-off of its own, so a refusal delays no other.

use std::collections::HashMap;
use std::sync::Arc;

use joiner_model::{Owner, Pod, Protection, SignedDuration, Text, Timestamp};
use joiner_state::{NodeRecord, PodRecord, Transition};
use serde_json::json;

use super::Key;
use super::drain::Removal;
use crate::client::{ApiError, Call, Lane, path};
use crate::disruption;
use crate::events::reasons;
use crate::metrics::karpenter::EVICTIONS;
use crate::queue::{Step, doubling};
use crate::state::State;

/// A PodDisruptionBudget's status follows its pods by about this much.
const BUDGET_LAG: SignedDuration = SignedDuration::from_millis(100);
const TURN_POLL: SignedDuration = SignedDuration::from_millis(250);

#[derive(Default)]
pub(super) struct Evictions {
    /// By pod uid, until the pod is gone.
    orders: HashMap<Text, Order>,
    /// The uids of the pods that a budget has refused, by owner.
    refused: HashMap<Arc<Owner>, Vec<Text>>,
    pub(super) last_accepted: Timestamp,
}

struct Order {
    removal: Removal,
    is_done: bool,
    failures: u32,
    not_before: Timestamp,
}

/// Giving the same order again changes nothing.
pub(super) fn order(state: &mut State, uid: Text, removal: Removal) {
    let orders = &mut state.termination.evictions.orders;
    if orders.get(&uid).is_none_or(|order| order.removal != removal) {
        orders.insert(uid.clone(), Order { removal, is_done: false, failures: 0, not_before: state.now });
        state.queue.wake(Key::Pod(uid).into());
    }
}

pub(super) fn observe(state: &mut State, change: &Transition<PodRecord>) {
    let (Some(record), evictions) = (change.latest(), &mut state.termination.evictions) else { return };
    let pod = &record.pod;
    if change.new.is_none() {
        evictions.orders.remove(&pod.uid);
    }
    let Some(owner) = &pod.owner else { return };
    let Some(refused) = evictions.refused.get_mut(owner) else { return };
    refused.retain(|uid| evictions.orders.get(uid).is_some_and(|order| !order.is_done));
    // One more Ready pod lets one more go, which need not sit out its back-off.
    if change.became(|record| record.ready.is_some())
        && let Some(uid) = refused.pop()
        && let Some(order) = evictions.orders.get_mut(&uid)
    {
        (order.failures, order.not_before) = (0, state.now + BUDGET_LAG);
        state.queue.wake(Key::Pod(uid).into());
    }
    if refused.is_empty() {
        evictions.refused.remove(owner);
    }
}

pub(super) fn reconcile(state: &mut State, uid: &Text) -> Step {
    let (orders, now) = (&mut state.termination.evictions.orders, state.now);
    let (Some(order), Some(record)) = (orders.get(uid), state.index.pod(uid).cloned()) else { return Step::Rest };
    let (removal, pod) = (order.removal, &record.pod);
    if order.is_done {
        return Step::Rest;
    }
    if removal == Removal::Evict && (pod.terminating || record.is_finished() || pod.is_protected(now)) {
        // The drain gives the order again if the protection ends.
        orders.remove(uid);
        return Step::Rest;
    }
    if now < order.not_before {
        return Step::At(order.not_before);
    }
    if removal == Removal::Evict && disruption::must_wait(state, &record) {
        return Step::At(now + TURN_POLL);
    }
    let path = path::pod(&pod.namespace, &pod.name);
    let call = match removal {
        Removal::Evict => Call::post(
            format!("{path}/eviction"),
            &json!({
                "apiVersion": "policy/v1",
                "kind": "Eviction",
                "metadata": {"namespace": pod.namespace, "name": pod.name},
                "deleteOptions": {"preconditions": {"uid": uid}},
            }),
        ),
        // With no grace the pod's object would go while its containers run, and a StatefulSet would start its twin.
        Removal::Delete(deadline) => Call::delete(path, uid, Some(now.duration_until(deadline).as_secs().max(1))),
    };
    let link = state.link.clone();
    Step::run(async move {
        let outcome = link.api.send(call.in_lane(Lane::Evictions)).await;
        link.tell(move |state| note(state, &record, removal, outcome)).await;
        Ok(())
    })
}

fn note(state: &mut State, record: &PodRecord, removal: Removal, outcome: Result<(), ApiError>) {
    let (pod, node, now) = (&*record.pod, record.node.as_deref().unwrap_or_default(), state.now);
    if removal == Removal::Evict {
        let code = outcome.as_ref().map_or_else(|error| error.code, |()| Some(200));
        EVICTIONS.inc(&[("code", &code.map_or("<error>".into(), |code| code.to_string()))]);
    }
    if outcome.is_ok() {
        state.termination.evictions.last_accepted = now;
        report_removed(state, pod, node, removal);
    }
    let evictions = &mut state.termination.evictions;
    let Some(order) = evictions.orders.get_mut(&pod.uid).filter(|order| order.removal == removal) else { return };
    // The UID precondition fails as a conflict. So does a race for the budget's status, which leaves the pod there.
    let Some(error) = outcome.err().filter(|error| !error.is_not_found()) else { return order.is_done = true };
    order.failures += 1;
    order.not_before = now + doubling(100, order.failures, 10_000);
    if error.is_conflict() {
        return;
    }
    if let Some(owner) = pod.owner.as_ref().filter(|_| error.code == Some(429) && order.failures == 1) {
        evictions.refused.entry(owner.clone()).or_default().push(pod.uid.clone());
    }
    let message = format_args!("Failed to drain node: cannot remove pod {pod}: {}", error.message);
    if state.index.node(node).is_some_and(|node| state.events.publish(&**node, reasons::FAILED_DRAINING, message)) {
        tracing::warn!(Node = node, %pod, error = error.message, "cannot remove a pod, and will try again");
    }
}

fn report_removed(state: &mut State, pod: &Pod, node: &str, removal: Removal) {
    match removal {
        Removal::Evict => {
            if let Protection::Until(end) = pod.protection {
                state.events.publish(
                    pod,
                    reasons::PROTECTION_ELAPSED,
                    format_args!("Its protection ended at {end:.0}"),
                );
            }
            state.events.publish(pod, reasons::EVICTED, format_args!("Evicted pod: node {node} is being deleted"))
        }
        Removal::Delete(deadline) => {
            let message = format_args!(
                "Deleted the pod, past any PodDisruptionBudget or do-not-disrupt annotation, because node {node} must be \
                 drained by {deadline:.0}"
            );
            state.events.publish(pod, reasons::DISRUPTED, message)
        }
    };
}

pub(super) fn report_protected(state: &mut State, node: &NodeRecord, pod: &Pod) {
    if let Protection::Until(end) = pod.protection {
        state.events.publish(pod, reasons::PROTECTED_UNTIL, format_args!("The pod is not evicted before {end:.0}"));
    }
    let message = format_args!("Failed to drain node: pod {pod} is annotated karpenter.sh/do-not-disrupt");
    state.events.publish(node, reasons::FAILED_DRAINING, message);
}
