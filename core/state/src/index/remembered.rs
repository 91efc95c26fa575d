//! How the leader's memory of pools, gangs and pods enters a snapshot. That of claims is part of building each node.

use std::collections::BTreeMap;
use std::sync::Arc;

use joiner_model::{GangObstacle, Group, Node, Obstacle, Pod, Selector, Snapshot, Text, Timestamp};

use crate::Context;

/// For a pod that its scheduler did not bind as planned: applies its back-off, or requires a new node.
pub(super) fn apply_scheduling_failures(pod: &mut Arc<Pod>, context: &Context, now: Timestamp) {
    if let Some(back_off) = context.back_offs.get(&pod.uid).filter(|it| now < it.until && pod.obstacle.is_none()) {
        let obstacle = Obstacle::BackOff { node: back_off.node.clone(), until: back_off.until };
        Arc::make_mut(pod).obstacle = Some(Box::new(obstacle));
    } else if context.not_bound.contains(&pod.uid) {
        let shape = Arc::make_mut(&mut Arc::make_mut(pod).shape);
        shape.volume_nodes = shape.volume_nodes.and(&Selector::starting());
    }
}

pub(super) fn apply(snapshot: &mut Snapshot, context: &Context, now: Timestamp) {
    for pool in snapshot.pools.iter_mut().filter(|pool| pool.unusable.is_none()) {
        if let Some(why) = context.unusable_pools.get(&pool.name) {
            Arc::make_mut(pool).unusable = Some(why.clone());
        }
    }
    let any_evicted = !context.evicted_for_nodes.is_empty() || context.claims.values().any(|it| !it.evicted.is_empty());
    for node in snapshot.nodes.iter_mut().take_while(|_| any_evicted).filter(|node| !node.leaving) {
        let of_claim = node.claim.as_ref().map(|claim| context.claims.get(&claim.name).map(|extras| &extras.evicted));
        for pod in of_claim.unwrap_or_else(|| context.evicted_for_nodes.get(&node.name)).into_iter().flatten() {
            let expected = &mut Arc::make_mut(node).expected;
            // While it terminates it may be listed already, but in a state that spreads do not count.
            expected.retain(|listed| listed.uid != pod.uid);
            expected.push(pod.clone());
        }
    }
    let staying = snapshot.nodes.iter().filter(|node| !node.leaving && !context.gangs.is_empty());
    let by_claim: BTreeMap<_, _> = staying.filter_map(|node| Some((&node.claim.as_ref()?.name, &**node))).collect();
    for gang in snapshot.gangs.iter_mut().filter(|gang| gang.obstacle.is_none()) {
        let Some(extras) = context.gangs.get(&gang.uid) else { continue };
        if now < extras.not_before {
            Arc::make_mut(gang).obstacle = Some(GangObstacle::BackOff { until: extras.not_before });
        } else if !extras.booking.is_empty() {
            let launched = |name: &Text| by_claim.get(name).copied().filter(|_| extras.claims.contains(name));
            book(&mut Arc::make_mut(gang).root, &mut extras.booking.iter(), &launched);
        }
    }
}

/// A group stays in the domain of the nodes that were launched for it. Returns one of those.
fn book<'a, 'n>(
    group: &mut Group,
    booking: &mut impl Iterator<Item = &'a BTreeMap<Text, u32>>,
    launched: &impl Fn(&Text) -> Option<&'n Node>,
) -> Option<&'n Node> {
    let mut example = None;
    for set in &mut group.sets {
        set.booked = booking.next().cloned().unwrap_or_default();
        example = example.or_else(|| set.booked.keys().find_map(launched));
    }
    for child in &mut group.groups {
        example = example.or(book(child, booking, launched));
    }
    for key in &group.topology_keys {
        if let Some(value) = example.and_then(|node| node.labels.get(key)) {
            group.domain.insert_missing(key.clone(), value.clone());
        }
    }
    example
}
