//! What is worked out from a catalogue alone. That is most of the cost of a small plan, so it is kept between plans.
//!
//! A catalogue never changes behind its `Arc`, so a kept index is the one that would be built: keeping it never
//! changes a plan.

use std::cmp::Reverse;
use std::sync::{Arc, Mutex, PoisonError, Weak};

use fixedbitset::FixedBitSet;
use joiner_model::{Catalog, Commitments, Labels, OnDemandUse, Price, Rates, Requirement, Text, keys};
use rustc_hash::{FxHashMap, FxHashSet};

use super::axes::{Axes, Vector};
use crate::ids::FxIndexSet;

/// The share of its rate that a committed offer costs in the search. That is less than any spot price, but enough that
/// the commitment is not wasted on half-empty nodes.
const COMMITTED_PRICE: f64 = 0.1;

/// What each step of risk adds to a spot price in the search.
const RISK_SURCHARGE: f64 = 0.1;

/// An index, with what it was built from.
type Cached = (Weak<Catalog>, Commitments, Arc<CatalogIndex>);

static CACHE: Mutex<Vec<Cached>> = Mutex::new(Vec::new());

/// An offer, with positions in place of references.
#[derive(Clone)]
pub(super) struct Entry {
    pub(super) type_index: usize,
    pub(super) offering_index: usize,
    pub(super) label_set: usize,
    pub(super) price: Price,
    pub(super) rates: Option<Arc<Rates>>,
    pub(super) commitment: Option<usize>,
}

/// One label's value on every offer.
pub(crate) struct Column {
    pub(crate) values: Vec<Text>,
    /// A position in `values`, or its length where the label is absent.
    pub(crate) of_offer: Vec<u32>,
    /// The offers that meet each requirement which was asked about lately.
    pub(super) matches: Mutex<FxHashMap<Requirement, Arc<FixedBitSet>>>,
}

pub(super) struct CatalogIndex {
    /// Cheapest first.
    pub(super) entries: Vec<Entry>,
    pub(super) available: FixedBitSet,
    pub(super) specialized: FixedBitSet,
    pub(super) has_risks: bool,
    /// The entries that are reserved or committed.
    pub(super) prepaid: Vec<usize>,
    /// The labels that the provider sets.
    keys: FxHashSet<Text>,
    /// The distinct sets of labels that offerings have.
    pub(super) label_sets: Vec<Arc<Labels>>,
    columns: Mutex<FxHashMap<Text, Arc<Column>>>,
    /// By type, on the axes that were last asked for.
    allocatable: Mutex<(Axes, Arc<[Vector]>)>,
}

impl CatalogIndex {
    pub(super) fn of(catalog: &Arc<Catalog>, commitments: &Commitments) -> Arc<Self> {
        let lock = || CACHE.lock().unwrap_or_else(PoisonError::into_inner);
        let is_its = |known: &Weak<Catalog>| std::ptr::eq(known.as_ptr(), Arc::as_ptr(catalog));
        if let Some((.., index)) = lock().iter().find(|(known, terms, _)| is_its(known) && terms == commitments) {
            return index.clone();
        }
        let (index, mut kept) = (Arc::new(Self::new(catalog, commitments)), lock());
        kept.retain(|(known, ..)| known.strong_count() > 0 && !is_its(known));
        kept.push((Arc::downgrade(catalog), commitments.clone(), index.clone()));
        index
    }

    /// By type.
    pub(super) fn allocatable(&self, catalog: &Catalog, axes: &Axes) -> Arc<[Vector]> {
        let mut kept = self.allocatable.lock().unwrap_or_else(PoisonError::into_inner);
        if kept.0 != *axes || kept.1.is_empty() {
            *kept =
                (axes.clone(), catalog.types.iter().map(|it| axes.room(&it.allocatable, &it.volume_limits)).collect());
        }
        kept.1.clone()
    }

    fn new(catalog: &Catalog, commitments: &Commitments) -> Self {
        let mut label_sets = FxIndexSet::<&Arc<Labels>>::default();
        let mut by_address = FxHashMap::default();
        let mut entries = Vec::new();
        for (type_index, instance_type) in catalog.types.iter().enumerate() {
            for (offering_index, offering) in instance_type.offerings.iter().enumerate() {
                let intern = || label_sets.insert_full(&offering.labels).0;
                let label_set = *by_address.entry(Arc::as_ptr(&offering.labels)).or_insert_with(intern);
                let rates = OnDemandUse::of(instance_type, offering).and_then(|it| commitments.rates(&it));
                let price = offering.price.scaled(1.0 + RISK_SURCHARGE * f64::from(offering.risk));
                let rates = rates.map(Arc::new);
                let entry = Entry { type_index, offering_index, label_set, price, rates, commitment: None };
                for (at, rate) in entry.rates.iter().flat_map(|rates| rates.drawn.iter().enumerate()) {
                    let extras = offering.extras - instance_type.planned_credits(offering);
                    let price = rate.map(|rate| extras + rate.scaled(COMMITTED_PRICE));
                    entries.extend(price.map(|price| Entry { price, commitment: Some(at), ..entry.clone() }));
                }
                entries.push(entry);
            }
        }
        let type_rank = ranks(catalog.types.iter().map(|instance_type| &instance_type.name));
        let label_set_rank = ranks(label_sets.iter());
        let tier: Vec<u8> = label_sets.iter().map(|labels| purchase_order(labels)).collect();
        entries.sort_by_cached_key(|o| {
            let premium = catalog.types[o.type_index].offerings[o.offering_index].spot_premium;
            (o.price, tier[o.label_set], Reverse(premium), type_rank[o.type_index], label_set_rank[o.label_set])
        });

        let (mut available, mut specialized) =
            (FixedBitSet::with_capacity(entries.len()), FixedBitSet::with_capacity(entries.len()));
        let mut prepaid = Vec::new();
        for (at, entry) in entries.iter().enumerate() {
            let instance_type = &catalog.types[entry.type_index];
            let offering = &instance_type.offerings[entry.offering_index];
            prepaid.extend((offering.reservation.is_some() || entry.commitment.is_some()).then_some(at));
            available.set(at, offering.available);
            specialized.set(at, catalog.is_specialized(instance_type, offering));
        }
        let label_sets = label_sets.into_iter().cloned().collect();
        let has_risks = catalog.types.iter().flat_map(|it| &it.offerings).any(|it| it.risk > 0);
        let keys = catalog.provided_keys().into_iter().cloned().collect();
        Self {
            entries,
            available,
            specialized,
            has_risks,
            prepaid,
            keys,
            label_sets,
            columns: Mutex::default(),
            allocatable: Mutex::default(),
        }
    }

    /// `None` for a label that is not the provider's to set.
    pub(super) fn column(&self, catalog: &Catalog, key: &str) -> Option<Arc<Column>> {
        self.keys.get(key)?;
        let mut columns = self.columns.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(known) = columns.get(key) {
            return Some(known.clone());
        }
        let mut values = FxIndexSet::default();
        let mut number = |labels: &Labels| labels.get(key).map(|value| values.insert_full(value.clone()).0 as u32);
        let of_type: Vec<_> = catalog.types.iter().map(|instance_type| number(&instance_type.labels)).collect();
        let of_label_set: Vec<_> = self.label_sets.iter().map(|labels| number(labels)).collect();
        let absent = values.len() as u32;
        let of_offer =
            self.entries.iter().map(|o| of_label_set[o.label_set].or(of_type[o.type_index]).unwrap_or(absent));
        let column = Arc::new(Column {
            of_offer: of_offer.collect(),
            values: values.into_iter().collect(),
            matches: Mutex::default(),
        });
        columns.insert(key.into(), column.clone());
        Some(column)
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
