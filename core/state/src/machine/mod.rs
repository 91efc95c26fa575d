//! Nodes and claims, joined by provider ID. A name is no identity: a new instance may get that of a dead one.

mod cache;
mod local_volumes;
mod view;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use joiner_crds::{Conditioned, NodeClaim, NodeClassRef, condition};
use joiner_model::{Labels, Requirements, Resources, SignedDuration, Stage, Taint, Text, Timestamp, keys};
use k8s_openapi::api::core::v1;
use rustc_hash::FxHashMap;

pub(crate) use cache::NodeCache;
pub(crate) use local_volumes::local_volumes;
pub(crate) use view::World;

use crate::convert::{self, after};
use crate::drift::provider_id;
use crate::intern::Shared;
use crate::pod::withdraw;
use crate::wire::{self, rounded};
use crate::{NodeRecord, selectors};

/// How long after a node has joined its device plugins and storage drivers may still be starting.
const SETTLING: SignedDuration = SignedDuration::from_mins(10);

#[derive(Debug, Default)]
pub(crate) struct Machines {
    pub(crate) nodes: BTreeMap<Text, Arc<NodeRecord>>,
    pub(crate) claims: BTreeMap<Text, ClaimEntry>,
    /// Names, by provider ID.
    nodes_by_id: FxHashMap<Text, BTreeSet<Text>>,
    claims_by_id: FxHashMap<Text, BTreeSet<Text>>,
}

/// A claim of ours, with its fields parsed. A field that cannot be parsed is empty.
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
}

/// A Node, a claim, or both.
#[derive(Clone, Copy)]
pub(crate) struct Machine<'a> {
    pub(crate) node: Option<&'a Arc<NodeRecord>>,
    pub(crate) claim: Option<&'a ClaimEntry>,
}

impl ClaimEntry {
    pub(crate) fn new(name: Text, mut object: NodeClaim, shared: &mut Shared) -> Self {
        object.metadata.managed_fields = None;
        // Only the launch reads them, and they name hundreds of instance types.
        if provider_id(&object).is_some() && object.is_true(condition::LAUNCHED) {
            object.spec.requirements = Vec::new();
        }
        let amounts = |list| convert::amounts("", list).unwrap_or_default().into();
        let status = object.status.as_ref();
        let open = if provider_id(&object).is_some() { Ok(Vec::new()) } else { object.all_requirements() };
        Self {
            name,
            labels: shared.texts_of(&convert::labels(object.metadata.labels.iter().flatten())),
            requirements: selectors::requirements(&open.unwrap_or_default()).unwrap_or_default(),
            requests: amounts(object.spec.requests()),
            capacity: amounts(status.and_then(|status| status.capacity.as_ref())),
            allocatable: amounts(status.and_then(|status| status.allocatable.as_ref())),
            // A copy has none of the spare capacity that decoding leaves in lists.
            object: Arc::new(object.clone()),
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
    fn since(&self, type_: &str) -> Option<Timestamp> {
        self.object.condition(type_).filter(|_| self.object.is_true(type_)).map(|it| it.last_transition_time.0)
    }
}

impl Machine<'_> {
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

    /// Its Node was there once, and so will not come.
    pub(crate) fn has_lost_its_node(self) -> bool {
        self.node.is_none() && self.claim.is_some_and(|claim| claim.object.is_true(condition::REGISTERED))
    }

    fn registered(self) -> Option<Timestamp> {
        self.claim?.since(condition::REGISTERED).or(self.node?.created)
    }

    /// From when something that a managed node lacks will not come any more.
    pub(crate) fn settles_at(self) -> Option<Timestamp> {
        self.registered().map(|registered| after(registered, SETTLING))
    }
}

impl Machines {
    pub(crate) fn set_node(&mut self, name: &Text, node: Option<Arc<NodeRecord>>) -> Option<Arc<NodeRecord>> {
        let old = self.nodes.remove(name);
        let id = |node: &Option<Arc<NodeRecord>>| node.as_ref()?.provider_id.clone();
        rejoin(&mut self.nodes_by_id, name, id(&old), id(&node));
        self.nodes.extend(node.map(|node| (name.clone(), node)));
        old
    }

    pub(crate) fn set_claim(&mut self, name: &Text, claim: Option<ClaimEntry>) -> Option<Arc<NodeClaim>> {
        let old = self.claims.remove(name);
        let id = |claim: &Option<ClaimEntry>| provider_id(&claim.as_ref()?.object).map(Text::from);
        rejoin(&mut self.claims_by_id, name, id(&old), id(&claim));
        self.claims.extend(claim.map(|claim| (name.clone(), claim)));
        old.map(|old| old.object)
    }

    pub(crate) fn nodes_with(&self, id: &str) -> impl Iterator<Item = &Arc<NodeRecord>> + use<'_> {
        self.nodes_by_id.get(id).into_iter().flatten().filter_map(|name| self.nodes.get(name))
    }

    /// The one claim and the one node of a provider ID. Among several nodes, the claim's own choice counts.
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

    pub(crate) fn all(&self) -> impl Iterator<Item = Machine<'_>> {
        let managed =
            self.claims.values().map(|claim| Machine { node: self.node_of(&claim.object), claim: Some(claim) });
        let unmanaged = self.nodes.values().filter(|node| self.claim_of(node).is_none());
        managed.chain(unmanaged.map(|node| Machine { node: Some(node), claim: None }))
    }
}

fn rejoin(names: &mut FxHashMap<Text, BTreeSet<Text>>, name: &Text, old_id: Option<Text>, new_id: Option<Text>) {
    if let Some(id) = old_id {
        withdraw(names, &id, name);
    }
    if let Some(id) = new_id {
        names.entry(id).or_default().insert(name.clone());
    }
}

impl NodeRecord {
    pub(crate) fn new(name: &Text, wire::Node { metadata, spec, status }: wire::Node, shared: &mut Shared) -> Self {
        Self {
            name: shared.texts.share(name.clone()),
            uid: metadata.uid.into(),
            resource_version: metadata.resource_version.into(),
            created: metadata.creation_timestamp,
            deleted: metadata.deletion_timestamp,
            labels: shared.texts_of(&metadata.labels),
            annotations: shared.texts_of(&metadata.annotations),
            finalizers: metadata.finalizers,
            owners: metadata.owner_references.into_iter().map(Into::into).collect(),
            provider_id: (!spec.provider_id.is_empty()).then(|| spec.provider_id.into()),
            taints: spec.taints,
            cordoned: spec.unschedulable,
            conditions: status.conditions,
            capacity: rounded(&status.capacity),
            allocatable: rounded(&status.allocatable),
            features: status.declared_features,
        }
    }

    /// The taints that will remain once it has started: not ours, not the claim's startup taints, and none that lifts
    /// by itself.
    pub fn lasting_taints(&self, claim: &NodeClaim) -> Vec<Taint> {
        let mut taints = convert::taints(&self.taints);
        view::drop_startup_taints(&mut taints, claim);
        taints
            .retain(|taint| !keys::STEERING_TAINTS.contains(&&*taint.key) && &*taint.key != keys::UNSCHEDULABLE_TAINT);
        taints
    }

    /// A taint that Kubernetes or a cloud puts on a starting node, and lifts unasked.
    pub fn ephemeral_taint(&self) -> Option<&v1::Taint> {
        self.taints.iter().find(|taint| convert::taints([*taint]).iter().any(view::lifts_by_itself))
    }
}
