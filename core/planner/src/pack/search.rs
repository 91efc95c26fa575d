//! Whole passes with corrected values, and then a local search that repacks a few bins at a time.

use super::dense::{Amounts, Dense, dot};
use super::pass::{Params, Pass};
use super::rates::rates;
use super::{Bin, patterns};
use crate::ids::FxIndexMap;

/// The share of the steps that may go to whole passes. They do most for large items, the local search for small.
const FOR_PASSES: f64 = 0.6;

/// The search stops once the cost is within this factor of the lower bound.
const GOOD_ENOUGH: f64 = 1.002;

/// How far one pass moves an item's value towards what it cost.
const LEARNING_RATE: f64 = 0.5;

const MAX_BINS_AT_ONCE: usize = 5;

struct Search<'a, const N: usize> {
    dense: &'a Dense<'a, N>,
    pass: Pass<'a, N>,
    bins: Vec<Bin>,
    factors: Vec<f64>,
    rates: Amounts<N>,
}

pub(super) fn run<const N: usize>(dense: &Dense<N>, start: Vec<Bin>) -> Vec<Bin> {
    let all: Vec<_> = dense.job.items.iter().enumerate().map(|(index, item)| (index, item.count)).collect();
    let rates = rates_for(dense, &all);
    let mut search = Search { dense, pass: Pass::new(dense), bins: start, factors: vec![1.0; all.len()], rates };
    // Scarce bin types undercut the rates, which then bound nothing.
    let bound = if dense.job.bin_types.iter().any(|c| c.scarce) { 0.0 } else { dot(&dense.load(&all), &rates) };
    search.whole_passes(&all, bound * GOOD_ENOUGH);
    if dense.cost(&search.bins) > bound * GOOD_ENOUGH
        && let Some(bins) = patterns::pack(dense, rates, search.bins.len())
        && dense.cost(&bins) < dense.cost(&search.bins)
    {
        search.bins = bins;
    }
    search.locally(bound * GOOD_ENOUGH);
    search.bins
}

/// The rates for some items, from the bin types that could hold any of them.
fn rates_for<const N: usize>(dense: &Dense<N>, items: &[(usize, u32)]) -> Amounts<N> {
    let is_wanted = |kind: usize| items.iter().any(|&(item, _)| dense.job.items[item].kinds.contains(kind));
    let wanted = || (0..dense.kinds.len()).filter(|&kind| is_wanted(kind)).flat_map(|kind| dense.kinds[kind].clone());
    let any_plentiful = wanted().any(|bin_type| !dense.job.bin_types[bin_type].scarce);
    let offers = wanted().filter(|&bin_type| !(any_plentiful && dense.job.bin_types[bin_type].scarce));
    rates(offers.map(|bin_type| (dense.price(bin_type), dense.rooms[bin_type])), &dense.load(items))
}

impl<const N: usize> Search<'_, N> {
    fn spent(&self) -> f64 {
        self.pass.filler.steps as f64 / self.dense.job.steps.max(1) as f64
    }

    fn whole_passes(&mut self, all: &[(usize, u32)], target: f64) {
        let dense = self.dense;
        // With few steps to spend, even the first pass must be quick.
        let items: u64 = all.iter().map(|&(_, count)| u64::from(count)).sum();
        let tries = (dense.job.steps / items.max(1) / 16).clamp(3, 16) as usize;
        let mut stalled = 0;
        for round in 0.. {
            let params = Params {
                rates: self.rates,
                factors: Some(&self.factors),
                tries,
                type_noise: 0.0,
                item_noise: 0.0,
                oversize: [1.5, 1.1, 2.5][round % 3],
            };
            let Some(bins) = self.pass.run(all, &params, dense.job.balances.clone(), f64::MAX) else { return };
            self.correct_values(&bins);
            stalled += 1;
            if dense.cost(&bins) < dense.cost(&self.bins) {
                (self.bins, stalled) = (bins, 0);
            }
            // A pass cannot be cut short, and the next may take twice as long as the average so far.
            let limit = FOR_PASSES.min((round + 1) as f64 / (round + 3) as f64);
            if self.spent() > limit || dense.cost(&self.bins) <= target || stalled > self.bins.len().min(20) {
                return;
            }
        }
    }

    /// Moves each item's value towards its share of what its bins cost.
    fn correct_values(&mut self, bins: &[Bin]) {
        let dense = self.dense;
        let mut shares = vec![0.0; self.factors.len()];
        for bin in bins {
            let value = |&(item, count): &(usize, u32)| {
                self.factors[item] * dot(&dense.needs[item], &self.rates) * f64::from(count)
            };
            let value: f64 = bin.items.iter().map(value).sum();
            let markup = if dense.job.bin_types[bin.bin_type].scarce { 1.0 } else { dense.price(bin.bin_type) / value };
            bin.items.iter().for_each(|&(item, count)| shares[item] += markup * f64::from(count));
        }
        for ((factor, share), item) in self.factors.iter_mut().zip(shares).zip(&dense.job.items) {
            *factor *= 1.0 + LEARNING_RATE * (share / f64::from(item.count) - 1.0);
        }
    }

    fn waste(&self, bin: &Bin) -> f64 {
        self.dense.price(bin.bin_type) - dot(&self.dense.load(&bin.items), &self.rates)
    }

    fn locally(&mut self, target: f64) {
        let dense = self.dense;
        let mut balances = dense.job.balances.clone();
        self.bins.iter().for_each(|bin| balances.pay(&dense.job.bin_types[bin.bin_type].charges));
        let mut wastes: Vec<f64> = self.bins.iter().map(|bin| self.waste(bin)).collect();
        let mut cost = dense.cost(&self.bins);
        let (mut best, mut best_cost) = (None, cost);
        let mut stalled = 0;
        while self.spent() < 1.0 && cost > target && stalled < 30 * self.bins.len().pow(2) {
            let mut chosen = self.pick(&wastes);
            let mut items = FxIndexMap::<usize, u32>::default();
            let (mut freed, mut old_cost) = (balances.clone(), 0.0);
            for bin in chosen.iter().map(|&at| &self.bins[at]) {
                bin.items.iter().for_each(|&(item, count)| *items.entry(item).or_default() += count);
                freed.refund(&dense.job.bin_types[bin.bin_type].charges);
                old_cost += dense.price(bin.bin_type);
            }
            let items: Vec<_> = items.into_iter().collect();
            self.pass.filler.steps += 2 * dense.rooms.len() as u64;
            let rng = &mut self.pass.rng;
            let params = Params {
                rates: if rng.bool() { rates_for(dense, &items) } else { self.rates },
                factors: (rng.f64() < 0.3).then_some(&self.factors),
                tries: rng.usize(1..=4),
                type_noise: 0.06 * rng.f64(),
                item_noise: rng.f64(),
                oversize: 1.0 + 2.0 * rng.f64(),
            };
            // Accepting equal and slightly worse packings gets the search out of local optima.
            let sample = &wastes[..wastes.len().min(256)];
            let usual_waste = sample.iter().map(|waste| waste.max(0.0)).sum::<f64>() / sample.len() as f64;
            let tolerance = 0.1 * usual_waste * rng.f64() * (1.0 - self.spent()).max(0.0);
            stalled += 1;
            let Some(bins) = self.pass.run(&items, &params, freed.clone(), old_cost + tolerance + 1e-9) else {
                continue;
            };
            let change = dense.cost(&bins) - old_cost;
            if change > 1e-9 && best.is_none() {
                best = Some(self.bins.clone());
            }
            chosen.sort_unstable_by(|a, b| b.cmp(a));
            for at in chosen {
                self.bins.swap_remove(at);
                wastes.swap_remove(at);
            }
            bins.iter().for_each(|bin| freed.pay(&dense.job.bin_types[bin.bin_type].charges));
            wastes.extend(bins.iter().map(|bin| self.waste(bin)));
            self.bins.extend(bins);
            (balances, cost) = (freed, cost + change);
            if cost < best_cost - 1e-9 {
                (best, best_cost, stalled) = (None, cost, 0);
            }
        }
        if let Some(best) = best {
            self.bins = best;
        }
    }

    /// A few bins, the wasteful more likely than the rest.
    fn pick(&mut self, wastes: &[f64]) -> Vec<usize> {
        let rng = &mut self.pass.rng;
        let wanted = rng.usize(2..=MAX_BINS_AT_ONCE).min(wastes.len());
        let mut chosen = Vec::with_capacity(wanted);
        while chosen.len() < wanted {
            let samples = if chosen.is_empty() { 4 } else { rng.usize(1..=2) };
            let draws = (0..samples).map(|_| rng.usize(..wastes.len())).filter(|at| !chosen.contains(at));
            let most_wasteful = draws.max_by(|&a, &b| wastes[a].total_cmp(&wastes[b]));
            chosen.extend(most_wasteful);
        }
        chosen
    }
}
