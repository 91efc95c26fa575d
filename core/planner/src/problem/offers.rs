//! A catalogue's offerings in order of price, with their labels by column.

use std::cell::RefCell;
use std::rc::Rc;
use std::sync::Arc;

use fixedbitset::FixedBitSet;
use joiner_model::{
    Catalog, Choice, Commitments, InstanceType, Labels, Offering, OnDemandUse, Price, Rates, Requirement, Resources,
    Text, keys,
};
use rustc_hash::FxHashMap;

use super::axes::{Axes, Vector};
use super::templates::Template;
use crate::ids::FxIndexSet;

#[derive(Clone)]
pub(crate) struct Offer<'s> {
    pub(crate) instance_type: &'s InstanceType,
    pub(crate) offering: &'s Offering,
    pub(crate) type_index: usize,
    /// A position in [`Offers::label_sets`].
    pub(crate) label_set: usize,
    /// What the search takes it to cost.
    pub(crate) price: Price,
    pub(crate) rates: Option<Rc<Rates>>,
    /// An offering that a commitment covers is offered once more, to be paid for from that commitment.
    pub(crate) commitment: Option<usize>,
}

/// Capacity that is paid for already, and limited.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Prepaid<'s> {
    Reservation(&'s str),
    Commitment(usize),
}

/// The share of its rate that a committed offer costs in the search. That is less than any spot price, but enough that
/// the commitment is not wasted on half-empty nodes.
const COMMITTED_PRICE: f64 = 0.1;

impl<'s> Offer<'s> {
    pub(crate) fn prepaid(&self) -> Option<Prepaid<'s>> {
        let reservation = self.offering.reservation.as_ref().map(|it| Prepaid::Reservation(&it.id));
        reservation.or(self.commitment.map(Prepaid::Commitment))
    }

    /// Its commitment, and what it draws from that.
    pub(crate) fn draws(&self) -> Option<(usize, Price)> {
        Some((self.commitment?, self.rates.as_ref()?.drawn[self.commitment?]?))
    }
}

/// One label's value on every offer.
pub(crate) struct Column<'s> {
    pub(crate) values: Vec<&'s Text>,
    /// A position in `values`, or its length where the label is absent.
    pub(crate) of_offer: Vec<u32>,
}

pub(crate) struct Offers<'s> {
    pub(crate) catalog: &'s Catalog,
    /// Cheapest first, so the first bit of any set is the offer that the cloud would pick.
    pub(crate) all: Vec<Offer<'s>>,
    pub(crate) available: FixedBitSet,
    /// See [`Catalog::is_specialized`].
    pub(crate) specialized: FixedBitSet,
    pub(crate) label_sets: Vec<&'s Labels>,
    /// By type.
    pub(crate) allocatable: Vec<Vector>,
    columns: RefCell<FxHashMap<Text, Option<Rc<Column<'s>>>>>,
}

impl<'s> Offers<'s> {
    pub(crate) fn new(catalog: &'s Catalog, commitments: &Commitments, axes: &Axes) -> Self {
        let mut label_sets = FxIndexSet::<&Labels>::default();
        let mut by_address = FxHashMap::default();
        let mut all = Vec::new();
        for (type_index, instance_type) in catalog.types.iter().enumerate() {
            for offering in &instance_type.offerings {
                let intern = || label_sets.insert_full(&offering.labels).0;
                let label_set = *by_address.entry(Arc::as_ptr(&offering.labels)).or_insert_with(intern);
                let instance = (!commitments.is_empty()).then(|| OnDemandUse::of(instance_type, offering)).flatten();
                let (price, rates) = (offering.price, instance.and_then(|it| commitments.rates(&it)).map(Rc::new));
                let offer = Offer { instance_type, offering, type_index, label_set, price, rates, commitment: None };
                for (at, rate) in offer.rates.iter().flat_map(|rates| rates.drawn.iter().enumerate()) {
                    let price = rate.map(|rate| offering.extras + rate.scaled(COMMITTED_PRICE));
                    all.extend(price.map(|price| Offer { price, commitment: Some(at), ..offer.clone() }));
                }
                all.push(offer);
            }
        }
        let type_rank = ranks(catalog.types.iter().map(|instance_type| &instance_type.name));
        let label_set_rank = ranks(label_sets.iter());
        let tier: Vec<u8> = label_sets.iter().map(|labels| purchase_order(labels)).collect();
        all.sort_by_cached_key(|o| (o.price, tier[o.label_set], type_rank[o.type_index], label_set_rank[o.label_set]));

        let mut available = FixedBitSet::with_capacity(all.len());
        available.extend((0..all.len()).filter(|&offer| all[offer].offering.available));
        let mut specialized = FixedBitSet::with_capacity(all.len());
        specialized
            .extend((0..all.len()).filter(|&at| catalog.is_specialized(all[at].instance_type, all[at].offering)));
        let allocatable = catalog.types.iter().map(|t| axes.room(&t.allocatable, &t.volume_limits)).collect();
        Self {
            catalog,
            all,
            available,
            specialized,
            label_sets: label_sets.into_iter().collect(),
            allocatable,
            columns: RefCell::default(),
        }
    }

    /// `None` for a label that is not the provider's to set.
    pub(crate) fn column(&self, key: &str) -> Option<Rc<Column<'s>>> {
        let key = self.catalog.canonical(key);
        if let Some(known) = self.columns.borrow().get(key) {
            return known.clone();
        }
        let mut values = FxIndexSet::default();
        let mut number = |labels: &'s Labels| labels.get(key).map(|value| values.insert_full(value).0 as u32);
        let of_type: Vec<_> = self.catalog.types.iter().map(|instance_type| number(&instance_type.labels)).collect();
        let of_label_set: Vec<_> = self.label_sets.iter().map(|labels| number(labels)).collect();
        let column = (!values.is_empty() || self.catalog.keys.contains(key)).then(|| {
            let absent = values.len() as u32;
            let of_offer =
                self.all.iter().map(|o| of_label_set[o.label_set].or(of_type[o.type_index]).unwrap_or(absent));
            Rc::new(Column { of_offer: of_offer.collect(), values: values.into_iter().collect() })
        });
        self.columns.borrow_mut().insert(key.into(), column.clone());
        column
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

    pub(crate) fn everything(&self) -> FixedBitSet {
        let mut offers = FixedBitSet::with_capacity(self.all.len());
        offers.insert_range(..);
        offers
    }
}

impl<'s> Column<'s> {
    pub(crate) fn value(&self, offer: usize) -> Option<&'s Text> {
        self.values.get(self.of_offer[offer] as usize).copied()
    }

    pub(crate) fn matching(&self, requirement: &Requirement) -> FixedBitSet {
        let values = self.values.iter().map(|value| Some(&***value)).chain([None]);
        let meets: Vec<bool> = values.map(|value| requirement.matches(value)).collect();
        let mut offers = FixedBitSet::with_capacity(self.of_offer.len());
        offers.extend((0..self.of_offer.len()).filter(|&offer| meets[self.of_offer[offer] as usize]));
        offers
    }
}

/// At one price, a cloud takes reserved capacity first and on-demand last.
fn purchase_order(labels: &Labels) -> u8 {
    match labels.get(keys::CAPACITY_TYPE).map(|value| &**value) {
        Some(keys::RESERVED) => 0,
        Some(keys::SPOT) => 1,
        _ => 2,
    }
}

fn ranks<T: Ord>(items: impl Iterator<Item = T>) -> Vec<usize> {
    let mut sorted: Vec<(T, usize)> = items.zip(0..).collect();
    sorted.sort_unstable();
    let mut ranks = vec![0; sorted.len()];
    sorted.iter().enumerate().for_each(|(rank, (_, at))| ranks[*at] = rank);
    ranks
}
