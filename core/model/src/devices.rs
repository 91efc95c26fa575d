//! The devices that nodes have, or would have. Selectors have been evaluated already: only their verdicts are here.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::{Pod, Taint, Text};

/// Nodes and types that are not listed have an empty [`Inventory`].
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Devices {
    pub nodes: BTreeMap<Text, Arc<Inventory>>,
    /// By pool, then by instance type.
    pub types: BTreeMap<Text, BTreeMap<Text, Arc<Inventory>>>,
    /// By node, the uids of the pods whose devices are marked as taken there. Its other pods have yet to get theirs.
    pub holders: BTreeMap<Text, BTreeSet<Text>>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Inventory {
    /// In the order in which kube-scheduler tries them.
    pub devices: Vec<Device>,
    /// The extended resources that these devices serve in place of a device plugin, each with its class's selectors.
    pub mapped: BTreeMap<Text, Vec<Text>>,
    /// The memory of each NVIDIA GPU.
    pub gpu_mebibytes: Option<u32>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Device {
    pub driver: Text,
    /// Whether it passes each selector. One that fails with an error is not listed.
    pub verdicts: BTreeMap<Text, bool>,
    /// Those that some constraint names, each with its domain.
    pub attributes: BTreeMap<Text, Attribute>,
    pub taints: Vec<Taint>,
    pub taken: bool,
    /// A field of it that makes it more than one whole, independent device.
    pub unsimulated: Option<Text>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Attribute {
    Bool(bool),
    Int(i64),
    String(Text),
    Version(Text),
}

/// Equal devices that a driver would publish on a node of some type. A name without a domain has the driver's.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct DeviceTemplate {
    pub driver: Text,
    pub count: u32,
    pub attributes: BTreeMap<Text, Attribute>,
    /// Quantities.
    pub capacity: BTreeMap<Text, Text>,
}

impl Devices {
    pub fn of_type(&self, pool: &str, instance_type: &str) -> Option<&Arc<Inventory>> {
        self.types.get(pool)?.get(instance_type)
    }

    pub fn is_held(&self, node: &str, pod: &Pod) -> bool {
        self.holders.get(node).is_some_and(|holders| holders.contains(&pod.uid))
    }
}

impl Pod {
    /// The names of the GPUs that KAI Scheduler has given it a share of, or that it reserves for such pods.
    pub fn gpu_groups(&self) -> impl Iterator<Item = &Text> {
        let is_group = |key: &str| key.split('/').next() == Some(crate::keys::GPU_GROUP);
        self.labels.iter().filter(move |(key, _)| is_group(key)).map(|(_, group)| group)
    }
}
