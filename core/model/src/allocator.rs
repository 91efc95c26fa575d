//! Allocates one node's devices to ResourceClaims, first come first served, as kube-scheduler does.

use std::collections::BTreeSet;

use crate::{Device, DeviceAsks, DeviceRefusal, DeviceRequest, Inventory, MAX_CLAIM_DEVICES};

/// Constraints can make the search exponential.
const MAX_STEPS: u32 = 20_000;

/// One way to meet a request.
pub struct Alternative<'a> {
    /// The devices that were free when the search began.
    pub options: Vec<DeviceOption<'a>>,
    pub count: usize,
    claim: usize,
    request: &'a DeviceRequest,
}

pub struct Allocator<'a> {
    claims: &'a [&'a DeviceAsks],
    /// For each request of each claim, the alternatives that have enough devices, best first.
    pub requests: Vec<Vec<Alternative<'a>>>,
}

/// A device that a pod has been given, and for what.
type Pick<'w> = (&'w DeviceOption<'w>, &'w Alternative<'w>);

/// The search for one pod's devices.
struct Search<'w, 's> {
    allocator: &'w Allocator<'w>,
    free: &'s mut FreeDevices,
    picks: Vec<Pick<'w>>,
    steps: u32,
}

impl<'a> Allocator<'a> {
    /// `devices` are those that the node can use, with their positions in the inventory.
    pub fn new(
        devices: impl Iterator<Item = (usize, &'a Device)> + Clone,
        free: &FreeDevices,
        claims: &'a [&'a DeviceAsks],
    ) -> Result<Self, DeviceRefusal> {
        let mut requests = Vec::new();
        for (claim, asks) in claims.iter().enumerate() {
            for alternatives in &asks.requests {
                let usable = |request| Alternative::new(devices.clone(), free, claim, request).transpose();
                let ways = alternatives.iter().filter_map(usable);
                requests.push(ways.collect::<Result<_, _>>()?);
            }
        }
        Ok(Self { claims, requests })
    }

    /// The devices of one more pod, which are taken from `free`.
    pub fn next(&self, free: &mut FreeDevices) -> Result<Vec<&Device>, DeviceRefusal> {
        let mut search = Search { allocator: self, free, picks: Vec::new(), steps: 0 };
        if self.requests.iter().all(|ways| !ways.is_empty()) && search.meet(0) {
            return Ok(search.picks.into_iter().map(|(option, _)| option.device).collect());
        }
        Err(if search.steps > MAX_STEPS { DeviceRefusal::TooHard } else { DeviceRefusal::NoMatch })
    }

    /// Whether the constraints allow a device beside the others.
    fn agrees<'p>(&self, (own, way): Pick<'p>, others: &[Pick<'p>]) -> bool {
        way.request.constraints.iter().all(|at| {
            let Some(constraint) = self.claims[way.claim].constraints.get(*at) else { return true };
            let value = |it: &'p DeviceOption<'p>| it.device.attributes.get(&constraint.attribute);
            let is_bound = |other: &Alternative| other.claim == way.claim && other.request.constraints.contains(at);
            let mut peers = others.iter().filter(|(peer, other)| !std::ptr::eq(*peer, own) && is_bound(other));
            value(own).is_some() && peers.all(|(peer, _)| (value(peer) == value(own)) != constraint.distinct)
        })
    }

    /// Whether what a pod takes is the same whoever came before it, and whichever devices it is given.
    pub fn is_plain(&self) -> bool {
        let ways = || self.requests.iter().flatten();
        let all: Vec<Pick> = ways().flat_map(|way| way.options.iter().map(move |it| (it, way))).collect();
        let sets: Vec<_> = ways().map(Alternative::devices).collect();
        self.requests.iter().all(|ways| ways.len() == 1)
            && ways().all(|way| way.takes_whole_devices() || way.takes_fixed_shares())
            && sets.iter().all(|a| sets.iter().all(|b| a == b || a.is_disjoint(b)))
            && all.iter().all(|&pick| self.agrees(pick, &all))
    }
}

impl<'w> Search<'w, '_> {
    fn meet(&mut self, request: usize) -> bool {
        let Some(ways) = self.allocator.requests.get(request) else { return true };
        ways.iter().any(|way| {
            self.picks.iter().filter(|(_, other)| other.claim == way.claim).count() + way.count <= MAX_CLAIM_DEVICES
                && self.pick(request, way, &way.options, way.count)
        })
    }

    fn pick(&mut self, request: usize, way: &'w Alternative<'w>, from: &'w [DeviceOption<'w>], wanted: usize) -> bool {
        if wanted == 0 {
            return self.meet(request + 1);
        }
        let mut failed: Vec<&Device> = Vec::new();
        for (at, it) in from.iter().enumerate().take((from.len() + 1).saturating_sub(wanted)) {
            let is_its_own = !it.device.shareable && self.picks.iter().any(|(own, _)| own.at == it.at);
            if is_its_own
                || !self.free.has(it)
                || failed.contains(&it.device)
                || !self.allocator.agrees((it, way), &self.picks)
            {
                continue;
            }
            self.steps += 1;
            if self.steps > MAX_STEPS {
                return false;
            }
            self.free.take(it);
            self.picks.push((it, way));
            if self.pick(request, way, &from[at + 1..], wanted - 1) {
                return true;
            }
            self.free.give_back(it);
            self.picks.pop();
            failed.push(it.device);
        }
        false
    }
}

impl<'a> Alternative<'a> {
    /// `None` if the node has too few devices for it.
    fn new(
        devices: impl Iterator<Item = (usize, &'a Device)>,
        free: &FreeDevices,
        claim: usize,
        request: &'a DeviceRequest,
    ) -> Result<Option<Self>, DeviceRefusal> {
        let mut options = Vec::new();
        for (at, device) in devices {
            match request.selectors.iter().find(|it| device.verdicts.get(*it) != Some(&true)) {
                Some(selector) if device.verdicts.contains_key(selector) => {}
                // kube-scheduler gives up on the pod, whatever the other devices are.
                Some(selector) => return Err(DeviceRefusal::SelectorFails { selector: selector.clone() }),
                None => {
                    let is_admin_only = device.is_admin_only_for(request);
                    options.extend(device.charges(request).map(|charges| DeviceOption {
                        at,
                        device,
                        charges,
                        is_admin_only,
                    }));
                }
            }
        }
        let count = request.count.map_or(options.len(), |count| count as usize);
        let is_tolerated = |device: &Device| device.taints.iter().all(|it| it.is_tolerated_by(&request.tolerations));
        options.retain(|it| free.has(it) && is_tolerated(it.device));
        Ok((count > 0 && count <= options.len()).then_some(Self { options, count, claim, request }))
    }

    pub fn devices(&self) -> BTreeSet<usize> {
        self.options.iter().map(|it| it.at).collect()
    }

    pub fn takes_whole_devices(&self) -> bool {
        self.options.iter().all(|it| !it.is_admin_only && !it.device.shareable && it.device.consumes.is_empty())
    }

    /// Whether it needs all of its options, and leaves them usable by others.
    fn takes_fixed_shares(&self) -> bool {
        self.options.len() == self.count
            && self.options.iter().all(|it| it.device.shareable && it.device.consumes.is_empty())
    }
}

/// What is left of one node's devices while allocations come and go.
#[derive(Clone, PartialEq)]
pub struct FreeDevices {
    /// By device, the allocations that it has. Those of the snapshot count as one.
    users: Vec<u32>,
    pub counters: Vec<i64>,
}

/// A device that would do for a request.
pub struct DeviceOption<'a> {
    /// Its position in the inventory.
    pub at: usize,
    pub device: &'a Device,
    pub charges: Vec<(usize, i64)>,
    pub is_admin_only: bool,
}

impl FreeDevices {
    pub fn of(inventory: &Inventory) -> Self {
        let users = inventory.devices.iter().map(|device| device.taken.into()).collect();
        Self { users, counters: inventory.counters.clone() }
    }

    /// A partition draws on its counters once, however many share it.
    fn charges<'c>(&self, it: &'c DeviceOption) -> impl Iterator<Item = &'c (usize, i64)> + use<'c> {
        let once = if self.users[it.at] == 0 { &it.device.consumes[..] } else { &[] };
        it.charges.iter().chain(once)
    }

    pub fn has(&self, it: &DeviceOption) -> bool {
        (it.is_admin_only || it.device.shareable || self.users[it.at] == 0)
            && self.charges(it).all(|&(counter, amount)| amount <= self.counters[counter])
    }

    pub fn take(&mut self, it: &DeviceOption) {
        self.charges(it).for_each(|&(counter, amount)| self.counters[counter] -= amount);
        self.users[it.at] += u32::from(!it.is_admin_only);
    }

    pub fn give_back(&mut self, it: &DeviceOption) {
        self.users[it.at] -= u32::from(!it.is_admin_only);
        self.charges(it).for_each(|&(counter, amount)| self.counters[counter] += amount);
    }
}
