//! What a cluster would cost once the planner has no move left, and what keeps it from costing less.

mod blockers;
mod cause;
mod groups;
mod hosts;
mod simulation;
mod usage;
mod what_if;

use joiner_model::{Node, Price, Snapshot, Text, Unplaced, keys};

pub use blockers::Blocker;
pub use simulation::{Move, MovedNode};
pub(crate) use usage::requests_nothing;
pub(crate) use what_if::{Outcome, WhatIf};

use crate::Loaded;
use crate::words::{abridged, count};
use hosts::Hosted;
use simulation::{Cluster, Settled};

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
    /// False if the simulation stopped with moves still to make.
    pub is_at_rest: bool,
}

impl Savings {
    pub fn of(loaded: &Loaded) -> Self {
        let mut assumptions = vec![
            "Only nodes are counted, without traffic or pods' volumes.".to_owned(),
            "Pods keep their present requests and numbers, and land where they are planned.".to_owned(),
            "Whatever ends by itself has ended: start-ups, rollouts, canaries, consolidateAfter, timed \
             do-not-disrupt and budget windows. PodDisruptionBudgets allow what they allow now."
                .to_owned(),
        ];
        let mut cluster = Cluster::after_waiting(&loaded.snapshot, &loaded.inputs);
        cluster.group_catalogs = loaded.group_catalogs.clone();
        let measured = usage::count_measured(&mut cluster.snapshot, &loaded.usage);
        if measured > 0 {
            assumptions.push(format!(
                "The measured use of {} stands in for missing requests. It is of one moment, and Joiner goes by \
                 requests alone, so set them first.",
                count(measured, "pod"),
            ));
        }
        cluster.keep_unmeasured();
        if cluster.snapshot.nodes.iter().any(|node| keys::capacity_type_of(&node.labels) == keys::RESERVED) {
            assumptions.push(
                "Nodes in capacity reservations stay, since those are billed whether used or not. Their unused \
                 places are not known, and not counted."
                    .to_owned(),
            );
        }
        let groups = groups::names(&cluster.snapshot);
        let takes_over = loaded.is_pool_assumed && !groups.is_empty();
        let (settled, hosts) = settle(&cluster, takes_over);
        if takes_over {
            assumptions.push(format!(
                "Joiner takes over {} ({}), with no least size. Each becomes a pool with the group's labels, taints, \
                 zones, architecture, OS, GPU model and capacity type.",
                count(groups.len(), "node group"),
                abridged(groups.iter(), 5),
            ));
            groups::adopt_all(&mut cluster.snapshot, &cluster.group_catalogs);
        }
        if !hosts.is_empty() && !groups.is_empty() {
            assumptions.push(format!("Joiner itself runs on nodes that it does not manage: {}.", hosts.join(", ")));
        }
        let before = cluster.snapshot;
        assumptions.extend(settled.caveat.clone());
        let (blockers, saving_without_blockers) = blockers::rank(&settled);
        let (after, unschedulable) = (settled.cluster.snapshot, settled.plan.unschedulable);
        let Settled { moves, is_at_rest, .. } = settled;
        Self { before, after, moves, unschedulable, blockers, saving_without_blockers, assumptions, is_at_rest }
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

/// Also returns the nodes that Joiner runs on. In a takeover those are present or new ones, whichever ends cheaper.
fn settle(cluster: &Cluster, takes_over: bool) -> (Settled, Vec<Text>) {
    let run = |Hosted { mut cluster, nodes, launch }| {
        if takes_over {
            groups::adopt_all(&mut cluster.snapshot, &cluster.group_catalogs);
        }
        let mut settled = cluster.settle();
        settled.moves.splice(..0, launch);
        (settled, nodes)
    };
    let rank = |(it, _): &(Settled, _)| (it.plan.unschedulable.len(), cost(&it.cluster.snapshot));
    let present = run(hosts::on_present_nodes(cluster, takes_over));
    let new = takes_over.then(|| hosts::on_new_nodes(cluster)).flatten().map(run);
    new.filter(|new| rank(new) < rank(&present)).unwrap_or(present)
}

fn cost(snapshot: &Snapshot) -> Price {
    snapshot.bill(|_| true, [])
}
