//! What must be true once the faults have stopped.

use joiner_sim::Fields;
use joiner_state::Kind;
use serde_json::Value;

use super::workload::TICKET;
use crate::harness::{Cluster, is_daemon};

/// All that keeps the cluster from being at rest.
pub(super) fn loose_ends(cluster: &Cluster) -> Vec<String> {
    let [pods, nodes, claims] = [Kind::Pod, Kind::Node, Kind::NodeClaim].map(|kind| cluster.list(kind));
    let is_pair = |claim: &Value, node: &Value| claim["status"]["providerID"] == node["spec"]["providerID"];
    let is_on = |pod: &Value, node: &Value| pod["spec"]["nodeName"] == node.name();
    let mut found = Vec::new();
    let mut expect = |object: &Value, holds: bool, fault: &str| {
        found.extend((!holds).then(|| format!("{} {fault}", object.name())));
    };
    for object in nodes.iter().chain(&claims) {
        expect(object, !object.is_deleting(), "is stuck on its finalizer");
    }
    for node in &nodes {
        expect(node, claims.iter().any(|claim| is_pair(claim, node)), "is leaked: it has no claim");
        let is_tickets = node.labels()[TICKET].is_string();
        expect(node, !is_tickets || pods.iter().any(|pod| is_on(pod, node)), "is leaked: its ticket is gone");
        expect(node, node["spec"]["unschedulable"] != true, "is cordoned");
        for taint in node["spec"]["taints"].items() {
            expect(node, taint["key"] == TICKET, &format!("keeps the taint {}", taint["key"]));
        }
    }
    for claim in &claims {
        expect(claim, nodes.iter().any(|node| is_pair(claim, node)), "has no node");
        expect(claim, claim.condition("Initialized")["status"] == "True", "is not initialised");
        expect(claim, claim.condition("DisruptionReason").is_null(), "is still marked for a move");
    }
    for removal in cluster.list(Kind::NodeRemoval) {
        expect(&removal, removal["spec"]["outcome"] != "Draining", "has no outcome");
    }
    let is_capped = super::workload::left_of_quota(&cluster.world().store).is_some_and(|left| left < 2);
    // The pod of a DaemonSet outlasts its node by a minute.
    for pod in pods.iter().filter(|pod| !is_daemon(pod)) {
        expect(pod, is_capped || nodes.iter().any(|node| is_on(pod, node)), "is not bound");
        expect(pod, pod.controller().is_some() || pod.labels()["app"] == TICKET, "is an orphan");
    }
    for app in cluster.list(Kind::Deployment) {
        let running = pods.iter().filter(|pod| pod.labels()["app"] == app.name()).count();
        expect(&app, app["spec"]["replicas"] == running, "has the wrong number of pods");
    }
    found
}
