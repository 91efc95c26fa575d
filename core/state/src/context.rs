//! The inputs of a snapshot that no Kubernetes object holds.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;

use joiner_crds::NodeClassRef;
use joiner_model::{Catalog, Choice, Pause, Resources, Text, Timestamp};

/// Entries for objects that are gone are ignored.
#[derive(Clone, Debug, Default)]
pub struct Context {
    /// A pool whose class is missing here is unusable. Reuse a catalogue's `Arc` until it changes: caches key on it.
    pub classes: HashMap<NodeClassRef, Class>,
    /// By claim name.
    pub claims: BTreeMap<Text, ClaimExtras>,
    /// By node name: the uids of the pods nominated to a node that has no NodeClaim.
    pub expected_on_nodes: BTreeMap<Text, Vec<Text>>,
    /// By pod uid. Expired ones are ignored.
    pub back_offs: BTreeMap<Text, BackOff>,
    /// The uids of pods that seem to fit a running node, but that their scheduler does not bind. They get a new node.
    pub not_bound: HashSet<Text>,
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
    pub expected: Vec<Text>,
    /// The offering expected until launch. If `None`, the cheapest that meets the NodeClaim is assumed.
    pub choice: Option<Choice>,
    /// What counts against pool limits until launch. If `None`, it is worked out from the requirements.
    pub largest_capacity: Option<Resources>,
    pub nominated_until: Option<Timestamp>,
    /// The consolidation cooldown. If `None`, it is read from the NodeClaim's annotation.
    pub pause: Option<Pause>,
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
