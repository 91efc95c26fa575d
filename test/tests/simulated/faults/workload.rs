//! A small cluster that is never left in peace.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use joiner_model::keys;
use joiner_sim::{Fields, Store};
use joiner_state::Kind;
use joiner_test::fixtures::*;
use serde_json::{Value, json};
use tokio::time::sleep;

use super::monitor::Monitor;
use crate::harness::Cluster;

/// The pool of the Deployments, and how many of its nodes may be disrupted at once.
pub(super) const MAIN: &str = "main";
pub(super) const BUDGET: usize = 2;
/// A pool, and its label. A ticket is a pod that only a node of its own can run, so a second such node is a double.
pub(super) const TICKET: &str = "ticket";
/// Name, CPU and the most replicas. They are of several sizes, so that their nodes are held.
const APPS: [(&str, &str, u32); 3] = [("big", "1200m", 5), ("little", "500m", 6), ("guarded", "300m", 5)];

pub(super) fn pools() -> [Value; 3] {
    let tickets = json!({
        "template": {"spec": {
            "requirements": [{"key": TICKET, "operator": "Exists"}],
            "taints": [{"key": TICKET, "effect": "NoSchedule"}],
        }},
        "disruption": {"consolidationPolicy": "WhenEmpty", "consolidateAfter": "0s", "budgets": [{"nodes": "100%"}]},
    });
    let main = json!({"disruption": {"consolidateAfter": "0s", "budgets": [{"nodes": BUDGET.to_string()}]}});
    [class("default"), pool(MAIN, main), pool(TICKET, tickets)]
}

pub(super) fn install(cluster: &Cluster) -> Result<()> {
    let spec = json!({"maxUnavailable": 1, "selector": {"matchLabels": {"app": "guarded"}}});
    let pdb = json!({"apiVersion": "policy/v1", "kind": "PodDisruptionBudget", "metadata": {"name": "guarded"}, "spec": spec});
    // Something for the others to preempt.
    let lowly = deployment("lowly", 1, "500m", json!({}));
    cluster.apply(pools().into_iter().chain([priority_class("high", 1000), pdb, daemon_set("agent", "50m"), lowly]))?;
    cluster.apply(APPS.map(|(app, cpu, _)| deployment(app, 4, cpu, json!({"priorityClassName": "high"}))))
}

/// The most CPUs that the main pool may have under its quota. It needs 12 to 16 at rest.
pub(super) const QUOTA: i64 = 20;

pub(super) fn install_controls(cluster: &Cluster) -> Result<()> {
    let annotations =
        json!({keys::CANARY_NODES: "1", keys::CANARY_SOAK: "5s", keys::MAX_SPOT: "70%", keys::TIME_ZONE: "Asia/Tokyo"});
    cluster.patch(Kind::NodePool, MAIN, json!({"metadata": {"annotations": annotations}}))?;
    cluster.apply([quota(MAIN, json!({POOL: MAIN}), json!({"cpu": QUOTA}))])
}

/// What is left of the quota, if there is one.
pub(super) fn left_of_quota(store: &Store) -> Option<i64> {
    let nodes = store.all(Kind::Node).filter(|node| node.labels()[POOL] == MAIN);
    let cpus = nodes.map(|node| if node.labels()[INSTANCE_TYPE] == "small" { 2 } else { 8 });
    store.all(Kind::CapacityQuota).next().map(|_| QUOTA - cpus.sum::<i64>())
}

pub(super) fn ticket(name: &str) -> Value {
    let spec = json!({"nodeSelector": {TICKET: name}, "tolerations": [{"key": TICKET, "operator": "Exists"}]});
    merged(pod_template(TICKET, "100m", spec), json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name}}))
}

pub(super) fn set_budget(cluster: &Cluster, nodes: usize) -> Result<()> {
    let window = json!({"nodes": "100%", "schedule": "0 0 * * *", "duration": "8h"});
    cluster.patch(
        Kind::NodePool,
        MAIN,
        json!({"spec": {"disruption": {"budgets": [{"nodes": nodes.to_string()}, window]}}}),
    )
}

/// With no finalizer yet, a simulated instance would vanish, which takes 5 minutes to be believed.
pub(super) fn main_nodes(cluster: &Cluster) -> Vec<Arc<Value>> {
    let mut nodes = cluster.list(Kind::Node);
    nodes.retain(|node| node.labels()[POOL] == MAIN && !node.finalizers().is_empty());
    nodes
}

pub(super) struct Churn {
    random: fastrand::Rng,
    changes: u32,
    tickets: VecDeque<String>,
}

impl Churn {
    pub(super) fn new(random: fastrand::Rng) -> Self {
        Self { random, changes: 0, tickets: VecDeque::new() }
    }

    /// Returns only if a change is refused.
    pub(super) async fn run(&mut self, cluster: &Cluster<'_>, monitor: &Monitor) -> Result<()> {
        loop {
            sleep(Duration::from_millis(self.random.u64(500..8000))).await;
            self.changes += 1;
            match self.random.u32(0..100) {
                // Every node of the pool drifts.
                0..7 => {
                    let template = json!({"metadata": {"labels": {"release": self.changes.to_string()}}});
                    cluster.patch(Kind::NodePool, MAIN, json!({"spec": {"template": template}}))?;
                }
                7..12 => {
                    if let Some(node) = self.random.choice(main_nodes(cluster)) {
                        monitor.excuse(node.name());
                        cluster.delete(Kind::Node, node.name())?;
                    }
                }
                12..17 => self.recommend_rebalance(cluster)?,
                17..45 => self.turn_tickets_over(cluster)?,
                _ => {
                    let (app, _, most) = APPS[self.random.usize(..APPS.len())];
                    cluster.patch(Kind::Deployment, app, json!({"spec": {"replicas": self.random.u32(1..=most)}}))?;
                }
            }
        }
    }

    /// As the provider marks a spot node's claim. Only the runs with controls have spot.
    fn recommend_rebalance(&mut self, cluster: &Cluster) -> Result<()> {
        let mut claims = cluster.list(Kind::NodeClaim);
        claims.retain(|claim| claim.labels()[POOL] == MAIN && claim.labels()[CAPACITY_TYPE] == "spot");
        let Some(claim) = self.random.choice(claims) else { return Ok(()) };
        let annotations = json!({keys::REBALANCE: format!("{:.0}", cluster.world().store.now())});
        cluster.patch(Kind::NodeClaim, claim.name(), json!({"metadata": {"annotations": annotations}}))
    }

    /// A ticket is retired only once it has run, so that none escapes the checks.
    fn turn_tickets_over(&mut self, cluster: &Cluster) -> Result<()> {
        let runs = |name: &mut String| cluster.list(Kind::Pod).iter().any(|pod| pod.name() == name && pod.is_ready());
        if let Some(oldest) = self.tickets.pop_front_if(runs) {
            cluster.delete(Kind::Pod, &oldest)?;
        }
        if self.tickets.len() < 3 {
            let name = format!("ticket-{}", self.changes);
            cluster.apply([ticket(&name)])?;
            self.tickets.push_back(name);
        }
        Ok(())
    }
}
