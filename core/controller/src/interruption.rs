//! Removing the nodes whose machines the cloud is about to take away, or has found broken.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use joiner_cloud::CloudError;
use joiner_crds::condition::{INITIALIZED, INSTANCE_TERMINATING, LAUNCHED};
use joiner_crds::{Conditioned, NodeClaim};
use joiner_model::{STALLED_DRAIN, Stay, Text, Timestamp, keys, stops_repair};
use kube::ResourceExt;

use crate::events::{self, reasons};
use crate::objects::{annotation, is_deleting, name_of, pool_of};
use crate::queue::Failure;
use crate::state::State;
use crate::{Host, classes, metrics, provisioning, termination};

#[derive(Clone, Copy, Debug)]
pub struct Interruption {
    reason: &'static str,
    urgency: Urgency,
    avoid_offering_for: Option<Duration>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Urgency {
    Scheduled,
    Imminent,
    Broken,
}

/// `reason` labels `karpenter_nodeclaims_disrupted_total`.
impl Interruption {
    /// The machine has days left. At most a fifth of its pool is drained for that at a time.
    pub const fn scheduled(reason: &'static str) -> Self {
        Self { reason, urgency: Urgency::Scheduled, avoid_offering_for: None }
    }

    /// The machine stops within minutes, so even the pods that cannot be evicted get a new node now.
    pub const fn imminent(reason: &'static str) -> Self {
        Self { urgency: Urgency::Imminent, ..Self::scheduled(reason) }
    }

    /// The drain waits for no PodDisruptionBudget, annotation or grace period. Ask [`Host::repairable`] first.
    pub const fn broken(reason: &'static str) -> Self {
        Self { urgency: Urgency::Broken, ..Self::scheduled(reason) }
    }

    /// The machine's own offering is not launched again for this long.
    pub const fn avoiding_offering_for(self, duration: Duration) -> Self {
        Self { avoid_offering_for: Some(duration), ..self }
    }
}

impl Host {
    /// Deletes the claim, and plans a place for its pods at once. Repeating it is harmless, and finishes one that failed.
    /// Returns false for a scheduled one that has to wait for others. Make those calls one at a time.
    pub async fn interrupt(&self, claim: &NodeClaim, interruption: Interruption) -> Result<bool, CloudError> {
        self.remove(claim, interruption).await.map_err(|error| CloudError::new("InterruptionFailed", error))
    }

    /// Of the claims that the cloud finds broken, those that repair's breaker lets go. The rest are told.
    pub async fn repairable(&self, broken: HashSet<String>) -> HashSet<String> {
        self.inbox.ask(move |state| repairable(state, broken)).await
    }

    async fn remove(&self, claim: &NodeClaim, interruption: Interruption) -> Result<bool, Failure> {
        let (name, uid, urgency) = (Text::from(name_of(claim)), claim.uid(), interruption.urgency);
        let prepare = move |state: &mut State| {
            let claim = state.index.claim(&name).filter(|claim| claim.uid() == uid)?.clone();
            // Before the deletion, which starts a plan.
            if let Some(duration) = interruption.avoid_offering_for {
                classes::avoid_offering_of(state, claim.clone(), duration);
            }
            let must_wait = urgency == Urgency::Scheduled && !is_deleting(&*claim) && is_pool_busy(state, &claim);
            Some((state.link.clone(), claim, must_wait))
        };
        let Some((link, claim, must_wait)) = self.inbox.ask(prepare).await else { return Ok(true) };
        if must_wait {
            return Ok(false);
        }
        // The drain must start even if this fails.
        let mut annotated = Ok(());
        if urgency == Urgency::Imminent && annotation(&*claim, keys::INTERRUPTED).is_none() {
            annotated = link.annotate_claim(&claim, keys::INTERRUPTED, &format!("{:.0}", Timestamp::now())).await;
        }
        if !is_deleting(&*claim) {
            link.delete_claim(&claim).await?;
            let deleted = claim.clone();
            link.tell(move |state| announce(state, &deleted, interruption)).await;
        }
        if urgency == Urgency::Broken {
            termination::end_grace(&link, &claim, Timestamp::now()).await?;
        }
        link.tell(provisioning::hurry).await;
        annotated.map(|()| true)
    }
}

fn machines(state: &State) -> impl Iterator<Item = &Arc<NodeClaim>> {
    state.index.claims().filter(|claim| claim.is_true(LAUNCHED) && !claim.is_true(INSTANCE_TERMINATING))
}

fn is_pool_busy(state: &State, claim: &NodeClaim) -> bool {
    let peers: Vec<_> = machines(state).filter(|peer| pool_of(peer) == pool_of(claim)).collect();
    let deletions = peers.iter().filter_map(|peer| peer.metadata.deletion_timestamp.as_ref());
    let draining = deletions.filter(|deleted| state.now.duration_since(deleted.0) < STALLED_DRAIN).count();
    draining > 0 && stops_repair(draining as u32 + 1, peers.len() as u32)
}

fn repairable(state: &mut State, mut broken: HashSet<String>) -> HashSet<String> {
    let mut health = HashMap::<_, (u32, u32)>::new();
    for claim in machines(state) {
        let is_unready = claim.is_true(INITIALIZED) && state.index.node_of(claim).is_some_and(|node| !node.is_ready());
        for scope in [Some(pool_of(claim)), None] {
            let (unhealthy, total) = health.entry(scope).or_default();
            *unhealthy += u32::from(is_unready || broken.contains(name_of(&**claim)));
            *total += 1;
        }
    }
    let mut blocked = Vec::new();
    broken.retain(|name| {
        let scopes = [state.index.claim(name).map(|claim| pool_of(claim)), None];
        let tripped = scopes.iter().filter_map(|scope| health.get(scope)).find(|it| stops_repair(it.0, it.1));
        blocked.extend(tripped.map(|&(unhealthy, total)| (name.clone(), Stay::RepairBlocked { unhealthy, total })));
        tripped.is_none()
    });
    for (name, stay) in blocked {
        events::on_node_and_claim(state, &name, reasons::REPAIR_BLOCKED, format_args!("The node {stay}"));
    }
    broken
}

fn announce(state: &mut State, claim: &NodeClaim, Interruption { reason, urgency, .. }: Interruption) {
    tracing::info!(NodeClaim = name_of(claim), reason, "deleted an interrupted nodeclaim");
    let message = format_args!("The node is drained and deleted: {reason}");
    events::on_node_and_claim(state, name_of(claim), reasons::INTERRUPTED, message);
    metrics::count_drained(claim, reason, "", urgency == Urgency::Broken);
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::rig::Rig;

    fn ten_machines() -> Rig {
        let mut rig = Rig::new();
        (0..10).for_each(|number| rig.claim(&number.to_string(), &[LAUNCHED], json!({})));
        rig
    }

    #[tokio::test]
    async fn no_broken_machine_is_repaired_while_over_a_fifth_of_its_pool_is_broken() {
        let mut rig = ten_machines();
        let mut repaired = |count: u32| repairable(&mut rig.state, (0..count).map(|it| it.to_string()).collect()).len();
        assert_eq!([2, 3, 10].map(&mut repaired), [2, 0, 0]);
    }

    #[tokio::test]
    async fn scheduled_maintenance_waits_for_a_fifth_of_the_pool_to_drain_unless_that_has_stalled() {
        let mut rig = ten_machines();
        let (last, deleted) = (rig.state.index.claim("9").unwrap().clone(), rig.state.now);
        for (name, is_busy) in [("0", false), ("1", true)] {
            rig.claim(name, &[LAUNCHED], json!({"metadata": {"deletionTimestamp": deleted}}));
            assert_eq!(is_pool_busy(&rig.state, &last), is_busy);
        }
        rig.state.now += STALLED_DRAIN;
        assert!(!is_pool_busy(&rig.state, &last));
    }
}
