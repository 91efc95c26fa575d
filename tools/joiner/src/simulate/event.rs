//! The form of a timeline's event.

use std::time::Duration;

use joiner_model::Labels;
use joiner_sim::Action;
use serde_json::{Map, Value};

use super::flags::{duration, within_limit};

const ACTIONS: [&str; 5] = ["apply", "patch", "delete", "interruption", "shortage"];
const ONE_OF: &str = "one of apply, patch, delete, interruption and shortage";

/// The field, and what is wrong with it.
pub(super) type Fault = (String, String);

pub(super) fn fault(field: impl Into<String>, message: impl Into<String>) -> Fault {
    (field.into(), message.into())
}

pub(super) fn parse(event: Value) -> Result<(Duration, Action), Fault> {
    let Value::Object(mut fields) = event else {
        return Err(fault("", format!("this is not an event; write a map with `at` and {ONE_OF}")));
    };
    if fields.contains_key("kind") {
        return Err(fault("", "this is an object, not an event; put it under `apply` and add `at`, or give it to -f"));
    }
    if let Some(unknown) = fields.keys().find(|field| *field != "at" && !ACTIONS.contains(&field.as_str())) {
        return Err(fault(unknown, format!("unknown field; an event has `at` and {ONE_OF}")));
    }
    let at = time(&fields.remove("at").unwrap_or_default()).map_err(|message| fault("at", message))?;
    let mut actions = fields.into_iter();
    let (name, body) = actions.next().ok_or_else(|| fault("", format!("the event does nothing; add {ONE_OF}")))?;
    if let Some((second, _)) = actions.next() {
        return Err(fault(second, format!("cannot share an event with {name}; give each its own")));
    }
    let Value::Object(body) = body else { return Err(fault(name, "must be a map; write key: value pairs")) };
    let action = match name.as_str() {
        "apply" => named(body).map(Action::Apply),
        "patch" => named(body).map(Action::Patch),
        "delete" => named(body).map(Action::Delete),
        "interruption" => labels(&body, "count").and_then(|labels| {
            let count = body.get("count").map_or(Some(1), Value::as_u64).filter(|count| *count > 0);
            let count = count.ok_or_else(|| fault("count", "write a whole number above zero, without quotes"))?;
            Ok(Action::Interruption { labels, count: usize::try_from(count).unwrap_or(usize::MAX) })
        }),
        _ => labels(&body, "for").and_then(|labels| {
            let duration = time(body.get("for").unwrap_or(&Value::Null)).map_err(|message| fault("for", message))?;
            Ok(Action::Shortage { labels, duration })
        }),
    };
    Ok((at, action.map_err(|(field, message)| fault(format!("{name}.{field}"), message))?))
}

/// The inverse of [`parse`].
pub(super) fn to_value(at: Duration, action: Action) -> Value {
    let nanos = |duration: Duration| format!("{}ns", duration.as_nanos());
    let (name, body) = match action {
        Action::Apply(object) => ("apply", object),
        Action::Patch(object) => ("patch", object),
        Action::Delete(object) => ("delete", object),
        Action::Interruption { labels, count } => {
            ("interruption", serde_json::json!({"labels": labels, "count": count}))
        }
        Action::Shortage { labels, duration } => {
            ("shortage", serde_json::json!({"labels": labels, "for": nanos(duration)}))
        }
    };
    Value::from_iter([("at", nanos(at).into()), (name, body)])
}

fn time(value: &Value) -> Result<Duration, String> {
    const FIX: &str = "write seconds, such as 90, or a duration, such as 1h30m";
    let parsed = match (value.as_str(), value.as_f64()) {
        (Some(text), _) => duration(text),
        (_, Some(seconds)) if seconds >= 0.0 => {
            within_limit(Duration::try_from_secs_f64(seconds).unwrap_or(Duration::MAX))
        }
        _ if value.is_null() => return Err(format!("is missing; {FIX}")),
        _ => Err(FIX),
    };
    parsed.map_err(|fix| format!("cannot be {:.60}: {fix}", value.to_string()))
}

fn named(body: Map<String, Value>) -> Result<Value, Fault> {
    let object = Value::Object(body);
    for (field, example) in [("apiVersion", "apps/v1"), ("kind", "Deployment"), ("metadata.name", "web")] {
        if field.split('.').fold(&object, |value, step| &value[step]).as_str().is_none_or(str::is_empty) {
            return Err(fault(field, format!("is missing, or is not text; add one, such as {example}")));
        }
    }
    match &object["metadata"]["namespace"] {
        Value::Null | Value::String(_) => Ok(object),
        _ => Err(fault("metadata.namespace", "must be text; put it in quotes")),
    }
}

/// Of a cloud's event, whose one other field is `other`. With no labels it is about every node or offering.
fn labels(body: &Map<String, Value>, other: &str) -> Result<Labels, Fault> {
    if let Some(unknown) = body.keys().find(|field| *field != "labels" && *field != other) {
        return Err(fault(unknown, format!("unknown field; write `labels` and `{other}`")));
    }
    let label = |(key, value): (&String, &Value)| match value.as_str() {
        Some(value) => Ok((key.as_str().into(), value.into())),
        None => Err(fault(format!("labels.{key}"), "must be text; put it in quotes")),
    };
    match body.get("labels") {
        None => Ok(Labels::default()),
        Some(Value::Object(labels)) => labels.iter().map(label).collect(),
        Some(_) => Err(fault("labels", "must be a map, such as {karpenter.sh/capacity-type: spot}")),
    }
}
