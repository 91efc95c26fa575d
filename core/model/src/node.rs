//! Nodes that exist or are being launched.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::{
    BoundPods, DisruptionReason, Labels, OnDemandUse, Pod, Price, Resources, SignedDuration, Taint, Text, Timestamp,
    keys,
};

/// A Node, a NodeClaim, or the two joined by provider ID.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Node {
    /// The Node's name, or the claim's until there is a Node. Unique within a snapshot.
    pub name: Text,
    /// For a claim that has not launched, those of the offering that it is expected to get.
    pub labels: Labels,
    /// What a pod must tolerate to be planned here. It leaves out Joiner's holds and hints and, until the node is
    /// initialised, its startup taints and those that Kubernetes removes by itself.
    pub taints: Vec<Taint>,
    pub allocatable: Resources,
    /// What counts against its pool's limits. For a claim that has not launched, the most that it could get.
    pub capacity: Resources,
    pub volume_limits: BTreeMap<Text, u32>,
    /// `None` until the kubelet has reported; such a node is taken to have every feature.
    pub features: Option<BTreeSet<Text>>,
    /// `None` when its offering is not in any catalogue.
    pub price: Option<Price>,
    /// The part of that price which is for CPU credits, if its pods use what they request.
    #[serde(skip)]
    pub cpu_credits: Price,
    /// For a claim that has not launched, the most that it could cost.
    #[serde(skip)]
    pub highest_price: Option<Price>,
    /// What a commitment may cover of that price.
    #[serde(skip)]
    pub on_demand: Option<OnDemandUse>,
    pub stage: Stage,
    /// Its Ready condition is True.
    pub ready: bool,
    /// It is being deleted, or a move has committed to deleting it. Its pods need other nodes.
    pub leaving: bool,
    /// The Node carries `karpenter.sh/do-not-disrupt: "true"`.
    pub do_not_disrupt: bool,
    /// The Node carries Cluster Autoscaler's `scale-down-disabled: "true"`.
    pub scale_down_disabled: bool,
    /// Set when Joiner manages it.
    pub claim: Option<Claim>,
    pub pods: BoundPods,
    /// Pods that are nominated to this node, by kube-scheduler or by an earlier plan, and not bound yet. They take room
    /// and count in topology here, and are not planned again, even if they are also pending or on a leaving node.
    pub expected: Vec<Arc<Pod>>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Stage {
    Requested,
    Launched,
    Registered,
    /// Also any node that Joiner does not manage.
    #[default]
    Initialized,
}

/// What the NodeClaim adds to a managed node.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Claim {
    pub name: Text,
    pub pool: Option<Text>,
    pub created: Timestamp,
    pub registered: Option<Timestamp>,
    /// When a pod last came or went, or else when it was initialised: `consolidateAfter` runs from here.
    pub quiet_since: Option<Timestamp>,
    pub expires: Option<Timestamp>,
    pub has_termination_grace_period: bool,
    /// When it was deleted.
    pub deleted: Option<Timestamp>,
    /// When even its protected pods are stopped: its drain's deadline, or the time of an interruption notice.
    pub deadline: Option<Timestamp>,
    /// Since when its Node, which was once initialised, has not been Ready.
    pub unready_since: Option<Timestamp>,
    /// The provider has been asked to terminate it, so budgets no longer count it.
    pub instance_terminating: bool,
    pub drift: Option<Drift>,
    /// When the cloud said that it is likely to be interrupted.
    pub rebalance: Option<Timestamp>,
    pub unhealthy: Option<Unhealthy>,
    /// A pod was planned onto it lately, and may still bind.
    pub nominated_until: Option<Timestamp>,
    #[serde(rename = "pause")]
    pub cooldown: Option<Cooldown>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Drift {
    /// The reason of the `Drifted` condition.
    pub reason: Text,
    pub since: Timestamp,
}

impl Drift {
    /// Spot nodes are replaced as drifted ones are for these two reasons, though no condition says so.
    pub const REBALANCE: &str = "RebalanceRecommended";
    pub const MAX_SPOT: &str = "MaxSpotExceeded";

    /// Whether the node is out of date with its pool or class.
    pub fn is_of_template(&self) -> bool {
        !matches!(&*self.reason, Self::REBALANCE | Self::MAX_SPOT)
    }
}

/// A node is repaired once its `condition` has had `status` for `toleration`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct RepairPolicy {
    pub condition: &'static str,
    pub status: &'static str,
    pub toleration: SignedDuration,
}

/// Whether so many nodes are unhealthy that the fault is likely not in them: over a fifth, rounded up.
pub fn stops_repair(unhealthy: u32, total: u32) -> bool {
    unhealthy > total.div_ceil(5)
}

/// A drain that takes longer is taken to be stalled, and no longer holds up the forced removal of other nodes.
pub const STALLED_DRAIN: SignedDuration = SignedDuration::from_mins(15);

/// The node shows a condition that the provider repairs.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Unhealthy {
    pub condition: Text,
    pub repair_at: Timestamp,
}

/// A cooldown: a time in which consolidation skips a node, so that one move does not trigger the next.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Cooldown {
    pub until: Timestamp,
    pub cause: CooldownCause,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum CooldownCause {
    /// A move launched it. Consolidation does not replace it, but may still delete it.
    Replacement,
    /// It was launched for evicted pods that a move could not place. Only emptiness, drift and expiry remove it.
    Overflow,
    /// A move of it was rolled back. No voluntary move but emptiness removes it.
    FailedMove,
}

impl Node {
    /// A label's value. It answers for [`keys::NODE_NAME`] and [`keys::STARTING`] too.
    pub fn label(&self, key: &str) -> Option<&str> {
        match key {
            keys::NODE_NAME => Some(&self.name),
            keys::STARTING => (self.stage < Stage::Initialized).then_some("true"),
            _ => self.labels.get(key).map(|value| &**value),
        }
    }

    /// The annotation that keeps it from being disrupted.
    pub fn protected_by(&self) -> Option<&'static str> {
        let own = self.do_not_disrupt.then_some(keys::DO_NOT_DISRUPT);
        own.or(self.scale_down_disabled.then_some(keys::SCALE_DOWN_DISABLED))
    }

    /// Whether its `expireAfter` has passed.
    pub fn is_overdue(&self, now: Timestamp) -> bool {
        self.claim.as_ref().and_then(|claim| claim.expires).is_some_and(|expires| expires <= now)
    }

    /// Whether it goes for an `expireAfter` that has passed.
    pub fn is_overdue_for(&self, reason: DisruptionReason, now: Timestamp) -> bool {
        reason == DisruptionReason::Expired && self.is_overdue(now)
    }

    /// Whether it goes for being out of date, with a `terminationGracePeriod` after which protected pods are stopped.
    pub fn overrides_blockers(&self, reason: DisruptionReason) -> bool {
        let claim =
            self.claim.as_ref().filter(|it| reason == DisruptionReason::Drifted && it.has_termination_grace_period);
        claim.is_some_and(|claim| claim.drift.as_ref().is_none_or(Drift::is_of_template))
    }

    pub fn is_spot(&self) -> bool {
        self.label(keys::CAPACITY_TYPE) == Some(keys::SPOT)
    }

    /// The pool that manages it.
    pub fn pool(&self) -> Option<&Text> {
        self.claim.as_ref()?.pool.as_ref()
    }
}
