//! What NVIDIA's DRA driver publishes for the GPUs of an instance type.

use joiner_model::{Attribute, DeviceTemplate};

use crate::Hardware;

const DRIVER: &str = "gpu.nvidia.com";

/// EC2's name and memory in MiB; then the driver's product name, architecture, compute capability and memory, which
/// leaves out what the GPU keeps for itself.
const MODELS: [(&str, u32, &str, &str, &str, u32); 11] = [
    ("T4", 16384, "Tesla T4", "Turing", "7.5.0", 15360),
    ("T4g", 16384, "NVIDIA T4G", "Turing", "7.5.0", 15360),
    ("A10G", 22888, "NVIDIA A10G", "Ampere", "8.6.0", 23028),
    ("L4", 22888, "NVIDIA L4", "Ada Lovelace", "8.9.0", 23034),
    ("L40S", 45776, "NVIDIA L40S", "Ada Lovelace", "8.9.0", 46068),
    ("V100", 32768, "Tesla V100-SXM2-32GB", "Volta", "7.0.0", 32768),
    ("A100", 40960, "NVIDIA A100-SXM4-40GB", "Ampere", "8.0.0", 40960),
    ("A100", 81920, "NVIDIA A100-SXM4-80GB", "Ampere", "8.0.0", 81920),
    ("H100", 81920, "NVIDIA H100 80GB HBM3", "Hopper", "9.0.0", 81559),
    ("H200", 144384, "NVIDIA H200", "Hopper", "9.0.0", 143771),
    ("B200", 183359, "NVIDIA B200", "Blackwell", "10.0.0", 183359),
];

/// Of a model that is not listed here, only the number of GPUs is known.
pub(crate) fn of(hardware: &Hardware) -> Option<DeviceTemplate> {
    let count = hardware.gpus.filter(|count| *count > 0 && hardware.gpu_manufacturer.eq_ignore_ascii_case("NVIDIA"))?;
    let mut template = DeviceTemplate { driver: DRIVER.into(), count, ..DeviceTemplate::default() };
    let text = |name: &str, value: &str| (name.into(), Attribute::String(value.into()));
    template.attributes.extend([text("type", "gpu")]);
    let model = MODELS.iter().find(|(name, mib, ..)| hardware.gpu_name == *name && hardware.gpu_mib == Some(*mib));
    if let Some(&(_, _, product, architecture, capability, mib)) = model {
        template.attributes.extend([text("productName", product), text("architecture", architecture)]);
        template.attributes.insert("cudaComputeCapability".into(), Attribute::Version(capability.into()));
        template.capacity.insert("memory".into(), format!("{mib}Mi").into());
    }
    Some(template)
}
