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
    let past = times.iter().filter(|(_, is_deadline, _)| !is_deadline);
    let Some(latest) = past.map(|(time, ..)| *time).max().filter(|latest| *latest > start) else { return };
    for (time, _, field) in times {
        *field = time.checked_sub(latest.duration_since(start)).unwrap_or(start).to_string().into();
    }
}

/// Each with whether it is a deadline, which may lie in the future.
fn find_times<'a>(value: &'a mut Value, times: &mut Vec<(Timestamp, bool, &'a mut Value)>) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(|item| find_times(item, times)),
        Value::Object(fields) => {
            for (name, field) in fields {
                let is_deadline = name == "deletionTimestamp" || name == keys::TERMINATION_DEADLINE;
                let is_time = is_deadline || name.ends_with("Time") || name.ends_with("Timestamp");
                match field.as_str().filter(|_| is_time).and_then(|text| text.parse().ok()) {
                    Some(time) => times.push((time, is_deadline, field)),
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

    #[test]
    fn a_deadline_stays_in_the_future() {
        let pod = |created, deleted| json!({"metadata": {"creationTimestamp": created, "deletionTimestamp": deleted}});
        let mut objects = [pod("2026-03-08T00:00:00Z", "2026-03-10T00:00:00Z")];
        rewind(objects.iter_mut(), "2026-03-01T00:00:00Z".parse().unwrap());
        assert_eq!(objects, [pod("2026-03-01T00:00:00Z", "2026-03-03T00:00:00Z")]);
    }
}
