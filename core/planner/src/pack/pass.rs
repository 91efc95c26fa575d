//! One greedy pass: opens the container with the most value per dollar until nothing is left.

use fastrand::Rng;

use super::Bin;
use super::fill::{Fill, Filler, Order, Stock};
use super::shop::{Amounts, Shop, dot, fits, least, plus};
use crate::problem::quota::Balances;

/// A fill chooses among at most this many items, so a pass takes time in proportion to its bins.
const WINDOW: usize = 160;

/// The most that a container's worth is marked down for being larger than the style allows.
const OVERSIZE_HANDICAP: f64 = 0.05;

/// What one more bin wastes on overhead, as a share of the cheapest container's price.
const OVERHEAD_SHARE: f64 = 0.3;

/// A container whose bins the caller turns down this often in a row is given up.
const MOST_REFUSALS: u32 = 8;

/// How a pass goes about it.
pub(super) struct Style<'a, const N: usize> {
    pub(super) rates: Amounts<N>,
    /// By item: its value over what its resources are worth at the rates.
    pub(super) premiums: Option<&'a [f64]>,
    /// How many containers are filled before one is chosen.
    pub(super) looks: usize,
    /// How far chance sways the choice of container, as a share of its worth.
    pub(super) container_noise: f64,
    pub(super) item_noise: f64,
    /// When ceilings force many bins: how far above their average size one may be.
    pub(super) oversize: f64,
}

/// What each kind of container could still take.
#[derive(Clone, Copy)]
struct Demand<const N: usize> {
    load: Amounts<N>,
    highest_premium: f64,
    items: u32,
}

pub(super) struct Pass<'a, const N: usize> {
    shop: &'a Shop<'a, N>,
    pub(super) filler: Filler<'a, N>,
    pub(super) rng: Rng,
    stock: Vec<Stock<N>>,
    demands: Vec<Demand<N>>,
    /// By tally, over the stock that is left.
    marks_left: Vec<u32>,
    /// By container: the worth of its last fill. Stock only runs down, so the next is rarely better.
    last_worth: Vec<f64>,
    /// By container: how often the caller has turned its bins down.
    refusals: Vec<u32>,
}

impl<'a, const N: usize> Pass<'a, N> {
    pub(super) fn new(shop: &'a Shop<'a, N>) -> Self {
        let containers = shop.job.containers.len();
        Self {
            shop,
            filler: Filler::new(shop),
            rng: Rng::with_seed(shop.job.seed),
            stock: Vec::new(),
            demands: Vec::new(),
            marks_left: vec![0; shop.tallies],
            last_worth: vec![0.0; containers],
            refusals: vec![0; containers],
        }
    }

    /// Packs `items` for less than `limit`, or gives `None`.
    pub(super) fn run(
        &mut self,
        items: &[(usize, u32)],
        style: &Style<N>,
        mut balances: Balances,
        mut limit: f64,
    ) -> Option<Vec<Bin>> {
        let shop = self.shop;
        let mut backlog = self.queue(items, &style.rates);
        self.reset();
        let mut remaining = shop.load(items);
        let (mut bins, mut cost, mut best) = (Vec::new(), 0.0, None);
        loop {
            self.restock(&mut backlog, style);
            if self.stock.is_empty() {
                return if cost < limit { Some(bins) } else { best };
            }
            let chains = self.measure_chains();
            let last = backlog.is_empty().then(|| self.finish(&remaining, &balances)).flatten();
            if let Some(last) = last.filter(|last| cost + shop.price(last.container) < limit) {
                limit = cost + shop.price(last.container) - 1e-12;
                best = Some(bins.iter().cloned().chain([last]).collect());
            }
            // The rates are a lower bound, unless scarce containers undercut them.
            let any_scarce = shop.job.containers.iter().any(|c| c.scarce && balances.affords(&c.charges));
            if cost + if any_scarce { 0.0 } else { 0.99 * dot(&remaining, &style.rates) } >= limit {
                return best;
            }
            let Some((bin, fill)) = self.choose(style, &chains, &remaining, &balances) else { return best };
            let repeats = fill.taken.iter().map(|&(at, count)| self.stock[at].left / count).min().unwrap_or(1);
            // All but the last repeat, so that what is left over is not stranded alone.
            for _ in 0..if chains.is_empty() { repeats.saturating_sub(1).max(1) } else { repeats.div_ceil(4) } {
                let charges = &shop.job.containers[bin.container].charges;
                if !balances.affords(charges) {
                    break;
                }
                balances.pay(charges);
                fill.taken.iter().for_each(|&(at, count)| self.adjust(at, -i64::from(count)));
                remaining = plus(&remaining, &fill.load, -1.0);
                cost += shop.price(bin.container);
                bins.push(bin.clone());
            }
        }
    }

    /// The items in the order in which they enter the window, from the end. The bulkiest come last, so that the last
    /// items with ceilings still find others to share their bins with.
    fn queue(&mut self, items: &[(usize, u32)], rates: &Amounts<N>) -> Vec<(usize, u32)> {
        let (shop, mut queue) = (self.shop, items.to_vec());
        if queue.len() > WINDOW {
            self.rng.shuffle(&mut queue);
            let is_plain = |&(item, _): &(usize, u32)| shop.job.items[item].ceilings.is_empty();
            let bulk = |&(item, count): &(usize, u32)| dot(&shop.needs[item], rates) * f64::from(count);
            let mut plain: Vec<_> = queue.iter().copied().filter(is_plain).collect();
            plain.sort_by(|a, b| bulk(b).total_cmp(&bulk(a)));
            queue.iter_mut().filter(|item| is_plain(item)).zip(plain).for_each(|(slot, item)| *slot = item);
        }
        queue
    }

    fn reset(&mut self) {
        for stock in self.stock.drain(..) {
            self.shop.job.items[stock.item].marks.iter().for_each(|&tally| self.marks_left[tally] = 0);
        }
        self.demands.clear();
        self.demands.resize(self.shop.kinds.len(), Demand { load: [0.0; N], highest_premium: 0.0, items: 0 });
        self.last_worth.fill(f64::MAX);
    }

    fn restock(&mut self, backlog: &mut Vec<(usize, u32)>, style: &Style<N>) {
        self.stock.retain(|stock| stock.left > 0);
        if self.stock.len() > WINDOW * 3 / 4 || backlog.is_empty() {
            return;
        }
        for (index, count) in backlog.drain(backlog.len().saturating_sub(WINDOW - self.stock.len())..) {
            let (item, need) = (&self.shop.job.items[index], self.shop.needs[index]);
            let premium = style.premiums.map_or(1.0, |premiums| premiums[index]);
            // Items that few kinds take go first; the rest can fill any bin later.
            let choosiness = 1.0 - item.kinds.count_ones(..) as f64 / item.kinds.len() as f64;
            self.stock.push(Stock {
                item: index,
                need,
                left: 0,
                value: premium * dot(&need, &style.rates),
                pull: (1.0 + choosiness) * (1.0 + style.item_noise * self.rng.f64()),
                depth: 0,
                has_rules: !item.marks.is_empty() || !item.ceilings.is_empty(),
            });
            self.adjust(self.stock.len() - 1, count.into());
            item.kinds
                .ones()
                .for_each(|kind| self.demands[kind].highest_premium = self.demands[kind].highest_premium.max(premium));
        }
        self.last_worth.fill(f64::MAX);
    }

    fn adjust(&mut self, at: usize, change: i64) {
        let shifted = |count: u32| (i64::from(count) + change) as u32;
        let stock = &mut self.stock[at];
        stock.left = shifted(stock.left);
        let item = &self.shop.job.items[stock.item];
        item.marks.iter().for_each(|&tally| self.marks_left[tally] = shifted(self.marks_left[tally]));
        for kind in item.kinds.ones() {
            let demand = &mut self.demands[kind];
            demand.load = plus(&demand.load, &stock.need, change as f64);
            demand.items = shifted(demand.items);
            self.filler.steps += 1;
        }
    }

    /// Sets each item's depth, and returns those that have one, deepest first.
    fn measure_chains(&mut self) -> Vec<usize> {
        let mut chains = Vec::new();
        for (at, stock) in self.stock.iter_mut().enumerate().filter(|(_, stock)| stock.has_rules) {
            let item = &self.shop.job.items[stock.item];
            let own = item.ceilings.iter().filter(|(tally, ceiling)| *ceiling > 0 && item.marks.contains(tally));
            stock.depth = own.map(|&(tally, ceiling)| self.marks_left[tally].div_ceil(ceiling)).max().unwrap_or(0);
            if stock.depth > 0 {
                chains.push(at);
            }
        }
        chains.sort_by_key(|&at| std::cmp::Reverse((self.stock[at].depth, self.stock[at].left)));
        chains
    }

    /// The cheapest single bin for all that is left.
    fn finish(&mut self, remaining: &Amounts<N>, balances: &Balances) -> Option<Bin> {
        let items = &self.shop.job.items;
        let count: u32 = self.stock.iter().map(|stock| stock.left).sum();
        let kinds = (0..self.demands.len()).filter(|&kind| self.demands[kind].items == count);
        let holding = kinds.filter_map(|kind| self.smallest(kind, remaining, balances));
        let container = holding.min_by(|&a, &b| self.shop.price(a).total_cmp(&self.shop.price(b)))?;
        let mut ceilings = self.stock.iter().flat_map(|stock| &items[stock.item].ceilings);
        let bin = || Bin { container, items: self.stock.iter().map(|stock| (stock.item, stock.left)).collect() };
        let is_allowed = ceilings.all(|&(tally, ceiling)| self.marks_left[tally] <= ceiling);
        is_allowed.then(bin).filter(|bin| (self.shop.job.accepts)(bin))
    }

    fn smallest(&self, kind: usize, load: &Amounts<N>, balances: &Balances) -> Option<usize> {
        let mut containers = self.shop.kinds[kind].clone();
        containers.find(|&c| fits(load, &self.shop.rooms[c]) && balances.affords(&self.shop.job.containers[c].charges))
    }

    fn choose(
        &mut self,
        style: &Style<N>,
        chains: &[usize],
        remaining: &Amounts<N>,
        balances: &Balances,
    ) -> Option<(Bin, Fill<N>)> {
        let shop = self.shop;
        let worth_left = dot(remaining, &style.rates);
        let forced = chains.first().map_or(0, |&at| self.stock[at].depth);
        // Large bins now would leave the last of a one-per-bin item with nothing to share its bins with.
        let fair_price = if forced > 1 { style.oversize * worth_left / f64::from(forced) } else { f64::MAX };
        let handicap =
            |price: f64| if price > fair_price { 1.0 - OVERSIZE_HANDICAP * (1.0 - fair_price / price) } else { 1.0 };

        let mut hopes = Vec::new();
        for (demand, containers) in self.demands.iter().zip(&shop.kinds).filter(|(demand, _)| demand.items > 0) {
            let is_open =
                |&c: &usize| self.refusals[c] < MOST_REFUSALS && balances.affords(&shop.job.containers[c].charges);
            for container in containers.clone().filter(is_open) {
                let price = shop.price(container);
                let most = demand.highest_premium * dot(&least(&shop.rooms[container], &demand.load), &style.rates);
                let luck = 1.0 + style.container_noise * self.rng.f64();
                hopes.push(((most / price).min(self.last_worth[container]) * handicap(price) * luck, luck, container));
            }
        }
        self.filler.steps += hopes.len() as u64;

        let (mut best, mut best_worth, mut looks) = (None, 0.0, 0);
        while let Some(top) = (0..hopes.len()).max_by(|&a, &b| hopes[a].0.total_cmp(&hopes[b].0).then(b.cmp(&a))) {
            let (hope, luck, container) = hopes.swap_remove(top);
            if best.is_some() && (hope <= best_worth || looks >= style.looks) {
                break;
            }
            self.filler.steps += hopes.len() as u64 / 4;
            let kind = shop.job.containers[container].kind?;
            let bins_left = worth_left / shop.price(container);
            // A chain matters once it is about half as long as the number of such bins that the rest would fill.
            let (urgent, critical) = match f64::from(forced) >= 0.5 * bins_left {
                true => (((0.5 * bins_left) as u32).max(1), forced.max(2)),
                false => (u32::MAX, u32::MAX),
            };
            let room = least(&shop.rooms[container], &self.demands[kind].load);
            let order = Order { stock: &self.stock, kind, room, rates: &style.rates, chains, urgent, critical };
            let fill = self.filler.fill(&order);
            if fill.taken.is_empty() {
                self.last_worth[container] = 0.0;
                continue;
            }
            looks += 1;
            self.last_worth[container] = fill.value / shop.price(container);
            let shrunk = self.smallest(kind, &fill.load, balances).unwrap_or(container);
            let is_missed = |&at: &usize| self.stock[at].depth >= critical && !self.covers(&fill, at);
            let one_more_bin =
                if chains.iter().any(is_missed) { OVERHEAD_SHARE * shop.price(shop.kinds[kind].start) } else { 0.0 };
            let worth = fill.value / (shop.price(shrunk) + one_more_bin) * handicap(shop.price(shrunk)) * luck;
            if worth > best_worth {
                let items = fill.taken.iter().map(|&(at, n)| (self.stock[at].item, n)).collect();
                let bin = Bin { container: shrunk, items };
                if (shop.job.accepts)(&bin) {
                    self.refusals[container] = 0;
                    (best, best_worth) = (Some((bin, fill)), worth);
                } else {
                    self.refusals[container] += 1;
                    self.last_worth[container] = 0.0;
                    self.filler.steps += 2000;
                }
            }
        }
        best
    }

    /// Whether a fill shortens the chain that an item is in. Items pinned to different kinds may share one.
    fn covers(&self, fill: &Fill<N>, at: usize) -> bool {
        let marks = |at: usize| &self.shop.job.items[self.stock[at].item].marks;
        fill.taken.iter().any(|&(other, _)| other == at || (self.stock[other].has_rules && marks(other) == marks(at)))
    }
}
