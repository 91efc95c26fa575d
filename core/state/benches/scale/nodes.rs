//! Pools, and EC2 nodes with their claims.

use anyhow::{Context, Result};
use joiner_model::{Amount, Catalog, Resources, keys};
use joiner_state::Kind;
use serde_json::{Value, json};

use crate::objects::{EARLIER, condition, hash, owner, stored, uid};

pub(crate) const DRIVER: &str = "ebs.csi.aws.com";
const POOLS: usize = 10;
const TYPES: [&str; 5] = ["m6i.4xlarge", "m6a.4xlarge", "m7i.4xlarge", "r6i.4xlarge", "m5.4xlarge"];

/// Its name, in the form that EKS gives.
pub(crate) fn node_name(node: usize) -> String {
    format!("ip-10-{}-{}-{}.ec2.internal", node >> 16, (node >> 8) % 256, node % 256)
}

pub(crate) fn zone(node: usize) -> &'static str {
    ["us-east-1a", "us-east-1b", "us-east-1c"][node % 3]
}

pub(crate) fn one_of(key: &str, values: &[&str]) -> Value {
    json!({"key": key, "operator": "In", "values": values})
}

fn claim_spec(more: &[Value]) -> Value {
    let mut requirements = vec![
        one_of(keys::ARCH, &["amd64"]),
        one_of(keys::OS, &["linux"]),
        one_of(keys::CAPACITY_TYPE, &[keys::ON_DEMAND]),
        one_of(keys::ZONE, &[0, 1, 2].map(zone)),
        one_of("karpenter.k8s.aws/instance-category", &["c", "m", "r"]),
    ];
    requirements.extend_from_slice(more);
    let class = json!({"group": "karpenter.k8s.aws", "kind": "EC2NodeClass", "name": "default"});
    json!({"nodeClassRef": class, "requirements": requirements, "expireAfter": "720h"})
}

/// The pools, and the StorageClass.
pub(crate) fn pools() -> Vec<(Kind, Value)> {
    let pool = |number| {
        let disruption = json!({"consolidateAfter": "1m", "budgets": [{"nodes": "10%"}]});
        let spec = json!({"template": {"spec": claim_spec(&[])}, "disruption": disruption});
        let status = json!({"conditions": [condition("Ready", "True", "Ready")]});
        stored(Kind::NodePool, &format!("pool-{number}"), json!({"spec": spec, "status": status}))
    };
    let class = json!({"provisioner": DRIVER, "volumeBindingMode": "WaitForFirstConsumer"});
    (0..POOLS).map(pool).chain([stored(Kind::StorageClass, "gp3", class)]).collect()
}

fn quantities(resources: &Resources) -> Value {
    resources.iter().map(|(name, amount)| (name.to_string(), Amount(name, amount).to_string())).collect()
}

/// A NodeClaim, its Node and its CSINode.
pub(crate) fn node_objects(catalog: &Catalog, node: usize) -> Result<Vec<(Kind, Value)>> {
    let (name, pool) = (node_name(node), format!("pool-{}", node % POOLS));
    let (claim, instance) = (format!("{pool}-{node:05x}"), format!("i-0{:016x}", hash(&name)));
    let provider_id = format!("aws:///{}/{instance}", zone(node));
    let listed = catalog.instance_type(TYPES[node % TYPES.len()]).context("a type is not in the catalogue")?;
    let offering = listed.offerings.iter().find(|offering| {
        offering.zone().is_some_and(|own| &**own == zone(node))
            && offering.capacity_type().is_some_and(|own| &**own == keys::ON_DEMAND)
    });
    let offering = offering.context("a type is not on offer")?;
    let mut labels: Value = listed.labels.iter().chain(&*offering.labels).map(|(k, v)| (&**k, &**v)).collect();
    (labels[keys::NODE_POOL], labels["karpenter.k8s.aws/ec2nodeclass"]) = (json!(pool), json!("default"));
    let annotations = json!({
        "karpenter.k8s.aws/ec2nodeclass-hash": "4950366118253097694", "karpenter.k8s.aws/ec2nodeclass-hash-version": "v4",
        "karpenter.sh/nodepool-hash": "6821555240594823858", "karpenter.sh/nodepool-hash-version": "v3",
        "karpenter.k8s.aws/tagged": "true", "karpenter.sh/nodeclaim-min-values-relaxed": "false",
    });
    let mut metadata =
        json!({"labels": labels, "annotations": annotations, "finalizers": ["karpenter.sh/termination"]});
    let (capacity, allocatable) = (quantities(&listed.capacity), quantities(&listed.allocatable));

    let options = Vec::from_iter(catalog.types.iter().skip(node % 100).take(595).map(|it| &*it.name).chain(TYPES));
    let mut spec = claim_spec(&[one_of(keys::INSTANCE_TYPE, &options), one_of(keys::NODE_POOL, &[&pool])]);
    spec["resources"] = json!({"requests": {"cpu": "9450m", "memory": "24Gi", "pods": "30"}});
    let reached = ["Launched", "Registered", "Initialized", "ConsistentStateFound", "Consolidatable", "Ready"];
    let status = json!({
        "providerID": provider_id, "nodeName": name, "imageID": "ami-0123456789abcdef0", "lastPodEventTime": EARLIER,
        "capacity": capacity, "allocatable": allocatable, "conditions": reached.map(|it| condition(it, "True", it)),
    });
    metadata["ownerReferences"] = owner(Kind::NodePool, &pool);
    let claim_object = stored(Kind::NodeClaim, &claim, json!({"metadata": metadata, "spec": spec, "status": status}));

    metadata["ownerReferences"] = owner(Kind::NodeClaim, &claim);
    metadata["annotations"]["csi.volume.kubernetes.io/nodeid"] = json!(json!({DRIVER: instance}).to_string());
    metadata["annotations"]["volumes.kubernetes.io/controller-managed-attach-detach"] = json!("true");
    for (key, value) in [(keys::HOSTNAME, &*name), (keys::REGISTERED, "true"), (keys::INITIALIZED, "true")] {
        metadata["labels"][key] = json!(value);
    }
    let image = |number: usize| {
        let image = format!("registry.example.com/platform/service-{number}");
        json!({"names": [format!("{image}@sha256:{:064x}", hash(&image)), format!("{image}:1.4.2")], "sizeBytes": 1 << 27})
    };
    let pressures = ["MemoryPressure", "DiskPressure", "PIDPressure"].map(|it| condition(it, "False", "KubeletIsFine"));
    let status = json!({
        "capacity": capacity, "allocatable": allocatable, "images": Vec::from_iter((0..30).map(image)),
        "conditions": Vec::from_iter(pressures.into_iter().chain([condition("Ready", "True", "KubeletReady")])),
        "addresses": [{"type": "InternalIP", "address": "10.0.0.1"}, {"type": "Hostname", "address": name}],
        "nodeInfo": {"machineID": uid(&instance), "bootID": uid(&provider_id), "kubeletVersion": "v1.34.3"},
    });
    let node_object = json!({"metadata": metadata, "spec": {"providerID": provider_id}, "status": status});
    let drivers = json!([{"name": DRIVER, "nodeID": instance, "allocatable": {"count": 26}}]);
    let csi_node = json!({"metadata": {"ownerReferences": owner(Kind::Node, &name)}, "spec": {"drivers": drivers}});
    Ok(vec![claim_object, stored(Kind::Node, &name, node_object), stored(Kind::CSINode, &name, csi_node)])
}
