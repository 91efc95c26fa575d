//! Times the provisioning of workloads in which each part could have to look at every other, at two sizes.

#![expect(clippy::disallowed_methods, reason = "a benchmark measures real time")]

use std::sync::Arc;
use std::time::Instant;

use joiner_aws_model::{NodeClass, builtin_catalog};
use joiner_model::{
    AffinityTerm, Catalog, Inputs, Pod, PodSelector, Pool, Preferred, Requirement, Shape, Snapshot, Text, keys, labels,
};

const RUNS: usize = 3;

type Generator = fn(&Arc<Catalog>, usize) -> Snapshot;

fn main() {
    let catalog = Arc::new(builtin_catalog(&NodeClass::default()));
    let workloads: [(&str, Generator); 5] = [
        ("exclusive jobs", exclusive_jobs),
        ("weighted pools", weighted_pools),
        ("jobs on one node each", jobs_on_one_node),
        ("links of affinity", chain),
        ("preferences", preferences),
    ];
    println!("workload               size  seconds  nodes  refused      $/h");
    for (name, generate) in workloads {
        let seconds = [100, 1000].map(|size| {
            let snapshot = generate(&catalog, size);
            let timed = |_| {
                let start = Instant::now();
                (joiner_planner::provision(&snapshot, &Inputs::default()), start.elapsed().as_secs_f64())
            };
            let mut runs: Vec<_> = (0..RUNS).map(timed).collect();
            runs.sort_by(|a, b| a.1.total_cmp(&b.1));
            let (plan, seconds) = &runs[RUNS / 2];
            let (nodes, refused, price) =
                (plan.claims.len(), plan.unschedulable.len(), plan.hourly_cost.after.dollars());
            println!("{name:21}  {size:4}  {seconds:7.3}  {nodes:5}  {refused:7}  {price:7.2}");
            *seconds
        });
        println!("ten times the size takes {:.1} times as long", seconds[1] / seconds[0]);
    }
}

fn term(wanted: Requirement) -> AffinityTerm {
    AffinityTerm {
        key: keys::HOSTNAME.into(),
        pods: PodSelector::in_namespace("", [("job", wanted)].into_iter().collect()),
    }
}

/// `count` jobs of 4 pods, in one pool. `edit` is given each job's number and shape.
fn jobs(catalog: &Arc<Catalog>, count: usize, edit: impl Fn(usize, &mut Shape)) -> Snapshot {
    let pool = Pool { name: "pool".into(), catalog: catalog.clone(), ..Pool::default() };
    let mut snapshot = Snapshot { pools: vec![Arc::new(pool)], ..Snapshot::default() };
    for job in 0..count {
        let requests = [(keys::CPU, 500 + 250 * (job as i64 % 8)), (keys::MEMORY, 1 << 30), (keys::PODS, 1)];
        let mut shape = Shape { requests: requests.into_iter().collect(), ..Shape::default() };
        edit(job, &mut shape);
        let (shape, labels) = (Arc::new(shape), Arc::new(labels([("job", &*job.to_string())])));
        let pod = |name: Text| Pod {
            uid: name.clone(),
            name,
            shape: shape.clone(),
            labels: labels.clone(),
            ..Pod::default()
        };
        snapshot.pending.extend((0..4).map(|index| Arc::new(pod(format!("{job}-{index}").into()))));
    }
    snapshot
}

fn exclusive_jobs(catalog: &Arc<Catalog>, count: usize) -> Snapshot {
    let others = |job: usize| Requirement::exists().intersect(&Requirement::none_of([job.to_string()]));
    jobs(catalog, count, |job, shape| shape.anti_affinity = [term(others(job))].into())
}

fn jobs_on_one_node(catalog: &Arc<Catalog>, count: usize) -> Snapshot {
    jobs(catalog, count, |job, shape| shape.affinity = [term(Requirement::one_of([job.to_string()]))].into())
}

/// Each job must be in the zone of the next.
fn chain(catalog: &Arc<Catalog>, count: usize) -> Snapshot {
    let next = |job: usize| term(Requirement::one_of([(job + 1).min(count - 1).to_string()]));
    jobs(catalog, count, |job, shape| shape.affinity = [AffinityTerm { key: keys::ZONE.into(), ..next(job) }].into())
}

/// One of 100 jobs prefers to be beside `count` others that do not exist.
fn preferences(catalog: &Arc<Catalog>, count: usize) -> Snapshot {
    let wish = |other: usize| Preferred { weight: 1, term: term(Requirement::one_of([format!("other-{other}")])) };
    jobs(catalog, 100, |job, shape| shape.preferred_affinity = (0..count).filter(|_| job == 0).map(wish).collect())
}

/// More pods than the limits of all the pools allow.
fn weighted_pools(catalog: &Arc<Catalog>, count: usize) -> Snapshot {
    let pool = |index: usize| Pool {
        name: format!("pool-{index}").into(),
        weight: 1 + index as u32 % 100,
        limits: [(keys::CPU.into(), 16_000)].into(),
        catalog: catalog.clone(),
        ..Pool::default()
    };
    Snapshot { pools: (0..count).map(pool).map(Arc::new).collect(), ..jobs(catalog, 4 * count, |_, _| {}) }
}
