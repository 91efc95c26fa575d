//! One large node drifts to two smaller ones, and its pods come to no harm.

use std::collections::BTreeSet;

use anyhow::Result;
use joiner_test::cases::*;
use joiner_test::fixtures::*;
use joiner_test::kubelet::{READY_AFTER, STOP_AFTER};
use joiner_test::{Cluster, Controller, node_of};
use kube::ResourceExt;
use serde_json::{Value, json};

fn only(instance_type: &str) -> Value {
    template_spec(json!({"requirements": [is_in(INSTANCE_TYPE, instance_type)]}))
}

/// Two pods of 4 CPUs and two of 1 run on a node of 16. `patch` is laid over both workloads.
async fn one_huge_node(cluster: &Cluster, patch: Value) -> Result<Controller> {
    let types = json!([instance_type("large", 8, 0.6), instance_type("huge", 16, 1.3)]);
    let workload = |app, cpu| merged(deployment(app, 2, cpu, json!({})), patch.clone());
    let main = pool("main", merged(only("huge"), json!({"weight": 100})));
    apply_all(cluster, [class("default"), main, workload("big", "4"), workload("little", "1")]).await?;
    let controller = controller_selling(cluster, &types)?.start().await?;
    wait_until_all_run(cluster).await?;
    Ok(controller)
}

async fn wait_until_all_run(cluster: &Cluster) -> Result<()> {
    wait_until_running(cluster, "big", 2).await?;
    wait_until_running(cluster, "little", 2).await.map(drop)
}

async fn wait_until_moved(cluster: &Cluster) -> Result<()> {
    let is_gone = async || Ok(cluster.nodes().iter().all(|node| label(node, INSTANCE_TYPE) == "large"));
    cluster.wait_for("the huge node to go", is_gone).await?;
    wait_until_all_run(cluster).await
}

/// The pods, other than daemons, that kube-scheduler has ever turned down.
async fn refused(cluster: &Cluster) -> Result<BTreeSet<String>> {
    let mut events = cluster.list("Event").await?;
    events.retain(|event| event["reason"] == "FailedScheduling" && event["source"]["component"] != "karpenter");
    let names = events.iter().filter_map(|event| event["involvedObject"]["name"].as_str());
    Ok(names.filter(|name| !name.starts_with("agent")).map(String::from).collect())
}

#[tokio::test]
async fn no_successor_preempts_a_protected_pod_elsewhere() -> Result<()> {
    let cluster = Cluster::start().await?;
    cluster.apply_object(&priority_class("high", 1000)).await?;
    let _controller =
        one_huge_node(&cluster, json!({"spec": template_spec(json!({"priorityClassName": "high"}))})).await?;
    let protected = json!({"spec": {"template": annotated(DO_NOT_DISRUPT, "true")}});
    let jobs = merged(deployment("job", 4, "1900m", on_pool("batch")), protected);
    apply_all(&cluster, [pool("batch", only("large")), jobs, pdb("job", "job", 0)]).await?;
    wait_until_running(&cluster, "job", 4).await?;
    let before = refused(&cluster).await?;

    edit_pool(&cluster, "main", only("large")).await?;
    wait_until_moved(&cluster).await?;
    let counts = cluster.kubelet().counts();
    assert_eq!((counts.preemptions, counts.evictions, counts.nodes_launched), (0, 4, 4));
    assert_eq!(refused(&cluster).await?, before);
    Ok(())
}

#[tokio::test]
async fn nothing_is_evicted_until_the_replacements_agents_are_ready() -> Result<()> {
    let cluster = Cluster::start().await?;
    let agent = merged(daemon_set("agent", "100m"), json!({"spec": {"updateStrategy": {"type": "OnDelete"}}}));
    cluster.apply_object(&agent).await?;
    let _controller = one_huge_node(&cluster, json!({})).await?;
    wait_until_running(&cluster, "agent", 1).await?;
    cluster.patch("DaemonSet", "agent", json!({"spec": {"template": annotated(READY_AFTER, "never")}})).await?;

    edit_pool(&cluster, "main", only("large")).await?;
    let has_evicted = || cluster.kubelet().counts().evictions > 0;
    let are_bound =
        async || Ok(pods_of(&cluster, "agent").iter().filter_map(|it| node_of(it)).count() == 3 || has_evicted());
    cluster.wait_for("an agent on each replacement", are_bound).await?;
    cluster.holds_for(A_WHILE, "no pod is evicted", async || Ok(!has_evicted())).await?;
    for pod in pods_of(&cluster, "agent") {
        cluster.patch("Pod", &pod.name_any(), annotated(READY_AFTER, "0")).await?;
    }
    wait_until_moved(&cluster).await
}

#[tokio::test]
async fn successors_bind_at_once_though_a_limit_range_makes_them_larger() -> Result<()> {
    let cluster = Cluster::start().await?;
    let range = |memory: &str| {
        let spec = json!({"limits": [{"type": "Container", "defaultRequest": {"memory": memory}}]});
        json!({"apiVersion": "v1", "kind": "LimitRange", "metadata": {"name": "defaults"}, "spec": spec})
    };
    cluster.apply_object(&range("1Gi")).await?;
    let _controller = one_huge_node(&cluster, json!({})).await?;
    let before = refused(&cluster).await?;

    // Only one pod now fits on a node.
    cluster.apply_object(&range("9Gi")).await?;
    edit_pool(&cluster, "main", only("large")).await?;
    wait_until_moved(&cluster).await?;
    assert_eq!((refused(&cluster).await?, cluster.kubelet().counts().nodes_launched), (before, 5));
    Ok(())
}

#[tokio::test]
async fn no_successor_waits_for_a_controller_that_is_killed_in_the_drain() -> Result<()> {
    let cluster = Cluster::builder().extra_controller("statefulset").start().await?;
    let spec = json!({"podManagementPolicy": "Parallel", "template": annotated(STOP_AFTER, "2")});
    let controller = one_huge_node(&cluster, json!({"kind": "StatefulSet", "spec": spec})).await?;

    edit_pool(&cluster, "main", only("large")).await?;
    cluster.wait_for("an eviction", async || Ok(cluster.kubelet().counts().evictions > 0)).await?;
    controller.kill();
    wait_until_all_run(&cluster).await
}
