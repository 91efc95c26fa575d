//! The order in which a ReplicaSet should stop its pods, so that a scale-down empties whole nodes.
//!
//! Left alone, it takes pods from every node, and each then needs a move. All Deployments get the same order of nodes:
//! those that are leaving, then the newest, which were bought for the last rise, and last those that a commitment
//! covers. A node's age never changes, so few pods are patched twice.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::Arc;

use joiner_model::{Node, Owner, Pod, Snapshot, keys};

/// Between the costs of two pods, so that a later one can go between them with no other being patched.
const GAP: i32 = 1024;
/// So many of a workload's pods are kept on separate nodes, and need no cost.
const SPARED: usize = 2;

type Bound<'s> = (&'s Arc<Pod>, &'s Node);

/// The pods of these Deployments whose deletion cost should change, and to what.
pub fn deletion_costs(snapshot: &Snapshot, deployments: &BTreeSet<Owner>) -> Vec<(Arc<Pod>, i32)> {
    let mut nodes: Vec<&Node> = snapshot.nodes.iter().map(|node| &**node).collect();
    nodes.sort_by_cached_key(|node| {
        let pool = node.pool().and_then(|pool| snapshot.pool(pool));
        let may_go = pool.is_some_and(|pool| pool.replicas.is_none() && pool.disruption.consolidate_after.is_some());
        let is_uncovered = node.on_demand.as_ref().and_then(|it| snapshot.commitments.rates(it)).is_none();
        (node.leaving, may_go, is_uncovered, node.claim.as_ref().map(|claim| claim.created), &node.name)
    });
    let mut by_owner = BTreeMap::<&Owner, Vec<Bound>>::new();
    for node in nodes {
        let scales = |pod: &&Arc<Pod>| snapshot.strategy_of(pod).is_some_and(|it| deployments.contains(&it.workload));
        let mut pods = Vec::from_iter(node.pods.iter().filter(|pod| pod.is_reschedulable()).filter(scales));
        pods.sort_by_key(|pod| (Reverse(pod.own_deletion_cost.unwrap_or(i32::MIN)), &pod.name));
        pods.into_iter()
            .for_each(|pod| pod.owner.iter().for_each(|owner| by_owner.entry(owner).or_default().push((pod, node))));
    }
    let costs = |pods: Vec<Bound>| {
        let is_ours = pods.len() > SPARED && pods.iter().all(|(pod, _)| pod.deletion_cost.is_none());
        match Some(pods.clone()).filter(|_| is_ours).and_then(in_order_of_staying) {
            Some(ordered) => number(&ordered),
            None => pods.iter().filter_map(|(pod, _)| reset(pod)).collect(),
        }
    };
    by_owner.into_values().flat_map(costs).collect()
}

/// A cost that we set earlier would otherwise outweigh the user's, or the ReplicaSet's own order.
fn reset(pod: &Arc<Pod>) -> Option<(Arc<Pod>, i32)> {
    pod.own_deletion_cost.filter(|cost| *cost != 0).map(|_| (Arc::clone(pod), 0))
}

/// Reorders the pods so that any number of the first keep their spread, and the first two are on separate nodes.
/// `None` for spreads that this cannot keep, which ReplicaSets' own order does better.
fn in_order_of_staying(pods: Vec<Bound<'_>>) -> Option<Vec<Bound<'_>>> {
    let spreads = &pods.first()?.0.shape.spreads;
    let (by_node, by_domain): (Vec<_>, Vec<_>) = spreads.iter().partition(|spread| &*spread.key == keys::HOSTNAME);
    if by_domain.len() > 1 || by_node.iter().any(|spread| spread.hard) {
        return None;
    }
    let (count, spread) = (pods.len(), by_domain.first());
    let mut domains = BTreeMap::<_, (u32, VecDeque<(usize, Bound)>)>::new();
    for (rank, bound) in pods.into_iter().enumerate() {
        domains.entry(spread.and_then(|it| bound.1.label(&it.key))).or_default().1.push_back((rank, bound));
    }
    let mut ordered = Vec::with_capacity(count);
    while let Some(least) = domains.values().filter(|(_, rest)| !rest.is_empty()).map(|(taken, _)| *taken).min() {
        let is_allowed = |taken: u32| taken - least < spread.map_or(1, |it| it.max_skew.max(1));
        let open = domains.values_mut().filter(|(taken, rest)| !rest.is_empty() && is_allowed(*taken));
        let (taken, rest) = open.min_by_key(|(_, rest)| rest.front().map(|(rank, _)| *rank))?;
        *taken += 1;
        ordered.push(rest.pop_front()?.1);
    }
    if let Some(other) = ordered.iter().position(|(_, node)| node.name != ordered[0].1.name) {
        ordered[1..=other].rotate_right(1);
    }
    Some(ordered)
}

/// Gives the pods falling costs, and keeps those that are in order already.
fn number(pods: &[Bound]) -> Vec<(Arc<Pod>, i32)> {
    let (mut changes, mut above) = (Vec::new(), 0);
    for (at, (pod, _)) in pods.iter().enumerate() {
        let own = pod.own_deletion_cost;
        if at < SPARED {
            changes.extend(reset(pod));
            continue;
        }
        let below =
            pods[at + 1..].iter().take(8).find_map(|(pod, _)| pod.own_deletion_cost.filter(|cost| *cost < above));
        let kept = own.filter(|cost| *cost < above && below.is_none_or(|below| below < *cost));
        let step = below.map_or(GAP, |below| (above.saturating_sub(below) / 2).clamp(1, GAP));
        above = kept.unwrap_or(above.saturating_sub(step));
        changes.extend((own != Some(above)).then(|| (Arc::clone(pod), above)));
    }
    changes
}
