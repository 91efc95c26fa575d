//! Deletions that no budget or annotation stops.

use std::time::Duration;

use anyhow::Result;
use joiner_test::Cluster;
use joiner_test::cases::*;
use joiner_test::fixtures::*;
use kube::ResourceExt;
use serde_json::json;

const LONG_AGO: Duration = Duration::from_secs(3600);

/// Repair stops when over a fifth of the cluster is unhealthy, so a test needs healthy nodes beside its sick ones.
async fn add_healthy_nodes(cluster: &Cluster, count: u32) -> Result<()> {
    apply_all(cluster, [pool("well", json!({})), deployment("well", count, "1500m", on_pool("well"))]).await?;
    wait_until_running(cluster, "well", count as usize).await.map(drop)
}

#[tokio::test]
async fn repair_ignores_budgets_and_guards_but_spares_a_pool_that_is_widely_sick() -> Result<()> {
    let (cluster, controller) = start().await?;
    let closed = json!({"disruption": {"budgets": [{"nodes": "0"}]}});
    apply_case(&cluster, "sick", closed, annotated(DO_NOT_DISRUPT, "true")).await?;
    apply_all(&cluster, [pool("outage", json!({})), deployment("outage", 2, "1500m", on_pool("outage"))]).await?;
    let sick = Case::find(&cluster, "sick").await?;
    add_healthy_nodes(&cluster, 8).await?;

    // Neither is due until both are unhealthy.
    let outage = wait_until_running(&cluster, "outage", 2).await?;
    for ago in [Duration::ZERO, LONG_AGO] {
        for node in &outage {
            cluster.kubelet().set_node_ready(&node.name_any(), "False", ago).await?;
        }
    }
    cluster.kubelet().set_node_ready(&sick.node, "Unknown", LONG_AGO).await?;
    sick.wait_until_replaced(&cluster).await?;
    wait_for_event(&cluster, "Node", "NodeRepairBlocked", "2 of 2").await?;
    assert_eq!(cluster.kubelet().counts().nodes_removed, 1);
    let labels = [("reason", "unhealthy"), ("nodepool", "sick")];
    assert_eq!(count(&controller, "nodeclaims_disrupted_total", &labels).await?, 1.0);
    Ok(())
}

#[tokio::test]
async fn a_dead_node_goes_without_the_gate_unless_it_is_protected() -> Result<()> {
    let cluster = Cluster::start().await?;
    let _controller = controller(&cluster)?.start().await?;
    cluster.apply_object(&class("default")).await?;
    apply_case(&cluster, "dead", json!({"disruption": {"budgets": [{"nodes": "0"}]}}), json!({})).await?;
    apply_case(&cluster, "kept", json!({}), annotated("cluster-autoscaler.kubernetes.io/safe-to-evict", "false"))
        .await?;
    let (dead, kept) = (Case::find(&cluster, "dead").await?, Case::find(&cluster, "kept").await?);
    add_healthy_nodes(&cluster, 4).await?;
    for case in [&kept, &dead] {
        cluster.kubelet().set_node_ready(&case.node, "Unknown", LONG_AGO).await?;
    }
    dead.wait_until_replaced(&cluster).await?;
    wait_for_event(&cluster, "Node", "DisruptionBlocked", "safe-to-evict").await?;
    assert!(kept.keeps_its_pod(&cluster));
    Ok(())
}

#[tokio::test]
async fn repair_ends_a_drain_that_had_stalled() -> Result<()> {
    let (cluster, _controller) = start().await?;
    apply_case(&cluster, "stalled", json!({}), annotated(DO_NOT_DISRUPT, "true")).await?;
    let stalled = Case::find(&cluster, "stalled").await?;
    cluster.delete("NodeClaim", &stalled.claim).await?;
    wait_for_event(&cluster, "Node", "FailedDraining", DO_NOT_DISRUPT).await?;

    cluster.kubelet().set_node_ready(&stalled.node, "Unknown", LONG_AGO).await?;
    stalled.wait_until_replaced(&cluster).await.map(drop)
}

#[tokio::test]
async fn a_node_whose_startup_taint_never_lifts_is_reported_and_replaced_after_a_pause() -> Result<()> {
    let cluster = Cluster::start().await?;
    let _controller = controller(&cluster)?.env("INITIALIZATION_TIMEOUT", "5s").start().await?;
    cluster.apply_object(&class("default")).await?;
    let taints = json!({"startupTaints": [{"key": "example.com/agent", "effect": "NoSchedule"}]});
    apply_case(&cluster, "stuck", template_spec(taints), json!({})).await?;

    wait_for_event(&cluster, "NodeClaim", "NeverInitialized", "example.com/agent").await?;
    cluster.wait_for("the node to go", async || Ok(cluster.kubelet().counts().nodes_removed == 1)).await?;
    // One replacement may be worth a try, but the pool must come to rest.
    wait_for_event(&cluster, "Pod", "FailedScheduling", "stuck").await?;
    let launched = cluster.kubelet().counts().nodes_launched;
    cluster
        .holds_for(A_WHILE, "the pool rests", async || Ok(cluster.kubelet().counts().nodes_launched == launched))
        .await?;

    edit_pool(&cluster, "stuck", template_spec(json!({"startupTaints": null}))).await?;
    Case::find(&cluster, "stuck").await.map(drop)
}
