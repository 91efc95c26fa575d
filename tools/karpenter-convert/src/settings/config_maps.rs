//! The two ConfigMaps, to the values from which the old chart rendered them.

use serde_json::{Value, json};

use super::{tree, values};
use crate::document::{Document, ZAP};
use crate::fields::Fields;
use crate::notes::Renames;

/// Kept by [`super::Defaults`].
const DEFAULTS: [&str; 3] = ["aws.defaultInstanceProfile", "aws.tags", "aws.enableENILimitedPodDensity"];

const SETTINGS_RENAMES: Renames = &[("settings.", "data.")];
const LOGGING_RENAMES: Renames = &[
    ("controller.logLevel", "data.loglevel.controller"),
    ("webhook*", "data.loglevel.webhook"),
    ("data", "data"),
    ("*", "data.zap-logger-config"),
];

fn data(config_map: &Document) -> Fields<'_> {
    let mut root = Fields::new(&config_map.notes, "", Some(config_map.value.clone()));
    root.take_all(&["apiVersion", "kind", "metadata", "immutable"]);
    let data = root.map("data");
    root.finish();
    data
}

pub(super) fn settings(document: &mut Document) -> Value {
    let mut values = json!({});
    let mut data = data(document);
    for key in values::old_paths().filter_map(|path| path.strip_prefix("settings.")).chain(DEFAULTS) {
        if let Some(value) = data.take(key) {
            tree::set(&mut values, &format!("settings.{key}"), value);
        }
    }
    data.finish();
    document.notes.renames = SETTINGS_RENAMES;
    values
}

pub(super) fn logging(document: &mut Document) -> Value {
    let mut data = data(document);
    let zap = data.text(ZAP).and_then(|text| {
        let parsed = serde_json::from_str::<Value>(&text);
        parsed.inspect_err(|error| data.refuse(ZAP, format!("is not JSON ({error}); correct it"))).ok()
    });
    let zap = zap.unwrap_or_default();
    let mut values = json!({
        "logLevel": zap["level"],
        "logEncoding": zap["encoding"],
        "controller": {
            "logLevel": data.take("loglevel.controller"),
            "outputPaths": zap["outputPaths"],
            "errorOutputPaths": zap["errorOutputPaths"],
        },
    });
    if let Some(level) = data.take("loglevel.webhook") {
        values["webhook"]["logLevel"] = level;
    }
    data.finish();
    document.notes.renames = LOGGING_RENAMES;
    values
}
