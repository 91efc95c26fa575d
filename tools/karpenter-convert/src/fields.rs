//! Reads a map field by field, so that unknown fields can be reported.

use serde_json::{Map, Value};

use crate::notes::Notes;

pub(crate) type Entries = Map<String, Value>;

/// The fields of a map that have not been taken yet. A null counts as absent, as it does to an API server.
#[must_use = "end with `finish` or `rest`"]
pub(crate) struct Fields<'a> {
    pub(crate) notes: &'a Notes,
    path: String,
    entries: Entries,
    known: Vec<&'static str>,
}

impl<'a> Fields<'a> {
    pub(crate) fn new(notes: &'a Notes, path: &str, value: Option<Value>) -> Self {
        let mut entries = match value {
            Some(Value::Object(entries)) => entries,
            None | Some(Value::Null) => Entries::new(),
            Some(_) => {
                notes.refuse(path, "must be a map; write key: value pairs");
                Entries::new()
            }
        };
        entries.retain(|_, value| !value.is_null());
        Self { notes, path: path.to_owned(), entries, known: Vec::new() }
    }

    pub(crate) fn path_of(&self, name: &str) -> String {
        if self.path.is_empty() { name.to_owned() } else { format!("{}.{name}", self.path) }
    }

    pub(crate) fn warn(&self, name: &str, message: impl Into<String>) {
        self.notes.warn(&self.path_of(name), message);
    }

    pub(crate) fn refuse(&self, name: &str, message: impl Into<String>) {
        self.notes.refuse(&self.path_of(name), message);
    }

    pub(crate) fn has(&self, name: &str) -> bool {
        self.entries.contains_key(name)
    }

    pub(crate) fn take(&mut self, name: &'static str) -> Option<Value> {
        self.known.push(name);
        self.entries.remove(name)
    }

    /// Those of the fields that are there, unchanged.
    pub(crate) fn take_all(&mut self, names: &[&'static str]) -> Entries {
        names.iter().filter_map(|name| Some(((*name).to_owned(), self.take(name)?))).collect()
    }

    pub(crate) fn map(&mut self, name: &'static str) -> Fields<'a> {
        Fields::new(self.notes, &self.path_of(name), self.take(name))
    }

    pub(crate) fn list(&mut self, name: &'static str) -> Vec<Value> {
        let entries = |value: Value| value.as_array().cloned();
        self.typed(name, "a list; begin each entry with a dash", entries).unwrap_or_default()
    }

    pub(crate) fn text(&mut self, name: &'static str) -> Option<String> {
        self.typed(name, "text; put it in quotes", |value| value.as_str().map(str::to_owned))
    }

    pub(crate) fn flag(&mut self, name: &'static str) -> Option<bool> {
        self.typed(name, "true or false, without quotes", |value| value.as_bool())
    }

    pub(crate) fn count(&mut self, name: &'static str) -> Option<u64> {
        self.typed(name, "a whole number of 0 or more, without quotes", |value| value.as_u64())
    }

    fn typed<T>(&mut self, name: &'static str, form: &str, read: impl FnOnce(Value) -> Option<T>) -> Option<T> {
        let value = read(self.take(name)?);
        if value.is_none() {
            self.refuse(name, format!("must be {form}"));
        }
        value
    }

    /// Hands over the fields that were not taken.
    pub(crate) fn rest(self) -> Entries {
        self.entries
    }

    /// Warns of the fields that were not taken.
    pub(crate) fn finish(mut self) {
        self.known.sort_unstable();
        for name in self.entries.keys() {
            self.warn(name, format!("unknown field, left out; the fields here are {}", self.known.join(", ")));
        }
    }
}

/// Sets a field, unless there is nothing in the value.
pub(crate) fn put(entries: &mut Entries, name: &str, value: impl Into<Value>) {
    match value.into() {
        Value::Null => {}
        Value::Object(inner) if inner.is_empty() => {}
        Value::Array(items) if items.is_empty() => {}
        value => {
            entries.insert(name.to_owned(), value);
        }
    }
}

/// A scalar as the text that it stands for.
pub(crate) fn scalar_text(value: &Value) -> Option<String> {
    match value {
        Value::String(text) => Some(text.clone()),
        Value::Number(_) | Value::Bool(_) => Some(value.to_string()),
        _ => None,
    }
}
