//! The cluster as kube-scheduler will find it, and a replay of planned pods into it.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;
use std::sync::Arc;

use joiner_model::{Assignment, Daemon, NewClaim, Node, Placement, Pod, Resources, Role, Snapshot, Stage, Text, keys};

use crate::fault::fault;
use crate::instance::{self, Instance};
use crate::node::{NodeInfo, SimNode, TopologyView};
use crate::{Fault, devices, fit, topology};

#[derive(Clone)]
pub(crate) struct Cluster<'a> {
    pub(crate) snapshot: &'a Snapshot,
    pub(crate) nodes: Vec<SimNode>,
    topology_keys: Rc<BTreeSet<Text>>,
}

/// A planned pod, and the index of its node.
pub(crate) type Step<'a> = (usize, &'a Assignment);

impl<'a> Cluster<'a> {
    /// The nodes of the snapshot that are not leaving.
    pub(crate) fn new(snapshot: &'a Snapshot) -> Self {
        let mut cluster = Self { snapshot, nodes: Vec::new(), topology_keys: Rc::new(topology_keys(snapshot)) };
        snapshot.nodes.iter().filter(|node| !node.leaving).for_each(|node| cluster.add_existing(node));
        cluster
    }

    fn add_existing(&mut self, node: &Node) {
        let mut labels = node.labels.clone();
        labels.insert(keys::NODE_NAME.into(), node.name.clone());
        if node.stage < Stage::Registered {
            labels.insert_missing(keys::HOSTNAME.into(), node.name.clone());
        }
        if node.stage < Stage::Initialized {
            instance::mark_starting(&mut labels);
        }
        let daemons = instance::daemons_on(self.snapshot, &labels, &node.taints);
        let owed = instance::total(daemons.iter().map(|daemon| &daemon.shape.requests));
        let present = instance::total(node.pods.iter().filter(|p| p.role == Role::Daemon).map(|p| &p.shape.requests));
        let has_bound = |daemon: &Daemon| node.pods.iter().any(|pod| daemon.owns(pod));
        let devices = self.snapshot.devices.as_ref();
        let instance = Instance {
            daemons: daemons.iter().filter(|daemon| !has_bound(daemon)).cloned().collect(),
            labels,
            allocatable: node.allocatable.clone(),
            capacity: node.capacity.clone(),
            volume_limits: node.volume_limits.clone(),
            inventory: devices.and_then(|it| it.nodes.get(&node.name)).cloned().unwrap_or_default(),
            ..Instance::default()
        };
        let info = NodeInfo {
            name: node.name.clone(),
            is_new: false,
            pool: node.pool().cloned(),
            taints: node.taints.clone(),
            features: node.features.clone(),
            views: vec![self.view(&instance)],
            instances: vec![instance],
            holders: devices.and_then(|it| it.holders.get(&node.name)).cloned().unwrap_or_default(),
            snapshot_pods: node.pods.iter().filter(|_| devices.is_some()).map(|it| it.uid.clone()).collect(),
            held_back: owed.iter().map(|(name, n)| (name.clone(), (n - present.get(name)).max(0))).collect(),
        };
        let expected = node.expected.iter().map(recreated);
        let bound = node.pods.iter().cloned().chain(expected).collect();
        self.nodes.push(SimNode { info: Rc::new(info), bound, binding: Vec::new() });
    }

    /// Adds a node that will be one of `instances`, and returns its index.
    pub(crate) fn add_new(&mut self, name: &Text, pool: &Text, mut instances: Vec<Instance>) -> usize {
        // Nobody knows a new node's name, so no selector may match it by chance.
        let hostname = Text::from(format!("<{name}>"));
        let mut views = Vec::new();
        for instance in &mut instances {
            instance.labels.extend([keys::HOSTNAME, keys::NODE_NAME].map(|key| (key.into(), hostname.clone())));
            let view = self.view(instance);
            if !views.contains(&view) {
                views.push(view);
            }
        }
        let template = self.snapshot.pool(pool);
        let info = NodeInfo {
            name: name.clone(),
            is_new: true,
            pool: Some(pool.clone()),
            taints: template.map(|pool| pool.taints.clone()).unwrap_or_default(),
            features: template.and_then(|pool| pool.features.clone()),
            instances,
            views,
            held_back: Resources::default(),
            holders: BTreeSet::new(),
            snapshot_pods: BTreeSet::new(),
        };
        self.nodes.push(SimNode { info: Rc::new(info), bound: Vec::new(), binding: Vec::new() });
        self.nodes.len() - 1
    }

    pub(crate) fn view(&self, instance: &Instance) -> TopologyView {
        let read = instance.labels.iter().filter(|(key, _)| self.topology_keys.contains(*key));
        TopologyView {
            labels: read.map(|(key, value)| (key.clone(), value.clone())).collect(),
            daemons: instance.daemons.clone(),
        }
    }

    pub(crate) fn existing(&self, name: &str) -> Option<usize> {
        self.nodes.iter().position(|node| !node.info.is_new && &*node.info.name == name)
    }

    pub(crate) fn remove(&mut self, names: &[Text]) {
        self.nodes.retain(|node| node.info.is_new || !names.contains(&node.info.name));
    }

    /// Adds the claims' nodes, still empty, and lists the pods to bind.
    pub(crate) fn launch<'p>(
        &mut self,
        claims: &'p [NewClaim],
        placements: &'p [Placement],
        faults: &mut Vec<Fault>,
    ) -> Vec<Step<'p>> {
        let mut steps = Vec::new();
        for claim in claims {
            let node = self.add_new(&claim.name, &claim.pool, instance::possible(self.snapshot, claim));
            steps.extend(claim.pods.iter().map(|assignment| (node, assignment)));
        }
        for placement in placements {
            match self.existing(&placement.node) {
                Some(node) => steps.extend(placement.pods.iter().map(|assignment| (node, assignment))),
                None => {
                    faults.push(fault!(Destination, "pods go to node {}, which is unknown or going", placement.node))
                }
            }
        }
        steps
    }

    /// Binds the pods turn by turn, and reports each that kube-scheduler could refuse.
    pub(crate) fn replay(&mut self, steps: &[Step<'_>]) -> Vec<Fault> {
        let mut turns: BTreeMap<u32, Vec<(usize, Arc<Pod>)>> = BTreeMap::new();
        for (node, assignment) in steps {
            turns.entry(assignment.turn).or_default().push((*node, recreated(&assignment.pod)));
        }
        let mut faults = Vec::new();
        for (turn, pods) in turns {
            pods.iter().for_each(|(node, pod)| self.nodes[*node].binding.push(pod.clone()));
            for (node, pod) in &pods {
                if let Some(Fault { rule, detail }) = self.violation(pod, *node) {
                    let name = &self.nodes[*node].info.name;
                    faults.push(Fault { rule, detail: format!("pod {pod} on {name} in turn {turn}: {detail}") });
                }
            }
            self.nodes.iter_mut().for_each(|node| node.bound.append(&mut node.binding));
        }
        faults
    }

    /// Why the pod might not bind there, whichever instances the new nodes turn out to be.
    pub(crate) fn violation(&self, pod: &Pod, node: usize) -> Option<Fault> {
        fit::violation(pod, &self.nodes[node])
            .or_else(|| self.snapshot.devices.as_ref().and_then(|_| devices::violation(pod, node, &self.nodes)))
            .or_else(|| fit::mounted_elsewhere(pod, node, &self.nodes, self.snapshot))
            .or_else(|| topology::violation(pod, node, &self.nodes))
    }
}

/// The pod as it will be on its next node: its controller makes a terminating pod anew.
pub(crate) fn recreated(pod: &Arc<Pod>) -> Arc<Pod> {
    if pod.terminating { Arc::new(Pod { terminating: false, ..(**pod).clone() }) } else { pod.clone() }
}

/// The labels that some topology rule reads.
fn topology_keys(snapshot: &Snapshot) -> BTreeSet<Text> {
    let mut read = BTreeSet::from([keys::HOSTNAME.into()]);
    for shape in snapshot.all_pods().map(|pod| &pod.shape).chain(snapshot.daemons.iter().map(|it| &it.shape)) {
        read.extend(shape.affinity.iter().chain(&shape.anti_affinity).map(|term| term.key.clone()));
        for spread in shape.spreads.iter().filter(|spread| spread.hard) {
            read.insert(spread.key.clone());
            read.extend(shape.nodes.terms().iter().flat_map(|term| term.iter()).map(|(key, _)| key.clone()));
        }
    }
    read
}
