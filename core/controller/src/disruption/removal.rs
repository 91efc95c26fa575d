//! Deleting a claim that is to go. `termination` takes it from there.

use joiner_crds::NodeClaim;
use joiner_model::{DisruptionReason, Text};

use super::{Key, report};
use crate::events::Reason;
use crate::objects::{is_deleting, name_of, pool_of};
use crate::queue::Step;
use crate::state::State;
use crate::{metrics, termination};

const TERMINATING: Reason = Reason::normal("DisruptionTerminating");
const NEVER_INITIALIZED: Reason = Reason::warning("NeverInitialized");

pub(super) fn order(state: &mut State, claim: &Text, reason: DisruptionReason) {
    if state.index.claim(claim).is_some() && state.disruption.removals.insert(claim.clone(), reason) != Some(reason) {
        state.queue.wake_afresh(Key::Removal(claim.clone()).into());
    }
}

pub(super) fn reconcile(state: &mut State, name: &Text) -> Step {
    let claim = state.index.claim(name).filter(|claim| !is_deleting(&***claim)).cloned();
    let (Some(claim), Some(&reason)) = (claim, state.disruption.removals.get(name)) else { return Step::Rest };
    let (link, now) = (state.link.clone(), state.now);
    let is_forceful = reason == DisruptionReason::Unhealthy && termination::deadline(&claim).is_none_or(|at| now < at);
    Step::run(async move {
        link.delete_claim(&claim).await?;
        let deleted = claim.clone();
        link.tell(move |state| announce(state, &deleted, reason)).await;
        // Only now: left on a claim that then recovered, a past deadline would let a later drain ignore PDBs.
        if is_forceful {
            link.annotate_claim(&claim, termination::DEADLINE, &format!("{now:.0}")).await?;
        }
        Ok(())
    })
}

fn announce(state: &mut State, claim: &NodeClaim, reason: DisruptionReason) {
    let (name, label) = (name_of(claim), report::label(reason));
    state.disruption.removals.remove(name);
    tracing::info!(NodeClaim = name, reason = label, "disrupting nodeclaim");
    report::on_node_and_claim(state, name, TERMINATING, format_args!("Disrupting: {reason:?}"));
    if reason == DisruptionReason::NeverInitialized {
        let why = claim.status.iter().flat_map(|status| &status.conditions).find(|it| it.type_ == "Initialized");
        let (limit, why) = (state.options.inputs(state.now).initialization_timeout, why.map_or("", |it| &it.message));
        let message = format_args!("The node did not initialise within {limit:#}, and is replaced: {why}");
        report::on_node_and_claim(state, name, NEVER_INITIALIZED, message);
    }
    let is_consolidation = matches!(reason, DisruptionReason::Empty | DisruptionReason::Underutilized);
    let pool = state.index.pool(pool_of(claim)).filter(|_| is_consolidation);
    let policy = pool.map(|pool| format!("{:?}", pool.spec.consolidation_policy())).unwrap_or_default();
    let mode = match reason {
        DisruptionReason::Unhealthy => "forceful",
        _ if claim.spec.termination_grace_period.is_some() => "eventual",
        _ => "graceful",
    };
    metrics::count_disrupted_as(claim, label, &policy, mode);
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::rig::Rig;

    #[tokio::test]
    async fn a_repair_leaves_no_deadline_on_a_claim_that_it_has_not_deleted() {
        let mut rig = Rig::new();
        rig.claim("sick", &["Launched", "Registered", "Initialized"], json!({}));
        order(&mut rig.state, &"sick".into(), DisruptionReason::Unhealthy);
        let step = reconcile(&mut rig.state, &"sick".into());
        assert_eq!(rig.first_writes(step).await, ["DELETE /apis/karpenter.sh/v1/nodeclaims/sick"]);
    }
}
