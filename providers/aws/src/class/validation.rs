//! Whether a class could launch, found out before any pod waits for it.

use std::collections::HashSet;

use aws_sdk_ec2::types::{LaunchTemplateSpecification, ResourceType};
use joiner_aws_model::NodeClass;
use joiner_aws_model::keys::{DEDICATED, TENANCY};
use joiner_cloud::{CloudError, Offer};
use joiner_crds::condition::VALIDATION_SUCCEEDED;
use joiner_crds::{Conditioned, EC2NodeClass, NodeClaim};
use joiner_model::{Catalog, Requirements, keys};
use kube::ResourceExt;

use super::Trouble;
use crate::api::{self, AwsError};
use crate::context::{Context, requirements_of};
use crate::launch::{Blueprint, Order};
use crate::{market, tags};

/// For each subnet. EC2 takes two RunInstances a second, dry runs included.
const MOST_SAMPLES: usize = 8;

pub(super) async fn validate(context: &Context, class: &EC2NodeClass) -> Result<(), Trouble> {
    if let Some(fault) = tags::fault(class) {
        return Err(Trouble::wrong("TagValidationFailed", format!("spec.tags: {fault}")));
    }
    if let Some(violation) = NodeClass::read(class).1.first() {
        return Err(Trouble::wrong("InvalidKubeletConfiguration", violation));
    }
    let mut pools = context.pools_of(class).await;
    pools.sort_by_key(|pool| pool.name_any());
    let mut claim = NodeClaim::default();
    // The IAM policy wants a pool's name on all that is made.
    claim.labels_mut().insert(keys::NODE_POOL.into(), pools.first().map_or("validation".into(), |it| it.name_any()));
    let blueprint = Blueprint::new(context, class, &claim).await.map_err(|error| match error.reason {
        "ClusterCIDRResolutionFailed" if !class.is_true(VALIDATION_SUCCEEDED) => Trouble::Wrong(error),
        _ => Trouble::Unanswered(error),
    })?;
    blueprint.user_data(keys::ON_DEMAND, 110).map_err(Trouble::Wrong)?;
    if context.settings.disable_dry_run {
        return Ok(());
    }
    let catalog = market::catalog(context, class).await?;
    let mut wishes: Vec<_> = pools.iter().map(|pool| requirements_of(pool)).collect();
    if wishes.is_empty() {
        wishes.push(Requirements::default());
    }
    // A policy may allow only some of the subnets, types or tenancies, so one launch that would pass is enough.
    let mut troubles = Vec::new();
    for subnet in class.status.iter().flat_map(|status| &status.subnets) {
        for offer in samples(&catalog, &subnet.zone, &wishes) {
            match try_out(context, &blueprint, offer, &subnet.id).await {
                Ok(()) => return Ok(()),
                Err(Trouble::Unanswered(error)) if error.reason == "RequestLimitExceeded" => return Err(error.into()),
                Err(trouble) => troubles.push(trouble),
            }
        }
    }
    // A denial is the most useful to report, but a class that works stays valid while any launch has no answer.
    let was_valid = class.is_true(VALIDATION_SUCCEEDED);
    let trouble = troubles.into_iter().min_by_key(|trouble| matches!(trouble, Trouble::Wrong(_)) == was_valid);
    Err(trouble
        .unwrap_or_else(|| CloudError::new("NoInstanceType", "no instance type suits the class in any zone").into()))
}

/// For each pool and tenancy an ordinary type, since a policy may rule out others. One that no pool allows is
/// tried only if there is no other.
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
        // Any type can be tried out in any zone, and as on-demand.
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
    distinct.take(MOST_SAMPLES).collect()
}

async fn try_out(context: &Context, blueprint: &Blueprint<'_>, offer: Offer<'_>, subnet: &str) -> Result<(), Trouble> {
    let order = Order::new(context, blueprint, &[(offer, subnet)]).await;
    let order = order.map_err(|error| judge("CreateLaunchTemplateAuthCheckFailed", error))?;
    let outcome = rehearse(context, blueprint, &order).await;
    if matches!(outcome, Err(Trouble::Unanswered(_))) {
        // Someone may have deleted it.
        order.candidates[0].template.forget().await;
    }
    outcome
}

async fn rehearse(context: &Context, blueprint: &Blueprint<'_>, order: &Order) -> Result<(), Trouble> {
    let fleet = api::call("CreateFleet", order.request.clone().dry_run(true).send()).await;
    passed(fleet).map_err(|error| judge("CreateFleetAuthCheckFailed", error))?;
    // CreateFleet's dry run does not check the RunInstances that it would make.
    let candidate = &order.candidates[0];
    let template = LaunchTemplateSpecification::builder().launch_template_name(&candidate.template.name);
    let tagged = [ResourceType::Instance, ResourceType::Volume, ResourceType::NetworkInterface];
    let request = (context.aws.ec2.run_instances().dry_run(true).min_count(1).max_count(1))
        .launch_template(template.version("$Latest").build())
        .instance_type((*candidate.instance_type).into())
        .set_network_interfaces(Some(blueprint.interfaces_in(&candidate.subnet)))
        .set_tag_specifications(Some(tagged.map(|it| tags::on(it, &blueprint.tags)).into()));
    passed(api::call("RunInstances", request.send()).await).map_err(|error| judge("RunInstancesAuthCheckFailed", error))
}

fn passed<T>(reply: Result<T, AwsError>) -> Result<(), CloudError> {
    Ok(AwsError::unless("DryRunOperation", reply).map(drop)?)
}

/// Only a denial is final. A new template or profile may be unknown to EC2 for some seconds.
fn judge(reason: &'static str, error: CloudError) -> Trouble {
    if error.reason == "Unauthorized" { Trouble::Wrong(CloudError { reason, ..error }) } else { error.into() }
}
