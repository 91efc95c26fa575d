//! Decides which nodes to launch and which to remove. It does no I/O, reads no clock and draws random numbers only from
//! `Inputs::seed`, so the same snapshot and inputs always give the same plan.
//!
//! Pending pods become planned nodes in five steps, which `provision` drives:
//! 1. `devices` rewrites device claims as plain resources, and `static_pools` adds the nodes that static pools lack.
//! 2. `problem` compiles the snapshot into integers and bitsets. Its doc defines the terms that the rest uses.
//! 3. `place` puts each pod on an existing node or a planned one. `gang` does so for a gang, all or nothing.
//! 4. `pack` repacks the planned nodes' pods onto cheaper ones.
//! 5. `claim` writes each planned node as a NodeClaim, and `refusal` says why a pod is left over.
//!
//! `disrupt` finds moves by running the same steps with some nodes taken out; start there to add a reason to disrupt.
//! `validation` checks a move that has started, and `blockers` says what protects a node or a pod. `scale_down` orders
//! a Deployment's pods for its next scale-down, and `explain` serves `joiner explain`.

mod blockers;
mod claim;
mod devices;
mod disrupt;
mod explain;
mod gang;
mod ids;
mod matching;
mod pack;
mod place;
mod problem;
mod provision;
mod refusal;
mod scale_down;
mod static_pools;
mod validation;

use std::borrow::Cow;
use std::sync::Arc;

use joiner_model::{Disruption, DisruptionReason, Inputs, KeepReason, Node, Plan, Pod, Pool, Snapshot, Timestamp};

use blockers::Blockers;
use claim::Names;
use devices::{Translated, translated};
pub use explain::{Constraint, Elimination, PoolExplanation};
use place::state::SearchState;
use problem::Problem;
use provision::Successors;
pub use scale_down::deletion_costs;
use static_pools::Expanded;
pub use validation::{preconditions, validate};

/// Places pending and displaced pods, and fills static pools. The plan has no disruptions.
pub fn provision(snapshot: &Snapshot, inputs: &Inputs) -> Plan {
    translated(snapshot, |snapshot| provision_translated(snapshot, inputs), |translated, plan| translated.plan(plan))
}

fn provision_translated(snapshot: &Snapshot, inputs: &Inputs) -> Plan {
    let expanded = Expanded::new(Cow::Borrowed(snapshot), inputs);
    let snapshot = &*expanded.snapshot;
    let (blockers, successors) = (Blockers::new(snapshot, inputs.now), Successors::new(snapshot));
    let problem = Problem::new(snapshot, inputs, provision::demand(snapshot, &blockers, &successors, inputs.now));
    let plan = SearchState::new(&problem).provision(problem.pods.len(), &mut Names::default());
    drop(problem);
    expanded.finish(plan)
}

/// [`provision`], and then the moves that could start now, with a reason for every node that is kept.
pub fn plan(snapshot: &Snapshot, inputs: &Inputs) -> Plan {
    let mut plan = translated(snapshot, |snapshot| disrupt::plan(snapshot, inputs), |it, plan| it.plan(plan));
    plan.disruptions.iter_mut().for_each(|it| it.preconditions = preconditions(snapshot, it));
    plan
}

/// The deletions that wait for nothing: unhealthy nodes, nodes that never initialised, and a static pool's surplus. It
/// simulates nothing, so it is cheap. [`plan`] includes them too, except for nodes that are already leaving. Those
/// count here because they may linger: in a move, in a stalled drain, or as a NodeClaim that has lost its Node.
pub fn forced(snapshot: &Snapshot, inputs: &Inputs) -> Plan {
    disrupt::forced::plan_for(snapshot, inputs, |_| true)
}

/// Plans voluntary moves again on a newer snapshot, in which their nodes must not be marked as leaving. Each comes back
/// with new replacements and placements, or with the reason to drop it.
pub fn replan(snapshot: &Snapshot, inputs: &Inputs, moves: &[Disruption]) -> Vec<Result<Disruption, KeepReason>> {
    let mut verdicts = translated(snapshot, |it| disrupt::replan(it, inputs, moves), |it, found| it.verdicts(found));
    verdicts.iter_mut().flatten().for_each(|it| it.preconditions = preconditions(snapshot, it));
    verdicts
}

/// What on the node itself forbids a voluntary move now: annotations, gangs and PDBs.
pub fn blocker(snapshot: &Snapshot, inputs: &Inputs, node: &Node, reason: DisruptionReason) -> Option<KeepReason> {
    Blockers::new(snapshot, inputs.now).blocker(node, reason)
}

/// For each pool, heaviest first, the instance types that each constraint rules out for a pod.
pub fn explain_types(snapshot: &Snapshot, inputs: &Inputs, pod: &Arc<Pod>) -> Vec<PoolExplanation> {
    let explain_types = |snapshot: &Snapshot| {
        let placed = snapshot.nodes.iter().flat_map(|node| node.pods.iter().chain(&node.expected));
        explain::explain_types(
            snapshot,
            inputs,
            snapshot.pending.iter().chain(placed).find(|it| it.uid == pod.uid).unwrap_or(pod),
        )
    };
    translated(snapshot, explain_types, |_, explanations| Translated::explanations(explanations))
}

/// When a window of one of the pool's budgets next opens or closes.
pub fn budgets_change_at(pool: &Pool, now: Timestamp) -> Option<Timestamp> {
    disrupt::budget::PoolBudget::new(&Snapshot::default(), pool, now).changes_at
}

/// How many of a pool's nodes its active budgets let be disrupted at a time; `None` when none applies.
pub fn allowed_disruptions(snapshot: &Snapshot, inputs: &Inputs, pool: &Pool, reason: DisruptionReason) -> Option<u32> {
    disrupt::budget::PoolBudget::new(snapshot, pool, inputs.now).allowed(reason)
}
