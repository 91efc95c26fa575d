//! The devices that an operator lists on a NodePool.

use std::collections::BTreeMap;

use joiner_model::{Attribute, DeviceTemplate, Text, keys};
use serde::Deserialize;

use crate::report::Fault;
use crate::wire::{DeviceAttribute, DeviceCapacity};

const VERSION: u32 = 1;
const MOST_PER_TYPE: u64 = 1024;

/// By instance type.
#[derive(Debug, Default)]
pub(crate) struct Listed(pub(super) BTreeMap<Text, Vec<DeviceTemplate>>);

#[derive(Deserialize)]
struct Head {
    version: u32,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Document {
    #[serde(rename = "version")]
    _version: u32,
    devices: Vec<Entry>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct Entry {
    instance_types: Vec<Text>,
    driver: Text,
    count: u32,
    #[serde(default)]
    attributes: BTreeMap<Text, DeviceAttribute>,
    #[serde(default)]
    capacity: BTreeMap<Text, DeviceCapacity>,
}

impl Listed {
    pub(crate) fn read(annotation: &str) -> Result<Self, Fault> {
        Self::parse(annotation).map_err(|problem| Fault::new(&format!("the annotation {}", keys::DEVICES), problem))
    }

    fn parse(text: &str) -> Result<Self, String> {
        let first_line = |error: serde_saphyr::Error| error.to_string().lines().next().unwrap_or_default().to_owned();
        let Head { version } = serde_saphyr::from_str(text).map_err(first_line)?;
        if version != VERSION {
            return Err(format!("version {version} is unknown; write version {VERSION}"));
        }
        let document: Document = serde_saphyr::from_str(text).map_err(first_line)?;
        let mut listed = Self::default();
        for Entry { instance_types, driver, count, attributes, capacity } in document.devices {
            let typed = |(name, it): (Text, DeviceAttribute)| match it.value() {
                Some(value) => Ok((name, value)),
                None => Err(format!("attribute {name} needs one of bool, int, string and version")),
            };
            let attributes = attributes.into_iter().map(typed).collect::<Result<_, _>>()?;
            let capacity = capacity.into_iter().map(|(name, it)| (name, it.value.0.to_string().into())).collect();
            let template = DeviceTemplate { driver, count, attributes, capacity };
            for name in instance_types {
                let own = listed.0.entry(name.clone()).or_default();
                own.push(template.clone());
                if own.iter().map(|it| u64::from(it.count.max(1))).sum::<u64>() > MOST_PER_TYPE {
                    return Err(format!("{name} has more than {MOST_PER_TYPE} devices; lower its count"));
                }
            }
        }
        Ok(listed)
    }
}

impl DeviceAttribute {
    pub(super) fn value(&self) -> Option<Attribute> {
        let text = || self.string.clone().map(Attribute::String).or(self.version.clone().map(Attribute::Version));
        self.bool.map(Attribute::Bool).or(self.int.map(Attribute::Int)).or_else(text)
    }
}
