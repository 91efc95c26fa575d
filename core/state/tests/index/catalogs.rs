use std::sync::Arc;

use joiner_model::{Catalog, Offering, Price, Reservation, keys, labels};
use joiner_state::Kind;

use crate::fixture::*;

const LARGE: &str = "metadata: {labels: {node.kubernetes.io/instance-type: large}}";

fn with_pool() -> Cluster {
    let mut cluster = Cluster::with(|settings| settings.gates.node_overlay = true);
    cluster.pool("default", "");
    cluster
}

fn add_overlay(cluster: &mut Cluster, name: &str, only: Option<(&str, &str)>, spec: &str) {
    let requirement =
        only.map(|(key, value)| format!("{{key: {key}, operator: In, values: [{value}]}}")).unwrap_or_default();
    cluster.apply(Kind::NodeOverlay, name, &format!("spec: {{requirements: [{requirement}], {spec}}}"));
}

fn prices(catalog: &Catalog) -> Vec<f64> {
    catalog.types.iter().flat_map(|it| &it.offerings).map(|offering| offering.price.dollars()).collect()
}

fn verdicts(cluster: &Cluster) -> Vec<&str> {
    cluster.index.overlays().map(|(_, verdict)| verdict.as_ref().map_or_else(|it| it.reason, |()| "ok")).collect()
}

#[test]
fn the_heaviest_overlay_alone_sets_a_price() {
    let mut cluster = with_pool();
    cluster.managed("one", "");
    add_overlay(&mut cluster, "all", None, "priceAdjustment: -50%");
    add_overlay(&mut cluster, "zone", Some((keys::ZONE, "b")), "weight: 2, priceAdjustment: '-2'");
    assert_eq!(prices(&cluster.catalog()), [0.5, 0.0, 2.0, 4.0]);
    assert_eq!(cluster.seen("one").price, Some(Price::from_dollars(0.5)));

    cluster.delete(Kind::NodeOverlay, "all");
    let catalog = cluster.catalog();
    assert_eq!(catalog.types[0].offerings.iter().map(|it| it.overlaid).collect::<Vec<_>>(), [false, true]);
    assert_eq!(cluster.seen("one").price, Some(Price::from_dollars(1.0)));
}

#[test]
fn an_overlay_may_name_a_label_by_its_alias() {
    let mut cluster = with_pool();
    add_overlay(&mut cluster, "zone", Some((DISK_ZONE, "b")), "price: '9'");
    assert_eq!(prices(&cluster.catalog()), [1.0, 9.0, 4.0, 9.0]);
}

#[test]
fn of_two_overlays_that_conflict_the_earlier_name_applies_nowhere() {
    let mut cluster = with_pool();
    add_overlay(&mut cluster, "a", None, "price: '9', capacity: {example.com/slot: 1}");
    add_overlay(&mut cluster, "b", Some((keys::INSTANCE_TYPE, "small")), "price: '7'");
    add_overlay(&mut cluster, "c", Some((keys::ZONE, "b")), "capacity: {hugepages-2Mi: 1Gi}");
    add_overlay(&mut cluster, "d", None, "capacity: {cpu: 64}");
    let catalog = cluster.catalog();
    assert_eq!(verdicts(&cluster), ["Conflict", "ok", "ok", "RuntimeValidation"]);
    assert_eq!(prices(&catalog), [7.0, 7.0, 4.0, 6.0]);
    assert_eq!(
        catalog.types[0].allocatable,
        resources([("cpu", 1900), ("memory", 6 << 30), ("pods", 10), ("hugepages-2Mi", 1 << 30)])
    );

    cluster.delete(Kind::NodeOverlay, "b");
    assert_eq!(cluster.catalog().types[1].capacity.get("example.com/slot"), 1);
}

#[test]
fn pools_share_a_catalogue_for_as_long_as_their_corrections_are_equal() {
    let mut cluster = with_pool();
    let same = |a: &Arc<Catalog>, b: &Arc<Catalog>| Arc::ptr_eq(a, b);
    assert!(same(&cluster.catalog(), &cluster.context.classes[&class()].catalog));
    cluster.pool("second", "");
    cluster.pool("third", "spec: {template: {metadata: {labels: {team: red}}}}");
    add_overlay(&mut cluster, "all", None, "price: '1'");
    add_overlay(&mut cluster, "red", Some(("team", "red")), "weight: 1, price: '2'");
    let pools = cluster.snapshot().pools;
    assert!(same(&pools[0].catalog, &pools[1].catalog));
    assert_eq!(prices(&pools[2].catalog), [2.0; 4]);

    cluster.managed("one", "");
    cluster.delete(Kind::NodeOverlay, "red");
    assert!(cluster.snapshot().pools.iter().all(|pool| same(&pool.catalog, &pools[0].catalog)));
}

#[test]
fn overlays_need_their_gate() {
    let mut cluster = Cluster::new();
    cluster.pool("default", "");
    add_overlay(&mut cluster, "all", None, "price: '9'");
    assert_eq!(*cluster.catalog(), catalog());
    assert_eq!(cluster.notes(), ["NodeOverlay all has no effect while the feature gate NodeOverlay is off"]);
}

#[test]
fn unlaunched_claims_hold_reservation_slots() {
    let mut reserved = catalog();
    reserved.types[0].offerings.push(Offering {
        labels: Arc::new(labels([
            (keys::ZONE, "a"),
            (keys::CAPACITY_TYPE, keys::RESERVED),
            ("cloud.test/reservation", "r-1"),
        ])),
        available: true,
        reservation: Some(Reservation { id: "r-1".into(), remaining: 2 }),
        ..Offering::default()
    });
    let mut cluster = with_pool();
    cluster.sell(reserved.clone());
    let mut request = |name: &str, capacity_type: &str| {
        cluster.requested(
            name,
            &format!(
                "spec: {{requirements: [{{key: karpenter.sh/capacity-type, operator: In, values: [{capacity_type}]}}]}}"
            ),
        );
        assert_eq!(cluster.seen(name).label(keys::CAPACITY_TYPE), Some(capacity_type));
        let offering = cluster.catalog().types[0].offerings[2].clone();
        (offering.reservation.unwrap().remaining, offering.available)
    };
    assert_eq!(request("plain", "on-demand"), (2, true));
    assert_eq!(request("first", "reserved"), (1, true));
    assert_eq!(request("second", "reserved"), (0, false));

    let mut gate_off = Cluster::with(|settings| settings.gates.reserved_capacity = false);
    gate_off.sell(reserved);
    gate_off.pool("default", "");
    assert_eq!(*gate_off.catalog(), catalog());
}

#[test]
fn a_smaller_node_lowers_its_types_capacity_even_after_it_is_gone() {
    let mut cluster = with_pool();
    let memory = |cluster: &mut Cluster| cluster.catalog().types[0].allocatable.get("memory") >> 30;
    cluster.managed("roomy", "status: {allocatable: {memory: 9Gi}}");
    assert_eq!(memory(&mut cluster), 7);
    cluster.managed("short", "status: {allocatable: {memory: 6Gi}}");
    assert_eq!(memory(&mut cluster), 6);

    cluster.delete(Kind::Node, "short");
    cluster.delete(Kind::Node, "roomy");
    assert_eq!(memory(&mut cluster), 6);
    cluster.wait(6 * 60);
    assert_eq!(memory(&mut cluster), 7);
}

#[test]
fn observed_capacity_is_ignored_once_the_class_lists_more_than_at_launch() {
    let mut cluster = with_pool();
    cluster.launched("one", "status: {allocatable: {memory: 5Gi}}");
    cluster.node("one", "metadata: {labels: {karpenter.sh/initialized: 'true'}}, status: {allocatable: {memory: 4Gi}}");
    assert_eq!(*cluster.catalog(), catalog());
}

#[test]
fn a_node_from_before_the_class_changed_does_not_erase_observed_capacity() {
    let mut cluster = with_pool();
    cluster.managed("short", "status: {allocatable: {memory: 6Gi}}");
    cluster.launched("old", "status: {allocatable: {memory: 5Gi}}");
    cluster.node("old", "metadata: {labels: {karpenter.sh/initialized: 'true'}}");
    cluster.snapshot();
    cluster.delete(Kind::Node, "short");
    assert_eq!(cluster.catalog().types[0].allocatable.get("memory"), 6 << 30);
}

#[test]
fn a_device_is_missing_only_when_no_started_node_of_the_type_has_it() {
    let mut cluster = with_pool();
    let gpus = |cluster: &mut Cluster| cluster.catalog().types[1].allocatable.get(GPU);
    cluster.now = time(LONG_AGO);
    cluster.managed("bare", LARGE);
    assert_eq!(gpus(&mut cluster), 2);
    cluster.wait(10);
    assert_eq!(gpus(&mut cluster), 0);
    cluster.managed("equipped", &format!("{LARGE}, status: {{allocatable: {{{GPU}: 2}}}}"));
    assert_eq!(gpus(&mut cluster), 2);

    cluster.delete(Kind::Node, "equipped");
    cluster.snapshot();
    cluster.delete(Kind::Node, "bare");
    assert_eq!(gpus(&mut cluster), 0);
    cluster.apply(Kind::DaemonSet, "device-plugin", "");
    assert_eq!(gpus(&mut cluster), 2);
}

#[test]
fn an_overlays_resource_is_found_missing_only_on_a_node_that_asked_for_it() {
    let mut cluster = with_pool();
    let slots = |cluster: &mut Cluster| cluster.catalog().types[0].allocatable.get("example.com/slot");
    add_overlay(&mut cluster, "slots", None, "capacity: {example.com/slot: 4}");
    cluster.managed("indifferent", "");
    cluster.launched("asking", "spec: {resources: {requests: {example.com/slot: 1}}}");
    cluster.node("asking", "status: {allocatable: {example.com/slot: 1}}");
    assert_eq!(slots(&mut cluster), 4);
    cluster.node("asking", "");
    assert_eq!(slots(&mut cluster), 0);
}
