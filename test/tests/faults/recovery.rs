//! What must be true once the faults have stopped.

use anyhow::Result;
use joiner_test::Cluster;
use joiner_test::fixtures::{condition, name};
use serde_json::Value;

use crate::workload::TICKET;

/// All that keeps the cluster from being at rest, as the API server has it now.
pub(crate) async fn loose_ends(cluster: &Cluster) -> Result<Vec<String>> {
    let (pods, nodes, claims) =
        (cluster.list("Pod").await?, cluster.list("Node").await?, cluster.list("NodeClaim").await?);
    let is_pair = |claim: &Value, node: &Value| claim["status"]["providerID"] == node["spec"]["providerID"];
    let is_on = |pod: &Value, node: &Value| pod["spec"]["nodeName"] == name(node);
    let mut found = Vec::new();
    let mut expect = |object: &Value, holds: bool, fault: &str| {
        found.extend((!holds).then(|| format!("{} {fault}", name(object))));
    };
    for object in nodes.iter().chain(&claims) {
        expect(object, object["metadata"]["deletionTimestamp"].is_null(), "is stuck on its finalizer");
    }
    for node in &nodes {
        expect(node, claims.iter().any(|claim| is_pair(claim, node)), "is leaked: it has no claim");
        let is_tickets = node["metadata"]["labels"][TICKET].is_string();
        expect(node, !is_tickets || pods.iter().any(|pod| is_on(pod, node)), "is leaked: its ticket is gone");
        expect(node, node["spec"]["unschedulable"] != true, "is cordoned");
        for taint in node["spec"]["taints"].as_array().into_iter().flatten() {
            expect(node, taint["key"] == TICKET, &format!("keeps the taint {}", taint["key"]));
        }
    }
    for claim in &claims {
        expect(claim, nodes.iter().any(|node| is_pair(claim, node)), "has no node");
        expect(claim, condition(claim, "Initialized").starts_with("True"), "is not initialised");
        expect(claim, condition(claim, "DisruptionReason").is_empty(), "is still marked for a move");
    }
    // The pod of a DaemonSet outlasts its node by a minute.
    for pod in pods.iter().filter(|pod| pod["metadata"]["ownerReferences"][0]["kind"] != "DaemonSet") {
        expect(pod, nodes.iter().any(|node| is_on(pod, node)), "is not bound");
    }
    // After an outage, pods may be yet to be made.
    for app in cluster.list("Deployment").await? {
        let running = pods.iter().filter(|pod| pod["metadata"]["labels"]["app"] == name(&app)).count();
        expect(&app, app["spec"]["replicas"] == running, "has the wrong number of pods");
    }
    Ok(found)
}
