//! Pods, reduced to what decisions need.

use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use thin_vec::ThinVec;

use crate::{Effect, Labels, Obstacle, Resources, Shape, Taint, Text, Timestamp, keys};

/// A pod that has not finished.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Pod {
    pub namespace: Text,
    pub name: Text,
    /// Unique within a snapshot. A pod that has none is given one.
    pub uid: Text,
    pub labels: Arc<Labels>,
    /// Equal shapes should share the `Arc`.
    pub shape: Arc<Shape>,
    /// What its spec asks for, if its node has refused to resize it to that. Its successor may ask for as much.
    pub refused_requests: Option<Box<Resources>>,
    /// Its persistent volumes that a CSI driver attaches, each once.
    pub volumes: ThinVec<Attachment>,
    /// Its PersistentVolumeClaims, as `namespace/name`, that only one node can mount at a time.
    pub single_node_claims: ThinVec<Text>,
    /// It is bound, and its successor's ephemeral volumes will need storage that a node may lack: local disks, or a
    /// free PersistentVolume.
    pub needs_scarce_storage: bool,
    pub role: Role,
    /// The controlling owner.
    pub owner: Option<Arc<Owner>>,
    pub terminating: bool,
    /// It is known not to be Ready.
    pub unready: bool,
    /// It is bound, and its phase is still Pending.
    pub unstarted: bool,
    /// One of its containers has restarted.
    #[serde(default)]
    pub restarted: bool,
    pub protection: Protection,
    /// Kueue's topology-aware scheduling chose its node, and would evict its whole job if it had to move.
    pub topology_assigned: bool,
    /// `cluster-autoscaler.kubernetes.io/safe-to-evict: "true"`.
    pub safe_to_evict: bool,
    /// No second pod may run beside it: it has an exclusive claim, is in a gang, or has opted out.
    pub cannot_surge: bool,
    /// It has [`keys::ROLLING_MOVES`] set to `false`.
    pub opts_out_of_rolling: bool,
    /// It has left its ReplicaSet, and runs only until its successor is available.
    pub detached: bool,
    /// `controller.kubernetes.io/pod-deletion-cost`, as its user or as Joiner has set it.
    pub deletion_cost: Option<i32>,
    pub own_deletion_cost: Option<i32>,
    /// Why no node may be planned for it, whatever the pools offer.
    pub obstacle: Option<Box<Obstacle>>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Role {
    #[default]
    Workload,
    Daemon,
    /// It lives and dies with its node: a static pod's mirror, or KAI Scheduler's reservation of a GPU.
    Mirror,
    /// Room that a CapacityBuffer or a virtual gang keeps free. It has no Pod object; its owner is the one that asks.
    Placeholder,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Owner {
    pub kind: Text,
    pub namespace: Text,
    pub name: Text,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Attachment {
    pub driver: Text,
    /// Equal for pods that share the volume.
    pub volume: Text,
}

/// What a pod's annotations ask for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Protection {
    #[default]
    None,
    Until(Timestamp),
    Always,
    /// Cluster Autoscaler's way to say `Always`.
    NotSafeToEvict,
}

impl Protection {
    pub fn is_active(self, now: Timestamp) -> bool {
        match self {
            Self::None => false,
            Self::Until(end) => now < end,
            Self::Always | Self::NotSafeToEvict => true,
        }
    }

    pub fn end(self) -> Option<Timestamp> {
        if let Self::Until(end) = self { Some(end) } else { None }
    }

    /// The annotation that asks for it, as messages name it.
    pub fn annotation(self) -> &'static str {
        match self {
            Self::NotSafeToEvict => "cluster-autoscaler.kubernetes.io/safe-to-evict: \"false\"",
            _ => keys::DO_NOT_DISRUPT,
        }
    }
}

impl Pod {
    /// Whether it needs another node when its own goes. A StatefulSet recreates a pod only once it is gone.
    pub fn is_reschedulable(&self) -> bool {
        self.role == Role::Workload
            && !self.detached
            && (!self.terminating || self.owner.as_ref().is_some_and(|owner| &*owner.kind == "StatefulSet"))
    }

    /// Whether it is Ready, and needs another node when its own goes.
    pub fn is_serving(&self) -> bool {
        self.is_reschedulable() && !(self.unready || self.unstarted || self.terminating)
    }

    /// Whether a drain would evict it.
    pub fn is_evictable(&self) -> bool {
        let tolerates_drain =
            || Taint::new(keys::DISRUPTED_TAINT, "", Effect::NoSchedule).is_tolerated_by(&self.shape.tolerations);
        matches!(self.role, Role::Workload | Role::Daemon) && !self.terminating && !tolerates_drain()
    }

    /// Whether the Eviction API asks its PDBs before a drain can evict it.
    pub fn answers_to_pdbs(&self) -> bool {
        self.is_evictable() && !self.unstarted
    }

    /// Whether its obstacle rules out the nodes that exist, too.
    pub fn fits_nowhere(&self) -> bool {
        self.obstacle.as_deref().is_some_and(|it| !matches!(it, Obstacle::RestrictedLabel { .. }))
    }

    pub fn is_protected(&self, now: Timestamp) -> bool {
        !self.terminating && self.protection.is_active(now)
    }

    /// How disruptive its eviction is, from -10 to 10. An ordinary pod costs 1.
    pub fn eviction_cost(&self) -> f64 {
        let cost = 1.0
            + f64::from(self.deletion_cost.unwrap_or(0)) / f64::from(1 << 27)
            + f64::from(self.shape.priority) / f64::from(1 << 25);
        cost.clamp(-10.0, 10.0)
    }
}

/// `namespace/name`.
impl fmt::Display for Pod {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.namespace, self.name)
    }
}

impl fmt::Display for Owner {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}/{}", self.kind, self.namespace, self.name)
    }
}
