//! The nodes of the last snapshot, each rebuilt only when something that it was built from has changed.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use joiner_crds::NodeClaim;
use joiner_model::{Node, Pod, Text, Timestamp};
use rustc_hash::{FxHashMap, FxHashSet};

use super::running_price::RunningPrice;
use super::view::ViewInputs;
use crate::node_pair::{NodePair, PairKey};
use crate::pod::Pods;
use crate::wire::Body;
use crate::{ClaimExtras, Context, Kind, NodeRecord, ObjectKey, PodRecord, drift};

#[derive(Debug, Default)]
pub(crate) struct NodeCache {
    built: BTreeMap<PairKey, Built>,
}

#[derive(Debug)]
struct Built {
    node: Arc<Node>,
    record: Option<Arc<NodeRecord>>,
    claim: Option<Arc<NodeClaim>>,
    csi_node: Option<Arc<Body>>,
    /// `None` if it has none, which saves memory.
    extras: Option<Box<ClaimExtras>>,
    /// It is leaving or expects pods, or pods are nominated to it.
    depends_on_other_nodes: bool,
    price: RunningPrice,
    /// When the view must be rebuilt even if no object has changed.
    until: Option<Timestamp>,
}

/// A node while it is being refreshed. Its view is the node without its pods.
struct Update<'a> {
    key: PairKey,
    pair: NodePair<'a>,
    extras: Option<&'a ClaimExtras>,
    csi_node: Option<&'a Arc<Body>>,
    old: Option<Built>,
    /// `None` if it equals the old view.
    view: Option<Box<Node>>,
    price: RunningPrice,
    until: Option<Timestamp>,
    expected: Vec<Arc<Pod>>,
}

/// Since the last snapshot.
pub(crate) struct Changes {
    /// Something that every view depends on.
    pub(crate) inputs: bool,
    /// `None` is all.
    pub(crate) pairs: Option<FxHashSet<PairKey>>,
    /// The names of the nodes whose pods have changed, as the planner sees them.
    pub(crate) pods: FxHashSet<Text>,
    pub(crate) csi_nodes: Vec<Text>,
}

/// The nodes of a snapshot, and the pods whose `status.nominatedNodeName` is gone or leaving.
pub(crate) struct Refreshed {
    pub(crate) nodes: Vec<Arc<Node>>,
    pub(crate) stranded: Vec<Arc<Pod>>,
}

impl NodeCache {
    pub(crate) fn get(&self, key: &PairKey) -> Option<&Arc<Node>> {
        self.built.get(key).map(|built| &built.node)
    }

    pub(crate) fn all(&self) -> impl Iterator<Item = (&PairKey, &Arc<Node>)> {
        self.built.iter().map(|(key, built)| (key, &built.node))
    }

    /// A node that comes out equal keeps its `Arc`.
    pub(crate) fn refresh(
        &mut self,
        inputs: ViewInputs<'_>,
        changes: Changes,
        pods: &Pods,
        context: &Context,
    ) -> Refreshed {
        let mut updates = Vec::new();
        for key in self.outdated(inputs, &changes, pods, context) {
            let old = self.built.remove(&key);
            let Some(pair) = inputs.pairs.get(&key) else { continue };
            let mut update = Update {
                pair,
                extras: pair.claim.and_then(|claim| context.claims.get(&claim.name)),
                csi_node: pair.node.and_then(|node| inputs.store.body(&ObjectKey::global(Kind::CSINode, &node.name))),
                old,
                key,
                view: None,
                price: RunningPrice::default(),
                until: None,
                expected: Vec::new(),
            };
            update.refresh_view(inputs, changes.inputs);
            updates.push(update);
        }
        let stranded = assign_expected(&mut updates, pods, context);
        self.built.extend(updates.into_iter().filter_map(|update| update.finish(pods, &changes.pods)));
        Refreshed { nodes: self.built.values().map(|built| built.node.clone()).collect(), stranded }
    }

    /// The nodes that may differ from those of the last snapshot.
    fn outdated(&self, inputs: ViewInputs<'_>, changes: &Changes, pods: &Pods, context: &Context) -> BTreeSet<PairKey> {
        let Some(pairs) = changes.pairs.as_ref().filter(|_| !changes.inputs) else {
            return inputs.pairs.keys().chain(self.built.keys().cloned()).collect();
        };
        let nominated = pods.waiting().filter_map(|it| it.nominated_node()).chain(context.nominated_to_nodes.keys());
        let named = changes.pods.iter().chain(&changes.csi_nodes).chain(nominated);
        let mut keys = BTreeSet::from_iter(pairs.iter().cloned().chain(named.map(|it| inputs.pairs.key_of_node(it))));
        // Both are in order of name.
        let mut all_extras = context.claims.iter().peekable();
        for (key, built) in &self.built {
            let mut extras = None;
            if let PairKey::Claim(name) = key {
                while let Some((other, its)) = all_extras.next_if(|(other, _)| *other <= name) {
                    extras = (other == name).then_some(its);
                }
            }
            if built.depends_on_other_nodes
                || built.extras.as_deref() != extras
                || built.until.is_some_and(|it| it <= inputs.now)
            {
                keys.insert(key.clone());
            }
        }
        keys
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
                && old.extras.as_deref() == self.extras
                && old.until.is_none_or(|until| inputs.now < until)
                && (node.is_some() || claim.is_some_and(|claim| inputs.name_without_node(claim) == old.node.name))
        };
        if let Some(old) = self.old.as_ref().filter(is_current) {
            (self.until, self.price) = (old.until, old.price);
            return;
        }
        let old = self.old.as_ref().map(|old| &old.node);
        let no_extras = ClaimExtras::default();
        let extras = self.extras.unwrap_or(&no_extras);
        let mut view = inputs.view(self.pair, extras, old.and_then(|old| old.claim.as_ref()?.drift.as_ref()));
        self.price = RunningPrice::new(inputs, self.pair, &view);
        // The price depends on the pods, so `finish` sets it.
        (view.price, view.cpu_credits) = old.map(|old| (old.price, old.cpu_credits)).unwrap_or_default();
        let is_repriced = self.old.as_ref().is_some_and(|old| old.price != self.price);
        self.view = Some(view).filter(|view| is_repriced || old.is_none_or(|old| view_of(old) != *view)).map(Box::new);
        let deadlines = [self.pair.startup_deadline(), claim.and_then(|claim| drift::catalog_due(&claim.object))];
        self.until = deadlines.into_iter().flatten().filter(|deadline| inputs.now < *deadline).min();
    }

    fn is_leaving(&self) -> bool {
        self.view.as_deref().or(self.old.as_ref().map(|old| &*old.node)).is_some_and(|view| view.leaving)
    }

    fn finish(self, pods: &Pods, changed_pods: &FxHashSet<Text>) -> Option<(PairKey, Built)> {
        let record = self.pair.node;
        let old = self.old.as_ref();
        let same_pods = old.is_some_and(|old| {
            old.record.as_ref().map(|it| &it.name) == record.map(|it| &it.name)
                && record.is_none_or(|it| !changed_pods.contains(&it.name))
                && old.node.expected.iter().map(Arc::as_ptr).eq(self.expected.iter().map(Arc::as_ptr))
        });
        let node = match self.view {
            None if same_pods => old?.node.clone(),
            view => {
                let bound = record.into_iter().flat_map(|node| pods.on(&node.name)).filter(|pod| !pod.is_finished());
                let mut bound: Vec<_> = bound.map(|record| record.pod.clone()).collect();
                bound.shrink_to_fit();
                let view = view.map(|view| *view).or_else(|| Some(view_of(&old?.node)))?;
                let node = Node { pods: bound.into(), expected: self.expected, ..view };
                Arc::new(self.price.set_on(node))
            }
        };
        let built = Built {
            depends_on_other_nodes: node.leaving
                || !node.expected.is_empty()
                || self.extras.is_some_and(|it| !it.nominated.is_empty()),
            node,
            record: record.cloned(),
            claim: self.pair.claim.map(|claim| claim.object.clone()),
            csi_node: self.csi_node.cloned(),
            extras: self.extras.cloned().map(Box::new),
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
        match record.nominated_node().map(|name| nodes.get(name)) {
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
                None => record.deleted().is_none(),
            }
    };
    for update in updates.iter_mut().filter(|update| !update.is_leaving()) {
        let by_name = update.pair.node.and_then(|node| context.nominated_to_nodes.get(&node.name));
        let nominated = update
            .extras
            .iter()
            .flat_map(|it| &it.nominated)
            .chain(by_name.into_iter().flatten())
            .filter_map(|uid| pods.get(uid));
        let new = nominated.filter(needs_node).filter(|record| assigned.insert(&record.pod.uid));
        update.expected.extend(new.map(|record| record.pod.clone()));
    }
    stranded
}
