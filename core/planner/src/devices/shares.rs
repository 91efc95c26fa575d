//! KAI Scheduler's shares of a GPU, none of which may span two devices.
//!
//! On a node with one GPU they simply add up. With more, each is rounded up to a *slot*: a half, a third and so on,
//! chosen so that every slot divides the larger ones. Slots that add up to no more than the GPUs always pack.

use std::collections::{BTreeMap, BTreeSet};

use joiner_model::{DeviceRefusal, Devices, Node, WHOLE_GPU, keys};

use super::demand::Demand;
use super::limits::{Limits, NodeDevices, Sum};

/// Time slicing can advertise any number.
const MAX_GPUS: i64 = 4096;

pub(super) fn idle(gpus: i64) -> Vec<i64> {
    vec![WHOLE_GPU; gpus.clamp(0, MAX_GPUS) as usize]
}

/// What is left of each GPU after the shares that are assigned. Idle GPUs come last.
pub(super) fn left_on(node: &Node, devices: &Devices) -> Vec<i64> {
    let memory = devices.nodes.get(&node.name).and_then(|inventory| inventory.gpu_mebibytes);
    let mut shared = BTreeMap::new();
    for pod in node.pods.iter() {
        let share = pod.shape.devices.as_ref().and_then(|need| need.share);
        for group in BTreeSet::from_iter(pod.gpu_groups()) {
            *shared.entry(group).or_insert(WHOLE_GPU) -= share.map_or(0, |it| it.of_gpu(memory).unwrap_or(WHOLE_GPU));
        }
    }
    let unshared = node.allocatable.get(keys::NVIDIA_GPU) - shared.len() as i64;
    shared.into_values().map(|left| left.max(0)).filter(|_| unshared >= 0).chain(idle(unshared)).collect()
}

pub(super) fn add_limits(available: &NodeDevices, demands: &[Demand], limits: &mut Limits) {
    let is_mapped = available.inventory.mapped.contains_key(keys::NVIDIA_GPU);
    let gpus = if is_mapped { &[][..] } else { &available.gpus };
    // By demand: how much of a GPU, and of how many.
    let mut parts = BTreeMap::new();
    for (at, demand) in demands.iter().enumerate() {
        let whole = if is_mapped { 0 } else { demand.extended.get(keys::NVIDIA_GPU) };
        let Some(share) = demand.share else {
            parts.extend((whole > 0).then_some((at, (WHOLE_GPU, whole))));
            continue;
        };
        let devices = whole.saturating_add(share.devices.into());
        let size = match share.of_gpu(available.inventory.gpu_mebibytes) {
            _ if devices > gpus.len() as i64 => Err(DeviceRefusal::NoGpu),
            None => Err(DeviceRefusal::GpuMemoryUnknown),
            Some(size) if size > WHOLE_GPU => Err(DeviceRefusal::NoGpu),
            // Whether a pod's shares find enough different GPUs depends on binding order, so count whole GPUs.
            Some(size) => Ok(if devices > 1 { WHOLE_GPU } else { size.max(1) }),
        };
        // A refused pod is never planned here, but it takes room if its scheduler sends it anyway.
        parts.insert(at, (*size.as_ref().unwrap_or(&WHOLE_GPU), devices.min(gpus.len() as i64)));
        if let Err(refusal) = size {
            limits.fits[at] = Err(refusal);
        }
    }
    if let [only] = gpus {
        return limits
            .limit(parts.iter().map(|(&at, (size, count))| (at, size.saturating_mul(*count))).collect(), *only);
    }

    // Maps how many shares of a size fit in a GPU to how many of its slots do.
    let (mut slots, mut finest) = (BTreeMap::new(), 1);
    for fitting in BTreeSet::from_iter(parts.values().map(|(size, _)| WHOLE_GPU / size)) {
        finest *= fitting / finest;
        slots.insert(fitting, finest);
    }
    let slot_of = |size: i64| finest / slots[&(WHOLE_GPU / size)];
    for least in slots.values().map(|slots| finest / slots).filter(|_| !gpus.is_empty()) {
        let large = parts.iter().filter(|(_, (size, _))| slot_of(*size) >= least);
        let sum: Sum = large.map(|(&at, (size, count))| (at, slot_of(*size).saturating_mul(*count))).collect();
        limits.limit(sum, gpus.iter().map(|left| left * finest / WHOLE_GPU / least * least).sum());
    }
}
