//! Several replicas, and readiness.

use anyhow::Result;
use joiner_test::{Cluster, Controller};
use serde_json::json;

use crate::fixtures::*;

async fn wait_until_leading(cluster: &Cluster, controller: &Controller) -> Result<()> {
    let leads = async || Ok(controller.metrics().await?.sum("leader_election_master_status", &[]) == Some(1.0));
    cluster.wait_for("a replica to lead", leads).await
}

async fn count_created(controller: &Controller) -> Result<Option<f64>> {
    Ok(controller.metrics().await?.sum("karpenter_nodeclaims_created_total", &[]))
}

#[tokio::test]
async fn only_the_lease_holder_acts_and_one_that_was_frozen_stops() -> Result<()> {
    let cluster = Cluster::start().await?;
    apply_default_pool(&cluster).await?;
    let replica = controller(&cluster)?.leader_election().may_exit();
    let first = replica.clone().start().await?;
    wait_until_leading(&cluster, &first).await?;
    let second = replica.clone().start().await?;
    cluster.wait_for("the standby to be ready", async || Ok(second.probe("/readyz").await? == 200)).await?;
    cluster.apply_object(&deployment("web", 1, "1500m", json!({}))).await?;
    wait_until_running(&cluster, "web", 1).await?;
    assert_eq!((count_created(&first).await?, count_created(&second).await?), (Some(1.0), None));

    first.pause()?;
    cluster.apply_object(&deployment("web", 2, "1500m", json!({}))).await?;
    wait_until_running(&cluster, "web", 2).await?;
    first.resume()?;
    assert_eq!(first.wait_for_exit().await?.code(), Some(1));
    assert!(first.log().contains("lost the lease"), "{}", first.log());
    assert_eq!((count_created(&second).await?, cluster.list("NodeClaim").await?.len()), (Some(1.0), 2));

    assert!(second.terminate().await?.success());
    let lease = fetch(&cluster, "Lease", "kube-system/karpenter-leader-election").await?;
    assert_eq!((&lease["spec"]["holderIdentity"], &lease["spec"]["leaseTransitions"]), (&json!(""), &json!(1)));
    wait_until_leading(&cluster, &replica.start().await?).await
}

#[tokio::test]
async fn readiness_waits_for_the_required_crds_and_not_for_the_optional_ones() -> Result<()> {
    let cluster = Cluster::builder().api_server_only().without_crds().start().await?;
    let controller = controller(&cluster)?.env("FEATURE_GATES", "NodeOverlay=true,CapacityBuffer=true").start().await?;
    let says_why = async || Ok(controller.log().contains("install its CustomResourceDefinition"));
    cluster.wait_for("the log to name the fix", says_why).await?;
    assert_eq!((controller.probe("/healthz").await?, controller.probe("/readyz").await?), (200, 503));

    let is_required = |kind: &str| ["NodePool", "NodeClaim", "KWOKNodeClass"].contains(&kind);
    let crds = joiner_crds::all().into_iter().filter(|crd| is_required(&crd.spec.names.kind));
    cluster.install_crds(&crds.map(serde_json::to_value).collect::<Result<Vec<_>, _>>()?).await?;
    cluster.wait_for("readiness", async || Ok(controller.probe("/readyz").await? == 200)).await?;

    cluster.delete("CustomResourceDefinition", "nodeclaims.karpenter.sh").await?;
    let is_behind = async || Ok(controller.metrics().await?.sum("karpenter_cluster_state_synced", &[]) == Some(0.0));
    cluster.wait_for("the broken watch to show", is_behind).await
}
