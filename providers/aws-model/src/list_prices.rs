//! A region's built-in on-demand prices: its own list if one is recorded, or else another region's, scaled.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use crate::labels::{category_and_generation, family_of};
use crate::tables::{FACTORS, OTHER_FAMILIES, PRICES, SOURCE, column};

pub struct ListPrices {
    /// Those of China are in yuan.
    pub by_type: BTreeMap<String, f64>,
    /// Where they come from, as a phrase for people.
    pub source: String,
    /// Whether they are derived from another region's.
    pub is_estimate: bool,
}

/// `None` for a region of which nothing is known.
pub fn list_prices(region: &str) -> Option<ListPrices> {
    let recorded = |region: &str| {
        let source = format!("AWS's on-demand Linux list prices for {region} of {}", SOURCE.prices_dates.get(region)?);
        Some(ListPrices { by_type: column(PRICES, region)?, source, is_estimate: false })
    };
    if let Some(own) = recorded(region) {
        return Some(own);
    }
    if region == "cn-northwest-1" {
        let ListPrices { by_type, source, .. } = recorded("cn-north-1")?;
        return Some(ListPrices { by_type, source: format!("{source}, standing in for {region}"), is_estimate: true });
    }
    let factors = column(FACTORS, region)?;
    let ListPrices { mut by_type, source, .. } = recorded(&SOURCE.region)?;
    let mut by_family = BTreeMap::new();
    for (name, price) in &mut by_type {
        let factor = *by_family.entry(family_of(name)).or_insert_with_key(|family| factor(&factors, family));
        *price = (*price * factor? * 1e5).round() / 1e5;
    }
    let source = format!("{source}, scaled to {region} by the ratios of {}", SOURCE.factors_date);
    Some(ListPrices { by_type, source, is_estimate: true })
}

/// A new family is priced like its predecessors: in ap-south-1, Graviton and AMD types cost a third less than others.
/// So one that has no factor takes that of its nearest relative in its category.
fn factor(factors: &BTreeMap<String, f64>, family: &str) -> Option<f64> {
    let (category, generation, options) = parts(family);
    let likeness = |other: &str| {
        let (_, other_generation, other_options) = parts(other);
        let both_or_neither = |option| options.contains(option) == other_options.contains(option);
        let same_processor = options.chars().next() == other_options.chars().next();
        let distance = Reverse(generation.abs_diff(other_generation));
        (
            other == family,
            same_processor,
            both_or_neither('d'),
            both_or_neither('n'),
            distance,
            options == other_options,
        )
    };
    let relatives = factors.iter().filter(|(other, _)| parts(other).0 == category);
    relatives
        .max_by_key(|(other, _)| likeness(other))
        .map(|(_, factor)| factor)
        .or(factors.get(OTHER_FAMILIES))
        .copied()
}

/// `m`, 7 and `gd` for `m7gd`.
fn parts(family: &str) -> (&str, u32, &str) {
    let (category, generation) = category_and_generation(family);
    (category, generation.parse().unwrap_or(0), family[category.len()..].trim_start_matches(generation))
}
