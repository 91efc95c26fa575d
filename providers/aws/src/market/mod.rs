//! What the region sells, and from that each class's catalogue.

mod commitments;
mod export;
mod instance_types;
mod prices;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

pub(crate) use commitments::print_commitments;
pub(crate) use export::export;
use joiner_aws_model::{CatalogInputs, Market, NodeClass, asks_for_dedicated, overlay_prices};
use joiner_cloud::CloudError;
use joiner_crds::EC2NodeClass;
use joiner_model::{Catalog, keys};
use kube::ResourceExt;

use crate::api::AwsError;
use crate::catalogs::Source;
use crate::context::Context;
use crate::gauges;
use crate::tasks::every;

const PERIOD: Duration = Duration::from_hours(12);

fn set_on_demand(market: &mut Market, prices: prices::OnDemandPrices) {
    if !prices.is_empty() {
        market.on_demand.extend(prices);
        market.price_source = "AWS's on-demand and spot Linux prices".into();
    }
}

async fn update<T>(
    context: &Context,
    source: Source,
    found: Result<T, AwsError>,
    apply: fn(&mut Market, T),
) -> Result<(), CloudError> {
    context.catalogs.update(source, found, apply)?;
    context.refresh_catalogs().await;
    Ok(())
}

/// Keeps the market current. Each source fails and is retried on its own.
pub(crate) async fn follow(context: &Context) {
    let aws = &context.aws;
    let instance_types = every(context, PERIOD, "InstanceTypesUnknown", "list the instance types", || async {
        let found = tokio::try_join!(instance_types::list(aws), instance_types::offered(aws));
        update(context, Source::InstanceTypes, found, |market, found| {
            (market.instance_types, market.offered) = found;
            gauges::show_instance_types(market);
        })
        .await
    });
    let what = "read on-demand prices (with no route to them, set --isolated-vpc)";
    let on_demand = every(context, PERIOD, "OnDemandPricesUnknown", what, || async {
        update(context, Source::OnDemand, prices::on_demand(aws, &context.settings).await, set_on_demand).await
    });
    let spot = every(context, PERIOD, "SpotPricesUnknown", "read spot prices", || async {
        let merge = |market: &mut Market, prices| market.spot.get_or_insert_default().extend(prices);
        update(context, Source::Spot, prices::spot(aws).await, merge).await
    });
    tokio::join!(instance_types, on_demand, spot);
}

/// Reads only the class's status and AWS, so it also works in shadow mode, where another controller writes the status.
pub(crate) async fn catalog(context: &Context, class: &EC2NodeClass) -> Result<Arc<Catalog>, CloudError> {
    let market = context.catalogs.market().await?;
    let inputs = inputs(context, class).await?;
    let has_spot = context.catalogs.has_spot();
    let discounts = context.settings.negotiated_discount.unwrap_or_default();
    let (model, _) = NodeClass::read(class);
    let build = tokio::task::spawn_blocking(move || {
        let mut catalog = joiner_aws_model::catalog(&market, &model, &inputs);
        discounts.apply(&mut catalog);
        for offering in catalog.types.iter_mut().filter(|_| !has_spot).flat_map(|it| &mut it.offerings) {
            offering.available &= offering.capacity_type().is_none_or(|it| &**it != keys::SPOT);
        }
        catalog
    });
    let catalog = build.await.map_err(|error| CloudError::new("InternalError", error))?;
    Ok(context.catalogs.keep(class.name_any(), catalog))
}

async fn inputs(context: &Context, class: &EC2NodeClass) -> Result<CatalogInputs, CloudError> {
    let status = class.status.clone().unwrap_or_default();
    context.zonal_shifts.record_zones(&status.subnets);
    let open = context.subnets.open_zones(&status.subnets);
    let is_closed = |zone: &String| context.zonal_shifts.covers(zone) || !open.contains(&**zone);
    let closed_zones: BTreeSet<_> = status.subnets.iter().map(|it| it.zone.clone()).filter(is_closed).collect();
    let mut reservation_slots = BTreeMap::new();
    for reservation in status.capacity_reservations.iter().filter(|_| context.options.uses_reserved_capacity()) {
        reservation_slots
            .insert(reservation.id.clone(), context.reservations.free(&context.aws, &reservation.id).await?);
    }
    Ok(CatalogInputs {
        overheads: context.settings.overheads(),
        dedicated: context.pools_of(class).await.iter().any(|pool| asks_for_dedicated(pool)),
        overlay_prices: overlay_prices(context.host.overlays().await.iter().map(|overlay| &**overlay)),
        observed_memory: context.catalogs.memory.of(&context.host, class, context.claims_of(class).await).await,
        placement_group: context.placement_groups.of(&context.aws, class).await?,
        public_subnets: context.subnets.are_public(&status.subnets),
        closed_zones,
        reservation_slots,
    })
}
