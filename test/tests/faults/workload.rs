//! A small cluster that is never left in peace.

use std::collections::VecDeque;
use std::time::Duration;

use anyhow::Result;
use joiner_test::fixtures::*;
use joiner_test::kubelet::READY_AFTER;
use joiner_test::{Cluster, is_running};
use kube::ResourceExt;
use serde_json::json;
use tokio::time::{sleep, timeout};

use crate::monitor::Monitor;

/// The pool of the Deployments, and how many of its nodes may be disrupted at once.
pub(crate) const MAIN: &str = "main";
pub(crate) const BUDGET: usize = 2;
/// A pool, and its label. A ticket is a pod that only a node of its own can run, so a second such node is a double.
pub(crate) const TICKET: &str = "ticket";
/// Name, CPU and the most replicas. They are of several sizes, so that their nodes are held.
const APPS: [(&str, &str, u32); 3] = [("big", "1200m", 5), ("little", "500m", 6), ("guarded", "300m", 5)];
const LONGEST_CHANGE: Duration = Duration::from_secs(2);

pub(crate) async fn install_pools(cluster: &Cluster) -> Result<()> {
    let tickets = json!({
        "template": {"spec": {
            "requirements": [{"key": TICKET, "operator": "Exists"}],
            "taints": [{"key": TICKET, "effect": "NoSchedule"}],
        }},
        "disruption": {"consolidationPolicy": "WhenEmpty", "consolidateAfter": "0s", "budgets": [{"nodes": "100%"}]},
    });
    let main = json!({"disruption": {"consolidateAfter": "0s", "budgets": [{"nodes": BUDGET.to_string()}]}});
    apply_all(cluster, [class("default"), pool(MAIN, main), pool(TICKET, tickets)]).await
}

pub(crate) async fn install_apps(cluster: &Cluster) -> Result<()> {
    let spec = json!({"maxUnavailable": 1, "selector": {"matchLabels": {"app": "guarded"}}});
    let pdb = json!({"apiVersion": "policy/v1", "kind": "PodDisruptionBudget", "metadata": {"name": "guarded"}, "spec": spec});
    let slow = json!({"spec": {"template": {"metadata": {"annotations": {READY_AFTER: "1"}}}}});
    let high = json!({"priorityClassName": "high"});
    let apps = APPS.map(|(app, cpu, _)| merged(deployment(app, 4, cpu, high.clone()), slow.clone()));
    // Something for the others to preempt.
    let lowly = deployment("lowly", 1, "500m", json!({}));
    apply_all(cluster, [priority_class("high", 1000), pdb, daemon_set("agent", "50m"), lowly].into_iter().chain(apps))
        .await
}

pub(crate) async fn create_ticket(cluster: &Cluster, name: &str) -> Result<()> {
    let spec = json!({"nodeSelector": {TICKET: name}, "tolerations": [{"key": TICKET, "operator": "Exists"}]});
    let pod = json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name}});
    cluster.create(&merged(pod_template(TICKET, "100m", spec), pod)).await.map(drop)
}

/// Makes every node of the main pool drift.
pub(crate) async fn release(cluster: &Cluster, number: u32) -> Result<()> {
    let template = json!({"metadata": {"labels": {"release": number.to_string()}}});
    cluster.patch("NodePool", MAIN, json!({"spec": {"template": template}})).await.map(drop)
}

pub(crate) async fn set_budget(cluster: &Cluster, nodes: usize) -> Result<()> {
    let disruption = json!({"budgets": [{"nodes": nodes.to_string()}]});
    cluster.patch("NodePool", MAIN, json!({"spec": {"disruption": disruption}})).await.map(drop)
}

pub(crate) struct Churn {
    random: fastrand::Rng,
    changes: u32,
    tickets: VecDeque<String>,
}

impl Churn {
    pub(crate) fn new(random: fastrand::Rng) -> Self {
        Self { random, changes: 0, tickets: VecDeque::new() }
    }

    /// Never returns. A change that the API server does not take is left out.
    pub(crate) async fn run(&mut self, cluster: &Cluster, monitor: &Monitor) {
        loop {
            sleep(Duration::from_millis(self.random.u64(500..2500))).await;
            drop(timeout(LONGEST_CHANGE, self.change(cluster, monitor)).await);
        }
    }

    async fn change(&mut self, cluster: &Cluster, monitor: &Monitor) -> Result<()> {
        self.changes += 1;
        let (kind, choice) = (self.random.u32(0..100), self.random.usize(..1000));
        match kind {
            0..7 => release(cluster, self.changes).await,
            7..12 => {
                // With no finalizer yet, a simulated instance would vanish, which takes 5 minutes to be believed.
                let mut nodes = cluster.nodes();
                nodes.retain(|node| label(node, POOL) == MAIN && !node.finalizers().is_empty());
                let Some(node) = nodes.get(choice % nodes.len().max(1)) else { return Ok(()) };
                monitor.excuse(&node.name_any());
                cluster.delete("Node", &node.name_any()).await
            }
            12..40 => self.turn_tickets_over(cluster).await,
            _ => {
                let (app, _, most) = APPS[choice % APPS.len()];
                let scale = json!({"spec": {"replicas": self.random.u32(1..=most)}});
                cluster.patch("Deployment", app, scale).await.map(drop)
            }
        }
    }

    /// A ticket is retired only once it has run, so that none escapes the checks.
    async fn turn_tickets_over(&mut self, cluster: &Cluster) -> Result<()> {
        let runs = |name: &&String| cluster.pods().iter().any(|pod| pod.name_any() == **name && is_running(pod));
        if let Some(oldest) = self.tickets.front().filter(runs).cloned() {
            self.tickets.pop_front();
            cluster.delete("Pod", &oldest).await?;
        }
        if self.tickets.len() < 3 {
            let name = format!("ticket-{}", self.changes);
            create_ticket(cluster, &name).await?;
            self.tickets.push_back(name);
        }
        Ok(())
    }
}
