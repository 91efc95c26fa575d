//! The hash that tells whether a class has changed since a node was launched.
//!
//! Hashes are compared only under equal versions, and a controller that meets a foreign version rewrites the hashes
//! first. Our version is none of Karpenter's, so neither a takeover nor a hand-back replaces a node.

use std::collections::BTreeMap;

use joiner_crds::ec2::{BlockDeviceMapping, Ebs};
use joiner_crds::{ConditionStatus, Conditioned, EC2NodeClassSpec, NodeClaim, condition::DRIFTED};
use joiner_offline::Fingerprint;
use kube::core::ObjectMeta;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use crate::keys::{CLASS_HASH, CLASS_HASH_VERSION};

/// It must change whenever [`class_hash`] gives an existing class another value.
pub const HASH_VERSION: &str = "joiner-1";

/// Covers the cluster's CA and all of the spec but its selector terms and `ipPrefixCount`. The order of a list does not
/// matter, and an empty one is an absent one.
pub fn class_hash(spec: &EC2NodeClassSpec, ca_bundle: &str) -> String {
    let mut hashed = EC2NodeClassSpec {
        subnet_selector_terms: Vec::new(),
        security_group_selector_terms: Vec::new(),
        ami_selector_terms: Vec::new(),
        capacity_reservation_selector_terms: None,
        ip_prefix_count: None,
        ami_family: Some(spec.family()),
        metadata_options: Some(spec.metadata_options.clone().unwrap_or_default()),
        ..spec.clone()
    };
    for text in [&mut hashed.user_data, &mut hashed.context] {
        text.take_if(|text| text.is_empty());
    }
    for disk in hashed.block_device_mappings.iter_mut().flatten() {
        disk.root_volume.take_if(|is_root| !*is_root);
    }
    digest(&json!({"spec": hashed, "ca": ca_bundle}))
}

/// With no cloud to ask, a changed selector is taken to select something else. A subnet term may be added, though.
pub(crate) fn fingerprint(spec: &EC2NodeClassSpec) -> Fingerprint {
    let mut settings = vec![class_hash(&kept_by_any_snapshot(spec), "")];
    let mut images = vec![digest(&json!(spec.ami_selector_terms.iter().find_map(|term| term.alias.as_ref())))];
    let mut security_groups = Vec::new();
    // Only a snapshot's class has no subnet terms. If it has no fingerprint either, the rest of it is not known.
    if !spec.subnet_selector_terms.is_empty() {
        settings.push(class_hash(spec, ""));
        images.push(digest(&json!(spec.ami_selector_terms)));
        security_groups.push(digest(&json!(spec.security_group_selector_terms)));
    }
    let subnets = spec.subnet_selector_terms.iter().map(|term| digest(&json!(term))).collect();
    [
        ("NodeClassDrift", settings),
        ("AMIDrift", images),
        ("SecurityGroupDrift", security_groups),
        ("SubnetDrift", subnets),
    ]
    .map(|(reason, digests)| (reason.to_owned(), digests.into_iter().collect()))
    .into()
}

fn kept_by_any_snapshot(spec: &EC2NodeClassSpec) -> EC2NodeClassSpec {
    let sized = |disk: &BlockDeviceMapping| BlockDeviceMapping {
        ebs: disk.ebs.as_ref().map(|ebs| Ebs { volume_size: ebs.volume_size.clone(), ..Ebs::default() }),
        ..disk.clone()
    };
    EC2NodeClassSpec {
        ami_family: Some(spec.family()),
        block_device_mappings: spec.block_device_mappings.as_ref().map(|disks| disks.iter().map(sized).collect()),
        connection_tracking: spec.connection_tracking.clone(),
        cpu_options: spec.cpu_options.clone(),
        instance_store_policy: spec.instance_store_policy,
        kubelet: spec.kubelet.clone(),
        network_interfaces: spec.network_interfaces.clone(),
        ..EC2NodeClassSpec::default()
    }
}

fn digest(value: &Value) -> String {
    let digest = Sha256::digest(canonical(value).unwrap_or_default());
    digest.iter().take(8).fold(0_u64, |number, byte| number << 8 | u64::from(*byte)).to_string()
}

/// `None` if there is nothing in it.
fn canonical(value: &Value) -> Option<String> {
    let mut parts: Vec<_> = match value {
        Value::Null => return None,
        Value::Array(items) => items.iter().filter_map(canonical).collect(),
        Value::Object(fields) => {
            fields.iter().filter_map(|(name, field)| Some(format!("{}:{}", json!(name), canonical(field)?))).collect()
        }
        scalar => return Some(scalar.to_string()),
    };
    parts.sort();
    (!parts.is_empty()).then(|| format!("({})", parts.join(",")))
}

/// Whether the annotations show NodeClassDrift, whichever controller wrote them.
pub fn has_class_drifted(class: &ObjectMeta, claim: &ObjectMeta) -> bool {
    let both = |key| annotation(class, key).zip(annotation(claim, key));
    both(CLASS_HASH_VERSION).is_some_and(|(now, then)| now == then)
        && both(CLASS_HASH).is_some_and(|(now, then)| now != then)
}

/// The annotations to add to a NodeClaim that has another hash version, before its class gets ours. One that has
/// already drifted from its class keeps its old hash, and so stays drifted.
pub fn adopted_hash(claim: &NodeClaim, class_hash: &str) -> Option<BTreeMap<String, String>> {
    if annotation(&claim.metadata, CLASS_HASH_VERSION) == Some(HASH_VERSION) {
        return None;
    }
    let has_drifted = claim
        .condition(DRIFTED)
        .is_some_and(|drifted| drifted.status == ConditionStatus::True && drifted.reason == "NodeClassDrift");
    let added =
        [(CLASS_HASH_VERSION, HASH_VERSION)].into_iter().chain((!has_drifted).then_some((CLASS_HASH, class_hash)));
    Some(added.map(|(key, value)| (key.to_owned(), value.to_owned())).collect())
}

fn annotation<'a>(metadata: &'a ObjectMeta, key: &str) -> Option<&'a str> {
    metadata.annotations.as_ref()?.get(key).map(String::as_str)
}
