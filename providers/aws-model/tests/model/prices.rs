//! The built-in regions, and all that goes into a node's price.

use joiner_aws_model::{CatalogInputs, Market, NodeClass, catalog, list_prices};
use joiner_model::{Catalog, Offering, Price};
use serde_json::{Value, json};

use crate::offerings::market;
use crate::settings;

fn offering(catalog: &Catalog, name: &str, capacity_type: &str) -> Offering {
    let mut all = catalog.instance_type(name).expect("a known type").offerings.iter();
    all.find(|it| it.available && it.capacity_type() == Some(&capacity_type.into())).expect("it is sold").clone()
}

#[track_caller]
fn assert_near(price: Price, dollars: f64) {
    assert!((price.dollars() - dollars).abs() < 1e-6, "{} is not {dollars}", price.dollars());
}

/// The figures are from AWS's price list of 2026. m8g and r8i are newer than the factors.
#[test]
fn derived_prices_are_within_one_percent_of_the_regions_own() {
    for (region, name, listed) in [
        ("eu-west-1", "m5.large", 0.107),
        ("sa-east-1", "m5.large", 0.153),
        ("ap-south-1", "m8g.xlarge", 0.12832),
        ("ap-northeast-1", "c7i.large", 0.11235),
        ("eu-central-1", "r8i.large", 0.16758),
        ("us-west-2", "p5.48xlarge", 55.04),
    ] {
        let derived = list_prices(region).unwrap().by_type[name];
        assert!((derived / listed - 1.0).abs() < 0.01, "{name} in {region}: {derived}");
    }
    assert!(["xx-new-1", "family", ""].iter().all(|region| list_prices(region).is_none()));
}

#[test]
fn a_region_has_its_own_zones_and_types() {
    let tokyo = Market::of_region("ap-northeast-1").unwrap();
    assert_eq!(Vec::from_iter(tokyo.offered.keys()), ["ap-northeast-1a", "ap-northeast-1c", "ap-northeast-1d"]);
    let has_gpu = |region| Market::of_region(region).unwrap().offered.values().any(|it| it.contains("p5.48xlarge"));
    assert_eq!(["us-west-2", "me-south-1"].map(has_gpu), [true, false]);
    let unrecorded = Market::of_region("us-gov-west-1").unwrap();
    assert_eq!((unrecorded.offered.len(), &*unrecorded.estimates[0].subject), (3, "types on offer"));
}

#[test]
fn a_price_includes_the_classs_disks_address_and_licence() {
    let extras = |spec: Value, public_subnets| {
        let inputs = CatalogInputs { public_subnets, ..CatalogInputs::default() };
        let market = Market { is_verbatim: false, ..market() };
        let sold = offering(&catalog(&market, &settings(json!({"spec": spec})), &inputs), "m5.large", "on-demand");
        assert_near(sold.price - sold.extras, 0.1);
        sold.extras
    };
    let root = 20.0 * 0.08 / 730.0;
    assert_near(extras(json!({}), false), root);
    assert_near(extras(json!({}), true), root + 0.005);
    assert_near(extras(json!({"associatePublicIPAddress": true}), false), root + 0.005);
    assert_near(extras(json!({"associatePublicIPAddress": false}), true), root);
    let disk = |device, ebs| json!({"blockDeviceMappings": [{"deviceName": device, "ebs": ebs}]});
    let fast = json!({"volumeSize": "100Gi", "volumeType": "gp3", "iops": 4000, "throughput": 225});
    assert_near(extras(disk("/dev/xvda", fast), false), (8.0 + 5.0 + 4.0) / 730.0);
    let second = json!({"volumeSize": "100Gi", "volumeType": "io2", "iops": 1000});
    assert_near(extras(disk("/dev/xvdb", second), false), root + (12.5 + 65.0) / 730.0);
    assert_near(extras(json!({"amiFamily": "Windows2022"}), false), 2.5 * root + 0.092);
}

#[test]
fn a_burstable_type_is_planned_with_credits_for_all_its_cpu() {
    let sold = Market::builtin().estimate(&NodeClass::default(), &CatalogInputs::default());
    let credits = |name| offering(&sold, name, "on-demand").extras - offering(&sold, "m5.large", "on-demand").extras;
    assert_near(credits("t3a.large"), (1.93 - 0.6) * 0.05);
    assert_near(credits("t4g.xlarge"), (3.92 - 1.6) * 0.04);
    assert_near(credits("trn1.2xlarge"), 0.0);
}

#[test]
fn a_spot_launch_counts_on_no_deeper_discount_than_the_median() {
    let mut market = Market { is_verbatim: false, ..market() };
    market.offered.values_mut().for_each(|types| types.extend(["m5.large".to_owned()]));
    let pools = [("r-1a", 0.01), ("r-1b", 0.04), ("r-1c", 0.06)].map(|(zone, price)| (zone.to_owned(), price));
    market.spot = Some([("m5.large".to_owned(), pools.into())].into());
    let prices = |market: &Market| {
        let sold = catalog(market, &NodeClass::default(), &CatalogInputs::default());
        let spot = sold.types[0].offerings.iter().filter(|it| &**it.capacity_type().unwrap() == "spot");
        Vec::from_iter(spot.map(|it| [it.instance_price().dollars(), (it.price - it.extras).dollars()]))
    };
    assert_eq!(prices(&market), [[0.01, 0.04], [0.04, 0.04], [0.06, 0.06]]);
    assert_eq!(prices(&Market { is_verbatim: true, ..market }), [[0.01; 2], [0.04; 2], [0.06; 2]]);
}

#[test]
fn typical_discounts_stand_in_until_spot_prices_are_known() {
    for region in ["eu-west-1", "us-gov-west-1"] {
        let sold = Market::of_region(region).unwrap().estimate(&NodeClass::default(), &CatalogInputs::default());
        let [spot, on_demand] = ["spot", "on-demand"].map(|it| offering(&sold, "m5.large", it).price.dollars());
        assert!((0.2..0.7).contains(&(spot / on_demand)), "{region}: {spot}");
        assert!(!sold.spot_at_list_price && sold.estimates.iter().any(|it| &*it.subject == "spot"));
    }
}

#[test]
fn a_reservation_has_paid_for_its_licence() {
    let reservation = json!({"id": "cr-1", "availabilityZone": "r-1b", "instanceType": "m5.large",
        "ownerID": "012345678901", "instanceMatchCriteria": "targeted", "reservationType": "default", "state": "active"});
    let class =
        settings(json!({"spec": {"amiFamily": "Windows2022"}, "status": {"capacityReservations": [reservation]}}));
    let inputs = CatalogInputs { reservation_slots: [("cr-1".to_owned(), 1)].into(), ..CatalogInputs::default() };
    let sold = catalog(&Market { is_verbatim: false, ..market() }, &class, &inputs);
    let reserved = sold.instance_type("m5.large").unwrap().offerings.iter().find(|it| it.reservation.is_some());
    assert_near(reserved.unwrap().extras, 50.0 * 0.08 / 730.0);
}
