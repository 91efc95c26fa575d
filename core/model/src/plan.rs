//! What the planner wants done.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::{
    DriftProgress, GangOutcome, KeepReason, Labels, OnDemandUse, Pod, Pool, Price, Requirements, Resources, Text,
    Timestamp, Unschedulable,
};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Plan {
    /// Nodes to launch for pending and displaced pods, and for static pools. Replacements are in their disruption.
    pub claims: Vec<NewClaim>,
    /// Pending and displaced pods that fit on nodes of the snapshot.
    pub placements: Vec<Placement>,
    pub unschedulable: Vec<Unplaced>,
    /// Each gang that is virtual, or has a member without a node.
    pub gangs: Vec<GangOutcome>,
    /// Moves to start now. Each is sound whether or not the others are made.
    pub disruptions: Vec<Disruption>,
    /// Every managed node that is neither leaving nor in a move.
    pub kept: Vec<Kept>,
    /// Pools whose requirements exclude every instance type.
    pub pools_without_types: Vec<Text>,
    pub drifts: Vec<DriftProgress>,
    pub hourly_cost: HourlyCost,
    /// When time alone next changes what may be disrupted.
    pub review_at: Option<Timestamp>,
}

impl Plan {
    /// Its claims, then the replacements of its moves.
    pub fn all_claims(&self) -> impl Iterator<Item = &NewClaim> {
        self.claims.iter().chain(self.disruptions.iter().flat_map(|disruption| &disruption.replacements))
    }
}

/// Of the commitments, and of the nodes whose price is known.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct HourlyCost {
    pub before: Price,
    /// Once the launches and moves are made and the leaving nodes are gone.
    pub after: Price,
}

/// A pod that the plan puts on a node.
#[derive(Clone, Debug, PartialEq)]
pub struct Assignment {
    pub pod: Arc<Pod>,
    /// Pods that bind in rising order of turn meet all their rules. Those of one turn may bind in any order.
    pub turn: u32,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Placement {
    pub node: Text,
    pub pods: Vec<Assignment>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Unplaced {
    pub pod: Arc<Pod>,
    pub reason: Arc<Unschedulable>,
}

/// A NodeClaim to create. Every available offering that meets its requirements holds its pods.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct NewClaim {
    /// `<pool>-<n>`, unique within the plan.
    pub name: Text,
    pub pool: Text,
    /// The pool's labels, the pool label, and a value for each custom key.
    pub labels: Labels,
    /// Complete, with the list of instance types. A static pool's claim has just its template's.
    pub requirements: Requirements,
    pub min_values: BTreeMap<Text, u32>,
    pub min_values_relaxed: bool,
    /// Its pods' sum and the least daemon overhead among its options. Empty for a static pool's claim.
    pub requests: Resources,
    /// The DRA drivers whose devices its pods use, on any of its options.
    pub drivers: BTreeSet<Text>,
    pub expected: Choice,
    /// The most capacity that any of its options has, resource by resource.
    pub largest_capacity: Resources,
    /// Of its costliest option.
    pub highest_price: Price,
    pub price_overlaid: bool,
    pub capacity_overlaid: bool,
    /// The commitment that it is launched to use.
    pub commitment: Option<Text>,
    pub pods: Vec<Assignment>,
}

/// The offering that the cloud is expected to pick: the cheapest.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Choice {
    pub instance_type: Text,
    /// All that the node would carry: the claim's, the type's and the offering's.
    pub labels: Labels,
    pub price: Price,
    pub on_demand: Option<OnDemandUse>,
    pub allocatable: Resources,
    /// What DaemonSets would take of it.
    pub daemon_overhead: Resources,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum DisruptionReason {
    Empty,
    Drifted,
    Underutilized,
    Expired,
    Unhealthy,
    NeverInitialized,
    /// A static pool has more nodes than `replicas`.
    Surplus,
}

impl DisruptionReason {
    pub const VOLUNTARY: [Self; 4] = [Self::Empty, Self::Drifted, Self::Underutilized, Self::Expired];
    /// Those that a budget can name.
    pub const BUDGETED: [Self; 3] = [Self::Empty, Self::Drifted, Self::Underutilized];

    pub fn is_consolidation(self) -> bool {
        matches!(self, Self::Empty | Self::Underutilized)
    }

    /// Voluntary moves obey budgets, wait for their replacements and can be rolled back. The rest delete at once.
    pub fn is_voluntary(self) -> bool {
        Self::VOLUNTARY.contains(&self)
    }
}

/// Removes some nodes, once their replacements are ready.
#[derive(Clone, Debug, PartialEq)]
pub struct Disruption {
    pub reason: DisruptionReason,
    pub nodes: Vec<Text>,
    pub replacements: Vec<NewClaim>,
    /// The pods that go to nodes of the snapshot.
    pub placements: Vec<Placement>,
    /// Nodes that a later move will remove, when the budget allows. No pod was planned onto them.
    pub next_to_go: Vec<Text>,
    /// What it takes off the bill, after the moves before it; for a forced one, its node's price. Drift and expiry may make it negative.
    pub saving: Price,
    /// If its replacements have room for the pods of `next_to_go` too: what will be saved once those have gone as well.
    pub final_saving: Option<Price>,
    pub preconditions: Preconditions,
}

/// What a move assumed, besides that nothing blocks its nodes and that its destinations stay.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Preconditions {
    /// The uids of the pods on its nodes.
    pub pods: BTreeSet<Text>,
    /// By name: the pools of its replacements, each with what the move would leave of each of its limits.
    pub pools: BTreeMap<Text, (Arc<Pool>, BTreeMap<Text, i64>)>,
}

/// What a move is about to do when it is validated.
#[derive(Clone, Copy, Debug)]
pub enum MoveStage<'a> {
    /// Mark its nodes as leaving, and launch its replacements.
    Commit,
    /// Delete its nodes. `replacements` are the nodes that it has launched.
    Deletion { replacements: &'a [Text] },
}

/// Why a move is no longer valid.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum Violation {
    #[error("node {0} {1}")]
    Blocked(Text, KeepReason),
    #[error("pod {pod} has just bound to node {node}")]
    NewPod { node: Text, pod: String },
    #[error("node {0}, which was to take its pods, can no longer do so")]
    DestinationUnavailable(Text),
    #[error("node {0} does not have the devices for the pods that it was to take")]
    ShortOfDevices(Text),
    #[error("the pool of a replacement was edited")]
    PoolEdited,
    #[error("the pool of a replacement has reached its limits")]
    PoolAtLimits,
    #[error("its replacements would exceed CapacityQuota {0}")]
    OverQuota(Text),
}

#[derive(Clone, Debug, PartialEq)]
pub struct Kept {
    pub node: Text,
    pub reason: KeepReason,
}
