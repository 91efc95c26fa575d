//! What the region sells, and from that each class's catalogue.

mod export;
mod machines;
mod memory;
mod prices;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

pub(crate) use export::export;
use joiner_aws_model::{Market, NodeClass, Situation, asks_for_dedicated, list_prices, overlay_prices};
use joiner_cloud::CloudError;
use joiner_crds::EC2NodeClass;
use joiner_model::{Catalog, keys};
use kube::ResourceExt;
use tokio::sync::watch;

use crate::api::AwsError;
use crate::context::Context;
use crate::tasks::every;
use crate::{gauges, lock};

const PERIOD: Duration = Duration::from_hours(12);
/// Catalogues wait this long after the start for real prices, so that no node is replaced on the strength of built-in
/// ones.
const PATIENCE: Duration = Duration::from_secs(90);
/// The controller asks about each class every minute, so one that it has not asked about for this long is gone.
const CLASS_LIFE: Duration = Duration::from_mins(5);

pub(crate) struct Catalogs {
    known: watch::Sender<Known>,
    started: Instant,
    memory: memory::LearnedMemory,
    latest: Mutex<BTreeMap<String, (Arc<Catalog>, Instant)>>,
    no_spot_until: Mutex<Option<Instant>>,
}

struct Known {
    market: Arc<Market>,
    /// The last outcome of each source that has been asked.
    outcomes: BTreeMap<Source, Result<(), AwsError>>,
}

impl Known {
    /// Whether there is nothing left to wait for. A price call that has failed may succeed next time, unless it was
    /// denied.
    fn is_settled(&self) -> bool {
        let is_final = |outcome: &Result<(), AwsError>| outcome.as_ref().err().is_none_or(AwsError::is_denied);
        self.outcomes.contains_key(&Source::Machines)
            && [Source::OnDemand, Source::Spot].iter().all(|source| self.outcomes.get(source).is_some_and(is_final))
    }
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Source {
    Machines,
    OnDemand,
    Spot,
}

impl Catalogs {
    pub(crate) fn new(region: &str) -> Self {
        let known = watch::Sender::new(Known { market: Arc::new(starting_market(region)), outcomes: BTreeMap::new() });
        Self {
            known,
            started: Instant::now(),
            memory: Default::default(),
            latest: Mutex::default(),
            no_spot_until: Mutex::default(),
        }
    }

    pub(crate) fn classes(&self) -> Vec<String> {
        lock(&self.latest).keys().cloned().collect()
    }

    pub(crate) fn latest(&self, class: &str) -> Option<Arc<Catalog>> {
        lock(&self.latest).get(class).map(|(catalog, _)| catalog.clone())
    }

    pub(crate) fn suspend_spot(&self, time: Duration) {
        *lock(&self.no_spot_until) = Some(Instant::now() + time);
    }

    async fn market(&self) -> Result<Arc<Market>, CloudError> {
        let mut known = self.known.subscribe();
        let patience = PATIENCE.saturating_sub(self.started.elapsed());
        drop(tokio::time::timeout(patience, known.wait_for(Known::is_settled)).await);
        let known = known.borrow();
        match known.outcomes.get(&Source::Machines) {
            _ if !known.market.machines.is_empty() => Ok(known.market.clone()),
            Some(Err(error)) => Err(error.clone().into()),
            _ => Err(CloudError::new("Timeout", "EC2 has not listed its instance types yet")),
        }
    }

    /// Equal catalogues share an `Arc`: that says that nothing changed, and the planner indexes it once.
    fn keep(&self, class: String, catalog: Catalog) -> Arc<Catalog> {
        let mut latest = lock(&self.latest);
        let equal = latest.values().map(|(catalog, _)| catalog).find(|other| ***other == catalog).cloned();
        let is_new = equal.is_none();
        let catalog = equal.unwrap_or_else(|| Arc::new(catalog));
        latest.insert(class, (catalog.clone(), Instant::now()));
        latest.retain(|_, (_, asked)| asked.elapsed() < CLASS_LIFE);
        if is_new {
            gauges::show_offerings(&latest.values().map(|(catalog, _)| catalog.clone()).collect::<Vec<_>>());
        }
        catalog
    }
}

fn starting_market(region: &str) -> Market {
    let price_source = "built-in on-demand list prices, for want of the AWS price list".into();
    Market { name: region.into(), on_demand: list_prices(region), price_source, ..Market::default() }
}

fn set_on_demand(market: &mut Market, prices: prices::OnDemandPrices) {
    if !prices.is_empty() {
        market.on_demand.extend(prices);
        market.price_source = "AWS's on-demand and spot Linux prices".into();
    }
}

/// A failure leaves what was known.
async fn update<T>(
    context: &Context,
    source: Source,
    found: Result<T, AwsError>,
    apply: fn(&mut Market, T),
) -> Result<(), CloudError> {
    let outcome = found.as_ref().map(drop).map_err(AwsError::clone);
    context.catalogs.known.send_modify(|known| {
        if let Ok(found) = found {
            apply(Arc::make_mut(&mut known.market), found);
        }
        known.outcomes.insert(source, outcome.clone());
    });
    outcome?;
    context.refresh_catalogs().await;
    Ok(())
}

/// Keeps the market current. Each source fails and is retried on its own.
pub(crate) async fn follow(context: &Context) {
    let aws = &context.aws;
    let machines = every(context, PERIOD, "InstanceTypesUnknown", "list the instance types", || async {
        let found = tokio::try_join!(machines::machines(aws), machines::offered(aws));
        update(context, Source::Machines, found, |market, found| {
            (market.machines, market.offered) = found;
            gauges::show_machines(market);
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
    tokio::join!(machines, on_demand, spot);
}

/// Reads only the class's status and AWS, so it is as right beside another controller as alone.
pub(crate) async fn catalog(context: &Context, class: &EC2NodeClass) -> Result<Arc<Catalog>, CloudError> {
    let market = context.catalogs.market().await?;
    let situation = situation(context, class).await?;
    let has_spot = lock(&context.catalogs.no_spot_until).is_none_or(|until| until <= Instant::now());
    let (model, _) = NodeClass::read(class);
    let build = tokio::task::spawn_blocking(move || {
        let mut catalog = joiner_aws_model::catalog(&market, &model, &situation);
        for offering in catalog.types.iter_mut().filter(|_| !has_spot).flat_map(|it| &mut it.offerings) {
            offering.available &= offering.capacity_type().is_none_or(|it| &**it != keys::SPOT);
        }
        catalog
    });
    let catalog = build.await.map_err(|error| CloudError::new("InternalError", error))?;
    Ok(context.catalogs.keep(class.name_any(), catalog))
}

async fn situation(context: &Context, class: &EC2NodeClass) -> Result<Situation, CloudError> {
    let status = class.status.clone().unwrap_or_default();
    context.shifts.learn_zones(&status.subnets);
    let open = context.subnets.open_zones(&status.subnets);
    let is_closed = |zone: &String| context.shifts.covers(zone) || !open.contains(&**zone);
    let closed_zones: BTreeSet<_> = status.subnets.iter().map(|it| it.zone.clone()).filter(is_closed).collect();
    let mut reservation_slots = BTreeMap::new();
    for reservation in status.capacity_reservations.iter().filter(|_| context.options.uses_reserved_capacity()) {
        reservation_slots
            .insert(reservation.id.clone(), context.reservations.free(&context.aws, &reservation.id).await?);
    }
    Ok(Situation {
        overheads: context.settings.overheads(),
        dedicated: context.pools_of(class).await.iter().any(|pool| asks_for_dedicated(pool)),
        overlay_prices: overlay_prices(context.host.overlays().await.iter().map(|overlay| &**overlay)),
        learned_memory: context.catalogs.memory.of(context, class).await,
        placement_group: context.placement_groups.of(&context.aws, class).await?,
        closed_zones,
        reservation_slots,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn prices_are_waited_for_unless_they_are_denied() {
        let is_settled = |spot: Option<Result<(), &str>>| {
            let spot = spot.map(|it| (Source::Spot, it.map_err(|code| AwsError::of("Prices", code, ""))));
            let outcomes = [(Source::Machines, Ok(())), (Source::OnDemand, Ok(()))].into_iter().chain(spot).collect();
            Known { market: Arc::default(), outcomes }.is_settled()
        };
        let cases = [None, Some(Err("RequestLimitExceeded")), Some(Err("UnauthorizedOperation")), Some(Ok(()))];
        assert_eq!(cases.map(is_settled), [false, false, true, true]);
    }
}
