//! The EC2 data that is compiled in. `data/source.json` says where each part is from.

use std::collections::{BTreeMap, HashMap};
use std::sync::LazyLock;

use joiner_model::Catalog;
use serde::{Deserialize, de::DeserializeOwned};

use crate::{CatalogInputs, Hardware, Market, NodeClass};

const INSTANCE_TYPES: &str = include_str!("../data/instance-types.csv");
const PRICES: &str = include_str!("../data/prices.csv");
const BRANCH_INTERFACES: &str = include_str!("../data/branch-interfaces.csv");
const OUR_OWN: &str = "the data is our own";

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Source {
    region: String,
    prices_dates: BTreeMap<String, String>,
    /// Zone IDs by zone name, in the account that the data was recorded in.
    zones: BTreeMap<String, String>,
}

/// The last column of a row, after those of [`Hardware`].
#[derive(Deserialize)]
struct SoldIn {
    /// The last letter of each zone that has the type.
    zones: String,
}

static SOURCE: LazyLock<Source> =
    LazyLock::new(|| serde_json::from_str(include_str!("../data/source.json")).expect(OUR_OWN));

static MARKET: LazyLock<Market> = LazyLock::new(|| {
    let Source { region, prices_dates, zones } = &*SOURCE;
    let (instance_types, sold_in): (Vec<Hardware>, Vec<SoldIn>) = (rows(INSTANCE_TYPES), rows(INSTANCE_TYPES));
    let types_in = |zone: &str| {
        let sold = instance_types
            .iter()
            .zip(&sold_in)
            .filter(|(_, sold_in)| sold_in.zones.chars().any(|letter| zone.ends_with(letter)));
        sold.map(|(hardware, _)| hardware.name.clone()).collect()
    };
    Market {
        name: region.clone(),
        offered: zones.keys().map(|zone| (zone.clone(), types_in(zone))).collect(),
        instance_types,
        zone_ids: zones.clone(),
        on_demand: list_prices(region),
        spot: None,
        price_source: format!("AWS's on-demand Linux list prices for {region} of {}", prices_dates[region]),
    }
});

fn rows<T: DeserializeOwned>(table: &str) -> Vec<T> {
    csv::Reader::from_reader(table.as_bytes()).deserialize().collect::<Result<_, _>>().expect(OUR_OWN)
}

impl Market {
    /// Real EC2 types, at the on-demand list prices of one region and one day.
    pub fn builtin() -> &'static Self {
        &MARKET
    }
}

/// The built-in types as `class` would launch them. If its status names subnets, they decide the region and the zones.
pub fn builtin_catalog(class: &NodeClass) -> Catalog {
    MARKET.estimate(class, &CatalogInputs::default())
}

/// On-demand prices by type, to use until AWS has answered. Those of China are in yuan. A region that has none of its
/// own gets those of another in its partition.
pub fn list_prices(region: &str) -> BTreeMap<String, f64> {
    let partition = ["cn-", "us-gov-"].into_iter().find(|prefix| region.starts_with(prefix));
    let mut recorded = SOURCE.prices_dates.keys();
    let nearest = partition.and_then(|prefix| recorded.clone().rfind(|known| known.starts_with(prefix)));
    let region = recorded.find(|known| *known == region).or(nearest).unwrap_or(&SOURCE.region);

    let mut table = csv::Reader::from_reader(PRICES.as_bytes());
    let column = table.headers().ok().and_then(|names| names.iter().position(|name| name == region)).expect(OUR_OWN);
    table.records().flatten().filter_map(|row| Some((row[0].to_owned(), row[column].parse().ok()?))).collect()
}

/// The interfaces that a type can give to pods with security groups of their own. No API has this.
pub(crate) fn branch_interfaces(instance_type: &str) -> Option<u32> {
    static BY_TYPE: LazyLock<HashMap<String, u32>> = LazyLock::new(|| rows(BRANCH_INTERFACES).into_iter().collect());
    BY_TYPE.get(instance_type).copied()
}
