//! v1alpha5 Provisioners and v1alpha1 AWSNodeTemplates to v1beta1.

mod class;
mod pool;
mod selector;

use std::collections::BTreeSet;

use serde_json::json;

use crate::document::{Document, Sort, Version};
use crate::metadata;
use crate::notes::Renames;
use crate::settings::Defaults;

const POOL_RENAMES: Renames = &[
    ("spec.template.metadata.", "spec."),
    ("spec.template.spec.kubelet", "spec.kubeletConfiguration"),
    ("spec.template.spec.nodeClassRef", "spec.providerRef"),
    ("spec.template.spec.expireAfter", "spec.ttlSecondsUntilExpired"),
    ("spec.template.spec.", "spec."),
    ("spec.disruption.consolidateAfter", "spec.ttlSecondsAfterEmpty"),
    ("spec.limits", "spec.limits.resources"),
];
const TEMPLATE_RENAMES: Renames = &[
    ("spec.subnetSelectorTerms*", "spec.subnetSelector"),
    ("spec.securityGroupSelectorTerms*", "spec.securityGroupSelector"),
    ("spec.amiSelectorTerms*", "spec.amiSelector"),
];
const INLINE_RENAMES: Renames = &[
    ("spec.subnetSelectorTerms*", "spec.provider.subnetSelector"),
    ("spec.securityGroupSelectorTerms*", "spec.provider.securityGroupSelector"),
    ("spec", "spec.provider"),
];

/// An inline provider becomes a class right after its pool.
pub(crate) fn upgrade(documents: Vec<Document>, ignore_defaults: bool, defaults: &Defaults) -> Vec<Document> {
    let taken: BTreeSet<String> = documents.iter().filter_map(class_named_by).map(str::to_owned).collect();
    let mut upgraded = Vec::new();
    for mut document in documents {
        let mut inline = None;
        match document.sort {
            Sort::Provisioner => {
                inline = inline_class(&document, &taken);
                let class = inline.as_ref().map(Document::name);
                document.rewrite(Sort::Pool(Version::V1beta1), |spec| {
                    pool::convert(spec, class, ignore_defaults, defaults)
                });
                document.notes.renames = POOL_RENAMES;
            }
            Sort::NodeTemplate => {
                document.rewrite(Sort::Class(Version::V1beta1), |spec| class::convert(spec, defaults));
                document.notes.renames = TEMPLATE_RENAMES;
            }
            _ => {}
        }
        upgraded.push(document);
        if let Some(mut class) = inline {
            class.rewrite(Sort::Class(Version::V1beta1), |mut provider| {
                provider.take_all(&["apiVersion", "kind"]);
                class::convert(provider, defaults)
            });
            upgraded.push(class);
        }
    }
    upgraded
}

/// The class that a document is or refers to.
fn class_named_by(document: &Document) -> Option<&str> {
    match document.sort {
        Sort::NodeTemplate | Sort::Class(_) => Some(document.name()),
        Sort::Provisioner => document.value["spec"]["providerRef"]["name"].as_str(),
        Sort::Pool(_) => document.value["spec"]["template"]["spec"]["nodeClassRef"]["name"].as_str(),
        _ => None,
    }
}

fn inline_class(provisioner: &Document, taken: &BTreeSet<String>) -> Option<Document> {
    let provider = provisioner.value["spec"].get("provider").filter(|provider| !provider.is_null())?;
    let mut name = provisioner.name().to_owned();
    if taken.contains(&name) {
        name = metadata::suffixed(&name, "inline");
        let message = format!("becomes the EC2NodeClass {name}, since another class has the Provisioner's name");
        provisioner.notes.warn("spec.provider", message);
    }
    let mut notes = provisioner.notes.blank();
    notes.renames = INLINE_RENAMES;
    let value =
        json!({"metadata": {"name": name, "labels": provisioner.value["metadata"]["labels"]}, "spec": provider});
    Some(Document { value, notes, ..provisioner.clone() })
}
