//! The disruption controller: the status of a PodDisruptionBudget.

use std::collections::{BTreeMap, BTreeSet};

use joiner_state::Kind;
use serde_json::{Value, json};

use super::owned;
use crate::api::json::Fields;
use crate::api::{Key, Resource, Store, Write};

/// By budget: the pods that it selects.
#[derive(Default)]
pub(super) struct Pdbs(BTreeMap<Key, BTreeSet<Key>>);

impl Pdbs {
    /// Returns the budgets that the write concerns.
    pub(super) fn observe(&mut self, store: &Store, Write { key, old, object, is_removal, .. }: &Write) -> Vec<Key> {
        let selects = |pdb: &Value, pod: &Value| pdb["spec"]["selector"].selects(pod);
        match key.kind() {
            Some(Kind::PodDisruptionBudget) if *is_removal => drop(self.0.remove(key)),
            Some(Kind::PodDisruptionBudget) if old.as_ref().is_none_or(|old| old["spec"] != object["spec"]) => {
                let pods = store.list(Resource::Indexed(Kind::Pod), &key.namespace);
                self.0
                    .insert(key.clone(), pods.filter(|(_, pod)| selects(object, pod)).map(|it| it.0.clone()).collect());
            }
            Some(Kind::Pod) => {
                let is_relabelled = old.as_ref().is_none_or(|old| old.labels() != object.labels());
                let budgets = self.0.iter_mut().filter(|(pdb, _)| pdb.namespace == key.namespace);
                let concerned = budgets.filter_map(|(pdb, pods)| {
                    let was_selected = if *is_removal || is_relabelled { pods.remove(key) } else { pods.contains(key) };
                    let is_new = !is_removal && is_relabelled && store.get(pdb).is_some_and(|it| selects(it, object));
                    pods.extend(is_new.then(|| key.clone()));
                    (was_selected || is_new).then(|| pdb.clone())
                });
                return concerned.collect();
            }
            _ => {}
        }
        Vec::new()
    }

    pub(super) fn sync(&self, store: &mut Store, key: &Key, pdb: &Value) {
        let spec = &pdb["spec"];
        let pods = Vec::from_iter(self.0.get(key).into_iter().flatten().filter_map(|pod| store.get(pod)));
        let healthy = pods.iter().filter(|pod| pod.is_ready() && !pod.is_deleting()).count() as i64;
        let owner_of = |object: &Value| store.get(&owned::key_of(object, object.controller()?)?);
        let one_of_each =
            BTreeMap::from_iter(pods.iter().filter_map(|pod| Some((pod.controller()?["uid"].text(), pod))));
        let workloads = one_of_each.values().filter_map(|pod| owner_of(pod)).map(|it| owner_of(it).unwrap_or(it));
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
}
