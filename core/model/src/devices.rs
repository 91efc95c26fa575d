//! The devices that nodes have, or would have. Selectors have been evaluated already: only their verdicts are here.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::{DeviceRequest, Pod, Taint, Text};

/// Nodes and types that are not listed have an empty [`Inventory`].
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Devices {
    pub nodes: BTreeMap<Text, Arc<Inventory>>,
    /// By pool, then by instance type.
    pub types: BTreeMap<Text, BTreeMap<Text, Arc<Inventory>>>,
    /// By node: the uids of the pods whose devices are already marked as taken. Its other pods still need theirs.
    pub holders: BTreeMap<Text, BTreeSet<Text>>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Inventory {
    /// In the order in which kube-scheduler tries them.
    pub devices: Vec<Device>,
    /// The extended resources that these devices serve in place of a device plugin, each with its class's selectors.
    pub mapped: BTreeMap<Text, Vec<Text>>,
    /// What is left of each amount that allocations use up: a partitioned device's, or a shareable one's capacity.
    pub counters: Vec<i64>,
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
    /// Some claim has it.
    pub taken: bool,
    /// Several requests may have it, while its capacity lasts.
    pub shareable: bool,
    /// By the name as the driver spells it. Only a shareable device lists those that no request names.
    pub capacity: BTreeMap<Text, DeviceCapacity>,
    /// What it takes from the inventory's counters, by position, for as long as anyone has it.
    pub consumes: Vec<(usize, i64)>,
}

/// Amounts are in thousandths.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct DeviceCapacity {
    /// The position of the counter that says what is left, if the device is shareable.
    pub counter: Option<usize>,
    /// What a request takes that names no amount.
    pub default: i64,
    /// A request is rounded up to one of `choices` if there are any, or else to `least` plus some `step`s.
    pub choices: BTreeSet<i64>,
    pub least: i64,
    pub step: i64,
    pub most: i64,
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

impl Device {
    /// What each allocation for the request takes from the counters; `None` if the device lacks the capacity for it.
    pub fn charges(&self, request: &DeviceRequest) -> Option<Vec<(usize, i64)>> {
        let mut charges = Vec::new();
        for (name, capacity) in &self.capacity {
            let amount = request.capacity.get(name).map_or(Some(capacity.default), |asked| capacity.round(*asked))?;
            charges.extend(capacity.counter.map(|counter| (counter, amount)));
        }
        request.capacity.keys().all(|name| self.capacity.contains_key(name)).then_some(charges)
    }

    /// Whether the request has admin access only: it gets the device even if taken, and takes it from nobody. Admin
    /// access does not bypass counters.
    pub fn is_admin_only_for(&self, request: &DeviceRequest) -> bool {
        request.admin_access && !self.shareable && self.consumes.is_empty()
    }
}

impl DeviceCapacity {
    fn round(&self, asked: i64) -> Option<i64> {
        let (above, step) = (asked.saturating_sub(self.least).max(0), self.step.max(1));
        let stepped = self.least.checked_add(above)?.checked_add((step - above % step) % step);
        let rounded = if self.choices.is_empty() { stepped } else { self.choices.range(asked..).next().copied() };
        rounded.filter(|amount| *amount <= self.most)
    }
}

impl Pod {
    /// The names of the GPUs that KAI Scheduler has given it a share of, or that it reserves for such pods.
    pub fn gpu_groups(&self) -> impl Iterator<Item = &Text> {
        let is_group = |key: &str| key.split('/').next() == Some(crate::keys::GPU_GROUP);
        self.labels.iter().filter(move |(key, _)| is_group(key)).map(|(_, group)| group)
    }
}
