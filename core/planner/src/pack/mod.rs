//! Vector bin packing with bin types of many sizes and prices. It knows nothing of Kubernetes.
//!
//! Each item gets a value from the dual prices of the fractional relaxation ([`rates`]). A greedy [`pass`] repeatedly
//! opens the bin type whose best [`fill`] has the most value per dollar. Between passes, items that ended up in
//! wasteful bins gain value. Large items are also packed by [`patterns`]. Then a local [`search`] empties a few bins at
//! a time and packs their items again.
//!
//! A *kind* is a set of bin types that take the same items. *Counters* with *ceilings* limit which items share a bin.

mod dense;
mod fill;
mod pass;
mod patterns;
mod rates;
mod search;

use fixedbitset::FixedBitSet;

use crate::problem::axes::{self, Vector};
use crate::problem::quota::{Balances, Charges};
pub(crate) use rates::unit_rates;

pub(crate) struct Item {
    pub(crate) need: Vector,
    pub(crate) count: u32,
    /// The kinds of bin type that may hold it.
    pub(crate) kinds: FixedBitSet,
    /// The counters that it adds one to.
    pub(crate) adds_to: Vec<usize>,
    /// In a bin that holds it, each of these counters must not exceed its ceiling.
    pub(crate) ceilings: Vec<(usize, u32)>,
}

pub(crate) struct BinType {
    /// `None` for the type of a bin in the starting solution, of which no more may be opened.
    pub(crate) kind: Option<usize>,
    pub(crate) price: f64,
    pub(crate) room: Vector,
    pub(crate) charges: Charges,
    /// So few are available that its price must not set the rates.
    pub(crate) scarce: bool,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Bin {
    pub(crate) bin_type: usize,
    pub(crate) items: Vec<(usize, u32)>,
}

pub(crate) struct Job<'a> {
    pub(crate) items: Vec<Item>,
    /// Those of one kind lie together, cheapest first.
    pub(crate) bin_types: Vec<BinType>,
    /// What is left under the limits before any bin is opened.
    pub(crate) balances: Balances,
    /// The caller's own test of a bin.
    pub(crate) accepts: &'a dyn Fn(&Bin) -> bool,
    pub(crate) seed: u64,
    /// The search budget: roughly, how many times an item may be considered for a bin.
    pub(crate) steps: u64,
}

/// The usual number of search steps. A larger batch has smaller rounding losses, so it needs fewer for each pod.
pub(crate) fn steps_for(pods: usize) -> f64 {
    let pods = pods as f64;
    30_000.0 * pods.sqrt().min(pods / 4.0) + 250.0 * pods
}

/// A packing of all the items that costs no more than `start`, or `None` if there are too many axes to search.
pub(crate) fn improve(job: &Job, start: Vec<Bin>) -> Option<Vec<Bin>> {
    let mut total: Vector = job.items.first()?.need.iter().map(|_| 0).collect();
    job.items.iter().for_each(|item| axes::add(&mut total, &item.need, item.count.into()));
    let can_run_out = |&axis: &usize| total[axis] > 0 && job.bin_types.iter().any(|c| c.room[axis] < total[axis]);
    let mut binding: Vec<usize> = (0..total.len()).filter(can_run_out).collect();
    // Every item needs a value, so an axis that they all use must stay.
    let used_by_all = (0..total.len()).filter(|&axis| job.items.iter().all(|item| item.need[axis] > 0));
    if !used_by_all.clone().any(|axis| binding.contains(&axis)) {
        binding.push(used_by_all.clone().next()?);
    }
    match binding.len() {
        ..=4 => Some(search::run(&dense::Dense::<4>::new(job, &binding), start)),
        5..=16 => Some(search::run(&dense::Dense::<16>::new(job, &binding), start)),
        _ => None,
    }
}
