//! Nested maps, by dotted path.

use serde_json::{Value, json};

pub(super) fn get<'a>(tree: &'a Value, path: &str) -> &'a Value {
    path.split('.').fold(tree, |value, key| &value[key])
}

/// Removes a value, and the maps that this leaves empty.
pub(super) fn remove(tree: &mut Value, path: &str) -> Option<Value> {
    let fields = tree.as_object_mut()?;
    let Some((key, rest)) = path.split_once('.') else { return fields.remove(path) };
    let value = remove(fields.get_mut(key)?, rest)?;
    if fields[key] == json!({}) {
        fields.remove(key);
    }
    Some(value)
}

/// As [`remove`]. The charts wrote an unset value as null or as empty text.
pub(super) fn take(tree: &mut Value, path: &str) -> Option<Value> {
    remove(tree, path).filter(|value| !value.is_null() && value != "")
}

pub(super) fn set(tree: &mut Value, path: &str, value: Value) {
    merge(tree, path.rsplit('.').fold(value, |inner, key| json!({key: inner})));
}

pub(super) fn merge(tree: &mut Value, later: Value) {
    match (tree, later) {
        (Value::Object(fields), Value::Object(later)) => {
            later.into_iter().for_each(|(key, value)| merge(fields.entry(key).or_insert(Value::Null), value));
        }
        (tree, later) => *tree = later,
    }
}
