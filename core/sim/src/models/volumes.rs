//! Dynamic provisioning. A volume that waits for its first consumer is tied to the zone of that pod's node.

use joiner_model::keys;
use joiner_state::Kind;
use serde_json::{Value, json};

use crate::api::json::Fields;
use crate::api::{Key, Store};

pub(super) fn sync(store: &mut Store, key: &Key, claim: &Value) {
    if class_of(store, claim).is_some_and(|class| class["volumeBindingMode"] != "WaitForFirstConsumer") {
        provision(store, key, None);
    }
}

pub(super) fn create_ephemeral_claims(store: &mut Store, pod: &Value) {
    for volume in pod["spec"]["volumes"].items().iter().filter(|it| it["ephemeral"].is_object() && pod.is_active()) {
        let name = format!("{}-{}", pod.name(), volume["name"].text());
        let owner =
            json!({"apiVersion": "v1", "kind": "Pod", "name": pod.name(), "uid": pod.uid(), "controller": true});
        let metadata = json!({"name": name, "namespace": pod.namespace(), "ownerReferences": [owner]});
        let spec = &volume["ephemeral"]["volumeClaimTemplate"]["spec"];
        // It may exist already.
        let _ = store
            .create(json!({"apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": metadata, "spec": spec}));
    }
}

fn class_of<'s>(store: &'s Store, claim: &Value) -> Option<&'s Value> {
    Some(store.get(&Key::new(Kind::StorageClass, "", claim["spec"]["storageClassName"].text()))?)
}

/// Binds the claim to a new volume, unless it has one.
pub(super) fn provision(store: &mut Store, key: &Key, zone: Option<&str>) {
    let Some(claim) = store.get(key).filter(|claim| claim["spec"]["volumeName"].is_null()) else { return };
    let (Some(class), name) = (class_of(store, claim), format!("pvc-{}", claim.uid())) else { return };
    let mut spec = json!({
        "accessModes": claim["spec"]["accessModes"], "capacity": claim["spec"]["resources"]["requests"], "storageClassName": class.name(),
        "csi": {"driver": class["provisioner"], "volumeHandle": name}, "claimRef": {"namespace": key.namespace, "name": key.name},
    });
    if let Some(zone) = zone {
        let term = json!({"matchExpressions": [{"key": keys::ZONE, "operator": "In", "values": [zone]}]});
        spec["nodeAffinity"] = json!({"required": {"nodeSelectorTerms": [term]}});
    }
    let _ =
        store.create(json!({"apiVersion": "v1", "kind": "PersistentVolume", "metadata": {"name": name}, "spec": spec}));
    let bound = json!({"metadata": {"annotations": {"pv.kubernetes.io/bind-completed": "yes"}}, "spec": {"volumeName": name}, "status": {"phase": "Bound"}});
    store.edit(key, |claim| json_patch::merge(claim, &bound));
}
