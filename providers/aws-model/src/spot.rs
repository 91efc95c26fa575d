//! What a spot pool costs, and what a launch that may get any of many pools is likely to pay.

use std::collections::BTreeMap;

use joiner_model::{Estimate, keys};

use crate::labels::{category_and_generation, family_of};
use crate::market::Market;
use crate::tables::{OTHER_FAMILIES, SOURCE, SPOT_DISCOUNTS, SPOT_INTERRUPTIONS, column};

/// The bands of AWS's Spot Instance Advisor.
const BANDS: [&str; 5] = ["under 5%", "5-10%", "10-15%", "15-20%", "over 20%"];

pub(crate) struct SpotPrices<'a> {
    market: &'a Market,
    /// Percent, by family. Empty unless they stand in for real prices.
    discounts: BTreeMap<String, f64>,
    bands: BTreeMap<String, usize>,
    /// By category: the median pool's price, as a share of its on-demand price.
    medians: BTreeMap<&'a str, f64>,
}

impl<'a> SpotPrices<'a> {
    pub(crate) fn new(market: &'a Market) -> Self {
        let bands = column(SPOT_INTERRUPTIONS, &market.name).unwrap_or_default();
        let mut prices = Self { market, discounts: BTreeMap::new(), bands, medians: BTreeMap::new() };
        if market.is_verbatim {
            return prices;
        }
        if market.spot.is_none() {
            let recorded = [&market.name, &SOURCE.region].into_iter().find_map(|it| column(SPOT_DISCOUNTS, it));
            prices.discounts = recorded.unwrap_or_default();
        }
        let mut shares = BTreeMap::<_, Vec<f64>>::new();
        for (zone, name) in market.offered.iter().flat_map(|(zone, types)| types.iter().map(move |it| (zone, it))) {
            if let Some((own, list)) = prices.of_pool(name, zone).zip(market.on_demand.get(name)) {
                shares.entry(category_of(name)).or_default().push(own / list);
            }
        }
        for (category, mut shares) in shares {
            shares.sort_by(f64::total_cmp);
            prices.medians.insert(category, shares[shares.len() / 2]);
        }
        prices
    }

    pub(crate) fn of_pool(&self, name: &str, zone: &str) -> Option<f64> {
        if let Some(real) = &self.market.spot {
            return real.get(name)?.get(zone).copied();
        }
        let percent = self.discounts.get(family_of(name)).or(self.discounts.get(OTHER_FAMILIES));
        Some(self.market.on_demand.get(name)? * (1.0 - percent.map_or(0.0, |percent| percent / 100.0)))
    }

    /// `price-capacity-optimized` takes a pool with spare capacity, which is seldom the cheapest. So no launch counts on
    /// a deeper discount than its category's median.
    pub(crate) fn least_for_a_launch(&self, name: &str) -> Option<f64> {
        Some(self.market.on_demand.get(name)? * self.medians.get(category_of(name))?)
    }

    pub(crate) fn interruptions(&self, name: &str) -> Option<&'static str> {
        BANDS.get(*self.bands.get(family_of(name))?).copied()
    }

    pub(crate) fn estimate(&self) -> Option<Estimate> {
        let basis = match self.market.is_verbatim {
            true => "On-demand list prices stand in for spot prices, so spot nodes should cost less than shown.".into(),
            false => {
                format!("Spot prices are from the typical discounts of {}; today's may differ much.", SOURCE.spot_date)
            }
        };
        self.market.spot.is_none().then(|| Estimate { subject: keys::SPOT.into(), basis: basis.into() })
    }
}

fn category_of(name: &str) -> &str {
    category_and_generation(family_of(name)).0
}
