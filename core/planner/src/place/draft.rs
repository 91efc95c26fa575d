//! New nodes whose instance type is still open.

use fixedbitset::FixedBitSet;
use joiner_model::{MinValuesPolicy, Price};
use smallvec::SmallVec;

use super::board::{Board, Seat, runs};
use crate::problem::axes::{self, Vector};
use crate::problem::classes::Class;
use crate::problem::counters::Tallies;
use crate::problem::market::{Market, Size};
use crate::problem::quota::{self, Balances, Charges};

/// A claim lists at most this many instance types.
pub(crate) const MOST_TYPES: usize = 600;

/// How many values each of the pool's `minValues` keys must keep, in the order of the keys.
pub(crate) type Floors = SmallVec<[u32; 2]>;

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Draft {
    /// All of one template, and all within every pod's berth.
    pub(crate) cells: FixedBitSet,
    pub(crate) used: Vector,
    /// The room that its pods' followers are expected to ask for.
    pub(crate) awaited: Vector,
    pub(crate) tallies: Tallies,
    pub(crate) seats: Vec<Seat>,
    /// The cheapest size that holds it. Its charges cover the dearer options that `minValues` needs too.
    pub(crate) size: Size,
    pub(crate) floors: Floors,
    /// It must keep its pods together.
    pub(crate) fixed: bool,
}

/// The most room that `used` would take with `count` more pods of a class.
pub(super) fn grown(used: &Vector, tallies: &Tallies, class: &Class, count: u32) -> Vector {
    let mut used = used.clone();
    axes::add(&mut used, &class.need, count.into());
    class.new_volumes(tallies).for_each(|axis| used[axis] += 1);
    used
}

/// What a set of options offers for `minValues`.
pub(crate) struct Variety {
    pub(crate) found: Floors,
    /// The most that the options which added a needed value would be charged.
    charges: Charges,
}

impl Market<'_> {
    /// The cheapest size in `cells` that holds `used`, if there is one; `Err` if only the balances rule it out.
    pub(crate) fn cheapest(
        &self,
        cells: &FixedBitSet,
        used: &[i64],
        balances: &Balances,
    ) -> Result<Option<&Size>, usize> {
        let (mut best, mut short): (Option<&Size>, _) = (None, None);
        for front in cells.ones().map(|cell| self.front(cell)).filter(|front| axes::fits(used, &front.ceiling)) {
            let rival = best;
            let cheaper =
                front.sizes.iter().take_while(|size| rival.is_none_or(|rival| self.comes_before(size, rival)));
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

    /// The start of [`Self::options`], as far as taking `most` from each cell shows it; and whether that is all.
    fn first_options(
        &self,
        cells: &FixedBitSet,
        used: &[i64],
        chosen: &Size,
        balances: &Balances,
        most: usize,
    ) -> (Vec<Size>, bool) {
        let (mut sizes, mut unseen) = (Vec::new(), usize::MAX);
        for cell in cells.ones().filter(|&cell| self.reservation(cell) == self.reservation(chosen.cell)) {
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
        floors: &Floors,
    ) -> Variety {
        let mut most = floors.iter().max().map_or(0, |&floor| floor as usize) + 4;
        loop {
            let (options, is_all) = self.first_options(cells, used, chosen, balances, most);
            let variety = self.variety(&options, floors);
            if is_all || variety.found == *floors {
                return variety;
            }
            most *= 4;
        }
    }

    pub(crate) fn reservation(&self, cell: usize) -> Option<&str> {
        let offer = &self.pool_of(cell).offers.all[self.cells[cell].offers[0]];
        offer.offering.reservation.as_ref().map(|reservation| &*reservation.id)
    }

    /// What the pool asks of a node in `cell`. A reservation is one type in one zone, so it is asked nothing.
    pub(crate) fn floors(&self, cell: usize) -> Floors {
        let asked = self.pool_of(cell).pool.min_values.values();
        asked.map(|&values| if self.reservation(cell).is_some() { 0 } else { values }).collect()
    }

    /// Counts distinct values among the cheapest `options`, up to `floors`.
    pub(crate) fn variety(&self, options: &[Size], floors: &Floors) -> Variety {
        let mut variety = Variety { found: floors.iter().map(|_| 0).collect(), charges: Charges::new() };
        let Some(first) = options.first() else { return variety };
        let (seller, template) = (self.pool_of(first.cell), self.template_of(first.cell));
        for ((key, &floor), found) in seller.pool.min_values.keys().zip(floors).zip(&mut variety.found) {
            let Some(column) = seller.offers.column(key) else {
                // A custom label gets one value at launch; what counts is how many the pool allows.
                let allowed =
                    seller.pool.requirements.get(key).and_then(|r| r.listed()).map_or(floor, |l| l.len() as u32);
                *found = if template.labels.contains_key(key) { allowed.min(floor) } else { 0 };
                continue;
            };
            let mut values = FixedBitSet::with_capacity(column.values.len());
            let mut types = FixedBitSet::with_capacity(seller.offers.catalog.types.len());
            let mut type_count = 0;
            for size in options {
                type_count += usize::from(!types.put(self.offer(size).type_index));
                if *found >= floor || type_count > MOST_TYPES {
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

    /// `size` with the charges that keeping `floors` takes, or `None` if they cannot be kept.
    pub(super) fn keep_floors(
        &self,
        size: &Size,
        cells: &FixedBitSet,
        used: &[i64],
        floors: &Floors,
        balances: &Balances,
    ) -> Option<Size> {
        let mut size = size.clone();
        if floors.iter().any(|&floor| floor > 0) {
            let variety = self.variety_in(cells, used, &size, balances, floors);
            (variety.found == *floors).then_some(())?;
            quota::raise(&mut size.charges, &variety.charges);
        }
        Some(size)
    }

    /// The cheapest size for a node whose cells and floors are settled.
    pub(super) fn size_for(
        &self,
        cells: &FixedBitSet,
        used: &[i64],
        floors: &Floors,
        balances: &Balances,
    ) -> Option<Size> {
        self.keep_floors(self.cheapest(cells, used, balances).ok()??, cells, used, floors, balances)
    }
}

impl Board<'_, '_> {
    /// What a fresh node must keep. Under `BestEffort` that is no more than its first pod leaves within reach.
    pub(super) fn fresh_floors(
        &self,
        size: &Size,
        cells: &FixedBitSet,
        first_pod: &[i64],
        balances: &Balances,
    ) -> Floors {
        let market = &self.problem.market;
        let floors = market.floors(size.cell);
        match self.problem.inputs.min_values_policy {
            MinValuesPolicy::BestEffort if !floors.is_empty() => {
                market.variety_in(cells, first_pod, size, balances, &floors).found
            }
            _ => floors,
        }
    }

    /// Builds a draft for these seats near `cell`, checking everything afresh and in integers.
    /// Per-node rules must hold in any order of binding, because the pods' turns were given on other nodes.
    pub(super) fn assemble(&self, seats: Vec<Seat>, cell: usize, balances: &Balances) -> Option<Draft> {
        let market = &self.problem.market;
        let mut cells = market.siblings(&self.berth(seats.first()?.berth).cells, cell);
        let (mut used, mut largest, mut tallies) =
            (self.problem.axes.zero(), self.problem.axes.zero(), Tallies::default());
        for run in runs(&seats) {
            let class = self.class_of(run[0].berth);
            cells.intersect_with(&self.berth(run[0].berth).cells);
            used = grown(&used, &tallies, class, run.len() as u32);
            axes::raise(&mut largest, &class.need);
            tallies.add(&class.marks, run.len() as u32);
        }
        let mut rules = runs(&seats).flat_map(|run| &self.attempt_of(run[0].berth).node_rules);
        rules.all(|rule| rule.ceiling().is_none_or(|ceiling| rule.pods(&tallies) <= ceiling)).then_some(())?;
        cells.difference_with(&self.closed);
        let size = market.cheapest(&cells, &used, balances).ok()??;
        let floors = self.fresh_floors(size, &cells, &largest, balances);
        let size = market.keep_floors(size, &cells, &used, &floors, balances)?;
        Some(Draft { cells, used, awaited: self.problem.axes.zero(), tallies, seats, size, floors, fixed: false })
    }

    /// What drafts cost, with the fixed cost of each node.
    pub(crate) fn cost(&self, drafts: &[Draft]) -> Price {
        drafts.iter().map(|draft| draft.size.price + self.problem.inputs.node_fixed_cost).sum()
    }
}
