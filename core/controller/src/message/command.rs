//! The I/O and planning that a module can ask for. The executor carries it out.

use std::collections::BTreeSet;
use std::sync::Arc;

use joiner_cloud::{Instance, Interruption, NodeClass};
use joiner_crds::{NodeClaim, NodePool, NodeRemoval};
use joiner_model::{Catalog, Disruption, DisruptionReason, Inputs, Owner, Pod, Snapshot, Text, Timestamp};
use joiner_state::{Detached, Kind, NodeRecord, PodRecord};
use rustc_hash::{FxHashMap, FxHashSet};

use super::Signal;
use crate::client::Call;

/// What a module answers when one of its jobs is due.
#[must_use]
#[derive(Debug, PartialEq)]
pub(crate) enum Step {
    /// Nothing to do until the job is woken.
    Idle,
    /// Nothing to do until then, unless the job is woken.
    At(Timestamp),
    /// The driver takes a snapshot, and asks again at once.
    NeedsSnapshot,
    /// The job is due again when the command has ended: at once if it succeeded, and otherwise after a back-off.
    Run(Box<Command>),
}

impl Step {
    /// Asks `next` too, unless there is work already. Of two times, the earlier counts.
    pub(crate) fn or(self, next: impl FnOnce() -> Self) -> Self {
        match self {
            Self::Run(_) | Self::NeedsSnapshot => self,
            Self::Idle => next(),
            Self::At(first) => match next() {
                Self::Idle => self,
                Self::At(second) => Self::At(first.min(second)),
                work => work,
            },
        }
    }
}

#[derive(Debug, PartialEq)]
pub(crate) enum Command {
    /// Stops at the first failure.
    InOrder(Vec<Command>),
    /// Goes on after a failure, and then fails.
    Each(Vec<Command>),
    /// Sends the signal. In [`Self::InOrder`], that tells a module that the commands before it have succeeded.
    Signal(Signal),

    CreateClaim {
        claim: Arc<NodeClaim>,
        is_last_attempt: bool,
    },
    UpdateClaim(Edit<NodeClaim>),
    /// Sets one annotation, whatever else has changed.
    AnnotateClaim {
        claim: Arc<NodeClaim>,
        key: &'static str,
        value: String,
    },
    DeleteClaim(Arc<NodeClaim>, DeletionCause),
    UpdateNode(Edit<NodeRecord>),
    DeleteNode(Arc<NodeRecord>),
    /// Updates the claims first.
    UpdatePool {
        pool: Edit<NodePool>,
        claims: Vec<Edit<NodeClaim>>,
    },
    PatchStatus(Kind, Call),
    CreateRemoval(Box<NodeRemoval>),
    FinishRemoval {
        name: Text,
        outcome: &'static str,
        at: Timestamp,
    },
    DeleteRemoval(Text),
    /// Lets each pod onto the held node of the claim beside it.
    AddTolerations(Vec<(Arc<PodRecord>, Text)>),
    EvictPod {
        pod: Arc<PodRecord>,
        keeps: Option<ReadyPods>,
    },
    /// Takes the pod out of its ReplicaSet.
    DetachPod {
        pod: Arc<PodRecord>,
        detached: Detached,
        deployment_uid: Text,
    },
    ReattachPod(Arc<PodRecord>),
    SetDeletionCosts(Vec<(Arc<Pod>, i32)>),
    /// Ignores PodDisruptionBudgets.
    DeletePod {
        pod: Arc<PodRecord>,
        deadline: Timestamp,
    },
    /// A consistent read into the index. A watch may lag without saying so, and some steps cannot be undone.
    ReadPods(Vec<PodList>),

    ReadCatalog(Arc<NodeClass>),
    Launch {
        claim: Arc<NodeClaim>,
        class: Arc<NodeClass>,
        catalog: Arc<Catalog>,
    },
    CheckDrift {
        claim: Arc<NodeClaim>,
        class: Arc<NodeClass>,
    },
    ListInstances,
    /// Deletes the claim if the cloud has no instance for it.
    DeleteClaimIfLost(Arc<NodeClaim>),
    RemoveOrphan(Orphan),
    /// For a deleted claim with no provider ID: writes that ID if the cloud has an instance, or removes the finalizer.
    ReleaseUnlaunched(Arc<NodeClaim>),
    FindInstance {
        claim: Arc<NodeClaim>,
        node: Arc<NodeRecord>,
    },
    TerminateInstance {
        provider_id: Text,
        claim: Option<Arc<NodeClaim>>,
    },

    PlanProvisioning(PlanInput),
    PlanForcedRemovals(PlanInput),
    SearchForMoves(PlanInput),
    Replan(PlanInput, Vec<Disruption>),
    /// For the pods of these Deployments.
    PlanDeletionCosts(PlanInput, BTreeSet<Owner>),
    /// Plans for the pods whose uids are not in the set.
    PlanShadowLaunches(PlanInput, FxHashSet<Text>),
    PlanShadowMoves(PlanInput),
    /// Tries a claim of each pool on the cluster's NodeClaim CRD.
    CheckAdmission(Vec<(Text, NodeClaim)>),
}

impl From<Command> for Step {
    fn from(command: Command) -> Self {
        Self::Run(Box::new(command))
    }
}

/// A change to an object. Writing it fails if `old` is out of date.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Edit<T> {
    pub(crate) old: Arc<T>,
    pub(crate) new: Arc<T>,
}

impl<T> Edit<T> {
    pub(crate) fn new(old: &Arc<T>, new: T) -> Self {
        Self { old: old.clone(), new: Arc::new(new) }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum DeletionCause {
    /// Its Node was deleted.
    NodeDeleted,
    /// It will never have a working node. `reason` labels the metric.
    Failed {
        reason: &'static str,
        why: String,
    },
    GangRolledBack(Text),
    Disrupted(DisruptionReason),
    Interrupted(Interruption),
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct PlanInput {
    pub(crate) snapshot: Arc<Snapshot>,
    pub(crate) inputs: Inputs,
}

/// A precondition of an eviction: the owner wants at least so many pods, and so many are Ready. It is read from the API
/// server, since a watch may lag.
#[derive(Debug, PartialEq)]
pub(crate) struct ReadyPods {
    pub(crate) owner: Owner,
    pub(crate) least: u32,
}

/// An instance that no claim owns, and its Node.
#[derive(Debug, PartialEq)]
pub(crate) struct Orphan {
    pub(crate) instance: Instance,
    pub(crate) node: Option<Arc<NodeRecord>>,
}

#[derive(Debug, PartialEq)]
pub(crate) struct PodList {
    /// `None` lists the pods of every node.
    pub(crate) node: Option<Text>,
    /// By uid: the pods that the index expects in the list.
    pub(crate) known: FxHashMap<Text, Arc<PodRecord>>,
}
