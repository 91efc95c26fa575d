//! What pods were measured to use, from the metrics API's PodMetrics.

use std::collections::BTreeMap;

use joiner_model::{Pod, Quantity, Resources, Text, keys};
use kube::core::{ApiResource, GroupVersionKind};
use serde_json::{Value, json};

/// By namespace and name.
#[derive(Debug, Default)]
pub(crate) struct Usage(BTreeMap<(Text, Text), Resources>);

impl Usage {
    pub(super) fn api_resource() -> ApiResource {
        ApiResource::from_gvk_with_plural(&GroupVersionKind::gvk("metrics.k8s.io", "v1beta1", "PodMetrics"), "pods")
    }

    pub(super) fn reads(api_version: &str, kind: &str) -> bool {
        kind == "PodMetrics" && api_version.starts_with("metrics.k8s.io/")
    }

    /// The error is a field and a message.
    pub(super) fn add(&mut self, metrics: &Value) -> Result<(), (String, String)> {
        let mut total = Resources::default();
        for (index, container) in metrics["containers"].as_array().into_iter().flatten().enumerate() {
            for resource in [keys::CPU, keys::MEMORY] {
                let given = &container["usage"][resource];
                let amount = given.as_str().map_or_else(|| given.to_string(), str::to_owned).parse::<Quantity>();
                let amount = amount.map_err(|it| (format!("containers[{index}].usage.{resource}"), it.to_string()))?;
                total.set(resource, total.get(resource).saturating_add(amount.amount_of(resource).max(0)));
            }
        }
        let text = |field: &str| metrics["metadata"][field].as_str();
        // A pod that has just started is listed with no containers.
        if !total.is_empty() {
            self.0.insert((text("namespace").unwrap_or("default").into(), text("name").unwrap_or("").into()), total);
        }
        Ok(())
    }

    pub(crate) fn of(&self, pod: &Pod) -> Option<&Resources> {
        self.0.get(&(pod.namespace.clone(), pod.name.clone()))
    }

    pub(super) fn export(&self) -> impl Iterator<Item = Value> {
        self.0.iter().map(|((namespace, name), used)| {
            let usage =
                json!({"cpu": format!("{}m", used.get(keys::CPU)), "memory": used.get(keys::MEMORY).to_string()});
            json!({
                "apiVersion": Self::api_resource().api_version, "kind": "PodMetrics",
                "metadata": {"name": name, "namespace": namespace}, "containers": [{"usage": usage}],
            })
        })
    }
}
