//! A class's capacity reservations, and their free slots.

use std::collections::BTreeMap;
use std::time::Duration;

use aws_sdk_ec2::operation::describe_capacity_reservations::builders::DescribeCapacityReservationsFluentBuilder;
use aws_sdk_ec2::types::{self, CapacityReservationState, CapacityReservationType};
use jiff::{SignedDuration, Timestamp};
use joiner_aws_model::keys::{CAPACITY_BLOCK, RESERVATION_INTERRUPTIBLE, RESERVATION_TYPE};
use joiner_crds::EC2NodeClass;
use joiner_crds::ec2::{CapacityReservation, ReservationState, ReservationType};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use moka::sync::Cache;
use serde::Serialize;

use crate::api::selectors::filters;
use crate::api::{self, AwsError, Clients, filter};

/// EC2 takes a block's instances back in its last 30 minutes, and they need time to drain.
const BLOCK_NOTICE: SignedDuration = SignedDuration::from_mins(40);
/// Longer than a class's reconcile period, so that only a process that does not reconcile classes has to ask EC2
/// itself.
const COUNT_TTL: Duration = Duration::from_secs(90);

/// In the order in which they are preferred at one price.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
pub(crate) enum ReservationKind {
    Default,
    Block,
    Interruptible,
}

impl ReservationKind {
    /// From the labels of an offering or a claim.
    pub(crate) fn of<'a>(label: impl Fn(&str) -> &'a str) -> Self {
        match (label(RESERVATION_TYPE), label(RESERVATION_INTERRUPTIBLE)) {
            (_, "true") => Self::Interruptible,
            (CAPACITY_BLOCK, _) => Self::Block,
            _ => Self::Default,
        }
    }
}

pub(crate) struct Reservations {
    /// By reservation: EC2's last count of its free slots, less our launches since.
    free: Cache<String, u32>,
    /// The types and zones of the open reservations that some pool launches into. Other launches must stay out of them.
    planned_on: Cache<(String, String), ()>,
}

impl Default for Reservations {
    fn default() -> Self {
        Self {
            free: Cache::builder().time_to_live(COUNT_TTL).build(),
            planned_on: Cache::builder().time_to_live(COUNT_TTL).build(),
        }
    }
}

impl Reservations {
    pub(crate) async fn free(&self, aws: &Clients, id: &str) -> Result<u32, AwsError> {
        if let Some(free) = self.free.get(id) {
            return Ok(free);
        }
        let free = by_id(aws, id).await?.first().map_or(0, free_slots);
        self.free.insert(id.into(), free);
        Ok(free)
    }

    pub(crate) fn planned_on(&self) -> Vec<(String, String)> {
        self.planned_on.iter().map(|(location, ())| (*location).clone()).collect()
    }

    pub(crate) fn take(&self, id: &str) {
        if let Some(free) = self.free.get(id) {
            self.free.insert(id.into(), free.saturating_sub(1));
        }
    }

    pub(crate) fn exhaust(&self, id: &str) {
        self.free.insert(id.into(), 0);
    }
}

fn free_slots(reservation: &types::CapacityReservation) -> u32 {
    let count = reservation.available_instance_count.filter(|_| is_active(reservation));
    count.and_then(|count| count.try_into().ok()).unwrap_or(0)
}

fn is_active(reservation: &types::CapacityReservation) -> bool {
    reservation.state == Some(CapacityReservationState::Active)
}

/// Finds the class's reservations, and records their free slots in `known`. `is_planned_on` says whether one of the
/// class's pools launches into them.
pub(crate) async fn resolve(
    aws: &Clients,
    known: &Reservations,
    class: &EC2NodeClass,
    is_planned_on: bool,
) -> Result<Vec<CapacityReservation>, AwsError> {
    let mut found = BTreeMap::new();
    for term in class.spec.capacity_reservation_selector_terms.iter().flatten() {
        let fields = [("owner-id", &term.owner_id), ("instance-match-criteria", &term.instance_match_criteria)];
        let mut filters = filters(("", &None), &fields, &term.tags);
        let matches = match &term.id {
            Some(id) => by_id(aws, id).await?,
            None if filters.is_empty() => continue,
            None => {
                filters.push(filter("state", ["active"]));
                describe(aws.ec2.describe_capacity_reservations().set_filters(Some(filters)).max_results(1000)).await?
            }
        };
        for reservation in matches {
            let free = free_slots(&reservation);
            let Some(status) = status(reservation, Timestamp::now()) else { continue };
            known.free.insert(status.id.clone(), free);
            if is_planned_on && status.instance_match_criteria == "open" {
                let location = (status.instance_type.clone(), status.availability_zone.clone());
                known.planned_on.insert(location, ());
            }
            found.insert(status.id.clone(), status);
        }
    }
    Ok(found.into_values().collect())
}

/// Whether the reservation is active and has not ended.
pub(crate) async fn is_live(aws: &Clients, id: &str) -> Result<bool, AwsError> {
    Ok(by_id(aws, id).await?.into_iter().any(|found| status(found, Timestamp::now()).is_some()))
}

/// There is no filter for the ID, and EC2 forgets a reservation some time after its end.
async fn by_id(aws: &Clients, id: &str) -> Result<Vec<types::CapacityReservation>, AwsError> {
    let found = describe(aws.ec2.describe_capacity_reservations().capacity_reservation_ids(id)).await;
    let mut found = AwsError::unless("InvalidCapacityReservationId.NotFound", found)?.unwrap_or_default();
    found.retain(|it| it.capacity_reservation_id() == Some(id));
    Ok(found)
}

async fn describe(
    request: DescribeCapacityReservationsFluentBuilder,
) -> Result<Vec<types::CapacityReservation>, AwsError> {
    let send = |token| request.clone().set_next_token(token).send();
    api::pages("DescribeCapacityReservations", send, |page| (page.capacity_reservations, page.next_token)).await
}

/// `None` unless it is active.
fn status(found: types::CapacityReservation, now: Timestamp) -> Option<CapacityReservation> {
    let end = found.end_date.as_ref().map(api::timestamp);
    if !is_active(&found) || end.is_some_and(|end| end <= now) {
        return None;
    }
    let is_block = found.reservation_type == Some(CapacityReservationType::CapacityBlock);
    let is_expiring = is_block && end.is_some_and(|end| end.duration_since(now) <= BLOCK_NOTICE);
    Some(CapacityReservation {
        id: found.capacity_reservation_id?,
        availability_zone: found.availability_zone?,
        instance_type: found.instance_type?,
        owner_id: found.owner_id?,
        instance_match_criteria: found.instance_match_criteria?.as_str().into(),
        reservation_type: if is_block { ReservationType::CapacityBlock } else { ReservationType::Default },
        interruptible: found.interruptible.unwrap_or(false),
        end_time: end.map(Time),
        state: if is_expiring { ReservationState::Expiring } else { ReservationState::Active },
    })
}

#[cfg(test)]
mod tests {
    use aws_sdk_ec2::primitives::DateTime;

    use super::*;

    #[test]
    fn only_a_block_expires_early_and_only_active_reservations_count() {
        let state = |kind: &str, state: &str, minutes_left: i64| {
            let found = types::CapacityReservation::builder().capacity_reservation_id("cr-1").availability_zone("a");
            let found = found.instance_type("p5.48xlarge").owner_id("1").instance_match_criteria("targeted".into());
            let found = found.reservation_type(kind.into()).state(state.into());
            status(found.end_date(DateTime::from_secs(60 * minutes_left)).build(), Timestamp::UNIX_EPOCH)
                .map(|it| it.state)
        };
        assert_eq!(state("capacity-block", "active", 41), Some(ReservationState::Active));
        assert_eq!(state("capacity-block", "active", 40), Some(ReservationState::Expiring));
        assert_eq!(state("default", "active", 1), Some(ReservationState::Active));
        assert_eq!([state("default", "active", 0), state("default", "cancelled", 60)], [None, None]);
    }
}
