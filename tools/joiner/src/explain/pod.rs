//! Where a pod goes, or why each pool has no node for it.

use std::sync::Arc;

use joiner_model::{Amount, Assignment, GangOutcome, NewClaim, Plan, Pod, Refusal, Text, Unschedulable, keys};
use joiner_planner::{Constraint, Elimination, PoolExplanation};

use super::{Explanation, PoolVerdict, Removal, fixes, objects};
use crate::words::{count, gang_placement, new_node};
use crate::{Loaded, kind};

pub(super) enum Destination<'a> {
    New(&'a NewClaim),
    Existing(&'a Text),
}

impl<'a> Destination<'a> {
    pub(super) fn of(plan: &'a Plan, pod: &Pod) -> Option<Self> {
        let has_it = |pods: &[Assignment]| pods.iter().any(|assignment| assignment.pod.uid == pod.uid);
        let moved = plan.disruptions.iter().flat_map(|disruption| &disruption.placements);
        let existing = || plan.placements.iter().chain(moved).find(|it| has_it(&it.pods)).map(|it| &it.node);
        plan.all_claims().find(|claim| has_it(&claim.pods)).map(Self::New).or_else(|| existing().map(Self::Existing))
    }

    pub(super) fn describe(&self) -> String {
        match self {
            Self::New(claim) => new_node(claim),
            Self::Existing(node) => format!("node {node}, which has room for it"),
        }
    }
}

pub(super) fn explain(loaded: &Loaded, plan: &Plan, pod: &Arc<Pod>) -> Explanation {
    let Loaded { snapshot, inputs, .. } = loaded;
    let is_it = |other: &Arc<Pod>| other.uid == pod.uid;
    let current = snapshot.nodes.iter().find(|node| node.pods.iter().any(is_it));
    let disruption = current.and_then(|current| plan.disruptions.iter().find(|it| it.nodes.contains(&current.name)));
    let mut it = Explanation { subject: format!("pod/{pod}"), ..Explanation::default() };
    if let Some(current) = current.filter(|current| current.leaving || disruption.is_some()) {
        let why = disruption.map_or("leaving", |disruption| kind::of_disruption(disruption.reason));
        it.details.push(format!("It runs on node {}, which goes as {why}.", current.name));
    }

    for GangOutcome { gang, result } in plan.gangs.iter().filter(|outcome| outcome.gang.has(pod)) {
        it.details.extend(result.iter().map(|places| format!("Its gang, {gang}, {}.", gang_placement(places))));
    }

    if let Some(destination) = Destination::of(plan, pod) {
        it.reason = format!("would go to {}", destination.describe());
        match destination {
            Destination::Existing(node) => (it.outcome, it.node) = ("Place", Some(node.clone())),
            Destination::New(claim) => {
                (it.outcome, it.node) = ("Launch", Some(claim.name.clone()));
                it.objects.push(objects::pool(&claim.pool));
                it.details.extend(reasons_for(claim));
                it.node_pools = verdicts(loaded, pod, &[]);
            }
        }
    } else if let Some(unplaced) = plan.unschedulable.iter().find(|unplaced| is_it(&unplaced.pod)) {
        let why = &*unplaced.reason;
        (it.outcome, it.kind) = ("Unschedulable", Some(kind::of_unschedulable(why)));
        it.reason = format!("cannot be placed: {why}");
        it.objects = objects::of_unschedulable(snapshot, pod, why);
        it.fixes = fixes::find(snapshot, inputs, pod, why);
        if let Unschedulable::Refused(refusals) = kind::cause(why) {
            it.node_pools = verdicts(loaded, super::gangs::stuck_member(snapshot, why).unwrap_or(pod), refusals);
        }
    } else if let Some(node) = snapshot.nodes.iter().find(|node| node.expected.iter().any(is_it)) {
        (it.outcome, it.node) = ("Expected", Some(node.name.clone()));
        it.reason = format!("needs no new node: kube-scheduler has nominated it to node {}", node.name);
    } else if let Some(current) = current {
        (it.outcome, it.node) = ("Bound", Some(current.name.clone()));
        it.reason = format!("is bound to node {}, and the plan gives it no other place", current.name);
        let kept = plan.kept.iter().find(|kept| kept.node == current.name);
        it.details.extend(kept.map(|kept| format!("The node stays: it {}.", kept.reason)));
    }
    it
}

fn reasons_for(claim: &NewClaim) -> Vec<String> {
    let mut reasons =
        vec![format!("Of the pools that can take it, the heaviest win, and then the lowest price: {}.", claim.pool)];
    if claim.pods.len() > 1 {
        let others = count(claim.pods.len() - 1, "other pod");
        reasons.push(format!("It shares the node with {others}, since all are packed for the lowest total price."));
    }
    if let Some(types) = claim.requirements.get(keys::INSTANCE_TYPE).and_then(|types| types.listed()) {
        let types = count(types.len(), "instance type");
        reasons.push(format!("The NodeClaim allows {types}; the cloud is expected to pick the cheapest."));
    }
    reasons
}

fn verdicts(loaded: &Loaded, pod: &Arc<Pod>, refusals: &[(Text, Refusal)]) -> Vec<PoolVerdict> {
    let verdict = |PoolExplanation { pool: name, types, eliminations, cheapest, .. }: PoolExplanation| {
        let pool = loaded.snapshot.pool(&name)?;
        let closed = || pool.unusable.clone().map(Refusal::Unusable).or(pool.replicas.map(|_| Refusal::Static));
        let refusal = refusals.iter().find(|(own, _)| *own == name).map(|(_, it)| it.clone()).or_else(closed);
        let reason = match (&refusal, cheapest) {
            (Some(refusal), _) => refusal.describe(&name),
            (None, Some((cheapest, price))) => format!("the cheapest type for it alone is {cheapest}, at {price}"),
            (None, None) => "no instance type is left for it".to_owned(),
        };
        let removal = |Elimination { by, removed, left, .. }| Removal { constraint: describe(&by), removed, left };
        Some(PoolVerdict {
            name,
            weight: pool.weight,
            kind: refusal.as_ref().map(kind::of_refusal),
            reason,
            instance_types: types,
            constraints: eliminations.into_iter().map(removal).collect(),
        })
    };
    joiner_planner::explain_types(&loaded.snapshot, &loaded.inputs, pod).into_iter().filter_map(verdict).collect()
}

fn describe(constraint: &Constraint) -> String {
    match constraint {
        Constraint::PoolRequirement(key, allowed) => format!("pool requires {key} {allowed}"),
        Constraint::Taint(taint) => format!("pool has taint {taint}"),
        Constraint::Selector(key, wanted) => format!("pod selects {key} {wanted}"),
        Constraint::Volume(key, wanted) => format!("volume needs {key} {wanted}"),
        Constraint::Availability => "not on sale".to_owned(),
        Constraint::Devices => "pod needs devices".to_owned(),
        Constraint::Request { resource, needed, .. } => {
            format!("pod requests {} {resource}", Amount(resource, *needed))
        }
    }
}
