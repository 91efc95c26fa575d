//! The status and hash of pools, and objects or fields that are not ours.

use anyhow::Result;
use joiner_test::Cluster;
use joiner_test::fixtures::*;
use serde_json::{Value, json};

const HASH: &str = "karpenter.sh/nodepool-hash";
const HASH_VERSION: &str = "karpenter.sh/nodepool-hash-version";

#[tokio::test]
async fn a_pool_says_why_it_is_not_ready_migrates_its_hash_and_leaves_foreign_objects_alone() -> Result<()> {
    let cluster = Cluster::start().await?;
    let foreign_class = json!({"group": "example.com", "kind": "OtherNodeClass", "name": "default"});
    let foreign_spec = json!({"nodeClassRef": foreign_class, "requirements": []});
    let foreign_claim = json!({"apiVersion": "karpenter.sh/v1", "kind": "NodeClaim", "metadata": {"name": "foreign"}, "spec": foreign_spec});
    let foreign = [
        cluster.apply_object(&pool("foreign", json!({"weight": 100, "template": {"spec": foreign_spec}}))).await?,
        cluster.apply_object(&foreign_claim).await?,
    ];
    let taint = json!({"key": "twice", "effect": "NoSchedule"});
    let invalid = pool("invalid", json!({"template": {"spec": {"taints": [taint], "startupTaints": [taint]}}}));
    let margin = json!({"metadata": {"annotations": {"joiner.sh/consolidation-margin": "10"}}});
    apply_all(&cluster, [invalid, merged(pool("default", json!({})), margin), deployment("web", 1, "1", json!({}))])
        .await?;
    let mut controller = controller(&cluster)?.start().await?;

    wait_for_condition(&cluster, "NodePool", "invalid", "ValidationSucceeded", "False/NodePoolValidationFailed")
        .await?;
    wait_for_condition(&cluster, "NodePool", "default", "NodeClassReady", "False/NodeClassNotFound").await?;
    wait_for_event(&cluster, "Pod", "FailedScheduling", "pool default").await?;
    wait_for_event(&cluster, "NodePool", "SettingIgnored", "\"10\" is ignored; write a percentage").await?;
    cluster.apply_object(&class("default")).await?;
    let node = wait_until_running(&cluster, "web", 1).await?.remove(0);
    let (type_, wanted) = ("NodeRegistrationHealthy", "True/NodeRegistrationHealthy");
    let pool = wait_for_condition(&cluster, "NodePool", "default", type_, wanted).await?;
    let claim_name = label(&node, "kubernetes.io/hostname");
    let claim = wait_for_condition(&cluster, "NodeClaim", claim_name, "Ready", "True/Ready").await?;
    let stamp = |object: &Value| [HASH, HASH_VERSION].map(|key| object["metadata"]["annotations"][key].clone());
    assert_eq!((stamp(&claim), &stamp(&pool)[1]), (stamp(&pool), &json!("v3")));
    assert_eq!(claim["metadata"]["ownerReferences"][0]["uid"], pool["metadata"]["uid"]);

    controller.kill();
    let older = json!({"metadata": {"annotations": {HASH: "1", HASH_VERSION: "v2"}}});
    cluster.patch("NodeClaim", claim_name, older.clone()).await?;
    cluster.patch("NodePool", "default", older).await?;
    controller.restart().await?;
    let is_migrated = async || Ok(stamp(&fetch(&cluster, "NodePool", "default").await?) == stamp(&pool));
    cluster.wait_for("the pool's hash to be current again", is_migrated).await?;
    let claim = fetch(&cluster, "NodeClaim", claim_name).await?;
    assert_eq!((stamp(&claim), condition(&claim, "Drifted")), (stamp(&pool), String::new()));
    assert_eq!(condition(&fetch(&cluster, "NodePool", "default").await?, type_), wanted, "a restart forgets nothing");

    for (kind, before) in ["NodePool", "NodeClaim"].into_iter().zip(foreign) {
        assert_eq!(fetch(&cluster, kind, "foreign").await?, before);
    }
    Ok(())
}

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
