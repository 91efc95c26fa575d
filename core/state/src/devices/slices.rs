//! Devices as their drivers publish them, or as a template says that they will.

use std::collections::{BTreeMap, BTreeSet};

use joiner_model::{Attribute, DeviceTemplate, Selector, Taint, Text};
use rustc_hash::FxHashSet;

use super::counters::{CounterUse, counter_uses};
use crate::cel::DeviceProperties;
use crate::store::Store;
use crate::wire::{self, AllocatedDevice, Amount, ResourceClaim, ResourceSlice, SliceSpec};
use crate::{Kind, selectors};

/// A device before any selector has been tried on it.
#[derive(Clone, Debug, Default)]
pub(super) struct DeviceInfo {
    pub(super) properties: DeviceProperties,
    /// As far as they are known: a new node's devices are in a new pool, and a template names none.
    pub(super) pool: Option<Text>,
    pub(super) name: Option<Text>,
    /// Attributes that constraints may compare, but that no selector may count on.
    pub(super) identifiers: BTreeMap<Text, Attribute>,
    pub(super) taints: Vec<Taint>,
    pub(super) taken: bool,
    pub(super) capacity: BTreeMap<Text, wire::DeviceCapacity>,
    /// The capacity that claims have consumed; `None` if the device cannot be shared further.
    pub(super) used: Option<BTreeMap<Text, i64>>,
    pub(super) counter_uses: Vec<CounterUse>,
}

pub(super) type Published<'a> = BTreeMap<&'a Text, BTreeMap<&'a Text, Vec<&'a SliceSpec>>>;

pub(super) fn all_slices(store: &Store) -> impl Iterator<Item = &SliceSpec> {
    store.all::<ResourceSlice>(Kind::ResourceSlice).map(|(_, slice)| &slice.spec)
}

/// The drivers that have a complete pool on a node. It runs for each starting node, so it skips other nodes' pools.
pub(super) fn drivers_on<'a>(store: &'a Store, node: &Text) -> Vec<&'a Text> {
    let pools: Vec<_> = all_slices(store).filter(|it| it.node_name == *node).map(|it| &it.pool.name).collect();
    let mut nodes = published(all_slices(store).filter(|it| pools.contains(&&it.pool.name)));
    nodes.remove(node).unwrap_or_default().into_keys().collect()
}

/// The slices of each complete pool. Only a pool's newest generation counts.
fn complete_pools<'a>(slices: impl Iterator<Item = &'a SliceSpec>) -> impl Iterator<Item = Vec<&'a SliceSpec>> {
    let mut pools: BTreeMap<_, Vec<&SliceSpec>> = BTreeMap::new();
    for spec in slices {
        pools.entry((&spec.driver, &spec.pool.name)).or_default().push(spec);
    }
    pools.into_values().map(|mut slices| {
        let newest = slices.iter().map(|slice| slice.pool.generation).max();
        slices.retain(|slice| Some(slice.pool.generation) == newest);
        let count = slices.len();
        slices.retain(|slice| count >= slice.pool.resource_slice_count);
        slices
    })
}

/// The slices that belong to one node, by node and driver.
pub(super) fn published<'a>(slices: impl Iterator<Item = &'a SliceSpec>) -> Published<'a> {
    let mut nodes: BTreeMap<_, BTreeMap<_, Vec<_>>> = BTreeMap::new();
    for slice in complete_pools(slices).flatten().filter(|slice| !slice.node_name.is_empty()) {
        nodes.entry(&slice.node_name).or_default().entry(&slice.driver).or_default().push(slice);
    }
    nodes
}

/// The devices of the slices that belong to no one node, each with the nodes that can reach it.
pub(super) fn networked<'a>(store: &'a Store, allocations: &Allocations<'a>) -> Vec<(Selector, DeviceInfo)> {
    let reach = |(slice, device): (&SliceSpec, &wire::Device)| match slice
        .node_selector
        .as_ref()
        .or(device.node_selector.as_ref())
    {
        Some(selector) => selectors::node_selector(selector).ok(),
        None if slice.all_nodes || device.all_nodes => Some(Selector::default()),
        None => (!device.node_name.is_empty()).then(|| selectors::node_named(&device.node_name)),
    };
    let mut all = Vec::new();
    for pool in complete_pools(all_slices(store).filter(|slice| slice.node_name.is_empty())) {
        let devices = each_device(&pool).map(reach).zip(allocations.devices(&pool, &mut BTreeSet::new()));
        all.extend(devices.filter_map(|(nodes, found)| Some((nodes?, found))));
    }
    all
}

/// Each allocation of a device, with the pods that it serves, by driver, pool and name.
pub(super) struct Allocations<'a>(BTreeMap<[&'a Text; 3], Vec<(&'a AllocatedDevice, &'a ResourceClaim)>>);

impl<'a> Allocations<'a> {
    pub(super) fn new(store: &'a Store) -> Self {
        let mut all = BTreeMap::<_, Vec<_>>::new();
        for (_, claim) in store.all::<ResourceClaim>(Kind::ResourceClaim) {
            let results = claim.status.allocation.iter().flat_map(|it| &it.devices.results);
            for result in results.filter(|it| !it.admin_access) {
                all.entry([&result.driver, &result.pool, &result.device]).or_default().push((result, claim));
            }
        }
        Self(all)
    }

    /// The devices of one driver's slices. The pods that they serve are added to `holders`.
    pub(super) fn devices(&self, slices: &[&'a SliceSpec], holders: &mut BTreeSet<Text>) -> Vec<DeviceInfo> {
        let with_allocations = |(slice, device): (&'a SliceSpec, &'a wire::Device)| {
            let (counter_uses, pool) = (counter_uses(device, slice, slices), Some(slice.pool.name.clone()));
            let mut found = DeviceInfo { counter_uses, pool, ..DeviceInfo::stated(&slice.driver, device) };
            for (result, claim) in self.0.get(&[&slice.driver, &slice.pool.name, &device.name]).into_iter().flatten() {
                holders.extend(claim.status.reserved_for.iter().map(|consumer| consumer.uid.clone()));
                holders.extend(claim.metadata.owner_references.iter().map(|owner| owner.uid.as_str().into()));
                found.allocate(result);
            }
            found
        };
        each_device(slices).map(with_allocations).collect()
    }
}

fn each_device<'a>(slices: &[&'a SliceSpec]) -> impl Iterator<Item = (&'a SliceSpec, &'a wire::Device)> {
    let mut seen = FxHashSet::default();
    let all = slices.iter().flat_map(|&slice| slice.devices.iter().map(move |device| (slice, device)));
    all.filter(move |&(slice, device)| seen.insert((&slice.pool.name, &device.name)))
}

/// `None` for an effect that does not block allocation.
pub(super) fn taint(it: &wire::DeviceTaint) -> Option<Taint> {
    Some(Taint::new(&it.key, &it.value, selectors::effect(&it.effect)?))
}

fn qualified(driver: &str, name: &Text) -> Text {
    if name.contains('/') { name.clone() } else { format!("{driver}/{name}").into() }
}

impl DeviceInfo {
    pub(super) fn stated(driver: &Text, device: &wire::Device) -> Self {
        let attributes = device.attributes.iter().filter_map(|(name, it)| Some((qualified(driver, name), it.value()?)));
        let capacity =
            device.capacity.iter().map(|(name, it)| (qualified(driver, name), it.value.0.to_string().into()));
        Self {
            properties: DeviceProperties {
                driver: driver.clone(),
                attributes: attributes.collect(),
                capacity: capacity.collect(),
                allows_multiple_allocations: device.allow_multiple_allocations,
            },
            name: Some(device.name.clone()).filter(|name| !name.is_empty()),
            taints: device.taints.iter().filter_map(taint).collect(),
            capacity: device.capacity.clone(),
            used: device.allow_multiple_allocations.then(BTreeMap::new),
            ..Self::default()
        }
    }

    fn allocate(&mut self, result: &AllocatedDevice) {
        self.taken = true;
        self.used.take_if(|_| result.share_id.is_empty());
        let Some(used) = &mut self.used else { return };
        for (name, amount) in &result.consumed_capacity {
            let sum = used.entry(name.clone()).or_default();
            *sum = sum.saturating_add(amount.thousandths());
        }
    }

    pub(super) fn templated(template: &DeviceTemplate) -> impl Iterator<Item = Self> + use<> {
        let capacity = |(name, amount): (&Text, &Text)| {
            Some((name.clone(), wire::DeviceCapacity { value: Amount(amount.parse().ok()?), ..Default::default() }))
        };
        let (driver, capacity) = (&template.driver, template.capacity.iter().filter_map(capacity).collect());
        let mut found = Self::stated(driver, &wire::Device { capacity, ..wire::Device::default() });
        let attributes = template.attributes.iter().map(|(name, it)| (qualified(driver, name), it.clone()));
        found.properties.attributes.extend(attributes);
        std::iter::repeat_n(found, template.count as usize)
    }

    /// The devices to expect on a new node of the same type: the same, but untainted and with unknown IDs and
    /// addresses.
    pub(super) fn siblings(slices: &[&SliceSpec]) -> Vec<Self> {
        let is_own = |name: &str| {
            let name = name.rsplit('/').next().unwrap_or_default().to_ascii_lowercase();
            ["uid", "serial", "ipv4", "ipv6"].iter().any(|word| name.contains(word))
                || matches!(name.as_str(), "id" | "ip" | "mac" | "macaddress")
        };
        let copy = |(slice, device): (&SliceSpec, &wire::Device)| {
            let counter_uses = counter_uses(device, slice, slices);
            let mut found = Self { taints: Vec::new(), counter_uses, ..Self::stated(&slice.driver, device) };
            found.identifiers = found.properties.attributes.extract_if(.., |name, _| is_own(name)).collect();
            found
        };
        each_device(slices).map(copy).collect()
    }
}
