//! Replacing nodes that no longer match their pool.

use std::time::Duration;

use anyhow::Result;
use joiner_test::cases::*;
use joiner_test::fixtures::*;
use serde_json::json;

#[tokio::test]
async fn a_drifted_node_is_drained_only_once_its_replacement_is_up() -> Result<()> {
    let (cluster, controller) = start().await?;
    let in_zone = |zone| template_spec(json!({"requirements": [is_in(ZONE, zone)]}));
    apply_case(&cluster, "hash", json!({}), json!({})).await?;
    apply_case(&cluster, "zone", in_zone("a"), json!({})).await?;
    let (hash, zone) = (Case::find(&cluster, "hash").await?, Case::find(&cluster, "zone").await?);

    cluster.kubelet().set_boot_time(Duration::MAX);
    relabel(&cluster, "hash").await?;
    edit_pool(&cluster, "zone", in_zone("b")).await?;
    for (case, reason) in [(&hash, "True/NodePoolDrifted"), (&zone, "True/RequirementsDrifted")] {
        case.wait_for(&cluster, "Drifted", reason).await?;
        case.wait_for(&cluster, "DisruptionReason", "True/Drifted").await?;
        case.wait_for_replacement(&cluster).await?;
    }
    let both_wait = async || Ok([&hash, &zone].iter().all(|it| it.is_tainted(&cluster) && it.keeps_its_pod(&cluster)));
    cluster.holds_for(A_WHILE, "the old nodes are tainted and undrained", both_wait).await?;
    wait_for_event(&cluster, "NodeClaim", "DisruptionWaitingReadiness", "").await?;

    cluster.kubelet().set_boot_time(Duration::ZERO);
    let (hash, zone) = (hash.wait_until_replaced(&cluster).await?, zone.wait_until_replaced(&cluster).await?);
    assert_eq!(label(&hash.node(&cluster).unwrap(), "release"), "next");
    assert_eq!(label(&zone.node(&cluster).unwrap(), ZONE), "b");
    let counts = cluster.kubelet().counts();
    assert_eq!((counts.nodes_launched, counts.evictions), (4, 2));
    let labels = [("reason", "drifted"), ("decision", "replace")];
    assert_eq!(count(&controller, "voluntary_disruption_decisions_total", &labels).await?, 2.0);
    assert_eq!(count(&controller, "nodeclaims_created_total", &labels[..1]).await?, 2.0);
    let terminations = async || count(&controller, "nodeclaims_instance_termination_duration_seconds_count", &[]).await;
    cluster.wait_for("both terminations to be timed", async || Ok(terminations().await? == 2.0)).await?;
    assert_eq!(count(&controller, "nodeclaims_disrupted_total", &labels[..1]).await?, 2.0);

    edit_pool(&cluster, "zone", json!({"disruption": {"budgets": [{"nodes": "0"}]}})).await?;
    let allowed = async || {
        anyhow::Ok(controller.metrics().await?.sum("karpenter_nodepools_allowed_disruptions", &[("nodepool", "zone")]))
    };
    cluster.wait_for("the closed budget to show", async || Ok(allowed().await? == Some(0.0))).await
}
