//! Makes a failing case as small as it can be while it still fails.

use std::sync::Arc;

use joiner_model::*;

use crate::cluster::Case;

pub(crate) fn minimise(mut case: Case, fails: impl Fn(&Case) -> bool) -> Case {
    // Each pass goes on from the last edit that worked, so that it is linear in the number of edits.
    loop {
        let (mut at, mut shrunk) = (0, false);
        while let Some(edit) = edits(&case.snapshot).into_iter().nth(at) {
            let mut smaller = case.clone();
            edit(&mut smaller.snapshot);
            if smaller.snapshot != case.snapshot && fails(&smaller) {
                (case, shrunk) = (smaller, true);
            } else {
                at += 1;
            }
        }
        if !shrunk {
            return case;
        }
    }
}

type Edit = Box<dyn Fn(&mut Snapshot)>;

const POD_EDITS: [fn(&mut Pod, &mut Shape); 14] = [
    |pod, _| pod.volumes.clear(),
    |_, shape| shape.requests.set(keys::MEMORY, 0),
    |_, shape| shape.priority = 0,
    |_, shape| shape.nodes = Selector::default(),
    |_, shape| shape.volume_nodes = Selector::default(),
    |_, shape| shape.preferred_nodes = Default::default(),
    |_, shape| shape.tolerations = Default::default(),
    |_, shape| shape.spreads = shape.spreads.iter().skip(1).cloned().collect(),
    |_, shape| shape.spreads = shape.spreads.iter().take(shape.spreads.len().saturating_sub(1)).cloned().collect(),
    |_, shape| shape.affinity = shape.affinity.iter().skip(1).cloned().collect(),
    |_, shape| shape.anti_affinity = shape.anti_affinity.iter().skip(1).cloned().collect(),
    |_, shape| shape.preferred_affinity = Default::default(),
    |_, shape| shape.preferred_anti_affinity = Default::default(),
    |_, shape| (shape.host_ports, shape.features) = Default::default(),
];

const POOL_EDITS: [fn(&mut Pool); 7] = [
    |pool| pool.weight = 0,
    |pool| pool.limits.clear(),
    |pool| pool.min_values.clear(),
    |pool| pool.taints.clear(),
    |pool| (pool.requirements, pool.min_values) = Default::default(),
    |pool| pool.disruption.budgets.clear(),
    |pool| pool.disruption = DisruptionPolicy { budgets: pool.disruption.budgets.clone(), ..Default::default() },
];

fn edits(snapshot: &Snapshot) -> Vec<Edit> {
    let mut edits: Vec<Edit> = Vec::new();
    let mut each = |count: usize, edit: fn(&mut Snapshot, usize)| {
        edits.extend((0..count).map(|at| Box::new(move |snapshot: &mut Snapshot| edit(snapshot, at)) as Edit));
    };
    each(snapshot.nodes.len(), |s, at| drop(s.nodes.remove(at)));
    each(snapshot.pools.len(), |s, at| drop(s.pools.remove(at)));
    each(snapshot.daemons.len(), |s, at| drop(s.daemons.remove(at)));
    each(snapshot.gangs.len(), |s, at| drop(s.gangs.remove(at)));
    each(snapshot.pdbs.len(), |s, at| drop(s.pdbs.remove(at)));
    each(snapshot.pools.first().map_or(0, |pool| pool.catalog.types.len()), |s, at| {
        edit_catalog(s, |catalog| drop(catalog.types.remove(at)));
    });
    each(1, |s, _| {
        let on_demand = |offering: &Offering| offering.capacity_type().is_some_and(|kind| &**kind == keys::ON_DEMAND);
        edit_catalog(s, |catalog| catalog.types.iter_mut().for_each(|t| t.offerings.retain(on_demand)));
    });

    let pods: Vec<_> = snapshot.pending.iter().chain(snapshot.nodes.iter().flat_map(|n| n.pods.iter())).collect();
    for uid in pods.iter().map(|pod| pod.uid.clone()) {
        edits.push(Box::new(move |s| edit_pods(s, |pods| pods.retain(|pod| pod.uid != uid))));
    }
    let workloads: std::collections::BTreeSet<_> = pods.iter().map(|pod| pod.labels.clone()).collect();
    for (labels, edit) in workloads.iter().flat_map(|labels| POD_EDITS.map(|edit| (labels.clone(), edit))) {
        let simplify = move |pods: &mut Vec<Arc<Pod>>| {
            for pod in pods.iter_mut().filter(|pod| pod.labels == labels).map(Arc::make_mut) {
                let mut shape = (*pod.shape).clone();
                edit(pod, &mut shape);
                pod.shape = Arc::new(shape);
            }
        };
        edits.push(Box::new(move |s| edit_pods(s, &simplify)));
    }
    for (at, edit) in (0..snapshot.pools.len()).flat_map(|at| POOL_EDITS.map(|edit| (at, edit))) {
        edits.push(Box::new(move |s| edit(Arc::make_mut(&mut s.pools[at]))));
    }
    edits
}

fn edit_catalog(snapshot: &mut Snapshot, edit: impl Fn(&mut Catalog)) {
    snapshot.pools.iter_mut().for_each(|pool| edit(Arc::make_mut(&mut Arc::make_mut(pool).catalog)));
}

pub(crate) fn edit_pods(snapshot: &mut Snapshot, mut edit: impl FnMut(&mut Vec<Arc<Pod>>)) {
    edit(&mut snapshot.pending);
    for node in snapshot.nodes.iter_mut().map(Arc::make_mut) {
        let mut pods = node.pods.to_vec();
        edit(&mut pods);
        node.pods = pods.into();
    }
}
