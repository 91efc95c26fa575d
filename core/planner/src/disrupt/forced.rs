//! Deletions that wait for no budget and no replacement.

use std::collections::{BTreeMap, BTreeSet};

use joiner_model::{
    Claim, Disruption, DisruptionReason, Inputs, KeepReason, Kept, Node, Plan, SignedDuration, Snapshot, Stage, Text,
    Timestamp, stops_repair,
};

use crate::blockers::Blockers;

/// A node that has not been Ready for this long is dead. It would use up its pool's budget for ever.
const DEAD_AFTER: SignedDuration = SignedDuration::from_mins(30);

pub(crate) fn plan(snapshot: &Snapshot, inputs: &Inputs) -> Plan {
    plan_for(snapshot, inputs, |node| !node.leaving)
}

pub(crate) fn plan_for(snapshot: &Snapshot, inputs: &Inputs, is_judged: impl Fn(&Node) -> bool) -> Plan {
    let mut plan = Plan::default();
    let mut nodes: Vec<&Node> = snapshot.nodes.iter().map(|node| &**node).filter(|node| is_judged(node)).collect();
    nodes.sort_by_key(|node| &node.name);
    let (health, blockers) = (health(snapshot), Blockers::new(snapshot, inputs.now));
    let mut staying = BTreeMap::<&Text, Vec<&Node>>::new();
    for (node, claim) in nodes.into_iter().filter_map(|node| Some((node, node.claim.as_ref()?))) {
        let mut has_passed = |at: Option<Timestamp>| {
            plan.review_at = at.filter(|at| inputs.now < *at).into_iter().chain(plan.review_at).min();
            at.is_some_and(|at| at <= inputs.now)
        };
        let needs_repair = has_passed(claim.unhealthy.as_ref().filter(|_| inputs.node_repair).map(|it| it.repair_at));
        let is_dead = has_passed(claim.unready_since.and_then(|since| since.checked_add(DEAD_AFTER).ok()));
        let is_useless = has_passed(initialization_deadline(node, claim, inputs));

        // Check the whole cluster too: with many small pools, no single pool would reveal a common fault.
        let tripped = [health[&node.pool()], health[&None]].into_iter().find(|it| stops_repair(it.0, it.1));
        let breaker = tripped.map(|(unhealthy, total)| KeepReason::RepairBlocked { unhealthy, total });
        let blocker = (is_dead && !needs_repair).then(|| blockers.keeps_unready(node)).flatten();
        match (needs_repair || is_dead).then(|| blocker.or(breaker)) {
            Some(None) => delete(&mut plan, node, DisruptionReason::Unhealthy),
            _ if is_useless => delete(&mut plan, node, DisruptionReason::NeverInitialized),
            why => {
                plan.kept.extend(why.flatten().map(|reason| Kept { node: node.name.clone(), reason }));
                if let Some(pool) = node.pool().filter(|_| !node.leaving) {
                    staying.entry(pool).or_default().push(node);
                }
            }
        }
    }
    for (name, mut nodes) in staying {
        let replicas = snapshot.pool(name).and_then(|pool| pool.replicas);
        let surplus = replicas.map_or(0, |replicas| nodes.len().saturating_sub(replicas as usize));
        if surplus > 0 {
            nodes.sort_by_cached_key(|node| removal_order(node, inputs.now));
            nodes[..surplus].iter().for_each(|node| delete(&mut plan, node, DisruptionReason::Surplus));
            plan.kept.retain(|kept| nodes[..surplus].iter().all(|node| node.name != kept.node));
        }
    }
    let deleted = BTreeSet::from_iter(plan.disruptions.iter().flat_map(|it| &it.nodes));
    plan.hourly_cost.before = snapshot.bill(|_| true, []);
    plan.hourly_cost.after = snapshot.bill(|node| !node.leaving && !deleted.contains(&node.name), []);
    plan
}

fn delete(plan: &mut Plan, node: &Node, reason: DisruptionReason) {
    let saving = node.price.filter(|_| !node.leaving).unwrap_or_default();
    let (nodes, replacements, placements, next_to_go) = (vec![node.name.clone()], vec![], vec![], vec![]);
    plan.disruptions.push(Disruption {
        reason,
        nodes,
        replacements,
        placements,
        next_to_go,
        final_saving: None,
        saving,
        preconditions: Default::default(),
    });
}

/// When a node that has not initialised is deleted. Never if it runs workloads, whatever its conditions say.
fn initialization_deadline(node: &Node, claim: &Claim, inputs: &Inputs) -> Option<Timestamp> {
    let is_useless = node.stage == Stage::Registered
        && !(node.leaving || node.protected_by().is_some() || node.pods.iter().any(|pod| pod.is_reschedulable()));
    claim.registered.filter(|_| is_useless)?.checked_add(inputs.initialization_timeout).ok()
}

/// How many nodes are unhealthy, and how many there are: by pool, and under `None` for the cluster.
fn health(snapshot: &Snapshot) -> BTreeMap<Option<&Text>, (u32, u32)> {
    let mut health = BTreeMap::new();
    for node in &snapshot.nodes {
        for scope in node.pool().map(Some).into_iter().chain([None]) {
            let (unhealthy, total) = health.entry(scope).or_insert((0, 0));
            *unhealthy +=
                u32::from(node.claim.as_ref().is_some_and(|it| it.unhealthy.is_some() || it.unready_since.is_some()));
            *total += u32::from(node.stage >= Stage::Registered);
        }
    }
    health
}

/// The order in which a static pool gives up nodes.
fn removal_order(node: &Node, now: Timestamp) -> (bool, bool, bool, i64) {
    let pods = || node.pods.iter().filter(|pod| pod.is_reschedulable());
    let life_left = node.claim.as_ref().and_then(|claim| {
        let expires = claim.expires?;
        let share = expires.duration_since(now).as_secs_f64() / expires.duration_since(claim.created).as_secs_f64();
        Some(share.clamp(0.0, 1.0))
    });
    let cost = pods().map(|pod| pod.eviction_cost()).sum::<f64>() * life_left.unwrap_or(1.0);
    let is_protected = node.protected_by().is_some() || node.pods.iter().any(|pod| pod.is_protected(now));
    (node.stage > Stage::Requested, is_protected, pods().next().is_some(), (cost * 1e6) as i64)
}
