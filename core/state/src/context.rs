//! What only the caller knows.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use joiner_crds::NodeClassRef;
use joiner_model::{Catalog, Choice, Pause, Resources, Text, Timestamp};

/// Entries for objects that are gone are ignored.
#[derive(Clone, Debug, Default)]
pub struct Context {
    /// A pool whose class is ours but is not here is unusable. Keep each `Arc` for as long as its contents hold.
    pub classes: HashMap<NodeClassRef, Class>,
    /// By claim name.
    pub claims: HashMap<Text, ClaimExtras>,
    /// The uids of pods that a plan sent to a node that has no claim, by node name.
    pub expected_on_nodes: HashMap<Text, Vec<Text>>,
    /// By pod uid. They end by themselves.
    pub back_offs: HashMap<Text, BackOff>,
    /// The uids of pods that their scheduler keeps off running nodes where they seem to fit. They need a new one.
    pub not_bound: HashSet<Text>,
}

#[derive(Clone, Debug, Default)]
pub struct Class {
    /// As the provider has it, with known shortages marked unavailable.
    pub catalog: Arc<Catalog>,
    /// Why its pools launch nothing, as a phrase that follows "pool NAME".
    pub unusable: Option<Text>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct ClaimExtras {
    /// The uids of pods that a plan sent here. One counts while it is unbound, or is bound to a leaving node.
    pub expected: Vec<Text>,
    /// Until it launches. When absent, the cheapest offering that meets the claim is assumed.
    pub choice: Option<Choice>,
    /// Until it launches. When absent, it is worked out from the claim's requirements.
    pub largest_capacity: Option<Resources>,
    pub nominated_until: Option<Timestamp>,
    /// When absent, it is read from the claim's annotation.
    pub pause: Option<Pause>,
    /// A move has committed to deleting it.
    pub leaving: bool,
    /// When a pod last came or went, if that may be later than the claim's status says.
    pub last_pod_event: Option<Timestamp>,
}

/// No node is launched for a pod before `until`, because it did not bind to `node`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct BackOff {
    pub node: Text,
    pub until: Timestamp,
}
