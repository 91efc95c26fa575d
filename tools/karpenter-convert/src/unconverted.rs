//! Warnings about objects that pass through unchanged, though their author may have meant them to be converted.

use joiner_manifests::{Diagnostic, Object};
use serde_json::Value;

use crate::document::{CLASS_KIND, SETTINGS_NAME, Sort, Version, is_logging, title};
use crate::metadata;

/// Each with the `apiVersion` from which it is converted.
const KINDS: [(&str, &str); 4] = [
    ("Provisioner", "karpenter.sh/v1alpha5"),
    ("AWSNodeTemplate", "karpenter.k8s.aws/v1alpha1"),
    ("NodePool", "karpenter.sh/v1beta1"),
    (CLASS_KIND, "karpenter.k8s.aws/v1beta1"),
];

pub(crate) fn warning(Object { value, origin, .. }: &Object) -> Option<Diagnostic> {
    let (field, message) = match Sort::of(value) {
        Sort::Foreign => misspelt(value)?,
        Sort::Pool(Version::V1) | Sort::Class(Version::V1) if !metadata::has_leftovers(value) => relabelled(value)?,
        _ => return None,
    };
    Some(Diagnostic { object: title(value), ..origin.diagnose(&field, message) })
}

fn misspelt(value: &Value) -> Option<(String, String)> {
    let [kind, name] = [&value["kind"], &value["metadata"]["name"]].map(|text| text.as_str().unwrap_or_default());
    let (field, wanted) = if let Some((_, version)) = KINDS.iter().find(|(ours, _)| ours.eq_ignore_ascii_case(kind)) {
        ("apiVersion", *version)
    } else if name != SETTINGS_NAME && value["data"].get("aws.clusterName").is_none() && !is_logging(value) {
        return None;
    } else if kind != "ConfigMap" {
        ("kind", "ConfigMap")
    } else if value["apiVersion"] != "v1" {
        ("apiVersion", "v1")
    } else {
        ("metadata.name", SETTINGS_NAME)
    };
    Some((field.into(), format!("is not {wanted}, so the object is not converted; correct that if it is Karpenter's")))
}

/// An older object of which only the `apiVersion` was edited.
fn relabelled(value: &Value) -> Option<(String, String)> {
    let (Ok(found) | Err(found)) = joiner_crds::admit(&mut value.clone());
    let first = found.into_iter().next()?;
    let advice = "a v1 object is not converted, so give it its older apiVersion if it was written for that";
    Some((first.path, format!("{}; {advice}", first.message)))
}
