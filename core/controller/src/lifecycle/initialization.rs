//! Waiting until a registered node can run pods, and checking that it is what was bought.

use std::sync::Arc;

use joiner_crds::condition::{CONSISTENT_STATE_FOUND, INITIALIZED};
use joiner_crds::{ConditionStatus, Conditioned, NodeClaim};
use joiner_model::{Amount, keys};
use joiner_state::NodeRecord;
use k8s_openapi::api::core::v1::Taint;

use super::write;
use crate::events::reasons;
use crate::message::{Edit, Step};
use crate::objects::{amounts, label, missing_resource, startup_taint};
use crate::outbox::Outbox;
use crate::view::View;

pub(super) fn reconcile(view: &View, out: &mut Outbox, claim: &Arc<NodeClaim>) -> Step {
    let old_node = view.index.node_of(claim).filter(|node| node.deleted.is_none()).cloned();
    let Some(old_node) = old_node else {
        if claim.is_true(INITIALIZED) {
            return Step::Idle;
        }
        let mut new = (**claim).clone();
        new.set_condition(INITIALIZED, ConditionStatus::Unknown, "NodeNotFound", "its Node is gone", view.now);
        return write(None, claim, new);
    };
    let class = label(&**claim, &view.provider.class_label);
    let lacks_class = !class.is_empty() && !old_node.labels.contains_key(view.provider.class_label.as_str());
    let shortfall = claim.is_true(INITIALIZED).then(|| shortfall(claim, &old_node)).flatten();
    // The common case, so it does not copy the claim.
    if claim.is_true(INITIALIZED) && claim.is_true(CONSISTENT_STATE_FOUND) && shortfall.is_none() && !lacks_class {
        return Step::Idle;
    }
    if let Some(shortfall) = shortfall {
        out.publish(&**claim, reasons::INCONSISTENT, shortfall);
    }
    let (mut new, mut node) = ((**claim).clone(), (*old_node).clone());
    if lacks_class {
        node.labels.insert(view.provider.class_label.as_str().into(), class.into());
    }
    advance(view, &mut new, &mut node);
    write(Some(Edit::new(&old_node, node)), claim, new)
}

/// Sets `Initialized`, which never reverts, and from then on `ConsistentStateFound`.
pub(super) fn advance(view: &View, claim: &mut NodeClaim, node: &mut NodeRecord) {
    let now = view.now;
    if !claim.is_true(INITIALIZED) {
        if let Some((reason, message)) = obstacle(view, claim, node) {
            claim.set_condition(INITIALIZED, ConditionStatus::Unknown, reason, &message, now);
            return;
        }
        node.labels.insert(keys::INITIALIZED.into(), "true".into());
        claim.set_true(INITIALIZED, now);
    }
    match shortfall(claim, node) {
        None => claim.set_true(CONSISTENT_STATE_FOUND, now),
        Some(why) => {
            claim.set_condition(CONSISTENT_STATE_FOUND, ConditionStatus::False, "ConsistencyCheckFailed", &why, now)
        }
    };
}

fn obstacle(view: &View, claim: &NodeClaim, node: &NodeRecord) -> Option<(&'static str, String)> {
    let remaining = |reason, taint: Option<&Taint>| {
        taint.map(|taint| (reason, format!("the node still has the taint {}:{}", taint.key, taint.effect)))
    };
    if !node.is_ready() {
        return Some(("NodeNotReady", "the node is not Ready".into()));
    }
    remaining("StartupTaintsExist", startup_taint(claim, node))
        .or_else(|| remaining("KnownEphemeralTaintsExist", node.ephemeral_taint()))
        .or_else(|| {
            let message = "the node is cordoned until its DaemonSet pods are bound, and its own pods can come";
            node.has_own_cordon().then(|| ("Cordoned", message.into()))
        })
        .or_else(|| {
            let resource = missing_resource(claim, node)?;
            Some(("ResourceNotRegistered", format!("the node does not offer {resource} yet")))
        })
        .or_else(|| {
            let driver = view.index.awaited_driver(claim, node)?;
            Some(("DRADriverNotPublished", format!("the driver {driver} has not published all the node's devices yet")))
        })
}

/// A requested resource of which the node has less than 90% of what the cloud promised.
fn shortfall(claim: &NodeClaim, node: &NodeRecord) -> Option<String> {
    let is_requested = |name: &str| amounts(claim.spec.requests()).any(|(it, amount)| it == name && amount > 0);
    let (name, promised) = amounts(claim.status.as_ref()?.capacity.as_deref())
        .find(|(name, promised)| (node.capacity.get(name) as f64) < 0.9 * *promised as f64 && is_requested(name))?;
    Some(format!(
        "the node has {} of {name}, and should have {}",
        Amount(name, node.capacity.get(name)),
        Amount(name, promised)
    ))
}
