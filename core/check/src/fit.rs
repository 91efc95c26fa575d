//! The filters that look at one node: taints, labels, ports, resources and volumes.

use std::collections::BTreeSet;
use std::sync::Arc;

use joiner_model::{Amount, Attachment, HostPort, Pod, Resources, Selector, Snapshot};

use crate::Fault;
use crate::fault::fault;
use crate::instance::{self, Instance};
use crate::node::SimNode;

/// Why the pod does not fit beside the node's other pods, on some instance that the node may become.
pub(crate) fn violation(pod: &Pod, node: &SimNode) -> Option<Fault> {
    let (info, shape) = (&node.info, &pod.shape);
    let others: Vec<_> = node.bound.iter().chain(&node.binding).filter(|other| other.uid != pod.uid).collect();
    if let Some(taint) = instance::blocking_taint(shape, &info.taints) {
        return Some(fault!(Taint, "does not tolerate {taint}"));
    }
    if let Some(feature) = info.features.as_ref().and_then(|declared| shape.features.difference(declared).next()) {
        return Some(fault!(Feature, "the node does not declare {feature}"));
    }
    if let Some(other) = others.iter().find(|other| clash(&shape.host_ports, &other.shape.host_ports)) {
        return Some(fault!(HostPort, "a host port is taken by pod {other}"));
    }

    let used = instance::total(others.iter().map(|other| &other.shape.requests).chain([&info.held_back]));
    let attached: BTreeSet<_> = others.iter().flat_map(|other| &other.volumes).collect();
    info.instances.iter().find_map(|instance| {
        let selects = |selector: &Selector| selector.matches_with(|key| instance.label(key));
        if !selects(&shape.nodes) {
            return Some(fault!(NodeSelector, "does not select {}", instance.describe()));
        }
        if !selects(&shape.volume_nodes) {
            return Some(fault!(Volume, "its volumes cannot be reached from {}", instance.describe()));
        }
        if let Some(daemon) = instance.daemons.iter().find(|d| clash(&shape.host_ports, &d.shape.host_ports)) {
            return Some(fault!(HostPort, "a host port is taken by DaemonSet {}", daemon.name));
        }
        // On an existing node, the daemons' room is in `held_back`.
        let daemons = if info.is_new { instance.daemon_overhead() } else { Resources::default() };
        for (resource, needed) in shape.requests.iter().filter(|it| !instance.inventory.mapped.contains_key(it.0)) {
            let taken = daemons.get(resource).saturating_add(used.get(resource));
            let left = instance.allocatable.get(resource).saturating_sub(taken);
            if needed > left {
                let (needed, left) = (Amount(resource, needed), Amount(resource, left));
                return Some(fault!(Resources, "needs {needed} {resource}, and {} has {left}", instance.describe()));
            }
        }
        too_many_volumes(pod, &attached, instance)
    })
}

/// kube-scheduler would bind it, but a ReadWriteOnce volume attaches to one node.
pub(crate) fn mounted_elsewhere(pod: &Pod, home: usize, nodes: &[SimNode], snapshot: &Snapshot) -> Option<Fault> {
    pod.single_node_claims.iter().find_map(|claim| {
        let uses =
            |other: &Arc<Pod>| other.uid != pod.uid && !other.terminating && other.single_node_claims.contains(claim);
        let mut others = nodes.iter().enumerate().filter(|(at, _)| *at != home).map(|(_, node)| node);
        let rival = others.find(|node| node.bound.iter().chain(&node.binding).any(uses))?;
        let runs_it = |it: &Arc<Pod>| !it.terminating && it.single_node_claims.contains(claim);
        let is_apart_already =
            snapshot.nodes.iter().filter(|it| !it.leaving && it.pods.iter().any(runs_it)).count() > 1;
        (!is_apart_already && !nodes[home].bound.iter().any(uses))
            .then(|| fault!(Volume, "{claim} is mounted on {}", rival.info.name))
    })
}

/// Only a driver for which the pod brings a volume that is not attached yet can refuse it.
fn too_many_volumes(pod: &Pod, attached: &BTreeSet<&Attachment>, instance: &Instance) -> Option<Fault> {
    instance.volume_limits.iter().find_map(|(driver, limit)| {
        let new = pod.volumes.iter().filter(|volume| volume.driver == *driver && !attached.contains(volume)).count();
        let all = new + attached.iter().filter(|volume| volume.driver == *driver).count();
        (new > 0 && all > *limit as usize)
            .then(|| fault!(Volume, "{all} volumes of {driver}, and {} attaches {limit}", instance.describe()))
    })
}

fn clash(ours: &[HostPort], theirs: &[HostPort]) -> bool {
    let same_address = |a: &HostPort, b: &HostPort| a.ip.is_none() || b.ip.is_none() || a.ip == b.ip;
    ours.iter().any(|a| theirs.iter().any(|b| a.port == b.port && a.protocol == b.protocol && same_address(a, b)))
}
