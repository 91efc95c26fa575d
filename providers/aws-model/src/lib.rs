//! EC2's instance types, without the SDK: their labels, capacity and allocatable under an EC2NodeClass, and a built-in
//! catalogue of them.

mod builtin;
mod class;
mod labels;
mod machine;
mod resources;

use std::sync::Arc;

use joiner_model::InstanceType;

pub use builtin::builtin_catalog;
pub use class::NodeClass;
pub use machine::Machine;
pub use resources::Overheads;

/// The provider's API group, and the domain of its labels.
pub const DOMAIN: &str = "karpenter.k8s.aws";

/// The type that `machine` is under `class`. The caller adds the offerings.
pub fn instance_type(machine: &Machine, class: &NodeClass, overheads: Overheads) -> InstanceType {
    let capacity = resources::capacity(machine, class, overheads);
    let ebs = resources::ebs_volumes(machine, class).map(|most| ("ebs.csi.aws.com".into(), most));
    InstanceType {
        name: machine.name.as_str().into(),
        labels: Arc::new(labels::of(machine, class.family)),
        allocatable: resources::allocatable(machine, class, &capacity),
        capacity,
        volume_limits: ebs.into_iter().collect(),
        ..InstanceType::default()
    }
}
