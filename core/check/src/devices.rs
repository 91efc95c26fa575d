//! Whether a pod gets its devices when it is the last to come to its node.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use joiner_model::{
    Device, DeviceAsks, DeviceClaim, DeviceRequest, Inventory, MAX_CLAIM_DEVICES, NewClaim, Pod, Role, Shape,
    WHOLE_GPU, keys,
};

use crate::Fault;
use crate::fault::fault;
use crate::instance::Instance;
use crate::node::SimNode;

fn claims(shape: &Shape) -> impl Iterator<Item = &DeviceClaim> {
    shape.devices.iter().flat_map(|need| &need.claims)
}

pub(crate) fn violation(pod: &Pod, node: usize, nodes: &[SimNode]) -> Option<Fault> {
    let here = &nodes[node];
    let others = |node: &'_ SimNode| -> Vec<Arc<Pod>> {
        node.bound.iter().chain(&node.binding).filter(|other| other.uid != pod.uid).cloned().collect()
    };
    for claim in claims(&pod.shape).filter(|it| it.shared && !it.asks.requests.is_empty()) {
        let uses = |other: &Arc<Pod>| claims(&other.shape).any(|it| it.object == claim.object);
        if let Some((_, rival)) = nodes.iter().enumerate().find(|(at, it)| *at != node && others(it).iter().any(uses)) {
            return Some(fault!(Devices, "{} is in use on {}", claim.object, rival.info.name));
        }
    }
    let others = others(here);
    here.info.instances.iter().find_map(|instance| {
        let reaches = |nodes: &joiner_model::Selector| nodes.matches_with(|key| instance.label(key));
        if let Some(claim) = claims(&pod.shape).find(|claim| !claim.allocated.as_ref().is_none_or(reaches)) {
            return Some(fault!(Devices, "{} cannot be reached from {}", claim.object, instance.describe()));
        }
        let daemons = instance.daemons.iter().map(|daemon| &*daemon.shape);
        let unserved = others.iter().filter(|other| !here.info.holders.contains(&other.uid)).map(|it| &*it.shape);
        let mut allocations = Allocations::of(&instance.inventory);
        daemons.chain(unserved).for_each(|shape| _ = allocations.serve(shape));
        if !allocations.serve(&pod.shape) {
            return Some(fault!(Devices, "{} has too few devices left", instance.describe()));
        }
        (!has_its_gpus(pod, &others, here, instance))
            .then(|| fault!(Devices, "no GPU of {} has room", instance.describe()))
    })
}

/// Whether the NodeClaim lists every DRA driver that its pods use, so that its node waits for them.
pub(crate) fn names_its_drivers(claim: &NewClaim, instance: &Instance) -> bool {
    let mut allocations = Allocations::of(&instance.inventory);
    claim.pods.iter().for_each(|assignment| _ = allocations.serve(&assignment.pod.shape));
    allocations.given.iter().all(|(device, _)| claim.drivers.contains(&instance.inventory.devices[*device].driver))
}

struct Allocations<'a> {
    inventory: &'a Inventory,
    /// Each device that the pods so far have, and the request that it meets.
    given: Vec<(usize, DeviceRequest)>,
    shared: BTreeSet<&'a joiner_model::Owner>,
}

/// A device, with the position of its claim and the request that it meets.
type Pick<'a> = (usize, usize, &'a DeviceRequest);

impl<'a> Allocations<'a> {
    fn of(inventory: &'a Inventory) -> Self {
        Self { inventory, given: Vec::new(), shared: BTreeSet::new() }
    }

    fn serve(&mut self, shape: &'a Shape) -> bool {
        let mut extended = DeviceAsks::default();
        for (name, selectors) in self.inventory.mapped.iter().filter(|(name, _)| shape.requests.get(name) > 0) {
            let count = Some(u32::try_from(shape.requests.get(name)).unwrap_or(u32::MAX));
            extended.requests.push(vec![DeviceRequest { selectors: selectors.clone(), count, ..Default::default() }]);
        }
        let open: Vec<_> = claims(shape).filter(|it| !self.shared.contains(&it.object)).collect();
        let asks: Vec<_> = open.iter().map(|claim| &claim.asks).chain([&extended]).collect();
        let requests: Vec<_> =
            asks.iter().enumerate().flat_map(|(at, it)| it.requests.iter().map(move |r| (at, r))).collect();
        let is_sound = |request: &DeviceRequest| self.inventory.devices.iter().all(|it| passes(it, request).is_some());
        let mut picks = Vec::new();
        if !requests.iter().flat_map(|(_, it)| *it).all(is_sound) || !self.search(&asks, &requests, &mut picks) {
            return false;
        }
        self.given.extend(picks.iter().map(|&(device, _, request)| (device, request.clone())));
        self.shared.extend(open.iter().filter(|claim| claim.shared).map(|claim| &claim.object));
        true
    }

    fn search<'r>(
        &self,
        asks: &[&DeviceAsks],
        requests: &[(usize, &'r Vec<DeviceRequest>)],
        picks: &mut Vec<Pick<'r>>,
    ) -> bool {
        let Some((&(claim, alternatives), rest)) = requests.split_first() else { return true };
        let devices = &self.inventory.devices;
        alternatives.iter().any(|request| {
            let suits = |device: &Device| passes(device, request) == Some(true) && device.charges(request).is_some();
            let selected: Vec<_> = (0..devices.len()).filter(|&at| suits(&devices[at])).collect();
            let count = request.count.map_or(selected.len().max(1), |count| count as usize);
            let is_free = |at: &usize| {
                let device = &devices[*at];
                let is_anothers =
                    device.taken || self.given.iter().any(|(it, by)| it == at && !device.is_admin_only_for(by));
                let is_its_own = picks.iter().any(|(it, ..)| it == at);
                (device.shareable || (!is_its_own && (!is_anothers || device.is_admin_only_for(request))))
                    && device.taints.iter().all(|taint| taint.is_tolerated_by(&request.tolerations))
            };
            let (free, before): (Vec<_>, _) = (selected.into_iter().filter(is_free).collect(), picks.len());
            let found = any_subset(&free, count, &mut Vec::new(), &mut |chosen| {
                picks.truncate(before);
                picks.extend(chosen.iter().map(|&device| (device, claim, request)));
                self.allows(asks[claim], claim, picks) && self.affords(picks) && self.search(asks, rest, picks)
            });
            if !found {
                picks.truncate(before);
            }
            found
        })
    }

    /// Whether the counters hold these devices on top of those that are given.
    fn affords(&self, picks: &[Pick<'_>]) -> bool {
        let (mut left, mut in_use) = (self.inventory.counters.clone(), BTreeSet::new());
        let given = self.given.iter().map(|(at, request)| (*at, request));
        for (at, request) in given.chain(picks.iter().map(|&(at, _, request)| (at, request))) {
            let device = &self.inventory.devices[at];
            let once = if !device.taken && in_use.insert(at) { device.consumes.clone() } else { Vec::new() };
            for (counter, amount) in device.charges(request).into_iter().flatten().chain(once) {
                left[counter] = left[counter].saturating_sub(amount);
            }
        }
        left.iter().all(|left| *left >= 0)
    }

    fn allows(&self, asks: &DeviceAsks, claim: usize, picks: &[Pick<'_>]) -> bool {
        let own = || picks.iter().filter(|(_, of, _)| *of == claim);
        own().count() <= MAX_CLAIM_DEVICES
            && asks.constraints.iter().enumerate().all(|(at, constraint)| {
                let bound = own().filter(|(.., request)| request.constraints.contains(&at));
                let value =
                    |(device, ..): &Pick<'_>| self.inventory.devices[*device].attributes.get(&constraint.attribute);
                bound.map(value).collect::<Option<Vec<_>>>().is_some_and(|values| {
                    let different = BTreeSet::from_iter(&values).len();
                    if constraint.distinct { different == values.len() } else { different <= 1 }
                })
            })
    }
}

/// `None` if a selector fails with an error before one says no.
fn passes(device: &Device, request: &DeviceRequest) -> Option<bool> {
    request.selectors.iter().try_fold(true, |so_far, selector| Some(so_far && *device.verdicts.get(selector)?))
}

fn any_subset(from: &[usize], size: usize, chosen: &mut Vec<usize>, test: &mut dyn FnMut(&[usize]) -> bool) -> bool {
    match from.split_first() {
        _ if size == 0 => test(chosen),
        Some((&first, rest)) if from.len() >= size => {
            chosen.push(first);
            let found = any_subset(rest, size - 1, chosen, test);
            chosen.pop();
            found || any_subset(rest, size, chosen, test)
        }
        _ => false,
    }
}

/// KAI Scheduler puts each share on the fullest GPU that has room for it.
fn has_its_gpus(pod: &Pod, others: &[Arc<Pod>], node: &SimNode, instance: &Instance) -> bool {
    let share_of = |pod: &Pod| pod.shape.devices.as_ref().and_then(|need| need.share);
    let size_of = |pod: &Pod| Some(share_of(pod)?.of_gpu(instance.inventory.gpu_mebibytes).unwrap_or(WHOLE_GPU + 1));
    if share_of(pod).is_none() && others.iter().all(|other| share_of(other).is_none()) {
        return true;
    } else if instance.inventory.mapped.contains_key(keys::NVIDIA_GPU) {
        return share_of(pod).is_none();
    }
    let has_group =
        |other: &&Arc<Pod>| node.info.snapshot_pods.contains(&other.uid) && other.gpu_groups().next().is_some();
    let (grouped, loose): (Vec<_>, Vec<_>) = others.iter().partition(has_group);
    let mut groups = BTreeMap::<_, i64>::new();
    for other in grouped {
        for group in BTreeSet::from_iter(other.gpu_groups()) {
            *groups.entry(group).or_default() += size_of(other).filter(|_| other.role != Role::Mirror).unwrap_or(0);
        }
    }
    // A GPU that is reserved for shares is not whole, even while it has none.
    let mut used: Vec<i64> = groups.into_values().map(|used| used.max(1)).collect();
    let of_daemons = instance.daemon_overhead().get(keys::NVIDIA_GPU);
    used.resize(usize::try_from(instance.allocatable.get(keys::NVIDIA_GPU) - of_daemons).unwrap_or(0), 0);
    let mut assign = |pod: &Pod| {
        let shares = size_of(pod).zip(share_of(pod).map(|share| i64::from(share.devices)));
        [(WHOLE_GPU, pod.shape.requests.get(keys::NVIDIA_GPU))].into_iter().chain(shares).all(|(size, count)| {
            used.sort_by_key(|used| -used);
            let roomy = used.iter_mut().filter(|used| **used + size <= WHOLE_GPU).take(count as usize);
            roomy.map(|used| *used += size).count() as i64 == count
        })
    };
    loose.into_iter().for_each(|other| _ = assign(other));
    assign(pod)
}
