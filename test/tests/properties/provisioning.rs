use std::sync::Arc;

use joiner_check::apply;
use joiner_model::{Effect, Plan, Pool, Snapshot, Taint, keys};
use joiner_planner::provision;
use joiner_test::describe;

use crate::cluster::growing;
use crate::{Failure, audited_provisioning, for_each_case, reordered, same};

#[test]
fn every_plan_passes_the_audit() {
    for_each_case(1000, growing, |snapshot, inputs| audited_provisioning(snapshot, inputs).map(drop));
}

#[test]
fn the_same_input_gives_the_same_plan() {
    for_each_case(100, growing, |snapshot, inputs| same(&provision(snapshot, inputs), &provision(snapshot, inputs)));
}

#[test]
fn reordering_pods_nodes_and_pools_changes_nothing() {
    for_each_case(200, growing, |snapshot, inputs| {
        same(&provision(snapshot, inputs), &provision(&reordered(snapshot), inputs))
    });
}

#[test]
fn a_pool_that_no_pod_may_use_changes_nothing() {
    let outcome = |mut plan: Plan| {
        plan.unschedulable.clear();
        plan.pools_without_types.clear();
        let seated = plan.claims.iter_mut().map(|c| &mut c.pods).chain(plan.placements.iter_mut().map(|p| &mut p.pods));
        seated.flatten().for_each(|assignment| assignment.turn = 0);
        plan
    };
    for_each_case(200, growing, |snapshot, inputs| {
        let Some(first) = snapshot.pools.first() else { return Ok(()) };
        let mut wider = snapshot.clone();
        wider.pools.push(Arc::new(Pool {
            name: "aside".into(),
            weight: 100,
            taints: vec![Taint::new("nobody-tolerates-this", "", Effect::NoSchedule)],
            catalog: first.catalog.clone(),
            ..Pool::default()
        }));
        same(&outcome(provision(snapshot, inputs)), &outcome(provision(&wider, inputs)))
    });
}

fn usage(snapshot: &Snapshot, pool: &Pool, resource: &str) -> i64 {
    let nodes = snapshot.nodes.iter().filter(|node| !node.leaving && node.pool() == Some(&pool.name));
    nodes.map(|node| if resource == keys::NODES { 1 } else { node.capacity.get(resource) }).sum()
}

#[test]
fn one_batch_obeys_the_same_limits_as_several() {
    for_each_case(200, growing, |snapshot, inputs| {
        for batches in [1, 3] {
            let mut cluster = Snapshot { pending: Vec::new(), ..snapshot.clone() };
            for batch in 0..batches {
                cluster.pending.extend(snapshot.pending.iter().skip(batch).step_by(batches).cloned());
                cluster = apply(&cluster, &audited_provisioning(&cluster, inputs)?);
            }
            for (pool, (resource, limit)) in snapshot.pools.iter().flat_map(|p| p.limits.iter().map(move |l| (p, l))) {
                let used = usage(&cluster, pool, resource);
                if used > usage(snapshot, pool, resource).max(*limit) {
                    return Err(Failure("OverLimit".into(), format!("{batches} batches take {} to {used}", pool.name)));
                }
            }
        }
        Ok(())
    });
}

#[test]
fn launching_comes_to_rest() {
    // A round may leave pods for the next: claims are charged their largest option until they launch.
    const ROUNDS: usize = 30;
    for_each_case(200, growing, |snapshot, inputs| {
        let mut cluster = snapshot.clone();
        for _ in 0..ROUNDS {
            let plan = audited_provisioning(&cluster, inputs)?;
            if plan.claims.is_empty() {
                return Ok(());
            }
            cluster = apply(&cluster, &plan);
        }
        Err(Failure("Restless".into(), describe::plan(&provision(&cluster, inputs))))
    });
}
