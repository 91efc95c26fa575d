//! An account's catalogue as a file.

use joiner_aws_model::{CatalogInputs, Market, catalog_file};
use serde_json::json;

use crate::offerings::{market, on_sale};
use crate::{settings, subnets};

/// Never edit it: users have files like it.
const VERSION_1: &str = include_str!("ec2-catalog-v1.json");

#[test]
fn what_is_written_reads_back_and_version_1_still_opens() {
    let expected = Market { price_source: "made-up prices, exported from r-1 on 2026-12-01".to_owned(), ..market() };
    let written = catalog_file::write(&market(), "2026-12-01T08:00:00.5Z".parse().unwrap());
    for text in [&written, VERSION_1] {
        assert_eq!(catalog_file::read(text).as_ref(), Ok(&expected));
    }
}

#[test]
fn a_damaged_file_is_refused_with_the_place_of_the_fault() {
    let changed = |from: &str, to: &str| VERSION_1.replacen(from, to, 1);
    let cases = [
        (changed("\"version\": 1", "\"version\": 2, \"new\": true"), "version: is 2, and this release reads 1"),
        (changed("\"vcpus\": 2", "\"vcpus\": \"two\""), "instanceTypes[0].hardware.vcpus: invalid type"),
        (changed("onDemandPrice", "ondemandPrice"), "unknown field `ondemandPrice`"),
        (changed("0.04", "-0.04"), "instanceTypes[0]: \"m5.large\" has a price that cannot be right"),
        (changed("t3.large", "m5.large"), "instanceTypes[1]: \"m5.large\" is listed twice"),
        (changed("r-1c", "r-1d"), "instanceTypes[1]: \"t3.large\" is offered in a zone"),
        (changed("amd64", "x86_64"), "has an unknown arch"),
        (changed("\"ipv4PerInterface\": 10", "\"ipv4PerInterface\": 4000000000"), "more interfaces or addresses"),
        (VERSION_1[..400].to_owned(), "EOF"),
        (format!("// a comment\n{VERSION_1}"), "line 1 column 1"),
        (VERSION_1.repeat(2), "trailing characters"),
    ];
    for (text, expected) in cases {
        let error = catalog_file::read(&text).unwrap_err();
        assert!(error.contains(expected), "{error}");
    }
}

#[test]
fn another_accounts_file_is_matched_by_zone_id() {
    let swapped = settings(json!({"status": {"subnets": subnets(&[("r-1a", "az2"), ("r-1b", "az1")])}}));
    let sold = market().estimate(&swapped, &CatalogInputs::default());
    assert_eq!(on_sale(&sold.types[0]), ["r-1a on-demand 0.1", "r-1a spot 0.04", "r-1b on-demand 0.1"]);
    assert_eq!(on_sale(&sold.types[1]), ["r-1b spot 0.03"]);

    let elsewhere = settings(json!({"status": {"subnets": subnets(&[("s-2a", "other")])}}));
    let sold = market().estimate(&elsewhere, &CatalogInputs::default());
    assert!(sold.spot_at_list_price && sold.price_source.contains("standing in for s-2"));
}
