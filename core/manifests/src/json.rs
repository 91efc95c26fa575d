//! JSON: one value, or several in a row. A list is split into items before any of them is built.

use std::fmt;
use std::sync::Arc;

use serde::de::{DeserializeSeed, Error, MapAccess, SeqAccess, Visitor};
use serde_json::value::RawValue;
use serde_json::{Deserializer, Map, Value};

use crate::lists::{self, Items};
use crate::origin::{Repeats, Source};
use crate::{Diagnostic, Object, Origin, Sink, limits, scalar};

pub(crate) fn read(source: &Arc<Source>, sink: &mut Sink) -> Result<(), Diagnostic> {
    let syntax_error = |error: serde_json::Error| {
        let fix = "check the commas and quotes, remove any comments, or end the name in .yaml if it is YAML";
        let message = format!("not valid JSON: {} (column {}); {fix}", without_position(&error), error.column());
        Diagnostic::at(&source.name, error.line(), message)
    };
    Deserializer::from_str(&source.text)
        .into_iter()
        .try_for_each(|raw| document(source, raw.map_err(syntax_error)?, sink))
}

fn without_position(error: &serde_json::Error) -> String {
    let message = error.to_string();
    message.rsplit_once(" at line ").map_or(&*message, |(cause, _)| cause).to_owned()
}

fn document(source: &Arc<Source>, document: &RawValue, sink: &mut Sink) -> Result<(), Diagnostic> {
    let Some((list, raw_items)) = split(document) else { return lists::deliver(object(source, document)?, sink) };
    let mut items = Items::default();
    for item in raw_items {
        items.push(&list, object(source, item)?, sink)?;
    }
    items.finish(&list, sink)
}

/// The type and the items of a list, or of a bare array.
fn split(document: &RawValue) -> Option<(Map<String, Value>, Vec<&RawValue>)> {
    #[derive(serde::Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct List<'a> {
        api_version: Option<String>,
        kind: Option<String>,
        #[serde(borrow)]
        items: Vec<&'a RawValue>,
    }
    if document.get().starts_with('[') {
        return Some((Map::new(), serde_json::from_str(document.get()).ok()?));
    }
    let List { api_version, kind, items } = serde_json::from_str(document.get()).ok()?;
    lists::may_be_list(kind.as_deref()).then(|| {
        let fields = [("apiVersion".to_owned(), api_version.into()), ("kind".to_owned(), kind.into())];
        (fields.into_iter().collect(), items)
    })
}

fn object(source: &Arc<Source>, raw: &RawValue) -> Result<Object, Diagnostic> {
    let origin = Origin::new(source, raw.get().as_ptr().addr() - source.text.as_ptr().addr());
    if raw.get().len() > limits::OBJECT_BYTES {
        return Err(origin.diagnose("", limits::too_large()));
    }
    let mut repeats = Repeats::default();
    match (Tree { depth: 0, repeats: &mut repeats }).deserialize(&mut Deserializer::from_str(raw.get())) {
        Ok(value) => Ok(Object { value, origin, repeated: repeats.take() }),
        Err(error) => {
            let start = origin.diagnose("", without_position(&error));
            Err(Diagnostic { line: start.line.map(|line| line + error.line().saturating_sub(1)), ..start })
        }
    }
}

/// Builds a [`Value`], limiting its depth and noting repeated keys.
struct Tree<'a> {
    depth: usize,
    repeats: &'a mut Repeats,
}

impl Tree<'_> {
    fn child<E: Error>(&mut self) -> Result<Tree<'_>, E> {
        if self.depth >= limits::DEPTH {
            return Err(E::custom(limits::too_deep()));
        }
        Ok(Tree { depth: self.depth + 1, repeats: self.repeats })
    }
}

impl<'de> DeserializeSeed<'de> for Tree<'_> {
    type Value = Value;

    fn deserialize<D: serde::Deserializer<'de>>(self, deserializer: D) -> Result<Value, D::Error> {
        deserializer.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for Tree<'_> {
    type Value = Value;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a JSON value")
    }

    fn visit_unit<E>(self) -> Result<Value, E> {
        Ok(Value::Null)
    }

    fn visit_bool<E>(self, value: bool) -> Result<Value, E> {
        Ok(value.into())
    }

    fn visit_i64<E>(self, value: i64) -> Result<Value, E> {
        Ok(value.into())
    }

    fn visit_u64<E>(self, value: u64) -> Result<Value, E> {
        Ok(value.into())
    }

    fn visit_f64<E>(self, value: f64) -> Result<Value, E> {
        Ok(scalar::float(value))
    }

    fn visit_str<E>(self, value: &str) -> Result<Value, E> {
        Ok(value.into())
    }

    fn visit_seq<A: SeqAccess<'de>>(mut self, mut entries: A) -> Result<Value, A::Error> {
        let mut values = Vec::new();
        loop {
            let before = self.repeats.count();
            let Some(value) = entries.next_element_seed(self.child()?)? else { return Ok(Value::Array(values)) };
            self.repeats.nest(before, format_args!("[{}]", values.len()));
            values.push(value);
        }
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut entries: A) -> Result<Value, A::Error> {
        let mut map = Map::new();
        while let Some(key) = entries.next_key::<String>()? {
            let before = self.repeats.count();
            let value = entries.next_value_seed(self.child()?)?;
            self.repeats.nest(before, &key);
            if map.contains_key(&key) {
                self.repeats.note(&key);
            }
            map.insert(key, value);
        }
        Ok(Value::Object(map))
    }
}
