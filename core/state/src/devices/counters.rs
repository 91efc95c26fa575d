//! What the partitions of one device share, and what the users of a shareable device do.

use std::collections::BTreeMap;

use joiner_model::{DeviceCapacity, Text, keys};

use crate::wire::{self, Amount, SliceSpec};

pub(super) fn thousandths(amount: Amount) -> i64 {
    amount.0.amount_of(keys::CPU).max(0)
}

/// What a partition takes of one counter.
#[derive(Clone, Debug)]
pub(super) struct Part {
    /// Its driver, pool, set and name.
    counter: [Text; 4],
    amount: i64,
    total: i64,
}

/// `slices` are all that the driver has on the node. A counter that none of them declares has nothing to give.
pub(super) fn parts(device: &wire::Device, own: &SliceSpec, slices: &[&SliceSpec]) -> Vec<Part> {
    let mut parts = Vec::new();
    for used in &device.consumes_counters {
        let mut sets = slices.iter().filter(|it| it.pool.name == own.pool.name).flat_map(|it| &it.shared_counters);
        let set = sets.find(|set| set.name == used.counter_set);
        parts.extend(used.counters.iter().map(|(name, counter)| Part {
            counter: [&own.driver, &own.pool.name, &used.counter_set, name].map(Text::clone),
            amount: thousandths(counter.value),
            total: set.and_then(|set| set.counters.get(name)).map_or(0, |it| thousandths(it.value)),
        }));
    }
    parts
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

    pub(super) fn consumed(&mut self, part: &'a Part, is_taken: bool) -> (usize, i64) {
        let at = *self.positions.entry(&part.counter).or_insert_with(|| Self::add(&mut self.left, part.total));
        if is_taken {
            self.left[at] = (self.left[at] - part.amount).max(0);
        }
        (at, part.amount)
    }

    /// `used` is `None` for a device that is not shareable.
    pub(super) fn capacity(&mut self, stated: &wire::DeviceCapacity, used: Option<i64>) -> DeviceCapacity {
        let (total, policy) = (thousandths(stated.value), &stated.request_policy);
        DeviceCapacity {
            counter: used.map(|used| Self::add(&mut self.left, (total - used).max(0))),
            default: policy.default.map_or(total, thousandths),
            choices: policy.valid_values.iter().copied().map(thousandths).collect(),
            least: thousandths(policy.valid_range.min),
            step: thousandths(policy.valid_range.step),
            most: policy.valid_range.max.map_or(total, thousandths).min(total),
        }
    }
}
