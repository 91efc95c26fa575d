//! Which objects a list or a watch asks for.

use serde_json::{Value, json};

use crate::api::json::Fields;

pub(super) struct Selector {
    /// As a `LabelSelector`.
    labels: Value,
    /// A path, a value, and whether the field must equal it.
    fields: Vec<(String, String, bool)>,
}

impl Selector {
    /// An empty namespace is every namespace.
    pub(super) fn new(namespace: &str, labels: &str, fields: &str) -> Self {
        let in_namespace = (!namespace.is_empty()).then_some(("metadata.namespace", namespace, true));
        let fields = terms(fields).filter_map(comparison).chain(in_namespace);
        Self {
            labels: json!({"matchExpressions": Vec::from_iter(terms(labels).map(expression))}),
            fields: fields.map(|(path, value, is_equal)| (path.into(), value.into(), is_equal)).collect(),
        }
    }

    pub(super) fn selects(&self, object: &Value) -> bool {
        let read = |path: &str| path.split('.').fold(object, |value, part| &value[part]).text();
        self.fields.iter().all(|(path, value, is_equal)| (read(path) == value) == *is_equal)
            && self.labels.selects(object)
    }
}

/// Splits at the commas outside parentheses.
fn terms(text: &str) -> impl Iterator<Item = &str> {
    let mut is_in_set = false;
    let ends_term = move |c| {
        is_in_set = c == '(' || is_in_set && c != ')';
        c == ',' && !is_in_set
    };
    text.split(ends_term).map(str::trim).filter(|term| !term.is_empty())
}

fn comparison(term: &str) -> Option<(&str, &str, bool)> {
    let (key, value) = term.split_once('=')?;
    Some((key.trim_end_matches('!').trim(), value.trim_start_matches('=').trim(), !key.ends_with('!')))
}

fn expression(term: &str) -> Value {
    let (key, operator, values) = if let Some((key, value, is_equal)) = comparison(term) {
        (key, if is_equal { "In" } else { "NotIn" }, value)
    } else if let Some((head, set)) = term.split_once('(') {
        let (key, operator) = head.split_once(' ').unwrap_or_default();
        (key, if operator.trim() == "in" { "In" } else { "NotIn" }, set.trim_end_matches(')'))
    } else {
        term.strip_prefix('!').map_or((term, "Exists", ""), |key| (key, "DoesNotExist", ""))
    };
    json!({"key": key, "operator": operator, "values": Vec::from_iter(values.split(',').map(str::trim))})
}
