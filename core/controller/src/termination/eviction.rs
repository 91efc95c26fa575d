//! Removing one pod. Each has a back-off of its own, so a refusal delays no other.

use std::collections::HashMap;
use std::sync::Arc;

use joiner_model::{Owner, Pod, Protection, SignedDuration, Text, Timestamp};
use joiner_state::{NodeRecord, PodRecord, Transition};
use serde_json::json;

use super::Key;
use super::drain::Removal;
use crate::client::{ApiError, Call, Lane, path};
use crate::events::reasons;
use crate::metrics::karpenter::EVICTIONS;
use crate::queue::{Step, doubling};
use crate::state::State;
use crate::{fresh, steering};

/// A PodDisruptionBudget's status follows its pods by about this much.
const BUDGET_LAG: SignedDuration = SignedDuration::from_millis(100);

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
    if let Some(at) = (removal == Removal::Evict).then(|| steering::delay_eviction(state, &record)).flatten() {
        return Step::At(at);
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
    match &outcome {
        Ok(()) => {
            state.termination.note_eviction(now);
            report_removed(state, pod, node, removal);
        }
        // Without the pod's name, it may be a proxy that does not know the path.
        Err(error) if error.is_not_found() && error.message.contains(&*pod.name) => {
            return fresh::forget_pod(state, &pod.uid);
        }
        Err(_) => steering::eviction_failed(state, &pod.uid),
    }
    let evictions = &mut state.termination.evictions;
    let Some(order) = evictions.orders.get_mut(&pod.uid).filter(|order| order.removal == removal) else { return };
    let Err(error) = outcome else { return order.is_done = true };
    order.failures += 1;
    order.not_before = now + doubling(100, order.failures, 10_000).max(error.retry_after);
    // The UID precondition fails as a conflict. So does a race for the budget's status, which leaves the pod there.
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
    let annotation = pod.protection.annotation();
    let message = format_args!("Failed to drain node: pod {pod} is annotated {annotation}");
    state.events.publish(node, reasons::FAILED_DRAINING, message);
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::rig::Rig;

    fn refused(code: u16, message: &str, retry_after: i64) -> (Rig, Step) {
        let mut rig = Rig::new();
        rig.apply("v1", "Pod", "web-1", json!({"spec": {"nodeName": "node"}}));
        let (uid, record) = (Text::from("web-1"), rig.state.index.pod("web-1").unwrap().clone());
        order(&mut rig.state, uid.clone(), Removal::Evict);
        note(&mut rig.state, &record, Removal::Evict, Err(ApiError::of(code, message, retry_after)));
        let step = reconcile(&mut rig.state, &uid);
        (rig, step)
    }

    #[tokio::test]
    async fn a_pod_that_the_server_no_longer_has_is_not_waited_for() {
        let (rig, _) = refused(404, r#"pods "web-1" not found"#, 0);
        assert_eq!(rig.state.index.pods_on("node").count(), 0);
        let (rig, _) = refused(404, "404 Not Found", 0);
        assert_eq!(rig.state.index.pods_on("node").count(), 1);
    }

    #[tokio::test]
    async fn an_eviction_is_not_tried_again_before_the_server_asks() {
        let (rig, step) = refused(429, "Too many requests", 7);
        assert!(matches!(step, Step::At(at) if at == rig.state.now + SignedDuration::from_secs(7)));
    }
}
