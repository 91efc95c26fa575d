//! The labels that every node of an instance type carries.

use joiner_model::{Labels, keys};

use crate::{Machine, class::Family};

pub(crate) const ZONE_ID: &str = "topology.k8s.aws/zone-id";
pub(crate) const EBS_ZONE: &str = "topology.ebs.csi.aws.com/zone";

/// Known labels that depend on the launch, not on the type.
const OF_LAUNCH: [&str; 6] = [
    ZONE_ID,
    "karpenter.k8s.aws/capacity-reservation-id",
    "karpenter.k8s.aws/capacity-reservation-type",
    "karpenter.k8s.aws/capacity-reservation-interruptible",
    "karpenter.k8s.aws/placement-group-id",
    "karpenter.k8s.aws/placement-group-partition",
];

/// Every label key that the provider defines.
pub(crate) fn well_known() -> impl Iterator<Item = &'static str> {
    own(&Machine::default()).map(|(key, _)| key).into_iter().chain(OF_LAUNCH)
}

pub(crate) fn of(machine: &Machine, family: Family) -> Labels {
    let os = if family.windows_build().is_some() { "windows" } else { "linux" };
    let mut labels =
        joiner_model::labels([(keys::INSTANCE_TYPE, &*machine.name), (keys::ARCH, &machine.arch), (keys::OS, os)]);
    labels.extend(family.windows_build().map(|build| (keys::WINDOWS_BUILD.into(), build.into())));
    labels.extend(own(machine).into_iter().filter_map(|(key, value)| Some((key.into(), value?.into()))));
    labels
}

fn own(machine: &Machine) -> [(&'static str, Option<String>); 22] {
    let number = |number: Option<u32>| number.map(|number| number.to_string());
    let name = |name: &str| (!name.is_empty()).then(|| name.to_lowercase().replace(' ', "-"));
    let (family, size) = machine.name.split_once('.').unwrap_or_default();
    let (category, generation) = category_and_generation(family);
    [
        ("karpenter.k8s.aws/instance-family", name(family)),
        ("karpenter.k8s.aws/instance-size", name(size)),
        ("karpenter.k8s.aws/instance-category", name(category)),
        ("karpenter.k8s.aws/instance-generation", name(generation)),
        ("karpenter.k8s.aws/instance-capability-flex", Some(family.contains("-flex").to_string())),
        ("karpenter.k8s.aws/instance-cpu", number(Some(machine.vcpus))),
        ("karpenter.k8s.aws/instance-memory", number(Some(machine.memory_mib))),
        ("karpenter.k8s.aws/instance-cpu-manufacturer", name(&machine.cpu_manufacturer)),
        ("karpenter.k8s.aws/instance-cpu-sustained-clock-speed-mhz", number(machine.cpu_mhz)),
        ("karpenter.k8s.aws/instance-hypervisor", Some(machine.hypervisor.clone())),
        ("karpenter.k8s.aws/instance-encryption-in-transit-supported", Some(machine.encryption_in_transit.to_string())),
        (
            "karpenter.k8s.aws/instance-local-nvme",
            number(machine.instance_store_gb.filter(|_| machine.instance_store_nvme)),
        ),
        ("karpenter.k8s.aws/instance-ebs-bandwidth", number(machine.ebs_mbps)),
        ("karpenter.k8s.aws/instance-network-bandwidth", number(machine.network_mbps)),
        ("karpenter.k8s.aws/instance-gpu-name", name(&machine.gpu_name)),
        ("karpenter.k8s.aws/instance-gpu-manufacturer", name(&machine.gpu_manufacturer)),
        ("karpenter.k8s.aws/instance-gpu-count", number(machine.gpus)),
        ("karpenter.k8s.aws/instance-gpu-memory", number(machine.gpu_mib)),
        ("karpenter.k8s.aws/instance-accelerator-name", name(&machine.accelerator_name)),
        ("karpenter.k8s.aws/instance-accelerator-manufacturer", name(&machine.accelerator_manufacturer)),
        ("karpenter.k8s.aws/instance-accelerator-count", number(machine.accelerators)),
        ("karpenter.k8s.aws/instance-tenancy", name("default")),
    ]
}

/// The leading letters and the digits after them. In `u-6tb1` the 6 is a memory size, and the generation is 1.
fn category_and_generation(family: &str) -> (&str, &str) {
    let is_digit = |c: char| c.is_ascii_digit();
    let (category, rest) = family.split_at(family.find(|c: char| !c.is_ascii_lowercase()).unwrap_or(family.len()));
    let after_size = rest.strip_prefix('-').and_then(|size| size.trim_start_matches(is_digit).strip_prefix("tb"));
    let rest = after_size.unwrap_or(rest);
    (category, &rest[..rest.find(|c| !is_digit(c)).unwrap_or(rest.len())])
}
