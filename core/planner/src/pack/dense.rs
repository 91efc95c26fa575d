//! A job's numbers in fixed-width arrays, which the compiler turns into vector instructions.

use std::ops::Range;

use super::{Bin, Job};

/// Whole numbers below 2^53, so sums and comparisons are exact.
pub(super) type Amounts<const N: usize> = [f64; N];

pub(super) struct Dense<'a, const N: usize> {
    pub(super) job: &'a Job<'a>,
    /// By item.
    pub(super) needs: Vec<Amounts<N>>,
    /// By bin type.
    pub(super) rooms: Vec<Amounts<N>>,
    /// The bin types of each kind.
    pub(super) kinds: Vec<Range<usize>>,
    pub(super) counters: usize,
    /// The axes that every item uses: when one of these runs out, the rest of a bin is lost.
    pub(super) essential: [bool; N],
}

impl<'a, const N: usize> Dense<'a, N> {
    pub(super) fn new(job: &'a Job<'a>, axes: &[usize]) -> Self {
        let narrow =
            |amounts: &[i64]| std::array::from_fn(|at| axes.get(at).map_or(0.0, |&axis| amounts[axis].max(0) as f64));
        let needs: Vec<Amounts<N>> = job.items.iter().map(|item| narrow(&item.need)).collect();
        let mut kinds = vec![0..0; job.items.first().map_or(0, |item| item.kinds.len())];
        for (index, kind) in job.bin_types.iter().enumerate().filter_map(|(index, c)| Some((index, c.kind?))) {
            kinds[kind] = if kinds[kind].is_empty() { index } else { kinds[kind].start }..index + 1;
        }
        let counters =
            job.items.iter().flat_map(|item| &item.ceilings).map(|(counter, _)| counter + 1).max().unwrap_or(0);
        let essential = std::array::from_fn(|axis| needs.iter().all(|need| need[axis] > 0.0));
        Self { job, rooms: job.bin_types.iter().map(|c| narrow(&c.room)).collect(), needs, kinds, counters, essential }
    }

    pub(super) fn price(&self, bin_type: usize) -> f64 {
        self.job.bin_types[bin_type].price
    }

    pub(super) fn cost(&self, bins: &[Bin]) -> f64 {
        bins.iter().map(|bin| self.price(bin.bin_type)).sum()
    }

    pub(super) fn load(&self, items: &[(usize, u32)]) -> Amounts<N> {
        items.iter().fold([0.0; N], |load, &(item, count)| plus(&load, &self.needs[item], count.into()))
    }
}

#[inline]
pub(super) fn fits<const N: usize>(need: &Amounts<N>, room: &Amounts<N>) -> bool {
    // No early exit: branches cost more here than the comparisons.
    need.iter().zip(room).fold(true, |all, (need, room)| all & (need <= room))
}

#[inline]
pub(super) fn plus<const N: usize>(base: &Amounts<N>, amount: &Amounts<N>, times: f64) -> Amounts<N> {
    std::array::from_fn(|axis| base[axis] + amount[axis] * times)
}

#[inline]
pub(super) fn least<const N: usize>(a: &Amounts<N>, b: &Amounts<N>) -> Amounts<N> {
    std::array::from_fn(|axis| if a[axis] < b[axis] { a[axis] } else { b[axis] })
}

#[inline]
pub(super) fn dot<const N: usize>(a: &Amounts<N>, b: &Amounts<N>) -> f64 {
    a.iter().zip(b).map(|(a, b)| a * b).sum()
}

/// How many times `need` fits in `room`.
#[inline]
pub(super) fn times<const N: usize>(need: &Amounts<N>, room: &Amounts<N>) -> u32 {
    let ratios = need.iter().zip(room).map(|(need, room)| if *need > 0.0 { room / need } else { f64::MAX });
    ratios.fold(f64::MAX, |least, ratio| if ratio < least { ratio } else { least }) as u32
}
