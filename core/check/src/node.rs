//! A node, existing or planned, as the filters see it.

use std::collections::BTreeSet;
use std::rc::Rc;
use std::sync::Arc;

use joiner_model::{Daemon, Labels, Pod, Resources, Taint, Text};

use crate::instance::Instance;

/// A node that exists or is planned.
pub(crate) struct NodeInfo {
    pub(crate) name: Text,
    pub(crate) is_new: bool,
    pub(crate) pool: Option<Text>,
    pub(crate) taints: Vec<Taint>,
    pub(crate) features: Option<BTreeSet<Text>>,
    /// The instances that it may become. An existing node has just one.
    pub(crate) instances: Vec<Instance>,
    /// The same instances, reduced to what topology rules can tell apart.
    pub(crate) views: Vec<TopologyView>,
    /// Room on an existing node for daemon pods that have not bound yet.
    pub(crate) held_back: Resources,
    /// The uids of the pods that have their devices here, and of those that were bound here in the snapshot.
    pub(crate) holders: BTreeSet<Text>,
    pub(crate) snapshot_pods: BTreeSet<Text>,
}

#[derive(PartialEq)]
pub(crate) struct TopologyView {
    pub(crate) labels: Labels,
    pub(crate) daemons: Vec<Arc<Daemon>>,
}

#[derive(Clone)]
pub(crate) struct SimNode {
    pub(crate) info: Rc<NodeInfo>,
    pub(crate) bound: Vec<Arc<Pod>>,
    /// The pods of the current turn, each of which may or may not have bound yet.
    pub(crate) binding: Vec<Arc<Pod>>,
}
