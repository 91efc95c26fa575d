//! A request for one instance.

use joiner_crds::NodeClaim;
use joiner_model::{Catalog, InstanceType, Offering, Requirements, Resources};

use crate::{NodeClass, Shortage};

#[derive(Clone, Copy, Debug)]
pub struct Launch<'a> {
    pub claim: &'a NodeClaim,
    pub class: &'a NodeClass,
    /// The class's catalogue as the planner sees it, with overlays and known shortages worked in.
    pub catalog: &'a Catalog,
    /// The claim's, parsed.
    pub requirements: &'a Requirements,
    /// The claim's, parsed.
    pub requests: &'a Resources,
}

/// One way to meet a claim.
#[derive(Clone, Copy, Debug)]
pub struct Offer<'a> {
    pub instance_type: &'a InstanceType,
    pub offering: &'a Offering,
}

impl<'a> Launch<'a> {
    /// The available offerings that meet the claim and hold its requests, cheapest first. Ties keep the catalogue's
    /// order.
    pub fn offers(&self) -> Vec<Offer<'a>> {
        // Any other key is a custom label, which the claim brings itself.
        let modern =
            self.requirements.iter().map(|(key, wanted)| (self.catalog.aliases.get(key).unwrap_or(key), wanted));
        let tests: Vec<_> = modern.filter(|(key, _)| self.is_set_by_cloud(key)).collect();
        let mut offers = Vec::new();
        for instance_type in self.catalog.types.iter().filter(|it| self.requests.fits_in(&it.allocatable)) {
            for offering in instance_type.offerings.iter().filter(|offering| offering.available) {
                let label = |key| instance_type.label(offering, key).map(|value| &**value);
                if tests.iter().all(|(key, wanted)| wanted.matches(label(key))) {
                    offers.push(Offer { instance_type, offering });
                }
            }
        }
        offers.sort_by_key(|offer| offer.offering.price);
        offers
    }

    fn is_set_by_cloud(&self, key: &str) -> bool {
        let has = |it: &InstanceType| {
            it.labels.contains_key(key) || it.offerings.iter().any(|offering| offering.labels.contains_key(key))
        };
        self.catalog.keys.contains(key) || self.catalog.types.iter().any(has)
    }
}

impl Offer<'_> {
    pub fn shortage(&self) -> Shortage {
        Shortage { instance_type: self.instance_type.name.clone(), offering: (*self.offering.labels).clone() }
    }
}
