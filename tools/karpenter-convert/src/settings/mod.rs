//! The ConfigMaps `karpenter-global-settings` and `config-logging`, and old values files, to the chart's values.

mod config_maps;
mod defaults;
mod tree;
mod values;

use serde_json::{Value, json};

pub(crate) use defaults::Defaults;

use crate::document::{Document, Sort, Version};

/// A map without a kind is taken for values only if it has one of these.
const CHART_KEYS: [&str; 8] =
    ["settings", "controller", "serviceAccount", "replicas", "logLevel", "logConfig", "logEncoding", "webhook"];

/// As with Helm, a later document's values win.
pub(crate) fn convert(documents: &mut [Document], target: Version) -> (Option<Value>, Defaults) {
    let (mut all, mut defaults) = (None, Defaults::default());
    for document in documents {
        let mut values = match document.sort {
            Sort::Settings => config_maps::settings(document),
            Sort::Logging => config_maps::logging(document),
            Sort::Values if CHART_KEYS.iter().any(|key| document.value.get(key).is_some()) => document.value.clone(),
            Sort::Values => {
                let fix = "add apiVersion and kind, or leave the file out if it is no manifest";
                document.notes.refuse("kind", format!("is missing, and these are not the chart's values; {fix}"));
                continue;
            }
            _ => continue,
        };
        // The heading of `helm get values` reads as a key.
        for heading in ["USER-SUPPLIED VALUES", "COMPUTED VALUES"] {
            tree::remove(&mut values, heading);
        }
        defaults.take_from(&mut values, &document.notes);
        values::upgrade(&mut values, &document.notes, target);
        tree::merge(all.get_or_insert(json!({})), values);
    }
    (all, defaults)
}
