//! Deletions that wait for no budget and no replacement.

use std::collections::BTreeMap;

use joiner_model::{
    Claim, Disruption, DisruptionReason, Inputs, Kept, Node, Plan, Snapshot, Stage, Stay, Text, Timestamp,
};

use crate::provision::hourly_cost;

/// When more of a pool than this is unhealthy, the fault is likely not in the nodes, and repair stops.
const MOST_UNHEALTHY_PERCENT: u32 = 20;

pub(crate) fn plan(snapshot: &Snapshot, inputs: &Inputs) -> Plan {
    plan_for(snapshot, inputs, |node| !node.leaving)
}

pub(crate) fn plan_for(snapshot: &Snapshot, inputs: &Inputs, is_judged: impl Fn(&Node) -> bool) -> Plan {
    let mut plan = Plan { hourly_cost: hourly_cost(snapshot), ..Plan::default() };
    let mut nodes: Vec<&Node> = snapshot.nodes.iter().map(|node| &**node).filter(|node| is_judged(node)).collect();
    nodes.sort_by_key(|node| &node.name);
    let health = health(snapshot);
    let mut staying = BTreeMap::<&Text, Vec<&Node>>::new();
    for (node, claim) in nodes.into_iter().filter_map(|node| Some((node, node.claim.as_ref()?))) {
        let (due, later): (Vec<_>, Vec<_>) = deadlines(node, claim, inputs).partition(|(_, at)| *at <= inputs.now);
        plan.review_at = later.iter().map(|(_, at)| *at).chain(plan.review_at).min();
        let (unhealthy, total) = health[&node.pool()];
        let is_held_back = |reason| {
            reason == DisruptionReason::Unhealthy && unhealthy > (total * MOST_UNHEALTHY_PERCENT).div_ceil(100)
        };
        match due.iter().find(|(reason, _)| !is_held_back(*reason)) {
            Some((reason, _)) => delete(&mut plan, node, *reason),
            None => {
                if !due.is_empty() {
                    plan.kept.push(Kept { node: node.name.clone(), reason: Stay::RepairBlocked { unhealthy, total } });
                }
                if let Some(pool) = node.pool().filter(|_| !node.leaving) {
                    staying.entry(pool).or_default().push(node);
                }
            }
        }
    }
    for (name, mut nodes) in staying {
        let replicas = snapshot.pools.iter().find(|pool| pool.name == *name).and_then(|pool| pool.replicas);
        let surplus = replicas.map_or(0, |replicas| nodes.len().saturating_sub(replicas as usize));
        if surplus > 0 {
            nodes.sort_by_cached_key(|node| worth_keeping(node, inputs.now));
            nodes[..surplus].iter().for_each(|node| delete(&mut plan, node, DisruptionReason::Surplus));
            plan.kept.retain(|kept| nodes[..surplus].iter().all(|node| node.name != kept.node));
        }
    }
    plan
}

fn delete(plan: &mut Plan, node: &Node, reason: DisruptionReason) {
    let saving = node.price.filter(|_| !node.leaving).unwrap_or_default();
    plan.hourly_cost.after = plan.hourly_cost.after - saving;
    let nodes = vec![node.name.clone()];
    plan.disruptions.push(Disruption {
        reason,
        nodes,
        replacements: vec![],
        placements: vec![],
        next_to_go: vec![],
        saving,
    });
}

fn deadlines(
    node: &Node,
    claim: &Claim,
    inputs: &Inputs,
) -> impl Iterator<Item = (DisruptionReason, Timestamp)> + use<> {
    let repair = claim.unhealthy.as_ref().filter(|_| inputs.node_repair).map(|unhealthy| unhealthy.repair_at);
    // A node that runs workloads is of use, whatever its conditions say.
    let is_useless = node.stage == Stage::Registered
        && !(node.leaving || node.do_not_disrupt || node.pods.iter().any(|pod| pod.is_reschedulable()));
    let give_up =
        claim.registered.filter(|_| is_useless).and_then(|at| at.checked_add(inputs.initialization_timeout).ok());
    [
        (DisruptionReason::Unhealthy, repair),
        (DisruptionReason::Expired, claim.expires),
        (DisruptionReason::NeverInitialized, give_up),
    ]
    .into_iter()
    .filter_map(|(reason, at)| Some((reason, at?)))
}

/// Unhealthy and all nodes of each pool; under `None`, of the cluster.
fn health(snapshot: &Snapshot) -> BTreeMap<Option<&Text>, (u32, u32)> {
    let mut health = BTreeMap::new();
    for node in &snapshot.nodes {
        for scope in node.pool().map(Some).into_iter().chain([None]) {
            let (unhealthy, total) = health.entry(scope).or_insert((0, 0));
            *unhealthy += u32::from(node.claim.as_ref().is_some_and(|claim| claim.unhealthy.is_some()));
            *total += u32::from(node.stage >= Stage::Registered);
        }
    }
    health
}

/// The order in which a static pool gives up nodes.
fn worth_keeping(node: &Node, now: Timestamp) -> (bool, bool, bool, i64) {
    let pods = || node.pods.iter().filter(|pod| pod.is_reschedulable());
    let life_left = node.claim.as_ref().and_then(|claim| {
        let expires = claim.expires?;
        Some(
            (expires.duration_since(now).as_secs_f64() / expires.duration_since(claim.created).as_secs_f64())
                .clamp(0.0, 1.0),
        )
    });
    let cost = pods().map(|pod| pod.eviction_cost()).sum::<f64>() * life_left.unwrap_or(1.0);
    let is_protected = node.do_not_disrupt || node.pods.iter().any(|pod| pod.is_protected(now));
    (node.stage > Stage::Requested, is_protected, pods().next().is_some(), (cost * 1e6) as i64)
}
