//! Fills one bin with as much value as a quick search finds.

use super::dense::{Amounts, Dense, dot, fits, least, plus, times};

/// How heavily stranded room, which no mix of items could use, counts against an item's value.
const IMBALANCE_PENALTY: f64 = 3.0;

/// A bin that wastes less than this share of its value is not improved further.
const NEGLIGIBLE: f64 = 0.002;

const MAX_SWAP_ROUNDS: u32 = 3;

/// An item that the pass is choosing from, and how many of it are left.
#[derive(Clone, Copy)]
pub(super) struct ActiveItem<const N: usize> {
    pub(super) item: usize,
    pub(super) need: Amounts<N>,
    pub(super) left: u32,
    pub(super) value: f64,
    /// How much a fill favours it, beyond its value.
    pub(super) bias: f64,
    /// How many more bins its ceilings force; 0 if it has none.
    pub(super) min_bins: u32,
    pub(super) has_rules: bool,
}

/// A filled bin.
#[derive(Clone)]
pub(super) struct Fill<const N: usize> {
    /// Positions among the active items, with counts.
    pub(super) taken: Vec<(usize, u32)>,
    pub(super) load: Amounts<N>,
    pub(super) value: f64,
}

/// Buffers that outlive one fill.
pub(super) struct Filler<'a, const N: usize> {
    dense: &'a Dense<'a, N>,
    taken: Vec<u32>,
    inside: Vec<usize>,
    eligible: Vec<usize>,
    fitting: Vec<usize>,
    counts: Vec<u32>,
    /// The ceilings that the items in the bin put on each counter, one entry for each such item.
    ceilings: Vec<smallvec::SmallVec<[u32; 2]>>,
    free: Amounts<N>,
    pub(super) steps: u64,
}

/// What a fill is asked to do.
pub(super) struct FillRequest<'a, const N: usize> {
    pub(super) active: &'a [ActiveItem<N>],
    pub(super) kind: usize,
    pub(super) room: Amounts<N>,
    pub(super) rates: &'a Amounts<N>,
    /// Positions of the items whose ceilings force more bins, those that force most first.
    pub(super) limited: &'a [usize],
    /// Items with at least this `min_bins` go in first.
    pub(super) urgent: u32,
    /// Items with at least this `min_bins` are never swapped out.
    pub(super) critical: u32,
}

impl<'a, const N: usize> Filler<'a, N> {
    pub(super) fn new(dense: &'a Dense<'a, N>) -> Self {
        Self {
            dense,
            taken: Vec::new(),
            inside: Vec::new(),
            eligible: Vec::new(),
            fitting: Vec::new(),
            counts: vec![0; dense.counters],
            ceilings: vec![Default::default(); dense.counters],
            free: [0.0; N],
            steps: 0,
        }
    }

    pub(super) fn fill(&mut self, request: &FillRequest<N>) -> Fill<N> {
        let (active, items) = (request.active, &self.dense.job.items);
        let suits = |at: usize| active[at].left > 0 && items[active[at].item].kinds.contains(request.kind);
        self.taken.resize(active.len().max(self.taken.len()), 0);
        self.free = request.room;
        self.eligible.clear();
        self.eligible.extend((0..active.len()).filter(|&at| suits(at) && fits(&active[at].need, &request.room)));
        self.steps += active.len() as u64 + 40;

        for &at in
            request.limited.iter().take_while(|&&at| active[at].min_bins >= request.urgent).filter(|&&at| suits(at))
        {
            let share = active[at].left.div_ceil(active[at].min_bins);
            self.put(active, at, self.most(active, at).min(share));
        }
        self.top_up(request);
        for _ in 0..MAX_SWAP_ROUNDS {
            if !self.swap(request) {
                break;
            }
        }

        let taken: Vec<_> = self.inside.iter().map(|&at| (at, self.taken[at])).collect();
        let value = taken.iter().map(|&(at, count)| active[at].value * f64::from(count)).sum();
        let load = plus(&request.room, &self.free, -1.0);
        taken.iter().for_each(|&(at, count)| self.take_out(active, at, count));
        Fill { taken, load, value }
    }

    /// Adds large items first, but avoids those that would leave the free room too unbalanced to fill.
    fn top_up(&mut self, request: &FillRequest<N>) {
        let active = request.active;
        let per_room: Amounts<N> = request.room.map(|room| if room > 0.0 { 1.0 / room } else { 0.0 });
        let ignored: Amounts<N> = std::array::from_fn(|axis| if self.dense.essential[axis] { 0.0 } else { 2.0 });
        let mut fitting = std::mem::take(&mut self.fitting);
        fitting.clone_from(&self.eligible);
        loop {
            self.steps += fitting.len() as u64;
            let (mut best, mut best_score) = (None, f64::MIN);
            fitting.retain(|&at| {
                let item = &active[at];
                if !fits(&item.need, &self.free) || self.allowed(active, at) == 0 {
                    return false;
                }
                let after = plus(&self.free, &item.need, -1.0);
                let shares = (0..N).map(|axis| after[axis] * per_room[axis] + ignored[axis]);
                let scarcest = shares.fold(1.0, |least, share| if share < least { share } else { least });
                let remaining = dot(&after, request.rates);
                let stranded =
                    remaining - dot(&least(&after, &request.room.map(|room| room * scarcest)), request.rates);
                let score = item.value * item.bias - IMBALANCE_PENALTY * stranded * stranded / (remaining + 1e-12);
                if score > best_score {
                    (best, best_score) = (Some(at), score);
                }
                true
            });
            let Some(at) = best else { break };
            let at_once = (times(&active[at].need, &self.free) / 4).max(1);
            self.put(active, at, at_once.min(self.allowed(active, at)));
        }
        self.fitting = fitting;
    }

    /// Swaps single items for copies of up to two others that are worth more. Returns whether it swapped any.
    fn swap(&mut self, request: &FillRequest<N>) -> bool {
        let active = request.active;
        let enough = NEGLIGIBLE * dot(&request.room, request.rates);
        let mut traded = false;
        for out in self.inside.clone() {
            if dot(&self.free, request.rates) <= enough {
                return false;
            }
            if self.taken[out] == 0 || active[out].min_bins >= request.critical {
                continue;
            }
            self.take_out(active, out, 1);
            let mut added = smallvec::SmallVec::<[(usize, u32); 2]>::new();
            let mut gain = -active[out].value * active[out].bias;
            while let Some((at, count)) = (added.len() < 2).then(|| self.best_addition(active, out)).flatten() {
                self.put(active, at, count);
                gain += active[at].value * active[at].bias * f64::from(count);
                added.push((at, count));
            }
            if gain > 1e-12 {
                traded = true;
            } else {
                added.into_iter().for_each(|(at, count)| self.take_out(active, at, count));
                self.put(active, out, 1);
            }
        }
        if traded {
            self.top_up(request);
        }
        traded
    }

    fn best_addition(&mut self, active: &[ActiveItem<N>], except: usize) -> Option<(usize, u32)> {
        /// More would use up the small items that later bins need to fill their gaps.
        const MAX_COPIES: u32 = 4;
        self.steps += self.eligible.len() as u64 / 2;
        let (mut best, mut best_value) = (None, 0.0);
        for &at in &self.eligible {
            let item = &active[at];
            if item.value * f64::from(MAX_COPIES) > best_value && fits(&item.need, &self.free) && at != except {
                let count = self.most(active, at).min(MAX_COPIES);
                if item.value * f64::from(count) > best_value {
                    (best, best_value) = (Some((at, count)), item.value * f64::from(count));
                }
            }
        }
        best
    }

    fn most(&self, active: &[ActiveItem<N>], at: usize) -> u32 {
        times(&active[at].need, &self.free).min(self.allowed(active, at))
    }

    /// How many more of the item are left and allowed by the ceilings.
    #[inline]
    fn allowed(&self, active: &[ActiveItem<N>], at: usize) -> u32 {
        let mut allowed = active[at].left - self.taken[at];
        if active[at].has_rules && allowed > 0 {
            let item = &self.dense.job.items[active[at].item];
            for &(counter, ceiling) in &item.ceilings {
                let Some(spare) = ceiling.checked_sub(self.counts[counter]) else { return 0 };
                if item.adds_to.contains(&counter) {
                    allowed = allowed.min(spare);
                }
            }
            for &counter in &item.adds_to {
                let spare = self.ceilings[counter].iter().map(|ceiling| ceiling - self.counts[counter]);
                allowed = spare.fold(allowed, u32::min);
            }
        }
        allowed
    }

    fn put(&mut self, active: &[ActiveItem<N>], at: usize, count: u32) {
        if count == 0 {
            return;
        }
        let item = &self.dense.job.items[active[at].item];
        if self.taken[at] == 0 {
            self.inside.push(at);
            item.ceilings.iter().for_each(|&(counter, ceiling)| self.ceilings[counter].push(ceiling));
        }
        self.taken[at] += count;
        self.free = plus(&self.free, &active[at].need, -f64::from(count));
        item.adds_to.iter().for_each(|&counter| self.counts[counter] += count);
    }

    fn take_out(&mut self, active: &[ActiveItem<N>], at: usize, count: u32) {
        let item = &self.dense.job.items[active[at].item];
        self.taken[at] -= count;
        self.free = plus(&self.free, &active[at].need, count.into());
        item.adds_to.iter().for_each(|&counter| self.counts[counter] -= count);
        if self.taken[at] == 0 {
            self.inside.retain(|&other| other != at);
            for &(counter, ceiling) in &item.ceilings {
                if let Some(position) = self.ceilings[counter].iter().position(|&known| known == ceiling) {
                    self.ceilings[counter].swap_remove(position);
                }
            }
        }
    }
}
