//! The objects that all cases share, so that they are created once.

use serde_json::{Value, json};

pub(crate) const ZONE: &str = "topology.kubernetes.io/zone";
pub(crate) const ZONES: [&str; 3] = ["a", "b", "c"];
pub(crate) const NAMESPACES: [&str; 2] = ["shop", "bank"];
pub(crate) const DRIVER: &str = "disk.example.com";
/// A driver that reports its capacity.
pub(crate) const TRACKED_DRIVER: &str = "lvm.example.com";
/// A claim is named `<sort>-<index>`. The zones of a bound one's volume are the letters after `in`.
pub(crate) const CLAIM_SORTS: [&str; 6] = ["ina", "inc", "inab", "in", "unbound", "unboundbc"];
pub(crate) const CLAIMS_PER_SORT: u32 = 4;

pub(crate) fn object(api_version: &str, kind: &str, namespace: Option<&str>, name: &str, mut rest: Value) -> Value {
    (rest["apiVersion"], rest["kind"]) = (api_version.into(), kind.into());
    rest["metadata"]["name"] = name.into();
    if let Some(namespace) = namespace {
        rest["metadata"]["namespace"] = namespace.into();
    }
    rest
}

/// The cluster's default constraints, for the cases that have them.
pub(crate) fn default_constraints() -> Value {
    json!([{"maxSkew": 1, "topologyKey": ZONE, "whenUnsatisfiable": "DoNotSchedule"}])
}

pub(crate) fn all() -> Vec<Value> {
    let class = |name, topologies: Value| {
        let rest = json!({"provisioner": DRIVER, "volumeBindingMode": "WaitForFirstConsumer", "allowedTopologies": topologies});
        object("storage.k8s.io/v1", "StorageClass", None, name, rest)
    };
    let overhead = json!({"handler": "sandbox", "overhead": {"podFixed": {"cpu": "250m", "memory": "128Mi"}}});
    let mut objects = vec![
        class("unbound", Value::Null),
        class("unboundbc", json!([{"matchLabelExpressions": [{"key": ZONE, "values": ["b", "c"]}]}])),
        object("storage.k8s.io/v1", "CSIDriver", None, TRACKED_DRIVER, json!({"spec": {"storageCapacity": true}})),
        object("node.k8s.io/v1", "RuntimeClass", None, "sandbox", overhead),
        object("scheduling.k8s.io/v1", "PriorityClass", None, "high", json!({"value": 1000})),
    ];
    for namespace in NAMESPACES {
        objects.push(object("v1", "Namespace", None, namespace, json!({"metadata": {"labels": {"line": namespace}}})));
        for app in ["app0", "app1"] {
            let spec = json!({"spec": {"clusterIP": "None", "selector": {"app": app}}});
            objects.push(object("v1", "Service", Some(namespace), app, spec));
        }
        for sort in CLAIM_SORTS {
            objects.extend((0..CLAIMS_PER_SORT).flat_map(|index| storage(namespace, sort, index)));
        }
    }
    objects
}

fn storage(namespace: &str, sort: &str, index: u32) -> Vec<Value> {
    let (name, volume) = (format!("{sort}-{index}"), format!("{namespace}-{sort}-{index}"));
    let spec = json!({"accessModes": ["ReadWriteMany"], "resources": {"requests": {"storage": "1Gi"}}});
    let mut claim = object("v1", "PersistentVolumeClaim", Some(namespace), &name, json!({"spec": spec}));
    let Some(zones) = sort.strip_prefix("in") else {
        claim["spec"]["storageClassName"] = sort.into();
        return vec![claim];
    };
    claim["spec"]["volumeName"] = volume.as_str().into();
    claim["metadata"]["annotations"] = json!({"pv.kubernetes.io/bind-completed": "yes"});
    let mut spec = json!({
        "accessModes": ["ReadWriteMany"], "capacity": {"storage": "1Gi"},
        "csi": {"driver": DRIVER, "volumeHandle": volume}, "claimRef": {"namespace": namespace, "name": name},
    });
    if !zones.is_empty() {
        let term = |zone: char| json!({"matchExpressions": [{"key": ZONE, "operator": "In", "values": [zone]}]});
        spec["nodeAffinity"] = json!({"required": {"nodeSelectorTerms": Vec::from_iter(zones.chars().map(term))}});
    }
    vec![object("v1", "PersistentVolume", None, &volume, json!({"spec": spec})), claim]
}
