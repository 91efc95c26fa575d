//! The room and the counts on the snapshot's nodes.

use std::collections::BTreeSet;
use std::sync::Arc;

use joiner_model::{Daemon, Node, Pod, PodFact, PodLookup, Role, Snapshot, keys};
use rustc_hash::FxHashMap;

use super::axes::{self, Axes, Vector};
use super::counters::{Counted, CounterIds, Counters, NodeCounts};

pub(crate) struct Host<'s> {
    pub(crate) node: &'s Node,
    pub(crate) load: Load,
    /// The part of its counts that comes from daemon pods, and so stays while it is drained.
    pub(crate) daemons: NodeCounts,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Load {
    pub(crate) free: Vector,
    pub(crate) counts: NodeCounts,
}

pub(super) fn compile<'s>(snapshot: &'s Snapshot, axes: &Axes, counters: &Counters) -> Vec<Host<'s>> {
    let daemons: Vec<_> =
        snapshot.daemons.iter().map(|d| (&**d, axes.need(&d.shape.requests), counters_of(d, counters))).collect();
    let (counted, mut cache) = (counters.lookup(), FxHashMap::default());
    let mut compile_one = |node: &'s Node| {
        let mut load = Load { free: axes.room(&node.allocatable, &node.volume_limits), counts: NodeCounts::default() };
        axes::add(&mut load.free, &axes.need(node.pods.requested()), -1);
        node.expected.iter().for_each(|pod| axes::add(&mut load.free, &axes.need(&pod.shape.requests), -1));
        let pods = || node.pods.candidates(&counted).chain(&node.expected);
        let mut of_daemons = NodeCounts::default();
        if counters.len() > 0 {
            for pod in pods() {
                let key = (Arc::as_ptr(&pod.labels), Arc::as_ptr(&pod.shape), &*pod.namespace, pod.terminating);
                let adds_to = || counters.of_pod(&pod.namespace, &pod.labels, &pod.shape, pod.terminating);
                let adds_to = cache.entry(key).or_insert_with(adds_to);
                load.counts.add(adds_to, 1);
                if pod.role == Role::Daemon {
                    of_daemons.add(adds_to, 1);
                }
            }
            let running = node.pods.candidates(&counted).filter(|pod| !pod.terminating);
            for claim in running.chain(&node.expected).flat_map(|pod| &pod.single_node_claims) {
                load.counts.add(counters.of_claim(claim), 1);
            }
        }
        if !axes.drivers.is_empty() {
            attach_volumes(&mut load, node, pods(), axes, counters);
        }
        let mut host = Host { node, load, daemons: of_daemons };
        keep_room_for_daemons(&mut host, &daemons, axes);
        host
    };
    let mut hosts: Vec<_> = snapshot.nodes.iter().map(|node| compile_one(node)).collect();
    hosts.sort_by(|a, b| a.node.name.cmp(&b.node.name));
    hosts
}

pub(super) fn counters_of(daemon: &Daemon, counters: &Counters) -> CounterIds {
    counters.of_pod(&daemon.namespace, &daemon.labels, &daemon.shape, false)
}

/// `counted` includes every pod that mounts a volume which has a counter.
fn attach_volumes<'p>(
    load: &mut Load,
    node: &Node,
    counted: impl Iterator<Item = &'p Arc<Pod>>,
    axes: &Axes,
    counters: &Counters,
) {
    let mut unattached = BTreeSet::from_iter(node.expected.iter().flat_map(|pod| &pod.volumes));
    let mut users = PodLookup::default();
    unattached.iter().for_each(|volume| users.with(PodFact::Volume(volume)));
    node.pods.candidates(&users).flat_map(|pod| &pod.volumes).for_each(|volume| _ = unattached.remove(volume));
    for (driver, free) in axes.drivers.iter().zip(&mut load.free[axes.resources.len()..]) {
        *free -=
            i64::from(node.pods.attached(driver)) + unattached.iter().filter(|it| it.driver == *driver).count() as i64;
    }
    for volume in BTreeSet::from_iter(counted.flat_map(|pod| &pod.volumes)) {
        load.counts.add(counters.per_node(Counted::Volume(volume.clone())).as_slice(), 1);
    }
}

/// Daemon pods that belong on the node take room and count for rules even before they are bound.
fn keep_room_for_daemons(host: &mut Host, daemons: &[(&Daemon, Vector, CounterIds)], axes: &Axes) {
    let (node, load) = (host.node, &mut host.load);
    let label = |key: &str| match key {
        keys::REGISTERED | keys::INITIALIZED if node.claim.is_some() => Some("true"),
        _ => node.label(key),
    };
    let mut missing = axes.zero();
    axes::add(&mut missing, &axes.need(node.pods.daemons_requested()), -1);
    for (daemon, need, adds_to) in daemons {
        if daemon.tolerates(&node.taints) && daemon.shape.nodes.matches_with(label) {
            axes::add(&mut missing, need, 1);

            let is_there = || {
                let mut lookup = PodLookup::default();
                lookup.with(PodFact::Owner(&daemon.name));
                node.pods.candidates(&lookup).any(|pod| daemon.owns(pod))
            };
            if !adds_to.is_empty() && !is_there() {
                load.counts.add(adds_to, 1);
                host.daemons.add(adds_to, 1);
            }
        }
    }
    axes::raise(&mut missing, &axes.zero());
    axes::add(&mut load.free, &missing, -1);
}
