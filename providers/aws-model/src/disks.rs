//! The disks that a class's instances get.

use joiner_crds::EC2NodeClassSpec;
use joiner_crds::ec2::{AmiFamily, BlockDeviceMapping, Ebs};
use joiner_model::{Price, keys};

use crate::kubelet::amount;

pub(crate) const GIB: i64 = 1 << 30;
const HOURS_PER_MONTH: f64 = 730.0;
/// The size of a disk that only its snapshot or image knows.
const USUAL_GIB: i64 = 20;

/// Devices and GiB. The last one holds the pods.
fn defaults(family: AmiFamily) -> &'static [(&'static str, i64)] {
    match family {
        AmiFamily::AL2 | AmiFamily::AL2023 => &[("/dev/xvda", 20)],
        AmiFamily::Bottlerocket => &[("/dev/xvda", 4), ("/dev/xvdb", 20)],
        AmiFamily::Windows2019 | AmiFamily::Windows2022 | AmiFamily::Windows2025 => &[("/dev/sda1", 50)],
        AmiFamily::Custom => &[],
    }
}

/// The class's mappings, or else its family's.
pub fn disks(spec: &EC2NodeClassSpec) -> Vec<BlockDeviceMapping> {
    let default = |&(device, gib): &(&str, i64)| BlockDeviceMapping {
        device_name: Some(device.to_owned()),
        root_volume: None,
        ebs: Some(Ebs {
            volume_size: Some(format!("{gib}Gi")),
            volume_type: Some("gp3".to_owned()),
            encrypted: Some(true),
            delete_on_termination: Some(true),
            ..Ebs::default()
        }),
    };
    let own = spec.block_device_mappings.clone().filter(|own| !own.is_empty());
    own.unwrap_or_else(|| defaults(spec.family()).iter().map(default).collect())
}

/// The size to ask EBS for.
pub fn volume_gib(ebs: &Ebs) -> Option<i32> {
    bytes(ebs)?.cast_unsigned().div_ceil(GIB.cast_unsigned()).try_into().ok()
}

fn bytes(ebs: &Ebs) -> Option<i64> {
    amount(ebs.volume_size.as_deref()?, keys::EPHEMERAL_STORAGE)
}

/// In us-east-1.
fn monthly_dollars(ebs: &Ebs) -> f64 {
    let above = |amount: Option<i64>, free: i64| (amount.unwrap_or(0).max(free) - free) as f64;
    let (per_gib, for_speed) = match ebs.volume_type.as_deref() {
        Some("gp2") => (0.10, 0.0),
        Some("io1" | "io2") => (0.125, 0.065 * above(ebs.iops, 0)),
        Some("st1") => (0.045, 0.0),
        Some("sc1") => (0.015, 0.0),
        Some("standard") => (0.05, 0.0),
        _ => (0.08, 0.005 * above(ebs.iops, 3000) + 0.04 * above(ebs.throughput, 125)),
    };
    per_gib * volume_gib(ebs).map_or(USUAL_GIB as f64, f64::from) + for_speed
}

/// The image brings those of its family's disks that the class does not map.
fn hourly_price(spec: &EC2NodeClassSpec) -> Price {
    let mut all = disks(spec);
    let of_image = disks(&EC2NodeClassSpec { ami_family: Some(spec.family()), ..EC2NodeClassSpec::default() });
    for disk in of_image {
        if all.iter().all(|own| own.device_name != disk.device_name) {
            all.push(disk);
        }
    }
    let monthly = all.iter().filter_map(|disk| disk.ebs.as_ref()).map(monthly_dollars).reduce(|sum, one| sum + one);
    Price::from_dollars(monthly.unwrap_or_else(|| monthly_dollars(&Ebs::default())) / HOURS_PER_MONTH)
}

/// What the disks mean to the scheduler and to the bill.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Storage {
    pub volumes: usize,
    /// The size of the one that holds the pods.
    pub bytes: i64,
    /// Of all of them, in us-east-1.
    pub price: Price,
}

impl Storage {
    pub(crate) fn of(spec: &EC2NodeClassSpec) -> Self {
        let disks = disks(spec);
        let default = defaults(spec.family()).last();
        let marked = disks.iter().find(|disk| disk.root_volume == Some(true));
        let usual = match default {
            Some((device, _)) => disks.iter().find(|disk| disk.device_name.as_deref() == Some(device)),
            None => disks.last(),
        };
        let mapped = [marked, usual].into_iter().flatten().find_map(|disk| bytes(disk.ebs.as_ref()?));
        let bytes = mapped.unwrap_or(default.map_or(USUAL_GIB, |(_, gib)| *gib) * GIB);
        Self { volumes: disks.len().max(1), bytes, price: hourly_price(spec) }
    }
}
