//! What a node of an instance type has, and what it leaves for pods.

use joiner_crds::ec2::AmiFamily;
use joiner_model::{Resources, keys};

use crate::disks::GIB;
use crate::keys::EFA;
use crate::kubelet::{Table, amount, threshold};
use crate::tables::branch_interfaces;
use crate::{Hardware, NodeClass};

const MIB: i64 = 1 << 20;

/// The controller's settings that change an instance type's resources.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Overheads {
    /// The share of memory that the hypervisor and kernel take.
    pub vm_memory: f64,
    /// Network interfaces that hold no pods.
    pub reserved_enis: u32,
}

impl Default for Overheads {
    fn default() -> Self {
        Self { vm_memory: 0.075, reserved_enis: 0 }
    }
}

pub(crate) fn capacity(hardware: &Hardware, class: &NodeClass, overheads: Overheads) -> Resources {
    let count = |count: Option<u32>| i64::from(count.unwrap_or(0));
    let gpus_by = |maker: &str| count(hardware.gpus.filter(|_| hardware.gpu_manufacturer.eq_ignore_ascii_case(maker)));
    let neurons = count(hardware.neuron_cores_each.and(hardware.accelerators));
    let efas =
        if class.interfaces.is_empty() { count(hardware.efa_interfaces) } else { class.efa_only().count() as i64 };
    let windows_addresses = if class.is_windows() { pod_addresses_per_interface(hardware) } else { 0 };
    let instance_store = hardware.instance_store_gb.filter(|_| class.raid0).map(|gb| i64::from(gb) * 1_000_000_000);
    Resources::from_iter([
        (keys::CPU, i64::from(hardware.vcpus) * 1000),
        (keys::MEMORY, memory(hardware, overheads)),
        (keys::PODS, pods(hardware, class, overheads)),
        (keys::EPHEMERAL_STORAGE, instance_store.unwrap_or(class.storage.bytes)),
        ("nvidia.com/gpu", gpus_by("NVIDIA")),
        ("amd.com/gpu", gpus_by("AMD")),
        ("habana.ai/gaudi", gpus_by("Habana")),
        ("aws.amazon.com/neuron", neurons),
        ("aws.amazon.com/neuroncore", neurons.saturating_mul(count(hardware.neuron_cores_each))),
        (EFA, efas),
        ("vpc.amazonaws.com/pod-eni", count(branch_interfaces(&hardware.name))),
        ("vpc.amazonaws.com/PrivateIPv4Address", windows_addresses),
    ])
}

/// A resource whose reservations exceed its capacity is 0.
pub(crate) fn allocatable(hardware: &Hardware, class: &NodeClass, capacity: &Resources) -> Resources {
    let kubelet = &class.kubelet;
    // The other families' start-up scripts size the reservation by the network's limit, whatever maxPods says.
    let pods = if class.family == AmiFamily::Bottlerocket || class.is_windows() {
        capacity.get(keys::PODS)
    } else {
        network_pods(hardware, class, 0)
    };
    let eviction = |signal: &str, default| kubelet.eviction_hard.get(signal).map_or(default, String::as_str);
    let kept = [
        (keys::CPU, reserved_millicores(hardware.vcpus), "0"),
        (keys::MEMORY, (11 * pods + 255) * MIB, eviction("memory.available", "100Mi")),
        (keys::EPHEMERAL_STORAGE, GIB, eviction("nodefs.available", "10%")),
    ];
    let mut allocatable = capacity.clone();
    for (resource, default, eviction) in kept {
        let total = capacity.get(resource);
        let given = |table: &Table| amount(table.get(resource)?, resource);
        let parts = [
            given(&kubelet.kube_reserved).or(Some(default)),
            given(&kubelet.system_reserved),
            threshold(eviction, total),
        ];
        allocatable.set(resource, parts.into_iter().flatten().fold(total, i64::saturating_sub).max(0));
    }
    allocatable
}

/// The EBS volumes that pods can attach to a node that has just booted.
pub(crate) fn ebs_volumes(hardware: &Hardware, class: &NodeClass) -> Option<u32> {
    let interfaces = if hardware.ebs_attachments_shared { class.interfaces.len().saturating_sub(1) } else { 0 };
    Some(
        hardware.ebs_attachments?.saturating_sub(u32::try_from(class.storage.volumes + interfaces).unwrap_or(u32::MAX)),
    )
}

fn memory(hardware: &Hardware, overheads: Overheads) -> i64 {
    // Graviton's kernel keeps 64 MiB for its contiguous memory allocator.
    let mib = i64::from(hardware.memory_mib) - if hardware.arch == "arm64" { 64 } else { 0 };
    (mib - (mib as f64 * overheads.vm_memory).ceil() as i64).max(0) * MIB
}

fn pods(hardware: &Hardware, class: &NodeClass, overheads: Overheads) -> i64 {
    let default = if class.is_windows() { 110 } else { network_pods(hardware, class, overheads.reserved_enis) };
    let most = class.kubelet.max_pods.unwrap_or(default);
    match class.kubelet.pods_per_core {
        Some(each) if each > 0 && class.family != AmiFamily::Bottlerocket => most.min(each * i64::from(hardware.vcpus)),
        _ => most,
    }
}

/// One pod for each spare address, and two on the host's network.
fn network_pods(hardware: &Hardware, class: &NodeClass, reserved_enis: u32) -> i64 {
    let on_card = hardware.interfaces_per_card.get(hardware.default_card).copied().unwrap_or(0);
    let efa_only = class.efa_only().filter(|interface| interface.network_card_index == 0).count() as i64;
    let usable = i64::from(on_card) - i64::from(reserved_enis) - efa_only;
    if usable > 0 { usable * pod_addresses_per_interface(hardware) + 2 } else { 0 }
}

fn pod_addresses_per_interface(hardware: &Hardware) -> i64 {
    i64::from(hardware.ipv4_per_interface.saturating_sub(1))
}

/// 6% of the first core, 1% of the second, 0.5% of the next two and 0.25% of the rest.
fn reserved_millicores(cores: u32) -> i64 {
    let cores = i64::from(cores);
    60 * cores.min(1) + 10 * (cores - 1).clamp(0, 1) + 5 * (cores - 2).clamp(0, 2) + 5 * (cores - 4).max(0) / 2
}
