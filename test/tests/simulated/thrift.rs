//! What keeps the bill and the evictions low over time.

use std::time::Duration;

use anyhow::Result;
use joiner_model::keys;
use joiner_sim::Fields;
use joiner_state::Kind;
use joiner_test::cases::annotated;
use joiner_test::fixtures::*;
use serde_json::{Value, json};
use tokio::time::{Instant, sleep};

use crate::harness::{Cluster, Setup, is_daemon, named};

fn consolidating(budget: &str) -> Value {
    pool("default", json!({"disruption": {"consolidateAfter": "1m", "budgets": [{"nodes": budget}]}}))
}

async fn wait_until_ready(cluster: &Cluster<'_>, count: usize) -> Result<()> {
    let ready = || cluster.list(Kind::Pod).iter().filter(|pod| pod.is_ready() && !is_daemon(pod)).count();
    cluster.wait_for("the pods", || ready() == count).await
}

fn scale(cluster: &Cluster, app: &str, replicas: usize) -> Result<()> {
    cluster.patch(Kind::Deployment, app, json!({"spec": {"replicas": replicas}}))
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
            apps.iter().try_for_each(|app| scale(cluster, app, replicas))?;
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

#[test]
fn an_empty_node_waits_for_consolidate_after_or_fifteen_seconds_but_not_for_both() -> Result<()> {
    for (after, least) in [("0s", 15), ("10s", 15), ("1m", 60)] {
        Setup::default().run(async |cluster| {
            let pool = pool("default", json!({"disruption": {"consolidateAfter": after}}));
            cluster.apply([class("default"), pool, deployment("web", 1, "100m", json!({}))])?;
            let _controller = cluster.start_controller(&[], Duration::ZERO)?;
            wait_until_ready(cluster, 1).await?;
            sleep(Duration::from_mins(3)).await;
            scale(cluster, "web", 0)?;
            let emptied = Instant::now();
            cluster.wait_for("the removal", || cluster.list(Kind::NodeClaim).iter().all(|it| it.is_deleting())).await?;
            assert!((least..least + 5).contains(&emptied.elapsed().as_secs()), "{after}: {:?}", emptied.elapsed());
            Ok(())
        })?;
    }
    Ok(())
}

#[test]
fn a_node_whose_pods_keep_changing_takes_in_another_nodes_pods_only_while_the_load_falls() -> Result<()> {
    Setup { instance_types: json!([instance_type("large", 8, 0.4)]), ..Setup::default() }.run(async |cluster| {
        let frozen = pool("default", json!({"disruption": {"consolidateAfter": "Never"}}));
        cluster.apply([class("default"), frozen, deployment("web", 12, "500m", json!({}))])?;
        let _controller = cluster.start_controller(&[], Duration::ZERO)?;
        wait_until_ready(cluster, 12).await?;
        cluster.apply([deployment("solo", 1, "2500m", json!({}))])?;
        wait_until_ready(cluster, 13).await?;
        let first = cluster
            .list(Kind::Pod)
            .iter()
            .find(|it| it.labels()["app"] == "web")
            .map(|it| it["spec"]["nodeName"].clone());
        let pinned = json!({"spec": {"nodeName": first, "containers": [{"name": "main"}]}});
        scale(cluster, "web", 10)?;
        sleep(Duration::from_mins(8)).await;

        for round in 0..10 {
            let visitor = merged(named(Kind::Pod, "visitor"), pinned.clone());
            if round % 2 == 0 {
                cluster.apply([visitor])?
            } else {
                cluster.delete(Kind::Pod, "visitor")?
            }
            sleep(Duration::from_secs(30)).await;
            cluster.apply([consolidating("100%")])?;
        }
        assert_eq!(cluster.list(Kind::Node).len(), 2);
        for replicas in (1..10).rev() {
            scale(cluster, "web", replicas)?;
            sleep(Duration::from_secs(30)).await;
        }
        assert_eq!(cluster.list(Kind::Node).len(), 1);
        Ok(())
    })
}

#[test]
fn a_small_saving_waits_until_a_peak_has_lasted() -> Result<()> {
    let instance_types = json!([instance_type("small", 2, 0.1), instance_type("huge", 16, 0.6)]);
    Setup { instance_types, ..Setup::default() }.run(async |cluster| {
        cluster.apply([class("default"), consolidating("100%"), deployment("web", 1, "1700m", json!({}))])?;
        let _controller = cluster.start_controller(&[], Duration::ZERO)?;
        for replicas in 2..=9 {
            sleep(Duration::from_secs(30)).await;
            scale(cluster, "web", replicas)?;
        }
        sleep(Duration::from_mins(4)).await;
        assert_eq!(types_in_use(cluster), ["small"; 9]);
        cluster.wait_for("the merge", || types_in_use(cluster) == ["huge"]).await
    })
}

#[test]
fn a_protection_that_is_lifted_for_a_few_seconds_costs_no_node() -> Result<()> {
    Setup::default().run(async |cluster| {
        cluster.apply([class("default"), consolidating("100%"), deployment("web", 1, "100m", json!({}))])?;
        let _controller = cluster.start_controller(&[], Duration::ZERO)?;
        wait_until_ready(cluster, 1).await?;
        let node = cluster.list(Kind::Node)[0].name().to_owned();
        let protect = |value: Value| {
            cluster.patch(Kind::Node, &node, json!({"metadata": {"annotations": {keys::DO_NOT_DISRUPT: value}}}))
        };
        protect(json!("true"))?;
        scale(cluster, "web", 0)?;
        sleep(Duration::from_mins(3)).await;
        protect(Value::Null)?;
        sleep(Duration::from_secs(12)).await;
        protect(json!("true"))?;
        sleep(Duration::from_mins(1)).await;
        assert_eq!(Vec::from_iter(cluster.list(Kind::NodeClaim).iter().map(|it| it.is_deleting())), [false]);
        Ok(())
    })
}

#[test]
fn a_falling_load_sends_no_pod_to_a_node_that_has_just_emptied() -> Result<()> {
    Setup { instance_types: json!([instance_type("large", 8, 0.4)]), ..Setup::default() }.run(async |cluster| {
        cluster.apply([class("default"), pool("default", json!({"disruption": {"consolidateAfter": "10m"}}))])?;
        let _controller = cluster.start_controller(&[], Duration::ZERO)?;
        for (app, replicas, cpu, ready) in [("web", 14, "500m", 14), ("stays", 1, "6", 15), ("ends", 1, "6", 16)] {
            cluster.apply([deployment(app, replicas, cpu, json!({}))])?;
            wait_until_ready(cluster, ready).await?;
        }
        sleep(Duration::from_mins(11)).await;
        cluster.world().start_measuring();
        scale(cluster, "ends", 0)?;
        for replicas in (6..14).rev() {
            scale(cluster, "web", replicas)?;
            sleep(Duration::from_secs(30)).await;
        }
        cluster.wait_for("the empty node to go", || cluster.list(Kind::Node).len() == 2).await?;
        assert_eq!(cluster.world().report().pods.moved, 0);
        Ok(())
    })
}
