//! YAML: builds values from the parser's events, one object at a time.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use serde_json::{Map, Value};
use serde_saphyr::granit_parser::{Event, Marker, Parser, ScalarStyle, ScanError, StrInput, Tag};

use crate::files::NOT_UTF8;
use crate::lists::{self, Items};
use crate::origin::{Repeats, Source, yaml_options};
use crate::{Diagnostic, Object, Origin, Sink, limits, scalar};

type Result<T> = std::result::Result<T, Diagnostic>;

pub(crate) fn read(source: &Arc<Source>, sink: &mut Sink) -> Result<()> {
    let mut reader = Reader {
        source,
        parser: Parser::new_from_str_with_options(&source.text, yaml_options()),
        at: Marker::new(0, 1, 0),
        anchors: BTreeMap::new(),
        copied: 0,
        object: Progress::default(),
    };
    loop {
        match reader.next()? {
            Event::StreamEnd => return Ok(()),
            Event::DocumentEnd => reader.anchors.clear(),
            event if event.is_node() => reader.document(event, sink)?,
            _ => {}
        }
    }
}

struct Reader<'a> {
    source: &'a Arc<Source>,
    parser: Parser<'a, StrInput<'a>>,
    /// Where the latest event starts.
    at: Marker,
    anchors: BTreeMap<usize, Value>,
    /// Bytes that anchors and aliases have copied in the whole file.
    copied: usize,
    object: Progress,
}

/// What is tracked for the object that is being built.
#[derive(Default)]
struct Progress {
    start: usize,
    copied: usize,
    repeats: Repeats,
}

/// A map that is being built.
#[derive(Default)]
struct Fields {
    map: Map<String, Value>,
    /// Keys that came from `<<`, which the map's own may override.
    merged: BTreeSet<String>,
}

impl<'a> Reader<'a> {
    fn next(&mut self) -> Result<Event<'a>> {
        match self.parser.next_event() {
            Some(Ok((event, span))) => {
                self.at = span.start;
                Ok(event)
            }
            Some(Err(error)) => Err(self.syntax_error(&error)),
            None => Ok(Event::StreamEnd),
        }
    }

    /// The start of a collection's next entry, or `None` at its end.
    fn entry(&mut self) -> Result<Option<Event<'a>>> {
        Ok(Some(self.next()?).filter(Event::is_node))
    }

    fn offset(&self) -> usize {
        self.at.byte_offset().unwrap_or(self.object.start)
    }

    fn error(&self, message: impl Into<String>) -> Diagnostic {
        Diagnostic::at(&self.source.name, self.at.line(), message)
    }

    fn syntax_error(&self, error: &ScanError) -> Diagnostic {
        let (line, cause) = (error.marker().line(), error.info());
        let text = self.source.text.lines().nth(line.saturating_sub(1)).unwrap_or_default();
        let indent = &text[..text.len() - text.trim_start().len()];
        let message = match () {
            () if cause.contains("recursion limit") => limits::too_deep(),
            () if text.contains("{{") && !text.contains("{{{") => UNRENDERED.to_owned(),
            () if text.contains('\0') => NOT_UTF8.to_owned(),
            () if text.contains('\u{feff}') => format!("not valid YAML: {cause}; remove the byte-order mark (U+FEFF)"),
            () if self.at_second_json_value(error) => SEVERAL_VALUES.to_owned(),
            () if text.starts_with("```") => "this is a Markdown fence; remove it".to_owned(),
            () if text.contains('\u{a0}') => {
                format!("not valid YAML: {cause}; replace no-break spaces with plain ones")
            }
            () if indent.contains(|c| c != ' ') => format!("not valid YAML: {cause}; indent with plain spaces only"),
            () => format!(
                "not valid YAML: {cause} (column {}); check the indentation and quotes",
                error.marker().col() + 1
            ),
        };
        Diagnostic::at(&self.source.name, line, message)
    }

    fn at_second_json_value(&self, error: &ScanError) -> bool {
        let halves = error.marker().byte_offset().and_then(|offset| self.source.text.split_at_checked(offset));
        halves.is_some_and(|(before, rest)| before.trim_end().ends_with('}') && rest.starts_with('{'))
    }

    fn document(&mut self, root: Event<'a>, sink: &mut Sink) -> Result<()> {
        let origin = self.begin_object();
        let (mut fields, mut items, mut is_list) = (Fields::default(), Items::default(), false);
        match root {
            Event::SequenceStart(..) => self.items(&fields.map, &mut items, sink)?,
            Event::MappingStart(..) => {
                while let Some(key) = self.entry()? {
                    let (key, start) = (self.key(key)?, self.next()?);
                    let kind = fields.map.get("kind").and_then(Value::as_str);
                    if key.as_deref() == Some("items")
                        && matches!(start, Event::SequenceStart(..))
                        && lists::may_be_list(kind)
                        && !is_list
                    {
                        is_list = true;
                        self.items(&fields.map, &mut items, sink)?;
                        fields.map.insert("items".to_owned(), Value::Null);
                    } else {
                        self.field(&mut fields, key, start, 0)?;
                    }
                }
            }
            scalar => {
                let value = self.value(scalar, 0)?;
                return lists::deliver(self.end_object(value, origin), sink);
            }
        }
        items.finish(&fields.map, sink)?;
        lists::deliver(self.end_object(Value::Object(fields.map), origin), sink)
    }

    fn items(&mut self, list: &Map<String, Value>, items: &mut Items, sink: &mut Sink) -> Result<()> {
        let outer = std::mem::take(&mut self.object);
        while let Some(start) = self.entry()? {
            let origin = self.begin_object();
            let value = self.value(start, 0)?;
            items.push(list, self.end_object(value, origin), sink)?;
        }
        self.object = Progress { start: self.offset(), ..outer };
        Ok(())
    }

    fn begin_object(&mut self) -> Origin {
        self.object = Progress { start: self.offset(), ..Progress::default() };
        Origin::new(self.source, self.object.start)
    }

    fn end_object(&mut self, value: Value, origin: Origin) -> Object {
        Object { value, origin, repeated: self.object.repeats.take() }
    }

    /// The node that `start` opens, inside `depth` collections.
    fn value(&mut self, start: Event<'a>, depth: usize) -> Result<Value> {
        if depth > limits::DEPTH {
            return Err(self.error(limits::too_deep()));
        }
        let length = start.scalar().map_or(0, |(text, _)| text.len());
        if (self.offset() + length).saturating_sub(self.object.start) > limits::OBJECT_BYTES {
            return Err(self.error(limits::too_large()));
        }
        let anchor = start.anchor_id();
        let value = match start {
            Event::Scalar(text, style, _, tag) => {
                typed(&text, style, tag.as_deref()).unwrap_or_else(|| Value::String(text.into_owned()))
            }
            Event::SequenceStart(..) => {
                let mut values = Vec::new();
                while let Some(start) = self.entry()? {
                    let before = self.object.repeats.count();
                    values.push(self.value(start, depth + 1)?);
                    self.object.repeats.nest(before, format_args!("[{}]", values.len() - 1));
                }
                Value::Array(values)
            }
            Event::MappingStart(..) => {
                let mut fields = Fields::default();
                while let Some(key) = self.entry()? {
                    let (key, start) = (self.key(key)?, self.next()?);
                    self.field(&mut fields, key, start, depth)?;
                }
                Value::Object(fields.map)
            }
            Event::Alias(id) => {
                let original = self.anchors.get(&id).map(measure);
                let (bytes, height) = original.ok_or_else(|| self.error("an alias cannot be inside its own anchor"))?;
                if depth + height > limits::DEPTH {
                    return Err(self.error(limits::too_deep()));
                }
                self.count_copy(bytes)?;
                self.anchors.get(&id).cloned().unwrap_or_default()
            }
            _ => Value::Null,
        };
        if let Some(id) = anchor {
            self.count_copy(measure(&value).0)?;
            self.anchors.insert(id, value.clone());
        }
        Ok(value)
    }

    fn count_copy(&mut self, bytes: usize) -> Result<()> {
        self.copied += bytes;
        self.object.copied += bytes;
        let file_limit = limits::ALIAS_BYTES + limits::ALIAS_FACTOR * self.source.text.len();
        if self.object.copied > limits::ALIAS_BYTES || self.copied > file_limit {
            let limit = limits::ALIAS_BYTES >> 20;
            return Err(self.error(format!("aliases expand past the limit of {limit} MiB; use fewer or smaller ones")));
        }
        Ok(())
    }

    /// `None` is the merge key.
    fn key(&mut self, start: Event<'a>) -> Result<Option<String>> {
        match &start {
            Event::Scalar(text, ScalarStyle::Plain, ..) if text == "<<" => return Ok(None),
            // `{{ .Values.name }}` is, to YAML, a map whose key is a map.
            Event::MappingStart(..) => return Err(self.error(UNRENDERED)),
            _ => {}
        }
        match self.value(start, limits::DEPTH)? {
            Value::String(key) => Ok(Some(key)),
            key @ (Value::Bool(_) | Value::Number(_)) => Ok(Some(key.to_string())),
            _ => Err(self.error("a key must be text; put it in quotes")),
        }
    }

    fn field(&mut self, fields: &mut Fields, key: Option<String>, start: Event<'a>, depth: usize) -> Result<()> {
        let before = self.object.repeats.count();
        let value = self.value(start, depth + 1)?;
        let Some(key) = key else { return self.merge(fields, value) };
        self.object.repeats.nest(before, &key);
        if fields.map.contains_key(&key) && !fields.merged.remove(&key) {
            self.object.repeats.note(&key);
        }
        fields.map.insert(key, value);
        Ok(())
    }

    /// The first of several merged maps wins. In kubectl, unlike the YAML standard, they also beat keys above the `<<`.
    fn merge(&mut self, fields: &mut Fields, value: Value) -> Result<()> {
        let maps = if let Value::Array(maps) = value { maps } else { vec![value] };
        for map in maps.into_iter().rev() {
            let Value::Object(map) = map else { return Err(self.error("<< takes a map, or a list of maps")) };
            for (key, value) in map {
                if fields.merged.insert(key.clone()) && fields.map.get(&key).is_some_and(|own| *own != value) {
                    self.object.repeats.note(&key);
                }
                fields.map.insert(key, value);
            }
        }
        Ok(())
    }
}

const UNRENDERED: &str = "this looks like a template; render it first, for example with `helm template`";
const SEVERAL_VALUES: &str =
    "only a .json file may hold JSON values in a row; save it as one, or make them an array with `jq -s`";

/// `None` when the scalar is text.
fn typed(text: &str, style: ScalarStyle, tag: Option<&Tag>) -> Option<Value> {
    let resolves = match tag {
        Some(tag) => matches!(tag.core_suffix(), Some("int" | "float" | "bool" | "null")),
        None => style == ScalarStyle::Plain,
    };
    resolves.then(|| scalar::resolve(text)).flatten()
}

/// Roughly the bytes that a copy takes, and the levels below the value.
fn measure(value: &Value) -> (usize, usize) {
    let own = size_of::<Value>();
    let add = |(bytes, height): (usize, usize), (key, child): (usize, &Value)| {
        let (more, below) = measure(child);
        (bytes + key + more, height.max(below + 1))
    };
    match value {
        Value::String(text) => (own + text.len(), 0),
        Value::Array(values) => values.iter().map(|child| (0, child)).fold((own, 0), add),
        Value::Object(map) => map.iter().map(|(key, child)| (own + key.len(), child)).fold((own, 0), add),
        _ => (own, 0),
    }
}
