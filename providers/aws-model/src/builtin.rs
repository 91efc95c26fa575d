//! The catalogue that is compiled in. `cargo xtask catalog` writes its data.

use std::{
    collections::BTreeMap,
    sync::{Arc, LazyLock},
};

use joiner_model::{Catalog, Labels, Offering, Price, keys, labels};
use serde::Deserialize;

use crate::{
    Machine, NodeClass, Overheads,
    class::Zone,
    instance_type,
    labels::{EBS_ZONE, ZONE_ID, well_known},
};

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Source {
    region: String,
    prices_date: String,
    /// Zone IDs by zone name, in the account that the data was recorded in.
    zones: BTreeMap<String, String>,
}

/// The columns after a machine's.
#[derive(Deserialize)]
struct Sale {
    /// The last letter of each zone that has the type.
    zones: String,
    usd_per_hour: Option<f64>,
}

static SOURCE: LazyLock<Source> =
    LazyLock::new(|| serde_json::from_str(include_str!("../data/source.json")).expect("the data is our own"));

static ROWS: LazyLock<Vec<(Machine, Sale)>> = LazyLock::new(|| rows().expect("the data is our own"));

fn rows() -> csv::Result<Vec<(Machine, Sale)>> {
    let mut reader = csv::Reader::from_reader(&include_bytes!("../data/instance-types.csv")[..]);
    let headers = reader.headers()?.clone();
    let parse = |row: csv::StringRecord| Ok((row.deserialize(Some(&headers))?, row.deserialize(Some(&headers))?));
    reader.records().map(|row| parse(row?)).collect()
}

/// Real EC2 types as `class` would launch them, at the on-demand list prices of one region and one day.
///
/// Each type has offerings in every zone, so that existing nodes keep a price. Only those that could be launched are
/// available. If the class's status names subnets, they decide the region and the zones.
pub fn builtin_catalog(class: &NodeClass) -> Catalog {
    let region = class.zones.first().map_or(&*SOURCE.region, |zone| region_of(&zone.name));
    let places = places(class, region);
    let types = ROWS.iter().map(|(machine, sale)| {
        let mut instance_type = instance_type(machine, class, Overheads::default());
        let has_room = [keys::CPU, keys::MEMORY].iter().all(|resource| instance_type.allocatable.get(resource) > 0);
        let launches = has_room && sale.usd_per_hour.is_some() && class.suits(machine);
        let price = Price::from_dollars(sale.usd_per_hour.unwrap_or_default());
        for place in &places {
            let available =
                launches && place.has_subnet && place.letter.is_none_or(|letter| sale.zones.contains(letter));
            for labels in [&place.on_demand].into_iter().chain(machine.spot.then_some(&place.spot)) {
                instance_type.offerings.push(Offering {
                    labels: labels.clone(),
                    price,
                    available,
                    ..Offering::default()
                });
            }
        }
        instance_type
    });
    let mut price_source = format!("AWS's on-demand Linux list prices for {} of {}", SOURCE.region, SOURCE.prices_date);
    if region != SOURCE.region {
        price_source += &format!(", standing in for {region}, whose zones are assumed to have every type");
    }
    Catalog {
        types: types.collect(),
        keys: well_known().map(Into::into).collect(),
        aliases: labels([(EBS_ZONE, keys::ZONE)]),
        price_source: price_source.into(),
        spot_at_list_price: true,
    }
}

struct Place {
    on_demand: Arc<Labels>,
    spot: Arc<Labels>,
    has_subnet: bool,
    /// The zone's letter in the data, if the data has the zone.
    letter: Option<char>,
}

fn places(class: &NodeClass, region: &str) -> Vec<Place> {
    let place = |zone: &Zone, has_subnet| {
        let sold_as = |capacity_type| {
            let known = [(keys::REGION, region), (keys::ZONE, &zone.name), (keys::CAPACITY_TYPE, capacity_type)];
            Arc::new(labels(known.into_iter().chain(zone.id.as_deref().map(|id| (ZONE_ID, id)))))
        };
        // Accounts give a zone different names, but the same ID.
        let recorded =
            SOURCE.zones.iter().find(|(name, id)| zone.id.as_ref().map_or(**name == zone.name, |own| own == *id));
        let letter = recorded.and_then(|(name, _)| name.chars().last());
        Place { on_demand: sold_as(keys::ON_DEMAND), spot: sold_as(keys::SPOT), has_subnet, letter }
    };
    let mut places: Vec<_> = class.zones.iter().map(|zone| place(zone, true)).collect();
    if region == SOURCE.region {
        let unresolved = class.zones.is_empty();
        let others = SOURCE.zones.iter().filter(|(name, _)| class.zones.iter().all(|zone| zone.name != **name));
        places.extend(
            others
                .map(|(name, id)| place(&Zone { name: name.clone(), id: unresolved.then(|| id.clone()) }, unresolved)),
        );
    }
    places
}

/// A zone's name up to the end of its first number: `us-west-2` for `us-west-2b` and for `us-west-2-lax-1a`.
fn region_of(zone: &str) -> &str {
    let number = zone.find(|c: char| c.is_ascii_digit()).unwrap_or(zone.len());
    zone[number..].find(|c: char| !c.is_ascii_digit()).map_or(zone, |length| &zone[..number + length])
}
