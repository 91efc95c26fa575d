//! Deletions that no budget or annotation stops.

use std::time::Duration;

use anyhow::Result;
use joiner_sim::Fields;
use joiner_state::Kind;
use serde_json::json;

use crate::cases::*;
use crate::harness::Setup;

const LONG_AGO: Duration = Duration::from_hours(1);

/// Repair stops when over a fifth of the cluster is unhealthy, so a test needs healthy nodes beside its sick ones.
async fn add_healthy_nodes(cluster: &Recorded<'_>, count: u32) -> Result<()> {
    cluster.apply([pool("well", json!({})), deployment("well", count, "1500m", on_pool("well"))])?;
    cluster.wait_until_running("well", count as usize).await.map(drop)
}

#[test]
fn repair_ignores_budgets_and_guards_but_spares_a_pool_that_is_widely_sick() -> Result<()> {
    run(async |cluster| {
        let _controller = cluster.start()?;
        cluster.apply_case("sick", closed_budget(), annotated(DO_NOT_DISRUPT, "true"))?;
        cluster.apply([pool("outage", json!({})), deployment("outage", 2, "1500m", on_pool("outage"))])?;
        let sick = cluster.case("sick").await?;
        add_healthy_nodes(cluster, 8).await?;

        // Neither is due until both are unhealthy.
        let outage = cluster.wait_until_running("outage", 2).await?;
        for ago in [Duration::ZERO, LONG_AGO] {
            outage.iter().try_for_each(|node| cluster.set_node_ready(node.name(), "False", ago))?;
        }
        cluster.set_node_ready(&sick.node, "Unknown", LONG_AGO)?;
        sick.wait_until_replaced().await?;
        cluster.wait_for_event(Kind::Node, "NodeRepairBlocked", "2 of 2").await?;
        assert_eq!(cluster.counts().nodes_removed, 1);
        Ok(())
    })
}

#[test]
fn a_dead_node_goes_without_the_gate_unless_it_is_protected() -> Result<()> {
    run(async |cluster| {
        let _controller = cluster.controller(&[])?;
        cluster.apply([class("default")])?;
        cluster.apply_case("dead", closed_budget(), json!({}))?;
        cluster.apply_case("kept", json!({}), annotated("cluster-autoscaler.kubernetes.io/safe-to-evict", "false"))?;
        let [dead, kept] = cluster.cases(["dead", "kept"]).await?;
        add_healthy_nodes(cluster, 4).await?;
        for case in [&kept, &dead] {
            cluster.set_node_ready(&case.node, "Unknown", LONG_AGO)?;
        }
        dead.wait_until_replaced().await?;
        cluster.wait_for_event(Kind::Node, "DisruptionBlocked", "safe-to-evict").await?;
        assert!(kept.keeps_its_pod());

        tokio::time::sleep(A_WHILE).await;
        let release = annotated("cluster-autoscaler.kubernetes.io/safe-to-evict", "true");
        cluster.patch(Kind::Pod, cluster.pods_of("kept")[0].name(), release)?;
        tokio::time::sleep(A_WHILE).await;
        assert!(kept.claim().is_none_or(|claim| claim.is_deleting()));
        Ok(())
    })
}

#[test]
fn repair_ends_a_drain_that_had_stalled() -> Result<()> {
    run(async |cluster| {
        let _controller = cluster.start()?;
        cluster.apply_case("stalled", json!({}), annotated(DO_NOT_DISRUPT, "true"))?;
        let stalled = cluster.case("stalled").await?;
        cluster.delete(Kind::NodeClaim, &stalled.claim)?;
        cluster.wait_for_event(Kind::Node, "FailedDraining", DO_NOT_DISRUPT).await?;

        cluster.set_node_ready(&stalled.node, "Unknown", LONG_AGO)?;
        stalled.wait_until_replaced().await
    })
}

#[test]
fn a_node_whose_startup_taint_never_lifts_is_reported_and_replaced_after_a_pause() -> Result<()> {
    // The test boots the nodes itself.
    let mut setup = Setup::default();
    setup.delays.node_boot = Duration::from_hours(24)..=Duration::from_hours(24);
    run_with(setup, async |cluster| {
        let _controller = cluster.controller(&["--initialization-timeout=2m"])?;
        cluster.apply([class("default")])?;
        let taints = json!({"startupTaints": [{"key": "example.com/agent", "effect": "NoSchedule"}]});
        cluster.apply_case("stuck", template_spec(taints), json!({}))?;
        let is_registered = || cluster.list(Kind::Node).into_iter().find(|it| has_taint(it, "example.com/agent"));
        let node = cluster.wait_for_some("a node", is_registered).await?;
        // The simulator removes the startup taints that it finds in a Ready Node's owner.
        cluster.patch(Kind::Node, node.name(), json!({"metadata": {"ownerReferences": null}}))?;
        cluster.set_node_ready(node.name(), "True", Duration::ZERO)?;

        cluster.wait_for_event(Kind::NodeClaim, "NeverInitialized", "example.com/agent").await?;
        cluster.wait_for("the node to go", || cluster.counts().nodes_removed == 1).await?;
        // One replacement may be worth a try, but the pool must come to rest.
        cluster.wait_for_event(Kind::Pod, "FailedScheduling", "stuck").await?;
        let launched = cluster.counts().nodes_launched;
        cluster.holds_for(A_WHILE / 2, "the pool backs off", || cluster.counts().nodes_launched == launched).await?;

        cluster.edit_pool("stuck", template_spec(json!({"startupTaints": null})))?;
        cluster.wait_for("another launch", || cluster.counts().nodes_launched > launched).await?;
        cluster.list(Kind::Node).iter().try_for_each(|it| cluster.set_node_ready(it.name(), "True", Duration::ZERO))?;
        cluster.case("stuck").await.map(drop)
    })
}
