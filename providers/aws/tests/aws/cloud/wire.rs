//! AWS's query strings and XML as JSON values, so that one kind of value serves every protocol.

use anyhow::{Context, Result, bail};
use quick_xml::Reader;
use quick_xml::escape::{escape, unescape};
use quick_xml::events::Event;
use serde_json::{Value, json};

/// A value's text, or empty text.
pub(crate) fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

/// A value's items, or none. XML cannot tell an empty list from empty text.
pub(crate) fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

/// `A.1.B=c` becomes `{"A": [{"B": "c"}]}`.
pub(super) fn read_query(query: &[u8]) -> Value {
    let mut input = json!({});
    for (key, value) in form_urlencoded::parse(query) {
        let mut place = &mut input;
        for part in key.split('.') {
            place = match part.parse::<usize>() {
                Ok(number) => {
                    let mut list = items(place).to_vec();
                    list.resize(list.len().max(number), Value::Null);
                    *place = list.into();
                    &mut place[number - 1]
                }
                Err(_) => &mut place[part],
            };
        }
        *place = value.into();
    }
    input
}

pub(super) fn write_query(input: &Value) -> String {
    fn add(query: &mut form_urlencoded::Serializer<String>, key: &str, value: &Value) {
        match value {
            Value::Null => {}
            Value::Object(fields) => fields.iter().for_each(|(name, it)| add(query, &format!("{key}.{name}"), it)),
            Value::Array(list) => (1..).zip(list).for_each(|(number, it)| add(query, &format!("{key}.{number}"), it)),
            leaf => _ = query.append_pair(&key[1..], &leaf_text(leaf)),
        }
    }
    let mut query = form_urlencoded::Serializer::new(String::new());
    add(&mut query, "", input);
    query.finish()
}

/// The content of the root element.
pub(super) fn read_xml(xml: &str) -> Result<Value> {
    let mut reader = Reader::from_str(xml);
    reader.config_mut().expand_empty_elements = true;
    let mut open: Vec<(String, Vec<(String, Value)>)> = Vec::new();
    loop {
        match (reader.read_event()?, open.last_mut()) {
            (Event::Start(_), _) => open.push(Default::default()),
            (Event::Text(part), Some((text, _))) => text.push_str(&part),
            (Event::GeneralRef(name), Some((text, _))) => text.push_str(&unescape(&format!("&{};", &*name))?),
            (Event::End(name), _) => {
                let (text, children) = open.pop().context("an element ends that never began")?;
                let value = match children.first().map(|(name, _)| name.as_str()) {
                    None => Value::String(text),
                    Some("item" | "member") => children.into_iter().map(|(_, child)| child).collect(),
                    Some(_) => Value::Object(children.into_iter().collect()),
                };
                let Some((_, siblings)) = open.last_mut() else { return Ok(value) };
                siblings.push((name.to_string(), value));
            }
            (Event::Eof, _) => bail!("this is no XML document: {xml:.200}"),
            _ => {}
        }
    }
}

/// `item` names the elements of lists.
pub(super) fn write_xml(name: &str, value: &Value, item: &str) -> String {
    let content: String = match value {
        Value::Null => return String::new(),
        Value::Object(fields) => fields.iter().map(|(name, field)| write_xml(name, field, item)).collect(),
        // The one list of EC2's that is spelt as IAM's are.
        Value::Array(list) if name == "accelerators" => list.iter().map(|it| write_xml("member", it, item)).collect(),
        Value::Array(list) => list.iter().map(|value| write_xml(item, value, item)).collect(),
        leaf => escape(leaf_text(leaf)).into(),
    };
    format!("<{name}>{content}</{name}>")
}

fn leaf_text(leaf: &Value) -> String {
    leaf.as_str().map_or_else(|| leaf.to_string(), Into::into)
}
