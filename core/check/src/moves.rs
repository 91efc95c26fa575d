//! Whether each move places all its pods, and saves enough.

use std::collections::BTreeSet;

use joiner_model::{
    ConsolidationPolicy, CooldownCause, Disruption, DisruptionReason, Inputs, Node, Plan, Price, Role, Snapshot, Stage,
    keys,
};

use crate::accounting::{self, Demand};
use crate::cluster::Cluster;
use crate::eligibility::{self, pool_of};
use crate::fault::fault;
use crate::instance::Instance;
use crate::{Fault, claims, instance};

const SPOT_TYPES: u32 = 15;
const LEAST_BALANCED_SCORE: f64 = 0.5;

/// `provisioned` holds the plan's claims and placements.
pub(crate) fn audit(provisioned: &Cluster<'_>, inputs: &Inputs, plan: &Plan) -> Vec<Fault> {
    let snapshot = provisioned.snapshot;
    let mut faults = Vec::new();
    let mut together = provisioned.clone();
    let mut removed = BTreeSet::new();
    for (at, disruption) in plan.disruptions.iter().enumerate() {
        let nodes: Vec<&Node> =
            snapshot.nodes.iter().filter(|node| disruption.nodes.contains(&node.name)).map(|node| &**node).collect();
        if nodes.is_empty() || nodes.len() < disruption.nodes.len() || !nodes.iter().all(|n| removed.insert(&n.name)) {
            faults.push(fault!(Eligibility, "a move names unknown or repeated nodes: {:?}", disruption.nodes));
        }
        faults.extend(nodes.iter().filter_map(|node| eligibility::violation(snapshot, inputs, disruption, node)));
        faults.extend(saving(snapshot, inputs, plan, at, &nodes));
        faults.extend(destinations(snapshot, inputs, plan, disruption));
        let planned = accounting::assigned(&disruption.replacements, &disruption.placements);
        faults.extend(demand(snapshot, inputs, plan, disruption, &nodes).audit(planned));

        let alone = make(&mut provisioned.clone(), disruption);
        let after_others = make(&mut together, disruption);
        let (context, found) = if alone.is_empty() { (", after the others", after_others) } else { ("", alone) };
        for Fault { rule, detail } in found {
            faults.push(Fault { rule, detail: format!("in the move of {:?}{context}: {detail}", disruption.nodes) });
        }
    }
    faults
}

fn make(cluster: &mut Cluster<'_>, disruption: &Disruption) -> Vec<Fault> {
    let mut faults = Vec::new();
    cluster.remove(&disruption.nodes);
    let steps = cluster.launch(&disruption.replacements, &disruption.placements, &mut faults);
    let moved: BTreeSet<_> = steps.iter().map(|(_, assignment)| &assignment.pod.uid).collect();
    cluster.nodes.iter_mut().for_each(|node| node.bound.retain(|pod| !moved.contains(&pod.uid)));
    faults.extend(cluster.replay(&steps));
    faults.extend(claims::audit_together(cluster, &disruption.replacements));
    faults
}

fn demand<'a>(
    snapshot: &Snapshot,
    inputs: &Inputs,
    plan: &'a Plan,
    disruption: &Disruption,
    nodes: &[&'a Node],
) -> Demand<'a> {
    let mut demand = Demand::default();
    for node in nodes {
        let is_simulated = match disruption.reason {
            DisruptionReason::Underutilized => true,
            DisruptionReason::Drifted | DisruptionReason::Expired => {
                pool_of(snapshot, node).is_none_or(|pool| pool.replicas.is_none())
            }
            _ => false,
        };
        let may_linger = matches!(disruption.reason, DisruptionReason::Drifted | DisruptionReason::Expired);
        demand.add_bound_pods(snapshot, node, |pod| {
            is_simulated && !(may_linger && accounting::is_immovable(snapshot, pod, inputs.now))
        });
        // A buffer's room may move with a node's pods, but may not vanish.
        let planned = plan.placements.iter().filter(|placement| placement.node == node.name).flat_map(|p| &p.pods);
        for assignment in planned.filter(|assignment| assignment.pod.role == Role::Placeholder) {
            demand.add(&assignment.pod, is_simulated || disruption.reason == DisruptionReason::Empty);
        }
    }
    demand
}

fn destinations(snapshot: &Snapshot, inputs: &Inputs, plan: &Plan, disruption: &Disruption) -> Vec<Fault> {
    let mut faults = Vec::new();
    let all = plan.placements.iter().chain(plan.disruptions.iter().flat_map(|other| &other.placements));
    for placement in all.filter(|placement| disruption.nodes.contains(&placement.node)) {
        if placement.pods.iter().any(|assignment| assignment.pod.role != Role::Placeholder) {
            faults.push(fault!(Destination, "node {} is removed, and also takes in pods", placement.node));
        }
    }
    for placement in &disruption.placements {
        let Some(node) = snapshot.nodes.iter().find(|node| node.name == placement.node) else { continue };
        let is_real = placement.pods.iter().any(|assignment| assignment.pod.role != Role::Placeholder);
        let is_too_recent = disruption.reason == DisruptionReason::Underutilized
            && (snapshot.trend >= 0.0 || !node.pods.iter().any(|pod| pod.is_reschedulable()))
            && (pool_of(snapshot, node).zip(node.claim.as_ref())).is_some_and(|(pool, claim)| {
                let is_replacement =
                    claim.cooldown.is_some_and(|it| it.cause == CooldownCause::Replacement && inputs.now < it.until);
                pool.replicas.is_none() && !is_replacement && eligibility::is_too_recent(pool, claim, inputs.now)
            });
        if is_real && (node.stage != Stage::Initialized || is_too_recent || disruption.next_to_go.contains(&node.name))
        {
            let name = &node.name;
            faults.push(fault!(Destination, "a move relies on node {name}, which is new, settling or next to go"));
        }
    }
    faults
}

fn price_of(nodes: &[&Node]) -> Price {
    nodes.iter().filter_map(|node| node.price).sum()
}

/// The list price that the commitments cover with the nodes of the first `gone` moves removed, and with the replacements
/// of the first `launched` moves and `more` added.
fn covered<'a>(snapshot: &'a Snapshot, plan: &'a Plan, gone: usize, launched: usize, more: &[&'a Instance]) -> Price {
    let goes = |at: usize, it: &Disruption| at < gone || !it.reason.is_voluntary();
    let is_gone =
        |node: &Node| plan.disruptions.iter().enumerate().any(|(at, it)| goes(at, it) && it.nodes.contains(&node.name));
    let old = snapshot.nodes.iter().filter(|node| !node.leaving && !is_gone(node)).map(|node| &node.on_demand);
    let claims = plan.claims.iter().chain(plan.disruptions[..launched].iter().flat_map(|it| &it.replacements));
    let new = claims.map(|claim| &claim.expected.on_demand).chain(more.iter().map(|it| &it.on_demand));
    snapshot.commitments.cover(old.chain(new).flatten()).covered
}

/// Of the plan's move at this position.
fn saving(snapshot: &Snapshot, inputs: &Inputs, plan: &Plan, at: usize, nodes: &[&Node]) -> Option<Fault> {
    let disruption = &plan.disruptions[at];
    let (names, current) = (&disruption.nodes, price_of(nodes));
    let covered_before = covered(snapshot, plan, at, at, &[]);
    let expected = current - disruption.replacements.iter().map(|claim| claim.expected.price).sum()
        + (covered(snapshot, plan, at + 1, at + 1, &[]) - covered_before);
    if disruption.saving != expected {
        return Some(fault!(Cost, "the move of {names:?} saves {expected}, not {}", disruption.saving));
    }
    if disruption.reason != DisruptionReason::Underutilized {
        return None;
    }
    if let Some(saving) = disruption.final_saving {
        let later = snapshot.nodes.iter().filter(|node| disruption.next_to_go.contains(&node.name));
        let most = expected
            + later.filter_map(|node| node.price).sum()
            + inputs.node_fixed_cost.scaled(snapshot.nodes.len() as f64);
        return (saving <= Price::ZERO || saving > most)
            .then(|| fault!(Saving, "the merge that starts with {names:?} cannot save {saving}"));
    }
    let options: Vec<_> = disruption.replacements.iter().map(|claim| instance::options(snapshot, claim)).collect();
    let costliest = Vec::from_iter(options.iter().filter_map(|instances| instances.last()));
    let worst = costliest.iter().map(|instance| instance.price + inputs.node_fixed_cost).sum::<Price>()
        - (covered(snapshot, plan, at + 1, at, &costliest) - covered_before);
    let acceptable = |node: &&Node| {
        let own = pool_of(snapshot, node).and_then(|pool| pool.disruption.margin);
        let price = node.price.unwrap_or_default() + inputs.node_fixed_cost;
        price.scaled(1.0 - own.unwrap_or(inputs.consolidation_margin))
    };
    let most: Price = nodes.iter().map(acceptable).sum();
    let whole = current + inputs.node_fixed_cost.scaled(nodes.len() as f64);
    if !options.is_empty() && (worst > most || worst >= whole) {
        return Some(fault!(Saving, "the move of {names:?} could cost {worst}; to beat the margin it may cost {most}"));
    }

    let all_spot = nodes.iter().all(|node| node.label(keys::CAPACITY_TYPE) == Some(keys::SPOT))
        && disruption.replacements.iter().all(|claim| claim.commitment.is_none());
    let may_be_spot = |instance: &Instance| instance.label(keys::CAPACITY_TYPE) == Some(keys::SPOT);
    for instances in options.iter().filter(|instances| all_spot && instances.iter().any(may_be_spot)) {
        let types = instance::distinct_values(instances, keys::INSTANCE_TYPE);
        if !inputs.spot_to_spot || (nodes.len() == 1 && types < SPOT_TYPES) {
            return Some(fault!(SpotToSpot, "spot replaces {names:?} with the gate off or only {types} types"));
        }
    }
    unbalanced(snapshot, disruption, nodes)
}

fn unbalanced(snapshot: &Snapshot, disruption: &Disruption, nodes: &[&Node]) -> Option<Fault> {
    let disruption_cost = |nodes: &[&Node]| -> f64 {
        let pods = nodes.iter().flat_map(|node| node.pods.iter()).filter(|pod| pod.is_reschedulable());
        nodes.len() as f64 + pods.map(|pod| pod.eviction_cost().max(0.0)).sum::<f64>()
    };
    let balanced = snapshot.pools.iter().filter(|pool| pool.disruption.consolidation == ConsolidationPolicy::Balanced);
    balanced.into_iter().find_map(|pool| {
        let in_pool = |node: &&Node| node.pool() == Some(&pool.name) && !node.leaving;
        let taken: Vec<_> = nodes.iter().copied().filter(in_pool).collect();
        let all: Vec<_> = snapshot.nodes.iter().map(|node| &**node).filter(in_pool).collect();
        let saving = disruption.saving.dollars() * price_of(&taken).dollars() / price_of(nodes).dollars();
        let score = (saving / price_of(&all).dollars()) / (disruption_cost(&taken) / disruption_cost(&all));
        (!taken.is_empty() && (score.is_nan() || score < LEAST_BALANCED_SCORE - 1e-9))
            .then(|| fault!(Saving, "the move of {:?} scores {score:.2} in pool {}", disruption.nodes, pool.name))
    })
}
