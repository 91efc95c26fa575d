//! What a module or the executor reports. `driver::signals` says who hears each.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use joiner_cloud::{Deletion, EventReason, Instance, NodeClass, Shortage};
use joiner_crds::{NodeClaim, NodePool};
use joiner_model::{Catalog, Disruption, DisruptionReason, KeepReason, NewClaim, Plan, Pod, Snapshot, Text, Timestamp};
use joiner_state::{Kind, NodeRecord, PodRecord};
use rustc_hash::FxHashMap;

use super::{DeletionCause, Edit, Failure, Job, MoveId, PlanInput};
use crate::client::ApiError;

#[derive(Debug, PartialEq)]
pub(crate) enum Signal {
    /// The job is due at this time, unless it is due earlier or is backing off.
    Wake(Job, Timestamp),
    /// The job's work has changed, so it is due now whatever its back-off.
    Restart(Job),
    Finished(Job, Result<(), Failure>),
    /// This replica has the lease, or needs none.
    Elected,
    Stop,
    /// A Kubernetes event on both a claim and its node. `name` is that of either.
    Publish {
        name: Text,
        reason: EventReason<'static>,
        message: String,
    },

    WatchSynced {
        kind: String,
        is_synced: bool,
    },
    /// `may_skip` is for an optional kind that keeps failing.
    WatchFailed {
        kind: String,
        error: ApiError,
        may_skip: bool,
    },
    /// The API server no longer has the pod with this uid. The watch may never say so.
    PodGone(Text),
    /// A list lacked these claims or nodes. Each name has the resource version that the index had before the list.
    ObjectsGone {
        kind: Kind,
        versions: FxHashMap<Text, Text>,
    },
    /// The index lists overlays and buffers as of its last snapshot, so a write to one needs a new snapshot.
    TakeSnapshot,

    ClassesChanged,
    CatalogOutdated(Text),
    CatalogRead {
        class: Text,
        result: Result<Arc<Catalog>, String>,
    },
    Shortages(Vec<Shortage>),
    PoolEdited,
    PoolUpdated {
        edit: Edit<NodePool>,
        succeeded: bool,
    },
    LaunchProgress(Arc<NodeClaim>, LaunchOutcome),

    Provision(When),
    ProvisioningSolved(Box<Solved>),
    /// The plan is current, and is to be carried out.
    ProvisioningAccepted(Box<Solved>),
    AnnotateNewClaim {
        name: Text,
        key: &'static str,
        value: String,
    },
    ClaimCreated(Text),
    ClaimNotCreated {
        name: Text,
        error: String,
    },
    /// Snapshots are to show the claim's node as leaving, or no longer.
    Leaving {
        claim: Text,
        is_leaving: bool,
    },
    DropNominations(Text),
    TolerationsSent(Vec<(Arc<PodRecord>, Text, Result<(), ApiError>)>),
    InstancesListed(Vec<Instance>),

    DriftChecked {
        claim: Arc<NodeClaim>,
        class: Arc<NodeClass>,
        reason: Option<String>,
    },
    ForcedRemovalsSolved(Box<Solved>),
    /// With how many nodes each pool's budgets allow, for each reason.
    SearchSolved(Box<Solved>, Vec<(Text, DisruptionReason, Option<u32>)>),
    /// Each proposed move, and what planning it again gave.
    Replanned(PlanInput, Vec<(Disruption, Result<Disruption, KeepReason>)>),
    /// `since` is when the move entered the phase that asked.
    MovePodsRead {
        id: MoveId,
        since: Timestamp,
    },
    MovesCommitted(Arc<Snapshot>, Vec<(MoveId, Disruption)>),
    ClaimDeleted(Arc<NodeClaim>, DeletionCause),
    RemovalDone(Text),
    /// The claim's NodeRemoval exists, or cannot.
    RemovalRecorded(Text),

    /// `deadline` is set if the pod was deleted rather than evicted.
    PodRemovalAnswered {
        pod: Arc<PodRecord>,
        deadline: Option<Timestamp>,
        result: Result<(), ApiError>,
    },
    PodRemoved,
    PodNotRemoved(Text),
    /// Asks for a pod's eviction, outside a drain.
    RequestEviction(Text),
    /// Its precondition did not hold.
    EvictionPostponed(Text),
    DetachForbidden(Arc<PodRecord>, String),
    DeletionCostsPlanned(Vec<(Arc<Pod>, i32)>),
    DeletionCostFailed {
        namespace: Text,
        refusal: Option<String>,
    },
    /// The uid and name of each node whose pods have been read.
    DrainsConfirmed(Vec<(Text, Text)>),
    /// The pods of this claim's node have been read, for a gang's rollback.
    GangPodsRead(Text),
    InstanceMissing(Arc<NodeRecord>),
    InstanceTerminating {
        provider_id: Text,
        answer: Deletion,
    },

    ShadowLaunchesSolved(Vec<NewClaim>),
    ShadowMovesSolved(Box<Solved>),
    /// By pool: why the CRD would refuse its claims, if it would.
    AdmissionChecked(BTreeMap<Text, Option<String>>),
}

/// When provisioning is to plan.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum When {
    /// When the batch closes.
    Batched,
    Now,
    /// After the retry period, unless something else starts a batch first.
    Later,
}

#[derive(Debug, PartialEq)]
pub(crate) struct Solved {
    pub(crate) input: PlanInput,
    pub(crate) plan: Plan,
    pub(crate) took: Duration,
}

/// How far a claim got.
#[derive(Debug, PartialEq, Eq)]
pub(crate) enum LaunchOutcome {
    Registered,
    Initialized,
    /// The API server refused it, or the cloud did and named no offering to avoid.
    Refused(String),
    /// It did not launch or register in time.
    TimedOut {
        reason: String,
        message: String,
    },
    NeverInitialized,
}
