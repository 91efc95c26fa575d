use joiner_crds::{Violation, admit, admits};
use serde_json::{Value, json};

use crate::pool_json;

fn lines(violations: Vec<Violation>) -> Vec<String> {
    violations.iter().map(|violation| violation.to_string().replace("spec.template.spec.", "")).collect()
}

fn refusal(spec: Value) -> Vec<String> {
    lines(admit(&mut pool_json(json!({"spec": spec}))).expect_err("the pool is invalid"))
}

#[test]
fn every_fault_is_listed_with_its_fix() {
    assert_eq!(
        refusal(json!({
            "expireAfter": "30d",
            "requirements": [{"key": "a", "operator": "Gt", "values": [2]}],
            "taints": [{"key": "a", "efect": "NoSchedule"}],
        })),
        [
            "expireAfter: \"30d\" is not valid; write Never, or whole hours, minutes or seconds, such as 720h or 1m30s",
            "requirements[0].values[0]: 2 must be text; put it in quotes: \"2\"",
            "taints[0].effect: required; correct the spelling of \"efect\"",
        ]
    );
}

#[test]
fn a_rule_that_cannot_be_evaluated_gives_its_own_message() {
    assert_eq!(
        refusal(json!({"requirements": [{"key": "a", "operator": "Gt", "values": ["four"]}]})),
        ["requirements[0]: operators Gt, Lt, Gte and Lte need exactly one value, a whole number of 0 or more"]
    );
}

#[test]
fn a_misspelt_field_is_dropped_with_a_hint() {
    let mut pool = pool_json(json!({"spec": {"expiresAfter": "1h", "kubelet": {}}}));
    assert_eq!(
        lines(admit(&mut pool).unwrap()),
        [
            "expiresAfter: unknown field, ignored; did you mean expireAfter?",
            "kubelet: unknown field, ignored; remove it"
        ]
    );
    assert_eq!(pool["spec"]["template"]["spec"].get("expiresAfter"), None);
}

#[test]
fn an_object_from_a_cluster_keeps_its_status() {
    let mut pool = pool_json(json!({}));
    pool["status"] = json!({"nodes": 3});
    assert_eq!(admit(&mut pool), Ok(vec![]));
    assert_eq!(pool["status"], json!({"nodes": 3}));
}

#[test]
fn a_number_that_the_types_cannot_hold_is_refused() {
    let mut buffer = json!({
        "apiVersion": "autoscaling.x-k8s.io/v1beta1", "kind": "CapacityBuffer",
        "metadata": {"name": "a"}, "spec": {"percentage": 5_000_000_000_i64},
    });
    assert_eq!(
        lines(admit(&mut buffer).unwrap_err()),
        ["spec.percentage: 5000000000 is too large; use 2147483647 or less"]
    );
}

#[test]
fn other_kinds_and_shapes_are_refused_without_a_panic() {
    assert!(admits("karpenter.sh/v1", "NodePool") && !admits("karpenter.sh/v1beta1", "NodePool"));
    let odd_metadata = |metadata| json!({"apiVersion": "karpenter.sh/v1", "kind": "NodePool", "metadata": metadata});
    for mut object in [json!(null), json!([1]), json!({"kind": 1}), odd_metadata(json!(1)), odd_metadata(json!([]))] {
        assert!(admit(&mut object).is_err(), "{object}");
    }
}
