//! What the cluster's own history says of spot offerings, and which spot nodes are to be replaced.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use joiner_crds::{NodeRemoval, NodeRemovalSpec};
use joiner_model::{Drift, Node, Offering, SignedDuration, Snapshot, Text, Timestamp, keys};

use crate::node_pair::ClaimEntry;

/// How long an interruption counts, and a rebalance recommendation.
const MEMORY: SignedDuration = SignedDuration::from_hours(7 * 24);
const WARNING: SignedDuration = SignedDuration::from_hours(2);
/// Interruptions within one such period are one reclaim, however many nodes it takes.
const RECLAIM_SECONDS: i64 = 600;

/// By instance type, then by zone: [`Offering::risk`].
pub(crate) type Risks = BTreeMap<Text, BTreeMap<Text, u8>>;

pub(crate) fn risks<'a>(
    removals: impl Iterator<Item = &'a Arc<NodeRemoval>>,
    claims: impl Iterator<Item = &'a ClaimEntry>,
    now: Timestamp,
) -> Risks {
    let counts = |it: &&NodeRemovalSpec| {
        it.reason == NodeRemovalSpec::INTERRUPTED
            && it.capacity_type == keys::SPOT
            && now.duration_since(it.started.0) < MEMORY
    };
    let interruptions = removals.map(|it| &it.spec).filter(counts);
    let reclaims = interruptions.map(|it| (&*it.instance_type, &*it.zone, it.started.0.as_second() / RECLAIM_SECONDS));
    let mut risks = Risks::new();
    let mut raise = |instance_type: &str, zone: &str, steps: u8| {
        let risk = risks.entry(instance_type.into()).or_default().entry(zone.into()).or_default();
        *risk = (*risk + steps).min(Offering::MOST_RISK);
    };
    BTreeSet::from_iter(reclaims).into_iter().for_each(|(instance_type, zone, _)| raise(instance_type, zone, 1));
    for claim in claims.filter(|claim| is_recent(claim.rebalance, now)) {
        if let Some((instance_type, zone)) = claim.labels.get(keys::INSTANCE_TYPE).zip(claim.labels.get(keys::ZONE)) {
            raise(instance_type, zone, Offering::MOST_RISK);
        }
    }
    risks
}

fn is_recent(warning: Option<Timestamp>, now: Timestamp) -> bool {
    warning.is_some_and(|at| now.duration_since(at) < WARNING)
}

/// Marks as drifted the spot nodes that are likely to be interrupted, and enough others to bring each pool within its
/// share. They are then replaced first, and within budgets.
pub(crate) fn mark_for_replacement(snapshot: &mut Snapshot, heeds_warnings: bool, now: Timestamp) {
    let may_mark =
        |node: &Node| !node.leaving && node.is_spot() && node.claim.as_ref().is_some_and(|it| it.drift.is_none());
    let mark = |node: &mut Arc<Node>, reason: &str| {
        if let Some(claim) = &mut Arc::make_mut(node).claim {
            claim.drift = Some(Drift { reason: reason.into(), since: claim.rebalance.unwrap_or(claim.created) });
        }
    };
    let is_warned = |node: &Node| heeds_warnings && is_recent(node.claim.as_ref().and_then(|it| it.rebalance), now);
    // A static pool would only buy the same offering again.
    let is_static =
        |node: &Node| snapshot.pools.iter().any(|it| it.replicas.is_some() && node.pool() == Some(&it.name));
    let warned = snapshot.nodes.iter_mut().filter(|node| is_warned(node) && may_mark(node) && !is_static(node));
    warned.for_each(|node| mark(node, Drift::REBALANCE));

    for (pool, share) in snapshot.pools.iter().filter_map(|pool| Some((&pool.name, pool.max_spot?))) {
        let cpus = |node: &Node| node.capacity.get(keys::CPU) as f64;
        let mut nodes = Vec::from_iter(snapshot.nodes.iter_mut().filter(|it| !it.leaving && it.pool() == Some(pool)));
        let mut excess: f64 = nodes.iter().map(|node| cpus(node) * (f64::from(node.is_spot()) - share)).sum();
        nodes.retain(|node| may_mark(node) && could_be_on_demand(node, now));
        nodes.sort_by(|a, b| cpus(a).total_cmp(&cpus(b)).then_with(|| a.name.cmp(&b.name)));
        for node in nodes {
            if excess > 0.5 {
                excess -= cpus(node);
                mark(node, Drift::MAX_SPOT);
            }
        }
    }
}

fn could_be_on_demand(node: &Node, now: Timestamp) -> bool {
    let label = |key: &str| if key == keys::CAPACITY_TYPE { Some(keys::ON_DEMAND) } else { node.label(key) };
    let mut pods = node.pods.iter().filter(|pod| pod.is_reschedulable());
    node.protected_by().is_none() && pods.all(|pod| !pod.is_protected(now) && pod.shape.nodes.matches_with(label))
}
