//! What the index keeps of pods and nodes, and how it reports a change.

use std::collections::BTreeSet;
use std::num::NonZeroU64;
use std::sync::Arc;

use joiner_crds::{NodeClaim, NodePool};
use joiner_model::{Labels, Pod, Resources, Role, Text, Timestamp, keys};
use k8s_openapi::api::core::v1::Taint;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use thin_vec::ThinVec;

use crate::ObjectKey;

/// A Pod object, finished or not.
#[derive(Clone, Debug, PartialEq)]
pub struct PodRecord {
    /// The pod as the planner sees it.
    pub pod: Arc<Pod>,
    /// `None` unless it is a number, as it is from every API server.
    pub resource_version: Option<NonZeroU64>,
    pub phase: Phase,
    /// `spec.nodeName`.
    pub node: Option<Text>,
    /// It asks for capacity: kube-scheduler has called it unschedulable, and nothing exempts it.
    pub pending: bool,
    /// `PodScheduled` is False: its scheduler has tried it.
    pub is_unschedulable: bool,
    /// Its priority class is one of Kubernetes' own.
    pub is_critical: bool,
    /// `spec.terminationGracePeriodSeconds`.
    pub grace_seconds: i64,
    /// The NodeClaims whose hold taint it tolerates by name: one for each time it was steered.
    pub tolerated_holds: ThinVec<Text>,
    /// It tolerates every hold, so it cannot be steered.
    pub ignores_holds: bool,
    /// Its effective limits.
    pub limits: Arc<Resources>,
    pub(crate) created: Second,
    pub(crate) scheduled: Second,
    pub(crate) ready: Second,
    pub(crate) rare: Option<Box<RareFields>>,
}

/// Fields that most pods lack. The record's methods describe them.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct RareFields {
    pub(crate) deleted: Option<Timestamp>,
    pub(crate) nominated_node: Option<Text>,
    pub(crate) invalid_do_not_disrupt: Option<Text>,
    pub(crate) volume_claims: ThinVec<Text>,
    pub(crate) ephemeral_claims: ThinVec<Text>,
    pub(crate) request: Option<Box<ObjectKey>>,
    pub(crate) detached: Option<Box<Detached>>,
}

/// An `Option<Timestamp>` in a third of the memory. Kubernetes keeps whole seconds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Second(i64);

impl From<Option<Timestamp>> for Second {
    fn from(time: Option<Timestamp>) -> Self {
        Self(time.map_or(i64::MIN, Timestamp::as_second))
    }
}

impl Second {
    fn time(self) -> Option<Timestamp> {
        (self.0 != i64::MIN).then(|| Timestamp::from_second(self.0).ok())?
    }
}

/// The value of [`keys::DETACHED`].
#[derive(Clone, Debug, PartialEq, Eq, serde::Deserialize, serde::Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Detached {
    /// The value of the label that was removed.
    pub hash: Text,
    pub replica_set: Text,
    pub deployment: Text,
    pub since: Timestamp,
    /// When it is put back if its successor is not available.
    pub deadline: Timestamp,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Phase {
    #[default]
    Pending,
    Running,
    Succeeded,
    Failed,
    Unknown,
}

impl PodRecord {
    pub fn key(&self) -> ObjectKey {
        ObjectKey::of_pod(&self.pod)
    }

    /// Whether it is known to be at this resource version.
    pub fn is_at(&self, version: Option<&str>) -> bool {
        self.resource_version.is_some() && self.resource_version == version.and_then(|it| it.parse().ok())
    }

    pub fn is_finished(&self) -> bool {
        matches!(self.phase, Phase::Succeeded | Phase::Failed)
    }

    pub fn created(&self) -> Option<Timestamp> {
        self.created.time()
    }

    /// When `PodScheduled` became True.
    pub fn scheduled(&self) -> Option<Timestamp> {
        self.scheduled.time()
    }

    /// When `Ready` became True, while it is.
    pub fn ready(&self) -> Option<Timestamp> {
        self.ready.time()
    }

    /// `metadata.deletionTimestamp`.
    pub fn deleted(&self) -> Option<Timestamp> {
        self.rare.as_ref()?.deleted
    }

    /// `status.nominatedNodeName`, while it is unbound.
    pub(crate) fn nominated_node(&self) -> Option<&Text> {
        self.rare.as_ref()?.nominated_node.as_ref()
    }

    /// A value of `karpenter.sh/do-not-disrupt` that is neither `true` nor a positive duration.
    pub fn invalid_do_not_disrupt(&self) -> Option<&Text> {
        self.rare.as_ref()?.invalid_do_not_disrupt.as_ref()
    }

    /// The names of its PersistentVolumeClaims, those of ephemeral volumes included.
    pub fn volume_claims(&self) -> &[Text] {
        self.rare.as_ref().map_or(&[], |rare| &rare.volume_claims)
    }

    pub(crate) fn ephemeral_claims(&self) -> &[Text] {
        self.rare.as_ref().map_or(&[], |rare| &rare.ephemeral_claims)
    }

    /// The ProvisioningRequest that it consumes.
    pub fn request(&self) -> Option<&ObjectKey> {
        self.rare.as_ref()?.request.as_deref()
    }

    pub fn detached(&self) -> Option<&Detached> {
        self.rare.as_ref()?.detached.as_deref()
    }
}

/// A Node object, as the API server has it.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct NodeRecord {
    pub name: Text,
    pub uid: Text,
    pub resource_version: Box<str>,
    pub created: Option<Timestamp>,
    /// `metadata.deletionTimestamp`.
    pub deleted: Option<Timestamp>,
    pub labels: Labels,
    pub annotations: Labels,
    pub finalizers: Vec<String>,
    pub owners: Vec<OwnerReference>,
    pub provider_id: Option<Text>,
    pub taints: Vec<Taint>,
    /// `spec.unschedulable`.
    pub cordoned: bool,
    pub conditions: Vec<NodeCondition>,
    pub capacity: Resources,
    pub allocatable: Resources,
    /// `status.declaredFeatures`.
    pub features: BTreeSet<Text>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, serde::Deserialize, serde::Serialize)]
#[serde(default)]
pub struct NodeCondition {
    #[serde(rename = "type")]
    pub type_: Text,
    pub status: Text,
    pub reason: Text,
    #[serde(rename = "lastTransitionTime")]
    pub since: Option<Timestamp>,
}

impl NodeRecord {
    pub fn condition(&self, type_: &str) -> Option<&NodeCondition> {
        self.conditions.iter().find(|condition| &*condition.type_ == type_)
    }

    /// Whether it is cordoned, and by Joiner.
    pub fn has_own_cordon(&self) -> bool {
        self.cordoned && self.annotations.contains_key(keys::CORDON)
    }

    pub fn is_ready(&self) -> bool {
        self.condition("Ready").is_some_and(|ready| &*ready.status == "True")
    }
}

/// An object before and after an event. `old` is `None` for a new one, and `new` for one that is gone.
/// When a name is reused under another uid, one goes and another comes.
#[derive(Debug)]
pub struct Transition<T> {
    pub old: Option<Arc<T>>,
    pub new: Option<Arc<T>>,
}

/// NodeClaims and NodePools of another provider's class cause no change.
#[derive(Debug)]
pub enum Change {
    Pod(Transition<PodRecord>),
    Node(Transition<NodeRecord>),
    Claim(Transition<NodeClaim>),
    Pool(Transition<NodePool>),
    /// Something that the index reads has changed in this object.
    Other(ObjectKey),
}

impl<T> Transition<T> {
    /// The newest state that is known.
    pub fn latest(&self) -> Option<&Arc<T>> {
        self.new.as_ref().or(self.old.as_ref())
    }

    /// Whether `test` holds now, and did not before.
    pub fn became(&self, test: impl Fn(&T) -> bool) -> bool {
        self.new.as_deref().is_some_and(&test) && !self.old.as_deref().is_some_and(&test)
    }
}

impl Transition<PodRecord> {
    pub fn became_pending(&self) -> bool {
        self.became(|record| record.pending)
    }

    pub fn became_bound(&self) -> bool {
        self.became(|record| record.node.is_some())
    }

    /// The node on which a pod other than a daemon's has just bound, finished, started to terminate or vanished.
    pub fn node_with_pod_event(&self) -> Option<&Text> {
        let running = |side: &Option<Arc<PodRecord>>| {
            side.as_ref().is_some_and(|it| it.node.is_some() && !it.is_finished() && it.deleted().is_none())
        };
        let latest = self.latest().filter(|record| record.pod.role != Role::Daemon)?;
        latest.node.as_ref().filter(|_| running(&self.old) != running(&self.new))
    }
}
