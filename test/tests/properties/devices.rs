//! The generated clusters again, with devices on their types and claims or shares on their workloads.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use joiner_check::{Rule, apply, audit};
use joiner_model::*;
use joiner_planner::{plan, provision};
use joiner_test::random::Random;

use crate::cluster::{Case, growing};
use crate::shrink::edit_pods;
use crate::{Verdict, for_each_case, passes, reordered, same};

const SELECTORS: [&str; 2] = ["any", "fast"];
const NUMA: &str = "gpu.io/numa";
const MEMORY: &str = "memory";
const MAPPED: &str = "gpu.io/mapped";

fn pending(seed: u64) -> Case {
    with_devices(growing(seed), seed)
}

/// Nodes that were bought for their pods, after half of the pods have gone, in pools that let them all move.
fn running(seed: u64) -> Case {
    let (Case { mut snapshot, inputs }, mut random) = (pending(seed), Random::new(seed));
    snapshot = apply(&snapshot, &provision(&snapshot, &inputs));
    snapshot.pending.clear();
    edit_pods(&mut snapshot, |pods| pods.retain(|pod| pod.role != Role::Workload || random.chance(50)));
    for pool in snapshot.pools.iter_mut().map(Arc::make_mut) {
        pool.disruption = DisruptionPolicy { budgets: Vec::new(), ..DisruptionPolicy::default() };
    }
    Case { snapshot, inputs }
}

fn with_devices(mut case: Case, seed: u64) -> Case {
    let (mut random, snapshot) = (Random::new(seed ^ (1 << 42)), &mut case.snapshot);
    let (mut catalog, mut inventories) = (Catalog::clone(&snapshot.pools[0].catalog), BTreeMap::new());
    for listed in &mut catalog.types {
        listed.allocatable.set(keys::NVIDIA_GPU, random.pick(&[0, 1, 2, 4]));
        inventories.insert(listed.name.clone(), Arc::new(inventory(&mut random)));
    }
    let (catalog, mut devices) = (Arc::new(catalog), Devices::default());
    for pool in snapshot.pools.iter_mut().map(Arc::make_mut) {
        pool.catalog = catalog.clone();
        devices.types.insert(pool.name.clone(), inventories.clone());
    }
    for node in snapshot.nodes.iter_mut().map(Arc::make_mut) {
        node.allocatable.set(keys::NVIDIA_GPU, random.pick(&[0, 1, 2, 4]));
        let mut own = inventory(&mut random);
        own.devices.iter_mut().for_each(|device| device.taken = random.chance(20));
        devices.nodes.insert(node.name.clone(), Arc::new(own));
    }
    snapshot.devices = Some(Arc::new(devices));

    let mut shapes = BTreeMap::new();
    let mut equip = |pods: &mut Vec<Arc<Pod>>| {
        for pod in pods.iter_mut().filter(|pod| pod.role != Role::Daemon).map(Arc::make_mut) {
            let shape = shapes.entry(pod.labels.clone()).or_insert_with(|| Arc::new(asking(&mut random, &pod.shape)));
            pod.shape = shape.clone();
        }
    };
    edit_pods(snapshot, &mut equip);
    snapshot.nodes.iter_mut().for_each(|node| equip(&mut Arc::make_mut(node).expected));
    case
}

fn inventory(random: &mut Random) -> Inventory {
    let (count, fast, sockets) = (random.pick(&[0, 1, 2, 4, 6]), random.pick(&[0, 50, 100, 100]), random.number(1..=2));
    // Whole devices, shareable ones, or pairs of partitions that overlap or not.
    let (form, mut counters) = (random.pick(&[0, 0, 0, 1, 2]), Vec::new());
    let device = |at: u32| {
        let (own, room) = (counters.len(), random.pick(&[4, 6, 8]));
        counters.extend((form == 1 || (form == 2 && at.is_multiple_of(2))).then_some(room));
        let counter = (form == 1).then_some(own);
        Device {
            driver: "gpu.io".into(),
            verdicts: SELECTORS.into_iter().map(Text::from).zip([true, random.chance(fast)]).collect(),
            attributes: [(NUMA.into(), Attribute::Int((at % sockets).into()))].into(),
            shareable: form == 1,
            capacity: [(MEMORY.into(), DeviceCapacity { counter, default: 2, most: room, ..Default::default() })]
                .into(),
            consumes: (form == 2).then_some((at as usize / 2, 3)).into_iter().collect(),
            ..Device::default()
        }
    };
    let devices: Vec<_> = (0..count).map(device).collect();
    let mapped = devices.first().map(|_| (MAPPED.into(), vec![SELECTORS[0].into()])).into_iter().collect();
    Inventory { devices, mapped, counters, gpu_mebibytes: random.pick(&[None, Some(16_000), Some(40_000)]) }
}

fn asking(random: &mut Random, shape: &Shape) -> Shape {
    let (mut shape, mut need) = (shape.clone(), DeviceNeed::default());
    match random.number(0..=9) {
        0..=3 => need.claims.extend((0..random.pick(&[1, 1, 1, 2])).map(|_| claim(random))),
        4..=6 => {
            let fraction = ShareSize::Fraction(random.pick(&[100, 250, 300, 400, 500, 600]) * 1000);
            let size = if random.chance(20) { ShareSize::Mebibytes(random.pick(&[4000, 20_000])) } else { fraction };
            need.share = Some(GpuShare { size, devices: random.pick(&[1, 1, 1, 2]) });
        }
        7 => shape.requests.set(keys::NVIDIA_GPU, 1),
        8 => shape.requests.set(MAPPED, random.number(1..=2).into()),
        _ => {}
    }
    shape.devices = Some(need).filter(|need| *need != DeviceNeed::default()).map(Arc::new);
    shape
}

fn claim(random: &mut Random) -> DeviceClaim {
    let constraint =
        random.chance(20).then(|| DeviceConstraint { attribute: NUMA.into(), distinct: random.chance(50) });
    let (requests, alternatives) = (random.pick(&[1, 1, 1, 2]), random.pick(&[1, 1, 1, 2]));
    let mut request = |_| DeviceRequest {
        selectors: vec![random.pick(&SELECTORS).into()],
        count: random.pick(&[Some(1), Some(1), Some(1), Some(2), None]),
        constraints: constraint.iter().map(|_| 0).collect(),
        capacity: random.chance(30).then(|| (MEMORY.into(), random.pick(&[1, 3, 5]))).into_iter().collect(),
        admin_access: random.chance(5),
        ..DeviceRequest::default()
    };
    let requests = (0..requests).map(|_| (0..alternatives).map(&mut request).collect()).collect();
    let name = format!("claim-{}", random.number(0..=u32::MAX)).into();
    DeviceClaim {
        asks_when_freed: None,
        object: Owner { kind: "ResourceClaimTemplate".into(), namespace: "default".into(), name },
        shared: false,
        allocated: None,
        asks: DeviceAsks { requests, constraints: constraint.into_iter().collect() },
    }
}

/// The planner counts only on places that hold in any order of binding, so it may pass over one that the audit finds.
fn is_safe(snapshot: &Snapshot, inputs: &Inputs) -> Verdict {
    let plan = plan(snapshot, inputs);
    let mut faults = audit(snapshot, inputs, &plan);
    faults.retain(|fault| !matches!(fault.rule, Rule::MissedPlacement | Rule::Weight | Rule::Priority));
    passes(faults, &plan)
}

#[test]
fn every_planned_pod_gets_its_devices() {
    for_each_case(300, pending, is_safe);
}

#[test]
fn every_moved_pod_gets_its_devices() {
    for_each_case(150, running, is_safe);
}

#[test]
fn reordering_pods_nodes_and_pools_changes_nothing() {
    for_each_case(60, pending, |snapshot, inputs| same(&plan(snapshot, inputs), &plan(&reordered(snapshot), inputs)));
}

/// Otherwise the tests above could pass by refusing every pod that asks for a device.
#[test]
fn pods_with_claims_and_with_shares_are_both_launched_for_and_moved() {
    let mut fates = BTreeSet::new();
    for plan in (0..60).flat_map(|seed| [pending(seed), running(seed)]).map(|it| plan(&it.snapshot, &it.inputs)) {
        let launched = plan.claims.iter().filter(|claim| claim.pods.len() > 1).flat_map(|claim| &claim.pods);
        let moved = plan.disruptions.iter().flat_map(|it| &it.placements).flat_map(|placement| &placement.pods);
        for (fate, assignment) in launched.map(|it| ("launched", it)).chain(moved.map(|it| ("moved", it))) {
            fates.extend(assignment.pod.shape.devices.iter().map(|need| (fate, need.share.is_some())));
        }
    }
    assert_eq!(fates.len(), 4, "{fates:?}");
}
