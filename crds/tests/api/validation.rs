use joiner_crds::{NodeOverlay, Violation};
use serde_json::{Value, json};

use crate::pool;

const DOMAIN: &str = "karpenter.k8s.aws";

fn well_known(key: &str) -> bool {
    key == "karpenter.k8s.aws/instance-cpu"
}

fn paths(violations: Vec<Violation>) -> Vec<String> {
    violations.into_iter().map(|violation| violation.path.replace("spec.template.", "")).collect()
}

fn faults(template: Value) -> Vec<String> {
    paths(pool(template).validate(DOMAIN, well_known))
}

#[test]
fn only_known_keys_may_be_in_a_reserved_domain() {
    let long = "a".repeat(64);
    let allowed =
        ["karpenter.k8s.aws/instance-cpu", "notkarpenter.k8s.aws/a", "karpenter.kwok.sh/a", "kubernetes.io/os"];
    let refused = [
        "karpenter.k8s.aws/instance-cpus",
        "sub.karpenter.k8s.aws/a",
        "karpenter.sh/a",
        "karpenter.sh/nodepool",
        "kubernetes.io/hostname",
        "a b",
        &long,
    ];
    let naming = |key: &str| {
        faults(
            json!({"metadata": {"labels": {key: "a"}}, "spec": {"requirements": [{"key": key, "operator": "Exists"}]}}),
        )
    };
    for key in allowed {
        assert_eq!(naming(key), [""; 0]);
    }
    for key in refused {
        assert_eq!(naming(key), [&format!("metadata.labels.{key}"), "spec.requirements[0].key"]);
    }
}

#[test]
fn a_capacity_type_needs_enough_values_that_exist() {
    let with = |values, min_values| {
        let requirement =
            json!({"key": "karpenter.sh/capacity-type", "operator": "In", "values": values, "minValues": min_values});
        faults(json!({"spec": {"requirements": [requirement]}})).len()
    };
    assert_eq!(with(["spot", "ondemand"], None), 0);
    assert_eq!(with(["Spot", "ondemand"], None), 1);
    assert_eq!(with(["spot", "ondemand"], Some(2)), 1);
    assert_eq!(with(["spot", "reserved"], Some(2)), 0);
}

#[test]
fn a_taints_value_must_be_one_that_a_node_can_have() {
    let taint = |(key, value)| json!({"key": key, "value": value, "effect": "NoSchedule"});
    let taints = [("a", ""), ("b", "x_1.y-2"), ("c", "example.com/x")].map(taint);
    let template = json!({"spec": {"requirements": [], "taints": taints, "startupTaints": [taint(("d", "x/y"))]}});
    assert_eq!(faults(template), ["spec.taints[2].value", "spec.startupTaints[0].value"]);
}

#[test]
fn finds_what_the_crd_lets_through() {
    let taint = |key: &str, effect| json!({"key": key, "effect": effect});
    let template = json!({"spec": {
        "requirements": [{"key": "a", "operator": "In", "values": ["b", "c d"]}, {"key": "a", "operator": "NotIn"}],
        "taints": [taint("a", "NoSchedule"), taint("a", "NoExecute"), taint(&"a".repeat(64), "NoExecute")],
        "startupTaints": [taint("a", "NoSchedule")],
        "expireAfter": "99999999999h",
    }});
    assert_eq!(
        faults(template),
        ["spec.requirements[0].values[1]", "spec.taints[2].key", "spec.startupTaints[0]", "spec.expireAfter"]
    );
}

#[test]
fn an_overlay_may_name_a_pool_but_not_a_built_in_resource() {
    let overlay: NodeOverlay = serde_json::from_value(json!({"metadata": {}, "spec": {
        "requirements": [
            {"key": "karpenter.sh/nodepool", "operator": "In", "values": ["a"]},
            {"key": "karpenter.k8s.aws/unknown", "operator": "NotIn"},
            {"key": "karpenter.k8s.aws/instance-cpu", "operator": "Gt", "values": ["four"]},
        ],
        "capacity": {"example.com/device": 1, "pods": 5},
    }}))
    .unwrap();
    assert_eq!(
        paths(overlay.validate(DOMAIN, well_known)),
        [
            "spec.requirements[1].key",
            "spec.requirements[1].values",
            "spec.requirements[2].values",
            "spec.capacity.pods"
        ]
    );
}
