//! Small clusters whose best plan is plain to see, and ways to read them.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::{Cluster, ControllerBuilder, is_daemon, is_running, node_of, taints};
use anyhow::{Context, Result};
use k8s_openapi::api::core::v1::{Node, Pod};
use kube::ResourceExt;
use serde_json::{Value, json};

pub const HELD: &str = "joiner.sh/held-for";
pub const INSTANCE_TYPE: &str = "node.kubernetes.io/instance-type";
pub const CAPACITY_TYPE: &str = "karpenter.sh/capacity-type";
pub const POOL: &str = "karpenter.sh/nodepool";
pub const ZONE: &str = "topology.kubernetes.io/zone";

pub fn offering(capacity_type: &str, zone: &str, price: f64) -> Value {
    let requirements = [is_in(CAPACITY_TYPE, capacity_type), is_in(ZONE, zone)];
    json!({"Price": price, "Available": true, "Requirements": requirements})
}

pub fn is_in(key: &str, value: &str) -> Value {
    json!({"key": key, "operator": "In", "values": [value]})
}

/// It has 100m less for pods, and 2Gi for each CPU.
pub fn instance_type(name: &str, cpus: u32, price: f64) -> Value {
    json!({
        "name": name,
        "architecture": "amd64",
        "operatingSystems": ["linux"],
        "resources": {"cpu": cpus.to_string(), "memory": format!("{}Gi", 2 * cpus)},
        "offerings": [offering("on-demand", "a", price), offering("on-demand", "b", price)],
    })
}

/// `small` has 1900m for pods at $0.10, and `large` 7900m at $0.60. Both are sold in zones `a` and `b`.
pub fn instance_types() -> Value {
    json!([instance_type("small", 2, 0.1), instance_type("large", 8, 0.6)])
}

/// The same sizes, at $0.05 a CPU on demand and $0.02 as spot.
pub fn instance_types_with_spot() -> Value {
    let sold = |name, cpus: u32| {
        let prices = [("on-demand", 0.05), ("spot", 0.02)].map(|(kind, price)| (kind, price * f64::from(cpus)));
        let offerings = prices.map(|(kind, price)| ["a", "b"].map(|zone| offering(kind, zone, price))).concat();
        merged(instance_type(name, cpus, 0.0), json!({"offerings": offerings}))
    };
    json!([sold("small", 2), sold("large", 8)])
}

pub fn quota(name: &str, selector: Value, resources: Value) -> Value {
    let spec = json!({"selector": {"matchLabels": selector}, "limits": {"resources": resources}});
    json!({"apiVersion": "autoscaling.x-k8s.io/v1beta1", "kind": "CapacityQuota", "metadata": {"name": name}, "spec": spec})
}

pub fn controller(cluster: &Cluster) -> Result<ControllerBuilder> {
    controller_selling(cluster, &instance_types())
}

pub fn controller_selling(cluster: &Cluster, types: &Value) -> Result<ControllerBuilder> {
    let path = cluster.folder().join("instance-types.json");
    std::fs::write(&path, types.to_string())?;
    Ok(cluster.controller().env("INSTANCE_TYPES_FILE_PATH", path).env("LOG_LEVEL", "debug"))
}

/// Lays `patch` over `base`, map by map.
pub fn merged(mut base: Value, patch: Value) -> Value {
    let (Some(fields), Value::Object(changes)) = (base.as_object_mut(), &patch) else { return patch };
    for (key, change) in changes {
        let old = fields.remove(key).unwrap_or_default();
        fields.insert(key.clone(), merged(old, change.clone()));
    }
    base
}

pub fn class(name: &str) -> Value {
    json!({"apiVersion": "karpenter.kwok.sh/v1alpha1", "kind": "KWOKNodeClass", "metadata": {"name": name}, "spec": {}})
}

pub fn class_ref(name: &str) -> Value {
    json!({"group": "karpenter.kwok.sh", "kind": "KWOKNodeClass", "name": name})
}

/// A pool of class `default` that never consolidates, with `spec` laid over it.
pub fn pool(name: &str, spec: Value) -> Value {
    let base = json!({
        "template": {"spec": {"nodeClassRef": class_ref("default"), "requirements": []}},
        "disruption": {"consolidateAfter": "Never"},
    });
    json!({"apiVersion": "karpenter.sh/v1", "kind": "NodePool", "metadata": {"name": name}, "spec": merged(base, spec)})
}

/// The class and the pool that are both called `default`.
pub async fn apply_default_pool(cluster: &Cluster) -> Result<()> {
    apply_all(cluster, [class("default"), pool("default", json!({}))]).await
}

pub async fn apply_all(cluster: &Cluster, objects: impl IntoIterator<Item = Value>) -> Result<()> {
    for object in objects {
        cluster.apply_object(&object).await?;
    }
    Ok(())
}

pub fn pod_template(app: &str, cpu: &str, spec: Value) -> Value {
    let containers = json!([{"name": "main", "image": "pause", "resources": {"requests": {"cpu": cpu}}}]);
    json!({"metadata": {"labels": {"app": app}}, "spec": merged(json!({"containers": containers}), spec)})
}

fn workload(kind: &str, app: &str, cpu: &str, pod_spec: Value) -> Value {
    let spec = json!({"selector": {"matchLabels": {"app": app}}, "template": pod_template(app, cpu, pod_spec)});
    json!({"apiVersion": "apps/v1", "kind": kind, "metadata": {"name": app}, "spec": spec})
}

pub fn deployment(app: &str, replicas: u32, cpu: &str, pod_spec: Value) -> Value {
    merged(workload("Deployment", app, cpu, pod_spec), json!({"spec": {"replicas": replicas}}))
}

pub fn daemon_set(app: &str, cpu: &str) -> Value {
    workload("DaemonSet", app, cpu, json!({}))
}

/// Pods that fit on `pairs` small nodes only if each takes one `big` and one `little`. Returns once all are pending.
pub async fn apply_pairs(cluster: &Cluster, pairs: u32) -> Result<()> {
    apply_all(cluster, [deployment("big", pairs, "1200m", json!({})), deployment("little", pairs, "600m", json!({}))])
        .await?;
    let is_judged = |pod: &&Arc<Pod>| pod.status.as_ref().is_some_and(|status| status.conditions.is_some());
    let all_judged = async || Ok(cluster.pods().iter().filter(is_judged).count() == 2 * pairs as usize);
    cluster.wait_for("kube-scheduler to turn every pod down", all_judged).await
}

pub fn pods_of(cluster: &Cluster, app: &str) -> Vec<Arc<Pod>> {
    cluster.pods().into_iter().filter(|pod| pod.labels().get("app").is_some_and(|own| own == app)).collect()
}

/// Waits until exactly `count` pods of `app` run, and returns their nodes.
pub async fn wait_until_running(cluster: &Cluster, app: &str, count: usize) -> Result<Vec<Arc<Node>>> {
    let nodes = async || {
        let (pods, nodes) = (pods_of(cluster, app), cluster.nodes());
        let node = |pod: &Arc<Pod>| nodes.iter().find(|node| node.metadata.name.as_deref() == node_of(pod)).cloned();
        let found: Vec<_> = pods.iter().filter(|pod| is_running(pod)).filter_map(node).collect();
        Ok((found.len() == count).then_some(found))
    };
    cluster.wait_for(&format!("{count} pods of {app} to run"), nodes).await
}

/// The apps on each node that has any, daemons aside.
pub fn apps_by_node(cluster: &Cluster) -> Vec<Vec<String>> {
    let mut apps = BTreeMap::<String, Vec<String>>::new();
    for pod in cluster.pods().iter().filter(|pod| !is_daemon(pod)) {
        if let Some(node) = node_of(pod) {
            apps.entry(node.into()).or_default().extend(pod.labels().get("app").cloned());
        }
    }
    apps.into_values().collect()
}

pub fn label<'a>(node: &'a Node, key: &str) -> &'a str {
    node.labels().get(key).map_or("", String::as_str)
}

pub fn has_taint(node: &Node, key: &str) -> bool {
    taints(node).iter().any(|taint| taint.key == key)
}

pub fn count_held(cluster: &Cluster) -> usize {
    cluster.nodes().iter().filter(|node| has_taint(node, HELD)).count()
}

pub fn is_cordoned(node: &Node) -> bool {
    node.spec.as_ref().is_some_and(|spec| spec.unschedulable == Some(true))
}

pub fn count_cordoned(cluster: &Cluster) -> usize {
    cluster.nodes().iter().filter(|node| is_cordoned(node)).count()
}

pub fn priority_class(name: &str, value: i32) -> Value {
    json!({"apiVersion": "scheduling.k8s.io/v1", "kind": "PriorityClass", "metadata": {"name": name}, "value": value})
}

pub fn name(object: &Value) -> &str {
    object["metadata"]["name"].as_str().unwrap_or_default()
}

/// A condition as `Status/Reason`, or empty text.
pub fn condition(object: &Value, type_: &str) -> String {
    let found = object["status"]["conditions"].as_array().into_iter().flatten().find(|it| it["type"] == type_);
    let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
    found.map(|it| format!("{}/{}", text(&it["status"]), text(&it["reason"]))).unwrap_or_default()
}

/// Returns the object.
pub async fn wait_for_condition(cluster: &Cluster, kind: &str, name: &str, type_: &str, wanted: &str) -> Result<Value> {
    let reached = async || Ok(cluster.get(kind, name).await?.filter(|object| condition(object, type_) == wanted));
    cluster.wait_for(&format!("{kind} {name} to have {type_} {wanted}"), reached).await
}

/// Returns its message.
pub async fn wait_for_event(cluster: &Cluster, kind: &str, reason: &str, part: &str) -> Result<String> {
    let found = async || {
        let is_wanted = |event: &&Value| {
            (&event["source"]["component"], &event["involvedObject"]["kind"], &event["reason"])
                == (&json!("karpenter"), &json!(kind), &json!(reason))
        };
        let events = cluster.list("Event").await?;
        Ok(events
            .iter()
            .filter(is_wanted)
            .filter_map(|it| it["message"].as_str())
            .find(|it| it.contains(part))
            .map(String::from))
    };
    cluster.wait_for(&format!("a {reason} event on a {kind} that says {part:?}"), found).await
}

pub async fn fetch(cluster: &Cluster, kind: &str, name: &str) -> Result<Value> {
    cluster.get(kind, name).await?.with_context(|| format!("there is no {kind} {name}"))
}

/// Sets or, with `null`, removes an annotation of the class `default`.
pub async fn annotate_class(cluster: &Cluster, key: &str, value: Value) -> Result<()> {
    cluster.patch("KWOKNodeClass", "default", json!({"metadata": {"annotations": {key: value}}})).await.map(drop)
}
