//! The room and the counts on the snapshot's nodes.

use std::collections::BTreeSet;
use std::sync::Arc;

use fixedbitset::FixedBitSet;
use joiner_model::{Daemon, Node, Pod, PodFact, PodLookup, Requirement, Role, Snapshot, Text, keys};
use rustc_hash::FxHashMap;

use super::axes::{self, Axes, Vector};
use super::counters::{Counted, CounterIds, Counters, NodeCounts};
use super::node_table::{Axis, Nodes};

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

pub(super) fn compile<'s>(snapshot: &Snapshot, nodes: &Nodes<'s>, axes: &Axes, counters: &Counters) -> Vec<Host<'s>> {
    let load = Load { free: axes.zero(), counts: NodeCounts::default() };
    let mut hosts =
        Vec::from_iter(nodes.all.iter().map(|node| Host { node, load: load.clone(), daemons: NodeCounts::default() }));
    // Daemon pods that belong on a node take room and count for rules even before they are bound.
    let daemons = Vec::from_iter(snapshot.daemons.iter().map(|daemon| (&**daemon, nodes_of(daemon, nodes))));
    for (at, name) in axes.resources.iter().enumerate() {
        let mut wanted = vec![0_i64; hosts.len()];
        for (need, belongs) in daemons.iter().map(|(daemon, belongs)| (daemon.shape.requests.get(name), belongs)) {
            belongs.ones().for_each(|host| wanted[host] = wanted[host].saturating_add(need));
        }
        for ((host, usage), wanted) in hosts.iter_mut().zip(nodes.usage(Axis::Resource(name.clone()))).zip(wanted) {
            host.load.free[at] = usage.free.saturating_sub(wanted.saturating_sub(usage.by_daemons).max(0));
        }
    }
    for (driver, at) in axes.drivers.iter().zip(axes.resources.len()..) {
        hosts
            .iter_mut()
            .zip(nodes.usage(Axis::Driver(driver.clone())))
            .for_each(|(it, usage)| it.load.free[at] = usage.free);
    }

    let (counted, mut cache) = (counters.lookup(), FxHashMap::default());
    for at in nodes.with_pods(&counted).ones() {
        let Host { node, load, daemons } = &mut hosts[at];
        node.expected.iter().for_each(|pod| axes::add(&mut load.free, &axes.need(&pod.shape.requests), -1));
        let pods = || node.pods.candidates(&counted).chain(&node.expected);
        for pod in pods().take_while(|_| counters.len() > 0) {
            let key = (Arc::as_ptr(&pod.labels), Arc::as_ptr(&pod.shape), &*pod.namespace, pod.terminating);
            let adds_to = || counters.of_pod(&pod.namespace, &pod.labels, &pod.shape, pod.terminating);
            let adds_to = cache.entry(key).or_insert_with(adds_to);
            load.counts.add(adds_to, 1);
            if pod.role == Role::Daemon {
                daemons.add(adds_to, 1);
            }
        }
        let running = node.pods.candidates(&counted).filter(|pod| !pod.terminating);
        for claim in running.chain(&node.expected).flat_map(|pod| &pod.single_node_claims) {
            load.counts.add(counters.of_claim(claim), 1);
        }
        if !axes.drivers.is_empty() {
            attach_volumes(load, node, pods(), axes, counters);
        }
    }
    daemons.iter().for_each(|(daemon, belongs)| count_missing_pods(daemon, belongs, &mut hosts, counters));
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
        *free -= unattached.iter().filter(|it| it.driver == *driver).count() as i64;
    }
    for volume in BTreeSet::from_iter(counted.flat_map(|pod| &pod.volumes)) {
        load.counts.add(counters.per_node(Counted::Volume(volume.clone())).as_slice(), 1);
    }
}

/// The nodes on which a pod of the DaemonSet belongs. A managed one is taken to have the labels that it will get.
fn nodes_of(daemon: &Daemon, nodes: &Nodes) -> FixedBitSet {
    let meeting = |(key, wanted): (&Text, &Requirement)| match &**key {
        keys::REGISTERED | keys::INITIALIZED => {
            let managed = nodes.having(|it| it.is_managed && wanted.matches(Some("true")));
            &managed | &(&nodes.having(|it| !it.is_managed) & &nodes.labelled(key, wanted))
        }
        _ => nodes.labelled(key, wanted),
    };
    let tolerated = nodes.having(|it| daemon.tolerates(&it.taints));
    let terms = daemon.shape.nodes.terms().iter();
    let selected = terms.map(|term| term.iter().map(meeting).fold(tolerated.clone(), |all, some| &all & &some));
    selected.reduce(|any, more| &any | &more).unwrap_or_default()
}

fn count_missing_pods(daemon: &Daemon, belongs: &FixedBitSet, hosts: &mut [Host], counters: &Counters) {
    let (adds_to, mut lookup) = (counters_of(daemon, counters), PodLookup::default());
    lookup.with(PodFact::Owner(&daemon.name));
    for at in belongs.ones().take_while(|_| !adds_to.is_empty()) {
        if !hosts[at].node.pods.candidates(&lookup).any(|pod| daemon.owns(pod)) {
            hosts[at].load.counts.add(&adds_to, 1);
            hosts[at].daemons.add(&adds_to, 1);
        }
    }
}
