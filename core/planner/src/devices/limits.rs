//! Turns one kind of node's devices into limits under which its pods get their devices in any binding order.

use std::collections::{BTreeMap, BTreeSet};

use joiner_model::{
    Allocator, Alternative, DeviceAsks, DeviceRefusal, DeviceRequest, FreeDevices, Inventory, Text, keys,
};

use super::demand::Demand;
use super::shares;

/// The amount of a resource that sets no limit.
pub(super) const PLENTY: i64 = 1 << 40;

/// More pods than a node holds. A shareable device may have room for any number.
const MAX_PODS: usize = 1024;

/// What one pod of each demand adds to a sum.
pub(super) type Sum = BTreeMap<usize, i64>;

pub(super) struct NodeDevices {
    pub(super) inventory: Inventory,
    free: FreeDevices,
    /// What is left of each GPU that a device plugin offers.
    pub(super) gpus: Vec<i64>,
}

#[derive(Default)]
pub(super) struct Limits {
    /// By demand.
    pub(super) fits: Vec<Result<DemandFit, DeviceRefusal>>,
    pub(super) sums: BTreeMap<Sum, i64>,
    /// Demands that could take each other's devices in ways that no sum describes, in both orders.
    pub(super) conflicts: Vec<(usize, usize)>,
    /// The extended resources that devices serve here.
    pub(super) mapped: Vec<Text>,
}

pub(super) struct DemandFit {
    /// The pods that fit if no other demand is on the node.
    pub(super) most: i64,
    pub(super) drivers: BTreeSet<Text>,
    /// Each set of devices that it may take from, or whose counters it uses, with how many it takes whole.
    uses: Vec<(BTreeSet<usize>, usize)>,
    /// What it takes from counters. Exact only if [`Allocator::is_plain`].
    charges: Vec<(usize, i64)>,
    is_plain: bool,
}

impl Limits {
    pub(super) fn limit(&mut self, sum: Sum, most: i64) {
        self.sums.entry(sum).and_modify(|known| *known = most.min(*known)).or_insert(most);
    }
}

impl NodeDevices {
    pub(super) fn new(inventory: Inventory, gpus: Vec<i64>) -> Self {
        Self { free: FreeDevices::of(&inventory), inventory, gpus }
    }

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
        let made =
            DeviceAsks { requests: demand.extended.iter().filter_map(request).collect(), constraints: Vec::new() };
        let claims: Vec<_> = demand.claims.iter().copied().chain([&made]).collect();
        action(&Allocator::new(self.inventory.devices.iter().enumerate(), &self.free, &claims)?)
    }

    /// Takes a DaemonSet pod's devices. One that does not fit takes nothing.
    pub(super) fn set_aside(&mut self, demand: &Demand) {
        let mut free = self.free.clone();
        if self.allocate(demand, |allocator| allocator.next(&mut free).map(drop)).is_ok() {
            self.free = free;
        }
        let whole = demand.extended.get(keys::NVIDIA_GPU) + demand.share.map_or(0, |share| share.devices.into());
        self.gpus.truncate(self.gpus.len().saturating_sub(whole.try_into().unwrap_or(usize::MAX)));
    }

    fn fit(&self, demand: &Demand) -> Result<DemandFit, DeviceRefusal> {
        if self.inventory.devices.is_empty() && !demand.claims.is_empty() {
            return Err(DeviceRefusal::Unknown);
        }
        self.allocate(demand, |allocator| {
            let mut free = self.free.clone();
            let mut pods = vec![allocator.next(&mut free)?];
            let takes_nothing = free == self.free;
            let more = std::iter::from_fn(|| allocator.next(&mut free).ok());
            pods.extend(more.take(if takes_nothing { 0 } else { MAX_PODS }));
            let ways = || allocator.requests.iter().flatten().filter(|_| !takes_nothing);
            let whole = |way: &Alternative| if way.takes_whole_devices() { way.count } else { 0 };
            Ok(DemandFit {
                most: if takes_nothing { PLENTY } else { pods.len() as i64 },
                drivers: pods.iter().flatten().map(|device| device.driver.clone()).collect(),
                uses: ways().map(|way| (self.reach(way), whole(way))).collect(),
                charges: ways().flat_map(|way| &way.options).flat_map(|it| it.charges.clone()).collect(),
                is_plain: allocator.is_plain(),
            })
        })
    }

    /// Its devices, and the partitions that overlap them.
    fn reach(&self, way: &Alternative) -> BTreeSet<usize> {
        let counters: BTreeSet<_> = way.options.iter().flat_map(|it| &it.device.consumes).map(|(at, _)| at).collect();
        let overlaps = |at: &usize| self.inventory.devices[*at].consumes.iter().any(|(it, _)| counters.contains(it));
        (0..self.inventory.devices.len()).filter(overlaps).chain(way.devices()).collect()
    }

    pub(super) fn limits(&self, demands: &[Demand]) -> Limits {
        let fits: Vec<_> = demands.iter().map(|demand| self.fit(demand)).collect();
        let mut limits = Limits { mapped: self.inventory.mapped.keys().cloned().collect(), ..Limits::default() };
        let fitting = || fits.iter().enumerate().filter_map(|(at, fit)| Some((at, fit.as_ref().ok()?)));
        let mut sums = BTreeMap::<&BTreeSet<usize>, Sum>::new();
        let mut charges = BTreeMap::<usize, Sum>::new();
        for (demand, fit) in fitting() {
            for (set, count) in fit.uses.iter().filter(|(_, count)| fit.is_plain && *count > 0) {
                *sums.entry(set).or_default().entry(demand).or_default() += *count as i64;
            }
            for (counter, amount) in fit.charges.iter().filter(|(_, amount)| fit.is_plain && *amount > 0) {
                *charges.entry(*counter).or_default().entry(demand).or_default() += amount;
            }
            let clashes = |other: &DemandFit| {
                let adds_up = |a, b| fit.is_plain && other.is_plain && a == b;
                fit.uses.iter().any(|(a, _)| other.uses.iter().any(|(b, _)| !a.is_disjoint(b) && !adds_up(a, b)))
            };
            let conflicting = fitting().filter(|(other_demand, other)| *other_demand != demand && clashes(other));
            limits.conflicts.extend(conflicting.map(|(other_demand, _)| (demand, other_demand)));
        }
        for (set, sum) in sums.into_iter().filter(|(_, sum)| sum.len() > 1) {
            limits.limit(sum, set.len() as i64);
        }
        for (counter, sum) in charges.into_iter().filter(|(_, sum)| sum.len() > 1) {
            // Scale down: in thousandths of a byte, a real limit could exceed `PLENTY`.
            let unit = sum.values().copied().fold(0, greatest_divisor).max(self.free.counters[counter] >> 24);
            let sum = sum.into_iter().map(|(demand, amount)| (demand, (amount - 1) / unit + 1)).collect();
            limits.limit(sum, self.free.counters[counter] / unit);
        }
        limits.fits = fits;
        shares::add_limits(self, demands, &mut limits);
        limits
    }
}

fn greatest_divisor(a: i64, b: i64) -> i64 {
    if b == 0 { a } else { greatest_divisor(b, a % b) }
}
