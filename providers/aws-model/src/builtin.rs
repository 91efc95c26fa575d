//! Each region's market, from the tables that are compiled in.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::LazyLock;

use joiner_model::{Catalog, Estimate};

use crate::catalog::{CatalogInputs, catalog};
use crate::class::NodeClass;
use crate::list_prices::{ListPrices, list_prices};
use crate::market::Market;
use crate::tables::{HARDWARE, SOURCE, ZONES, column};

impl Market {
    /// That of us-east-1, which the other regions' prices are derived from.
    pub fn builtin() -> &'static Self {
        static MARKET: LazyLock<Market> = LazyLock::new(|| Market::of_region(&SOURCE.region).expect("it is recorded"));
        &MARKET
    }

    /// Real EC2 types at the region's list prices. `None` if those are not known.
    pub fn of_region(region: &str) -> Option<Self> {
        let ListPrices { by_type, source, is_estimate } = list_prices(region)?;
        let zone_ids = SOURCE.zones.get(region).cloned().unwrap_or_default();
        let mut estimates = Vec::from_iter(is_estimate.then(|| Estimate {
            subject: format!("on-demand in {region}").into(),
            basis: "On-demand prices are derived from another region's list.".into(),
        }));
        let offered = match column::<String>(ZONES, region) {
            Some(letters) => zone_ids.keys().map(|zone| (zone.clone(), types_in(zone, &letters))).collect(),
            None => {
                let basis =
                    format!("The zones of {region} are not known, so a, b and c are assumed to have every type.");
                estimates.push(Estimate { subject: "types on offer".into(), basis: basis.into() });
                ["a", "b", "c"].map(|letter| (format!("{region}{letter}"), by_type.keys().cloned().collect())).into()
            }
        };
        Some(Self {
            name: region.to_owned(),
            instance_types: HARDWARE.clone(),
            offered,
            zone_ids,
            on_demand: by_type,
            price_source: source,
            estimates,
            ..Self::default()
        })
    }
}

fn types_in(zone: &str, letters: &BTreeMap<String, String>) -> BTreeSet<String> {
    let sold = letters.iter().filter(|(_, letters)| letters.chars().any(|letter| zone.ends_with(letter)));
    sold.map(|(name, _)| name.clone()).collect()
}

/// The built-in types as `class` would launch them, at us-east-1's list prices with nothing added or taken off, even
/// for spot. Benchmarks use it, so that their costs stay comparable.
pub fn builtin_catalog(class: &NodeClass) -> Catalog {
    let market = Market { is_verbatim: true, ..Market::builtin().in_account(&class.zones) };
    catalog(&market, class, &CatalogInputs::default())
}
