//! Where a type is on offer, and at what price.

use joiner_aws_model::{
    CatalogInputs, Market, NodeClass, PlacementGroup, asks_for_dedicated, catalog, keys, list_prices, overlay_prices,
};
use joiner_model::{InstanceType, Offering};
use serde_json::json;

use crate::{settings, subnets};

/// m5.large in zones a and b, t3.large in a and c.
pub(crate) fn market() -> Market {
    fn map<T: Clone>(pairs: &[(&str, T)]) -> std::collections::BTreeMap<String, T> {
        pairs.iter().map(|(key, value)| ((*key).to_owned(), value.clone())).collect()
    }
    let types = |names: &[&str]| names.iter().map(|name| (*name).to_owned()).collect();
    let machines =
        Market::builtin().instance_types.iter().filter(|machine| ["m5.large", "t3.large"].contains(&&*machine.name));
    Market {
        name: "r-1".to_owned(),
        instance_types: machines.cloned().collect(),
        offered: map(&[
            ("r-1a", types(&["m5.large", "t3.large"])),
            ("r-1b", types(&["m5.large"])),
            ("r-1c", types(&["t3.large"])),
        ]),
        zone_ids: map(&[("r-1a", "az1".to_owned()), ("r-1b", "az2".to_owned())]),
        on_demand: map(&[("m5.large", 0.1)]),
        spot: Some(map(&[("m5.large", map(&[("r-1b", 0.04)])), ("t3.large", map(&[("r-1a", 0.03)]))])),
        price_source: "made-up prices".to_owned(),
        estimates: Vec::new(),
        is_verbatim: true,
    }
}

pub(crate) fn on_sale(instance_type: &InstanceType) -> Vec<String> {
    let shown = |it: &Offering| Some(format!("{} {} {}", it.zone()?, it.capacity_type()?, it.price.dollars()));
    instance_type.offerings.iter().filter(|offering| offering.available).filter_map(shown).collect()
}

#[test]
fn an_offering_needs_the_type_in_its_zone_and_a_price() {
    let sold = catalog(&market(), &NodeClass::default(), &CatalogInputs::default());
    assert_eq!(on_sale(&sold.types[0]), ["r-1a on-demand 0.1", "r-1b on-demand 0.1", "r-1b spot 0.04"]);
    assert_eq!(on_sale(&sold.types[1]), ["r-1a spot 0.03"]);

    let at_first = catalog(&Market { spot: None, ..market() }, &NodeClass::default(), &CatalogInputs::default());
    assert_eq!(on_sale(&at_first.types[0])[..2], ["r-1a on-demand 0.1", "r-1a spot 0.1"]);
    assert_eq!([at_first.spot_at_list_price, sold.spot_at_list_price], [true, false]);
}

#[test]
fn only_an_overlay_that_names_a_type_and_nothing_else_stands_in_for_a_missing_price() {
    let sold = |spec| {
        let overlay = serde_json::from_value(json!({"metadata": {}, "spec": spec})).unwrap();
        let inputs =
            CatalogInputs { overlay_prices: overlay_prices([&overlay].into_iter()), ..CatalogInputs::default() };
        on_sale(&catalog(&market(), &NodeClass::default(), &inputs).types[1])
    };
    let named = json!({"key": joiner_model::keys::INSTANCE_TYPE, "operator": "In", "values": ["t3.large"]});
    assert_eq!(
        sold(json!({"requirements": [named], "price": "0.5"})),
        ["r-1a on-demand 0.5", "r-1a spot 0.03", "r-1c on-demand 0.5", "r-1c spot 0.5"]
    );
    let zone = json!({"key": joiner_model::keys::ZONE, "operator": "In", "values": ["r-1a"]});
    for spec in [
        json!({"requirements": [named], "priceAdjustment": "+0.5"}),
        json!({"requirements": [named, zone], "price": "0.5"}),
        json!({"requirements": [], "price": "0.5"}),
    ] {
        assert_eq!(sold(spec), ["r-1a spot 0.03"]);
    }
}

#[test]
fn a_node_keeps_its_price_where_nothing_can_be_launched() {
    let class = settings(json!({"status": {"subnets": subnets(&[("r-1a", "az1")])}}));
    let shifted = CatalogInputs { closed_zones: ["r-1a".to_owned()].into(), ..CatalogInputs::default() };
    assert_eq!(on_sale(&catalog(&market(), &class, &CatalogInputs::default()).types[0]), ["r-1a on-demand 0.1"]);
    let closed = catalog(&market(), &class, &shifted);
    assert_eq!(on_sale(&closed.types[0]), [""; 0]);

    let node = joiner_model::labels([
        (joiner_model::keys::INSTANCE_TYPE, "m5.large"),
        (joiner_model::keys::ZONE, "r-1b"),
        (joiner_model::keys::CAPACITY_TYPE, "spot"),
    ]);
    assert_eq!(closed.offering_of(&node).unwrap().1.price.dollars(), 0.04);
}

#[test]
fn a_type_that_no_image_suits_is_not_launched() {
    let sold = |arch| {
        let amis = json!([{"id": "ami-1", "requirements": [{"key": "kubernetes.io/arch", "operator": "In", "values": [arch]}]}]);
        on_sale(&catalog(&market(), &settings(json!({"status": {"amis": amis}})), &CatalogInputs::default()).types[0])
            .len()
    };
    assert_eq!(["amd64", "arm64"].map(sold), [3, 0]);
}

#[test]
fn a_reservation_is_nearly_free_while_it_has_room_and_time() {
    let reservation = |id, kind, state| {
        json!({"id": id, "availabilityZone": "r-1b", "instanceType": "m5.large", "ownerID": "012345678901",
            "instanceMatchCriteria": "targeted", "reservationType": kind, "state": state})
    };
    let reservations = [
        reservation("cr-open", "default", "active"),
        reservation("cr-full", "default", "active"),
        reservation("cr-ending", "capacity-block", "expiring"),
    ];
    let class = settings(json!({"status": {"capacityReservations": reservations}}));
    let reservation_slots = [("cr-open".to_owned(), 2), ("cr-ending".to_owned(), 1)].into();
    let sold = catalog(&market(), &class, &CatalogInputs { reservation_slots, ..CatalogInputs::default() });
    let reserved = sold.types[0].offerings.iter().filter_map(|it| {
        let (slots, label) = (it.reservation.as_ref()?.remaining, |key: &str| &*it.labels[key]);
        Some((label(keys::RESERVATION_ID), label(keys::RESERVATION_TYPE), slots, it.available))
    });
    assert_eq!(
        reserved.collect::<Vec<_>>(),
        [("cr-open", "default", 2, true), ("cr-full", "default", 0, false), ("cr-ending", "capacity-block", 1, false)]
    );
    assert_eq!(on_sale(&sold.types[0])[3], "r-1b reserved 0.00000001");
}

#[test]
fn a_placement_group_rules_out_types_and_adds_its_partitions() {
    let in_group = |strategy: &str| {
        let group = PlacementGroup { id: "pg-1".to_owned(), strategy: strategy.to_owned(), partitions: 2 };
        let sold = catalog(
            &market(),
            &NodeClass::default(),
            &CatalogInputs { placement_group: Some(group), ..CatalogInputs::default() },
        );
        let t3 = sold.types[1].offerings.iter().filter(|offering| offering.available);
        let place = |it: &Offering| {
            [keys::PLACEMENT_GROUP_ID, keys::PLACEMENT_GROUP_PARTITION]
                .map(|key| it.labels.get(key).map_or("", |value| value))
                .join(" ")
        };
        t3.map(place).collect::<Vec<_>>()
    };
    assert_eq!(in_group("partition"), ["pg-1 1", "pg-1 2"]);
    assert_eq!(in_group("spread"), ["pg-1 "]);
    assert_eq!(in_group("cluster"), [""; 0]);
}

#[test]
fn dedicated_tenancy_is_offered_only_to_a_pool_that_names_it() {
    let tenancies = |labels, requirements| {
        let class = json!({"group": "karpenter.k8s.aws", "kind": "EC2NodeClass", "name": "default"});
        let template =
            json!({"metadata": {"labels": labels}, "spec": {"nodeClassRef": class, "requirements": requirements}});
        let pool = serde_json::from_value(json!({"metadata": {}, "spec": {"template": template}})).unwrap();
        let inputs = CatalogInputs { dedicated: asks_for_dedicated(&pool), ..CatalogInputs::default() };
        let t3 = &catalog(&market(), &NodeClass::default(), &inputs).types[1];
        let available = t3.offerings.iter().filter(|offering| offering.available);
        available.map(|offering| t3.label(offering, keys::TENANCY).unwrap().to_string()).collect::<Vec<_>>()
    };
    let requiring = |operator, value| json!([{"key": keys::TENANCY, "operator": operator, "values": [value]}]);
    assert_eq!(tenancies(json!({}), json!([])), ["default"]);
    assert_eq!(tenancies(json!({}), requiring("NotIn", "dedicated")), ["default"]);
    assert_eq!(tenancies(json!({}), requiring("In", "dedicated")), ["default", "dedicated"]);
    assert_eq!(tenancies(json!({}), requiring("NotIn", "default")), ["default", "dedicated"]);
    assert_eq!(tenancies(json!({keys::TENANCY: "dedicated"}), json!([])), ["default", "dedicated"]);
}

#[test]
fn each_partition_starts_with_prices_in_its_own_currency() {
    let by_type = |region| list_prices(region).unwrap().by_type;
    let m5 = |region| by_type(region)["m5.large"];
    assert_eq!(["us-east-1", "eu-west-1", "us-gov-east-1", "us-gov-west-1"].map(m5), [0.096, 0.107, 0.121, 0.121]);
    assert!(m5("cn-north-1") > 0.5 && m5("cn-northwest-1") == m5("cn-north-1"));
    assert_ne!(by_type("us-gov-east-1"), by_type("us-gov-west-1"));
}
