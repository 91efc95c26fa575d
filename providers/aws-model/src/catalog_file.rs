//! An account's [`Market`] as a file, so that `joiner plan` can use its zones and spot prices.

use std::collections::{BTreeMap, BTreeSet};

use joiner_model::Timestamp;
use serde::{Deserialize, Serialize, de::DeserializeOwned};

use crate::{Hardware, Market};

pub(crate) const KIND: &str = "EC2Catalog";
const VERSION: u32 = 1;
/// Far beyond EC2's own figures. They keep a damaged file from overflowing a sum or filling the memory.
const MAX_ZONES: usize = 200;
const MAX_PER_CARD: u32 = 10_000;
const HIGHEST_PRICE: f64 = 1e6;

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct File {
    kind: String,
    version: u32,
    region: String,
    date: Timestamp,
    price_source: String,
    /// Each zone's ID, if it is known.
    zones: BTreeMap<String, Option<String>>,
    instance_types: Vec<Entry>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct Entry {
    hardware: Hardware,
    zones: BTreeSet<String>,
    on_demand_price: Option<f64>,
    /// By zone.
    #[serde(default)]
    spot_prices: BTreeMap<String, f64>,
}

/// The file's text. `date` is when the prices were asked for.
pub fn write(market: &Market, date: Timestamp) -> String {
    let entry = |hardware: &Hardware| {
        let zones = market.offered.iter().filter(|(_, types)| types.contains(&hardware.name));
        Entry {
            hardware: hardware.clone(),
            zones: zones.map(|(zone, _)| zone.clone()).collect(),
            on_demand_price: market.on_demand.get(&hardware.name).copied(),
            spot_prices: market.spot.as_ref().and_then(|spot| spot.get(&hardware.name)).cloned().unwrap_or_default(),
        }
    };
    let file = File {
        kind: KIND.to_owned(),
        version: VERSION,
        region: market.name.clone(),
        date: Timestamp::from_second(date.as_second()).unwrap_or(date),
        price_source: market.price_source.clone(),
        zones: market.offered.keys().map(|zone| (zone.clone(), market.zone_ids.get(zone).cloned())).collect(),
        instance_types: market.instance_types.iter().map(entry).collect(),
    };
    serde_json::to_string_pretty(&file).expect("it is plain data") + "\n"
}

/// The error names the field and the fix, but not the file.
pub fn read(text: &str) -> Result<Market, String> {
    #[derive(Deserialize)]
    struct Header {
        version: u32,
    }
    let Header { version } = parse(text)?;
    if version != VERSION {
        return Err(format!(
            "version: is {version}, and this release reads {VERSION}; export the file with this release"
        ));
    }
    let file: File = parse(text)?;
    if !(1..=MAX_ZONES).contains(&file.zones.len()) {
        return Err(format!("zones: has {} entries; list from 1 to {MAX_ZONES}", file.zones.len()));
    }
    if file.instance_types.is_empty() {
        return Err("instanceTypes: is empty; export the file again".to_owned());
    }

    let mut market = Market {
        price_source: format!("{}, exported from {} on {}", file.price_source, file.region, file.date.strftime("%F")),
        name: file.region,
        offered: file.zones.keys().map(|zone| (zone.clone(), BTreeSet::new())).collect(),
        zone_ids: file.zones.into_iter().filter_map(|(zone, id)| Some((zone, id?))).collect(),
        is_verbatim: true,
        ..Market::default()
    };
    let mut names = BTreeSet::new();
    for (index, entry) in file.instance_types.into_iter().enumerate() {
        let name = entry.hardware.name.clone();
        let fault = if names.insert(name.clone()) { entry.fault(&market) } else { Some("is listed twice; keep one") };
        if let Some(fault) = fault {
            return Err(format!("instanceTypes[{index}]: {name:?} {fault}"));
        }
        for (_, types) in market.offered.iter_mut().filter(|(zone, _)| entry.zones.contains(*zone)) {
            types.insert(name.clone());
        }
        market.on_demand.extend(entry.on_demand_price.map(|price| (name.clone(), price)));
        if !entry.spot_prices.is_empty() {
            market.spot.get_or_insert_default().insert(name, entry.spot_prices);
        }
        market.instance_types.push(entry.hardware);
    }
    Ok(market)
}

fn parse<T: DeserializeOwned>(text: &str) -> Result<T, String> {
    let explain = |error: String| {
        format!("{}; correct it, or export the file again", error.replace("f64", "a number").replace("u32", "a count"))
    };
    let mut json = serde_json::Deserializer::from_str(text);
    let parsed = serde_path_to_error::deserialize(&mut json).map_err(|error| explain(error.to_string()))?;
    json.end().map(|()| parsed).map_err(|error| explain(error.to_string()))
}

impl Entry {
    fn fault(&self, market: &Market) -> Option<&'static str> {
        let hardware = &self.hardware;
        let mut prices = self.on_demand_price.iter().chain(self.spot_prices.values());
        let mut counts = hardware.interfaces_per_card.iter().chain([&hardware.ipv4_per_interface]);
        if !prices.all(|price| *price > 0.0 && *price < HIGHEST_PRICE) {
            Some("has a price that cannot be right; write the price of an hour, above 0")
        } else if !self.zones.iter().all(|zone| market.offered.contains_key(zone)) {
            Some("is offered in a zone that the file's zones do not list; add it there")
        } else if !["amd64", "arm64"].contains(&hardware.arch.as_str()) {
            Some("has an unknown arch; write amd64 or arm64")
        } else if counts.any(|count| *count > MAX_PER_CARD) {
            Some("has more interfaces or addresses than any type; export the file again")
        } else {
            None
        }
    }
}
