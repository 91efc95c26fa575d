//! Drains the nodes whose instances EC2 is about to take away, or has found broken.

mod queue;
mod status;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use joiner_cloud::CloudError;
use joiner_controller::{EventReason, Host, Interruption};
use joiner_crds::NodeClaim;
use kube::ResourceExt;

use crate::context::Context;
use crate::instances::id_of;

/// Outlasts the two minutes between a warning and the instance's end.
const AVOIDANCE: Duration = Duration::from_secs(180);
const UNHEALTHY: EventReason = EventReason::warning("InstanceUnhealthy");

/// Runs for as long as there is anything to follow.
pub(crate) async fn run(context: &Context) {
    tokio::join!(queue::read(context), status::poll(context));
}

/// What is said of a claim, and what is done to it.
struct Response {
    /// The `reason` label of the metrics.
    name: &'static str,
    event: EventReason<'static>,
    message: &'static str,
    action: Action,
}

#[derive(Clone, Copy)]
enum Action {
    Report,
    Drain,
    /// Its replacement is to come from another offering.
    DrainAndAvoid,
    /// The instance cannot stop its pods, so there is nothing to wait for.
    Force,
}

impl Response {
    async fn apply(&self, host: &Host, claim: &Arc<NodeClaim>) -> Result<(), CloudError> {
        host.publish_on_machine(&claim.name_any(), self.event, self.message).await;
        let drain = Interruption::new(self.name);
        let interruption = match self.action {
            Action::Report => return Ok(()),
            Action::Drain => drain,
            Action::DrainAndAvoid => drain.avoiding_offering_for(AVOIDANCE),
            Action::Force => drain.forceful(),
        };
        host.interrupt(claim, interruption).await.inspect_err(|error| {
            tracing::error!(NodeClaim = claim.name_any(), %error, "cannot act on an interruption, and will try again");
        })
    }
}

/// The launched claims, by instance ID. No other instance is ours to act on.
type Claims = HashMap<String, Arc<NodeClaim>>;

async fn launched_claims(host: &Host) -> Claims {
    host.claims().await.into_iter().filter_map(|claim| Some((id_of(&claim)?.to_owned(), claim))).collect()
}
