//! Removing one pod. Each has a back-off of its own, so a refusal delays no other.

use std::sync::Arc;

use joiner_model::{Owner, Pod, Protection, SignedDuration, Text, Timestamp};
use joiner_state::{NodeRecord, PodRecord, Transition};
use rustc_hash::FxHashMap;

use super::drain::Removal;
use crate::back_off::doubling;
use crate::client::ApiError;
use crate::events::reasons;
use crate::message::{Command, Job, Signal, Step};
use crate::metrics::karpenter::EVICTIONS;
use crate::outbox::Outbox;
use crate::view::View;

/// A PodDisruptionBudget's status follows its pods by about this much.
const BUDGET_LAG: SignedDuration = SignedDuration::from_millis(100);

#[derive(Default)]
pub(crate) struct Evictions {
    /// By pod uid, until the pod is gone.
    requests: FxHashMap<Text, Request>,
    /// The uids of the pods that a budget has refused, by owner.
    refused: FxHashMap<Arc<Owner>, Vec<Text>>,
}

struct Request {
    removal: Removal,
    is_done: bool,
    failures: u32,
    not_before: Timestamp,
}

impl Evictions {
    /// Asking for the same again changes nothing.
    pub(super) fn request(&mut self, view: &View, out: &mut Outbox, uid: Text, removal: Removal) {
        if self.requests.get(&uid).is_none_or(|request| request.removal != removal) {
            self.requests.insert(uid.clone(), Request { removal, is_done: false, failures: 0, not_before: view.now });
            out.wake(Job::RemovePod(uid));
        }
    }

    /// For a pod that is replaced first, whose node may not be draining yet.
    pub(crate) fn request_eviction(&mut self, view: &View, out: &mut Outbox, uid: Text) {
        if !self.requests.contains_key(&uid) && view.index.pod(&uid).is_some() {
            self.request(view, out, uid, Removal::Evict);
        }
    }

    pub(crate) fn cancel(&mut self, uid: &str) {
        self.requests.remove(uid);
    }

    pub(crate) fn postpone(&mut self, view: &View, uid: &str) {
        if let Some(request) = self.requests.get_mut(uid) {
            request.failures += 1;
            request.not_before = view.now + doubling(200, request.failures, 10_000);
        }
    }

    pub(super) fn observe(&mut self, view: &View, out: &mut Outbox, change: &Transition<PodRecord>) {
        let Some(record) = change.latest() else { return };
        let pod = &record.pod;
        if change.new.is_none() {
            self.requests.remove(&pod.uid);
        }
        let Some(owner) = &pod.owner else { return };
        let Some(refused) = self.refused.get_mut(owner) else { return };
        refused.retain(|uid| self.requests.get(uid).is_some_and(|request| !request.is_done));
        // One more Ready pod lets one more go, without waiting for the end of its back-off.
        if change.became(|record| record.ready().is_some())
            && let Some(uid) = refused.pop()
            && let Some(request) = self.requests.get_mut(&uid)
        {
            (request.failures, request.not_before) = (0, view.now + BUDGET_LAG);
            out.wake(Job::RemovePod(uid));
        }
        if refused.is_empty() {
            self.refused.remove(owner);
        }
    }

    pub(crate) fn reconcile(&mut self, view: &View, uid: &Text) -> Step {
        let (requests, now) = (&mut self.requests, view.now);
        let (Some(request), Some(record)) = (requests.get(uid), view.index.pod(uid).cloned()) else {
            return Step::Idle;
        };
        let (removal, pod) = (request.removal, &record.pod);
        if request.is_done {
            return Step::Idle;
        }
        if removal == Removal::Evict && (pod.terminating || record.is_finished() || pod.is_protected(now)) {
            // The drain asks again if the protection ends.
            requests.remove(uid);
            return Step::Idle;
        }
        if now < request.not_before {
            return Step::At(request.not_before);
        }
        match removal {
            Removal::Evict => Command::EvictPod { pod: record, keeps: None }.into(),
            Removal::Delete(deadline) => Command::DeletePod { pod: record, deadline }.into(),
        }
    }

    /// A success has the reason for which the pod's node is being removed.
    pub(crate) fn note_answer(
        &mut self,
        view: &View,
        out: &mut Outbox,
        record: &PodRecord,
        deadline: Option<Timestamp>,
        outcome: Result<String, ApiError>,
    ) {
        let removal = deadline.map_or(Removal::Evict, Removal::Delete);
        let (pod, node, now) = (&*record.pod, record.node.as_deref().unwrap_or_default(), view.now);
        if removal == Removal::Evict {
            let code = outcome.as_ref().map_or_else(|error| error.code, |_| Some(200));
            EVICTIONS.inc(&[("code", &code.map_or("<error>".into(), |code| code.to_string()))]);
        }
        match &outcome {
            Ok(reason) => {
                out.signal(Signal::PodRemoved);
                report_removed(out, pod, node, removal, reason);
            }
            // A 404 that does not name the pod may come from a proxy that does not know the path.
            Err(error) if error.is_not_found() && error.message.contains(&*pod.name) => {
                return out.signal(Signal::PodGone(pod.uid.clone()));
            }
            Err(_) => out.signal(Signal::PodNotRemoved(pod.uid.clone())),
        }
        let Some(request) = self.requests.get_mut(&pod.uid).filter(|request| request.removal == removal) else {
            return;
        };
        let Err(error) = outcome else { return request.is_done = true };
        request.failures += 1;
        request.not_before = now + doubling(100, request.failures, 10_000).max(error.retry_after);
        // The UID precondition fails as a conflict. So does a race for the budget's status, which leaves the pod there.
        if error.is_conflict() {
            return;
        }
        if let Some(owner) = pod.owner.as_ref().filter(|_| error.code == Some(429) && request.failures == 1) {
            self.refused.entry(owner.clone()).or_default().push(pod.uid.clone());
        }
        let message = format_args!("Failed to drain node: cannot remove pod {pod}: {}", error.message);
        if view.index.node(node).is_some_and(|node| out.publish(&**node, reasons::FAILED_DRAINING, message)) {
            tracing::warn!(Node = node, %pod, error = error.message, "cannot remove a pod, and will try again");
        }
    }
}

fn report_removed(out: &mut Outbox, pod: &Pod, node: &str, removal: Removal, reason: &str) {
    match removal {
        Removal::Evict => {
            if let Protection::Until(end) = pod.protection {
                out.publish(pod, reasons::PROTECTION_ELAPSED, format_args!("Its protection ended at {end:.0}"));
            }
            out.publish(pod, reasons::EVICTED, format_args!("Evicted pod: {reason}"))
        }
        Removal::Delete(deadline) => {
            let message = format_args!(
                "Deleted the pod, past any PodDisruptionBudget or do-not-disrupt annotation, because node {node} must be \
                 drained by {deadline:.0}"
            );
            out.publish(pod, reasons::DISRUPTED, message)
        }
    };
}

pub(super) fn report_protected(out: &mut Outbox, node: &NodeRecord, pod: &Pod) {
    if let Protection::Until(end) = pod.protection {
        out.publish(pod, reasons::PROTECTED_UNTIL, format_args!("The pod is not evicted before {end:.0}"));
    }
    let annotation = pod.protection.annotation();
    let message = format_args!("Failed to drain node: pod {pod} is annotated {annotation}");
    out.publish(node, reasons::FAILED_DRAINING, message);
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::driver::Driver;

    fn refused(code: u16, message: &str, retry_after: i64) -> (Driver, Step) {
        let mut driver = Driver::for_test();
        driver.apply("v1", "Pod", "web-1", json!({"spec": {"nodeName": "node"}}));
        let (uid, record) = (Text::from("web-1"), driver.view.index.pod("web-1").unwrap().clone());
        driver.termination.evictions.request(&driver.view, &mut driver.out, uid.clone(), Removal::Evict);
        let result = Err(ApiError::of(code, message, retry_after));
        driver.send(Signal::PodRemovalAnswered { pod: record, deadline: None, result });
        let step = driver.step(&Job::RemovePod(uid));
        (driver, step)
    }

    #[test]
    fn a_pod_that_the_server_no_longer_has_is_not_waited_for() {
        let (driver, _) = refused(404, r#"pods "web-1" not found"#, 0);
        assert_eq!(driver.view.index.pods_on("node").count(), 0);
        let (driver, _) = refused(404, "404 Not Found", 0);
        assert_eq!(driver.view.index.pods_on("node").count(), 1);
    }

    #[test]
    fn an_eviction_is_not_tried_again_before_the_server_asks() {
        let (driver, step) = refused(429, "Too many requests", 7);
        assert!(matches!(step, Step::At(at) if at == driver.view.now + SignedDuration::from_secs(7)));
    }
}
