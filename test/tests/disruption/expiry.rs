//! Nodes that reach their `expireAfter`.

use anyhow::Result;
use joiner_test::cases::*;
use joiner_test::fixtures::*;
use joiner_test::is_running;
use serde_json::json;

#[tokio::test]
async fn nodes_of_one_age_are_replaced_first_and_one_at_a_time_under_a_closed_budget() -> Result<()> {
    let (cluster, controller) = start().await?;
    let closed = json!({"disruption": {"budgets": [{"nodes": "0"}]}});
    let short_lived = merged(closed, template_spec(json!({"expireAfter": "20s"})));
    apply_all(&cluster, [deployment("web", 3, "1500m", json!({})), pool("web", short_lived)]).await?;
    cluster.wait_for("three claims", async || Ok(claims_of(&cluster, "web").await?.len() == 3)).await?;
    // A claim keeps the lifetime that it was born with.
    edit_pool(&cluster, "web", template_spec(json!({"expireAfter": "Never"}))).await?;
    wait_until_running(&cluster, "web", 3).await?;

    let (mut fewest_running, mut most_going) = (3, 0);
    let all_have_gone = async || {
        fewest_running = fewest_running.min(pods_of(&cluster, "web").iter().filter(|pod| is_running(pod)).count());
        most_going = most_going.max(cluster.nodes().iter().filter(|node| has_taint(node, DISRUPTED)).count());
        Ok(cluster.kubelet().counts().nodes_removed == 3)
    };
    cluster.wait_for("all three nodes to go", all_have_gone).await?;
    assert!(fewest_running >= 2 && most_going == 1, "{fewest_running} ran, and {most_going} went at once");
    let expired = [("reason", "expired")];
    assert_eq!(count(&controller, "nodeclaims_created_total", &expired).await?, 3.0);
    assert_eq!(count(&controller, "nodeclaims_disrupted_total", &expired).await?, 3.0);
    Ok(())
}
