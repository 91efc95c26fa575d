//! The tables that are compiled in. `data/source.json` says where each is from.

use std::collections::{BTreeMap, HashMap};
use std::str::FromStr;
use std::sync::LazyLock;

use serde::{Deserialize, de::DeserializeOwned};

use crate::hardware::Hardware;

// Each has a column for each region.
pub(crate) const PRICES: &str = include_str!("../data/prices.csv");
/// The last letter of each zone that has the type.
pub(crate) const ZONES: &str = include_str!("../data/zones.csv");
/// A family's price, divided by that in [`Source::region`].
pub(crate) const FACTORS: &str = include_str!("../data/region-factors.csv");
/// Percent off a family's on-demand price.
pub(crate) const SPOT_DISCOUNTS: &str = include_str!("../data/spot-discounts.csv");
/// A family's band, from 0 to 4.
pub(crate) const SPOT_INTERRUPTIONS: &str = include_str!("../data/spot-interruptions.csv");

/// The row for the families that a table lacks.
pub(crate) const OTHER_FAMILIES: &str = "*";

const OUR_OWN: &str = "the data is our own";

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Source {
    /// The region whose prices the factors apply to.
    pub region: String,
    pub prices_dates: BTreeMap<String, String>,
    pub factors_date: String,
    pub spot_date: String,
    /// By region: zone IDs by zone name, in the account that the data was recorded in.
    pub zones: BTreeMap<String, BTreeMap<String, String>>,
}

pub(crate) static SOURCE: LazyLock<Source> =
    LazyLock::new(|| serde_json::from_str(include_str!("../data/source.json")).expect(OUR_OWN));

pub(crate) static HARDWARE: LazyLock<Vec<Hardware>> =
    LazyLock::new(|| rows(include_str!("../data/instance-types.csv")));

fn rows<T: DeserializeOwned>(table: &str) -> Vec<T> {
    csv::Reader::from_reader(table.as_bytes()).deserialize().collect::<Result<_, _>>().expect(OUR_OWN)
}

/// A region's cells that are not empty, by the name of their row.
pub(crate) fn column<T: FromStr>(table: &str, region: &str) -> Option<BTreeMap<String, T>> {
    let mut table = csv::Reader::from_reader(table.as_bytes());
    let at = 1 + table.headers().expect(OUR_OWN).iter().skip(1).position(|name| name == region)?;
    let filled = table.records().flatten().filter(|row| !row[at].is_empty());
    Some(filled.filter_map(|row| Some((row[0].to_owned(), row[at].parse().ok()?))).collect())
}

/// The interfaces that a type can give to pods with security groups of their own. No API has this.
pub(crate) fn branch_interfaces(instance_type: &str) -> Option<u32> {
    static BY_TYPE: LazyLock<HashMap<String, u32>> =
        LazyLock::new(|| rows(include_str!("../data/branch-interfaces.csv")).into_iter().collect());
    BY_TYPE.get(instance_type).copied()
}
