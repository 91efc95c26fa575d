//! VolumeAttachments. A machine that goes before its volumes detach keeps their pods from starting for minutes.

use std::collections::{BTreeMap, HashMap, HashSet};

use joiner_model::Text;
use joiner_state::{NodeRecord, RawObject};
use k8s_openapi::api::storage::v1::VolumeAttachment;
use kube::core::ApiResource;
use kube::runtime::watcher::Event;

use super::drain;
use crate::objects::name_of;
use crate::state::State;

#[derive(Default)]
pub(super) struct Attachments {
    /// By node, and then by their own name: the PersistentVolume.
    by_node: HashMap<Text, BTreeMap<Text, Text>>,
}

/// Starts the watches of kinds that the index does not read.
pub(crate) fn watch(state: &mut State) {
    state.watches.follow(ApiResource::erase::<VolumeAttachment>(&()), false, observe);
}

fn observe(state: &mut State, event: Event<RawObject>) {
    let by_node = &mut state.termination.attachments.by_node;
    let (raw, exists) = match event {
        // No drain goes past its pods until the list is complete.
        Event::Init => {
            return std::mem::take(by_node).keys().for_each(|node| super::wake_if_deleted(state, node));
        }
        Event::InitDone => return,
        Event::Apply(raw) | Event::InitApply(raw) => (raw, true),
        Event::Delete(raw) => (raw, false),
    };
    let spec = match serde_json::from_str::<VolumeAttachment>(raw.json().get()) {
        Ok(attachment) => attachment.spec,
        Err(error) => return tracing::error!(name = name_of(&raw), %error, "cannot read a VolumeAttachment"),
    };
    let node = Text::from(spec.node_name);
    let attached = by_node.entry(node.clone()).or_default();
    match spec.source.persistent_volume_name.filter(|_| exists) {
        Some(volume) => attached.insert(name_of(&raw).into(), volume.into()),
        None => attached.remove(name_of(&raw)),
    };
    if attached.is_empty() {
        by_node.remove(&node);
    }
    super::wake_if_deleted(state, &node);
}

/// The names of the node's attachments, but for those of pods that the drain leaves running: they never detach.
pub(super) fn awaited(state: &State, node: &NodeRecord) -> Vec<Text> {
    let Some(attached) = state.termination.attachments.by_node.get(&node.name) else { return Vec::new() };
    let staying = state.index.pods_on(&node.name).filter(|record| drain::is_left_running(record, state.now));
    let in_use: HashSet<_> = staying
        .flat_map(|record| record.volume_claims.iter().map(|claim| state.index.volume_of(&record.pod.namespace, claim)))
        .flatten()
        .collect();
    attached.iter().filter(|(_, volume)| !in_use.contains(volume)).map(|(name, _)| name.clone()).collect()
}
