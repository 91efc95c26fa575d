//! The real kube-scheduler allocates DRA devices on the nodes that `joiner-kwok` launches. The test plays the driver.

use std::collections::BTreeSet;
use std::time::Duration;

use anyhow::Result;
use joiner_test::fixtures::*;
use joiner_test::{Cluster, ControllerBuilder, is_ready, is_running};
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
    let entry =
        |(name, count, _)| merged(gpu(), json!({"instanceTypes": [name], "driver": "gpu.example.com", "count": count}));
    let listed = json!({"version": 1, "devices": TYPES.map(entry)}).to_string();
    merged(pool("default", spec), json!({"metadata": {"annotations": {"joiner.sh/devices": listed}}}))
}

fn claiming(app: &str, replicas: u32, field: &str, name: &str) -> Value {
    deployment(app, replicas, "100m", json!({"resourceClaims": [{"name": "gpu", field: name}]}))
}

/// Publishes one of the two slices of a node's pool.
async fn publish(cluster: &Cluster, node: &Node, half: usize) -> Result<()> {
    publish_as(cluster, node, half, gpu()).await
}

async fn publish_as(cluster: &Cluster, node: &Node, half: usize, gpu: Value) -> Result<()> {
    let (name, listed) = (node.name_any(), TYPES.iter().find(|(name, ..)| *name == label(node, INSTANCE_TYPE)));
    let numbers = (0..listed.map_or(0, |(_, gpus, _)| *gpus)).filter(|number| number % 2 == half);
    let slice = json!({
        "apiVersion": "resource.k8s.io/v1", "kind": "ResourceSlice", "metadata": {"name": format!("{name}-{half}")},
        "spec": {
            "driver": "gpu.example.com", "nodeName": name, "pool": {"name": name, "generation": 1, "resourceSliceCount": 2},
            "devices": Value::from_iter(numbers.map(|number| merged(gpu.clone(), json!({"name": format!("gpu-{number}")})))),
        },
    });
    cluster.apply_object(&slice).await.map(drop)
}

fn controller_with_devices(cluster: &Cluster) -> Result<ControllerBuilder> {
    let sold = TYPES.map(|(name, _, price)| {
        let offerings = [offering("on-demand", "a", price)];
        merged(instance_types()[1].clone(), json!({"name": name, "offerings": offerings}))
    });
    controller_selling(cluster, &json!(sold))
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
    let extended =
        json!({"containers": [{"name": "main", "image": "pause", "resources": {"limits": {"example.com/gpu": 1}}}]});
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

    let _controller = controller_with_devices(&cluster)?.start().await?;
    let waiting = async || all_claims_are(&cluster, "Unknown/DRADriverNotPublished").await;
    cluster.wait_for("three nodes that wait for their driver", waiting).await?;
    cluster
        .wait_for("them to be seen", async || Ok(cluster.nodes().iter().filter(|it| is_ready(it)).count() == 3))
        .await?;
    assert_eq!(types(&cluster), ["four", "four", "one"]);
    wait_for_event(&cluster, "Pod", "FailedScheduling", "has all the devices that it asks for").await?;

    for node in cluster.nodes() {
        publish(&cluster, &node, 1).await?;
    }
    cluster.holds_for(Duration::from_secs(2), "half a pool to initialise no node", waiting).await?;
    for node in cluster.nodes() {
        publish(&cluster, &node, 0).await?;
    }
    cluster
        .wait_for("the nodes to be initialised", async || all_claims_are(&cluster, "True/Initialized").await)
        .await?;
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

#[tokio::test]
async fn a_node_is_not_drained_for_a_replacement_whose_devices_are_not_as_listed() -> Result<()> {
    let cluster = Cluster::builder().extra_controller("resourceclaim-controller").start().await?;
    cluster.apply(CLAIMS).await?;
    let pool_of =
        |name| pool_with_devices(json!({"template": {"spec": {"requirements": [is_in(INSTANCE_TYPE, name)]}}}));
    let workload = claiming("single", 1, "resourceClaimTemplateName", "single");
    apply_all(&cluster, [class("default"), pool_of("four"), workload]).await?;
    let _controller = controller_with_devices(&cluster)?.start().await?;
    let node_of_type = async |name: &str| {
        let found = async || Ok(cluster.nodes().into_iter().find(|node| label(node, INSTANCE_TYPE) == name));
        cluster.wait_for("a node", found).await
    };
    let old = node_of_type("four").await?;
    publish(&cluster, &old, 0).await?;
    publish(&cluster, &old, 1).await?;
    wait_until_running(&cluster, "single", 1).await?;
    let uids = || Vec::from_iter(cluster.pods().iter().map(|pod| (pod.uid(), pod.metadata.deletion_timestamp.clone())));
    let before = uids();

    // The node has drifted, and its replacement's GPU turns out too small for the pod's selector.
    cluster.apply_object(&pool_of("one")).await?;
    let new = node_of_type("one").await?;
    for half in [0, 1] {
        publish_as(&cluster, &new, half, merged(gpu(), json!({"capacity": {"memory": {"value": "8Gi"}}}))).await?;
    }
    wait_for_event(&cluster, "Node", "DisruptionRolledBack", "does not have the devices").await?;
    assert_eq!(uids(), before);
    Ok(())
}

/// With the counters and devices in one slice, as Kubernetes 1.34 wants them.
fn partitioned_gpu(node: &str) -> Value {
    let counters = |sides: &[&str]| Value::from_iter(sides.iter().map(|side| (*side, json!({"value": "1"}))));
    let partition = |name: &str, model: &str, sides: &[&str]| {
        let consumes = [json!({"counterSet": "gpu", "counters": counters(sides)})];
        json!({"name": name, "attributes": {"model": {"string": model}}, "consumesCounters": consumes})
    };
    let both = ["left", "right"];
    let devices =
        [partition("all", "whole", &both), partition("a", "half", &["left"]), partition("b", "half", &["right"])];
    only_slice(node, json!({"sharedCounters": [{"name": "gpu", "counters": counters(&both)}], "devices": devices}))
}

fn only_slice(node: &str, spec: Value) -> Value {
    let pool = json!({"name": node, "generation": 1, "resourceSliceCount": 1});
    json!({
        "apiVersion": "resource.k8s.io/v1", "kind": "ResourceSlice", "metadata": {"name": node},
        "spec": merged(spec, json!({"driver": "gpu.example.com", "nodeName": node, "pool": pool})),
    })
}

#[tokio::test]
async fn shares_of_a_device_and_a_siblings_partitions_get_just_enough_nodes() -> Result<()> {
    let builder = Cluster::builder().extra_controller("resourceclaim-controller");
    let builder = builder.feature_gate("DRAConsumableCapacity", true).feature_gate("DRAPartitionableDevices", true);
    let cluster = builder.start().await?;
    cluster.apply(CLAIMS).await?;
    let policy = json!({"default": "4Gi", "validRange": {"min": "4Gi", "step": "4Gi"}});
    let shareable =
        merged(gpu(), json!({"allowMultipleAllocations": true, "capacity": {"memory": {"requestPolicy": policy}}}));
    let entry = merged(shareable.clone(), json!({"instanceTypes": ["one"], "driver": "gpu.example.com", "count": 1}));
    let annotations = json!({"joiner.sh/devices": json!({"version": 1, "devices": [entry]}).to_string()});
    let sibling = json!({
        "apiVersion": "v1", "kind": "Node", "metadata": {"name": "sibling", "labels": {INSTANCE_TYPE: "four"}},
        "spec": {"unschedulable": true},
    });
    let pool = merged(pool("default", json!({})), json!({"metadata": {"annotations": annotations}}));
    apply_all(&cluster, [class("default"), pool, sibling, partitioned_gpu("sibling")]).await?;

    // 5Gi is rounded up to 8Gi, so the first two fill two GPUs of 24Gi. The others fill three partitioned ones.
    let apps = [("five", 4, "l4", json!({"memory": "5Gi"})), ("usual", 4, "l4", json!({}))];
    let apps = apps.into_iter().chain([("half", 4, "half", json!({})), ("whole", 1, "whole", json!({}))]);
    for (app, replicas, model, requests) in apps {
        let selectors =
            [json!({"cel": {"expression": format!("device.attributes['gpu.example.com'].model == '{model}'")}})];
        let exactly = json!({"deviceClassName": "gpu", "selectors": selectors, "capacity": {"requests": requests}});
        let template = json!({
            "apiVersion": "resource.k8s.io/v1", "kind": "ResourceClaimTemplate", "metadata": {"name": app},
            "spec": {"spec": {"devices": {"requests": [{"name": "gpu", "exactly": exactly}]}}},
        });
        apply_all(&cluster, [template, claiming(app, replicas, "resourceClaimTemplateName", app)]).await?;
    }
    let judged = || cluster.pods().iter().flat_map(|pod| &pod.status).filter(|it| it.conditions.is_some()).count();
    cluster.wait_for("kube-scheduler to turn every pod down", async || Ok(judged() == 13)).await?;

    let _controller = controller_with_devices(&cluster)?.start().await?;
    cluster.wait_for("five new nodes", async || Ok(cluster.nodes().len() >= 6)).await?;
    let shared = json!({"devices": [merged(shareable, json!({"name": "gpu"}))]});
    for node in cluster.nodes() {
        let (name, is_shared) = (node.name_any(), label(&node, INSTANCE_TYPE) == "one");
        cluster
            .apply_object(&if is_shared { only_slice(&name, shared.clone()) } else { partitioned_gpu(&name) })
            .await?;
    }
    let all_run = async || Ok(cluster.pods().iter().filter(|pod| is_running(pod)).count() == 13);
    cluster.wait_for("every pod to run", all_run).await?;
    assert_eq!(types(&cluster), ["four", "four", "four", "four", "one", "one"]);
    Ok(())
}
