//! The PersistentVolumes that an unbound claim could be bound to.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex, PoisonError};

use joiner_model::{Selector, Text, keys};

use crate::annotations::{LEGACY_CLASS, PROVISIONED_BY};
use crate::wire::{PersistentVolume, VolumeClaimSpec};
use crate::{Kind, ObjectKey, selectors};

/// Replicas are resolved one after another, so a small cache is enough.
const CACHE_SIZE: usize = 16;

type Entry<'a> = (&'a ObjectKey, &'a PersistentVolume);

/// Caches recent matches: replicas have equal claims, and each search takes a pass over all volumes.
#[derive(Debug, Default)]
pub(crate) struct FreeVolumes(Mutex<VecDeque<(Text, VolumeClaimSpec, Arc<Matches>)>>);

/// The volumes that suit a claim's class and spec.
#[derive(Debug)]
pub(crate) struct Matches {
    /// Smallest first.
    pub(crate) free: Arc<[Text]>,
    /// The nodes that can mount any of the free ones.
    pub(crate) nodes: Selector,
    /// The volumes whose `claimRef` is set, each with that claim and its uid.
    reserved: Vec<(Text, ObjectKey, Text)>,
    /// Whether something makes such volumes from nodes' own disks, as the local static provisioner does.
    pub(crate) is_locally_provisioned: bool,
}

impl FreeVolumes {
    pub(crate) fn matching<'a>(
        &self,
        spec: &VolumeClaimSpec,
        class: &Text,
        all: impl Iterator<Item = Entry<'a>>,
    ) -> Arc<Matches> {
        let wanted = VolumeClaimSpec { volume_name: None, ..spec.clone() };
        let mut known = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some((.., matches)) = known.iter().find(|(own, spec, _)| own == class && *spec == wanted) {
            return matches.clone();
        }
        let matches = Arc::new(Matches::find(&wanted, class, all));
        known.truncate(CACHE_SIZE - 1);
        known.push_front((class.clone(), wanted, matches.clone()));
        matches
    }
}

impl Matches {
    fn find<'a>(wanted: &VolumeClaimSpec, class: &Text, all: impl Iterator<Item = Entry<'a>>) -> Self {
        let selector = selectors::label_selector(&wanted.selector);
        let is_block = |mode: &Option<Text>| mode.as_deref() == Some("Block");
        let suits = |(_, PersistentVolume { metadata, spec, .. }): &(_, &PersistentVolume)| {
            metadata.annotations.get(LEGACY_CLASS).unwrap_or(&spec.storage_class_name) == class
                && spec.capacity.storage >= wanted.resources.requests.storage
                && is_block(&spec.volume_mode) == is_block(&wanted.volume_mode)
                && spec.volume_attributes_class_name == wanted.volume_attributes_class_name
                && wanted.access_modes.iter().all(|mode| spec.access_modes.contains(mode))
                && selector.as_ref().is_ok_and(|selector| selector.matches(&metadata.labels))
        };
        let is_local = |nodes: Selector| nodes.terms().iter().any(|term| term.get(keys::HOSTNAME).is_some());
        let (mut free, mut reserved, mut is_locally_provisioned) = (Vec::new(), Vec::new(), false);
        for (key, volume) in all.filter(suits) {
            is_locally_provisioned = is_locally_provisioned
                || (volume.metadata.annotation(PROVISIONED_BY).is_some() && affinity(volume).is_ok_and(is_local));
            match &volume.spec.claim_ref {
                _ if volume.metadata.is_deleting() => {}
                Some(owner) => {
                    let claim = ObjectKey::new(Kind::PersistentVolumeClaim, &owner.namespace, &owner.name);
                    reserved.push((key.name.clone(), claim, owner.uid.clone()));
                }
                // A manifest has no phase.
                None if matches!(&*volume.status.phase, "Available" | "") => free.push((key, volume)),
                None => {}
            }
        }
        free.sort_by_key(|(_, volume)| volume.spec.capacity.storage);
        let nodes = selectors::union(free.iter().filter_map(|(_, volume)| affinity(volume).ok()));
        Self {
            free: free.into_iter().map(|(key, _)| key.name.clone()).collect(),
            nodes,
            reserved,
            is_locally_provisioned,
        }
    }

    /// The volume whose `claimRef` names this claim.
    pub(crate) fn reserved_for(&self, claim: &ObjectKey, uid: &str) -> Option<&Text> {
        let found = self.reserved.iter().find(|(_, owner, own)| owner == claim && (own.is_empty() || own == uid));
        found.map(|(name, ..)| name)
    }
}

pub(crate) fn affinity(volume: &PersistentVolume) -> Result<Selector, String> {
    volume.spec.node_affinity.required.as_ref().map_or(Ok(Selector::default()), selectors::node_selector)
}
