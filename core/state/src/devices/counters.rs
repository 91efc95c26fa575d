//! DRA's counters: what the partitions of a device draw from, and the remaining capacity of a shareable device.

use std::collections::BTreeMap;

use joiner_model::{DeviceCapacity, Text};

use crate::wire::{self, Amount, SliceSpec};

/// What a partition takes of one counter.
#[derive(Clone, Debug)]
pub(super) struct CounterUse {
    /// Its driver, pool, set and name.
    counter: [Text; 4],
    amount: i64,
    total: i64,
}

/// `slices` are all that the driver has on the node. A counter that none of them declares has a total of zero.
pub(super) fn counter_uses(device: &wire::Device, own: &SliceSpec, slices: &[&SliceSpec]) -> Vec<CounterUse> {
    let mut counter_uses = Vec::new();
    for used in &device.consumes_counters {
        let mut sets = slices.iter().filter(|it| it.pool.name == own.pool.name).flat_map(|it| &it.shared_counters);
        let set = sets.find(|set| set.name == used.counter_set);
        counter_uses.extend(used.counters.iter().map(|(name, counter)| CounterUse {
            counter: [&own.driver, &own.pool.name, &used.counter_set, name].map(Text::clone),
            amount: counter.value.thousandths(),
            total: set.and_then(|set| set.counters.get(name)).map_or(0, |it| it.value.thousandths()),
        }));
    }
    counter_uses
}

/// The counters of one inventory, numbered so that nodes which differ only in names come out equal.
#[derive(Default)]
pub(super) struct Counters<'a> {
    pub(super) left: Vec<i64>,
    positions: BTreeMap<&'a [Text; 4], usize>,
}

impl<'a> Counters<'a> {
    fn add(left: &mut Vec<i64>, amount: i64) -> usize {
        left.push(amount);
        left.len() - 1
    }

    pub(super) fn consumed(&mut self, usage: &'a CounterUse, is_taken: bool) -> (usize, i64) {
        let at = *self.positions.entry(&usage.counter).or_insert_with(|| Self::add(&mut self.left, usage.total));
        if is_taken {
            self.left[at] = (self.left[at] - usage.amount).max(0);
        }
        (at, usage.amount)
    }

    /// `used` is `None` for a device that is not shareable.
    pub(super) fn capacity(&mut self, stated: &wire::DeviceCapacity, used: Option<i64>) -> DeviceCapacity {
        let (total, policy) = (stated.value.thousandths(), &stated.request_policy);
        DeviceCapacity {
            counter: used.map(|used| Self::add(&mut self.left, (total - used).max(0))),
            default: policy.default.map_or(total, Amount::thousandths),
            choices: policy.valid_values.iter().copied().map(Amount::thousandths).collect(),
            least: policy.valid_range.min.thousandths(),
            step: policy.valid_range.step.thousandths(),
            most: policy.valid_range.max.map_or(total, Amount::thousandths).min(total),
        }
    }
}
