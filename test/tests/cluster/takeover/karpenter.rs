//! Objects as Karpenter leaves them.

use anyhow::{Context, Result};
use jiff::Timestamp;
use joiner_test::Cluster;
use joiner_test::fixtures::*;
use serde_json::{Value, json};

pub(crate) const HASH: &str = "karpenter.sh/nodepool-hash";
pub(crate) const HASH_VERSION: &str = "karpenter.sh/nodepool-hash-version";
/// What Karpenter 1.13 writes on a pool whose template has only the class `default`.
pub(crate) const POOL_HASH: &str = "12745407319442031341";
pub(crate) const LEASE: &str = "kube-system/karpenter-leader-election";
pub(crate) const DISRUPTED: &str = "karpenter.sh/disrupted";
const FINALIZER: &str = "karpenter.sh/termination";

pub(crate) fn hashed(hash: &str, version: &str) -> Value {
    json!({"metadata": {"annotations": {HASH: hash, HASH_VERSION: version}}})
}

pub(crate) fn on_pool(pool: &str) -> Value {
    json!({"nodeSelector": {POOL: pool}})
}

fn conditions(types: &[&str]) -> Vec<Value> {
    let now = format!("{:.0}", Timestamp::now());
    let condition = |type_| json!({"type": type_, "status": "True", "reason": type_, "message": "", "observedGeneration": 1, "lastTransitionTime": now});
    types.iter().map(condition).collect()
}

fn owned_by(owner: &Value) -> Value {
    let (api_version, kind, uid) = (&owner["apiVersion"], &owner["kind"], &owner["metadata"]["uid"]);
    json!([{"apiVersion": api_version, "kind": kind, "name": name(owner), "uid": uid, "blockOwnerDeletion": true}])
}

/// A pool that Karpenter has stamped and found ready. Returns it as stored.
pub(crate) async fn create_pool(cluster: &Cluster, name: &str, spec: Value) -> Result<Value> {
    cluster.create(&merged(pool(name, spec), hashed(POOL_HASH, "v3"))).await?;
    let ready = conditions(&["ValidationSucceeded", "NodeClassReady", "Ready"]);
    cluster.patch_status("NodePool", name, json!({"status": {"conditions": ready}})).await
}

/// Writes the lease as one of Karpenter's replicas, or with an empty `holder`, as one that shuts down.
pub(crate) async fn sign_lease(cluster: &Cluster, holder: &str) -> Result<()> {
    let (namespace, name) = LEASE.split_once('/').context("the lease has no namespace")?;
    let spec = json!({"holderIdentity": holder, "leaseDurationSeconds": 3600, "renewTime": format!("{:.6}", Timestamp::now())});
    let metadata = json!({"namespace": namespace, "name": name});
    let lease = json!({"apiVersion": "coordination.k8s.io/v1", "kind": "Lease", "metadata": metadata, "spec": spec});
    cluster.apply_object(&lease).await.map(drop)
}

/// How far Karpenter got with a claim.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub(crate) enum Stage {
    Created,
    /// It has its machine's labels, but the write of its status was lost.
    Labelled,
    /// Its Node waits to be registered.
    Launched,
    Initialized,
}

/// A claim, and from [`Stage::Launched`] on its Node, in zone `b`.
#[derive(Clone, Copy)]
pub(crate) struct KarpenterNode<'a> {
    pub(crate) pool: &'a Value,
    pub(crate) name: &'a str,
    pub(crate) instance_type: &'a str,
    pub(crate) stage: Stage,
}

pub(crate) fn node_name(claim: &str) -> String {
    format!("kwok-{claim}-x7k2p")
}

impl<'a> KarpenterNode<'a> {
    pub(crate) fn small(pool: &'a Value, name: &'a str) -> Self {
        Self { pool, name, instance_type: "small", stage: Stage::Initialized }
    }

    pub(crate) fn at(self, stage: Stage) -> Self {
        Self { stage, ..self }
    }

    pub(crate) async fn create(self, cluster: &Cluster) -> Result<()> {
        let mut labels = json!({POOL: name(self.pool), "karpenter.kwok.sh/kwoknodeclass": "default"});
        if self.stage >= Stage::Labelled {
            let machine = json!({
                INSTANCE_TYPE: self.instance_type, ZONE: "b", CAPACITY_TYPE: "on-demand", "kubernetes.io/arch": "amd64",
                "kubernetes.io/os": "linux", "kubernetes.io/hostname": self.name, "kwok.x-k8s.io/node": "fake",
            });
            labels = merged(labels, machine);
        }
        let types = json!({"key": INSTANCE_TYPE, "operator": "In", "values": ["large", "small"]});
        let claim = json!({
            "apiVersion": "karpenter.sh/v1", "kind": "NodeClaim",
            "metadata": {"name": self.name, "labels": labels, "ownerReferences": owned_by(self.pool)},
            "spec": {"nodeClassRef": class_ref("default"), "requirements": [types, is_in(POOL, name(self.pool))]},
        });
        let finalizers = json!({"metadata": {"finalizers": (self.stage > Stage::Created).then_some([FINALIZER])}});
        let claim = cluster.create(&merged(merged(claim, hashed(POOL_HASH, "v3")), finalizers)).await?;
        if self.stage >= Stage::Launched { self.launch(cluster, &claim).await } else { Ok(()) }
    }

    async fn launch(self, cluster: &Cluster, claim: &Value) -> Result<()> {
        let (node_name, cpus) = (node_name(self.name), if self.instance_type == "small" { 2 } else { 8 });
        let room = json!({"cpu": format!("{}m", 1000 * cpus - 100), "memory": format!("{}Gi", cpus), "pods": "110"});
        let (id, sizes) = (format!("kwok://{node_name}"), json!({"capacity": room, "allocatable": room}));
        let node = json!({
            "apiVersion": "v1", "kind": "Node", "metadata": {"name": node_name, "labels": claim["metadata"]["labels"]},
            "spec": {"providerID": id}, "status": sizes,
        });
        let (node_part, status) = if self.stage == Stage::Launched {
            let taints = json!([{"key": "karpenter.sh/unregistered", "effect": "NoExecute"}]);
            (json!({"spec": {"taints": taints}}), json!({"conditions": conditions(&["Launched"])}))
        } else {
            let labels = json!({"karpenter.sh/registered": "true", "karpenter.sh/initialized": "true"});
            let metadata = json!({"labels": labels, "finalizers": [FINALIZER], "ownerReferences": owned_by(claim)});
            let conditions = conditions(&["Launched", "Registered", "Initialized", "Ready"]);
            (json!({"metadata": metadata}), json!({"nodeName": node_name, "conditions": conditions}))
        };
        let status = merged(merged(status, sizes), json!({"providerID": id}));
        cluster.patch_status("NodeClaim", self.name, json!({"status": status})).await?;
        cluster.create(&merged(node, node_part)).await.map(drop)
    }
}

pub(crate) async fn add_condition(cluster: &Cluster, claim: &str, type_: &str, reason: &str) -> Result<()> {
    let stored = fetch(cluster, "NodeClaim", claim).await?;
    let old = stored["status"]["conditions"].as_array().into_iter().flatten().cloned();
    let new = conditions(&[type_]).into_iter().map(|condition| merged(condition, json!({"reason": reason})));
    let conditions: Vec<_> = old.chain(new).collect();
    cluster.patch_status("NodeClaim", claim, json!({"status": {"conditions": conditions}})).await.map(drop)
}

pub(crate) async fn taint(cluster: &Cluster, claim: &str, key: &str, value: Option<&str>) -> Result<()> {
    let taint: k8s_openapi::api::core::v1::Taint =
        serde_json::from_value(json!({"key": key, "value": value, "effect": "NoSchedule"}))?;
    cluster.kubelet().edit_taints(&node_name(claim), |taints| taints.push(taint.clone())).await
}

/// A move that has marked its node, and not yet deleted it.
pub(crate) async fn begin_move(cluster: &Cluster, claim: &str) -> Result<()> {
    taint(cluster, claim, DISRUPTED, None).await?;
    add_condition(cluster, claim, "DisruptionReason", "Underutilized").await
}
