//! All that Joiner knows of AWS and that needs no SDK, so that the controller and `joiner plan` share it.
//!
//! [`catalog`] makes the planner's instance types from a [`Market`], which is either built in, read from a
//! [`catalog_file`] or asked of EC2, and from a [`NodeClass`]. [`ami`], [`user_data`] and [`disks`] say what an
//! instance is launched with. [`Aws`] is the provider as the `joiner` command sees it.

pub mod ami;
mod builtin;
mod catalog;
pub mod catalog_file;
mod class;
mod devices;
mod disks;
mod drift;
mod extras;
mod hardware;
pub mod interruption;
pub mod keys;
mod kubelet;
mod labels;
mod list_prices;
mod market;
mod node_groups;
mod offline;
mod offline_catalogs;
mod resources;
mod spot;
mod tables;
pub mod user_data;

use joiner_model::{RepairPolicy, SignedDuration};

pub use builtin::builtin_catalog;
pub use catalog::{CatalogInputs, PlacementGroup, asks_for_dedicated, catalog, overlay_prices};
pub use class::{NodeClass, refused_tag};
pub use disks::{disks, volume_gib};
pub use drift::{HASH_VERSION, adopted_hash, class_hash, has_class_drifted};
pub use hardware::Hardware;
pub use labels::well_known_labels;
pub use list_prices::{ListPrices, list_prices};
pub use market::Market;
pub use offline::Aws;
pub use resources::Overheads;

/// The provider's API group, and the domain of its labels.
pub const DOMAIN: &str = "karpenter.k8s.aws";

/// The kubelet's `Ready`, and the conditions of EKS's node monitoring agent.
pub fn repair_policies() -> Vec<RepairPolicy> {
    let policies = [
        ("Ready", "False", 30),
        ("Ready", "Unknown", 30),
        ("AcceleratedHardwareReady", "False", 10),
        ("ContainerRuntimeReady", "False", 30),
        ("KernelReady", "False", 30),
        ("NetworkingReady", "False", 30),
        ("StorageReady", "False", 30),
    ];
    let policy = |(condition, status, minutes)| RepairPolicy {
        condition,
        status,
        toleration: SignedDuration::from_mins(minutes),
    };
    policies.map(policy).into()
}
