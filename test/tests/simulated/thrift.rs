//! What keeps the bill and the evictions low over time.

use std::time::Duration;

use anyhow::Result;
use joiner_model::keys;
use joiner_sim::Fields;
use joiner_state::Kind;
use joiner_test::cases::annotated;
use joiner_test::fixtures::*;
use serde_json::{Value, json};
use tokio::time::sleep;

use crate::harness::{Cluster, Setup, is_daemon};

fn consolidating(budget: &str) -> Value {
    pool("default", json!({"disruption": {"consolidateAfter": "1m", "budgets": [{"nodes": budget}]}}))
}

async fn wait_until_ready(cluster: &Cluster<'_>, count: usize) -> Result<()> {
    let ready = || cluster.list(Kind::Pod).iter().filter(|pod| pod.is_ready() && !is_daemon(pod)).count();
    cluster.wait_for("the pods", || ready() == count).await
}

fn types_in_use(cluster: &Cluster) -> Vec<String> {
    cluster.list(Kind::Node).iter().map(|node| node.labels()[INSTANCE_TYPE].text().to_owned()).collect()
}

/// Three Deployments grow from 2 to 6 replicas and shrink again. Returns the evictions.
fn evictions_of_a_wave(template: Value) -> Result<u64> {
    let instance_types = json!([instance_type("small", 2, 0.1)]);
    Setup { instance_types, ..Setup::default() }.run(async |cluster| {
        let apps = ["a", "b", "c"];
        cluster.apply([class("default"), consolidating("100%")])?;
        cluster.apply(
            apps.map(|app| merged(deployment(app, 2, "600m", json!({})), json!({"spec": {"template": template}}))),
        )?;
        let _controller = cluster.start_controller(&[], Duration::ZERO)?;
        for replicas in [2, 3, 4, 5, 6, 4, 2] {
            apps.iter()
                .try_for_each(|app| cluster.patch(Kind::Deployment, app, json!({"spec": {"replicas": replicas}})))?;
            wait_until_ready(cluster, 3 * replicas).await?;
            sleep(Duration::from_mins(10)).await;
            assert_eq!(cluster.list(Kind::Node).len(), replicas);
        }
        let own = &template["metadata"]["annotations"][keys::DELETION_COST];
        let cost = |pod: &Value| pod["metadata"]["annotations"][keys::DELETION_COST].clone();
        assert!(own.is_null() || cluster.list(Kind::Pod).iter().all(|pod| cost(pod) == *own));
        Ok(cluster.world().report().pods.moved)
    })
}

#[test]
fn a_scale_down_empties_whole_nodes_unless_the_user_has_set_the_order() -> Result<()> {
    assert_eq!(evictions_of_a_wave(json!({}))?, 0);
    evictions_of_a_wave(annotated(keys::DELETION_COST, "7")).map(drop)
}

#[test]
fn a_workload_that_a_move_takes_down_is_consolidated_once_a_day_also_across_leaders() -> Result<()> {
    let instance_types =
        json!([instance_type("small", 2, 0.1), instance_type("medium", 4, 0.3), instance_type("large", 8, 0.9)]);
    Setup { instance_types, ..Setup::default() }.run(async |cluster| {
        let database = merged(deployment("db", 1, "1", json!({})), json!({"kind": "StatefulSet"}));
        let only = |types: &[&str]| {
            let requirements = json!([{"key": INSTANCE_TYPE, "operator": "In", "values": types}]);
            merged(consolidating("100%"), json!({"spec": {"template": {"spec": {"requirements": requirements}}}}))
        };
        cluster.apply([class("default"), only(&["large"]), database])?;
        let mut controller = cluster.start_undisturbed_controller()?;
        wait_until_ready(cluster, 1).await?;
        cluster.apply([only(&["large", "medium"])])?;
        cluster.wait_for("the first move", || types_in_use(cluster) == ["medium"]).await?;
        cluster.apply([only(&["large", "medium", "small"])])?;
        for _ in 0..2 {
            sleep(Duration::from_hours(11)).await;
            assert_eq!(types_in_use(cluster), ["medium"]);
            controller = cluster.start_undisturbed_controller()?;
        }
        sleep(Duration::from_hours(2)).await;
        cluster.wait_for("the second move", || types_in_use(cluster) == ["small"]).await?;
        drop(controller);
        Ok(())
    })
}

#[test]
fn under_a_budget_of_one_node_several_still_merge_into_one() -> Result<()> {
    let instance_types = json!([instance_type("small", 2, 0.1), instance_type("huge", 16, 0.6)]);
    Setup { instance_types, ..Setup::default() }.run(async |cluster| {
        let small = json!({"spec": {"template": {"spec": {"requirements": [is_in(INSTANCE_TYPE, "small")]}}}});
        cluster.apply([
            class("default"),
            merged(consolidating("1"), small),
            deployment("web", 9, "1700m", json!({})),
        ])?;
        let _controller = cluster.start_controller(&[], Duration::ZERO)?;
        wait_until_ready(cluster, 9).await?;
        cluster.world().start_measuring();
        cluster.apply([consolidating("1")])?;
        cluster.wait_for("the merge", || types_in_use(cluster) == ["huge"]).await?;
        let report = cluster.world().report();
        assert_eq!((report.nodes.launched, report.pods.moved, report.outages.count), (1, 9, 0));
        Ok(())
    })
}
