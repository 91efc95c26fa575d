//! What a pod asks of devices: resource claims, or a share of a GPU.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use crate::{Owner, Selector, Text, Toleration};

/// All of one GPU, in the unit of [`ShareSize::Fraction`].
pub const WHOLE_GPU: i64 = 1_000_000;
/// The most devices that Kubernetes allocates to one claim.
pub const MAX_CLAIM_DEVICES: usize = 32;

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct DeviceNeed {
    pub claims: Vec<DeviceClaim>,
    pub share: Option<GpuShare>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct DeviceClaim {
    /// The ResourceClaim that the pod names, or the template of its own claim.
    pub object: Owner,
    /// Every pod that names the claim uses the same devices.
    pub shared: bool,
    /// Where its devices can be reached, once it has them. It then asks for nothing.
    pub allocated: Option<Selector>,
    pub asks: DeviceAsks,
    /// For one that is allocated on one node: what it will ask for when its pods have gone, and it is free again.
    pub asks_when_freed: Option<DeviceAsks>,
}

/// The `spec.devices` of a claim, with its classes worked in.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct DeviceAsks {
    /// Each is a list of alternatives, best first, of which one must be met.
    pub requests: Vec<Vec<DeviceRequest>>,
    pub constraints: Vec<DeviceConstraint>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct DeviceRequest {
    /// CEL expressions in the order in which they are tested: the class's, then its own.
    pub selectors: Vec<Text>,
    /// `None` is every device of the node that passes the selectors, and at least one.
    pub count: Option<u32>,
    pub tolerations: BTreeSet<Toleration>,
    /// What it needs of each device, in thousandths.
    pub capacity: BTreeMap<Text, i64>,
    pub admin_access: bool,
    /// The positions of the claim's constraints that apply to it.
    pub constraints: BTreeSet<usize>,
}

/// The devices must all have the attribute, and all the same value or no two the same.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct DeviceConstraint {
    /// With its domain.
    pub attribute: Text,
    pub distinct: bool,
}

/// KAI Scheduler's part of a GPU, on each of `devices` different ones.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct GpuShare {
    pub size: ShareSize,
    pub devices: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum ShareSize {
    /// In millionths.
    Fraction(u32),
    Mebibytes(u32),
}

impl GpuShare {
    /// In millionths of a GPU with this much memory, rounded up; `None` if that takes a memory which is not known.
    pub fn of_gpu(self, mebibytes: Option<u32>) -> Option<i64> {
        match self.size {
            ShareSize::Fraction(millionths) => Some(millionths.into()),
            ShareSize::Mebibytes(wanted) => {
                let all = i64::from(mebibytes.filter(|all| *all > 0)?);
                Some((i64::from(wanted) * WHOLE_GPU + all - 1) / all)
            }
        }
    }
}

/// Why a pool's new nodes would not have a pod's devices. More specific reasons sort later.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum DeviceRefusal {
    Unknown,
    NoMatch,
    NoGpu,
    GpuMemoryUnknown,
    SelectorFails { selector: Text },
    TooHard,
    Allocated { claim: Owner },
    Shared { claim: Owner },
}

impl DeviceRefusal {
    /// A clause whose subject is the pod.
    pub(crate) fn describe(&self, pool: &str) -> String {
        match self {
            Self::Unknown => format!(
                "claims devices, and no type of pool {pool} is known to have any; list them in the pool's annotation {}",
                crate::keys::DEVICES
            ),
            Self::NoMatch => format!("no type of pool {pool} that suits it has all the devices that it asks for"),
            Self::NoGpu => format!("no type of pool {pool} that suits it has the GPUs for its share"),
            Self::GpuMemoryUnknown => {
                format!("asks for gpu-memory, and the memory of the GPUs of pool {pool} is not known; use gpu-fraction")
            }
            Self::SelectorFails { selector } => format!(
                "the selector {:?} fails on a device of pool {pool}, as it does if it reads an attribute that is not known; \
                 test for it with has(), or list it in the pool's annotation {}",
                &selector[..selector.floor_char_boundary(120)],
                crate::keys::DEVICES
            ),
            Self::TooHard => {
                format!("its claims allow too many choices among the devices of pool {pool} to try them all")
            }
            Self::Allocated { claim } => format!("{claim} is allocated where no new node of pool {pool} can reach it"),
            Self::Shared { claim } => {
                format!("shares {claim} with other pods, and no node of pool {pool} holds them all")
            }
        }
    }
}
