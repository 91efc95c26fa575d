//! Each pool's catalogue: its class's, corrected by overlays, by observed capacity, and by the reservation slots that
//! NodeClaims have taken. The planner indexes a catalogue once per `Arc`, so pools with equal corrections share one,
//! and it is replaced only when they change.

mod observed;
mod overlay;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use joiner_crds::NodeClassRef;
use joiner_model::{Catalog, InstanceType, Labels, Offering, Requirements, Text, keys};
use rustc_hash::{FxHashMap, FxHashSet};

pub(crate) use observed::Observations;
pub(crate) use overlay::OverlayEntry;

use self::overlay::Patch;
use crate::node_pair::ClaimEntry;
use crate::pool::PoolEntry;
use crate::spot::Risks;
use crate::{Context, Gates};

#[derive(Debug, Default)]
pub(crate) struct Catalogs {
    by_class: FxHashMap<NodeClassRef, Arc<ClassCatalog>>,
    /// By pool.
    patches: BTreeMap<Text, Arc<Patch>>,
    by_pool: BTreeMap<Text, Arc<Catalog>>,
    corrected: Vec<(Arc<ClassCatalog>, Corrections, Arc<Catalog>)>,
    /// For pools whose class is unknown.
    empty: Arc<Catalog>,
}

/// A class's catalogue as the provider has it, with indexes.
#[derive(Debug)]
pub(crate) struct ClassCatalog {
    pub(crate) catalog: Arc<Catalog>,
    positions: FxHashMap<Text, usize>,
    /// The labels that the provider sets.
    keys: FxHashSet<Text>,
    zones: FxHashSet<Text>,
    /// Each reserved offering, as the index of its type and its index within that.
    reserved: Vec<(usize, usize)>,
}

#[derive(Debug, Default, PartialEq)]
struct Corrections {
    without_reservations: bool,
    patch: Arc<Patch>,
    /// The observed upper limit of each resource, by the type's index.
    ceilings: BTreeMap<usize, BTreeMap<Text, i64>>,
    volume_limits: BTreeMap<usize, BTreeMap<Text, u32>>,
    /// The slots left, by reservation, where that is fewer than the catalogue says.
    slots: BTreeMap<Text, u32>,
    risks: Risks,
}

impl ClassCatalog {
    fn new(catalog: Arc<Catalog>) -> Self {
        let keys = catalog.provided_keys().into_iter().cloned().collect();
        let (mut zones, mut reserved) = (FxHashSet::default(), Vec::new());
        for (at, instance_type) in catalog.types.iter().enumerate() {
            for (index, offering) in instance_type.offerings.iter().enumerate() {
                zones.extend(offering.zone().cloned());
                reserved.extend(offering.reservation.as_ref().map(|_| (at, index)));
            }
        }
        let positions = catalog.types.iter().enumerate().map(|(at, it)| (it.name.clone(), at)).collect();
        Self { catalog, positions, keys, zones, reserved }
    }

    pub(crate) fn instance_type(&self, name: &str) -> Option<&InstanceType> {
        self.catalog.types.get(*self.positions.get(name)?)
    }

    /// Whether it lists the zone of a node with these labels.
    pub(crate) fn covers(&self, labels: &Labels) -> bool {
        labels.get(keys::ZONE).is_none_or(|zone| self.zones.contains(zone))
    }

    /// Whether the provider could launch the offering for a NodeClaim. Labels that it does not set are ignored.
    pub(crate) fn admits(
        &self,
        requirements: &Requirements,
        instance_type: &InstanceType,
        offering: &Offering,
    ) -> bool {
        requirements.iter().all(|(key, requirement)| {
            let label = instance_type.label(offering, self.catalog.canonical(key));
            requirement.matches(label.map(|value| &**value)) || !self.keys.contains(key)
        })
    }

    fn reservations(&self) -> impl Iterator<Item = (&InstanceType, &Offering, &joiner_model::Reservation)> {
        self.reserved.iter().filter_map(|&(at, index)| {
            let instance_type = self.catalog.types.get(at)?;
            let offering = instance_type.offerings.get(index)?;
            Some((instance_type, offering, offering.reservation.as_ref()?))
        })
    }
}

impl Catalogs {
    pub(crate) fn base(&self, class: &NodeClassRef) -> Option<&Arc<ClassCatalog>> {
        self.by_class.get(class)
    }

    pub(crate) fn of_pool(&self, pool: &str) -> &Arc<Catalog> {
        self.by_pool.get(pool).unwrap_or(&self.empty)
    }

    /// Every class's, in an order that does not depend on hashing.
    pub(crate) fn bases(&self) -> impl Iterator<Item = &ClassCatalog> {
        let mut classes: Vec<_> = self.by_class.iter().collect();
        classes.sort_by_key(|(class, _)| (&class.group, &class.kind, &class.name));
        classes.into_iter().map(|(_, base)| &**base)
    }

    /// Stores the caller's catalogues, and returns whether any has changed.
    pub(crate) fn set_classes(&mut self, context: &Context) -> bool {
        let old = std::mem::take(&mut self.by_class);
        let mut changed = old.len() != context.classes.len();
        for (name, class) in &context.classes {
            let is_its = |base: &&Arc<ClassCatalog>| Arc::ptr_eq(&base.catalog, &class.catalog);
            let kept = old.get(name).filter(is_its);
            changed |= kept.is_none();
            let base = kept.or_else(|| old.values().chain(self.by_class.values()).find(is_its)).cloned();
            self.by_class
                .insert(name.clone(), base.unwrap_or_else(|| Arc::new(ClassCatalog::new(class.catalog.clone()))));
        }
        changed
    }

    pub(crate) fn apply_overlays(
        &mut self,
        overlays: &mut BTreeMap<Text, OverlayEntry>,
        pools: &BTreeMap<Text, PoolEntry>,
    ) {
        let pools = pools.values().filter_map(|pool| Some((&pool.own, &*self.by_class.get(pool.class())?.catalog)));
        self.patches = overlay::evaluate(overlays, &pools.collect::<Vec<_>>());
    }

    /// Brings each pool's catalogue up to date, and returns whether any has changed.
    pub(crate) fn correct<'a>(
        &mut self,
        pools: &BTreeMap<Text, PoolEntry>,
        unlaunched: impl Iterator<Item = &'a ClaimEntry>,
        observed: &Observations,
        risks: &Risks,
        gates: Gates,
    ) -> bool {
        let slots = self.slots_left(unlaunched);
        let mut old = std::mem::take(&mut self.corrected);
        let before = std::mem::take(&mut self.by_pool);
        for (name, pool) in pools {
            let Some(base) = self.by_class.get(pool.class()) else { continue };
            let patch = self.patches.get(name).cloned().unwrap_or_default();
            let fewer = |(_, _, own): (_, _, &joiner_model::Reservation)| {
                Some((own.id.clone(), *slots.get(&own.id).filter(|left| **left < own.remaining)?))
            };
            let corrections = Corrections {
                without_reservations: !gates.reserved_capacity && !base.reserved.is_empty(),
                ceilings: observed.ceilings(pool.class(), base, &patch),
                volume_limits: observed.volume_limits(base),
                slots: base.reservations().filter_map(fewer).collect(),
                risks: risks.clone(),
                patch,
            };
            let is_it = |corrected: &(Arc<ClassCatalog>, Corrections, _)| {
                Arc::ptr_eq(&corrected.0, base) && corrected.1 == corrections
            };
            self.corrected.extend(old.extract_if(.., |corrected| is_it(corrected)));
            let catalog = self
                .corrected
                .iter()
                .find(|corrected| is_it(corrected))
                .map(|corrected| corrected.2.clone())
                .unwrap_or_else(|| {
                    let catalog = corrections.apply(&base.catalog);
                    self.corrected.push((base.clone(), corrections, catalog.clone()));
                    catalog
                });
            self.by_pool.insert(name.clone(), catalog);
        }
        let addresses = |pools: &BTreeMap<Text, Arc<Catalog>>| pools.values().map(Arc::as_ptr).collect::<Vec<_>>();
        addresses(&before) != addresses(&self.by_pool)
    }

    /// Classes share reservations, so the lowest count wins. An unlaunched NodeClaim takes a slot in each that it
    /// allows.
    fn slots_left<'a>(&self, unlaunched: impl Iterator<Item = &'a ClaimEntry>) -> BTreeMap<Text, u32> {
        let mut slots = BTreeMap::new();
        for (_, _, reservation) in self.by_class.values().flat_map(|base| base.reservations()) {
            let left = slots.entry(reservation.id.clone()).or_insert(u32::MAX);
            *left = reservation.remaining.min(*left);
        }
        if slots.is_empty() {
            return slots;
        }
        for claim in unlaunched {
            let Some(base) = self.by_class.get(claim.class()) else { continue };
            let allowed =
                base.reservations().filter(|(it, offering, _)| base.admits(&claim.requirements, it, offering));
            for id in allowed.map(|(_, _, reservation)| &reservation.id).collect::<BTreeSet<_>>() {
                slots.entry(id.clone()).and_modify(|left| *left = left.saturating_sub(1));
            }
        }
        slots
    }
}

impl Corrections {
    fn apply(&self, base: &Arc<Catalog>) -> Arc<Catalog> {
        if *self == Self::default() {
            return base.clone();
        }
        let mut catalog = Catalog::clone(base);
        for (at, instance_type) in catalog.types.iter_mut().enumerate() {
            self.patch.apply(at, instance_type);
            for (resource, most) in self.ceilings.get(&at).into_iter().flatten() {
                instance_type.allocatable.set(resource.clone(), instance_type.allocatable.get(resource).min(*most));
            }
            instance_type.volume_limits.extend(self.volume_limits.get(&at).cloned().unwrap_or_default());
            instance_type.offerings.retain(|offering| !self.without_reservations || offering.reservation.is_none());
            let risks = self.risks.get(&instance_type.name);
            for offering in &mut instance_type.offerings {
                let is_spot = offering.capacity_type().is_some_and(|it| &**it == keys::SPOT);
                offering.risk = risks.filter(|_| is_spot).and_then(|it| it.get(offering.zone()?)).copied().unwrap_or(0);
                if let Some(reservation) = &mut offering.reservation
                    && let Some(&left) = self.slots.get(&reservation.id)
                {
                    reservation.remaining = left;
                    offering.available &= left > 0;
                }
            }
        }
        Arc::new(catalog)
    }
}
