//! Fields of pools and claims that are not ours.

use anyhow::Result;
use joiner_test::Cluster;
use joiner_test::fixtures::*;
use serde_json::json;

/// Teaches the CRDs a field that Joiner does not know, and checks that it survives a claim's whole launch.
async fn check_unknown_fields_survive(cluster: &Cluster) -> Result<()> {
    let (future, field) = (json!({"future": "kept"}), json!({"properties": {"future": {"type": "string"}}}));
    for name in ["nodepools.karpenter.sh", "nodeclaims.karpenter.sh"] {
        let version = fetch(cluster, "CustomResourceDefinition", name).await?["spec"]["versions"][0].take();
        let schema = json!({"schema": {"openAPIV3Schema": {"properties": {"spec": field, "status": field}}}});
        cluster
            .patch("CustomResourceDefinition", name, json!({"spec": {"versions": [merged(version, schema)]}}))
            .await?;
    }
    let spec = merged(json!({"nodeClassRef": class_ref("default"), "requirements": []}), future.clone());
    let claim =
        json!({"apiVersion": "karpenter.sh/v1", "kind": "NodeClaim", "metadata": {"name": "default"}, "spec": spec});
    cluster.apply_object(&class("default")).await?;
    for (kind, object) in [("NodePool", pool("default", future.clone())), ("NodeClaim", claim)] {
        cluster.wait_for("the new field to be served", async || cluster.apply_object(&object).await.map(Some)).await?;
        cluster.patch_status(kind, "default", json!({"status": future})).await?;
    }
    let controller = controller(cluster)?.start().await?;
    cluster.apply_object(&deployment("web", 3, "1500m", json!({}))).await?;
    wait_until_running(cluster, "web", 3).await?;
    for kind in ["NodePool", "NodeClaim"] {
        let object = wait_for_condition(cluster, kind, "default", "Ready", "True/Ready").await?;
        assert_eq!([&object["spec"]["future"], &object["status"]["future"]], ["kept"; 2], "{kind}");
    }
    assert!(!controller.log().contains(r#""level":"ERROR""#), "{}", controller.log());
    Ok(())
}

#[tokio::test]
async fn fields_that_joiner_does_not_know_survive_its_writes() -> Result<()> {
    check_unknown_fields_survive(&Cluster::start().await?).await
}

#[tokio::test]
#[ignore = "needs Karpenter's CRDs, in JOINER_PEER_CRDS"]
async fn unknown_fields_survive_under_the_crds_of_the_peer() -> Result<()> {
    let folder = std::env::var_os("JOINER_PEER_CRDS").expect("JOINER_PEER_CRDS names a folder");
    check_unknown_fields_survive(&Cluster::builder().crds_from(folder).start().await?).await
}
