//! DaemonSet pods come first, and no cordon of ours outlasts us.

use std::time::Duration;

use anyhow::Result;
use joiner_test::fixtures::*;
use joiner_test::{Cluster, Controller};
use kube::ResourceExt;
use serde_json::json;

use crate::e2e::leadership::wait_until_leading;

/// Reported in aws/karpenter-provider-aws#9269.
#[tokio::test]
async fn a_daemon_with_no_priority_gets_its_room_on_every_new_node() -> Result<()> {
    let cluster = Cluster::start().await?;
    cluster.kubelet().set_boot_time(Duration::from_secs(1));
    apply_default_pool(&cluster).await?;
    apply_all(&cluster, [daemon_set("agent", "1"), deployment("web", 8, "1", json!({}))]).await?;
    let _controller = controller_selling(&cluster, &json!([instance_type("medium", 4, 0.2)]))?.start().await?;
    wait_until_running(&cluster, "web", 8).await?;
    assert_eq!(apps_by_node(&cluster), [["web", "web"]; 4]);
    wait_until_running(&cluster, "agent", 4).await?;
    assert_eq!(count_cordoned(&cluster), 0);
    Ok(())
}

#[tokio::test]
async fn a_daemon_set_that_makes_no_pod_is_named_and_holds_up_no_node_for_long() -> Result<()> {
    let cluster = Cluster::start().await?;
    let broken = json!({"spec": {"template": {"spec": {"priorityClassName": "absent"}}}});
    apply_default_pool(&cluster).await?;
    apply_all(&cluster, [merged(daemon_set("agent", "10m"), broken), deployment("web", 1, "1", json!({}))]).await?;
    let _controller = controller(&cluster)?.start().await?;
    wait_for_event(&cluster, "Node", "DaemonSetNotReady", "DaemonSet default/agent").await?;
    wait_until_running(&cluster, "web", 1).await.map(drop)
}

#[tokio::test]
async fn the_last_replica_to_stop_lifts_our_cordons_and_no_other() -> Result<()> {
    let cluster = Cluster::start().await?;
    cluster.kubelet().set_boot_time(Duration::MAX);
    apply_default_pool(&cluster).await?;
    apply_all(&cluster, [daemon_set("agent", "10m"), deployment("web", 3, "1500m", json!({}))]).await?;
    let wait_for_cordons = async |count| {
        cluster.wait_for(&format!("{count} cordons"), async || Ok(count_cordoned(&cluster) == count)).await
    };
    let replica = async || -> Result<Controller> {
        let replica = controller(&cluster)?.leader_election().may_exit().start().await?;
        cluster.wait_for("a replica to be ready", async || Ok(replica.probe("/readyz").await? == 200)).await?;
        Ok(replica)
    };
    let leader = replica().await?;
    wait_for_cordons(3).await?;
    let unmarked = json!({"metadata": {"annotations": {"joiner.sh/cordon": null}}});
    cluster.patch("Node", &cluster.nodes()[0].name_any(), unmarked).await?;

    assert!(replica().await?.terminate().await?.success());
    assert_eq!(count_cordoned(&cluster), 3, "a standby leaves them to its leader");
    assert!(leader.terminate().await?.success());
    wait_for_cordons(1).await?;

    let leader = replica().await?;
    wait_until_leading(&cluster, &leader).await?;
    wait_for_cordons(3).await?;
    // As in a rollback: the leader is dead, and Karpenter has the lease.
    let standby = replica().await?;
    leader.kill();
    let taken = json!({"spec": {"holderIdentity": "karpenter-1_1", "leaseDurationSeconds": 3600}});
    cluster.patch("Lease", "kube-system/karpenter-leader-election", taken).await?;
    assert!(standby.terminate().await?.success());
    wait_for_cordons(1).await
}
