//! Fills one container with as much value as a quick search finds.

use super::shop::{Amounts, Shop, dot, fits, least, plus, times};

/// How heavily room that no mix of items could use weighs against an item's value.
const LOPSIDEDNESS: f64 = 3.0;

/// A bin that wastes less than this share of its worth is not worth polishing.
const NEGLIGIBLE: f64 = 0.002;

const MOST_SWAP_ROUNDS: u32 = 3;

/// What is left of one item.
#[derive(Clone, Copy)]
pub(super) struct Stock<const N: usize> {
    pub(super) item: usize,
    pub(super) need: Amounts<N>,
    pub(super) left: u32,
    pub(super) value: f64,
    /// How much a fill favours it, beyond its value.
    pub(super) pull: f64,
    /// How many more bins its ceilings force; 0 if it has none.
    pub(super) depth: u32,
    pub(super) has_rules: bool,
}

/// A filled container.
#[derive(Clone)]
pub(super) struct Fill<const N: usize> {
    /// Positions in the stock, with counts.
    pub(super) taken: Vec<(usize, u32)>,
    pub(super) load: Amounts<N>,
    pub(super) value: f64,
}

/// Buffers that outlive one fill.
pub(super) struct Filler<'a, const N: usize> {
    shop: &'a Shop<'a, N>,
    taken: Vec<u32>,
    inside: Vec<usize>,
    eligible: Vec<usize>,
    fitting: Vec<usize>,
    tallies: Vec<u32>,
    /// The ceilings that the items in the bin put on each tally, one entry for each such item.
    ceilings: Vec<smallvec::SmallVec<[u32; 2]>>,
    free: Amounts<N>,
    pub(super) steps: u64,
}

/// What a fill is asked to do.
pub(super) struct Order<'a, const N: usize> {
    pub(super) stock: &'a [Stock<N>],
    pub(super) kind: usize,
    pub(super) room: Amounts<N>,
    pub(super) rates: &'a Amounts<N>,
    /// The stock that has a depth, deepest first.
    pub(super) chains: &'a [usize],
    /// Items at least this deep go in first.
    pub(super) urgent: u32,
    /// Items at least this deep stay in.
    pub(super) critical: u32,
}

impl<'a, const N: usize> Filler<'a, N> {
    pub(super) fn new(shop: &'a Shop<'a, N>) -> Self {
        Self {
            shop,
            taken: Vec::new(),
            inside: Vec::new(),
            eligible: Vec::new(),
            fitting: Vec::new(),
            tallies: vec![0; shop.tallies],
            ceilings: vec![Default::default(); shop.tallies],
            free: [0.0; N],
            steps: 0,
        }
    }

    pub(super) fn fill(&mut self, order: &Order<N>) -> Fill<N> {
        let (stock, items) = (order.stock, &self.shop.job.items);
        let suits = |at: usize| stock[at].left > 0 && items[stock[at].item].kinds.contains(order.kind);
        self.taken.resize(stock.len().max(self.taken.len()), 0);
        self.free = order.room;
        self.eligible.clear();
        self.eligible.extend((0..stock.len()).filter(|&at| suits(at) && fits(&stock[at].need, &order.room)));
        self.steps += stock.len() as u64 + 40;

        for &at in order.chains.iter().take_while(|&&at| stock[at].depth >= order.urgent).filter(|&&at| suits(at)) {
            let share = stock[at].left.div_ceil(stock[at].depth);
            self.put(stock, at, self.most(stock, at).min(share));
        }
        self.top_up(order);
        for _ in 0..MOST_SWAP_ROUNDS {
            if !self.swap(order) {
                break;
            }
        }

        let taken: Vec<_> = self.inside.iter().map(|&at| (at, self.taken[at])).collect();
        let value = taken.iter().map(|&(at, count)| stock[at].value * f64::from(count)).sum();
        let load = plus(&order.room, &self.free, -1.0);
        taken.iter().for_each(|&(at, count)| self.take_out(stock, at, count));
        Fill { taken, load, value }
    }

    /// Adds large items first, but holds back those that would leave the free room too lopsided to fill.
    fn top_up(&mut self, order: &Order<N>) {
        let stock = order.stock;
        let per_room: Amounts<N> = order.room.map(|room| if room > 0.0 { 1.0 / room } else { 0.0 });
        let ignored: Amounts<N> = std::array::from_fn(|axis| if self.shop.essential[axis] { 0.0 } else { 2.0 });
        let mut fitting = std::mem::take(&mut self.fitting);
        fitting.clone_from(&self.eligible);
        loop {
            self.steps += fitting.len() as u64;
            let (mut best, mut best_score) = (None, f64::MIN);
            fitting.retain(|&at| {
                let item = &stock[at];
                if !fits(&item.need, &self.free) || self.allowed(stock, at) == 0 {
                    return false;
                }
                let after = plus(&self.free, &item.need, -1.0);
                let shares = (0..N).map(|axis| after[axis] * per_room[axis] + ignored[axis]);
                let scarcest = shares.fold(1.0, |least, share| if share < least { share } else { least });
                let remaining = dot(&after, order.rates);
                let stranded = remaining - dot(&least(&after, &order.room.map(|room| room * scarcest)), order.rates);
                let score = item.value * item.pull - LOPSIDEDNESS * stranded * stranded / (remaining + 1e-12);
                if score > best_score {
                    (best, best_score) = (Some(at), score);
                }
                true
            });
            let Some(at) = best else { break };
            let at_once = (times(&stock[at].need, &self.free) / 4).max(1);
            self.put(stock, at, at_once.min(self.allowed(stock, at)));
        }
        self.fitting = fitting;
    }

    /// Trades single items for up to two sorts of others that are worth more. Returns whether any trade was made.
    fn swap(&mut self, order: &Order<N>) -> bool {
        let stock = order.stock;
        let enough = NEGLIGIBLE * dot(&order.room, order.rates);
        let mut traded = false;
        for out in self.inside.clone() {
            if dot(&self.free, order.rates) <= enough {
                return false;
            }
            if self.taken[out] == 0 || stock[out].depth >= order.critical {
                continue;
            }
            self.take_out(stock, out, 1);
            let mut added = smallvec::SmallVec::<[(usize, u32); 2]>::new();
            let mut gain = -stock[out].value * stock[out].pull;
            while let Some((at, count)) = (added.len() < 2).then(|| self.best_addition(stock, out)).flatten() {
                self.put(stock, at, count);
                gain += stock[at].value * stock[at].pull * f64::from(count);
                added.push((at, count));
            }
            if gain > 1e-12 {
                traded = true;
            } else {
                added.into_iter().for_each(|(at, count)| self.take_out(stock, at, count));
                self.put(stock, out, 1);
            }
        }
        if traded {
            self.top_up(order);
        }
        traded
    }

    fn best_addition(&mut self, stock: &[Stock<N>], except: usize) -> Option<(usize, u32)> {
        /// More would use up the small items that later bins need to fill their gaps.
        const MOST_COPIES: u32 = 4;
        self.steps += self.eligible.len() as u64 / 2;
        let (mut best, mut best_value) = (None, 0.0);
        for &at in &self.eligible {
            let item = &stock[at];
            if item.value * f64::from(MOST_COPIES) > best_value && fits(&item.need, &self.free) && at != except {
                let count = self.most(stock, at).min(MOST_COPIES);
                if item.value * f64::from(count) > best_value {
                    (best, best_value) = (Some((at, count)), item.value * f64::from(count));
                }
            }
        }
        best
    }

    fn most(&self, stock: &[Stock<N>], at: usize) -> u32 {
        times(&stock[at].need, &self.free).min(self.allowed(stock, at))
    }

    /// How many more the stock and the ceilings allow.
    #[inline]
    fn allowed(&self, stock: &[Stock<N>], at: usize) -> u32 {
        let mut allowed = stock[at].left - self.taken[at];
        if stock[at].has_rules && allowed > 0 {
            let item = &self.shop.job.items[stock[at].item];
            for &(tally, ceiling) in &item.ceilings {
                let Some(spare) = ceiling.checked_sub(self.tallies[tally]) else { return 0 };
                if item.marks.contains(&tally) {
                    allowed = allowed.min(spare);
                }
            }
            for &tally in &item.marks {
                let spare = self.ceilings[tally].iter().map(|ceiling| ceiling - self.tallies[tally]);
                allowed = spare.fold(allowed, u32::min);
            }
        }
        allowed
    }

    fn put(&mut self, stock: &[Stock<N>], at: usize, count: u32) {
        if count == 0 {
            return;
        }
        let item = &self.shop.job.items[stock[at].item];
        if self.taken[at] == 0 {
            self.inside.push(at);
            item.ceilings.iter().for_each(|&(tally, ceiling)| self.ceilings[tally].push(ceiling));
        }
        self.taken[at] += count;
        self.free = plus(&self.free, &stock[at].need, -f64::from(count));
        item.marks.iter().for_each(|&tally| self.tallies[tally] += count);
    }

    fn take_out(&mut self, stock: &[Stock<N>], at: usize, count: u32) {
        let item = &self.shop.job.items[stock[at].item];
        self.taken[at] -= count;
        self.free = plus(&self.free, &stock[at].need, count.into());
        item.marks.iter().for_each(|&tally| self.tallies[tally] -= count);
        if self.taken[at] == 0 {
            self.inside.retain(|&other| other != at);
            for &(tally, ceiling) in &item.ceilings {
                if let Some(position) = self.ceilings[tally].iter().position(|&known| known == ceiling) {
                    self.ceilings[tally].swap_remove(position);
                }
            }
        }
    }
}
