//! Moves that lower the bill.

use anyhow::Result;
use joiner_test::cases::*;
use joiner_test::fixtures::*;
use joiner_test::taints;
use serde_json::json;

#[tokio::test]
async fn many_nodes_are_replaced_by_many_and_each_pod_moves_once() -> Result<()> {
    let (cluster, controller) = start().await?;
    apply_pairs(&cluster, 6).await?;
    let only_large = template_spec(json!({"requirements": [is_in(INSTANCE_TYPE, "large")]}));
    cluster.apply_object(&pool("default", only_large)).await?;
    wait_until_running(&cluster, "big", 6).await?;
    wait_until_running(&cluster, "little", 6).await?;
    assert_eq!(cluster.nodes().len(), 2);

    edit_pool(&cluster, "default", template_spec(json!({"requirements": []}))).await?;
    consolidate(&cluster, "default", "100%").await?;
    let is_done = async || {
        let is_clean = cluster.nodes().iter().all(|it| label(it, INSTANCE_TYPE) == "small" && taints(it).is_empty());
        Ok(is_clean && apps_by_node(&cluster).concat().len() == 12)
    };
    cluster.wait_for("only small nodes to be left", is_done).await?;
    let counts = cluster.kubelet().counts();
    assert_eq!((cluster.nodes().len(), counts.nodes_launched, counts.evictions), (6, 8, 12));
    assert!(count(&controller, "voluntary_disruption_decisions_total", &[("reason", "underutilized")]).await? >= 1.0);
    Ok(())
}
