//! The page of CRD fields.

use anyhow::Result;
use serde_json::Value;

use super::{code, table};

pub(super) fn page() -> Result<String> {
    let mut page =
        "# CRD fields\n\nEvery field, as `kubectl explain` gives it. [Resources](resources.md) has the rules \
        that span fields.\n"
            .to_owned();
    for crd in joiner_crds::all() {
        let spec = &crd.spec;
        for version in &spec.versions {
            let schema = &serde_json::to_value(&version.schema)?["openAPIV3Schema"];
            let mut rows = Vec::new();
            add_fields(schema, "", &mut rows);
            let short_names = spec.names.short_names.iter().flatten();
            let short_names: String = short_names.map(|name| format!(", `{name}`")).collect();
            page += &format!(
                "\n## {}\n\n{}\n\nAPI version `{}/{}`; scope {}; for kubectl, `{}`{short_names}.\n\n{}",
                spec.names.kind,
                text(&schema["description"]),
                spec.group,
                version.name,
                spec.scope,
                spec.names.plural,
                table(["Field", "Type", "Default", "Meaning"], rows),
            );
        }
    }
    Ok(page)
}

fn add_fields(schema: &Value, prefix: &str, rows: &mut Vec<[String; 4]>) {
    for (name, field) in schema["properties"].as_object().into_iter().flatten() {
        let path = format!("{prefix}{name}");
        let is_required = schema["required"].as_array().is_some_and(|names| names.iter().any(|it| it == name));
        let default = match &field["default"] {
            Value::Null if is_required => "required".into(),
            Value::Null => String::new(),
            value => literal(value),
        };
        rows.push([code(&path), type_of(field), default, text(&field["description"]).into()]);
        add_fields(field, &format!("{path}."), rows);
        // Conditions have Kubernetes' usual fields.
        if name != "conditions" {
            add_fields(&field["items"], &format!("{path}[]."), rows);
        }
    }
}

fn type_of(schema: &Value) -> String {
    if let Some(choices) = schema["enum"].as_array() {
        return choices.iter().map(literal).collect::<Vec<_>>().join(" or ");
    }
    let bounds = |names: &[(&str, &str)]| -> String {
        names.iter().filter_map(|(key, word)| Some(format!(" {word} {}", schema[key].as_f64()?))).collect()
    };
    match text(&schema["type"]) {
        "array" => format!("list{}: {}", bounds(&[("maxItems", "of up to")]), type_of(&schema["items"])),
        "object" if schema["additionalProperties"].is_object() => {
            format!("map: {}", type_of(&schema["additionalProperties"]))
        }
        "" if schema["x-kubernetes-int-or-string"] == true => "integer or string".into(),
        "" => "any".into(),
        name => format!("{name}{}", bounds(&[("minimum", "from"), ("maximum", "to")])),
    }
}

fn literal(value: &Value) -> String {
    code(&value.as_str().map_or_else(|| value.to_string(), String::from))
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}
