//! The room and the counts on the snapshot's nodes.

use std::collections::BTreeSet;
use std::sync::Arc;

use joiner_model::{Daemon, Lookup, Node, Pod, PodFact, Role, Snapshot, keys};
use rustc_hash::FxHashMap;

use super::axes::{self, Axes, Vector};
use super::counters::{Counters, Marks, Subject, Tallies};

pub(crate) struct Host<'s> {
    pub(crate) node: &'s Node,
    pub(crate) load: Load,
    /// The part of its tallies that stays when its workloads go.
    pub(crate) daemons: Tallies,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Load {
    pub(crate) free: Vector,
    pub(crate) tallies: Tallies,
}

pub(super) fn survey<'s>(snapshot: &'s Snapshot, axes: &Axes, counters: &Counters) -> Vec<Host<'s>> {
    let daemons: Vec<_> =
        snapshot.daemons.iter().map(|d| (&**d, axes.need(&d.shape.requests), marks_of(d, counters))).collect();
    let (counted, mut known_marks) = (counters.lookup(), FxHashMap::default());
    let mut survey_one = |node: &'s Node| {
        let mut load = Load { free: axes.room(&node.allocatable, &node.volume_limits), tallies: Tallies::default() };
        axes::add(&mut load.free, &axes.need(node.pods.requested()), -1);
        node.expected.iter().for_each(|pod| axes::add(&mut load.free, &axes.need(&pod.shape.requests), -1));
        let pods = || node.pods.candidates(&counted).chain(&node.expected);
        let mut of_daemons = Tallies::default();
        if counters.len() > 0 {
            for pod in pods() {
                let key = (Arc::as_ptr(&pod.labels), Arc::as_ptr(&pod.shape), &*pod.namespace, pod.terminating);
                let marks = || counters.marks(&pod.namespace, &pod.labels, &pod.shape, pod.terminating);
                let marks = known_marks.entry(key).or_insert_with(marks);
                load.tallies.add(marks, 1);
                if pod.role == Role::Daemon {
                    of_daemons.add(marks, 1);
                }
            }
            let running = node.pods.candidates(&counted).filter(|pod| !pod.terminating);
            for claim in running.chain(&node.expected).flat_map(|pod| &pod.single_node_claims) {
                load.tallies.add(counters.of_claim(claim), 1);
            }
        }
        if !axes.drivers.is_empty() {
            attach_volumes(&mut load, node, pods(), axes, counters);
        }
        let mut host = Host { node, load, daemons: of_daemons };
        keep_room_for_daemons(&mut host, &daemons, axes);
        host
    };
    let mut hosts: Vec<_> = snapshot.nodes.iter().map(|node| survey_one(node)).collect();
    hosts.sort_by(|a, b| a.node.name.cmp(&b.node.name));
    hosts
}

pub(super) fn marks_of(daemon: &Daemon, counters: &Counters) -> Marks {
    counters.marks(&daemon.namespace, &daemon.labels, &daemon.shape, false)
}

/// `counted` includes every pod that mounts a volume which has a counter.
fn attach_volumes<'p>(
    load: &mut Load,
    node: &Node,
    counted: impl Iterator<Item = &'p Arc<Pod>>,
    axes: &Axes,
    counters: &Counters,
) {
    let mut awaited = BTreeSet::from_iter(node.expected.iter().flat_map(|pod| &pod.volumes));
    let mut users = Lookup::default();
    awaited.iter().for_each(|volume| users.with(PodFact::Volume(volume)));
    node.pods.candidates(&users).flat_map(|pod| &pod.volumes).for_each(|volume| _ = awaited.remove(volume));
    for (driver, free) in axes.drivers.iter().zip(&mut load.free[axes.resources.len()..]) {
        *free -=
            i64::from(node.pods.attached(driver)) + awaited.iter().filter(|it| it.driver == *driver).count() as i64;
    }
    for volume in BTreeSet::from_iter(counted.flat_map(|pod| &pod.volumes)) {
        load.tallies.add(counters.per_node(Subject::Volume(volume.clone())).as_slice(), 1);
    }
}

/// Daemon pods that belong on the node but are not bound yet take their room, and count for rules, all the same.
fn keep_room_for_daemons(host: &mut Host, daemons: &[(&Daemon, Vector, Marks)], axes: &Axes) {
    let (node, load) = (host.node, &mut host.load);
    let label = |key: &str| match key {
        keys::REGISTERED | keys::INITIALIZED if node.claim.is_some() => Some("true"),
        _ => node.label(key),
    };
    let mut missing = axes.zero();
    axes::add(&mut missing, &axes.need(node.pods.daemons_requested()), -1);
    for (daemon, need, marks) in daemons {
        if daemon.tolerates(&node.taints) && daemon.shape.nodes.matches_with(label) {
            axes::add(&mut missing, need, 1);

            let is_there = || {
                let mut lookup = Lookup::default();
                lookup.with(PodFact::Daemon(&daemon.name));
                node.pods.candidates(&lookup).any(|pod| daemon.owns(pod))
            };
            if !marks.is_empty() && !is_there() {
                load.tallies.add(marks, 1);
                host.daemons.add(marks, 1);
            }
        }
    }
    axes::raise(&mut missing, &axes.zero());
    axes::add(&mut load.free, &missing, -1);
}
