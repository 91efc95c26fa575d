//! Converts the fields of custom resources to the model's types.

use std::collections::BTreeMap;
use std::time::Duration;

use joiner_crds::ResourceList;
use joiner_model::{Labels, Quantity, SignedDuration, Taint, Text};
use k8s_openapi::api::core::v1;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;

use crate::report::Fault;
use crate::selectors;

/// Keeps zeros, because a limit of zero differs from no limit.
pub(crate) fn amounts(field: &str, list: Option<&ResourceList>) -> Result<BTreeMap<Text, i64>, Fault> {
    let read = |(name, quantity): (&String, &joiner_crds::Quantity)| match quantity.to_string().parse::<Quantity>() {
        Ok(quantity) => Ok((name.as_str().into(), quantity.amount_of(name).max(0))),
        Err(error) => Err(Fault::new(&format!("{field}.{name}"), error)),
    };
    list.into_iter().flatten().map(read).collect()
}

/// Node labels, with the current key added for each deprecated one.
pub(crate) fn labels<'a>(pairs: impl IntoIterator<Item = (&'a String, &'a String)>) -> Labels {
    let mut labels = joiner_model::labels(pairs.into_iter().map(|(key, value)| (key.as_str(), value.as_str())));
    selectors::modernize(&mut labels);
    labels
}

/// kube-scheduler ignores a taint whose effect it does not know.
pub(crate) fn taints<'a>(taints: impl IntoIterator<Item = &'a v1::Taint>) -> Vec<Taint> {
    let read = |taint: &v1::Taint| {
        Some(Taint::new(&taint.key, taint.value.as_deref().unwrap_or_default(), selectors::effect(&taint.effect)?))
    };
    taints.into_iter().filter_map(read).collect()
}

pub(crate) fn annotation<'a>(metadata: &'a ObjectMeta, key: &str) -> Option<&'a str> {
    metadata.annotations.as_ref()?.get(key).map(String::as_str)
}

pub(crate) fn span(duration: Duration) -> SignedDuration {
    SignedDuration::try_from(duration).unwrap_or(SignedDuration::MAX)
}
