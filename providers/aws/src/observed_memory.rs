//! Observed capacity: the memory that real nodes report, which replaces the estimate for their type.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use joiner_cloud::Host;
use joiner_crds::{EC2NodeClass, NodeClaim};
use joiner_model::keys;
use kube::ResourceExt;
use moka::sync::Cache;

use crate::lock;

pub(crate) struct ObservedMemory {
    /// The least bytes, by image and type. An image's kernel decides what is left, whichever class launched it.
    least: Mutex<HashMap<String, BTreeMap<String, i64>>>,
    /// The NodeClaims whose nodes have been measured, by name.
    measured: Cache<String, ()>,
}

impl Default for ObservedMemory {
    fn default() -> Self {
        Self { least: Mutex::default(), measured: Cache::builder().time_to_live(Duration::from_hours(1)).build() }
    }
}

impl ObservedMemory {
    /// Measures the class's new nodes, and returns the least memory seen with its current images, by type.
    pub(crate) async fn of(
        &self,
        host: &Host,
        class: &EC2NodeClass,
        claims: Vec<Arc<NodeClaim>>,
    ) -> BTreeMap<String, i64> {
        let images: BTreeSet<_> = class.status.iter().flat_map(|it| &it.amis).map(|image| &*image.id).collect();
        for claim in claims {
            if let Some((image, name, node)) = origin(&claim).filter(|(image, ..)| images.contains(image))
                && !self.measured.contains_key(&claim.name_any())
                && let Some(node) = host.node(node).await
            {
                self.note(image, name, node.capacity.get(keys::MEMORY));
                self.measured.insert(claim.name_any(), ());
            }
        }
        self.lowest(&images)
    }

    fn note(&self, image: &str, name: &str, bytes: i64) {
        if bytes > 0 {
            lower(lock(&self.least).entry(image.into()).or_default(), name, bytes);
        }
    }

    fn lowest(&self, images: &BTreeSet<&str>) -> BTreeMap<String, i64> {
        let (known, mut lowest) = (lock(&self.least), BTreeMap::new());
        images
            .iter()
            .filter_map(|image| known.get(*image))
            .flatten()
            .for_each(|(name, bytes)| lower(&mut lowest, name, *bytes));
        lowest
    }
}

fn lower(by_type: &mut BTreeMap<String, i64>, name: &str, bytes: i64) {
    by_type.entry(name.into()).and_modify(|least| *least = bytes.min(*least)).or_insert(bytes);
}

/// The image, type and node of a registered claim.
fn origin(claim: &NodeClaim) -> Option<(&str, &str, &str)> {
    let status = claim.status.as_ref()?;
    Some((status.image_id.as_ref()?, claim.labels().get(keys::INSTANCE_TYPE)?, status.node_name.as_ref()?))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_smallest_node_of_a_current_image_counts() {
        let memory = ObservedMemory::default();
        for (image, bytes) in [("new", 9), ("new", 8), ("new", 0), ("new", 10), ("old", 5)] {
            memory.note(image, "m5.large", bytes);
        }
        assert_eq!(memory.lowest(&["new"].into()), [("m5.large".into(), 8)].into());
        assert!(memory.lowest(&["newer"].into()).is_empty());
    }
}
