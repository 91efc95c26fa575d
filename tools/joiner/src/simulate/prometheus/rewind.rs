//! Moves a cluster of today back to the start of the replay.

use joiner_model::{Timestamp, keys};
use serde_json::Value;

/// Shifts the objects' times so that none is after `start`, which keeps their ages. Otherwise a node would seem to have
/// been launched in the future, and would be neither consolidated nor expired until then.
pub(super) fn rewind<'a>(objects: impl Iterator<Item = &'a mut Value>, start: Timestamp) {
    let mut times = Vec::new();
    for object in objects {
        if let Some(Value::Object(annotations)) = object.pointer_mut("/metadata/annotations") {
            annotations.remove(keys::COOLDOWN);
        }
        let parts = object.as_object_mut().into_iter().flatten().filter(|(name, _)| *name != "spec");
        parts.for_each(|(_, part)| find_times(part, &mut times));
    }
    let Some(latest) = times.iter().map(|(time, _)| *time).max().filter(|latest| *latest > start) else { return };
    for (time, field) in times {
        *field = time.checked_sub(latest.duration_since(start)).unwrap_or(start).to_string().into();
    }
}

fn find_times<'a>(value: &'a mut Value, times: &mut Vec<(Timestamp, &'a mut Value)>) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(|item| find_times(item, times)),
        Value::Object(fields) => {
            for (name, field) in fields {
                let is_time =
                    name.ends_with("Time") || name.ends_with("Timestamp") || name == keys::TERMINATION_DEADLINE;
                match field.as_str().filter(|_| is_time).and_then(|text| text.parse().ok()) {
                    Some(time) => times.push((time, field)),
                    None => find_times(field, times),
                }
            }
        }
        _ => {}
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn objects_keep_their_ages() {
        let claim = |created, ready| json!({"metadata": {"creationTimestamp": created}, "status": {"conditions": [{"lastTransitionTime": ready}]}});
        let mut objects = [claim("2026-03-08T09:00:00Z", "2026-03-08T12:00:00Z")];
        rewind(objects.iter_mut(), "2026-03-01T00:00:00Z".parse().unwrap());
        assert_eq!(objects, [claim("2026-02-28T21:00:00Z", "2026-03-01T00:00:00Z")]);
    }
}
