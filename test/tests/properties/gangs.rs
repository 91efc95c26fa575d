//! The generated clusters again, with their workloads in gangs.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use joiner_model::{Gang, GangRefusal, Group, KeepReason, Owner, Pod, PodSet, Role, Supply, Text, keys};
use joiner_planner::plan;
use joiner_test::random::Random;

use crate::cluster::{Case, growing, scaled_down};
use crate::workload::TEAM;
use crate::{audited_plan, disruption, for_each_case, reordered, same};

fn pending(seed: u64) -> Case {
    with_gangs(growing(seed), seed, true)
}

fn running(seed: u64) -> Case {
    with_gangs(scaled_down(seed), seed, false)
}

fn with_gangs(mut case: Case, seed: u64, any_virtual: bool) -> Case {
    let (mut random, snapshot) = (Random::new(seed ^ (1 << 41)), &mut case.snapshot);
    let mut workloads = BTreeMap::<_, BTreeMap<_, _>>::new();
    let placed = snapshot.nodes.iter().flat_map(|node| node.pods.iter().chain(&node.expected));
    for pod in snapshot.pending.iter().chain(placed).filter(|pod| pod.role == Role::Workload) {
        workloads.entry(pod.labels.clone()).or_default().insert(pod.uid.clone(), pod.clone());
    }
    let mut groups = Vec::new();
    for (index, pods) in workloads.into_values().enumerate() {
        let size = pods.len() as u32;
        let min_members = random.pick(&[0, 2, size / 2, size, size, size, size + 1]);
        let (name, members) = (format!("part-{index}").into(), pods.keys().cloned().collect());
        let group = Group { name, members, min_members, topology_keys: topology(&mut random), ..Group::default() };
        groups.extend(random.chance(70).then_some(group));
        if let Some(pod) = pods.values().next().filter(|_| any_virtual && random.chance(20)) {
            let uid = Text::from(format!("request-{index}"));
            let template =
                Arc::new(Pod { uid: uid.clone(), volumes: Default::default(), terminating: false, ..Pod::clone(pod) });
            let booked =
                snapshot.nodes.iter().filter(|_| random.chance(15)).map(|node| (node.name.clone(), 1)).collect();
            let sets = vec![PodSet { template, count: random.number(0..=6), booked }];
            let root = Group { sets, topology_keys: topology(&mut random), ..Group::default() };
            let supply = random.pick(&[Supply::Launch, Supply::Launch, Supply::Check, Supply::Booked]);
            snapshot.gangs.push(Arc::new(Gang { supply, ..gang(uid, root) }));
        }
    }
    if groups.len() > 1 && random.chance(40) {
        let children = groups.split_off(groups.len() / 3);
        let min_groups = random.pick(&[None, None, Some(1), Some(2)]);
        let topology_keys = topology(&mut random);
        groups.push(Group { name: "all".into(), groups: children, min_groups, topology_keys, ..Group::default() });
    }
    let gangs = groups.into_iter().map(|root| Gang { indivisible: random.chance(10), ..gang(root.name.clone(), root) });
    snapshot.gangs.extend(gangs.map(Arc::new));
    case
}

fn topology(random: &mut Random) -> Vec<Text> {
    let choices: [&[&str]; 6] =
        [&[keys::ZONE], &[keys::ZONE], &[keys::ZONE, keys::ARCH], &[TEAM], &[keys::HOSTNAME], &[keys::INSTANCE_TYPE]];
    let keys = if random.chance(50) { random.pick(&choices) } else { &[] };
    keys.iter().map(|&key| key.into()).collect()
}

fn gang(name: Text, root: Group) -> Gang {
    Gang::new(Owner { kind: "Gang".into(), namespace: "default".into(), name: name.clone() }, name, root)
}

#[test]
fn every_plan_passes_the_audit() {
    for_each_case(400, pending, |snapshot, inputs| audited_plan(snapshot, inputs).map(drop));
}

#[test]
fn reordering_gangs_pods_nodes_and_pools_changes_nothing() {
    for_each_case(100, pending, |snapshot, inputs| same(&plan(snapshot, inputs), &plan(&reordered(snapshot), inputs)));
}

#[test]
fn a_cluster_comes_to_rest_with_its_gangs_whole() {
    for_each_case(100, running, disruption::comes_to_rest);
}

/// Otherwise the tests above could pass by refusing every gang, or none.
#[test]
fn the_generated_gangs_meet_every_sort_of_fate() {
    let mut fates = BTreeSet::new();
    for plan in (0..150).map(pending).map(|case| plan(&case.snapshot, &case.inputs)) {
        fates.extend(plan.gangs.iter().map(|outcome| match outcome.result.as_ref().map_err(|why| &**why) {
            Ok(places) if places.claims.len() > 1 && !places.domains.is_empty() => "launched in a domain",
            Ok(_) => "placed",
            Err(GangRefusal::NoRoom { fit: 1.., .. }) => "fits in part",
            Err(GangRefusal::NoDomain { .. }) => "no domain",
            Err(GangRefusal::NoFreeRoom { .. }) => "no free room",
            Err(_) => "refused",
        }));
        fates.extend(plan.kept.iter().filter_map(|kept| match kept.reason {
            KeepReason::Gang { .. } => Some("keeps a node"),
            KeepReason::Booked { .. } => Some("books a node"),
            _ => None,
        }));
    }
    assert_eq!(fates.len(), 8, "{fates:?}");
}
