//! What the test account sells: instance types, prices and images. moto has none of the last two that is of use.

use jiff::Timestamp;
use serde_json::{Value, json};

use super::REGION;
use super::call::{Call, Reply};
use super::wire::{items, text};

/// Those with a subnet. The region has a fourth.
pub(crate) const ZONES: [&str; 3] = ["us-west-2a", "us-west-2b", "us-west-2c"];

/// Dollars an hour on demand. Unlike in every real price list, `m5.large` is the cheapest for amd64 and `c5.large`
/// the next, so a test can tell whose prices were used.
pub(super) const TYPES: [(&str, f64); 7] = [
    ("m5.large", 0.05),
    ("c5.large", 0.11),
    ("r5.large", 0.13),
    ("m5.xlarge", 0.3),
    ("m6g.large", 0.04),
    ("g4dn.xlarge", 0.6),
    ("m5.metal", 5.0),
];

/// The releases of the `al2023` alias. The last is the latest.
pub(crate) const RELEASES: [&str; 2] = ["v20260101", "v20260201"];

/// Spot is cheapest in the second zone.
pub(crate) fn price(instance_type: &str, zone: &str, is_spot: bool) -> Option<f64> {
    let (_, on_demand) = TYPES.iter().find(|(name, _)| *name == instance_type)?;
    let percent = if is_spot { [40.0, 30.0, 50.0][ZONES.iter().position(|it| *it == zone)?] } else { 100.0 };
    Some(on_demand * percent / 100.0)
}

pub(crate) fn image_id(release: &str, architecture: &str) -> String {
    format!("ami-{:0>9}{}", if architecture == "arm64" { "a64" } else { "86" }, &release[1..])
}

/// Each release and architecture, with the image's name.
fn image_names() -> impl Iterator<Item = (&'static str, &'static str, String)> {
    let named = |release, arch| (release, arch, format!("amazon-eks-node-al2023-{arch}-standard-1.34-{release}"));
    RELEASES.into_iter().flat_map(move |release| ["x86_64", "arm64"].map(|arch| named(release, arch)))
}

pub(super) fn images() -> Value {
    let image = |(release, architecture, name): (&str, &str, String)| {
        json!({
            "ami_id": image_id(release, architecture),
            "name": name,
            "architecture": architecture,
            "creation_date": format!("{}-{}-01T00:00:00Z", &release[1..5], &release[5..7]),
            "owner_id": "602401143452",
            "public": true,
            "virtualization_type": "hvm",
        })
    };
    image_names().map(image).collect()
}

/// The public parameters, which moto neither has nor lets anyone write. They exist only for the cluster's `version`.
pub(super) fn get_parameter(call: &Call, version: &str) -> Reply {
    let wanted = text(&call.input["Name"]);
    let is_wanted = |(release, architecture, name): &(&str, &str, String)| {
        let folder = format!("/aws/service/eks/optimized-ami/{version}/amazon-linux-2023/{architecture}/standard");
        wanted == format!("{folder}/{}/image_id", name.replace("1.34", version))
            || (RELEASES.last() == Some(release) && wanted == format!("{folder}/recommended/image_id"))
    };
    match image_names().find(is_wanted) {
        Some((release, architecture, _)) => {
            let value = image_id(release, architecture);
            call.reply(&json!({"Parameter": {"Name": wanted, "Type": "String", "Value": value, "Version": 1}}))
        }
        None => call.invalid("ParameterNotFound", ""),
    }
}

/// Besides the prices that count there are others, for a query that lacks a filter to trip over.
pub(super) fn get_products(call: &Call) -> Value {
    let decoys = [("operatingSystem", "Windows"), ("preInstalledSw", "SQL Std"), ("capacitystatus", "Unused")];
    let mut products = Vec::new();
    for (name, dollars) in TYPES {
        let (tenancy, family) = match name.ends_with(".metal") {
            true => ("Dedicated", "Compute Instance (bare metal)"),
            false => ("Shared", "Compute Instance"),
        };
        let attributes = json!({
            "instanceType": name, "regionCode": REGION, "operatingSystem": "Linux", "preInstalledSw": "NA",
            "capacitystatus": "Used", "marketoption": "OnDemand", "tenancy": tenancy, "productFamily": family,
            "ServiceCode": "AmazonEC2",
        });
        products.push((attributes.clone(), dollars));
        for (field, value) in decoys {
            let mut decoy = attributes.clone();
            decoy[field] = value.into();
            products.push((decoy, 9.0));
        }
    }
    let filters = items(&call.input["Filters"]);
    products.retain(|(attributes, _)| filters.iter().all(|it| attributes[text(&it["Field"])] == it["Value"]));
    let listing = |(attributes, dollars): (Value, f64)| {
        let rate = json!({"unit": "Hrs", "pricePerUnit": {"USD": format!("{dollars:.10}")}});
        let terms = json!({"OnDemand": {"SKU.TERM": {"priceDimensions": {"SKU.TERM.RATE": rate}}}});
        let product = json!({"productFamily": attributes["productFamily"], "attributes": attributes});
        json!({"product": product, "terms": terms}).to_string()
    };
    json!({"FormatVersion": "aws_v1", "PriceList": products.into_iter().map(listing).collect::<Value>()})
}

pub(super) fn spot_price_history(call: &Call) -> Value {
    let wanted = call.filter("product-description").unwrap_or(items(&call.input["ProductDescription"]));
    let mut rows = Vec::new();
    for (product, factor) in [("Linux/UNIX", 1.0), ("Windows", 9.0)] {
        for ((name, _), zone) in TYPES.iter().flat_map(|it| ZONES.map(|zone| (it, zone))) {
            let dollars = price(name, zone, true).unwrap_or_default() * factor;
            rows.push(json!({
                "instanceType": name, "availabilityZone": zone, "productDescription": product,
                "spotPrice": format!("{dollars:.6}"), "timestamp": format!("{:.3}", Timestamp::now()),
            }));
        }
    }
    rows.retain(|row| wanted.is_empty() || wanted.contains(&row["productDescription"]));
    json!({"spotPriceHistorySet": rows})
}
