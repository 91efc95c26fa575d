//! Joining a claim to the Node that its machine has become.

use std::sync::Arc;

use joiner_crds::condition::{INITIALIZED, REGISTERED};
use joiner_crds::{ConditionStatus, Conditioned, NodeClaim};
use joiner_model::{SignedDuration, Timestamp, keys};
use joiner_state::NodeRecord;
use kube::ResourceExt;

use super::{initialization, write};
use crate::events::reasons;
use crate::objects::{
    FINALIZER, has_finalizer, has_taint, is_registered, node_label, owner_reference, provider_id, uid_of,
};
use crate::queue::Step;
use crate::state::State;
use crate::steering;

pub(super) fn await_node(claim: &mut NodeClaim, now: Timestamp) {
    for condition in [REGISTERED, INITIALIZED] {
        claim.set_condition(condition, ConditionStatus::Unknown, "NodeNotFound", "the machine has no Node yet", now);
    }
}

pub(super) fn reconcile(state: &mut State, claim: &Arc<NodeClaim>) -> Step {
    let nodes = state.index.nodes_with_provider_id(provider_id(claim).unwrap_or_default());
    let nodes: Vec<_> = nodes.filter(|node| node.deleted.is_none()).cloned().collect();
    let (mut new, now) = ((**claim).clone(), state.now);
    let [old_node] = nodes.as_slice() else {
        if nodes.is_empty() {
            await_node(&mut new, now);
        } else {
            let names: Vec<_> = nodes.iter().map(|node| &*node.name).collect();
            let message = format!("nodes {} all have its provider ID; delete all but one", names.join(", "));
            new.set_condition(REGISTERED, ConditionStatus::False, "MultipleNodesFound", &message, now);
        }
        return write(state, None, claim, new);
    };
    if !steering::knows_holds(state) {
        return Step::At(now + SignedDuration::from_millis(200));
    }
    let mut node = (**old_node).clone();
    // After a crash between the two writes, a second copy would bring back startup taints that a daemon has lifted.
    if !(is_registered(&node) && node.owners.iter().any(|owner| owner.uid == uid_of(&**claim))) {
        if !has_taint(&node, keys::UNREGISTERED_TAINT) {
            let message =
                "its node joined without the taint karpenter.sh/unregistered, so pods may have bound too early";
            state.events.publish(&**claim, reasons::TAINT_MISSING, message);
        }
        copy_to_node(claim, &mut node);
        steering::register(state, claim, &mut node);
    }
    new.status.get_or_insert_default().node_name = Some(node.name.to_string());
    new.set_true(REGISTERED, now);
    initialization::advance(state, &mut new, &mut node);
    write(state, Some((old_node.clone(), node)), claim, new)
}

fn copy_to_node(claim: &NodeClaim, node: &mut NodeRecord) {
    let texts = |(key, value): (&String, &String)| (key.as_str().into(), value.as_str().into());
    node.labels.extend(claim.labels().iter().map(texts));
    node.labels.insert(keys::REGISTERED.into(), "true".into());
    node.annotations.extend(claim.annotations().iter().filter(|(key, _)| *key != crate::gangs::ANNOTATION).map(texts));
    if !has_finalizer(&node.finalizers) {
        node.finalizers.push(FINALIZER.into());
    }
    // A Node that outlived its machine may still name the claim before.
    node.owners.retain(|owner| owner.kind != "NodeClaim");
    node.owners.push(owner_reference(claim));
    node.taints.retain(|taint| ![keys::UNREGISTERED_TAINT, keys::HELD_TAINT].contains(&taint.key.as_str()));
    if node_label(node, keys::DO_NOT_SYNC_TAINTS) != "true" {
        for taint in claim.spec.taints.iter().chain(&claim.spec.startup_taints).flatten() {
            if !node.taints.iter().any(|own| (&own.key, &own.effect) == (&taint.key, &taint.effect)) {
                node.taints.push(taint.clone());
            }
        }
    }
}
