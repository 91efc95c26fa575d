//! Why a node is not disrupted.

use std::sync::Arc;

use crate::{CooldownCause, DisruptionReason, DriftHold, Owner, Price, Text, Timestamp, Unschedulable};

/// Displays as a clause whose subject is the node. Pods and PDBs are named `namespace/name`.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum KeepReason {
    #[error("is gone, or already leaving")]
    Gone,
    #[error("belongs to no NodePool that has instance types")]
    NoPool,
    #[error("is not initialised yet")]
    NotInitialized,
    #[error("is expecting pods that have not bound yet")]
    Nominated,
    #[error("is annotated {annotation}")]
    NodeDoNotDisrupt { annotation: &'static str },
    #[error("is not Ready, and holds the data of PersistentVolumeClaim {claim}")]
    LocalVolume { claim: Text },
    #[error("runs pod {pod}, which is annotated {annotation}{}", .until.map(|t| format!(" until {t}")).unwrap_or_default())]
    PodDoNotDisrupt { pod: Text, annotation: &'static str, until: Option<Timestamp> },
    #[error("runs pod {pod}, whose PodDisruptionBudget {pdb} allows no eviction now")]
    Pdb { pod: Text, pdb: Text },
    #[error("runs pod {pod}, which cannot be evicted because it matches several PodDisruptionBudgets: {}", .pdbs.join(", "))]
    SeveralPdbs { pod: Text, pdbs: Vec<Text> },
    #[error(
        "runs pod {pod}, which shares the ReadWriteOnce claim {claim} with more pods than PodDisruptionBudget {pdb} lets \
         go together"
    )]
    SharedVolumePdb { pod: Text, claim: Text, pdb: Text },
    #[error("runs pod {pod}, which the gang {gang} cannot spare")]
    Gang { pod: Text, gang: Owner },
    #[error("runs pod {pod}, which Kueue's topology-aware scheduling placed there")]
    TopologyAssigned { pod: Text },
    #[error(
        "runs pod {pod}, whose successor did not come up when it was to be replaced first; it is tried again at {until}"
    )]
    SurgeFailed { pod: Text, until: Timestamp },
    #[error("runs pod {pod}, which is being replaced first")]
    Surging { pod: Text },
    #[error("runs pod {pod}, which is the last Ready pod of its workload and cannot be replaced first")]
    LastReady { pod: Text },
    #[error("has room that is booked for {gang}")]
    Booked { gang: Owner },
    #[error("waits for the {reason:?} budget of pool {pool}, which allows {allowed} at a time")]
    Budget { pool: Text, reason: DisruptionReason, allowed: u32 },
    #[error("cannot be disrupted while pool {pool} has the budget schedule {schedule:?}, which cannot be read")]
    BadSchedule { pool: Text, schedule: Text },
    #[error("{} until {until}", match .cause {
        CooldownCause::Replacement => "was launched by a recent move, and is not replaced",
        CooldownCause::Overflow => "took the overflow of a recent move, and rests",
        CooldownCause::FailedMove => "was in a move that failed, and rests",
    })]
    Paused { cause: CooldownCause, until: Timestamp },
    #[error("is unhealthy, but so are {unhealthy} of {total} nodes, and repair stops above 20%")]
    RepairBlocked { unhealthy: u32, total: u32 },
    #[error("has drifted, but its pod {pod} would have no place: {why}")]
    DriftBlocked { pod: Text, why: Arc<Unschedulable> },
    #[error("stays while the drift of pool {pool} {hold}")]
    DriftHeld { pool: Text, hold: DriftHold },
    #[error("is likely to be interrupted, but so would its replacement be")]
    ReplacementAtRisk,
    #[error("is on demand, and pool {pool} needs it to keep within its max-spot")]
    MaxSpot { pool: Text },
    #[error("runs the last replica of {owner} that is not on spot")]
    LastOnDemand { owner: Owner },
    #[error("is due to expire, but its pod {pod} would have no place: {why}")]
    ExpiryBlocked { pod: Text, why: Arc<Unschedulable> },
    #[error(
        "is to be replaced, but pool {pool} cannot launch a replacement now, for its limits, replicas or offerings"
    )]
    NoStaticReplacement { pool: Text },

    #[error("belongs to static pool {pool}")]
    Static { pool: Text },
    #[error("is in pool {pool}, whose consolidateAfter is Never")]
    ConsolidationOff { pool: Text },
    #[error("is not empty, and pool {pool} consolidates only empty nodes")]
    NotEmpty { pool: Text },
    #[error("had a pod come or go lately; consolidateAfter ends at {until}")]
    Settling { until: Timestamp },
    #[error("keeps room free for a CapacityBuffer")]
    Buffer,
    #[error("runs pods of {owner}, which is in mid-rollout")]
    RollingOut { owner: Owner },
    #[error("runs pod {pod}, whose ephemeral volume needs storage that another node may lack")]
    EphemeralVolume { pod: Text },
    #[error("runs pod {pod}, which has no controller to create it again")]
    BarePod { pod: Text },
    #[error("runs pod {pod}, which cannot move without an outage, and has had one lately; it stays until {until}")]
    RecentOutage { pod: Text, until: Timestamp },
    #[error("has no known price: its instance type, zone or capacity type is not in the catalogue")]
    UnknownPrice,
    #[error("takes in the pods of another move")]
    Receiving,
    #[error("waits for another move, which changes where its pods may go")]
    OtherMove,
    #[error("has changed since its move was planned")]
    Changed,
    #[error("could be replaced for less, but by too few types to keep its pool's minValues")]
    TooFewCheaperTypes,
    #[error("cannot go, as its pod {pod} would have no other place: {why}")]
    PodStuck { pod: Text, why: Arc<Unschedulable> },
    #[error("is paid for by Commitment {commitment}, so its removal would save too little")]
    Committed { commitment: Text },
    #[error("costs {current}, and its pods would cost {best} elsewhere")]
    NoCheaperFit { current: Price, best: Price },
    #[error("costs {current}; its pods would cost {best} elsewhere, which saves less than the margin of {:.1}%", .margin * 100.0)]
    BelowMargin { current: Price, best: Price, margin: f64 },
    #[error("is a spot node, and replacing it with another needs the feature gate SpotToSpotConsolidation")]
    SpotToSpotOff,
    #[error("is a spot node, and only {found} of the {needed} cheaper types that a spot replacement needs would do")]
    TooFewSpotTypes { found: u32, needed: u32 },
    #[error("would save too little for the pods it moves: its Balanced score is {score:.2}, below 0.5")]
    Unbalanced { score: f64 },
}

impl KeepReason {
    /// Whether something blocks the node's disruption. Otherwise consolidation simply has no reason to remove it.
    pub fn is_blocked(&self) -> bool {
        matches!(
            self,
            Self::Gone
                | Self::NoPool
                | Self::NotInitialized
                | Self::Nominated
                | Self::NodeDoNotDisrupt { .. }
                | Self::LocalVolume { .. }
                | Self::ExpiryBlocked { .. }
                | Self::PodDoNotDisrupt { .. }
                | Self::Pdb { .. }
                | Self::SeveralPdbs { .. }
                | Self::SharedVolumePdb { .. }
                | Self::Gang { .. }
                | Self::TopologyAssigned { .. }
                | Self::SurgeFailed { .. }
                | Self::Surging { .. }
                | Self::LastReady { .. }
                | Self::Booked { .. }
                | Self::Budget { .. }
                | Self::BadSchedule { .. }
                | Self::RepairBlocked { .. }
                | Self::DriftBlocked { .. }
                | Self::DriftHeld { .. }
                | Self::ReplacementAtRisk
                | Self::NoStaticReplacement { .. }
        )
    }
}
