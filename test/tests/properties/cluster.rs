//! Small random clusters. Few labels and tight room make the rules collide.

use std::sync::Arc;

use joiner_model::*;
use joiner_test::random::Random;

use crate::workload::{self, DISK_ZONE, DRIVER, FEATURE, LEVEL, TEAM, TEAMS, ZONES};

pub(crate) const NOW: Timestamp = Timestamp::constant(1_767_614_400, 0);
const RESERVATION: &str = "example.com/reservation-id";
const GIB: i64 = 1 << 30;

#[derive(Clone)]
pub(crate) struct Case {
    pub(crate) snapshot: Snapshot,
    pub(crate) inputs: Inputs,
}

/// Pending pods, and a few nodes in every stage of life.
pub(crate) fn growing(seed: u64) -> Case {
    let mut random = Random::new(seed);
    let (nodes, pending) = (random.number(0..=4), random.pick(&[3, 3, 3, 6, 6, 15, 30]));
    generate(&mut random, nodes, pending)
}

/// Half-empty nodes, and few pending pods.
pub(crate) fn shrinking(seed: u64) -> Case {
    let mut random = Random::new(!seed);
    let (nodes, pending) = (random.number(2..=10), random.pick(&[0, 0, 0, 1]));
    generate(&mut random, nodes, pending)
}

/// Nodes that were bought for their pods, after half of the pods have gone. Unlike random ones, these keep their rules.
pub(crate) fn scaled_down(seed: u64) -> Case {
    let mut random = Random::new(seed ^ (1 << 40));
    let Case { snapshot, inputs } = generate(&mut random, 0, 16);
    let mut snapshot = joiner_check::apply(&snapshot, &joiner_planner::provision(&snapshot, &inputs));
    snapshot.pending.retain(|pod| pod.role == Role::Placeholder);
    crate::shrink::edit_pods(&mut snapshot, |pods| pods.retain(|pod| pod.role != Role::Workload || random.chance(50)));
    for claim in snapshot.nodes.iter_mut().filter_map(|node| Arc::make_mut(node).claim.as_mut()) {
        claim.created = minutes(-600);
        claim.drift = random.chance(10).then(|| Drift { reason: "NodePoolDrifted".into(), since: minutes(-1) });
    }
    Case { snapshot, inputs }
}

fn generate(random: &mut Random, nodes: u32, most_pending: u32) -> Case {
    let catalog = Arc::new(catalog(random));
    let pools: Vec<_> = (0..random.number(1..=3)).map(|index| Arc::new(pool(random, index, &catalog))).collect();
    let rules = random.pick(&[5, 15, 30]);
    let apps: Vec<_> = (0..random.number(1..=5)).map(|index| workload::template(random, index, rules)).collect();
    let daemons = (0..random.number(0..=2)).map(|index| Arc::new(workload::daemon(random, index))).collect();
    let mut snapshot = Snapshot { pools, daemons, ..Snapshot::default() };

    for index in 0..nodes {
        let node = node(random, index, &snapshot, &apps);
        snapshot.nodes.push(Arc::new(node));
    }
    for app in &apps {
        let is_buffer = random.chance(5);
        for index in 0..random.number(0..=most_pending) {
            let mut pod = workload::replica(app, &index.to_string());
            if is_buffer {
                (pod.role, pod.volumes) = (Role::Placeholder, Default::default());
            }
            snapshot.pending.push(Arc::new(pod));
        }
        if random.chance(15) {
            snapshot.pdbs.extend((0..random.pick(&[1, 1, 1, 2])).map(|index| Arc::new(pdb(random, app, index))));
        }
        if random.chance(4) {
            snapshot.rolling_out.extend(app.owner.as_deref().cloned());
        }
    }
    let inputs = Inputs {
        now: NOW,
        seed: random.number(0..=9).into(),
        preference_policy: if random.chance(15) { PreferencePolicy::Ignore } else { PreferencePolicy::Respect },
        min_values_policy: if random.chance(30) { MinValuesPolicy::BestEffort } else { MinValuesPolicy::Strict },
        node_fixed_cost: Price::from_dollars(random.pick(&[0.0, 0.0, 0.0, 0.02])),
        spot_to_spot: random.chance(50),
        node_repair: random.chance(50),
        ..Inputs::default()
    };
    Case { snapshot, inputs }
}

fn catalog(random: &mut Random) -> Catalog {
    let markets = if random.chance(50) { vec![keys::ON_DEMAND] } else { vec![keys::ON_DEMAND, keys::SPOT] };
    let shortage = random.pick(&[0, 0, 10, 40]);
    let mut types = Vec::new();
    for (cpus, gib, arch) in random.some(&[
        (2, 4, "amd64"),
        (4, 8, "amd64"),
        (4, 32, "amd64"),
        (4, 8, "arm64"),
        (8, 16, "amd64"),
        (16, 64, "amd64"),
    ]) {
        let name = format!("{arch}-{cpus}x{gib}");
        let dollars = (0.03 * cpus as f64 + 0.004 * gib as f64) * f64::from(random.number(85..=115)) / 100.0;
        let mut offerings = Vec::new();
        for (zone, market) in ZONES.iter().flat_map(|zone| markets.iter().map(move |market| (*zone, *market))) {
            let factor = if market == keys::SPOT { f64::from(random.number(30..=80)) / 100.0 } else { 1.0 };
            offerings.push(Offering {
                labels: Arc::new(labels([(keys::ZONE, zone), (keys::CAPACITY_TYPE, market)])),
                price: Price::from_dollars(dollars * factor),
                available: !random.chance(shortage),
                ..Offering::default()
            });
        }
        if random.chance(8) {
            let id = format!("r-{name}");
            let own = [(keys::ZONE, random.pick(&ZONES)), (keys::CAPACITY_TYPE, keys::RESERVED), (RESERVATION, &id)];
            offerings.push(Offering {
                labels: Arc::new(labels(own)),
                price: Price::from_dollars(dollars / 1e6),
                available: true,
                reservation: Some(Reservation { id: id.as_str().into(), remaining: random.number(1..=2) }),
                ..Offering::default()
            });
        }
        let resources = |reserved: i64| {
            let gpus = if cpus == 8 { 2 } else { 0 };
            let amounts = [(keys::CPU, cpus * 1000 - reserved), (keys::MEMORY, gib * GIB), (keys::PODS, 4 + 2 * cpus)];
            amounts.into_iter().chain([(workload::GPU, gpus)]).collect()
        };
        types.push(InstanceType {
            labels: Arc::new(labels([
                (keys::INSTANCE_TYPE, &*name),
                (keys::ARCH, arch),
                (workload::CPUS, &cpus.to_string()),
            ])),
            name: name.into(),
            capacity: resources(0),
            allocatable: resources(100),
            volume_limits: [(DRIVER.into(), random.number(1..=4))].into(),
            offerings,
            ..InstanceType::default()
        });
    }
    Catalog {
        types,
        keys: [RESERVATION.into()].into(),
        aliases: [(DISK_ZONE.into(), keys::ZONE.into())].into(),
        ..Catalog::default()
    }
}

fn pool(random: &mut Random, index: u32, catalog: &Arc<Catalog>) -> Pool {
    let mut pool = Pool { name: format!("pool{index}").into(), catalog: catalog.clone(), ..Pool::default() };
    pool.weight = random.pick(&[0, 0, 10, 50]);
    pool.unusable = random.chance(3).then(|| "is being deleted".into());
    pool.features = random.pick(&[None, Some([].into()), Some([FEATURE.into()].into())]);
    if random.chance(30) {
        pool.requirements.require(keys::ZONE, Requirement::one_of(random.some(&ZONES)));
    }
    if random.chance(25) {
        pool.requirements.require(keys::CAPACITY_TYPE, Requirement::one_of([keys::ON_DEMAND]));
    }
    match random.number(0..=3) {
        0 => pool.labels = labels([(TEAM, random.pick(&TEAMS))]),
        1 => pool.requirements.require(TEAM, Requirement::one_of(random.some(&TEAMS))),
        _ => {}
    }
    if random.chance(15) {
        let above_three = Requirement::new(Operator::Gt, ["3"]).expect("an integer bound");
        pool.requirements.require(LEVEL, random.pick(&[Requirement::exists(), above_three]));
    }
    if random.chance(25) {
        pool.taints.push(workload::taint(random));
    }
    if random.chance(6) {
        pool.replicas = Some(random.number(0..=3));
        pool.weight = 0;
        pool.limits.extend(random.chance(40).then(|| (keys::NODES.into(), random.number(1..=4).into())));
    } else {
        pool.limits.extend(random.chance(15).then(|| (keys::NODES.into(), random.number(0..=5).into())));
        pool.limits.extend(random.chance(15).then(|| (keys::CPU.into(), i64::from(random.number(2..=30)) * 1000)));
        if random.chance(10) {
            let key = random.pick(&[keys::INSTANCE_TYPE, keys::ZONE]);
            pool.requirements.require(key, Requirement::exists());
            pool.min_values.insert(key.into(), 2);
        }
    }
    pool.disruption = policy(random);
    pool
}

fn policy(random: &mut Random) -> DisruptionPolicy {
    use ConsolidationPolicy::*;
    use DisruptionReason::*;
    let budgets = (0..random.number(0..=2)).map(|_| Budget {
        nodes: random.pick(
            &[0, 1, 2, 3]
                .map(Allowance::Count)
                .into_iter()
                .chain([10, 50, 100].map(Allowance::Percent))
                .collect::<Vec<_>>(),
        ),
        reasons: random.chance(30).then(|| random.some(&[Empty, Drifted, Underutilized])),
        window: random.chance(25).then(|| Window {
            schedule: random
                .pick(&["0 9 * * mon-fri", "@daily", "*/20 * * * *", "0 12 * * *", "0 11 5 1 *", "0 10 * * sat"])
                .into(),
            duration: SignedDuration::from_hours(random.pick(&[1, 8, 13])),
            time_zone: None,
        }),
    });
    DisruptionPolicy {
        budgets: budgets.collect(),
        consolidation: if random.chance(75) { WhenEmptyOrUnderutilized } else { random.pick(&[WhenEmpty, Balanced]) },
        consolidate_after: (!random.chance(5)).then(|| SignedDuration::from_mins(random.pick(&[0, 0, 5]))),
        margin: random.chance(10).then_some(0.3),
        canary: None,
        resumed: None,
    }
}

fn minutes(from_now: i64) -> Timestamp {
    NOW + SignedDuration::from_mins(from_now)
}

fn node(random: &mut Random, index: u32, snapshot: &Snapshot, apps: &[Pod]) -> Node {
    let name = Text::from(format!("node{index}"));
    let pool = random.pick(&snapshot.pools);
    let instance_type = random.pick(&pool.catalog.types);
    let offering = random.pick(&instance_type.offerings);
    let mut node = Node {
        labels: (*instance_type.labels).clone(),
        taints: pool.taints.clone(),
        allocatable: instance_type.allocatable,
        capacity: instance_type.capacity,
        volume_limits: instance_type.volume_limits,
        features: pool.features.clone(),
        price: (!random.chance(3)).then_some(offering.price),
        ready: !random.chance(4),
        leaving: random.chance(8),
        do_not_disrupt: random.chance(4),
        name: name.clone(),
        ..Node::default()
    };
    node.labels.extend((*offering.labels).clone().into_iter().chain(pool.labels.clone()));
    node.labels.insert(keys::HOSTNAME.into(), name.clone());
    node.labels.extend(offering.zone().map(|zone| (DISK_ZONE.into(), zone.clone())));
    if let Some(teams) = pool.requirements.get(TEAM).and_then(Requirement::listed) {
        node.labels.insert(TEAM.into(), random.pick(&Vec::from_iter(teams)).clone());
    }
    if random.chance(88) {
        node.labels.insert(keys::NODE_POOL.into(), pool.name.clone());
        node.claim = Some(claim(random, &name, &pool));
        node.stage = if random.chance(8) { Stage::Registered } else { Stage::Initialized };
        let is_unready = !node.ready && node.stage == Stage::Initialized;
        let unready_since = is_unready.then(|| minutes(random.pick(&[-40, -1])));
        node.claim.iter_mut().for_each(|claim| claim.unready_since = unready_since);
    } else if random.chance(30) {
        node.labels.remove(keys::ZONE);
    } else if random.chance(30) {
        node.labels.insert(keys::ZONE.into(), "elsewhere".into());
    }
    node.pods = residents(random, &node, snapshot, apps).into();
    if random.chance(4) && !node.leaving {
        node.expected.push(Arc::new(workload::replica(&random.pick(apps), &format!("for-{name}"))));
    }
    node
}

fn claim(random: &mut Random, name: &Text, pool: &Pool) -> Claim {
    let causes = [CooldownCause::Replacement, CooldownCause::Overflow, CooldownCause::FailedMove];
    Claim {
        name: name.clone(),
        pool: Some(pool.name.clone()),
        created: minutes(-600),
        registered: Some(minutes(random.pick(&[-590, -20]))),
        quiet_since: Some(minutes(random.pick(&[-10, -10, -10, -1]))),
        expires: Some(minutes(if random.chance(5) { random.pick(&[-1, 10]) } else { 6000 })),
        has_termination_grace_period: random.chance(20),
        drift: random
            .chance(12)
            .then(|| Drift { reason: "NodePoolDrifted".into(), since: minutes(-i64::from(random.number(1..=9))) }),
        unhealthy: random
            .chance(3)
            .then(|| Unhealthy { condition: "Ready".into(), repair_at: minutes(random.pick(&[-1, 1])) }),
        nominated_until: random.chance(6).then(|| minutes(random.pick(&[-1, 1]))),
        cooldown: random
            .chance(6)
            .then(|| Cooldown { until: minutes(random.pick(&[-1, 5])), cause: random.pick(&causes) }),
        ..Claim::default()
    }
}

/// Pods that fit in size. They may break their other rules, as pods do once labels and taints have changed.
fn residents(random: &mut Random, node: &Node, snapshot: &Snapshot, apps: &[Pod]) -> Vec<Arc<Pod>> {
    let mut pods = Vec::new();
    for daemon in &snapshot.daemons {
        let tolerated = node.taints.iter().all(|taint| taint.is_tolerated_by(&daemon.shape.tolerations));
        if tolerated && daemon.shape.nodes.matches_with(|key| node.label(key)) && node.stage == Stage::Initialized {
            let (namespace, name, labels, shape) =
                (daemon.namespace.clone(), daemon.name.clone(), daemon.labels.clone(), daemon.shape.clone());
            let owner =
                Some(Arc::new(Owner { kind: "DaemonSet".into(), namespace: namespace.clone(), name: name.clone() }));
            let template = Pod { namespace, name, labels, shape, owner, role: Role::Daemon, ..Pod::default() };
            pods.push(Arc::new(workload::replica(&template, &node.name)));
        }
    }
    for index in 0..random.number(0..=4) {
        let mut pod = workload::replica(&random.pick(apps), &format!("{}-{index}", node.name));
        pod.terminating = random.chance(5);
        pod.unready = random.chance(5);
        if random.chance(3) {
            pod.protection =
                random.pick(&[Protection::Always, Protection::Until(minutes(1)), Protection::Until(minutes(-1))]);
        }
        let mut requested = BoundPods::from(pods.clone()).requested().clone();
        requested.add(&pod.shape.requests);
        if requested.fits_in(&node.allocatable) {
            pods.push(Arc::new(pod));
        }
    }
    pods
}

fn pdb(random: &mut Random, app: &Pod, index: u32) -> Pdb {
    let disruptions_allowed = random.number(0..=2);
    Pdb {
        namespace: app.namespace.clone(),
        name: format!("{}-{index}", app.name).into(),
        pods: PodSelector::in_namespace(app.namespace.clone(), Requirements::from_labels(&app.labels)),
        disruptions_allowed,
        never_allows: disruptions_allowed == 0 && random.chance(30),
        allows_unready: random.chance(30),
        is_met: true,
    }
}
