//! What EC2 says about an instance type.

use serde::{Deserialize, Serialize};

/// The parts of a DescribeInstanceTypes record that labels and resources are made from. It is flat, so that it is
/// also a row of the built-in catalogue; and it is stored in catalogue files.
/// Empty text and `None` mean that the record has no such part.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Hardware {
    pub name: String,
    /// `amd64` or `arm64`.
    pub arch: String,
    pub vcpus: u32,
    pub memory_mib: u32,
    pub cpu_manufacturer: String,
    pub cpu_mhz: Option<u32>,
    /// Empty on bare metal.
    pub hypervisor: String,
    pub nested_virtualization: bool,
    pub spot: bool,
    /// The kinds of placement group that it can be in.
    #[serde(with = "spaced")]
    pub placement_strategies: Vec<String>,
    pub instance_store_gb: Option<u32>,
    pub instance_store_nvme: bool,
    /// The maximum, if the type is EBS-optimized by default.
    pub ebs_mbps: Option<u32>,
    pub ebs_attachments: Option<u32>,
    /// Whether further network interfaces use up EBS attachments.
    pub ebs_attachments_shared: bool,
    /// The baselines of all cards, summed.
    pub network_mbps: Option<u32>,
    pub encryption_in_transit: bool,
    pub ena: bool,
    /// The most network interfaces on each card, by card index.
    #[serde(with = "spaced")]
    pub interfaces_per_card: Vec<u32>,
    pub default_card: usize,
    pub ipv4_per_interface: u32,
    pub efa_interfaces: Option<u32>,
    pub gpu_name: String,
    pub gpu_manufacturer: String,
    /// 0 for a fraction of a GPU.
    pub gpus: Option<u32>,
    pub gpu_mib: Option<u32>,
    pub accelerator_name: String,
    pub accelerator_manufacturer: String,
    pub accelerators: Option<u32>,
    /// Set if the accelerators are Neuron devices.
    pub neuron_cores_each: Option<u32>,
}

/// A list in one CSV field.
mod spaced {
    use std::{fmt::Display, str::FromStr};

    use serde::{Deserialize, Deserializer, Serializer, de::Error};

    pub(super) fn serialize<T: Display, S: Serializer>(items: &[T], serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(&items.iter().map(T::to_string).collect::<Vec<_>>().join(" "))
    }

    pub(super) fn deserialize<'de, T: FromStr<Err: Display>, D: Deserializer<'de>>(
        deserializer: D,
    ) -> Result<Vec<T>, D::Error> {
        String::deserialize(deserializer)?.split_whitespace().map(|word| word.parse().map_err(Error::custom)).collect()
    }
}
