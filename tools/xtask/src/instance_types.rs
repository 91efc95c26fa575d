//! Real EC2 types and list prices, offered through the KWOK provider.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use joiner_aws_model::{NodeClass, builtin_catalog};
use joiner_model::{InstanceType, keys};
use serde_json::{Value, json};

pub(crate) const ZONES: [&str; 3] = ["us-east-1a", "us-east-1b", "us-east-1c"];

/// Millicores, MiB and pods.
pub(crate) type Amounts = [f64; 3];

pub(crate) struct BenchType {
    pub(crate) name: String,
    pub(crate) zones: Vec<String>,
    pub(crate) hourly_price: f64,
    /// Whole, so that pools can compare the CPU label as a number.
    pub(crate) cores: i64,
    /// What an EKS node leaves for pods.
    pub(crate) mebibytes: i64,
    pub(crate) pods: i64,
}

/// The on-demand amd64 types of the c, m and r families, from the fifth generation on.
pub(crate) fn on_offer() -> Vec<BenchType> {
    builtin_catalog(&NodeClass::default()).types.iter().filter_map(BenchType::from_ec2).collect()
}

pub(crate) fn write_kwok_file(instance_types: &[BenchType], folder: &Path) -> Result<PathBuf> {
    let path = folder.join("instance-types.json");
    let types: Value = instance_types.iter().map(BenchType::kwok_entry).collect();
    fs::write(&path, types.to_string()).with_context(|| format!("cannot write {}", path.display()))?;
    Ok(path)
}

pub(crate) fn one_of(key: &str, values: &[&str]) -> Value {
    json!({"key": key, "operator": "In", "values": values})
}

impl BenchType {
    fn from_ec2(ec2: &InstanceType) -> Option<Self> {
        let is_mainstream = matches!(ec2.name.as_bytes(), [b'c' | b'm' | b'r', b'5'..=b'9', ..]);
        if !is_mainstream || &**ec2.labels.get(keys::ARCH)? != "amd64" {
            return None;
        }
        let on_demand = ec2.offerings.iter().filter(|o| o.capacity_type().is_some_and(|t| &**t == keys::ON_DEMAND));
        let (zones, prices): (Vec<_>, Vec<_>) = on_demand
            .filter_map(|offering| Some((offering.zone()?.to_string(), offering.available.then_some(offering.price)?)))
            .filter(|(zone, _)| ZONES.contains(&zone.as_str()))
            .unzip();
        Some(Self {
            name: ec2.name.to_string(),
            zones,
            hourly_price: prices.first()?.dollars(),
            cores: ec2.capacity.get(keys::CPU) / 1000,
            mebibytes: ec2.allocatable.get(keys::MEMORY) >> 20,
            pods: ec2.allocatable.get(keys::PODS),
        })
    }

    /// What is left after the KWOK provider's own reservation.
    pub(crate) fn allocatable(&self) -> Amounts {
        [self.cores * 1000 - 100, self.mebibytes - 10, self.pods].map(|amount| amount as f64)
    }

    fn kwok_entry(&self) -> Value {
        let offering = |zone: &String| {
            let requirements = [one_of(keys::CAPACITY_TYPE, &[keys::ON_DEMAND]), one_of(keys::ZONE, &[zone])];
            json!({"Price": self.hourly_price, "Available": true, "Requirements": requirements})
        };
        json!({
            "name": self.name,
            "architecture": "amd64",
            "operatingSystems": ["linux"],
            "resources": {
                "cpu": self.cores.to_string(),
                "memory": format!("{}Mi", self.mebibytes),
                "pods": self.pods.to_string(),
                "ephemeral-storage": "20Gi",
            },
            "offerings": self.zones.iter().map(offering).collect::<Value>(),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::pools::FAMILIES;

    #[test]
    fn every_family_that_a_pool_names_holds_the_largest_pod_in_every_zone() {
        let instance_types = on_offer();
        for family in FAMILIES {
            let instance_type =
                instance_types.iter().find(|instance_type| instance_type.name == format!("{family}.4xlarge")).unwrap();
            assert_eq!((instance_type.cores, instance_type.zones.len()), (16, ZONES.len()), "{family}");
            assert!(instance_type.mebibytes > 25 * 1024 && instance_type.hourly_price > 0.0, "{family}");
        }
    }
}
