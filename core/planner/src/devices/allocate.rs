//! Gives claims their devices on one node, first come first served, as kube-scheduler does.

use std::collections::BTreeSet;

use joiner_model::{Device, DeviceAsks, DeviceRefusal, DeviceRequest, MAX_CLAIM_DEVICES};

/// Constraints can make the search exponential.
const MOST_STEPS: u32 = 20_000;

/// One way to meet a request.
pub(super) struct Way<'a> {
    /// The free devices that would do.
    pub(super) devices: BTreeSet<usize>,
    pub(super) count: usize,
    claim: usize,
    request: &'a DeviceRequest,
}

pub(super) struct Allocator<'a> {
    devices: &'a [Device],
    claims: &'a [&'a DeviceAsks],
    /// For each request of each claim, the ways that have enough devices, best first.
    pub(super) requests: Vec<Vec<Way<'a>>>,
}

/// The devices that one pod has been given so far, and for what.
type Picks<'w> = Vec<(usize, &'w Way<'w>)>;

impl<'a> Allocator<'a> {
    pub(super) fn new(devices: &'a [Device], claims: &'a [&'a DeviceAsks]) -> Result<Self, DeviceRefusal> {
        let mut requests = Vec::new();
        for (claim, asks) in claims.iter().enumerate() {
            for alternatives in &asks.requests {
                let ways = alternatives.iter().filter_map(|request| way(devices, claim, request).transpose());
                requests.push(ways.collect::<Result<_, _>>()?);
            }
        }
        Ok(Self { devices, claims, requests })
    }

    /// The devices of one more pod, which are added to `taken`.
    pub(super) fn next(&self, taken: &mut BTreeSet<usize>) -> Result<Vec<usize>, DeviceRefusal> {
        let (mut picks, mut steps) = (Picks::new(), 0);
        if self.requests.iter().all(|ways| !ways.is_empty()) && self.meet(0, taken, &mut picks, &mut steps) {
            return Ok(picks.into_iter().map(|(device, _)| device).collect());
        }
        Err(if steps > MOST_STEPS { DeviceRefusal::TooHard } else { DeviceRefusal::NoMatch })
    }

    fn meet<'w>(&'w self, request: usize, taken: &mut BTreeSet<usize>, picks: &mut Picks<'w>, steps: &mut u32) -> bool {
        let Some(ways) = self.requests.get(request) else { return true };
        ways.iter().any(|way| {
            let free: Vec<_> = way.devices.difference(taken).copied().collect();
            picks.iter().filter(|(_, other)| other.claim == way.claim).count() + way.count <= MAX_CLAIM_DEVICES
                && self.pick((request, way), &free, way.count, taken, picks, steps)
        })
    }

    fn pick<'w>(
        &'w self,
        (request, way): (usize, &'w Way<'w>),
        free: &[usize],
        wanted: usize,
        taken: &mut BTreeSet<usize>,
        picks: &mut Picks<'w>,
        steps: &mut u32,
    ) -> bool {
        if wanted == 0 {
            return self.meet(request + 1, taken, picks, steps);
        }
        let mut failed: Vec<&Device> = Vec::new();
        for (at, &device) in free.iter().enumerate().take((free.len() + 1).saturating_sub(wanted)) {
            if failed.contains(&&self.devices[device]) || !self.agrees((device, way), picks) {
                continue;
            }
            *steps += 1;
            if *steps > MOST_STEPS {
                return false;
            }
            taken.insert(device);
            picks.push((device, way));
            if self.pick((request, way), &free[at + 1..], wanted - 1, taken, picks, steps) {
                return true;
            }
            taken.remove(&device);
            picks.pop();
            failed.push(&self.devices[device]);
        }
        false
    }

    /// Whether the constraints allow a device beside the others.
    fn agrees(&self, (device, way): (usize, &Way), others: &[(usize, &Way)]) -> bool {
        way.request.constraints.iter().all(|at| {
            let Some(constraint) = self.claims[way.claim].constraints.get(*at) else { return true };
            let value = |device: usize| self.devices[device].attributes.get(&constraint.attribute);
            let is_bound = |other: &Way| other.claim == way.claim && other.request.constraints.contains(at);
            let mut peers = others.iter().filter(|(peer, other)| *peer != device && is_bound(other));
            value(device).is_some() && peers.all(|(peer, _)| (value(*peer) == value(device)) != constraint.distinct)
        })
    }

    /// Whether each request just takes a fixed number from a set, in which any device is as good as any other.
    pub(super) fn is_plain(&self) -> bool {
        let ways = || self.requests.iter().flatten();
        let all: Picks = ways().flat_map(|way| way.devices.iter().map(move |&device| (device, way))).collect();
        self.requests.iter().all(|ways| ways.len() == 1)
            && ways().all(|a| ways().all(|b| a.devices == b.devices || a.devices.is_disjoint(&b.devices)))
            && all.iter().all(|&pick| self.agrees(pick, &all))
    }
}

/// `None` if the node has too few devices for it.
fn way<'a>(devices: &[Device], claim: usize, request: &'a DeviceRequest) -> Result<Option<Way<'a>>, DeviceRefusal> {
    let (mut selected, mut usable) = (0, BTreeSet::new());
    for (at, device) in devices.iter().enumerate() {
        match (request.selectors.iter().find(|it| device.verdicts.get(*it) != Some(&true)), &device.unsimulated) {
            (Some(selector), _) if device.verdicts.contains_key(selector) => continue,
            // kube-scheduler gives up on the pod, whatever the other devices are.
            (Some(selector), _) => return Err(DeviceRefusal::SelectorFails { selector: selector.clone() }),
            (None, Some(feature)) => return Err(DeviceRefusal::Unsimulated { feature: feature.clone() }),
            (None, None) => selected += 1,
        }
        if !device.taken && device.taints.iter().all(|taint| taint.is_tolerated_by(&request.tolerations)) {
            usable.insert(at);
        }
    }
    let count = request.count.map_or(selected, |count| count as usize);
    Ok((count > 0 && count <= usable.len()).then_some(Way { devices: usable, count, claim, request }))
}
