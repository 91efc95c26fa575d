//! What EC2 sells in one region.

use std::collections::{BTreeMap, BTreeSet};

use joiner_model::Catalog;

use crate::{CatalogInputs, Hardware, NodeClass};

/// Zones and types go by name. Prices are for an hour of Linux.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Market {
    /// The region.
    pub name: String,
    pub instance_types: Vec<Hardware>,
    /// The types that each zone has.
    pub offered: BTreeMap<String, BTreeSet<String>>,
    pub zone_ids: BTreeMap<String, String>,
    /// By type.
    pub on_demand: BTreeMap<String, f64>,
    /// By type, then by zone. While it is `None`, the on-demand prices stand in.
    pub spot: Option<BTreeMap<String, BTreeMap<String, f64>>>,
    /// Where the prices come from, as a phrase for people.
    pub price_source: String,
}

impl Market {
    /// As [`crate::catalog`], from a market that may have been recorded in another account or region than the class's.
    pub fn estimate(&self, class: &NodeClass, inputs: &CatalogInputs) -> Catalog {
        crate::catalog(&self.adapted_to(class), class, inputs)
    }

    fn adapted_to(&self, class: &NodeClass) -> Self {
        let mut seen = self.clone();
        let Some(region) = class.zones.keys().next().map(|zone| region_of(zone)) else { return seen };
        if region != self.name {
            seen.name = region.to_owned();
            seen.price_source += &format!(", standing in for {region}, whose zones are assumed to have every type");
            seen.offered.clear();
            seen.spot = None;
        }
        // Accounts give a zone different names, but the same ID.
        let recorded_as = |zone: &String, id: &Option<String>| {
            let same_id = self.zone_ids.iter().find(|(_, recorded)| Some(*recorded) == id.as_ref());
            same_id.map_or(zone, |(name, _)| name).clone()
        };
        let names: Vec<_> = class.zones.iter().map(|(zone, id)| (zone, recorded_as(zone, id))).collect();
        if region != self.name || names.iter().any(|(zone, recorded)| *zone != recorded) {
            seen.zone_ids.clear();
        }
        let all = || self.instance_types.iter().map(|hardware| hardware.name.clone()).collect();
        for (zone, recorded) in &names {
            seen.offered.insert((*zone).clone(), self.offered.get(recorded).cloned().unwrap_or_else(all));
        }
        for prices in seen.spot.iter_mut().flat_map(BTreeMap::values_mut) {
            let moved: Vec<_> = names.iter().map(|(zone, recorded)| (*zone, prices.get(recorded).copied())).collect();
            for (zone, price) in moved {
                prices.remove(zone);
                prices.extend(price.map(|price| (zone.clone(), price)));
            }
        }
        seen
    }
}

/// A zone's name up to the end of its first number: `us-west-2` for `us-west-2b` and for `us-west-2-lax-1a`.
fn region_of(zone: &str) -> &str {
    let number = zone.find(|c: char| c.is_ascii_digit()).unwrap_or(zone.len());
    zone[number..].find(|c: char| !c.is_ascii_digit()).map_or(zone, |length| &zone[..number + length])
}
