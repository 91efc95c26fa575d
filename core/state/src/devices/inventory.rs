//! The devices of every node and of every type that a pool could launch, with the verdicts of the selectors in use.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use joiner_model::{
    Device, DeviceNeed, Devices, InstanceType, Inventory, Node, Pool, Quantity, Selector, Stage, Text, keys,
};
use rustc_hash::FxHashMap;

use super::annotation::AnnotatedDevices;
use super::counters::Counters;
use super::slices::{Allocations, DeviceInfo, Published, all_slices, drivers_on, networked, published};
use super::taint_rules::TaintRule;
use crate::Kind;
use crate::cel::{DeviceProperties, Programs};
use crate::intern::{Interner, Shared};
use crate::store::Store;
use crate::wire::DeviceClass;

/// Where NVIDIA's tools state a GPU's memory: a node's label in MiB, and a device's capacity.
const MEMORY_LABEL: &str = "nvidia.com/gpu.memory";
const MEMORY_CAPACITY: &str = "gpu.nvidia.com/memory";

type Verdicts = FxHashMap<DeviceProperties, FxHashMap<Text, Option<bool>>>;

#[derive(Debug, Default)]
pub(crate) struct DeviceIndex {
    /// The selector results that the last snapshot used, so that each is evaluated once for each kind of device.
    verdicts: Verdicts,
    last: Option<Arc<Devices>>,
    /// The devices that belong to no one node, and for each the nodes that can reach it.
    pub(super) networked: Arc<Inventory>,
    pub(super) reach: Vec<Selector>,
}

pub(crate) struct Sources<'a> {
    pub(crate) store: &'a Store,
    /// By pool, except those whose annotation is invalid.
    pub(crate) annotated: BTreeMap<&'a Text, &'a AnnotatedDevices>,
    pub(crate) pools: &'a [Arc<Pool>],
    pub(crate) nodes: &'a [Arc<Node>],
    pub(crate) reads_claims: bool,
}

impl DeviceIndex {
    /// `None`, at no cost, while nothing could ask for a device.
    pub(crate) fn refresh(&mut self, sources: &Sources<'_>, shared: &mut Shared) -> Option<Arc<Devices>> {
        let mappings = if sources.reads_claims { mappings(sources.store) } else { BTreeMap::new() };
        if mappings.is_empty() && shared.device_needs.all().next().is_none() {
            *self = Self::default();
            return None;
        }
        let claims = || shared.device_needs.all().flat_map(|need: &DeviceNeed| &need.claims);
        let asks = || claims().flat_map(|claim| claim.asks_when_freed.iter().chain([&claim.asks]));
        let rules = TaintRule::all(sources.store);
        let requests = || asks().flat_map(|asks| asks.requests.iter().flatten());
        let asked = requests().flat_map(|request| &request.selectors);
        let mut builder = InventoryBuilder {
            selectors: (asked.chain(mappings.values().flatten()))
                .chain(rules.iter().flat_map(|rule| &rule.expressions))
                .cloned()
                .collect(),
            rules: &rules,
            attributes: asks().flat_map(|asks| &asks.constraints).map(|it| it.attribute.clone()).collect(),
            capacities: requests().flat_map(|request| request.capacity.keys()).cloned().collect(),
            mappings,
            programs: &mut shared.programs,
            known: std::mem::take(&mut self.verdicts),
            used: &mut self.verdicts,
            inventories: Interner::default(),
        };
        let allocations = Allocations::new(sources.store);
        let (reach, found): (_, Vec<_>) = networked(sources.store, &allocations).into_iter().unzip();
        (self.reach, self.networked) = (reach, builder.inventory(&found, None, |_| false));
        self.last = Some(Arc::new(sources.devices(&mut builder, &allocations)));
        self.last.clone()
    }

    /// The first of `drivers` that has no complete pool on the node yet.
    pub(crate) fn awaited<'d>(&self, store: &Store, node: &crate::NodeRecord, drivers: &'d str) -> Option<&'d str> {
        let drivers = || drivers.split(',').filter(|driver| !driver.is_empty());
        drivers().next()?;
        let label = |key: &str| node.labels.get(key);
        let expected = || self.last.as_ref()?.of_type(label(keys::NODE_POOL)?, label(keys::INSTANCE_TYPE)?);
        let of =
            |driver: &'d str| expected().into_iter().flat_map(|it| &it.devices).filter(move |it| *it.driver == *driver);
        // A NodeClaim's instance types may have different drivers, and a device plugin may serve the resource instead.
        let is_its = |driver| self.last.is_none() || of(driver).next().is_some();
        let is_replaced = |driver| {
            let mut mapped = expected().into_iter().flat_map(|it| &it.mapped);
            mapped.any(|(name, class)| node.allocatable.get(name) > 0 && of(driver).any(|it| passes(it, class)))
        };
        let present = drivers_on(store, &node.name);
        drivers().find(|&driver| !present.iter().any(|it| ***it == *driver) && is_its(driver) && !is_replaced(driver))
    }
}

pub(super) fn passes(device: &Device, selectors: &[Text]) -> bool {
    selectors.iter().all(|selector| device.verdicts.get(selector) == Some(&true))
}

/// The DeviceClass selectors for each extended resource. If classes share one, the newest wins, then the first by name.
fn mappings(store: &Store) -> BTreeMap<Text, Vec<Text>> {
    let mut classes: Vec<_> = store.all::<DeviceClass>(Kind::DeviceClass).collect();
    classes.sort_by_key(|(key, class)| (class.metadata.creation_timestamp, Reverse(&key.name)));
    let mut mappings = BTreeMap::new();
    for (key, DeviceClass { spec, .. }) in classes {
        let implicit = format!("deviceclass.resource.kubernetes.io/{}", key.name).into();
        for name in spec.extended_resource_name.clone().into_iter().chain([implicit]) {
            mappings.insert(name, spec.selectors.iter().map(|it| it.cel.expression.clone()).collect());
        }
    }
    mappings
}

impl<'a> Sources<'a> {
    fn devices(&self, builder: &mut InventoryBuilder<'_>, allocations: &Allocations<'a>) -> Devices {
        let published = published(all_slices(self.store));
        let mut siblings: BTreeMap<&str, Vec<&Node>> = BTreeMap::new();
        for node in self.nodes.iter().filter(|it| published.contains_key(&it.name) || stated_memory(it).is_some()) {
            siblings.entry(node.label(keys::INSTANCE_TYPE).unwrap_or_default()).or_default().push(node);
        }
        let mut devices = Devices::default();
        let mut templates = BTreeMap::new();
        for (pool, listed) in self.pools.iter().flat_map(|pool| pool.catalog.types.iter().map(move |it| (pool, it))) {
            let mut siblings = siblings.get(&*listed.name).cloned().unwrap_or_default();
            siblings.sort_by_key(|node| {
                (node.pool() != Some(&pool.name), Reverse(node.claim.as_ref().map(|it| it.created)))
            });
            let found = self.template(pool, listed, &siblings, &published);
            let memory = siblings.iter().find_map(|node| stated_memory(node)).or_else(|| memory_of(&found));
            if !found.is_empty() || memory.is_some() {
                let inventory = builder.inventory(&found, memory, |_| true);
                devices.types.entry(pool.name.clone()).or_default().insert(listed.name.clone(), inventory);
                templates.insert((&pool.name, &listed.name), (found, memory));
            }
        }

        for node in self.nodes {
            let drivers = published.get(&node.name);
            let (slices, mut holders) = (drivers.into_iter().flat_map(BTreeMap::values), BTreeSet::new());
            let mut found: Vec<_> = slices.flat_map(|slices| allocations.devices(slices, &mut holders)).collect();
            let template = node.pool().zip(node.labels.get(keys::INSTANCE_TYPE)).and_then(|it| templates.get(&it));
            let is_starting = node.stage < Stage::Initialized;
            let is_due =
                |it: &&DeviceInfo| is_starting && drivers.is_none_or(|all| !all.contains_key(&it.properties.driver));
            found.extend(template.into_iter().flat_map(|(found, _)| found).filter(is_due).cloned());
            let memory = stated_memory(node).or(template.and_then(|(_, memory)| *memory));
            if !found.is_empty() || memory.is_some() {
                // A starting node's allocatable is only assumed, so it does not show that a device plugin serves a
                // resource.
                let inventory =
                    builder.inventory(&found, memory, |name| is_starting || node.allocatable.get(name) == 0);
                devices.nodes.insert(node.name.clone(), inventory);
                devices.holders.insert(node.name.clone(), holders);
            }
        }
        devices
    }

    /// A type's devices. For each driver: the pool's annotation, else the catalogue, else an existing node of the type.
    fn template(
        &self,
        pool: &Pool,
        listed: &InstanceType,
        siblings: &[&Node],
        published: &Published<'_>,
    ) -> Vec<DeviceInfo> {
        // An invalid annotation may have been meant to override the other sources, so assume no devices.
        let Some(operator) = self.annotated.get(&pool.name) else { return Vec::new() };
        let mut by_driver: BTreeMap<&Text, Vec<DeviceInfo>> = BTreeMap::new();
        for (found, count) in operator.0.get(&listed.name).into_iter().flatten() {
            let copies = std::iter::repeat_n(&**found, *count as usize).cloned();
            by_driver.entry(&found.properties.driver).or_default().extend(copies);
        }
        for driver in listed.devices.iter().map(|template| &template.driver) {
            let own =
                || listed.devices.iter().filter(|it| it.driver == *driver).flat_map(DeviceInfo::templated).collect();
            by_driver.entry(driver).or_insert_with(own);
        }
        for (driver, slices) in siblings.iter().filter_map(|node| published.get(&node.name)).flatten() {
            by_driver.entry(driver).or_insert_with(|| DeviceInfo::siblings(slices));
        }
        by_driver.into_values().flatten().collect()
    }
}

fn stated_memory(node: &Node) -> Option<u32> {
    node.label(MEMORY_LABEL)?.parse().ok()
}

fn memory_of(devices: &[DeviceInfo]) -> Option<u32> {
    let quantities =
        devices.iter().filter_map(|it| it.properties.capacity.get(MEMORY_CAPACITY)?.parse::<Quantity>().ok());
    u32::try_from(quantities.min()?.amount_of(keys::MEMORY) >> 20).ok()
}

struct InventoryBuilder<'a> {
    selectors: BTreeSet<Text>,
    rules: &'a [TaintRule<'a>],
    attributes: BTreeSet<Text>,
    capacities: BTreeSet<Text>,
    mappings: BTreeMap<Text, Vec<Text>>,
    programs: &'a mut Programs,
    known: Verdicts,
    used: &'a mut Verdicts,
    inventories: Interner<Arc<Inventory>>,
}

impl InventoryBuilder<'_> {
    fn inventory(
        &mut self,
        found: &[DeviceInfo],
        memory: Option<u32>,
        may_map: impl Fn(&str) -> bool,
    ) -> Arc<Inventory> {
        let mut counters = Counters::default();
        let devices: Vec<_> = found.iter().map(|found| self.device(found, &mut counters)).collect();
        let mut mapped = self.mappings.clone();
        mapped.retain(|name, class| may_map(name) && devices.iter().any(|device| passes(device, class)));
        self.inventories.share(Inventory { devices, mapped, counters: counters.left, gpu_mebibytes: memory })
    }

    fn device<'f>(&mut self, found: &'f DeviceInfo, counters: &mut Counters<'f>) -> Device {
        let DeviceInfo { properties, identifiers, taints, taken, capacity, used, counter_uses, .. } = found;
        if !self.used.contains_key(properties) {
            let known = self.known.remove(properties).unwrap_or_default();
            let verdict = |it: &Text| known.get(it).copied().unwrap_or_else(|| self.programs.test(it, properties));
            let verdicts = self.selectors.iter().cloned().zip(self.selectors.iter().map(verdict)).collect();
            self.used.insert(properties.clone(), verdicts);
        }
        let named = properties.attributes.iter().chain(identifiers).filter(|(name, _)| self.attributes.contains(*name));
        let capacity = capacity.iter().filter(|(name, _)| used.is_some() || self.capacities.contains(*name));
        let used_of = |name: &Text| used.as_ref().map(|used| used.get(name).copied().unwrap_or(0));
        let passes = |expression: &Text| self.used[properties].get(expression) == Some(&Some(true));
        let ruled = self.rules.iter().filter(|rule| rule.selects(found, passes)).map(|rule| &rule.taint);
        Device {
            driver: properties.driver.clone(),
            verdicts: self.used[properties]
                .iter()
                .filter_map(|(it, verdict)| Some((it.clone(), (*verdict)?)))
                .collect(),
            attributes: named.map(|(name, value)| (name.clone(), value.clone())).collect(),
            taints: taints.iter().chain(ruled).cloned().collect(),
            taken: *taken,
            shareable: used.is_some(),
            capacity: capacity.map(|(name, it)| (name.clone(), counters.capacity(it, used_of(name)))).collect(),
            consumes: counter_uses.iter().map(|usage| counters.consumed(usage, *taken)).collect(),
        }
    }
}
