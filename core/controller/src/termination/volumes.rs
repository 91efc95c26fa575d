//! VolumeAttachments. An instance that goes before its volumes detach keeps their pods from starting for minutes.

use std::collections::BTreeMap;

use joiner_model::Text;
use joiner_state::{NodeRecord, RawObject};
use k8s_openapi::api::storage::v1::VolumeAttachment;
use kube::runtime::watcher::Event;
use rustc_hash::{FxHashMap, FxHashSet};

use super::drain;
use crate::objects::name_of;
use crate::view::View;

#[derive(Default)]
pub(super) struct Attachments {
    /// By node, and then by the attachment's name: its PersistentVolume.
    by_node: FxHashMap<Text, BTreeMap<Text, Text>>,
}

impl Attachments {
    /// Returns the nodes whose attachments have changed.
    pub(super) fn observe(&mut self, event: Event<RawObject>) -> Vec<Text> {
        let by_node = &mut self.by_node;
        let (raw, exists) = match event {
            // Nothing is lost: no drain checks its volumes until the list is complete.
            Event::Init => return std::mem::take(by_node).into_keys().collect(),
            Event::InitDone => return Vec::new(),
            Event::Apply(raw) | Event::InitApply(raw) => (raw, true),
            Event::Delete(raw) => (raw, false),
        };
        let spec = match serde_json::from_str::<VolumeAttachment>(raw.json().get()) {
            Ok(attachment) => attachment.spec,
            Err(error) => {
                tracing::error!(name = name_of(&raw), %error, "cannot read a VolumeAttachment");
                return Vec::new();
            }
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
        vec![node]
    }

    /// The names of the node's attachments, but for those of pods that the drain leaves running: they never detach.
    pub(super) fn awaited(&self, view: &View, node: &NodeRecord) -> Vec<Text> {
        let Some(attached) = self.by_node.get(&node.name) else { return Vec::new() };
        let staying = view.index.pods_on(&node.name).filter(|record| drain::is_left_running(record, view.now));
        let in_use: FxHashSet<_> = staying
            .flat_map(|record| {
                record.volume_claims().iter().map(|claim| view.index.volume_of(&record.pod.namespace, claim))
            })
            .flatten()
            .collect();
        attached.iter().filter(|(_, volume)| !in_use.contains(volume)).map(|(name, _)| name.clone()).collect()
    }
}
