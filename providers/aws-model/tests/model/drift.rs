//! Which changes to a class replace its nodes.

use joiner_aws_model::keys::{CLASS_HASH, CLASS_HASH_VERSION};
use joiner_aws_model::{HASH_VERSION, adopted_hash, class_hash, has_class_drifted, refused_tag};
use joiner_crds::{ConditionStatus, Conditioned, NodeClaim, condition::DRIFTED};
use joiner_model::Timestamp;
use kube::{ResourceExt, core::ObjectMeta};
use serde_json::{Value, json};

use crate::class;

fn hash(spec: &Value) -> String {
    class_hash(&class(json!({"spec": spec})).spec, "Q0E=")
}

/// A change to this value replaces every node at an upgrade, unless the version changes with it.
#[test]
fn the_hash_is_pinned_to_its_version() {
    let spec = json!({
        "tags": {"team": "shop"},
        "userData": "echo hello",
        "kubelet": {"maxPods": 20, "clusterDNS": ["10.0.0.10"]},
        "blockDeviceMappings": [{"deviceName": "/dev/xvda", "rootVolume": true, "ebs": {"volumeSize": "40Gi"}}],
    });
    assert_eq!((HASH_VERSION, hash(&spec).as_str()), ("joiner-1", "13871220095036783235"));
}

#[test]
fn each_setting_that_an_instance_is_launched_with_changes_the_hash() {
    let specs = [
        json!({}),
        json!({"role": "other"}),
        json!({"role": null, "instanceProfile": "nodes"}),
        json!({"amiSelectorTerms": [{"alias": "bottlerocket@latest"}]}),
        json!({"tags": {"a": ""}}),
        json!({"tags": {"a": "b"}}),
        json!({"userData": "a"}),
        json!({"context": "a"}),
        json!({"kubelet": {"cpuCFSQuota": false}}),
        json!({"blockDeviceMappings": [{"ebs": {"volumeSize": "20Gi"}}]}),
        json!({"instanceStorePolicy": "RAID0"}),
        json!({"metadataOptions": {"httpPutResponseHopLimit": 2}}),
        json!({"networkInterfaces": [{"networkCardIndex": 0, "deviceIndex": 0, "interfaceType": "interface"}]}),
        json!({"connectionTracking": {"udpTimeout": 30}}),
        json!({"associatePublicIPAddress": false}),
        json!({"detailedMonitoring": true}),
        json!({"cpuOptions": {"nestedVirtualization": "enabled"}}),
        json!({"placementGroupSelector": {"name": "a"}}),
    ];
    let mut hashes: std::collections::BTreeSet<_> = specs.iter().map(hash).collect();
    hashes.insert(class_hash(&class(json!({})).spec, "another CA"));
    assert_eq!(hashes.len(), specs.len() + 1);
}

#[test]
fn selectors_order_and_empty_values_do_not() {
    let specs = [
        json!({"amiSelectorTerms": [{"alias": "al2023@v20260101"}]}),
        json!({"amiFamily": "AL2023"}),
        json!({"subnetSelectorTerms": [{"id": "subnet-2"}], "securityGroupSelectorTerms": [{"id": "sg-2"}]}),
        json!({"capacityReservationSelectorTerms": [{"id": "cr-1"}], "ipPrefixCount": 1}),
        json!({"tags": {}, "userData": "", "kubelet": {"kubeReserved": {}}, "blockDeviceMappings": [], "metadataOptions": {}}),
    ];
    specs.iter().for_each(|spec| assert_eq!(hash(spec), hash(&json!({})), "{spec}"));
    assert_eq!(
        hash(&json!({"blockDeviceMappings": [{"deviceName": "a"}, {"deviceName": "b"}]})),
        hash(&json!({"blockDeviceMappings": [{"deviceName": "b", "rootVolume": false}, {"deviceName": "a"}]})),
    );
}

fn hashed(version: &str, hash: &str) -> ObjectMeta {
    let annotations =
        [(CLASS_HASH_VERSION, version), (CLASS_HASH, hash)].map(|(key, value)| (key.to_owned(), value.to_owned()));
    ObjectMeta { annotations: Some(annotations.into()), ..ObjectMeta::default() }
}

#[test]
fn a_takeover_adds_no_drift_at_any_step_and_loses_none() {
    let (theirs, ours) = (hashed("v5", "1"), hashed(HASH_VERSION, "2"));
    // The claim's hash and reason for Drifted; then its drift before, between the two writes, and after.
    let cases = [
        ("1", None, [false, false, false]),
        ("1", Some("AMIDrift"), [false, false, false]),
        ("0", Some("NodeClassDrift"), [true, false, true]),
    ];
    for (hash, reason, expected) in cases {
        let mut claim = NodeClaim { metadata: hashed("v5", hash), ..NodeClaim::default() };
        if let Some(reason) = reason {
            claim.set_condition(DRIFTED, ConditionStatus::True, reason, "", Timestamp::UNIX_EPOCH);
        }
        let before = has_class_drifted(&theirs, &claim.metadata);
        let added = adopted_hash(&claim, "2").unwrap();
        claim.annotations_mut().extend(added);
        let [between, after] = [&theirs, &ours].map(|class| has_class_drifted(class, &claim.metadata));
        assert_eq!([before, between, after], expected, "{reason:?}");
        assert_eq!(adopted_hash(&claim, "3"), None);
    }
    assert!(!has_class_drifted(&ours, &ObjectMeta::default()));
}

#[test]
fn a_tag_that_would_disown_an_instance_is_found_without_the_crd() {
    let mut spec = class(json!({"spec": {"tags": {"karpenter.sh/discovery": "a"}}})).spec;
    assert_eq!(refused_tag(&spec), None);
    for key in ["kubernetes.io/cluster/other", "eks:eks-cluster-name", "karpenter.sh/nodeclaim"] {
        spec.tags = Some([(key.to_owned(), "a".to_owned())].into());
        assert_eq!(refused_tag(&spec), Some(key));
    }
}
