//! The claim and the node behind a [`Target`].

use std::sync::Arc;

use joiner_crds::condition::INITIALIZED;
use joiner_crds::{Conditioned, NodeClaim};
use joiner_model::{Text, keys};
use joiner_state::NodeRecord;

use crate::nominations::Target;
use crate::objects::{has_taint, name_of};
use crate::view::View;

pub(super) fn target_of(view: &View, node: &Text) -> Target {
    let claim = view.claim_of_node(node);
    claim.map_or_else(|| Target::Node(node.clone()), |claim| Target::Claim(name_of(&**claim).into()))
}

pub(super) fn claim_at<'a>(view: &'a View, target: &Target) -> Option<&'a Arc<NodeClaim>> {
    let Target::Claim(name) = target else { return None };
    view.claim(name)
}

pub(super) fn node_at<'a>(view: &'a View, target: &Target) -> Option<&'a Arc<NodeRecord>> {
    match target {
        Target::Claim(name) => view.node_of_claim(name),
        Target::Node(name) => view.index.node(name),
    }
}

pub(super) fn is_available(view: &View, target: &Target) -> bool {
    let node = node_at(view, target);
    let exists = match target {
        Target::Claim(_) => claim_at(view, target).is_some_and(|claim| !view.is_claim_leaving(claim)),
        Target::Node(_) => node.is_some(),
    };
    exists && node.is_none_or(|node| node.deleted.is_none())
}

/// Whether kube-scheduler could bind any pod there now.
pub(super) fn is_open(view: &View, target: &Target) -> bool {
    claim_at(view, target).is_none_or(|claim| claim.is_true(INITIALIZED))
        && node_at(view, target).is_none_or(|node| !has_taint(node, keys::HELD_TAINT) && !node.has_own_cordon())
}
