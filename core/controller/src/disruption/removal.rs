//! Deleting a claim that is to go. `termination` takes it from there.

use joiner_crds::NodeClaim;
use joiner_model::{DisruptionReason, Text};

use super::{Key, report};
use crate::events::{on_node_and_claim, reasons};
use crate::objects::{is_deleting, name_of, pool_of};
use crate::queue::Step;
use crate::state::State;
use crate::{metrics, termination};

pub(super) fn order(state: &mut State, claim: &Text, reason: DisruptionReason) {
    if state.index.claim(claim).is_some() && state.disruption.removals.insert(claim.clone(), reason) != Some(reason) {
        state.queue.wake_afresh(Key::Removal(claim.clone()).into());
    }
}

pub(super) fn reconcile(state: &mut State, name: &Text) -> Step {
    let (Some(claim), Some(&reason)) = (state.index.claim(name).cloned(), state.disruption.removals.get(name)) else {
        return Step::Rest;
    };
    let (link, name, now) = (state.link.clone(), name.clone(), state.now);
    Step::run(async move {
        if !is_deleting(&*claim) {
            link.delete_claim(&claim).await?;
            let deleted = claim.clone();
            link.tell(move |state| announce(state, &deleted, reason)).await;
        }
        if reason == DisruptionReason::Unhealthy {
            termination::end_grace(&link, &claim, now).await?;
        }
        link.tell(move |state| _ = state.disruption.removals.remove(&name)).await;
        Ok(())
    })
}

fn announce(state: &mut State, claim: &NodeClaim, reason: DisruptionReason) {
    let (name, label) = (name_of(claim), report::label(reason));
    tracing::info!(NodeClaim = name, reason = label, "disrupting nodeclaim");
    on_node_and_claim(state, name, reasons::TERMINATING, format_args!("Disrupting: {reason:?}"));
    if reason == DisruptionReason::NeverInitialized {
        let why = claim.status.iter().flat_map(|status| &status.conditions).find(|it| it.type_ == "Initialized");
        let (limit, why) =
            (state.options.planning.inputs(state.now).initialization_timeout, why.map_or("", |it| &it.message));
        let message = format_args!("The node did not initialise within {limit:#}, and is replaced: {why}");
        on_node_and_claim(state, name, reasons::NEVER_INITIALIZED, message);
    }
    let pool = state.index.pool(pool_of(claim)).filter(|_| report::is_consolidation(reason));
    let policy = pool.map(|pool| format!("{:?}", pool.spec.consolidation_policy())).unwrap_or_default();
    metrics::count_drained(claim, label, &policy, reason == DisruptionReason::Unhealthy);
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

    #[tokio::test]
    async fn a_repair_whose_deadline_was_not_written_tries_again() {
        let mut rig = Rig::new();
        rig.claim("sick", &["Launched"], json!({}));
        order(&mut rig.state, &"sick".into(), DisruptionReason::Unhealthy);
        rig.claim("sick", &["Launched"], json!({"metadata": {"deletionTimestamp": rig.state.now}}));
        let step = reconcile(&mut rig.state, &"sick".into());
        assert_eq!(rig.first_writes(step).await, ["PATCH /apis/karpenter.sh/v1/nodeclaims/sick"]);
    }
}
