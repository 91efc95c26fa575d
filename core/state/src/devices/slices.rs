//! Devices as their drivers publish them, or as a template says that they will.

use std::collections::{BTreeMap, BTreeSet};

use joiner_model::{Attribute, DeviceTemplate, Taint, Text};
use rustc_hash::FxHashSet;

use super::cel::Traits;
use crate::store::Store;
use crate::wire::{self, ResourceClaim, ResourceSlice, SliceSpec};
use crate::{Kind, selectors};

/// A device before any selector has been tried on it.
#[derive(Clone, Debug, Default)]
pub(super) struct Found {
    pub(super) traits: Traits,
    /// Attributes that constraints may compare, but that no selector may count on.
    pub(super) identifiers: BTreeMap<Text, Attribute>,
    pub(super) taints: Vec<Taint>,
    pub(super) taken: bool,
    pub(super) unsimulated: Option<&'static str>,
}

/// The slices of the complete pools, by node and driver. Only a pool's newest generation counts, and devices that
/// belong to no one node are left out.
pub(super) fn published(store: &Store) -> BTreeMap<&Text, BTreeMap<&Text, Vec<&SliceSpec>>> {
    let mut pools: BTreeMap<_, Vec<&SliceSpec>> = BTreeMap::new();
    for (_, ResourceSlice { spec, .. }) in store.all(Kind::ResourceSlice) {
        pools.entry((&spec.driver, &spec.pool.name)).or_default().push(spec);
    }
    let mut nodes: BTreeMap<_, BTreeMap<_, Vec<_>>> = BTreeMap::new();
    for mut slices in pools.into_values() {
        let newest = slices.iter().map(|slice| slice.pool.generation).max();
        slices.retain(|slice| Some(slice.pool.generation) == newest);
        for slice in slices.iter().filter(|it| slices.len() >= it.pool.resource_slice_count && !it.node_name.is_empty()) {
            nodes.entry(&slice.node_name).or_default().entry(&slice.driver).or_default().push(*slice);
        }
    }
    nodes
}

/// The pods that each allocated device serves, by driver, pool and name.
pub(super) struct Allocations<'a>(BTreeMap<[&'a Text; 3], Vec<&'a str>>);

impl<'a> Allocations<'a> {
    pub(super) fn new(store: &'a Store) -> Self {
        let mut users = BTreeMap::new();
        for (_, ResourceClaim { metadata, status, .. }) in store.all(Kind::ResourceClaim) {
            let owners = metadata.owner_references.iter().map(|owner| owner.uid.as_str());
            let pods: Vec<_> = status.reserved_for.iter().map(|consumer| &*consumer.uid).chain(owners).collect();
            for result in status.allocation.iter().flat_map(|it| &it.devices.results).filter(|it| !it.admin_access) {
                users.entry([&result.driver, &result.pool, &result.device]).or_insert_with(Vec::new).extend(&pods);
            }
        }
        Self(users)
    }

    /// The devices of some slices. The pods that they serve are added to `holders`.
    pub(super) fn devices(&self, slices: &[&'a SliceSpec], holders: &mut BTreeSet<Text>) -> Vec<Found> {
        let mut seen = FxHashSet::default();
        let mut devices = Vec::new();
        for (slice, device) in slices.iter().flat_map(|slice| slice.devices.iter().map(move |it| (slice, it))) {
            let id = [&slice.driver, &slice.pool.name, &device.name];
            if seen.insert(id) {
                let users = self.0.get(&id);
                holders.extend(users.into_iter().flatten().map(|&uid| Text::from(uid)));
                devices.push(Found { taken: users.is_some(), ..Found::published(&slice.driver, device) });
            }
        }
        devices
    }
}

fn qualified(driver: &str, name: &Text) -> Text {
    if name.contains('/') { name.clone() } else { format!("{driver}/{name}").into() }
}

impl Found {
    fn published(driver: &Text, device: &wire::Device) -> Self {
        let attributes = device.attributes.iter().filter_map(|(name, it)| Some((qualified(driver, name), it.value()?)));
        let capacity = device.capacity.iter().map(|(name, it)| (qualified(driver, name), it.value.0.to_string().into()));
        let taint = |it: &wire::DeviceTaint| Some(Taint::new(&it.key, &it.value, selectors::effect(&it.effect)?));
        Self {
            traits: Traits {
                driver: driver.clone(),
                attributes: attributes.collect(),
                capacity: capacity.collect(),
                allows_multiple_allocations: device.allow_multiple_allocations,
            },
            taints: device.taints.iter().filter_map(taint).collect(),
            unsimulated: (device.allow_multiple_allocations.then_some("allowMultipleAllocations"))
                .or((!device.consumes_counters.is_empty()).then_some("consumesCounters")),
            ..Self::default()
        }
    }

    pub(super) fn templated(template: &DeviceTemplate) -> impl Iterator<Item = Self> + use<> {
        let driver = &template.driver;
        let traits = Traits {
            driver: driver.clone(),
            attributes: template.attributes.iter().map(|(name, it)| (qualified(driver, name), it.clone())).collect(),
            capacity: template.capacity.iter().map(|(name, it)| (qualified(driver, name), it.clone())).collect(),
            allows_multiple_allocations: false,
        };
        std::iter::repeat_n(Self { traits, ..Self::default() }, template.count as usize)
    }

    /// Its twin on a new node, which has other serial numbers and addresses, and none of its troubles.
    pub(super) fn sibling(driver: &Text, device: &wire::Device) -> Self {
        let is_own = |name: &str| {
            let name = name.rsplit('/').next().unwrap_or_default().to_ascii_lowercase();
            ["uid", "serial", "ipv4", "ipv6"].iter().any(|word| name.contains(word))
                || matches!(name.as_str(), "id" | "ip" | "mac" | "macaddress")
        };
        let mut found = Self { taints: Vec::new(), ..Self::published(driver, device) };
        found.identifiers = found.traits.attributes.extract_if(.., |name, _| is_own(name)).collect();
        found
    }
}
