//! Joining a claim to the Node that its instance has become.

use std::sync::Arc;

use joiner_crds::condition::REGISTERED;
use joiner_crds::{ConditionStatus, Conditioned, NodeClaim};
use joiner_model::{SignedDuration, keys};
use joiner_state::NodeRecord;
use kube::ResourceExt;

use super::{initialization, write};
use crate::events::reasons;
use crate::message::{Edit, Step};
use crate::objects::{
    FINALIZER, GANGS, await_node, has_finalizer, has_taint, is_registered, node_label, owner_reference, provider_id,
    uid_of,
};
use crate::outbox::Outbox;
use crate::view::View;

pub(super) fn reconcile(
    view: &View,
    out: &mut Outbox,
    claim: &Arc<NodeClaim>,
    cordon: impl FnOnce(&mut Outbox, &mut NodeRecord),
) -> Step {
    let nodes = view.index.nodes_with_provider_id(provider_id(claim).unwrap_or_default());
    let nodes: Vec<_> = nodes.filter(|node| node.deleted.is_none()).cloned().collect();
    let (mut new, now) = ((**claim).clone(), view.now);
    let [old_node] = nodes.as_slice() else {
        if nodes.is_empty() {
            await_node(&mut new, now);
        } else {
            let names: Vec<_> = nodes.iter().map(|node| &*node.name).collect();
            let message = format!("nodes {} all have its provider ID; delete all but one", names.join(", "));
            new.set_condition(REGISTERED, ConditionStatus::False, "MultipleNodesFound", &message, now);
        }
        return write(None, claim, new);
    };
    if !view.knows_holds() {
        return Step::At(now + SignedDuration::from_millis(200));
    }
    let mut node = (**old_node).clone();
    // After a crash between the two writes, a second copy would bring back startup taints that a DaemonSet has removed.
    if !(is_registered(&node) && node.owners.iter().any(|owner| owner.uid == uid_of(&**claim))) {
        if !has_taint(&node, keys::UNREGISTERED_TAINT) {
            let message =
                "its node joined without the taint karpenter.sh/unregistered, so pods may have bound too early";
            out.publish(&**claim, reasons::TAINT_MISSING, message);
        }
        copy_to_node(claim, &mut node);
        cordon(out, &mut node);
    }
    new.status.get_or_insert_default().node_name = Some(node.name.to_string());
    new.set_true(REGISTERED, now);
    initialization::advance(view, &mut new, &mut node);
    write(Some(Edit::new(old_node, node)), claim, new)
}

fn copy_to_node(claim: &NodeClaim, node: &mut NodeRecord) {
    let texts = |(key, value): (&String, &String)| (key.as_str().into(), value.as_str().into());
    node.labels.extend(claim.labels().iter().map(texts));
    node.labels.insert(keys::REGISTERED.into(), "true".into());
    node.annotations.extend(claim.annotations().iter().filter(|(key, _)| *key != GANGS).map(texts));
    if !has_finalizer(&node.finalizers) {
        node.finalizers.push(FINALIZER.into());
    }
    // A Node that outlived its instance may still name the claim before.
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
