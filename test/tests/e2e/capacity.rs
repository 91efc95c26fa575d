//! What is bought when the cloud, a limit or a gated feature has a say.

use anyhow::Result;
use joiner_test::Cluster;
use joiner_test::fixtures::*;
use serde_json::{Value, json};

const OUT_OF_CAPACITY: &str = "joiner.sh/out-of-capacity";

fn only_in(pool: &str) -> Value {
    json!({"nodeSelector": {POOL: pool}})
}

async fn wait_for_nodes(cluster: &Cluster, pool: &str, count: usize) -> Result<()> {
    let has_count = async || {
        let nodes = cluster.nodes().iter().filter(|node| label(node, POOL) == pool).count();
        Ok(nodes == count && fetch(cluster, "NodePool", pool).await?["status"]["nodes"] == count)
    };
    cluster.wait_for(&format!("pool {pool} to have {count} nodes"), has_count).await
}

#[tokio::test]
async fn pods_fall_back_from_what_has_run_out_and_a_failing_launch_is_retried() -> Result<()> {
    let cluster = Cluster::start().await?;
    let preferred =
        pool("preferred", json!({"weight": 10, "template": {"spec": {"requirements": [is_in(ZONE, "a")]}}}));
    apply_all(&cluster, [class("default"), preferred, pool("fallback", json!({}))]).await?;
    annotate_class(&cluster, OUT_OF_CAPACITY, json!("a")).await?;
    let controller = controller(&cluster)?.start().await?;
    let failures = async || {
        let labels = [("reason", "insufficient_capacity")];
        anyhow::Ok(controller.metrics().await?.sum("karpenter_nodeclaims_disrupted_total", &labels))
    };

    for replicas in [1, 2] {
        cluster.apply_object(&deployment("web", replicas, "1500m", json!({}))).await?;
        for node in wait_until_running(&cluster, "web", replicas as usize).await? {
            assert_eq!((label(&node, POOL), label(&node, ZONE)), ("fallback", "b"));
        }
        assert_eq!(failures().await?, Some(1.0), "zone a is tried once, and then avoided");
    }
    wait_for_event(&cluster, "NodeClaim", "InsufficientCapacityError", "have run out").await?;

    annotate_class(&cluster, "joiner.sh/launch-error", json!("the cloud is down")).await?;
    cluster.apply_object(&deployment("web", 3, "1500m", json!({}))).await?;
    let failing = async || {
        Ok(cluster
            .list("NodeClaim")
            .await?
            .into_iter()
            .find(|claim| condition(claim, "Launched") == "Unknown/LaunchFailed"))
    };
    let claim = cluster.wait_for("a launch to fail", failing).await?;
    annotate_class(&cluster, "joiner.sh/launch-error", Value::Null).await?;
    wait_for_condition(&cluster, "NodeClaim", name(&claim), "Ready", "True/Ready").await?;
    wait_until_running(&cluster, "web", 3).await?;
    cluster
        .wait_for("the claim that had no capacity to go", async || Ok(cluster.list("NodeClaim").await?.len() == 3))
        .await
}

#[tokio::test]
async fn limits_and_reservations_hold_within_one_batch() -> Result<()> {
    let cluster = Cluster::start().await?;
    let mut types = instance_types();
    let reserved = merged(offering("reserved", "a", 0.001), json!({"ReservationCapacity": 2}));
    types[0]["offerings"] = json!([offering("on-demand", "a", 0.1), reserved]);
    let on_demand = json!({"spec": {"requirements": [is_in(CAPACITY_TYPE, "on-demand")]}});
    let limited = pool("limited", json!({"limits": {"cpu": "5"}, "template": on_demand}));
    apply_all(&cluster, [class("default"), limited, pool("open", json!({}))]).await?;
    let _controller = controller_selling(&cluster, &types)?.start().await?;

    cluster.apply_object(&deployment("capped", 4, "1500m", only_in("limited"))).await?;
    wait_for_event(&cluster, "Pod", "FailedScheduling", "past its cpu limit of 5").await?;
    wait_until_running(&cluster, "capped", 2).await?;
    wait_for_nodes(&cluster, "limited", 2).await?;
    assert_eq!(fetch(&cluster, "NodePool", "limited").await?["status"]["resources"]["cpu"], "4");
    cluster.patch("NodePool", "limited", json!({"spec": {"limits": {"cpu": "8"}}})).await?;
    wait_until_running(&cluster, "capped", 4).await?;

    cluster.apply_object(&deployment("thrifty", 3, "1500m", only_in("open"))).await?;
    let nodes = wait_until_running(&cluster, "thrifty", 3).await?;
    assert_eq!(nodes.iter().filter(|node| label(node, CAPACITY_TYPE) == "reserved").count(), 2);
    assert_eq!(cluster.kubelet().counts().nodes_launched, 7);
    Ok(())
}

#[tokio::test]
async fn static_pools_overlays_and_buffers_get_their_nodes() -> Result<()> {
    let cluster = Cluster::start().await?;
    let gates = "StaticCapacity=true,NodeOverlay=true,CapacityBuffer=true";
    let _controller = controller(&cluster)?.env("FEATURE_GATES", gates).start().await?;
    let pools = [pool("fixed", json!({"replicas": 2})), pool("overlaid", json!({})), pool("buffered", json!({}))];
    cluster.apply_object(&class("default")).await?;
    apply_all(&cluster, pools).await?;

    wait_for_nodes(&cluster, "fixed", 2).await?;
    cluster.patch("NodePool", "fixed", json!({"spec": {"replicas": 1}})).await?;

    let overlay = |name: &str, price: &str| {
        let requirements = [is_in(POOL, "overlaid"), is_in(INSTANCE_TYPE, "large")];
        let spec = json!({"requirements": requirements, "price": price, "capacity": {"example.com/dongle": "4"}});
        json!({"apiVersion": "karpenter.sh/v1alpha1", "kind": "NodeOverlay", "metadata": {"name": name}, "spec": spec})
    };
    apply_all(&cluster, [overlay("a-loser", "9"), overlay("b-winner", "0.01")]).await?;
    wait_for_condition(&cluster, "NodeOverlay", "a-loser", "ValidationSucceeded", "False/Conflict").await?;
    wait_for_condition(&cluster, "NodeOverlay", "b-winner", "Ready", "True/Ready").await?;
    cluster.apply_object(&deployment("web", 1, "100m", only_in("overlaid"))).await?;
    let nodes = wait_until_running(&cluster, "web", 1).await?;
    let node = serde_json::to_value(&*nodes[0])?;
    assert_eq!(node["metadata"]["labels"][INSTANCE_TYPE], "large");
    assert_eq!(node["metadata"]["annotations"]["karpenter.sh/price-overlay-applied"], "true");
    assert_eq!(node["status"]["allocatable"]["example.com/dongle"], "4");

    let spec = json!({"podTemplateRef": {"name": "spare"}, "replicas": 2});
    let metadata = json!({"name": "spare"});
    let buffer = json!({"apiVersion": "autoscaling.x-k8s.io/v1beta1", "kind": "CapacityBuffer", "metadata": metadata, "spec": spec});
    cluster.apply_object(&buffer).await?;
    wait_for_condition(&cluster, "CapacityBuffer", "spare", "ReadyForProvisioning", "False/PodTemplateNotFound")
        .await?;
    let template = pod_template("spare", "1500m", only_in("buffered"));
    cluster
        .apply_object(&json!({"apiVersion": "v1", "kind": "PodTemplate", "metadata": metadata, "template": template}))
        .await?;
    let buffer =
        wait_for_condition(&cluster, "CapacityBuffer", "spare", "Provisioning", "True/FitsExistingCapacity").await?;
    assert_eq!(buffer["status"]["replicas"], 2);
    wait_for_nodes(&cluster, "buffered", 2).await?;
    cluster.apply_object(&deployment("burst", 1, "1500m", only_in("buffered"))).await?;
    wait_for_nodes(&cluster, "buffered", 3).await?;

    wait_for_nodes(&cluster, "fixed", 1).await
}
