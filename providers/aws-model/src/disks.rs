//! The disks that a class's instances get.

use joiner_crds::EC2NodeClassSpec;
use joiner_crds::ec2::{AmiFamily, BlockDeviceMapping, Ebs};
use joiner_model::keys;

use crate::kubelet::amount;

pub(crate) const GIB: i64 = 1 << 30;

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

/// What the disks mean to the scheduler.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Storage {
    pub volumes: usize,
    /// The size of the one that holds the pods.
    pub bytes: i64,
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
        Self { volumes: disks.len().max(1), bytes: mapped.unwrap_or(default.map_or(20, |(_, gib)| *gib) * GIB) }
    }
}
