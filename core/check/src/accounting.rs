//! Checks that every pod is dealt with once, and that names, replicas and costs add up.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use joiner_model::{NewClaim, Node, Pdb, Placement, Plan, Pod, Shape, Snapshot, Text, Timestamp, keys};

use crate::fault::fault;
use crate::{Fault, gangs, instance};

pub(crate) fn pdbs_of<'a>(snapshot: &'a Snapshot, pod: &Pod) -> Vec<&'a Pdb> {
    snapshot.pdbs.iter().filter(|pdb| pdb.pods.matches(&pod.namespace, &pod.labels)).map(|pdb| &**pdb).collect()
}

/// Whether a drain could wait on the pod for ever, so that a node planned for it may never be used.
pub(crate) fn is_immovable(snapshot: &Snapshot, pod: &Pod, now: Timestamp) -> bool {
    let pdbs = pdbs_of(snapshot, pod);
    pod.is_protected(now) || (!pod.unstarted && (pdbs.len() > 1 || pdbs.iter().any(|pdb| pdb.never_allows)))
}

pub(crate) fn assigned<'a>(claims: &'a [NewClaim], placements: &'a [Placement]) -> impl Iterator<Item = &'a Arc<Pod>> {
    let assignments = claims.iter().flat_map(|claim| &claim.pods).chain(placements.iter().flat_map(|p| &p.pods));
    assignments.map(|assignment| &assignment.pod)
}

/// The pods that a plan or a move must deal with, and those that it may, each with the shape to plan for.
#[derive(Default)]
pub(crate) struct Demand<'a>(BTreeMap<&'a Text, (&'a Pod, Arc<Shape>, bool)>);

impl<'a> Demand<'a> {
    pub(crate) fn of_provisioning(snapshot: &'a Snapshot, now: Timestamp) -> Self {
        let mut demand = Self::default();
        snapshot.pending.iter().for_each(|pod| demand.add(pod, !gangs::is_virtual(snapshot, pod)));
        for node in snapshot.nodes.iter().filter(|node| node.leaving) {
            node.expected.iter().for_each(|pod| demand.add(pod, false));
            let deadline = node.claim.as_ref().and_then(|claim| claim.deadline);
            let has_ended = deadline.is_some_and(|deadline| deadline <= now);
            demand.add_bound_pods(snapshot, node, |pod| has_ended || !is_immovable(snapshot, pod, now));
        }
        for pod in snapshot.nodes.iter().filter(|node| !node.leaving).flat_map(|node| &node.expected) {
            demand.0.remove(&pod.uid);
        }
        demand
    }

    pub(crate) fn add(&mut self, pod: &'a Pod, required: bool) {
        self.0.entry(&pod.uid).or_insert((pod, pod.shape.clone(), required));
    }

    pub(crate) fn add_bound_pods(&mut self, snapshot: &Snapshot, node: &'a Node, required: impl Fn(&Pod) -> bool) {
        for pod in node.pods.iter().filter(|pod| pod.is_reschedulable()) {
            let shape = snapshot.successor(node, pod).map_or_else(|| pod.shape.clone(), |successor| successor.shape);
            self.0.entry(&pod.uid).or_insert((pod, shape, required(pod)));
        }
    }

    pub(crate) fn audit<'p>(&self, handled: impl Iterator<Item = &'p Arc<Pod>>) -> Vec<Fault> {
        let (mut faults, mut seen) = (Vec::new(), BTreeSet::new());
        for pod in handled {
            match self.0.get(&pod.uid) {
                None => faults.push(fault!(Accounting, "pod {pod} is planned, but needs no place")),
                Some((_, shape, _)) if *shape != pod.shape => faults.push(fault!(Accounting, "pod {pod} was altered")),
                Some(_) if !seen.insert(&pod.uid) => faults.push(fault!(Accounting, "pod {pod} is planned twice")),
                Some(_) => {}
            }
        }
        let lost = self.0.iter().filter(|(uid, (.., required))| *required && !seen.contains(**uid));
        faults.extend(lost.map(|(_, (pod, ..))| fault!(Accounting, "pod {pod} needs a place, and is left out")));
        faults
    }
}

pub(crate) fn repeated_name(plan: &Plan) -> Option<Fault> {
    let mut seen = BTreeSet::new();
    let repeated = plan.all_claims().find(|claim| !seen.insert(&claim.name))?;
    Some(fault!(Claim, "two claims are named {}", repeated.name))
}

pub(crate) fn replicas(snapshot: &Snapshot, plan: &Plan, forced: &[Text]) -> Vec<Fault> {
    let mut faults = Vec::new();
    for (pool, replicas) in snapshot.pools.iter().filter_map(|pool| Some((pool, i64::from(pool.replicas?)))) {
        let nodes: Vec<_> = snapshot.nodes.iter().filter(|node| node.pool() == Some(&pool.name)).collect();
        let staying = nodes.iter().filter(|node| !node.leaving && !forced.contains(&node.name)).count() as i64;
        let present = nodes.iter().filter(|node| !node.leaving).count() as i64;
        let room = pool.limits.get(keys::NODES).map_or(i64::MAX, |limit| limit - nodes.len() as i64);
        let offers = instance::offers(snapshot, pool, &Pod::default());
        let is_capped = |it: &instance::Instance| {
            snapshot.quotas.iter().any(|quota| quota.selector.matches_with(|key| it.labels.get(key).map(|it| &**it)))
        };
        let can_launch = pool.unusable.is_none() && offers.iter().any(|it| it.reservation.is_none() && !is_capped(it));
        let least = if can_launch { (replicas - present).min(room) } else { 0 };
        let claims = plan.claims.iter().filter(|claim| claim.pool == pool.name).count() as i64;
        if claims < least || claims > (replicas - staying).max(0) {
            faults.push(fault!(Replicas, "pool {} has {staying} of {replicas} nodes, and gets {claims}", pool.name));
        }
    }
    faults
}

pub(crate) fn cost(snapshot: &Snapshot, plan: &Plan) -> Option<Fault> {
    let stays = |node: &Node| !node.leaving && plan.disruptions.iter().all(|d| !d.nodes.contains(&node.name));
    let before = snapshot.bill(|_| true, []);
    let after = snapshot.bill(stays, plan.all_claims().map(|claim| &claim.expected));
    let stated = plan.hourly_cost;
    ((stated.before, stated.after) != (before, after))
        .then(|| fault!(Cost, "the cost goes from {before} to {after}, not from {} to {}", stated.before, stated.after))
}
