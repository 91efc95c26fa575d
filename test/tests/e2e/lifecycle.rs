//! Claims from launch to initialisation, through crashes.

use std::time::{Duration, Instant};

use anyhow::Result;
use joiner_test::Cluster;
use joiner_test::fixtures::*;
use kube::ResourceExt;
use serde_json::{Value, json};

const REPLY_DELAY: &str = "joiner.sh/launch-reply-delay";

async fn wait_until_claims_and_nodes_pair_up(cluster: &Cluster) -> Result<usize> {
    let paired = async || {
        let claims = cluster.list("NodeClaim").await?;
        let mut claimed: Vec<_> =
            claims.iter().map(|claim| claim["status"]["nodeName"].as_str().map(String::from)).collect();
        claimed.sort();
        let nodes: Vec<_> = cluster.nodes().iter().map(|node| Some(node.name_any())).collect();
        let are_ready = claims.iter().all(|claim| condition(claim, "Ready") == "True/Ready");
        Ok((are_ready && claimed == nodes && count_held(cluster) == 0).then_some(claims.len()))
    };
    cluster.wait_for("one Ready claim for each node, and no hold", paired).await
}

#[tokio::test]
async fn a_kill_in_mid_launch_leaves_no_duplicate_or_orphaned_node_and_no_hold() -> Result<()> {
    let cluster = Cluster::start().await?;
    apply_default_pool(&cluster).await?;
    annotate_class(&cluster, REPLY_DELAY, json!("1m")).await?;
    apply_pairs(&cluster, 4).await?;
    let mut controller = controller(&cluster)?.start().await?;
    cluster.wait_for("four machines", async || Ok(cluster.nodes().len() == 4)).await?;
    controller.kill();
    let claims = cluster.list("NodeClaim").await?;
    assert!(claims.iter().all(|claim| claim["status"]["providerID"].is_null()), "no claim knows its machine");

    annotate_class(&cluster, REPLY_DELAY, Value::Null).await?;
    // A slow first plan, so that the nodes could register, unheld, ahead of it.
    controller = self::controller(&cluster)?.env("BATCH_IDLE_DURATION", "3s").start().await?;
    wait_until_running(&cluster, "big", 4).await?;
    wait_until_running(&cluster, "little", 4).await?;
    assert_eq!(wait_until_claims_and_nodes_pair_up(&cluster).await?, 4);
    assert_eq!(controller.metrics().await?.sum("joiner_pods_steered_total", &[]), Some(8.0));

    // And once more between a launch and its node.
    cluster.patch("KWOKNodeClass", "default", json!({"spec": {"nodeRegistrationDelay": "10s"}})).await?;
    cluster.apply_object(&deployment("more", 1, "1500m", json!({}))).await?;
    let is_booting = |claim: &Value| condition(claim, "Registered") == "Unknown/NodeNotFound";
    cluster.wait_for("a fifth launch", async || Ok(cluster.list("NodeClaim").await?.iter().any(is_booting))).await?;
    controller.restart().await?;
    wait_until_running(&cluster, "more", 1).await?;
    assert_eq!(wait_until_claims_and_nodes_pair_up(&cluster).await?, 5);
    assert_eq!(cluster.kubelet().counts().nodes_launched, 5);
    Ok(())
}

#[tokio::test]
async fn a_users_claim_is_launched_and_checked_and_what_loses_its_partner_is_collected() -> Result<()> {
    let cluster = Cluster::start().await?;
    let node = |name: &str, labels: Value| {
        let (metadata, spec) =
            (json!({"name": name, "labels": labels}), json!({"providerID": format!("kwok://{name}")}));
        json!({"apiVersion": "v1", "kind": "Node", "metadata": metadata, "spec": spec})
    };
    let fake = json!({"kwok.x-k8s.io/node": "fake"});
    let orphan = node("orphan", merged(fake.clone(), json!({"karpenter.kwok.sh/kwoknodeclass": "default"})));
    apply_all(&cluster, [orphan, node("bystander", fake), class("default")]).await?;
    let orphaned = Instant::now();
    let controller = controller(&cluster)?.start().await?;

    let claim = json!({
        "apiVersion": "karpenter.sh/v1",
        "kind": "NodeClaim",
        "metadata": {"name": "mine", "labels": {"team": "a"}, "annotations": {"note": "hello"}},
        "spec": {
            "nodeClassRef": class_ref("default"),
            "requirements": [is_in(ZONE, "b")],
            "resources": {"requests": {"cpu": "3"}},
            "taints": [{"key": "dedicated", "effect": "NoSchedule"}],
            "startupTaints": [{"key": "warming", "effect": "NoSchedule"}],
        },
    });
    cluster.apply_object(&claim).await?;
    let claim = wait_for_condition(&cluster, "NodeClaim", "mine", "Initialized", "Unknown/StartupTaintsExist").await?;
    assert_eq!(claim["metadata"]["finalizers"], json!(["karpenter.sh/termination"]));
    assert_eq!(
        (&claim["status"]["capacity"]["cpu"], &claim["status"]["allocatable"]["cpu"]),
        (&json!("8"), &json!("7900m"))
    );
    let name = claim["status"]["nodeName"].as_str().unwrap_or_default();
    let Value::Object(node) = fetch(&cluster, "Node", name).await? else { panic!("a node is an object") };
    let labels = ["team", ZONE, INSTANCE_TYPE, "karpenter.kwok.sh/kwoknodeclass", "karpenter.sh/initialized"];
    assert_eq!(json!(labels.map(|key| &node["metadata"]["labels"][key])), json!(["a", "b", "large", "default", null]));
    assert_eq!(node["metadata"]["annotations"]["note"], "hello");
    assert_eq!(node["metadata"]["ownerReferences"][0]["uid"], claim["metadata"]["uid"]);

    cluster.kubelet().edit_taints(name, |taints| taints.retain(|taint| taint.key != "warming")).await?;
    wait_for_condition(&cluster, "NodeClaim", "mine", "Ready", "True/Ready").await?;
    assert_eq!(
        fetch(&cluster, "Node", name).await?["spec"]["taints"],
        json!([{"key": "dedicated", "effect": "NoSchedule"}])
    );
    cluster.patch_status("Node", name, json!({"status": {"capacity": {"cpu": "7"}}})).await?;
    wait_for_condition(&cluster, "NodeClaim", "mine", "ConsistentStateFound", "False/ConsistencyCheckFailed").await?;
    wait_for_event(&cluster, "NodeClaim", "FailedConsistencyCheck", "has 7 of cpu, and should have 8").await?;

    cluster.wait_for("the orphan to come of age", async || Ok(orphaned.elapsed() > Duration::from_secs(30))).await?;
    controller.kill();
    cluster.patch("Node", name, json!({"metadata": {"finalizers": null}})).await?;
    cluster.delete("Node", name).await?;
    let _controller = self::controller(&cluster)?.start().await?;
    let is_collected = async || {
        let nodes: Vec<_> = cluster.nodes().iter().map(|node| node.name_any()).collect();
        Ok(nodes == ["bystander"] && cluster.list("NodeClaim").await?.is_empty())
    };
    cluster.wait_for("the claim without a machine and the machine without a claim to go", is_collected).await
}
