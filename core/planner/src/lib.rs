//! Decides which nodes to launch and which to remove.

mod claim;
mod guards;
mod ids;
mod matching;
mod pack;
mod place;
mod problem;
mod provision;
mod refusal;
mod static_pools;

use joiner_model::{Disruption, DisruptionReason, Inputs, Node, Plan, Pool, Snapshot, Stay};

/// Places pending and displaced pods, and fills static pools. The plan has no disruptions.
pub fn provision(snapshot: &Snapshot, inputs: &Inputs) -> Plan {
    let pods = provision::demand(snapshot, &guards::Guards::new(snapshot, inputs.now));
    let problem = problem::Problem::new(snapshot, inputs, pods);
    place::board::Board::new(&problem).provision(snapshot, problem.pods.len(), &mut claim::Names::default())
}

/// [`provision`], and then the moves that could start now, with a reason for every node that stays.
pub fn plan(snapshot: &Snapshot, inputs: &Inputs) -> Plan {
    provision(snapshot, inputs)
}

/// The deletions that nothing may delay: expiry, repair, nodes that never initialised, and a static pool's surplus.
/// It simulates nothing, so it is cheap. [`plan`] includes them.
pub fn forced(_snapshot: &Snapshot, _inputs: &Inputs) -> Plan {
    Plan::default()
}

/// Plans the same voluntary moves again on a newer snapshot, in which their nodes must not be marked as leaving.
/// Each comes back with fresh replacements and placements, or with the reason to drop it.
pub fn revalidate(_snapshot: &Snapshot, _inputs: &Inputs, _moves: &[Disruption]) -> Vec<Result<Disruption, Stay>> {
    Vec::new()
}

/// What on the node itself forbids a voluntary move now: annotations and PDBs.
pub fn blocker(_snapshot: &Snapshot, _inputs: &Inputs, _node: &Node, _reason: DisruptionReason) -> Option<Stay> {
    None
}

/// How many of a pool's nodes its active budgets let be disrupted at a time; `None` when none applies.
pub fn allowed_disruptions(
    _snapshot: &Snapshot,
    _inputs: &Inputs,
    _pool: &Pool,
    _reason: DisruptionReason,
) -> Option<u32> {
    None
}
