//! KAI Scheduler's fractions of a GPU, and the pods that it adds for them.

use joiner_model::{GpuShare, Pod, Quantity, ShareSize, Text, WHOLE_GPU, keys};

use crate::annotations::{GPU_COUNT, GPU_FRACTION, GPU_MEMORY};
use crate::report::Fault;
use crate::wire::{self, Meta};

pub(crate) fn share(wire::Pod { metadata, spec, .. }: &wire::Pod) -> Result<Option<GpuShare>, Fault> {
    // KAI may be installed under another name, but kube-scheduler never reads these annotations.
    if matches!(spec.scheduler_name.as_str(), "" | "default-scheduler") {
        return Ok(None);
    }
    let fault = |name, advice| Fault::new(&format!("the annotation {name}"), advice);
    let whole = |name, text: &str| {
        text.parse().ok().filter(|number| *number > 0).ok_or_else(|| fault(name, "write a whole number from 1"))
    };
    let size = match (metadata.annotation(GPU_FRACTION), metadata.annotation(GPU_MEMORY)) {
        (None, None) => return Ok(None),
        (Some(fraction), None) => {
            // With the suffix M, the quantity parser gives exact millionths, rounded up.
            let millionths = format!("{fraction}M").parse::<Quantity>().map_or(0, |it| it.amount_of(GPU_FRACTION));
            if !(1..=WHOLE_GPU).contains(&millionths) {
                return Err(fault(GPU_FRACTION, "write a number above 0 and up to 1, such as 0.5"));
            }
            ShareSize::Fraction(millionths as u32)
        }
        (None, Some(memory)) => ShareSize::Mebibytes(whole(GPU_MEMORY, memory)?),
        (Some(_), Some(_)) => return Err(fault(GPU_MEMORY, "set it or gpu-fraction, not both")),
    };
    let devices = metadata.annotation(GPU_COUNT).map_or(Ok(1), |count| whole(GPU_COUNT, count))?;
    Ok(Some(GpuShare { size, devices }))
}

/// Whether it is one of KAI's reservation pods, which holds a GPU for the pods that share it.
pub(crate) fn is_reservation(metadata: &Meta) -> bool {
    metadata.namespace == "kai-resource-reservation" && metadata.labels.contains_key(keys::GPU_GROUP)
}

/// KAI makes a scaling pod that asks for whole GPUs on behalf of a pod with a share. Returns the latter's name.
pub(crate) fn stands_in_for(pod: &Pod) -> Option<(&Text, &Text)> {
    let label = |key: &str| pod.labels.get(key).filter(|_| &*pod.namespace == "kai-scale-adjust");
    label("shared-gpu-pod-namespace").zip(label("shared-gpu-pod-name"))
}
