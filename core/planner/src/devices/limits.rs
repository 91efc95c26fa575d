//! What one kind of node has for the demands, as limits under which its pods get their devices in any order.

use std::collections::{BTreeMap, BTreeSet};

use joiner_model::{DeviceAsks, DeviceRefusal, DeviceRequest, Inventory, Text, keys};

use super::allocate::Allocator;
use super::demand::Demand;
use super::shares;

/// The amount of a resource that sets no limit.
pub(super) const PLENTY: i64 = 1 << 40;

/// What one pod of each demand adds to a sum.
pub(super) type Sum = BTreeMap<usize, i64>;

pub(super) struct Supply {
    pub(super) inventory: Inventory,
    /// What is left of each GPU that a device plugin offers.
    pub(super) gpus: Vec<i64>,
}

#[derive(Default)]
pub(super) struct Limits {
    /// By demand.
    pub(super) fits: Vec<Result<Fit, DeviceRefusal>>,
    pub(super) sums: BTreeMap<Sum, i64>,
    /// Demands that could take each other's devices in ways that no sum describes, in both orders.
    pub(super) apart: Vec<(usize, usize)>,
    /// The extended resources that devices serve here.
    pub(super) mapped: Vec<Text>,
}

pub(super) struct Fit {
    /// The pods that fit if no other demand is on the node.
    pub(super) most: i64,
    pub(super) drivers: BTreeSet<Text>,
    /// The sets of devices that it may take from, and how many.
    draws: Vec<(BTreeSet<usize>, usize)>,
    is_plain: bool,
}

impl Limits {
    pub(super) fn limit(&mut self, sum: Sum, most: i64) {
        self.sums.entry(sum).and_modify(|known| *known = most.min(*known)).or_insert(most);
    }
}

impl Supply {
    /// Runs `action` on the demand's claims, and on one that kube-scheduler would make for its extended resources.
    fn allocate<T>(
        &self,
        demand: &Demand,
        action: impl FnOnce(&Allocator) -> Result<T, DeviceRefusal>,
    ) -> Result<T, DeviceRefusal> {
        let request = |(name, amount): (&Text, i64)| {
            let selectors = self.inventory.mapped.get(name)?.clone();
            let count = Some(amount.try_into().unwrap_or(u32::MAX));
            Some(vec![DeviceRequest { selectors, count, ..DeviceRequest::default() }])
        };
        let made = DeviceAsks { requests: demand.extended.iter().filter_map(request).collect(), constraints: Vec::new() };
        let claims: Vec<_> = demand.claims.iter().copied().chain([&made]).collect();
        action(&Allocator::new(&self.inventory.devices, &claims)?)
    }

    /// For a DaemonSet's pod. One that does not fit takes nothing.
    pub(super) fn set_aside(&mut self, demand: &Demand) {
        let picks = self.allocate(demand, |allocator| allocator.next(&mut BTreeSet::new()));
        picks.into_iter().flatten().for_each(|device| self.inventory.devices[device].taken = true);
        let whole = demand.extended.get(keys::NVIDIA_GPU) + demand.share.map_or(0, |share| share.devices.into());
        self.gpus.truncate(self.gpus.len().saturating_sub(whole.try_into().unwrap_or(usize::MAX)));
    }

    fn fit(&self, demand: &Demand) -> Result<Fit, DeviceRefusal> {
        if self.inventory.devices.is_empty() && !demand.claims.is_empty() {
            return Err(DeviceRefusal::Unknown);
        }
        self.allocate(demand, |allocator| {
            let mut taken = BTreeSet::new();
            let most = match allocator.next(&mut taken)?.as_slice() {
                [] => PLENTY,
                _ => 1 + std::iter::from_fn(|| allocator.next(&mut taken).ok()).count() as i64,
            };
            Ok(Fit {
                most,
                drivers: taken.iter().map(|&device| self.inventory.devices[device].driver.clone()).collect(),
                draws: allocator.requests.iter().flatten().map(|way| (way.devices.clone(), way.count)).collect(),
                is_plain: allocator.is_plain(),
            })
        })
    }

    pub(super) fn limits(&self, demands: &[Demand]) -> Limits {
        let fits: Vec<_> = demands.iter().map(|demand| self.fit(demand)).collect();
        let mut limits = Limits { mapped: self.inventory.mapped.keys().cloned().collect(), ..Limits::default() };
        let fitting = || fits.iter().enumerate().filter_map(|(at, fit)| Some((at, fit.as_ref().ok()?)));
        let mut sums = BTreeMap::<&BTreeSet<usize>, Sum>::new();
        for (demand, fit) in fitting() {
            for (set, count) in fit.draws.iter().filter(|_| fit.is_plain) {
                *sums.entry(set).or_default().entry(demand).or_default() += *count as i64;
            }
            let clashes = |other: &Fit| {
                let adds_up = |a, b| fit.is_plain && other.is_plain && a == b;
                fit.draws.iter().any(|(a, _)| other.draws.iter().any(|(b, _)| !a.is_disjoint(b) && !adds_up(a, b)))
            };
            let rivals = fitting().filter(|(rival, other)| *rival != demand && clashes(other));
            limits.apart.extend(rivals.map(|(rival, _)| (demand, rival)));
        }
        for (set, sum) in sums.into_iter().filter(|(_, sum)| sum.len() > 1) {
            limits.limit(sum, set.len() as i64);
        }
        limits.fits = fits;
        shares::add_limits(self, demands, &mut limits);
        limits
    }
}
