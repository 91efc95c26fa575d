//! Decides which nodes to launch and which to remove. It does no I/O and reads no clock, so the same snapshot and
//! inputs always give the same plan.
//!
//! `problem` compiles the snapshot into integers and bitsets. `place` finds each pod a valid place, and has `pack`
//! find the cheapest new nodes that keep those places valid. `claim` writes them as NodeClaims. `gang` runs the same
//! search as transactions, and `disrupt` as what-ifs with some nodes taken out.

mod claim;
mod devices;
mod disrupt;
mod gang;
mod guards;
mod ids;
mod matching;
mod pack;
mod place;
mod problem;
mod provision;
mod refusal;
mod sieve;
mod static_pools;

use std::borrow::Cow;
use std::sync::Arc;

use joiner_model::{Disruption, DisruptionReason, Inputs, Node, Plan, Pod, Pool, Snapshot, Stay, Timestamp};

use claim::Names;
pub use devices::short_of_devices;
use devices::{Lowered, lowered};
use guards::Guards;
use place::board::Board;
use problem::Problem;
use provision::Successors;
pub use sieve::{Constraint, Cut, Sieve};
use static_pools::Filled;

/// Places pending and displaced pods, and fills static pools. The plan has no disruptions.
pub fn provision(snapshot: &Snapshot, inputs: &Inputs) -> Plan {
    lowered(snapshot, |snapshot| provision_plainly(snapshot, inputs), |lowered, plan| lowered.plan(plan))
}

fn provision_plainly(snapshot: &Snapshot, inputs: &Inputs) -> Plan {
    let filled = Filled::new(Cow::Borrowed(snapshot), inputs);
    let snapshot = &*filled.snapshot;
    let (guards, successors) = (Guards::new(snapshot, inputs.now), Successors::new(snapshot));
    let problem = Problem::new(snapshot, inputs, provision::demand(snapshot, &guards, &successors, inputs.now));
    let plan = Board::new(&problem).provision(problem.pods.len(), &mut Names::default());
    drop(problem);
    filled.finish(plan)
}

/// [`provision`], and then the moves that could start now, with a reason for every node that stays.
pub fn plan(snapshot: &Snapshot, inputs: &Inputs) -> Plan {
    lowered(snapshot, |snapshot| disrupt::plan(snapshot, inputs), |lowered, plan| lowered.plan(plan))
}

/// The deletions that nothing may delay: unhealthy nodes, nodes that never initialised, and a static pool's surplus.
/// It simulates nothing, so it is cheap. [`plan`] includes them, but for nodes that are leaving already. Those count
/// here because they may linger: in a move, in a stalled drain, or as a claim that has lost its Node.
pub fn forced(snapshot: &Snapshot, inputs: &Inputs) -> Plan {
    disrupt::forced::plan_for(snapshot, inputs, |_| true)
}

/// Plans the same voluntary moves again on a newer snapshot, in which their nodes must not be marked as leaving.
/// Each comes back with fresh replacements and placements, or with the reason to drop it.
pub fn revalidate(snapshot: &Snapshot, inputs: &Inputs, moves: &[Disruption]) -> Vec<Result<Disruption, Stay>> {
    lowered(snapshot, |snapshot| disrupt::revalidate(snapshot, inputs, moves), |lowered, it| lowered.verdicts(it))
}

/// What on the node itself forbids a voluntary move now: annotations, gangs and PDBs.
pub fn blocker(snapshot: &Snapshot, inputs: &Inputs, node: &Node, reason: DisruptionReason) -> Option<Stay> {
    Guards::new(snapshot, inputs.now).blocker(node, reason)
}

/// For each pool, heaviest first, the instance types that each constraint rules out for a pod.
pub fn sift(snapshot: &Snapshot, inputs: &Inputs, pod: &Arc<Pod>) -> Vec<Sieve> {
    let sift = |snapshot: &Snapshot| {
        let placed = snapshot.nodes.iter().flat_map(|node| node.pods.iter().chain(&node.expected));
        sieve::sift(snapshot, inputs, snapshot.pending.iter().chain(placed).find(|it| it.uid == pod.uid).unwrap_or(pod))
    };
    lowered(snapshot, sift, |_, sieves| Lowered::sieves(sieves))
}

/// When a window of one of the pool's budgets next opens or closes.
pub fn budgets_change_at(pool: &Pool, now: Timestamp) -> Option<Timestamp> {
    disrupt::budget::PoolBudget::new(&Snapshot::default(), pool, now).changes_at
}

/// How many of a pool's nodes its active budgets let be disrupted at a time; `None` when none applies.
pub fn allowed_disruptions(snapshot: &Snapshot, inputs: &Inputs, pool: &Pool, reason: DisruptionReason) -> Option<u32> {
    disrupt::budget::PoolBudget::new(snapshot, pool, inputs.now).allowed(reason)
}
