//! Everything that the pools could launch, divided into cells.

use std::cell::OnceCell;
use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::hash::Hash;
use std::ops::Range;
use std::rc::Rc;
use std::sync::Arc;

use fixedbitset::FixedBitSet;
use joiner_model::{Daemon, Pool, Price, Requirements, Resources, Snapshot, Text};
use rustc_hash::FxHashMap;

use super::axes::{self, Axes, Vector};
use super::classes::untolerated;
use super::counters::{Counters, NodeCounts};
use super::hosts;
use super::offers::{Offer, Offers};
use super::quota::{self, Accounts, Charges};
use super::rules::{NodeFilter, NodeFilters, Rule};
use super::templates::{self, Template};
use crate::ids::{CounterId, FxIndexMap};

/// A pool, with its part of the market.
pub(crate) struct PoolEntry<'s> {
    pub(crate) pool: &'s Pool,
    pub(crate) offers: Rc<Offers<'s>>,
    /// The offers, available or not, that meet the pool's requirements.
    pub(crate) allowed: FixedBitSet,
    pub(crate) templates: Range<usize>,
    pub(crate) cells: Range<usize>,
}

/// Available offers of one template that differ only in size and price.
pub(crate) struct Cell {
    pub(crate) template: usize,
    /// Cheapest first.
    pub(crate) offers: Vec<usize>,
    pub(crate) overhead: Resources,
    /// Its offers are bought only for pods that no others hold.
    pub(crate) is_specialized: bool,
    /// The CapacityQuotas that select its nodes.
    pub(crate) quotas: Vec<usize>,
    /// What its daemon pods add to the counters.
    pub(crate) daemons: NodeCounts,
    overhead_need: Vector,
    frontier: OnceCell<Frontier>,
}

/// The offers of a cell that no other beats on price, room and charges at once.
pub(crate) struct Frontier {
    /// Cheapest first.
    pub(crate) sizes: Vec<Size>,
    /// The most room on each axis.
    pub(crate) max_room: Vector,
}

/// One offer of a cell, as a bin.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Size {
    pub(crate) cell: usize,
    pub(crate) offer: usize,
    pub(crate) price: Price,
    /// What is left for pods once the daemons have theirs.
    pub(crate) room: Vector,
    pub(crate) charges: Charges,
}

#[derive(Default)]
pub(crate) struct Market<'s> {
    /// Highest weight first, then by name descending.
    pub(crate) pools: Vec<PoolEntry<'s>>,
    pub(crate) templates: Vec<Template>,
    pub(crate) cells: Vec<Cell>,
    /// The cells of each pool weight, highest first.
    pub(crate) tiers: Vec<FixedBitSet>,
    pub(crate) quota: Accounts,
    cells_of_template: Vec<Range<usize>>,
    cells_of_term: Vec<FixedBitSet>,
    /// For each counter that daemons add to: the cells where they do.
    cells_with_daemons: FxIndexMap<CounterId, FixedBitSet>,
}

impl<'s> Market<'s> {
    pub(super) fn new(snapshot: &'s Snapshot, axes: &Axes, filters: &NodeFilters, counters: &Counters) -> Self {
        let of_gangs = snapshot.gangs.iter().flat_map(|gang| gang.root.all()).flat_map(|group| &group.topology_keys);
        let of_views = counters.views().flat_map(|view| view.other_keys.iter().chain([&view.key]));
        let topology_keys = of_views.chain(of_gangs).collect();
        let pod_terms: Vec<&Requirements> = filters.terms.iter().collect();
        let daemon_terms = snapshot.daemons.iter().flat_map(|daemon| daemon.shape.nodes.terms());
        let other_terms = BTreeSet::from_iter(daemon_terms.chain(snapshot.quotas.iter().map(|quota| &quota.selector)));
        let terms: Vec<&Requirements> = pod_terms.iter().copied().chain(other_terms).collect();
        // A custom label is not chosen to avoid a DaemonSet, unless that DaemonSet could keep a pod off the node.
        let shapes = snapshot.daemons.iter().map(|daemon| &daemon.shape);
        let excluding = shapes.filter(|shape| !shape.anti_affinity.is_empty() || !shape.host_ports.is_empty());
        let excluding = BTreeSet::from_iter(excluding.flat_map(|shape| shape.nodes.terms()));
        let label_terms: Vec<&Requirements> = pod_terms.iter().copied().chain(excluding).collect();

        let mut pools: Vec<&Pool> = snapshot.pools.iter().map(|pool| &**pool).collect();
        pools.sort_by_key(|pool| Reverse((pool.weight, &pool.name)));
        let mut market = Self { quota: Accounts::new(snapshot, &pools), ..Self::default() };
        let mut catalogs = FxHashMap::default();
        for pool in pools {
            let offers: &Rc<Offers> = catalogs.entry(Arc::as_ptr(&pool.catalog)).or_insert_with(|| {
                let offers = Offers::new(&pool.catalog, &snapshot.commitments, axes);
                market.quota.open_reservations(offers.prepaid());
                Rc::new(offers)
            });
            let mut allowed = offers.everything();
            for (key, requirement) in templates::requirements_of(pool).iter() {
                offers.column(key).into_iter().for_each(|column| allowed.intersect_with(&column.matching(requirement)));
            }
            let (first_template, first_cell) = (market.templates.len(), market.cells.len());
            for labels in templates::custom_label_sets(pool, offers, &label_terms, &topology_keys) {
                let template = Template { pool: market.pools.len(), labels };
                let start = market.cells.len();
                if pool.unusable.is_none() && pool.replicas.is_none() {
                    let tests = terms.iter().filter_map(|term| meeting(offers, &template, term));
                    let tests = tests.chain(pool.min_values.is_empty().then(|| offers.specialized.clone()));
                    for members in partition(offers, &allowed & &offers.available, tests, &topology_keys) {
                        market.add_cell(snapshot, pool, offers, &template, members, axes, counters);
                    }
                }
                market.cells_of_template.push(start..market.cells.len());
                market.templates.push(template);
            }
            let (templates, cells) = (first_template..market.templates.len(), first_cell..market.cells.len());
            market.pools.push(PoolEntry { pool, offers: offers.clone(), allowed, templates, cells });
        }
        market.index(&pod_terms);
        market
    }

    /// Leaves out the offers that have no room for the daemons.
    #[expect(clippy::too_many_arguments, reason = "each is a separate part of the problem")]
    fn add_cell(
        &mut self,
        snapshot: &Snapshot,
        pool: &Pool,
        offers: &Offers,
        template: &Template,
        mut members: Vec<usize>,
        axes: &Axes,
        counters: &Counters,
    ) {
        let Some(&first) = members.first() else { return };
        let (mut overhead, mut daemons) = (Resources::default(), NodeCounts::default());
        for daemon in daemons_on(snapshot, pool, offers, template, first) {
            overhead.add(&daemon.shape.requests);
            daemons.add(&hosts::counters_of(daemon, counters), 1);
        }
        offers.retain_holding(&overhead, &mut members);
        if !members.is_empty() {
            self.cells.push(Cell {
                template: self.templates.len(),
                is_specialized: pool.min_values.is_empty() && offers.specialized.contains(members[0]),
                quotas: quotas_of(snapshot, offers, template, first),
                offers: members,
                overhead_need: axes.need(&overhead),
                overhead,
                daemons,
                frontier: OnceCell::new(),
            });
        }
    }

    fn index(&mut self, terms: &[&Requirements]) {
        for term in terms {
            let mut cells = self.no_cells();
            for (template, range) in self.templates.iter().zip(&self.cells_of_template).filter(|(_, r)| !r.is_empty()) {
                if let Some(offers) = meeting(&self.pools[template.pool].offers, template, term) {
                    cells.extend(range.clone().filter(|&cell| offers.contains(self.cells[cell].offers[0])));
                }
            }
            self.cells_of_term.push(cells);
        }
        for tier in self.pools.chunk_by(|a, b| a.pool.weight == b.pool.weight) {
            let mut cells = FixedBitSet::with_capacity(self.cells.len());
            tier.iter().for_each(|entry| cells.insert_range(entry.cells.clone()));
            self.tiers.push(cells);
        }
        let none = self.no_cells();
        for (cell, Cell { daemons, .. }) in self.cells.iter().enumerate() {
            for (counter, _) in daemons.iter() {
                self.cells_with_daemons.entry(counter).or_insert_with(|| none.clone()).insert(cell);
            }
        }
    }

    pub(crate) fn no_cells(&self) -> FixedBitSet {
        FixedBitSet::with_capacity(self.cells.len())
    }

    pub(crate) fn only(&self, cells: &FixedBitSet, range: Range<usize>) -> FixedBitSet {
        let mut kept = cells.clone();
        kept.remove_range(..range.start);
        kept.remove_range(range.end..);
        kept
    }

    /// Those of `cells` that have the same template as `cell`. A claim has one template.
    pub(crate) fn siblings(&self, cells: &FixedBitSet, cell: usize) -> FixedBitSet {
        self.only(cells, self.cells_of_template[self.cells[cell].template].clone())
    }

    pub(crate) fn cells_for(&self, filter: &NodeFilter) -> FixedBitSet {
        let mut cells = self.cells_of_term[filter.required].clone();
        filter.preferred.into_iter().for_each(|term| cells.intersect_with(&self.cells_of_term[term]));
        for PoolEntry { pool, cells: range, .. } in &self.pools {
            let lacks_features = pool.features.as_ref().is_some_and(|declared| !filter.features.is_subset(declared));
            if lacks_features || untolerated(filter, &pool.taints).is_some() {
                cells.remove_range(range.clone());
            }
        }
        cells
    }

    pub(crate) fn daemon_cells(&self, counter: CounterId) -> Option<&FixedBitSet> {
        self.cells_with_daemons.get(&counter)
    }

    pub(crate) fn daemon_counters(&self) -> impl Iterator<Item = CounterId> {
        self.cells_with_daemons.keys().copied()
    }

    /// The cells whose nodes get a daemon pod that the rule counts.
    pub(crate) fn daemon_cells_of(&self, rule: &Rule) -> Option<FixedBitSet> {
        let counted = self.daemon_cells(rule.counter)?.ones().filter(|&cell| rule.pods(&self.cells[cell].daemons) > 0);
        let mut cells = self.no_cells();
        cells.extend(counted);
        Some(cells)
    }

    pub(crate) fn template_of(&self, cell: usize) -> &Template {
        &self.templates[self.cells[cell].template]
    }

    pub(crate) fn pool_of(&self, cell: usize) -> &PoolEntry<'s> {
        &self.pools[self.template_of(cell).pool]
    }

    pub(crate) fn offer(&self, size: &Size) -> &Offer<'s> {
        &self.pool_of(size.cell).offers.all[size.offer]
    }

    /// A label's value in a cell. Meaningful for the keys that the cells were divided by.
    pub(crate) fn label(&self, cell: usize, key: &str) -> Option<&str> {
        label_of(&self.pool_of(cell).offers, self.template_of(cell), self.cells[cell].offers[0], key)
    }

    /// The offers of a cell that have room for `used`, cheapest first.
    pub(crate) fn sizes(&self, cell: usize, used: &[i64]) -> impl Iterator<Item = Size> + use<'_, 's> {
        let PoolEntry { pool, offers, .. } = self.pool_of(cell);
        let Cell { offers: members, overhead_need, quotas, .. } = &self.cells[cell];
        let mut needed = Vector::from_slice(used);
        axes::add(&mut needed, overhead_need, 1);
        let allocatable = |index: usize| &offers.allocatable[offers.all[index].type_index];
        members.iter().filter(move |&&index| axes::fits(&needed, allocatable(index))).map(move |&index| {
            let offer = &offers.all[index];
            let room = allocatable(index).iter().zip(overhead_need).map(|(all, taken)| all - taken).collect();
            Size { cell, offer: index, price: offer.price, room, charges: self.quota.charges(pool, quotas, offer) }
        })
    }

    /// Whether some size of a cell has room for `used`.
    pub(crate) fn holds(&self, cell: usize, used: &[i64]) -> bool {
        self.frontier(cell).sizes.iter().any(|size| axes::fits(used, &size.room))
    }

    pub(crate) fn frontier(&self, cell: usize) -> &Frontier {
        self.cells[cell].frontier.get_or_init(|| {
            let mut frontier =
                Frontier { sizes: Vec::new(), max_room: self.cells[cell].overhead_need.iter().map(|_| 0).collect() };
            for size in self.sizes(cell, &frontier.max_room) {
                if !frontier.sizes.iter().rev().any(|cheaper| cheaper.beats(&size)) {
                    axes::raise(&mut frontier.max_room, &size.room);
                    frontier.sizes.push(size);
                }
            }
            frontier
        })
    }
}

impl Size {
    /// Whether it has at least the room of a costlier size, and charges no more.
    pub(crate) fn beats(&self, costlier: &Self) -> bool {
        axes::fits(&costlier.room, &self.room) && quota::at_most(&self.charges, &costlier.charges)
    }
}

/// The offers that meet a term under a template; `None` if the template's own labels fail it.
fn meeting(offers: &Offers, template: &Template, term: &Requirements) -> Option<FixedBitSet> {
    let mut matching = offers.everything();
    for (key, requirement) in term.iter() {
        match offers.column(key) {
            Some(column) => matching.intersect_with(&column.matching(requirement)),
            None if requirement.matches(template.label(key)) => {}
            None => return None,
        }
    }
    Some(matching)
}

fn label_of<'a, 's: 'a>(offers: &Offers<'s>, template: &'a Template, offer: usize, key: &str) -> Option<&'a str> {
    match offers.column(key) {
        Some(_) => {
            let Offer { instance_type, offering, .. } = offers.all[offer];
            instance_type.label(offering, offers.catalog.canonical(key)).map(|value| &**value)
        }
        None => template.label(key),
    }
}

/// The positions of the CapacityQuotas that would select a node bought through `offer`.
pub(crate) fn quotas_of(snapshot: &Snapshot, offers: &Offers, template: &Template, offer: usize) -> Vec<usize> {
    let selects = |&at: &usize| snapshot.quotas[at].selector.matches_with(|key| label_of(offers, template, offer, key));
    (0..snapshot.quotas.len()).filter(selects).collect()
}

/// The DaemonSets that would run on a node bought through `offer`.
pub(crate) fn daemons_on<'a, 's: 'a>(
    snapshot: &'a Snapshot,
    pool: &'a Pool,
    offers: &'a Offers<'s>,
    template: &'a Template,
    offer: usize,
) -> impl Iterator<Item = &'a Daemon> + use<'a, 's> {
    snapshot.daemons.iter().map(|daemon| &**daemon).filter(move |daemon| {
        daemon.tolerates(&pool.taints) && daemon.shape.nodes.matches_with(|key| label_of(offers, template, offer, key))
    })
}

/// Divides `offered` so that each part passes or fails each test as a whole, and has one value for each topology key
/// and one reservation or commitment. Parts come in the order of their cheapest offers.
fn partition(
    offers: &Offers,
    offered: FixedBitSet,
    tests: impl Iterator<Item = FixedBitSet>,
    topology_keys: &BTreeSet<&Text>,
) -> Vec<Vec<usize>> {
    let mut parts = vec![offered];
    for test in tests {
        for index in 0..parts.len() {
            if !parts[index].is_subset(&test) && !parts[index].is_disjoint(&test) {
                let passing = &parts[index] & &test;
                parts[index].difference_with(&test);
                parts.push(passing);
            }
        }
    }
    let mut cells =
        Vec::from_iter(parts.iter().filter(|part| !part.is_clear()).map(|part| Vec::from_iter(part.ones())));
    for column in topology_keys.iter().filter_map(|key| offers.column(key)) {
        cells = split(cells, |offer| column.of_offer[offer]);
    }
    if offers.prepaid().next().is_some() {
        cells = split(cells, |offer| offers.all[offer].prepaid());
    }
    cells.sort_unstable_by_key(|members| members[0]);
    cells
}

fn split<K: Eq + Hash>(parts: Vec<Vec<usize>>, key: impl Fn(usize) -> K) -> Vec<Vec<usize>> {
    let by_key = |part: Vec<usize>| {
        let mut by_key = FxIndexMap::<K, Vec<usize>>::default();
        part.into_iter().for_each(|offer| by_key.entry(key(offer)).or_default().push(offer));
        by_key.into_values()
    };
    parts.into_iter().flat_map(by_key).collect()
}

impl PoolEntry<'_> {
    pub(crate) fn has_no_types(&self) -> bool {
        self.allowed.is_clear() || self.templates.is_empty()
    }
}
