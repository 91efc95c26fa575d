//! The names under which scripts know each reason. They are part of the JSON format, so they never change.

use joiner_model::{DisruptionReason, GangObstacle, GangRefusal, KeepReason, Obstacle, Refusal, Unschedulable};

/// The variant's name. Spelling them out makes renaming one a compile error here, and not a silent change of format.
macro_rules! name {
    ($value:expr, $type:ident: $($variant:ident)*) => {
        match $value {
            $($type::$variant { .. } => stringify!($variant),)*
        }
    };
}

pub fn of_keep_reason(keep_reason: &KeepReason) -> &'static str {
    name!(keep_reason, KeepReason:
        Gone NoPool NotInitialized Nominated NodeDoNotDisrupt PodDoNotDisrupt Pdb SeveralPdbs Budget
        BadSchedule Paused RepairBlocked DriftBlocked NoStaticReplacement Static ConsolidationOff NotEmpty
        Settling Buffer RollingOut UnknownPrice Receiving PodStuck NoCheaperFit BelowMargin SpotToSpotOff
        TooFewSpotTypes Unbalanced OtherMove Changed TooFewCheaperTypes Gang TopologyAssigned Booked
        LocalVolume ExpiryBlocked SharedVolumePdb EphemeralVolume SurgeFailed Surging BarePod RecentOutage Committed
        DriftHeld ReplacementAtRisk MaxSpot LastOnDemand LastReady)
}

/// If several pools refuse the pod, the kind is that of the refusal which the reason's text begins with.
pub fn of_unschedulable(reason: &Unschedulable) -> &'static str {
    match reason {
        Unschedulable::Obstacle(it) => {
            name!(it, Obstacle: RestrictedLabel Invalid Volume ResourceClaims BackOff Device UnsimulatedDevice)
        }
        Unschedulable::Gang { why, .. } => of_gang_refusal(why),
        Unschedulable::Refused(refusals) => {
            Refusal::most_relevant_first(refusals).first().map_or("NoPool", |(_, it)| of_refusal(it))
        }
    }
}

pub(crate) fn of_gang_refusal(refusal: &GangRefusal) -> &'static str {
    match refusal {
        GangRefusal::Obstacle(GangObstacle::Missing) => "GangMissing",
        GangRefusal::Obstacle(GangObstacle::Invalid { .. }) => "GangInvalid",
        GangRefusal::Obstacle(GangObstacle::TooLarge { .. }) => "GangTooLarge",
        GangRefusal::Obstacle(GangObstacle::BackOff { .. }) => "GangBackOff",
        GangRefusal::TooFewMembers { .. } => "GangTooFewMembers",
        GangRefusal::TooFewGroups { .. } => "GangTooFewGroups",
        GangRefusal::NoDomain { .. } => "GangNoDomain",
        GangRefusal::NoFreeRoom { .. } => "GangNoFreeRoom",
        GangRefusal::NoRoom { .. } => "GangNoRoom",
    }
}

/// For a gang that has no room, why one of its members has none.
pub(crate) fn cause(reason: &Unschedulable) -> &Unschedulable {
    match reason {
        Unschedulable::Gang { why, .. } if let GangRefusal::NoRoom { why, .. } = &**why => why,
        other => other,
    }
}

pub(crate) fn of_refusal(refusal: &Refusal) -> &'static str {
    name!(refusal, Refusal:
        Unusable Static NoInstanceTypes Taint Label NoTerm Unavailable TooLarge TooManyVolumes NoSingleType
        Limit MinValues HostPort Spread Affinity AntiAffinity Repelled MissingFeature FeaturesUnknown Devices
        DaemonTooLarge SharedVolume Effort Quota MaxSpot)
}

pub(crate) fn of_disruption(reason: DisruptionReason) -> &'static str {
    name!(reason, DisruptionReason: Empty Drifted Underutilized Expired Unhealthy NeverInitialized Surplus)
}
