//! Labels, annotations and taints that no longer exist, and the search for them in objects that are not converted.

use serde_json::Value;

use crate::document::{Document, Version};
use crate::notes::Notes;

pub(crate) const PROVISIONER_NAME: &str = "karpenter.sh/provisioner-name";
pub(crate) const DO_NOT_CONSOLIDATE: &str = "karpenter.sh/do-not-consolidate";
pub(crate) const INSTANCE_PODS: &str = "karpenter.k8s.aws/instance-pods";
pub(crate) const MANAGED_BY: &str = "karpenter.sh/managed-by";

/// Each with the API that ended it, and what to do.
const RETIRED: [(&str, Version, &str); 6] = [
    (PROVISIONER_NAME, Version::V1beta1, "is not on new nodes; use karpenter.sh/nodepool"),
    ("karpenter.sh/do-not-evict", Version::V1beta1, "no longer protects a pod; use karpenter.sh/do-not-disrupt"),
    (DO_NOT_CONSOLIDATE, Version::V1beta1, "no longer protects a node; use karpenter.sh/do-not-disrupt"),
    (INSTANCE_PODS, Version::V1beta1, "is not on new nodes; select by karpenter.k8s.aws/instance-cpu or instance-size"),
    ("karpenter.sh/disruption", Version::V1, "is no longer the taint of a draining node; use karpenter.sh/disrupted"),
    (MANAGED_BY, Version::V1, "is not on new instances; use the tag eks:eks-cluster-name"),
];

/// Copies of the object, and what servers say about it.
const UNSEARCHED: [&str; 3] = ["status", "managedFields", "kubectl.kubernetes.io/last-applied-configuration"];

/// Warns of each retired name in a key or a text, wherever it is: custom resources hold pod templates too.
pub(crate) fn warn_of_retired(document: &Document, target: Version) {
    // Kubernetes itself gives this toleration to a DaemonSet's pods.
    let checks_cordon = document.value["kind"] != "Pod";
    Search { notes: &document.notes, target, checks_cordon }.visit("", &document.value);
}

struct Search<'a> {
    notes: &'a Notes,
    target: Version,
    checks_cordon: bool,
}

impl Search<'_> {
    fn visit(&self, path: &str, value: &Value) {
        match value {
            Value::Object(fields) => {
                for (key, value) in fields.iter().filter(|(key, _)| !UNSEARCHED.contains(&key.as_str())) {
                    let path = if path.is_empty() { key.clone() } else { format!("{path}.{key}") };
                    self.read(&path, key);
                    self.visit(&path, value);
                }
            }
            Value::Array(items) => {
                items.iter().enumerate().for_each(|(index, item)| self.visit(&format!("{path}[{index}]"), item));
            }
            Value::String(text) => self.read(path, text),
            _ => {}
        }
    }

    fn read(&self, path: &str, text: &str) {
        for (name, ended_by, advice) in RETIRED {
            if (ended_by == Version::V1beta1 || self.target == Version::V1) && mentions(text, name) {
                self.notes.warn(path, format!("{name} {advice}"));
            }
        }
        if self.checks_cordon && text == "node.kubernetes.io/unschedulable" && path.contains("tolerations[") {
            let taint = match self.target {
                Version::V1 => "karpenter.sh/disrupted",
                Version::V1beta1 => "karpenter.sh/disruption",
            };
            self.notes.warn(path, format!("{text} no longer keeps a pod on a draining node; tolerate {taint} too"));
        }
    }
}

fn mentions(text: &str, name: &str) -> bool {
    let goes_on = |rest: &str| rest.starts_with(|c: char| c.is_ascii_alphanumeric() || "-_".contains(c));
    text.match_indices(name).any(|(at, _)| !goes_on(&text[at + name.len()..]))
}
