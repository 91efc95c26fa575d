//! A deleted claim: its deadline, its nodes, and at last its finalizer.

use std::sync::Arc;

use joiner_crds::NodeClaim;
use joiner_model::Timestamp;
use joiner_model::keys::TERMINATION_DEADLINE as DEADLINE;
use kube::ResourceExt;

use super::machine;
use crate::link::Link;
use crate::objects::{FINALIZER, annotation, has_finalizer, is_registered, name_of, provider_id};
use crate::queue::{Failure, Step};
use crate::state::State;

/// When the claim's drain must be over. An annotation that is no time counts as absent.
pub(crate) fn deadline(claim: &NodeClaim) -> Option<Timestamp> {
    annotated_deadline(claim).or_else(|| {
        let grace = claim.spec.termination_grace_period().ok()??;
        claim.metadata.deletion_timestamp.as_ref()?.0.checked_add(grace).ok()
    })
}

/// Makes the drain of a deleted claim wait for nothing. Call it only after the deletion: left on a claim that then
/// recovered, a past deadline would let a later drain ignore PodDisruptionBudgets.
pub(crate) async fn end_grace(link: &Link, claim: &NodeClaim, now: Timestamp) -> Result<(), Failure> {
    if deadline(claim).is_some_and(|deadline| deadline <= now) {
        return Ok(());
    }
    link.annotate_claim(claim, DEADLINE, &format!("{now:.0}")).await
}

fn annotated_deadline(claim: &NodeClaim) -> Option<Timestamp> {
    annotation(claim, DEADLINE)?.parse().ok()
}

/// For a claim that is being deleted.
pub(crate) fn reconcile_claim(state: &mut State, claim: &Arc<NodeClaim>) -> Step {
    if !has_finalizer(claim.finalizers()) {
        return Step::Rest;
    }
    let (link, old) = (state.link.clone(), claim.clone());
    if let Some(deadline) = deadline(claim).filter(|_| annotated_deadline(claim).is_none()) {
        let mut new = (**claim).clone();
        new.annotations_mut().insert(DEADLINE.into(), format!("{deadline:.0}"));
        return Step::run(async move { link.update_claim(&old, &new).await });
    }
    let Some(id) = provider_id(claim) else {
        return Step::run(async move { release_unlaunched(&link, &old).await });
    };
    // A node gets the finalizer as it registers. Until then it has no pod but those that tolerate everything.
    let (registered, bare): (Vec<_>, Vec<_>) =
        state.index.nodes_with_provider_id(id).cloned().partition(|node| has_finalizer(&node.finalizers));
    // Somebody has taken the finalizer off, and without it there would be no drain.
    if let Some(old) = bare.iter().find(|node| is_registered(node) && node.deleted.is_none()).cloned() {
        let mut new = (*old).clone();
        new.finalizers.push(FINALIZER.into());
        return Step::run(async move { link.update_node(&old, &new).await });
    }
    if let Some(node) = registered.iter().find(|node| node.deleted.is_none()).cloned() {
        return Step::run(async move { link.delete_node(&node).await });
    }
    if !registered.is_empty() {
        return Step::Rest;
    }
    if !state.may_act() {
        return Step::At(state.now + machine::POLL);
    }
    if let Some(step) = machine::terminate(state, id, Some(claim)) {
        return step;
    }
    // While somebody else's finalizer holds the Node, only the claim says that its machine is gone.
    let is_held = bare.iter().any(|node| !node.finalizers.is_empty());
    if is_held && bare.iter().all(|node| node.deleted.is_some()) {
        // A Node that never registered names no owner, so its end wakes no claim.
        return Step::At(state.now + machine::POLL);
    }
    Step::run(async move {
        for node in bare.iter().filter(|node| node.deleted.is_none()) {
            link.delete_node(node).await?;
        }
        if is_held { Ok(()) } else { release(&link, &old).await }
    })
}

/// The reply to its launch may have been lost, so the cloud is asked first.
async fn release_unlaunched(link: &Link, claim: &NodeClaim) -> Result<(), Failure> {
    let Some(instance) = link.cloud.get(claim).await? else { return release(link, claim).await };
    let mut new = claim.clone();
    new.status.get_or_insert_default().provider_id = Some(instance.provider_id);
    link.update_claim(claim, &new).await
}

async fn release(link: &Link, claim: &NodeClaim) -> Result<(), Failure> {
    let mut new = claim.clone();
    new.finalizers_mut().retain(|finalizer| finalizer != FINALIZER);
    link.update_claim(claim, &new).await?;
    tracing::info!(NodeClaim = name_of(claim), "deleted nodeclaim");
    Ok(())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::rig::Rig;

    #[tokio::test]
    async fn a_registered_node_gets_its_finalizer_back_before_anything_is_deleted() {
        for (is_registered, writes) in [("true", &["PATCH /api/v1/nodes/bare"][..]), ("false", &[])] {
            let mut rig = Rig::new();
            rig.claim("going", &["Launched", "Registered"], json!({"metadata": {"deletionTimestamp": rig.state.now}}));
            let labels = json!({"karpenter.sh/registered": is_registered});
            rig.apply("v1", "Node", "bare", json!({"metadata": {"labels": labels}, "spec": {"providerID": "going"}}));
            let claim = rig.state.index.claim("going").unwrap().clone();
            let step = reconcile_claim(&mut rig.state, &claim);
            assert_eq!(rig.first_writes(step).await, writes);
        }
    }

    #[test]
    fn an_annotated_deadline_wins_unless_it_is_no_time() {
        let of = |annotation: Option<&str>, grace: Option<&str>| {
            let mut claim = NodeClaim::default();
            claim.metadata.deletion_timestamp = serde_json::from_value(json!("2026-01-01T00:00:00Z")).unwrap();
            claim.annotations_mut().extend(annotation.map(|text| (DEADLINE.into(), text.into())));
            claim.spec.termination_grace_period = grace.map(Into::into);
            deadline(&claim).map(|time| time.to_string())
        };
        assert_eq!(of(None, None), None);
        assert_eq!(of(Some("soon"), None), None);
        assert_eq!(of(Some("soon"), Some("90s")).unwrap(), "2026-01-01T00:01:30Z");
        assert_eq!(of(Some("2026-01-01T05:00:00+02:00"), Some("90s")).unwrap(), "2026-01-01T03:00:00Z");
        assert_eq!(of(Some("2026-01-01T03:00:00Z"), None).unwrap(), "2026-01-01T03:00:00Z");
    }
}
