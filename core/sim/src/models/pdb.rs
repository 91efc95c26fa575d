//! The disruption controller: the status of a PodDisruptionBudget.

use std::collections::BTreeMap;

use joiner_state::Kind;
use serde_json::{Value, json};

use super::owned;
use crate::api::json::Fields;
use crate::api::{Key, Resource, Store};

pub(super) fn sync(store: &mut Store, key: &Key, pdb: &Value) {
    let spec = &pdb["spec"];
    let all = store.list(Resource::Indexed(Kind::Pod), &key.namespace).map(|(_, pod)| &**pod);
    let pods: Vec<_> = all.filter(|pod| spec["selector"].selects(pod)).collect();
    let healthy = pods.iter().filter(|pod| pod.is_ready() && !pod.is_deleting()).count() as i64;
    let owner_of = |object: &Value| store.get(&owned::key_of(object, object.controller()?)?);
    let workloads = pods.iter().filter_map(|pod| owner_of(pod)).map(|owner| owner_of(owner).unwrap_or(owner));
    let replicas: i64 = BTreeMap::from_iter(workloads.map(|it| (it.uid(), it.replicas()))).values().sum();
    let (expected, desired) = match (spec["maxUnavailable"].scaled(replicas, true), spec["minAvailable"].as_i64()) {
        (Some(unavailable), _) => (replicas, (replicas - unavailable).max(0)),
        (None, Some(least)) => (pods.len() as i64, least),
        (None, None) => (replicas, spec["minAvailable"].scaled(replicas, true).unwrap_or(0)),
    };
    let allowed = if expected > 0 { (healthy - desired).max(0) } else { 0 };
    let status = json!({"currentHealthy": healthy, "desiredHealthy": desired, "expectedPods": expected, "disruptionsAllowed": allowed});
    owned::set_status(store, key, status);
}
