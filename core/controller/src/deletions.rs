//! What follows the deletion of a claim, whoever asked for it: a log line, events and a metric.

use std::sync::Arc;

use joiner_cloud::{Shortage, Urgency};
use joiner_crds::condition::INITIALIZED;
use joiner_crds::{Conditioned, NodeClaim};
use joiner_model::{DisruptionReason, Timestamp, keys};

use crate::events::reasons;
use crate::message::{Command, DeletionCause, LaunchOutcome, Signal, When};
use crate::metrics::karpenter::CLAIMS_DISRUPTED;
use crate::objects::{self, drain_deadline, name_of, pool_of};
use crate::outbox::Outbox;
use crate::view::View;

/// The value of a metric's `reason` label.
pub(crate) fn label(reason: DisruptionReason) -> &'static str {
    match reason {
        DisruptionReason::Empty => "empty",
        DisruptionReason::Drifted => "drifted",
        DisruptionReason::Underutilized => "underutilized",
        DisruptionReason::Expired => "expired",
        DisruptionReason::Unhealthy => "unhealthy",
        DisruptionReason::NeverInitialized => "initialization_timeout",
        DisruptionReason::Surplus => "surplus",
    }
}

/// Deletes a claim for which nothing was launched, and plans for its pods again. `shortages` is `None` if the cause is
/// that its class is not ready.
pub(crate) fn failed_launch(claim: &Arc<NodeClaim>, shortages: Option<Vec<Shortage>>, why: String) -> Command {
    let (event, reason) = match shortages {
        Some(_) => (reasons::NO_CAPACITY, "insufficient_capacity"),
        None => (reasons::CLASS_NOT_READY, "nodeclass_not_ready"),
    };
    let report = match shortages.filter(|shortages| !shortages.is_empty()) {
        Some(shortages) => Signal::Shortages(shortages),
        // With nothing to avoid, the next plan would be the same, so the pool backs off.
        None => Signal::LaunchProgress(claim.clone(), LaunchOutcome::Refused(why.clone())),
    };
    Command::InOrder(vec![
        Command::Signal(Signal::Publish { name: name_of(&**claim).into(), reason: event, message: why.clone() }),
        Command::Signal(report),
        Command::DeleteClaim(claim.clone(), DeletionCause::Failed { reason, why }),
        Command::Signal(Signal::Provision(When::Now)),
    ])
}

/// Makes a claim's drain wait for nothing. Run it only after the deletion: left on a claim that then recovered, a past
/// deadline would let a later drain ignore PodDisruptionBudgets.
pub(crate) fn end_grace_period(claim: &Arc<NodeClaim>, now: Timestamp) -> Option<Command> {
    let (key, value) = (keys::TERMINATION_DEADLINE, format!("{now:.0}"));
    drain_deadline(claim).is_none_or(|end| now < end).then(|| Command::AnnotateClaim {
        claim: claim.clone(),
        key,
        value,
    })
}

pub(crate) fn announce(view: &View, out: &mut Outbox, claim: &NodeClaim, cause: DeletionCause) {
    let name = name_of(claim);
    let mut publish = |reason, message: String| out.publish_on_both(&view.index, name, reason, message);
    let patient = if claim.spec.termination_grace_period.is_some() { "eventual" } else { "graceful" };
    let mode = |is_forceful| if is_forceful { "forceful" } else { patient };
    let mut policy = String::new();
    let (reason, termination_mode) = match cause {
        DeletionCause::NodeDeleted => return,
        DeletionCause::Failed { reason, why } => {
            tracing::warn!(NodeClaim = name, reason, why, "deleted a nodeclaim that has no working node");
            (reason, "")
        }
        DeletionCause::GangRolledBack(why) => {
            tracing::info!(NodeClaim = name, why = &*why, "deleted a nodeclaim that its gang will not use");
            publish(reasons::GANG_ROLLED_BACK, why.to_string());
            ("gang_rolled_back", "")
        }
        DeletionCause::Interrupted(interruption) => {
            tracing::info!(NodeClaim = name, reason = interruption.reason, "deleted an interrupted nodeclaim");
            publish(reasons::INTERRUPTED, format!("The node is drained and deleted: {}", interruption.reason));
            (interruption.reason, mode(interruption.urgency == Urgency::Broken))
        }
        DeletionCause::Disrupted(reason) => {
            tracing::info!(NodeClaim = name, reason = label(reason), "disrupting nodeclaim");
            publish(reasons::TERMINATING, format!("Disrupting: {reason:?}"));
            if reason == DisruptionReason::NeverInitialized {
                let (limit, why) = (view.inputs().initialization_timeout, claim.condition(INITIALIZED));
                let why = why.map_or("", |condition| &condition.message);
                let message = format!("The node did not initialise within {limit:#}, and is replaced: {why}");
                publish(reasons::NEVER_INITIALIZED, message);
            }
            if let Some(pool) = view.index.pool(pool_of(claim)).filter(|_| reason.is_consolidation()) {
                policy = format!("{:?}", pool.spec.consolidation_policy());
            }
            (label(reason), mode(reason == DisruptionReason::Unhealthy))
        }
    };
    CLAIMS_DISRUPTED.inc(&[
        ("reason", reason),
        ("nodepool", pool_of(claim)),
        ("capacity_type", objects::label(claim, keys::CAPACITY_TYPE)),
        ("consolidation_policy", &policy),
        ("termination_mode", termination_mode),
    ]);
}
