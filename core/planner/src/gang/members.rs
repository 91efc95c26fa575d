//! Finds each gang's members: those that have a node, and those that wait for one.

use std::cmp::Reverse;
use std::sync::Arc;

use joiner_model::{Gang, GangRefusal, Group, PodSet, Supply, keys};
use rustc_hash::FxHashMap;

use crate::ids::{HostId, PodId};
use crate::problem::Problem;

pub(super) struct PendingGang<'s> {
    pub(super) gang: &'s Arc<Gang>,
    pub(super) members: Members<'s>,
    /// The highest among its waiting members.
    pub(super) priority: i32,
    /// An earlier plan booked room for it, so it goes first whatever its priority.
    pub(super) is_booked: bool,
}

pub(super) struct Members<'s> {
    pub(super) group: &'s Group,
    /// Its own real members that have no node, the easiest to place first.
    pub(super) waiting: Vec<PodId>,
    /// The node of each of its other members.
    pub(super) placed: Vec<HostId>,
    pub(super) sets: Vec<SetMembers>,
    pub(super) children: Vec<Members<'s>>,
}

pub(super) struct SetMembers {
    pub(super) pods: Vec<PodId>,
    pub(super) booked: Vec<(HostId, u32)>,
}

impl Members<'_> {
    pub(super) fn all_waiting(&self) -> Vec<PodId> {
        let own = self.waiting.iter().chain(self.sets.iter().flat_map(|set| &set.pods)).copied();
        own.chain(self.children.iter().flat_map(Self::all_waiting)).collect()
    }

    pub(super) fn needed_children(&self) -> usize {
        self.group.min_groups.map_or(self.children.len(), |count| count as usize)
    }

    /// Why it cannot reach its minimum, however many nodes there are.
    pub(super) fn too_few(&self) -> Option<GangRefusal> {
        let (group, needed) = (|| self.group.name.clone(), self.group.min_members);
        let found = (self.waiting.len() + self.placed.len()) as u32;
        if found < needed {
            return Some(GangRefusal::TooFewMembers { group: group(), needed, found });
        }
        let (needed, found) = (self.needed_children(), self.children.len());
        match found.checked_sub(needed) {
            Some(optional) => self.children.iter().filter_map(Self::too_few).nth(optional),
            None => Some(GangRefusal::TooFewGroups { group: group(), needed: needed as u32, found: found as u32 }),
        }
    }

    /// The nodes on which it has members or bookings.
    pub(super) fn hosts_in_use(&self) -> Vec<HostId> {
        let booked = self.sets.iter().flat_map(|set| &set.booked).map(|(host, _)| *host);
        self.placed.iter().copied().chain(booked).chain(self.children.iter().flat_map(Self::hosts_in_use)).collect()
    }
}

/// The gangs that wait, in the order in which they are served. The problem's first `count` pods are those to place.
pub(super) fn pending_gangs<'s>(problem: &Problem<'s>, count: usize) -> Vec<PendingGang<'s>> {
    let snapshot = problem.snapshot;
    if snapshot.gangs.is_empty() {
        return Vec::new();
    }
    let waiting: FxHashMap<&str, PodId> = (0..count).map(|at| (&*problem.pods[at].uid, PodId::at(at))).collect();
    let asks = |gang: &&Arc<Gang>| {
        let groups = gang.root.all();
        let mut members = groups.iter().flat_map(|group| &group.members).peekable();
        members.peek().is_none() && (gang.obstacle.is_some() || groups.iter().any(|group| !group.sets.is_empty()))
            || members.any(|uid| waiting.contains_key(&**uid))
    };
    let asking: Vec<_> = snapshot.gangs.iter().filter(asks).collect();
    let member_index = MemberIndex::new(problem, &asking, waiting);
    let pending = |gang: &'s Arc<Gang>| {
        let members = member_index.members(&gang.root);
        let priority = members.all_waiting().into_iter().map(|pod| problem.pods[pod].shape.priority).max().unwrap_or(0);
        let has_bookings = gang.root.all().iter().flat_map(|group| &group.sets).any(|set| !set.booked.is_empty());
        PendingGang { gang, members, priority, is_booked: gang.supply == Supply::Booked || has_bookings }
    };
    let mut gangs: Vec<_> = asking.into_iter().map(pending).collect();
    // Partly placed gangs go first: their nodes do no work until the rest is placed.
    gangs.sort_by_cached_key(|&PendingGang { gang, ref members, priority, is_booked }| {
        let rank = (gang.supply != Supply::Booked, !is_booked, Reverse(priority), members.hosts_in_use().is_empty());
        (rank, gang.created, &gang.object, &gang.uid)
    });
    gangs
}

struct MemberIndex<'p, 's> {
    problem: &'p Problem<'s>,
    waiting: FxHashMap<&'s str, PodId>,
    /// By uid: the node, if any, of each member of a waiting gang.
    places: FxHashMap<&'s str, Option<HostId>>,
    /// The nodes that stay, by their names and those of their claims.
    hosts: FxHashMap<&'s str, HostId>,
}

impl<'p, 's> MemberIndex<'p, 's> {
    fn new(problem: &'p Problem<'s>, asking: &[&'s Arc<Gang>], waiting: FxHashMap<&'s str, PodId>) -> Self {
        let groups = asking.iter().flat_map(|gang| gang.root.all());
        let mut places: FxHashMap<_, _> = groups.flat_map(|group| &group.members).map(|uid| (&**uid, None)).collect();
        let mut hosts = FxHashMap::default();
        for (at, host) in problem.hosts.iter().enumerate().filter(|_| !asking.is_empty()) {
            let (id, node) = (HostId::at(at), host.node);
            if !node.leaving {
                let names = node.claim.iter().map(|claim| &claim.name).chain([&node.name]);
                hosts.extend(names.map(|name| (&**name, id)));
            }
            // A pod that cannot be evicted from a leaving node is not planned again, so it still counts as placed.
            let running = node.pods.iter().filter(|pod| !pod.terminating);
            for pod in running.chain(node.expected.iter().filter(|_| !node.leaving)) {
                if let Some(place) = places.get_mut(&*pod.uid).filter(|place| place.is_none() || !node.leaving) {
                    *place = Some(id);
                }
            }
        }
        Self { problem, waiting, places, hosts }
    }

    fn members(&self, group: &'s Group) -> Members<'s> {
        let (mut waiting, mut placed) = (Vec::new(), Vec::new());
        for uid in &group.members {
            match self.waiting.get(&**uid) {
                Some(&pod) => waiting.push(pod),
                None => placed.extend(self.places[&**uid]),
            }
        }
        waiting.sort_by_cached_key(|&id| {
            let pod = self.problem.pods[id];
            let requests = &pod.shape.requests;
            (pod.obstacle.is_some(), requests.iter().count(), requests.get(keys::CPU), requests.get(keys::MEMORY), id)
        });
        let sets = group.sets.iter().map(|set| self.set_members(set)).collect();
        Members {
            group,
            waiting,
            placed,
            sets,
            children: group.groups.iter().map(|child| self.members(child)).collect(),
        }
    }

    fn set_members(&self, set: &PodSet) -> SetMembers {
        // The members of a gang that is too large were never made.
        let pods = (0..set.count).map_while(|index| self.waiting.get(&*set.uid_of(index)).copied()).collect();
        let booked = set.booked.iter().filter(|(_, count)| **count > 0);
        SetMembers {
            pods,
            booked: booked.filter_map(|(name, &count)| Some((*self.hosts.get(&**name)?, count))).collect(),
        }
    }
}
