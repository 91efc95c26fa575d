//! Resources as plain vectors.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use joiner_model::{Pod, Resources, Snapshot, Text};
use smallvec::SmallVec;

/// One amount for each axis.
pub(crate) type Vector = SmallVec<[i64; 5]>;

/// The room on a volume axis where no limit is known.
const UNLIMITED: i64 = 1 << 30;

/// The resources that the pods request, and then the CSI drivers whose attach limits could stop them.
#[derive(Clone, Default, PartialEq)]
pub(crate) struct Axes {
    pub(crate) resources: Vec<Text>,
    pub(crate) drivers: Vec<Text>,
}

impl Axes {
    pub(crate) fn new(snapshot: &Snapshot, pods: &[&Arc<Pod>]) -> Self {
        let shapes = pods.chunk_by(|a, b| Arc::ptr_eq(&a.shape, &b.shape)).map(|run| &run[0].shape);
        let resources: BTreeSet<_> = shapes.flat_map(|shape| shape.requests.iter().map(|(name, _)| name)).collect();
        let used: BTreeSet<_> = pods.iter().flat_map(|pod| &pod.volumes).map(|volume| &volume.driver).collect();
        let is_limited = |driver: &&Text| {
            let mut types = snapshot.pools.iter().flat_map(|pool| &pool.catalog.types);
            snapshot.nodes.iter().any(|node| node.volume_limits.contains_key(*driver))
                || types.any(|instance_type| instance_type.volume_limits.contains_key(*driver))
        };
        Self {
            resources: resources.into_iter().cloned().collect(),
            drivers: used.into_iter().filter(is_limited).cloned().collect(),
        }
    }

    pub(crate) fn len(&self) -> usize {
        self.resources.len() + self.drivers.len()
    }

    pub(crate) fn zero(&self) -> Vector {
        Vector::from_elem(0, self.len())
    }

    pub(crate) fn of_driver(&self, driver: &Text) -> Option<usize> {
        self.drivers.iter().position(|known| known == driver).map(|index| self.resources.len() + index)
    }

    pub(crate) fn need(&self, requests: &Resources) -> Vector {
        self.resources.iter().map(|name| requests.get(name)).chain(self.drivers.iter().map(|_| 0)).collect()
    }

    pub(crate) fn room(&self, allocatable: &Resources, volume_limits: &BTreeMap<Text, u32>) -> Vector {
        let volumes = self.drivers.iter().map(|driver| volume_room(volume_limits, driver));
        self.resources.iter().map(|name| allocatable.get(name)).chain(volumes).collect()
    }
}

pub(super) fn volume_room(limits: &BTreeMap<Text, u32>, driver: &str) -> i64 {
    limits.get(driver).map_or(UNLIMITED, |&limit| limit.into())
}

/// As in kube-scheduler, an axis on which nothing is needed is not looked at, even if it is overdrawn.
pub(crate) fn fits(need: &[i64], room: &[i64]) -> bool {
    need.iter().zip(room).all(|(&need, &room)| need <= room || need <= 0)
}

/// How many times `need` fits in `room`.
pub(crate) fn times(need: &[i64], room: &[i64]) -> u32 {
    let most = need.iter().zip(room).filter(|(need, _)| **need > 0).map(|(need, room)| room / need).min();
    most.map_or(u32::MAX, |most| most.clamp(0, u32::MAX.into()) as u32)
}

/// Adds `amount` to `total`, `times` over; a negative count subtracts.
pub(crate) fn add(total: &mut [i64], amount: &[i64], times: i64) {
    for (total, amount) in total.iter_mut().zip(amount) {
        *total = total.saturating_add(amount.saturating_mul(times));
    }
}

/// Raises `highest` to `amount` on each axis.
pub(crate) fn raise(highest: &mut [i64], amount: &[i64]) {
    for (highest, amount) in highest.iter_mut().zip(amount) {
        *highest = (*highest).max(*amount);
    }
}
