//! A plain, slow audit of plans, which shares no code with the planner.
//!
//! `cluster` replays a plan pod by pod through kube-scheduler's filters (`fit`, `devices`, `topology`), on every
//! `instance` that each NodeClaim could become. `claims`, `gangs` and `accounting` check the launches, and `missed`
//! looks for a node that an unschedulable pod could have had. `moves`, `eligibility`, `budget` and `kept` check the
//! disruptions. It judges whether a plan is sound and complete, not whether it is the cheapest.

mod accounting;
mod apply;
mod budget;
mod claims;
mod cluster;
mod devices;
mod eligibility;
mod fault;
mod fit;
mod gangs;
mod instance;
mod kept;
mod missed;
mod moves;
mod node;
mod schedule;
mod topology;

use joiner_model::{Inputs, Plan, Pod, Snapshot};

use accounting::Demand;
pub use apply::apply;
use cluster::Cluster;
pub use fault::{Fault, Rule};
pub use instance::{Instance, options};
use missed::Round;
pub use missed::spreads_with_daemons;

/// Everything that is wrong with a full plan: its launches, its moves and its reasons for the nodes that stay.
pub fn audit(snapshot: &Snapshot, inputs: &Inputs, plan: &Plan) -> Vec<Fault> {
    let snapshot = &*snapshot.with_virtual_members();
    let mut faults = audit_provisioning(snapshot, inputs, plan);
    faults.extend(eligibility::overdue(snapshot, inputs, plan));
    faults.extend(kept::audit(snapshot, inputs, plan));
    faults
}

/// [`audit`], for a plan that was not asked to remove nodes or to say why they stay.
pub fn audit_provisioning(snapshot: &Snapshot, inputs: &Inputs, plan: &Plan) -> Vec<Fault> {
    let snapshot = &*snapshot.with_virtual_members();
    let mut faults = gangs::audit(snapshot, plan);
    let forced = plan.disruptions.iter().filter(|disruption| !disruption.reason.is_voluntary());
    let forced: Vec<_> = forced.flat_map(|disruption| disruption.nodes.clone()).collect();
    let mut cluster = Cluster::new(snapshot);
    cluster.remove(&forced);
    let round = Round::new(cluster, inputs, plan, &mut faults);

    let mut demand = Demand::of_provisioning(snapshot, inputs.now);
    for node in snapshot.nodes.iter().filter(|node| forced.contains(&node.name)) {
        demand.add_bound_pods(snapshot, node, |_| false);
        node.expected.iter().for_each(|pod| demand.add(pod, false));
    }
    let reported = plan.unschedulable.iter().map(|unplaced| &unplaced.pod);
    faults.extend(demand.audit(accounting::assigned(&plan.claims, &plan.placements).chain(reported)));
    faults.extend(plan.all_claims().flat_map(|claim| claims::audit(snapshot, inputs, claim)));
    faults.extend(claims::audit_together(&round.settled, &plan.claims));
    faults.extend(accounting::repeated_name(plan));
    faults.extend(accounting::replicas(snapshot, plan, &forced));
    // Looking for missed placements makes sense only if the plan itself is sound.
    if faults.is_empty() {
        faults.extend(plan.unschedulable.iter().filter_map(|unplaced| round.missed_placement(unplaced)));
        faults.extend(plan.claims.iter().filter_map(|claim| round.missed_heavier_pool(claim)));
        faults.extend(plan.gangs.iter().filter_map(|outcome| round.missed_gang(outcome, plan)));
    }
    faults.extend(moves::audit(&round.settled, inputs, plan));
    faults.extend(budget::audit(snapshot, plan, inputs.now));
    faults.extend(accounting::cost(snapshot, plan));
    faults
}

/// The instances that the pools could launch for `pod` besides the plan's NodeClaims: within limits and reservations,
/// and without breaking a planned pod's rules. The pod need not fit them.
pub fn further_instances(snapshot: &Snapshot, inputs: &Inputs, plan: &Plan, pod: &Pod) -> Vec<Instance> {
    let round = Round::new(Cluster::new(snapshot), inputs, plan, &mut Vec::new());
    let mut instances = Vec::new();
    for pool in &snapshot.pools {
        let launchable = missed::launchable(&round.settled, pool, pod).into_iter();
        instances.extend(launchable.filter(|instance| round.is_harmless(pool, vec![instance.clone()])));
    }
    instances
}
