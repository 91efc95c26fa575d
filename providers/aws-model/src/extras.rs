//! What a node costs besides its instance: disks, a public address, a Windows licence and CPU credits.

use joiner_model::{CpuCredits, Price};

use crate::class::NodeClass;
use crate::hardware::Hardware;
use crate::labels::{category_and_generation, family_of};
use crate::tables::{FACTORS, OTHER_FAMILIES, column};

// Dollars an hour, the same in every region.
const PUBLIC_ADDRESS: f64 = 0.005;
const WINDOWS_PER_CPU: f64 = 0.046;
const CREDITS_PER_CPU: f64 = 0.05;
const GRAVITON_CREDITS_PER_CPU: f64 = 0.04;
const WINDOWS_CREDITS_PER_CPU: f64 = 0.096;

/// China's instances are priced in yuan, so its extras must be too.
const YUAN_PER_DOLLAR: f64 = 7.0;

pub(crate) struct Extras {
    /// The same for every type.
    pub(crate) disks_and_address: Price,
    is_windows: bool,
    currency: f64,
}

impl Extras {
    /// `public_subnets` says whether the subnets give an address to instances of a class that leaves it to them.
    pub(crate) fn new(region: &str, class: &NodeClass, public_subnets: bool) -> Self {
        let currency = if region.starts_with("cn-") { YUAN_PER_DOLLAR } else { 1.0 };
        // Disks are dearer where instances are, by about as much.
        let factor = column(FACTORS, region).and_then(|factors| factors.get(OTHER_FAMILIES).copied()).unwrap_or(1.0);
        let address = if class.public_address.unwrap_or(public_subnets) { PUBLIC_ADDRESS } else { 0.0 };
        let disks_and_address = (class.storage.price.scaled(factor) + Price::from_dollars(address)).scaled(currency);
        Self { disks_and_address, is_windows: class.is_windows(), currency }
    }

    /// Without CPU credits.
    pub(crate) fn fixed(&self, hardware: &Hardware) -> Price {
        let per_cpu = match burstable_size(&hardware.name) {
            _ if !self.is_windows => 0.0,
            None => WINDOWS_PER_CPU,
            Some("nano") => 0.0023,
            Some("micro") => 0.0046,
            Some("small" | "medium") => 0.0092,
            Some("large") => 0.0138,
            Some(_) => 0.0184,
        };
        self.disks_and_address + Price::from_dollars(per_cpu * f64::from(hardware.vcpus) * self.currency)
    }

    /// A t2 is throttled where later families are charged. It is priced alike, or it would win on CPU that it lacks.
    pub(crate) fn credits(&self, hardware: &Hardware, allocatable_cpu: i64) -> Option<CpuCredits> {
        let millicores_of_each = match (family_of(&hardware.name), burstable_size(&hardware.name)?) {
            (_, "nano") => 50,
            (_, "micro") => 100,
            (_, "small" | "medium") => 200,
            (_, "large") => 300,
            ("t2", "xlarge") => 225,
            ("t2", _) => 170,
            _ => 400,
        };
        let rate = match hardware.arch.as_str() {
            _ if self.is_windows => WINDOWS_CREDITS_PER_CPU,
            "arm64" => GRAVITON_CREDITS_PER_CPU,
            _ => CREDITS_PER_CPU,
        };
        Some(CpuCredits {
            baseline: millicores_of_each * i64::from(hardware.vcpus),
            planned: allocatable_cpu,
            per_cpu: Price::from_dollars(rate * self.currency),
        })
    }
}

fn burstable_size(name: &str) -> Option<&str> {
    let (family, size) = name.split_once('.')?;
    (category_and_generation(family).0 == "t").then_some(size)
}
