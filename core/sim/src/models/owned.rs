//! Owner references: who owns what, and how a controller makes and stops its pods.

use std::collections::{BTreeMap, BTreeSet};
use std::hash::BuildHasher;
use std::sync::Arc;

use joiner_state::Kind;
use rustc_hash::{FxBuildHasher, FxHashSet};
use serde_json::{Value, json};

use crate::api::json::Fields;
use crate::api::{DeleteOptions, Key, Store, Write};

#[derive(Default)]
pub(super) struct Owned {
    /// By the owner's uid.
    dependents: BTreeMap<String, BTreeSet<Key>>,
    /// The pods that have no controller.
    pub(super) orphans: BTreeSet<Key>,
    uids: FxHashSet<String>,
}

impl Owned {
    /// Returns the dependents of an object that has been removed.
    pub(super) fn observe(&mut self, Write { key, old, object, is_removal, .. }: &Write) -> BTreeSet<Key> {
        if key.kind().is_none() || old.as_ref().is_some_and(|old| old.owners() == object.owners()) && !is_removal {
            return BTreeSet::new();
        }
        for uid in old.iter().flat_map(|old| old.owners()).map(|owner| owner["uid"].text()) {
            if self.dependents.get_mut(uid).is_some_and(|keys| keys.remove(key) && keys.is_empty()) {
                self.dependents.remove(uid);
            }
        }
        self.orphans.remove(key);
        if *is_removal {
            self.uids.remove(object.uid());
            return self.dependents.get(object.uid()).cloned().unwrap_or_default();
        }
        self.uids.insert(object.uid().into());
        for owner in object.owners() {
            self.dependents.entry(owner["uid"].text().into()).or_default().insert(key.clone());
        }
        self.orphans.extend((key.kind() == Some(Kind::Pod) && object.controller().is_none()).then(|| key.clone()));
        BTreeSet::new()
    }

    pub(super) fn has_lost_its_owners(&self, object: &Value) -> bool {
        !object.owners().is_empty() && object.owners().iter().all(|owner| !self.uids.contains(owner["uid"].text()))
    }

    /// The objects whose controller it is.
    pub(super) fn controlled(&self, store: &Store, owner: &Value) -> Vec<(Key, Arc<Value>)> {
        let keys = self.dependents.get(owner.uid()).into_iter().flatten();
        let objects = keys.filter_map(|key| Some((key.clone(), store.get(key)?.clone())));
        objects.filter(|(_, object)| object.controller().is_some_and(|it| it["uid"] == owner.uid())).collect()
    }
}

/// The key of an owner that `object` refers to.
pub(super) fn key_of(object: &Value, owner: &Value) -> Option<Key> {
    Some(Key::new(
        Kind::of(owner["apiVersion"].text(), owner["kind"].text())?,
        object.namespace(),
        owner["name"].text(),
    ))
}

pub(super) fn reference(owner: &Value) -> Value {
    json!({"apiVersion": owner["apiVersion"], "kind": owner["kind"], "name": owner.name(), "uid": owner.uid(), "controller": true})
}

/// A pod of the owner's template, which has a `generateName` and is not created yet.
pub(super) fn new_pod(owner: &Value) -> Value {
    let template = &owner["spec"]["template"];
    let mut metadata = json!({
        "generateName": format!("{}-", owner.name()), "namespace": owner.namespace(), "ownerReferences": [reference(owner)],
    });
    ["labels", "annotations"].iter().for_each(|field| metadata.set_field(field, template["metadata"][field].clone()));
    json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": template["spec"]})
}

pub(super) fn stop(store: &mut Store, pod: &Key) {
    // It may be gone already.
    let _ = store.delete(pod, &DeleteOptions::default());
}

pub(super) fn template_hash(owner: &Value) -> String {
    format!("{:010x}", FxBuildHasher.hash_one(owner["spec"]["template"].to_string()) >> 24)
}

/// Replaces the status, and notes that this generation has been seen.
pub(super) fn set_status(store: &mut Store, key: &Key, mut status: Value) {
    let Some(object) = store.get(key) else { return };
    status["observedGeneration"] = object["metadata"]["generation"].clone();
    if object["status"] != status {
        store.edit(key, |object| object["status"] = status);
    }
}
