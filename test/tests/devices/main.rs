//! The real kube-scheduler allocates DRA devices on the nodes that `joiner-kwok` launches. The test plays the driver.

// Shared with the other end-to-end tests, which use the rest of it.
#[allow(dead_code)]
#[path = "../e2e/fixtures.rs"]
mod fixtures;

use std::collections::BTreeSet;
use std::time::Duration;

use anyhow::Result;
use fixtures::*;
use joiner_test::{Cluster, is_ready, is_running};
use k8s_openapi::api::core::v1::Node;
use kube::ResourceExt;
use serde_json::{Value, json};

/// Name, GPUs and price.
const TYPES: [(&str, usize, f64); 3] = [("plain", 0, 0.1), ("one", 1, 1.0), ("four", 4, 3.0)];

const CLAIMS: &str = r#"
apiVersion: resource.k8s.io/v1
kind: DeviceClass
metadata: {name: gpu}
spec:
  extendedResourceName: example.com/gpu
  selectors: [{cel: {expression: "device.driver == 'gpu.example.com'"}}]
---
apiVersion: resource.k8s.io/v1
kind: ResourceClaim
metadata: {name: model}
spec: {devices: {requests: [{name: gpu, exactly: {deviceClassName: gpu}}]}}
---
apiVersion: resource.k8s.io/v1
kind: ResourceClaimTemplate
metadata: {name: single}
spec:
  spec:
    devices:
      requests:
        - name: gpu
          exactly:
            deviceClassName: gpu
            selectors:
              - cel:
                  expression: >-
                    cel.bind(own, device.capacity['gpu.example.com'], own.memory.isGreaterThan(quantity('16Gi')))
                    && !has(device.attributes['other.example.com'].broken)
---
apiVersion: resource.k8s.io/v1
kind: ResourceClaimTemplate
metadata: {name: pair}
spec:
  spec:
    devices:
      constraints: [{matchAttribute: gpu.example.com/model}]
      requests:
        - name: gpu
          firstAvailable:
            - name: best
              deviceClassName: gpu
              selectors: [{cel: {expression: "device.attributes['gpu.example.com'].model == 'h100'"}}]
            - {name: two, deviceClassName: gpu, count: 2}
---
apiVersion: resource.k8s.io/v1
kind: ResourceClaimTemplate
metadata: {name: greedy}
spec: {spec: {devices: {requests: [{name: gpu, exactly: {deviceClassName: gpu, count: 5}}]}}}
"#;

fn gpu() -> Value {
    json!({"attributes": {"model": {"string": "l4"}}, "capacity": {"memory": {"value": "24Gi"}}})
}

fn pool_with_devices(spec: Value) -> Value {
    let entry = |(name, count, _)| {
        merged(gpu(), json!({"instanceTypes": [name], "driver": "gpu.example.com", "count": count}))
    };
    let listed = json!({"version": 1, "devices": TYPES.map(entry)}).to_string();
    merged(pool("default", spec), json!({"metadata": {"annotations": {"joiner.sh/devices": listed}}}))
}

fn claiming(app: &str, replicas: u32, field: &str, name: &str) -> Value {
    deployment(app, replicas, "100m", json!({"resourceClaims": [{"name": "gpu", field: name}]}))
}

/// Publishes one of the two slices of a node's pool.
async fn publish(cluster: &Cluster, node: &Node, half: usize) -> Result<()> {
    let (name, listed) = (node.name_any(), TYPES.iter().find(|(name, ..)| *name == label(node, INSTANCE_TYPE)));
    let numbers = (0..listed.map_or(0, |(_, gpus, _)| *gpus)).filter(|number| number % 2 == half);
    let slice = json!({
        "apiVersion": "resource.k8s.io/v1", "kind": "ResourceSlice", "metadata": {"name": format!("{name}-{half}")},
        "spec": {
            "driver": "gpu.example.com", "nodeName": name, "pool": {"name": name, "generation": 1, "resourceSliceCount": 2},
            "devices": Value::from_iter(numbers.map(|number| merged(gpu(), json!({"name": format!("gpu-{number}")})))),
        },
    });
    cluster.apply_object(&slice).await.map(drop)
}

fn types(cluster: &Cluster) -> Vec<String> {
    let mut types: Vec<_> = cluster.nodes().iter().map(|node| label(node, INSTANCE_TYPE).to_owned()).collect();
    types.sort();
    types
}

async fn all_claims_are(cluster: &Cluster, initialized: &str) -> Result<bool> {
    let claims = cluster.list("NodeClaim").await?;
    Ok(claims.len() == 3 && claims.iter().all(|claim| condition(claim, "Initialized") == initialized))
}

#[tokio::test]
async fn pending_claims_get_nodes_with_no_device_to_spare_and_consolidation_keeps_them_served() -> Result<()> {
    let builder = Cluster::builder().extra_controller("resourceclaim-controller");
    let cluster = builder.feature_gate("DRAExtendedResource", true).start().await?;
    cluster.apply(CLAIMS).await?;
    let extended = json!({"containers": [{"name": "main", "image": "pause", "resources": {"limits": {"example.com/gpu": 1}}}]});
    let workloads = [
        claiming("single", 3, "resourceClaimTemplateName", "single"),
        claiming("pair", 2, "resourceClaimTemplateName", "pair"),
        claiming("sharing", 2, "resourceClaimName", "model"),
        claiming("greedy", 1, "resourceClaimTemplateName", "greedy"),
        deployment("extended", 1, "100m", extended),
    ];
    apply_all(&cluster, [class("default"), pool_with_devices(json!({}))].into_iter().chain(workloads)).await?;
    let judged = || cluster.pods().iter().flat_map(|pod| &pod.status).filter(|it| it.conditions.is_some()).count();
    cluster.wait_for("kube-scheduler to turn every pod down", async || Ok(judged() == 9)).await?;

    let sold = TYPES.map(|(name, _, price)| {
        let offerings = [offering("on-demand", "a", price)];
        merged(instance_types()[1].clone(), json!({"name": name, "offerings": offerings}))
    });
    let _controller =
        controller_selling(&cluster, &json!(sold))?.value("settings.ignoreDRARequests", "false").start().await?;
    let waiting = async || all_claims_are(&cluster, "Unknown/DRADriverNotPublished").await;
    cluster.wait_for("three nodes that wait for their driver", waiting).await?;
    cluster.wait_for("them to be seen", async || Ok(cluster.nodes().iter().filter(|it| is_ready(it)).count() == 3)).await?;
    assert_eq!(types(&cluster), ["four", "four", "one"]);
    wait_for_event(&cluster, "Pod", "FailedScheduling", "has all the devices that it asks for").await?;

    for node in cluster.nodes() {
        publish(&cluster, &node, 1).await?;
    }
    cluster.holds_for("half a pool to initialise no node", Duration::from_secs(2), waiting).await?;
    for node in cluster.nodes() {
        publish(&cluster, &node, 0).await?;
    }
    cluster.wait_for("the nodes to be initialised", async || all_claims_are(&cluster, "True/Initialized").await).await?;
    for (app, count) in [("single", 3), ("pair", 2), ("sharing", 2), ("extended", 1)] {
        wait_until_running(&cluster, app, count).await?;
    }
    let claims = cluster.list("ResourceClaim").await?;
    let results = claims.iter().filter_map(|claim| claim["status"]["allocation"]["devices"]["results"].as_array());
    let allocated: BTreeSet<_> = results.flatten().map(|it| (it["pool"].as_str(), it["device"].as_str())).collect();
    assert_eq!((allocated.len(), cluster.kubelet().counts().nodes_launched), (4 + 4 + 1, 3));

    // Two pods are left, on a node with four GPUs or on that and the one with one.
    for app in ["pair", "sharing", "extended", "greedy"] {
        cluster.delete("Deployment", app).await?;
    }
    cluster.patch("Deployment", "single", json!({"spec": {"replicas": 2}})).await?;
    cluster.wait_for("the other pods to go", async || Ok(cluster.pods().len() == 2)).await?;
    let eager = json!({"disruption": {"consolidateAfter": "0s", "budgets": [{"nodes": "100%"}]}});
    cluster.apply_object(&pool_with_devices(eager)).await?;
    let shrunk = async || {
        for node in cluster.nodes().iter().filter(|node| label(node, "karpenter.sh/initialized").is_empty()) {
            publish(&cluster, node, 0).await?;
            publish(&cluster, node, 1).await?;
        }
        Ok(types(&cluster) == ["one", "one"] && cluster.pods().iter().filter(|pod| is_running(pod)).count() == 2)
    };
    cluster.wait_up_to(Duration::from_secs(120), "each pod to have a node with one GPU", shrunk).await
}
