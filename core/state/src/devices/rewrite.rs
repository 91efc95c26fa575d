//! Rewrites two kinds of ResourceClaim, so that the planner need only allocate a node's own devices.
//!
//! A claim that network-attached devices can meet becomes allocated to the nodes that can reach them. A named claim
//! becomes unallocated if all its pods could leave their node together, since that would free it.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use joiner_model::{
    Allocator, Device, DeviceAsks, DeviceClaim, FreeDevices, Node, Owner, Pod, Role, Selector, Snapshot, Text,
};

use super::inventory::{DeviceIndex, passes};
use crate::fit_bounds::FitBounds;
use crate::intern::Shared;
use crate::pod::Pods;
use crate::{Kind, ObjectKey};

impl DeviceIndex {
    pub(crate) fn rewrite_claims(&self, snapshot: &mut Snapshot, pods: &Pods, shared: &mut Shared) {
        let is_named = |claim: &DeviceClaim| claim.asks_when_freed.is_some();
        if self.reach.is_empty() && !shared.device_needs.all().flat_map(|need| &need.claims).any(is_named) {
            return;
        }
        let has_claims = |pod: &&Arc<Pod>| pod.role == Role::Workload && pod.shape.devices.is_some();
        let (mut rewritten, mut freed) = (BTreeMap::<Text, Arc<Pod>>::new(), BTreeSet::new());
        for node in &snapshot.nodes {
            for pod in node.pods.iter().filter(has_claims) {
                rewritten.extend(rewrite(pod, shared, |claim| {
                    if is_named(claim) && is_movable(&claim.object, node, snapshot, pods) {
                        freed.extend(node.leaving.then(|| claim.object.clone()));
                        free(claim);
                    } else if let Some(nodes) = self.serving(claim, node, snapshot) {
                        allocate(claim, nodes);
                    }
                }));
            }
        }
        let expected = snapshot.nodes.iter().flat_map(|node| &node.expected);
        let mut unbound: Vec<_> = expected.chain(&snapshot.pending).filter(has_claims).collect();
        let bounds = FitBounds { pools: &snapshot.pools, nodes: &snapshot.nodes };
        unbound.sort_by_cached_key(|pod| (!bounds.may_hold(pod), Reverse(pod.shape.priority)));
        let (mut stock, mut named, mut seen) = (FreeDevices::of(&self.networked), BTreeMap::new(), BTreeSet::new());
        let is_bound = |pod: &Pod| pods.get(&pod.uid).is_some_and(|record| record.node.is_some());
        for pod in unbound.into_iter().filter(|pod| !pod.fits_nowhere() && !is_bound(pod) && seen.insert(&pod.uid)) {
            rewritten.extend(rewrite(pod, shared, |claim| {
                if freed.contains(&claim.object) {
                    free(claim);
                } else if let Some(nodes) =
                    named.get(&claim.object).copied().or_else(|| self.take_for(claim, pod, bounds, &mut stock))
                {
                    named.extend(claim.shared.then(|| (claim.object.clone(), nodes)));
                    allocate(claim, nodes);
                }
            }));
        }

        let current = |pod: &Arc<Pod>| rewritten.get(&pod.uid).unwrap_or(pod).clone();
        snapshot.pending.iter_mut().for_each(|pod| *pod = current(pod));
        for node in &mut snapshot.nodes {
            if node.pods.iter().chain(&node.expected).any(|pod| rewritten.contains_key(&pod.uid)) {
                let node = Arc::make_mut(node);
                node.pods = Vec::from_iter(node.pods.iter().map(current)).into();
                node.expected = node.expected.iter().map(current).collect();
            }
        }
    }

    /// Takes networked devices for an unbound pod's claim, and returns where they can be reached.
    fn take_for(
        &self,
        claim: &DeviceClaim,
        pod: &Pod,
        bounds: FitBounds,
        stock: &mut FreeDevices,
    ) -> Option<&Selector> {
        let (asks, everywhere) = ([&claim.asks], Selector::default());
        let allowed = pod.shape.nodes.and(&pod.shape.volume_nodes);
        self.reaches().filter(|nodes| bounds.may_match(&allowed.and(nodes))).find(|nodes| {
            let is_near = |(at, _): &(usize, _)| self.reach[*at] == **nodes || self.reach[*at] == everywhere;
            let devices = self.networked.devices.iter().enumerate().filter(is_near);
            !claim.asks.requests.is_empty()
                && Allocator::new(devices, stock, &asks).is_ok_and(|it| it.next(stock).is_ok())
        })
    }

    /// Where a bound pod's networked devices can be reached. They are free again by the time that its successor asks.
    fn serving(&self, claim: &DeviceClaim, node: &Node, snapshot: &Snapshot) -> Option<&Selector> {
        let own = snapshot.devices.iter().filter_map(|it| it.nodes.get(&node.name)).flat_map(|it| &it.devices);
        if could_meet(&claim.asks, own) {
            return None;
        }
        self.reaches().filter(|nodes| nodes.matches_with(|key| node.label(key))).find(|nodes| {
            let devices = self.networked.devices.iter().zip(&self.reach).filter(|(_, reach)| reach == nodes);
            could_meet(&claim.asks, devices.map(|(device, _)| device))
        })
    }

    /// The distinct node selectors of the networked devices, the widest first.
    fn reaches(&self) -> impl Iterator<Item = &Selector> {
        BTreeSet::from_iter(&self.reach).into_iter()
    }
}

fn could_meet<'d>(asks: &DeviceAsks, devices: impl Iterator<Item = &'d Device> + Clone) -> bool {
    let is_met = |selectors: &[Text]| devices.clone().any(|device| passes(device, selectors));
    asks.requests.iter().all(|alternatives| alternatives.iter().any(|request| is_met(&request.selectors)))
}

/// The claim is freed only when its last pod has gone. With several pods, a PDB would wait forever for a successor.
fn is_movable(claim: &Owner, node: &Node, snapshot: &Snapshot, pods: &Pods) -> bool {
    let users: Vec<_> = pods.users(&ObjectKey::new(Kind::ResourceClaim, &claim.namespace, &claim.name)).collect();
    let has_pdb = |pod: &Pod| snapshot.pdbs.iter().any(|pdb| pdb.pods.matches(&pod.namespace, &pod.labels));
    users.iter().all(|(on, pod)| **on == node.name && pod.role == Role::Workload && (users.len() == 1 || !has_pdb(pod)))
}

fn free(claim: &mut DeviceClaim) {
    if let Some(asks) = claim.asks_when_freed.take() {
        (claim.allocated, claim.asks) = (None, asks);
    }
}

fn allocate(claim: &mut DeviceClaim, nodes: &Selector) {
    (claim.allocated, claim.asks) = (Some(nodes.clone()), DeviceAsks::default());
}

/// The pod with its claims edited, under its uid; `None` if that changes nothing.
fn rewrite(pod: &Pod, shared: &mut Shared, edit: impl FnMut(&mut DeviceClaim)) -> Option<(Text, Arc<Pod>)> {
    let mut shape = (*pod.shape).clone();
    Arc::make_mut(shape.devices.as_mut()?).claims.iter_mut().for_each(edit);
    (shape != *pod.shape).then(|| (pod.uid.clone(), Arc::new(Pod { shape: shared.shapes.share(shape), ..pod.clone() })))
}
