//! Drains the nodes whose instances EC2 is about to take away, or has found broken.

mod queue;
mod spot;
mod status;

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::Duration;

use futures::future::join_all;
use joiner_cloud::{CloudError, EventReason, Host, Interruption, Urgency};
use joiner_crds::NodeClaim;
use kube::ResourceExt;

use crate::context::Context;
use crate::instances::id_of;

/// Outlasts the two minutes between a warning and the instance's end.
const AVOIDANCE: Duration = Duration::from_secs(180);
/// How often a call that the policy forbids is tried again. Each refusal is an entry in CloudTrail.
const RETRY_AFTER_DENIAL: Duration = Duration::from_mins(5);
const UNHEALTHY: EventReason = EventReason::warning("InstanceUnhealthy");

/// Follows the queue, the spot notices and the status checks.
pub(crate) async fn run(context: &Context) {
    let has_queue = AtomicBool::new(queue::name(context).is_some());
    tokio::join!(queue::read(context, &has_queue), spot::poll(context, &has_queue), status::poll(context));
}

/// The event to publish on a NodeClaim, and the action to take.
struct Response {
    /// The `reason` label of the metrics.
    name: &'static str,
    event: EventReason<'static>,
    message: &'static str,
    action: Action,
}

#[derive(Clone, Copy)]
enum Action {
    /// Replace it first, if a safer offering will do.
    Replace,
    /// Drain when the budget allows: maintenance is days away, and may be due for many instances.
    DrainInTurn,
    Drain,
    /// Its replacement is to come from another offering.
    DrainAndAvoid,
    /// The instance cannot stop its pods, so there is nothing to wait for.
    Force,
}

impl Response {
    /// Returns false if it has to wait its turn.
    async fn apply(&self, host: &Host, claim: &Arc<NodeClaim>) -> Result<bool, CloudError> {
        host.publish_on_node_and_claim(&claim.name_any(), self.event, self.message).await;
        let interruption = match self.action {
            Action::Replace => Interruption::new(self.name, Urgency::Likely),
            Action::DrainInTurn => Interruption::new(self.name, Urgency::Scheduled),
            Action::Drain => Interruption::new(self.name, Urgency::Imminent),
            Action::DrainAndAvoid => Interruption::new(self.name, Urgency::Imminent).avoiding_offering_for(AVOIDANCE),
            Action::Force => Interruption::new(self.name, Urgency::Broken),
        };
        host.interrupt(claim, interruption).await.inspect_err(|error| {
            tracing::error!(NodeClaim = claim.name_any(), %error, "cannot act on an interruption, and will try again");
        })
    }

    /// Returns whether all were handled, with none left to retry.
    async fn apply_to_all(&self, host: &Host, claims: Vec<&Arc<NodeClaim>>) -> bool {
        let at_once = if matches!(self.action, Action::DrainInTurn) { 1 } else { claims.len().max(1) };
        let mut is_done = true;
        for claims in claims.chunks(at_once) {
            let outcomes = join_all(claims.iter().map(|claim| self.apply(host, claim))).await;
            is_done &= outcomes.iter().all(|outcome| matches!(outcome, Ok(true)));
        }
        is_done
    }
}

const SPOT_INTERRUPTED: Response = Response {
    name: "spot_interrupted",
    event: EventReason::warning("SpotInterrupted"),
    message: "EC2 takes the spot instance back within two minutes",
    action: Action::DrainAndAvoid,
};

/// The launched claims, by instance ID. No other instance is ours to act on.
type Claims = HashMap<String, Arc<NodeClaim>>;

async fn launched_claims(host: &Host) -> Claims {
    host.last_known_claims().await.into_iter().filter_map(|claim| Some((id_of(&claim)?.to_owned(), claim))).collect()
}
