//! Column generation, for jobs in which a few items fill a bin. Greedy passes lose most there.
//!
//! A *pattern* is one way to fill a bin. The simplex method finds the cheapest fractional mix of patterns, and its dual
//! prices show which further patterns would help. The mix is then rounded, and solved again for what is left.

use super::Bin;
use super::dense::{Amounts, Dense, dot, fits, plus, times};

/// The work grows with the cube of the number of items.
const MAX_ITEMS: usize = 96;
/// With more in a bin there are too many patterns, and greedy passes do well.
const MAX_MEAN_IN_A_BIN: usize = 8;
/// With fewer bins, rounding loses all that the mix has gained.
const MIN_BINS: usize = 12;
/// How many ways to fill some room are looked at. Many short searches find more than a few long ones.
const MAX_BRANCHES: u32 = 12;
/// A pattern helps only if its items are worth this many times its price.
const WORTHWHILE: f64 = 1.0005;
/// After this many times the job's steps it adds no more patterns. Its steps are far quicker than a pass's.
const STEP_FACTOR: u64 = 16;

type Items = smallvec::SmallVec<[(usize, u32); 8]>;

struct Cover<'a, const N: usize> {
    dense: &'a Dense<'a, N>,
    rates: Amounts<N>,
    /// By item.
    left: Vec<u32>,
    patterns: Vec<Bin>,
    steps: u64,
}

/// A basic variable of the simplex method, with its row of the basis' inverse.
struct Row {
    /// `None` for an item's surplus.
    pattern: Option<usize>,
    price: f64,
    amount: f64,
    inverse: Vec<f64>,
}

/// `None` if the method does not suit the job, or runs out of steps. `bins` is how many a fair packing has.
pub(super) fn pack<const N: usize>(dense: &Dense<N>, rates: Amounts<N>, bins: usize) -> Option<Vec<Bin>> {
    let (items, mut balances) = (&dense.job.items, dense.job.balances.clone());
    let left = Vec::from_iter(items.iter().map(|item| item.count));
    let suits = items.len() <= MAX_ITEMS
        && bins >= MIN_BINS
        && left.iter().sum::<u32>() as usize <= MAX_MEAN_IN_A_BIN * bins
        && items.len().pow(3) as u64 <= dense.job.steps
        && items.iter().all(|item| item.ceilings.is_empty())
        && dense.job.bin_types.iter().all(|it| !it.scarce);
    let (mut cover, mut packed) =
        (suits.then_some(Cover { dense, rates, left, patterns: Vec::new(), steps: 0 })?, Vec::new());
    while cover.left.iter().any(|&count| count > 0) {
        let mix = cover.solve()?;
        packed.extend(cover.round(mix));
    }
    for charges in packed.iter().map(|bin| &dense.job.bin_types[bin.bin_type].charges) {
        balances.affords(charges).then(|| balances.pay(charges))?;
    }
    packed.iter().all(dense.job.accepts).then_some(packed)
}

impl<const N: usize> Cover<'_, N> {
    /// In the cheapest bin type that holds them.
    fn bin_of(&self, items: Vec<(usize, u32)>) -> Option<Bin> {
        let (dense, load) = (self.dense, self.dense.load(&items));
        let kinds =
            (0..dense.kinds.len()).filter(|&kind| items.iter().all(|it| dense.job.items[it.0].kinds.contains(kind)));
        let smallest = kinds.filter_map(|kind| dense.kinds[kind].clone().find(|&it| fits(&load, &dense.rooms[it])));
        Some(Bin { bin_type: smallest.min_by(|&a, &b| dense.price(a).total_cmp(&dense.price(b)))?, items })
    }

    /// How much of each pattern covers what is left at the least cost. It starts from a bin for each item.
    fn solve(&mut self) -> Option<Vec<(usize, f64)>> {
        let (dense, width) = (self.dense, self.left.len());
        let mut rows = Vec::new();
        for item in (0..width).filter(|&item| self.left[item] > 0) {
            let (alone, mut inverse) = (self.bin_of(vec![(item, 1)])?, vec![0.0; width]);
            inverse[item] = 1.0;
            let (pattern, price) = (Some(self.patterns.len()), dense.price(alone.bin_type));
            // Amounts that differ a little keep the method from cycling.
            rows.push(Row {
                pattern,
                price,
                amount: f64::from(self.left[item]) + 1e-6 * (item as f64 + 2.0).sqrt(),
                inverse,
            });
            self.patterns.push(alone);
        }
        while self.steps < 2 * dense.job.steps * STEP_FACTOR {
            self.steps += (rows.len() * width / 4 + self.patterns.len()) as u64;
            let mut duals = vec![0.0; width];
            rows.iter().for_each(|row| add(&mut duals, &row.inverse, row.price));
            if let Some(item) = (0..width).find(|&item| duals[item] < -1e-6) {
                pivot(&mut rows, None, 0.0, |inverse| -inverse[item])?;
                continue;
            }
            let worth = |at: usize| value(&self.patterns[at].items, &duals) / dense.price(self.patterns[at].bin_type);
            match (0..self.patterns.len()).map(|at| (worth(at), at)).max_by(|a, b| a.0.total_cmp(&b.0)) {
                Some((WORTHWHILE.., at)) => {
                    let pattern = &self.patterns[at];
                    pivot(&mut rows, Some(at), dense.price(pattern.bin_type), |inverse| {
                        value(&pattern.items, inverse)
                    })?;
                }
                _ if self.steps < dense.job.steps * STEP_FACTOR && self.add_patterns(&rows, &duals) => {}
                _ => return Some(rows.iter().filter_map(|row| Some((row.pattern?, row.amount))).collect()),
            }
        }
        None
    }

    /// Tries variations of the mix's patterns, and then empty bins. Returns whether it has found any that helps.
    fn add_patterns(&mut self, rows: &[Row], duals: &[f64]) -> bool {
        let (dense, known) = (self.dense, self.patterns.len());
        let wanted = (0..duals.len()).filter(|&item| self.left[item] > 0 && duals[item] > 1e-9);
        let mut by_density =
            Vec::from_iter(wanted.map(|item| (item, duals[item] / dot(&dense.needs[item], &self.rates))));
        by_density.sort_by(|a, b| b.1.total_cmp(&a.1));
        let of_kind =
            |kind| Vec::from_iter(by_density.iter().copied().filter(|it| dense.job.items[it.0].kinds.contains(kind)));
        let by_kind = Vec::from_iter((0..dense.kinds.len()).map(of_kind));
        for at in rows.iter().filter_map(|row| row.pattern) {
            let Bin { bin_type, items } = self.patterns[at].clone();
            self.add_best(bin_type, without_two(&items), &by_kind, duals);
        }
        if self.patterns.len() == known {
            dense.kinds.iter().cloned().flatten().for_each(|it| self.add_best(it, [Items::new()], &by_kind, duals));
        }
        self.patterns.len() > known
    }

    /// Fills up each of `starts`, and keeps the most valuable result if that helps.
    fn add_best(
        &mut self,
        bin_type: usize,
        starts: impl IntoIterator<Item = Items>,
        by_kind: &[Vec<(usize, f64)>],
        duals: &[f64],
    ) {
        let (dense, to_beat) = (self.dense, self.dense.price(bin_type) * WORTHWHILE + 1e-9);
        let Some(kind) = dense.job.bin_types[bin_type].kind else { return };
        let mut knapsack = Knapsack { cover: self, duals, taken: Items::new(), best: None, to_beat, branches: 0 };
        let mut steps = 0;
        for start in starts {
            let (free, value) = (plus(&dense.rooms[bin_type], &dense.load(&start), -1.0), value(&start, duals));
            (knapsack.taken, knapsack.branches) = (start, 0);
            knapsack.fill(&by_kind[kind], free, value);
            steps += 4 * u64::from(knapsack.branches);
        }
        let best = knapsack.best.map(|mut items| {
            items.sort_unstable();
            items.chunk_by(|a, b| a.0 == b.0).map(|run| (run[0].0, run.iter().map(|it| it.1).sum())).collect()
        });
        self.patterns.extend(best.and_then(|items| self.bin_of(items)));
        self.steps += steps;
    }

    /// Takes the whole bins of the mix or, if it has none, the nearest to one.
    fn round(&mut self, mut mix: Vec<(usize, f64)>) -> Vec<Bin> {
        mix.sort_by(|a, b| b.1.total_cmp(&a.1));
        let mut bins = Vec::new();
        for (rank, (at, amount)) in mix.into_iter().enumerate() {
            for _ in 0..((amount + 1e-3) as u32).max((rank == 0).into()) {
                let Some(bin) = self.trimmed(&self.patterns[at]) else { break };
                bin.items.iter().for_each(|&(item, count)| self.left[item] -= count);
                bins.push(bin);
            }
        }
        let trimmed = self.patterns.iter().filter_map(|pattern| self.trimmed(pattern));
        let mut patterns =
            Vec::from_iter(trimmed.filter(|pattern| pattern.items.iter().map(|it| it.1).sum::<u32>() > 1));
        patterns.sort_by(|a, b| a.items.cmp(&b.items));
        patterns.dedup_by(|a, b| a.items == b.items);
        self.patterns = patterns;
        bins
    }

    /// With only the items that are left.
    fn trimmed(&self, pattern: &Bin) -> Option<Bin> {
        let items = pattern.items.iter().map(|&(item, count)| (item, count.min(self.left[item])));
        let items = Vec::from_iter(items.filter(|(_, count)| *count > 0));
        if items == pattern.items {
            Some(pattern.clone())
        } else {
            self.bin_of(Some(items).filter(|it| !it.is_empty())?)
        }
    }
}

/// Branch and bound for the most valuable pattern of one bin type.
struct Knapsack<'a, const N: usize> {
    cover: &'a Cover<'a, N>,
    duals: &'a [f64],
    /// An item may be listed twice.
    taken: Items,
    best: Option<Items>,
    to_beat: f64,
    branches: u32,
}

impl<const N: usize> Knapsack<'_, N> {
    /// `items` come with their value for each dollar's worth of room, highest first.
    fn fill(&mut self, items: &[(usize, f64)], free: Amounts<N>, value: f64) {
        let Cover { dense, rates, left, .. } = self.cover;
        self.branches += 1;
        if value > self.to_beat {
            (self.best, self.to_beat) = (Some(self.taken.clone()), value);
        }
        let room = dot(&free, rates);
        for (at, &(item, density)) in items.iter().enumerate() {
            if value + density * room <= self.to_beat || self.branches > MAX_BRANCHES {
                return;
            }
            let need = &dense.needs[item];
            if !fits(need, &free) {
                continue;
            }
            let taken: u32 = self.taken.iter().filter(|it| it.0 == item).map(|it| it.1).sum();
            for count in (1..=times(need, &free).min(left[item] - taken).min(MAX_BRANCHES)).rev() {
                self.taken.push((item, count));
                self.fill(
                    &items[at + 1..],
                    plus(&free, need, -f64::from(count)),
                    value + self.duals[item] * f64::from(count),
                );
                self.taken.pop();
            }
        }
    }
}

/// Each way to take out two items, or the only one.
fn without_two(items: &[(usize, u32)]) -> impl Iterator<Item = Items> {
    (0..items.len()).flat_map(move |first| {
        (first..items.len()).map(move |second| {
            let mut rest = Items::from_slice(items);
            [first, second].into_iter().for_each(|at| rest[at].1 = rest[at].1.saturating_sub(1));
            rest.retain(|(_, count)| *count > 0);
            rest
        })
    })
}

fn value(items: &[(usize, u32)], values: &[f64]) -> f64 {
    items.iter().map(|&(item, count)| values[item] * f64::from(count)).sum()
}

fn add(total: &mut [f64], row: &[f64], times: f64) {
    total.iter_mut().zip(row).for_each(|(total, entry)| *total += entry * times);
}

/// Brings a variable into the basis. `column` multiplies a row of the inverse by the variable's column.
fn pivot(rows: &mut Vec<Row>, pattern: Option<usize>, price: f64, column: impl Fn(&[f64]) -> f64) -> Option<()> {
    let mut direction = Vec::from_iter(rows.iter().map(|row| column(&row.inverse)));
    let step = |at: usize| rows[at].amount.max(0.0) / direction[at];
    let leaving = (0..rows.len()).filter(|&at| direction[at] > 1e-6).min_by(|&a, &b| step(a).total_cmp(&step(b)))?;
    let (amount, scale, mut inverse) =
        (step(leaving), direction.swap_remove(leaving), rows.swap_remove(leaving).inverse);
    inverse.iter_mut().for_each(|entry| *entry /= scale);
    for (row, direction) in rows.iter_mut().zip(direction).filter(|(_, direction)| *direction != 0.0) {
        add(&mut row.inverse, &inverse, -direction);
        row.amount -= amount * direction;
    }
    rows.push(Row { pattern, price, amount, inverse });
    Some(())
}

#[cfg(test)]
mod tests {
    use fixedbitset::FixedBitSet;

    use super::super::{BinType, Item, Job};
    use super::*;
    use crate::problem::axes::Vector;

    /// Largest first takes 34 bins, since it never puts a 4 with two of 3.
    #[test]
    fn every_item_is_packed_once_in_the_fewest_bins() {
        let kinds = FixedBitSet::from_iter([0]);
        let item = |(size, count)| {
            let need = Vector::from_iter([size]);
            Item { need, count, kinds: kinds.clone(), adds_to: Vec::new(), ceilings: Vec::new() }
        };
        let items = [(5, 20), (4, 20), (3, 40)];
        let room = Vector::from_iter([10]);
        let bin_types = vec![BinType { kind: Some(0), price: 1.0, room, charges: Default::default(), scarce: false }];
        let (balances, accepts) = (Default::default(), &|_: &Bin| true);
        let job = Job { items: items.map(item).into(), bin_types, balances, accepts, seed: 1, steps: 100_000 };
        let dense = Dense::<4>::new(&job, &[0]);
        let rates = super::super::rates::rates([(1.0, dense.rooms[0])].into_iter(), &dense.load(&[(0, 1)]));
        let bins = pack(&dense, rates, 34).unwrap();
        assert_eq!(bins.len(), 30);
        assert!(bins.iter().all(|bin| fits(&dense.load(&bin.items), &dense.rooms[0])));
        let packed =
            |item| bins.iter().flat_map(|bin| &bin.items).filter(|it| it.0 == item).map(|it| it.1).sum::<u32>();
        assert_eq!([0, 1, 2].map(packed), items.map(|it| it.1));
    }
}
