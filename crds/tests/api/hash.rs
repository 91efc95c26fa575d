use serde_json::{Value, json};

use crate::pool;

fn hash(template: Value) -> String {
    pool(template).spec.template.hash()
}

#[test]
fn equals_the_hashes_of_live_karpenter_clusters() {
    let class = |name| json!({"group": "karpenter.k8s.aws", "kind": "EC2NodeClass", "name": name});
    assert_eq!(hash(json!({"spec": {"expireAfter": "720h"}})), "6821555240594823858");
    assert_eq!(
        hash(json!({"spec": {"nodeClassRef": class("default-ec2nodeclass"), "taints": [], "startupTaints": []}})),
        "11142864721958693070"
    );
    let taint = json!({"key": "dedicated", "value": "monitoring", "effect": "NoSchedule"});
    assert_eq!(
        hash(json!({
            "metadata": {"labels": {"work_type": "monitoring"}},
            "spec": {"nodeClassRef": class("monitoring"), "taints": [taint]},
        })),
        "3585001658261092566"
    );
    let auto_mode = json!({"group": "eks.amazonaws.com", "kind": "NodeClass", "name": "default"});
    assert_eq!(
        hash(json!({
            "metadata": {},
            "spec": {"nodeClassRef": auto_mode, "expireAfter": "336h", "terminationGracePeriod": "24h"},
        })),
        "4012513481623584108"
    );
}

#[test]
fn ignores_requirements_and_how_a_duration_is_spelt() {
    let changed = json!({"spec": {"requirements": [{"key": "a", "operator": "Exists"}], "expireAfter": "719h60m"}});
    assert_eq!(hash(changed), hash(json!({})));
}

#[test]
fn tells_empty_and_zero_from_absent() {
    let templates = [
        json!({}),
        json!({"metadata": {"labels": {}}}),
        json!({"metadata": {"annotations": {}}}),
        json!({"spec": {"taints": []}}),
        json!({"spec": {"expireAfter": "Never"}}),
        json!({"spec": {"expireAfter": "0s"}}),
        json!({"spec": {"terminationGracePeriod": "0s"}}),
    ];
    assert_eq!(std::collections::BTreeSet::from(templates.clone().map(hash)).len(), templates.len());
}

#[test]
fn a_dated_taint_is_not_reproducible_but_still_counts() {
    let dated = |time| json!({"spec": {"startupTaints": [{"key": "a", "effect": "NoExecute", "timeAdded": time}]}});
    assert!(pool(dated(None)).spec.template.hash_is_reproducible());
    assert!(!pool(dated(Some("2026-01-31T12:00:00Z"))).spec.template.hash_is_reproducible());
    assert_ne!(hash(dated(Some("2026-01-31T12:00:00Z"))), hash(dated(Some("2026-01-31T12:00:01Z"))));
}
