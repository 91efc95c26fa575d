//! Several replicas, and readiness.

use std::time::Duration;

use anyhow::Result;
use joiner_test::fixtures::*;
use joiner_test::{Cluster, Controller};
use serde_json::json;

pub(crate) async fn wait_until_leading(cluster: &Cluster, controller: &Controller) -> Result<()> {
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

#[tokio::test]
async fn nothing_is_done_while_another_controller_leads_from_another_namespace() -> Result<()> {
    let cluster = Cluster::start().await?;
    apply_default_pool(&cluster).await?;
    cluster.apply_object(&deployment("web", 1, "1500m", json!({}))).await?;
    let renew = async |holder: &str| {
        let spec = json!({"holderIdentity": holder, "leaseDurationSeconds": 3600, "renewTime": format!("{:.6}", jiff::Timestamp::now())});
        let metadata = json!({"name": "karpenter-leader-election", "namespace": "default"});
        cluster
            .apply_object(
                &json!({"apiVersion": "coordination.k8s.io/v1", "kind": "Lease", "metadata": metadata, "spec": spec}),
            )
            .await
    };
    renew("karpenter-1").await?;
    let controller = controller(&cluster)?.leader_election().may_exit().start().await?;
    let has_decided = async || {
        Ok(controller.log().contains("karpenter-1 leads from namespace default") || !cluster.nodes().is_empty())
    };
    cluster.wait_for("the controller to wait, or to act", has_decided).await?;
    cluster.holds_for(Duration::from_secs(3), "no node is launched", async || Ok(cluster.nodes().is_empty())).await?;

    renew("").await?;
    wait_until_running(&cluster, "web", 1).await?;
    let has_yielded = async || renew("karpenter-2").await.map(|_| controller.exit_status());
    assert_eq!(cluster.wait_for("the controller to yield", has_yielded).await?.code(), Some(1));
    assert!(controller.log().contains("karpenter-2 leads"), "{}", controller.log());
    Ok(())
}
