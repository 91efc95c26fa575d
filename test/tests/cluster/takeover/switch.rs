//! Taking over from Karpenter in the middle of its work, and leaving a cluster that it can take back.

use std::collections::BTreeSet;

use anyhow::Result;
use joiner_test::fixtures::*;
use joiner_test::kubelet::BOOT_AFTER;
use joiner_test::{Cluster, Controller, taints};
use kube::ResourceExt;
use serde_json::{Value, json};

use crate::takeover::karpenter::*;

const CPUS: &str = "karpenter.kwok.sh/instance-cpu";
const KEPT: [&str; 7] = ["created", "drifted", "labelled", "launched", "moving", "older", "steady"];

#[tokio::test]
async fn karpenters_nodes_are_adopted_in_any_state_and_ours_can_be_handed_back() -> Result<()> {
    let cluster = Cluster::start().await?;
    leave_work_half_done(&cluster).await?;
    sign_lease(&cluster, "karpenter-0_5a1d").await?;
    let joiner = controller(&cluster)?.leader_election().start().await?;
    cluster.wait_for("Joiner to be ready", async || Ok(joiner.probe("/readyz").await? == 200)).await?;
    let is_idle = async || Ok(fetch(&cluster, "NodeClaim", "created").await?["status"].is_null());
    cluster.holds_for(std::time::Duration::from_secs(3), "Karpenter's lease keeps Joiner idle", is_idle).await?;

    sign_lease(&cluster, "").await?;
    check_adoption(&cluster).await?;
    check_metrics(&cluster, &joiner).await?;
    check_hand_back(&cluster, &joiner).await
}

async fn leave_work_half_done(cluster: &Cluster) -> Result<()> {
    // The CRD of a Karpenter that knows neither Gte nor Lte.
    let crd = fetch(cluster, "CustomResourceDefinition", "nodeclaims.karpenter.sh").await?;
    let older = crd["spec"].to_string().replace(r#","Gte","Lte"]"#, "]");
    assert_ne!(older, crd["spec"].to_string());
    let older: Value = serde_json::from_str(&older)?;
    cluster.patch("CustomResourceDefinition", name(&crd), json!({"spec": older})).await?;

    cluster.apply_object(&class("default")).await?;
    let frozen = json!({"disruption": {"budgets": [{"nodes": "0"}]}});
    let main = create_pool(cluster, "main", frozen).await?;
    KarpenterNode::small(&main, "draining").create(cluster).await?;
    cluster.apply_object(&deployment("web", 1, "1", on_pool("main"))).await?;
    wait_until_running(cluster, "web", 1).await?;
    taint(cluster, "draining", DISRUPTED, None).await?;
    cluster.delete("NodeClaim", "draining").await?;
    for name in ["steady", "moving", "drifted"] {
        KarpenterNode::small(&main, name).create(cluster).await?;
    }
    for (name, stage) in [("created", Stage::Created), ("labelled", Stage::Labelled), ("launched", Stage::Launched)] {
        KarpenterNode { instance_type: "large", ..KarpenterNode::small(&main, name).at(stage) }.create(cluster).await?;
    }
    begin_move(cluster, "moving").await?;
    cluster.patch("NodeClaim", "drifted", hashed("1", "v3")).await?;

    KarpenterNode::small(&create_pool(cluster, "older", json!({})).await?, "older").create(cluster).await?;
    for kind in ["NodePool", "NodeClaim"] {
        cluster.patch(kind, "older", hashed("2", "v2")).await?;
    }
    let idle = create_pool(cluster, "idle", json!({"disruption": {"consolidateAfter": "0s"}})).await?;
    KarpenterNode::small(&idle, "empty").create(cluster).await
}

async fn check_adoption(cluster: &Cluster) -> Result<()> {
    let is_at_rest = async || {
        let (claims, nodes) = (cluster.list("NodeClaim").await?, cluster.nodes());
        let is_up = |it| condition(it, "Ready") == "True/Ready" && condition(it, "DisruptionReason").is_empty();
        let is_clean = nodes.len() == KEPT.len() && nodes.iter().all(|node| taints(node).is_empty());
        Ok((claims.iter().map(name).eq(KEPT) && claims.iter().all(is_up) && is_clean).then_some(claims))
    };
    for claim in cluster.wait_for("the drains to end, and every other node to be in service", is_at_rest).await? {
        let (hash, drift) = if name(&claim) == "drifted" { ("1", "True/NodePoolDrifted") } else { (POOL_HASH, "") };
        assert_eq!((stamp(&claim), &*condition(&claim, "Drifted")), ((hash, "v3"), drift), "{}", name(&claim));
    }
    for pool in cluster.list("NodePool").await? {
        assert_eq!((stamp(&pool), &pool["metadata"]["generation"]), ((POOL_HASH, "v3"), &json!(1)));
    }
    wait_until_running(cluster, "web", 1).await?;
    // A small one would be cheaper, but its node is labelled as a large one.
    let labelled = fetch(cluster, "NodeClaim", "labelled").await?;
    assert_eq!(labelled["status"]["capacity"]["cpu"], "8");
    assert_eq!(cluster.kubelet().counts().nodes_removed, 2);
    Ok(())
}

fn stamp(object: &Value) -> (&str, &str) {
    let annotation = |key: &str| object["metadata"]["annotations"][key].as_str().unwrap_or_default();
    (annotation(HASH), annotation(HASH_VERSION))
}

async fn check_metrics(cluster: &Cluster, joiner: &Controller) -> Result<()> {
    let has_figures = async || {
        let metrics = joiner.metrics().await?;
        let cents = |name, labels: &[_]| metrics.sum(name, labels).map(|dollars| (100.0 * dollars).round());
        let cost = cents("joiner_hourly_cost_dollars", &[("mode", "active")]);
        let saving = cents("joiner_hourly_savings_dollars_total", &[("reason", "empty")]);
        Ok(((cost, saving) == (Some(180.0), Some(10.0))).then_some(metrics))
    };
    let metrics = cluster.wait_for("six small and two large nodes to be priced, and one saved", has_figures).await?;
    let typed = metrics.0.lines().filter_map(|line| line.strip_prefix("# TYPE ")?.split_once(' '));
    let declared: BTreeSet<_> = joiner_controller::metrics::all().map(|it| (it.name(), it.kind())).collect();
    let served: BTreeSet<_> = typed.collect();
    assert!(served.is_subset(&declared), "{:?}", served.difference(&declared));
    // What this story gives no cause for.
    let unmoved = "_shadow_ _steered_ _holds_ _created_total _errors_total _queue_failures_ nodepools_limit _daemon_ \
        _termination_current_ _scheduler_queue_ operator_nodepool_ operator_node_status_condition_transition \
        _capacity_quota _spot_share _commitment_";
    for (name, _) in declared.difference(&served) {
        assert!(unmoved.split_whitespace().any(|part| name.contains(part)), "{name} is not served");
    }
    assert!(metrics.sum("karpenter_nodes_allocatable", &[("node_name", &node_name("steady"))]).is_some());
    let are_forgotten = async || {
        let text = joiner.metrics().await?.0;
        let is_named = |gone: &&str| text.contains(&node_name(gone)) || text.contains(&format!(r#"name="{gone}""#));
        Ok(!["draining", "empty"].iter().any(is_named))
    };
    cluster.wait_for("the removed nodes to leave the metrics", are_forgotten).await
}

/// Joiner stops while its new nodes are held.
async fn check_hand_back(cluster: &Cluster, joiner: &Controller) -> Result<()> {
    let bounds =
        json!([{"key": CPUS, "operator": "Gt", "values": ["1"]}, {"key": CPUS, "operator": "Lt", "values": ["4"]}]);
    let template = json!({"metadata": {"labels": {BOOT_AFTER: "never"}}, "spec": {"requirements": bounds}});
    let workload = |app, cpu| deployment(app, 2, cpu, on_pool("new"));
    apply_all(
        cluster,
        [pool("new", json!({"template": template})), workload("big", "1200m"), workload("little", "600m")],
    )
    .await?;
    let are_held = async || Ok(joiner.metrics().await?.sum("joiner_held_nodes", &[]) >= Some(2.0));
    cluster.wait_for("the new nodes to be held", are_held).await?;

    assert!(joiner.terminate().await?.success());
    assert_eq!(fetch(cluster, "Lease", LEASE).await?["spec"]["holderIdentity"], "");
    let is_ours = |key: &str| key.starts_with("joiner.sh/");
    let are_clean = async || Ok(!cluster.nodes().iter().flat_map(|it| taints(it)).any(|taint| is_ours(&taint.key)));
    cluster.wait_for("no node to have a taint that Karpenter would never lift", are_clean).await?;
    assert!(!cluster.nodes().iter().flat_map(|node| node.finalizers()).any(|finalizer| is_ours(finalizer)));
    let pool = fetch(cluster, "NodePool", "new").await?;
    let claims = cluster.list("NodeClaim").await?;
    let ours: Vec<_> = claims.iter().filter(|claim| claim["metadata"]["labels"][POOL] == "new").collect();
    assert!(ours.len() >= 2);
    for claim in ours {
        let requirements = claim["spec"]["requirements"].as_array().into_iter().flatten();
        assert_eq!(json!(requirements.filter(|it| it["key"] == CPUS).collect::<Vec<_>>()), bounds);
        assert_eq!((stamp(claim), &*condition(claim, "Drifted")), (stamp(&pool), ""));
    }
    Ok(())
}
