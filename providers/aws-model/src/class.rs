//! The parts of an EC2NodeClass that decide what its instance types look like.

use std::collections::BTreeMap;

use joiner_crds::ec2::{
    Ami, AmiFamily, CapacityReservation, InterfaceType, NetworkInterface, ReservationState, ReservationType,
};
use joiner_crds::{EC2NodeClass, EC2NodeClassSpec, Violation};

use crate::{Hardware, disks::Storage, keys, kubelet::Kubelet};

/// The default is an AL2023 class that sets nothing else. Equal classes have equal catalogues.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct NodeClass {
    pub(crate) family: AmiFamily,
    pub(crate) kubelet: Kubelet,
    pub(crate) storage: Storage,
    pub(crate) raid0: bool,
    /// With `None`, the subnet decides.
    pub(crate) public_address: Option<bool>,
    pub(crate) interfaces: Vec<NetworkInterface>,
    connection_tracking: bool,
    nested_virtualization: bool,
    /// The zones of the subnets in the status, each with its ID. While this or `amis` is empty, it restricts nothing.
    pub(crate) zones: BTreeMap<String, Option<String>>,
    pub(crate) amis: Vec<Ami>,
    pub(crate) reservations: Vec<Reserved>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Reserved {
    pub id: String,
    pub zone: String,
    pub instance_type: String,
    pub is_block: bool,
    pub is_interruptible: bool,
    pub is_expiring: bool,
}

impl Default for NodeClass {
    fn default() -> Self {
        Self::read(&default_class()).0
    }
}

pub(crate) fn default_class() -> EC2NodeClass {
    let spec = EC2NodeClassSpec { ami_family: Some(AmiFamily::AL2023), ..EC2NodeClassSpec::default() };
    EC2NodeClass { spec, ..EC2NodeClass::default() }
}

impl NodeClass {
    /// Also returns the invalid values that the CRD lets through. No node should be launched with one, but here it
    /// counts as unset, so that existing nodes keep their types and prices.
    pub fn read(class: &EC2NodeClass) -> (Self, Vec<Violation>) {
        let (spec, status) = (&class.spec, class.status.clone().unwrap_or_default());
        let (kubelet, violations) = Kubelet::read(spec);
        let nested_virtualization = spec.cpu_options.as_ref().and_then(|cpu| cpu.nested_virtualization.as_deref());
        let subnets = status.subnets.into_iter().filter(|subnet| !subnet.zone.is_empty());
        let class = Self {
            family: spec.family(),
            kubelet,
            storage: Storage::of(spec),
            raid0: spec.instance_store_policy.is_some(),
            public_address: spec.associate_public_ip_address,
            interfaces: spec.network_interfaces.clone().unwrap_or_default(),
            connection_tracking: spec.connection_tracking.is_some(),
            nested_virtualization: nested_virtualization == Some("enabled"),
            zones: subnets.map(|subnet| (subnet.zone, subnet.zone_id.filter(|id| !id.is_empty()))).collect(),
            amis: status.amis,
            reservations: status.capacity_reservations.into_iter().map(Reserved::new).collect(),
        };
        (class, violations)
    }

    /// Whether the hardware can do what the spec asks.
    pub(crate) fn suits(&self, hardware: &Hardware) -> bool {
        let boots = match self.family {
            AmiFamily::AL2023 => !hardware.name.starts_with("a1."),
            _ => !self.is_windows() || hardware.arch == "amd64",
        };
        let has_slot = |interface: &NetworkInterface| {
            let card = usize::try_from(interface.network_card_index).ok();
            let most = card.and_then(|card| hardware.interfaces_per_card.get(card));
            hardware.ena && most.is_some_and(|most| i64::from(interface.device_index) < i64::from(*most))
        };
        boots
            && !(self.connection_tracking && hardware.hypervisor == "xen")
            && (hardware.nested_virtualization || !self.nested_virtualization)
            && self.interfaces.iter().all(has_slot)
            && self.efa_only().count() <= hardware.efa_interfaces.unwrap_or(0) as usize
    }

    pub(crate) fn is_windows(&self) -> bool {
        crate::ami::windows_build(self.family).is_some()
    }

    pub(crate) fn efa_only(&self) -> impl Iterator<Item = &NetworkInterface> {
        self.interfaces.iter().filter(|interface| interface.interface_type == InterfaceType::EfaOnly)
    }
}

impl Reserved {
    fn new(reservation: CapacityReservation) -> Self {
        Self {
            id: reservation.id,
            zone: reservation.availability_zone,
            instance_type: reservation.instance_type,
            is_block: reservation.reservation_type == ReservationType::CapacityBlock,
            is_interruptible: reservation.interruptible,
            is_expiring: reservation.state == ReservationState::Expiring,
        }
    }
}

/// A tag of the class's that would confuse who owns an instance. A CRD of an older release may have let it in.
pub fn refused_tag(spec: &EC2NodeClassSpec) -> Option<&str> {
    let own = ["", keys::CLUSTER_TAG, joiner_model::keys::NODE_POOL, keys::CLAIM_TAG, keys::NODE_CLASS];
    let mut tags = spec.tags.iter().flatten().map(|(key, _)| key.as_str());
    tags.find(|key| own.contains(key) || key.starts_with(keys::OWNER_TAG_PREFIX))
}
