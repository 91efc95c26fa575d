//! What a node of an instance type has, and what it leaves for pods.

use joiner_model::{Resources, keys};

use crate::{
    Machine, NodeClass,
    class::{Family, Threshold},
};

const MIB: i64 = 1 << 20;
const GIB: i64 = 1 << 30;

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

pub(crate) fn capacity(machine: &Machine, class: &NodeClass, overheads: Overheads) -> Resources {
    let count = |count: Option<u32>| i64::from(count.unwrap_or(0));
    let gpus_by = |maker: &str| count(machine.gpus.filter(|_| machine.gpu_manufacturer.eq_ignore_ascii_case(maker)));
    let neurons = count(machine.neuron_cores_each.and(machine.accelerators));
    let efas =
        if class.interfaces.is_empty() { count(machine.efa_interfaces) } else { class.efa_only().count() as i64 };
    let windows_addresses = class.family.windows_build().map_or(0, |_| pod_addresses_per_interface(machine));
    Resources::from_iter([
        (keys::CPU, i64::from(machine.vcpus) * 1000),
        (keys::MEMORY, memory(machine, overheads)),
        (keys::PODS, pods(machine, class, overheads)),
        (keys::EPHEMERAL_STORAGE, storage(machine, class)),
        ("nvidia.com/gpu", gpus_by("NVIDIA")),
        ("amd.com/gpu", gpus_by("AMD")),
        ("habana.ai/gaudi", gpus_by("Habana")),
        ("aws.amazon.com/neuron", neurons),
        ("aws.amazon.com/neuroncore", neurons * count(machine.neuron_cores_each)),
        ("vpc.amazonaws.com/efa", efas),
        ("vpc.amazonaws.com/PrivateIPv4Address", windows_addresses),
    ])
}

/// A resource whose reservations exceed its capacity is 0.
pub(crate) fn allocatable(machine: &Machine, class: &NodeClass, capacity: &Resources) -> Resources {
    let kubelet = &class.kubelet;
    let (kube, system) = (&kubelet.kube_reserved, &kubelet.system_reserved);
    // The other families' start-up scripts size the reservation by the network's limit, whatever maxPods says.
    let pods = match class.family {
        Family::Bottlerocket | Family::Windows { .. } => capacity.get(keys::PODS),
        _ => network_pods(machine, class, 0),
    };
    let memory_eviction = kubelet.memory_eviction.unwrap_or(Threshold::Bytes(100 * MIB));
    let storage_eviction = kubelet.storage_eviction.unwrap_or(Threshold::Millionths(100_000));
    let kept = [
        (keys::CPU, kube.cpu.unwrap_or(reserved_millicores(machine.vcpus)), system.cpu, Threshold::Bytes(0)),
        (keys::MEMORY, kube.memory.unwrap_or((11 * pods + 255) * MIB), system.memory, memory_eviction),
        (keys::EPHEMERAL_STORAGE, kube.storage.unwrap_or(GIB), system.storage, storage_eviction),
    ];
    let mut allocatable = capacity.clone();
    for (resource, kube, system, eviction) in kept {
        let total = capacity.get(resource);
        let eviction = match eviction {
            Threshold::Bytes(bytes) => bytes,
            Threshold::Millionths(share) => ((i128::from(total) * i128::from(share) + 999_999) / 1_000_000) as i64,
        };
        allocatable
            .set(resource, [kube, system.unwrap_or(0), eviction].into_iter().fold(total, i64::saturating_sub).max(0));
    }
    allocatable
}

/// The EBS volumes that pods can attach to a node that has just booted.
pub(crate) fn ebs_volumes(machine: &Machine, class: &NodeClass) -> Option<u32> {
    let disks = match class.disks.len() {
        0 if class.family == Family::Bottlerocket => 2,
        mapped => mapped.max(1),
    };
    let interfaces = if machine.ebs_attachments_shared { class.interfaces.len().saturating_sub(1) } else { 0 };
    Some(machine.ebs_attachments?.saturating_sub(u32::try_from(disks + interfaces).unwrap_or(u32::MAX)))
}

fn memory(machine: &Machine, overheads: Overheads) -> i64 {
    // Graviton's kernel keeps 64 MiB for its contiguous memory allocator.
    let mib = i64::from(machine.memory_mib) - if machine.arch == "arm64" { 64 } else { 0 };
    (mib - (mib as f64 * overheads.vm_memory).ceil() as i64).max(0) * MIB
}

fn pods(machine: &Machine, class: &NodeClass, overheads: Overheads) -> i64 {
    let most = class.kubelet.max_pods.unwrap_or_else(|| match class.family {
        Family::Windows { .. } => 110,
        _ => network_pods(machine, class, overheads.reserved_enis),
    });
    match class.kubelet.pods_per_core {
        Some(each) if each > 0 && class.family != Family::Bottlerocket => most.min(each * i64::from(machine.vcpus)),
        _ => most,
    }
}

/// One pod for each spare address, and two on the host's network.
fn network_pods(machine: &Machine, class: &NodeClass, reserved_enis: u32) -> i64 {
    let on_card = machine.interfaces_per_card.get(machine.default_card).copied().unwrap_or(0);
    let efa_only = class.efa_only().filter(|interface| interface.card == 0).count() as i64;
    let usable = i64::from(on_card) - i64::from(reserved_enis) - efa_only;
    if usable > 0 { usable * pod_addresses_per_interface(machine) + 2 } else { 0 }
}

fn pod_addresses_per_interface(machine: &Machine) -> i64 {
    i64::from(machine.ipv4_per_interface.saturating_sub(1))
}

fn storage(machine: &Machine, class: &NodeClass) -> i64 {
    let named = |device: &str| class.disks.iter().find(|disk| disk.device == device);
    let (pod_disk, default) = match class.family {
        Family::Al2 | Family::Al2023 => (named("/dev/xvda"), 20 * GIB),
        Family::Bottlerocket => (named("/dev/xvdb"), 20 * GIB),
        Family::Windows { .. } => (named("/dev/sda1"), 50 * GIB),
        Family::Custom => (class.disks.last(), 20 * GIB),
    };
    let instance_store = machine.instance_store_gb.filter(|_| class.raid0).map(|gb| i64::from(gb) * 1_000_000_000);
    let root = class.disks.iter().find(|disk| disk.root);
    instance_store.or_else(|| root?.bytes).or_else(|| pod_disk?.bytes).unwrap_or(default)
}

/// 6% of the first core, 1% of the second, 0.5% of the next two and 0.25% of the rest.
fn reserved_millicores(cores: u32) -> i64 {
    let cores = i64::from(cores);
    60 * cores.min(1) + 10 * (cores - 1).clamp(0, 1) + 5 * (cores - 2).clamp(0, 2) + 5 * (cores - 4).max(0) / 2
}
