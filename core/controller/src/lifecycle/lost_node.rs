//! A registered claim whose Node has been removed. Its instance runs no pod, and is still billed.

use std::sync::Arc;

use joiner_crds::condition::INITIALIZED;
use joiner_crds::{Conditioned, NodeClaim};
use joiner_model::{SignedDuration, Timestamp, keys};

use super::{Lifecycle, write};
use crate::events::reasons;
use crate::message::{Command, DeletionCause, Step};
use crate::objects::{annotation, await_node, created, has_taint, is_registered, name_of};
use crate::outbox::Outbox;
use crate::view::View;

/// Time for a kubelet that restarts to register again, or for a person to protect the claim.
const GRACE: SignedDuration = SignedDuration::from_mins(5);

impl Lifecycle {
    pub(super) fn check_node_exists(&mut self, view: &View, out: &mut Outbox, claim: &Arc<NodeClaim>) -> Step {
        let name = name_of(&**claim);
        if let Some(node) = view.index.node_of(claim).cloned() {
            self.nodeless_since.remove(name);
            if is_registered(&node) || !has_taint(&node, keys::UNREGISTERED_TAINT) || node.deleted.is_some() {
                return Step::Idle;
            }
            // The kubelet has made a new Node, which lacks the labels, taints and finalizer of the first.
            let mut new = (**claim).clone();
            new.clear_condition(INITIALIZED);
            await_node(&mut new, view.now);
            return write(None, claim, new);
        }
        // A Node that cannot be read is not gone.
        if !view.unreadable.is_empty() {
            return Step::At(view.now + GRACE);
        }
        let since = *self.nodeless_since.entry(name.into()).or_insert(view.now);
        let (end, message) = if annotation(&**claim, keys::DO_NOT_DISRUPT) == Some("true") {
            let expires =
                claim.spec.expire_after().ok().flatten().and_then(|it| created(&**claim).checked_add(it).ok());
            let message =
                format!("its Node is gone, and its instance is kept until it expires, for {}", keys::DO_NOT_DISRUPT);
            (expires.unwrap_or(Timestamp::MAX).max(since + GRACE), message)
        } else {
            let (end, key) = (since + GRACE, keys::DO_NOT_DISRUPT);
            (
                end,
                format!(
                    "its Node is gone, so its instance is terminated at {end:.0}; to keep it, annotate the NodeClaim {key}=true"
                ),
            )
        };
        if view.now < end {
            out.publish(&**claim, reasons::INCONSISTENT, message);
            return Step::At(end);
        }
        let why = "its Node is gone".into();
        Command::DeleteClaim(claim.clone(), DeletionCause::Failed { reason: "garbage_collected", why }).into()
    }
}

#[cfg(test)]
mod tests {
    use joiner_crds::condition::{LAUNCHED, REGISTERED};
    use serde_json::{Value, json};

    use super::*;
    use crate::driver::Driver;
    use crate::message::Job;

    fn writes_after(driver: &mut Driver, minutes: i64) -> Vec<String> {
        driver.pass(60 * minutes);
        driver.writes(Job::Claim("lost".into()))
    }

    fn without_node(claim: Value) -> Driver {
        let mut driver = Driver::for_test();
        driver.claim("lost", &[LAUNCHED, REGISTERED, INITIALIZED], claim);
        assert_eq!(writes_after(&mut driver, 0), [""; 0]);
        driver
    }

    #[test]
    fn an_instance_is_terminated_five_minutes_after_its_node_has_gone_unless_it_is_protected() {
        let mut driver = without_node(json!({}));
        assert_eq!(writes_after(&mut driver, 4), [""; 0]);
        assert_eq!(writes_after(&mut driver, 1), ["delete claim lost"]);

        let annotations = json!({keys::DO_NOT_DISRUPT: "true"});
        let mut driver = without_node(json!({"metadata": {"annotations": annotations}, "spec": {"expireAfter": "1h"}}));
        assert_eq!(writes_after(&mut driver, 59), [""; 0]);
        assert_eq!(writes_after(&mut driver, 1), ["delete claim lost"]);
    }

    #[test]
    fn a_node_that_comes_back_is_registered_again() {
        let mut driver = without_node(json!({}));
        let taints = json!([{"key": keys::UNREGISTERED_TAINT, "effect": "NoExecute"}]);
        driver.apply("v1", "Node", "lost", json!({"spec": {"providerID": "lost", "taints": taints}}));
        assert_eq!(writes_after(&mut driver, 60), ["update claim lost"]);
    }
}
