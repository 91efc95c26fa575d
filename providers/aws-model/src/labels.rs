//! The labels that every node of an instance type carries.

use std::collections::BTreeSet;

use joiner_crds::ec2::AmiFamily;
use joiner_model::{Labels, Text, keys};

use crate::{Hardware, ami::windows_build, keys as aws};

pub(crate) const EBS_ZONE: &str = "topology.ebs.csi.aws.com/zone";
pub(crate) const DEFAULT_TENANCY: &str = "default";

/// Known labels that depend on the launch, not on the type.
const LAUNCH_LABELS: [&str; 6] = [
    aws::ZONE_ID,
    aws::RESERVATION_ID,
    aws::RESERVATION_TYPE,
    aws::RESERVATION_INTERRUPTIBLE,
    aws::PLACEMENT_GROUP_ID,
    aws::PLACEMENT_GROUP_PARTITION,
];

/// Every label key that the provider defines.
pub fn well_known_labels() -> BTreeSet<Text> {
    own(&Hardware::default()).map(|(key, _)| key).into_iter().chain(LAUNCH_LABELS).map(Text::from).collect()
}

pub(crate) fn of(hardware: &Hardware, family: AmiFamily) -> Labels {
    let os = if windows_build(family).is_some() { "windows" } else { "linux" };
    let mut labels =
        joiner_model::labels([(keys::INSTANCE_TYPE, &*hardware.name), (keys::ARCH, &hardware.arch), (keys::OS, os)]);
    labels.extend(windows_build(family).map(|build| (keys::WINDOWS_BUILD.into(), build.into())));
    labels.extend(own(hardware).into_iter().filter_map(|(key, value)| Some((key.into(), value?.into()))));
    labels
}

fn own(hardware: &Hardware) -> [(&'static str, Option<String>); 22] {
    let number = |number: Option<u32>| number.map(|number| number.to_string());
    let name = |name: &str| (!name.is_empty()).then(|| name.to_lowercase().replace(' ', "-"));
    let (family, size) = hardware.name.split_once('.').unwrap_or_default();
    let (category, generation) = category_and_generation(family);
    [
        (crate::keys::FAMILY, name(family)),
        ("karpenter.k8s.aws/instance-size", name(size)),
        (aws::CATEGORY, name(category)),
        (aws::GENERATION, name(generation)),
        (aws::FLEX, Some(family.contains("-flex").to_string())),
        ("karpenter.k8s.aws/instance-cpu", number(Some(hardware.vcpus))),
        ("karpenter.k8s.aws/instance-memory", number(Some(hardware.memory_mib))),
        ("karpenter.k8s.aws/instance-cpu-manufacturer", name(&hardware.cpu_manufacturer)),
        ("karpenter.k8s.aws/instance-cpu-sustained-clock-speed-mhz", number(hardware.cpu_mhz)),
        ("karpenter.k8s.aws/instance-hypervisor", Some(hardware.hypervisor.clone())),
        (
            "karpenter.k8s.aws/instance-encryption-in-transit-supported",
            Some(hardware.encryption_in_transit.to_string()),
        ),
        (
            "karpenter.k8s.aws/instance-local-nvme",
            number(hardware.instance_store_gb.filter(|_| hardware.instance_store_nvme)),
        ),
        ("karpenter.k8s.aws/instance-ebs-bandwidth", number(hardware.ebs_mbps)),
        ("karpenter.k8s.aws/instance-network-bandwidth", number(hardware.network_mbps)),
        ("karpenter.k8s.aws/instance-gpu-name", name(&hardware.gpu_name)),
        ("karpenter.k8s.aws/instance-gpu-manufacturer", name(&hardware.gpu_manufacturer)),
        (aws::GPU_COUNT, number(hardware.gpus)),
        ("karpenter.k8s.aws/instance-gpu-memory", number(hardware.gpu_mib)),
        ("karpenter.k8s.aws/instance-accelerator-name", name(&hardware.accelerator_name)),
        ("karpenter.k8s.aws/instance-accelerator-manufacturer", name(&hardware.accelerator_manufacturer)),
        (aws::ACCELERATOR_COUNT, number(hardware.accelerators)),
        (aws::TENANCY, name(DEFAULT_TENANCY)),
    ]
}

pub(crate) fn family_of(instance_type: &str) -> &str {
    instance_type.split_once('.').map_or(instance_type, |(family, _)| family)
}

/// The leading letters and the digits after them. In `u-6tb1` the 6 is a memory size, and the generation is 1.
pub(crate) fn category_and_generation(family: &str) -> (&str, &str) {
    let is_digit = |c: char| c.is_ascii_digit();
    let (category, rest) = family.split_at(family.find(|c: char| !c.is_ascii_lowercase()).unwrap_or(family.len()));
    let after_size = rest.strip_prefix('-').and_then(|size| size.trim_start_matches(is_digit).strip_prefix("tb"));
    let rest = after_size.unwrap_or(rest);
    (category, &rest[..rest.find(|c| !is_digit(c)).unwrap_or(rest.len())])
}
