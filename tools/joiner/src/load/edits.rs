//! Tells the objects that describe a cluster from edits to it, and remembers what each edit replaces.

use std::collections::BTreeMap;

use joiner_manifests::Origin;
use joiner_state::{Kind, Object, ObjectKey};
use serde_json::Value;

use super::classes::Classes;

#[derive(Default)]
pub(super) struct Edits {
    /// What each edited object was before, unless it is new.
    pub(super) earlier: BTreeMap<ObjectKey, Option<Object>>,
    /// The same with all their fields, if the input keeps those.
    pub(super) earlier_whole: BTreeMap<ObjectKey, Option<Value>>,
    /// Set once a node class is edited.
    pub(super) earlier_classes: Option<Classes>,
    base: Base,
}

/// What has been read of a cluster so far.
#[derive(Default)]
enum Base {
    #[default]
    Nothing,
    /// Nodes or running pods, the last of them at this origin. More may follow, since a dump can span files.
    Dump(Origin),
    /// All of it.
    Whole,
}

impl Edits {
    pub(super) fn is_empty(&self) -> bool {
        self.earlier.is_empty() && self.earlier_classes.is_none()
    }

    /// Whether nodes or running pods are known, or that there are none.
    pub(super) fn has_cluster(&self) -> bool {
        !matches!(self.base, Base::Nothing)
    }

    /// Whatever is read from now on is an edit.
    pub(super) fn begin(&mut self) {
        self.base = Base::Whole;
    }

    /// Records an object of a file, and returns whether it is an edit.
    pub(super) fn is_edit(&mut self, object: &Value, origin: &Origin, is_new: bool) -> bool {
        let is_running =
            object["kind"] == "Node" || (object["kind"] == "Pod" && object["spec"]["nodeName"].is_string());
        match &self.base {
            Base::Whole => true,
            _ if is_running && is_new => {
                *self = Self { base: Base::Dump(origin.clone()), ..Self::default() };
                false
            }
            Base::Dump(dump) => !is_new || (object["metadata"]["uid"].is_null() && !origin.is_in_file_of(dump)),
            Base::Nothing => false,
        }
    }

    /// The objects as they were before any edit.
    pub(super) fn undone<'a>(&'a self, objects: &'a BTreeMap<ObjectKey, Object>) -> impl Iterator<Item = &'a Object> {
        objects.iter().filter_map(|(key, object)| self.earlier.get(key).map_or(Some(object), Option::as_ref))
    }
}

/// The earlier PVC or ResourceClaim, if it is bound and the edit names no binding. Applying such an edit would not
/// unbind it.
pub(super) fn still_bound(edit: &Value, earlier: &Object) -> Option<Value> {
    let binding = match earlier.key().kind {
        Kind::PersistentVolumeClaim => "/spec/volumeName",
        Kind::ResourceClaim => "/status/allocation",
        _ => return None,
    };
    earlier.export().ok().filter(|earlier| earlier.pointer(binding).is_some() && edit.pointer(binding).is_none())
}

/// An edited class keeps its earlier status, since only the provider can look up subnets, images and reservations.
pub(super) fn keep_resolved(edit: &mut Value, earlier: &Value) {
    if let Some(status) = earlier["status"].as_object().filter(|_| edit["status"].is_null()) {
        let resolved = status.iter().filter(|(field, _)| *field != "conditions");
        edit["status"] = resolved.map(|(field, value)| (field.clone(), value.clone())).collect();
    }
}

/// A whole object with its type and namespace, which a list's items and manifests may leave out.
pub(super) fn as_stored(key: &ObjectKey, mut object: Value) -> Value {
    let Some(fields) = object.as_object_mut() else { return object };
    fields.insert("apiVersion".to_owned(), key.kind.api_resource().api_version.into());
    fields.insert("kind".to_owned(), key.kind.name().into());
    if let Some(metadata) = fields.get_mut("metadata").and_then(Value::as_object_mut) {
        // They are most of a dump, and nothing reads them.
        metadata.remove("managedFields");
        if let Some(annotations) = metadata.get_mut("annotations").and_then(Value::as_object_mut) {
            annotations.remove("kubectl.kubernetes.io/last-applied-configuration");
        }
        metadata.remove("namespace");
        if key.kind.is_namespaced() {
            metadata.insert("namespace".to_owned(), Value::from(&*key.namespace));
        }
    }
    object
}
