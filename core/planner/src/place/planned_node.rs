//! A node that the plan would launch, whose instance type is still open, and how its size is chosen.

use fixedbitset::FixedBitSet;
use joiner_model::{MinValuesPolicy, Price};
use smallvec::SmallVec;

use super::state::{PodPlacement, SearchState, runs};
use crate::problem::axes::{self, Vector};
use crate::problem::classes::Class;
use crate::problem::counters::NodeCounts;
use crate::problem::market::{Market, Size};
use crate::problem::offers::Prepaid;
use crate::problem::quota::{self, Balances, Charges};
use crate::problem::rules::Rule;

/// A claim lists at most this many instance types.
pub(crate) const MAX_TYPES: usize = 600;

/// How many values each of the pool's `minValues` keys must keep, in the order of the keys.
pub(crate) type MinValues = SmallVec<[u32; 2]>;

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct PlannedNode {
    /// Where it may be launched: cells of one template, within every pod's feasible set.
    pub(crate) cells: FixedBitSet,
    pub(crate) used: Vector,
    /// The room that its pods' followers are expected to ask for.
    pub(crate) reserved: Vector,
    pub(crate) counts: NodeCounts,
    pub(crate) placements: Vec<PodPlacement>,
    /// The cheapest size that holds its pods. Its charges also cover the costlier options that `minValues` needs.
    pub(crate) size: Size,
    pub(crate) minimums: MinValues,
    /// Its pods must stay together, so it is never repacked.
    pub(crate) fixed: bool,
}

/// The most room that `used` would take with `count` more pods of a class.
pub(super) fn grown(used: &Vector, counts: &NodeCounts, class: &Class, count: u32) -> Vector {
    let mut used = used.clone();
    axes::add(&mut used, &class.need, count.into());
    class.new_volumes(counts).for_each(|axis| used[axis] += 1);
    used
}

/// How many distinct values of each `minValues` key a set of options has.
pub(crate) struct Variety {
    pub(crate) found: MinValues,
    /// The most that the options which added a needed value would be charged.
    charges: Charges,
}

impl Market<'_> {
    /// The cheapest size in `cells` that holds `used`. `Err` is the account of the limit that rules out all that do.
    pub(crate) fn cheapest(
        &self,
        cells: &FixedBitSet,
        used: &[i64],
        balances: &Balances,
    ) -> Result<Option<&Size>, usize> {
        let (mut best, mut short): (Option<&Size>, _) = (None, None);
        for frontier in
            cells.ones().map(|cell| self.frontier(cell)).filter(|frontier| axes::fits(used, &frontier.max_room))
        {
            let rival = best;
            let cheaper =
                frontier.sizes.iter().take_while(|size| rival.is_none_or(|rival| self.comes_before(size, rival)));
            for size in cheaper.filter(|size| axes::fits(used, &size.room)) {
                match balances.short_of(&size.charges) {
                    None => {
                        best = Some(size);
                        break;
                    }
                    account => short = short.or(account),
                }
            }
        }
        match (best, short) {
            (None, Some(account)) => Err(account),
            _ => Ok(best),
        }
    }

    /// `cells` without the specialized ones, unless no other holds `used`.
    pub(super) fn ordinary_if_possible(&self, cells: &FixedBitSet, used: &[i64]) -> FixedBitSet {
        let mut ordinary = cells.clone();
        cells.ones().filter(|&cell| self.cells[cell].is_specialized).for_each(|cell| ordinary.remove(cell));

        if ordinary == *cells || ordinary.ones().any(|cell| self.holds(cell, used)) { ordinary } else { cells.clone() }
    }

    /// Specialized sizes last. By price; then by the order of the pools and their templates, and within one by the
    /// order of the offers.
    fn comes_before(&self, a: &Size, b: &Size) -> bool {
        let (of_a, of_b) = (&self.cells[a.cell], &self.cells[b.cell]);
        (of_a.is_specialized, a.price, of_a.template, a.offer) < (of_b.is_specialized, b.price, of_b.template, b.offer)
    }

    /// Every size in `cells` that holds `used` and that could stand in for `chosen`, cheapest first.
    pub(crate) fn options(&self, cells: &FixedBitSet, used: &[i64], chosen: &Size, balances: &Balances) -> Vec<Size> {
        self.first_options(cells, used, chosen, balances, usize::MAX).0
    }

    /// The first of [`Self::options`], looking at `most` from each cell; and whether there are no others.
    fn first_options(
        &self,
        cells: &FixedBitSet,
        used: &[i64],
        chosen: &Size,
        balances: &Balances,
        most: usize,
    ) -> (Vec<Size>, bool) {
        let (mut sizes, mut unseen) = (Vec::new(), usize::MAX);
        // Until a claim has launched, it counts only against the quotas of the offering that it expects.
        let kind = |cell: usize| (self.prepaid(cell), &self.cells[cell].quotas);
        for cell in cells.ones().filter(|&cell| kind(cell) == kind(chosen.cell)) {
            let mut affordable = self.sizes(cell, used).filter(|size| balances.affords(&size.charges));
            sizes.extend(affordable.by_ref().take(most));
            unseen = affordable.next().map_or(unseen, |next| unseen.min(next.offer));
        }
        sizes.retain(|size| size.offer < unseen);
        sizes.sort_by_cached_key(|size| size.offer);
        (sizes, unseen == usize::MAX)
    }

    /// [`Self::variety`] of the options, looking at no more of them than it takes.
    pub(crate) fn variety_in(
        &self,
        cells: &FixedBitSet,
        used: &[i64],
        chosen: &Size,
        balances: &Balances,
        minimums: &MinValues,
    ) -> Variety {
        let mut most = minimums.iter().max().map_or(0, |&minimum| minimum as usize) + 4;
        loop {
            let (options, is_all) = self.first_options(cells, used, chosen, balances, most);
            let variety = self.variety(&options, minimums);
            if is_all || variety.found == *minimums {
                return variety;
            }
            most *= 4;
        }
    }

    pub(crate) fn prepaid(&self, cell: usize) -> Option<Prepaid<'_>> {
        self.pool_of(cell).offers.all[self.cells[cell].offers[0]].prepaid()
    }

    /// The pool's `minValues` for a node in `cell`. A reservation or a commitment may have one type, so it is exempt.
    pub(crate) fn minimums(&self, cell: usize) -> MinValues {
        let asked = self.pool_of(cell).pool.min_values.values();
        asked.map(|&values| if self.prepaid(cell).is_some() { 0 } else { values }).collect()
    }

    /// Counts distinct values among the cheapest `options`, up to `minimums`.
    pub(crate) fn variety(&self, options: &[Size], minimums: &MinValues) -> Variety {
        let mut variety = Variety { found: minimums.iter().map(|_| 0).collect(), charges: Charges::new() };
        let Some(first) = options.first() else { return variety };
        let (entry, template) = (self.pool_of(first.cell), self.template_of(first.cell));
        for ((key, &minimum), found) in entry.pool.min_values.keys().zip(minimums).zip(&mut variety.found) {
            let Some(column) = entry.offers.column(key) else {
                // A custom label gets one value at launch; what counts is how many the pool allows.
                let allowed =
                    entry.pool.requirements.get(key).and_then(|r| r.listed()).map_or(minimum, |l| l.len() as u32);
                *found = if template.labels.contains_key(key) { allowed.min(minimum) } else { 0 };
                continue;
            };
            let mut values = FixedBitSet::with_capacity(column.values.len());
            let mut types = FixedBitSet::with_capacity(entry.offers.catalog.types.len());
            let mut type_count = 0;
            for size in options {
                type_count += usize::from(!types.put(self.offer(size).type_index));
                if *found >= minimum || type_count > MAX_TYPES {
                    break;
                }
                if column.value(size.offer).is_some() && !values.put(column.of_offer[size.offer] as usize) {
                    *found += 1;
                    quota::raise(&mut variety.charges, &size.charges);
                }
            }
        }
        variety
    }

    /// `size` with the charges that keeping `minimums` takes, or `None` if they cannot be kept.
    pub(super) fn keep_minimums(
        &self,
        size: &Size,
        cells: &FixedBitSet,
        used: &[i64],
        minimums: &MinValues,
        balances: &Balances,
    ) -> Option<Size> {
        let mut size = size.clone();
        if minimums.iter().any(|&minimum| minimum > 0) {
            let variety = self.variety_in(cells, used, &size, balances, minimums);
            (variety.found == *minimums).then_some(())?;
            quota::raise(&mut size.charges, &variety.charges);
        }
        Some(size)
    }

    /// The cheapest size for a node whose cells and floors are settled.
    pub(super) fn size_for(
        &self,
        cells: &FixedBitSet,
        used: &[i64],
        minimums: &MinValues,
        balances: &Balances,
    ) -> Option<Size> {
        self.keep_minimums(self.cheapest(cells, used, balances).ok()??, cells, used, minimums, balances)
    }
}

impl SearchState<'_, '_> {
    /// The `minValues` that a new node must keep. `BestEffort` lowers them to what its first pod allows.
    pub(super) fn initial_minimums(
        &self,
        size: &Size,
        cells: &FixedBitSet,
        first_pod: &[i64],
        balances: &Balances,
    ) -> MinValues {
        let market = &self.problem.market;
        let minimums = market.minimums(size.cell);
        match self.problem.inputs.min_values_policy {
            MinValuesPolicy::BestEffort if !minimums.is_empty() => {
                market.variety_in(cells, first_pod, size, balances, &minimums).found
            }
            _ => minimums,
        }
    }

    /// Builds a planned node for these pods from the template of `cell`, checking everything again in integers.
    /// Per-node rules must hold in any order of binding, because the pods got their turns on other nodes.
    pub(super) fn assemble(
        &self,
        placements: Vec<PodPlacement>,
        cell: usize,
        balances: &Balances,
    ) -> Option<PlannedNode> {
        let market = &self.problem.market;
        let mut cells = market.siblings(&self.feasible(placements.first()?.feasible).cells, cell);
        let (mut used, mut largest, mut counts) =
            (self.problem.axes.zero(), self.problem.axes.zero(), NodeCounts::default());
        for run in runs(&placements) {
            let class = self.class_of(run[0].feasible);
            cells.intersect_with(&self.feasible(run[0].feasible).cells);
            used = grown(&used, &counts, class, run.len() as u32);
            axes::raise(&mut largest, &class.need);
            counts.add(&class.adds_to, run.len() as u32);
        }
        let holds = |rule: &Rule| rule.ceiling().is_none_or(|ceiling| rule.pods(&counts) <= ceiling);
        runs(&placements).all(|run| self.attempt_of(run[0].feasible).node_rules.iter().all(holds)).then_some(())?;
        cells.difference_with(&self.closed);
        let size = market.cheapest(&cells, &used, balances).ok()??;
        let minimums = self.initial_minimums(size, &cells, &largest, balances);
        let size = market.keep_minimums(size, &cells, &used, &minimums, balances)?;
        Some(PlannedNode {
            cells,
            used,
            reserved: self.problem.axes.zero(),
            counts,
            placements,
            size,
            minimums,
            fixed: false,
        })
    }

    /// What planned nodes cost, with the fixed cost of each node.
    pub(crate) fn cost(&self, planned: &[PlannedNode]) -> Price {
        planned.iter().map(|node| node.size.price + self.problem.inputs.node_fixed_cost).sum()
    }
}
