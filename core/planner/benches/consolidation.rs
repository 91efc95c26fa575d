//! Times a full consolidation search on generated clusters of 200 and 2,000 nodes, each with 30 pods, in 20 pools.
//!
//! In the `apart` layout each pool is one team's, by taint and selector. In `mixed`, any pod may run in any pool, so
//! the whole cluster is one group. Pods are small and large, and nearly half have a spread or anti-affinity rule.

#![expect(clippy::disallowed_methods, reason = "a benchmark measures real time")]

use std::sync::Arc;
use std::time::Instant;

use fastrand::Rng;
use joiner_aws_model::{NodeClass, builtin_catalog};
use joiner_model::{
    AffinityTerm, Allowance, Catalog, Claim, Effect, Inputs, InstanceType, Node, Pod, PodSelector, Pool, Requirement,
    Requirements, Resources, Shape, Snapshot, Spread, Taint, Toleration, TolerationMatch, keys, labels,
};

const POOLS: usize = 20;
const PODS_PER_NODE: usize = 30;
const REPLICAS: usize = 15;
const RUNS: usize = 3;

fn main() {
    let catalog = Arc::new(builtin_catalog(&NodeClass::default()));
    println!("layout  budget  nodes   pods  seconds  moves  nodes moved  $/h before  $/h after");
    for (layout, apart) in [("apart", true), ("mixed", false)] {
        for budget in [10, 100] {
            let seconds = [200, 2000].map(|nodes| {
                let snapshot = cluster(&catalog, nodes, apart, budget);
                let timed = |_| {
                    let start = Instant::now();
                    (joiner_planner::plan(&snapshot, &Inputs::default()), start.elapsed().as_secs_f64())
                };
                let mut runs: Vec<_> = (0..RUNS).map(timed).collect();
                runs.sort_by(|a, b| a.1.total_cmp(&b.1));
                let (plan, seconds) = &runs[RUNS / 2];
                let moved: usize = plan.disruptions.iter().map(|disruption| disruption.nodes.len()).sum();
                let pods: usize = snapshot.nodes.iter().map(|node| node.pods.len()).sum();
                let (before, after) = (plan.hourly_cost.before.dollars(), plan.hourly_cost.after.dollars());
                let moves = plan.disruptions.len();
                println!("{layout:6}  {budget:5}%  {nodes:5}  {pods:5}  {seconds:7.3}  {moves:5}  {moved:11}  {before:10.2}  {after:9.2}");
                *seconds
            });
            println!("ten times the nodes take {:.1} times as long", seconds[1] / seconds[0]);
        }
    }
}

fn cluster(catalog: &Arc<Catalog>, nodes: usize, apart: bool, budget: u32) -> Snapshot {
    let mut rng = Rng::with_seed(1);
    let mut snapshot = Snapshot::default();
    let is_common = |t: &&InstanceType| {
        ["c6i.", "m6i.", "r6i.", "m5.", "c6a.", "m6a."].iter().any(|family| t.name.starts_with(family))
            && (16_000..=96_000).contains(&t.capacity.get(keys::CPU))
    };
    let types: Vec<_> = catalog.types.iter().filter(is_common).collect();
    for team in (0..POOLS).map(|team| format!("team-{team}")) {
        let pool = pool(catalog, &team, apart, budget);
        let count = nodes / POOLS;
        let mut pods = vec![Vec::new(); count];
        // An app's replicas go to consecutive nodes, and so to consecutive zones.
        let replicas = REPLICAS.min(count);
        for app in 0..count * PODS_PER_NODE / replicas {
            let template = app_pod(&mut rng, &team, app, apart);
            for replica in 0..replicas {
                let name = format!("app-{app}-{replica}");
                let pod = Pod { uid: format!("{team}/{name}").into(), name: name.into(), ..template.clone() };
                pods[(app * replicas + replica) % count].push(Arc::new(pod));
            }
        }
        snapshot.nodes.extend(
            pods.into_iter().enumerate().filter_map(|(index, pods)| node(&mut rng, &types, &pool, index, pods)),
        );
        snapshot.pools.push(Arc::new(pool));
    }
    snapshot
}

fn pool(catalog: &Arc<Catalog>, team: &str, apart: bool, budget: u32) -> Pool {
    let requirements = [
        (keys::ARCH, Requirement::one_of(["amd64"])),
        (keys::CAPACITY_TYPE, Requirement::one_of([keys::ON_DEMAND])),
        (keys::ZONE, Requirement::one_of((0..3).map(zone))),
        ("karpenter.k8s.aws/instance-category", Requirement::one_of(["c", "m", "r"])),
    ];
    let mut pool = Pool {
        name: team.into(),
        labels: labels([("team", team)]),
        requirements: requirements.into_iter().collect(),
        taints: apart.then(|| Taint::new("team", team, Effect::NoSchedule)).into_iter().collect(),
        catalog: catalog.clone(),
        ..Pool::default()
    };
    pool.disruption.budgets[0].nodes = Allowance::Percent(budget);
    pool
}

fn zone(index: usize) -> &'static str {
    ["us-east-1a", "us-east-1b", "us-east-1c"][index % 3]
}

fn app_pod(rng: &mut Rng, team: &str, app: usize, apart: bool) -> Pod {
    let cpu = [50, 100, 100, 250, 250, 500, 500, 1000, 2000][rng.usize(..9)];
    let memory = (cpu * [1, 2, 2, 4, 4, 8][rng.usize(..6)]) << 20;
    let requests = [(keys::CPU, cpu), (keys::MEMORY, memory), (keys::PODS, 1)];
    let mut shape = Shape { requests: requests.into_iter().collect(), ..Shape::default() };
    let own = labels([("app", &*format!("app-{app}"))]);
    let pods = PodSelector::in_namespace(team, Requirements::from_labels(&own));
    match rng.usize(..100) {
        0..30 => {
            let key = keys::ZONE.into();
            let spread = Spread {
                key,
                pods,
                max_skew: 1,
                min_domains: 1,
                hard: true,
                honor_node_affinity: true,
                honor_taints: false,
            };
            shape.spreads.insert(spread);
        }
        30..42 => shape.anti_affinity.insert(AffinityTerm { key: keys::HOSTNAME.into(), pods }),
        _ => {}
    }
    if apart {
        shape.nodes = Requirements::from_labels(&labels([("team", team)])).into();
        shape.tolerations.insert(Toleration {
            key: Some("team".into()),
            value: TolerationMatch::Equal(team.into()),
            effect: None,
        });
    }
    Pod { namespace: team.into(), labels: Arc::new(own), shape: Arc::new(shape), ..Pod::default() }
}

/// A node of a random type that holds the pods, so some are tight and most are not.
fn node(rng: &mut Rng, types: &[&InstanceType], pool: &Pool, index: usize, pods: Vec<Arc<Pod>>) -> Option<Arc<Node>> {
    let mut requested = Resources::default();
    pods.iter().for_each(|pod| requested.add(&pod.shape.requests));
    let holding: Vec<_> = types.iter().filter(|t| requested.fits_in(&t.allocatable)).collect();
    let instance_type = (0..3).filter_map(|_| rng.choice(&holding)).min_by_key(|t| t.capacity.get(keys::CPU))?;
    let offering = instance_type.offerings.iter().find(|offering| {
        offering.zone().is_some_and(|z| &**z == zone(index))
            && offering.capacity_type().is_some_and(|c| &**c == keys::ON_DEMAND)
    })?;
    let name = format!("{}-node-{index}", pool.name);
    let mut all = labels([(keys::NODE_POOL, &*pool.name), (keys::HOSTNAME, &*name)]);
    all.extend([&pool.labels, &instance_type.labels, &offering.labels].into_iter().flat_map(Clone::clone));
    Some(Arc::new(Node {
        labels: all,
        taints: pool.taints.clone(),
        allocatable: instance_type.allocatable.clone(),
        capacity: instance_type.capacity.clone(),
        price: Some(offering.price),
        ready: true,
        claim: Some(Claim { name: name.as_str().into(), pool: Some(pool.name.clone()), ..Claim::default() }),
        name: name.into(),
        pods: pods.into(),
        ..Node::default()
    }))
}
