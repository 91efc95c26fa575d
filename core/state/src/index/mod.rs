//! The index: its fields, and the look-ups that need no snapshot.

mod apply;
mod manifests;
mod remembered;
mod snapshot;
mod workloads;

use std::collections::BTreeMap;
use std::sync::Arc;

use joiner_crds::{NodeClaim, NodeClassRef, NodePool, NodeRemoval};
use joiner_model::{Commitments, Daemon, Owner, PlannerCache, Resources, Text, Timestamp};
use rustc_hash::{FxHashMap, FxHashSet};

use self::apply::{Tombstones, Unseen};
use crate::catalog::{Catalogs, Observations, OverlayEntry};
use crate::devices::DeviceIndex;
use crate::gang::Gangs;
use crate::intern::Shared;
use crate::node::NodeCache;
use crate::node_pair::NodePairs;
use crate::pod::Pods;
use crate::pool::PoolEntry;
use crate::request::Requests;
use crate::store::Store;
use crate::wire::{self, VolumeClaim};
use crate::workload::{BufferEntry, Expansion, Pdbs, Rollouts, Strategies};
use crate::{
    CommitmentRecord, Kind, NodeRecord, Note, ObjectKey, PodRecord, ProvisioningRequest, QuotaRecord, Settings,
};

/// A cluster's objects, reduced to the fields that decisions need.
#[derive(Debug, Default)]
pub struct Index {
    settings: Settings,
    shared: Shared,

    pods: Pods,
    pairs: NodePairs,
    pools: BTreeMap<Text, PoolEntry>,
    /// Pools of other providers.
    foreign: BTreeMap<ObjectKey, NodeClassRef>,
    overlays: BTreeMap<Text, OverlayEntry>,
    commitments: BTreeMap<Text, CommitmentRecord>,
    quotas: BTreeMap<Text, QuotaRecord>,
    removals: BTreeMap<Text, Arc<NodeRemoval>>,
    buffers: BTreeMap<ObjectKey, BufferEntry>,
    requests: Requests,
    store: Store,
    /// Pods from manifests, which wait for admission defaults. Their LimitRanges and classes may come later in the
    /// input.
    unadmitted: BTreeMap<ObjectKey, Box<wire::Pod>>,
    /// The edited workloads, each with its version before the edit if that is known.
    edits: BTreeMap<ObjectKey, Option<Box<wire::Workload>>>,
    expansion: Expansion,

    /// For each kind that is being listed again, the objects that the list has not shown yet.
    unseen: FxHashMap<Kind, FxHashMap<ObjectKey, Unseen>>,
    tombstones: Tombstones,
    /// The kinds that have changed since the last snapshot. For a pool, only its template and annotations count.
    changed: FxHashSet<Kind>,

    catalogs: Catalogs,
    observed: Observations,
    devices: DeviceIndex,
    nodes: NodeCache,
    rollouts: Rollouts,
    strategies: Strategies,
    gangs: Gangs,
    daemons: Vec<Arc<Daemon>>,
    pdbs: Pdbs,
    defaulted_requests: Arc<BTreeMap<Owner, Resources>>,
    daemon_notes: Vec<Note>,
    planner_cache: PlannerCache,
}

impl Index {
    pub fn new(settings: Settings) -> Self {
        Self { settings, ..Self::default() }
    }

    pub fn settings(&self) -> &Settings {
        &self.settings
    }

    /// The parts of its shape that come from other objects are as of the pod's last event, or the last snapshot.
    pub fn pod(&self, uid: &str) -> Option<&Arc<PodRecord>> {
        self.pods.get(uid)
    }

    pub fn pod_named(&self, namespace: &str, name: &str) -> Option<&Arc<PodRecord>> {
        self.pods.named(namespace, name)
    }

    pub fn pods(&self) -> impl Iterator<Item = &Arc<PodRecord>> {
        self.pods.all()
    }

    /// Those with `pending` set.
    pub fn pending_pods(&self) -> impl Iterator<Item = &Arc<PodRecord>> {
        self.pods.waiting().filter(|record| record.pending)
    }

    /// Includes finished pods.
    pub fn pods_on(&self, node: &str) -> impl Iterator<Item = &Arc<PodRecord>> + use<'_> {
        self.pods.on(node)
    }

    /// The youngest unfinished pod of a DaemonSet.
    pub fn newest_pod_of(&self, daemon_set: &Owner) -> Option<&Arc<PodRecord>> {
        self.pods.newest_of(daemon_set)
    }

    /// The PersistentVolume that a PersistentVolumeClaim is bound to.
    pub fn volume_of(&self, namespace: &str, claim: &str) -> Option<&Text> {
        let key = ObjectKey::new(Kind::PersistentVolumeClaim, namespace, claim);
        self.store.get::<VolumeClaim>(&key)?.spec.volume_name.as_ref()
    }

    pub fn node(&self, name: &str) -> Option<&Arc<NodeRecord>> {
        self.pairs.nodes.get(name)
    }

    pub fn nodes(&self) -> impl Iterator<Item = &Arc<NodeRecord>> {
        self.pairs.nodes.values()
    }

    pub fn nodes_with_provider_id(&self, id: &str) -> impl Iterator<Item = &Arc<NodeRecord>> + use<'_> {
        self.pairs.nodes_with(id)
    }

    /// Only claims whose class is ours are kept. One that has launched lacks its `spec.requirements`.
    pub fn claim(&self, name: &str) -> Option<&Arc<NodeClaim>> {
        self.pairs.claims.get(name).map(|claim| &claim.object)
    }

    pub fn claims(&self) -> impl Iterator<Item = &Arc<NodeClaim>> {
        self.pairs.claims.values().map(|claim| &claim.object)
    }

    /// Only pools whose class is ours are kept.
    pub fn pool(&self, name: &str) -> Option<&Arc<NodePool>> {
        self.pools.get(name).map(|pool| &pool.object)
    }

    pub fn pools(&self) -> impl Iterator<Item = &Arc<NodePool>> {
        self.pools.values().map(|pool| &pool.object)
    }

    /// By name.
    pub fn commitments(&self) -> &BTreeMap<Text, CommitmentRecord> {
        &self.commitments
    }

    /// By name.
    pub fn quotas(&self) -> &BTreeMap<Text, QuotaRecord> {
        &self.quotas
    }

    /// By name. Those from a watch lack their pods.
    pub fn removals(&self) -> &BTreeMap<Text, Arc<NodeRemoval>> {
        &self.removals
    }

    pub fn commitments_in_force(&self, now: Timestamp) -> Commitments {
        Commitments::new(self.commitments.values().filter_map(|it| it.terms.clone().ok()), now)
    }

    /// Includes those of provisioning classes that we do not serve.
    pub fn requests(&self) -> &BTreeMap<ObjectKey, Arc<ProvisioningRequest>> {
        &self.requests.objects
    }

    /// What is wrong with a pool's spec or annotations, or has no effect.
    pub fn pool_remarks(&self, name: &str) -> &[crate::Remark] {
        self.pools.get(name).map_or(&[], |pool| &pool.remarks)
    }

    /// A DRA driver that the claim's pods need, and that has yet to publish a complete pool on its node.
    pub fn awaited_driver<'a>(&self, claim: &'a NodeClaim, node: &NodeRecord) -> Option<&'a str> {
        let drivers = crate::convert::annotation(&claim.metadata, joiner_model::keys::REQUESTED_DRIVERS)?;
        self.devices.awaited(&self.store, node, drivers).filter(|_| !self.settings.ignore_dra_requests)
    }

    /// Matched by provider ID. Of several Nodes with one ID, only one gets the NodeClaim.
    pub fn claim_of(&self, node: &NodeRecord) -> Option<&Arc<NodeClaim>> {
        self.pairs.claim_of(node).map(|claim| &claim.object)
    }

    pub fn node_of(&self, claim: &NodeClaim) -> Option<&Arc<NodeRecord>> {
        self.pairs.node_of(claim)
    }
}
