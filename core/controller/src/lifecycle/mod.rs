//! Takes a claim through `launch`, `registration` and `initialization`.
//!
//! The launch and registration time-outs are here. The planner enforces the initialization time-out, since the node
//! may run pods by then.

mod garbage;
mod initialization;
mod launch;
mod lost_node;
mod registration;

use std::sync::Arc;

use joiner_crds::condition::{INITIALIZED, LAUNCHED, REGISTERED};
use joiner_crds::{Conditioned, NodeClaim};
use joiner_model::{SignedDuration, Text, Timestamp, keys};
use joiner_state::{Change, Kind, NodeRecord};
use kube::ResourceExt;
use rustc_hash::FxHashMap;

use crate::message::{Command, DeletionCause, Edit, Job, LaunchOutcome, Signal, Step};
use crate::objects::{FINALIZER, created, has_finalizer, is_deleting, label, name_of, true_since};
use crate::outbox::Outbox;
use crate::view::View;

const LAUNCH_TIMEOUT: SignedDuration = SignedDuration::from_mins(5);
const REGISTRATION_TIMEOUT: SignedDuration = SignedDuration::from_mins(15);

#[derive(Default)]
pub(crate) struct Lifecycle {
    pub(crate) garbage: garbage::Collector,
    /// By claim: since when its Node has been missing.
    nodeless_since: FxHashMap<Text, Timestamp>,
    /// By claim: when this leader first found that it could not be launched.
    failing_since: FxHashMap<Text, Timestamp>,
}

impl Lifecycle {
    pub(crate) fn observe(&mut self, view: &View, out: &mut Outbox, change: &Change) {
        match change {
            Change::Claim(change) => {
                let Some(claim) = change.latest() else { return };
                let timeout = view.inputs().initialization_timeout;
                let is_overdue =
                    true_since(&**claim, REGISTERED).is_some_and(|at| view.now.duration_since(at) >= timeout);
                let outcomes = [
                    change.became(|claim| claim.is_true(REGISTERED)).then_some(LaunchOutcome::Registered),
                    change.became(|claim| claim.is_true(INITIALIZED)).then_some(LaunchOutcome::Initialized),
                    (change.became(is_deleting) && is_overdue && !claim.is_true(INITIALIZED))
                        .then_some(LaunchOutcome::NeverInitialized),
                ];
                outcomes.into_iter().flatten().for_each(|it| out.signal(Signal::LaunchProgress(claim.clone(), it)));
                if change.new.is_none() {
                    self.nodeless_since.remove(name_of(&**claim));
                    self.failing_since.remove(name_of(&**claim));
                    if label(&**claim, keys::CAPACITY_TYPE) == keys::RESERVED {
                        out.signal(Signal::CatalogOutdated(claim.spec.node_class_ref.name.as_str().into()));
                    }
                }
            }
            Change::Other(key) if key.kind == Kind::ResourceSlice => {
                let waits = |claim: &&Arc<NodeClaim>| {
                    claim.is_true(REGISTERED)
                        && !claim.is_true(INITIALIZED)
                        && claim.annotations().contains_key(keys::REQUESTED_DRIVERS)
                };
                view.index.claims().filter(waits).for_each(|it| out.wake(Job::Claim(name_of(&**it).into())));
            }
            // If a Node goes without its finalizer, its instance may be gone too.
            Change::Node(change) if change.new.is_none() => {
                let claim = change.old.as_ref().and_then(|node| view.owner_of(node));
                if claim.is_some_and(|claim| !is_deleting(&**claim)) {
                    self.garbage.collect_soon(view, out);
                }
            }
            _ => {}
        }
    }

    /// `cordon` edits the Node as it registers, in the same patch.
    pub(crate) fn reconcile(
        &mut self,
        view: &View,
        out: &mut Outbox,
        claim: &Arc<NodeClaim>,
        cordon: impl FnOnce(&mut Outbox, &mut NodeRecord),
    ) -> Step {
        adopt(view, claim).or(|| {
            let is_tried = claim.condition(LAUNCHED).is_some_and(|it| it.reason != "AwaitingReconciliation");
            if !claim.is_true(LAUNCHED) && !is_tried {
                launch::reconcile(view, claim).or(|| self.launch_deadline(view, claim))
            } else if !claim.is_true(LAUNCHED) {
                self.launch_deadline(view, claim).or(|| launch::reconcile(view, claim))
            } else if !claim.is_true(REGISTERED) {
                let since = true_since(&**claim, LAUNCHED).unwrap_or_else(|| created(&**claim));
                match registration::reconcile(view, out, claim, cordon) {
                    Step::Idle => deadline(view, claim, since, REGISTRATION_TIMEOUT),
                    step => step,
                }
            } else {
                self.check_node_exists(view, out, claim).or(|| initialization::reconcile(view, out, claim))
            }
        })
    }

    /// It runs from the first failure. Time spent in our own queue, or with no controller running, does not count.
    fn launch_deadline(&mut self, view: &View, claim: &Arc<NodeClaim>) -> Step {
        let since = *self.failing_since.entry(name_of(&**claim).into()).or_insert(view.now);
        deadline(view, claim, since, LAUNCH_TIMEOUT)
    }
}

/// Adds the finalizer and the class label to a claim that somebody else created.
fn adopt(view: &View, claim: &Arc<NodeClaim>) -> Step {
    let has_finalizer = has_finalizer(claim.finalizers());
    let class = &claim.spec.node_class_ref.name;
    // A name can be too long for a label.
    let lacks_label = class.len() <= 63 && label(&**claim, &view.provider.class_label).is_empty();
    if has_finalizer && !lacks_label {
        return Step::Idle;
    }
    let mut new = (**claim).clone();
    if !has_finalizer {
        new.finalizers_mut().push(FINALIZER.into());
    }
    if lacks_label {
        new.labels_mut().insert(view.provider.class_label.clone(), class.clone());
    }
    write(None, claim, new)
}

fn deadline(view: &View, claim: &Arc<NodeClaim>, since: Timestamp, limit: SignedDuration) -> Step {
    let deadline = since + limit;
    if view.now < deadline {
        return Step::At(deadline);
    }
    let (metric, reason, message) = match claim.condition(LAUNCHED).filter(|_| !claim.is_true(LAUNCHED)) {
        Some(failed) => ("launch_timeout", failed.reason.clone(), failed.message.clone()),
        None if claim.is_true(LAUNCHED) => {
            ("registration_timeout", "RegistrationFailed".into(), format!("a node did not register within {limit:#}"))
        }
        None => ("launch_timeout", "LaunchFailed".into(), format!("a node was not launched within {limit:#}")),
    };
    let delete = Command::DeleteClaim(claim.clone(), DeletionCause::Failed { reason: metric, why: message.clone() });
    let timed_out = Signal::LaunchProgress(claim.clone(), LaunchOutcome::TimedOut { reason, message });
    Command::InOrder(vec![delete, Command::Signal(timed_out)]).into()
}

/// Writes the node and then the claim, if either has changed.
fn write(node: Option<Edit<NodeRecord>>, old: &Arc<NodeClaim>, new: NodeClaim) -> Step {
    let is_same = (&old.metadata, &old.status) == (&new.metadata, &new.status);
    let claim = Command::UpdateClaim(Edit::new(old, new));
    match node.filter(|node| node.old != node.new) {
        Some(node) => Command::InOrder(vec![Command::UpdateNode(node), claim]).into(),
        None if is_same => Step::Idle,
        None => claim.into(),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::driver::Driver;
    use crate::driver::fixture::writes;

    #[test]
    fn a_claim_is_deleted_when_its_launch_or_registration_is_overdue_however_long_it_had_queued() {
        for (status, minutes) in [("Unknown", 5), ("True", 15)] {
            let mut driver = Driver::for_test();
            let mut claim = (*driver.claim("late", &[], json!({}))).clone();
            let tried = driver.view.now + SignedDuration::from_hours(1);
            claim.set_condition(LAUNCHED, serde_json::from_value(json!(status)).unwrap(), "Any", "", tried);
            crate::objects::await_node(&mut claim, tried);
            let claim = Arc::new(claim);
            for (seconds, is_deleted) in [(0, false), (60 * minutes - 1, false), (60 * minutes, true)] {
                driver.set_time(tried + SignedDuration::from_secs(seconds));
                let step = driver.lifecycle.reconcile(&driver.view, &mut driver.out, &claim, |_, _| ());
                assert_eq!(writes(step) == ["delete claim late"], is_deleted, "{status} for {seconds} s");
            }
        }
    }
}
