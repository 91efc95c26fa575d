//! No workload keeps the planner from the others.

use std::collections::BTreeSet;
use std::sync::Arc;

use joiner_model::{
    AffinityTerm, Inputs, Plan, Pod, PodSelector, Pool, Refusal, Requirement, Shape, Snapshot, Text, Unschedulable,
    keys, labels,
};

/// Plans jobs of two pods, each with the shape that `edit` leaves it.
fn plan(jobs: usize, edit: impl Fn(usize, &mut Shape)) -> Plan {
    let mut catalog = joiner_aws_model::builtin_catalog(&Default::default());
    catalog.types.retain(|it| it.name.starts_with("m5."));
    let pool = Pool { name: "pool".into(), catalog: Arc::new(catalog), ..Pool::default() };
    let mut snapshot = Snapshot { pools: vec![Arc::new(pool)], ..Snapshot::default() };
    for job in 0..jobs {
        let mut shape =
            Shape { requests: [(keys::CPU, 500), (keys::PODS, 1)].into_iter().collect(), ..Shape::default() };
        edit(job, &mut shape);
        let (shape, labels) = (Arc::new(shape), Arc::new(labels([("job", &*job.to_string())])));
        let pod = |name: Text| Pod {
            uid: name.clone(),
            name,
            shape: shape.clone(),
            labels: labels.clone(),
            ..Pod::default()
        };
        snapshot.pending.extend((0..2).map(|index| Arc::new(pod(format!("{job:04}-{index}").into()))));
    }
    joiner_planner::provision(&snapshot, &Inputs::default())
}

fn term(key: &str, jobs: Requirement) -> AffinityTerm {
    AffinityTerm { key: key.into(), pods: PodSelector::in_namespace("", [("job", jobs)].into_iter().collect()) }
}

#[test]
fn a_thousand_exclusive_jobs_each_get_one_node() {
    let others = |job: usize| term(keys::HOSTNAME, Requirement::none_of([job.to_string(), "shared".into()]));
    let plan = plan(1000, |job, shape| shape.anti_affinity = [others(job)].into());
    let jobs_on =
        |claim: &joiner_model::NewClaim| BTreeSet::from_iter(claim.pods.iter().map(|it| &it.pod.labels)).len();
    assert_eq!((plan.claims.len(), plan.unschedulable.len()), (1000, 0));
    assert!(plan.claims.iter().all(|claim| jobs_on(claim) == 1));
}

#[test]
fn a_long_chain_of_affinity_is_cut_short_and_says_so_while_the_rest_is_planned() {
    const LAST: usize = 299;
    let next = |job: usize| term(keys::ZONE, Requirement::one_of([(job + 1).to_string()]));
    let plan = plan(LAST + 2, |job, shape| shape.affinity.extend((job < LAST).then(|| next(job))));
    let says_effort = |why: &Unschedulable| matches!(why, Unschedulable::Refused(all) if all[0].1 == Refusal::Effort);
    assert!(plan.unschedulable.iter().all(|it| !it.pod.shape.affinity.is_empty()));
    assert!(plan.unschedulable.iter().any(|it| says_effort(&it.reason)));
}
