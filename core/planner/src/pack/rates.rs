//! What a unit of each resource is worth: the dual prices of buying fractions of bin types to cover a demand.

use super::dense::{Amounts, dot};
use crate::problem::axes::Vector;

/// The simplex method needs a handful of pivots at this size; the cap only guards against cycling.
const MAX_PIVOTS: usize = 40;

/// The share of the cost that is spread over all axes, so that one with room to spare is still worth something.
const FLOOR: f64 = 0.002;

/// Solves `min price·x` subject to `rooms·x ≥ demand`, which has one row for each axis, and returns its duals.
pub(super) fn rates<const N: usize>(
    offers: impl Iterator<Item = (f64, Amounts<N>)>,
    demand: &Amounts<N>,
) -> Amounts<N> {
    // In units of the demand every right-hand side is 1, whatever the magnitudes of bytes and cores.
    let per_demand: Amounts<N> = demand.map(|amount| if amount > 0.0 { 1.0 / amount } else { 0.0 });
    let mut columns: Vec<(f64, Amounts<N>)> = offers
        .map(|(price, room)| (price, std::array::from_fn(|axis| (room[axis] * per_demand[axis]).min(1.0))))
        .collect();
    let covers = |axis: usize| {
        columns.iter().filter(move |(_, room)| room[axis] > 0.0).map(move |(price, room)| price / room[axis])
    };
    // The start buys each axis alone, at more than any bin type would charge for it.
    let mut costs: Amounts<N> =
        std::array::from_fn(|axis| covers(axis).reduce(f64::min).map_or(0.0, |cost| 2.0 * cost));
    let unit = |axis: usize, sign: f64| std::array::from_fn(|at| if at == axis { sign } else { 0.0 });
    let mut inverse: [Amounts<N>; N] = std::array::from_fn(|axis| unit(axis, 1.0));
    let mut amounts: Amounts<N> = costs.map(|cost| if cost > 0.0 { 1.0 } else { 0.0 });
    columns.extend((0..N).map(|axis| (0.0, unit(axis, -1.0))));

    let mut duals = costs;
    for _ in 0..MAX_PIVOTS {
        let scale: f64 = duals.iter().map(|dual| dual.abs()).sum();
        let gain =
            |(price, room): &(f64, Amounts<N>)| (dot(&duals, room) - price) / if *price > 0.0 { *price } else { scale };
        let best = columns.iter().map(|column| (gain(column), column)).max_by(|a, b| a.0.total_cmp(&b.0));
        let Some((_, (price, room))) = best.filter(|(gain, _)| *gain > 1e-9) else { break };
        let direction: Amounts<N> = std::array::from_fn(|row| dot(&inverse[row], room));
        let step = |row: usize| amounts[row] / direction[row];
        let Some(pivot) = (0..N).filter(|&row| direction[row] > 1e-12).min_by(|&a, &b| step(a).total_cmp(&step(b)))
        else {
            break;
        };
        inverse[pivot] = inverse[pivot].map(|entry| entry / direction[pivot]);
        amounts[pivot] /= direction[pivot];
        for row in (0..N).filter(|&row| row != pivot) {
            inverse[row] = super::dense::plus(&inverse[row], &inverse[pivot], -direction[row]);
            amounts[row] -= amounts[pivot] * direction[row];
        }
        costs[pivot] = *price;
        duals = std::array::from_fn(|axis| (0..N).map(|row| costs[row] * inverse[row][axis]).sum());
    }
    let floor = (FLOOR * duals.iter().map(|dual| dual.max(0.0)).sum::<f64>()).max(1e-12);
    std::array::from_fn(|axis| duals[axis].max(floor) * per_demand[axis])
}

/// [`rates`] for callers outside the packer. Axes past the sixteenth are taken to be free.
pub(crate) fn unit_rates<'a>(offers: impl Iterator<Item = (f64, &'a Vector)>, demand: &Vector) -> Vec<f64> {
    let narrow =
        |amounts: &Vector| std::array::from_fn(|axis| amounts.get(axis).map_or(0.0, |&amount| amount.max(0) as f64));
    rates::<16>(offers.map(|(price, room)| (price, narrow(room))), &narrow(demand)).into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_rates_price_the_two_types_that_bracket_the_demand() {
        // Both middle types cost 3 a core and 0.5 a GiB; the outer ones are costlier than that.
        let offers = [(5.0, [1.0, 1.0]), (4.0, [1.0, 2.0]), (5.0, [1.0, 4.0]), (8.0, [1.0, 8.0])];
        let [cpu, memory] = rates(offers.into_iter(), &[100.0, 300.0]);
        assert!((cpu - 3.0).abs() < 1e-9 && (memory - 0.5).abs() < 1e-9, "{cpu} and {memory}");
    }

    #[test]
    fn an_axis_with_room_to_spare_is_nearly_free() {
        let [cpu, memory] = rates([(4.0, [1.0, 2.0])].into_iter(), &[100.0, 10.0]);
        assert!((cpu - 4.0).abs() < 1e-9 && memory * 10.0 < 0.01 * cpu * 100.0, "{cpu} and {memory}");
    }
}
