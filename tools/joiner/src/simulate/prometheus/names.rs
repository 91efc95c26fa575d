//! How objects and missing metrics are named.

use serde_json::Value;

/// An object's namespace and name, as kube-state-metrics' labels have them.
pub(super) fn name_of(object: &Value) -> [String; 2] {
    let metadata = &object["metadata"];
    [metadata["namespace"].as_str().unwrap_or("default"), metadata["name"].as_str().unwrap_or_default()].map(Into::into)
}

pub(super) fn missing(metrics: &[&str]) -> String {
    format!(
        "Prometheus has no {} for this time; check that it scrapes kube-state-metrics, and that neither --resources, \
         --metric-allowlist, --metric-denylist nor a relabelling rule drops it",
        metrics.join(" or ")
    )
}
