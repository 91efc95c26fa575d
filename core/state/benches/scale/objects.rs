//! What an API server adds to every object.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

use joiner_state::Kind;
use serde_json::{Map, Value, json};

pub(crate) const NOW: &str = "2026-06-01T12:00:00Z";
pub(crate) const EARLIER: &str = "2026-05-30T08:00:00Z";

pub(crate) fn hash(text: &str) -> u64 {
    BuildHasherDefault::<DefaultHasher>::default().hash_one(text)
}

pub(crate) fn uid(name: &str) -> String {
    let hex = format!("{:016x}{:016x}", hash(name), hash(&format!("{name}.")));
    [&hex[..8], &hex[8..12], &hex[12..16], &hex[16..20], &hex[20..]].join("-")
}

pub(crate) fn condition(type_: &str, status: &str, reason: &str) -> Value {
    let message = format!("the last check of {type_} came out as {status}");
    json!({"type": type_, "status": status, "reason": reason, "message": message, "lastTransitionTime": EARLIER})
}

pub(crate) fn owner(kind: Kind, name: &str) -> Value {
    let api_version = kind.api_resource().api_version;
    json!([{
        "apiVersion": api_version, "kind": kind.name(), "name": name, "uid": uid(name),
        "controller": true, "blockOwnerDeletion": true,
    }])
}

/// `name` may begin with a namespace.
pub(crate) fn stored(kind: Kind, name: &str, mut object: Value) -> (Kind, Value) {
    let api_version = kind.api_resource().api_version;
    let entry = |manager: &str, fields: Value| {
        json!({
            "manager": manager, "operation": "Update", "apiVersion": api_version, "time": EARLIER,
            "fieldsType": "FieldsV1", "fieldsV1": fields_of(&fields),
        })
    };
    let managed = json!([
        entry("kube-controller-manager", json!({"metadata": object["metadata"], "spec": object["spec"]})),
        entry("kubelet", json!({"status": object["status"]})),
    ]);
    (object["apiVersion"], object["kind"]) = (json!(api_version), json!(kind.name()));
    let metadata = &mut object["metadata"];
    match name.split_once('/') {
        Some((namespace, name)) => (metadata["namespace"], metadata["name"]) = (json!(namespace), json!(name)),
        None => metadata["name"] = json!(name),
    }
    if metadata["uid"].is_null() {
        metadata["uid"] = json!(uid(name));
    }
    (metadata["resourceVersion"], metadata["creationTimestamp"]) = (json!("918273645"), json!(EARLIER));
    metadata["managedFields"] = managed;
    (kind, object)
}

fn fields_of(value: &Value) -> Value {
    let item = |item: &Value| {
        let key = ["name", "type"].into_iter().find(|key| item[key].is_string())?;
        Some((format!("k:{}", json!({key: item[key]})), fields_of(item)))
    };
    let mut fields: Map<_, _> = match value {
        Value::Object(map) => map.iter().map(|(key, value)| (format!("f:{key}"), fields_of(value))).collect(),
        Value::Array(items) => items.iter().filter_map(item).collect(),
        _ => Map::new(),
    };
    if !fields.is_empty() {
        fields.insert(".".into(), json!({}));
    }
    fields.into()
}
