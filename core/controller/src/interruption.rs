//! Removing the nodes whose instances the cloud is about to take away, or has found broken.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use joiner_cloud::{Interruption, Urgency};
use joiner_crds::condition::{INITIALIZED, INSTANCE_TERMINATING, LAUNCHED};
use joiner_crds::{Conditioned, NodeClaim};
use joiner_model::{KeepReason, STALLED_DRAIN, keys, stops_repair};

use crate::deletions::end_grace_period;
use crate::events::reasons;
use crate::message::{Command, DeletionCause, Signal, When};
use crate::objects::{annotation, is_deleting, name_of, pool_of};
use crate::outbox::Outbox;
use crate::view::View;

/// `None` for a scheduled interruption that has to wait for other drains of the pool.
pub(crate) fn remove(view: &View, claim: &Arc<NodeClaim>, interruption: Interruption) -> Option<Command> {
    let (urgency, is_deleted) = (interruption.urgency, is_deleting(&**claim));
    if urgency == Urgency::Likely {
        let value = format!("{:.0}", view.now);
        return Some(Command::AnnotateClaim { claim: claim.clone(), key: keys::REBALANCE, value });
    }
    if urgency == Urgency::Scheduled && !is_deleted && is_pool_busy(view, claim) {
        return None;
    }
    let annotate = (urgency == Urgency::Imminent && annotation(&**claim, keys::INTERRUPTED).is_none()).then(|| {
        Command::AnnotateClaim { claim: claim.clone(), key: keys::INTERRUPTED, value: format!("{:.0}", view.now) }
    });
    let drain = [
        (!is_deleted).then(|| Command::DeleteClaim(claim.clone(), DeletionCause::Interrupted(interruption))),
        end_grace_period(claim, view.now).filter(|_| urgency == Urgency::Broken),
        Some(Command::Signal(Signal::Provision(When::Now))),
    ];
    // The drain must start even if the annotation fails.
    Some(Command::Each(annotate.into_iter().chain([Command::InOrder(drain.into_iter().flatten().collect())]).collect()))
}

fn running_claims(view: &View) -> impl Iterator<Item = &Arc<NodeClaim>> {
    view.index.claims().filter(|claim| claim.is_true(LAUNCHED) && !claim.is_true(INSTANCE_TERMINATING))
}

fn is_pool_busy(view: &View, claim: &NodeClaim) -> bool {
    let peers: Vec<_> = running_claims(view).filter(|peer| pool_of(peer) == pool_of(claim)).collect();
    let deletions = peers.iter().filter_map(|peer| peer.metadata.deletion_timestamp.as_ref());
    let draining = deletions.filter(|deleted| view.now.duration_since(deleted.0) < STALLED_DRAIN).count();
    draining > 0 && stops_repair(draining as u32 + 1, peers.len() as u32)
}

/// Drops the claims whose pool or cluster has too many unhealthy nodes, and gives each of those an event.
pub(crate) fn repairable(view: &View, out: &mut Outbox, mut broken: BTreeSet<String>) -> BTreeSet<String> {
    // Unhealthy and all nodes of each pool; under `None`, of the cluster.
    let mut health = BTreeMap::<_, (u32, u32)>::new();
    for claim in running_claims(view) {
        let is_unready = claim.is_true(INITIALIZED) && view.index.node_of(claim).is_some_and(|node| !node.is_ready());
        for scope in [Some(pool_of(claim)), None] {
            let (unhealthy, total) = health.entry(scope).or_default();
            *unhealthy += u32::from(is_unready || broken.contains(name_of(&**claim)));
            *total += 1;
        }
    }
    broken.retain(|name| {
        let scopes = [view.index.claim(name).map(|claim| pool_of(claim)), None];
        let tripped = scopes.iter().filter_map(|scope| health.get(scope)).find(|it| stops_repair(it.0, it.1));
        let Some(&(unhealthy, total)) = tripped else { return true };
        let message = format!("The node {}", KeepReason::RepairBlocked { unhealthy, total });
        out.publish_on_both(&view.index, name, reasons::REPAIR_BLOCKED, message);
        false
    });
    broken
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::driver::Driver;

    fn ten_instances() -> Driver {
        let mut driver = Driver::for_test();
        (0..10).for_each(|number| _ = driver.claim(&number.to_string(), &[LAUNCHED], json!({})));
        driver
    }

    #[test]
    fn no_broken_instance_is_repaired_while_over_a_fifth_of_its_pool_is_broken() {
        let Driver { view, mut out, .. } = ten_instances();
        let repaired = |count: u32| repairable(&view, &mut out, (0..count).map(|it| it.to_string()).collect()).len();
        assert_eq!([2, 3, 10].map(repaired), [2, 0, 0]);
    }

    #[test]
    fn scheduled_maintenance_waits_for_a_fifth_of_the_pool_to_drain_unless_that_has_stalled() {
        let mut driver = ten_instances();
        let (last, deleted) = (driver.view.index.claim("9").unwrap().clone(), driver.view.now);
        let waits = |view: &View| remove(view, &last, Interruption::new("maintenance", Urgency::Scheduled)).is_none();
        for (name, is_busy) in [("0", false), ("1", true)] {
            driver.claim(name, &[LAUNCHED], json!({"metadata": {"deletionTimestamp": deleted}}));
            assert_eq!(waits(&driver.view), is_busy);
        }
        driver.pass(STALLED_DRAIN.as_secs());
        assert!(!waits(&driver.view));
    }
}
