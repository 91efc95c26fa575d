//! A replica that does not hold the lease.

use anyhow::Result;
use serde_json::json;

use crate::cloud::Fault;
use crate::world::*;

const SPOT_PRICES: &str = "ec2:DescribeSpotPriceHistory";

#[tokio::test]
async fn a_standby_reads_the_types_and_prices_despite_failures_and_changes_nothing() -> Result<()> {
    let world = World::start().await?;
    let metadata = json!({"name": "karpenter-leader-election", "namespace": "kube-system"});
    let spec = json!({"holderIdentity": "another", "leaseDurationSeconds": 3600});
    let lease = json!({"apiVersion": "coordination.k8s.io/v1", "kind": "Lease", "metadata": metadata, "spec": spec});
    world.cluster.create(&lease).await?;
    world.cluster.apply_object(&ec2_class("default", json!({}))).await?;
    world.cloud.inject(SPOT_PRICES, Fault::Denied);
    let _standby = world.controller().leader_election().start().await?;

    let was_called = |action: &&str| world.cloud.state().calls.iter().any(|call| call.action == *action);
    let market = ["DescribeInstanceTypes", "DescribeSpotPriceHistory", "GetProducts"];
    world.cluster.wait_for("the market to be read", async || Ok(market.iter().all(was_called))).await?;
    world.cluster.wait_for("a retry", async || Ok(world.cloud.calls(SPOT_PRICES).len() > 1)).await?;
    assert!(world.cloud.state().calls.iter().all(|call| call.is_read()));
    Ok(())
}
