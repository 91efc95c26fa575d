//! The move planned for a node, or what keeps it and until when.

use joiner_model::{Disruption, DisruptionReason, KeepReason, Node, Plan, Price, Timestamp, keys};

use super::{Explanation, objects};
use crate::words::{abridged, count, new_node, pods_of, workloads};
use crate::{Loaded, budgets, kind};

pub(super) fn explain(loaded: &Loaded, plan: &Plan, node: &Node) -> Explanation {
    let mut it =
        Explanation { subject: format!("node/{}", node.name), details: facts(loaded, node), ..Explanation::default() };
    if let Some(disruption) = plan.disruptions.iter().find(|disruption| disruption.nodes.contains(&node.name)) {
        let kind = kind::of_disruption(disruption.reason);
        (it.outcome, it.kind, it.reason) = ("Remove", Some(kind), format!("would be removed now, as {kind}"));
        it.objects = disruption.nodes.iter().map(|name| format!("Node {name}")).collect();
        it.details.extend(steps(node, disruption));
    } else if let Some(kept) = plan.kept.iter().find(|kept| kept.node == node.name) {
        let keep_reason = &kept.reason;
        (it.outcome, it.kind, it.reason) =
            ("Keep", Some(kind::of_keep_reason(keep_reason)), format!("stays: it {keep_reason}"));
        it.objects = objects::of_keep_reason(&loaded.snapshot, plan, node, keep_reason);
        it.details.extend(other_blockers(loaded, node, keep_reason));
        let (until, at) = end_of(loaded, node, keep_reason);
        (it.until, it.changes_at) = (Some(until), at);
        if let Some(expires) = node.claim.as_ref().and_then(|claim| claim.expires) {
            it.details.push(format!(
                "It expires at {expires}. It is replaced before then if it can be, and after that whatever protects it."
            ));
        }
    } else if node.leaving {
        (it.outcome, it.reason) = ("Leaving", "is being removed already".to_owned());
        it.details.extend(other_blockers(loaded, node, &KeepReason::Gone));
    } else {
        (it.outcome, it.reason) = ("Unmanaged", "stays: it has no NodeClaim, so Joiner leaves it alone".to_owned());
        it.details.push("`joiner savings` shows what taking over its node group would save.".to_owned());
    }
    it
}

fn facts(loaded: &Loaded, node: &Node) -> Vec<String> {
    let sort = [keys::INSTANCE_TYPE, keys::ZONE, keys::CAPACITY_TYPE].into_iter().filter_map(|key| node.label(key));
    let price = node.price.map_or_else(|| "price unknown".to_owned(), |price| price.to_string());
    let sort: Vec<_> = sort.map(str::to_owned).chain(node.pool().map(|pool| format!("pool {pool}"))).collect();
    let share =
        |resource| 100.0 * node.pods.requested().get(resource) as f64 / node.allocatable.get(resource).max(1) as f64;
    let mut facts = vec![
        format!("{}.", [sort, vec![price]].concat().join(", ")),
        format!(
            "It runs {}, with {:.0}% of its CPU and {:.0}% of its memory requested.",
            count(node.pods.len(), "pod"),
            share(keys::CPU),
            share(keys::MEMORY)
        ),
    ];
    let mut catalogs = loaded.snapshot.pools.iter().map(|pool| &pool.catalog).chain(&loaded.node_catalogs);
    let band = catalogs.find_map(|it| it.instance_type(node.label(keys::INSTANCE_TYPE)?)?.spot_interruptions.as_ref());
    let band = band.filter(|_| keys::capacity_type_of(&node.labels) == keys::SPOT);
    facts.extend(
        band.map(|band| format!("Typically, {band} of its family's spot instances are interrupted in a month.")),
    );
    let drift = node.claim.as_ref().and_then(|claim| claim.drift.as_ref());
    facts.extend(drift.map(|drift| format!("It has drifted: {}.", drift.reason)));
    facts
}

fn steps(node: &Node, disruption: &Disruption) -> Vec<String> {
    let others: Vec<_> = disruption.nodes.iter().filter(|name| **name != node.name).collect();
    let mut steps = Vec::new();
    if !others.is_empty() {
        steps.push(format!("The same move removes {}.", abridged(others.iter(), 5)));
    }
    let new = disruption.replacements.iter().map(|claim| (new_node(claim), &claim.pods));
    for (destination, pods) in new.chain(disruption.placements.iter().map(|it| (format!("node {}", it.node), &it.pods)))
    {
        let own: Vec<_> = pods_of(pods).filter(|pod| node.pods.iter().any(|own| own.uid == pod.uid)).collect();
        steps.extend((!own.is_empty()).then(|| format!("{} would go to {destination}.", workloads(own, 3))));
    }
    if disruption.reason.is_voluntary() {
        steps.push(match disruption.saving {
            saving if saving < Price::ZERO => format!("The move costs {} more.", Price::ZERO - saving),
            saving => format!("The move saves {saving}."),
        });
        steps
            .extend(disruption.final_saving.map(|saving| format!("It starts a merge that saves {saving} in the end.")));
    } else {
        steps.push("It waits for no budget, and its pods are planned as pending ones.".to_owned());
    }
    steps
}

/// The plan names only one blocker. Whoever removes it will want to know of the others.
fn other_blockers(loaded: &Loaded, node: &Node, named: &KeepReason) -> Vec<String> {
    let with_only = |pod| Node { pods: vec![pod].into(), claim: node.claim.clone(), ..Node::default() };
    let blockers = node.pods.iter().cloned().map(with_only).filter_map(|alone| {
        joiner_planner::blocker(&loaded.snapshot, &loaded.inputs, &alone, DisruptionReason::Underutilized)
    });
    let mut sentences: Vec<_> = blockers
        .filter(|keep_reason| keep_reason != named)
        .map(|keep_reason| format!("It also {keep_reason}."))
        .collect();
    sentences.sort();
    sentences
}

/// A phrase that follows "until", and the time if that is all that it takes.
fn end_of(
    Loaded { snapshot, inputs, .. }: &Loaded,
    node: &Node,
    keep_reason: &KeepReason,
) -> (String, Option<Timestamp>) {
    let until = match keep_reason {
        KeepReason::Paused { until, .. }
        | KeepReason::Settling { until }
        | KeepReason::PodDoNotDisrupt { until: Some(until), .. } => {
            return (until.to_string(), Some(*until));
        }
        KeepReason::Budget { pool, reason, allowed } => {
            let outlook = snapshot.pool(pool).map(|pool| budgets::outlook(snapshot, inputs, pool, *reason));
            match outlook.into_iter().flatten().find(|(_, later)| later > allowed) {
                Some((at, _)) => return (format!("{at}, when a window of the budget ends"), Some(at)),
                None if *allowed == 0 => format!("the budgets of pool {pool} are raised"),
                None => format!("other moves in pool {pool} finish, or its budgets are raised"),
            }
        }
        KeepReason::Pdb { pdb, .. } => {
            let mut pdbs = snapshot.pdbs.iter().filter(|it| format!("{}/{}", it.namespace, it.name) == **pdb);
            match pdbs.any(|pdb| pdb.never_allows) {
                true => format!("{pdb} is edited: as written, it never allows an eviction"),
                false => format!("{pdb} has a healthy pod to spare"),
            }
        }
        KeepReason::SeveralPdbs { pod, .. } => format!("only one PodDisruptionBudget selects {pod}"),
        KeepReason::SharedVolumePdb { claim, pdb, .. } => {
            format!("{pdb} can spare all the pods that use {claim} at once")
        }
        KeepReason::EphemeralVolume { pod } => format!("{pod} ends, or the node drifts or expires"),
        KeepReason::BarePod { pod } => {
            format!("{pod} ends, or is annotated {}: \"true\"", joiner_model::keys::SAFE_TO_EVICT)
        }
        KeepReason::LastReady { pod } => {
            format!("a sibling of {pod} is Ready, or it is annotated {}: \"false\"", joiner_model::keys::ROLLING_MOVES)
        }
        KeepReason::Surging { pod } => format!("the successor of {pod} is available"),
        KeepReason::SurgeFailed { pod, .. } | KeepReason::RecentOutage { pod, .. } => {
            format!("{pod} ends, or that time comes")
        }
        KeepReason::PodDoNotDisrupt { pod, .. } => format!("{pod} ends, or loses the annotation"),
        KeepReason::Gang { gang, .. } => format!("the pods of {gang} end"),
        KeepReason::TopologyAssigned { pod } => format!("{pod} ends"),
        KeepReason::Booked { gang } => format!("the pods of {gang} have bound, or its booking ends"),
        KeepReason::NodeDoNotDisrupt { .. } => "the annotation is removed".to_owned(),
        KeepReason::LocalVolume { claim } => format!("it is Ready again, or {claim} is deleted"),
        KeepReason::PodStuck { pod, .. }
        | KeepReason::DriftBlocked { pod, .. }
        | KeepReason::ExpiryBlocked { pod, .. } => {
            format!("{pod} ends, or has another place")
        }
        KeepReason::BadSchedule { pool, .. } => format!("the schedule in pool {pool} is corrected"),
        KeepReason::NoStaticReplacement { pool } => format!("pool {pool} can launch one more node"),
        KeepReason::Static { pool } => format!("the replicas of pool {pool} are lowered"),
        KeepReason::ConsolidationOff { pool } => format!("pool {pool} is given a consolidateAfter"),
        KeepReason::NotEmpty { pool } => format!("it is empty, or pool {pool} consolidates underutilised nodes too"),
        KeepReason::RollingOut { owner } => format!("the rollout of {owner} finishes or stalls"),
        KeepReason::NoPool => {
            format!("pool {} exists and has instance types", node.pool().map_or("of its own", |it| it))
        }
        KeepReason::NotInitialized => "it is initialised".to_owned(),
        KeepReason::Nominated => "those pods have bound".to_owned(),
        KeepReason::RepairBlocked { .. } => "enough other nodes recover".to_owned(),
        KeepReason::Buffer => "the buffer shrinks, or finds room elsewhere".to_owned(),
        KeepReason::UnknownPrice => "the catalogue has its price, or it is empty".to_owned(),
        KeepReason::Receiving | KeepReason::OtherMove | KeepReason::Changed | KeepReason::Gone => {
            "the moves of this plan finish".to_owned()
        }
        KeepReason::Committed { .. } => "it is empty, or the commitment ends or is used up by other nodes".to_owned(),
        KeepReason::DriftHeld { pool, .. } => {
            format!(
                "the new nodes prove healthy, or pool {pool} is corrected or annotated {}",
                joiner_model::keys::RESUME_DRIFT
            )
        }
        KeepReason::ReplacementAtRisk => "its pool allows a safer offering".to_owned(),
        KeepReason::MaxSpot { .. } | KeepReason::LastOnDemand { .. } => "pods change, or max-spot is raised".to_owned(),
        KeepReason::SpotToSpotOff => "the gate is on, or its pods fit on other nodes".to_owned(),
        KeepReason::TooFewSpotTypes { .. } | KeepReason::TooFewCheaperTypes => {
            "its pool allows more cheaper types".to_owned()
        }
        KeepReason::NoCheaperFit { .. } | KeepReason::BelowMargin { .. } | KeepReason::Unbalanced { .. } => {
            "pods or prices change".to_owned()
        }
    };
    (until, None)
}
