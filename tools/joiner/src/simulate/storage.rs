//! Completes the storage of manifests. A plan takes what they lack to exist, but the controller would wait for it.

use std::collections::{BTreeMap, BTreeSet};

use joiner_sim::Fields;
use joiner_state::{Kind, ObjectKey};
use serde_json::{Value, json};

const DEFAULT_CLASS: &str = "storageclass.kubernetes.io/is-default-class";

pub(super) fn complete(objects: &mut BTreeMap<ObjectKey, Value>) {
    let given = BTreeSet::from_iter(objects.keys().cloned());
    let exists = |kind, namespace: &str, name: &str| given.contains(&ObjectKey::new(kind, namespace, name));
    let mut classes = BTreeSet::new();
    for (key, object) in objects.iter_mut().filter(|(_, object)| object.uid().is_empty()) {
        let mut claims = object["spec"]["volumeClaimTemplates"].items().to_vec();
        if key.kind == Kind::PersistentVolumeClaim {
            if !exists(Kind::PersistentVolume, "", object["spec"]["volumeName"].text()) {
                object["spec"].set_field("volumeName", Value::Null);
            }
            claims.push(object.clone());
        }
        let path = if key.kind == Kind::Pod { "/spec/volumes" } else { "/spec/template/spec/volumes" };
        if let Some(Value::Array(volumes)) = object.pointer_mut(path) {
            let is_given = |name: &str| exists(Kind::PersistentVolumeClaim, &key.namespace, name);
            volumes.retain(|volume| volume["persistentVolumeClaim"]["claimName"].as_str().is_none_or(is_given));
            claims.extend(volumes.iter().filter_map(|it| it["ephemeral"].get("volumeClaimTemplate")).cloned());
        }
        classes.extend(claims.iter().map(|claim| claim["spec"]["storageClassName"].as_str().map(str::to_owned)));
    }
    let has_default = objects.values().any(|it| it["metadata"]["annotations"][DEFAULT_CLASS] == "true");
    for class in classes.into_iter().filter(|class| class.as_ref().map_or(!has_default, |name| !name.is_empty())) {
        let name = class.as_deref().unwrap_or("assumed-default");
        objects.entry(ObjectKey::new(Kind::StorageClass, "", name)).or_insert_with(|| {
            json!({
                "apiVersion": "storage.k8s.io/v1", "kind": "StorageClass",
                "metadata": {"name": name, "annotations": {DEFAULT_CLASS: class.is_none().to_string()}},
                "provisioner": "joiner.sh/assumed", "volumeBindingMode": "WaitForFirstConsumer",
            })
        });
    }
}
