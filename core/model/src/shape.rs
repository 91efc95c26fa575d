//! Everything about a pod that scheduling reads, apart from its identity, labels and own volumes.

use std::collections::BTreeSet;
use std::net::IpAddr;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::{DeviceNeed, PodSelector, Requirements, Resources, Selector, SortedSet, Text, Toleration};

/// Pods that differ in nothing here, and that the same selectors match, are planned as one.
///
/// Lists whose order means nothing are sets. `matchLabelKeys`, namespace selectors and the cluster's default
/// constraints are already worked in.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Shape {
    /// The effective requests, with overhead and one `pods`.
    pub requests: Resources,
    pub priority: i32,
    /// The node selector and required node affinity.
    pub nodes: Selector,
    /// Where its volumes can be reached. Apart from `nodes`, because it does not narrow a spread's domains.
    pub volume_nodes: Selector,
    pub preferred_nodes: SortedSet<Preferred<Requirements>>,
    /// Without those for Joiner's own hold, so that steering a pod leaves its shape as it was.
    pub tolerations: SortedSet<Toleration>,
    pub spreads: SortedSet<Spread>,
    pub affinity: SortedSet<AffinityTerm>,
    pub anti_affinity: SortedSet<AffinityTerm>,
    pub preferred_affinity: SortedSet<Preferred<AffinityTerm>>,
    pub preferred_anti_affinity: SortedSet<Preferred<AffinityTerm>>,
    pub host_ports: SortedSet<HostPort>,
    /// What the node must list in `status.declaredFeatures`.
    pub features: BTreeSet<Text>,
    pub devices: Option<Arc<DeviceNeed>>,
}

/// A term that is kept if it can be. Sorts lightest first.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Preferred<T> {
    pub weight: i32,
    pub term: T,
}

/// A topology spread constraint.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Spread {
    pub key: Text,
    /// [`PodSelector::nothing`] for a missing or empty selector: kube-scheduler counts no pod for either.
    pub pods: PodSelector,
    pub max_skew: u32,
    /// 1 when not given.
    pub min_domains: u32,
    /// `DoNotSchedule`, and not `ScheduleAnyway`.
    pub hard: bool,
    pub honor_node_affinity: bool,
    pub honor_taints: bool,
}

/// A pod affinity or anti-affinity term.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct AffinityTerm {
    pub key: Text,
    pub pods: PodSelector,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct HostPort {
    pub port: u16,
    pub protocol: Text,
    /// `None` is every address.
    pub ip: Option<IpAddr>,
}
