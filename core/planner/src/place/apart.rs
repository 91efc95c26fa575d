//! Keeps a workload's replicas on at least two nodes, where that costs little. One lost node then takes none down.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use fixedbitset::FixedBitSet;
use joiner_model::{Owner, Pod, PodFact, PodLookup, Price, Role};

use super::Scope;
use super::exchange::Changes;
use super::state::{Checkpoint, FeasibleSet, PodPlacement, SearchState};
use crate::ids::{FxIndexMap, HostId};
use crate::problem::axes;

/// The most that it may add to the price of the new nodes, or forgo of a pool's price in a consolidation.
pub(crate) const SURCHARGE: f64 = 0.02;
/// How many other nodes are tried for a pod, which keeps the search linear.
const MAX_TARGETS: usize = 48;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Site {
    Host(HostId),
    Planned(usize),
}

/// For each workload that has new placements: how many of its pods are on each node.
pub(super) type Sites<'s> = FxIndexMap<&'s Owner, BTreeMap<Site, u32>>;

pub(super) fn replicated_owner(pod: &Pod) -> Option<&Owner> {
    let owner = pod.owner.as_deref().filter(|_| pod.role == Role::Workload)?;
    matches!(&*owner.kind, "ReplicaSet" | "Deployment" | "StatefulSet" | "ReplicationController").then_some(owner)
}

impl<'s> SearchState<'_, 's> {
    pub(super) fn owner_of(&self, placed: &PodPlacement) -> Option<&'s Owner> {
        replicated_owner(self.problem.pods[placed.pod])
    }

    pub(super) fn sites(&self, first_planned: usize) -> Sites<'s> {
        let (mut sites, mut lookup) = (Sites::default(), PodLookup::default());
        let planned = self.planned.iter().enumerate().skip(first_planned);
        let on_planned = planned.flat_map(|(at, node)| node.placements.iter().map(move |it| (Site::Planned(at), it)));
        for (site, placed) in on_planned.chain(self.on_hosts.iter().map(|(host, it)| (Site::Host(*host), it))) {
            self.owner_of(placed)
                .into_iter()
                .for_each(|it| *sites.entry(it).or_default().entry(site).or_default() += 1);
        }
        sites.keys().for_each(|owner| lookup.with(PodFact::Owner(&owner.name)));
        let found = if sites.is_empty() { FixedBitSet::new() } else { self.problem.nodes.with_pods(&lookup) };
        for (at, host) in found.difference(&self.vacated).map(|at| (at, &self.problem.hosts[at])) {
            for pod in host.node.pods.candidates(&lookup).chain(&host.node.expected).filter(|pod| !pod.terminating) {
                if let Some(counts) = replicated_owner(pod).and_then(|owner| sites.get_mut(owner)) {
                    *counts.entry(Site::Host(HostId::at(at))).or_default() += 1;
                }
            }
        }
        sites
    }

    /// For the placements since `start`. Pods are taken off hosts only in a move: otherwise kube-scheduler chooses those.
    pub(crate) fn keep_replicas_apart(&mut self, start: &Checkpoint, scope: Scope) {
        if self.planned.len() == start.planned && !scope.is_move {
            return;
        }
        let mut sites = self.sites(start.planned);
        let mut allowance = self.cost(&self.planned[start.planned..]).scaled(SURCHARGE);
        for at in 0..sites.len() {
            let Some((&owner, counts)) = sites.get_index(at) else { continue };
            let Some((&site, _)) = counts.first_key_value().filter(|(_, pods)| counts.len() == 1 && **pods > 1) else {
                continue;
            };
            let changed = match site {
                Site::Host(host) if scope.is_move => self.take_off_host(owner, host, start, scope),
                Site::Host(_) => Vec::new(),
                Site::Planned(node) => self.take_off_planned(owner, node, &sites, start, scope, &mut allowance),
            };
            for (placed, from, to) in changed {
                let Some(counts) = self.owner_of(&placed).and_then(|owner| sites.get_mut(owner)) else { continue };
                *counts.entry(to).or_default() += 1;
                counts.entry(from).and_modify(|pods| *pods -= 1);
                counts.retain(|_, pods| *pods > 0);
            }
        }
    }

    /// Whether the move since `start`, which has emptied `hosts`, leaves on one node a workload that had several.
    pub(crate) fn leaves_replicas_together(&self, hosts: &[HostId], start: &Checkpoint) -> bool {
        let had_several = |owner: &Owner, pods: u32| {
            let is_its = |pod: &&Arc<Pod>| !pod.terminating && replicated_owner(pod) == Some(owner);
            let on = |host: &HostId| self.problem.hosts[*host].node.pods.iter().filter(is_its).count();
            (1..pods as usize).contains(&hosts.iter().map(on).max().unwrap_or(0))
        };
        let sites = self.sites(start.planned);
        sites.iter().any(|(owner, on)| on.len() == 1 && on.values().any(|&pods| pods > 1 && had_several(owner, pods)))
    }

    /// No rule reads where it is, so only room matters.
    fn is_free_standing(&self, placed: &PodPlacement) -> bool {
        self.attempt_of(placed.feasible).rules().next().is_none() && self.class_of(placed.feasible).adds_to.is_empty()
    }

    fn host_for(&self, placed: &PodPlacement, not: Option<HostId>, scope: Scope) -> Option<HostId> {
        let (passing, need) =
            (self.problem.hosts_for(self.attempt_of(placed.feasible).filter), &self.class_of(placed.feasible).need);
        let suits = |&host: &HostId| {
            Some(host) != not
                && passing.contains(host.index())
                && !self.vacated.contains(host.index())
                && axes::fits(need, &self.loads[host].free)
        };
        scope.receivers.iter().copied().filter(|_| self.is_free_standing(placed)).find(suits)
    }

    fn take_off_host(&mut self, owner: &Owner, host: HostId, start: &Checkpoint, scope: Scope) -> Vec<Shift> {
        let is_its = |&at: &usize| self.on_hosts[at].0 == host && self.owner_of(&self.on_hosts[at].1) == Some(owner);
        let Some(at) = (start.on_hosts..self.on_hosts.len()).find(is_its) else { return Vec::new() };
        let (old, need) = (self.on_hosts[at].1, &self.class_of(self.on_hosts[at].1.feasible).need);
        let to = if let Some(other) = self.host_for(&old, Some(host), scope) {
            self.free_room(other, need, -1);
            self.on_hosts[at].0 = other;
            Site::Host(other)
        } else {
            let attempt = self.feasible(old.feasible).attempt;
            let cells = self.problem.classes.attempts[attempt].cells.clone();
            let placed = PodPlacement { feasible: self.intern(FeasibleSet { attempt, cells }), ..old };
            let mut targets = (start.planned..self.planned.len()).filter(|_| self.is_free_standing(&old));
            let grown = targets.find_map(|target| Some((target, self.refilled(target, &[], &[placed], Price::ZERO)?)));
            let Some((target, node)) = grown else { return Vec::new() };
            if !self.replace_planned(vec![(target, node)]) {
                return Vec::new();
            }
            self.on_hosts.remove(at);
            Site::Planned(target)
        };
        self.free_room(host, need, 1);
        vec![(old, Site::Host(host), to)]
    }

    fn take_off_planned(
        &mut self,
        owner: &Owner,
        source: usize,
        sites: &Sites,
        start: &Checkpoint,
        scope: Scope,
        allowance: &mut Price,
    ) -> Vec<Shift> {
        let from = Site::Planned(source);
        let own = self.planned[source].placements.iter().find(|it| self.owner_of(it) == Some(owner));
        let Some(&placed) = own.filter(|_| !self.planned[source].fixed) else { return Vec::new() };
        // The pod that it changes places with must not end up with all its siblings.
        let may_return = |other: &PodPlacement| {
            let counts = self.owner_of(other).and_then(|owner| sites.get(owner));
            counts.is_none_or(|it| {
                it.len() > 2 || !it.contains_key(&from) || it.iter().all(|(site, n)| *site == from || *n > 1)
            })
        };
        let count = self.planned.len() - start.planned;
        let targets = (1..count.min(MAX_TARGETS)).map(|step| start.planned + (source - start.planned + step) % count);
        let free = targets.clone().find_map(|target| self.exchange(placed, source, target, &may_return));
        let Some(nodes) = free.or_else(|| self.at_a_price(placed, source, targets, *allowance)) else {
            let host = self.host_for(&placed, None, scope).filter(|_| scope.is_move);
            let Some((host, rest)) = host.zip(self.refilled(source, &[placed], &[], Price::ZERO)) else {
                return Vec::new();
            };
            if !self.replace_planned(vec![(source, rest)]) {
                return Vec::new();
            }
            let set = FeasibleSet { attempt: self.feasible(placed.feasible).attempt, cells: FixedBitSet::new() };
            let feasible = self.intern(set);
            self.free_room(host, &self.class_of(feasible).need, -1);
            self.on_hosts.push((host, PodPlacement { feasible, ..placed }));
            return vec![(placed, from, Site::Host(host))];
        };
        let (surcharge, shifts) = (self.surcharge(&nodes), self.shifts(&nodes));
        if !self.replace_planned(nodes) {
            return Vec::new();
        }
        *allowance = *allowance - surcharge;
        shifts
    }

    /// Makes another node larger, or splits this one in two.
    fn at_a_price(
        &self,
        placed: PodPlacement,
        source: usize,
        targets: impl Iterator<Item = usize>,
        most: Price,
    ) -> Option<Changes> {
        let old = &self.planned[source];
        let rest = self.refilled(source, &[placed], &[], Price::ZERO)?;
        let targets = targets.filter(|&target| self.are_of_one_kind(source, target));
        let grown =
            targets.filter_map(|it| Some(vec![(source, rest.clone()), (it, self.refilled(it, &[], &[placed], most)?)]));
        let mut sorted = old.placements.clone();
        sorted.sort_by_key(|it| (std::cmp::Reverse(&self.class_of(it.feasible).need), self.owner_of(it), it.pod));
        let splits = [sorted.into_iter().step_by(2).collect(), vec![placed]].into_iter().filter_map(|taken: Vec<_>| {
            let mut new = taken.clone();
            new.sort_by_key(|it| (it.feasible, it.pod));
            let new = self.assemble(new, old.size.cell, &self.balances)?;
            Some(vec![(source, self.refilled(source, &taken, &[], Price::ZERO)?), (self.planned.len(), new)])
        });
        splits.chain(grown).filter(|nodes| self.surcharge(nodes) <= most).min_by_key(|nodes| self.surcharge(nodes))
    }

    fn surcharge(&self, nodes: &Changes) -> Price {
        let old: Price = nodes.iter().filter_map(|(at, _)| self.planned.get(*at..=*at)).map(|it| self.cost(it)).sum();
        nodes.iter().map(|(_, node)| self.cost(std::slice::from_ref(node))).sum::<Price>() - old
    }

    /// The pods that would change between the two nodes.
    fn shifts(&self, nodes: &Changes) -> Vec<Shift> {
        let mut shifts = Vec::new();
        for ((to, node), (from, _)) in nodes.iter().zip(nodes.iter().rev()) {
            let had =
                BTreeSet::from_iter(self.planned.get(*to).into_iter().flat_map(|it| &it.placements).map(|it| it.pod));
            let new = node.placements.iter().filter(|placed| !had.contains(&placed.pod));
            shifts.extend(new.map(|placed| (*placed, Site::Planned(*from), Site::Planned(*to))));
        }
        shifts
    }
}

/// A pod, where it was, and where it is.
type Shift = (PodPlacement, Site, Site);
