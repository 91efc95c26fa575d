//! What EC2 is polled for in a cluster that has no interruption queue.

use std::time::Duration;

use anyhow::Result;
use jiff::{SignedDuration, Timestamp};
use joiner_test::cases::*;
use joiner_test::fixtures::*;
use serde_json::{Value, json};

use crate::cloud::Fault;
use crate::world::*;

const HANDLED: &str = "SpotInterruptionsHandled";

#[tokio::test]
async fn spot_notices_are_polled_or_else_the_pool_says_so_and_failing_checks_trip_the_breaker() -> Result<()> {
    let world = World::start().await?;
    let cluster = &world.cluster;
    cluster.apply_object(&ec2_class("default", json!({}))).await?;
    let spot_pool = merged(of_class("default"), selling(&["spot"]));
    apply_case(cluster, "spot", spot_pool, annotated(DO_NOT_DISRUPT, "true")).await?;
    let term = json!({"topologyKey": "kubernetes.io/hostname", "labelSelector": {"matchLabels": {"app": "many"}}});
    let apart = json!({"affinity": {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}});
    let many = deployment("many", 3, "100m", merged(on_pool("many"), apart));
    apply_all(cluster, [pool("many", merged(of_class("default"), selling(&["on-demand"]))), many]).await?;
    world.cloud.inject("ec2:DescribeSpotInstanceRequests", Fault::Denied);
    let mut controller = world.controller().value("settings.interruptionQueue", "").start().await?;
    let spot = Case::find(cluster, "spot").await?;
    wait_until_running(cluster, "many", 3).await?;
    wait_for_condition(cluster, "NodePool", "spot", HANDLED, "False/NoticesUnreadable").await?;
    wait_for_event(cluster, "NodePool", "SpotUnprotected", "ec2:DescribeSpotInstanceRequests").await?;
    assert_eq!(condition(&fetch(cluster, "NodePool", "many").await?, HANDLED), "");

    // A new leader polls at once.
    controller.kill();
    world.cloud.heal();
    let notice = json!({"instanceId": world.launches_of("spot")[0].id, "status": {"code": "marked-for-termination"}});
    let since = format!("{:.3}", Timestamp::now() - SignedDuration::from_mins(5));
    let failing = json!({"status": "impaired", "details": [{"name": "reachability", "status": "failed", "impairedSince": since}]});
    let statuses: Value =
        world.launches_of("many").iter().map(|it| json!({"instanceId": it.id, "systemStatus": failing})).collect();
    let answers = [
        ("DescribeSpotInstanceRequests", json!({"spotInstanceRequestSet": [notice]})),
        ("DescribeInstanceStatus", statuses),
    ];
    world.cloud.state().canned.extend(answers);
    controller.restart().await?;

    wait_for_event(cluster, "Node", "SpotInterrupted", "").await?;
    spot.wait_for_replacement(cluster).await?;
    assert!(spot.keeps_its_pod(cluster), "its new node comes while the protected pod still runs");
    wait_for_condition(cluster, "NodePool", "spot", HANDLED, "").await?;
    wait_for_event(cluster, "Node", "NodeRepairBlocked", "3 of 3").await?;
    cluster
        .holds_for(Duration::from_secs(1), "no pod is stopped", async || {
            Ok(cluster.kubelet().counts().pods_stopped == 0)
        })
        .await
}
