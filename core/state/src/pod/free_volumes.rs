//! The PersistentVolumes that an unbound claim could be bound to.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex, PoisonError};

use joiner_model::{Selector, Text, keys};

use super::binding::merged;
use super::volumes::Claim;
use crate::store::{LEGACY_CLASS, PROVISIONED_BY, Store};
use crate::wire::{PersistentVolume, VolumeClaimSpec};
use crate::{Key, Kind, selectors};

/// Replicas are resolved one after another, so a few answers are enough.
const MOST_REMEMBERED: usize = 16;

/// The latest answers, since replicas ask alike and each answer takes a pass over all volumes.
#[derive(Debug, Default)]
pub(crate) struct FreeVolumes(Mutex<VecDeque<(Text, VolumeClaimSpec, Arc<Matches>)>>);

/// The volumes that suit a claim's class and spec.
#[derive(Debug)]
pub(super) struct Matches {
    /// Smallest first.
    free: Arc<[Text]>,
    /// Where any of the free ones can be reached.
    nodes: Selector,
    /// Those that are kept for a claim, with that claim and its uid.
    kept: Vec<(Text, Key, String)>,
    /// Whether something makes such volumes from nodes' own disks, as the local static provisioner does.
    pub(super) is_discovered: bool,
}

impl Matches {
    pub(super) fn of(claim: &Claim, class: &Text, store: &Store) -> Arc<Self> {
        let wanted = VolumeClaimSpec { volume_name: None, ..claim.object.spec.clone() };
        let mut known = store.free_volumes.0.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some((.., matches)) = known.iter().find(|(own, spec, _)| own == class && *spec == wanted) {
            return matches.clone();
        }
        let matches = Arc::new(Self::find(&wanted, class, store));
        known.truncate(MOST_REMEMBERED - 1);
        known.push_front((class.clone(), wanted, matches.clone()));
        matches
    }

    fn find(wanted: &VolumeClaimSpec, class: &Text, store: &Store) -> Self {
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
        let (mut free, mut kept, mut is_discovered) = (Vec::new(), Vec::new(), false);
        for (key, volume) in store.all::<PersistentVolume>(Kind::PersistentVolume).filter(suits) {
            is_discovered = is_discovered
                || (volume.metadata.annotation(PROVISIONED_BY).is_some() && affinity(volume).is_ok_and(is_local));
            match &volume.spec.claim_ref {
                _ if volume.metadata.is_deleting() => {}
                Some(owner) => {
                    let claim = Key::new(Kind::PersistentVolumeClaim, &owner.namespace, &owner.name);
                    kept.push((key.name.clone(), claim, owner.uid.clone()));
                }
                // A manifest has no phase.
                None if matches!(&*volume.status.phase, "Available" | "") => free.push((key, volume)),
                None => {}
            }
        }
        free.sort_by_key(|(_, volume)| volume.spec.capacity.storage);
        let nodes = merged(free.iter().filter_map(|(_, volume)| affinity(volume).ok()));
        Self { free: free.into_iter().map(|(key, _)| key.name.clone()).collect(), nodes, kept, is_discovered }
    }

    /// The claim's choice, and where any of it can be reached. A volume that is kept for it is the only one that it gets.
    pub(super) fn open_to(&self, claim: &Claim, store: &Store) -> (Arc<[Text]>, Selector) {
        let is_its = |(_, owner, uid): &&(Text, Key, String)| {
            owner == claim.key && (uid.is_empty() || *uid == claim.object.metadata.uid) && !claim.is_recreated
        };
        match self.kept.iter().find(is_its) {
            Some((name, ..)) => ([name.clone()].into(), merged(reach_of(store, name))),
            None => (self.free.clone(), self.nodes.clone()),
        }
    }
}

pub(super) fn affinity(volume: &PersistentVolume) -> Result<Selector, String> {
    volume.spec.node_affinity.required.as_ref().map_or(Ok(Selector::default()), selectors::node_selector)
}

/// Where the volume of that name can be reached.
pub(super) fn reach_of(store: &Store, name: &Text) -> Option<Selector> {
    affinity(store.get(&Key::global(Kind::PersistentVolume, name))?).ok()
}
