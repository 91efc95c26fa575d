//! Whether each node that stays has a reason, and whether the reason is true.

use joiner_model::{ConsolidationPolicy, Inputs, KeepReason, Node, Plan, Pod, Role, Snapshot, Stage, keys};

use crate::accounting::pdbs_of;
use crate::fault::fault;
use crate::{Fault, budget, eligibility, gangs, schedule};

pub(crate) fn audit(snapshot: &Snapshot, inputs: &Inputs, plan: &Plan) -> Vec<Fault> {
    let mut faults = Vec::new();
    for node in &snapshot.nodes {
        let stays =
            node.claim.is_some() && !node.leaving && plan.disruptions.iter().all(|d| !d.nodes.contains(&node.name));
        let reasons: Vec<_> = plan.kept.iter().filter(|kept| kept.node == node.name).map(|kept| &kept.reason).collect();
        if reasons.len() != usize::from(stays) {
            faults.push(fault!(Kept, "node {} has {} reasons to stay", node.name, reasons.len()));
        } else if let Some(reason) = reasons.iter().find(|reason| !is_true(snapshot, inputs, plan, node, reason)) {
            faults.push(fault!(Kept, "it is not true that node {} {reason}", node.name));
        }
    }
    faults
}

/// A reason that comes from a search is only checked against its own figures.
fn is_true(snapshot: &Snapshot, inputs: &Inputs, plan: &Plan, node: &Node, reason: &KeepReason) -> bool {
    let (Some(claim), now) = (&node.claim, inputs.now) else { return false };
    let pool = eligibility::pool_of(snapshot, node);
    let runs = |name: &str, test: &dyn Fn(&Pod) -> bool| node.pods.iter().any(|p| p.to_string() == name && test(p));
    let arrivals = || {
        let here = plan.placements.iter().filter(|placement| placement.node == node.name);
        here.flat_map(|placement| &placement.pods).map(|assignment| &assignment.pod)
    };
    let receives = |role: Role| arrivals().any(|pod| pod.role == role);
    match reason {
        KeepReason::Gone | KeepReason::Changed => false,
        KeepReason::OtherMove => plan.disruptions.iter().any(|disruption| disruption.reason.is_voluntary()),
        KeepReason::NoPool => pool.is_none_or(|pool| pool.catalog.types.is_empty()),
        KeepReason::NotInitialized => node.stage != Stage::Initialized,
        KeepReason::Nominated => eligibility::is_nominated(node, claim, now) || receives(Role::Workload),
        KeepReason::NodeDoNotDisrupt { annotation } => node.protected_by() == Some(annotation),
        KeepReason::LocalVolume { claim } => snapshot.local_volumes.get(&node.name) == Some(claim),
        KeepReason::PodDoNotDisrupt { pod, .. } => {
            runs(pod, &|pod| pod.protection.is_active(now) && !(pod.terminating && node.ready))
        }
        KeepReason::Pdb { pod, .. } => runs(pod, &|pod| eligibility::pdb_blocks(snapshot, pod)),
        KeepReason::SharedVolumePdb { pod, .. } => {
            runs(pod, &|pod| eligibility::pdb_strands_volume(snapshot, node, pod))
        }
        KeepReason::EphemeralVolume { pod } => runs(pod, &|pod| pod.needs_scarce_storage),
        KeepReason::BarePod { pod } => runs(pod, &eligibility::is_bare),
        KeepReason::SeveralPdbs { pod, pdbs } => {
            pdbs.len() > 1 && runs(pod, &|p| pdbs_of(snapshot, p).len() == pdbs.len())
        }
        KeepReason::Gang { pod, gang } => {
            runs(pod, &|pod| gangs::gang_of(snapshot, pod).is_some_and(|it| it.object == *gang))
        }
        KeepReason::TopologyAssigned { pod } => runs(pod, &|pod| pod.topology_assigned),
        KeepReason::Booked { gang } => {
            arrivals().any(|pod| pod.role == Role::Placeholder && pod.owner.as_deref() == Some(gang))
        }
        KeepReason::Budget { pool, reason, .. } => {
            snapshot.pools.iter().any(|p| p.name == *pool && budget::room(snapshot, p, *reason, now).is_some())
        }
        KeepReason::BadSchedule { .. } => pool.is_some_and(|pool| {
            let mut windows = pool.disruption.budgets.iter().filter_map(|budget| budget.window.as_ref());
            windows.any(|window| schedule::is_open(window, now).is_none())
        }),
        KeepReason::Paused { cause, until } => {
            now < *until && claim.cooldown.is_some_and(|cooldown| cooldown.cause == *cause)
        }
        KeepReason::RepairBlocked { .. } => {
            eligibility::is_unhealthy(claim) && eligibility::too_many_unhealthy(snapshot, node)
        }
        KeepReason::DriftBlocked { .. } => claim.drift.is_some(),
        KeepReason::ExpiryBlocked { .. } => eligibility::is_aging(claim, now),
        KeepReason::NoStaticReplacement { .. } => claim.drift.is_some() || eligibility::is_aging(claim, now),
        KeepReason::Static { .. } => pool.is_some_and(|pool| pool.replicas.is_some()),
        KeepReason::ConsolidationOff { .. } => pool.is_some_and(|pool| pool.disruption.consolidate_after.is_none()),
        KeepReason::NotEmpty { .. } => {
            !eligibility::is_empty(node)
                && pool.is_some_and(|pool| pool.disruption.consolidation == ConsolidationPolicy::WhenEmpty)
        }
        KeepReason::Settling { until } => {
            now < *until && pool.is_some_and(|pool| eligibility::is_too_recent(pool, claim, now))
        }
        KeepReason::Buffer => receives(Role::Placeholder),
        KeepReason::RollingOut { owner } => {
            snapshot.rolling_out.contains(owner) && node.pods.iter().any(|pod| pod.owner.as_deref() == Some(owner))
        }
        KeepReason::Committed { .. } => node.on_demand.iter().any(|it| snapshot.commitments.rates(it).is_some()),
        KeepReason::UnknownPrice => node.price.is_none(),
        KeepReason::Receiving => plan.disruptions.iter().flat_map(|d| &d.placements).any(|p| p.node == node.name),
        KeepReason::BelowMargin { current, best, .. } => best < current,
        KeepReason::SpotToSpotOff => !inputs.spot_to_spot && node.label(keys::CAPACITY_TYPE) == Some(keys::SPOT),
        KeepReason::TooFewSpotTypes { found, needed } => found < needed,
        KeepReason::Unbalanced { score } => *score < 0.5,
        _ => true,
    }
}
