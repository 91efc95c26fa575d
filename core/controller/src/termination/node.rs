//! A deleted node: taint, drain, volumes, instance, finalizer.

use std::sync::Arc;

use joiner_crds::condition::{DRAINED, INSTANCE_TERMINATING, VOLUMES_DETACHED};
use joiner_crds::{ConditionStatus, Conditioned, NodeClaim};
use joiner_model::{SignedDuration, Timestamp, keys};
use joiner_state::{NodeRecord, PodRecord, Transition};

use super::drain::{self, Drain};
use super::{Termination, eviction, instance};
use crate::events::reasons;
use crate::message::{Command, DeletionCause, Edit, Job, Step};
use crate::objects::{FINALIZER, drain_deadline, has_finalizer, has_taint, is_deleting, node_label, set_taint};
use crate::outbox::Outbox;
use crate::view::View;

const EXCLUDE_FROM_LOAD_BALANCERS: &str = "node.kubernetes.io/exclude-from-external-load-balancers";
/// Long enough to see the pods that kube-scheduler bound before it saw the taint.
const SHORTEST_DRAIN: SignedDuration = SignedDuration::from_secs(5);
/// How long past the deadline a drain waits for pods that cannot be deleted. Those that do not stop get as long.
const LONGEST_OVERRUN: SignedDuration = SignedDuration::from_secs(65);
/// When the pods that a drain waits for are first read from the API server, in case the watch has missed their end.
const FIRST_POD_READ: SignedDuration = SignedDuration::from_secs(30);
/// The wait doubles up to this. A read is costly to the server, and a drain may be blocked for days.
const LONGEST_POD_READ_WAIT: SignedDuration = SignedDuration::from_mins(10);

pub(super) struct Times {
    /// When the deleted node was first seen with its taint.
    began: Timestamp,
    earliest_end: Timestamp,
    next_pod_read: Timestamp,
}

impl Termination {
    /// A scheduler that has missed the taint will fill the room again as soon as the drain has freed it.
    pub(super) fn note_late_binding(&mut self, view: &View, change: &Transition<PodRecord>) {
        let pod = change.new.as_ref().filter(|pod| change.became_bound() && !drain::is_left_running(pod, view.now));
        let node = pod.and_then(|pod| view.index.node(pod.node.as_ref()?));
        if let Some(node) = node.filter(|node| has_taint(node, keys::DISRUPTED_TAINT)) {
            self.bound_despite_taint.insert(node.uid.clone());
        }
    }

    /// For any node that is being deleted, ours or not. `was_read` says that a move has read its pods since it was tainted.
    pub(crate) fn reconcile_node(
        &mut self,
        view: &View,
        out: &mut Outbox,
        node: &Arc<NodeRecord>,
        was_read: bool,
    ) -> Step {
        if !has_finalizer(&node.finalizers) || !view.manages(node) {
            return Step::Idle;
        }
        let claim = view.index.claim_of(node);
        if let Some(claim) = claim.filter(|claim| !is_deleting(&***claim)) {
            return Command::DeleteClaim(claim.clone(), DeletionCause::NodeDeleted).into();
        }
        let id = node.provider_id.as_deref();
        let is_terminating = id.is_some_and(|id| self.instances.is_terminating(id))
            || claim.is_some_and(|claim| claim.is_true(INSTANCE_TERMINATING));
        let is_dead = !node.is_ready() && id.is_some_and(|id| self.instances.is_missing(id));
        if !is_terminating && !is_dead {
            if !node.is_ready() {
                out.wake(Job::FindInstance(node.name.clone()));
            }
            if let Some(step) = taint(node).or_else(|| self.drain(view, out, node, claim, was_read)) {
                return step;
            }
        }
        if !view.may_act() {
            return Step::At(view.now + instance::POLL);
        }
        // Deleting one of two Nodes with the same provider ID leaves the instance running.
        let is_shared = |id: &&str| claim.is_none() && view.index.nodes_with_provider_id(id).nth(1).is_some();
        let own_instance = id.filter(|id| !is_shared(id));
        own_instance.and_then(|id| self.instances.terminate(view.now, id, claim)).unwrap_or_else(|| {
            let mut new = (**node).clone();
            new.finalizers.retain(|finalizer| finalizer != FINALIZER);
            Command::UpdateNode(Edit::new(node, new)).into()
        })
    }

    /// The next step, or `None` once the pods and their volumes are gone and the claim says so.
    fn drain(
        &mut self,
        view: &View,
        out: &mut Outbox,
        node: &NodeRecord,
        claim: Option<&Arc<NodeClaim>>,
        was_read: bool,
    ) -> Option<Step> {
        let (now, deadline) = (view.now, claim.and_then(|claim| drain_deadline(claim)));
        if let (Some(claim), Some(deadline)) = (claim, deadline) {
            let message = format_args!("All pods will be deleted by {deadline:.0}");
            out.publish(node, reasons::EXPIRING, message);
            out.publish(&**claim, reasons::EXPIRING, message);
        }
        // A node with no claim has nowhere to keep the conditions.
        let mut new = claim.map(|claim| (**claim).clone()).unwrap_or_default();
        let wait = self
            .await_pods(view, out, node, &mut new, deadline, was_read)
            // A watch that is behind may not show every attachment.
            .or_else(|| (!view.may_act()).then(|| now + instance::POLL))
            .or_else(|| self.await_volumes(view, out, node, &mut new, deadline));
        match claim.filter(|old| old.status != new.status) {
            Some(old) => Some(Command::UpdateClaim(Edit::new(old, new)).into()),
            None => wait.map(|at| Step::At(at.min(now + SignedDuration::from_mins(2)))),
        }
    }

    /// When to check again, if the drain is not over.
    fn await_pods(
        &mut self,
        view: &View,
        out: &mut Outbox,
        node: &NodeRecord,
        claim: &mut NodeClaim,
        deadline: Option<Timestamp>,
        was_read: bool,
    ) -> Option<Timestamp> {
        let now = view.now;
        let Drain { waiting, removals, protected, review_at } =
            drain::next(view.index.pods_on(&node.name), deadline, now);
        removals.into_iter().for_each(|(uid, removal)| self.evictions.request(view, out, uid, removal));
        protected.iter().for_each(|pod| eviction::report_protected(out, node, pod));

        let earliest_end = now + SHORTEST_DRAIN;
        let first = Times { began: now, earliest_end, next_pod_read: now + FIRST_POD_READ };
        let times = self.drains.entry(node.uid.clone()).or_insert(first);
        if waiting == 0 && self.bound_despite_taint.remove(&node.uid) {
            times.earliest_end = earliest_end;
        }
        let latest =
            deadline.and_then(|at| at.max(times.began).checked_add(LONGEST_OVERRUN).ok()).unwrap_or(Timestamp::MAX);
        let earliest = times.earliest_end.min(latest);
        let wait = if waiting > 0 && now < latest {
            if times.next_pod_read <= now {
                times.next_pod_read = now + now.duration_since(times.began).min(LONGEST_POD_READ_WAIT);
                self.confirmations.request(out, node);
            }
            Some(review_at.min(latest).min(times.next_pod_read))
        } else if claim.is_true(DRAINED) {
            None
        } else if now < earliest {
            Some(earliest)
        } else if latest <= now || was_read || self.confirmations.is_done(node) {
            None
        } else {
            self.confirmations.request(out, node);
            Some(latest)
        };
        match wait {
            Some(_) => claim.set_condition(DRAINED, ConditionStatus::Unknown, "Draining", "Draining", now),
            None => claim.set_true(DRAINED, now),
        };
        wait
    }

    /// When to check again, if a volume is still to be waited for.
    fn await_volumes(
        &self,
        view: &View,
        out: &mut Outbox,
        node: &NodeRecord,
        claim: &mut NodeClaim,
        deadline: Option<Timestamp>,
    ) -> Option<Timestamp> {
        let (now, deadline, attached) =
            (view.now, deadline.unwrap_or(Timestamp::MAX), self.attachments.awaited(view, node));
        if attached.is_empty() {
            claim.set_true(VOLUMES_DETACHED, now);
            return None;
        }
        let message = format!("Awaiting deletion of VolumeAttachments: {}", attached.join(", "));
        if deadline <= now {
            claim.set_condition(
                VOLUMES_DETACHED,
                ConditionStatus::False,
                "TerminationGracePeriodElapsed",
                &message,
                now,
            );
            return None;
        }
        claim.set_condition(VOLUMES_DETACHED, ConditionStatus::Unknown, "AwaitingVolumeDetachment", &message, now);
        out.publish(node, reasons::AWAITING_VOLUMES, message);
        Some(deadline)
    }
}

fn taint(node: &Arc<NodeRecord>) -> Option<Step> {
    let mut new = (**node).clone();
    let is_new = set_taint(&mut new, keys::DISRUPTED_TAINT, "NoSchedule", true);
    if !is_new && node_label(node, EXCLUDE_FROM_LOAD_BALANCERS) == "karpenter" {
        return None;
    }
    new.labels.insert(EXCLUDE_FROM_LOAD_BALANCERS.into(), "karpenter".into());
    Some(Command::UpdateNode(Edit::new(node, new)).into())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::driver::Driver;

    /// When the drain is to be looked at again, in seconds from the end of its one pod, which takes a minute to stop.
    fn wait_after_last_pod(binds_after_the_taint: bool) -> Option<i64> {
        let mut driver = Driver::for_test();
        let pod = |phase| json!({"spec": {"nodeName": "node"}, "status": {"phase": phase}});
        driver.apply("v1", "Node", "node", json!({}));
        if !binds_after_the_taint {
            driver.apply("v1", "Pod", "pod", pod("Running"));
        }
        let taints = json!([{"key": keys::DISRUPTED_TAINT, "effect": "NoSchedule"}]);
        driver.apply("v1", "Node", "node", json!({"spec": {"taints": taints}}));
        driver.apply("v1", "Pod", "pod", pod("Running"));
        let (node, mut claim) = (driver.view.index.node("node").unwrap().clone(), NodeClaim::default());
        assert!(driver.termination.await_pods(&driver.view, &mut driver.out, &node, &mut claim, None, false).is_some());

        driver.pass(60);
        driver.apply("v1", "Pod", "pod", pod("Succeeded"));
        let until = driver.termination.await_pods(&driver.view, &mut driver.out, &node, &mut claim, None, false)?;
        // With no time set, it waits only for the confirmation.
        (until < Timestamp::MAX).then(|| until.duration_since(driver.view.now).as_secs())
    }

    #[test]
    fn a_node_whose_taint_was_ignored_must_stay_empty_for_a_while() {
        assert_eq!(wait_after_last_pod(true), Some(5));
        assert_eq!(wait_after_last_pod(false), None);
    }
}
