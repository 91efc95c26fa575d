//! Checks that a move which has started is still sound. It plans nothing, so it is cheap enough to repeat.

use std::collections::BTreeMap;
use std::sync::Arc;

use joiner_model::{
    Disruption, Inputs, KeepReason, MoveStage, Node, Pool, Preconditions, Snapshot, Text, Violation, keys,
};
use rustc_hash::FxHashSet;

use crate::blockers::Blockers;
use crate::devices::short_of_devices;

/// What a move that was planned on this snapshot assumes.
pub fn preconditions(snapshot: &Snapshot, plan: &Disruption) -> Preconditions {
    let pools = snapshot.pools.iter().filter(|pool| plan.replacements.iter().any(|claim| claim.pool == pool.name));
    Preconditions {
        pods: named(snapshot, &plan.nodes)
            .iter()
            .flat_map(|node| node.pods.iter())
            .map(|pod| pod.uid.clone())
            .collect(),
        pools: pools.map(|pool| (pool.name.clone(), (pool.clone(), left_of_limits(snapshot, plan, pool)))).collect(),
    }
}

/// A PodDisruptionBudget, which may recover, is reported only if no other blocker or destination is at fault.
pub fn validate(snapshot: &Snapshot, inputs: &Inputs, plan: &Disruption, at: MoveStage) -> Result<(), Violation> {
    let existing = plan.placements.iter().map(|placement| &placement.node);
    let is_cordoned = |node: &Node| node.taints.iter().any(|taint| &*taint.key == keys::UNSCHEDULABLE_TAINT);
    let mut destinations = named(snapshot, existing.clone());
    destinations.retain(|node| node.ready && !node.leaving && !is_cordoned(node));
    if let Some(name) = existing.into_iter().find(|name| destinations.iter().all(|node| node.name != **name)) {
        return Err(Violation::DestinationUnavailable(name.clone()));
    }
    // A replacement was chosen for the devices that its type was said to have.
    if let MoveStage::Deletion { replacements } = at {
        destinations.extend(named(snapshot, replacements));
    }
    if let Some(node) = short_of_devices(snapshot, &destinations) {
        return Err(Violation::ShortOfDevices(node.name.clone()));
    }

    let (blockers, nodes) = (Blockers::new(snapshot, inputs.now), named(snapshot, &plan.nodes));
    let undeleted = nodes.iter().filter(|node| node.claim.as_ref().is_some_and(|claim| claim.deleted.is_none()));
    let blocked = undeleted.filter_map(|node| Some((&node.name, blockers.blocker(node, plan.reason)?)));
    if let Some((node, why)) = blocked.min_by_key(|(_, why)| matches!(why, KeepReason::Pdb { .. })) {
        return Err(Violation::Blocked(node.clone(), why));
    }
    // After the commit, provisioning plans for any further pod, and the replacements count against the limits.
    if matches!(at, MoveStage::Deletion { .. }) {
        return Ok(());
    }
    for node in nodes {
        if let Some(pod) =
            node.pods.iter().find(|it| it.is_reschedulable() && !plan.preconditions.pods.contains(&it.uid))
        {
            return Err(Violation::NewPod { node: node.name.clone(), pod: pod.to_string() });
        }
    }
    for (then, left_then) in plan.preconditions.pools.values() {
        let now = snapshot.pool(&then.name).filter(|now| has_same_template(then, now)).ok_or(Violation::PoolEdited)?;
        // The planner may have allowed an excess, as when a move shrinks a pool that is over its limit.
        let is_worse = |(resource, left): (Text, i64)| left < left_then.get(&resource).map_or(0, |then| 0.min(*then));
        if left_of_limits(snapshot, plan, now).into_iter().any(is_worse) {
            return Err(Violation::PoolAtLimits);
        }
    }
    for quota in &snapshot.quotas {
        let new = Vec::from_iter(plan.replacements.iter().filter(|it| quota.selector.matches(&it.expected.labels)));
        let is_exceeded = |(resource, limit): (&Text, &i64)| {
            let added = new.iter().map(|claim| claim.amount(resource)).fold(0, i64::saturating_add);
            added > 0 && quota.used(snapshot, resource).saturating_add(added) > *limit
        };
        if quota.limits.iter().any(is_exceeded) {
            return Err(Violation::OverQuota(quota.name.clone()));
        }
    }
    Ok(())
}

fn named<'s, 'n>(snapshot: &'s Snapshot, names: impl IntoIterator<Item = &'n Text>) -> Vec<&'s Node> {
    let names: FxHashSet<_> = names.into_iter().collect();
    snapshot.nodes.iter().map(Arc::as_ref).filter(|node| names.contains(&node.name)).collect()
}

fn has_same_template(a: &Pool, b: &Pool) -> bool {
    (&a.labels, &a.requirements, &a.min_values) == (&b.labels, &b.requirements, &b.min_values)
        && (&a.taints, &a.startup_taints) == (&b.taints, &b.startup_taints)
}

/// Negative for a limit that the pool would exceed after the move.
fn left_of_limits(snapshot: &Snapshot, plan: &Disruption, pool: &Pool) -> BTreeMap<Text, i64> {
    // A static pool's limit also counts the nodes on their way out.
    let counts = |node: &&Arc<Node>| {
        node.pool() == Some(&pool.name)
            && (pool.replicas.is_some() || !(node.leaving || plan.nodes.contains(&node.name)))
    };
    let new = plan.replacements.iter().filter(|claim| claim.pool == pool.name);
    let left = |(resource, limit): (&Text, &i64)| {
        let old = snapshot.nodes.iter().filter(counts).map(|node| node.amount(resource));
        let amounts = old.chain(new.clone().map(|claim| claim.amount(resource)));
        (resource.clone(), amounts.fold(*limit, i64::saturating_sub))
    };
    pool.limits.iter().map(left).collect()
}

#[cfg(test)]
mod tests {
    use joiner_model::{Claim, DisruptionReason, Effect, NewClaim, Placement, Pod, Taint};

    use super::*;

    fn node(name: &str) -> Arc<Node> {
        let claim = Some(Claim { name: name.into(), pool: Some("pool".into()), ..Claim::default() });
        Arc::new(Node { name: name.into(), ready: true, claim, ..Node::default() })
    }

    /// A move replaces `old` and sends pods to `other`, in a pool of at most two nodes. Gives the verdicts at the commit
    /// and at the deletion, after `change`.
    fn after(change: impl FnOnce(&mut [Node; 2], &mut Pool, &mut Vec<Arc<Node>>)) -> [Result<(), Violation>; 2] {
        let mut pool = Pool { name: "pool".into(), limits: [(keys::NODES.into(), 2)].into(), ..Pool::default() };
        let then = Snapshot {
            pools: vec![pool.clone().into()],
            nodes: vec![node("old"), node("other")],
            ..Snapshot::default()
        };
        let mut plan = Disruption {
            reason: DisruptionReason::Underutilized,
            nodes: vec!["old".into()],
            replacements: vec![NewClaim { pool: "pool".into(), ..NewClaim::default() }],
            placements: vec![Placement { node: "other".into(), pods: Vec::new() }],
            next_to_go: Vec::new(),
            final_saving: None,
            saving: Default::default(),
            preconditions: Preconditions::default(),
        };
        plan.preconditions = preconditions(&then, &plan);
        let (mut both, mut nodes) = (["old", "other"].map(|name| Arc::unwrap_or_clone(node(name))), Vec::new());
        change(&mut both, &mut pool, &mut nodes);
        nodes.extend(both.map(Arc::new));
        let (now, inputs) = (Snapshot { pools: vec![pool.into()], nodes, ..then }, Inputs::default());
        [MoveStage::Commit, MoveStage::Deletion { replacements: &[] }].map(|at| validate(&now, &inputs, &plan, at))
    }

    #[test]
    fn a_blocker_or_a_lost_destination_stops_a_move_at_either_checkpoint() {
        assert_eq!(after(|_, _, _| ()), [Ok(()), Ok(())]);
        let blocked = after(|[old, _], _, _| old.do_not_disrupt = true);
        assert!(matches!(blocked, [Err(Violation::Blocked(..)), Err(Violation::Blocked(..))]));
        let losses: [fn(&mut Node); 4] = [
            |node| node.ready = false,
            |node| node.leaving = true,
            |node| node.name = "renamed".into(),
            |node| node.taints.push(Taint::new(keys::UNSCHEDULABLE_TAINT, "", Effect::NoSchedule)),
        ];
        for lose in losses {
            let lost = Err(Violation::DestinationUnavailable("other".into()));
            assert_eq!(after(|[_, other], _, _| lose(other)), [lost.clone(), lost]);
        }
    }

    #[test]
    fn a_new_pod_or_a_changed_pool_stops_a_move_only_before_its_commit() {
        let late = after(|[old, _], _, _| old.pods = vec![Arc::new(Pod::default())].into());
        assert!(matches!(late, [Err(Violation::NewPod { .. }), Ok(())]));
        let tainted = after(|_, pool, _| pool.taints.push(Taint::new("a", "", Effect::NoSchedule)));
        assert_eq!(tainted, [Err(Violation::PoolEdited), Ok(())]);
        assert_eq!(after(|_, _, more| more.push(node("third"))), [Err(Violation::PoolAtLimits), Ok(())]);
        assert_eq!(after(|_, pool, _| pool.limits = [(keys::NODES.into(), 1)].into())[0], Err(Violation::PoolAtLimits));
    }
}
