//! A CreateFleet request for one instance.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;

use aws_sdk_ec2::operation::create_fleet::builders::CreateFleetFluentBuilder;
use aws_sdk_ec2::types::{
    DefaultTargetCapacityType as Target, FleetLaunchTemplateConfigRequest, FleetLaunchTemplateOverridesRequest,
    FleetLaunchTemplateSpecificationRequest, FleetOnDemandAllocationStrategy, FleetReservationType, FleetType,
    OnDemandOptionsRequest, ReservedCapacityOptionsRequest, ResourceType, SpotAllocationStrategy, SpotOptionsRequest,
    TargetCapacitySpecificationRequest,
};
use futures::future::try_join_all;
use joiner_cloud::{CloudError, Offer, Shortage};
use joiner_crds::NodeClaim;
use joiner_model::{Offering, Text, keys};
use kube::ResourceExt;

use super::config::{LaunchConfig, Variant};
use crate::context::Context;
use crate::reservations::ReservationKind;
use crate::subnets::PendingDebit;
use crate::tags;
use crate::templates::Template;

/// Each image, pod limit and reservation takes a template of its own, so 60 types may need more.
const MAX_TEMPLATES: usize = 50;
/// The most that EC2 documents for any type of fleet.
const MAX_OVERRIDES: usize = 300;

pub(crate) struct FleetRequest {
    /// It has no client token yet.
    pub(crate) request: CreateFleetFluentBuilder,
    /// Cheapest first.
    pub(crate) overrides: Vec<FleetOverride>,
    pub(super) annotations: BTreeMap<String, String>,
    /// Addresses set aside in one subnet of each zone, since EC2 picks the zone.
    #[expect(dead_code, reason = "they are kept for their Drop")]
    pub(super) debits: Vec<PendingDebit>,
}

/// One of the fleet's overrides.
pub(crate) struct FleetOverride {
    pub(crate) instance_type: Text,
    pub(crate) subnet: String,
    pub(crate) template: Arc<Template>,
    pub(super) offering: Offering,
    pub(super) image: String,
}

impl FleetOverride {
    pub(super) fn zone(&self) -> &str {
        self.offering.zone().map_or("", |zone| zone)
    }

    pub(super) fn shortage(&self) -> Shortage {
        Shortage { instance_type: self.instance_type.clone(), offering: (*self.offering.labels).clone() }
    }
}

pub(super) fn has_relaxed_min_values(claim: &NodeClaim) -> bool {
    is_annotated(claim, keys::MIN_VALUES_RELAXED)
}

fn is_annotated(claim: &NodeClaim, annotation: &str) -> bool {
    claim.annotations().get(annotation).is_some_and(|value| value == "true")
}

impl FleetRequest {
    /// Creates the templates that it needs. The offers, each with its subnet, are all bought in the same way.
    pub(crate) async fn new(
        context: &Context,
        config: &LaunchConfig<'_>,
        offers: &[(Offer<'_>, &str)],
    ) -> Result<Self, CloudError> {
        let offers =
            within_limits(offers.iter().filter_map(|(offer, subnet)| Some((config.variant(offer)?, offer, subnet))));
        let (first, ..) =
            offers.first().ok_or_else(|| CloudError::new("AMINotFound", "none of the class's AMIs suits the claim"))?;
        let variants: HashSet<_> = offers.iter().map(|(variant, ..)| variant).collect();
        let mut pending = Vec::new();
        for variant in variants {
            pending.push(template(context, config, variant));
        }
        let templates: HashMap<_, _> = try_join_all(pending).await?.into_iter().collect();
        let overrides: Vec<_> = (offers.iter())
            .map(|(variant, offer, subnet)| FleetOverride {
                instance_type: offer.instance_type.name.clone(),
                subnet: (**subnet).into(),
                template: templates[variant].clone(),
                offering: offer.offering.clone(),
                image: variant.image.clone(),
            })
            .collect();

        let (claim, mut instance_tags) = (config.claim, config.tags.clone());
        // This tag finds the instance if the reply is lost. Templates lack it, so that NodeClaims can share them.
        instance_tags.extend(claim.metadata.name.clone().map(|name| (tags::CLAIM.into(), name)));
        let request = (context.aws.ec2.create_fleet())
            .r#type(FleetType::Instant)
            .set_context(config.class.spec.context.clone().filter(|_| !has_relaxed_min_values(claim)))
            .set_launch_template_configs(Some(configs(&overrides)))
            .tag_specifications(tags::on(ResourceType::Instance, &instance_tags))
            .tag_specifications(tags::on(ResourceType::Volume, &config.tags))
            .tag_specifications(tags::on(ResourceType::Fleet, &config.tags));
        let is_committed = claim.metadata.annotations.as_ref().is_some_and(|all| all.contains_key(keys::COMMITMENT));
        let request = with_capacity_type(request, first, is_committed || is_annotated(claim, keys::PRICE_OVERLAID));
        Ok(Self { request, overrides, annotations: config.annotations(), debits: Vec::new() })
    }
}

/// The first offers that fit into one request.
fn within_limits<O, S>(offers: impl Iterator<Item = (Variant, O, S)>) -> Vec<(Variant, O, S)> {
    let mut variants = HashSet::new();
    let fits = |(variant, ..): &(Variant, O, S)| {
        variants.contains(variant) || (variants.len() < MAX_TEMPLATES && variants.insert(variant.clone()))
    };
    offers.filter(fits).take(MAX_OVERRIDES).collect()
}

async fn template<'a>(
    context: &Context,
    config: &LaunchConfig<'_>,
    variant: &'a Variant,
) -> Result<(&'a Variant, Arc<Template>), CloudError> {
    let user_data = config.user_data(&variant.capacity_type, variant.max_pods)?;
    let (name, data) = (config.name(variant, &user_data), || config.data(variant, &user_data));
    Ok((variant, context.templates.ensure(&context.aws.ec2, &name, &config.tags, data).await?))
}

/// Templates come in the order of their cheapest candidate.
fn configs(overrides: &[FleetOverride]) -> Vec<FleetLaunchTemplateConfigRequest> {
    let mut groups: Vec<(&str, Vec<_>)> = Vec::new();
    for option in overrides {
        // A priority must be a whole number, so it is the rank of the price.
        let rank = overrides.partition_point(|other| other.offering.price < option.offering.price);
        let entry = FleetLaunchTemplateOverridesRequest::builder()
            .instance_type((*option.instance_type).into())
            .subnet_id(&option.subnet)
            .availability_zone(option.zone())
            .image_id(&option.image)
            .priority(rank as f64)
            .build();
        match groups.iter_mut().find(|(name, _)| *name == option.template.name) {
            Some((_, entries)) => entries.push(entry),
            None => groups.push((&option.template.name, vec![entry])),
        }
    }
    let template_config = |(name, entries)| {
        let template = FleetLaunchTemplateSpecificationRequest::builder().launch_template_name(name).version("$Latest");
        FleetLaunchTemplateConfigRequest::builder()
            .launch_template_specification(template.build())
            .set_overrides(Some(entries))
            .build()
    };
    groups.into_iter().map(template_config).collect()
}

/// EC2 does not know an overlay's or a commitment's prices, so it is then told to follow our order.
fn with_capacity_type(
    request: CreateFleetFluentBuilder,
    variant: &Variant,
    is_overlaid: bool,
) -> CreateFleetFluentBuilder {
    let (target, request) = match variant.reservation.as_ref().map(|(_, kind)| kind) {
        Some(ReservationKind::Block) => (Target::CapacityBlock, request),
        Some(ReservationKind::Interruptible) => {
            let options = ReservedCapacityOptionsRequest::builder()
                .reservation_types(FleetReservationType::InterruptibleCapacityReservation);
            (Target::ReservedCapacity, request.reserved_capacity_options(options.build()))
        }
        None if variant.capacity_type == keys::SPOT => {
            use SpotAllocationStrategy::{CapacityOptimizedPrioritized, PriceCapacityOptimized};
            let strategy = if is_overlaid { CapacityOptimizedPrioritized } else { PriceCapacityOptimized };
            (Target::Spot, request.spot_options(SpotOptionsRequest::builder().allocation_strategy(strategy).build()))
        }
        None | Some(ReservationKind::Default) => {
            use FleetOnDemandAllocationStrategy::{LowestPrice, Prioritized};
            let options = OnDemandOptionsRequest::builder().allocation_strategy(if is_overlaid {
                Prioritized
            } else {
                LowestPrice
            });
            (Target::OnDemand, request.on_demand_options(options.build()))
        }
    };
    let capacity =
        TargetCapacitySpecificationRequest::builder().total_target_capacity(1).default_target_capacity_type(target);
    request.target_capacity_specification(capacity.build())
}

#[cfg(test)]
mod tests {
    use aws_sdk_ec2::{Client, Config};
    use joiner_model::Price;

    use super::*;
    use crate::templates::Templates;

    #[test]
    fn overrides_are_grouped_by_template_and_ranked_by_price_in_whole_numbers() {
        let templates = Templates::default();
        let option = |(template, dollars)| FleetOverride {
            instance_type: "m5.large".into(),
            subnet: String::new(),
            template: templates.entry(template, true).0,
            offering: Offering { price: Price::from_dollars(dollars), ..Offering::default() },
            image: String::new(),
        };
        let configs = configs(&[("b", 0.1), ("a", 0.1), ("b", 0.25)].map(option));
        let ranks = configs.iter().map(|it| it.overrides().iter().filter_map(|it| it.priority).collect::<Vec<_>>());
        assert_eq!(ranks.collect::<Vec<_>>(), [vec![0.0, 2.0], vec![0.0]]);
    }

    #[test]
    fn a_fleet_has_at_most_50_templates_and_300_overrides() {
        let kept = |zones: i64, templates: i64| {
            let offer = |n| (Variant { max_pods: n % templates, ..Variant::default() }, n, ());
            within_limits((0..60 * zones).map(offer)).into_iter().map(|(_, n, ())| n).collect::<Vec<_>>()
        };
        assert_eq!(kept(2, 60), Vec::from_iter((0..50).chain(60..110)));
        assert_eq!(kept(6, 10), Vec::from_iter(0..300));
    }

    #[test]
    fn each_way_to_buy_has_its_target_and_strategy() {
        let client = Client::from_conf(Config::builder().behavior_version_latest().build());
        let cases = [
            (keys::SPOT, None, false, "spot price-capacity-optimized"),
            (keys::SPOT, None, true, "spot capacity-optimized-prioritized"),
            (keys::ON_DEMAND, None, true, "on-demand prioritized"),
            (keys::RESERVED, Some(ReservationKind::Default), false, "on-demand lowest-price"),
            (keys::RESERVED, Some(ReservationKind::Block), false, "capacity-block"),
            (
                keys::RESERVED,
                Some(ReservationKind::Interruptible),
                false,
                "reserved-capacity interruptible-capacity-reservation",
            ),
        ];
        for (capacity_type, kind, is_overlaid, expected) in cases {
            let reservation = kind.map(|kind| ("cr-1".into(), kind));
            let variant = Variant { capacity_type: capacity_type.into(), reservation, ..Variant::default() };
            let fleet =
                with_capacity_type(client.create_fleet(), &variant, is_overlaid).as_input().clone().build().unwrap();
            let words = [
                fleet.target_capacity_specification().and_then(|it| Some(it.default_target_capacity_type()?.as_str())),
                fleet.spot_options().and_then(|it| Some(it.allocation_strategy()?.as_str())),
                fleet.on_demand_options().and_then(|it| Some(it.allocation_strategy()?.as_str())),
                fleet.reserved_capacity_options().and_then(|it| Some(it.reservation_types().first()?.as_str())),
            ];
            assert_eq!(words.into_iter().flatten().collect::<Vec<_>>().join(" "), expected);
        }
    }
}
