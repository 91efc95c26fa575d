//! Plans, applies the plan to the snapshot, and plans again, until no move is left. The cluster is then "at rest".

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;

use joiner_model::{
    Allowance, Budget, DisruptionReason, Effect, Inputs, NewClaim, Node, OnDemandUse, Plan, Pod, Price, Protection,
    Role, Snapshot, Stage, Taint, Text, Timestamp, keys,
};
use serde::Serialize;

use super::usage;
use crate::load::GroupCatalogs;
use crate::{budgets, change, kind, reservations, terminal};

/// The planner is tested to run out of moves. This bounds the time taken if it does not.
const MAX_ROUNDS: usize = 200;

/// Budgets are followed exactly up to this many nodes times rounds, and then doubled. A budget of one node would
/// otherwise take a plan for each node.
const EXACT_BUDGET_WORK: usize = 5000;

#[derive(Clone)]
pub(super) struct Cluster {
    pub(super) snapshot: Snapshot,
    pub(super) inputs: Inputs,
    pub(super) group_catalogs: GroupCatalogs,
    /// The nodes that stay because their pods' needs are not known, each with the workload that has most such pods.
    pub(super) unmeasured: BTreeMap<Text, String>,
    /// How many nodes the simulation has launched.
    launched: usize,
}

pub(super) struct Settled {
    pub(super) cluster: Cluster,
    /// The last plan, which says why each node stays.
    pub(super) plan: Plan,
    pub(super) moves: Vec<Move>,
    pub(super) caveat: Option<String>,
    /// False if it stopped with moves still to make.
    pub(super) is_at_rest: bool,
}

#[derive(Debug)]
pub struct Move {
    /// From 1. The moves of one round run side by side.
    pub round: usize,
    /// A disruption's reason, `Pending` for launches that pods or a static pool ask for, `Controller` for Joiner's own
    /// nodes, or `Leaving`.
    pub reason: &'static str,
    pub removed: Vec<MovedNode>,
    pub launched: Vec<MovedNode>,
    /// How many are evicted, or for `Pending` given a new node.
    pub pods: usize,
    pub saving: Price,
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct MovedNode {
    pub name: Text,
    pub instance_type: Text,
}

impl Cluster {
    /// The cluster after all that ends with time: start-ups, rollouts, canaries, cooldowns, timed annotations and
    /// budget windows.
    pub(super) fn after_waiting(snapshot: &Snapshot, inputs: &Inputs) -> Self {
        let mut later = Snapshot { rolling_out: Default::default(), ..snapshot.clone() };
        let is_timed = |pod: &Pod| matches!(pod.protection, Protection::Until(_));
        change::pods(&mut later, is_timed, |pod| pod.protection = Protection::None);
        for node in later.nodes.iter_mut().map(Arc::make_mut) {
            // A price of 0 is how a catalogue says that it has none.
            node.price = node.price.filter(|price| *price > Price::ZERO);
            // Removing it would save nothing.
            if let Some(billed) = reservations::billed(snapshot, node).filter(|_| !node.leaving) {
                (node.price, node.do_not_disrupt) = (Some(billed), true);
            }
            let Some(claim) = &mut node.claim else { continue };
            (claim.quiet_since, claim.cooldown, claim.nominated_until) = (Some(Timestamp::MIN), None, None);
            let is_young = inputs.now.duration_since(claim.created) < inputs.initialization_timeout;
            if node.stage < Stage::Initialized && is_young {
                (node.stage, node.ready) = (Stage::Initialized, true);
            }
        }
        for pool in later.pools.iter_mut().filter(|pool| pool.disruption.canary.is_some()) {
            Arc::make_mut(pool).disruption.canary = None;
        }
        let has_windows = |budgets: &[Budget]| budgets.iter().any(|budget| budget.window.is_some());
        for pool in later.pools.iter_mut().filter(|pool| has_windows(&pool.disruption.budgets)) {
            let loosest = |reason| {
                let most = budgets::outlook(snapshot, inputs, pool, reason).map(|(_, allowed)| allowed).max();
                Budget { nodes: Allowance::Count(most.unwrap_or(0)), reasons: Some(vec![reason]), window: None }
            };
            let budgets = DisruptionReason::VOLUNTARY.map(loosest);
            // If no window ever allows a move, the original budgets give the clearer reason.
            if budgets.iter().any(|budget| budget.nodes != Allowance::Count(0)) {
                Arc::make_mut(pool).disruption.budgets = budgets.into();
            }
        }
        let (group_catalogs, unmeasured) = Default::default();
        Self { snapshot: later, inputs: inputs.clone(), group_catalogs, unmeasured, launched: 0 }
    }

    pub(super) fn keep_unmeasured(&mut self) {
        let nodes = self.snapshot.nodes.iter().filter(|node| !node.leaving);
        self.unmeasured = nodes.filter_map(|it| Some((it.name.clone(), usage::unmeasured_workload(it)?))).collect();
        let is_kept = |node: &Node| self.unmeasured.contains_key(&node.name);
        change::nodes(&mut self.snapshot, is_kept, |node| node.do_not_disrupt = true);
    }

    /// Their free room may not be free, so no move may count on it.
    fn cordon_unmeasured(&mut self) {
        let cordon = Taint::new(keys::UNSCHEDULABLE_TAINT, "", Effect::NoSchedule);
        let is_open = |node: &Node| self.unmeasured.contains_key(&node.name) && !node.taints.contains(&cordon);
        change::nodes(&mut self.snapshot, is_open, |node| node.taints.push(cordon.clone()));
    }

    pub(super) fn settle(mut self) -> Settled {
        let exact_rounds = (EXACT_BUDGET_WORK / self.snapshot.nodes.len().max(1)).clamp(3, 50);
        let (mut moves, mut caveat, mut round) = (Vec::new(), None, 0);
        loop {
            round += 1;
            terminal::progress(format!("Simulating round {round} with {} nodes", self.snapshot.nodes.len()));
            // Pods that are pending now will take that room all the same.
            if round > 1 || self.snapshot.pending.is_empty() {
                self.cordon_unmeasured();
            }
            let mut plan = joiner_planner::plan(&self.snapshot, &self.inputs);
            let is_at_rest = self.is_at_rest(&plan);
            if round > MAX_ROUNDS && !is_at_rest {
                caveat = Some(format!("The simulation stopped after {MAX_ROUNDS} rounds, with moves still to make."));
            }
            if round > MAX_ROUNDS || is_at_rest {
                return Settled { cluster: self, plan, moves, caveat, is_at_rest };
            }
            let replacements = plan.disruptions.iter_mut().flat_map(|disruption| &mut disruption.replacements);
            for claim in plan.claims.iter_mut().chain(replacements) {
                self.launched += 1;
                claim.name = format!("{}-new-{}", claim.pool, self.launched).into();
            }
            moves.extend(moves_of(round, &self.snapshot, &plan));
            self.snapshot = joiner_check::apply(&self.snapshot, &plan);
            if round > exact_rounds {
                self.double_budgets();
                caveat = Some(format!(
                    "To save time, budgets double with each round after round {exact_rounds}. The real ones take \
                     more rounds, and may be too small for some of the moves."
                ));
            }
        }
    }

    fn is_at_rest(&self, plan: &Plan) -> bool {
        let placed = plan.placements.iter().flat_map(|placement| &placement.pods).map(|assignment| &assignment.pod);
        let expected = self.snapshot.nodes.iter().flat_map(|node| &node.expected);
        plan.claims.is_empty()
            && plan.disruptions.is_empty()
            && placed.chain(expected).all(|pod| pod.role == Role::Placeholder)
            && !self.snapshot.nodes.iter().any(|node| node.leaving)
    }

    fn double_budgets(&mut self) {
        for budget in self.snapshot.pools.iter_mut().flat_map(|pool| &mut Arc::make_mut(pool).disruption.budgets) {
            let (Allowance::Count(nodes) | Allowance::Percent(nodes)) = &mut budget.nodes;
            *nodes = nodes.saturating_mul(2);
        }
    }
}

fn moves_of(round: usize, snapshot: &Snapshot, plan: &Plan) -> Vec<Move> {
    // What a commitment covers depends on the moves before this one.
    let (mut gone, mut added, mut covered) = (HashSet::new(), Vec::new(), None);
    let coverage = |gone: &HashSet<Text>, added: &[OnDemandUse]| {
        let staying = snapshot.nodes.iter().filter(|node| !gone.contains(&node.name));
        snapshot.commitments.cover(staying.filter_map(|node| node.on_demand.as_ref()).chain(added)).covered
    };
    let mut describe = |reason, removed: Vec<&Node>, launched: &[NewClaim]| {
        let mut more_covered = Price::ZERO;
        if !snapshot.commitments.is_empty() {
            let before = covered.unwrap_or_else(|| coverage(&gone, &added));
            gone.extend(removed.iter().map(|node| node.name.clone()));
            added.extend(launched.iter().filter_map(|claim| claim.expected.on_demand.clone()));
            more_covered = *covered.insert(coverage(&gone, &added)) - before;
        }
        let old = |node: &&Node| MovedNode {
            name: node.name.clone(),
            instance_type: node.label(keys::INSTANCE_TYPE).unwrap_or_default().into(),
        };
        let new = |it: &NewClaim| MovedNode { name: it.name.clone(), instance_type: it.expected.instance_type.clone() };
        let evicted = removed.iter().flat_map(|node| node.pods.iter()).filter(|pod| pod.is_reschedulable()).count();
        Move {
            round,
            reason,
            pods: if removed.is_empty() { launched.iter().map(|claim| claim.pods.len()).sum() } else { evicted },
            saving: removed.iter().filter_map(|node| node.price).sum::<Price>() + more_covered
                - launched.iter().map(|claim| claim.expected.price).sum(),
            removed: removed.iter().map(old).collect(),
            launched: launched.iter().map(new).collect(),
        }
    };
    let nodes: HashMap<_, _> = snapshot.nodes.iter().map(|node| (&node.name, &**node)).collect();
    let leaving = snapshot.nodes.iter().map(|node| &**node).filter(|node| node.leaving).collect();
    let mut moves = vec![describe("Leaving", leaving, &[]), describe("Pending", Vec::new(), &plan.claims)];
    moves.retain(|it| !it.removed.is_empty() || !it.launched.is_empty());
    moves.extend(plan.disruptions.iter().map(|disruption| {
        let removed = disruption.nodes.iter().filter_map(|name| nodes.get(name).copied()).collect();
        describe(kind::of_disruption(disruption.reason), removed, &disruption.replacements)
    }));
    moves
}
