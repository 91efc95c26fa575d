//! The inputs of a snapshot that no Kubernetes object holds: the catalogues, and what the leader remembers.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use joiner_crds::NodeClassRef;
use joiner_model::{Catalog, Choice, Cooldown, MoveHistory, Owner, Pod, Price, Resources, Text, Timestamp};

/// Entries for objects that are gone are ignored.
#[derive(Clone, Debug, Default)]
pub struct Context {
    /// A pool whose class is missing here is unusable. Reuse a catalogue's `Arc` until it changes: caches key on it.
    pub classes: BTreeMap<NodeClassRef, Class>,
    /// By claim name.
    pub claims: BTreeMap<Text, ClaimExtras>,
    /// By node name: the uids of the pods nominated to a node that has no NodeClaim.
    pub nominated_to_nodes: BTreeMap<Text, Vec<Text>>,
    /// By pod uid. Expired ones are ignored.
    pub back_offs: BTreeMap<Text, BackOff>,
    /// The uids of pods that seem to fit a running node, but that their scheduler does not bind. They get a new node.
    pub not_bound: BTreeSet<Text>,
    /// By node name: as [`ClaimExtras::evicted`], for nodes that have no NodeClaim.
    pub evicted_for_nodes: BTreeMap<Text, Vec<Arc<Pod>>>,
    /// By pool: why it launches nothing for now, as a phrase that follows "pool NAME".
    pub unusable_pools: BTreeMap<Text, Text>,
    /// By the gang's uid.
    pub gangs: BTreeMap<Text, GangExtras>,
    /// By the direct owner of pods.
    pub move_histories: BTreeMap<Owner, MoveHistory>,
    /// As in [`joiner_model::Snapshot::trend`].
    pub trend: f64,
    pub recent_trend: f64,
}

impl Context {
    pub fn claim(&mut self, name: &str) -> &mut ClaimExtras {
        self.claims.entry(name.into()).or_default()
    }
}

#[derive(Clone, Debug, Default)]
pub struct GangExtras {
    /// The claims that were launched for it, until its pods have bound there.
    pub claims: BTreeSet<Text>,
    /// For each of its pod sets, depth first: how many of the pods have room on each claim, or node with no claim.
    pub booking: Vec<BTreeMap<Text, u32>>,
    /// When its back-off ends.
    pub not_before: Timestamp,
}

#[derive(Clone, Debug, Default)]
pub struct Class {
    /// The provider's catalogue, with known shortages marked unavailable.
    pub catalog: Arc<Catalog>,
    /// Why its pools launch nothing, as a phrase that follows "pool NAME".
    pub unusable: Option<Text>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct ClaimExtras {
    /// The uids of the pods nominated to it. Each counts while it is unbound, or bound to a leaving node.
    pub nominated: Vec<Text>,
    /// Nominated pods that have been evicted. Their room stays taken until their successors appear.
    pub evicted: Vec<Arc<Pod>>,
    /// The offering expected until launch. If `None`, the cheapest that meets the NodeClaim is assumed.
    pub choice: Option<Choice>,
    /// What counts against pool limits until launch. If `None`, it is worked out from the requirements.
    pub largest_capacity: Option<Resources>,
    pub highest_price: Option<Price>,
    pub nominated_until: Option<Timestamp>,
    /// The consolidation cooldown. If `None`, it is read from the NodeClaim's annotation.
    pub cooldown: Option<Cooldown>,
    /// A move has committed to deleting it.
    pub leaving: bool,
    /// When a pod last came or went. The NodeClaim's status may lag behind this.
    pub last_pod_event: Option<Timestamp>,
}

/// No node is launched for a pod before `until`, because it did not bind to `node`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct BackOff {
    pub node: Text,
    pub until: Timestamp,
}
