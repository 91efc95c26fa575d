//! The defaults and checks that a real server applies, as far as the controller or a model reads them.

use joiner_state::Kind;
use serde_json::{Value, json};

use super::json::{Fields, time};
use super::{Key, Refusal, Resource, Store};

/// Keeps a mistyped count from filling the memory. Kubernetes supports as many pods in a whole cluster.
pub const MOST_REPLICAS: i64 = 150_000;
const DEFAULT_CLASS: &str = "storageclass.kubernetes.io/is-default-class";

/// `is_new` is false for an update, and for an object that a real server has admitted already.
pub(super) fn admit(store: &Store, key: &Key, object: &mut Value, is_new: bool) -> Result<(), Refusal> {
    let invalid = |problem: &str| Err(Refusal::new(422, format!("{key}: {problem}")));
    match key.kind() {
        Some(Kind::NodePool | Kind::NodeOverlay | Kind::Commitment | Kind::CapacityQuota | Kind::CapacityBuffer) => {
            if let Err(violations) = joiner_crds::admit(object) {
                return invalid(&Vec::from_iter(violations.iter().map(ToString::to_string)).join("; "));
            }
        }
        Some(kind @ (Kind::Deployment | Kind::ReplicaSet | Kind::StatefulSet | Kind::DaemonSet | Kind::Job)) => {
            let spec = &object["spec"];
            if ["replicas", "parallelism"].iter().any(|field| !(0..=MOST_REPLICAS).contains(&spec[field].int())) {
                return invalid(&format!("the number of pods must be from 0 to {MOST_REPLICAS}"));
            }
            if !spec["template"]["spec"].is_object() {
                return invalid("spec.template.spec is missing");
            }
            // Its controller would make pods without end.
            if kind != Kind::Job && !spec["selector"].selects(&spec["template"]) {
                return invalid("spec.selector must match spec.template.metadata.labels");
            }
        }
        Some(Kind::Pod) if is_new => default_pod(store, object),
        Some(Kind::Node) if is_new && !object.is_ready() => {
            object["spec"].push("taints", json!({"key": "node.kubernetes.io/not-ready", "effect": "NoSchedule"}));
        }
        Some(Kind::PersistentVolumeClaim) if is_new => {
            let default =
                store.all(Kind::StorageClass).find(|it| it["metadata"]["annotations"][DEFAULT_CLASS] == "true");
            default.into_iter().for_each(|class| object["spec"].default_field("storageClassName", class.name()));
        }
        None if key.resource == Resource::NodeClass && object.condition("Ready").is_null() => {
            let ready =
                json!({"type": "Ready", "status": "True", "reason": "Ready", "lastTransitionTime": time(store.now)});
            object["status"].push("conditions", ready);
        }
        _ => {}
    }
    Ok(())
}

fn default_pod(store: &Store, pod: &mut Value) {
    pod["status"].default_field("phase", "Pending");
    let spec = &mut pod["spec"];
    spec.default_field("terminationGracePeriodSeconds", 30);
    let name = spec["priorityClassName"].text();
    let class =
        store.all(Kind::PriorityClass).find(|it| it.name() == name || name.is_empty() && it["globalDefault"] == true);
    let priority = match name {
        "system-node-critical" => 2_000_001_000,
        "system-cluster-critical" => 2_000_000_000,
        _ => class.map_or(0, |class| class["value"].int()),
    };
    spec.default_field("priority", priority);
    class.into_iter().for_each(|class| spec.default_field("preemptionPolicy", class["preemptionPolicy"].clone()));
    for list in ["containers", "initContainers"] {
        let containers = spec.get_mut(list).and_then(Value::as_array_mut).into_iter().flatten();
        for resources in containers.filter_map(|container| container.get_mut("resources")) {
            for (name, limit) in resources["limits"].as_object().cloned().into_iter().flatten() {
                resources["requests"].default_field(&name, limit);
            }
        }
    }
}
