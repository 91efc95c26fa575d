//! The Deployment controller: a ReplicaSet for each template, and rollouts between them.

use joiner_model::keys::TEMPLATE_HASH;
use serde_json::{Value, json};

use super::owned::{self, Owned};
use crate::api::json::Fields;
use crate::api::{DeleteOptions, Key, Store};

const REVISION_HISTORY: usize = 10;

pub(super) fn sync(store: &mut Store, owned: &Owned, key: &Key, deployment: &Value) {
    let (spec, wanted) = (&deployment["spec"], deployment.replicas());
    let mut old = owned.controlled(store, deployment);
    old.sort_by(|a, b| a.1["metadata"]["creationTimestamp"].text().cmp(b.1["metadata"]["creationTimestamp"].text()));
    let (is_paused, current) =
        (spec["paused"] == true, old.iter().position(|(_, set)| has_template_of(set, deployment)));
    let newest_in_use = || old.iter().rposition(|(_, set)| set.replicas() > 0).or(current);
    let Some(at) = (if is_paused { newest_in_use() } else { current }) else {
        // A manifest's pods exist even if it is paused, as they do in a plan.
        let _ = store.create(new_set(deployment));
        return;
    };
    let (new_key, new) = old.remove(at);
    let sum = |read: fn(&Value) -> i64| old.iter().map(|(_, set)| read(set)).sum::<i64>();
    let (available, present) =
        (|set: &Value| set["status"]["availableReplicas"].int(), |set: &Value| set["status"]["replicas"].int());
    let scale =
        |store: &mut Store, key: &Key, replicas: i64| store.edit(key, |set| set["spec"]["replicas"] = replicas.into());
    let old_replicas = sum(Fields::replicas);

    if is_paused {
        // It scales, but moves no pod to another template.
        scale(store, &new_key, (wanted - old_replicas).max(0));
    } else if spec["strategy"]["type"] == "Recreate" {
        old.iter().for_each(|(key, _)| scale(store, key, 0));
        // The old pods must be gone, not just stopping.
        if old.iter().all(|(_, set)| set.replicas() == 0 && owned.controlled(store, set).is_empty()) {
            scale(store, &new_key, wanted);
        }
    } else {
        let limit = |field, round_up| {
            let given = spec["strategy"]["rollingUpdate"][field].scaled(wanted, round_up);
            given.or(json!("25%").scaled(wanted, round_up)).unwrap_or(0).clamp(0, wanted)
        };
        let (surge, unavailable) = (limit("maxSurge", true), limit("maxUnavailable", false));
        let unavailable = if surge == 0 { unavailable.max(1) } else { unavailable };
        let replicas = (wanted + surge - old_replicas).max(new.replicas()).min(wanted);
        if replicas != new.replicas() {
            scale(store, &new_key, replicas);
        } else {
            // Old pods that are not available cost no availability, so they go first.
            let mut spare = old_replicas + available(&new).min(replicas) - (wanted - unavailable);
            let mut left: Vec<_> = old.iter().map(|(_, set)| set.replicas()).collect();
            for floor in [available, |_: &Value| 0] {
                for (left, (_, set)) in left.iter_mut().zip(&old) {
                    let taken = (*left - floor(set)).min(spare).max(0);
                    (*left, spare) = (*left - taken, spare - taken);
                }
            }
            old.iter().zip(left).for_each(|((key, _), left)| scale(store, key, left));
        }
    }

    let idle: Vec<_> = old.iter().filter(|(_, set)| set.replicas() == 0 && present(set) == 0).collect();
    for (key, _) in &idle[..idle.len().saturating_sub(REVISION_HISTORY)] {
        let _ = store.delete(key, &DeleteOptions::default());
    }
    let ready = |set: &Value| set["status"]["readyReplicas"].int();
    let status = json!({
        "replicas": sum(present) + present(&new), "updatedReplicas": present(&new),
        "readyReplicas": sum(ready) + ready(&new), "availableReplicas": sum(available) + available(&new),
    });
    owned::set_status(store, key, status);
}

fn has_template_of(set: &Value, deployment: &Value) -> bool {
    let (own, wanted) = (&set["spec"]["template"], &deployment["spec"]["template"]);
    let labels = |template: &Value| {
        let mut labels = template.labels().as_object().cloned().unwrap_or_default();
        labels.remove(TEMPLATE_HASH);
        labels
    };
    own["spec"] == wanted["spec"]
        && own["metadata"]["annotations"] == wanted["metadata"]["annotations"]
        && labels(own) == labels(wanted)
}

fn new_set(deployment: &Value) -> Value {
    let (spec, hash) = (&deployment["spec"], owned::template_hash(deployment));
    let mut set = json!({
        "apiVersion": "apps/v1", "kind": "ReplicaSet",
        "metadata": {"name": format!("{}-{hash}", deployment.name()), "namespace": deployment.namespace(), "ownerReferences": [owned::reference(deployment)]},
        "spec": {"replicas": 0, "minReadySeconds": spec["minReadySeconds"].int(), "selector": spec["selector"], "template": spec["template"]},
    });
    let label = json!({TEMPLATE_HASH: hash});
    json_patch::merge(
        &mut set["spec"],
        &json!({"selector": {"matchLabels": label}, "template": {"metadata": {"labels": label}}}),
    );
    set["metadata"]["labels"] = set["spec"]["template"].labels().clone();
    set
}
