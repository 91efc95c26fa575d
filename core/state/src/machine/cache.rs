//! The nodes of the last snapshot, each rebuilt only when something that it was built from has changed.

use std::sync::Arc;

use joiner_crds::NodeClaim;
use joiner_model::{Node, Pod, Text, Timestamp};
use rustc_hash::{FxHashMap, FxHashSet};

use super::{Machine, World};
use crate::pod::Pods;
use crate::wire::Body;
use crate::{ClaimExtras, Context, Key, Kind, NodeRecord, PodRecord, drift};

#[derive(Debug, Default)]
pub(crate) struct NodeCache {
    /// By the key of the claim, or of the Node if it has none.
    built: FxHashMap<Key, Built>,
}

#[derive(Debug)]
struct Built {
    node: Arc<Node>,
    record: Option<Arc<NodeRecord>>,
    claim: Option<Arc<NodeClaim>>,
    csi_node: Option<Arc<Body>>,
    extras: ClaimExtras,
    pods_revision: u64,
    /// When time alone changes the view.
    until: Option<Timestamp>,
}

/// A machine on its way into a snapshot.
struct Slot<'a> {
    key: Key,
    machine: Machine<'a>,
    extras: &'a ClaimExtras,
    csi_node: Option<&'a Arc<Body>>,
    old: Option<Built>,
    /// Set when it differs from the old one's.
    view: Option<Node>,
    until: Option<Timestamp>,
    expected: Vec<Arc<Pod>>,
}

/// The nodes of a snapshot, and the nominees whose node is gone or leaving.
pub(crate) struct Refreshed {
    pub(crate) nodes: Vec<Arc<Node>>,
    pub(crate) stranded: Vec<Arc<Pod>>,
}

impl NodeCache {
    pub(crate) fn get(&self, key: &Key) -> Option<&Arc<Node>> {
        self.built.get(key).map(|built| &built.node)
    }

    pub(crate) fn all(&self) -> impl Iterator<Item = (&Key, &Arc<Node>)> {
        self.built.iter().map(|(key, built)| (key, &built.node))
    }

    /// `world_changed` says that every view must be worked out again; those that come out equal keep their `Arc`.
    pub(crate) fn refresh(
        &mut self,
        world: World<'_>,
        world_changed: bool,
        pods: &Pods,
        context: &Context,
    ) -> Refreshed {
        let no_extras = ClaimExtras::default();
        let mut old = std::mem::take(&mut self.built);
        let mut slots = Vec::new();
        for machine in world.machines.all() {
            let key = match (machine.claim, machine.node) {
                (Some(claim), _) => Key::global(Kind::NodeClaim, &claim.name),
                (None, Some(node)) => Key::global(Kind::Node, &node.name),
                (None, None) => continue,
            };
            let mut slot = Slot {
                machine,
                extras: machine.claim.and_then(|claim| context.claims.get(&claim.name)).unwrap_or(&no_extras),
                csi_node: machine.node.and_then(|node| world.store.body(&Key::global(Kind::CSINode, &node.name))),
                old: old.remove(&key),
                key,
                view: None,
                until: None,
                expected: Vec::new(),
            };
            slot.review(world, world_changed);
            slots.push(slot);
        }
        let stranded = assign_expected(&mut slots, pods, context);
        self.built = old;
        self.built.clear();
        let mut nodes = Vec::with_capacity(slots.len());
        for (key, built) in slots.into_iter().filter_map(|slot| slot.finish(pods)) {
            nodes.push(built.node.clone());
            self.built.insert(key, built);
        }
        Refreshed { nodes, stranded }
    }
}

fn is_same<T>(a: Option<&Arc<T>>, b: Option<&Arc<T>>) -> bool {
    a.map(Arc::as_ptr) == b.map(Arc::as_ptr)
}

/// A copy without the pods.
fn view_of(node: &Node) -> Node {
    Node {
        name: node.name.clone(),
        labels: node.labels.clone(),
        taints: node.taints.clone(),
        allocatable: node.allocatable.clone(),
        capacity: node.capacity.clone(),
        volume_limits: node.volume_limits.clone(),
        features: node.features.clone(),
        claim: node.claim.clone(),
        pods: Default::default(),
        expected: Vec::new(),
        ..*node
    }
}

impl Slot<'_> {
    fn review(&mut self, world: World<'_>, world_changed: bool) {
        let Machine { node, claim } = self.machine;
        let holds = |old: &&Built| {
            !world_changed
                && is_same(old.record.as_ref(), node)
                && is_same(old.claim.as_ref(), claim.map(|claim| &claim.object))
                && is_same(old.csi_node.as_ref(), self.csi_node)
                && old.extras == *self.extras
                && old.until.is_none_or(|until| world.now < until)
                && (node.is_some() || claim.is_some_and(|claim| world.name_without_node(claim) == old.node.name))
        };
        if let Some(old) = self.old.as_ref().filter(holds) {
            self.until = old.until;
            return;
        }
        let old = self.old.as_ref().map(|old| &old.node);
        let view = world.view(self.machine, self.extras, old.and_then(|old| old.claim.as_ref()?.drift.as_ref()));
        self.view = Some(view).filter(|view| old.is_none_or(|old| view_of(old) != *view));
        let deadlines = [self.machine.settles_at(), claim.and_then(|claim| drift::catalog_due(&claim.object))];
        self.until = deadlines.into_iter().flatten().filter(|deadline| world.now < *deadline).min();
    }

    fn is_leaving(&self) -> bool {
        self.view.as_ref().or(self.old.as_ref().map(|old| &*old.node)).is_some_and(|view| view.leaving)
    }

    fn finish(self, pods: &Pods) -> Option<(Key, Built)> {
        let record = self.machine.node;
        let pods_revision = record.map_or(0, |node| pods.revision_of(&node.name));
        let old = self.old.as_ref();
        let same_pods = old.is_some_and(|old| {
            old.pods_revision == pods_revision
                && old.node.expected.iter().map(Arc::as_ptr).eq(self.expected.iter().map(Arc::as_ptr))
        });
        let node = match self.view {
            None if same_pods => old?.node.clone(),
            view => {
                let bound = record.into_iter().flat_map(|node| pods.on(&node.name)).filter(|pod| !pod.is_finished());
                let residents: Vec<_> = bound.map(|record| record.pod.clone()).collect();
                let view = view.or_else(|| Some(view_of(&old?.node)))?;
                Arc::new(Node { pods: residents.into(), expected: self.expected, ..view })
            }
        };
        let built = Built {
            node,
            record: record.cloned(),
            claim: self.machine.claim.map(|claim| claim.object.clone()),
            csi_node: self.csi_node.cloned(),
            extras: self
                .old
                .map(|old| old.extras)
                .filter(|old| old == self.extras)
                .unwrap_or_else(|| self.extras.clone()),
            pods_revision,
            until: self.until,
        };
        Some((self.key, built))
    }
}

/// Gives each pod that has a place to one node: kube-scheduler's choice first, then a plan's.
fn assign_expected(slots: &mut [Slot<'_>], pods: &Pods, context: &Context) -> Vec<Arc<Pod>> {
    // By node name: its slot, and whether it is leaving.
    let nodes: FxHashMap<&Text, (usize, bool)> = slots
        .iter()
        .enumerate()
        .filter_map(|(at, slot)| Some((&slot.machine.node?.name, (at, slot.is_leaving()))))
        .collect();
    let (mut placed, mut stranded) = (FxHashSet::default(), Vec::new());
    for record in pods.waiting() {
        match record.nominated_node.as_ref().map(|name| nodes.get(name)) {
            Some(Some(&(at, false))) => {
                placed.insert(&record.pod.uid);
                slots[at].expected.push(record.pod.clone());
            }
            Some(_) => stranded.push(record.pod.clone()),
            None => {}
        }
    }
    let needs_place = |record: &&Arc<PodRecord>| {
        !record.is_finished()
            && match &record.node {
                Some(name) => record.pod.is_reschedulable() && nodes.get(name).is_some_and(|(_, leaving)| *leaving),
                None => record.deleted.is_none(),
            }
    };
    for slot in slots.iter_mut().filter(|slot| !slot.is_leaving()) {
        let by_name = slot.machine.node.and_then(|node| context.expected_on_nodes.get(&node.name));
        let sent = slot.extras.expected.iter().chain(by_name.into_iter().flatten()).filter_map(|uid| pods.get(uid));
        let new = sent.filter(needs_place).filter(|record| placed.insert(&record.pod.uid));
        slot.expected.extend(new.map(|record| record.pod.clone()));
    }
    stranded
}
