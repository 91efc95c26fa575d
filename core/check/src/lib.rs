//! A plain, slow audit of plans, which shares no code with the planner.
//!
//! It replays a plan pod by pod through kube-scheduler's filters, on every machine that each claim could become,
//! and then checks what the plan owes to pools, budgets and the bill. It judges whether a plan is sound and leaves no
//! pod out, not whether it is the cheapest.

mod accounting;
mod apply;
mod budget;
mod claims;
mod devices;
mod eligibility;
mod fault;
mod fit;
mod gangs;
mod kept;
mod machine;
mod moves;
mod node;
mod schedule;
mod topology;
mod vacancy;
mod world;

use joiner_model::{Inputs, Plan, Pod, Snapshot};

use accounting::Demand;
pub use apply::apply;
pub use fault::{Fault, Rule};
pub use machine::{Machine, options};
use vacancy::Round;
pub use vacancy::spreads_with_daemons;
use world::World;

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
    let mut world = World::new(snapshot);
    world.remove(&forced);
    let round = Round::new(world, inputs, plan, &mut faults);

    let mut demand = Demand::of_provisioning(snapshot, inputs.now);
    for node in snapshot.nodes.iter().filter(|node| forced.contains(&node.name)) {
        demand.add_residents(snapshot, node, |_| false);
        node.expected.iter().for_each(|pod| demand.add(pod, false));
    }
    let reported = plan.unschedulable.iter().map(|unplaced| &unplaced.pod);
    faults.extend(demand.audit(accounting::assigned(&plan.claims, &plan.placements).chain(reported)));
    faults.extend(plan.all_claims().flat_map(|claim| claims::audit(snapshot, inputs, claim)));
    faults.extend(claims::audit_together(&round.settled, &plan.claims));
    faults.extend(accounting::repeated_name(plan));
    faults.extend(accounting::replicas(snapshot, plan, &forced));
    // What else a pod could have had means little once the plan itself is unsound.
    if faults.is_empty() {
        faults.extend(plan.unschedulable.iter().filter_map(|unplaced| round.missed_place(unplaced)));
        faults.extend(plan.claims.iter().filter_map(|claim| round.too_light(claim)));
        faults.extend(plan.gangs.iter().filter_map(|outcome| round.missed_gang(outcome, plan)));
    }
    faults.extend(moves::audit(&round.settled, inputs, plan));
    faults.extend(budget::audit(snapshot, plan, inputs.now));
    faults.extend(accounting::cost(snapshot, plan));
    faults
}

/// The machines that the pools could launch for `pod` besides the plan's claims: within limits and reservations, and
/// at no harm to the planned pods. Whether the pod fits them is not asked.
pub fn further_machines(snapshot: &Snapshot, inputs: &Inputs, plan: &Plan, pod: &Pod) -> Vec<Machine> {
    let round = Round::new(World::new(snapshot), inputs, plan, &mut Vec::new());
    let mut machines = Vec::new();
    for pool in &snapshot.pools {
        let launchable = vacancy::launchable(&round.settled, pool, pod).into_iter();
        machines.extend(launchable.filter(|machine| round.is_harmless(pool, vec![machine.clone()])));
    }
    machines
}
