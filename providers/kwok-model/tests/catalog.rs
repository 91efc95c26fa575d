use std::sync::Arc;

use joiner_kwok_model::{RESERVATION_ID, default_catalog, read_catalog};
use joiner_model::{Catalog, InstanceType, Price, Reservation, keys};
use serde_json::{Value, json};

fn read(bytes: impl AsRef<[u8]>) -> Result<Catalog, String> {
    let folder = tempfile::tempdir().expect("a folder");
    let path = folder.path().join("types.json");
    std::fs::write(&path, bytes).expect("a file");
    read_catalog(&path).map_err(|error| error.to_string().replace(&*path.to_string_lossy(), "FILE"))
}

fn offer(capacity_type: &str, zones: &[&str]) -> Value {
    json!({"Price": 0.5, "Available": true, "Requirements": [
        {"key": keys::CAPACITY_TYPE, "operator": "In", "values": [capacity_type]},
        {"key": keys::ZONE, "operator": "In", "values": zones},
    ]})
}

fn entry(name: &str) -> Value {
    json!({
        "name": name, "architecture": "amd64", "operatingSystems": ["linux"],
        "resources": {"cpu": 2, "memory": "8192Mi"}, "offerings": [offer("on-demand", &["a"])],
    })
}

fn own_labels(instance_type: &InstanceType) -> [&str; 4] {
    ["family", "size", "cpu", "memory"]
        .map(|name| &*instance_type.labels[&*format!("karpenter.kwok.sh/instance-{name}")])
}

#[test]
fn the_default_types_follow_their_formula() {
    let catalog = default_catalog();
    assert_eq!(catalog.types.len(), 144);
    let small = catalog.instance_type("c-1x-amd64-linux").unwrap();
    assert_eq!(own_labels(small), ["c", "1", "1", "2Gi"]);
    assert_eq!([keys::CPU, keys::MEMORY, keys::PODS].map(|name| small.allocatable.get(name)), [900, 2038 << 20, 16]);
    let prices: Vec<_> = small.offerings.iter().map(|offering| offering.price).collect();
    assert_eq!(prices, [0.019_003_239, 0.027_147_484].map(Price::from_dollars).repeat(4));
    let large = catalog.instance_type("m-256x-arm64-windows").unwrap();
    assert_eq!((own_labels(large), large.capacity.get(keys::PODS)), (["m", "256", "256", "2Ti"], 1024));
}

#[test]
fn labels_come_from_the_name_and_the_canonical_quantities() {
    let mut odd = entry("big");
    odd["resources"] = json!({"cpu": "2030m", "memory": "8000M", "pods": "29"});
    let catalog = read(json!([entry("m5.2xlarge"), entry("m7i-flex.large"), odd]).to_string()).unwrap();
    let labels: Vec<_> = catalog.types.iter().map(own_labels).collect();
    assert_eq!(labels, [["m5", "2xlarge", "2", "8Gi"], ["m7i", "2", "2", "8Gi"], ["b", "2030m", "2030m", "8G"]]);
    assert_eq!([0, 2].map(|at| catalog.types[at].allocatable.get(keys::PODS)), [110, 29]);
}

#[test]
fn case_a_byte_order_mark_and_line_endings_make_no_difference() {
    let plain = format!("{:#}", json!([entry("a")]));
    let saved = plain.replace("Price", "price").replace("operatingSystems", "OPERATINGSYSTEMS").replace("key", "Key");
    assert_eq!(read(format!("\u{feff}{}", saved.replace('\n', "\r\n"))).unwrap().types, read(plain).unwrap().types);
}

#[test]
fn several_values_make_several_offerings_that_share_their_labels() {
    let mut both = entry("a");
    both["operatingSystems"] = json!(["linux", "windows", "linux"]);
    both["offerings"] = json!([offer("spot", &["a", "b"])]);
    let mut wide = entry("b");
    wide["offerings"] = json!([offer("on-demand", &["b", "a"])]);
    let catalog = read(json!([both, wide, entry("c")]).to_string()).unwrap();
    let [both, wide, plain] = &catalog.types[..] else { panic!("three types") };
    let sold = both.offerings.iter().map(|sold| [keys::ZONE, keys::OS].map(|key| &**both.label(sold, key).unwrap()));
    assert_eq!(sold.collect::<Vec<_>>(), [["a", "linux"], ["a", "windows"], ["b", "linux"], ["b", "windows"]]);
    assert!(Arc::ptr_eq(&wide.offerings[1].labels, &plain.offerings[0].labels));
}

#[test]
fn a_reserved_offering_has_an_id_and_a_count() {
    let mut unnamed = offer("reserved", &["a"]);
    unnamed["ReservationCapacity"] = json!(3);
    let mut named = unnamed.clone();
    let id = json!({"key": "karpenter.test.sh/reservation-id", "operator": "In", "values": ["r-1"]});
    named["Requirements"].as_array_mut().unwrap().push(id);
    let mut reserved = entry("a");
    reserved["offerings"] = json!([offer("spot", &["a"]), unnamed, named]);
    let catalog = read(json!([reserved]).to_string()).unwrap();
    let offerings = &catalog.types[0].offerings;
    let reservation = |id: &str| Some(Reservation { id: id.into(), remaining: 3 });
    let reservations: Vec<_> = offerings.iter().map(|offering| offering.reservation.clone()).collect();
    assert_eq!(reservations, [None, reservation("a-1"), reservation("r-1")]);
    assert_eq!(&*offerings[1].labels[RESERVATION_ID], "a-1");
    assert!(catalog.keys.contains("karpenter.test.sh/reservation-id"));
}

#[test]
fn an_error_names_the_file_the_entry_and_the_field() {
    let many: Vec<_> = (0..10_001).map(|zone| zone.to_string()).collect();
    let cases = [
        ("/name", json!(null), "[1]: name: required"),
        ("/name", json!("a"), "[1] \"a\": name: an earlier entry has the same"),
        ("/name", json!("b c"), "[1] \"b c\": name: \"b c\" is not a label value"),
        ("/resources/cpu", json!("two"), "[1] \"b\": resources.cpu: \"two\" is not a quantity"),
        ("/resources/cpu", json!(-1), "[1] \"b\": resources.cpu: negative"),
        ("/resources", json!({"cpu": 1}), "[1] \"b\": resources.memory: missing"),
        ("/offerings/0/Price", json!(null), "[1] \"b\": offerings[0].Price: required"),
        ("/offerings/0/Price", json!(-1), "[1] \"b\": offerings[0].Price: -1.0 is out of range"),
        (
            "/offerings/0/Price",
            json!("1"),
            "[1].offerings[0].Price: invalid type: string \"1\", expected a number at line",
        ),
        (
            "/offerings/0/Requirements",
            json!([]),
            "[1] \"b\": offerings[0].Requirements: topology.kubernetes.io/zone is",
        ),
        ("/offerings/0/Requirements/1/operator", json!("NotIn"), "[1] \"b\": offerings[0].Requirements[1].operator:"),
        ("/offerings/0/Requirements/1/values", json!([]), "[1] \"b\": offerings[0].Requirements[1].values: empty"),
        (
            "/offerings/0/Requirements/1/values",
            json!(many),
            "[1] \"b\": offerings[0].Requirements: the values make over",
        ),
    ];
    for (path, value, expected) in cases {
        let mut broken = entry("b");
        *broken.pointer_mut(path).unwrap() = value;
        let error = read(json!([entry("a"), broken]).to_string()).unwrap_err();
        assert!(error.starts_with(&format!("FILE: {expected}")), "{error}");
    }
}

#[test]
fn a_file_that_is_no_list_of_types_says_so() {
    for text in ["", "{}", "- name: a", "[{\"name\": \"a\"},]"] {
        assert!(read(text).unwrap_err().ends_with("the file must be a JSON array of instance types"), "{text}");
    }
    assert_eq!(read("[]").unwrap_err(), "FILE: the array is empty; list at least one instance type");
    assert_eq!(read(b"\xff\xfe[\0]\0").unwrap_err(), "FILE: the file is not UTF-8 text; save it as UTF-8");
}
