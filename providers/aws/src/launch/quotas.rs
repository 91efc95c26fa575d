//! EC2's quotas. Each limits the vCPUs of a class of families in all zones, for spot and for on-demand apart.

use std::collections::{BTreeSet, HashMap};
use std::time::Duration;

use joiner_aws_model::keys::{CATEGORY, GENERATION};
use joiner_cloud::{Offer, Shortage};
use joiner_model::{Catalog, InstanceType, keys};

/// For the types that are at least as large as one that was refused.
pub(super) const AS_LARGE_BACK_OFF: Duration = Duration::from_mins(3);
/// The quota may have room for smaller types. Their back-off ends first, or the next plan would ask for the same large
/// node again, and nothing would ever launch.
pub(super) const SMALLER_BACK_OFF: Duration = Duration::from_mins(1);

/// The offerings that count against the same quotas as the refused types.
#[derive(Default)]
pub(super) struct Blocked {
    pub(super) as_large: Vec<Shortage>,
    pub(super) smaller: Vec<Shortage>,
}

pub(super) fn blocked(catalog: &Catalog, capacity_type: &str, refused: &BTreeSet<&str>) -> Blocked {
    let cpus = |it: &InstanceType| it.capacity.get(keys::CPU);
    let mut least_refused = HashMap::new();
    for it in catalog.types.iter().filter(|it| refused.contains(&*it.name)) {
        let least = least_refused.entry(class_of(it, capacity_type)).or_insert(i64::MAX);
        *least = cpus(it).min(*least);
    }
    let mut blocked = Blocked::default();
    for instance_type in &catalog.types {
        let Some(&least) = least_refused.get(class_of(instance_type, capacity_type)) else { continue };
        let list = if cpus(instance_type) < least { &mut blocked.smaller } else { &mut blocked.as_large };
        let offerings = instance_type.offerings.iter();
        let alike = offerings.filter(|it| it.capacity_type().is_some_and(|own| &**own == capacity_type));
        list.extend(alike.map(|offering| Offer { instance_type, offering }.shortage()));
    }
    blocked
}

/// A category that is not known here is a class of its own.
fn class_of<'a>(instance_type: &'a InstanceType, capacity_type: &str) -> &'a str {
    let label = |key| instance_type.labels.get(key).map_or("", |value| &**value);
    match label(CATEGORY) {
        "a" | "c" | "d" | "h" | "i" | "im" | "is" | "m" | "r" | "t" | "z" => "standard",
        "g" | "gr" | "vt" => "g",
        "p" if capacity_type == keys::SPOT && !matches!(label(GENERATION), "2" | "3" | "4") => "p5",
        other => other,
    }
}

#[cfg(test)]
mod tests {
    use joiner_aws_model::{NodeClass, builtin_catalog};

    use super::*;

    #[test]
    fn a_refusal_blocks_its_class_in_its_capacity_type_and_smaller_types_for_less_long() {
        let catalog = builtin_catalog(&NodeClass::default());
        let fates = |capacity_type: &str, refused: &str, names: [&str; 4]| {
            let Blocked { as_large, smaller } = blocked(&catalog, capacity_type, &[refused].into());
            assert!(as_large.iter().chain(&smaller).all(|it| &*it.offering[keys::CAPACITY_TYPE] == capacity_type));
            names.map(|name| {
                let has = |list: &[Shortage]| list.iter().any(|it| &*it.instance_type == name);
                [(has(&as_large), "long"), (has(&smaller), "short")].iter().find(|it| it.0).map_or("free", |it| it.1)
            })
        };
        let standard = fates(keys::SPOT, "m5.xlarge", ["im4gn.xlarge", "t3.micro", "inf1.xlarge", "trn1.2xlarge"]);
        assert_eq!(standard, ["long", "short", "free", "free"]);
        let graphics = fates(keys::ON_DEMAND, "g5.xlarge", ["vt1.3xlarge", "gr6.4xlarge", "p4d.24xlarge", "m5.xlarge"]);
        assert_eq!(graphics, ["long", "long", "free", "free"]);
    }
}
