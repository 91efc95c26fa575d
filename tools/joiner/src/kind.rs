//! The names under which scripts know each reason. They are part of the JSON format, so they never change.

use joiner_model::{DisruptionReason, Obstacle, Refusal, Stay, Unschedulable};

/// The variant's name. Spelling them out makes renaming one a compile error here, and not a silent change of format.
macro_rules! name {
    ($value:expr, $type:ident: $($variant:ident)*) => {
        match $value {
            $($type::$variant { .. } => stringify!($variant),)*
        }
    };
}

pub fn of_stay(stay: &Stay) -> &'static str {
    name!(stay, Stay:
        Gone NoPool NotInitialized Nominated NodeDoNotDisrupt PodDoNotDisrupt Pdb SeveralPdbs Budget
        BadSchedule Paused RepairBlocked DriftBlocked NoStaticReplacement Static ConsolidationOff NotEmpty
        Settling Buffer RollingOut UnknownPrice Receiving PodStuck NoCheaperFit BelowMargin SpotToSpotOff
        TooFewSpotTypes Unbalanced OtherMove Changed TooFewCheaperTypes)
}

/// Of several pools' refusals, the one that the reason's text begins with.
pub fn of_unschedulable(reason: &Unschedulable) -> &'static str {
    let refusals = match reason {
        Unschedulable::Obstacle(obstacle) => {
            return name!(obstacle, Obstacle: RestrictedLabel Invalid Volume ResourceClaims BackOff);
        }
        Unschedulable::Refused(refusals) => refusals.iter().map(|(_, refusal)| refusal),
    };
    let meant_for_others =
        |refusal: &&Refusal| matches!(refusal, Refusal::Taint(_) | Refusal::Label { .. } | Refusal::Static);
    let Some(refusal) = refusals.min_by_key(meant_for_others) else { return "NoPool" };
    name!(refusal, Refusal:
        Unusable Static NoInstanceTypes Taint Label NoTerm Unavailable TooLarge TooManyVolumes NoSingleType
        Limit MinValues HostPort Spread Affinity AntiAffinity Repelled MissingFeature FeaturesUnknown)
}

pub(crate) fn of_disruption(reason: DisruptionReason) -> &'static str {
    name!(reason, DisruptionReason: Empty Drifted Underutilized Expired Unhealthy NeverInitialized Surplus)
}
