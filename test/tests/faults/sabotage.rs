//! The test does by hand each harm that the checks look for, to show that they notice it.

use anyhow::{Context, Result};
use joiner_test::fixtures::*;
use joiner_test::kubelet::STOP_AFTER;
use joiner_test::{Cluster, node_of};
use k8s_openapi::api::core::v1::Pod;
use kube::{Api, ResourceExt};
use serde_json::{Value, json};

use crate::monitor::Monitor;
use crate::network::Network;
use crate::recovery::loose_ends;
use crate::workload::{BUDGET, MAIN, TICKET, create_ticket, install_pools};

#[tokio::test]
async fn every_check_can_fail() -> Result<()> {
    let cluster = Cluster::start().await?;
    let (network, monitor) = (Network::new(&cluster, 0).await?, Monitor::start(&cluster));
    install_pools(&cluster).await?;
    cluster.apply_object(&deployment("web", BUDGET as u32 + 2, "1500m", json!({}))).await?;
    create_ticket(&cluster, "lone").await?;
    let proxy = network.proxy_for(1).await?;
    let unelected = controller(&cluster)?.server(&proxy.url).start().await?;
    cluster.wait_for("rest", async || Ok(loose_ends(&cluster).await?.is_empty())).await?;
    assert_eq!(monitor.findings(), [""; 0]);
    let notices = async |part: &str| {
        let is_noticed = async || {
            let findings = [network.journal.findings(), monitor.findings(), loose_ends(&cluster).await?].concat();
            Ok(findings.iter().any(|finding| finding.contains(part)))
        };
        cluster.wait_for(&format!("a check to say {part:?}"), is_noticed).await
    };
    notices("wrote without the lease: POST /api/v1/nodes").await?;

    // A deadline that has passed makes the controller delete pods outright.
    let mut claims = cluster.list("NodeClaim").await?;
    claims.retain(|claim| claim["metadata"]["labels"][POOL] == MAIN);
    let overdue = claims.pop().context("no claim")?;
    let deadline = json!({"karpenter.sh/nodeclaim-termination-timestamp": "2020-01-01T00:00:00Z"});
    monitor.excuse(overdue["status"]["nodeName"].as_str().context("no node")?);
    cluster.patch("NodeClaim", name(&overdue), json!({"metadata": {"annotations": deadline}})).await?;
    cluster.delete("NodeClaim", name(&overdue)).await?;
    notices("went past the disruption budgets").await?;
    unelected.kill();

    for claim in &claims {
        assert_eq!(monitor.findings(), [""; 0]);
        cluster.delete("NodeClaim", name(claim)).await?;
    }
    notices("the budget of 2 was broken").await?;
    notices(&format!("{} is stuck on its finalizer", name(&claims[0]))).await?;
    let marked = json!({"type": "DisruptionReason", "status": "True", "reason": "Empty", "message": "", "lastTransitionTime": "2020-01-01T00:00:00Z"});
    cluster.patch_status("NodeClaim", name(&claims[0]), json!({"status": {"conditions": [marked]}})).await?;
    notices("is still marked for a move").await?;
    notices(&format!("{} is not initialised", name(&claims[0]))).await?;

    let taints = [HELD, "karpenter.sh/disrupted"].map(|key| json!({"key": key, "effect": "NoSchedule"}));
    let (metadata, spec) = (
        json!({"name": "twin", "labels": {TICKET: "lone"}}),
        json!({"providerID": "twin", "taints": taints, "unschedulable": true}),
    );
    cluster.create(&json!({"apiVersion": "v1", "kind": "Node", "metadata": metadata, "spec": spec})).await?;
    for part in [
        "lone was doubled",
        "twin is cordoned",
        "twin is leaked: it has no claim",
        "twin is leaked: its ticket is gone",
    ] {
        notices(part).await?;
    }
    for taint in taints {
        notices(&format!("twin keeps the taint {}", taint["key"])).await?;
    }

    let pod = pods_of(&cluster, TICKET).pop().context("no ticket")?;
    let node = node_of(&pod).context("not bound")?;
    cluster.patch("Node", node, json!({"metadata": {"finalizers": Value::Null}})).await?;
    cluster.delete("Node", node).await?;
    notices(&format!("{} was never evicted", pod.name_any())).await?;
    notices("has no node").await?;
    create_ticket(&cluster, "late").await?;
    notices("late is not bound").await?;

    evict_beside_a_hold(&cluster).await?;
    notices("was preempted, while").await?;
    notices("waits beside room on held").await
}

/// The successor preempts a pod that never stops, though a held node has room.
async fn evict_beside_a_hold(cluster: &Cluster) -> Result<()> {
    let node = |name: &str, spec: Value| {
        let (metadata, status) =
            (json!({"name": name, "labels": {"stage": "yes"}}), json!({"allocatable": {"cpu": "1", "pods": "9"}}));
        json!({"apiVersion": "v1", "kind": "Node", "metadata": metadata, "spec": spec, "status": status})
    };
    let on_stage = json!({"nodeSelector": {"stage": "yes"}});
    let vip = deployment("vip", 1, "1", merged(on_stage.clone(), json!({"priorityClassName": "high"})));
    cluster.create(&node("first", json!({}))).await?;
    apply_all(cluster, [priority_class("high", 1000), vip]).await?;
    wait_until_running(cluster, "vip", 1).await?;
    cluster.create(&node("second", json!({}))).await?;
    cluster.create(&node("held", json!({"taints": [{"key": HELD, "value": "held", "effect": "NoSchedule"}]}))).await?;
    let stubborn = json!({"spec": {"template": {"metadata": {"annotations": {STOP_AFTER: "never"}}}}});
    cluster.apply_object(&merged(deployment("lowly", 1, "1", on_stage), stubborn)).await?;
    wait_until_running(cluster, "lowly", 1).await?;

    cluster.patch("Node", "first", json!({"spec": {"unschedulable": true}})).await?;
    let pods = Api::<Pod>::default_namespaced(cluster.client());
    pods.evict(&pods_of(cluster, "vip")[0].name_any(), &Default::default()).await?;
    Ok(())
}
