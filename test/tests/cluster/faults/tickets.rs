//! A ticket is a pod that only a node of its own can run, so a second such node was bought twice.

use anyhow::Result;
use joiner_test::Cluster;
use joiner_test::fixtures::*;
use serde_json::json;

/// A pool, and its label.
pub(crate) const TICKET: &str = "ticket";

pub(crate) async fn install_pool(cluster: &Cluster) -> Result<()> {
    let tickets = json!({
        "template": {"spec": {
            "requirements": [{"key": TICKET, "operator": "Exists"}],
            "taints": [{"key": TICKET, "effect": "NoSchedule"}],
        }},
        "disruption": {"consolidationPolicy": "WhenEmpty", "consolidateAfter": "0s", "budgets": [{"nodes": "100%"}]},
    });
    apply_all(cluster, [class("default"), pool(TICKET, tickets)]).await
}

pub(crate) async fn create_ticket(cluster: &Cluster, name: &str) -> Result<()> {
    let spec = json!({"nodeSelector": {TICKET: name}, "tolerations": [{"key": TICKET, "operator": "Exists"}]});
    let pod = json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name}});
    cluster.create(&merged(pod_template(TICKET, "100m", spec), pod)).await.map(drop)
}
