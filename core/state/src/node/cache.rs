//! The nodes of the last snapshot, each rebuilt only when something that it was built from has changed.

use std::sync::Arc;

use joiner_crds::NodeClaim;
use joiner_model::{Node, Pod, Text, Timestamp};
use rustc_hash::{FxHashMap, FxHashSet};

use super::running_price::RunningPrice;
use super::view::ViewInputs;
use crate::node_pair::NodePair;
use crate::pod::Pods;
use crate::wire::Body;
use crate::{ClaimExtras, Context, Kind, NodeRecord, ObjectKey, PodRecord, drift};

#[derive(Debug, Default)]
pub(crate) struct NodeCache {
    /// By the key of the NodeClaim, or of the Node if it has none.
    built: FxHashMap<ObjectKey, Built>,
}

#[derive(Debug)]
struct Built {
    node: Arc<Node>,
    record: Option<Arc<NodeRecord>>,
    claim: Option<Arc<NodeClaim>>,
    csi_node: Option<Arc<Body>>,
    extras: ClaimExtras,
    pods_revision: u64,
    price: RunningPrice,
    /// When the view must be rebuilt even if no object has changed.
    until: Option<Timestamp>,
}

/// A node while it is being refreshed. Its view is the node without its pods.
struct Update<'a> {
    key: ObjectKey,
    pair: NodePair<'a>,
    extras: &'a ClaimExtras,
    csi_node: Option<&'a Arc<Body>>,
    old: Option<Built>,
    /// `None` if it equals the old view.
    view: Option<Node>,
    price: RunningPrice,
    until: Option<Timestamp>,
    expected: Vec<Arc<Pod>>,
}

/// The nodes of a snapshot, and the pods whose `status.nominatedNodeName` is gone or leaving.
pub(crate) struct Refreshed {
    pub(crate) nodes: Vec<Arc<Node>>,
    pub(crate) stranded: Vec<Arc<Pod>>,
}

impl NodeCache {
    pub(crate) fn get(&self, key: &ObjectKey) -> Option<&Arc<Node>> {
        self.built.get(key).map(|built| &built.node)
    }

    pub(crate) fn all(&self) -> impl Iterator<Item = (&ObjectKey, &Arc<Node>)> {
        self.built.iter().map(|(key, built)| (key, &built.node))
    }

    /// With `inputs_changed`, every view is rebuilt. Those that come out equal keep their `Arc`.
    pub(crate) fn refresh(
        &mut self,
        inputs: ViewInputs<'_>,
        inputs_changed: bool,
        pods: &Pods,
        context: &Context,
    ) -> Refreshed {
        let no_extras = ClaimExtras::default();
        let mut old = std::mem::take(&mut self.built);
        let mut updates = Vec::new();
        for pair in inputs.pairs.all() {
            let key = match (pair.claim, pair.node) {
                (Some(claim), _) => ObjectKey::global(Kind::NodeClaim, &claim.name),
                (None, Some(node)) => ObjectKey::global(Kind::Node, &node.name),
                (None, None) => continue,
            };
            let mut update = Update {
                pair,
                extras: pair.claim.and_then(|claim| context.claims.get(&claim.name)).unwrap_or(&no_extras),
                csi_node: pair.node.and_then(|node| inputs.store.body(&ObjectKey::global(Kind::CSINode, &node.name))),
                old: old.remove(&key),
                key,
                view: None,
                price: RunningPrice::default(),
                until: None,
                expected: Vec::new(),
            };
            update.refresh_view(inputs, inputs_changed);
            updates.push(update);
        }
        let stranded = assign_expected(&mut updates, pods, context);
        self.built = old;
        self.built.clear();
        let mut nodes = Vec::with_capacity(updates.len());
        for (key, built) in updates.into_iter().filter_map(|update| update.finish(pods)) {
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
        on_demand: node.on_demand.clone(),
        ..*node
    }
}

impl Update<'_> {
    fn refresh_view(&mut self, inputs: ViewInputs<'_>, inputs_changed: bool) {
        let NodePair { node, claim } = self.pair;
        let is_current = |old: &&Built| {
            !inputs_changed
                && is_same(old.record.as_ref(), node)
                && is_same(old.claim.as_ref(), claim.map(|claim| &claim.object))
                && is_same(old.csi_node.as_ref(), self.csi_node)
                && old.extras == *self.extras
                && old.until.is_none_or(|until| inputs.now < until)
                && (node.is_some() || claim.is_some_and(|claim| inputs.name_without_node(claim) == old.node.name))
        };
        if let Some(old) = self.old.as_ref().filter(is_current) {
            (self.until, self.price) = (old.until, old.price);
            return;
        }
        let old = self.old.as_ref().map(|old| &old.node);
        let mut view = inputs.view(self.pair, self.extras, old.and_then(|old| old.claim.as_ref()?.drift.as_ref()));
        self.price = RunningPrice::new(inputs, self.pair, &view);
        // The price depends on the pods, so `finish` sets it.
        (view.price, view.cpu_credits) = old.map(|old| (old.price, old.cpu_credits)).unwrap_or_default();
        let is_repriced = self.old.as_ref().is_some_and(|old| old.price != self.price);
        self.view = Some(view).filter(|view| is_repriced || old.is_none_or(|old| view_of(old) != *view));
        let deadlines = [self.pair.startup_deadline(), claim.and_then(|claim| drift::catalog_due(&claim.object))];
        self.until = deadlines.into_iter().flatten().filter(|deadline| inputs.now < *deadline).min();
    }

    fn is_leaving(&self) -> bool {
        self.view.as_ref().or(self.old.as_ref().map(|old| &*old.node)).is_some_and(|view| view.leaving)
    }

    fn finish(self, pods: &Pods) -> Option<(ObjectKey, Built)> {
        let record = self.pair.node;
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
                let bound: Vec<_> = bound.map(|record| record.pod.clone()).collect();
                let view = view.or_else(|| Some(view_of(&old?.node)))?;
                let node = Node { pods: bound.into(), expected: self.expected, ..view };
                Arc::new(self.price.set_on(node))
            }
        };
        let built = Built {
            node,
            record: record.cloned(),
            claim: self.pair.claim.map(|claim| claim.object.clone()),
            csi_node: self.csi_node.cloned(),
            extras: self
                .old
                .map(|old| old.extras)
                .filter(|old| old == self.extras)
                .unwrap_or_else(|| self.extras.clone()),
            pods_revision,
            price: self.price,
            until: self.until,
        };
        Some((self.key, built))
    }
}

/// Adds each nominated pod to one node's `expected`. kube-scheduler's nomination beats ours. Returns the stranded pods.
fn assign_expected(updates: &mut [Update<'_>], pods: &Pods, context: &Context) -> Vec<Arc<Pod>> {
    // By node name: its position in `updates`, and whether it is leaving.
    let nodes: FxHashMap<&Text, (usize, bool)> = updates
        .iter()
        .enumerate()
        .filter_map(|(at, update)| Some((&update.pair.node?.name, (at, update.is_leaving()))))
        .collect();
    let (mut assigned, mut stranded) = (FxHashSet::default(), Vec::new());
    for record in pods.waiting() {
        match record.nominated_node.as_ref().map(|name| nodes.get(name)) {
            Some(Some(&(at, false))) => {
                assigned.insert(&record.pod.uid);
                updates[at].expected.push(record.pod.clone());
            }
            Some(_) => stranded.push(record.pod.clone()),
            None => {}
        }
    }
    let needs_node = |record: &&Arc<PodRecord>| {
        !record.is_finished()
            && match &record.node {
                Some(name) => record.pod.is_reschedulable() && nodes.get(name).is_some_and(|(_, leaving)| *leaving),
                None => record.deleted.is_none(),
            }
    };
    for update in updates.iter_mut().filter(|update| !update.is_leaving()) {
        let by_name = update.pair.node.and_then(|node| context.nominated_to_nodes.get(&node.name));
        let nominated =
            update.extras.nominated.iter().chain(by_name.into_iter().flatten()).filter_map(|uid| pods.get(uid));
        let new = nominated.filter(needs_node).filter(|record| assigned.insert(&record.pod.uid));
        update.expected.extend(new.map(|record| record.pod.clone()));
    }
    stranded
}
