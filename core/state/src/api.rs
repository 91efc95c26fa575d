#![allow(unused_variables, dead_code)]
use std::sync::Arc;
use joiner_crds::{CapacityBuffer, NodeClaim, NodeOverlay, NodePool};
use joiner_model::{Catalog, Node, Snapshot, Text, Timestamp};
use kube::runtime::watcher::Event;
use crate::*;

/// The flag `scheduler-config`. Parse it with `str::parse`; empty text is no configuration.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct SchedulerConfig { pub(crate) default_spreads: Vec<()> }
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct SchedulerConfigError(String);
impl std::str::FromStr for SchedulerConfig {
    type Err = SchedulerConfigError;
    fn from_str(text: &str) -> Result<Self, Self::Err> { Ok(Self::default()) }
}

/// The reason for a claim's `Drifted` condition, apart from the provider's own.
pub fn drift(pool: &NodePool, claim: &NodeClaim, catalog: Option<&Catalog>, now: Timestamp) -> Option<&'static str> { None }

#[derive(Debug)]
pub struct Index { settings: Settings }

impl Index {
    pub fn new(settings: Settings) -> Self { Self { settings } }
    pub fn settings(&self) -> &Settings { &self.settings }
    /// Adds or replaces an object. A pod, node, claim or pool that is older than the one held, or lately deleted,
    /// is ignored, so the server's answer to a write may be applied without waiting for the watch.
    pub fn apply(&mut self, object: Object) -> Vec<Change> { Vec::new() }
    pub fn delete(&mut self, key: &Key) -> Vec<Change> { Vec::new() }
    pub fn begin_relist(&mut self, kind: Kind) {}
    /// Drops the objects of `kind` that were not applied since `begin_relist`.
    pub fn end_relist(&mut self, kind: Kind) -> Vec<Change> { Vec::new() }
    /// One watch event: all of the four above. After an error the object's last good state is kept.
    pub fn observe(&mut self, kind: Kind, event: Event<RawObject>) -> Result<Vec<Change>, DecodeError> { Ok(Vec::new()) }
    /// With `Source::Files`, call it once all objects are applied: it admits bare pods and expands workloads.
    pub fn finish_input(&mut self) -> Result<(), TooManyPods> { Ok(()) }
    pub fn snapshot(&mut self, now: Timestamp, context: &Context) -> Snapshot { Snapshot::default() }

    pub fn pod(&self, uid: &str) -> Option<&Arc<PodRecord>> { None }
    pub fn pod_named(&self, namespace: &str, name: &str) -> Option<&Arc<PodRecord>> { None }
    pub fn pods(&self) -> impl Iterator<Item = &Arc<PodRecord>> { [].iter() }
    /// Those with `pending` set.
    pub fn pending_pods(&self) -> impl Iterator<Item = &Arc<PodRecord>> { [].iter() }
    /// Finished ones too.
    pub fn pods_on(&self, node: &str) -> impl Iterator<Item = &Arc<PodRecord>> + use<'_> { [].iter() }
    /// The PersistentVolume that a PersistentVolumeClaim is bound to.
    pub fn volume_of(&self, namespace: &str, claim: &str) -> Option<&Text> { None }
    pub fn node(&self, name: &str) -> Option<&Arc<NodeRecord>> { None }
    pub fn nodes(&self) -> impl Iterator<Item = &Arc<NodeRecord>> { [].iter() }
    pub fn nodes_with_provider_id(&self, id: &str) -> impl Iterator<Item = &Arc<NodeRecord>> + use<'_> { [].iter() }
    /// Only claims and pools whose class is ours.
    pub fn claim(&self, name: &str) -> Option<&Arc<NodeClaim>> { None }
    pub fn claims(&self) -> impl Iterator<Item = &Arc<NodeClaim>> { [].iter() }
    pub fn pool(&self, name: &str) -> Option<&Arc<NodePool>> { None }
    pub fn pools(&self) -> impl Iterator<Item = &Arc<NodePool>> { [].iter() }
    /// Joined by provider ID.
    pub fn claim_of(&self, node: &NodeRecord) -> Option<&Arc<NodeClaim>> { None }
    pub fn node_of(&self, claim: &NodeClaim) -> Option<&Arc<NodeRecord>> { None }

    // As of the last snapshot:
    /// The snapshot's node for a claim.
    pub fn planned_node(&self, claim: &str) -> Option<&Arc<Node>> { None }
    pub fn usage(&self, pool: &str) -> Usage { Usage::default() }
    /// Each overlay with its verdict, for `ValidationSucceeded`.
    pub fn overlays(&self) -> impl Iterator<Item = (&Arc<NodeOverlay>, &Result<(), Rejection>)> { std::iter::empty() }
    /// Each buffer with its resolution, for `ReadyForProvisioning`. Its placeholders' owner has kind `CapacityBuffer`.
    pub fn buffers(&self) -> impl Iterator<Item = (&Arc<CapacityBuffer>, &Result<BufferSize, Rejection>)> { std::iter::empty() }
    /// Sorted. It passes over all pods, so it is not for the controller's loop.
    pub fn notes(&self) -> Vec<Note> { Vec::new() }
}
