//! The instances that a pool or a claim could turn into.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use joiner_model::{
    Daemon, Effect, InstanceType, Inventory, Labels, NewClaim, Offering, OnDemandUse, Pod, Pool, Price, Requirement,
    Reservation, Resources, Shape, Snapshot, Taint, Text, keys,
};

/// One instance that a cloud could launch.
#[derive(Clone, Debug, Default)]
pub struct Instance {
    /// All that it would carry once initialised, bar its hostname; and [`keys::STARTING`].
    pub labels: Labels,
    pub taints: Vec<Taint>,
    pub allocatable: Resources,
    pub capacity: Resources,
    pub volume_limits: BTreeMap<Text, u32>,
    pub price: Price,
    pub(crate) on_demand: Option<OnDemandUse>,
    /// The DaemonSets that would put a pod on it.
    pub daemons: Vec<Arc<Daemon>>,
    pub(crate) inventory: Arc<Inventory>,
    pub(crate) reservation: Option<Reservation>,
    pub(crate) price_overlaid: bool,
    pub(crate) capacity_overlaid: bool,
}

impl Instance {
    fn new(snapshot: &Snapshot, pool: &Pool, own: &Labels, instance_type: &InstanceType, offering: &Offering) -> Self {
        let mut labels = own.clone();
        labels.extend(instance_type.labels.iter().chain(&*offering.labels).map(|(k, v)| (k.clone(), v.clone())));
        for (alias, key) in &pool.catalog.aliases {
            if let Some(value) = labels.get(key).cloned() {
                labels.insert(alias.clone(), value);
            }
        }
        mark_starting(&mut labels);
        let inventory = snapshot.devices.as_ref().and_then(|it| it.of_type(&pool.name, &instance_type.name));
        Self {
            daemons: daemons_on(snapshot, &labels, &pool.taints),
            labels,
            taints: pool.taints.clone(),
            allocatable: instance_type.allocatable.clone(),
            capacity: instance_type.capacity.clone(),
            volume_limits: instance_type.volume_limits.clone(),
            price: offering.price,
            on_demand: OnDemandUse::of(instance_type, offering),
            inventory: inventory.cloned().unwrap_or_default(),
            reservation: offering.reservation.clone(),
            price_overlaid: offering.overlaid,
            capacity_overlaid: instance_type.overlaid,
        }
    }

    pub(crate) fn label(&self, key: &str) -> Option<&str> {
        self.labels.get(key).map(|value| &**value)
    }

    pub(crate) fn carries(&self, labels: &Labels) -> bool {
        labels.iter().all(|(key, value)| self.labels.get(key) == Some(value))
    }

    pub(crate) fn daemon_overhead(&self) -> Resources {
        total(self.daemons.iter().map(|daemon| &daemon.shape.requests))
    }

    pub(crate) fn describe(&self) -> String {
        [keys::INSTANCE_TYPE, keys::ZONE, keys::CAPACITY_TYPE].map(|key| self.label(key).unwrap_or("-")).join("/")
    }
}

pub(crate) fn total<'a>(parts: impl IntoIterator<Item = &'a Resources>) -> Resources {
    let mut sum = Resources::default();
    parts.into_iter().for_each(|part| sum.add(part));
    sum
}

/// Gives a starting node the labels that it will have, and [`keys::STARTING`].
pub(crate) fn mark_starting(labels: &mut Labels) {
    labels.extend([keys::REGISTERED, keys::INITIALIZED, keys::STARTING].map(|key| (key.into(), "true".into())));
}

/// The first taint that keeps a pod of this shape away.
pub(crate) fn blocking_taint<'a>(shape: &Shape, taints: &'a [Taint]) -> Option<&'a Taint> {
    taints.iter().find(|taint| taint.effect != Effect::PreferNoSchedule && !taint.is_tolerated_by(&shape.tolerations))
}

pub(crate) fn daemons_on(snapshot: &Snapshot, labels: &Labels, taints: &[Taint]) -> Vec<Arc<Daemon>> {
    let runs = |daemon: &&Arc<Daemon>| {
        blocking_taint(&daemon.shape, taints).is_none()
            && daemon.shape.nodes.terms().iter().any(|term| term.matches(labels))
    };
    snapshot.daemons.iter().filter(runs).cloned().collect()
}

fn on_sale(instance_type: &InstanceType) -> impl Iterator<Item = (&InstanceType, &Offering)> {
    let has_slot = |offering: &Offering| offering.reservation.as_ref().is_none_or(|r| r.remaining > 0);
    instance_type.offerings.iter().filter(move |o| o.available && has_slot(o)).map(move |o| (instance_type, o))
}

/// Every available instance that the claim's requirements admit, cheapest first.
pub fn options(snapshot: &Snapshot, claim: &NewClaim) -> Vec<Instance> {
    let Some(pool) = snapshot.pool(&claim.pool) else { return Vec::new() };
    let listed = claim.requirements.get(keys::INSTANCE_TYPE);
    let types = pool.catalog.types.iter().filter(|t| listed.is_none_or(|listed| listed.matches(Some(&t.name))));
    let mut instances: Vec<_> = types
        .flat_map(on_sale)
        .map(|(instance_type, offering)| Instance::new(snapshot, pool, &claim.labels, instance_type, offering))
        .filter(|instance| claim.requirements.matches(&instance.labels))
        .collect();
    instances.sort_by_key(|instance| instance.price);
    instances
}

/// The instances that a claim's pods must suit. A static pool's claim is launched whatever the pods need, and like any
/// claim on its way it is taken to become its expected choice.
pub(crate) fn possible(snapshot: &Snapshot, claim: &NewClaim) -> Vec<Instance> {
    let mut instances = options(snapshot, claim);
    if snapshot.pool(&claim.pool).is_some_and(|pool| pool.replicas.is_some()) {
        instances.retain(|instance| instance.carries(&claim.expected.labels));
    }
    instances
}

/// Every available instance that the pool's template admits. The pod suggests values for open-ended custom labels.
pub(crate) fn offers(snapshot: &Snapshot, pool: &Pool, pod: &Pod) -> Vec<Instance> {
    let mut instances = Vec::new();
    for own in own_labels(pool, &pod.shape) {
        let all = pool.catalog.types.iter().flat_map(on_sale).map(|(t, o)| Instance::new(snapshot, pool, &own, t, o));
        instances.extend(all.filter(|instance| instance.carries(&own) && pool.requirements.matches(&instance.labels)));
    }
    instances
}

/// The ways in which a claim of the pool can be labelled.
fn own_labels(pool: &Pool, shape: &Shape) -> Vec<Labels> {
    let mut template = pool.labels.clone();
    template.insert(keys::NODE_POOL.into(), pool.name.clone());
    let mut ways = vec![template.clone()];
    for (key, requirement) in pool.requirements.iter() {
        if template.contains_key(key) || is_provided(pool, key) {
            continue;
        }
        let values = custom_values(key, requirement, shape);
        if !values.is_empty() {
            let with =
                |way: &Labels, value: &Text| way.clone().into_iter().chain([(key.clone(), value.clone())]).collect();
            ways = ways.iter().flat_map(|way| values.iter().map(|value| with(way, value))).collect();
        }
    }
    ways
}

pub(crate) fn is_provided(pool: &Pool, key: &str) -> bool {
    let on_type =
        |t: &InstanceType| t.labels.contains_key(key) || t.offerings.iter().any(|o| o.labels.contains_key(key));
    pool.catalog.keys.contains(key) || pool.catalog.aliases.contains_key(key) || pool.catalog.types.iter().any(on_type)
}

fn custom_values(key: &str, allowed: &Requirement, shape: &Shape) -> BTreeSet<Text> {
    if let Some(values) = allowed.listed() {
        return values.iter().cloned().collect();
    }
    let wanted = shape.nodes.terms().iter().filter_map(|term| term.get(key));
    let mut values = BTreeSet::from(["1".into()]);
    for requirement in wanted.chain([allowed]) {
        let (low, high) = requirement.bounds();
        values.extend(low.into_iter().chain(high).map(|bound| Text::from(bound.to_string())));
        values.extend(requirement.listed().into_iter().flatten().cloned());
    }
    values.retain(|value| allowed.matches(Some(value)));
    values
}

pub(crate) fn distinct_values<'a>(instances: impl IntoIterator<Item = &'a Instance>, key: &str) -> u32 {
    instances.into_iter().filter_map(|instance| instance.label(key)).collect::<BTreeSet<_>>().len() as u32
}

/// Whether one claim could become either instance: it fixes each custom label.
pub(crate) fn same_custom_labels(pool: &Pool, a: &Instance, b: &Instance) -> bool {
    pool.requirements.iter().all(|(key, _)| a.label(key) == b.label(key) || is_provided(pool, key))
}
