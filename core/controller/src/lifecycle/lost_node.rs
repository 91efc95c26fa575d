//! A registered claim whose Node has been removed. Its machine runs no pod, and is still billed.

use std::sync::Arc;

use joiner_crds::condition::INITIALIZED;
use joiner_crds::{Conditioned, NodeClaim};
use joiner_model::{SignedDuration, Timestamp, keys};

use super::{discard, registration, write};
use crate::events::reasons;
use crate::objects::{annotation, created, has_taint, is_registered, name_of};
use crate::queue::Step;
use crate::state::State;

/// Time for a kubelet that restarts to register again, or for a person to protect the claim.
const GRACE: SignedDuration = SignedDuration::from_mins(5);

pub(super) fn reconcile(state: &mut State, claim: &Arc<NodeClaim>) -> Step {
    let name = name_of(&**claim);
    if let Some(node) = state.index.node_of(claim).cloned() {
        state.lifecycle.nodeless_since.remove(name);
        if is_registered(&node) || !has_taint(&node, keys::UNREGISTERED_TAINT) || node.deleted.is_some() {
            return Step::Rest;
        }
        // The kubelet has made a new Node, which lacks all that the first was given.
        let mut new = (**claim).clone();
        new.clear_condition(INITIALIZED);
        registration::await_node(&mut new, state.now);
        return write(state, None, claim, new);
    }
    // A Node that cannot be read is not gone.
    if !state.unreadable.is_empty() {
        return Step::At(state.now + GRACE);
    }
    let since = *state.lifecycle.nodeless_since.entry(name.into()).or_insert(state.now);
    let (end, message) = if annotation(&**claim, keys::DO_NOT_DISRUPT) == Some("true") {
        let expires = claim.spec.expire_after().ok().flatten().and_then(|it| created(&**claim).checked_add(it).ok());
        let message =
            format!("its Node is gone, and its machine is kept until it expires, for {}", keys::DO_NOT_DISRUPT);
        (expires.unwrap_or(Timestamp::MAX).max(since + GRACE), message)
    } else {
        let (end, key) = (since + GRACE, keys::DO_NOT_DISRUPT);
        (
            end,
            format!(
                "its Node is gone, so its machine is terminated at {end:.0}; to keep it, annotate the NodeClaim {key}=true"
            ),
        )
    };
    if state.now < end {
        state.events.publish(&**claim, reasons::INCONSISTENT, message);
        return Step::At(end);
    }
    let (link, claim) = (state.link.clone(), claim.clone());
    Step::run(async move { discard(&link, &claim, "garbage_collected", "its Node is gone").await })
}

#[cfg(test)]
mod tests {
    use joiner_crds::condition::{LAUNCHED, REGISTERED};
    use serde_json::{Value, json};

    use super::*;
    use crate::rig::Rig;

    async fn writes_after(rig: &mut Rig, minutes: i64) -> Vec<String> {
        rig.state.now += SignedDuration::from_mins(minutes);
        let claim = rig.state.index.claim("lost").unwrap().clone();
        let step = crate::lifecycle::reconcile(&mut rig.state, &claim);
        rig.first_writes(step).await
    }

    async fn without_node(claim: Value) -> Rig {
        let mut rig = Rig::new();
        rig.claim("lost", &[LAUNCHED, REGISTERED, INITIALIZED], claim);
        assert_eq!(writes_after(&mut rig, 0).await, [""; 0]);
        rig
    }

    #[tokio::test]
    async fn a_machine_is_terminated_five_minutes_after_its_node_has_gone_unless_it_is_protected() {
        let mut rig = without_node(json!({})).await;
        assert_eq!(writes_after(&mut rig, 4).await, [""; 0]);
        assert_eq!(writes_after(&mut rig, 1).await, ["DELETE /apis/karpenter.sh/v1/nodeclaims/lost"]);

        let annotations = json!({keys::DO_NOT_DISRUPT: "true"});
        let mut rig =
            without_node(json!({"metadata": {"annotations": annotations}, "spec": {"expireAfter": "1h"}})).await;
        assert_eq!(writes_after(&mut rig, 59).await, [""; 0]);
        assert_eq!(writes_after(&mut rig, 1).await, ["DELETE /apis/karpenter.sh/v1/nodeclaims/lost"]);
    }

    #[tokio::test]
    async fn a_node_that_comes_back_is_registered_again() {
        let mut rig = without_node(json!({})).await;
        let taints = json!([{"key": keys::UNREGISTERED_TAINT, "effect": "NoExecute"}]);
        rig.apply("v1", "Node", "lost", json!({"spec": {"providerID": "lost", "taints": taints}}));
        assert_eq!(writes_after(&mut rig, 60).await, ["PATCH /apis/karpenter.sh/v1/nodeclaims/lost/status"]);
    }
}
