//! Merge patches from two states of an object.

use joiner_state::NodeRecord;
use serde::Serialize;
use serde_json::{Map, Value, json};

use super::{Call, path};

/// Writes the labels, annotations, finalizers, owners, taints and cordon that differ. Fails if `old` is out of date.
pub(crate) fn node_patch(old: &NodeRecord, new: &NodeRecord) -> Option<Call> {
    let written = |node: &NodeRecord| {
        let NodeRecord { labels, annotations, finalizers, owners, taints, cordoned, .. } = node;
        let metadata =
            json!({"labels": labels, "annotations": annotations, "finalizers": finalizers, "ownerReferences": owners});
        json!({"metadata": metadata, "spec": {"taints": taints, "unschedulable": cordoned}})
    };
    let mut patch = changes(&written(old), &written(new))?;
    patch["metadata"]["resourceVersion"] = json!(old.resource_version);
    Some(Call::merge_patch(path::node(&old.name), &patch))
}

/// The merge patch from `old` to `new`, if they differ.
pub(crate) fn diff<T: Serialize + PartialEq>(old: &T, new: &T) -> Option<Value> {
    (old != new).then(|| changes(&json!(old), &json!(new))).flatten()
}

fn changes(old: &Value, new: &Value) -> Option<Value> {
    let (Value::Object(old), Value::Object(new)) = (old, new) else {
        return (old != new).then(|| new.clone());
    };
    let removed = old.keys().filter(|key| !new.contains_key(*key)).map(|key| (key.clone(), Value::Null));
    let changed = new
        .iter()
        .filter_map(|(key, value)| Some((key.clone(), changes(old.get(key).unwrap_or(&Value::Null), value)?)));
    let patch: Map<_, _> = removed.chain(changed).collect();
    (!patch.is_empty()).then_some(Value::Object(patch))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_patch_names_only_what_changed() {
        let old = json!({"same": {"a": 1}, "map": {"keep": 1, "drop": 2}, "list": [1, 2]});
        let new = json!({"same": {"a": 1}, "map": {"keep": 1, "add": 3}, "list": [1]});
        assert_eq!(diff(&old, &new), Some(json!({"map": {"drop": null, "add": 3}, "list": [1]})));
        assert_eq!(diff(&old, &old), None);
    }
}
