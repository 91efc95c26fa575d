//! An instance type's labels and resources under a class.

use joiner_aws_model::{CatalogInputs, Hardware, Market, NodeClass, Overheads, builtin_catalog};
use joiner_model::{Amount, Catalog, InstanceType, Price, Resources, keys};
use serde_json::{Value, json};

use crate::{class, settings, subnets};

fn catalog(class: Value) -> Catalog {
    builtin_catalog(&settings(class))
}

fn under(spec: Value, name: &str) -> InstanceType {
    catalog(json!({"spec": spec})).instance_type(name).expect("a known type").clone()
}

fn shown(resources: &Resources) -> [String; 4] {
    [keys::CPU, keys::MEMORY, keys::PODS, keys::EPHEMERAL_STORAGE]
        .map(|name| Amount(name, resources.get(name)).to_string())
}

fn launches(instance_type: &InstanceType) -> bool {
    instance_type.offerings.iter().any(|offering| offering.available)
}

#[test]
fn m5_large_has_karpenters_figures() {
    let m5 = under(json!({}), "m5.large");
    assert_eq!(shown(&m5.capacity), ["2", "7577Mi", "29", "20Gi"]);
    assert_eq!(shown(&m5.allocatable), ["1930m", "6903Mi", "29", "17Gi"]);
    assert_eq!(m5.volume_limits["ebs.csi.aws.com"], 26);
    assert_eq!(m5.offerings.len(), 12);
    for offering in &m5.offerings {
        assert_eq!(offering.price, Price::from_dollars(0.096));
        assert_eq!(offering.available, &**offering.zone().unwrap() != "us-east-1e");
    }
}

#[test]
fn graviton_and_many_cores_cost_more_overhead() {
    assert_eq!(shown(&under(json!({}), "m6g.large").capacity)[1], "7518Mi");
    assert_eq!(shown(&under(json!({}), "m5.24xlarge").allocatable)[0], "95690m");
}

#[test]
fn labels_and_devices_follow_the_record() {
    let catalog = builtin_catalog(&NodeClass::default());
    let label = |name, key| {
        catalog
            .instance_type(name)
            .unwrap()
            .labels
            .get(&*format!("karpenter.k8s.aws/instance-{key}"))
            .map(|value| &**value)
    };
    let expected = [
        ("u-6tb1.56xlarge", "category", Some("u")),
        ("u-6tb1.56xlarge", "generation", Some("1")),
        ("u7i-12tb.224xlarge", "generation", Some("7")),
        ("inf2.xlarge", "category", Some("inf")),
        ("inf2.xlarge", "accelerator-name", Some("inferentia2")),
        ("inf2.xlarge", "accelerator-manufacturer", Some("aws")),
        ("m7i-flex.large", "capability-flex", Some("true")),
        ("m5.metal", "hypervisor", Some("")),
        ("m5.large", "network-bandwidth", Some("750")),
        ("m5.large", "gpu-count", None),
        ("m5.large", "local-nvme", None),
        ("m5d.large", "local-nvme", Some("75")),
        ("d2.xlarge", "local-nvme", None),
        ("g5.xlarge", "gpu-name", Some("a10g")),
        ("g7e.2xlarge", "gpu-name", Some("rtx-pro-server-6000")),
    ];
    for (name, key, value) in expected {
        assert_eq!(label(name, key), value, "{name} {key}");
    }
    let has = |name, resource| catalog.instance_type(name).unwrap().allocatable.get(resource);
    assert_eq!([has("p5.48xlarge", "nvidia.com/gpu"), has("p5.48xlarge", "vpc.amazonaws.com/efa")], [8, 32]);
    assert_eq!(
        [has("inf2.24xlarge", "aws.amazon.com/neuron"), has("inf2.24xlarge", "aws.amazon.com/neuroncore")],
        [6, 12]
    );
    assert_eq!(has("g6f.large", "nvidia.com/gpu"), 0);
    assert_eq!(["m5.large", "t3.large"].map(|name| has(name, "vpc.amazonaws.com/pod-eni")), [9, 0]);
}

#[test]
fn nothing_is_sold_without_a_price_and_every_label_is_declared() {
    let catalog = builtin_catalog(&NodeClass::default());
    assert!(catalog.spot_at_list_price && catalog.types.len() > 1400);
    for instance_type in &catalog.types {
        assert!(instance_type.offerings.iter().all(|offering| !offering.available || offering.price > Price::ZERO));
        let mut own = instance_type.labels.keys().filter(|key| key.starts_with(joiner_aws_model::DOMAIN));
        assert!(own.all(|key| catalog.keys.contains(key)), "{}", instance_type.name);
    }
}

#[test]
fn max_pods_sizes_the_memory_reservation_on_some_families_only() {
    let with = |alias| {
        let spec = json!({"amiSelectorTerms": [{"alias": alias}], "kubelet": {"maxPods": 110, "podsPerCore": 10}});
        shown(&under(spec, "m5.large").allocatable)
    };
    assert_eq!(with("al2023@latest"), ["1930m", "6903Mi", "20", "17Gi"]);
    assert_eq!(with("bottlerocket@v1.40.0"), ["1930m", "6012Mi", "110", "17Gi"]);
    assert_eq!(with("windows2022@latest"), ["1930m", "7002Mi", "20", "44Gi"]);
}

#[test]
fn kubelet_settings_replace_the_defaults_one_by_one() {
    let kubelet = json!({
        "kubeReserved": {"memory": "1Gi"},
        "systemReserved": {"cpu": "100m", "pid": "1000"},
        "evictionHard": {"memory.available": "100%", "nodefs.available": "5%"},
        "evictionSoft": {"memory.available": "2Gi"},
        "evictionSoftGracePeriod": {"memory.available": "1m"},
    });
    assert_eq!(shown(&under(json!({"kubelet": kubelet}), "m5.large").allocatable), ["1830m", "6553Mi", "29", "18Gi"]);
    assert!(!launches(&under(json!({"kubelet": {"systemReserved": {"memory": "7Gi"}}}), "m5.large")));
}

#[test]
fn storage_comes_from_the_disk_that_holds_the_pods() {
    let disk = |device, size| json!({"deviceName": device, "ebs": {"volumeSize": size}});
    let disks = json!([disk("/dev/xvda", "30Gi"), disk("/dev/xvdb", "40Gi"), disk("/dev/xvdc", "50Gi")]);
    let storage = |spec, name| shown(&under(spec, name).capacity)[3].clone();
    for (family, size) in [("AL2", "30Gi"), ("Bottlerocket", "40Gi"), ("Custom", "50Gi")] {
        assert_eq!(storage(json!({"amiFamily": family, "blockDeviceMappings": disks}), "m5d.large"), size);
    }
    let mut raid = json!({"instanceStorePolicy": "RAID0", "blockDeviceMappings": disks});
    raid["blockDeviceMappings"][1]["rootVolume"] = json!(true);
    assert_eq!([storage(raid.clone(), "m5d.large"), storage(raid, "m5.large")], ["75000000000", "40Gi"]);
}

#[test]
fn a_class_rules_out_the_types_that_it_cannot_launch() {
    let efa = json!({"networkInterfaces": [
        {"networkCardIndex": 0, "deviceIndex": 0, "interfaceType": "interface"},
        {"networkCardIndex": 0, "deviceIndex": 1, "interfaceType": "efa-only"},
    ]});
    let p5 = under(efa.clone(), "p5.48xlarge");
    assert_eq!([keys::PODS, "vpc.amazonaws.com/efa"].map(|name| p5.capacity.get(name)), [51, 1]);
    let cases = [
        (efa, "p5.48xlarge", "m5.large"),
        (json!({"amiFamily": "Windows2019"}), "m5.large", "m6g.large"),
        (json!({"connectionTracking": {"udpTimeout": 30}}), "m5.large", "m4.large"),
        (json!({"cpuOptions": {"nestedVirtualization": "enabled"}}), "m8i.large", "m5.large"),
    ];
    for (spec, suited, unsuited) in cases {
        let catalog = catalog(json!({"spec": spec}));
        assert_eq!(
            [suited, unsuited].map(|name| launches(catalog.instance_type(name).unwrap())),
            [true, false],
            "{spec}"
        );
    }
}

#[test]
fn the_subnets_in_the_status_decide_the_zones() {
    let sold_in = |subnets: Value| {
        let catalog = catalog(json!({"status": {"subnets": subnets}}));
        let offerings = catalog.instance_type("m5.large").unwrap().offerings.iter().filter(|sold| sold.available);
        let mut places: Vec<_> =
            offerings.map(|sold| format!("{} {}", sold.labels[keys::REGION], sold.labels[keys::ZONE])).collect();
        places.dedup();
        (places, catalog.price_source.contains("standing in for"))
    };
    // In this account the zone without m5 is called a.
    let renamed = subnets(&[("us-east-1a", "use1-az3"), ("us-east-1e", "use1-az1")]);
    assert_eq!(sold_in(renamed), (vec!["us-east-1 us-east-1e".to_owned()], false));
    let elsewhere = subnets(&[("eu-west-1b", "euw1-az2"), ("eu-west-1b", "euw1-az2")]);
    assert_eq!(sold_in(elsewhere), (vec!["eu-west-1 eu-west-1b".to_owned()], true));
}

#[test]
fn a_kubelet_setting_that_cannot_be_used_is_named_and_counts_as_unset() {
    let cases = [
        ("AL2023", json!({"maxPods": "many"}), "maxPods"),
        ("AL2023", json!({"maxpods": 10}), "maxpods"),
        ("AL2023", json!({"podsPerCore": -1}), "podsPerCore"),
        ("AL2023", json!({"clusterDNS": ["dns.local"]}), "clusterDNS"),
        ("AL2023", json!({"kubeReserved": {"memory": "1GB"}}), "kubeReserved.memory"),
        ("AL2023", json!({"systemReserved": {"cpu": "-1"}}), "systemReserved.cpu"),
        ("AL2023", json!({"systemReserved": {"gpu": "1"}}), "systemReserved.gpu"),
        ("AL2023", json!({"evictionHard": {"memory.available": "101%"}}), "evictionHard.memory.available"),
        ("AL2023", json!({"evictionSoft": {"memory.available": "1Gi"}}), "evictionSoft"),
        (
            "AL2023",
            json!({"imageGCHighThresholdPercent": 5, "imageGCLowThresholdPercent": 5}),
            "imageGCHighThresholdPercent",
        ),
        ("AL2023", json!({"registerWithTaints": []}), "registerWithTaints"),
        ("AL2", json!({"registryPullQPS": 10}), "registryPullQPS"),
    ];
    let plain = under(json!({}), "m5.large");
    for (family, kubelet, field) in cases {
        let (class, violations) = NodeClass::read(&class(json!({"spec": {"amiFamily": family, "kubelet": kubelet}})));
        assert_eq!(violations.iter().map(|found| &found.path).collect::<Vec<_>>(), [&format!("spec.kubelet.{field}")]);
        assert_eq!(builtin_catalog(&class).instance_type("m5.large"), Some(&plain), "{field}");
    }
}

#[test]
fn the_controllers_overheads_and_a_real_nodes_memory_correct_the_estimate() {
    let m5 = |inputs: CatalogInputs| {
        let catalog = Market::builtin().estimate(&NodeClass::default(), &inputs);
        shown(&catalog.instance_type("m5.large").unwrap().allocatable)
    };
    let overheads = Overheads { vm_memory: 0.0, reserved_enis: 1 };
    assert_eq!(m5(CatalogInputs { overheads, ..CatalogInputs::default() }), ["1930m", "7518Mi", "20", "17Gi"]);
    let observed_memory = [("m5.large".to_owned(), 7674 << 20)].into();
    assert_eq!(m5(CatalogInputs { observed_memory, ..CatalogInputs::default() })[1], "7000Mi");
}

#[test]
fn the_first_graviton_does_not_boot_al2023() {
    let mut market = Market::builtin().clone();
    let m6g = market.instance_types.iter().find(|machine| machine.name == "m6g.large").unwrap();
    market.instance_types = vec![Hardware { name: "a1.large".to_owned(), ..m6g.clone() }];
    market.offered.values_mut().for_each(|types| types.extend(["a1.large".to_owned()]));
    let boots = |family| {
        launches(
            &market.estimate(&settings(json!({"spec": {"amiFamily": family}})), &CatalogInputs::default()).types[0],
        )
    };
    assert_eq!(["AL2023", "AL2"].map(boots), [false, true]);
}

#[test]
fn nvidia_gpus_are_listed_as_their_dra_driver_publishes_them() {
    let catalog = catalog(json!({"spec": {}}));
    for listed in &catalog.types {
        let count: i64 = listed.devices.iter().map(|devices| i64::from(devices.count)).sum();
        assert_eq!(count, listed.capacity.get(keys::NVIDIA_GPU), "{}", listed.name);
    }
    let gpus = |name| json!(catalog.instance_type(name).expect("a known type").devices[0]);
    let l4 = gpus("g6.12xlarge");
    assert_eq!([&l4["driver"], &l4["capacity"]["memory"]], ["gpu.nvidia.com", "23034Mi"]);
    assert_eq!(l4["attributes"]["productName"], json!({"string": "NVIDIA L4"}));
    assert_eq!(gpus("p4de.24xlarge")["capacity"]["memory"], "81920Mi");
    assert_eq!(gpus("g7e.2xlarge")["attributes"], json!({"type": {"string": "gpu"}}));
}
