//! The objects that say which devices a scenario's types and nodes have.

use serde_json::{Value, json};

/// The value of a pool's annotation, from each type's name and devices.
pub(super) fn annotation<'a>(types: impl Iterator<Item = (&'a String, &'a Value)>) -> Option<String> {
    let entry = |(name, devices): (&String, &Value)| super::filled(json!({"instanceTypes": [name]}), devices);
    let devices: Vec<_> = types.map(entry).collect();
    (!devices.is_empty()).then(|| json!({"version": 1, "devices": devices}).to_string())
}

/// A complete pool of one driver, named after the node, whose devices are `device-0` and so on.
pub(super) fn slice(node: &str, kinds: &[Value]) -> Option<Value> {
    let each = kinds.iter().flat_map(|it| std::iter::repeat_n(it, it["count"].as_u64().unwrap_or(0) as usize));
    let device = |(at, it): (usize, &Value)| json!({"name": format!("device-{at}"), "attributes": it["attributes"], "capacity": it["capacity"]});
    Some(json!({
        "apiVersion": "resource.k8s.io/v1", "kind": "ResourceSlice", "metadata": {"name": node},
        "spec": {
            "driver": kinds.first()?["driver"], "nodeName": node, "devices": Value::from_iter(each.enumerate().map(device)),
            "pool": {"name": node, "generation": 1, "resourceSliceCount": 1},
        },
    }))
}
