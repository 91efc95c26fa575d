//! Launching a claim's instance, at most once.
//!
//! A fleet's client token is the claim's UID and a number. EC2 answers a repeated token as it did the first time, or
//! with `IdempotentParameterMismatch` if the request differs. It repeats failures too, so the number grows, but only
//! once a reply has shown that the token launched nothing. Any process that counts from 0 thus meets the token that did
//! launch before it meets a fresh one.
//!
//! A request that got no clear answer is sent again unchanged. A new leader cannot do that, and may get a mismatch. It
//! then looks for the instance by its tag until it shows, or until the claim times out.

mod attempts;
mod blueprint;
mod choice;
mod order;
mod refusals;
mod subnets;
mod template_data;
mod templates;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use attempts::Attempt;
pub(crate) use attempts::Attempts;
use aws_sdk_ec2::types::CreateFleetInstance;
pub(crate) use blueprint::Blueprint;
use jiff::Timestamp;
use joiner_aws_model::keys::{EFA, PLACEMENT_GROUP_PARTITION, RESERVATION_ID, TENANCY};
use joiner_cloud::{CloudError, Instance, Launch, LaunchError, Offer};
use joiner_controller::EventReason;
use joiner_crds::condition::READY;
use joiner_crds::{Conditioned, EC2NodeClass, NodeClaim};
use joiner_model::{Labels, keys};
use kube::{Resource, ResourceExt};
pub(crate) use order::Order;
use refusals::{Cause, Place, Refusal};
pub(crate) use subnets::Subnets;
pub(crate) use templates::Templates;

use crate::context::Context;
use crate::instances::{Described, provider_id};
use crate::{api, class, digest};

/// For shortages that come with another error, and so do not end the claim.
const SHORTAGE_PAUSE: Duration = Duration::from_mins(1);
const FELL_BACK: EventReason = EventReason::warning("LaunchFellBack");

/// The instance of a claim that has not recorded one.
pub(crate) async fn find(context: &Context, claim: &NodeClaim) -> Result<Option<Instance>, CloudError> {
    match (context.attempts.of(claim), &claim.metadata.name) {
        (Some(Attempt::Launched(instance)), _) => Ok(Some((*instance).clone())),
        (_, Some(name)) => Ok(context.instances.of_claim(name).await?.as_ref().map(Described::listed)),
        (_, None) => Ok(None),
    }
}

pub(crate) async fn launch(context: &Context, launch: Launch<'_>) -> Result<Instance, LaunchError> {
    let (attempts, claim) = (&context.attempts, launch.claim);
    let (mut number, mut pending) = match attempts.of(claim) {
        Some(Attempt::Launched(instance)) => return Ok((*instance).clone()),
        Some(Attempt::Open(number, pending)) => (number, pending),
        None => (0, None),
    };
    let _turn = attempts.turn().await;
    let class = class::parse(launch.class)?;
    let job = Job { context, launch, blueprint: Blueprint::new(context, &class, claim).await? };
    if attempts.has_inherited(claim)
        && let Some(instance) = job.recover().await?
    {
        return Ok(instance);
    }
    let mut may_retry = true;
    loop {
        let order = match pending.take() {
            Some(order) => order,
            None => Arc::new(job.order(&class).await?),
        };
        attempts.record(claim, Attempt::Open(number, Some(order.clone())));
        let request = order.request.clone().client_token(format!("{}-{number}", claim.uid().unwrap_or_default()));
        let (launched, refusals) = match api::call("CreateFleet", request.send()).await {
            Err(error) if error.is_inconclusive() => return Err(CloudError::from(error).into()),
            Err(error) if error.is("IdempotentParameterMismatch") => {
                return job.recover().await?.ok_or_else(|| unknown("an earlier request may have launched an instance"));
            }
            Err(error) => (None, vec![Refusal::of_request(error)]),
            Ok(reply) => {
                let launched = reply.instances.into_iter().flatten().find(|it| !it.instance_ids().is_empty());
                let refusals: Vec<_> = reply.errors.into_iter().flatten().map(Refusal::read).collect();
                if launched.is_none() && refusals.is_empty() {
                    return job
                        .recover()
                        .await?
                        .ok_or_else(|| unknown("CreateFleet named neither an instance nor an error"));
                }
                number += u32::from(launched.is_none());
                (launched, refusals)
            }
        };
        let shortages = refusals::heed(context, &launch, &order, &refusals).await;
        let message = refusals::summary(&refusals);
        if let Some(launched) = launched {
            if !refusals.is_empty() {
                context.host.publish(&claim.object_ref(&()), FELL_BACK, &message).await;
            }
            return Ok(Instance { shortages, ..job.accept(&order, launched).await? });
        }
        attempts.record(claim, Attempt::Open(number, None));
        match refusals.iter().find(|it| matches!(it.cause(), Cause::NoTemplate | Cause::Other)) {
            None => return Err(LaunchError::InsufficientCapacity { shortages, message }),
            Some(refusal) if refusal.cause() == Cause::NoTemplate && std::mem::take(&mut may_retry) => {}
            Some(refusal) => {
                context.host.avoid(shortages, SHORTAGE_PAUSE).await;
                return Err(CloudError::new(refusal.error.reason(), message).into());
            }
        }
    }
}

fn unknown(why: &str) -> LaunchError {
    CloudError::new("LaunchOutcomeUnknown", format!("{why}; waits for EC2 to show it, and launches no other")).into()
}

struct Job<'a> {
    context: &'a Context,
    launch: Launch<'a>,
    blueprint: Blueprint<'a>,
}

impl Job<'_> {
    async fn order(&self, class: &EC2NodeClass) -> Result<Order, LaunchError> {
        let (context, claim) = (self.context, self.launch.claim);
        let is_current = class.condition(READY).is_some_and(|it| it.observed_generation == class.metadata.generation);
        let Some(status) = class.status.as_ref().filter(|_| is_current) else {
            let message =
                format!("EC2NodeClass {} has changed, and its status has not caught up yet", class.name_any());
            return Err(CloudError::new("NodeClassReadinessUnknown", message).into());
        };
        let subnets = context.subnets.best(&status.subnets);
        let subnet = |offer: &Offer| {
            let zone = choice::label(offer, keys::ZONE);
            subnets.get(zone).copied().filter(|_| !context.shifts.covers(zone))
        };
        let (open, closed): (Vec<_>, Vec<_>) = self.launch.offers().into_iter().partition(|it| subnet(it).is_some());
        let is_strict = context.options.has_strict_min_values() && !order::has_relaxed_min_values(claim);
        let least = |count: i64| if is_strict { count.try_into().unwrap_or(0) } else { 0 };
        let min_values: Vec<_> = claim
            .spec
            .requirements
            .iter()
            .filter_map(|it| Some((keys::modern(&it.key), least(it.min_values?.into()))))
            .collect();
        let offers =
            choice::choose(open, &min_values, digest(&claim.uid())).and_then(|offers| match offers.is_empty() {
                true => Err("no available offering meets the claim's requirements and requests".into()),
                false => Ok(offers),
            });
        let shortages = closed.iter().map(Offer::shortage).collect();
        let offers = offers.map_err(|message| LaunchError::InsufficientCapacity { shortages, message })?;
        let offers: Vec<_> = offers.into_iter().filter_map(|offer| Some((offer, subnet(&offer)?))).collect();
        Ok(Order::new(context, &self.blueprint, &offers).await?)
    }

    async fn accept(&self, order: &Order, launched: CreateFleetInstance) -> Result<Instance, LaunchError> {
        let id = launched.instance_ids().first().cloned().unwrap_or_default();
        self.context.instances.note_launch(&id);
        let place = Place::of_instance(launched);
        let matches: Vec<_> = order.candidates.iter().filter(|it| place.is_of(it)).collect();
        let [candidate] = matches[..] else {
            return self.recover().await?.ok_or_else(|| unknown(&format!("CreateFleet did not say what {id} is")));
        };
        let bare = Instance {
            provider_id: provider_id(candidate.zone(), &id),
            claim: Some(self.launch.claim.name_any()),
            launched: Timestamp::now(),
            image_id: Some(candidate.image.clone()),
            ..Instance::default()
        };
        let instance =
            self.complete(bare, &candidate.instance_type, &candidate.offering.labels, order.annotations.clone());
        self.context.subnets.debit(&candidate.subnet, instance.capacity.get(keys::PODS));
        if let Some(reservation) = &candidate.offering.reservation {
            self.context.reservations.take(&reservation.id);
        }
        Ok(instance)
    }

    /// The instance that an earlier request launched, if EC2 shows one.
    async fn recover(&self) -> Result<Option<Instance>, CloudError> {
        let Some(found) = self.context.instances.of_claim(&self.launch.claim.name_any()).await? else {
            return Ok(None);
        };
        let partition = found.partition.map(|number| number.to_string());
        let known = [
            (keys::INSTANCE_TYPE, Some(&*found.instance_type)),
            (keys::ZONE, Some(&found.zone)),
            (keys::CAPACITY_TYPE, Some(found.capacity_type)),
            (RESERVATION_ID, found.reservation.as_deref()),
            (PLACEMENT_GROUP_PARTITION, partition.as_deref()),
            (TENANCY, found.tenancy.as_deref()),
        ];
        let known = joiner_model::labels(known.into_iter().filter_map(|(key, value)| Some((key, value?))));
        let offering = self.launch.catalog.offering_of(&known).map_or(&known, |(_, offering)| &offering.labels);
        self.context.instances.note_launch(&found.id);
        let mut annotations = self.blueprint.annotations();
        // The class may have had another since, and clean-up must spare the one in use.
        annotations.extend(found.profile.clone().map(|name| (class::PROFILE_ANNOTATION.into(), name)));
        Ok(Some(self.complete(found.listed(), &found.instance_type, offering, annotations)))
    }

    /// Adds what the catalogue knows, and remembers the result in case the claim cannot be written.
    fn complete(
        &self,
        bare: Instance,
        name: &str,
        offering: &Labels,
        annotations: BTreeMap<String, String>,
    ) -> Instance {
        let listed = self.launch.catalog.instance_type(name).cloned().unwrap_or_default();
        let labels =
            listed.labels.iter().chain(offering).map(|(key, value)| (key.to_string(), value.to_string())).collect();
        let mut instance =
            Instance { labels, annotations, capacity: listed.capacity, allocatable: listed.allocatable, ..bare };
        if !self.blueprint.attaches_efa() {
            instance.capacity.set(EFA, 0);
            instance.allocatable.set(EFA, 0);
        }
        self.context.attempts.record(self.launch.claim, Attempt::Launched(Arc::new(instance.clone())));
        instance
    }
}
