//! The facts about the provider that never change.

use kube::core::ApiResource;

use joiner_model::keys;

#[derive(Clone)]
pub(crate) struct ProviderInfo {
    pub(crate) name: &'static str,
    pub(crate) class: ApiResource,
    /// The key of the label that names a claim's or node's class.
    pub(crate) class_label: String,
    pub(crate) newer_labels: &'static [&'static str],
    pub(crate) premium_label: Option<(&'static str, &'static str)>,
}

impl ProviderInfo {
    pub(crate) fn of(provider: &dyn joiner_cloud::Provider) -> Self {
        let class = provider.class_resource();
        Self {
            name: provider.name(),
            class_label: keys::of_class(&class.group, &class.kind),
            class,
            newer_labels: provider.newer_labels(),
            premium_label: provider.premium_label(),
        }
    }
}
