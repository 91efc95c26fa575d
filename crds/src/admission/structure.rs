//! Prunes, defaults and checks a value against an OpenAPI schema. It knows the keywords that our CRDs and
//! Karpenter's use.

use std::collections::BTreeMap;
use std::sync::{Mutex, PoisonError};

use regex::Regex;
use serde_json::{Map, Value};

use super::{Findings, closest};
use crate::{schema, violation::quoted};

pub(super) fn check(schema: &Value, value: &mut Value, path: &str, findings: &mut Findings) {
    if schema.get("type").is_none() && schema["x-kubernetes-preserve-unknown-fields"] == true {
        return;
    }
    // To the server, 2.0 and 1e3 are integers, as long as a float holds them exactly.
    if let Some(number) = value.as_f64().filter(|n| value.is_f64() && n.fract() == 0.0 && n.abs() < 2_f64.powi(53)) {
        *value = (number as i64).into();
    }
    let expected = schema["type"].as_str().unwrap_or("quantity");
    match (expected, value) {
        ("object", Value::Object(fields)) => object(schema, fields, path, findings),
        ("array", Value::Array(items)) => array(schema, items, path, findings),
        ("string" | "quantity", Value::String(text)) => {
            text_fault(schema, text).into_iter().for_each(|fault| findings.refuse(path, fault));
        }
        ("integer" | "quantity", Value::Number(number)) if number.is_i64() => {
            let fault = number.as_i64().and_then(|number| integer_fault(schema, number));
            fault.into_iter().for_each(|fault| findings.refuse(path, fault));
        }
        ("boolean", Value::Bool(_)) => {}
        (_, other) => findings.refuse(path, wrong_type(expected, other)),
    }
}

fn object(schema: &Value, fields: &mut Map<String, Value>, path: &str, findings: &mut Findings) {
    let path_of = |name: &str| if path.is_empty() { name.to_owned() } else { format!("{path}.{name}") };
    let declared = || schema["properties"].as_object().into_iter().flatten();
    let schema_of = |name: &str| schema["properties"].get(name).or(schema.get("additionalProperties"));

    let mut unknown = Vec::new();
    fields.retain(|name, value| {
        let known = schema_of(name).is_some();
        if !known {
            findings.unknown_field(&path_of(name), name, declared().map(|(name, _)| name.as_str()));
            unknown.push(name.clone());
        }
        known && !value.is_null()
    });
    for (name, field) in declared() {
        if let Some(default) = field.get("default") {
            fields.entry(name).or_insert_with(|| default.clone());
        }
    }
    for name in texts(&schema["required"]).filter(|name| !fields.contains_key(*name)) {
        let fix = match unknown.iter().find(|written| closest(written, [name]).is_some()) {
            Some(written) => format!("correct the spelling of {}", quoted(written)),
            None => "add it".to_owned(),
        };
        findings.refuse(&path_of(name), format!("required; {fix}"));
    }
    if refuse_excess(&schema["maxProperties"], fields.len(), path, findings) {
        return;
    }
    for (name, value) in fields {
        if let Some(field) = schema_of(name) {
            check(field, value, &path_of(name), findings);
        }
    }
}

fn array(schema: &Value, items: &mut [Value], path: &str, findings: &mut Findings) {
    if refuse_excess(&schema["maxItems"], items.len(), path, findings) {
        return;
    }
    for index in 0..items.len() {
        let path = format!("{path}[{index}]");
        check(&schema["items"], &mut items[index], &path, findings);
        if schema["x-kubernetes-list-type"] == "set" && items[..index].contains(&items[index]) {
            findings.refuse(&path, "listed twice; remove one");
        }
    }
}

fn refuse_excess(limit: &Value, count: usize, path: &str, findings: &mut Findings) -> bool {
    let exceeded = limit.as_u64().is_some_and(|limit| count as u64 > limit);
    if exceeded {
        findings.refuse(path, format!("has {count} entries; keep at most {limit}"));
    }
    exceeded
}

fn text_fault(schema: &Value, text: &str) -> Option<String> {
    let length = text.chars().count() as u64;
    let choices: Vec<_> = texts(&schema["enum"]).collect();
    if !choices.is_empty() && !choices.contains(&text) {
        Some(format!("{} is not allowed; use one of {}", quoted(text), choices.join(", ")))
    } else if schema["minLength"].as_u64().is_some_and(|least| length < least) {
        Some("is empty; give it a value".to_owned())
    } else if let Some(most) = schema["maxLength"].as_u64().filter(|most| length > *most) {
        Some(format!("has {length} characters; shorten it to {most}"))
    } else if let Some(pattern) = schema["pattern"].as_str().filter(|pattern| !matches(pattern, text)) {
        Some(format!("{} is not valid; write {}", quoted(text), schema::form_of(pattern)))
    } else if schema["format"] == "date-time" && !is_date_time(text) {
        Some(format!("{} is not a time; write one such as 2026-01-31T12:00:00Z", quoted(text)))
    } else {
        None
    }
}

fn is_date_time(text: &str) -> bool {
    matches(r"^[-0-9]{10}[Tt][:0-9]{8}(\.[0-9]+)?([Zz]|[+-][:0-9]{5})$", text)
        && text.parse::<jiff::Timestamp>().is_ok()
}

fn integer_fault(schema: &Value, number: i64) -> Option<String> {
    let widest = (schema["format"] == "int32").then_some(f64::from(i32::MAX));
    if let Some(least) = schema["minimum"].as_f64().filter(|least| (number as f64) < *least) {
        return Some(format!("{number} is too small; use {least} or more"));
    }
    let most = schema["maximum"].as_f64().or(widest).filter(|most| number as f64 > *most)?;
    Some(format!("{number} is too large; use {most} or less"))
}

pub(super) fn wrong_type(expected: &str, found: &Value) -> String {
    let shown = match found {
        Value::Null => "nothing".to_owned(),
        Value::Array(_) => "a list".to_owned(),
        Value::Object(_) => "a map".to_owned(),
        Value::String(text) => quoted(text),
        scalar => scalar.to_string(),
    };
    let fix = match (expected, found) {
        ("string" | "quantity", Value::Number(_)) | ("string", Value::Bool(_)) => {
            return format!("{shown} must be text; put it in quotes: \"{shown}\"");
        }
        ("string", _) => "text",
        ("quantity", _) => schema::form_of(schema::QUANTITY),
        ("integer", _) => "a whole number, without quotes",
        ("boolean", _) => "true or false, without quotes",
        ("array", _) => "a list",
        _ => "a map",
    };
    format!("found {shown}; write {fix}")
}

fn texts(list: &Value) -> impl Iterator<Item = &str> {
    list.as_array().into_iter().flatten().filter_map(Value::as_str)
}

fn matches(pattern: &str, text: &str) -> bool {
    static COMPILED: Mutex<BTreeMap<String, Option<Regex>>> = Mutex::new(BTreeMap::new());
    let mut compiled = COMPILED.lock().unwrap_or_else(PoisonError::into_inner);
    // The server's `\s` is ASCII only.
    let compile = || Regex::new(&pattern.replace(r"\s", r"[\t\n\f\r ]")).ok();
    compiled.entry(pattern.to_owned()).or_insert_with(compile).as_ref().is_none_or(|it| it.is_match(text))
}
