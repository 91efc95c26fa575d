//! The cluster at one moment.

use std::collections::BTreeSet;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::{Devices, Gang, Labels, Node, Owner, Pod, PodSelector, Pool, Shape, Text};

/// All that the planner knows. The order of its lists has no effect on a plan.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Snapshot {
    pub pools: Vec<Arc<Pool>>,
    pub nodes: Vec<Arc<Node>>,
    /// Unbound pods that ask for capacity, and buffer placeholders. The planner adds the pods of leaving nodes.
    pub pending: Vec<Arc<Pod>>,
    pub daemons: Vec<Arc<Daemon>>,
    pub pdbs: Vec<Arc<Pdb>>,
    /// The direct owners of pods whose workload is in mid-rollout.
    pub rolling_out: BTreeSet<Owner>,
    pub gangs: Vec<Arc<Gang>>,
    /// Set whenever something may ask for a device.
    pub devices: Option<Arc<Devices>>,
}

impl Snapshot {
    pub fn pool(&self, name: &str) -> Option<&Pool> {
        self.pools.iter().find(|pool| &*pool.name == name).map(|pool| &**pool)
    }

    /// Those that are pending, on a node, or expected on one.
    pub fn all_pods(&self) -> impl Iterator<Item = &Arc<Pod>> {
        self.pending.iter().chain(self.nodes.iter().flat_map(|node| node.pods.iter().chain(&node.expected)))
    }
}

/// A DaemonSet, as the pod that it would put on a new node.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Daemon {
    pub namespace: Text,
    pub name: Text,
    pub labels: Arc<Labels>,
    /// Without the affinity that ties each of its pods to one node.
    pub shape: Arc<Shape>,
}

/// A PodDisruptionBudget.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Pdb {
    pub namespace: Text,
    pub name: Text,
    pub pods: PodSelector,
    pub disruptions_allowed: u32,
    /// `maxUnavailable` is 0 or `minAvailable` is 100%.
    pub never_allows: bool,
    /// `unhealthyPodEvictionPolicy: AlwaysAllow`.
    pub allows_unready: bool,
}
