//! Joiner's own kinds and annotations, with the real CRDs and the chart's permissions.

use anyhow::{Result, ensure};
use joiner_model::keys;
use joiner_test::cases::*;
use joiner_test::fixtures::*;
use joiner_test::{Cluster, workspace_binary};
use kube::ResourceExt;
use serde_json::{Value, json};
use tokio::process::Command;

async fn output(command: &mut Command) -> Result<String> {
    let output = command.kill_on_drop(true).output().await?;
    ensure!(output.status.success(), "{command:?}: {}", String::from_utf8_lossy(&output.stderr));
    Ok(String::from_utf8(output.stdout)?)
}

async fn kubectl(cluster: &Cluster, arguments: &[&str]) -> Result<String> {
    output(Command::new(cluster.kubectl_path()).arg("--kubeconfig").arg(cluster.kubeconfig()).args(arguments)).await
}

async fn explain(cluster: &Cluster, target: &str) -> Result<String> {
    let mut joiner = Command::new(workspace_binary("joiner")?);
    output(joiner.env_clear().env("KUBECONFIG", cluster.kubeconfig()).args(["explain", target])).await
}

fn annotated_pool(name: &str, annotations: Value, spec: Value) -> Value {
    merged(pool(name, spec), json!({"metadata": {"annotations": annotations}}))
}

#[tokio::test]
async fn a_drift_waits_for_its_window_and_its_canary_and_is_explained_with_no_controller_or_event() -> Result<()> {
    let (cluster, controller) = start().await?;
    // It shuts the pool for the two hours from this hour in UTC. Kiritimati is 14 hours ahead.
    let hour = (joiner_model::Timestamp::now().as_second() / 3600 + 14) % 24;
    let budgets = json!([{"nodes": "100%"}, {"nodes": "0", "schedule": format!("0 {hour} * * *"), "duration": "2h"}]);
    let annotations = json!({keys::TIME_ZONE: "Pacific/Kiritimati", keys::CANARY_NODES: "1", keys::CANARY_SOAK: "1h"});
    let spec = json!({"disruption": {"budgets": budgets, "consolidateAfter": "Never"}});
    let small = template_spec(json!({"requirements": [is_in(INSTANCE_TYPE, "small")]}));
    apply_all(
        &cluster,
        [annotated_pool("web", annotations, merged(spec, small)), deployment("web", 3, "1500m", json!({}))],
    )
    .await?;
    wait_until_running(&cluster, "web", 3).await?;
    let pods = pods_of(&cluster, "web");
    relabel(&cluster, "web").await?;
    wait_for_event(&cluster, "NodeClaim", "DisruptionBlocked", "budget of pool web, which allows 0").await?;

    kubectl(&cluster, &["annotate", "--overwrite", "nodepool/web", &format!("{}=UTC", keys::TIME_ZONE)]).await?;
    let is_removed =
        async || Ok(cluster.list("NodeRemoval").await?.iter().any(|it| it["spec"]["outcome"] == "Removed"));
    cluster.wait_for("the first node to be removed", is_removed).await?;
    let pool = wait_for_condition(&cluster, "NodePool", "web", "NodesUpToDate", "False/Soaking").await?;
    assert!(pool.to_string().contains("1 of 3 nodes are up to date"), "{pool}");
    assert_eq!(controller.metrics().await?.sum("joiner_drift_nodes", &[("state", "drifted")]), Some(2.0));

    controller.terminate().await?;
    kubectl(&cluster, &["delete", "events", "--all", "--all-namespaces"]).await?;
    let is_gone = |name: &String| pods_of(&cluster, "web").iter().all(|pod| pod.name_any() != *name);
    let evicted = pods.iter().map(|pod| pod.name_any()).find(is_gone).expect("one pod has moved");
    let answer = explain(&cluster, &format!("pod/default/{evicted}")).await?;
    assert!(answer.contains("was stopped because node") && answer.contains("Drifted (NodePoolDrifted)"), "{answer}");
    let answer = explain(&cluster, "deployment/web").await?;
    assert!(answer.contains("has 3 pods, and lost 1") && answer.contains(&evicted), "{answer}");
    let table = kubectl(&cluster, &["get", "noderemovals"]).await?;
    assert!(["REASON", "Drifted", "small", "Removed"].iter().all(|word| table.contains(word)), "{table}");
    Ok(())
}

#[tokio::test]
async fn a_quota_a_share_of_spot_and_a_commitment_shape_launches_and_show_their_use() -> Result<()> {
    let cluster = Cluster::start().await?;
    let controller = controller_selling(&cluster, &instance_types_with_spot())?.start().await?;
    let spec = json!({"hourlyAmount": "0.075", "discount": "25%"});
    let commitment =
        json!({"apiVersion": "joiner.sh/v1alpha1", "kind": "Commitment", "metadata": {"name": "plan"}, "spec": spec});
    let small = template_spec(json!({"requirements": [is_in(INSTANCE_TYPE, "small")]}));
    let objects = [
        class("default"),
        annotated_pool("web", json!({keys::MAX_SPOT: "50%"}), small),
        annotated_pool("wrong", json!({keys::MAX_SPOT: "0.5"}), json!({})),
        commitment,
        quota("all", json!({}), json!({"nodes": 4, keys::HOURLY_COST: "1.5"})),
    ];
    apply_all(&cluster, objects).await?;
    wait_for_condition(&cluster, "CapacityQuota", "all", "Valid", "True/Valid").await?;
    let wrong =
        wait_for_condition(&cluster, "NodePool", "wrong", "ValidationSucceeded", "False/NodePoolValidationFailed")
            .await?;
    assert!(wrong.to_string().contains("write a percentage"), "{wrong}");

    cluster.apply_object(&deployment("web", 5, "1500m", json!({}))).await?;
    wait_for_event(&cluster, "Pod", "FailedScheduling", "CapacityQuota all past its nodes limit of 4").await?;
    let nodes = wait_until_running(&cluster, "web", 4).await?;
    assert_eq!(nodes.iter().filter(|node| label(node, CAPACITY_TYPE) == "spot").count(), 2);
    let is_shown = async || {
        let (quota, plan) =
            (fetch(&cluster, "CapacityQuota", "all").await?, fetch(&cluster, "Commitment", "plan").await?);
        let used = json!({"nodes": "4", keys::HOURLY_COST: "0.28"});
        Ok(quota["status"]["used"]["resources"] == used && plan["status"]["utilization"] == "100%")
    };
    cluster.wait_for("their status", is_shown).await?;
    let is_half = async || Ok(controller.metrics().await?.sum("joiner_spot_share", &[("state", "used")]) == Some(0.5));
    cluster.wait_for("the metric", is_half).await
}

#[tokio::test]
async fn launches_avoid_an_interrupted_offering_and_a_rebalance_recommendation_replaces_the_node_first() -> Result<()> {
    let cluster = Cluster::start().await?;
    // Zone a is the cheaper, so only the risk can keep a launch out of it.
    let offerings = json!([offering("spot", "a", 0.0400), offering("spot", "b", 0.0404)]);
    let types = json!([merged(instance_type("small", 2, 0.0), json!({"offerings": offerings}))]);
    let _controller = controller_selling(&cluster, &types)?.start().await?;
    cluster.apply_object(&class("default")).await?;
    let spec = json!({"disruption": {"consolidateAfter": "Never"}});
    let zone = |case: &Case| case.node(&cluster).map(|node| label(&node, ZONE).to_owned()).unwrap_or_default();

    apply_case(&cluster, "warned", spec.clone(), json!({})).await?;
    let warned = Case::find(&cluster, "warned").await?;
    assert_eq!(zone(&warned), "a");
    let now = format!("{:.0}", joiner_model::Timestamp::now());
    cluster.patch("NodeClaim", &warned.claim, annotated(keys::REBALANCE, &now)).await?;
    assert_eq!(zone(&warned.wait_until_replaced(&cluster).await?), "b");
    let removals = cluster.list("NodeRemoval").await?;
    assert_eq!(removals[0]["spec"]["replacements"].as_array().map(Vec::len), Some(1), "{removals:?}");

    // The warning went with its claim. From here on, only the history speaks against zone a.
    let interrupted = json!({
        "node": "lost", "nodePool": "warned", "instanceType": "small", "zone": "a", "capacityType": "spot",
        "reason": "Interrupted", "started": now, "finished": now, "outcome": "Removed", "podCount": 1,
    });
    let removal = json!({"apiVersion": "joiner.sh/v1alpha1", "kind": "NodeRemoval", "metadata": {"name": "lost"}});
    cluster.apply_object(&merged(removal, json!({"spec": interrupted}))).await?;
    apply_case(&cluster, "later", spec, json!({})).await?;
    assert_eq!(zone(&Case::find(&cluster, "later").await?), "b");
    Ok(())
}
