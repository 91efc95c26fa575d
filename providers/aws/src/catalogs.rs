//! The region's instance types and prices as last read, and the latest catalogue of each class.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use joiner_aws_model::{Market, list_prices};
use joiner_cloud::CloudError;
use joiner_model::Catalog;
use tokio::sync::watch;

use crate::api::AwsError;
use crate::observed_memory::ObservedMemory;
use crate::{gauges, lock};

/// Catalogues wait this long after start-up for real prices, so that no node is replaced because of built-in ones.
const STARTUP_WAIT: Duration = Duration::from_secs(90);
/// The controller asks about each class every minute, so one that it has not asked about for this long is gone.
const CLASS_TTL: Duration = Duration::from_mins(5);

pub(crate) struct Catalogs {
    known: watch::Sender<Known>,
    started: Instant,
    pub(crate) memory: ObservedMemory,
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
        self.outcomes.contains_key(&Source::InstanceTypes)
            && [Source::OnDemand, Source::Spot].iter().all(|source| self.outcomes.get(source).is_some_and(is_final))
    }
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Source {
    InstanceTypes,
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

    pub(crate) fn has_spot(&self) -> bool {
        lock(&self.no_spot_until).is_none_or(|until| until <= Instant::now())
    }

    /// Records what a source answered. A failure leaves what was known.
    pub(crate) fn update<T>(
        &self,
        source: Source,
        found: Result<T, AwsError>,
        apply: fn(&mut Market, T),
    ) -> Result<(), AwsError> {
        let outcome = found.as_ref().map(drop).map_err(AwsError::clone);
        self.known.send_modify(|known| {
            if let Ok(found) = found {
                apply(Arc::make_mut(&mut known.market), found);
            }
            known.outcomes.insert(source, outcome.clone());
        });
        outcome
    }

    pub(crate) async fn market(&self) -> Result<Arc<Market>, CloudError> {
        let mut known = self.known.subscribe();
        let patience = STARTUP_WAIT.saturating_sub(self.started.elapsed());
        drop(tokio::time::timeout(patience, known.wait_for(Known::is_settled)).await);
        let known = known.borrow();
        match known.outcomes.get(&Source::InstanceTypes) {
            _ if !known.market.instance_types.is_empty() => Ok(known.market.clone()),
            Some(Err(error)) => Err(error.clone().into()),
            _ => Err(CloudError::new("Timeout", "EC2 has not listed its instance types yet")),
        }
    }

    /// Stores a class's catalogue. Equal ones share an `Arc`, which shows that nothing changed, and lets the planner
    /// index it once.
    pub(crate) fn keep(&self, class: String, catalog: Catalog) -> Arc<Catalog> {
        let mut latest = lock(&self.latest);
        let equal = latest.values().map(|(catalog, _)| catalog).find(|other| ***other == catalog).cloned();
        let is_new = equal.is_none();
        let catalog = equal.unwrap_or_else(|| Arc::new(catalog));
        latest.insert(class, (catalog.clone(), Instant::now()));
        latest.retain(|_, (_, asked)| asked.elapsed() < CLASS_TTL);
        if is_new {
            gauges::show_offerings(&latest.values().map(|(catalog, _)| catalog.clone()).collect::<Vec<_>>());
        }
        catalog
    }
}

/// Built-in prices, to use until AWS has answered. Nothing launches without a price, so a region that has none gets
/// those of another.
pub(crate) fn starting_market(region: &str) -> Market {
    let (on_demand, source) = list_prices(region).map(|it| (it.by_type, it.source)).unwrap_or_else(|| {
        let other = Market::builtin();
        tracing::warn!(region, "no built-in prices; those of {} stand in until AWS's price list answers", other.name);
        (other.on_demand.clone(), format!("{}, standing in for {region}", other.price_source))
    });
    Market { name: region.into(), on_demand, price_source: format!("a built-in copy of {source}"), ..Market::default() }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_first_prices_are_the_regions_own_or_say_that_they_are_not() {
        let [known, unknown] = ["sa-east-1", "xx-new-1"].map(starting_market);
        assert!((known.on_demand["m5.large"] - 0.153).abs() < 0.001, "{}", known.on_demand["m5.large"]);
        assert_eq!(unknown.on_demand["m5.large"], 0.096);
        assert!(unknown.price_source.ends_with("standing in for xx-new-1"), "{}", unknown.price_source);
    }

    #[test]
    fn prices_are_waited_for_unless_they_are_denied() {
        let is_settled = |spot: Option<Result<(), &str>>| {
            let spot = spot.map(|it| (Source::Spot, it.map_err(|code| AwsError::of("Prices", code, ""))));
            let outcomes =
                [(Source::InstanceTypes, Ok(())), (Source::OnDemand, Ok(()))].into_iter().chain(spot).collect();
            Known { market: Arc::default(), outcomes }.is_settled()
        };
        let cases = [None, Some(Err("RequestLimitExceeded")), Some(Err("UnauthorizedOperation")), Some(Ok(()))];
        assert_eq!(cases.map(is_settled), [false, false, true, true]);
    }
}
