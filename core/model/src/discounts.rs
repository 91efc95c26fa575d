//! Flat discounts that a user has negotiated with the cloud.

use std::str::FromStr;

use crate::{Catalog, keys};

/// The share off an instance's price, by capacity type. Written as `on-demand=10%,spot=5%`.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Discounts {
    on_demand: f64,
    spot: f64,
}

impl FromStr for Discounts {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        const FIX: &str = "write percentages below 100% for on-demand, spot or both, such as on-demand=10%,spot=5%";
        let mut discounts = Self::default();
        for entry in text.split(',').filter(|entry| !entry.trim().is_empty()) {
            let (name, percent) = entry.split_once('=').ok_or(FIX)?;
            let share = match name.trim() {
                keys::ON_DEMAND => &mut discounts.on_demand,
                keys::SPOT => &mut discounts.spot,
                _ => return Err(FIX),
            };
            let percent = percent.trim().strip_suffix('%').and_then(|number| number.parse::<f64>().ok());
            *share = percent.filter(|percent| (0.0..100.0).contains(percent)).ok_or(FIX)? / 100.0;
        }
        Ok(discounts)
    }
}

impl Discounts {
    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    /// Lowers the instances' prices, and leaves the extras.
    pub fn apply(&self, catalog: &mut Catalog) {
        if self.is_empty() {
            return;
        }
        for offering in catalog.types.iter_mut().flat_map(|it| &mut it.offerings) {
            let left = match offering.capacity_type().map(|it| &**it) {
                Some(keys::ON_DEMAND) => 1.0 - self.on_demand,
                Some(keys::SPOT) => 1.0 - self.spot,
                _ => continue,
            };
            let instance = offering.instance_price().scaled(left);
            offering.spot_premium = offering.spot_premium.scaled(left);
            offering.price = instance + offering.spot_premium + offering.extras;
        }
        catalog.price_source = format!("{}, less the negotiated discount", catalog.price_source).into();
    }
}
