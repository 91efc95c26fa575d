//! Vector bin packing with bins of many sizes and prices. It knows nothing of Kubernetes.
//!
//! Each item gets a value from the dual prices of the fractional relaxation ([`rates`]). A pass ([`pass`]) opens,
//! again and again, the container whose best fill ([`fill`]) has the most value per dollar. Between passes, items that
//! ended up in wasteful bins gain value. Then a local search ([`search`]) takes a few bins apart at a time and packs
//! them again.

mod fill;
mod pass;
mod rates;
mod search;
mod shop;

use fixedbitset::FixedBitSet;

use crate::problem::axes::{self, Vector};
use crate::problem::quota::{Balances, Charges};
pub(crate) use rates::unit_rates;

pub(crate) struct Item {
    pub(crate) need: Vector,
    pub(crate) count: u32,
    /// The kinds of container that may hold it.
    pub(crate) kinds: FixedBitSet,
    /// The tallies that it adds one to.
    pub(crate) marks: Vec<usize>,
    /// In a bin that holds it, each of these tallies may be at most so high.
    pub(crate) ceilings: Vec<(usize, u32)>,
}

pub(crate) struct Container {
    /// `None` for one that a starting bin uses, and that is not for sale.
    pub(crate) kind: Option<usize>,
    pub(crate) price: f64,
    pub(crate) room: Vector,
    pub(crate) charges: Charges,
    /// There are too few of it to set the going rate.
    pub(crate) scarce: bool,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Bin {
    pub(crate) container: usize,
    pub(crate) items: Vec<(usize, u32)>,
}

pub(crate) struct Job<'a> {
    pub(crate) items: Vec<Item>,
    /// Those of one kind lie together, cheapest first.
    pub(crate) containers: Vec<Container>,
    /// Before any bin is paid for.
    pub(crate) balances: Balances,
    /// The caller's own test of a bin.
    pub(crate) accepts: &'a dyn Fn(&Bin) -> bool,
    pub(crate) seed: u64,
    /// Roughly, how many times an item may be weighed for a bin.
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
    let can_run_out = |&axis: &usize| total[axis] > 0 && job.containers.iter().any(|c| c.room[axis] < total[axis]);
    let mut binding: Vec<usize> = (0..total.len()).filter(can_run_out).collect();
    // Every item needs a value, so an axis that they all use must stay.
    let used_by_all = (0..total.len()).filter(|&axis| job.items.iter().all(|item| item.need[axis] > 0));
    if !used_by_all.clone().any(|axis| binding.contains(&axis)) {
        binding.push(used_by_all.clone().next()?);
    }
    match binding.len() {
        ..=4 => Some(search::run(&shop::Shop::<4>::new(job, &binding), start)),
        5..=16 => Some(search::run(&shop::Shop::<16>::new(job, &binding), start)),
        _ => None,
    }
}
