//! A replica that does not hold the lease.

use anyhow::Result;
use serde_json::json;

use crate::world::*;

#[tokio::test]
async fn a_standby_reads_the_types_and_prices_and_changes_nothing() -> Result<()> {
    let world = World::start().await?;
    let metadata = json!({"name": "karpenter-leader-election", "namespace": "kube-system"});
    let spec = json!({"holderIdentity": "another", "leaseDurationSeconds": 3600});
    let lease = json!({"apiVersion": "coordination.k8s.io/v1", "kind": "Lease", "metadata": metadata, "spec": spec});
    world.cluster.create(&lease).await?;
    world.cluster.apply_object(&ec2_class("default", json!({}))).await?;
    let _standby = world.controller().leader_election().start().await?;

    let was_called = |action: &&str| world.cloud.state().calls.iter().any(|call| call.action == *action);
    let market = ["DescribeInstanceTypes", "DescribeSpotPriceHistory", "GetProducts"];
    world.cluster.wait_for("the market to be read", async || Ok(market.iter().all(was_called))).await?;
    assert!(world.cloud.state().calls.iter().all(|call| call.is_read()));
    Ok(())
}
