//! The ReplicaSet controller: adoption, new pods, and the order of a scale-down.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::Arc;

use joiner_model::{SignedDuration, Timestamp};
use serde_json::{Value, json};

use super::owned::{self, Owned};
use crate::api::json::Fields;
use crate::api::{Key, Store};

/// The most pods that one pass makes or stops.
const BURST: usize = 500;

/// Returns when a pod will have been Ready for `minReadySeconds`.
pub(super) fn sync(store: &mut Store, owned: &Owned, key: &Key, set: &Value) -> Option<Timestamp> {
    let (now, selector) = (store.now, &set["spec"]["selector"]);
    let (mut pods, strays): (Vec<_>, Vec<_>) =
        owned.controlled(store, set).into_iter().partition(|(_, it)| selector.selects(it));
    for (key, pod) in strays {
        let others = pod.owners().iter().filter(|owner| owner["uid"] != set.uid()).cloned().collect();
        store.edit(&key, |pod| pod["metadata"]["ownerReferences"] = others);
    }
    for key in owned.orphans.iter().filter(|orphan| orphan.namespace == key.namespace) {
        if let Some(pod) = store.get(key).filter(|pod| pod.is_active() && selector.selects(pod)).cloned() {
            store.edit(key, |pod| pod["metadata"].push("ownerReferences", owned::reference(set)));
            pods.push((key.clone(), pod));
        }
    }
    pods.retain(|(_, pod)| pod.is_active());

    let wanted = set.replicas() as usize;
    for _ in 0..wanted.saturating_sub(pods.len()).min(BURST) {
        let _ = store.create(owned::new_pod(set));
    }
    if pods.len() > wanted {
        sort_for_scale_down(store, owned, set, &mut pods);
        pods.drain(..(pods.len() - wanted).min(BURST)).for_each(|(key, _)| owned::stop(store, &key));
    }

    let min_ready = SignedDuration::from_secs(set["spec"]["minReadySeconds"].int().clamp(0, i32::MAX.into()));
    let available_at: Vec<_> =
        pods.iter().filter(|(_, pod)| pod.is_ready()).map(|(_, pod)| ready_since(pod) + min_ready).collect();
    let available = available_at.iter().filter(|at| **at <= now).count();
    owned::set_status(
        store,
        key,
        json!({"replicas": pods.len(), "readyReplicas": available_at.len(), "availableReplicas": available}),
    );
    available_at.into_iter().filter(|at| now < *at).min()
}

fn ready_since(pod: &Value) -> Timestamp {
    pod.condition("Ready")["lastTransitionTime"].text().parse().unwrap_or_default()
}

/// First the unbound, the unstarted and the unready. Then by deletion cost, and those that share a node with the most
/// pods of their Deployment. Then the youngest, with ages compared by their logarithm, and ties by uid.
fn sort_for_scale_down(store: &Store, owned: &Owned, set: &Value, pods: &mut [(Key, Arc<Value>)]) {
    let deployment = set.controller().and_then(|owner| store.get(&owned::key_of(set, owner)?));
    let sets = deployment.map_or_else(Vec::new, |deployment| owned.controlled(store, deployment));
    let related: Vec<_> = sets.iter().flat_map(|(_, set)| owned.controlled(store, set)).collect();
    let mut on_node = BTreeMap::<_, u32>::new();
    for (_, pod) in related.iter().filter(|(_, pod)| pod.is_active()) {
        *on_node.entry(pod["spec"]["nodeName"].text()).or_default() += 1;
    }
    pods.sort_by_cached_key(|(_, pod)| {
        let (node, metadata) = (pod["spec"]["nodeName"].text(), &pod["metadata"]);
        let cost = metadata["annotations"]["controller.kubernetes.io/pod-deletion-cost"].text().parse().unwrap_or(0);
        let since = if pod.is_ready() {
            ready_since(pod)
        } else {
            metadata["creationTimestamp"].text().parse().unwrap_or_default()
        };
        let age = store.now.duration_since(since).as_nanos().max(1).ilog2();
        let state = (!node.is_empty(), pod["status"]["phase"] == "Running", pod.is_ready());
        (state, cost, Reverse(on_node.get(node).copied()), age, pod.uid().to_owned())
    });
}
