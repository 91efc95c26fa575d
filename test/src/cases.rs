//! Clusters with one node for each case, and ways to follow those nodes.

use std::sync::Arc;
use std::time::Duration;

use crate::{Cluster, Controller, is_running};
use anyhow::{Context, Result};
use k8s_openapi::api::core::v1::{Node, Pod};
use kube::ResourceExt;
use serde_json::{Value, json};

use crate::fixtures::*;

pub const DISRUPTED: &str = "karpenter.sh/disrupted";
pub const DO_NOT_DISRUPT: &str = "karpenter.sh/do-not-disrupt";
/// For showing that something does not happen, once its neighbours have.
pub const A_WHILE: Duration = Duration::from_secs(3);

pub async fn start() -> Result<(Cluster, Controller)> {
    let cluster = Cluster::start().await?;
    let controller = controller(&cluster)?.env("FEATURE_GATES", "NodeRepair=true").start().await?;
    cluster.apply_object(&class("default")).await?;
    Ok((cluster, controller))
}

/// A node, and the pool and Deployment that are both called `app`.
pub struct Case {
    pub app: &'static str,
    pub node: String,
    pub claim: String,
}

pub fn on_pool(pool: &str) -> Value {
    json!({"nodeSelector": {POOL: pool}})
}

/// A pool, and one pod that runs only there. Each value is laid over its spec or template.
pub async fn apply_case(cluster: &Cluster, app: &str, pool_spec: Value, template: Value) -> Result<()> {
    let deployment = merged(deployment(app, 1, "100m", on_pool(app)), json!({"spec": {"template": template}}));
    apply_all(cluster, [pool(app, pool_spec), deployment]).await
}

pub fn annotated(key: &str, value: &str) -> Value {
    json!({"metadata": {"annotations": {key: value}}})
}

pub fn template_spec(spec: Value) -> Value {
    json!({"template": {"spec": spec}})
}

pub fn pdb(name: &str, app: &str, max_unavailable: u32) -> Value {
    let spec = json!({"maxUnavailable": max_unavailable, "selector": {"matchLabels": {"app": app}}});
    json!({"apiVersion": "policy/v1", "kind": "PodDisruptionBudget", "metadata": {"name": name}, "spec": spec})
}

pub async fn edit_pool(cluster: &Cluster, pool: &str, spec: Value) -> Result<()> {
    cluster.patch("NodePool", pool, json!({"spec": spec})).await.map(drop)
}

/// Changes the pool's hash.
pub async fn relabel(cluster: &Cluster, pool: &str) -> Result<()> {
    edit_pool(cluster, pool, json!({"template": {"metadata": {"labels": {"release": "next"}}}})).await
}

pub async fn consolidate(cluster: &Cluster, pool: &str, budget: &str) -> Result<()> {
    edit_pool(cluster, pool, json!({"disruption": {"consolidateAfter": "0s", "budgets": [{"nodes": budget}]}})).await
}

pub async fn claims_of(cluster: &Cluster, pool: &str) -> Result<Vec<Value>> {
    Ok(cluster.list("NodeClaim").await?.into_iter().filter(|it| it["metadata"]["labels"][POOL] == pool).collect())
}

impl Case {
    /// Waits until the app's pod runs on an initialised node.
    pub async fn find(cluster: &Cluster, app: &'static str) -> Result<Self> {
        let node = wait_until_running(cluster, app, 1).await?.remove(0);
        let claim = node.owner_references().first().context("the node has no claim")?.name.clone();
        wait_for_condition(cluster, "NodeClaim", &claim, "Initialized", "True/Initialized").await?;
        Ok(Self { app, node: node.name_any(), claim })
    }

    pub fn node(&self, cluster: &Cluster) -> Option<Arc<Node>> {
        cluster.nodes().into_iter().find(|node| node.name_any() == self.node)
    }

    fn runs_here(&self, pod: &Pod) -> bool {
        is_running(pod) && crate::node_of(pod) == Some(&self.node)
    }

    pub fn keeps_its_pod(&self, cluster: &Cluster) -> bool {
        self.node(cluster).is_some() && pods_of(cluster, self.app).iter().any(|pod| self.runs_here(pod))
    }

    pub fn is_tainted(&self, cluster: &Cluster) -> bool {
        self.node(cluster).is_some_and(|node| has_taint(&node, DISRUPTED))
    }

    pub async fn wait_for(&self, cluster: &Cluster, type_: &str, wanted: &str) -> Result<Value> {
        wait_for_condition(cluster, "NodeClaim", &self.claim, type_, wanted).await
    }

    /// Waits until nothing on the node or its claim shows a move, and neither is being deleted.
    pub async fn wait_until_unmarked(&self, cluster: &Cluster) -> Result<()> {
        let is_unmarked = async || {
            let claim = fetch(cluster, "NodeClaim", &self.claim).await?;
            let is_kept = claim["metadata"]["deletionTimestamp"].is_null() && self.node(cluster).is_some();
            Ok(is_kept && condition(&claim, "DisruptionReason").is_empty() && !self.is_tainted(cluster))
        };
        cluster.wait_for(&format!("the node of {} to lose its marks", self.app), is_unmarked).await
    }

    pub async fn wait_until_gone(&self, cluster: &Cluster) -> Result<()> {
        let is_gone =
            async || Ok(self.node(cluster).is_none() && cluster.get("NodeClaim", &self.claim).await?.is_none());
        cluster.wait_for(&format!("the node and claim of {} to go", self.app), is_gone).await
    }

    /// Waits until the node has gone and the pod runs on another.
    pub async fn wait_until_replaced(&self, cluster: &Cluster) -> Result<Self> {
        self.wait_until_gone(cluster).await?;
        Self::find(cluster, self.app).await
    }

    /// Waits for a claim of the same pool that is not this one.
    pub async fn wait_for_replacement(&self, cluster: &Cluster) -> Result<String> {
        let other = async || {
            let claims = claims_of(cluster, self.app).await?;
            Ok(claims.iter().map(name).find(|name| *name != self.claim).map(String::from))
        };
        cluster.wait_for(&format!("a replacement for {}", self.app), other).await
    }
}

pub async fn count(controller: &Controller, metric: &str, labels: &[(&str, &str)]) -> Result<f64> {
    Ok(controller.metrics().await?.sum(&format!("karpenter_{metric}"), labels).unwrap_or(0.0))
}
