//! A price that no set of nodes can beat.
//!
//! Put a price on a millicore, a MiB and a pod slot, such that no type's allocatable is worth more than the type costs.
//! Any nodes that hold the pods then cost at least what the pods' requests are worth. Every choice of prices gives a
//! valid bound, and this takes the best on a grid. It knows nothing of whole nodes, placement rules or NodePools, so
//! the cheapest real cluster may lie well above it.

use crate::instance_types::{Amounts, BenchType};

const GRID: u32 = 100;

/// Dollars an hour for `demand`, when each node loses `overhead` to daemons.
pub(super) fn lower_bound(demand: Amounts, overhead: Amounts, instance_types: &[BenchType]) -> f64 {
    // The part of the whole demand that each type holds, by resource.
    let share = |instance_type: &BenchType| {
        [0, 1, 2].map(|r| (instance_type.allocatable()[r] - overhead[r]).max(0.0) / demand[r])
    };
    let offers: Vec<_> =
        instance_types.iter().map(|instance_type| (instance_type.hourly_price, share(instance_type))).collect();
    let bound = |weights: [u32; 3]| {
        let worth = |share: &Amounts| (0..3).map(|r| f64::from(weights[r]) * share[r]).sum::<f64>() / f64::from(GRID);
        offers.iter().map(|(price, share)| price / worth(share)).fold(f64::INFINITY, f64::min)
    };
    let grid = (0..=GRID).flat_map(|cpu| (0..=GRID - cpu).map(move |memory| [cpu, memory, GRID - cpu - memory]));
    grid.map(bound).fold(0.0, f64::max)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_bound_meets_the_price_of_a_perfect_mix() {
        let instance_type = |cores, mebibytes, hourly_price| BenchType {
            name: String::new(),
            zones: Vec::new(),
            hourly_price,
            cores,
            mebibytes,
            pods: 100,
        };
        let instance_types = [instance_type(9, 2010, 1.0), instance_type(3, 8010, 1.0), instance_type(9, 8010, 5.0)];
        // Daemons and KWOK take one core, so one each of the first two holds exactly this.
        let bound = lower_bound([10_000.0, 10_000.0, 10.0], [900.0, 0.0, 1.0], &instance_types);
        assert!((bound - 2.0).abs() < 1e-9, "{bound}");
    }
}
