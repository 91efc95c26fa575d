//! A catalogue's offerings in order of price, with their labels by column.

use std::cell::RefCell;
use std::sync::{Arc, PoisonError};

use fixedbitset::FixedBitSet;
use joiner_model::{
    Catalog, Choice, Commitments, InstanceType, Labels, Offering, OnDemandUse, Price, Rates, Requirement, Resources,
    Text, keys,
};
use rustc_hash::FxHashMap;

use super::axes::{Axes, Vector};
use super::catalog_index::{CatalogIndex, Column, Entry};
use super::templates::Template;

/// For each label.
const MAX_KEPT_MATCHES: usize = 256;

pub(crate) struct Offer<'s> {
    pub(crate) instance_type: &'s InstanceType,
    pub(crate) offering: &'s Offering,
    pub(crate) type_index: usize,
    /// A position in [`Offers::label_sets`].
    pub(crate) label_set: usize,
    /// What the search takes it to cost.
    pub(crate) price: Price,
    pub(crate) rates: Option<Arc<Rates>>,
    /// An offering that a commitment covers is offered once more, to be paid for from that commitment.
    pub(crate) commitment: Option<usize>,
}

/// Capacity that is paid for already, and limited.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Prepaid<'s> {
    Reservation(&'s str),
    Commitment(usize),
}

impl<'s> Offer<'s> {
    pub(crate) fn prepaid(&self) -> Option<Prepaid<'s>> {
        let reservation = self.offering.reservation.as_ref().map(|it| Prepaid::Reservation(&it.id));
        reservation.or(self.commitment.map(Prepaid::Commitment))
    }

    pub(crate) fn is_spot(&self) -> bool {
        self.offering.capacity_type().is_some_and(|it| &**it == keys::SPOT)
    }

    pub(crate) fn cpus(&self) -> i64 {
        self.instance_type.capacity.get(keys::CPU)
    }

    /// Its commitment, and what it draws from that.
    pub(crate) fn draws(&self) -> Option<(usize, Price)> {
        Some((self.commitment?, self.rates.as_ref()?.drawn[self.commitment?]?))
    }
}

pub(crate) struct Offers<'s> {
    pub(crate) catalog: &'s Catalog,
    /// Cheapest first, so the first bit of any set is the offer that the cloud would pick.
    pub(crate) all: Vec<Offer<'s>>,
    pub(crate) available: FixedBitSet,
    /// See [`Catalog::is_specialized`].
    pub(crate) specialized: FixedBitSet,
    pub(crate) label_sets: Vec<Arc<Labels>>,
    /// By type.
    pub(crate) allocatable: Arc<[Vector]>,
    index: Arc<CatalogIndex>,
    /// By overhead, then by type.
    holds: RefCell<FxHashMap<Resources, Vec<Option<bool>>>>,
}

impl<'s> Offers<'s> {
    pub(crate) fn new(catalog: &'s Arc<Catalog>, commitments: &Commitments, axes: &Axes) -> Self {
        let index = CatalogIndex::of(catalog, commitments);
        let offer = |entry: &Entry| {
            let Entry { type_index, offering_index, label_set, price, rates, commitment } = entry.clone();
            let instance_type = &catalog.types[type_index];
            let offering = &instance_type.offerings[offering_index];
            Offer { instance_type, offering, type_index, label_set, price, rates, commitment }
        };
        Self {
            catalog,
            all: index.entries.iter().map(offer).collect(),
            available: index.available.clone(),
            specialized: index.specialized.clone(),
            label_sets: index.label_sets.clone(),
            allocatable: index.allocatable(catalog, axes),
            index,
            holds: RefCell::default(),
        }
    }

    pub(super) fn prepaid(&self) -> impl Iterator<Item = &Offer<'s>> {
        self.index.prepaid.iter().map(|&offer| &self.all[offer])
    }

    pub(crate) fn has_risks(&self) -> bool {
        self.index.has_risks
    }

    /// `None` for a label that is not the provider's to set.
    pub(crate) fn column(&self, key: &str) -> Option<Arc<Column>> {
        self.index.column(self.catalog, self.catalog.canonical(key))
    }

    /// What a node of a template would be if it were bought through `offer`.
    pub(crate) fn choice(&self, offer: usize, template: &Template, daemon_overhead: Resources) -> Choice {
        let Offer { instance_type, offering, .. } = &self.all[offer];
        let mut labels = template.labels.clone();
        labels.extend(
            instance_type.labels.iter().chain(&*offering.labels).map(|(key, value)| (key.clone(), value.clone())),
        );
        for (alias, key) in &self.catalog.aliases {
            labels.extend(labels.get(key).cloned().map(|value| (alias.clone(), value)));
        }
        let (price, allocatable) = (offering.price, instance_type.allocatable.clone());
        let on_demand = OnDemandUse::of(instance_type, offering);
        Choice { instance_type: instance_type.name.clone(), labels, price, on_demand, allocatable, daemon_overhead }
    }

    /// Keeps the offers whose types have room for the daemons.
    pub(super) fn retain_holding(&self, overhead: &Resources, offers: &mut Vec<usize>) {
        let (types, mut known) = (&self.catalog.types, self.holds.borrow_mut());
        let holds = known.entry(overhead.clone()).or_insert_with(|| vec![None; types.len()]);
        let mut has_room = |at: usize| *holds[at].get_or_insert_with(|| overhead.fits_in(&types[at].allocatable));
        offers.retain(|&offer| has_room(self.all[offer].type_index));
    }

    pub(crate) fn everything(&self) -> FixedBitSet {
        let mut offers = FixedBitSet::with_capacity(self.all.len());
        offers.insert_range(..);
        offers
    }
}

impl Column {
    pub(crate) fn value(&self, offer: usize) -> Option<&Text> {
        self.values.get(self.of_offer[offer] as usize)
    }

    pub(crate) fn matching(&self, requirement: &Requirement) -> Arc<FixedBitSet> {
        let mut known = self.matches.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(offers) = known.get(requirement) {
            return offers.clone();
        } else if known.len() == MAX_KEPT_MATCHES {
            known.clear();
        }
        let values = self.values.iter().map(|value| Some(&**value)).chain([None]);
        let meets: Vec<bool> = values.map(|value| requirement.matches(value)).collect();
        let mut offers = FixedBitSet::with_capacity(self.of_offer.len());
        offers.extend((0..self.of_offer.len()).filter(|&offer| meets[self.of_offer[offer] as usize]));
        known.entry(requirement.clone()).or_insert(Arc::new(offers)).clone()
    }
}
