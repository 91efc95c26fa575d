//! Turns documents into objects: opens lists, and gives the items of a typed list their kind.

use serde_json::{Map, Value};

use crate::origin::Accepts;
use crate::{Diagnostic, Object, Sink};

/// Whether `items`, in a map whose `kind` is this or is not known yet, holds objects of their own.
pub(crate) fn may_be_list(kind: Option<&str>) -> bool {
    kind.is_none_or(|kind| kind.ends_with("List"))
}

/// The items of one list. kubectl writes `kind` after `items`, so those that need it wait for the list's end.
#[derive(Default)]
pub(crate) struct Items {
    waiting: Vec<Object>,
}

impl Items {
    /// `list` is as much of the list as has been read.
    pub(crate) fn push(
        &mut self,
        list: &Map<String, Value>,
        mut item: Object,
        sink: &mut Sink,
    ) -> Result<(), Diagnostic> {
        if inherit(list, &mut item.value) && self.waiting.is_empty() {
            return deliver(item, sink);
        }
        self.waiting.push(item);
        Ok(())
    }

    pub(crate) fn finish(self, list: &Map<String, Value>, sink: &mut Sink) -> Result<(), Diagnostic> {
        self.waiting.into_iter().try_for_each(|mut item| {
            inherit(list, &mut item.value);
            deliver(item, sink)
        })
    }
}

/// Gives an item the type of its list. Returns false if it may still need a `kind` or `apiVersion` that comes later.
fn inherit(list: &Map<String, Value>, item: &mut Value) -> bool {
    let Some(item) = item.as_object_mut() else { return true };
    let kind = list.get("kind").and_then(Value::as_str).and_then(|kind| kind.strip_suffix("List"));
    if let (Some(kind), Some(version)) = (kind.filter(|kind| !kind.is_empty()), list.get("apiVersion")) {
        item.entry("kind").or_insert_with(|| kind.into());
        item.entry("apiVersion").or_insert_with(|| version.clone());
    }
    list.contains_key("kind") && list.contains_key("apiVersion")
        || item.contains_key("kind") && item.contains_key("apiVersion")
}

/// Hands on an object, or each item if it is a list.
pub(crate) fn deliver(object: Object, sink: &mut Sink) -> Result<(), Diagnostic> {
    let Object { value, origin, repeated } = object;
    let mut map = match value {
        Value::Null => return Ok(()),
        value if origin.accepts() == Accepts::Anything => return sink(Object { value, origin, repeated }),
        Value::Object(map) if map.is_empty() => return Ok(()),
        Value::Object(map) => map,
        other => {
            let fix = match other.as_str().unwrap_or_default() {
                text if text.contains('\u{a0}') => "replace its no-break spaces with plain ones",
                text if text.starts_with("//") || text.starts_with("/*") => "JSON has no comments, so remove this one",
                _ => "write a map with apiVersion and kind",
            };
            return Err(origin.diagnose("", format!("this is not a Kubernetes object; {fix}")));
        }
    };
    if let Some(field) = repeated.iter().find(|field| matches!(field.as_str(), "apiVersion" | "kind" | "items")) {
        return Err(origin.diagnose(field, "is given twice; if a new object starts here, put a line of --- before it"));
    }
    let kind = map.get("kind").and_then(Value::as_str);
    if may_be_list(kind) && map.get("items").is_some_and(|items| items.is_array() || items.is_null()) {
        let mut items = Items::default();
        if let Some(Value::Array(values)) = map.remove("items") {
            for (index, value) in values.into_iter().enumerate() {
                items.push(&map, Object { value, origin: origin.item(index), repeated: Vec::new() }, sink)?;
            }
        }
        return items.finish(&map, sink);
    }
    if kind == Some("List") {
        return Err(origin.diagnose("items", "must be a list of objects"));
    }
    // Passing over a misspelt list would drop all that it holds.
    let holds_objects = |items: &Vec<Value>| items.iter().any(|item| item.get("kind").is_some());
    let has_name = map.get("metadata").is_some_and(|metadata| metadata.get("name").is_some());
    if let Some((kind, items)) = kind.zip(map.get("items").filter(|items| items.is_array() || items.is_null()))
        && (!has_name || items.as_array().is_some_and(holds_objects))
    {
        let fix = "write `kind: List`, or a kind such as PodList";
        return Err(origin.diagnose("kind", format!("{kind} is no kind of list, yet it has items; {fix}")));
    }
    let is_object = |item: &Value| item.get("kind").is_some() && item.get("apiVersion").is_some();
    let holds_typed =
        |(_, value): &(&String, &Value)| value.as_array().is_some_and(|items| items.iter().any(is_object));
    if let Some((field, _)) = map.iter().find(holds_typed).filter(|_| !has_name) {
        return Err(
            origin.diagnose(field, "holds objects that would not be read; write `kind: List`, and call it items")
        );
    }
    if origin.accepts() == Accepts::Untyped && !map.contains_key("kind") && !map.contains_key("apiVersion") {
        return sink(Object { value: Value::Object(map), origin, repeated });
    }
    for (field, example) in [("kind", "Deployment"), ("apiVersion", "apps/v1")] {
        let given = map.get(field).and_then(Value::as_str).unwrap_or_default();
        if let Some(odd) = given.chars().find(|c| !c.is_ascii_alphanumeric() && !"./-".contains(*c)) {
            let message = format!("has the character {}; retype it in plain letters", odd.escape_unicode());
            return Err(origin.diagnose(field, message));
        }
        if given.is_empty() {
            let fix = format!("add one, such as `{field}: {example}`, or leave the file out if it is no manifest");
            return Err(origin.diagnose(field, format!("is missing, or is not text; {fix}")));
        }
    }
    sink(Object { value: Value::Object(map), origin, repeated })
}
