//! Checks with dry runs that a class can launch, before any pod waits for it.

use std::collections::HashSet;

use aws_sdk_ec2::types::{LaunchTemplateSpecification, ResourceType};
use joiner_aws_model::NodeClass;
use joiner_aws_model::keys::{DEDICATED, TENANCY};
use joiner_cloud::{CloudError, Offer};
use joiner_crds::condition::VALIDATION_SUCCEEDED;
use joiner_crds::{Conditioned, EC2NodeClass, NodeClaim};
use joiner_model::{Catalog, Requirements, keys};
use kube::ResourceExt;

use super::LookupError;
use crate::api::{self, AwsError};
use crate::context::{Context, requirements_of};
use crate::launch::{FleetRequest, LaunchConfig};
use crate::{market, tags};

/// The launches to try in each subnet. EC2 takes two RunInstances a second, dry runs included.
const MAX_SAMPLES: usize = 8;

pub(super) async fn validate(context: &Context, class: &EC2NodeClass) -> Result<(), LookupError> {
    if let Some(fault) = tags::fault(class) {
        return Err(LookupError::invalid("TagValidationFailed", format!("spec.tags: {fault}")));
    }
    if let Some(violation) = NodeClass::read(class).1.first() {
        return Err(LookupError::invalid("InvalidKubeletConfiguration", violation));
    }
    let mut pools = context.pools_of(class).await;
    pools.sort_by_key(|pool| pool.name_any());
    let mut claim = NodeClaim::default();
    // The IAM policy wants a pool's name on all that is made.
    claim.labels_mut().insert(keys::NODE_POOL.into(), pools.first().map_or("validation".into(), |it| it.name_any()));
    let config = LaunchConfig::new(context, class, &claim).await.map_err(|error| match error.reason {
        "ClusterCIDRResolutionFailed" if !class.is_true(VALIDATION_SUCCEEDED) => LookupError::Invalid(error),
        _ => LookupError::Inconclusive(error),
    })?;
    config.user_data(keys::ON_DEMAND, 110).map_err(LookupError::Invalid)?;
    if context.settings.disable_dry_run {
        return Ok(());
    }
    let catalog = market::catalog(context, class).await?;
    let mut requirements: Vec<_> = pools.iter().map(|pool| requirements_of(pool)).collect();
    if requirements.is_empty() {
        requirements.push(Requirements::default());
    }
    // A policy may allow only some of the subnets, types or tenancies, so one launch that would pass is enough.
    let mut errors = Vec::new();
    for subnet in class.status.iter().flat_map(|status| &status.subnets) {
        for offer in samples(&catalog, &subnet.zone, &requirements) {
            match dry_run(context, &config, offer, &subnet.id).await {
                Ok(()) => return Ok(()),
                Err(LookupError::Inconclusive(error)) if error.reason == "RequestLimitExceeded" => {
                    return Err(error.into());
                }
                Err(error) => errors.push(error),
            }
        }
    }
    // A denial is the most useful to report, but a class that works stays valid while any launch has no answer.
    let was_valid = class.is_true(VALIDATION_SUCCEEDED);
    let error = errors.into_iter().min_by_key(|error| matches!(error, LookupError::Invalid(_)) == was_valid);
    Err(error
        .unwrap_or_else(|| CloudError::new("NoInstanceType", "no instance type suits the class in any zone").into()))
}

/// An ordinary type for each pool and tenancy, since an IAM policy may rule out unusual ones. A type that no pool
/// allows is tried only if there is no other.
fn samples<'a>(catalog: &'a Catalog, zone: &str, pools: &[Requirements]) -> Vec<Offer<'a>> {
    let label = |offer: &Offer<'a>, key: &str| offer.instance_type.label(offer.offering, key).map(|value| &**value);
    let all =
        catalog.types.iter().flat_map(|it| it.offerings.iter().map(|offering| Offer { instance_type: it, offering }));
    let is_here = |offer: &Offer<'a>| {
        offer.offering.available
            && (label(offer, keys::ZONE), label(offer, keys::CAPACITY_TYPE)) == (Some(zone), Some(keys::ON_DEMAND))
    };
    let offers: Vec<_> = all.filter(is_here).collect();
    let mut samples = Vec::new();
    for (pool, is_dedicated) in pools.iter().flat_map(|pool| [(pool, false), (pool, true)]) {
        // The pool's zones and capacity types are ignored: a dry run works in any zone, and as on-demand.
        let is_ruled_out = |offer: &Offer<'a>| {
            let mut tests =
                pool.iter().filter(|(key, _)| ***key == *TENANCY || !offer.offering.labels.contains_key(*key));
            tests.any(|(key, wanted)| label(offer, key).is_some_and(|own| !wanted.matches(Some(own))))
        };
        let of_tenancy = offers.iter().filter(|offer| (label(offer, TENANCY) == Some(DEDICATED)) == is_dedicated);
        let best = of_tenancy.map(|offer| (is_ruled_out(offer), *offer)).min_by_key(|(is_ruled_out, offer)| {
            let Offer { instance_type: it, offering } = offer;
            let is_specialized = catalog.is_specialized(it, offering);
            (*is_ruled_out, is_specialized, !it.name.starts_with('m'), !it.name.ends_with(".large"), offering.price)
        });
        samples.extend(best);
    }
    if samples.iter().any(|(is_ruled_out, _)| !is_ruled_out) {
        samples.retain(|(is_ruled_out, _)| !is_ruled_out);
    }
    let mut seen = HashSet::new();
    let distinct =
        samples.into_iter().map(|(_, offer)| offer).filter(|it| seen.insert(std::ptr::from_ref(it.offering)));
    distinct.take(MAX_SAMPLES).collect()
}

async fn dry_run(
    context: &Context,
    config: &LaunchConfig<'_>,
    offer: Offer<'_>,
    subnet: &str,
) -> Result<(), LookupError> {
    let fleet = FleetRequest::new(context, config, &[(offer, subnet)]).await;
    let fleet = fleet.map_err(|error| classify("CreateLaunchTemplateAuthCheckFailed", error))?;
    let outcome = dry_run_fleet(context, config, &fleet).await;
    if matches!(outcome, Err(LookupError::Inconclusive(_))) {
        // Someone may have deleted it.
        fleet.overrides[0].template.forget().await;
    }
    outcome
}

async fn dry_run_fleet(context: &Context, config: &LaunchConfig<'_>, fleet: &FleetRequest) -> Result<(), LookupError> {
    let reply = api::call("CreateFleet", fleet.request.clone().dry_run(true).send()).await;
    passed(reply).map_err(|error| classify("CreateFleetAuthCheckFailed", error))?;
    // CreateFleet's dry run does not check the RunInstances that it would make.
    let option = &fleet.overrides[0];
    let template = LaunchTemplateSpecification::builder().launch_template_name(&option.template.name);
    let tagged = [ResourceType::Instance, ResourceType::Volume, ResourceType::NetworkInterface];
    let request = (context.aws.ec2.run_instances().dry_run(true).min_count(1).max_count(1))
        .launch_template(template.version("$Latest").build())
        .instance_type((*option.instance_type).into())
        .set_network_interfaces(Some(config.interfaces_in(&option.subnet)))
        .set_tag_specifications(Some(tagged.map(|it| tags::on(it, &config.tags)).into()));
    passed(api::call("RunInstances", request.send()).await)
        .map_err(|error| classify("RunInstancesAuthCheckFailed", error))
}

fn passed<T>(reply: Result<T, AwsError>) -> Result<(), CloudError> {
    Ok(AwsError::unless("DryRunOperation", reply).map(drop)?)
}

/// Only a denial is final. A new template or profile may be unknown to EC2 for some seconds.
fn classify(reason: &'static str, error: CloudError) -> LookupError {
    if error.reason == "Unauthorized" { LookupError::Invalid(CloudError { reason, ..error }) } else { error.into() }
}
