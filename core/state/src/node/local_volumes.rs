//! Local volumes on nodes that are not Ready. Their pods may be long gone, so they are found through their PVCs.

use std::collections::BTreeMap;
use std::sync::Arc;

use joiner_model::{Node, Text, keys};
use rustc_hash::FxHashMap;

use crate::store::Store;
use crate::wire::{PersistentVolume, VolumeClaim};
use crate::{Kind, ObjectKey};

/// By node: one PVC whose volume is tied to it.
pub(crate) fn local_volumes(nodes: &[Arc<Node>], store: &Store) -> BTreeMap<Text, Text> {
    let unready = nodes.iter().filter(|node| node.claim.as_ref().is_some_and(|claim| claim.unready_since.is_some()));
    // Each CSI driver has its own topology key, so match on the value, which is the node's name or hostname.
    let by_value: FxHashMap<&str, &Text> = unready
        .flat_map(|node| [keys::NODE_NAME, keys::HOSTNAME].map(|key| Some((node.label(key)?, &node.name))))
        .flatten()
        .collect();
    let mut found = BTreeMap::new();
    if by_value.is_empty() {
        return found;
    }
    for (key, claim) in store.all::<VolumeClaim>(Kind::PersistentVolumeClaim) {
        let volume = claim.spec.volume_name.as_ref().map(|name| ObjectKey::global(Kind::PersistentVolume, name));
        let volume = volume.and_then(|volume| store.get::<PersistentVolume>(&volume));
        let terms = volume.iter().flat_map(|it| &it.spec.node_affinity.required).flat_map(|it| &it.node_selector_terms);
        let expressions = terms.flat_map(|term| term.match_expressions.iter().chain(&term.match_fields));
        let values = expressions.filter(|it| it.operator == "In").flat_map(|it| &it.values);
        for node in values.filter_map(|value| by_value.get(&**value)) {
            found.entry(Text::clone(node)).or_insert_with(|| format!("{}/{}", key.namespace, key.name).into());
        }
    }
    found
}
