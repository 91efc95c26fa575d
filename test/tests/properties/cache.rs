//! What the planner keeps between plans has no effect on them.

use joiner_check::apply;
use joiner_model::{PlannerCache, Snapshot};
use joiner_planner::plan;
use joiner_test::random::Random;

use crate::cluster::shrinking;
use crate::{for_each_case, same};

#[test]
fn a_plan_after_any_changes_equals_a_fresh_one() {
    for_each_case(100, shrinking, |snapshot, inputs| {
        let (mut cluster, mut random) = (snapshot.clone(), Random::new(inputs.seed));
        for _ in 0..6 {
            let kept = plan(&cluster, inputs);
            same(&plan(&Snapshot { planner_cache: PlannerCache::default(), ..cluster.clone() }, inputs), &kept)?;
            if random.chance(50) {
                cluster = apply(&cluster, &kept);
            }
            // Another cluster's nodes have the same names, but other labels, taints and pods.
            let other = shrinking(random.number(0..=1000).into()).snapshot;
            let arriving = Vec::from_iter(other.nodes.into_iter().filter(|_| random.chance(30)));
            cluster.nodes.retain(|node| random.chance(80) && arriving.iter().all(|it| it.name != node.name));
            cluster.nodes.splice(..0, arriving);
            cluster.pending = other.pending;
        }
        Ok(())
    });
}
