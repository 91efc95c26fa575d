//! The nodes on which an unbound PVC can get a volume: a free one that matches, or one that its class provisions.

use joiner_model::{Requirement, Requirements, Selector, Text, keys};

use super::resolve::{Findings, LocalClaim, Resolver, STORAGE, UnboundClaim};
use super::volumes::Pvc;
use crate::annotations::ON_NEW_NODES;
use crate::selectors::{self, union};
use crate::wire::{StorageCapacity, StorageClass, TopologyTerm};
use crate::{Kind, ObjectKey, Source};

const NO_PROVISIONER: &str = "kubernetes.io/no-provisioner";

impl<'a> Resolver<'a> {
    /// An error is a phrase that follows the claim's name.
    pub(super) fn bindable(
        self,
        claim: &Pvc,
        class_name: &Text,
        class: &StorageClass,
        found: &mut Findings,
    ) -> Result<Selector, String> {
        let has_provisioner = class.has_provisioner();
        let provisioned = match has_provisioner {
            true => self.with_capacity(claim, class_name, class, found).and(&class.allowed_nodes()),
            false => Selector::any_of([]),
        };
        // A move relies on a free volume only if it must: another PVC may take it before the successor's PVC exists.
        let nodes = match has_provisioner && (claim.is_recreated || provisioned == Selector::default()) {
            true => provisioned,
            false => self.with_free_volumes(claim, class_name, class, provisioned, found),
        };
        let size = claim.object.spec.resources.requests.storage.0;
        match (nodes.is_possible(), has_provisioner) {
            (true, _) => Ok(nodes),
            (false, true) => {
                Err(format!("needs {size} bytes, and StorageClass {class_name} has that capacity nowhere"))
            }
            (false, false) if claim.is_recreated => Err(format!(
                "is ephemeral, and StorageClass {class_name} has no provisioner and no free volume for the next"
            )),
            (false, false) => Err(format!(
                "matches no free PersistentVolume, and StorageClass {class_name} has no provisioner; add a volume or, if \
                 each new node gets some, annotate the class {ON_NEW_NODES}: \"true\""
            )),
        }
    }

    /// The nodes where CSIStorageCapacity says that the PVC fits, or all nodes if the driver does not report capacity.
    fn with_capacity(self, claim: &Pvc, class_name: &Text, class: &StorageClass, found: &mut Findings) -> Selector {
        if !self.driver(&class.provisioner, found).is_some_and(|driver| driver.spec.storage_capacity) {
            return Selector::default();
        }
        found.read.push(ObjectKey::every(Kind::CSIStorageCapacity, &Text::default()));
        let size = claim.object.spec.resources.requests.storage;
        let reports = self.capacities(class_name).filter_map(|it| {
            let has_room = it.maximum_volume_size.or(it.capacity) >= Some(size);
            Some((selectors::label_selector(it.node_topology.as_ref()?).ok()?, has_room))
        });
        let reports: Vec<_> = reports.collect();
        let is_zonal = |(term, _): &(Requirements, _)| term.iter().all(|(key, _)| is_zone_or_region(key));
        let with_room = reports.iter().filter(|(_, has_room)| *has_room).map(|(term, _)| Selector::from(term.clone()));
        // Capacity is reported only for existing nodes and their zones, so a new node elsewhere may have some.
        match (!reports.is_empty() && reports.iter().all(is_zonal), claim.is_recreated) {
            _ if reports.is_empty() && self.settings.source == Source::Files => Selector::default(),
            (true, true) => union(with_room),
            (true, false) => union(with_room.chain(unreported_zones(&reports))),
            (false, false) => union(with_room.chain([Selector::starting()])),
            // The planner does not add up pods' use of one node's disks. Validation does, before any eviction.
            (false, true) => {
                let (class, bytes) = (class_name.clone(), size.0.amount_of(STORAGE));
                found.local_claims.push(LocalClaim::Capacity { class, bytes });
                Selector::starting()
            }
        }
    }

    pub(super) fn capacities(self, class: &Text) -> impl Iterator<Item = &'a StorageCapacity> {
        let all = self.store.all::<StorageCapacity>(Kind::CSIStorageCapacity).map(|(_, capacity)| capacity);
        all.filter(move |capacity| capacity.storage_class_name == *class)
    }

    /// Adds to `provisioned` the nodes that can mount a free volume, and new nodes if those get volumes of their own.
    fn with_free_volumes(
        self,
        claim: &Pvc,
        class_name: &Text,
        class: &StorageClass,
        mut provisioned: Selector,
        found: &mut Findings,
    ) -> Selector {
        found.read.push(ObjectKey::every(Kind::PersistentVolume, &Text::default()));
        let matches = self.store.volumes_matching(&claim.object.spec, class_name);
        let is_locally_provisioned =
            matches.is_locally_provisioned || class.metadata.annotation(ON_NEW_NODES) == Some("true");
        if is_locally_provisioned && !class.has_provisioner() {
            provisioned = Selector::starting();
        }
        // A claim for which a volume is reserved binds to no other.
        let reserved = matches.reserved_for(claim.key, &claim.object.metadata.uid).filter(|_| !claim.is_recreated);
        let (volumes, mountable) = match reserved {
            Some(name) => ([name.clone()].into(), union(self.store.volume_nodes(name))),
            None => (matches.free.clone(), matches.nodes.clone()),
        };
        if claim.is_recreated {
            found.local_claims.push(LocalClaim::Volume(volumes));
            return if is_locally_provisioned { provisioned } else { mountable };
        }
        let nodes = union([mountable, provisioned.clone()]);
        if !volumes.is_empty() {
            found.contested.unbound.push(UnboundClaim { key: claim.key.clone(), volumes, provisioned });
        }
        nodes
    }
}

/// New nodes in the zones that no report names.
fn unreported_zones(reports: &[(Requirements, bool)]) -> Option<Selector> {
    let zones = || reports.iter().flat_map(|(term, _)| term.iter()).filter(|(key, _)| key.ends_with("/zone"));
    let key = zones().next()?.0.clone();
    let reported = zones().filter_map(|(_, zone)| zone.listed()).flatten().cloned();
    Some(Selector::starting().and(&Requirements::from_iter([(key, Requirement::none_of(reported))]).into()))
}

/// Drivers have keys of their own for these, such as `topology.ebs.csi.aws.com/zone`.
fn is_zone_or_region(key: &str) -> bool {
    key.ends_with("/zone") || key.ends_with("/region")
}

impl StorageClass {
    fn has_provisioner(&self) -> bool {
        !matches!(&*self.provisioner, "" | NO_PROVISIONER)
    }

    pub(super) fn allowed_nodes(&self) -> Selector {
        let term = |term: &TopologyTerm| {
            let expressions = term.match_label_expressions.iter();
            let term: Requirements =
                expressions.map(|it| (keys::modern(&it.key), Requirement::one_of(it.values.iter().cloned()))).collect();
            // An empty term matches no node.
            Some(term).filter(|term| !term.is_empty())
        };
        match self.allowed_topologies.is_empty() {
            true => Selector::default(),
            false => Selector::any_of(self.allowed_topologies.iter().filter_map(term)),
        }
    }
}
