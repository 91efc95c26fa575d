//! A deleted node: taint, drain, volumes, machine, finalizer.

use std::sync::Arc;

use joiner_crds::condition::{DRAINED, INSTANCE_TERMINATING, VOLUMES_DETACHED};
use joiner_crds::{ConditionStatus, Conditioned, NodeClaim};
use joiner_model::{SignedDuration, Timestamp, keys};
use joiner_state::{NodeRecord, PodRecord, Transition};

use super::drain::{self, Drain};
use super::{Key, census, deadline, eviction, machine, volumes};
use crate::disruption;
use crate::events::reasons;
use crate::objects::{FINALIZER, has_finalizer, has_taint, is_deleting, name_of, node_label, set_taint};
use crate::queue::Step;
use crate::state::State;

const EXCLUDE_FROM_LOAD_BALANCERS: &str = "node.kubernetes.io/exclude-from-external-load-balancers";
/// Long enough to see the pods that kube-scheduler bound before it saw the taint.
const SHORTEST_DRAIN: SignedDuration = SignedDuration::from_secs(5);
/// Past the deadline, pods that cannot be deleted are waited for as long as those that will not stop.
const LAST_CALL: SignedDuration = SignedDuration::from_secs(65);
/// When the pods that a drain waits for are first read from the API server, in case the watch has missed their end.
const FIRST_READING: SignedDuration = SignedDuration::from_secs(30);
/// The wait doubles up to this. A reading is costly to the server, and a drain may be blocked for days.
const LONGEST_UNREAD: SignedDuration = SignedDuration::from_mins(10);

pub(super) struct Times {
    /// When the deleted node was first seen with its taint.
    began: Timestamp,
    earliest_end: Timestamp,
    next_reading: Timestamp,
}

/// A scheduler that has missed the taint will fill the room again as soon as the drain has freed it.
pub(super) fn notice_latecomer(state: &mut State, change: &Transition<PodRecord>) {
    let pod = change.new.as_ref().filter(|pod| change.became_bound() && !drain::is_left_running(pod, state.now));
    let node = pod.and_then(|pod| state.index.node(pod.node.as_ref()?));
    if let Some(node) = node.filter(|node| has_taint(node, keys::DISRUPTED_TAINT)) {
        state.termination.unheeded.insert(node.uid.clone());
    }
}

/// For any node that is being deleted, ours or not.
pub(crate) fn reconcile_node(state: &mut State, node: &Arc<NodeRecord>) -> Step {
    if !has_finalizer(&node.finalizers) || !state.manages(node) {
        return Step::Rest;
    }
    let (link, claim) = (state.link.clone(), state.index.claim_of(node).cloned());
    if let Some(claim) = claim.clone().filter(|claim| !is_deleting(&**claim)) {
        return Step::run(async move { link.delete_claim(&claim).await });
    }
    let id = node.provider_id.as_deref();
    let is_terminating = id.is_some_and(|id| machine::was_asked_to_go(state, id))
        || claim.as_ref().is_some_and(|claim| claim.is_true(INSTANCE_TERMINATING));
    let is_dead = !node.is_ready() && id.is_some_and(|id| machine::is_missing(state, id));
    if !is_terminating && !is_dead {
        if !node.is_ready() {
            state.queue.wake(Key::Probe(node.name.clone()).into());
        }
        if let Some(step) = cordon(state, node).or_else(|| vacate(state, node, claim.as_ref())) {
            return step;
        }
    }
    if !state.may_act() {
        return Step::At(state.now + machine::POLL);
    }
    // A second Node for one machine takes nothing else with it.
    let is_shared = |id: &&str| claim.is_none() && state.index.nodes_with_provider_id(id).nth(1).is_some();
    let own_machine = id.filter(|id| !is_shared(id));
    own_machine.and_then(|id| machine::terminate(state, id, claim.as_ref())).unwrap_or_else(|| {
        let (old, mut new) = (node.clone(), (**node).clone());
        new.finalizers.retain(|finalizer| finalizer != FINALIZER);
        Step::run(async move {
            link.update_node(&old, &new).await?;
            tracing::info!(Node = &*old.name, "deleted node");
            Ok(())
        })
    })
}

fn cordon(state: &State, node: &Arc<NodeRecord>) -> Option<Step> {
    let mut new = (**node).clone();
    let is_new = set_taint(&mut new, keys::DISRUPTED_TAINT, "NoSchedule", true);
    if !is_new && node_label(node, EXCLUDE_FROM_LOAD_BALANCERS) == "karpenter" {
        return None;
    }
    new.labels.insert(EXCLUDE_FROM_LOAD_BALANCERS.into(), "karpenter".into());
    let (link, old) = (state.link.clone(), node.clone());
    Some(Step::run(async move { link.update_node(&old, &new).await }))
}

/// The next step, or `None` once the pods and their volumes are gone and the claim says so.
fn vacate(state: &mut State, node: &Arc<NodeRecord>, claim: Option<&Arc<NodeClaim>>) -> Option<Step> {
    let (now, deadline) = (state.now, claim.and_then(|claim| deadline(claim)));
    if let (Some(claim), Some(deadline)) = (claim, deadline) {
        let message = format_args!("All pods will be deleted by {deadline:.0}");
        state.events.publish(&**node, reasons::EXPIRING, message);
        state.events.publish(&**claim, reasons::EXPIRING, message);
    }
    // A node with no claim has nowhere to keep the conditions.
    let mut new = claim.map(|claim| (**claim).clone()).unwrap_or_default();
    let wait = await_pods(state, node, &mut new, deadline)
        // A watch that is behind may not show every attachment.
        .or_else(|| (!state.may_act()).then(|| now + machine::POLL))
        .or_else(|| await_volumes(state, node, &mut new, deadline));
    match claim.filter(|old| old.status != new.status).cloned() {
        Some(old) => {
            let link = state.link.clone();
            Some(Step::run(async move { link.update_claim(&old, &new).await }))
        }
        None => wait.map(|at| Step::At(at.min(now + SignedDuration::from_mins(2)))),
    }
}

/// When to look again, if the drain is not over.
fn await_pods(
    state: &mut State,
    node: &NodeRecord,
    claim: &mut NodeClaim,
    deadline: Option<Timestamp>,
) -> Option<Timestamp> {
    let now = state.now;
    let Drain { waiting, removals, protected, review_at } = drain::next(state.index.pods_on(&node.name), deadline, now);
    removals.into_iter().for_each(|(uid, removal)| eviction::order(state, uid, removal));
    protected.iter().for_each(|pod| eviction::report_protected(state, node, pod));

    let earliest_end = now + SHORTEST_DRAIN;
    let first = Times { began: now, earliest_end, next_reading: now + FIRST_READING };
    let times = state.termination.drains.entry(node.uid.clone()).or_insert(first);
    if waiting == 0 && state.termination.unheeded.remove(&node.uid) {
        times.earliest_end = earliest_end;
    }
    let latest = deadline.and_then(|at| at.max(times.began).checked_add(LAST_CALL).ok()).unwrap_or(Timestamp::MAX);
    let earliest = times.earliest_end.min(latest);
    let wait = if waiting > 0 && now < latest {
        if times.next_reading <= now {
            times.next_reading = now + now.duration_since(times.began).min(LONGEST_UNREAD);
            state.termination.census.ask_for(node, &mut state.queue);
        }
        Some(review_at.min(latest).min(times.next_reading))
    } else if claim.is_true(DRAINED) {
        None
    } else if now < earliest {
        Some(earliest)
    } else {
        let is_sure =
            latest <= now || disruption::has_read_pods(state, name_of(claim)) || census::is_taken(state, node);
        (!is_sure).then_some(latest)
    };
    match wait {
        Some(_) => claim.set_condition(DRAINED, ConditionStatus::Unknown, "Draining", "Draining", now),
        None => claim.set_true(DRAINED, now),
    };
    wait
}

/// When to look again, if a volume is still to be waited for.
fn await_volumes(
    state: &mut State,
    node: &NodeRecord,
    claim: &mut NodeClaim,
    deadline: Option<Timestamp>,
) -> Option<Timestamp> {
    let (now, deadline, attached) = (state.now, deadline.unwrap_or(Timestamp::MAX), volumes::awaited(state, node));
    if attached.is_empty() {
        claim.set_true(VOLUMES_DETACHED, now);
        return None;
    }
    let message = format!("Awaiting deletion of VolumeAttachments: {}", attached.join(", "));
    if deadline <= now {
        claim.set_condition(VOLUMES_DETACHED, ConditionStatus::False, "TerminationGracePeriodElapsed", &message, now);
        return None;
    }
    claim.set_condition(VOLUMES_DETACHED, ConditionStatus::Unknown, "AwaitingVolumeDetachment", &message, now);
    state.events.publish(node, reasons::AWAITING_VOLUMES, message);
    Some(deadline)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::rig::Rig;

    /// When the drain is to be looked at again, in seconds from the end of its one pod, which takes a minute to stop.
    fn wait_after_last_pod(binds_after_the_taint: bool) -> Option<i64> {
        let mut rig = Rig::new();
        let pod = |phase| json!({"spec": {"nodeName": "node"}, "status": {"phase": phase}});
        rig.apply("v1", "Node", "node", json!({}));
        if !binds_after_the_taint {
            rig.apply("v1", "Pod", "pod", pod("Running"));
        }
        let taints = json!([{"key": keys::DISRUPTED_TAINT, "effect": "NoSchedule"}]);
        rig.apply("v1", "Node", "node", json!({"spec": {"taints": taints}}));
        rig.apply("v1", "Pod", "pod", pod("Running"));
        let (node, mut claim) = (rig.state.index.node("node").unwrap().clone(), NodeClaim::default());
        assert!(await_pods(&mut rig.state, &node, &mut claim, None).is_some());

        rig.state.now += SignedDuration::from_mins(1);
        rig.apply("v1", "Pod", "pod", pod("Succeeded"));
        let until = await_pods(&mut rig.state, &node, &mut claim, None)?;
        // With no time set, it waits only for the census.
        (until < Timestamp::MAX).then(|| until.duration_since(rig.state.now).as_secs())
    }

    #[tokio::test]
    async fn a_node_whose_taint_was_ignored_must_stay_empty_for_a_while() {
        assert_eq!(wait_after_last_pod(true), Some(5));
        assert_eq!(wait_after_last_pod(false), None);
    }
}
