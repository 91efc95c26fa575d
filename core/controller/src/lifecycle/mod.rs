//! A claim's way up: launch, registration and initialisation. The first two have a deadline here, and the third in the
//! planner.

mod garbage;
mod initialization;
mod launch;
mod lost_node;
mod registration;

use std::collections::HashMap;
use std::sync::Arc;

pub(crate) use garbage::collect_garbage;
use joiner_crds::condition::{INITIALIZED, LAUNCHED, REGISTERED};
use joiner_crds::{Conditioned, NodeClaim};
use joiner_model::{SignedDuration, Text, Timestamp, keys};
use joiner_state::{Change, Kind, NodeRecord};
use kube::ResourceExt;

use crate::link::Link;
use crate::objects::{FINALIZER, created, has_finalizer, is_deleting, label, name_of, true_since};
use crate::pools::{self, Outcome};
use crate::queue::{Failure, Key, Step};
use crate::state::State;
use crate::{classes, metrics};

const LAUNCH_TIMEOUT: SignedDuration = SignedDuration::from_mins(5);
const REGISTRATION_TIMEOUT: SignedDuration = SignedDuration::from_mins(15);

#[derive(Default)]
pub(crate) struct Lifecycle {
    next_collection: Timestamp,
    /// By claim: since when its Node has been missing.
    nodeless_since: HashMap<Text, Timestamp>,
    /// By claim: when this leader first found that it could not be launched.
    failing_since: HashMap<Text, Timestamp>,
}

pub(crate) fn observe(state: &mut State, change: &Change) {
    match change {
        Change::Claim(change) => {
            let Some(claim) = change.latest() else { return };
            if change.new.is_none() {
                state.lifecycle.nodeless_since.remove(name_of(&**claim));
                state.lifecycle.failing_since.remove(name_of(&**claim));
            }
            if change.became(|claim| claim.is_true(REGISTERED)) {
                pools::record(state, claim, Outcome::Registered);
            }
            if change.became(|claim| claim.is_true(INITIALIZED)) {
                pools::record(state, claim, Outcome::Initialized);
            }
            let timeout = state.options.planning.inputs(state.now).initialization_timeout;
            let is_overdue = true_since(&**claim, REGISTERED).is_some_and(|at| state.now.duration_since(at) >= timeout);
            if change.became(is_deleting) && is_overdue && !claim.is_true(INITIALIZED) {
                pools::record(state, claim, Outcome::NeverInitialized);
            }
            if change.new.is_none() && label(&**claim, keys::CAPACITY_TYPE) == keys::RESERVED {
                classes::refresh_soon(state, &claim.spec.node_class_ref.name);
            }
        }
        Change::Other(key) if key.kind == Kind::ResourceSlice => {
            let waits = |claim: &&Arc<NodeClaim>| {
                claim.is_true(REGISTERED)
                    && !claim.is_true(INITIALIZED)
                    && claim.annotations().contains_key(keys::REQUESTED_DRIVERS)
            };
            state.index.claims().filter(waits).for_each(|it| state.queue.wake(Key::Claim(name_of(&**it).into())));
        }
        // A node that went without its finalizer may have taken its machine along.
        Change::Node(change) if change.new.is_none() => {
            let claim = change.old.as_ref().and_then(|node| state.owner_of(node));
            if claim.is_some_and(|claim| !is_deleting(&**claim)) {
                let soon = state.now + SignedDuration::from_secs(2);
                state.lifecycle.next_collection = state.lifecycle.next_collection.min(soon);
                state.queue.wake(Key::Garbage);
            }
        }
        _ => {}
    }
}

pub(crate) fn reconcile(state: &mut State, claim: &Arc<NodeClaim>) -> Step {
    adopt(state, claim).or(|| {
        let is_tried = claim.condition(LAUNCHED).is_some_and(|it| it.reason != "AwaitingReconciliation");
        if !claim.is_true(LAUNCHED) && !is_tried {
            launch::reconcile(state, claim).or(|| launch_deadline(state, claim))
        } else if !claim.is_true(LAUNCHED) {
            launch_deadline(state, claim).or(|| launch::reconcile(state, claim))
        } else if !claim.is_true(REGISTERED) {
            let since = true_since(&**claim, LAUNCHED).unwrap_or_else(|| created(&**claim));
            match registration::reconcile(state, claim) {
                Step::Rest => deadline(state, claim, since, REGISTRATION_TIMEOUT),
                step => step,
            }
        } else {
            lost_node::reconcile(state, claim).or(|| initialization::reconcile(state, claim))
        }
    })
}

/// Gives a claim that a user or an older controller made what ours are born with.
fn adopt(state: &State, claim: &Arc<NodeClaim>) -> Step {
    let has_finalizer = has_finalizer(claim.finalizers());
    let class = &claim.spec.node_class_ref.name;
    // A name can be too long for a label.
    let lacks_label = class.len() <= 63 && label(&**claim, &state.class_label).is_empty();
    if has_finalizer && !lacks_label {
        return Step::Rest;
    }
    let mut new = (**claim).clone();
    if !has_finalizer {
        new.finalizers_mut().push(FINALIZER.into());
    }
    if lacks_label {
        new.labels_mut().insert(state.class_label.clone(), class.clone());
    }
    write(state, None, claim, new)
}

/// Time spent in our own queue, or with no controller running, is not the cloud's.
fn launch_deadline(state: &mut State, claim: &Arc<NodeClaim>) -> Step {
    let since = *state.lifecycle.failing_since.entry(name_of(&**claim).into()).or_insert(state.now);
    deadline(state, claim, since, LAUNCH_TIMEOUT)
}

fn deadline(state: &State, claim: &Arc<NodeClaim>, since: Timestamp, limit: SignedDuration) -> Step {
    let deadline = since + limit;
    if state.now < deadline {
        return Step::At(deadline);
    }
    let (metric, reason, message) = match claim.condition(LAUNCHED).filter(|_| !claim.is_true(LAUNCHED)) {
        Some(failed) => ("launch_timeout", failed.reason.clone(), failed.message.clone()),
        None if claim.is_true(LAUNCHED) => {
            ("registration_timeout", "RegistrationFailed".into(), format!("a node did not register within {limit:#}"))
        }
        None => ("launch_timeout", "LaunchFailed".into(), format!("a node was not launched within {limit:#}")),
    };
    let (link, claim) = (state.link.clone(), claim.clone());
    Step::run(async move {
        discard(&link, &claim, metric, &message).await?;
        link.tell(move |state| pools::record(state, &claim, Outcome::TimedOut { reason, message })).await;
        Ok(())
    })
}

/// Deletes a claim that will never have a working node.
async fn discard(link: &Link, claim: &Arc<NodeClaim>, reason: &'static str, why: &str) -> Result<(), Failure> {
    link.delete_claim(claim).await?;
    tracing::warn!(NodeClaim = name_of(&**claim), reason, why, "deleted a nodeclaim that has no working node");
    metrics::count_discarded(claim, reason);
    Ok(())
}

/// Writes the node, from the first state to the second, and then the claim, if either has changed.
fn write(state: &State, node: Option<(Arc<NodeRecord>, NodeRecord)>, old: &Arc<NodeClaim>, new: NodeClaim) -> Step {
    let node = node.filter(|(old, new)| **old != *new);
    if node.is_none() && (&old.metadata, &old.status) == (&new.metadata, &new.status) {
        return Step::Rest;
    }
    let (link, old) = (state.link.clone(), old.clone());
    Step::run(async move {
        if let Some((old, new)) = node {
            link.update_node(&old, &new).await?;
        }
        link.update_claim(&old, &new).await?;
        for (condition, done) in [(REGISTERED, "registered"), (INITIALIZED, "initialized")] {
            if new.is_true(condition) && !old.is_true(condition) {
                let node = new.status.as_ref().and_then(|status| status.node_name.as_deref());
                tracing::info!(NodeClaim = name_of(&new), Node = node, "{done} nodeclaim");
            }
        }
        Ok(())
    })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::rig::Rig;

    #[tokio::test]
    async fn a_claim_is_deleted_when_its_launch_or_registration_is_overdue_however_long_it_had_queued() {
        for (status, minutes) in [("Unknown", 5), ("True", 15)] {
            let mut rig = Rig::new();
            rig.claim("late", &[], json!({}));
            let mut claim = (**rig.state.index.claim("late").unwrap()).clone();
            let tried = rig.state.now + SignedDuration::from_hours(1);
            claim.set_condition(LAUNCHED, serde_json::from_value(json!(status)).unwrap(), "Any", "", tried);
            registration::await_node(&mut claim, tried);
            let (claim, delete) = (Arc::new(claim), "DELETE /apis/karpenter.sh/v1/nodeclaims/late");
            for (seconds, is_deleted) in [(0, false), (60 * minutes - 1, false), (60 * minutes, true)] {
                rig.state.now = tried + SignedDuration::from_secs(seconds);
                let step = reconcile(&mut rig.state, &claim);
                assert_eq!(rig.first_writes(step).await == [delete], is_deleted, "{status} for {seconds} s");
            }
        }
    }
}
