//! Whether each gang gets all or nothing, within its domain, and keeps what it needs.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use joiner_model::{
    DisruptionReason, Gang, GangRefusal, Group, Labels, NewClaim, Node, Plan, Pod, Role, Snapshot, Supply, Text,
};

use crate::fault::fault;
use crate::{Fault, instance};

pub(crate) fn gang_of<'a>(snapshot: &'a Snapshot, pod: &Pod) -> Option<&'a Gang> {
    snapshot.gangs.iter().find(|gang| gang.has(pod)).map(|gang| &**gang)
}

pub(crate) fn is_virtual(snapshot: &Snapshot, pod: &Pod) -> bool {
    pod.role == Role::Placeholder && gang_of(snapshot, pod).is_some()
}

#[derive(Clone, Copy)]
enum Location<'a> {
    Had(&'a Node),
    OnNode(&'a Node),
    OnClaim(&'a NewClaim),
}

/// Where each pod is once the plan's launches are made, by uid.
struct Locations<'a> {
    snapshot: &'a Snapshot,
    of: BTreeMap<&'a Text, Location<'a>>,
}

pub(crate) fn audit(snapshot: &Snapshot, plan: &Plan) -> Vec<Fault> {
    let mut faults = Vec::new();
    let locations = (!snapshot.gangs.is_empty()).then(|| Locations::new(snapshot, plan));
    for (gang, locations) in snapshot.gangs.iter().zip(locations.iter().cycle()) {
        locations.audit_group(gang, &gang.root, &mut faults);
        faults.extend(locations.audit_outcome(gang, plan));
        faults.extend(broken(snapshot, plan, gang, &gang.root, gang.indivisible || gang.obstacle.is_some()));
    }
    for node in snapshot.nodes.iter().filter(|node| is_moved(plan, node)) {
        let placed = node.pods.iter().find(|pod| pod.topology_assigned && !pod.terminating);
        faults.extend(placed.map(|pod| fault!(Gang, "node {} goes, though Kueue placed pod {pod} there", node.name)));
        let mut arriving = plan.placements.iter().filter(|it| it.node == node.name).flat_map(|it| &it.pods);
        let booked = arriving.find(|it| is_virtual(snapshot, &it.pod));
        faults.extend(booked.map(|it| fault!(Gang, "node {} goes, though it is booked for {}", node.name, it.pod)));
    }
    faults
}

/// Whether a move removes the node that may not override its pods' protection.
fn is_moved(plan: &Plan, node: &Node) -> bool {
    let has_deadline = node.claim.as_ref().is_some_and(|claim| claim.has_termination_grace_period);
    let mut moves = plan.disruptions.iter().filter(|it| it.reason.is_voluntary() && it.nodes.contains(&node.name));
    moves.any(|it| !(matches!(it.reason, DisruptionReason::Drifted | DisruptionReason::Expired) && has_deadline))
}

fn is_forced(plan: &Plan, node: &Node) -> bool {
    plan.disruptions.iter().any(|it| !it.reason.is_voluntary() && it.nodes.contains(&node.name))
}

fn broken(snapshot: &Snapshot, plan: &Plan, gang: &Gang, group: &Group, is_whole: bool) -> Option<Fault> {
    let is_whole = is_whole || !group.topology_keys.is_empty();
    let (mut evicted, mut left) = (0, 0);
    for node in snapshot.nodes.iter().filter(|node| !node.leaving && !is_forced(plan, node)) {
        let members = node.pods.iter().filter(|pod| !pod.terminating && group.members.contains(&pod.uid)).count();
        *(if is_moved(plan, node) { &mut evicted } else { &mut left }) += members;
    }
    if evicted > 0 && (is_whole || left < group.min_members as usize) {
        return Some(fault!(Gang, "moves evict {evicted} pods of {gang}, and leave it {left}"));
    }
    group.groups.iter().find_map(|child| broken(snapshot, plan, gang, child, is_whole))
}

fn own_members(group: &Group) -> Vec<Text> {
    let made = group.sets.iter().flat_map(|set| (0..set.count).map(|index| set.uid_of(index)));
    group.members.iter().cloned().chain(made).collect()
}

impl<'a> Locations<'a> {
    fn new(snapshot: &'a Snapshot, plan: &'a Plan) -> Self {
        let mut of = BTreeMap::new();
        for node in &snapshot.nodes {
            of.extend(node.pods.iter().filter(|pod| !pod.terminating).map(|pod| (&pod.uid, Location::Had(node))));
        }
        for node in snapshot.nodes.iter().filter(|node| !node.leaving && !is_forced(plan, node)) {
            of.extend(node.expected.iter().map(|pod| (&pod.uid, Location::Had(node))));
        }
        plan.unschedulable.iter().for_each(|unplaced| _ = of.remove(&unplaced.pod.uid));
        for placement in &plan.placements {
            let node = snapshot.nodes.iter().find(|node| node.name == placement.node);
            of.extend(placement.pods.iter().filter_map(|it| Some((&it.pod.uid, Location::OnNode(node?)))));
        }
        for claim in &plan.claims {
            of.extend(claim.pods.iter().map(|it| (&it.pod.uid, Location::OnClaim(claim))));
        }
        Self { snapshot, of }
    }

    /// The locations of its members, and of those of the groups below it.
    fn within(&self, gang: &Gang, group: &Group) -> Vec<Location<'a>> {
        // A gang with an obstacle may have too many virtual members to list.
        let members = |group: &Group| if gang.obstacle.is_some() { group.members.clone() } else { own_members(group) };
        group.all().into_iter().flat_map(members).filter_map(|uid| self.of.get(&uid).copied()).collect()
    }

    fn is_whole(&self, group: &Group) -> bool {
        let placed = own_members(group).iter().filter(|uid| self.of.contains_key(uid)).count() as u64;
        let wanted: u64 = group.sets.iter().map(|set| u64::from(set.count)).sum();
        let whole_groups = group.groups.iter().filter(|child| self.is_whole(child)).count();
        placed >= wanted + u64::from(group.min_members)
            && whole_groups >= group.min_groups.map_or(group.groups.len(), |count| count as usize)
    }

    /// The values of `keys` on each instance that the location could become.
    fn domains(&self, location: Location, keys: &[Text]) -> Vec<Option<Labels>> {
        let pick = |labels: &Labels| keys.iter().map(|key| Some((key.clone(), labels.get(key)?.clone()))).collect();
        match location {
            Location::Had(node) | Location::OnNode(node) => vec![pick(&node.labels)],
            Location::OnClaim(claim) => {
                let is_static = self.snapshot.pool(&claim.pool).is_some_and(|it| it.replicas.is_some());
                let options =
                    instance::options(self.snapshot, claim).into_iter().map(|instance| pick(&instance.labels));
                // A static pool's claim is launched whoever is planned onto it, and no pod narrows it.
                let mut expected = claim.expected.labels.clone();
                expected.insert(joiner_model::keys::HOSTNAME.into(), claim.name.clone());
                if is_static { vec![pick(&expected)] } else { options.collect() }
            }
        }
    }

    fn audit_group(&self, gang: &Gang, group: &Group, faults: &mut Vec<Fault>) {
        let (old, new): (Vec<_>, Vec<_>) =
            self.within(gang, group).into_iter().partition(|it| matches!(it, Location::Had(_)));
        if new.is_empty() {
            return;
        }
        if gang.obstacle.is_some() || (gang.supply != Supply::Booked && !self.is_whole(group)) {
            faults.push(fault!(Gang, "{} pods of {gang} get places, which is not all of {:?}", new.len(), group.name));
        }
        let keys = &group.topology_keys;
        let domains = |locations: &[Location]| {
            BTreeSet::from_iter(locations.iter().flat_map(|&location| self.domains(location, keys)))
        };
        if !keys.is_empty() {
            let (known, chosen) = (Vec::from_iter(domains(&old).into_iter().flatten()), Vec::from_iter(domains(&new)));
            let is_right = matches!(&chosen[..], [Some(domain)] if match group.domain.is_empty() {
                true => known.is_empty() || known.contains(domain),
                false => *domain == group.domain,
            });
            faults.extend((!is_right).then(|| fault!(Gang, "pods of {gang} go to {chosen:?}, and are in {known:?}")));
        }
        group.groups.iter().for_each(|child| self.audit_group(gang, child, faults));
    }

    fn audit_outcome(&self, gang: &Arc<Gang>, plan: &Plan) -> Option<Fault> {
        let locations = self.within(gang, &gang.root);
        let is_new = |location: &Location| !matches!(location, Location::Had(_));
        let waits = || locations.iter().any(is_new) || plan.unschedulable.iter().any(|it| gang.has(&it.pod));
        let Some(outcome) = plan.gangs.iter().find(|outcome| outcome.gang.uid == gang.uid) else {
            return (waits() || gang.root.virtual_count() > 0).then(|| fault!(Gang, "{gang} asks, and has no outcome"));
        };
        let has = |name: &Text| {
            locations.iter().any(|location| match location {
                Location::Had(_) => false,
                Location::OnNode(node) => node.name == *name,
                Location::OnClaim(claim) => claim.name == *name,
            })
        };
        let is_true = match &outcome.result {
            Ok(stated) => {
                let is_static =
                    |claim: &NewClaim| self.snapshot.pool(&claim.pool).is_some_and(|pool| pool.replicas.is_some());
                let launches =
                    locations.iter().any(|location| matches!(location, Location::OnClaim(claim) if !is_static(claim)));
                gang.obstacle.is_none()
                    && stated.claims.iter().chain(&stated.nodes).all(has)
                    && (gang.supply == Supply::Launch || !launches)
                    && (gang.supply == Supply::Booked || self.is_whole(&gang.root))
            }
            Err(why) => !locations.iter().any(is_new) && self.is_reason(gang, why, plan),
        };
        (!is_true).then(|| fault!(Gang, "the outcome of {gang} is not {:?}", outcome.result))
    }

    /// A reason that comes from a search is only checked against its own figures.
    fn is_reason(&self, gang: &Gang, why: &GangRefusal, plan: &Plan) -> bool {
        let exists = |uid: &&Text| self.of.contains_key(uid) || plan.unschedulable.iter().any(|it| it.pod.uid == **uid);
        let named = |name: &Text| gang.root.all().into_iter().find(|group| group.name == *name);
        match why {
            GangRefusal::Obstacle(obstacle) => gang.obstacle.as_ref() == Some(obstacle),
            GangRefusal::TooFewMembers { group, .. } => {
                named(group).is_some_and(|it| it.members.iter().filter(exists).count() < it.min_members as usize)
            }
            GangRefusal::TooFewGroups { group, .. } => {
                named(group).is_some_and(|it| it.min_groups > Some(it.groups.len() as u32))
            }
            GangRefusal::NoDomain { group, key } => named(group).is_some_and(|it| it.topology_keys.contains(key)),
            GangRefusal::NoFreeRoom { needed, fit, .. } => gang.supply == Supply::Check && fit < needed,
            GangRefusal::NoRoom { needed, fit, .. } => fit < needed,
        }
    }
}
