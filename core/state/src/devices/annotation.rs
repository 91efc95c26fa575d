//! The devices that an operator lists on a NodePool.

use std::collections::BTreeMap;
use std::sync::Arc;

use joiner_model::{Attribute, Text, keys};
use serde::Deserialize;

use super::slices::DeviceInfo;
use crate::report::Fault;
use crate::wire::{Device, DeviceAttribute, DeviceCapacity};

const VERSION: u32 = 1;
const MAX_PER_TYPE: u64 = 1024;

/// By instance type: each kind of device, and how many.
#[derive(Debug, Default)]
pub(crate) struct AnnotatedDevices(pub(super) BTreeMap<Text, Vec<(Arc<DeviceInfo>, u32)>>);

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
    #[serde(default)]
    allow_multiple_allocations: bool,
}

impl AnnotatedDevices {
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
        for Entry { instance_types, driver, count, attributes, capacity, allow_multiple_allocations } in
            document.devices
        {
            if let Some((name, _)) = attributes.iter().find(|(_, it)| it.value().is_none()) {
                return Err(format!("attribute {name} needs one of bool, int, string and version"));
            }
            let device = Device { attributes, capacity, allow_multiple_allocations, ..Device::default() };
            let found = Arc::new(DeviceInfo::stated(&driver, &device));
            for name in instance_types {
                let own = listed.0.entry(name.clone()).or_default();
                own.push((found.clone(), count));
                if own.iter().map(|(_, count)| u64::from(*count).max(1)).sum::<u64>() > MAX_PER_TYPE {
                    return Err(format!("{name} has more than {MAX_PER_TYPE} devices; lower its count"));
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
