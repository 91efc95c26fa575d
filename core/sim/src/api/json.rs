//! The fields of an object as JSON. A missing one reads as empty.

use joiner_model::Timestamp;
use serde_json::{Value, json};

/// As the API server writes it: in whole seconds.
pub(crate) fn time(at: Timestamp) -> Value {
    format!("{at:.0}").into()
}

pub trait Fields {
    fn value(&self) -> &Value;

    fn value_mut(&mut self) -> &mut Value;

    fn text(&self) -> &str {
        self.value().as_str().unwrap_or_default()
    }

    fn int(&self) -> i64 {
        self.value().as_i64().unwrap_or_default()
    }

    fn items(&self) -> &[Value] {
        self.value().as_array().map_or(&[], Vec::as_slice)
    }

    fn name(&self) -> &str {
        self.value()["metadata"]["name"].text()
    }

    fn namespace(&self) -> &str {
        self.value()["metadata"]["namespace"].text()
    }

    fn uid(&self) -> &str {
        self.value()["metadata"]["uid"].text()
    }

    fn labels(&self) -> &Value {
        &self.value()["metadata"]["labels"]
    }

    fn finalizers(&self) -> &[Value] {
        self.value()["metadata"]["finalizers"].items()
    }

    fn owners(&self) -> &[Value] {
        self.value()["metadata"]["ownerReferences"].items()
    }

    fn controller(&self) -> Option<&Value> {
        self.owners().iter().find(|owner| owner["controller"] == true)
    }

    fn is_deleting(&self) -> bool {
        !self.value()["metadata"]["deletionTimestamp"].is_null()
    }

    fn is_finished(&self) -> bool {
        matches!(self.value()["status"]["phase"].text(), "Succeeded" | "Failed")
    }

    fn is_active(&self) -> bool {
        !self.is_deleting() && !self.is_finished()
    }

    fn replicas(&self) -> i64 {
        self.value()["spec"]["replicas"].as_i64().unwrap_or(1)
    }

    fn condition(&self, type_: &str) -> &Value {
        self.value()["status"]["conditions"].items().iter().find(|it| it["type"] == type_).unwrap_or(&Value::Null)
    }

    fn is_ready(&self) -> bool {
        self.condition("Ready")["status"] == "True"
    }

    /// A count, or a percentage of `total`.
    fn scaled(&self, total: i64, round_up: bool) -> Option<i64> {
        let percent = || self.text().strip_suffix('%')?.parse::<u16>().ok().map(i64::from);
        self.value().as_i64().or_else(|| Some((percent()? * total + if round_up { 99 } else { 0 }) / 100))
    }

    /// Whether this label selector selects the object. A missing selector selects nothing.
    fn selects(&self, object: &Value) -> bool {
        let (selector, labels) = (self.value(), object.labels());
        let meets = |it: &Value| {
            let value = &labels[it["key"].text()];
            match it["operator"].text() {
                "In" => it["values"].items().contains(value),
                "NotIn" => !it["values"].items().contains(value),
                operator => value.is_null() == (operator == "DoesNotExist"),
            }
        };
        selector.is_object()
            && selector["matchLabels"].as_object().into_iter().flatten().all(|(key, value)| labels[key] == *value)
            && selector["matchExpressions"].items().iter().all(meets)
    }

    /// Null removes the field.
    fn set_field(&mut self, field: &str, value: Value) {
        match self.value_mut() {
            Value::Object(fields) if value.is_null() => _ = fields.remove(field),
            Value::Object(fields) => _ = fields.insert(field.into(), value),
            other if !value.is_null() => *other = json!({field: value}),
            _ => {}
        }
    }

    fn default_field(&mut self, field: &str, value: impl Into<Value>) {
        if self.value()[field].is_null() {
            self.set_field(field, value.into());
        }
    }

    fn push(&mut self, field: &str, item: Value) {
        let items = self.value()[field].items().iter().cloned().chain([item]).collect();
        self.set_field(field, items);
    }

    fn remove_metadata(&mut self, fields: &[&str]) {
        fields.iter().for_each(|field| self.value_mut()["metadata"].set_field(field, Value::Null));
    }

    fn set_condition(&mut self, type_: &str, is_true: bool, reason: &str, now: Timestamp) {
        let status = if is_true { "True" } else { "False" };
        if self.condition(type_)["status"] != status {
            let others = self.value()["status"]["conditions"].items().iter().filter(|it| it["type"] != type_).cloned();
            let new = json!({"type": type_, "status": status, "reason": reason, "lastTransitionTime": time(now)});
            let conditions = others.chain([new]).collect();
            self.value_mut()["status"].set_field("conditions", conditions);
        }
    }
}

impl Fields for Value {
    fn value(&self) -> &Value {
        self
    }

    fn value_mut(&mut self) -> &mut Value {
        self
    }
}
