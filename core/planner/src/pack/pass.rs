//! One greedy pass: opens the bin type with the most value per dollar until nothing is left.

use fastrand::Rng;

use super::Bin;
use super::dense::{Amounts, Dense, dot, fits, least, plus};
use super::fill::{ActiveItem, Fill, FillRequest, Filler};
use crate::problem::quota::Balances;

/// A fill chooses among at most this many items, so a pass takes time in proportion to its bins.
const WINDOW: usize = 160;

/// The largest penalty on a bin type for being larger than [`Params::oversize`] allows.
const OVERSIZE_PENALTY: f64 = 0.05;

/// What one more bin wastes on overhead, as a share of the cheapest bin type's price.
const OVERHEAD_SHARE: f64 = 0.3;

/// A bin type is given up once the caller has refused this many of its bins in a row.
const MAX_REFUSALS: u32 = 8;

/// The parameters of one pass.
pub(super) struct Params<'a, const N: usize> {
    pub(super) rates: Amounts<N>,
    /// By item: its value over what its resources are worth at the rates.
    pub(super) factors: Option<&'a [f64]>,
    /// How many bin types are filled before one is chosen.
    pub(super) tries: usize,
    /// Random noise on the choice of bin type, as a share of its value per dollar.
    pub(super) type_noise: f64,
    pub(super) item_noise: f64,
    /// When ceilings force many bins: how far above their average size one may be.
    pub(super) oversize: f64,
}

/// What each kind of bin type could still take.
#[derive(Clone, Copy)]
struct Demand<const N: usize> {
    load: Amounts<N>,
    max_factor: f64,
    items: u32,
}

pub(super) struct Pass<'a, const N: usize> {
    dense: &'a Dense<'a, N>,
    pub(super) filler: Filler<'a, N>,
    pub(super) rng: Rng,
    active: Vec<ActiveItem<N>>,
    demands: Vec<Demand<N>>,
    /// By counter: the total over the active items that are left.
    counts_left: Vec<u32>,
    /// By bin type: the value per dollar of its last fill. Items only run out, so the next fill is rarely better.
    last_ratio: Vec<f64>,
    /// By bin type: how often the caller has turned its bins down.
    refusals: Vec<u32>,
}

impl<'a, const N: usize> Pass<'a, N> {
    pub(super) fn new(dense: &'a Dense<'a, N>) -> Self {
        let bin_types = dense.job.bin_types.len();
        Self {
            dense,
            filler: Filler::new(dense),
            rng: Rng::with_seed(dense.job.seed),
            active: Vec::new(),
            demands: Vec::new(),
            counts_left: vec![0; dense.counters],
            last_ratio: vec![0.0; bin_types],
            refusals: vec![0; bin_types],
        }
    }

    /// Packs `items` for less than `limit`, or gives `None`.
    pub(super) fn run(
        &mut self,
        items: &[(usize, u32)],
        params: &Params<N>,
        mut balances: Balances,
        mut limit: f64,
    ) -> Option<Vec<Bin>> {
        let dense = self.dense;
        let mut backlog = self.queue(items, &params.rates);
        self.reset();
        let mut remaining = dense.load(items);
        let (mut bins, mut cost, mut best) = (Vec::new(), 0.0, None);
        loop {
            self.refill(&mut backlog, params);
            if self.active.is_empty() {
                return if cost < limit { Some(bins) } else { best };
            }
            let limited = self.update_min_bins();
            let last = backlog.is_empty().then(|| self.finish(&remaining, &balances)).flatten();
            if let Some(last) = last.filter(|last| cost + dense.price(last.bin_type) < limit) {
                limit = cost + dense.price(last.bin_type) - 1e-12;
                best = Some(bins.iter().cloned().chain([last]).collect());
            }
            // The rates are a lower bound, unless scarce bin types undercut them.
            let any_scarce = dense.job.bin_types.iter().any(|c| c.scarce && balances.affords(&c.charges));
            if cost + if any_scarce { 0.0 } else { 0.99 * dot(&remaining, &params.rates) } >= limit {
                return best;
            }
            let Some((bin, fill)) = self.choose(params, &limited, &remaining, &balances) else { return best };
            let repeats = fill.taken.iter().map(|&(at, count)| self.active[at].left / count).min().unwrap_or(1);
            // Repeat the bin, but one time fewer than possible, so that the leftovers have items to share a bin with.
            for _ in 0..if limited.is_empty() { repeats.saturating_sub(1).max(1) } else { repeats.div_ceil(4) } {
                let charges = &dense.job.bin_types[bin.bin_type].charges;
                if !balances.affords(charges) {
                    break;
                }
                balances.pay(charges);
                fill.taken.iter().for_each(|&(at, count)| self.adjust(at, -i64::from(count)));
                remaining = plus(&remaining, &fill.load, -1.0);
                cost += dense.price(bin.bin_type);
                bins.push(bin.clone());
            }
        }
    }

    /// The items in the order in which they enter the window, from the end. The bulkiest come last, so that the last
    /// items with ceilings still find others to share their bins with.
    fn queue(&mut self, items: &[(usize, u32)], rates: &Amounts<N>) -> Vec<(usize, u32)> {
        let (dense, mut queue) = (self.dense, items.to_vec());
        if queue.len() > WINDOW {
            self.rng.shuffle(&mut queue);
            let is_plain = |&(item, _): &(usize, u32)| dense.job.items[item].ceilings.is_empty();
            let bulk = |&(item, count): &(usize, u32)| dot(&dense.needs[item], rates) * f64::from(count);
            let mut plain: Vec<_> = queue.iter().copied().filter(is_plain).collect();
            plain.sort_by(|a, b| bulk(b).total_cmp(&bulk(a)));
            queue.iter_mut().filter(|item| is_plain(item)).zip(plain).for_each(|(slot, item)| *slot = item);
        }
        queue
    }

    fn reset(&mut self) {
        for active in self.active.drain(..) {
            self.dense.job.items[active.item].adds_to.iter().for_each(|&counter| self.counts_left[counter] = 0);
        }
        self.demands.clear();
        self.demands.resize(self.dense.kinds.len(), Demand { load: [0.0; N], max_factor: 0.0, items: 0 });
        self.last_ratio.fill(f64::MAX);
    }

    fn refill(&mut self, backlog: &mut Vec<(usize, u32)>, params: &Params<N>) {
        self.active.retain(|active| active.left > 0);
        if self.active.len() > WINDOW * 3 / 4 || backlog.is_empty() {
            return;
        }
        for (index, count) in backlog.drain(backlog.len().saturating_sub(WINDOW - self.active.len())..) {
            let (item, need) = (&self.dense.job.items[index], self.dense.needs[index]);
            let factor = params.factors.map_or(1.0, |factors| factors[index]);
            // Items that few kinds take go first; the rest can fill any bin later.
            let selectivity = 1.0 - item.kinds.count_ones(..) as f64 / item.kinds.len() as f64;
            self.active.push(ActiveItem {
                item: index,
                need,
                left: 0,
                value: factor * dot(&need, &params.rates),
                bias: (1.0 + selectivity) * (1.0 + params.item_noise * self.rng.f64()),
                min_bins: 0,
                has_rules: !item.adds_to.is_empty() || !item.ceilings.is_empty(),
            });
            self.adjust(self.active.len() - 1, count.into());
            item.kinds
                .ones()
                .for_each(|kind| self.demands[kind].max_factor = self.demands[kind].max_factor.max(factor));
        }
        self.last_ratio.fill(f64::MAX);
    }

    fn adjust(&mut self, at: usize, change: i64) {
        let shifted = |count: u32| (i64::from(count) + change) as u32;
        let active = &mut self.active[at];
        active.left = shifted(active.left);
        let item = &self.dense.job.items[active.item];
        item.adds_to.iter().for_each(|&counter| self.counts_left[counter] = shifted(self.counts_left[counter]));
        for kind in item.kinds.ones() {
            let demand = &mut self.demands[kind];
            demand.load = plus(&demand.load, &active.need, change as f64);
            demand.items = shifted(demand.items);
            self.filler.steps += 1;
        }
    }

    /// Sets each item's `min_bins`, and returns the items that have one, highest first.
    fn update_min_bins(&mut self) -> Vec<usize> {
        let mut limited = Vec::new();
        for (at, active) in self.active.iter_mut().enumerate().filter(|(_, active)| active.has_rules) {
            let item = &self.dense.job.items[active.item];
            let own = item.ceilings.iter().filter(|(counter, ceiling)| *ceiling > 0 && item.adds_to.contains(counter));
            active.min_bins =
                own.map(|&(counter, ceiling)| self.counts_left[counter].div_ceil(ceiling)).max().unwrap_or(0);
            if active.min_bins > 0 {
                limited.push(at);
            }
        }
        limited.sort_by_key(|&at| std::cmp::Reverse((self.active[at].min_bins, self.active[at].left)));
        limited
    }

    /// The cheapest single bin for all that is left.
    fn finish(&mut self, remaining: &Amounts<N>, balances: &Balances) -> Option<Bin> {
        let items = &self.dense.job.items;
        let count: u32 = self.active.iter().map(|active| active.left).sum();
        let kinds = (0..self.demands.len()).filter(|&kind| self.demands[kind].items == count);
        let holding = kinds.filter_map(|kind| self.smallest(kind, remaining, balances));
        let bin_type = holding.min_by(|&a, &b| self.dense.price(a).total_cmp(&self.dense.price(b)))?;
        let mut ceilings = self.active.iter().flat_map(|active| &items[active.item].ceilings);
        let bin = || Bin { bin_type, items: self.active.iter().map(|active| (active.item, active.left)).collect() };
        let is_allowed = ceilings.all(|&(counter, ceiling)| self.counts_left[counter] <= ceiling);
        is_allowed.then(bin).filter(|bin| (self.dense.job.accepts)(bin))
    }

    fn smallest(&self, kind: usize, load: &Amounts<N>, balances: &Balances) -> Option<usize> {
        let mut bin_types = self.dense.kinds[kind].clone();
        bin_types.find(|&c| fits(load, &self.dense.rooms[c]) && balances.affords(&self.dense.job.bin_types[c].charges))
    }

    fn choose(
        &mut self,
        params: &Params<N>,
        limited: &[usize],
        remaining: &Amounts<N>,
        balances: &Balances,
    ) -> Option<(Bin, Fill<N>)> {
        let dense = self.dense;
        let value_left = dot(remaining, &params.rates);
        let forced = limited.first().map_or(0, |&at| self.active[at].min_bins);
        // Large bins now would leave the last of a one-per-bin item with nothing to share its bins with.
        let fair_price = if forced > 1 { params.oversize * value_left / f64::from(forced) } else { f64::MAX };
        let penalty =
            |price: f64| if price > fair_price { 1.0 - OVERSIZE_PENALTY * (1.0 - fair_price / price) } else { 1.0 };

        let mut estimates = Vec::new();
        for (demand, bin_types) in self.demands.iter().zip(&dense.kinds).filter(|(demand, _)| demand.items > 0) {
            let is_open =
                |&c: &usize| self.refusals[c] < MAX_REFUSALS && balances.affords(&dense.job.bin_types[c].charges);
            for bin_type in bin_types.clone().filter(is_open) {
                let price = dense.price(bin_type);
                let most = demand.max_factor * dot(&least(&dense.rooms[bin_type], &demand.load), &params.rates);
                let noise = 1.0 + params.type_noise * self.rng.f64();
                estimates.push((
                    (most / price).min(self.last_ratio[bin_type]) * penalty(price) * noise,
                    noise,
                    bin_type,
                ));
            }
        }
        self.filler.steps += estimates.len() as u64;

        let (mut best, mut best_ratio, mut tries) = (None, 0.0, 0);
        while let Some(top) =
            (0..estimates.len()).max_by(|&a, &b| estimates[a].0.total_cmp(&estimates[b].0).then(b.cmp(&a)))
        {
            let (estimate, noise, bin_type) = estimates.swap_remove(top);
            if best.is_some() && (estimate <= best_ratio || tries >= params.tries) {
                break;
            }
            self.filler.steps += estimates.len() as u64 / 4;
            let kind = dense.job.bin_types[bin_type].kind?;
            let bins_left = value_left / dense.price(bin_type);
            // An item is urgent once it forces about half as many bins as the remaining load would fill.
            let (urgent, critical) = match f64::from(forced) >= 0.5 * bins_left {
                true => (((0.5 * bins_left) as u32).max(1), forced.max(2)),
                false => (u32::MAX, u32::MAX),
            };
            let room = least(&dense.rooms[bin_type], &self.demands[kind].load);
            let request =
                FillRequest { active: &self.active, kind, room, rates: &params.rates, limited, urgent, critical };
            let fill = self.filler.fill(&request);
            if fill.taken.is_empty() {
                self.last_ratio[bin_type] = 0.0;
                continue;
            }
            tries += 1;
            self.last_ratio[bin_type] = fill.value / dense.price(bin_type);
            let shrunk = self.smallest(kind, &fill.load, balances).unwrap_or(bin_type);
            let is_missed = |&at: &usize| self.active[at].min_bins >= critical && !self.covers(&fill, at);
            let one_more_bin =
                if limited.iter().any(is_missed) { OVERHEAD_SHARE * dense.price(dense.kinds[kind].start) } else { 0.0 };
            let ratio = fill.value / (dense.price(shrunk) + one_more_bin) * penalty(dense.price(shrunk)) * noise;
            if ratio > best_ratio {
                let items = fill.taken.iter().map(|&(at, n)| (self.active[at].item, n)).collect();
                let bin = Bin { bin_type: shrunk, items };
                if (dense.job.accepts)(&bin) {
                    self.refusals[bin_type] = 0;
                    (best, best_ratio) = (Some((bin, fill)), ratio);
                } else {
                    self.refusals[bin_type] += 1;
                    self.last_ratio[bin_type] = 0.0;
                    self.filler.steps += 2000;
                }
            }
        }
        best
    }

    /// Whether a fill takes the item, or another that adds to the same counters and so lowers its `min_bins` too.
    fn covers(&self, fill: &Fill<N>, at: usize) -> bool {
        let adds_to = |at: usize| &self.dense.job.items[self.active[at].item].adds_to;
        fill.taken
            .iter()
            .any(|&(other, _)| other == at || (self.active[other].has_rules && adds_to(other) == adds_to(at)))
    }
}
