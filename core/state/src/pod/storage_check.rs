//! Whether the nodes of a move have the storage that its pods' ephemeral volumes will need.

use joiner_model::{Node, Text};
use rustc_hash::{FxHashMap, FxHashSet};

use super::resolve::{LocalClaim, Resolver, STORAGE};
use super::table::Pods;
use crate::selectors;
use crate::wire::StorageCapacity;

/// The first of the nodes that cannot give its expected pods their volumes.
pub(crate) fn short_of_storage<'n>(nodes: &[&'n Node], pods: &Pods, resolver: Resolver<'_>) -> Option<&'n Node> {
    let mut taken = FxHashSet::<Text>::default();
    nodes.iter().copied().find(|node| {
        let label = |key: &str| node.label(key);
        let is_here = |it: &&StorageCapacity| {
            let term = it.node_topology.as_ref().and_then(|it| selectors::label_selector(it).ok());
            term.is_some_and(|term| term.matches_with(label))
        };
        let mut asked = FxHashMap::<Text, i64>::default();
        let mut is_met = |claim| match claim {
            LocalClaim::Capacity { class, bytes } => {
                let total =
                    *asked.entry(class.clone()).and_modify(|it| *it = it.saturating_add(bytes)).or_insert(bytes);
                resolver.capacities(&class).filter(is_here).any(|it| {
                    it.maximum_volume_size.is_none_or(|most| bytes <= most.0.amount_of(STORAGE))
                        && it.capacity.or(it.maximum_volume_size).is_some_and(|all| total <= all.0.amount_of(STORAGE))
                })
            }
            LocalClaim::Volume(free) => {
                let is_near = |name: &&Text| resolver.store.volume_nodes(name).is_some_and(|it| it.matches_with(label));
                free.iter().filter(is_near).any(|name| taken.insert(name.clone()))
            }
        };
        !node.expected.iter().all(|pod| match pod.needs_scarce_storage {
            true => pods.local_claims(&pod.uid, resolver).into_iter().all(&mut is_met),
            false => pod.shape.volume_nodes.matches_with(label),
        })
    })
}
