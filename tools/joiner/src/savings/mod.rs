//! What a cluster would cost once the planner has no move left, and what keeps it from costing less.

mod blockers;
mod cause;
mod groups;
mod simulation;
mod what_if;

use joiner_model::{Node, Price, Snapshot, Unplaced};

pub use blockers::Blocker;
pub use simulation::{Move, MovedNode};
pub(crate) use what_if::{Outcome, WhatIf};

use crate::Loaded;
use crate::words::{abridged, count};
use simulation::Cluster;

#[derive(Debug)]
pub struct Savings {
    pub before: Snapshot,
    pub after: Snapshot,
    pub moves: Vec<Move>,
    /// The pods that have no place at rest.
    pub unschedulable: Vec<Unplaced>,
    /// The costliest first.
    pub blockers: Vec<Blocker>,
    /// What removing all blockers would save on top of that.
    pub saving_without_blockers: Price,
    pub assumptions: Vec<String>,
}

impl Savings {
    pub fn of(loaded: &Loaded) -> Self {
        let mut assumptions = vec![
            "Only nodes are counted, without traffic or pods' volumes.".to_owned(),
            "Pods keep their present requests and numbers, and land where they are planned.".to_owned(),
            "Whatever ends by itself has ended: start-ups, rollouts, consolidateAfter, timed do-not-disrupt and \
             budget windows. PodDisruptionBudgets allow what they allow now."
                .to_owned(),
        ];
        let mut cluster = Cluster::after_waiting(&loaded.snapshot, &loaded.inputs);
        let adopted = if loaded.is_pool_assumed { groups::adopt_all(&mut cluster.snapshot) } else { Vec::new() };
        if !adopted.is_empty() {
            assumptions.push(format!(
                "Joiner takes over {} ({}), with no least size. Each becomes a pool with the group's labels, taints, \
                 zones, architecture and capacity type. Cluster Autoscaler's annotations protect nothing.",
                count(adopted.len(), "node group"),
                abridged(adopted.iter(), 5),
            ));
        }
        let before = cluster.snapshot.clone();
        let settled = cluster.settle();
        assumptions.extend(settled.caveat.clone());
        let (blockers, saving_without_blockers) = blockers::rank(&settled);
        let (after, unschedulable) = (settled.cluster.snapshot, settled.plan.unschedulable);
        Self { before, after, moves: settled.moves, unschedulable, blockers, saving_without_blockers, assumptions }
    }

    pub fn cost_now(&self) -> Price {
        cost(&self.before)
    }

    pub fn cost_at_rest(&self) -> Price {
        cost(&self.after)
    }

    /// The nodes that neither cost includes.
    pub fn unpriced(&self) -> impl Iterator<Item = &Node> {
        self.before.nodes.iter().map(|node| &**node).filter(|node| node.price.is_none())
    }
}

fn cost(snapshot: &Snapshot) -> Price {
    snapshot.nodes.iter().filter_map(|node| node.price).sum()
}
