//! What the errors in CreateFleet's reply mean. They count even if it launched an instance.

use std::collections::BTreeSet;
use std::time::Duration;

use aws_sdk_ec2::types::{CreateFleetError, CreateFleetInstance, LaunchTemplateAndOverridesResponse};
use joiner_cloud::{EventReason, Launch, Shortage};
use joiner_model::keys;
use kube::Resource;

use super::fleet::{FleetOverride, FleetRequest};
use super::quotas;
use crate::api::{AwsError, rate};
use crate::context::Context;
use crate::metrics::LAUNCH_FAILURES;
use crate::templates;

const SPOT_BACK_OFF: Duration = Duration::from_mins(3);
const NO_SPOT_ROLE: EventReason = EventReason::warning("SpotServiceLinkedRoleCreationNotPermitted");

/// The override that a part of the reply is about. What it leaves out matches anything.
#[derive(Debug, Default)]
pub(super) struct OverrideRef {
    instance_type: Option<String>,
    subnet: Option<String>,
    zone: Option<String>,
}

impl OverrideRef {
    pub(super) fn of_instance(launched: CreateFleetInstance) -> Self {
        let echo = Self::read(launched.launch_template_and_overrides);
        Self {
            instance_type: launched.instance_type.map(|name| name.as_str().into()).or(echo.instance_type),
            subnet: launched.subnet_id.or(echo.subnet),
            zone: launched.availability_zone.or(echo.zone),
        }
    }

    fn read(echo: Option<LaunchTemplateAndOverridesResponse>) -> Self {
        echo.and_then(|it| it.overrides).map_or_else(Self::default, |it| Self {
            instance_type: it.instance_type.map(|name| name.as_str().into()),
            subnet: it.subnet_id,
            zone: it.availability_zone,
        })
    }

    pub(super) fn matches(&self, option: &FleetOverride) -> bool {
        let pairs = [
            (&self.instance_type, &*option.instance_type),
            (&self.subnet, &option.subnet),
            (&self.zone, option.zone()),
        ];
        pairs.iter().all(|(named, own)| named.as_deref().is_none_or(|named| named.is_empty() || named == *own))
    }
}

pub(super) struct FleetError {
    pub(super) error: AwsError,
    target: OverrideRef,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Cause {
    NoCapacity,
    /// The account's quota of vCPUs.
    NoQuota,
    FullSubnet,
    FullSpreadGroup,
    NoSpotRole,
    NoTemplate,
    Throttled,
    Other,
}

impl Cause {
    /// Whether a plan for other offerings could succeed. If not, the same claim is tried again.
    pub(super) fn is_shortage(self) -> bool {
        !matches!(self, Self::NoTemplate | Self::Throttled | Self::Other)
    }
}

/// A fleet that is stopped by something other than capacity names the cause once, and answers `UnfulfillableCapacity`
/// for each override that it then did not try. Those entries are left out.
pub(super) fn read(errors: Vec<CreateFleetError>) -> Vec<FleetError> {
    let mut failures: Vec<_> = errors.into_iter().map(FleetError::read).collect();
    if failures.iter().any(|it| it.error.is_inconclusive() || it.error.is_denied() || it.cause() == Cause::NoQuota) {
        failures.retain(|it| !(it.error.is("UnfulfillableCapacity") && it.cause() == Cause::NoCapacity));
    }
    failures
}

impl FleetError {
    fn read(found: CreateFleetError) -> Self {
        let error = AwsError::of(
            "CreateFleet",
            found.error_code().unwrap_or("Unknown"),
            found.error_message().unwrap_or_default(),
        );
        Self { error, target: OverrideRef::read(found.launch_template_and_overrides) }
    }

    pub(super) fn of_request(error: AwsError) -> Self {
        Self { error, target: OverrideRef::default() }
    }

    pub(super) fn cause(&self) -> Cause {
        match &*self.error.code {
            "InsufficientInstanceCapacity" | "UnfulfillableCapacity"
                if self.error.message.contains("spread placement group") =>
            {
                Cause::FullSpreadGroup
            }
            "InvalidFleetConfiguration" if self.error.message.contains("not supported in your requested Avail") => {
                Cause::NoCapacity
            }
            "InsufficientInstanceCapacity"
            | "InsufficientCapacity"
            | "InsufficientVolumeCapacity"
            | "VolumeTypeNotAvailableInZone"
            | "UnfulfillableCapacity"
            | "Unsupported"
            | "SpotMaxPriceTooLow"
            | "MaxFleetCountExceeded"
            | "ReservationCapacityExceeded" => Cause::NoCapacity,
            "MaxSpotInstanceCountExceeded" | "InstanceLimitExceeded" | "VcpuLimitExceeded" => Cause::NoQuota,
            "InsufficientFreeAddressesInSubnet" => Cause::FullSubnet,
            "AuthFailure.ServiceLinkedRoleCreationNotPermitted" => Cause::NoSpotRole,
            templates::NOT_FOUND | "InvalidLaunchTemplateId.NotFound" => Cause::NoTemplate,
            _ if self.error.is_throttled() => Cause::Throttled,
            _ => Cause::Other,
        }
    }
}

/// Remembers what has run out, and returns the offerings that plans should avoid.
pub(super) async fn record_shortages(
    context: &Context,
    launch: &Launch<'_>,
    fleet: &FleetRequest,
    failures: &[FleetError],
    has_launched: bool,
) -> Vec<Shortage> {
    let (mut shortages, mut changes_catalogs) = (BTreeSet::new(), false);
    let (mut full_zones, mut over_quota) = (BTreeSet::new(), BTreeSet::new());
    let capacity_type = fleet.overrides[0].offering.capacity_type().map_or("", |it| it);
    for failure in failures {
        let (cause, zone) = (failure.cause(), failure.target.zone.as_deref().unwrap_or_default());
        LAUNCH_FAILURES.inc(&[("zone", zone), ("capacity_type", capacity_type), ("reason", &failure.error.code)]);
        if cause == Cause::Throttled {
            rate::slow_down(rate::LAUNCHED_INSTANCE);
        }
        for option in fleet.overrides.iter().filter(|it| failure.target.matches(it)) {
            match (cause, &option.offering.reservation) {
                (Cause::Throttled | Cause::Other, _) => continue,
                (Cause::NoTemplate, _) => {
                    option.template.forget().await;
                    continue;
                }
                (Cause::NoCapacity | Cause::NoQuota, Some(reservation)) => {
                    context.reservations.exhaust(&reservation.id)
                }
                (Cause::NoQuota, None) => drop(over_quota.insert(&*option.instance_type)),
                (Cause::FullSubnet, _) => context.subnets.mark_full(&option.subnet),
                (Cause::NoSpotRole, _) => context.catalogs.suspend_spot(SPOT_BACK_OFF),
                (Cause::FullSpreadGroup, _) => full_zones.extend(option.offering.zone()),
                (Cause::NoCapacity, None) => {}
            }
            changes_catalogs |=
                matches!(cause, Cause::FullSubnet | Cause::NoSpotRole) || capacity_type == keys::RESERVED;
            shortages.insert(option.shortage());
        }
    }
    for zone in full_zones {
        shortages.extend(launch.offers().iter().filter(|it| it.offering.zone() == Some(zone)).map(|it| it.shortage()));
    }
    if !over_quota.is_empty() {
        let blocked = quotas::blocked(launch.catalog, capacity_type, &over_quota);
        context.host.avoid(blocked.as_large, quotas::AS_LARGE_BACK_OFF).await;
        // If an instance was launched, the quota has room for some of the smaller types.
        if !has_launched {
            context.host.avoid(blocked.smaller, quotas::SMALLER_BACK_OFF).await;
        }
    }
    if failures.iter().any(|failure| failure.cause() == Cause::NoSpotRole) {
        let fix = "spot needs the role AWSServiceRoleForEC2Spot; run: \
                   aws iam create-service-linked-role --aws-service-name spot.amazonaws.com";
        context.host.publish(&launch.claim.object_ref(&()), NO_SPOT_ROLE, fix).await;
    }
    if changes_catalogs {
        context.refresh_catalogs().await;
    }
    shortages.into_iter().collect()
}

/// Each code once, with its first message.
pub(super) fn summary(failures: &[FleetError]) -> String {
    let mut seen = BTreeSet::new();
    let firsts = failures.iter().filter(|it| seen.insert(&it.error.code)).map(|it| it.error.to_string());
    firsts.collect::<Vec<_>>().join("; ")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_another_type_or_zone_would_cure_is_a_shortage() {
        let elsewhere =
            "Your requested instance type (p3.8xlarge) is not supported in your requested Availability Zone";
        for (code, message, cause) in [
            ("InsufficientInstanceCapacity", "", Cause::NoCapacity),
            ("InsufficientInstanceCapacity", "instances in this spread placement group", Cause::FullSpreadGroup),
            ("InsufficientVolumeCapacity", "", Cause::NoCapacity),
            ("VolumeTypeNotAvailableInZone", "", Cause::NoCapacity),
            ("InvalidFleetConfiguration", elsewhere, Cause::NoCapacity),
            ("InvalidFleetConfiguration", "The template is wrong", Cause::Other),
            ("VolumeLimitExceeded", "", Cause::Other),
            ("VcpuLimitExceeded", "", Cause::NoQuota),
            ("RequestLimitExceeded", "", Cause::Throttled),
        ] {
            assert_eq!(FleetError::of_request(AwsError::of("CreateFleet", code, message)).cause(), cause, "{code}");
        }
    }

    #[test]
    fn overrides_that_a_stopped_fleet_did_not_try_are_no_shortage() {
        let kept = |first: &str| {
            let error = |code| CreateFleetError::builder().error_code(code).build();
            read(["UnfulfillableCapacity", first, "InsufficientInstanceCapacity"].map(error).into()).len()
        };
        let stops = ["RequestLimitExceeded", "InternalError", "UnauthorizedOperation", "MaxSpotInstanceCountExceeded"];
        assert_eq!((stops.map(kept), kept("Unsupported")), ([2; 4], 3));
    }
}
