//! What a converted object keeps of its metadata, and names for the classes that a conversion adds.

use serde_json::Value;

use crate::fields::{Entries, Fields, put};

/// These describe the object as it was, and would be wrong about the new one.
const STALE_ANNOTATIONS: [&str; 7] = [
    "kubectl.kubernetes.io/last-applied-configuration",
    "karpenter.sh/provisioner-hash",
    "karpenter.sh/nodepool-hash",
    "karpenter.sh/nodepool-hash-version",
    "karpenter.k8s.aws/nodetemplate-hash",
    "karpenter.k8s.aws/ec2nodeclass-hash",
    "karpenter.k8s.aws/ec2nodeclass-hash-version",
];

/// Karpenter 1.0's conversion webhook kept what v1 cannot express in annotations.
pub(crate) const KUBELET: &str = "compatibility.karpenter.sh/v1beta1-kubelet-conversion";
pub(crate) const ALIAS_VERSION: &str = "compatibility.karpenter.k8s.aws/v1-alias-version";
const WEBHOOK_ANNOTATIONS: [&str; 4] = [
    KUBELET,
    "compatibility.karpenter.k8s.aws/v1beta1-ubuntu",
    ALIAS_VERSION,
    "compatibility.karpenter.sh/v1beta1-nodeclass-reference",
];

const SERVER_FIELDS: [&str; 9] = [
    "creationTimestamp",
    "deletionGracePeriodSeconds",
    "deletionTimestamp",
    "generation",
    "managedFields",
    "namespace",
    "resourceVersion",
    "selfLink",
    "uid",
];

pub(crate) fn has_leftovers(object: &Value) -> bool {
    WEBHOOK_ANNOTATIONS.iter().any(|key| object["metadata"]["annotations"][key].is_string())
}

pub(crate) fn kept(mut metadata: Fields) -> Entries {
    let mut kept = metadata.take_all(&["name", "generateName", "labels", "finalizers"]);
    let mut annotations = metadata.map("annotations").rest();
    annotations.retain(|key, _| !STALE_ANNOTATIONS.iter().chain(&WEBHOOK_ANNOTATIONS).any(|stale| stale == key));
    put(&mut kept, "annotations", annotations);
    metadata.take_all(&SERVER_FIELDS);
    if !metadata.list("ownerReferences").is_empty() {
        metadata.warn("ownerReferences", "left out; have the owner create the converted object");
    }
    metadata.finish();
    kept
}

/// `name-suffix`, short enough to be the value of the label that nodes name their class in.
pub(crate) fn suffixed(name: &str, suffix: &str) -> String {
    let start: String = name.chars().take(62 - suffix.len()).collect();
    format!("{}-{suffix}", start.trim_end_matches(['-', '.']))
}
