//! What can be queued.

use joiner_model::Text;

pub(crate) type MoveId = u64;

/// Something to reconcile: an object by its name, or a task. Jobs that are due at the same time run in this order.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Job {
    Class(Text),
    Pool(Text),
    CreateClaim(Text),
    Claim(Text),
    Node(Text),
    Overlay(Text),
    Commitment(Text),
    Quota(Text),
    Buffer(Text, Text),
    ProvisioningRequest(joiner_state::ObjectKey),
    PoolUsage,
    Provision,
    ReviewNominations,
    Tolerations,
    EvictionGroups,
    CollectGarbage,
    ForcedRemovals,
    SearchForMoves,
    /// Advances every move, so that they share one snapshot.
    Moves,
    ReadMovePods(MoveId),
    NextToGo,
    DeleteClaim(Text),
    /// Asks the provider whether this claim has drifted.
    CheckDrift(Text),
    PublishKeepReasons,
    /// Evicts or deletes the pod with this uid.
    RemovePod(Text),
    /// Sees the pod with this uid through being replaced first.
    DetachedPod(Text),
    DeletionCosts,
    ConfirmDrains,
    /// Asks whether this node, which is not Ready, still has an instance.
    FindInstance(Text),
    /// Creates or finishes the NodeRemoval of this claim.
    RecordRemoval(Text),
    PruneRemovals,
    ShadowAdmission,
    ShadowLaunches,
    ShadowMoves,
}

macro_rules! controllers {
    ($($jobs:pat => $name:literal,)*) => {
        pub(crate) const CONTROLLERS: &[&str] = &[$($name),*];

        /// The `controller` label of its metrics and logs.
        pub(crate) fn controller(&self) -> &'static str {
            use Job::*;
            match self {
                $($jobs => $name,)*
            }
        }
    };
}

impl Job {
    controllers! {
        Class(_) => "nodeclass",
        Pool(_) | PoolUsage => "nodepool",
        CreateClaim(_) | Provision | ShadowAdmission | ShadowLaunches => "provisioner",
        Claim(_) => "nodeclaim.lifecycle",
        Node(_) => "node",
        Overlay(_) => "nodeoverlay",
        Commitment(_) => "commitment",
        Quota(_) => "capacityquota",
        RecordRemoval(_) | PruneRemovals => "noderemoval",
        Buffer(..) => "capacitybuffer",
        ProvisioningRequest(_) => "provisioningrequest",
        ReviewNominations | Tolerations | EvictionGroups | DeletionCosts => "steering",
        CollectGarbage => "nodeclaim.garbagecollection",
        ForcedRemovals | SearchForMoves | Moves | ReadMovePods(_) | NextToGo | DeleteClaim(_) | CheckDrift(_)
            | PublishKeepReasons | ShadowMoves => "disruption",
        RemovePod(_) | DetachedPod(_) | ConfirmDrains | FindInstance(_) => "node.termination",
    }

    /// Whether it keeps one object up to date.
    pub(crate) fn is_object(&self) -> bool {
        use Job::*;
        matches!(
            self,
            Pool(_) | Claim(_) | Node(_) | Overlay(_) | Commitment(_) | Quota(_) | Buffer(..) | ProvisioningRequest(_)
        )
    }
}
