//! The checks on `metadata`, which no CRD describes.

use serde_json::Value;

use super::{Findings, structure::wrong_type};
use crate::names::{label_value_fault, object_name_fault, qualified_name_fault};

const FIELDS: [&str; 15] = [
    "annotations",
    "creationTimestamp",
    "deletionGracePeriodSeconds",
    "deletionTimestamp",
    "finalizers",
    "generateName",
    "generation",
    "labels",
    "managedFields",
    "name",
    "namespace",
    "ownerReferences",
    "resourceVersion",
    "selfLink",
    "uid",
];

pub(super) fn check(metadata: &mut Value, findings: &mut Findings) {
    match (&metadata["name"], &metadata["generateName"]) {
        (Value::String(name), _) if !name.is_empty() => report(findings, "metadata.name", object_name_fault(name)),
        (Value::Null | Value::String(_), Value::String(prefix)) if !prefix.is_empty() => {
            report(findings, "metadata.generateName", object_name_fault(&format!("{prefix}x")));
        }
        (Value::Null | Value::String(_), _) => findings.refuse("metadata.name", "required; give the object a name"),
        (other, _) => findings.refuse("metadata.name", wrong_type("string", other)),
    }
    let Some(fields) = metadata.as_object_mut() else { return };
    fields.retain(|name, value| {
        let known = FIELDS.contains(&name.as_str());
        if !known {
            findings.unknown_field(&format!("metadata.{name}"), name, FIELDS);
        }
        known && !value.is_null()
    });
    for (field, are_labels) in [("labels", true), ("annotations", false)] {
        match fields.get_mut(field) {
            Some(Value::Object(entries)) => {
                for (key, value) in entries {
                    check_entry(&format!("metadata.{field}.{key}"), key, value, are_labels, findings);
                }
            }
            Some(other) => findings.refuse(&format!("metadata.{field}"), wrong_type("object", other)),
            None => {}
        }
    }
}

fn check_entry(path: &str, key: &str, value: &mut Value, is_label: bool, findings: &mut Findings) {
    // The domain of an annotation's key may have capitals.
    let fault = if is_label { qualified_name_fault(key) } else { qualified_name_fault(&key.to_lowercase()) };
    report(findings, path, fault);
    match value {
        Value::String(text) if is_label => report(findings, path, label_value_fault(text)),
        Value::String(_) => {}
        Value::Null => *value = "".into(),
        other => findings.refuse(path, wrong_type("string", other)),
    }
}

fn report(findings: &mut Findings, path: &str, fault: Option<String>) {
    if let Some(fault) = fault {
        findings.refuse(path, fault);
    }
}
