//! Whether a class could launch, found out before any pod waits for it.

use aws_sdk_ec2::types::{LaunchTemplateSpecification, ResourceType};
use joiner_aws_model::NodeClass;
use joiner_cloud::{CloudError, Offer};
use joiner_crds::condition::VALIDATION_SUCCEEDED;
use joiner_crds::{Conditioned, EC2NodeClass, NodeClaim, NodePool};
use joiner_model::{Catalog, InstanceType, Requirement, keys};
use kube::ResourceExt;

use super::Trouble;
use crate::api::{self, AwsError};
use crate::context::Context;
use crate::launch::{Blueprint, Order};
use crate::{market, tags};

pub(super) async fn validate(context: &Context, class: &EC2NodeClass) -> Result<(), Trouble> {
    if let Some(fault) = tags::fault(class) {
        return Err(Trouble::wrong("TagValidationFailed", format!("spec.tags: {fault}")));
    }
    if let Some(violation) = NodeClass::read(class).1.first() {
        return Err(Trouble::wrong("InvalidKubeletConfiguration", violation));
    }
    let pool = context.pools_of(class).await.into_iter().min_by_key(|pool| pool.name_any());
    let mut claim = NodeClaim::default();
    // The IAM policy wants a pool's name on all that is made.
    claim.labels_mut().insert(keys::NODE_POOL.into(), pool.as_ref().map_or("validation".into(), |it| it.name_any()));
    let blueprint = Blueprint::new(context, class, &claim).await.map_err(|error| match error.reason {
        "ClusterCIDRResolutionFailed" if !class.is_true(VALIDATION_SUCCEEDED) => Trouble::Wrong(error),
        _ => Trouble::Unanswered(error),
    })?;
    blueprint.user_data(keys::ON_DEMAND, 110).map_err(Trouble::Wrong)?;
    if context.settings.disable_dry_run {
        return Ok(());
    }
    let catalog = market::catalog(context, class).await?;
    let mut outcome = Err(CloudError::new("NoInstanceType", "no instance type suits the class in any zone").into());
    // A policy may allow only some of the subnets.
    for subnet in class.status.iter().flat_map(|status| &status.subnets) {
        let Some(offer) = sample(&catalog, &subnet.zone, pool.as_deref()) else { continue };
        let order = Order::new(context, &blueprint, &[(offer, &subnet.id)]).await;
        let order = order.map_err(|error| judge("CreateLaunchTemplateAuthCheckFailed", error))?;
        outcome = rehearse(context, &blueprint, &order).await;
        match &outcome {
            Ok(()) => break,
            Err(Trouble::Wrong(_)) => {}
            Err(Trouble::Unanswered(_)) => {
                // Someone may have deleted it.
                order.candidates[0].template.forget().await;
                break;
            }
        }
    }
    outcome
}

/// A type that the pool allows, and an ordinary one, since a policy may rule out others.
fn sample<'a>(catalog: &'a Catalog, zone: &str, pool: Option<&NodePool>) -> Option<Offer<'a>> {
    let written = pool.iter().flat_map(|pool| &pool.spec.template.spec.requirements);
    let parse = |it: &joiner_crds::Requirement| {
        let values = it.values().iter().map(String::as_str);
        Some((keys::modern(&it.key).to_owned(), Requirement::new(it.operator.as_str().parse().ok()?, values).ok()?))
    };
    let requirements: Vec<_> = written.filter_map(parse).collect();
    let is_ruled_out = |it: &InstanceType| {
        requirements.iter().any(|(key, wanted)| it.labels.get(&**key).is_some_and(|own| !wanted.matches(Some(own))))
    };
    let offers = catalog.types.iter().filter_map(|instance_type| {
        let offering = instance_type.offerings.iter().find(|it| {
            let place = it.zone().zip(it.capacity_type());
            it.available && place.is_some_and(|(own, sold_as)| (&**own, &**sold_as) == (zone, keys::ON_DEMAND))
        });
        Some(Offer { instance_type, offering: offering? })
    });
    offers.min_by_key(|Offer { instance_type: it, offering }| {
        (is_ruled_out(it), !it.name.starts_with('m'), !it.name.ends_with(".large"), offering.price)
    })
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
