//! On-demand prices from the price list, and spot prices from EC2.

use std::collections::BTreeMap;
use std::time::SystemTime;

use aws_sdk_ec2::types::SpotPrice;
use aws_sdk_pricing::types::{Filter, FilterType};
use futures::future::try_join;
use joiner_aws_interface::Settings;
use serde_json::Value;

use crate::api::{self, AwsError, Clients};

/// By type.
pub(super) type OnDemandPrices = BTreeMap<String, f64>;
/// By type, then by zone.
pub(super) type SpotPrices = BTreeMap<String, BTreeMap<String, f64>>;

/// Empty where the price list is out of reach. It takes no credentials of GovCloud or of the secret regions.
pub(super) async fn on_demand(aws: &Clients, settings: &Settings) -> Result<OnDemandPrices, AwsError> {
    if settings.isolated_vpc || aws.region.starts_with("us-gov") || aws.region.contains("-iso") {
        return Ok(OnDemandPrices::new());
    }
    let shared = products(aws, "Shared", "Compute Instance");
    let (shared, metal) = try_join(shared, products(aws, "Dedicated", "Compute Instance (bare metal)")).await?;
    not_empty("GetProducts", metal.into_iter().chain(shared).collect())
}

async fn products(aws: &Clients, tenancy: &str, family: &str) -> Result<Vec<(String, f64)>, AwsError> {
    let terms = [
        ("regionCode", &*aws.region),
        ("operatingSystem", "Linux"),
        ("preInstalledSw", "NA"),
        ("capacitystatus", "Used"),
        ("marketoption", "OnDemand"),
        ("tenancy", tenancy),
        ("productFamily", family),
    ];
    let filter =
        |(field, value)| Filter::builder().r#type(FilterType::TermMatch).field(field).value(value).build().ok();
    let filters = terms.into_iter().map(filter).collect();
    let request = aws.pricing.get_products().service_code("AmazonEC2").set_filters(filters).max_results(100);
    let currency = if aws.region.starts_with("cn-") { "CNY" } else { "USD" };
    let send = |token| request.clone().set_next_token(token).send();
    // Each page is read at once: the whole list has tens of megabytes.
    api::pages("GetProducts", send, |page| {
        (Some(page.price_list().iter().filter_map(|it| product_price(it, currency)).collect()), page.next_token)
    })
    .await
}

fn product_price(json: &str, currency: &str) -> Option<(String, f64)> {
    let product: Value = serde_json::from_str(json).ok()?;
    let terms = product["terms"]["OnDemand"].as_object()?.values();
    let mut rates = terms.filter_map(|term| term["priceDimensions"].as_object()).flat_map(|it| it.values());
    let price = rates.find_map(|rate| positive(rate["pricePerUnit"][currency].as_str()?))?;
    Some((product["product"]["attributes"]["instanceType"].as_str()?.into(), price))
}

pub(super) async fn spot(aws: &Clients) -> Result<SpotPrices, AwsError> {
    let action = "DescribeSpotPriceHistory";
    // With a start time of now, EC2 returns only the current prices.
    let request = aws.ec2.describe_spot_price_history().start_time(SystemTime::now().into()).max_results(1000);
    let request = request.product_descriptions("Linux/UNIX").product_descriptions("Linux/UNIX (Amazon VPC)");
    let send = |token| request.clone().set_next_token(token).send();
    not_empty(action, latest(api::pages(action, send, |page| (page.spot_price_history, page.next_token)).await?))
}

fn latest(mut history: Vec<SpotPrice>) -> SpotPrices {
    history.sort_by_key(|row| row.timestamp);
    let mut prices = SpotPrices::new();
    for row in history {
        let price = row.spot_price.as_deref().and_then(positive);
        if let (Some(name), Some(zone), Some(price)) = (row.instance_type, row.availability_zone, price) {
            prices.entry(name.as_str().into()).or_default().insert(zone, price);
        }
    }
    prices
}

fn positive(text: &str) -> Option<f64> {
    text.parse().ok().filter(|amount: &f64| amount.is_finite() && *amount > 0.0)
}

/// An empty answer is a fault, and must not replace what is known.
pub(super) fn not_empty<T>(action: &'static str, all: BTreeMap<String, T>) -> Result<BTreeMap<String, T>, AwsError> {
    if all.is_empty() { Err(AwsError::of(action, "EmptyReply", "it lists no instance type")) } else { Ok(all) }
}

#[cfg(test)]
mod tests {
    use aws_sdk_ec2::primitives::DateTime;
    use serde_json::json;

    use super::*;

    #[test]
    fn a_product_has_a_price_only_if_it_is_positive_and_in_the_regions_currency() {
        let product = |amount: &str| {
            let terms = json!({"OnDemand": {"A.B": {"priceDimensions": {"A.B.C": {"pricePerUnit": {"CNY": amount}}}}}});
            json!({"product": {"attributes": {"instanceType": "m5.large"}}, "terms": terms}).to_string()
        };
        assert_eq!(product_price(&product("0.6780"), "CNY"), Some(("m5.large".into(), 0.678)));
        for (json, currency) in [(product("0.6780"), "USD"), (product("0.000"), "CNY"), ("{".into(), "CNY")] {
            assert_eq!(product_price(&json, currency), None);
        }
    }

    #[test]
    fn the_latest_spot_price_of_a_zone_counts() {
        let row = |(second, zone, price): (i64, &str, &str)| {
            let row = SpotPrice::builder().instance_type("m5.large".into()).timestamp(DateTime::from_secs(second));
            row.availability_zone(zone).spot_price(price).build()
        };
        let prices = latest([(2, "a", "0.2"), (1, "a", "0.1"), (1, "b", "NaN")].map(row).into());
        assert_eq!(prices["m5.large"], [("a".into(), 0.2)].into());
    }
}
