//! The DaemonSet controller: a pod for each node that its template may run on. A new template reaches only new nodes.

use std::collections::BTreeMap;
use std::sync::Arc;

use joiner_model::{Shape, Text};
use joiner_state::{Index, Kind, Object};
use serde_json::{Value, json};

use super::owned::{self, Owned};
use super::scheduler::filters::{REQUIRED, hard_taints, label, named_node};
use crate::api::json::Fields;
use crate::api::{Key, Store};

/// For each set: its generation, and the shape of its pods then.
#[derive(Default)]
pub(super) struct DaemonSets(BTreeMap<Key, (i64, Option<Arc<Shape>>)>);

impl DaemonSets {
    pub(super) fn forget(&mut self, key: &Key) {
        self.0.remove(key);
    }

    pub(super) fn sync(&mut self, store: &mut Store, index: &Index, owned: &Owned, key: &Key, set: &Value) {
        let generation = set["metadata"]["generation"].int();
        if self.0.get(key).is_none_or(|(known, _)| *known != generation) {
            self.0.insert(key.clone(), (generation, shape_of(new_pod(set))));
        }
        let Some((_, Some(shape))) = self.0.get(key) else { return };
        let mut pods: BTreeMap<Text, _> =
            owned.controlled(store, set).into_iter().map(|it| (node_of(&it.1).into(), it)).collect();
        for node in index.nodes().filter(|node| shape.nodes.matches_with(|key| label(node, key))) {
            // A taint keeps a new pod off, but leaves one that runs.
            if pods.remove(&node.name).is_none()
                && hard_taints(node).all(|taint| taint.is_tolerated_by(&shape.tolerations))
            {
                let mut pod = new_pod(set);
                let term = json!({"matchFields": [{"key": "metadata.name", "operator": "In", "values": [node.name]}]});
                json_patch::merge(
                    &mut pod["spec"],
                    &json!({"affinity": {"nodeAffinity": {REQUIRED: {"nodeSelectorTerms": [term]}}}}),
                );
                let _ = store.create(pod);
            }
        }
        // The pod collector removes those that were bound to a node that is gone.
        let unwanted =
            pods.iter().filter(|(node, (_, pod))| index.node(node).is_some() || pod["spec"]["nodeName"].is_null());
        unwanted.for_each(|(_, (key, _))| owned::stop(store, key));
    }
}

fn new_pod(set: &Value) -> Value {
    let mut pod = owned::new_pod(set);
    let host_network = (pod["spec"]["hostNetwork"] == true).then_some(("network-unavailable", "NoSchedule"));
    let pressures =
        ["disk-pressure", "memory-pressure", "pid-pressure", "unschedulable"].map(|key| (key, "NoSchedule"));
    for (key, effect) in
        [("not-ready", "NoExecute"), ("unreachable", "NoExecute")].into_iter().chain(pressures).chain(host_network)
    {
        pod["spec"].push(
            "tolerations",
            json!({"key": format!("node.kubernetes.io/{key}"), "operator": "Exists", "effect": effect}),
        );
    }
    pod
}

fn shape_of(mut pod: Value) -> Option<Arc<Shape>> {
    let mut index = Index::default();
    pod["metadata"] = json!({"name": "trial", "uid": "trial"});
    index.apply(Object::decode(Kind::Pod, pod).ok()?);
    Some(index.pod("trial")?.pod.shape.clone())
}

fn node_of(pod: &Value) -> &str {
    pod["spec"]["nodeName"].as_str().unwrap_or_else(|| named_node(pod))
}
