//! A class's status and conditions.

use std::time::{Duration, Instant};

use jiff::Timestamp;
use joiner_cloud::{CloudError, EventReason};
use joiner_crds::condition::{
    AMIS_READY, CAPACITY_RESERVATIONS_READY, INSTANCE_PROFILE_READY, PLACEMENT_GROUP_READY, READY,
    SECURITY_GROUPS_READY, SUBNETS_READY, VALIDATION_SUCCEEDED,
};
use joiner_crds::{ConditionStatus, Conditioned, EC2NodeClass, EC2NodeClassStatus};
use kube::api::{Patch, PatchParams};
use kube::{Resource, ResourceExt};
use serde_json::json;

use super::images::{self, Parameters};
use super::profiles::{self, Profiles};
use super::{network, validation};
use crate::api::AwsError;
use crate::context::Context;
use crate::metrics::{TRANSITION_TIME, TRANSITIONS};
use crate::{kube_error, placement_groups, reservations};

const DEPENDENCIES: &str = "DependenciesNotReady";
const VALIDATION_TTL: Duration = Duration::from_mins(30);

/// Why a condition is not True.
#[derive(Clone, Debug)]
pub(super) enum LookupError {
    /// AWS has answered, and the class cannot work.
    Invalid(CloudError),
    /// The call failed, so nothing is known.
    Inconclusive(CloudError),
}

impl LookupError {
    pub(super) fn invalid(reason: &'static str, message: impl ToString) -> Self {
        Self::Invalid(CloudError::new(reason, message))
    }

    pub(super) fn if_empty<T>(found: Vec<T>, reason: &'static str, message: &str) -> Result<Vec<T>, Self> {
        if found.is_empty() { Err(Self::invalid(reason, message)) } else { Ok(found) }
    }
}

impl From<CloudError> for LookupError {
    fn from(error: CloudError) -> Self {
        Self::Inconclusive(error)
    }
}

impl From<AwsError> for LookupError {
    fn from(error: AwsError) -> Self {
        Self::Inconclusive(error.into())
    }
}

/// When the slower lookups last succeeded, for the class's current generation.
#[derive(Clone, Copy, Default)]
pub(super) struct Lookups {
    subnets: Option<Instant>,
    images: Option<Instant>,
    validation: Option<Instant>,
}

/// Returns `kept` without a lookup while the last success is more recent than `period`.
async fn when_due<T>(
    last: &mut Option<Instant>,
    period: Duration,
    kept: T,
    lookup: impl Future<Output = Result<T, LookupError>>,
) -> Result<T, LookupError> {
    if last.is_some_and(|last| last.elapsed() < period) {
        return Ok(kept);
    }
    let found = lookup.await;
    *last = found.is_ok().then(Instant::now);
    found
}

/// Returns whether all is well.
pub(super) async fn update(
    context: &Context,
    parameters: &Parameters,
    profiles: &Profiles,
    old: &EC2NodeClass,
    lookups: &mut Lookups,
) -> Result<bool, CloudError> {
    // A lookup counts only once its result is written.
    let mut done = std::mem::take(lookups);
    let (settings, kept) = (&context.settings, old.status.clone().unwrap_or_default());
    let find_reservations = async {
        if !context.options.uses_reserved_capacity() {
            return Ok(Vec::new());
        }
        reservations::resolve(&context.aws, &context.reservations, old, context.launches_reserved(old).await).await
    };
    let (subnets, groups, amis, reservations, profile, placement) = tokio::join!(
        when_due(&mut done.subnets, settings.subnet_refresh_interval, kept.subnets, network::subnets(context, old)),
        network::security_groups(context, old),
        when_due(&mut done.images, settings.ami_refresh_interval, kept.amis, images::resolve(context, parameters, old)),
        find_reservations,
        profiles::resolve(context, profiles, old),
        context.placement_groups.of(&context.aws, old),
    );
    let placement = placement.map(drop).map_err(|error| match error.reason {
        placement_groups::NOT_FOUND => LookupError::Invalid(error),
        _ => LookupError::Inconclusive(error),
    });
    let mut update = StatusUpdate { class: old.clone(), errors: Vec::new() };
    update.settle(SUBNETS_READY, subnets, |status, found| status.subnets = found);
    update.settle(SECURITY_GROUPS_READY, groups, |status, found| status.security_groups = found);
    update.settle(AMIS_READY, amis, |status, found| status.amis = found);
    let (reservations, profile) = (reservations.map_err(Into::into), profile.map_err(Into::into));
    update.settle(CAPACITY_RESERVATIONS_READY, reservations, |status, found| status.capacity_reservations = found);
    update.settle(INSTANCE_PROFILE_READY, profile, |status, found| status.instance_profile = found);
    update.settle(PLACEMENT_GROUP_READY, placement, |_, ()| {});

    let class = &update.class;
    let unready: Vec<_> = EC2NodeClass::READY_INPUTS
        .iter()
        .filter(|it| **it != VALIDATION_SUCCEEDED && !class.is_true(it))
        .copied()
        .collect();
    let validation = if unready.is_empty() {
        when_due(&mut done.validation, VALIDATION_TTL, (), validation::validate(context, class)).await
    } else {
        done.validation = None;
        Err(LookupError::invalid(DEPENDENCIES, format!("waits for {}", unready.join(", "))))
    };
    update.settle(VALIDATION_SUCCEEDED, validation, |_, ()| {});

    for error in update.errors.iter().filter(|error| error.reason != DEPENDENCIES) {
        super::warn(context, &old.object_ref(&()), error).await;
    }
    write(context, old, &update.class).await?;
    *lookups = done;
    Ok(update.errors.is_empty())
}

struct StatusUpdate {
    class: EC2NodeClass,
    errors: Vec<CloudError>,
}

impl StatusUpdate {
    /// If the call failed, an earlier result for this generation is kept: a throttled call must not stop launches.
    fn settle<T: Default>(
        &mut self,
        condition: &str,
        found: Result<T, LookupError>,
        set: fn(&mut EC2NodeClassStatus, T),
    ) {
        let (class, now) = (&mut self.class, Timestamp::now());
        let is_current =
            class.condition(condition).is_some_and(|it| it.observed_generation == class.metadata.generation);
        match found {
            Ok(found) => {
                set(class.status.get_or_insert_default(), found);
                class.set_true(condition, now);
            }
            Err(LookupError::Invalid(error)) => {
                set(class.status.get_or_insert_default(), T::default());
                class.set_condition(condition, ConditionStatus::False, error.reason, &error.message, now);
                self.errors.push(error);
            }
            Err(LookupError::Inconclusive(error)) => {
                if !(is_current && class.is_true(condition)) {
                    class.set_condition(condition, ConditionStatus::Unknown, error.reason, &error.message, now);
                }
                self.errors.push(error);
            }
        }
    }
}

async fn write(context: &Context, old: &EC2NodeClass, new: &EC2NodeClass) -> Result<(), CloudError> {
    if old.status == new.status {
        return Ok(());
    }
    // A merge patch removes only what it names as null.
    let mut status = json!(new.status);
    for field in json!(old.status).as_object().into_iter().flat_map(|fields| fields.keys()) {
        status[field] = status[field].take();
    }
    let patch = Patch::Merge(json!({"metadata": {"resourceVersion": old.resource_version()}, "status": status}));
    context.class_api().patch_status(&old.name_any(), &PatchParams::default(), &patch).await.map_err(kube_error)?;
    for &type_ in EC2NodeClass::READY_INPUTS.iter().chain(&[READY]).filter(|_| context.options.observes_cluster_state())
    {
        let change = old.condition(type_).zip(new.condition(type_));
        let Some((before, now)) = change.filter(|(before, now)| before.status != now.status) else { continue };
        let (from, to) = (before.status.as_str(), now.status.as_str());
        TRANSITIONS.inc(&[("type", type_), ("status", to), ("reason", &now.reason)]);
        let lasted = now.last_transition_time.0.duration_since(before.last_transition_time.0);
        TRANSITION_TIME.observe(&[("type", type_), ("status", from)], lasted.as_secs_f64());
        let message = format!("{type_} went from {from} to {to}: {}", now.reason);
        context.host.publish(&new.object_ref(&()), EventReason::normal(type_).muted_minutes(0), message).await;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_failed_lookup_changes_nothing_until_the_spec_does_but_an_empty_one_does() {
        let mut update = StatusUpdate { class: EC2NodeClass::default(), errors: Vec::new() };
        let mut settle = |generation, found: Result<Option<String>, LookupError>| {
            update.class.metadata.generation = Some(generation);
            update.settle(INSTANCE_PROFILE_READY, found, |status, found| status.instance_profile = found);
            let status = update.class.condition(INSTANCE_PROFILE_READY).unwrap().status.as_str();
            (status, update.class.status.as_ref().unwrap().instance_profile.is_some())
        };
        let throttled = || Err(CloudError::new("RequestLimitExceeded", "").into());
        assert_eq!(settle(1, throttled()), ("Unknown", false));
        assert_eq!(settle(1, Ok(Some("a".into()))), ("True", true));
        assert_eq!(settle(1, throttled()), ("True", true));
        assert_eq!(settle(2, throttled()), ("Unknown", true));
        assert_eq!(settle(2, Err(LookupError::invalid("NotFound", ""))), ("False", false));
    }
}
