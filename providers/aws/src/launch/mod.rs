//! Launching a claim's instance, at most once.
//!
//! A fleet's client token is the claim's UID and a number. EC2 answers a repeated token as it did the first time, or
//! with `IdempotentParameterMismatch` if the request differs. It repeats failures too, so the number grows, but only
//! once it is certain that the token launched nothing. The claim records the new number before it is used, so a new
//! leader starts at the only token that may have launched.
//!
//! A request that got no clear answer is sent again unchanged. A new leader cannot do that, and may get a mismatch. It
//! then looks for the instance by its tag until it shows, or until the claim times out.

mod attempts;
mod choice;
mod config;
mod fleet;
mod fleet_errors;
mod quotas;
mod template_data;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use attempts::Attempt;
pub(crate) use attempts::Attempts;
use aws_sdk_ec2::types::CreateFleetInstance;
pub(crate) use config::LaunchConfig;
pub(crate) use fleet::FleetRequest;
use fleet_errors::{FleetError, OverrideRef};
use jiff::Timestamp;
use joiner_aws_model::keys::{EFA, INSTANCE_PROFILE, PLACEMENT_GROUP_PARTITION, RESERVATION_ID, TENANCY};
use joiner_cloud::{CloudError, EventReason, Instance, Launch, LaunchError, Offer};
use joiner_crds::condition::READY;
use joiner_crds::{Conditioned, EC2NodeClass, NodeClaim};
use joiner_model::{Labels, keys};
use kube::{Resource, ResourceExt};

use crate::api::rate;
use crate::context::{Context, parse_class};
use crate::instances::{Ec2Instance, provider_id};
use crate::{api, digest};

/// How long to avoid the offerings that ran out, when the launch also failed for another reason and will be retried.
const SHORTAGE_BACK_OFF: Duration = Duration::from_mins(1);
/// The annotation that counts a claim's refused fleets, and so numbers its next token.
const REFUSALS: &str = "joiner.sh/refused-launches";
const FELL_BACK: EventReason = EventReason::warning("LaunchFellBack");

/// The instance of a claim that has not recorded one.
pub(crate) async fn find(
    context: &Context,
    attempts: &Attempts,
    claim: &NodeClaim,
) -> Result<Option<Instance>, CloudError> {
    match (attempts.of(claim), &claim.metadata.name) {
        (Some(Attempt::Launched(instance)), _) => Ok(Some((*instance).clone())),
        (_, Some(name)) => Ok(context.instances.of_claim(name).await?.as_ref().map(Ec2Instance::listed)),
        (_, None) => Ok(None),
    }
}

pub(crate) async fn launch(
    context: &Context,
    attempts: &Attempts,
    launch: Launch<'_>,
) -> Result<Instance, LaunchError> {
    let claim = launch.claim;
    let recorded = claim.annotations().get(REFUSALS).and_then(|text| text.parse().ok()).unwrap_or(0);
    let (number, pending, is_in_doubt) = match attempts.of(claim) {
        Some(Attempt::Launched(instance)) => return Ok((*instance).clone()),
        Some(Attempt::InDoubt(number, pending)) => (number, pending, true),
        Some(Attempt::Refused(number, error)) if recorded < number => return Err(refused(number, error)),
        Some(Attempt::Refused(number, _)) => (number, None, false),
        None => (recorded, None, attempts.has_inherited(claim)),
    };
    let _permit = attempts.permit().await;
    let class = parse_class(launch.class)?;
    let launcher = Launcher { context, attempts, launch, config: LaunchConfig::new(context, &class, claim).await? };
    if attempts.has_inherited(claim)
        && let Some(instance) = launcher.recover().await?
    {
        return Ok(instance);
    }
    rate::wait(rate::LAUNCHED_INSTANCE).await;
    let fleet = match pending {
        Some(fleet) => fleet,
        None => Arc::new(launcher.build_fleet(&class).await?),
    };
    attempts.record(claim, Attempt::InDoubt(number, Some(fleet.clone())));
    let request = fleet.request.clone().client_token(format!("{}-{number}", claim.uid().unwrap_or_default()));
    let (launched, failures, is_certain) = match api::call("CreateFleet", request.send()).await {
        Err(error) if error.is_inconclusive() => return Err(CloudError::from(error).into()),
        Err(error) if error.is("IdempotentParameterMismatch") => {
            return launcher
                .recover()
                .await?
                .ok_or_else(|| unknown("an earlier request may have launched an instance"));
        }
        // EC2 may refuse a request before it looks at the token, so this says nothing of an earlier one.
        Err(error) => (None, vec![FleetError::of_request(error)], !is_in_doubt),
        Ok(reply) => {
            let launched = reply.instances.into_iter().flatten().find(|it| !it.instance_ids().is_empty());
            (launched, fleet_errors::read(reply.errors.unwrap_or_default()), true)
        }
    };
    if launched.is_none() && failures.is_empty() {
        return launcher.recover().await?.ok_or_else(|| unknown("CreateFleet named neither an instance nor an error"));
    }
    let shortages = fleet_errors::record_shortages(context, &launch, &fleet, &failures, launched.is_some()).await;
    let message = fleet_errors::summary(&failures);
    if let Some(launched) = launched {
        if !failures.is_empty() {
            context.host.publish(&claim.object_ref(&()), FELL_BACK, &message).await;
        }
        return Ok(Instance { shortages, ..launcher.accept(&fleet, launched).await? });
    }
    let fault = failures.iter().find(|it| !it.cause().is_shortage());
    let error = CloudError::new(fault.map_or("LaunchFailed", |it| it.error.reason()), &message);
    let next = number.saturating_add(1);
    attempts
        .record(claim, if is_certain { Attempt::Refused(next, error.clone()) } else { Attempt::InDoubt(number, None) });
    if fault.is_none() {
        return Err(LaunchError::InsufficientCapacity { shortages, message });
    }
    context.host.avoid(shortages, SHORTAGE_BACK_OFF).await;
    Err(if is_certain { refused(next, error) } else { error.into() })
}

fn refused(count: u32, error: CloudError) -> LaunchError {
    LaunchError::Refused { error, annotation: (REFUSALS.into(), count.to_string()) }
}

fn unknown(why: &str) -> LaunchError {
    CloudError::new("LaunchOutcomeUnknown", format!("{why}; waits for EC2 to show it, and launches no other")).into()
}

struct Launcher<'a> {
    context: &'a Context,
    attempts: &'a Attempts,
    launch: Launch<'a>,
    config: LaunchConfig<'a>,
}

impl Launcher<'_> {
    async fn build_fleet(&self, class: &EC2NodeClass) -> Result<FleetRequest, LaunchError> {
        let (context, claim) = (self.context, self.launch.claim);
        let is_current = class.condition(READY).is_some_and(|it| it.observed_generation == class.metadata.generation);
        let Some(status) = class.status.as_ref().filter(|_| is_current) else {
            let message =
                format!("EC2NodeClass {} has changed, and its status has not caught up yet", class.name_any());
            return Err(CloudError::new("NodeClassReadinessUnknown", message).into());
        };
        let zones = context.subnets.open_zones(&status.subnets);
        let is_open = |offer: &Offer| {
            let zone = choice::label(offer, keys::ZONE);
            zones.contains(zone) && !context.zonal_shifts.covers(zone)
        };
        let (open, closed): (Vec<_>, Vec<_>) = self.launch.offers().into_iter().partition(is_open);
        let is_strict = context.options.has_strict_min_values() && !fleet::has_relaxed_min_values(claim);
        let least = |count: i64| if is_strict { count.try_into().unwrap_or(0) } else { 0 };
        let min_values: Vec<_> = claim
            .spec
            .requirements
            .iter()
            .filter_map(|it| Some((keys::modern(&it.key), least(it.min_values?.into()))))
            .collect();
        let offers = choice::choose(self.launch.catalog, open, &min_values, digest(&claim.uid()));
        let shortages = closed.iter().map(Offer::shortage).collect();
        let offers = offers.map_err(|message| LaunchError::InsufficientCapacity { shortages, message })?;
        let mut debits = BTreeMap::new();
        for offer in &offers {
            let (zone, pods) = (choice::label(offer, keys::ZONE), offer.instance_type.capacity.get(keys::PODS));
            debits.entry(zone).or_insert_with(|| context.subnets.pick(&status.subnets, zone, pods));
        }
        let subnet = |offer: &Offer| Some(&*debits.get(choice::label(offer, keys::ZONE))?.as_ref()?.subnet);
        let offers: Vec<_> = offers.into_iter().filter_map(|offer| Some((offer, subnet(&offer)?))).collect();
        let fleet = FleetRequest::new(context, &self.config, &offers).await?;
        Ok(FleetRequest { debits: debits.into_values().flatten().collect(), ..fleet })
    }

    async fn accept(&self, fleet: &FleetRequest, launched: CreateFleetInstance) -> Result<Instance, LaunchError> {
        let id = launched.instance_ids().first().cloned().unwrap_or_default();
        self.context.instances.note_launch(&id);
        let target = OverrideRef::of_instance(launched);
        let matches: Vec<_> = fleet.overrides.iter().filter(|it| target.matches(it)).collect();
        let [option] = matches[..] else {
            return self.recover().await?.ok_or_else(|| unknown(&format!("CreateFleet did not say what {id} is")));
        };
        let bare = Instance {
            provider_id: provider_id(option.zone(), &id),
            claim: Some(self.launch.claim.name_any()),
            launched: Timestamp::now(),
            image_id: Some(option.image.clone()),
            ..Instance::default()
        };
        let instance = self.complete(bare, &option.instance_type, &option.offering.labels, fleet.annotations.clone());
        self.context.subnets.debit(&option.subnet, instance.capacity.get(keys::PODS));
        if let Some(reservation) = &option.offering.reservation {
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
        let mut annotations = self.config.annotations();
        // The class may have had another since, and clean-up must spare the one in use.
        annotations.extend(found.profile.clone().map(|name| (INSTANCE_PROFILE.into(), name)));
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
        if !self.config.attaches_efa() {
            instance.capacity.set(EFA, 0);
            instance.allocatable.set(EFA, 0);
        }
        self.attempts.record(self.launch.claim, Attempt::Launched(Arc::new(instance.clone())));
        instance
    }
}
