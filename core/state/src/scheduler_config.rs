//! The part of kube-scheduler's configuration that changes where pods may go.

use std::collections::BTreeSet;
use std::str::FromStr;

use joiner_model::{PodSelector, Spread};
use serde::Deserialize;
use serde_json::Value;

use crate::selectors::spread;
use crate::wire::SpreadConstraint;

const FIELDS: [&str; 6] =
    ["maxSkew", "topologyKey", "whenUnsatisfiable", "minDomains", "nodeAffinityPolicy", "nodeTaintsPolicy"];

/// The flag `scheduler-config`, in YAML or JSON. Parse it with `str::parse`; empty text is no configuration.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct SchedulerConfig {
    /// For pods that have none of their own. Each pod supplies the selector.
    pub(crate) default_spreads: Vec<Spread>,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct SchedulerConfigError(String);

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields, expecting = "a map with the field podTopologySpread")]
struct Config {
    pod_topology_spread: Option<Plugin>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields, expecting = "a map with the field defaultConstraints")]
struct Plugin {
    default_constraints: Option<Vec<Value>>,
}

impl FromStr for SchedulerConfig {
    type Err = SchedulerConfigError;

    fn from_str(text: &str) -> Result<Self, SchedulerConfigError> {
        parse(text).map(|default_spreads| Self { default_spreads }).map_err(SchedulerConfigError)
    }
}

fn parse(text: &str) -> Result<Vec<Spread>, String> {
    if text.trim().is_empty() {
        return Ok(Vec::new());
    }
    let value: Value = serde_saphyr::from_str(text).map_err(|error| error.to_string())?;
    let config: Option<Config> = serde_path_to_error::deserialize(value).map_err(|error| error.to_string())?;
    let entries = config.and_then(|config| config.pod_topology_spread?.default_constraints).unwrap_or_default();
    let mut seen = BTreeSet::new();
    let read = |(index, entry)| {
        let spread = constraint(entry).and_then(|spread| match seen.insert((spread.key.clone(), spread.hard)) {
            true => Ok(spread),
            false => Err("an earlier one has the same topologyKey and whenUnsatisfiable; remove one".into()),
        });
        spread.map_err(|problem| format!("podTopologySpread.defaultConstraints[{index}]: {problem}"))
    };
    entries.iter().enumerate().map(read).collect()
}

fn constraint(entry: &Value) -> Result<Spread, String> {
    match entry.as_object().and_then(|fields| fields.keys().find(|field| !FIELDS.contains(&field.as_str()))) {
        Some(field) if field == "labelSelector" || field == "matchLabelKeys" => Err(format!(
            "{field} cannot be set, because each pod's Services and controller give the selector; remove it"
        )),
        Some(field) => Err(format!("field {field:?} is unknown; use {}", FIELDS.join(", "))),
        None => {
            let constraint: SpreadConstraint =
                serde_path_to_error::deserialize(entry).map_err(|error| error.to_string())?;
            spread(&constraint, PodSelector::nothing())
        }
    }
}
