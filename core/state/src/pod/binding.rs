//! Where an unbound claim can get a volume: beside a free one that matches, or where its class can provision one.

use std::collections::{BTreeMap, BTreeSet};

use joiner_model::{Requirement, Requirements, Selector, Text, keys};

use super::contention::StaticClaim;
use super::resolve::{Findings, Resolver};
use super::volumes::Claim;
use crate::store::{LEGACY_CLASS, ON_NEW_NODES, PROVISIONED_BY};
use crate::wire::{PersistentVolume, StorageCapacity, StorageClass, TopologyTerm};
use crate::{Key, Kind, selectors};

const NO_PROVISIONER: &str = "kubernetes.io/no-provisioner";

impl<'a> Resolver<'a> {
    /// An error is a phrase that follows the claim's name.
    pub(super) fn bindable(
        self,
        claim: &Claim,
        class_name: &Text,
        class: &StorageClass,
        found: &mut Findings,
    ) -> Result<Selector, String> {
        let has_provisioner = !matches!(&*class.provisioner, "" | NO_PROVISIONER);
        let provisioned = match has_provisioner {
            true => self.with_capacity(claim, class_name, class, found).and(&class.allowed_nodes()),
            false => self.discovered(claim, class_name, class, found),
        };
        // A move must not count on a free volume: another claim may take it before the successor's exists.
        let mut free = Vec::new();
        if provisioned != Selector::default() && !claim.is_renewed {
            free = self.free_volumes(claim, class_name, found);
        }
        let beside = free.iter().filter_map(|(_, volume)| affinity(volume).ok());
        let nodes = merged(beside.chain([provisioned.clone()]));
        if !free.is_empty() {
            let volumes = free.into_iter().map(|(key, _)| key.name.clone()).collect();
            found.contested.unbound.push(StaticClaim { key: claim.key.clone(), volumes, provisioned });
        }
        let size = claim.object.spec.resources.requests.storage.0;
        match (nodes.is_possible(), has_provisioner) {
            (true, _) => Ok(nodes),
            (false, true) => {
                Err(format!("needs {size} bytes, and StorageClass {class_name} has that capacity nowhere"))
            }
            (false, false) if claim.is_renewed => {
                Err(format!("is ephemeral, and StorageClass {class_name} has no provisioner to make the next one"))
            }
            (false, false) => Err(format!(
                "matches no free PersistentVolume, and StorageClass {class_name} has no provisioner; add a volume or, if \
                 each new node gets some, annotate the class {ON_NEW_NODES}: \"true\""
            )),
        }
    }

    /// Where the driver says that the claim fits, if it tracks capacity.
    fn with_capacity(self, claim: &Claim, class_name: &Text, class: &StorageClass, found: &mut Findings) -> Selector {
        if !self.driver(&class.provisioner, found).is_some_and(|driver| driver.spec.storage_capacity) {
            return Selector::default();
        }
        found.read.push(Key::every(Kind::CSIStorageCapacity, &Text::default()));
        let all = self.store.all::<StorageCapacity>(Kind::CSIStorageCapacity).map(|(_, capacity)| capacity);
        let (mut terms, mut is_zonal) = (Vec::new(), None);
        for it in all.filter(|capacity| capacity.storage_class_name == *class_name) {
            let Some(Ok(term)) = it.node_topology.as_ref().map(selectors::label_selector) else { continue };
            *is_zonal.get_or_insert(true) &= term.iter().all(|(key, _)| is_zone_or_region(key));
            if it.maximum_volume_size.or(it.capacity) >= Some(claim.object.spec.resources.requests.storage) {
                terms.push(term.into());
            }
        }
        // Storage on the nodes themselves is published only once a node runs.
        merged(terms.into_iter().chain((is_zonal != Some(true)).then(Selector::starting)))
    }

    /// New nodes, if something turns their disks into volumes, as the local static provisioner does.
    fn discovered(self, claim: &Claim, class_name: &Text, class: &StorageClass, found: &mut Findings) -> Selector {
        let is_like_it = |(_, volume): (_, &PersistentVolume)| {
            let is_local = |nodes: Selector| nodes.terms().iter().any(|term| term.get(keys::HOSTNAME).is_some());
            volume.metadata.annotation(PROVISIONED_BY).is_some()
                && suits(volume, claim, class_name)
                && affinity(volume).is_ok_and(is_local)
        };
        found.read.push(Key::every(Kind::PersistentVolume, &Text::default()));
        let is_discovered = class.metadata.annotation(ON_NEW_NODES) == Some("true")
            || self.store.all(Kind::PersistentVolume).any(is_like_it);
        merged(is_discovered.then(Selector::starting))
    }

    /// Smallest first. A volume that is kept for the claim is the only one that it gets.
    fn free_volumes(self, claim: &Claim, class: &Text, found: &mut Findings) -> Vec<(&'a Key, &'a PersistentVolume)> {
        found.read.push(Key::every(Kind::PersistentVolume, &Text::default()));
        let mut free = Vec::new();
        for (key, volume) in self.store.all::<PersistentVolume>(Kind::PersistentVolume) {
            let is_open = match &volume.spec.claim_ref {
                Some(owner) => {
                    (&owner.name, &owner.namespace) == (&claim.key.name, &claim.key.namespace)
                        && (owner.uid.is_empty() || owner.uid == claim.object.metadata.uid)
                }
                // A manifest has no phase.
                None => matches!(&*volume.status.phase, "Available" | ""),
            };
            if is_open && !volume.metadata.is_deleting() && suits(volume, claim, class) {
                if volume.spec.claim_ref.is_some() {
                    return vec![(key, volume)];
                }
                free.push((key, volume));
            }
        }
        free.sort_by_key(|(_, volume)| volume.spec.capacity.storage);
        free
    }
}

fn suits(PersistentVolume { metadata, spec, .. }: &PersistentVolume, claim: &Claim, class: &Text) -> bool {
    let wanted = &claim.object.spec;
    let is_block = |mode: &Option<Text>| mode.as_deref() == Some("Block");
    metadata.annotations.get(LEGACY_CLASS).unwrap_or(&spec.storage_class_name) == class
        && spec.capacity.storage >= wanted.resources.requests.storage
        && is_block(&spec.volume_mode) == is_block(&wanted.volume_mode)
        && spec.volume_attributes_class_name == wanted.volume_attributes_class_name
        && wanted.access_modes.iter().all(|mode| spec.access_modes.contains(mode))
        && selectors::label_selector(&wanted.selector).is_ok_and(|selector| selector.matches(&metadata.labels))
}

pub(super) fn affinity(volume: &PersistentVolume) -> Result<Selector, String> {
    volume.spec.node_affinity.required.as_ref().map_or(Ok(Selector::default()), selectors::node_selector)
}

/// Drivers have keys of their own for these, such as `topology.ebs.csi.aws.com/zone`.
fn is_zone_or_region(key: &str) -> bool {
    key.ends_with("/zone") || key.ends_with("/region")
}

/// What any of them selects. Terms that list values of one key become one, since there may be one for each node.
pub(super) fn merged(selectors: impl IntoIterator<Item = Selector>) -> Selector {
    let (mut listed, mut others) = (BTreeMap::<Text, BTreeSet<Text>>::new(), Vec::new());
    for selector in selectors {
        for term in selector.terms() {
            match Vec::from_iter(term.iter())[..] {
                [] => return Selector::default(),
                [(key, wanted)] if let Some(values) = wanted.listed().filter(|_| !wanted.matches(None)) => {
                    listed.entry(key.clone()).or_default().extend(values.iter().cloned());
                }
                _ => others.push(term.clone()),
            }
        }
    }
    let listed = listed.into_iter().map(|(key, values)| Requirements::from_iter([(key, Requirement::one_of(values))]));
    Selector::any_of(listed.chain(others))
}

impl StorageClass {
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
