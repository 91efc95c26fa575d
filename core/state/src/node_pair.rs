//! Nodes and NodeClaims, paired by provider ID. Names will not do: a new instance may reuse that of a dead one.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use joiner_crds::{Conditioned, NodeClaim, NodeClassRef, condition};
use joiner_model::{Labels, Requirements, Resources, SignedDuration, SortedSet, Stage, Text, Timestamp, after, keys};
use rustc_hash::FxHashMap;

use crate::changed::Changed;
use crate::convert;
use crate::drift::provider_id;
use crate::intern::Shared;
use crate::{NodeRecord, selectors};

/// How long after registration a node's device plugins and CSI drivers may still be starting.
const STARTUP_GRACE: SignedDuration = SignedDuration::from_mins(10);

#[derive(Debug, Default)]
pub(crate) struct NodePairs {
    pub(crate) nodes: BTreeMap<Text, Arc<NodeRecord>>,
    pub(crate) claims: BTreeMap<Text, ClaimEntry>,
    /// Names, by provider ID.
    nodes_by_id: FxHashMap<Text, SortedSet<Text>>,
    claims_by_id: FxHashMap<Text, SortedSet<Text>>,
    /// The claims that have had a rebalance recommendation.
    with_rebalance: BTreeSet<Text>,
    /// The claims that wait for their instance.
    unlaunched: BTreeSet<Text>,
    pub(crate) changed: Changed<PairKey>,
}

/// The name of a NodeClaim, or of a Node that has none.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum PairKey {
    Claim(Text),
    Node(Text),
}

/// A NodeClaim of ours, with its fields parsed. A field that cannot be parsed is empty.
#[derive(Debug)]
pub(crate) struct ClaimEntry {
    pub(crate) name: Text,
    pub(crate) object: Arc<NodeClaim>,
    pub(crate) labels: Labels,
    /// Empty once it has launched.
    pub(crate) requirements: Requirements,
    pub(crate) requests: Resources,
    pub(crate) capacity: Resources,
    pub(crate) allocatable: Resources,
    /// When the cloud said that it is likely to be interrupted.
    pub(crate) rebalance: Option<Timestamp>,
}

/// A Node and its NodeClaim. One of them may be missing.
#[derive(Clone, Copy)]
pub(crate) struct NodePair<'a> {
    pub(crate) node: Option<&'a Arc<NodeRecord>>,
    pub(crate) claim: Option<&'a ClaimEntry>,
}

impl ClaimEntry {
    pub(crate) fn new(name: Text, mut object: NodeClaim, shared: &mut Shared) -> Self {
        object.metadata.managed_fields = None;
        // Saves memory: only the launch reads them, and they name hundreds of instance types.
        if provider_id(&object).is_some() && object.is_true(condition::LAUNCHED) {
            object.spec.requirements = Vec::new();
        }
        // Decoding leaves trees and lists half empty.
        object.metadata.labels = object.metadata.labels.map(|labels| labels.into_iter().collect());
        object.metadata.owner_references.iter_mut().for_each(Vec::shrink_to_fit);
        object.metadata.finalizers.iter_mut().for_each(Vec::shrink_to_fit);
        object.status.iter_mut().for_each(|status| status.conditions.shrink_to_fit());
        let lists = object.status.iter_mut().flat_map(|status| [&mut status.capacity, &mut status.allocatable]);
        lists.flatten().for_each(|list| *list = shared.resource_lists.share(list.clone()));
        let labels = shared.labels(&convert::labels(object.metadata.labels.iter().flatten()));
        let mut amounts = |list| shared.resources(convert::amounts("", list).unwrap_or_default().into());
        let status = object.status.as_ref();
        let open = if provider_id(&object).is_some() { Ok(Vec::new()) } else { object.all_requirements() };
        Self {
            name,
            labels,
            requirements: selectors::requirements(&open.unwrap_or_default()).unwrap_or_default(),
            requests: amounts(object.spec.requests()),
            capacity: amounts(status.and_then(|status| status.capacity.as_deref())),
            allocatable: amounts(status.and_then(|status| status.allocatable.as_deref())),
            rebalance: convert::annotation(&object.metadata, keys::REBALANCE).and_then(|at| at.parse().ok()),
            object: Arc::new(object),
        }
    }

    pub(crate) fn class(&self) -> &NodeClassRef {
        &self.object.spec.node_class_ref
    }

    pub(crate) fn pool(&self) -> Option<&Text> {
        self.labels.get(keys::NODE_POOL)
    }

    pub(crate) fn is_launched(&self) -> bool {
        provider_id(&self.object).is_some()
    }

    pub(crate) fn is_deleting(&self) -> bool {
        self.object.metadata.deletion_timestamp.is_some()
    }

    /// Since when a condition has been True.
    pub(crate) fn since(&self, type_: &str) -> Option<Timestamp> {
        self.object.condition(type_).filter(|_| self.object.is_true(type_)).map(|it| it.last_transition_time.0)
    }
}

impl NodePair<'_> {
    pub(crate) fn stage(self) -> Stage {
        let Some(claim) = self.claim else { return Stage::Initialized };
        let reached = |type_, label| {
            self.node.is_some_and(|node| {
                claim.object.is_true(type_) || node.labels.get(label).is_some_and(|it| &**it == "true")
            })
        };
        if reached(condition::INITIALIZED, keys::INITIALIZED) {
            Stage::Initialized
        } else if reached(condition::REGISTERED, keys::REGISTERED) {
            Stage::Registered
        } else if claim.is_launched() {
            Stage::Launched
        } else {
            Stage::Requested
        }
    }

    /// It registered and its Node has been deleted, so no Node will come.
    pub(crate) fn has_lost_its_node(self) -> bool {
        self.node.is_none() && self.claim.is_some_and(|claim| claim.object.is_true(condition::REGISTERED))
    }

    pub(crate) fn registered(self) -> Option<Timestamp> {
        self.claim?.since(condition::REGISTERED).or(self.node?.created)
    }

    /// After this, a resource or CSI driver that a managed node lacks is no longer expected.
    pub(crate) fn startup_deadline(self) -> Option<Timestamp> {
        self.registered().map(|registered| after(registered, STARTUP_GRACE))
    }
}

impl NodePairs {
    pub(crate) fn set_node(&mut self, name: &Text, node: Option<Arc<NodeRecord>>) -> Option<Arc<NodeRecord>> {
        let old = self.nodes.remove(name);
        let id = |node: &Option<Arc<NodeRecord>>| node.as_ref()?.provider_id.clone();
        // A NodeClaim of this name is affected too, since it may use the name only while no Node does.
        self.note_change(name, [id(&old), id(&node)]);
        rejoin(&mut self.nodes_by_id, name, id(&old), id(&node));
        self.nodes.extend(node.map(|node| (name.clone(), node)));
        old
    }

    pub(crate) fn set_claim(&mut self, name: &Text, claim: Option<ClaimEntry>) -> Option<Arc<NodeClaim>> {
        let old = self.claims.remove(name);
        let id = |claim: &Option<ClaimEntry>| provider_id(&claim.as_ref()?.object).map(Text::from);
        self.note_change(name, [id(&old), id(&claim)]);
        rejoin(&mut self.claims_by_id, name, id(&old), id(&claim));
        self.with_rebalance.remove(name);
        self.with_rebalance.extend(claim.as_ref().and_then(|it| it.rebalance).map(|_| name.clone()));
        self.unlaunched.remove(name);
        self.unlaunched.extend(claim.iter().filter(|it| !it.is_launched() && !it.is_deleting()).map(|_| name.clone()));
        self.claims.extend(claim.map(|claim| (name.clone(), claim)));
        old.map(|old| old.object)
    }

    fn note_change(&mut self, name: &Text, ids: [Option<Text>; 2]) {
        let sides = [(PairKey::Claim as fn(_) -> _, &self.claims_by_id), (PairKey::Node, &self.nodes_by_id)];
        for (key, by_id) in sides {
            let joined = ids.iter().flatten().filter_map(|id| by_id.get(id)).flatten();
            joined.chain([name]).for_each(|name| self.changed.insert(&key(name.clone())));
        }
    }

    pub(crate) fn with_rebalance(&self) -> impl Iterator<Item = &ClaimEntry> {
        self.with_rebalance.iter().filter_map(|name| self.claims.get(name))
    }

    pub(crate) fn unlaunched(&self) -> impl Iterator<Item = &ClaimEntry> {
        self.unlaunched.iter().filter_map(|name| self.claims.get(name))
    }

    pub(crate) fn key_of_node(&self, name: &Text) -> PairKey {
        let claim = self.nodes.get(name).and_then(|node| self.claim_of(node));
        claim.map_or_else(|| PairKey::Node(name.clone()), |claim| PairKey::Claim(claim.name.clone()))
    }

    pub(crate) fn get(&self, key: &PairKey) -> Option<NodePair<'_>> {
        match key {
            PairKey::Claim(name) => {
                self.claims.get(name).map(|it| NodePair { node: self.node_of(&it.object), claim: Some(it) })
            }
            PairKey::Node(name) => {
                let unmanaged = self.nodes.get(name).filter(|node| self.claim_of(node).is_none());
                unmanaged.map(|node| NodePair { node: Some(node), claim: None })
            }
        }
    }

    pub(crate) fn keys(&self) -> impl Iterator<Item = PairKey> {
        self.claims.keys().cloned().map(PairKey::Claim).chain(self.nodes.keys().cloned().map(PairKey::Node))
    }

    pub(crate) fn nodes_with(&self, id: &str) -> impl Iterator<Item = &Arc<NodeRecord>> + use<'_> {
        self.nodes_by_id.get(id).into_iter().flatten().filter_map(|name| self.nodes.get(name))
    }

    /// The NodeClaim and Node of a provider ID. Among several Nodes, the one in `status.nodeName` wins.
    fn pair(&self, id: &str) -> Option<(&ClaimEntry, &Arc<NodeRecord>)> {
        let claim = self.claims.get(self.claims_by_id.get(id)?.first()?)?;
        let chosen = claim.object.status.as_ref().and_then(|status| status.node_name.as_deref());
        Some((claim, self.nodes_with(id).min_by_key(|node| Some(&*node.name) != chosen)?))
    }

    pub(crate) fn claim_of(&self, node: &NodeRecord) -> Option<&ClaimEntry> {
        let (claim, joined) = self.pair(node.provider_id.as_ref()?)?;
        (joined.name == node.name).then_some(claim)
    }

    pub(crate) fn node_of(&self, claim: &NodeClaim) -> Option<&Arc<NodeRecord>> {
        let (joined, node) = self.pair(provider_id(claim)?)?;
        (joined.object.metadata.name == claim.metadata.name).then_some(node)
    }

    pub(crate) fn all(&self) -> impl Iterator<Item = NodePair<'_>> {
        let managed =
            self.claims.values().map(|claim| NodePair { node: self.node_of(&claim.object), claim: Some(claim) });
        let unmanaged = self.nodes.values().filter(|node| self.claim_of(node).is_none());
        managed.chain(unmanaged.map(|node| NodePair { node: Some(node), claim: None }))
    }
}

fn rejoin(names: &mut FxHashMap<Text, SortedSet<Text>>, name: &Text, old_id: Option<Text>, new_id: Option<Text>) {
    if let Some(id) = old_id {
        let others = names.entry(id.clone()).or_default();
        others.retain(|other| other != name);
        if others.is_empty() {
            names.remove(&id);
        }
    }
    if let Some(id) = new_id {
        names.entry(id).or_default().insert(name.clone());
    }
}
