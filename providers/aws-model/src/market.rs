//! What EC2 sells in one region.

use std::collections::{BTreeMap, BTreeSet};

use joiner_model::Estimate;

use crate::hardware::Hardware;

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
    /// By type, then by zone. While it is `None`, typical discounts stand in.
    pub spot: Option<BTreeMap<String, BTreeMap<String, f64>>>,
    /// Where the prices come from, as a phrase for people.
    pub price_source: String,
    pub estimates: Vec<Estimate>,
    /// Whether the prices are the user's, and final: nothing is added, and on-demand prices stand in for spot ones.
    pub is_verbatim: bool,
}

impl Market {
    /// The market under an account's names for its zones, each with its ID if that is known. It may have been recorded
    /// in another account, or even in another region.
    pub(crate) fn in_account(&self, zones: &BTreeMap<String, Option<String>>) -> Self {
        let mut seen = self.clone();
        let Some(region) = zones.keys().next().map(|zone| region_of(zone)) else { return seen };
        let mut estimate = |subject: String, basis: String| {
            seen.estimates.push(Estimate { subject: subject.into(), basis: basis.into() })
        };
        if zones.keys().any(|zone| zone[region_of(zone).len()..].starts_with('-')) {
            estimate("Local Zones".to_owned(), "Local Zones get their region's prices, and cost more.".to_owned());
        }
        if region != self.name {
            estimate(format!("all of {region}"), format!("The prices are those of {}, not of {region}.", self.name));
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
        let names: Vec<_> = zones.iter().map(|(zone, id)| (zone, recorded_as(zone, id))).collect();
        if region != self.name || names.iter().any(|(zone, recorded)| *zone != recorded) {
            seen.zone_ids.clear();
        }
        seen.zone_ids.extend(zones.iter().filter_map(|(zone, id)| Some((zone.clone(), id.clone()?))));
        let all = || self.offered.values().flatten().cloned().collect();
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
pub(crate) fn region_of(zone: &str) -> &str {
    let number = zone.find(|c: char| c.is_ascii_digit()).unwrap_or(zone.len());
    zone[number..].find(|c: char| !c.is_ascii_digit()).map_or(zone, |length| &zone[..number + length])
}
