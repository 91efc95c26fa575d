//! The StatefulSet controller: pods with fixed names and volumes, made and replaced in order.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::owned::{self, Owned};
use crate::api::json::Fields;
use crate::api::{Key, Store};

const REVISION: &str = "controller-revision-hash";

/// For each set: the hash of its template, and the name of that revision.
pub(super) type Revisions = BTreeMap<Key, (String, String)>;

pub(super) fn sync(store: &mut Store, owned: &Owned, revisions: &mut Revisions, key: &Key, set: &Value) {
    let (spec, hash) = (&set["spec"], owned::template_hash(set));
    // A set from a real cluster has named its revision already.
    let first = set["status"]["updateRevision"].as_str().unwrap_or(&hash);
    let (known, revision) = revisions.entry(key.clone()).or_insert_with(|| (hash.clone(), first.into()));
    if *known != hash {
        (*known, *revision) = (hash.clone(), hash);
    }
    let ordinal = |key: &Key| key.name.rsplit('-').next().and_then(|it| it.parse::<i64>().ok());
    let pods: BTreeMap<_, _> =
        owned.controlled(store, set).into_iter().filter_map(|it| Some((ordinal(&it.0)?, it))).collect();
    let is_up = |pod: &Value| pod.is_active() && pod.is_ready();
    let is_current = |pod: &Value| pod.labels()[REVISION].as_str().is_none_or(|own| own == revision);
    let (start, is_ordered) =
        (spec["ordinals"]["start"].int().clamp(0, i32::MAX.into()), spec["podManagementPolicy"] != "Parallel");
    let wanted = start..start + set.replicas();

    let mut is_waiting = false;
    for ordinal in wanted.clone() {
        match pods.get(&ordinal) {
            Some((_, pod)) if is_up(pod) => continue,
            Some((key, pod)) if !pod.is_active() && !pod.is_deleting() => owned::stop(store, key),
            Some(_) => {}
            None => create_pod(store, set, ordinal, revision),
        }
        is_waiting = true;
        if is_ordered {
            break;
        }
    }
    let surplus: Vec<_> =
        pods.iter().rev().filter(|(ordinal, _)| !wanted.contains(ordinal)).map(|(_, pod)| pod).collect();
    let stopped_at_once = if is_ordered { usize::from(!is_waiting) } else { usize::MAX };
    surplus.iter().take(stopped_at_once).for_each(|(key, _)| owned::stop(store, key));
    if !is_waiting && surplus.is_empty() && spec["updateStrategy"]["type"] != "OnDelete" {
        let mut rolled = pods.range(spec["updateStrategy"]["rollingUpdate"]["partition"].int()..).rev();
        rolled.find(|(_, (_, pod))| !is_current(pod)).into_iter().for_each(|(_, (key, _))| owned::stop(store, key));
    }

    let count = |test: &dyn Fn(&Value) -> bool| pods.values().filter(|(_, pod)| test(pod)).count();
    let current =
        pods.values().find(|(_, pod)| !is_current(pod)).map_or(&**revision, |(_, pod)| pod.labels()[REVISION].text());
    let status = json!({
        "replicas": pods.len(), "readyReplicas": count(&is_up), "availableReplicas": count(&is_up),
        "updatedReplicas": count(&is_current), "currentRevision": current, "updateRevision": revision,
    });
    owned::set_status(store, key, status);
}

fn create_pod(store: &mut Store, set: &Value, ordinal: i64, revision: &str) {
    let (mut pod, name) = (owned::new_pod(set), format!("{}-{ordinal}", set.name()));
    json_patch::merge(
        &mut pod["metadata"],
        &json!({"name": name, "labels": {REVISION: revision, "statefulset.kubernetes.io/pod-name": name}}),
    );
    for template in set["spec"]["volumeClaimTemplates"].items() {
        let claim = format!("{}-{name}", template.name());
        let metadata = json!({"name": claim, "namespace": set.namespace()});
        // It exists already if the pod has run before.
        let _ = store.create(json!({"apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": metadata, "spec": template["spec"]}));
        pod["spec"].push("volumes", json!({"name": template.name(), "persistentVolumeClaim": {"claimName": claim}}));
    }
    let _ = store.create(pod);
}
